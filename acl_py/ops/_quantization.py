"""Between floats and 8-bit values."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .._generated.enums import ConvertPolicy, DataType
from .._graph.arrays import Scale, quantization_of
from .._graph.value import OUT, Result, Value, compute, retyped
from .._values.data_types import QUANTIZED_FOR
from .._values.scalars import QuantizationInfo
from ._common import constant, in_memory_order, is_quantized, require, require_floats
from ._eager import Data, op

if TYPE_CHECKING:
    from numpy.typing import DTypeLike


def _along_axis_0(x: Value, scales: list[float]) -> Value:
    return constant(x, np.reshape(scales, (-1,) + (1,) * (x.ndim - 1)))


@op("input")
def quantize(input: Data, scale: Scale, zero_point: int = 0, dtype: DTypeLike = np.int8) -> Data:
    """round(input / scale) + zero_point, clamped, as a QuantizedArray. Several scales go along axis 0."""
    require_floats(input)
    quantization = quantization_of(input.shape, np.dtype(dtype), scale, zero_point)
    if len(scales := quantization.scale()) > 1:
        steps = quantize(input / _along_axis_0(input, scales), 1.0)
        return retyped(steps, DataType.QSYMM8_PER_CHANNEL, quantization)
    result = Result(data_type=QUANTIZED_FOR[np.dtype(dtype)], quantization=quantization)
    return in_memory_order(input, lambda stored: compute("QuantizationLayer", stored, result))


@op("input", per_channel="input")
def dequantize(input: Data) -> Data:
    """scale * (values - zero_point), as float32."""
    require(is_quantized(input), "needs a QuantizedArray; make one with ops.QuantizedArray(values, scale)")
    if len(scales := input.element.quantization.scale()) > 1:
        steps = dequantize(retyped(input, DataType.QASYMM8_SIGNED, QuantizationInfo(1, 0)))
        return steps * _along_axis_0(steps, scales)
    return in_memory_order(input, lambda stored: compute("DequantizationLayer", stored, OUT))


def weight_and_bias(x: Value, weight: Value, bias: Value | None) -> tuple[Value, Value | None]:
    """In the types that ACL takes beside the input `x`. A quantized layer adds its bias as int32."""
    require_floats(x, weight, or_quantized=True)
    require(is_quantized(x) == is_quantized(weight), "input and weight must both be quantized, or neither")
    if not is_quantized(x):
        return weight, bias
    scales, offset = weight.element.quantization.scale(), weight.zero_point
    if weight.dtype != x.dtype and len(scales) == 1:
        require(
            weight.dtype == np.int8 and not offset, f"weight must be {x.dtype}, or int8 with zero_point 0"
        )
        weight = retyped(weight, DataType.QSYMM8_PER_CHANNEL, QuantizationInfo(scales * weight.shape[0]))
    if bias is None or bias.dtype == np.int32:
        return weight, bias
    require(bias.dtype == np.float32, "bias must be float32, or int32 in units of input.scale * weight.scale")
    steps = bias / constant(bias, scales) / x.scale
    whole = compute("RoundLayer", steps, OUT)
    return weight, compute("Cast", whole, Result(data_type=DataType.S32), ConvertPolicy.SATURATE)
