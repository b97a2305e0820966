"""Primitives that work element by element."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._engine.plan import Bounds
from ..._faults.formulas import ERF, GELU_GATE
from ..._generated.enums import ActivationFunction, ComparisonOperation, ConvertPolicy, RoundingPolicy
from ..._generated.options import ActivationLayerInfo
from ..._mirror import catalogue
from ..._values.info import info_of
from ..placed import OUT, Placed, Result, compute, in_order, leading, spec_of
from ..types import INT64_RANGE, Clamp, Shape, To, Type, broadcast, require
from ..value import Primitive, Value, constant, remade
from .moving import reshape, retype, slice, tile

# Each is ACL's activation function, with its a and b where they are fixed.
_ACTIVATIONS: dict[str, tuple[Any, ...]] = {
    "elu": ("ELU",), "gelu": ("GELU",), "hardswish": ("HARD_SWISH",), "leaky_relu": ("LEAKY_RELU",),
    "linear": ("LINEAR",), "sigmoid": ("LOGISTIC",), "silu": ("SWISH", 1), "softplus": ("SOFT_RELU",),
    "sqrt": ("SQRT",), "square": ("SQUARE",), "tanh": ("TANH", 1, 1),
}  # fmt: skip
_LAYERS = {
    "abs": "AbsLayer", "exp": "ExpLayer", "floor": "Floor", "log": "LogLayer", "negative": "NegLayer",
    "round": "RoundLayer", "rsqrt": "RsqrtLayer", "sin": "SinLayer",
}  # fmt: skip
_ARITHMETIC = {
    "add": "ArithmeticAddition", "subtract": "ArithmeticSubtraction", "multiply": "PixelWiseMultiplication",
    "divide": "ElementwiseDivision", "maximum": "ElementwiseMax", "minimum": "ElementwiseMin",
    "power": "ElementwisePower", "prelu": "PReluLayer",
}  # fmt: skip
COMPARISONS = {
    "equal": "Equal", "not_equal": "NotEqual", "greater": "Greater", "greater_equal": "GreaterEqual",
    "less": "Less", "less_equal": "LessEqual",
}  # fmt: skip
GELU_TANH = (math.sqrt(2 / math.pi), 0.044715 * math.sqrt(2 / math.pi))  # of x and of x**3
_EXACT_IN_FLOAT32 = 2**24


def clamp_info(clamp: Clamp, result: Type) -> ActivationLayerInfo:
    """Disabled where a quantized result cannot pass the bounds anyway."""
    if clamp is None:
        return ActivationLayerInfo()
    low, high = clamp
    if result.scale:
        limits = np.iinfo(result.dtype)
        least, most = ((end - result.zero_point) * result.scale[0] for end in (limits.min, limits.max))
        if low <= least and most <= high:
            return ActivationLayerInfo()
        if clamp != (0, math.inf):
            low, high = (
                min(max(end, least - 2 * result.scale[0]), most + 2 * result.scale[0]) for end in clamp
            )
            high = max(high, low + result.scale[0] * (low < least or low > most))
    if low == 0:
        return ActivationLayerInfo(
            ActivationFunction.RELU if high == math.inf else ActivationFunction.BOUNDED_RELU,
            high if high < math.inf else 0,
        )
    return ActivationLayerInfo(ActivationFunction.LU_BOUNDED_RELU, high, low)


def clamped(x: Placed, clamp: Clamp) -> Placed:
    info = clamp_info(clamp, x.type)
    return each(x, "ActivationLayer", OUT, info) if info.enabled() else x


@functools.lru_cache(maxsize=256)
def _long_rows(shape: Shape) -> Shape:
    """ACL pays for each row, and older releases share only whole rows among threads."""
    size, rows = math.prod(shape), 1
    for length in shape:
        if rows >= 16 or size // (rows * length) < 256:
            break
        rows *= length
    return (rows, size // rows) if rows > 1 else (size,)


def each(x: Placed, family: str, *arguments: Any) -> Placed:
    """A layer on every element, which moves no axis."""
    return compute(family, x.as_stored(*_long_rows(x.stored_shape)), *arguments).laid_like(x.order, x.shape)


def as_quantized(x: Value) -> Value:
    """ACL has more kernels for quantized bytes than for plain ones."""
    return retype(x, dtype=x.type.stored.name, scale=(1.0,))


def exactly_as_floats(x: Value) -> Value:
    if x.type.stored.itemsize > 2:
        limit = _EXACT_IN_FLOAT32 - 1
        x = check(
            x,
            low=-limit,
            high=limit,
            problem="this op computes integers as float32, so they must be under 2**24",
        )
    return cast(x, dtype="float32")


def through_floats(y: Value, **changes: Any) -> Value:
    """A primitive on quantized values, by way of their real ones."""
    real = remade(y, *[x if x is None or not x.type.scale else dequantize(x) for x in y.inputs], **changes)
    return quantize(real, dtype=y.type.dtype, to=y.type.to) if y.type.scale else real


def checked_int64(x: Placed, y: Type) -> Placed:
    if y.dtype == "int64":
        x.lowering.check(
            x.as_stored(-1).tensor(), Bounds(*INT64_RANGE, False, "int64 values must fit 32 bits")
        )
    return x


@functools.cache
def accepts(backend: str, family: str, *arguments: Any) -> bool:
    """Whether this ACL has the layer, and its validate takes small tensors of these types."""
    if (native := catalogue.find(backend, family)) is None:
        return False
    infos = [info_of(spec_of(one.shaped((16,)))) if isinstance(one, Type) else one for one in arguments]
    return bool(catalogue.class_named(native.name).validate(*infos))


@Primitive
def unary(x: Value, *, function: str, a: float = 0, b: float = 0, to: To = None) -> Type:
    """A clamp is from a to b, and linear is a * x + b.

    A quantized result keeps its scale unless `to` is given.
    """
    return x.type.quantized(to or natural_scale(function, x.type))


def natural_scale(function: str, x: Type) -> To:
    if not x.scale or function not in ("sigmoid", "tanh"):
        return None
    lowest = int(np.iinfo(x.dtype).min)
    return (1 / 256, lowest) if function == "sigmoid" else (1 / 128, lowest + 128)


def odd_polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """x * p(x * x)"""
    square = unary(x, function="square")
    total = unary(square, function="linear", a=coefficients[-1], b=coefficients[-2])
    for coefficient in coefficients[-3::-1]:
        total = unary(binary(total, square, function="multiply"), function="linear", a=1, b=coefficient)
    return binary(total, x, function="multiply")


@unary.expansion
def _expand_unary(backend: str, y: Value) -> Value | None:
    (x,), function = y.inputs, y.attributes["function"]
    is_known = function not in _ACTIVATIONS or _ACTIVATIONS[function][0] in ActivationFunction.__members__
    if x.type.scale:
        has_table = backend == "NE" and is_known and function == "gelu"
        is_fixed = natural_scale(function, x.type) == y.type.to
        if (
            has_table
            or is_fixed
            or function in ("hardswish", "leaky_relu")
            or (function == "clamp" and x.type == y.type)
        ):
            return None
        return through_floats(y, to=None)
    if not x.type.is_float:
        is_native = x.type.stored == np.int32 and function in ("abs", "negative")
        return None if is_native else cast(remade(y, exactly_as_floats(x)), dtype=y.type.dtype)
    if function == "erf":
        return unary(odd_polynomial(unary(x, function="clamp", a=-4, b=4), ERF), function="tanh")
    if function == "gelu_tanh":
        gate = unary(odd_polynomial(x, [2 * one for one in GELU_TANH]), function="sigmoid")
    elif is_known:
        return None
    elif function == "silu":
        gate = unary(x, function="sigmoid")
    else:
        gate = unary(odd_polynomial(unary(x, function="clamp", a=-8, b=8), GELU_GATE), function="sigmoid")
    return binary(x, gate, function="multiply")


@unary.lowering
def _unary(y: Type, x: Placed, *, function: str, a: float, b: float, to: To) -> Placed:
    if function == "clamp":
        return clamped(x, (a, b))
    if function in _LAYERS:
        return checked_int64(each(x, _LAYERS[function], OUT), y)
    name, *fixed = _ACTIVATIONS[function]
    return each(
        x, "ActivationLayer", Result(y), ActivationLayerInfo(ActivationFunction[name], *(fixed or (a, b)))
    )


@Primitive
def binary(
    a: Value, b: Value, *, function: str, to: To = None, clamp: Clamp = None, wraps: bool = False
) -> Type:
    """Integers saturate, unless it `wraps`, which is for uint8, int16 and int32."""
    shape = broadcast(a.shape, b.shape)
    return Type(shape, "bool") if function in COMPARISONS else a.type.shaped(shape).quantized(to)


@binary.expansion
def _expand_binary(backend: str, y: Value) -> Value | None:
    (a, b), function = y.inputs, y.attributes["function"]
    if a.type.scale:
        is_native = a.type.dtype == b.type.dtype and function not in ("divide", "power", "prelu")
        return None if is_native else through_floats(y, to=None)
    if a.type.dtype in ("int8", "bool") or (
        a.type.dtype == "uint8" and function not in ("add", "subtract", "multiply")
    ):
        return retype(remade(y, as_quantized(a), as_quantized(b)), dtype=y.type.dtype)
    if a.dtype.kind == "i" and function in ("add", "subtract", "multiply"):
        kind = a.type.element
        if not accepts(backend, _ARITHMETIC[function], kind, kind, kind, *_options(function)):
            real = exactly_as_floats(remade(y, exactly_as_floats(a), exactly_as_floats(b), wraps=False))
            return cast(real, dtype=y.type.dtype)
    return None


def _options(function: str, wraps: bool = False) -> tuple[Any, ...]:
    if function in COMPARISONS:
        return (ComparisonOperation[COMPARISONS[function]],)
    policy = ConvertPolicy.WRAP if wraps else ConvertPolicy.SATURATE
    if function == "multiply":
        return 1.0, policy, RoundingPolicy.TO_ZERO
    return (policy,) if function in ("add", "subtract") else ()


def _lined_up(shape: Shape, *operands: Placed) -> tuple[Shape, list[Placed]]:
    """The order of the result in memory, and the operands in it, with axes that broadcast alike merged."""
    full = [x.reshaped(*(1,) * (len(shape) - x.ndim), *x.shape) for x in operands]
    order = leading(full).order
    groups: list[list[int]] = []
    for sizes in ([x.shape[axis] for x in full] for axis in order if shape[axis] > 1):
        if groups and [size > 1 for size in sizes] == [size > 1 for size in groups[-1]]:
            groups[-1] = [size * other for size, other in zip(sizes, groups[-1], strict=True)]
        else:
            groups.append(sizes)
    if len(groups) == 1:
        rows = _long_rows(tuple(shape[axis] for axis in order))
        groups = [[length if size > 1 else 1 for size in groups[0]] for length in rows]
    merged = zip(*groups or [[1] * len(full)], strict=True)
    return order, [x.permuted(order).reshaped(*sizes) for x, sizes in zip(full, merged, strict=True)]


@binary.lowering
def _binary(y: Type, a: Placed, b: Placed, *, function: str, to: To, clamp: Clamp, wraps: bool) -> Placed:
    order, (a, b) = _lined_up(y.shape, a, b)
    if a.type.dtype == "complex64":
        result = compute("ComplexPixelWiseMultiplication", a, b, OUT)
    elif function in COMPARISONS:
        family = "ElementwiseComparison" if a.lowering.target.backend == "NE" else "Comparison"
        result = compute(family, a, b, Result(y), *_options(function))
    else:
        result = clamped(compute(_ARITHMETIC[function], a, b, Result(y), *_options(function, wraps)), clamp)
    overflows = function in ("add", "subtract", "multiply")
    return (checked_int64(result, y) if overflows else result).laid_like(order, y.shape)


@Primitive
def bitwise(a: Value, b: Value, *, function: str) -> Type:
    """The function is and, or or xor."""
    require(a.type == b.type, "needs operands of one type and shape")
    return a.type


@bitwise.lowering
def _bitwise(y: Type, a: Placed, b: Placed, *, function: str) -> Placed:
    as_bytes = Type((y.size * y.stored.itemsize,), "uint8")  # ACL's layers take nothing else
    a, b = (in_order(x.lowering, x.tensor(), as_bytes) for x in (a, b))
    return in_order(a.lowering, compute(f"Bitwise{function.title()}", a, b, OUT).tensor(), y)


def broadcast_to(x: Value, shape: Shape) -> Value:
    x = reshape(x, shape=(1,) * (len(shape) - x.ndim) + x.shape)
    for axis in reversed(range(len(shape))):
        if x.shape[axis] != shape[axis]:
            x = tile(x, axis=axis, times=shape[axis])
    return x


@Primitive
def select(condition: Value, x: Value, y: Value) -> Type:
    return x.type.shaped(broadcast(condition.shape, x.shape, y.shape))


@select.expansion
def _expand_select(backend: str, y: Value) -> Value | None:
    if all(x.shape == y.shape for x in y.inputs):
        return None
    return select(*[broadcast_to(x, y.shape) for x in y.inputs])


@select.lowering
def _select(y: Type, *inputs: Placed) -> Placed:
    order, (condition, first, second) = _lined_up(y.shape, *inputs)
    return compute("Select", condition, first, second, OUT).laid_like(order, y.shape)


@Primitive
def cast(x: Value, *, dtype: str) -> Type:
    """A float is cut towards 0, and what does not fit saturates."""
    return Type(x.shape, dtype)


@cast.expansion
def _expand_cast(backend: str, y: Value) -> Value | None:
    (x,), source, target = y.inputs, y.inputs[0].type, y.type
    if source.dtype == target.dtype:
        return x  # type: ignore[no-any-return]
    if source.dtype in ("uint16", "uint32"):
        return _from_unsigned(x, target.dtype)
    if target.dtype == "bool":
        return binary(x, constant(0, source.dtype), function="not_equal")
    if source.dtype == "bool":  # true is any byte but 0
        one = binary(retype(x, dtype="uint8"), constant(1, "uint8"), function="minimum")
        return cast(one, dtype=target.dtype)
    if source.stored == target.stored:
        return retype(x, dtype=target.dtype)
    if target.dtype == "uint32":
        if source.is_float:
            problem = "a float is cast to uint32 by way of int32, so it must be under 2**31"
            x = check(x, low=-math.inf, high=2**31 - 128, problem=problem)
        return retype(
            binary(cast(x, dtype="int32"), constant(0, "int32"), function="maximum"), dtype="uint32"
        )
    if target.dtype == "uint16" or (target.dtype == "int16" and source.stored.itemsize > 1):
        limits = np.iinfo(target.dtype)  # ACL has no such cast: take the low halves
        least = binary(cast(x, dtype="int32"), constant(limits.min, "int32"), function="maximum")
        halves = retype(binary(least, constant(limits.max, "int32"), function="minimum"), dtype=target.dtype)
        return reshape(slice(halves, axis=x.ndim, start=0, count=1, step=1), shape=x.shape)
    wide = ("float32", "int32")
    if source.stored.name not in wide and target.stored.name not in wide and target.dtype != "int16":
        return cast(cast(x, dtype="float32" if source.is_float else "int32"), dtype=target.dtype)
    if (source.dtype, target.dtype) == ("int16", "float32"):
        return cast(cast(x, dtype="int32"), dtype="float32")
    return None


def _from_unsigned(x: Value, dtype: str) -> Value:
    """ACL casts uint16 and uint32 to few types, so their bits are read as signed."""
    bits = 8 * x.dtype.itemsize
    signed = retype(x, dtype=f"int{bits}")
    if bits == 32 and dtype == "int64":
        signed = check(signed, low=0, high=INT64_RANGE[1], problem="int64 values must fit 32 bits")
        return cast(signed, dtype=dtype)
    is_high = binary(signed, constant(0, signed.dtype), function="less")
    if bits == 32 and np.dtype(dtype).kind != "f":
        return cast(select(is_high, constant(2**31 - 1, "int32"), signed), dtype=dtype)
    real = cast(signed, dtype="float32")
    return cast(select(is_high, unary(real, function="linear", a=1, b=2.0**bits), real), dtype=dtype)


@cast.lowering
def _cast(y: Type, x: Placed, *, dtype: str) -> Placed:
    source, target = (one.quantized((1.0, 0)) if one.dtype == "int8" else one for one in (x.type, y))
    result = each(x.typed(source), "Cast", Result(target), ConvertPolicy.SATURATE)
    return checked_int64(result, y) if x.type.is_float else result


@Primitive
def quantize(x: Value, *, dtype: str, to: To) -> Type:
    """From floats, or from another scale."""
    return Type(x.shape, dtype).quantized(to)


@quantize.lowering
def _quantize(y: Type, x: Placed, **attributes: object) -> Placed:
    return x if x.type == y else each(x, "QuantizationLayer", Result(y))


@Primitive
def dequantize(x: Value) -> Type:
    require(x.type.scale, "needs a QuantizedArray; make one with ops.QuantizedArray(values, scale)")
    return Type(x.shape, "float32")


def channel_scales(kind: Type) -> Value:
    return constant(np.reshape(kind.scale, (-1,) + (1,) * (len(kind.shape) - 1)), "float32")


@dequantize.expansion
def _expand_dequantize(backend: str, y: Value) -> Value | None:
    (x,) = y.inputs
    if len(x.type.scale) == 1:
        return None
    return binary(dequantize(as_quantized(x)), channel_scales(x.type), function="multiply")


@dequantize.lowering
def _dequantize(y: Type, x: Placed) -> Placed:
    return each(x, "DequantizationLayer", Result(y))


@Primitive
def check(x: Value, *, low: float, high: float, problem: str) -> Type:
    """x itself, once it is known to lie in a range."""
    return x.type


@check.lowering
def _check(y: Type, x: Placed, *, low: float, high: float, problem: str) -> Placed:
    x.lowering.check(x.as_stored(-1).tensor(), Bounds(low, high, False, problem))
    return x
