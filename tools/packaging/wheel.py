"""Wheels for boards, and the platform tag that says which systems they load on."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from tools.compile import build
from tools.shell import CHECKOUT, capture, say, stage
from tools.sources.acl import Acl
from tools.sources.elf import Need

TARGET_VARIABLE = "ACL_PY_WHEEL_TARGET"

# A manylinux tag names a glibc alone, so a need of libstdc++ counts as the first glibc that every
# mainstream distribution pairs with it.
GLIBC_BY_LIBSTDCXX = {
    "GLIBCXX": {
        (3, 4, 26): (2, 31),
        (3, 4, 29): (2, 34),
        (3, 4, 30): (2, 35),
        (3, 4, 31): (2, 39),
        (3, 4, 34): (2, 42),
    },
    "CXXABI": {(1, 3, 12): (2, 31), (1, 3, 13): (2, 34), (1, 3, 14): (2, 39)},
}
OLDEST_GLIBC = (2, 28)
DEBIAN_GLIBC = {"bookworm": (2, 36), "trixie": (2, 41)}


def glibc_floor(needs: Sequence[Need]) -> tuple[int, ...]:
    """The glibc of the oldest systems that meet `needs`."""
    floors: list[tuple[int, ...]] = [OLDEST_GLIBC]
    for need in needs:
        if need.family == "GLIBC":
            floors.append(need.number[:2])
        floors += [
            glibc for first, glibc in GLIBC_BY_LIBSTDCXX.get(need.family, {}).items() if need.number >= first
        ]
    return max(floors)


def oldest_suite(output: Path) -> str | None:
    """The oldest Debian release on which a build loads in process."""
    floor = glibc_floor(build.system_needs(output / "_native"))
    return next((suite for suite, glibc in DEBIAN_GLIBC.items() if glibc >= floor), None)


def platform_tag(acl: Acl, output: Path) -> str:
    major, minor = glibc_floor(build.system_needs(output / "_native"))
    return f"manylinux_{major}_{minor}_{acl.machine.wheel}"


def make(acl: Acl, folder: Path) -> Path:
    """Builds the wheel for `acl`, which is the one that the environment chooses for its CPU."""
    output = build.build(acl)
    with stage("Packing the wheel"):
        command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", os.path.abspath(folder)]
        report = capture(*command, cwd=CHECKOUT, env={TARGET_VARIABLE: acl.machine.name})
    floor = ".".join(map(str, glibc_floor(build.system_needs(output / "_native"))))
    say(
        f"This wheel has ACL {acl.version} and needs glibc {floor} or later (`ldd --version` on the board): "
        f"Debian {oldest_suite(output) or 'testing'} and later. On an older system pip calls it unsupported."
    )
    return CHECKOUT / report.splitlines()[-1]
