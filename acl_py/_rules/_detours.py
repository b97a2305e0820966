"""Other ways to put a problem to ACL: in single precision, or with its dimensions merged or swapped."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator

from .._engine.operand import Operand
from .._generated.enums import ConvertPolicy, DataType, Format
from .._values.scalars import QuantizationInfo
from .call import Call

_LONGEST_F16_SUM = 128


def is_long_f16_sum(input: Operand, terms: int) -> bool:
    """ACL adds F16 up in F16, where a long sum stops growing: 2048 + 1 is 2048."""
    return input.data_type is DataType.F16 and terms > _LONGEST_F16_SUM


def requantizes(input: Operand, output: Operand) -> bool:
    return input.is_quantized and output.is_quantized and input.quantization != output.quantization


@contextlib.contextmanager
def in_f32(call: Call, input: Operand, output: Operand, when: bool) -> Iterator[tuple[Operand, Operand]]:
    """The input and output for the steps in the block: F32 stand-ins if `when`, and else themselves."""
    if not when or input.data_type is DataType.F32:
        yield input, output
        return
    source, result = (
        call.temporary(one, data_type=DataType.F32, quantization=QuantizationInfo(), format=Format.UNKNOWN)
        for one in (input, output)
    )
    _convert(call, input, source)
    yield source, result
    _convert(call, result, output)


def _convert(call: Call, source: Operand, target: Operand) -> None:
    if source.is_quantized or target.is_quantized:
        call.layer("DequantizationLayer" if source.is_quantized else "QuantizationLayer", source, target)
    else:
        call.layer("Cast", source, target, ConvertPolicy.SATURATE)


def around(shape: tuple[int, ...], axis: int) -> tuple[tuple[int, ...], int]:
    """The shape with the dimensions on each side of `axis` merged, and where the axis now is: 0 or 1.

    ACL's limits on rank and axis then do not apply, nor does its loss of trailing 1s.
    """
    inner, size, outer = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
    return ((size, inner * outer), 0) if 1 in (inner, size) else ((inner, size, outer), 1)


def swapped(call: Call, input: Operand) -> Operand:
    """A copy of a tensor of three dimensions, with the first two swapped."""
    result = call.temporary(input, shape=(input.dim(1), input.dim(0), input.dim(2)))
    call.layer("Permute", input, result, (1, 0, 2))
    return result
