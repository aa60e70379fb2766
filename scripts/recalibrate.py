#!/usr/bin/env python3
"""Calibrate a route again if it is due, for cron. It takes the flags of `mstack calibrate`.

A run tests only once the certifying labels have doubled since the last test, and spends nothing until then.

Exit status: 0 a policy is certified and active, 1 a failure, 2 bad input, 3 nothing passed, 4 not due,
5 certified and waiting for approval. After any but 0, the route's policy is as it was.
"""

import sys

from mstack.cli import run

if __name__ == "__main__":
    if {"-h", "--help"} & set(sys.argv):
        print(__doc__)
    run(["calibrate", "--scheduled", *sys.argv[1:]])
