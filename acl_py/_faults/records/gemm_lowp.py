"""Output stages, alone or fused into an integer product."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ..._generated.options import GEMMInfo, GEMMLowpOutputStageInfo
from ..._rules.gemm_lowp import STAGE_TYPES, stage_info
from ..._values.data_types import STORAGE
from ..matrices import LOWP, Product
from ..products import FIXED_POINT, LARGEST_SUM, QUANTIZE_DOWN, Scaling, multiplying, rescale
from ._vocabulary import *

_STAGE = "GEMMLowpOutputStage"


def _stage_of(steps: Steps) -> GEMMLowpOutputStageInfo:
    """Of the core, of GEMMLowpOutputStage, or of a layer that takes its fields one by one."""
    stage: GEMMLowpOutputStageInfo = steps.option("gemmlowp_output_stage") or steps.argument("info")
    if stage is not None:
        return stage
    names = {"offset": "result_offset_after_shift", "min_bound": "min", "max_bound": "max"}
    return stage_info(
        **{field: steps.argument(names.get(field, field)) or 0 for field in ("multiplier", "shift", *names)}
    )


def bounds_of(stage: GEMMLowpOutputStageInfo) -> tuple[int, int]:
    return stage.gemmlowp_min_bound, stage.gemmlowp_max_bound


def bounded_stage(steps: Steps) -> GEMMLowpOutputStageInfo:
    """The stage, with bounds within the output's type. To QUANTIZE_DOWN, equal bounds mean none."""
    stage, (low, high) = _stage_of(steps), steps.output.limits
    if stage.gemmlowp_min_bound != stage.gemmlowp_max_bound or stage.type is not QUANTIZE_DOWN:
        low, high = max(low, stage.gemmlowp_min_bound), min(high, stage.gemmlowp_max_bound)
    return changed(stage, gemmlowp_min_bound=low, gemmlowp_max_bound=high)


def _complete_stage(steps: Steps) -> None:
    """Puts the stage in the form that all of ACL's kernels agree on."""
    stage = changed(bounded_stage(steps), output_data_type=steps.output.data_type)
    if not stage.is_quantized_per_channel:
        stage = multiplying(stage, stage.gemmlowp_multiplier, stage.gemmlowp_shift)
    elif steps.output.dim(0) == 1:
        stage = multiplying(stage, stage.gemmlowp_multipliers[0], stage.gemmlowp_shifts[0])
    if steps.family == LOWP:
        steps.native(gemmlowp_output_stage=stage)
    elif steps.family == _STAGE:
        steps.native(info=stage)
    else:
        steps.native(min=stage.gemmlowp_min_bound, max=stage.gemmlowp_max_bound)


COMPLETE_STAGE = Detour(
    "the stage is filled in, with its bounds inside the output's type", _complete_stage, turn=Turn.FIRST
)


def halving(kind: str = UINT8, **fields: Any) -> GEMMLowpOutputStageInfo:
    limits = np.iinfo(STORAGE[DataType[kind]])
    stage = stage_info(**{"multiplier": 2**30, "min_bound": limits.min, "max_bound": limits.max} | fields)
    stage.output_data_type, stage.is_quantized_per_channel = DataType[kind], True
    return (
        stage if "shifts" in fields else multiplying(stage, stage.gemmlowp_multiplier, stage.gemmlowp_shift)
    )


def staged(
    a: int, b: list[int], d: list[int], kind: str, stage: GEMMLowpOutputStageInfo, **options: Any
) -> Problem:
    """One number times a row."""
    info = changed(GEMMInfo(), gemmlowp_output_stage=stage, **options)
    return Problem(given([[a]], kind, 1), given([b], kind, 1), None, expect([d], kind, 1), info)


def _has_odd_bounds(steps: Steps) -> bool:
    if not steps.output.is_quantized:
        return False
    stage, bounds = _stage_of(steps), bounds_of(bounded_stage(steps))
    is_unused = steps.family != LOWP and stage.type is FIXED_POINT and bounds == steps.output.limits
    return bounds != bounds_of(stage) and not is_unused


def _low_bound_beyond() -> Problem:
    stage = changed(halving(multiplier=1, shift=1, min_bound=-1000, max_bound=90), type=QUANTIZE_DOWN)
    return Problem(given([-20, 400], "S32"), None, expect([0, 90], UINT8, 1), stage)


Limit(
    "gemmlowp-stage-bounds",
    "An output stage wraps around, or refuses, bounds beyond the output's type, such as the default ones",
    on_cpu_and_cl(_STAGE, LOWP, *STAGE_TYPES),
    applies=_has_odd_bounds,
    remedy=COMPLETE_STAGE,
    reproducer=_low_bound_beyond,
    symptom=EITHER,
)


Defect(
    "gemmlowp-stage-type",
    "GEMMLowpOutputStage throws, or on CL refuses, for a stage with no output_data_type, though the "
    "output has a type",
    on_cpu_and_cl(_STAGE),
    applies=lambda info: info.output_data_type is DataType.UNKNOWN,
    remedy=COMPLETE_STAGE,
    reproducer=lambda: Problem(
        given([20], "S32"),
        None,
        expect([10], UINT8, 1),
        changed(halving(), output_data_type=DataType.UNKNOWN),
    ),
    symptom=REFUSED,
    source="CpuGemmLowpOutputStage.cpp: configure",
)


def is_per_channel(product: Product) -> bool:
    return product.d.is_quantized and product.scaling.stage.is_quantized_per_channel


Limit(
    "gemmlowp-one-channel",
    "For a single channel, GEMMLowp reads gemmlowp_multiplier and not the per-channel list",
    on_cpu(LOWP, needs=[AARCH64]),
    applies=lambda product: product.d.dim(0) == 1 and is_per_channel(product),
    remedy=COMPLETE_STAGE,
    reproducer=lambda: staged(
        10, [8], [20], INT8, halving(INT8, multiplier=0, multipliers=[2**30], shifts=[1])
    ),
)


def _stage_overflows(steps: Steps, bias: Term | None) -> object:
    scaling = Scaling.of_stage(_stage_of(steps))
    nears_end = scaling.stage.type is FIXED_POINT and scaling.gains[0] > LARGEST_SUM / 2**31
    return bias or scaling.boost > 1 or scaling.early_offset or nears_end


def _rescale_if_large(steps: Steps, output: Term) -> None:
    scaling, terms = Scaling.of_stage(bounded_stage(steps)), steps.tensors("input", "bias")
    limit = scaling.limit // len(terms)
    detour = functools.partial(rescale, steps, terms, 2**31, scaling, output)
    if limit <= 0:
        return detour()
    steps.native_if(*(term.within(limit) for term in terms), otherwise=detour)


Limit(
    "gemmlowp-stage-overflow",
    "An output stage adds its bias and scales up in 32 bits, so the result must fit",
    on_cpu_and_cl(_STAGE, *STAGE_TYPES),
    applies=_stage_overflows,
    remedy=Detour("a run with such large values is scaled in F32", _rescale_if_large),
    reproducer=lambda: Problem(
        given([2**31 - 1], "S32"), given([9], "S32"), expect([128], UINT8, 1), halving(shift=23)
    ),
)
