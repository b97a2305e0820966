"""Integer matrix products, and the output stages that scale their sums down."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._engine.operand import Operand
from .._generated.enums import ConvertPolicy, DataType, GEMMLowpOutputStageType
from .._generated.options import GEMMInfo, GEMMLowpOutputStageInfo
from .._values.data_types import STORAGE
from .._values.scalars import QuantizationInfo
from . import rule
from ._common import QUANTIZED_8, check_activation, floats
from ._products import Product, activate, as_rows, flag, plain_info, product
from .call import Call

_FIXED_POINT = GEMMLowpOutputStageType.QUANTIZE_DOWN_FIXEDPOINT
_NARROW = (*QUANTIZED_8, DataType.QSYMM16)
_STAGE_TYPES = {
    "GEMMLowpQuantizeDownInt32ToUint8ScaleByFixedPoint": DataType.QASYMM8,
    "GEMMLowpQuantizeDownInt32ToInt8ScaleByFixedPoint": DataType.QASYMM8_SIGNED,
    "GEMMLowpQuantizeDownInt32ToInt16ScaleByFixedPoint": DataType.QSYMM16,
}


def stage_info(**fields: Any) -> GEMMLowpOutputStageInfo:
    """A fixed-point stage."""
    stage = GEMMLowpOutputStageInfo()
    stage.type = _FIXED_POINT
    for name, value in fields.items():
        setattr(stage, f"gemmlowp_{name}", value)
    return stage


def _scalings(call: Call, name: str, stage: GEMMLowpOutputStageInfo, columns: int) -> list[tuple[int, int]]:
    """The stage's multipliers and shifts: one pair, or one for each column."""
    multipliers, shifts = stage.gemmlowp_multipliers, stage.gemmlowp_shifts
    if stage.is_quantized_per_channel:
        call.require(stage.type is _FIXED_POINT, name, "can be per channel only as QUANTIZE_DOWN_FIXEDPOINT")
        call.require(
            len(multipliers) == len(shifts) == columns,
            name,
            f"needs {columns} gemmlowp_multipliers and gemmlowp_shifts",
        )
        pairs = list(zip(multipliers, shifts, strict=True))
    else:
        call.require(len(shifts) <= 1, name, "has several gemmlowp_shifts; set is_quantized_per_channel")
        pairs = [(stage.gemmlowp_multiplier, stage.gemmlowp_shift)]
    lowest = -30 if stage.type is _FIXED_POINT else 0
    call.require(all(lowest <= shift <= 31 for _, shift in pairs), name, f"needs a shift from {lowest} to 31")
    call.require(min(pairs)[0] >= 0 and max(pairs)[0] > 0, name, "needs a multiplier above 0")
    return pairs


def _scaled_output(
    call: Call,
    name: str,
    stage: GEMMLowpOutputStageInfo,
    output: Operand,
    shape: tuple[int, ...],
    like: Operand,
    types: tuple[DataType, ...],
    sum_scale: float,
) -> GEMMLowpOutputStageInfo:
    """Declares the output of a stage, and returns the stage in the form that all of ACL's kernels
    agree on.
    """
    stage = copy.copy(stage)
    kinds = (_FIXED_POINT, GEMMLowpOutputStageType.QUANTIZE_DOWN)
    call.require(stage.type in kinds, name, "needs a stage of type QUANTIZE_DOWN_FIXEDPOINT or QUANTIZE_DOWN")
    if stage.output_data_type is not DataType.UNKNOWN:
        allowed = " or ".join(kind.name for kind in types)
        call.require(stage.output_data_type in types, name, f"needs {allowed} as output_data_type")
        types = (stage.output_data_type,)
    pairs, offset = _scalings(call, name, stage, shape[0]), stage.gemmlowp_offset
    multiplier, shift = max(pairs)
    factor = multiplier / 2 ** (shift + 31 * (stage.type is _FIXED_POINT))
    zero = offset if stage.type is _FIXED_POINT else round(offset * factor)
    call.require(abs(zero) < 2**16, name, f"has an offset of {offset}, which would saturate every output")
    implied = QuantizationInfo(sum_scale / factor, zero) if output.quantization.empty() else None
    call.output(output, shape, like, types=types, quantization=implied)
    call.require(
        not (offset and output.data_type is DataType.QSYMM16), name, "must have no offset for QSYMM16"
    )
    # The kernels cut a bound down to the output's width, and some take equal bounds for none.
    limits = np.iinfo(STORAGE[output.data_type])
    low, high = max(stage.gemmlowp_min_bound, limits.min), min(stage.gemmlowp_max_bound, limits.max)
    call.require(low < high, name, f"needs a lower bound below its upper one, in the range of {output}")
    stage.gemmlowp_min_bound, stage.gemmlowp_max_bound = low, high
    stage.output_data_type = output.data_type
    if len(pairs) == 1:
        stage.is_quantized_per_channel = False
        stage.gemmlowp_multiplier, stage.gemmlowp_shift = multiplier, shift
        stage.gemmlowp_multipliers, stage.gemmlowp_shifts = [multiplier], [shift]
    return stage


def _split(result: Product, a: Operand, b: Operand, output: Operand) -> Iterator[tuple[Operand, ...]]:
    """A product for each matrix of B. ACL's offset kernels lose track of batches in B."""
    if not result.batch_shape:
        yield a, b, output
        return

    def one(operand: Operand, axis: int, index: tuple[int, ...]) -> Operand:
        start = (*[0] * axis, *index, *[0] * operand.rank)[: operand.rank]
        return operand.part((*operand.shape[:axis], *[1] * (operand.rank - axis)), start)

    for index in itertools.product(*map(range, result.batch_shape)):
        yield one(a, result.batch_axis, index), one(b, 2, index), one(output, result.batch_axis, index)


def _working_type(call: Call, a: Operand, b: Operand, requantizes: bool) -> DataType:
    """The name for B's bytes under which ACL picks a right and quick kernel."""
    if b.data_type not in (DataType.QSYMM8, DataType.QASYMM8_SIGNED):
        return b.data_type
    mixes = requantizes and call.backend == "NE" and call.version >= (24, 11)
    if a.data_type is DataType.QASYMM8_SIGNED or mixes:
        return DataType.QASYMM8_SIGNED
    return DataType.QSYMM8_PER_CHANNEL  # the one type for which ACL makes A signed first


@rule("GEMMLowpMatrixMultiplyCore")
def core(call: Call, a: Operand, b: Operand, c: Operand | None, output: Operand, info: GEMMInfo) -> None:
    call.types(a, *QUANTIZED_8)
    call.types(b, a.data_type, DataType.QASYMM8_SIGNED, DataType.QSYMM8, DataType.QSYMM8_PER_CHANNEL)
    call.require(not flag(info, "pretranspose_B"), "info", "must not set pretranspose_B; transpose b first")
    activation, stage = info.activation_info(), info.gemmlowp_output_stage()
    check_activation(call, "info", activation)
    result = product(call, a, b, info)
    sum_scale = a.quantization.uniform().scale * b.quantization.uniform().scale
    if stage.type is GEMMLowpOutputStageType.NONE:
        call.output(output, result.shape, like=a, types=(DataType.S32, *floats(call)))
        if output.data_type is DataType.S32:
            call.require(c is None, "c", "needs an output stage; or pass it to GEMMLowpOutputStage")
            call.require(not activation.enabled(), "info", "cannot apply an activation to S32 sums")
        else:
            call.require(len(b.quantization.scale()) == 1, b, f"must have one scale, for {output}")
            call.require(a.data_type is DataType.QASYMM8_SIGNED, a, f"must be QASYMM8_SIGNED, for {output}")
        call.require(c is None or output.data_type is DataType.F32, "c", "cannot be added to an F16 output")
        call.same_type(output, c)
    else:
        stage = _scaled_output(call, "info", stage, output, result.shape, a, (a.data_type,), sum_scale)
        call.types(c, DataType.S32)
        # The per-channel kernel writes signed values, and ACL converts them only for a signed B.
        signed = b.data_type is not DataType.QASYMM8
        call.require(
            signed or not stage.is_quantized_per_channel, b, "must be signed, for a per-channel stage"
        )
    call.shape(c, result.shape[:1])
    if flag(info, "accumulate"):
        call.require(not output.is_quantized, "info", "cannot accumulate with an output stage")
        call.roles.updates(output)

    b_type = _working_type(call, a, b, stage.type is _FIXED_POINT)
    changing = call.changes(b) or not info.reshape_b_only_on_first_run()
    dynamic = changing and call.version >= (24, 0) and a.data_type is b_type
    if not dynamic:
        call.roles.bakes(b, c)
    # The fused QUANTIZE_DOWN knows only unsigned values, and on CL it is set up for the wrong kernel.
    can_fuse = call.backend == "NE" and b_type is DataType.QASYMM8
    apart = stage.type is GEMMLowpOutputStageType.QUANTIZE_DOWN and not can_fuse
    sums = call.temporary(output, data_type=DataType.S32) if apart else output
    if stage.type is _FIXED_POINT:  # where ACL makes A signed, it takes the offset from the output instead
        sums = output.view(quantization=QuantizationInfo(output.quantization.scale(), stage.gemmlowp_offset))
    elif output.data_type is DataType.F16:  # ACL would add the offsets' terms in F16, where they overflow
        call.require(not flag(info, "accumulate"), "info", "cannot accumulate in F16; use an F32 output")
        sums = call.temporary(output, data_type=DataType.F32)
    info = plain_info(info, not dynamic, gemmlowp_output_stage=GEMMLowpOutputStageInfo() if apart else stage)
    for left, right, target in _split(result, a, b, sums):
        right = as_rows(right).view(data_type=b_type)
        call.native(a=as_rows(left), b=right, c=None if apart else c, output=as_rows(target), info=info)
    if apart:
        call.layer("GEMMLowpOutputStage", sums, c, output, stage)
    elif output.data_type is DataType.F16:
        call.layer("Cast", sums, output, ConvertPolicy.SATURATE)
    activate(call, output, activation)  # most kernels would ignore it, counting on the stage's bounds


def _check_sums(call: Call, input: Operand, bias: Operand | None) -> float:
    """Returns the real value of one step of the sums."""
    call.types(input, DataType.S32)
    call.same_type(input, bias)
    call.shape(bias, input.shape[:1])
    return input.quantization.uniform().scale or 1.0


@rule("GEMMLowpOutputStage")
def output_stage(
    call: Call, input: Operand, bias: Operand | None, output: Operand, info: GEMMLowpOutputStageInfo
) -> None:
    scale = _check_sums(call, input, bias)
    call.require(
        not info.is_quantized_per_channel, "info", "can be per channel only in GEMMLowpMatrixMultiplyCore"
    )
    types = _NARROW if info.type is _FIXED_POINT else QUANTIZED_8
    info = _scaled_output(call, "info", info, output, input.shape, input, types, scale)
    call.native(input=as_rows(input), output=as_rows(output), info=info)


@rule(*_STAGE_TYPES)
def quantize_down(
    call: Call,
    input: Operand,
    bias: Operand | None,
    output: Operand,
    multiplier: int,
    shift: int,
    *,
    result_offset_after_shift: int = 0,
    min: int,
    max: int,
) -> None:
    scale = _check_sums(call, input, bias)
    stage = stage_info(
        multiplier=multiplier, shift=shift, offset=result_offset_after_shift, min_bound=min, max_bound=max
    )
    stage = _scaled_output(
        call, "this stage", stage, output, input.shape, input, (_STAGE_TYPES[call.family],), scale
    )
    call.native(
        input=as_rows(input),
        output=as_rows(output),
        min=stage.gemmlowp_min_bound,
        max=stage.gemmlowp_max_bound,
    )
