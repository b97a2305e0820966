"""Compares acl_py with its peers and with plain C++, and prints Markdown tables."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks import joined, peers, prepare, quantizing
from benchmarks.measure import HEADER
from tools import environment
from tools.compile import build
from tools.shell import BuildError, core_count, say
from tools.sources import locate
from tools.sources.acl import Acl

OLD_VERSION = "20.08"


class Group(NamedTuple):
    title: str
    rows: tuple[str, ...]  # functions for rows.py
    transport: str = "in-process"
    version: str | None = None
    counts: bool = False  # instructions, where ACL is emulated; it prints a table of its own


GROUPS = {
    "calls": Group("Small calls", ("in_process.calls",)),
    "layers": Group("Large layers", ("in_process.layers",)),
    "host": Group("The host's own Python", ("on_host.host",), "worker"),
    "rest": Group("The rest", ("rest.rest", "on_host.copying")),
    "worker": Group("The rest", ("rest.rest",), "worker"),
    "remedies": Group("Remedies", ("remedies.remedies",), "worker", counts=True),
    "old": Group("The old release", ("in_process.calls", "in_process.layers"), version=OLD_VERSION),
}


def _counting(acl: Acl, folder: Path) -> dict[str, str]:
    """Variables with which the worker starts under an emulator that counts its instructions."""
    (folder / "count").write_bytes(bytes(8))
    plugin, dynamic = peers.plugin(), shutil.which(min(acl.machine.emulators, key=len))
    for name in acl.machine.emulators:
        (folder / name).write_text(f'#!/bin/sh\nexec "{dynamic}" -plugin "{plugin}" "$@"\n')
        (folder / name).chmod(0o755)
    return {"ACL_PY_BENCH_COUNT": str(folder / "count"), "PATH": f"{folder}:{os.environ['PATH']}"}


def _run(group: Group, acl: Acl, only: str) -> bool:
    variables = {
        **environment.variables(build.build(acl)),
        "ACL_PY_TRANSPORT": group.transport,
        "ACL_PY_BENCH_FILES": str(prepare.models()),
        "ACL_PY_BENCH_ONLY": only,
        "OPENBLAS_NUM_THREADS": "1",
    }
    variables.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its byte code
    python = sys.executable
    if group.transport == "in-process":
        python, variables["ACL_PY_BENCH_FLOOR"] = str(prepare.python_for(acl)), str(prepare.floor(acl))
    question = "from acl_py._transport import launch; print('emulated' if launch.is_emulated() else 'native')"
    how = subprocess.check_output([python, "-c", question], env=variables, text=True).strip()
    print(f"\n### {group.title}: ACL {acl.version}, {group.transport}, {how}\n", flush=True)
    if not group.counts:
        print(HEADER, flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        if group.counts and not acl.machine.is_host:
            variables |= _counting(acl, Path(scratch))
        return not subprocess.run([python, "-m", "benchmarks.rows", *group.rows], env=variables).returncode


def main() -> int:
    known = ["peers", "changing", "joined", "quantize", *GROUPS]
    parser = argparse.ArgumentParser(prog="build_acl.py bench", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"{', '.join(known)} (default: all)")
    parser.add_argument(
        "--only",
        default="",
        metavar="TEXT",
        help="the models with this in their name or type; the faults with this in their id",
    )
    parser.add_argument(
        "--cpu",
        action="append",
        choices=peers.CPUS,
        help="what to emulate (default: both for peers, and the first for the others)",
    )
    options = parser.parse_args()
    names = options.groups or known
    if unknown := [name for name in names if name not in known]:
        parser.error(f"there is no group {unknown[0]!r}; choose from {', '.join(known)}")
    chosen = locate.choose()
    print(f"{os.uname().machine}, {core_count()} cores, load average {os.getloadavg()[0]:.2f}")
    failed = []
    cpus = options.cpu or list(peers.CPUS)
    if "peers" in names:
        peers.run(chosen.fetch(), options.only, cpus)
    if "changing" in names:
        peers.run_changing(chosen.fetch(), options.only, cpus[0])
    if "joined" in names:
        joined.run(chosen.fetch(), options.only)
    if "quantize" in names:
        quantizing.run(chosen.fetch(), options.only, cpus[0])
    for name in filter(GROUPS.__contains__, names):
        version = GROUPS[name].version
        if not _run(
            GROUPS[name],
            (locate.Choice(version, chosen.machine) if version else chosen).fetch(),
            options.only,
        ):
            failed.append(name)
    print(f"\nLoad average at the end: {os.getloadavg()[0]:.2f}")
    if failed:
        say(f"error: these groups did not finish: {', '.join(failed)}")
    return bool(failed)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except BuildError as error:
        say(f"error: {error}")
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)
