"""Element-wise arithmetic, comparisons and logic on two values, with NumPy's broadcasting.

Integers saturate. Quantized operands need the scale and zero_point of the result.
"""

import itertools
import math

from .._graph import primitives as p
from .._graph.primitives.elementwise import exactly_as_floats
from .._graph.types import To, broadcast, require
from .._graph.value import Value, array_of, constant, scalar_of
from ._common import padded, require_floats, require_numbers, reshaped, result_scale
from ._op import choosing_op, comparing_op, op, pairwise_op, real_op, value
from ._typing import DataOrNumber, Index

_ROOTS = {2: "square", 0.5: "sqrt", -0.5: "rsqrt"}


def _require_alike(a: Value, b: Value) -> None:
    require(
        bool(a.type.scale) == bool(b.type.scale),
        "one operand is quantized and the other is not; use ops.quantize or ops.dequantize",
    )
    require(a.type.dtype == b.type.dtype, "both operands must have the same type; convert one with astype")


def _combine(function: str, a: Value, b: Value, to: To = None) -> Value:
    _require_alike(a, b)
    require_numbers(a)
    return p.binary(a, b, function=function, to=to)


def _parts(x: Value) -> Value:
    """Real and imaginary parts along a last axis."""
    if x.type.dtype == "complex64":
        return p.retype(x, dtype="float32")
    require_floats(x)
    return padded(reshaped(x, *x.shape, 1), x.ndim, 0, 1)


def _arithmetic(function: str, a: Value, b: Value, scale: float | None, zero_point: int) -> Value:
    if "complex64" not in (a.type.dtype, b.type.dtype):
        require(a.type.dtype != "bool", "needs numbers, not bool; use astype, or the logical ops")
        _require_alike(a, b)
        return _combine(function, a, b, result_scale(a, scale, zero_point))
    broadcast(a.shape, b.shape)
    if function == "multiply":
        a, b = (x if x.type.dtype == "complex64" else p.retype(_parts(x), dtype="complex64") for x in (a, b))
        return p.binary(a, b, function=function)
    return p.retype(p.binary(_parts(a), _parts(b), function=function), dtype="complex64")


@pairwise_op
def add(input: Value, other: Value, *, scale: float | None = None, zero_point: int = 0) -> Value:
    """input + other."""
    return _arithmetic("add", input, other, scale, zero_point)


@pairwise_op
def subtract(input: Value, other: Value, *, scale: float | None = None, zero_point: int = 0) -> Value:
    """input - other."""
    return _arithmetic("subtract", input, other, scale, zero_point)


@pairwise_op
def multiply(input: Value, other: Value, *, scale: float | None = None, zero_point: int = 0) -> Value:
    """input * other."""
    return _arithmetic("multiply", input, other, scale, zero_point)


@pairwise_op
def divide(input: Value, other: Value, *, rounding_mode: str | None = None) -> Value:
    """input / other. With the rounding_mode "floor" or "trunc", integers under 2**24 may be divided too."""
    require(
        rounding_mode in (None, "floor", "trunc"),
        f"rounding_mode must be 'floor' or 'trunc', not {rounding_mode!r}",
    )
    if rounding_mode and input.dtype.kind in "iu" and not input.type.scale:
        _require_alike(input, other)
        # Of such integers, no quotient is so near a whole number that it is rounded to it.
        quotient = exactly_as_floats(input) / exactly_as_floats(other)
        whole = p.unary(quotient, function="floor") if rounding_mode == "floor" else _truncated(quotient)
        return p.cast(
            p.check(whole, low=-(2**24), high=2**24, problem="an integer was divided by 0"),
            dtype=input.type.dtype,
        )
    require_floats(input, other)
    if rounding_mode == "floor":
        _require_alike(input, other)
        floor: Value = _floor_divided(input.astype("float32"), other.astype("float32")).astype(input.dtype)
        return floor
    quotient = _combine("divide", input, other)
    return quotient if rounding_mode is None else _truncated(quotient)


def _truncated(x: Value) -> Value:
    return where(x < 0, -p.unary(-x, function="floor"), p.unary(x, function="floor"))


def _halves(x: Value) -> tuple[Value, Value]:
    """Veltkamp's split of a float32 into two of 12 bits, so that products of such parts are exact."""
    spread = x * (2**12 + 1)
    high = spread - (spread - x)
    return high, x - high


def _floor_divided(a: Value, b: Value) -> Value:
    """The floor of the exact quotient. That of 1 / 0.1 is 9, though float32 rounds the quotient up to 10.

    It is the nearest whole number, less 1 if that leaves a remainder whose sign is not b's.
    """
    quotient = a / b
    nearest = p.unary(quotient, function="round")
    shrink = where(abs(a) > 1, constant(2**-32, "float32"), 1)  # with the clamp, no product overflows
    divisor = p.unary(abs(b) * shrink, function="clamp", a=-math.inf, b=2**100)
    remainder = where(b < 0, -a, a) * shrink
    for first, second in itertools.product(_halves(nearest), _halves(divisor)):
        remainder = remainder - first * second
    floor: Value = nearest - (remainder < 0).astype("float32")
    return where(b == 0, quotient, floor - (a - a))  # an infinite a gives NaN, as in PyTorch


@pairwise_op
def fmod(input: Value, other: Value) -> Value:
    """The exact remainder, with the sign of input. Integers are under 2**24, and quotients under 2**23."""
    _require_alike(input, other)
    require(input.dtype.kind in "iuf" and not input.type.scale, "needs plain integers or floats")
    if input.type.is_float:
        rest = _exact_rest(input.astype("float32"), other.astype("float32"))
    else:
        a, b = input.astype("int32"), other.astype("int32")
        rest = a - divide(a, b, rounding_mode="trunc") * b
    return p.cast(rest, dtype=input.type.dtype)


def _exact_rest(a: Value, b: Value) -> Value:
    size, divisor = abs(a), abs(b)
    divides = (size >= divisor) & (divisor > 0) & (size < math.inf)
    nearest = p.check(
        p.unary(where(divides, size / divisor, 0), function="round"),
        low=0,
        high=2**23,
        problem="a remainder is exact only for a quotient of at most 2**23",
    )
    shrink = where(divisor > 1, constant(2**-32, "float32"), 1)  # so that no product overflows
    shrunk = divisor * shrink
    product = nearest * shrunk
    error = -product  # Dekker's: what the product has lost to rounding
    for first, second in itertools.product(_halves(nearest), _halves(shrunk)):
        error = error + first * second
    rest = size * shrink - product - error
    rest = where(rest < 0, rest + shrunk, rest) / shrink
    return where(divides, where(a < 0, -rest, rest), where(size < divisor, a, math.nan))


@pairwise_op
def remainder(input: Value, other: Value) -> Value:
    """The same as fmod, but with the sign of other, as Python's % has."""
    rest = fmod(input, other)
    if rest.dtype.kind == "u":
        return rest
    is_negative = other < 0
    rest = where((rest < 0) != is_negative, where(rest == 0, 0, rest + other), rest)
    if rest.type.is_float:
        return where(rest == 0, where(is_negative, constant(-0.0, rest.dtype), 0), rest)
    return rest


@op
def pow(input: Value, exponent: DataOrNumber) -> Value:
    """input ** exponent, in the type of input. Integers and their results must be under 2**24."""
    other = exponent if isinstance(exponent, Value) else constant(exponent, "float32")
    require(not input.type.scale and not other.type.scale, "needs plain values; use ops.dequantize")
    if not input.type.is_float:
        if other.type.is_float and (
            isinstance(exponent, Value) or not array_of(other) % 1 == 0 <= array_of(other)
        ):
            require_floats(input)
        whole = p.unary(pow(exactly_as_floats(input), other), function="round")
        return p.cast(exactly_as_floats(whole), dtype=input.type.dtype)
    number = scalar_of(other) if other.ndim <= input.ndim else None
    if number in _ROOTS:
        return p.unary(input, function=_ROOTS[number])
    if number in (1, 3):
        return input if number == 1 else p.unary(input, function="square") * input
    return 1 / input if number == -1 else _combine("power", input, p.cast(other, dtype=input.type.dtype))


def _on_one_scale(a: Value, b: Value) -> tuple[Value, Value]:
    """A number beside a quantized value is rounded to its steps."""
    for x, other in ((a, b), (b, a)):
        if x.type.scale and other.type.is_float and not other.ndim:
            rounded = p.quantize(other, dtype=x.type.dtype, to=x.type.to)
            a, b = (x, rounded) if x is a else (rounded, x)
    _require_alike(a, b)
    require(a.type.element == b.type.element, "needs one scale and zero_point for both; use ops.requantize")
    return a, b


@pairwise_op
def maximum(input: Value, other: Value) -> Value:
    """The larger of each pair of elements."""
    return _combine("maximum", *_on_one_scale(input, other))


@pairwise_op
def minimum(input: Value, other: Value) -> Value:
    """The smaller of each pair of elements."""
    return _combine("minimum", *_on_one_scale(input, other))


@choosing_op
def where(condition: Index, x: Value, y: Value) -> Value:
    """x where the condition holds, and y elsewhere."""
    require(
        not value(condition).type.scale and x.type.dtype != "complex64",
        "cannot take a quantized condition, or complex values",
    )
    return p.select(p.cast(value(condition), dtype="bool"), *_on_one_scale(x, y))


def _compare(function: str, a: Value, b: Value) -> Value:
    a, b = (
        p.dequantize(x) if x.type.scale else p.cast(x, dtype="uint8") if x.type.dtype == "bool" else x
        for x in (a, b)
    )
    return _combine(function, a, b)


@comparing_op
def equal(input: Value, other: Value) -> Value:
    """input == other, as bool."""
    return _compare("equal", input, other)


@comparing_op
def not_equal(input: Value, other: Value) -> Value:
    """input != other, as bool."""
    return _compare("not_equal", input, other)


@comparing_op
def less(input: Value, other: Value) -> Value:
    """input < other, as bool."""
    return _compare("less", input, other)


@comparing_op
def less_equal(input: Value, other: Value) -> Value:
    """input <= other, as bool."""
    return _compare("less_equal", input, other)


@comparing_op
def greater(input: Value, other: Value) -> Value:
    """input > other, as bool."""
    return _compare("greater", input, other)


@comparing_op
def greater_equal(input: Value, other: Value) -> Value:
    """input >= other, as bool."""
    return _compare("greater_equal", input, other)


def _truth(x: Value) -> Value:
    require(x.type.dtype == "bool", "needs bool values; compare them, or use astype(bool)")
    return x


@comparing_op
def logical_and(input: Value, other: Value) -> Value:
    """input & other, for bool values."""
    return _combine("minimum", _truth(input), _truth(other))


@comparing_op
def logical_or(input: Value, other: Value) -> Value:
    """input | other, for bool values."""
    return _combine("maximum", _truth(input), _truth(other))


@real_op
def logical_not(input: Value) -> Value:
    """~input, for bool values."""
    return p.binary(_truth(input), constant(False), function="equal")
