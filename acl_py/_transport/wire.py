"""Packed calls: postfix programs over tagged values, as include_shim/calls.cpp evaluates them."""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable, Iterable, Iterator
from enum import Enum
from typing import Any, NamedTuple

from ..errors import ValidationError

_INTEGER = struct.Struct("<cq")
_REAL = struct.Struct("<cd")
_item = _INTEGER.pack
_integer = functools.partial(_item, b"i")

_SEQUENCES = (tuple, list)

NONE = _item(b"n", 0)


class Scope(NamedTuple):
    """What the arguments of one layer need in order to be encoded."""

    slots: dict[Any, int]  # operand -> where its stand-in is on the stack
    element: Any  # the Spec of the tensor whose type a PixelValue takes


@functools.cache
def call(name: str) -> bytes:
    """Replaces the function's arguments, on top of the stack, with its result."""
    return _item(b"c", len(name)) + name.encode()


def apply(name: str) -> bytes:
    """Like call, but leaves the first argument on the stack."""
    return _item(b"a", len(name)) + name.encode()


def pick(slot: int) -> bytes:
    return _item(b"p", slot)


def handle(address: int) -> bytes:
    return _item(b"h", address)


def release(address: int) -> bytes:
    return _item(b"r", address)


def gather(count: int) -> bytes:
    return _item(b"l", count)


def integers(values: tuple[int, ...]) -> bytes:
    """As encode([values]), only quicker."""
    return b"".join(map(_integer, values)) + _item(b"l", len(values))


def encode(values: Iterable[Any], scope: Scope | None = None) -> bytes:
    """Pushes each value. bytes are code already; other objects bring a __wire__ method."""
    code = []
    for value in values:
        if isinstance(value, int):
            code.append(_item(b"i", value))
        elif isinstance(value, _SEQUENCES):
            code.append(encode(value, scope) + _item(b"l", len(value)))
        elif isinstance(value, bytes):
            code.append(value)
        elif isinstance(value, Enum):
            code.append(_item(b"i", value._value_))
        elif isinstance(value, float):
            code.append(_REAL.pack(b"f", value))
        elif value is None:
            code.append(NONE)
        elif isinstance(value, str):
            text = value.encode()
            code.append(_item(b"s", len(text)) + text)
        else:
            code.append(value.__wire__(scope))
    return b"".join(code)


def invoke(name: str, *arguments: Any) -> bytes:
    return encode(arguments) + call(name)


def items(code: bytes) -> Iterator[tuple[str, Any]]:
    """Each tag of a call, with its number or its text."""
    at = 0
    while at < len(code):
        tag, operand = (_REAL if code[at : at + 1] == b"f" else _INTEGER).unpack_from(code, at)
        at += _INTEGER.size
        if tag in b"sca":
            yield tag.decode(), code[at : at + operand].decode()
            at += operand
        else:
            yield tag.decode(), None if tag == b"n" else operand


def decode(reply: bytes, make_handle: Callable[[int], Any]) -> Any:
    """The value in a reply. An exception that ACL threw is raised."""
    stack: list[Any] = []
    at = 0
    while at < len(reply):
        tag, operand = _INTEGER.unpack_from(reply, at)
        at += _INTEGER.size
        if tag == b"i":
            stack.append(operand)
        elif tag == b"l":
            first = len(stack) - operand
            stack[first:] = [stack[first:]]
        elif tag == b"n":
            stack.append(None)
        elif tag == b"f":
            stack.append(_REAL.unpack_from(reply, at - _REAL.size)[1])
        elif tag == b"h":
            stack.append(make_handle(operand))
        else:
            text = reply[at : at + operand].decode(errors="replace")
            at += operand
            if tag == b"s":
                stack.append(text)
            else:
                raise MemoryError(text) if tag == b"m" else ValidationError(text)
    return stack[0]
