"""From ACL's headers to the C++ tables, the Python package and the coverage manifest."""

from __future__ import annotations

import contextlib
import re
import textwrap
from collections.abc import Sequence, Set
from dataclasses import dataclass
from pathlib import Path

import cffi

from tools.bindgen import overrides
from tools.bindgen.emit_cpp import emit_cpp
from tools.bindgen.emit_python import emit_python
from tools.bindgen.emit_spellings import emit_spellings
from tools.bindgen.model import Api
from tools.bindgen.parse import parse_api

SHIM = Path(__file__).parents[2] / "include_shim"


@dataclass(frozen=True)
class Generated:
    sources: list[Path]
    manifest: str


def generate(
    *,
    include_dirs: Sequence[Path],
    clang_args: Sequence[str],
    symbols: Set[str] | None,
    backends: Sequence[str],
    python_dir: Path,
    cpp_dir: Path,
) -> Generated:
    """`symbols` are the library's exports; None takes every declaration as defined."""
    api = parse_api(include_dirs, clang_args, symbols, backends)
    manifest = describe(api)
    _write(python_dir, {**emit_python(api), "manifest.txt": manifest})
    exported = {path.name: path.read_text(encoding="utf-8") for path in (SHIM / "exported").iterdir()}
    _write(python_dir / "exported", {**exported, "spellings.json": emit_spellings(api)})
    _write_ffi(python_dir / "ffi.py")
    not_ours = {"worker.cpp"}.union(*overrides.BACKEND_SOURCES.values())
    written = {path.name for path in SHIM.glob("*.cpp")} - not_ours
    written.update(*(overrides.BACKEND_SOURCES.get(backend, ()) for backend in backends))
    return Generated([*_write(cpp_dir, emit_cpp(api)), *(SHIM / name for name in sorted(written))], manifest)


def describe(api: Api) -> str:
    """The coverage manifest: what is bound, and what is skipped and why."""
    groups = {
        f"{backend} {role.lower()}s": [
            one.name for one in api.layers if (one.backend, one.role) == (backend, role)
        ]
        for backend in api.headers
        for role in ("Layer", "Operator", "Kernel")
    }
    groups["option structs"] = sorted(api.options)
    groups["enums"] = sorted(api.enums)
    groups["free functions"] = sorted({one.name for functions in api.functions.values() for one in functions})
    sections = [
        f"[{title}: {len(names)}]\n{textwrap.fill(' '.join(names), 110)}\n"
        for title, names in groups.items()
        if names
    ]
    skipped = "".join(f"{name}: {reason}\n" for name, reason in sorted(api.skipped.items()))
    return "\n".join([*sections, f"[skipped; for a member, some of its overloads may be bound]\n{skipped}"])


def _write(folder: Path, files: dict[str, str]) -> list[Path]:
    for name, contents in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(contents, encoding="utf-8")
    return [folder / name for name in files]


def _write_ffi(path: Path) -> None:
    """cffi's out-of-line ABI mode: no compiler, no Python headers, and no parsing at import."""
    header = (SHIM / "acl_shim.h").read_text(encoding="utf-8")
    declarations = re.sub(r"(?ms)^#ifdef __cplusplus.*?^#endif|^#.*?$", "", header)
    builder = cffi.FFI()
    builder.cdef(declarations)
    # The C library's own, for the memory that Python shares with a worker.
    builder.cdef("void *mmap64(void *, size_t, int, int, int, int64_t); int munmap(void *, size_t);")
    builder.cdef("int madvise(void *, size_t, int); int fallocate64(int, int, int64_t, int64_t);")
    builder.cdef("int memfd_create(const char *, unsigned int);")
    builder.set_source("acl_py._generated.ffi", None)
    with contextlib.redirect_stdout(None):
        builder.emit_python_code(str(path))
    path.write_text(f"# mypy: ignore-errors\n{path.read_text(encoding='utf-8')}", encoding="utf-8")
