"""An op on arrays is a graph of that one op, which is kept for the next call like it."""

from __future__ import annotations

import functools
import pickle
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .._graph.arrays import same_bits
from .._graph.executable import Executable, expanded
from .._graph.placed import Target, default_backend
from .._graph.trace import Trace
from .._graph.types import Type
from .._graph.value import Value, array_of
from .._mirror.request import is_raw
from .._values.data_types import Array

MAX_CACHED, MAX_CACHED_BYTES = 128, 128 << 20


class _Entry(NamedTuple):
    executable: Executable
    size: int  # the bytes of its tensors
    constants: dict[int, Value]


_cache: dict[Any, _Entry] = {}  # the least recently used first


@functools.lru_cache(maxsize=4 * MAX_CACHED)
def _plain_type(shape: tuple[int, ...], dtype: Any) -> Type:
    return Type(shape, dtype.name)


def _key(function: Callable[..., Any], options: Any, kinds: list[Type]) -> Any:
    try:
        text = pickle.dumps(options)  # unlike ==, it takes lists and tells 0.0 from -0.0 and True from 1
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        name = function.__name__
        raise TypeError(f"{name} takes arrays, numbers, and tuples or lists of them: {error}") from None
    # Each thread has its own, so that none waits for another.
    return function, threading.get_ident(), is_raw(), text, *kinds


def kept_for(function: Callable[..., Any], options: Any, arrays: list[Array]) -> Executable | None:
    """The graph of an earlier call on plain arrays like these, which have thus been checked."""
    key = _key(function, options, [_plain_type(array.shape, array.dtype) for array in arrays])
    if (entry := _cache.pop(key, None)) is None:
        return None
    _cache[key] = entry
    return None if entry.constants else entry.executable


def run(
    function: Callable[..., Any],
    options: Any,
    examples: list[tuple[Array, Type]],
    fixed: list[int],
    body: Callable[[Trace, Sequence[Value]], Any],
) -> Any:
    """The examples at `fixed` are constants, so other values there make another graph."""
    name, key = function.__name__, _key(function, options, [kind for _, kind in examples])
    entry = _cache.pop(key, None)
    if entry is None or not all(
        same_bits(array_of(one), examples[at][0]) for at, one in entry.constants.items()
    ):
        entry = _build(name, examples, fixed, body)
        _make_room(entry.size)
    _cache[key] = entry
    return entry.executable.run([array for at, (array, _) in enumerate(examples) if at not in fixed])


def _build(
    name: str,
    examples: list[tuple[Array, Type]],
    fixed: list[int],
    body: Callable[[Trace, Sequence[Value]], Any],
) -> _Entry:
    trace = Trace(eager=True)
    constants = {at: trace.constant(*examples[at]) for at in fixed}

    def traced(*inputs: Value) -> Any:
        remaining = iter(inputs)
        return body(trace, [constants[at] if at in fixed else next(remaining) for at in range(len(examples))])

    graph = trace.graph(
        traced, {str(at): kind for at, (_, kind) in enumerate(examples) if at not in fixed}, name
    )
    backend = default_backend()
    executable = Executable(
        name, expanded(graph._replace(names={}), backend), Target(backend, is_raw(), eager=True)
    )
    return _Entry(executable, executable.size, constants)


def _make_room(size: int) -> None:
    for count, (key, entry) in enumerate(reversed(_cache.copy().items()), 2):
        size += entry.size
        if count > MAX_CACHED or size > MAX_CACHED_BYTES:
            _cache.pop(key, None)
