"""Python runs this as each child process of the tests starts, since conftest.py puts it on the path."""

import atexit
import gc

# Imports and models make millions of lasting objects, which the collector would sweep again and again.
gc.set_threshold(50_000)
atexit.register(gc.freeze)
