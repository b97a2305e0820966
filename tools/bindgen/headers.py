"""Runs libclang over ACL's headers and indexes the declarations."""

from __future__ import annotations

import functools
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from pathlib import Path

from clang.cindex import AccessSpecifier, Cursor, CursorKind, Diagnostic, Index, TranslationUnit

RECORDS = (CursorKind.CLASS_DECL, CursorKind.STRUCT_DECL, CursorKind.CLASS_TEMPLATE)
ALIASES = (CursorKind.TYPE_ALIAS_DECL, CursorKind.TYPEDEF_DECL)

# GCC's intrinsics headers are not valid for clang. Declarations need only the names of their types.
_VECTORS = "".join(
    f"struct {scalar}{bits}x{width // bits}{group}_t {{}};\n"
    for scalar in ("int", "uint", "float")
    for bits in (8, 16, 32, 64)
    for width in (64, 128)
    for group in ("", "x2", "x3", "x4")
)
_INTRINSICS = (
    f"#pragma once\n#include <stdint.h>\ntypedef __fp16 float16_t;\ntypedef float float32_t;\n{_VECTORS}"
)
_STUBS = {"arm_neon.h": _INTRINSICS, "arm_fp16.h": "", "xmmintrin.h": "", "emmintrin.h": ""}
_STUB_FOLDER = "/acl_py_stubs"  # exists only in libclang's memory


class HeaderError(Exception):
    """ACL's headers do not parse."""


def find_headers(patterns: Iterable[str], include_dirs: Sequence[Path]) -> list[str]:
    found = (
        path.relative_to(folder).as_posix()
        for pattern in patterns
        for folder in include_dirs
        for path in sorted(folder.glob(pattern))
    )
    return list(dict.fromkeys(found))


def qualified_name(cursor: Cursor) -> str:
    parent = cursor.semantic_parent
    if parent is None or parent.kind == CursorKind.TRANSLATION_UNIT:
        return str(cursor.spelling)
    return f"{qualified_name(parent)}::{cursor.spelling}"


def public_members(record: Cursor, *kinds: CursorKind) -> list[Cursor]:
    return [
        member
        for member in record.get_children()
        if member.kind in kinds and member.access_specifier == AccessSpecifier.PUBLIC
    ]


@functools.cache
def _contents(path: str) -> bytes:
    return Path(path).read_bytes()


def source_text(cursor: Cursor) -> str:
    extent = cursor.extent
    return " ".join(
        _contents(extent.start.file.name)[extent.start.offset : extent.end.offset].decode().split()
    )


class Headers:
    """The declarations in namespace arm_compute, and which of them have code behind them."""

    def __init__(self, includes: Iterable[str], clang_args: Sequence[str], symbols: Set[str] | None) -> None:
        source = "".join(f'#include "{header}"\n' for header in includes)
        self._unit = Index.create().parse(
            "acl.cpp",
            [f"-I{_STUB_FOLDER}", *clang_args],
            [("acl.cpp", source), *((f"{_STUB_FOLDER}/{name}", text) for name, text in _STUBS.items())],
            TranslationUnit.PARSE_SKIP_FUNCTION_BODIES,
        )
        errors = [str(found) for found in self._unit.diagnostics if found.severity >= Diagnostic.Error]
        if errors:
            raise HeaderError("ACL's headers do not parse:\n" + "\n".join(errors[:10]))
        self._symbols = symbols
        self._defined_inline: set[int] = set()
        self.types: dict[str, Cursor] = {}
        self.functions: dict[str, list[Cursor]] = defaultdict(list)
        for namespace in self._unit.cursor.get_children():
            if namespace.kind == CursorKind.NAMESPACE and namespace.spelling == "arm_compute":
                self._index(namespace)

    def _index(self, namespace: Cursor) -> None:
        for cursor in namespace.get_children():
            if cursor.kind == CursorKind.NAMESPACE:
                self._index(cursor)
            elif cursor.kind in (CursorKind.FUNCTION_DECL, CursorKind.FUNCTION_TEMPLATE):
                self.functions[qualified_name(namespace)].append(cursor)
            elif cursor.kind in (CursorKind.CXX_METHOD, CursorKind.CONSTRUCTOR):
                self._defined_inline.add(cursor.canonical.hash)
            elif namespace.spelling == "experimental":
                # 20.08 keeps the operators behind some functions here, under the functions' own names
                continue
            elif cursor.kind in (*RECORDS, *ALIASES, CursorKind.ENUM_DECL) and cursor.is_definition():
                self.types.setdefault(cursor.spelling, cursor)

    def find_type(self, name: str) -> Cursor | None:
        outer, _, inner = name.partition("::")
        cursor = self.types.get(outer)
        if cursor is None or not inner:
            return cursor
        return next((member for member in cursor.get_children() if member.spelling == inner), None)

    def has_code(self, function: Cursor) -> bool:
        """A few of ACL's declarations have no definition, and would fail the link."""
        if self._symbols is None or function.is_default_method() or function.is_pure_virtual_method():
            return True
        end = function.extent.end
        following = _contents(end.file.name)[end.offset : end.offset + 200].lstrip()
        if not following.startswith(b";") or function.hash in self._defined_inline:
            return True
        owner = function.semantic_parent
        if owner.kind != CursorKind.CLASS_TEMPLATE:
            return function.mangled_name in self._symbols
        name = (
            "EC1E"
            if function.kind == CursorKind.CONSTRUCTOR
            else f"{len(function.spelling)}{function.spelling}"
        )
        return any(name in symbol for symbol in self._instances(owner.spelling))

    def exports(self, part: str) -> bool:
        return self._symbols is None or any(part in symbol for symbol in self._symbols)

    def _instances(self, template: str) -> Iterator[str]:
        return (symbol for symbol in self._symbols or () if f"{len(template)}{template}I" in symbol)


def header_of(cursor: Cursor) -> str:
    """As an #include names it. A private one is empty."""
    found = re.search(
        r"/(arm_compute/(?:core|runtime|function_info)/.+)$", os.path.normpath(cursor.location.file.name)
    )
    return found[1] if found else ""
