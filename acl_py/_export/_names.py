"""Names in C++ for what users and models have named."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from ..errors import ValidationError
from ._text import identifier

_LONGEST = 48
# The keywords, and the macros of the C library and of GCC that look like plain words.
_RESERVED = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t
    class co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue
    decltype default delete do double dynamic_cast else enum explicit export extern false float for friend
    goto if inline int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private
    protected public register reinterpret_cast requires return short signed sizeof static static_assert
    static_cast struct switch template this thread_local throw true try typedef typeid typename typeof union
    unsigned using virtual void volatile wchar_t while xor xor_eq errno linux stderr stdin stdout unix
"""


class Names:
    """Gives out each name of one scope once."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = {*_RESERVED.split(), *taken}

    def new(self, wish: str, endings: Sequence[str] = ("",)) -> str:
        """It is free with each of the endings."""
        name, number = wish, 1
        while any(name + ending in self._taken for ending in endings):
            number += 1
            name = f"{wish}_{number}"
        self._taken.update(name + ending for ending in endings)
        return name


def plain(text: str, kind: str) -> str:
    """Its letters and digits. `kind` comes first if they do not start with a letter."""
    words = re.sub(r"[^A-Za-z0-9]+", "_", text)[-_LONGEST:].strip("_")
    if len(words) > 1 and words.isupper():  # it could be a macro
        words = words.lower()
    return words if words[:1].isalpha() else f"{kind}_{words}".rstrip("_")


def node_name(title: str) -> str:
    """From "Conv+Relu at /stem/Conv", stem; from "conv2d+relu at net.py:7", conv2d_relu_line_7."""
    ops, _, place = title.partition(" at ")
    if line := re.fullmatch(r".*(?:\.py|>):(\d+)", place):
        place = f"{ops}_line_{line[1]}"
    return identifier(plain(place.removesuffix(f"/{ops.partition('+')[0]}") or ops, "node"))


def require_class_name(name: object) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Z](_?[A-Za-z0-9]){0,63}", name):
        raise ValidationError(
            "export_cpp: the name is that of a C++ class, such as Detector: a capital, and then up to 63 "
            f"letters and digits, with single underscores between them; not {name!r:.80}"
        )


def require_unused(name: str, code: str, files: Iterable[str]) -> None:
    """The class and its two files must differ from those that the export itself uses."""
    words = re.findall(r"\w+", re.sub(r'"(?:\\.|[^"\\\n])*"|//.*', "", code))
    if name in (*words, "Inputs", "Outputs") or any(
        file.partition(".")[0] == identifier(name) for file in files
    ):
        raise ValidationError(f"export_cpp: the export's own code uses the name {name}; choose another")
