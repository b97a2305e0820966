"""Writing an export into a folder, in which only what an earlier export wrote may be replaced."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from .._files import replacing
from ..errors import ValidationError

Pieces = Sequence[bytes | memoryview]
RECORD = ".exported.sha256"  # as sha256sum prints it
_STARTERS = ("CMakeLists.txt", "main.cpp")

# Earlier versions kept no record. These are the digests of their starters, less the lines that vary.
_VARYING_LINE = r"(?m)^(# Exported by acl_py for ACL .*| +acl_py::\w+.*(network|loaded\(\))->.*)?\n"
_UNRECORDED_DIGESTS = {
    "CMakeLists.txt": "a185d087fba37bb5d312fa05fb407ffabaec2482380a821ac7d0b1f75caa3249",
    "main.cpp": "8749d6accf92bcecb24d0e47283696fb087aff621e9adc67c902edd2add9a11c",
}


def digest_of(pieces: Iterable[bytes | memoryview]) -> str:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()


def _digest_of_file(path: Path) -> str | None:
    """None for a link, a folder or a pipe, of which no export writes any."""
    if path.is_symlink() or not path.is_file():
        return None
    with path.open("rb") as file:
        return digest_of(iter(functools.partial(file.read, 1 << 20), b""))


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""


def _unrecorded_names(folder: Path) -> list[str]:
    """The files of an export that has no record."""
    if re.match(r"// \w+ alone, as it was called on ACL ", _text(folder / "main.cpp")):
        names = ["main.cpp"]
    else:
        names = [
            name
            for name, digest in _UNRECORDED_DIGESTS.items()
            if digest_of([re.sub(_VARYING_LINE, "", _text(folder / name)).encode()]) == digest
        ]
    header = _text(folder / "network.h")
    if re.match(r"// .* Exported by acl_py\.", header):
        members = re.findall(r"acl_py::Array<.+?> ((?:in|out)put_\d+);", header)
        sources = ["network.cpp", "files.h"]
        for name in sources:  # it grows by what each includes
            sources += set(re.findall(r'#include "(\w+\.h)"', _text(folder / name))) - set(sources)
        names += [*sources, "weights.bin", *(f"{one.replace('output', 'expected')}.bin" for one in members)]
    return names


def _exported(folder: Path) -> dict[str, str]:
    """The digest of each file as an export wrote it."""
    if (folder / RECORD).is_file():
        return {name: digest for digest, name in re.findall(r"(\w+)  (.+)", _text(folder / RECORD))}
    return {name: digest for name in _unrecorded_names(folder) if (digest := _digest_of_file(folder / name))}


def write_folder(folder: Path, files: Mapping[str, Pieces]) -> None:
    """Nothing is replaced until every file is ready."""
    old, new = _exported(folder), {name: digest_of(pieces) for name, pieces in files.items()}
    # Users make these two their own, which they may keep for as long as ours would be the same again.
    kept = {name for name in _STARTERS if (folder / name).exists() and old.get(name, "") == new.get(name)}
    files = {name: pieces for name, pieces in files.items() if name not in kept}
    users = [
        name
        for name in files
        if os.path.lexists(folder / name)
        and _digest_of_file(folder / name) not in (new[name], old.get(name, new[name]))
    ]
    if os.path.lexists(folder / RECORD) and _digest_of_file(folder / RECORD) is None:
        users.append(RECORD)
    if users:
        raise ValidationError(
            f"export_cpp would replace files in {folder} that no export wrote, or that have been changed "
            f"since: {', '.join(users)}. Move them away, or name another folder"
        )
    record = "".join(f"{digest}  {name}\n" for name, digest in sorted((old | new).items()))
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:  # it ends them in reverse, so the record comes last
        for name, pieces in {RECORD: [record.encode()], **files}.items():
            file = stack.enter_context(replacing(folder / name))
            file.writelines(pieces)
            file.flush()
