"""Output stages, alone or fused into an integer product."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from ..._engine.operand import Operand
from ..._generated.enums import DataType
from ..._generated.options import GEMMInfo, GEMMLowpOutputStageInfo
from ..._rules.gemm_lowp import STAGE_TYPES, stage_info
from ..._values.data_types import STORAGE
from .. import products
from ..matrices import LOWP, Product, changed_info, of_product
from ..planner import Steps
from ..problem import Data, Problem, holding, wanted
from ..products import FIXED_POINT, QUANTIZE_DOWN, Scaling
from ..record import AARCH64, ALL, Detour, Fault, Symptom, Where

_STAGE = "GEMMLowpOutputStage"
_UINT8, _INT8 = "QASYMM8", "QASYMM8_SIGNED"


def _stage_of(steps: Steps) -> GEMMLowpOutputStageInfo | None:
    """Of the core, of GEMMLowpOutputStage, or of a layer that takes its fields one by one."""
    if steps.family == LOWP:
        return (
            copy.copy(steps.argument("info").gemmlowp_output_stage()) if _output(steps).is_quantized else None
        )
    if steps.family == _STAGE:
        given: GEMMLowpOutputStageInfo = steps.argument("info")
        return copy.copy(given)
    names = {"offset": "result_offset_after_shift", "min_bound": "min", "max_bound": "max"}
    fields = ("multiplier", "shift", *names)
    return stage_info(**{field: steps.argument(names.get(field, field)) or 0 for field in fields})


def _output(steps: Steps) -> Operand:
    output: Operand = steps.argument("output") or steps.argument("d")
    return output


def _bounds(stage: GEMMLowpOutputStageInfo, output: Operand) -> tuple[int, int]:
    """Within the output's type. To QUANTIZE_DOWN, equal bounds mean none."""
    limits, low, high = (
        np.iinfo(STORAGE[output.data_type]),
        stage.gemmlowp_min_bound,
        stage.gemmlowp_max_bound,
    )
    if low == high and stage.type is QUANTIZE_DOWN:
        return limits.min, limits.max
    return max(low, limits.min), min(high, limits.max)


def _complete_stage(steps: Steps) -> None:
    """Puts the stage in the form that all of ACL's kernels agree on."""
    stage, output = _stage_of(steps), _output(steps)
    assert stage is not None
    stage.gemmlowp_min_bound, stage.gemmlowp_max_bound = low, high = _bounds(stage, output)
    stage.output_data_type = output.data_type
    if stage.is_quantized_per_channel and output.dim(0) == 1:
        stage.is_quantized_per_channel = False
        (stage.gemmlowp_multiplier,), (stage.gemmlowp_shift,) = (
            stage.gemmlowp_multipliers,
            stage.gemmlowp_shifts,
        )
    if not stage.is_quantized_per_channel:
        stage.gemmlowp_multipliers, stage.gemmlowp_shifts = (
            [stage.gemmlowp_multiplier],
            [stage.gemmlowp_shift],
        )
    if steps.family == LOWP:
        steps.native(info=changed_info(steps.argument("info"), gemmlowp_output_stage=stage))
    elif steps.family == _STAGE:
        steps.native(info=stage)
    else:
        steps.native(min=low, max=high)


COMPLETE_STAGE = Detour("the stage is filled in, with its bounds inside the output's type", _complete_stage)


def halving(kind: str = _UINT8, **fields: Any) -> GEMMLowpOutputStageInfo:
    limits = np.iinfo(STORAGE[DataType[kind]])
    defaults = {"multiplier": 2**30, "min_bound": limits.min, "max_bound": limits.max}
    stage = stage_info(**defaults | fields)
    stage.output_data_type, stage.is_quantized_per_channel = DataType[kind], "shifts" in fields
    if "shifts" not in fields:
        stage.gemmlowp_multipliers, stage.gemmlowp_shifts = (
            [stage.gemmlowp_multiplier],
            [stage.gemmlowp_shift],
        )
    return stage


def staged(a: Data, b: Data, d: Data, stage: GEMMLowpOutputStageInfo, **options: Any) -> Problem:
    return Problem(a, b, None, d, GEMMInfo(False, False, True, gemmlowp_output_stage=stage, **options))


def _has_odd_bounds(steps: Steps) -> bool:
    stage, output = _stage_of(steps), _output(steps)
    if stage is None:
        return False
    bounds, limits = _bounds(stage, output), np.iinfo(STORAGE[output.data_type])
    is_unused = steps.family != LOWP and stage.type is FIXED_POINT and bounds == (limits.min, limits.max)
    return bounds != (stage.gemmlowp_min_bound, stage.gemmlowp_max_bound) and not is_unused


def _low_bound_beyond() -> Problem:
    stage = halving(multiplier=1, shift=1, min_bound=-1000, max_bound=90)
    stage.type = QUANTIZE_DOWN
    return Problem(holding([-20, 400], "S32"), None, wanted([0, 90], _UINT8, 1), stage)


Fault(
    "gemmlowp-stage-bounds",
    "An output stage wraps around, or refuses, bounds beyond the output's type, such as the default ones",
    Where(_STAGE, LOWP, *STAGE_TYPES, seen=ALL, backends="NE CL"),
    applies=_has_odd_bounds,
    remedy=COMPLETE_STAGE,
    reproducer=_low_bound_beyond,
    symptom=Symptom.WRONG | Symptom.REFUSED,
)


def _untyped() -> Problem:
    stage = halving()
    stage.output_data_type = DataType.UNKNOWN
    return Problem(holding([20], "S32"), None, wanted([10], _UINT8, 1), stage)


Fault(
    "gemmlowp-stage-type",
    "GEMMLowpOutputStage refuses a stage with no output_data_type, though the output has a type",
    Where(_STAGE, seen=ALL, backends="NE CL"),
    applies=lambda info: info.output_data_type is DataType.UNKNOWN,
    remedy=COMPLETE_STAGE,
    reproducer=_untyped,
    symptom=Symptom.REFUSED,
)


def is_per_channel(product: Product) -> bool:
    return product.d.is_quantized and product.scaling.stage.is_quantized_per_channel


Fault(
    "gemmlowp-one-channel",
    "GEMMLowp ignores the multiplier of a per-channel stage that has only one",
    Where(LOWP, seen=ALL, needs=[AARCH64]),
    applies=of_product(lambda it: it.d.dim(0) == 1 and is_per_channel(it)),
    remedy=COMPLETE_STAGE,
    reproducer=lambda: staged(
        holding([[10]], _INT8, 1),
        holding([[8]], _INT8, 1),
        wanted([[20]], _INT8, 1),
        halving(_INT8, multiplier=0, multipliers=[2**30], shifts=[1]),
    ),
)


def _stage_overflows(steps: Steps, bias: Operand | None) -> bool:
    stage = _stage_of(steps)
    assert stage is not None
    scaling = Scaling.of_stage(stage)
    nears_end = stage.type is FIXED_POINT and scaling.gains[0] > products.LARGEST_SUM / 2**31
    return bool(bias or scaling.boost > 1 or scaling.early_offset or nears_end)


def _rescale_if_large(steps: Steps, input: Operand, bias: Operand | None, output: Operand) -> None:
    stage = _stage_of(steps)
    assert stage is not None
    stage.gemmlowp_min_bound, stage.gemmlowp_max_bound = _bounds(stage, output)
    scaling, terms = Scaling.of_stage(stage), [input, *filter(None, [bias])]
    limit = scaling.limit // len(terms)
    if limit <= 0:
        return products.rescale(steps, terms, 2**31, scaling, output)
    test = products.test_within(steps, input, limit)
    if bias is not None:
        with steps.when(test, True):
            test = products.test_within(steps, bias, limit)
    with steps.when(test, True):
        steps.native()
    with steps.when(test, False):
        products.rescale(steps, terms, 2**31, scaling, output)


Fault(
    "gemmlowp-stage-overflow",
    "An output stage wraps around when adding its bias or scaling a sum up passes 32 bits",
    Where(_STAGE, *STAGE_TYPES, seen=ALL, backends="NE CL"),
    applies=_stage_overflows,
    remedy=Detour("a run with such large values is scaled in F32", _rescale_if_large),
    reproducer=lambda: Problem(
        holding([2**31 - 1], "S32"), holding([9], "S32"), wanted([128], _UINT8, 1), halving(shift=23)
    ),
)
