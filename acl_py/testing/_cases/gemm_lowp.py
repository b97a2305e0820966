"""Integer matrix products, and the output stages that scale their sums down."""

from __future__ import annotations

import math

import numpy as np

from ..._faults.problem import Data, Problem, expect, store
from ..._generated.enums import DataType, GEMMLowpOutputStageType
from ..._generated.options import GEMMInfo, GEMMLowpOutputStageInfo
from ..._values.data_types import STORAGE, Array
from ..._values.scalars import QuantizationInfo
from .._draw import Draw
from . import case
from ._common import QUANTIZED_8, fused_activation
from .gemm import batch_sizes, bias_reach, matrix_sizes

_TYPES = {
    "u8*u8": (DataType.QASYMM8, DataType.QASYMM8),
    "s8*s8": (DataType.QASYMM8_SIGNED, DataType.QASYMM8_SIGNED),
    "s8*symmetric": (DataType.QASYMM8_SIGNED, DataType.QSYMM8),
    "s8*per-channel": (DataType.QASYMM8_SIGNED, DataType.QSYMM8_PER_CHANNEL),
    "u8*per-channel": (DataType.QASYMM8, DataType.QSYMM8_PER_CHANNEL),
    "u8*s8": (DataType.QASYMM8, DataType.QASYMM8_SIGNED),
}
_STAGES = ("QUANTIZE_DOWN_FIXEDPOINT", "QUANTIZE_DOWN")


def _factors(draw: Draw, types: str) -> tuple[Data, Data, Array]:
    """A, B, and the sums of their products, for which each offset is added."""
    (rows, inner, columns), batches = matrix_sizes(draw), batch_sizes(draw)
    shapes = (*batches, rows, inner), (*batches * (draw.integer(0, 2) == 0), inner, columns)
    factors = []
    for shape, data_type in zip(shapes, _TYPES[types], strict=True):
        if data_type is DataType.QSYMM8_PER_CHANNEL:
            quantization = QuantizationInfo([0.01] * columns)
        elif data_type is DataType.QSYMM8 or draw.integer(0, 3) == 0:
            quantization = QuantizationInfo(0.02)
        else:
            quantization = QuantizationInfo(0.03, -draw.quantization(data_type).uniform().offset)
        factors.append(draw.tensor(shape, data_type, quantization=quantization))
    left, right = (one.stored.astype(np.int64) + one.quantization.uniform().offset for one in factors)
    return factors[0], factors[1], left @ right


def _stage(
    draw: Draw, kind: str, sums: Array, reach: float, data_type: DataType, per_channel: bool = False
) -> tuple[GEMMLowpOutputStageInfo, Data]:
    """A stage that maps sums of about `reach` to the end of the output's range, and its output."""
    limits, count = np.iinfo(STORAGE[data_type]), sums.shape[-1] if per_channel else 1
    stage = GEMMLowpOutputStageInfo()
    stage.type = GEMMLowpOutputStageType[kind]
    stage.output_data_type = draw.choice([data_type], wild=[DataType.UNKNOWN])
    shift, zero = round(math.log2(reach / limits.max)), draw.quantization(data_type).uniform().offset
    if draw.hard == "scales":
        shift = draw.integer(-29, 28)
    shifts = np.array([shift + draw.integer(-1, 0) for _ in range(count)])
    if kind == "QUANTIZE_DOWN":
        multipliers, shifts = np.array([draw.integer(4, 8) for _ in range(count)]), np.maximum(shifts + 3, 0)
        stage.gemmlowp_offset = offset = zero << min(max(shift, 0), 22)
        scaled = (sums + offset) * multipliers >> shifts
    else:
        multipliers = np.array([draw.integer(2**30, 2**31 - 1) for _ in range(count)])
        stage.gemmlowp_offset = zero
        scaled = sums * (multipliers / 2.0 ** (31 + shifts)) + zero
    if per_channel:
        stage.is_quantized_per_channel = True
        stage.gemmlowp_multipliers, stage.gemmlowp_shifts = multipliers.tolist(), shifts.tolist()
    else:
        stage.gemmlowp_multiplier, stage.gemmlowp_shift = int(multipliers[0]), int(shifts[0])
    if draw.flag():
        stage.gemmlowp_min_bound = limits.min + draw.choice([0, 40, -1000])
    if draw.flag():
        stage.gemmlowp_max_bound = limits.max - draw.choice([0, 40, -1000])
    expected = store(np.clip(scaled, stage.gemmlowp_min_bound, stage.gemmlowp_max_bound), data_type)
    atol = 0 if kind == "QUANTIZE_DOWN" and not (draw.hard or per_channel) else None
    # The stage alone decides the stored values, whatever the output's own offset is.
    return stage, Data(data_type, expected=expected, quantization=draw.quantization(data_type), atol=atol)


def _add_bias(draw: Draw, sums: Array, reach: int) -> tuple[Data | None, Array]:
    if draw.flag():
        return None, sums
    reach = bias_reach(draw, reach)
    bias = draw.tensor(sums.shape[-1:], DataType.S32, -reach, reach)
    return bias, sums + bias.real


@case("GEMMLowpMatrixMultiplyCore", types=list(_TYPES))
def sums(draw: Draw, types: str) -> Problem:
    a, b, result = _factors(draw, types)
    info, output = GEMMInfo(False, False, draw.flag()), expect(result, a, data_type=DataType.S32)
    if hasattr(GEMMInfo, "accumulate") and not draw.is_32_bit and draw.integer(0, 2) == 0:
        info.set_accumulate(True)
        reach = bias_reach(draw, 9999)
        output = draw.tensor(result.shape, DataType.S32, -reach, reach)
        output.expected = store(output.real + result, DataType.S32)
    return Problem(a, b, None, output, info)


@case("GEMMLowpMatrixMultiplyCore", types=list(_TYPES), kind=_STAGES)
def staged(draw: Draw, types: str, kind: str) -> Problem:
    a, b, result = _factors(draw, types)
    terms = a.stored.shape[-1]
    reach = draw.choice([20_000 * terms if draw.hard else 8000 * math.sqrt(terms)], wild=[100])
    bias, result = _add_bias(draw, result, 5000)
    per_channel = draw.choice(["per-channel" in types and kind != "QUANTIZE_DOWN"], wild=[False, True])
    stage, output = _stage(draw, kind, result, reach, a.data_type, per_channel)
    activation, function = fused_activation(draw)
    if activation.enabled():
        output = expect(
            function(output.real), output, atol=None if activation.activation().name != "TANH" else 2
        )
    info = GEMMInfo(False, False, draw.flag(), gemmlowp_output_stage=stage, activation_info=activation)
    return Problem(a, b, bias, output, info)


@case("GEMMLowpMatrixMultiplyCore", data_type=(DataType.F32, DataType.F16))
def dequantized(draw: Draw, data_type: DataType) -> Problem:
    draw.needs_aarch64()
    draw.needs(draw.version >= ((24, 4) if data_type is DataType.F32 else (52, 0)), "no such output type")
    a, b, result = _factors(draw, draw.choice(["s8*s8", "s8*symmetric", "u8*s8"], wild=list(_TYPES)))
    real = result * a.quantization.uniform().scale * b.quantization.uniform().scale
    bias = draw.tensor(real.shape[-1:], data_type) if data_type is DataType.F32 and draw.flag() else None
    activation, function = fused_activation(draw)
    # The offsets' terms are added after rounding, and may cancel most of the product.
    largest = float(np.abs(real).max()) if draw.hard else 1
    atol = 1e-4 * max(largest, 1) if data_type is DataType.F32 else None
    output = expect(function(real + (bias.real if bias else 0)), a, data_type=data_type, atol=atol)
    return Problem(a, b, bias, output, GEMMInfo(False, False, draw.flag(), activation_info=activation))


def _scale_down(
    draw: Draw, kind: str, data_type: DataType
) -> tuple[Data, Data | None, Data, GEMMLowpOutputStageInfo]:
    reach = draw.choice([2**22, 2**17, 2**13 if data_type is DataType.QSYMM16 else 2**6])
    widest = bias_reach(draw, 2 * reach)
    x = draw.tensor(draw.shape(1, 2 if draw.hard == "long" else 6), DataType.S32, -widest, widest)
    bias, total = _add_bias(draw, x.real, reach // 4)
    stage, output = _stage(draw, kind, total, reach, data_type)
    return x, bias, output, stage


@case("GEMMLowpOutputStage", kind=_STAGES, data_type=(*QUANTIZED_8, DataType.QSYMM16))
def output_stage(draw: Draw, kind: str, data_type: DataType) -> Problem:
    draw.needs((kind, data_type) != ("QUANTIZE_DOWN", DataType.QSYMM16), "ACL has no such stage")
    return Problem(*_scale_down(draw, kind, data_type))


@case(*(f"GEMMLowpQuantizeDownInt32To{name}ScaleByFixedPoint" for name in ("Uint8", "Int8", "Int16")))
def quantize_down(draw: Draw) -> Problem:
    wide = "Int16" in draw.family
    data_type = DataType.QSYMM16 if wide else QUANTIZED_8["Int8" in draw.family]
    x, bias, output, stage = _scale_down(draw, _STAGES[0], data_type)
    offset = [] if wide else [stage.gemmlowp_offset]
    bounds = stage.gemmlowp_min_bound, stage.gemmlowp_max_bound
    return Problem(x, bias, output, stage.gemmlowp_multiplier, stage.gemmlowp_shift, *offset, *bounds)
