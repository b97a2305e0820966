"""The arrays that a graph holds."""

from __future__ import annotations

import weakref
import zlib
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from .._values.data_types import Array
from .arrays import same_bits

_MOST_MOVES = 32  # a longer chain of moves is made in parts, so that each read does not repeat it all


class Constant:
    """Values that never change. `array` may be swapped for an equal one, to share a tensor's memory."""

    __slots__ = ("__weakref__", "array")

    def __init__(self, array: Array) -> None:
        self.array = array


def _tile(array: Array, axis: int, times: int) -> Array:
    if array.shape[axis] == 1:
        return np.broadcast_to(array, (*array.shape[:axis], times, *array.shape[axis + 1 :]))
    return np.concatenate([array] * times, axis)


def _slice(array: Array, axis: int, start: int, count: int, step: int) -> Array:
    return array[(*[slice(None)] * axis, slice(start, start + (count - 1) * step + 1, step))]


MOVES: dict[str, Callable[..., Array]] = {
    "reshape": lambda array, shape: array.reshape(shape),
    "slice": _slice,
    "tile": _tile,
    "transpose": lambda array, axes: array.transpose(axes),
}


class Held(NamedTuple):
    """A constant after some moves. They are made when it is read, so each view needs no copy of its own."""

    constant: Constant
    moves: tuple[tuple[Any, ...], ...] = ()

    def then(self, *move: Any) -> Held:
        held = self if len(self.moves) < _MOST_MOVES else derived(self, self.array)
        return Held(held.constant, (*held.moves, move))

    def array(self) -> Array:
        array = self.constant.array
        for name, *arguments in self.moves:
            array = MOVES[name](array, *arguments)
        return array

    def rebase(self, copy: Array) -> None:
        """Lets the constant live in `copy`, which equals array(), if the moves can be undone in place."""
        shapes = [Held(self.constant, self.moves[:count]).array().shape for count in range(len(self.moves))]
        view = copy
        for (name, *arguments), shape in zip(self.moves[::-1], shapes[::-1], strict=True):
            if name not in ("reshape", "transpose"):
                return
            view = view.reshape(shape) if name == "reshape" else view.transpose(np.argsort(arguments[0]))
        if view.dtype == self.constant.array.dtype and np.may_share_memory(view, copy):
            self.constant.array = view


_known: weakref.WeakValueDictionary[Hashable, Constant] = weakref.WeakValueDictionary()


def derived(key: Hashable, compute: Callable[[], Any]) -> Held:
    """A constant that follows from `key`. Graphs that are alive together share it."""
    constant = _known.get(key)
    if constant is None:
        constant = _known[key] = Constant(np.asarray(compute()))
    return Held(constant)


def copied(array: Array) -> Held:
    """A private copy, or an earlier one with the same contents."""
    copy = np.array(array, array.dtype.newbyteorder("="), order="C")
    held = derived((copy.shape, copy.dtype.str, zlib.crc32(copy.reshape(-1).data)), lambda: copy)
    return held if held.constant.array is copy or same_bits(held.array(), copy) else Held(Constant(copy))
