"""Integer matrix products, and the output stages that scale their sums down."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._engine.operand import Operand
from .._generated.enums import DataType, GEMMLowpOutputStageType
from .._generated.options import GEMMInfo, GEMMLowpOutputStageInfo
from .._values.data_types import STORAGE
from .._values.scalars import QuantizationInfo
from . import rule
from ._common import QUANTIZED_8, check_activation, floats
from ._products import flag, product_shape
from .call import Call

_FIXED_POINT = GEMMLowpOutputStageType.QUANTIZE_DOWN_FIXEDPOINT
_NARROW = (*QUANTIZED_8, DataType.QSYMM16)
STAGE_TYPES = {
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
    call.require(min(pairs)[0] >= 0, name, "needs multipliers that are not negative")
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
) -> None:
    """Declares the output of a stage."""
    kinds = (_FIXED_POINT, GEMMLowpOutputStageType.QUANTIZE_DOWN)
    call.require(stage.type in kinds, name, "needs a stage of type QUANTIZE_DOWN_FIXEDPOINT or QUANTIZE_DOWN")
    if stage.output_data_type is not DataType.UNKNOWN:
        allowed = " or ".join(kind.name for kind in types)
        call.require(stage.output_data_type in types, name, f"needs {allowed} as output_data_type")
        types = (stage.output_data_type,)
    pairs, offset = _scalings(call, name, stage, shape[0]), stage.gemmlowp_offset
    multiplier, shift = max(pairs)
    # With dynamic quantization, update_quantization_parameters is to replace the stage.
    is_placeholder = like.quantization.is_dynamic() and not output.quantization.empty()
    call.require(multiplier > 0 or is_placeholder, name, "needs a multiplier above 0")
    factor = multiplier / 2 ** (shift + 31 * (stage.type is _FIXED_POINT))
    zero = offset if stage.type is _FIXED_POINT else round(offset * factor)
    call.require(abs(zero) < 2**16, name, f"has an offset of {offset}, which would saturate every output")
    implied = QuantizationInfo(sum_scale / factor, zero) if output.quantization.empty() else None
    call.output(output, shape, like, types=types, quantization=implied)
    call.require(
        not (offset and output.data_type is DataType.QSYMM16), name, "must have no offset for QSYMM16"
    )
    limits = np.iinfo(STORAGE[output.data_type])
    low, high = stage.gemmlowp_min_bound, stage.gemmlowp_max_bound
    call.require(
        max(low, limits.min) <= min(high, limits.max),
        name,
        f"has the bounds {low} and {high}, between which {output} can hold no value",
    )


@rule("GEMMLowpMatrixMultiplyCore")
def core(call: Call, a: Operand, b: Operand, c: Operand | None, d: Operand, info: GEMMInfo) -> None:
    call.types(a, *QUANTIZED_8)
    call.types(b, a.data_type, DataType.QASYMM8_SIGNED, DataType.QSYMM8, DataType.QSYMM8_PER_CHANNEL)
    call.require(not flag(info, "pretranspose_B"), "info", "must not set pretranspose_B; transpose b first")
    activation, stage = info.activation_info(), info.gemmlowp_output_stage()
    check_activation(call, "info", activation)
    shape = product_shape(call, a, b, info)
    if info.depth_output_gemm3d() and a.used_rank <= 2 and d.shape == (shape[0], a.dim(1)):
        shape = d.shape  # the same rows, not cut into planes
    if stage.type is GEMMLowpOutputStageType.NONE:
        call.output(d, shape, like=a, types=(DataType.S32, *floats(call)))
        if d.data_type is DataType.S32:
            call.require(c is None, "c", "needs an output stage; or pass it to GEMMLowpOutputStage")
            call.require(not activation.enabled(), "info", "cannot apply an activation to S32 sums")
        else:
            call.require(len(b.quantization.scale()) == 1, b, f"must have one scale, for {d}")
            call.require(b.data_type is not DataType.QASYMM8, b, f"must be signed, for {d}")
        call.require(c is None or d.data_type is DataType.F32, "c", "cannot be added to an F16 output")
        call.same_type(d, c)
    else:
        sum_scale = a.quantization.uniform().scale * b.quantization.uniform().scale
        _scaled_output(call, "info", stage, d, shape, a, (a.data_type,), sum_scale)
        call.types(c, DataType.S32)
    call.shape(c, shape[:1])
    if flag(info, "accumulate"):
        call.require(not d.is_quantized, "info", "cannot accumulate with an output stage")
        call.roles.updates(d)
    if info.reshape_b_only_on_first_run():
        call.roles.bakes(b, c)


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
    _scaled_output(call, "info", info, output, input.shape, input, types, scale)


@rule(*STAGE_TYPES)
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
    _scaled_output(call, "this stage", stage, output, input.shape, input, (STAGE_TYPES[call.family],), scale)
