"""The calls that follow a size which depends on the data. They are noted, and traced when it is known."""

from __future__ import annotations

from typing import Any, NamedTuple, NoReturn

from .methods import Methods
from .value import Value


class Later(Methods):
    """A traced value whose size is known only while the pipeline runs, such as the result of ops.nms."""

    __slots__ = ("name", "tape")

    def __init__(self, tape: Tape, name: str) -> None:
        self.tape, self.name = tape, name

    def _is_open(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(
            "the size of this traced value depends on the data, so Python cannot read its shape, its type or "
            "its values. Give it to ops, with -1 for that size, and do the rest outside the Pipeline"
        )

    type = property(_is_open)
    __bool__ = __float__ = __int__ = __index__ = __array__ = _is_open

    def __repr__(self) -> str:
        return "<traced value whose size depends on the data>"


class Entry(NamedTuple):
    kind: str  # an operator of _model/recorded.py
    place: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any]


class Tape:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.given: dict[Value, str] = {}  # the ordinary values that they read
        self.results: Any = None  # the function's, with a name in place of each value

    def name_of(self, value: Value | Later) -> str:
        if isinstance(value, Later):
            if value.tape is not self:
                raise TypeError(f"{value!r} belongs to the tracing of another Pipeline")
            return value.name
        return self.given.setdefault(value, f"value {len(self.given)}")

    def add(self, kind: str, place: str, inputs: list[Any], count: int, **attributes: Any) -> list[Later]:
        outputs = tuple(f"result {len(self.entries)}:{at}" for at in range(count))
        self.entries.append(Entry(kind, place, tuple(map(self.name_of, inputs)), outputs, attributes))
        return [Later(self, name) for name in outputs]
