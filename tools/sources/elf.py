"""What a shared library says about itself."""

import contextlib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tools.machines import MACHINES, Machine
from tools.shell import BuildError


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


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    # Imported late: this module is loaded before .venv exists.
    from elftools.elf.elffile import ELFFile

    with path.open("rb") as file:
        yield ELFFile(file)


def machine_of(path: Path) -> Machine:
    """Without pyelftools, as the answer says which tools to install."""
    with path.open("rb") as file:
        header = file.read(20)
    for machine in MACHINES:
        if header[:4] == b"\x7fELF" and int.from_bytes(header[18:], "little") == machine.elf_code:
            return machine
    raise BuildError(f"{path} is not a Linux library for {', '.join(m.name for m in MACHINES)}")


def soname(path: Path) -> str:
    """The name under which a loader looks for this library."""
    return next(iter(_dynamic_entries(path, "soname")), path.name)


def needed_libraries(path: Path) -> list[str]:
    return _dynamic_entries(path, "needed")


def alignment(path: Path) -> int:
    """The largest page size that the file was linked for."""
    with _opened(path) as elf:
        return int(min(segment["p_align"] for segment in elf.iter_segments("PT_LOAD")))


def exported_symbols(path: Path) -> set[str]:
    with _opened(path) as elf:
        symbols = elf.get_section_by_name(".dynsym").iter_symbols()
        return {symbol.name for symbol in symbols if symbol["st_shndx"] != "SHN_UNDEF"}


def defined_versions(path: Path) -> set[str]:
    with _opened(path) as elf:
        sections = elf.iter_sections("SHT_GNU_verdef")
        return {next(names).name for section in sections for _, names in section.iter_versions()}


def newest_needs(paths: Iterable[Path]) -> list[Need]:
    """The newest version of each family (GLIBC, GLIBCXX, ...) that the files ask of each library."""
    needs = sorted((need for path in paths for need in _needs(path)), key=lambda need: (need.number, need))
    return sorted({(need.library, need.family): need for need in needs}.values())


def name_offsets(path: Path) -> dict[str, int]:
    """Where the file spells its own name, and those of the libraries that it needs."""
    with _opened(path) as elf:
        strings = elf.get_section_by_name(".dynstr")
        return {
            strings.get_string(tag["d_val"]): strings["sh_offset"] + tag["d_val"]
            for tag in elf.get_section_by_name(".dynamic").iter_tags()
            if tag["d_tag"] in ("DT_SONAME", "DT_NEEDED")
        }


def binding_offsets(path: Path) -> range:
    """Where each dynamic symbol has its st_info byte."""
    with _opened(path) as elf:
        table = elf.get_section_by_name(".dynsym")
        first = table["sh_offset"] + (4 if elf.elfclass == 64 else 12)
        return range(first, table["sh_offset"] + table["sh_size"], table["sh_entsize"])


def _needs(path: Path) -> list[Need]:
    with _opened(path) as elf:
        versions = {
            version["vna_other"]: (library.name, version.name)
            for section in elf.iter_sections("SHT_GNU_verneed")
            for library, wanted in section.iter_versions()
            for version in wanted
            if re.fullmatch(r"\w+_[\d.]+", version.name)
        }
        if not versions:
            return []
        symbols = elf.get_section_by_name(".dynsym")
        return [
            Need(*versions[entry["ndx"]], entry.name)
            for index, entry in enumerate(next(elf.iter_sections("SHT_GNU_versym")).iter_symbols())
            if entry["ndx"] in versions and symbols.get_symbol(index)["st_shndx"] == "SHN_UNDEF"
        ]


def _dynamic_entries(path: Path, kind: str) -> list[str]:
    with _opened(path) as elf:
        tags = elf.get_section_by_name(".dynamic").iter_tags(f"DT_{kind.upper()}")
        return [getattr(tag, kind) for tag in tags]
