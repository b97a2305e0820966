"""Between floats and 8-bit values."""

from typing import TYPE_CHECKING

import numpy as np

from .._graph import primitives as p
from .._graph import quantization
from .._graph.primitives.elementwise import channel_scales
from .._graph.types import Scale, To, quantized_type, require
from .._graph.value import Value
from ._common import require_floats
from ._op import quantizing_op, real_op

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike


@quantizing_op
def quantize(
    input: Value, scale: Scale, zero_point: "int | ArrayLike" = 0, dtype: "DTypeLike" = np.int8
) -> Value:
    """round(input / scale) + zero_point, clamped, as a QuantizedArray. Several scales go along axis 0."""
    require_floats(input)
    kind = quantized_type(input.shape, dtype, scale, zero_point)
    if len(kind.scale) == 1:
        return p.quantize(input, dtype=kind.dtype, to=kind.to)
    steps = p.quantize(input / channel_scales(kind), dtype="int8", to=(1.0, 0))
    return p.retype(steps, dtype="int8", scale=kind.scale)


@real_op
def dequantize(input: Value) -> Value:
    """scale * (values - zero_point), as float32."""
    return p.dequantize(input)


@quantizing_op
def requantize(input: Value, scale: float, zero_point: int = 0, dtype: "DTypeLike | None" = None) -> Value:
    """The same real values in other steps. The type stays, unless dtype gives another."""
    require(input.type.scale, "needs a QuantizedArray; use ops.quantize for floats")
    kind = quantized_type((), input.dtype if dtype is None else dtype, scale, zero_point)
    return input if kind == input.type.element else p.quantize(input, dtype=kind.dtype, to=kind.to)


@quantizing_op
def as_quantized(values: Value, scale: Scale, zero_point: "int | ArrayLike" = 0) -> Value:
    """QuantizedArray(values, scale, zero_point), for traced values too."""
    require(not values.type.scale, "needs plain int8 or uint8 values")
    kind = quantized_type(values.shape, values.dtype, scale, zero_point)
    return p.retype(values, dtype=kind.dtype, scale=kind.scale, zero_point=kind.zero_point)


@real_op
def stored_values(input: Value) -> Value:
    """input.values, for traced values too."""
    require(input.type.scale, "needs a QuantizedArray")
    return p.retype(input, dtype=input.type.dtype)


def weight_and_bias(x: Value, weight: Value, bias: Value | None, to: To) -> tuple[Value, Value | None]:
    require_floats(x, weight, or_quantized=True)
    require(
        bool(x.type.scale) == bool(weight.type.scale), "input and weight must both be quantized, or neither"
    )
    if x.type.scale:
        return quantization.weight_and_bias(x.type, weight, bias, to)
    is_one_type = all(one is None or one.type.element == x.type.element for one in (weight, bias))
    require(is_one_type, f"weight and bias must be {x.dtype}, as input is")
    return weight, bias
