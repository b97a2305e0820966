"""Functions of one value, element by element, with IEEE's results at the edges."""

import math
from typing import TYPE_CHECKING

import numpy as np

from .._graph import primitives as p
from .._graph.types import require
from .._graph.value import Value
from .._values.scalars import as_real
from ._arithmetic import maximum, minimum
from ._common import require_floats, require_numbers
from ._op import op, real_op
from ._typing import DataOrNumber

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

_CASTS = ("bool", "float16", "float32", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32")


def _of_floats(x: Value, function: str) -> Value:
    require_floats(x)
    return p.unary(x, function=function)


def _of_numbers(x: Value, function: str) -> Value:
    require_numbers(x)
    require(x.type.dtype != "bool", "needs numbers, not bool")
    return p.unary(x, function=function)


def _whole(x: Value, function: str) -> Value:
    return x if x.dtype.kind in "iu" and not x.type.scale else _of_floats(x, function)


@op
def exp(x: Value) -> Value:
    """e to the power of x."""
    return _of_floats(x, "exp")


@op
def log(x: Value) -> Value:
    """The natural logarithm."""
    return _of_floats(x, "log")


@op
def sqrt(x: Value) -> Value:
    """The square root."""
    return _of_floats(x, "sqrt")


@op
def rsqrt(x: Value) -> Value:
    """1 / sqrt(x)."""
    return _of_floats(x, "rsqrt")


@op
def erf(x: Value) -> Value:
    """The error function."""
    return _of_floats(x, "erf")


@op
def sin(x: Value) -> Value:
    """The sine, of radians."""
    return _of_floats(x, "sin")


@op
def cos(x: Value) -> Value:
    """The cosine, of radians."""
    require_floats(x)
    return p.unary(p.unary(sin(x * 0.5), function="square"), function="linear", a=-2, b=1)


@op
def floor(x: Value) -> Value:
    """The largest whole number that is not above x."""
    return _whole(x, "floor")


@op
def ceil(x: Value) -> Value:
    """The least whole number that is not below x."""
    return -floor(-x) if x.type.is_float else floor(x)


@op
def round(x: Value) -> Value:
    """The nearest whole number; a tie goes to the even one."""
    return _whole(x, "round")


@op
def abs(x: Value) -> Value:
    """The magnitude. The lowest integer of a type saturates."""
    return _of_numbers(x, "abs")


@op
def negative(x: Value) -> Value:
    """-x, which saturates in an integer or quantized type."""
    return _of_numbers(x, "negative")


@op
def clip(a: Value, min: DataOrNumber | None = None, max: DataOrNumber | None = None) -> Value:
    """minimum(maximum(a, min), max)."""
    if (a.type.is_float or a.type.scale) and not isinstance(min, Value) and not isinstance(max, Value):
        low, high = (
            as_real(-math.inf if min is None else min, "min"),
            as_real(math.inf if max is None else max, "max"),
        )
        if low < high:
            return p.unary(a, function="clamp", a=low, b=high)
    a = a if min is None else maximum(a, min)
    return a if max is None else minimum(a, max)


@real_op
def astype(x: Value, dtype: "DTypeLike") -> Value:
    """Floats are cut towards 0. What does not fit an integer type saturates, and for int64 is refused."""
    require(not x.type.scale, "needs plain values; use ops.dequantize, or ops.requantize")
    name = np.dtype(dtype).name
    require(name != "float64", "ACL does not compute in float64; use float32")
    require(name == x.type.dtype or name in _CASTS, f"ACL has no cast to {name}")
    return x if name == x.type.dtype else p.cast(x, dtype=name)
