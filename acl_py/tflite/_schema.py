"""The tflite package's classes for the file's tables, and a limit on what is taken out of them."""

from __future__ import annotations

import functools
import struct
from typing import Any

import numpy as np

from .._graph.types import require
from .._values.data_types import Array
from ..errors import UnavailableError

try:
    import tflite
    from flatbuffers import flexbuffers as flexbuffers
except ImportError:
    raise UnavailableError("reading a TFLite model needs the tflite package: pip install tflite") from None

schema: Any = tflite
DAMAGE = (struct.error, LookupError, TypeError, ValueError, AttributeError, OverflowError)  # what they raise
_GROWTH, _FREE_BYTES = 64, 16 << 20
_BYTES_AN_ITEM = 64  # of a Python list


@functools.cache
def names_of(enum: str) -> dict[int, str]:
    return {number: name for name, number in vars(getattr(schema, enum)).items() if name[0] != "_"}


def name_in(enum: str, number: int) -> str:
    return names_of(enum).get(number, f"{enum} {number}")


class Contents:
    """Tables may share their parts, and tensors may be sparse, so a small file can ask for much."""

    def __init__(self, data: bytes) -> None:
        self.data, self._left = data, _GROWTH * len(data) + _FREE_BYTES

    def spend(self, size: int) -> None:
        self._left -= size
        require(self._left >= 0, f"it unpacks to over {_GROWTH} times its size, which is the limit")

    def spend_items(self, count: int) -> None:
        self.spend(count * _BYTES_AN_ITEM)

    def text(self, encoded: bytes | None) -> str:
        self.spend(len(encoded or b""))
        return (encoded or b"").decode(errors="backslashreplace")

    def array(self, table: Any, field: str) -> Array:
        """A view of the file. It is empty if the field is absent."""
        found = getattr(table, f"{field}AsNumpy")()
        return found if isinstance(found, np.ndarray) else np.zeros(0, np.uint8)

    def numbers(self, table: Any, field: str) -> list[Any]:
        found = self.array(table, field)
        self.spend_items(found.size)
        return list(found.tolist())

    def tables(self, table: Any, field: str) -> list[Any]:
        count = getattr(table, f"{field}Length")()
        if 4 * count > len(self.data):
            raise ValueError
        self.spend_items(4 * count)
        return [getattr(table, field)(at) for at in range(count)]


def member(union: str, kind: int, table: Any) -> Any:
    """A union's table, as its own class."""
    found = getattr(schema, names_of(union)[kind])()
    found.Init(table.Bytes, table.Pos)
    return found
