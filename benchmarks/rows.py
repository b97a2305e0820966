"""Prints groups of rows, with one ACL thread: python -m benchmarks.rows MODULE.FUNCTION..."""

import importlib
import sys

from benchmarks import with_acl

if __name__ == "__main__":
    with_acl.set_threads(1)
    for name in sys.argv[1:]:
        module, function = name.split(".")
        getattr(importlib.import_module(f"benchmarks.{module}"), function)()
