"""Steps that the remedies of several topics share."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator

import numpy as np

from .._engine.operand import Operand
from .._generated.enums import ActivationFunction, ConvertPolicy, DataType, Format
from .._generated.options import ActivationLayerInfo
from .._values.scalars import QuantizationInfo
from .planner import Steps

_ADDABLE = {1: DataType.U8, 2: DataType.S16, 4: DataType.S32}  # by size


def plain(steps: Steps, like: Operand, data_type: DataType = DataType.F32) -> Operand:
    """A temporary with the shape and layout of `like`, and no quantization."""
    return steps.temporary(like, data_type=data_type, quantization=QuantizationInfo(), format=Format.UNKNOWN)


def convert(steps: Steps, source: Operand, target: Operand) -> None:
    """Copies real values to or from F32."""
    if source.data_type is target.data_type:
        steps.layer("Copy", source, target)
    elif source.is_quantized or target.is_quantized:
        steps.layer("DequantizationLayer" if source.is_quantized else "QuantizationLayer", source, target)
    else:
        steps.layer("Cast", source, target, ConvertPolicy.SATURATE)


def as_f32(steps: Steps, operand: Operand) -> Operand:
    """`operand` itself, or a copy with its real values."""
    if operand.data_type is DataType.F32:
        return operand
    convert(steps, operand, real := plain(steps, operand))
    return real


@contextlib.contextmanager
def through_f32(steps: Steps, output: Operand) -> Iterator[Operand]:
    """An F32 tensor for the steps in the block to write, whose values then go to `output`."""
    real = output if output.data_type is DataType.F32 else plain(steps, output)
    yield real
    if real is not output:
        convert(steps, real, output)


def in_f32(steps: Steps, input: Operand, output: Operand) -> None:
    """A whole remedy, for a layer whose tensors have these two names."""
    with through_f32(steps, output) as result:
        steps.native(input=as_f32(steps, input), output=result)


def activated(
    steps: Steps, input: Operand, function: str, a: float = 0, b: float = 0, into: Operand | None = None
) -> Operand:
    result = into or steps.temporary(input)
    steps.layer("ActivationLayer", input, result, ActivationLayerInfo(ActivationFunction[function], a, b))
    return result


def at_width(steps: Steps, operand: Operand, width: int) -> Operand:
    """`operand` repeated along dimension 0, for a kernel that broadcasts along the others alone."""
    if operand.dim(0) == width:
        return operand
    wide, size = steps.temporary(operand, shape=(width, *operand.shape[1:])), operand.spec.element_size
    if size in _ADDABLE and steps.backend == "NE":  # far quicker than Tile, which copies element by element
        bits = {"data_type": _ADDABLE[size], "channels": 1, "quantization": QuantizationInfo()}
        zeros = steps.constant(np.zeros(width), data_type=_ADDABLE[size], layout=operand.layout)
        source, target = (one.view(keep_rank=0, dynamic=False, **bits) for one in (operand, wide))
        steps.layer("ArithmeticAddition", zeros, source, target, ConvertPolicy.WRAP)
        return wide
    as_bytes = {"data_type": DataType.U8, "channels": 1, "quantization": QuantizationInfo()}
    source, target = (
        one.view(keep_rank=0, dynamic=False, shape=(size * one.dim(0), operand.count), **as_bytes)
        for one in (operand, wide)
    )
    steps.layer("Tile", source, target, [width])
    return wide


def merge_outer_dimensions(steps: Steps, input: Operand, output: Operand) -> None:
    shape = (*input.shape[:2], math.prod(input.shape[2:]))
    steps.native(input=input.view(shape=shape), output=output.view(shape=shape))
