"""The package's copy of ACL, which a loader cannot take for another ACL in the process (PEP 600)."""

from collections.abc import Sequence
from pathlib import Path

from tools import cache
from tools.sources import elf

_WEAK, _UNIQUE = 2, 10  # a symbol's binding, in the upper half of st_info


def make(libraries: Sequence[Path], folder: Path) -> list[str]:
    """Returns the copies' names. None is longer than libarm_compute.so, so each fits in place."""
    contents = cache.content_digest(libraries)
    names = {elf.soname(one): f"libacl-{cache.digest(contents, one.name)[:7]}.so" for one in libraries}
    for library in libraries:
        data = bytearray(library.read_bytes())
        for old, offset in elf.name_offsets(library).items():
            if old in names:
                data[offset : offset + len(old)] = names[old].encode().ljust(len(old), b"\0")
        # The loader gives all libraries one instance of a unique symbol, whatever their names and scopes.
        for offset in elf.binding_offsets(library):
            if data[offset] >> 4 == _UNIQUE:
                data[offset] = _WEAK << 4 | data[offset] & 15
        (folder / names[elf.soname(library)]).write_bytes(data)
    return list(names.values())
