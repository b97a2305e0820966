"""NumPy's functions, on arrays and on traced values alike, so that an operator is written once for both.

Arrays are constants or shapes, and NumPy works them out while a graph is built. With a traced value among the
arguments, the work is ACL's. Unlike in ops, integers wrap, as they do in onnxruntime and LiteRT.
"""

from __future__ import annotations

import builtins
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from .. import ops
from .._graph import primitives as p
from .._graph.constants import copied
from .._graph.trace import current
from .._graph.types import Type, broadcast, require
from .._graph.value import Value, array_of, constant_of
from .._values.data_types import Array
from ..errors import ValidationError
from .model import adopted, require_size

Data: TypeAlias = Any  # a traced value or an array
MAX_UNROLLED = 2**15  # rounds of a loop that is traced in place
MAX_TABLE = 2**24  # entries in a table of indices that is worked out while building
# The type of each width that ACL can wrap in. The bits of a wrapped result do not depend on the sign.
_WRAPPING = {1: "uint8", 2: "int16", 4: "int32"}


def as_value(x: Data) -> Value:
    if isinstance(x, Value):
        return x
    array = np.asarray(x)
    if array.dtype.kind in "biuf" and array.size:
        return constant_of(copied(array), Type(array.shape, array.dtype.name))
    return adopted(array)


def as_array(x: Data) -> Data:
    """A constant as an array. Anything else stays as it is."""
    return array_of(x) if isinstance(x, Value) and x.op == "constant" else x


def is_traced(*items: Data) -> bool:
    return any(isinstance(item, Value) for item in items)


def is_tracing() -> bool:
    return current.get() is not None


def ints(numbers: Data) -> list[int]:
    """From an input or an attribute."""
    array = np.asarray(numbers)
    require(
        array.dtype.kind in "iu" or not array.size, f"needs integers for sizes and axes, not {array.dtype}"
    )
    return array.reshape(-1).tolist()  # type: ignore[no-any-return]


def _fits(shape: Sequence[int], like: Data) -> None:
    require_size("its result", shape, like.dtype)


def _either(on_arrays: Callable[..., Any], on_values: Callable[..., Any]) -> Callable[..., Data]:
    def function(x: Data, *args: Any, **kwargs: Any) -> Data:
        return (on_values if isinstance(x, Value) else on_arrays)(x, *args, **kwargs)

    return function


def _unary(on_arrays: Callable[..., Any], on_values: Callable[..., Any]) -> Callable[[Data], Data]:
    def function(x: Data) -> Data:
        if isinstance(x, Value):
            return on_values(x)
        y = on_arrays(x)
        require(y.dtype == x.dtype, f"cannot take {x.dtype}")
        return y

    return function


def _binary(on_arrays: Callable[..., Any], on_values: Callable[..., Any]) -> Callable[[Data, Data], Data]:
    def function(a: Data, b: Data) -> Data:
        if a.dtype != b.dtype:
            raise ValidationError(f"both operands must have one type, not {a.dtype} and {b.dtype}")
        if isinstance(a, Value) or isinstance(b, Value):
            return on_values(as_value(a), as_value(b))
        if a.size > 1 and b.size > 1:
            _fits(broadcast(a.shape, b.shape), a)
        return on_arrays(a, b)

    return function


def _wrapping(name: str) -> Callable[[Value, Value], Value]:
    def function(a: Value, b: Value) -> Value:
        if a.dtype.kind not in "iu" or a.dtype.itemsize not in _WRAPPING:
            return getattr(ops, name)(a, b)  # type: ignore[no-any-return]
        same_bits = [p.retype(x, dtype=_WRAPPING[a.dtype.itemsize]) for x in (a, b)]
        return p.retype(p.binary(*same_bits, function=name, wraps=True), dtype=a.type.dtype)

    return function


def _signed(function: Callable[[Value, Value], Value]) -> Callable[[Value, Value], Value]:
    """ACL compares and divides no uint16 or uint32."""

    def on_values(a: Value, b: Value) -> Value:
        if a.dtype.kind != "u" or a.dtype.itemsize == 1:
            return function(a, b)
        y = function(ops.astype(a, np.int64), ops.astype(b, np.int64))
        return y if y.dtype == bool else ops.astype(y, a.dtype)

    return on_values


def _divide_arrays(a: Array, b: Array) -> Any:
    if a.dtype.kind not in "iu":
        return a / b
    require(b.all(), "an integer was divided by 0")
    return (a - np.fmod(a, b)) // b


def _divide_values(a: Value, b: Value) -> Value:
    return ops.divide(a, b, rounding_mode=None if a.type.is_float else "trunc")


def _rest_of_arrays(function: Callable[..., Any]) -> Callable[[Array, Array], Any]:
    def rest(a: Array, b: Array) -> Any:
        require(a.dtype.kind == "f" or b.all(), "an integer was divided by 0")
        return function(a, b)

    return rest


add = _binary(np.add, _wrapping("add"))
subtract = _binary(np.subtract, _wrapping("subtract"))
multiply = _binary(np.multiply, _wrapping("multiply"))
divide = _binary(_divide_arrays, _divide_values)  # integers are cut towards 0
fmod, remainder = _binary(_rest_of_arrays(np.fmod), ops.fmod), _binary(_rest_of_arrays(np.mod), ops.remainder)
maximum, minimum, equal, not_equal, less, less_equal, greater, greater_equal = (
    _binary(getattr(np, name), _signed(getattr(ops, name)))
    for name in ("maximum", "minimum", "equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
)
logical_and, logical_or = _binary(np.logical_and, ops.logical_and), _binary(np.logical_or, ops.logical_or)
logical_not = _unary(np.logical_not, ops.logical_not)
exp, log, sqrt = _unary(np.exp, ops.exp), _unary(np.log, ops.log), _unary(np.sqrt, ops.sqrt)
sin, cos, tanh = _unary(np.sin, ops.sin), _unary(np.cos, ops.cos), _unary(np.tanh, ops.tanh)
tan, sinh, cosh = _unary(np.tan, ops.tan), _unary(np.sinh, ops.sinh), _unary(np.cosh, ops.cosh)
asin, acos, atan = _unary(np.arcsin, ops.asin), _unary(np.arccos, ops.acos), _unary(np.arctan, ops.atan)
asinh, acosh = _unary(np.arcsinh, ops.asinh), _unary(np.arccosh, ops.acosh)
atanh, expm1, log1p = _unary(np.arctanh, ops.atanh), _unary(np.expm1, ops.expm1), _unary(np.log1p, ops.log1p)
floor, ceil, round = _unary(np.floor, ops.floor), _unary(np.ceil, ops.ceil), _unary(np.round, ops.round)
tril, triu = _either(np.tril, ops.tril), _either(np.triu, ops.triu)
argmax, argmin = _either(np.argmax, ops.argmax), _either(np.argmin, ops.argmin)
expand_dims, squeeze = _either(np.expand_dims, ops.expand_dims), _either(np.squeeze, ops.squeeze)


def number(value: float, like: Data) -> Array:
    return np.array(value, like.dtype)


def negative(x: Data) -> Data:
    return subtract(number(0, x), x) if x.dtype.kind in "iu" else -x


def abs(x: Data) -> Data:
    if x.dtype.kind == "u":
        return x
    return maximum(x, negative(x)) if x.dtype.kind == "i" else builtins.abs(x)


def power(x: Data, exponent: Data) -> Data:
    """In the type of x."""
    if not is_traced(x, exponent):
        _fits(broadcast(x.shape, exponent.shape), x)
        return astype(np.asarray(np.power(x, exponent)), x.dtype)
    if x.dtype.kind == "f" or exponent.dtype.kind != "f":
        return ops.pow(x, exponent)
    checked = ops.divide(x, 1, rounding_mode="trunc")  # float32 must hold it exactly
    real = ops.pow(checked.astype(np.float32), exponent)
    return ops.where(exponent == ops.round(exponent), ops.round(real), real).astype(x.dtype)


def where(condition: Data, x: Data, y: Data) -> Data:
    require(x.dtype == y.dtype, f"both choices must have one type, not {x.dtype} and {y.dtype}")
    if is_traced(condition, x, y):
        return ops.where(*map(as_value, (condition, x, y)))
    _fits(broadcast(condition.shape, x.shape, y.shape), x)
    return np.where(condition, x, y)


def astype(x: Data, dtype: Any) -> Data:
    """An integer loses its high bits. A float is cut towards 0, and saturates."""
    dtype = np.dtype(dtype)
    if not isinstance(x, Value):
        require_size("its result", x.shape, dtype)
        if x.dtype.kind == "f" and dtype.kind in "iu":
            require(not np.isnan(x).any(), "NaN cannot be cast to an integer")
            limits = np.iinfo(dtype)
            x = np.clip(x.astype(np.float64), limits.min, builtins.min(limits.max, 2**63 - 1024))
        return x.astype(dtype, copy=False)
    is_widening = dtype.kind == "i" and (np.can_cast(x.dtype, dtype) or dtype == np.int64)
    if x.dtype.kind not in "iu" or dtype.kind not in "iu" or x.dtype == dtype or is_widening:
        return ops.astype(x, dtype)
    x = ops.astype(x, np.int32) if x.dtype.itemsize < dtype.itemsize else x
    while x.type.stored.itemsize > dtype.itemsize:
        x = p.retype(x, dtype=_WRAPPING[x.type.stored.itemsize // 2])[..., 0]
    return p.retype(x, dtype=dtype.name)


def matmul(a: Data, b: Data) -> Data:
    if not is_traced(a, b):
        require(a.dtype == b.dtype, f"both operands must have one type, not {a.dtype} and {b.dtype}")
        _fits((*broadcast(a.shape[:-2], b.shape[:-2]), *a.shape[-2:-1], *b.shape[1:][-1:]), a)
    elif a.dtype.kind in "iu":  # ACL's products of wide integers would go through floats
        left, right = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
        require(left.shape[-1] == right.shape[-2], "the inner sizes must be equal")
        y = sum(multiply(left[..., None], right[..., None, :, :]), [-2])
        return y.reshape(*y.shape[:-3], *a.shape[-2:-1], *b.shape[1:][-1:])
    return a @ b


def take(x: Data, indices: Data, axis: int) -> Data:
    if is_traced(x, indices):
        return ops.take(as_value(x), as_value(indices), axis)
    require(indices.dtype.kind in "iu", f"indices must be integers, not {indices.dtype}")
    if indices.size > 1:
        _fits((indices.size, x.size // (x.shape[axis] or 1)), x)
    return np.take(x, indices, range(x.ndim)[axis])


def concatenate(parts: Sequence[Data], axis: int) -> Data:
    # PyTorch joins an empty vector with anything.
    parts = [x for x in parts if x.shape != (0,)] or parts
    if is_traced(*parts):
        return ops.concatenate([as_value(x) for x in parts], axis)
    _fits([builtins.sum(x.size for x in parts)], parts[0])
    return np.concatenate(parts, axis, casting="no")


def broadcast_to(x: Data, shape: Sequence[int]) -> Data:
    if isinstance(x, Value):
        return ops.broadcast_to(x, shape)
    _fits(shape, x)
    return np.broadcast_to(x, shape)


def tile(x: Data, counts: Sequence[int]) -> Data:
    if isinstance(x, Value):
        return ops.tile(x, counts)
    _fits([size * count for size, count in zip(x.shape, counts, strict=True)], x)
    return np.tile(x, counts)


def pad(x: Data, sides: Sequence[tuple[int, int]], mode: str = "constant", value: Any = 0) -> Data:
    """The modes are constant, edge, reflect, symmetric and wrap. A negative amount crops."""
    require(mode in ("constant", "edge", "reflect", "symmetric", "wrap"), f"cannot pad in the mode {mode!r}")
    if mode == "constant" and isinstance(x, Value):
        return ops.pad(x, [amount for pair in reversed(sides) for amount in pair], value=value)
    grown = [(builtins.max(before, 0), builtins.max(after, 0)) for before, after in sides]
    kept = tuple(slice(builtins.max(-before, 0), after if after < 0 else None) for before, after in sides)
    _fits([size + before + after for size, (before, after) in zip(x.shape, grown, strict=True)], x)
    if mode == "constant":
        return np.pad(x, grown, constant_values=value)[kept] if x.ndim else x
    x = x[kept]
    for axis, (before, after) in enumerate(grown):
        require(before + after <= MAX_TABLE, f"the mode {mode!r} adds at most 2**24 elements to an axis")
        size = x.shape[axis]
        head, tail = (_reached(np.arange(*ends), size, mode) for ends in ((-before, 0), (size, size + after)))
        x = concatenate([take(x, head, axis), x, take(x, tail, axis)], axis)
    return x


def _reached(places: Array, size: int, mode: str) -> Array:
    """Where places beyond the ends of an axis lead."""
    if mode == "edge" or size == 1:
        return places.clip(0, size - 1)
    period = {"wrap": size, "reflect": 2 * size - 2, "symmetric": 2 * size}[mode]
    places = places % period
    return np.where(places < size, places, period - places - (mode == "symmetric"))


def _reduction(name: str) -> Callable[[Data, Sequence[int]], Data]:
    """The axes stay, with a size of 1, and so does the type."""

    def function(x: Data, axes: Sequence[int]) -> Data:
        if isinstance(x, Value):
            return astype(getattr(ops, name)(x, axes, keepdims=True), x.dtype)
        start = {"initial": _identity(name, x.dtype)} if not x.size else {}
        return getattr(x, name)(tuple(axes), keepdims=True, **start).astype(x.dtype)

    return function


def _identity(name: str, dtype: np.dtype[Any]) -> float:
    if name in ("sum", "prod") or dtype.kind == "b":
        return name in ("prod", "min")
    low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (-math.inf, math.inf)
    return low if name == "max" else high


sum, prod, max, min = map(_reduction, ("sum", "prod", "max", "min"))


def mean(x: Data, axes: Sequence[int]) -> Data:
    if isinstance(x, Value) and x.type.is_float:
        return ops.mean(x, axes, keepdims=True)
    return divide(sum(x, axes), number(math.prod(x.shape[axis] for axis in axes), x))


def cumsum(x: Data, axis: int) -> Data:
    if not isinstance(x, Value):
        return np.cumsum(x, axis, x.dtype)
    wide = x if x.type.is_float else ops.astype(x, np.int64)  # an int32 would saturate
    return astype(ops.cumsum(wide, axis), x.dtype)
