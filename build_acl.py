#!/usr/bin/env python3
"""Build, run and test acl_py from a checkout, starting from the standard library alone.

Each command installs the system packages that are missing, makes .venv, gets ACL and
rebuilds what has changed. ACL_ROOT, ACL_BUILD or ACL_VERSION chooses the ACL: see docs/installing.md.
"""

import argparse
import os
import sys
from pathlib import Path

if sys.version_info < (3, 10):  # noqa: UP036
    sys.exit(f"acl_py needs Python 3.10 or later, and {sys.executable} is {sys.version.split()[0]}")

sys.path.insert(0, str(Path(__file__).resolve().parent))  # hatchling loads this file by its path

from tools import environment, system
from tools.compile import build
from tools.machines import BOARDS
from tools.packaging import wheel
from tools.shell import CHECKOUT, BuildError, say
from tools.sources import locate
from tools.testing import checks

PASS_THROUGH = {
    "run": "build, then run .venv's Python: run SCRIPT [ARGS], or run -m MODULE [ARGS]",
    "test": "lint, then test every release on both transports: test [PYTEST ARGS]",
    "ci": "test, then test the multi-ISA and 32-bit builds, and list what never ran: ci [PYTEST ARGS]",
    "bench": "build, then run the benchmarks: bench [ARGS]",
}


def get_build_hook() -> type:
    """hatchling's way in."""
    from tools.packaging.hook import BuildHook

    return BuildHook


def parse(arguments: list[str]) -> argparse.Namespace:
    if arguments and arguments[0] in PASS_THROUGH:
        return argparse.Namespace(command=arguments[0], rest=arguments[1:], target=None)
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.set_defaults(target=None)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, text in PASS_THROUGH.items():
        commands.add_parser(name, help=text)
    commands.add_parser("build", help="build, and print the build's folder")
    commands.add_parser("setup", help="only install the system packages and .venv, with the test tools")
    wheel_parser = commands.add_parser("wheel", help="make a self-contained wheel for a board")
    wheel_parser.add_argument("--target", choices=BOARDS, required=True, help="the board's CPU")
    wheel_parser.add_argument(
        "--output", type=Path, default=CHECKOUT / "dist", help="folder (default: dist/)"
    )
    return parser.parse_args(arguments)


def main(arguments: list[str]) -> int:
    options = parse(arguments)
    choice = locate.choose(BOARDS.get(options.target))
    testing = options.command in ("test", "ci", "setup")
    boards = checks.ci_boards() if options.command == "ci" else []
    needed = checks.packages(boards) if testing else choice.packages(for_board=options.command == "wheel")
    system.install([*needed, *environment.packages()])
    environment.prepare(test_tools=testing or options.command == "bench")
    if options.command == "setup":
        return 0
    if not environment.is_active():
        os.execv(environment.PYTHON, [str(environment.PYTHON), __file__, *arguments])

    if options.command in ("test", "ci"):
        return checks.run(options.rest, boards)
    if options.command == "wheel":
        print(wheel.make(choice.fetch(), options.output))
        return 0
    output = build.build(choice.fetch())
    build.make_current(output)
    if options.command == "build":
        print(output)
        return 0
    script = [CHECKOUT / "benchmarks/run.py"] if options.command == "bench" else []
    os.execve(environment.PYTHON, [environment.PYTHON, *script, *options.rest], environment.variables(output))


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except BuildError as error:
        say(f"error: {error}")
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)
