"""The acl-py command."""

from __future__ import annotations

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from ..errors import AclError
from .arguments import parser


def _run(arguments: argparse.Namespace) -> int:
    # Imported late, so that --help is quick and works where ACL does not.
    from .. import _names  # noqa: F401  (says so if acl_py is not built)

    if arguments.command in ("run", "bench"):
        status: int = importlib.import_module(f".{arguments.command}", __name__).main(arguments)
        return status
    from . import catalogue, faults, info, selftest

    if arguments.command == "selftest":
        names = catalogue.matching(arguments.pattern)
        return selftest.run(names, arguments.seed, arguments.timeout, arguments.junit_xml, arguments.raw)
    if arguments.command == "faults" and arguments.export_cpp is not None:
        faults.export(arguments.pattern, arguments.export_cpp)
    elif arguments.command == "faults":
        faults.run(arguments.pattern, arguments.json, arguments.timeout)
    elif arguments.command == "info":
        print(info.as_json() if arguments.json else info.as_text())
    elif arguments.command == "list":
        print(catalogue.listing(arguments.pattern))
    else:
        print(catalogue.page(arguments.name))
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0 for success, 1 for a failed self-test or check, and 2 when the command could not be carried
    out.
    """
    arguments = parser().parse_args(argv)
    try:
        status = _run(arguments)
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # as in `acl-py list | head`; Python flushes once more at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (AclError, OSError) as error:
        print(f"acl-py: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
