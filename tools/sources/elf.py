"""What a shared library says about itself."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from tools.machines import MACHINES, Machine
from tools.shell import BuildError, capture


class Need(NamedTuple):
    """A symbol version that a library must have, with one symbol that proves it."""

    library: str
    version: str
    symbol: str

    @property
    def family(self) -> str:
        return self.version.rpartition("_")[0]

    @property
    def number(self) -> tuple[int, ...]:
        return tuple(int(part) for part in self.version.rpartition("_")[2].split("."))


def machine_of(path: Path) -> Machine:
    with path.open("rb") as file:
        header = file.read(20)
    for machine in MACHINES:
        if header[:4] == b"\x7fELF" and int.from_bytes(header[18:], "little") == machine.elf_code:
            return machine
    raise BuildError(f"{path} is not a Linux library for {', '.join(m.name for m in MACHINES)}")


def soname(path: Path) -> str:
    """The name under which a loader looks for this library."""
    return next(iter(_dynamic_entries(path, "SONAME")), path.name)


def needed_libraries(path: Path) -> list[str]:
    return _dynamic_entries(path, "NEEDED")


def exported_symbols(path: Path) -> set[str]:
    rows = (line.split() for line in capture("readelf", "-W", "--dyn-syms", path).splitlines())
    return {row[7].partition("@")[0] for row in rows if len(row) > 7 and row[6].isdigit()}


def defined_versions(path: Path) -> set[str]:
    return set(re.findall(r"Cnt: \d+ +Name: (\S+)", capture("readelf", "-W", "--version-info", path)))


def newest_needs(paths: Iterable[Path]) -> list[Need]:
    """The newest version of each family (GLIBC, GLIBCXX, ...) that the files ask of each library."""
    needs = sorted((need for path in paths for need in _needs(path)), key=lambda need: (need.number, need))
    return sorted({(need.library, need.family): need for need in needs}.values())


def _needs(path: Path) -> list[Need]:
    listing = capture("readelf", "-W", "--dyn-syms", "--version-info", path)
    library_by_index = {}
    for section in listing.split(" File: ")[1:]:
        for index in re.findall(r"Flags: \S+ +Version: (\d+)", section):
            library_by_index[index] = section.split()[0]
    return [
        Need(library_by_index[index], version, symbol)
        for symbol, version, index in re.findall(r" UND (\S+)@(\w+_[\d.]+) \((\d+)\)", listing)
    ]


def _dynamic_entries(path: Path, tag: str) -> list[str]:
    return re.findall(rf"\({tag}\).*\[(.*)\]", capture("readelf", "-W", "--dynamic", path))
