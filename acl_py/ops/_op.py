"""The decorator behind every op: on traced values it adds to the graph, and on arrays it runs at once."""

from __future__ import annotations

import functools
import inspect
import itertools
import numbers
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any, Concatenate, NamedTuple

import numpy as np

from .._graph.arrays import QuantizedArray, is_untyped, leaves, map_nested, unpack
from .._graph.methods import OPS
from .._graph.tape import Later
from .._graph.trace import Trace, current, foreign
from .._graph.types import Type
from .._graph.value import Origin, Value, coming_from, origin
from .._mirror.tensor import BaseTensor
from .._values.data_types import Array
from ..errors import StateError, ValidationError
from . import _eager
from ._recording import record
from ._typing import (
    Choosing,
    Comparing,
    Contracting,
    Data,
    DataOrNumber,
    Index,
    Joining,
    P,
    Pairwise,
    Quantizing,
    Real,
    Role,
    Same,
    Several,
)

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_SLOT = "<an op's data>"  # marks its place among the arguments, by identity; text is quick to pickle
_ARRAYS = (Value, Later, np.ndarray, QuantizedArray, BaseTensor)
_TAKE_SCALES = ("apply", "dequantize", "stored_values")  # elsewhere only a weight has one for each channel


class NeedsFloats(ValidationError):
    """The op is tried again with lists of ints as floats."""


class Argument(NamedTuple):
    name: str
    item: Any
    is_index: bool


_ROLES: dict[Any, Role] = {
    Value: Role.DATA,
    Data: Role.DATA,
    Index: Role.INDEX,
    DataOrNumber: Role.DATA_OR_NUMBER,
    Sequence[Value]: Role.SEVERAL,
    Sequence[Data]: Role.SEVERAL,
    Any: Role.NESTED,
}
_OPTIONAL_ROLES: dict[Any, Role] = {
    Data | None: Role.DATA,
    Index | None: Role.INDEX,
    DataOrNumber | None: Role.DATA_OR_NUMBER,
}


class _Parameters:
    """Which of an op's parameters take data, by their annotations."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._op = function.__name__
        parameters = inspect.signature(function).parameters.values()
        known = _ROLES | _OPTIONAL_ROLES
        self._roles = {one.name: known.get(one.annotation) for one in parameters}
        self._optional = {one.name for one in parameters if one.annotation in _OPTIONAL_ROLES}
        self._in_order = [one.name for one in parameters if one.kind <= one.POSITIONAL_OR_KEYWORD]
        self._rest = next((one.name for one in parameters if one.kind is one.VAR_POSITIONAL), "")
        self._data_places = [at for at, name in enumerate(self._in_order) if self._roles[name]]

    def are_traced(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        """Whether all the data is there as plain traced values, so that the op can take it as it is."""
        if self._rest or any(map(self._roles.get, kwargs)):
            return False
        for at in self._data_places:
            if at < len(args) and (type(args[at]) is not Value or len(args[at].type.scale) > 1):
                return False
        return bool(args)

    def marked(self, args: tuple[Any, ...], kwargs: dict[str, Any], found: list[Argument]) -> Any:
        """The arguments with a slot for each array. The arrays are added to `found`."""
        names = itertools.chain(self._in_order, itertools.repeat(self._rest))
        return (
            [self._mark(name, item, found) for item, name in zip(args, names, strict=False)],
            {name: self._mark(name, item, found) for name, item in kwargs.items()},
        )

    def _mark(self, name: str, item: Any, found: list[Argument]) -> Any:
        role = self._roles.get(name if name in self._roles else self._rest)
        if role is None or (role is Role.DATA_OR_NUMBER and isinstance(item, numbers.Real)):
            return item

        def take(array: Any) -> str:
            found.append(Argument(name, array, role is Role.INDEX))
            return _SLOT

        if role is Role.NESTED:
            return map_nested(lambda leaf: take(leaf) if isinstance(leaf, _ARRAYS) else leaf, item)
        if item is None:
            if name not in self._optional:
                raise TypeError(f"{self._op}: {name} must be an array, not None")
            return None
        return [take(array) for array in item] if role is Role.SEVERAL else take(item)


def _wrapped(function: Callable[..., Any]) -> Callable[..., Any]:
    parameters: _Parameters | None = None  # read on the first call, as most programs use few of the ops

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        nonlocal parameters
        parameters = parameters or _Parameters(function)
        if origin.get().op and parameters.are_traced(args, kwargs):  # inside another op, or a model's node
            return function(*args, **kwargs)
        found: list[Argument] = []
        marked = parameters.marked(args, kwargs, found)
        if Later in [type(one.item) for one in found]:
            return _recorded("op", function, args, kwargs)
        arrays = [one.item for one in found if type(one.item) is np.ndarray]
        if len(arrays) == len(found) and (kept := _eager.kept_for(function, marked, arrays)):
            return kept.run(arrays)
        trace = current.get()
        for argument in found:
            if isinstance(argument.item, Value):
                if trace is None:
                    raise foreign(argument.item)
                return _with_either_type(functools.partial(_traced, function, marked, found, trace), found)
        return _with_either_type(functools.partial(_run, function, marked, found), found)

    OPS[function.__name__] = call
    return call


def _recorded(kind: str, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if (trace := current.get()) is None:
        raise StateError(f"{function.__name__}: a traced value is used outside the tracing of its Pipeline")
    return record(trace, kind, function.__name__, _users_line(), args, kwargs)


def staged_op(function: Callable[P, Any]) -> Callable[P, Any]:
    """For an op whose result's size depends on the values. It is written on arrays, over other ops.

    In a pipeline it runs between two stages.
    """

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> Any:
        if any(isinstance(item, (Value, Later)) for item in (*args, *kwargs.values())):
            return _recorded("op between stages", function, args, kwargs)
        return function(*args, **kwargs)

    OPS[function.__name__] = call
    return call


def _with_either_type(attempt: Callable[[str], Any], found: list[Argument]) -> Any:
    try:
        return attempt("int64")
    except NeedsFloats:
        if not any(is_untyped(one.item) for one in found):
            raise
    return attempt("float32")


def _unpacked(title: object, argument: Argument, found: list[Argument], integers: str) -> tuple[Array, Type]:
    """Python's numbers take the type of the arrays beside them. With none there, ints become `integers`."""
    item, like = argument.item, "float32"
    try:
        if is_untyped(item):
            peers = [one.item for one in found if not one.is_index] if not argument.is_index else [item]
            typed = [
                one.type if isinstance(one, Value) else unpack(one)[1] for one in peers if not is_untyped(one)
            ]
            kinds = {np.asarray(one).dtype.kind for one in peers if is_untyped(one)}
            if typed:
                like = "float32" if typed[0].scale or typed[0].dtype == "complex64" else typed[0].dtype
            elif kinds <= set("biu"):
                like = "bool" if kinds == {"b"} else "int64" if argument.is_index else integers
        array, kind = unpack(item, like)
        return array, kind.within_limits() if kind.size else kind
    except (TypeError, ValidationError) as error:
        raise type(error)(f"{title}: {error}") from None


def _users_line() -> str:
    frame = sys._getframe()
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"


def _traced(
    function: Callable[..., Any], marked: Any, found: list[Argument], trace: Trace, integers: str
) -> Any:
    """The outermost op gives its name to the values, and to any error."""
    outer = origin.get()
    source = outer if outer.op else Origin(function.__name__, "" if trace.eager else _users_line())
    values = [
        one.item if isinstance(one.item, Value) else trace.constant(*_unpacked(source, one, found, integers))
        for one in found
    ]
    remaining = iter(values)
    args, kwargs = map_nested(lambda leaf: next(remaining) if leaf is _SLOT else leaf, marked)
    try:
        for one, value in zip(found, values, strict=True):
            if len(value.type.scale) > 1 and one.name != "weight" and function.__name__ not in _TAKE_SCALES:
                raise ValidationError(f"{one.name} cannot have a scale for each channel")
        with coming_from(source):
            result = function(*args, **kwargs)
    except ValidationError as error:
        if outer.op:
            raise
        given = ", ".join(str(value.type) for value in values)
        raise type(error)(f"{source}: {error}" + f". It was given {given}" * bool(given)) from None
    for value in () if outer.op else leaves(result):
        trace.name(str(source), value)
    return result


def _run(function: Callable[..., Any], marked: Any, found: list[Argument], integers: str) -> Any:
    examples = [_unpacked(function.__name__, one, found, integers) for one in found]
    # A float bias is fitted to quantized weights by their values.
    is_fitted = any(
        one.name == "weight" and kind.scale for one, (_, kind) in zip(found, examples, strict=True)
    )
    fixed = [
        at
        for at, one in enumerate(found)
        if (is_fitted and one.name in ("weight", "bias"))
        or not examples[at][1].size  # ACL has no empty tensors
    ]

    def body(trace: Trace, values: Sequence[Value]) -> Any:
        given = [one._replace(item=value) for one, value in zip(found, values, strict=True)]
        return _traced(function, marked, given, trace, integers)

    return _eager.run(function, marked, examples, fixed, body)


def op(function: Callable[Concatenate[Value, P], Value]) -> Same[P]:
    return _wrapped(function)


def real_op(function: Callable[Concatenate[Value, P], Value]) -> Real[P]:
    return _wrapped(function)


def quantizing_op(function: Callable[Concatenate[Value, P], Value]) -> Quantizing[P]:
    return _wrapped(function)


def pairwise_op(function: Callable[Concatenate[Value, Value, P], Value]) -> Pairwise[P]:
    return _wrapped(function)


def comparing_op(function: Callable[[Value, Value], Value]) -> Comparing:
    return _wrapped(function)


def joining_op(function: Callable[Concatenate[Sequence[Value], P], Value]) -> Joining[P]:
    return _wrapped(function)


def several_op(function: Callable[Concatenate[Value, P], Sequence[Value]]) -> Several[P]:
    return _wrapped(function)


def choosing_op(function: Callable[[Any, Value, Value], Value]) -> Choosing:
    return _wrapped(function)


def contracting_op(function: Callable[..., Value]) -> Contracting:
    return _wrapped(function)


def untyped_op(function: Callable[P, Any]) -> Callable[P, Any]:
    """For apply, whose arguments and results are the layer's."""
    return _wrapped(function)


def value(data: Data) -> Value:
    """What the decorator has made of a data argument."""
    assert isinstance(data, Value)
    return data


def optional(data: Data | None) -> Value | None:
    return None if data is None else value(data)
