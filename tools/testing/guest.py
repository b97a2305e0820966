"""Debian's Python for an ACL's CPU, for testing the in-process transport where the host's Python cannot."""

import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from tools import cache
from tools.machines import Machine
from tools.sources import debian

# Every Debian system has libstdc++6, as apt needs it.
BARE_PACKAGES = ("libstdc++6", "python3", "python3-cffi", "python3-numpy")


def loader_command(root: Path, machine: Machine) -> list[str | Path]:
    """Starts a root's Python on the root's own libraries."""
    system_dirs = machine.library_dirs(root)
    loader = next(folder / machine.loader for folder in system_dirs if (folder / machine.loader).exists())
    # Unpacking runs no maintainer script, so nothing has linked BLAS and LAPACK into place.
    folders = [*system_dirs, system_dirs[0] / "blas", system_dirs[0] / "lapack"]
    name = root / "usr/bin/python"  # Python finds its library from here
    return [loader, "--library-path", ":".join(map(str, folders)), "--argv0", name, f"{name}3"]


def python(suite: str, machine: Machine, packages: Sequence[str] = ()) -> Path:
    """A script that acts as that Python, with numpy, cffi and `packages`.

    It is its own sys.executable too, so subprocesses work with no binfmt_misc.
    For this machine's own CPU, it is emulated only when ACL_PY_CPU is set.
    """
    root = debian.root(suite, machine.debian, [*BARE_PACKAGES, *packages])
    script, arguments = root / "usr/bin/python", loader_command(root, machine)
    emulator = next(filter(None, map(shutil.which, machine.emulators)), machine.emulators[0])
    cpu = f'"${{ACL_PY_CPU:-{machine.emulated_cpu}}}"'
    prefix = f"{shlex.quote(emulator)} -cpu {cpu} -L {shlex.quote(str(root))}"
    if machine.is_host:
        prefix = f"${{ACL_PY_CPU:+{prefix}}}"
    command = f"{prefix} {shlex.join(map(str, arguments))}"
    # The root comes with no byte code, and compiling it again at every start takes many seconds.
    text = f'#!/bin/sh\nunset PYTHONDONTWRITEBYTECODE PYTHONHOME\nPYTHONNOUSERSITE=1 exec {command} "$@"\n'
    with cache.locked(root):
        if not script.exists() or script.read_text() != text:
            fresh = script.with_suffix(".new")
            fresh.write_text(text)
            fresh.chmod(0o755)
            fresh.replace(script)
    return script
