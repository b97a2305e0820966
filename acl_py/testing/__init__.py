"""Helpers for tests that use ACL. They need no pytest; for its fixtures, marker and header, put
`pytest_plugins = ["acl_py.testing"]` in conftest.py. docs/boards.md has the guide.

PYTEST_DONT_REWRITE, so that conftest.py may import from here too.
"""

from ._backend import Backend
from ._close import assert_all_close, assert_close, real_values
from ._random import RandomTensors

__all__ = ["Backend", "RandomTensors", "assert_all_close", "assert_close", "real_values"]

pytest_plugins = ["acl_py.testing._plugin"]
