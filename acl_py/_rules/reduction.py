"""Reductions along axes."""

from __future__ import annotations

from collections.abc import Collection

from .._engine.operand import Operand
from .._generated.enums import DataType, ReductionOperation
from .._values.dimensions import Coordinates
from . import rule
from ._common import QUANTIZED_8, floats
from .call import Call

SEARCHES = (ReductionOperation.ARG_IDX_MAX, ReductionOperation.ARG_IDX_MIN)
_INDEX_TYPES = (DataType.S32, DataType.U32)


def reduced_shape(shape: tuple[int, ...], axes: Collection[int], keep_dims: bool = True) -> tuple[int, ...]:
    return tuple(1 if at in axes else size for at, size in enumerate(shape) if keep_dims or at not in axes)


@rule("ReductionOperation", channels=True)
def reduction(
    call: Call, input: Operand, output: Operand, axis: int, op: ReductionOperation, keep_dims: bool
) -> None:
    call.types(input, *floats(call), *QUANTIZED_8, DataType.S32)
    channels = input.spec.channels
    is_complex_sum = (channels, input.data_type, op) == (2, DataType.F32, ReductionOperation.SUM)
    call.require(channels == 1 or is_complex_sum, input, "must have one channel, or two for a SUM of F32")
    # To ACL, each of the first four axes is there, if only with a size of 1.
    shape = reduced_shape(input.shape, [call.axis("axis", axis, max(input.rank, 4 * keep_dims))], keep_dims)
    call.output(output, shape, like=input, types=_INDEX_TYPES * (op in SEARCHES), channels=channels)


@rule("ArgMinMaxLayer")
def arg_min_max(
    call: Call, input: Operand, axis: int, output: Operand, op: ReductionOperation, *, keep_dims: bool = False
) -> None:
    call.types(input, *floats(call), *QUANTIZED_8, DataType.S32)
    call.require(op in SEARCHES, "op", f"must be ARG_IDX_MAX or ARG_IDX_MIN, not {op.name}")
    shape = reduced_shape(input.shape, [call.axis("axis", axis, input.rank)], keep_dims)
    call.output(output, shape, like=input, types=(*_INDEX_TYPES, DataType.S64, DataType.U64))


@rule("ReduceMean")
def reduce_mean(
    call: Call,
    input: Operand,
    axis: Coordinates,
    keep_dims: bool,
    output: Operand,
    *,
    op: ReductionOperation = ReductionOperation.MEAN_SUM,
) -> None:
    """With `op`, and `axis` for all the axes, it shares ReductionOperation's faults."""
    call.types(input, *floats(call), *QUANTIZED_8)
    chosen = {call.axis("axis", one, input.rank) for one in axis}
    call.require(0 < len(chosen) == len(axis), "axis", f"must name one or more axes, each once, not {axis}")
    call.output(output, reduced_shape(input.shape, chosen, keep_dims), like=input)
