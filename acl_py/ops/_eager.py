"""The decorator behind every op: on traced values it adds layers, and on arrays it runs them at once."""

from __future__ import annotations

import functools
import numbers
import os
import pickle
import sys
import threading
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np

from .._graph.arrays import FLOAT32, QuantizedArray, describe, map_nested, unpack
from .._graph.executable import Executable
from .._graph.graph import Trace
from .._graph.value import OPS, Value, check_trace, stored
from .._mirror.request import is_raw
from .._mirror.tensor import BaseTensor
from .._values.data_types import Array
from .._values.info import Spec
from ..errors import ValidationError

# To the caller an array, a QuantizedArray, a number or a traced value. Inside an op, always a Value.
Data: TypeAlias = Any
_Function = TypeVar("_Function", bound=Callable[..., Any])

MAX_CACHED, MAX_CACHED_BYTES = 128, 128 << 20
_cache: dict[Any, tuple[Executable, int]] = {}  # with the bytes of its tensors; the least recently used first
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_SLOT = "<an op's data>"  # marks its place among the arguments, by identity; text is quick to pickle


def op(
    *data: str, sequence: str | None = None, per_channel: str = "weight"
) -> Callable[[_Function], _Function]:
    """`data` names the parameters that take data, and `sequence` one that takes several.

    With no names, any array among the arguments is data. Only `per_channel` may have several scales.
    """

    def decorate(function: _Function) -> _Function:
        names = function.__code__.co_varnames[: function.__code__.co_argcount]
        required = {*data, sequence} & {*names[: len(names) - len(function.__defaults__ or ())]}

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            found: list[Any] = []

            def take(item: Any) -> Any:
                found.append(item)
                return _SLOT

            def mark(name: str, item: Any) -> Any:
                if type(item) is np.ndarray and name in data:
                    return take(item)
                if not data and not sequence:
                    return map_nested(lambda leaf: take(leaf) if _is_data(leaf) else leaf, item)
                if item is None and name in required:
                    raise TypeError(f"{function.__name__}: {name} must be an array, not None")
                if item is None or (name not in data and name != sequence):
                    return item
                items = list(item) if name == sequence else [item]
                if name != per_channel and any(map(_has_several_scales, items)):
                    raise ValidationError(f"{function.__name__}: {name} cannot have a scale for each channel")
                return [take(one) for one in items] if name == sequence else take(item)

            marked = (
                [mark(names[index] if index < len(names) else "", item) for index, item in enumerate(args)],
                {name: mark(name, item) for name, item in kwargs.items()},
            )
            for item in found:
                if isinstance(item, Value):
                    return _record(function, marked, found, item.trace)
            return _run(function, marked, found) if found else function(*args, **kwargs)

        OPS[function.__name__] = call
        return cast(_Function, call)

    return decorate


def _is_data(item: Any) -> bool:
    return isinstance(item, (Value, np.ndarray, QuantizedArray, BaseTensor))


def _has_several_scales(item: Any) -> bool:
    if isinstance(item, Value):
        return len(item.element.quantization.scale()) > 1
    return isinstance(item, QuantizedArray) and isinstance(item.scale, list)


def _unpack(item: Any, found: list[Any], title: str) -> tuple[Array, Spec]:
    """A number takes the type of the arrays beside it."""
    try:
        if type(item) is np.ndarray or not isinstance(item, numbers.Number):
            return unpack(item)
        dtype = np.dtype(next((one.dtype for one in found if _is_data(one) and hasattr(one, "dtype")), "f4"))
        if not isinstance(item, numbers.Real):
            dtype = np.dtype(np.complex64)
        elif dtype.kind in "iu" and not (
            item % 1 == 0 and np.iinfo(dtype).min <= float(item) <= np.iinfo(dtype).max
        ):
            raise ValidationError(f"{item} is not a value of {dtype}, the type of the array beside it")
        return unpack(np.array(item, dtype))
    except (TypeError, ValidationError) as error:
        raise type(error)(f"{title}: {error}") from None


def _users_line() -> str:
    frame = sys._getframe()
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"


def _record(function: Callable[..., Any], marked: Any, found: list[Any], trace: Trace) -> Any:
    """The outermost op gives its name to the layers, and to any error."""
    outer = trace.title
    title = outer or function.__name__ + ("" if trace.eager else f" at {_users_line()}")
    values = []
    for item in found:
        if not isinstance(item, Value):
            array, element = _unpack(item, found, title)
            item = stored(trace, array, element, array.shape)
        check_trace(item, trace)
        values.append(item)
    remaining = iter(values)
    args, kwargs = map_nested(lambda leaf: next(remaining) if leaf is _SLOT else leaf, marked)
    trace.title = title
    try:
        return function(*args, **kwargs)
    except ValidationError as error:
        if outer:
            raise
        given = ", ".join(describe(value.shape, value.element) for value in values)
        raise ValidationError(f"{title}: {error}. It was given {given}") from None
    finally:
        trace.title = outer


def _run(function: Callable[..., Any], marked: Any, found: list[Any]) -> Any:
    name = function.__name__
    examples = [_unpack(item, found, name) for item in found]
    try:
        options = pickle.dumps(marked)  # unlike ==, it takes lists and tells 0.0 from -0.0 and True from 1
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise TypeError(f"{name} takes arrays, numbers, and tuples or lists of them: {error}") from None
    # Each thread has its own, so that none waits for another.
    forms = [
        (array.shape, element is FLOAT32 or element) for array, element in examples
    ]  # a Spec is slow to hash
    key = (function, threading.get_ident(), is_raw(), options, *forms)
    entry = _cache.pop(key, None)
    if entry is None:
        trace = Trace(None, eager=True)
        executable = Executable(
            name, trace, lambda *values: _record(function, marked, list(values), trace), examples
        )
        entry = executable, sum(spec.size for spec in executable.runner.plan.specs.values())
        _make_room(entry[1])
    _cache[key] = entry
    return entry[0].run([array for array, _ in examples])


def _make_room(size: int) -> None:
    for count, (key, (_, held)) in enumerate(reversed(_cache.copy().items()), 2):
        size += held
        if count > MAX_CACHED or size > MAX_CACHED_BYTES:
            _cache.pop(key, None)
