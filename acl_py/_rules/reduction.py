"""Reductions along axes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection

from .._engine.operand import Operand
from .._generated.enums import ActivationFunction, ConvertPolicy, DataType, Format, ReductionOperation
from .._generated.options import ActivationLayerInfo
from .._values.dimensions import Coordinates
from . import rule
from ._common import QUANTIZED_8, floats
from ._detours import around, in_f32, is_long_f16_sum, requantizes, swapped
from .call import Call

_SEARCHES = (ReductionOperation.ARG_IDX_MAX, ReductionOperation.ARG_IDX_MIN)
_SUMS = (ReductionOperation.SUM, ReductionOperation.MEAN_SUM, ReductionOperation.SUM_SQUARE)
# Quantized, ACL has no SUM_SQUARE, and its PROD wraps around.
_PRODUCTS = (ReductionOperation.SUM_SQUARE, ReductionOperation.PROD)
_INDEX_TYPES = (DataType.S32, DataType.U32)


def _reduced(shape: tuple[int, ...], axes: Collection[int], keep_dims: bool) -> tuple[int, ...]:
    return tuple(1 if at in axes else size for at, size in enumerate(shape) if keep_dims or at not in axes)


def _merged(call: Call, input: Operand, axis: int) -> tuple[Operand, int]:
    shape, axis = around(input.shape, axis)
    source = input.view(shape=shape)
    if axis and input.data_type is DataType.S32 and call.backend == "NE" and call.version >= (21, 0):
        # Along any other axis, the last columns pass through a float, which has 24 bits.
        return swapped(call, source).view(shape=(shape[1], shape[0] * shape[2])), 0
    return source, axis


def _is_inexact(call: Call, input: Operand, output: Operand, op: ReductionOperation, terms: int) -> bool:
    if op in _SEARCHES:
        return False
    if not input.is_quantized:
        return op in _SUMS and is_long_f16_sum(input, terms)
    heeds_output = op is ReductionOperation.MEAN_SUM and call.backend == "NE" and call.version >= (24, 0)
    return op in _PRODUCTS or (requantizes(input, output) and not heeds_output)


@rule("ReductionOperation", channels=True)
def reduction(
    call: Call, input: Operand, output: Operand, axis: int, op: ReductionOperation, keep_dims: bool
) -> None:
    call.types(input, *floats(call), *QUANTIZED_8, DataType.S32)
    channels = input.spec.channels
    is_complex_sum = (channels, input.data_type, op) == (2, DataType.F32, ReductionOperation.SUM)
    call.require(channels == 1 or is_complex_sum, input, "must have one channel, or two for a SUM of F32")
    call.require(
        input.data_type is not DataType.S32 or op is not ReductionOperation.MEAN_SUM,
        input,
        "gets a wrong mean from ACL; cast it to F32 first",
    )
    axis = call.axis("axis", axis, input.rank)
    shape = _reduced(input.shape, [axis], keep_dims)
    call.output(output, shape, like=input, types=_INDEX_TYPES * (op in _SEARCHES), channels=channels)

    if is_complex_sum:
        inner, outer = math.prod(input.shape[:axis]), math.prod(input.shape[axis + 1 :])
        input, axis = input.view(channels=1, shape=(2 * inner, input.shape[axis], outer)), 1
    input, axis = _merged(call, input, axis)
    output = output.view(channels=1, shape=_reduced(input.shape, [axis], True))
    inexact = _is_inexact(call, input, output, op, input.shape[axis])
    if call.backend == "NE" and call.version >= (21, 0) and op is ReductionOperation.SUM and axis:
        inexact |= input.quantization.uniform().offset < 0  # the last columns take it as unsigned
    with in_f32(call, input, output, inexact) as (x, y):
        call.native(input=x, output=y, axis=axis, keep_dims=True)
        if y is not output and output.is_quantized and op in _PRODUCTS:
            # Quantizing goes through a 32-bit integer, which a product easily overflows.
            bound = 2**24 * output.quantization.uniform().scale
            call.layer(
                "ActivationLayer",
                y,
                None,
                ActivationLayerInfo(ActivationFunction.LU_BOUNDED_RELU, bound, -bound),
            )


@rule("ArgMinMaxLayer")
def arg_min_max(call: Call, input: Operand, axis: int, output: Operand, op: ReductionOperation) -> None:
    call.types(input, *floats(call), *QUANTIZED_8, DataType.S32)
    call.require(op in _SEARCHES, "op", f"must be ARG_IDX_MAX or ARG_IDX_MIN, not {op.name}")
    axis = call.axis("axis", axis, input.rank)
    wide = (DataType.S64, DataType.U64) if call.version >= (23, 8) else ()
    call.output(output, _reduced(input.shape, [axis], False), like=input, types=_INDEX_TYPES + wide)

    # ACL's validate takes S32 alone, though its configure takes the others.
    input, axis = _merged(call, input, axis)
    shape = _reduced(input.shape, [axis], False)
    kind = DataType.S64 if output.data_type in wide else DataType.S32
    if kind is DataType.S64 and call.backend == "NE":
        narrow = call.temporary(output, shape=shape, data_type=DataType.S32, format=Format.UNKNOWN)
        call.native(input=input, axis=axis, output=narrow)
        call.layer("Cast", narrow, output.view(shape=shape, data_type=kind), ConvertPolicy.SATURATE)
    else:
        call.native(input=input, axis=axis, output=output.view(shape=shape, data_type=kind))


@rule("ReduceMean")
def reduce_mean(call: Call, input: Operand, axes: Coordinates, keep_dims: bool, output: Operand) -> None:
    call.types(input, *floats(call), *QUANTIZED_8)
    chosen = {call.axis("axes", axis, input.rank) for axis in axes}
    call.require(0 < len(chosen) == len(axes), "axes", f"must name one or more axes, each once, not {axes}")
    call.output(output, _reduced(input.shape, chosen, keep_dims), like=input)

    shape, merged = _merge_neighbours(input.shape, chosen)
    # ACL rounds, and saturates, a quantized mean after each axis.
    inexact = (input.is_quantized and len(merged) > 1) or _is_inexact(
        call, input, output, ReductionOperation.MEAN_SUM, max(shape[axis] for axis in merged)
    )
    output = output.view(shape=_reduced(shape, merged, True))
    with in_f32(call, input.view(shape=shape), output, inexact) as (source, result):
        if len(shape) > 4:
            partial = call.temporary(source, shape=_reduced(shape, merged[-1:], True))
            call.layer("ReductionOperation", source, partial, merged[-1], ReductionOperation.MEAN_SUM, True)
            call.layer("ReduceMean", partial, merged[:-1], True, result)
        else:
            call.native(input=source, axes=Coordinates(merged), keep_dims=True, output=result)


def _merge_neighbours(shape: tuple[int, ...], axes: Collection[int]) -> tuple[tuple[int, ...], list[int]]:
    """A shape with no 1s in which reduced and kept dimensions alternate, and its reduced axes."""
    present = [axis for axis, size in enumerate(shape) if size > 1]
    runs = [
        (math.prod(shape[axis] for axis in run), reduced)
        for reduced, run in itertools.groupby(present, lambda axis: axis in axes)
    ]
    merged = [axis for axis, (_, reduced) in enumerate(runs) if reduced]
    return (tuple(size for size, _ in runs), merged) if merged else ((1, math.prod(shape)), [0])
