"""System packages: which are missing, and installing them."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from tools.machines import Machine
from tools.shell import BuildError, say

DEBIAN_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")


class Package(NamedTuple):
    name: str
    purpose: str
    signs: tuple[str | Path, ...]  # programs and files, any of which shows that it is installed

    def is_installed(self) -> bool:
        return any(sign.exists() if isinstance(sign, Path) else shutil.which(sign) for sign in self.signs)


DOWNLOADERS = (
    Package("mmdebstrap", "unpacks Debian's packages into the cache", ("mmdebstrap",)),
    Package("debian-archive-keyring", "verifies Debian's packages", (DEBIAN_KEYRING,)),
    Package("xz-utils", "unpacks ACL's internal headers", ("xz",)),
)
EGL_HEADERS = Package("libegl-dev", "has headers for the GLES back end", (Path("/usr/include/EGL/egl.h"),))
CMAKE = Package("cmake", "builds exported C++ in the tests", ("cmake",))
MAKE = Package("make", "is run by cmake", ("make",))
GIT = Package("git", "is used by the tests of the install routes", ("git",))
VENV = Package("python3-venv", "makes .venv", (Path(os.__file__).with_name("ensurepip") / "__main__.py",))


def compiler(machine: Machine, suffix: str = "") -> Package:
    name = f"g++{suffix}" if machine.is_host else f"g++{suffix}-{machine.triplet.replace('_', '-')}"
    return Package(name, f"compiles the shim for {machine.name}", (machine.compiler + suffix,))


def emulator(machine: Machine) -> Package:
    return Package("qemu-user-static", f"runs {machine.name} code", machine.emulators)


def require(packages: Iterable[Package]) -> None:
    """Fail once, naming everything that is missing. Installs nothing."""
    if missing := _missing(packages):
        raise BuildError(f"{_describe(missing)}\nOn Debian or Ubuntu, run:\n  {_script(missing)}")


def install(packages: Iterable[Package]) -> None:
    """Install what is missing: through sudo when not root, and after asking when there is a terminal."""
    missing = _missing(packages)
    if missing and all(shutil.which(program) for program in [*_sudo(), "apt-get"]):
        say(f"{_describe(missing)}\nTo install them:\n  {_script(missing)}")
        if not sys.stdin.isatty() or _confirmed():
            for command in _commands(missing):
                # One unreachable third-party source fails the update, so only the outcome is judged.
                subprocess.run(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=sys.stderr,
                    env={**os.environ, "DEBIAN_FRONTEND": "noninteractive"},
                )
    require(missing)


def _confirmed() -> bool:
    say("Run that now? [Y/n]")
    return sys.stdin.readline().lower() in ("\n", "y\n", "yes\n")


def _missing(packages: Iterable[Package]) -> list[Package]:
    return list({package.name: package for package in packages if not package.is_installed()}.values())


def _describe(missing: list[Package]) -> str:
    return "these system packages are missing:" + "".join(f"\n  {p.name}: {p.purpose}" for p in missing)


def _sudo() -> list[str]:
    return ["sudo"] if os.geteuid() else []


def _commands(missing: list[Package]) -> list[list[str]]:
    apt = [*_sudo(), "apt-get"]
    return [[*apt, "update"], [*apt, "install", "-y", "--no-install-recommends", *(p.name for p in missing)]]


def _script(missing: list[Package]) -> str:
    return " && ".join(" ".join(command) for command in _commands(missing))
