"""The acl-py command."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from ..errors import AclError

_PATTERN_HELP = "a glob or a part of a class's name, in any case, such as 'NE*Conv*' or gemm"
_LONGEST_TIMEOUT = 86400


def _seconds(text: str) -> float:
    if not 0 < float(text) <= _LONGEST_TIMEOUT:
        raise argparse.ArgumentTypeError(f"must be above 0 and at most {_LONGEST_TIMEOUT}")
    return float(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="acl-py", description="Inspect and test ACL on this machine.")
    add = parser.add_subparsers(dest="command", required=True).add_parser
    info = add("info", help="ACL's version and options, the CPU, and the back ends")
    info.add_argument("--json", action="store_true", help="print the same facts as JSON")
    listing = add("list", help="the layers, operators and kernels of this build")
    show = add("show", help="a class's signatures and the types that it takes")
    show.add_argument("name", metavar="NAME", help="such as NERNNLayer")
    selftest = add("selftest", help="run each class against NumPy references")
    selftest.add_argument(
        "--raw", action="store_true", help="test ACL itself, with none of acl_py's remedies"
    )
    faults = add("faults", help="ACL's known faults, and whether this build has each")
    faults.add_argument("pattern", metavar="PATTERN", nargs="?", default="*", help="an id, or as for list")
    faults.add_argument("--json", action="store_true", help="print a list of objects")
    faults.add_argument(
        "--timeout", type=_seconds, default=20.0, metavar="SECONDS", help="for each (default: 20)"
    )
    for command in (listing, selftest):
        command.add_argument("pattern", metavar="PATTERN", nargs="?", default="*", help=_PATTERN_HELP)
    selftest.add_argument("--junit-xml", type=Path, metavar="FILE", help="write a report here")
    selftest.add_argument("--seed", type=int, default=0, help="picks the shapes and values (default: 0)")
    selftest.add_argument(
        "--timeout", type=_seconds, default=120.0, metavar="SECONDS", help="for each case (default: 120)"
    )
    return parser


def _run(arguments: argparse.Namespace) -> int:
    # Imported late, so that --help is quick and works where ACL does not.
    from .. import _names  # noqa: F401  (says so if acl_py is not built)
    from . import catalogue, faults, info, selftest

    if arguments.command == "selftest":
        names = catalogue.matching(arguments.pattern)
        return selftest.run(names, arguments.seed, arguments.timeout, arguments.junit_xml, arguments.raw)
    if arguments.command == "faults":
        faults.run(arguments.pattern, arguments.json, arguments.timeout)
    elif arguments.command == "info":
        print(info.as_json() if arguments.json else info.as_text())
    elif arguments.command == "list":
        print(catalogue.listing(arguments.pattern))
    else:
        print(catalogue.page(arguments.name))
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0 for success, 1 for a failed self-test, and 2 when the command could not be carried out."""
    arguments = _parser().parse_args(argv)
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
