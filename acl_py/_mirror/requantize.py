"""update_quantization_parameters, which replaces a matrix product's output stage with the tensors' own."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from .._generated.enums import GEMMLowpOutputStageType
from .._generated.options import GEMMInfo, GEMMLowpOutputStageInfo
from .._values.data_types import STORAGE
from .catalogue import class_named


def with_present_quantization(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """A convolution has no stage among its arguments: it derives one whenever it is configured."""
    *tensors, info = arguments
    if not isinstance(info, GEMMInfo) or info.gemmlowp_output_stage().type is GEMMLowpOutputStageType.NONE:
        return arguments
    a, b, output = (tensors[index].info() for index in (0, 1, -1))
    scale, (output_scale, offset) = (
        a.quantization_info().uniform().scale,
        output.quantization_info().uniform(),
    )
    multipliers, shifts = [], []
    with np.errstate(all="ignore"):
        factors = (
            np.float32(scale) * np.array(b.quantization_info().scale() or [0], np.float32) / output_scale
        )
    for factor in factors:
        status, multiplier, shift = class_named("calculate_quantized_multiplier")(factor)
        status.throw_if_error()
        multipliers.append(multiplier)
        shifts.append(shift)
    stage, limits = GEMMLowpOutputStageInfo(), np.iinfo(STORAGE[output.data_type()])
    stage.type, stage.output_data_type = GEMMLowpOutputStageType.QUANTIZE_DOWN_FIXEDPOINT, output.data_type()
    stage.gemmlowp_offset, stage.gemmlowp_min_bound, stage.gemmlowp_max_bound = offset, limits.min, limits.max
    stage.gemmlowp_multipliers, stage.gemmlowp_shifts = multipliers, shifts
    stage.gemmlowp_multiplier, stage.gemmlowp_shift = multipliers[0], shifts[0]
    stage.is_quantized_per_channel = len(shifts) > 1
    info = copy.copy(info)
    info.set_gemmlowp_output_stage(stage)
    return (*tensors, info)
