"""The actions and flags of `mstack proposal`."""

from __future__ import annotations

import argparse
from collections.abc import Sequence


def add_arguments(command: argparse.ArgumentParser, common: Sequence[argparse.ArgumentParser]) -> None:
    actions = command.add_subparsers(dest="action", required=True)
    actions.add_parser("list", help="list the proposals", parents=common)
