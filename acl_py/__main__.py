"""python -m acl_py is the acl-py command."""

import sys

from ._cli import main

sys.exit(main())
