"""Integer matrix products, and their output stages."""

from __future__ import annotations

import copy
import itertools
from typing import Any

import numpy as np

from ..._engine.operand import Operand
from ..._generated.enums import ActivationFunction, DataType
from ..._generated.options import ActivationLayerInfo, GEMMInfo, GEMMLowpOutputStageInfo
from ..._rules._products import batch_axis, batch_shape
from ..._rules.gemm_lowp import STAGE_TYPES, stage_info
from ..._values.data_types import STORAGE
from .. import products
from ..detours import convert
from ..matrices import (
    ACTIVATE_AFTERWARDS,
    ALL,
    AS_ROWS,
    EXACTLY,
    LOWP,
    Product,
    changed_info,
    detour,
    flip_signs,
    flipped,
    of_product,
)
from ..planner import Steps
from ..problem import Data, Problem, holding, wanted
from ..products import FIXED_POINT, QUANTIZE_DOWN, Scaling, is_signed
from ..record import AARCH64, ARMHF, F16, Detour, Fault, Setup, Symptom, Where
from .gemm_shared import lacking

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


def _is_per_channel(product: Product) -> bool:
    return product.d.is_quantized and product.scaling.stage.is_quantized_per_channel


Fault(
    "gemmlowp-one-channel",
    "GEMMLowp ignores the multiplier of a per-channel stage that has only one",
    Where(LOWP, seen=ALL, needs=[AARCH64]),
    applies=of_product(lambda it: it.d.dim(0) == 1 and _is_per_channel(it)),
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


def _reread_b(product: Product) -> None:
    product.steps.roles.rereads(product.b, product.c)
    product.native(b=product.b.view(dynamic=True), reshape_b_only_on_first_run=False)


Fault(
    "gemmlowp-stale-b",
    "GEMMLowp keeps the first run's b and bias, unless it is told that b changes",
    Where(LOWP, seen=ALL),
    applies=lambda steps, b: steps.roles.is_baked(b) and steps.changes(b),
    remedy=detour("once b has changed, or if it is marked as changing, ACL is told", _reread_b),
    reproducer=lambda: Setup(
        [
            Problem(
                holding([[1], [2]], _UINT8, 1), holding([[b]], _UINT8, 1), None, wanted([[b], [2 * b]], "S32")
            )
            for b in (1, 2)
        ]
    ),
)

Fault(
    "gemmlowp-activation",
    "GEMMLowp ignores a fused RELU, or applies it before the offsets",
    Where(LOWP, seen=ALL, needs=[AARCH64]),
    applies=of_product(lambda it: it.activation.enabled()),
    remedy=ACTIVATE_AFTERWARDS,
    reproducer=lambda: staged(
        holding([[-10]], _INT8, 1),
        holding([[8]], _INT8, 1),
        wanted([[0]], _INT8, 1),
        halving(_INT8),
        activation_info=ActivationLayerInfo(ActivationFunction.RELU),
    ),
)


def _one_matrix_at_a_time(product: Product) -> None:
    steps, axis = product.steps, batch_axis(product.a, product.b)
    a, b = (products.cuttable(steps, one) for one in (product.a, product.b))
    d = products.cuttable(steps, product.d) if product.accumulates else steps.temporary(product.d)

    def one(operand: Operand, axis: int, index: tuple[int, ...]) -> Operand:
        start = (*[0] * axis, *index, *[0] * operand.rank)[: operand.rank]
        return operand.part((*operand.shape[:axis], *[1] * (operand.rank - axis)), start)

    for index in itertools.product(*map(range, batch_shape(b))):
        product.native(a=one(a, axis, index), b=one(b, 2, index), d=one(d, axis, index))
    if d is not product.d:
        convert(steps, d, product.d)


def _misplaces_batches(product: Product) -> bool:
    """Only the plain kernel follows them, which a changing b selects, and it has none of the extras."""
    a, b, d = product.a, product.b, product.d
    if product.batches == 1:
        return False
    extras = (
        product.accumulates or _is_per_channel(product) or not (d.is_quantized or d.data_type is DataType.S32)
    )
    return product.steps.roles.is_baked(b) or a.used_rank > 3 or a.data_type is not b.data_type or extras


def _four_products(constant: bool, *batches: int) -> Problem:
    a = np.arange(4).reshape(*batches, 1, 1)
    factors = holding(a, _UINT8, 1, 1), holding(a * a, _UINT8, 1, 1)
    return Problem(*factors, None, wanted((a + 1) * (a * a + 1), "S32"), GEMMInfo(False, False, constant))


_ONE_AT_A_TIME = detour("each matrix of b gets a product of its own", _one_matrix_at_a_time)

Fault(
    "gemmlowp-batched-b",
    "GEMMLowp pairs the wrong matrices when b has a batch, unless b is changing and of a's type",
    Where(LOWP, seen=ALL),
    applies=of_product(_misplaces_batches),
    remedy=_ONE_AT_A_TIME,
    reproducer=lambda: _four_products(True, 2, 2),
    symptom=Symptom.WRONG | Symptom.REFUSED,
)

Fault(
    "gemmlowp-batched-offsets",
    "GEMMLowp applies a's offset to the first matrix of a batched b alone",
    Where(LOWP, seen="20.08", fixed="24.11"),
    applies=of_product(lambda it: it.batches > 1),
    remedy=_ONE_AT_A_TIME,
    reproducer=lambda: _four_products(False, 4),
)


def _batched_a(a_offset: int, b_offset: int) -> Problem:
    a = np.arange(8).reshape(2, 2, 2, 1)
    sums = wanted((a + a_offset) * (2 + b_offset), "S32")
    return Problem(holding(a, _UINT8, 1, a_offset), holding([[2]], _UINT8, 1, b_offset), None, sums)


Fault(
    "gemmlowp-batched-a",
    "GEMMLowp with no output stage reads past the sums of b's columns when a alone has a batch",
    Where(LOWP, seen="24.11 52.3.0", absent="20.08"),
    applies=of_product(lambda it: it.batches == 1 and it.a.used_rank > (4 if it.d.is_quantized else 2)),
    remedy=AS_ROWS,
    reproducer=lambda: _batched_a(1, 0),
)

Fault(
    "gemmlowp-deep-batches",
    "GEMMLowp applies b's offset to the wrong rows of an a with more than three dimensions",
    Where(LOWP, seen="20.08", fixed="24.11"),
    applies=lambda a: a.used_rank > 3,
    remedy=AS_ROWS,
    reproducer=lambda: _batched_a(0, 1),
)

Fault(
    "gemmlowp-f16-output",
    "GEMMLowp refuses an F16 output, or adds the offsets' terms in F16, where they overflow",
    Where(LOWP, seen="24.11 52.3.0", needs=[F16]),
    applies=lambda d: d.data_type is DataType.F16,
    remedy=EXACTLY,
    reproducer=lambda: Problem(
        holding([[101] * 64] * 2, _INT8, 0.5, -100),
        holding([[100] * 19] * 64, _INT8, 0.5),
        None,
        wanted([[1600] * 19] * 2, "F16"),
    ),
    symptom=Symptom.WRONG | Symptom.REFUSED,
)


def _quantize_down() -> Problem:
    stage = halving(_INT8, multiplier=1, shift=1)
    stage.type = QUANTIZE_DOWN
    return staged(
        holding([[-10]], _INT8, 1), holding([[8] * 17], _INT8, 1), wanted([[-40] * 17], _INT8, 1), stage
    )


Fault(
    "gemmlowp-quantize-down",
    "GEMMLowp's fused QUANTIZE_DOWN is right only for unsigned values and one multiplier",
    Where(LOWP, seen=ALL),
    applies=of_product(
        lambda it: (
            it.d.is_quantized
            and it.scaling.stage.type is QUANTIZE_DOWN
            and (is_signed(it.b) or _is_per_channel(it))
        )
    ),
    remedy=EXACTLY,
    reproducer=_quantize_down,
)


def _per_channel_with_offset() -> Problem:
    return staged(
        holding([[10]], _UINT8, 1),
        holding([[8, 9]], _UINT8, 1, -2),
        wanted([[120, 140]], _UINT8, 1),
        halving(multipliers=[2**30] * 2, shifts=[-2] * 2),
    )


def _needs_symmetric_b(product: Product) -> bool:
    return _is_per_channel(product) and (
        not is_signed(product.b) or product.b.quantization.uniform().offset != 0
    )


Fault(
    "gemmlowp-channels-fallback",
    "GEMMLowp's per-channel stage for a changing b or a gain above 1 takes b for signed, with no offset",
    Where(LOWP, seen="20.08", fixed="24.11", needs=[AARCH64]),
    applies=of_product(
        lambda it: _needs_symmetric_b(it) and (it.scaling.boost > 1 or not it.steps.roles.is_baked(it.b))
    ),
    remedy=EXACTLY,
    reproducer=_per_channel_with_offset,
)

Fault(
    "gemmlowp-channels-32-bit",
    "GEMMLowp's per-channel stage takes b for signed, with no offset",
    Where(LOWP, seen="20.08 24.11", needs=[ARMHF]),
    applies=of_product(_needs_symmetric_b),
    remedy=EXACTLY,
    reproducer=_per_channel_with_offset,
)

Fault(
    "gemmlowp-symmetric-b",
    "GEMMLowp takes a QSYMM8 b to a kernel that can neither accumulate nor give floats",
    Where(LOWP, seen="24.11 52.3.0", needs=[AARCH64]),
    applies=of_product(
        lambda it: it.b.data_type is DataType.QSYMM8 and (it.accumulates or it.d.data_type is DataType.F32)
    ),
    remedy=detour(
        "the same bytes are described as QASYMM8_SIGNED",
        lambda it: it.native(b=it.b.view(data_type=DataType.QASYMM8_SIGNED)),
    ),
    reproducer=lambda: (
        Problem(holding([[10]], _INT8, 1), holding([[-2]], "QSYMM8", 1), None, wanted([[-20]]))
        if hasattr(GEMMInfo, "accumulate")
        else lacking()
    ),
    symptom=Symptom.WRONG | Symptom.REFUSED,
)


def _mixes_signs(product: Product) -> bool:
    return not is_signed(product.a) and is_signed(product.b)


def _mixes_badly(product: Product) -> bool:
    """ACL makes a signed itself, or has a mixed kernel, only for some types."""
    b, d = product.b, product.d
    if not _mixes_signs(product):
        return False
    keeps_offset = (
        not d.is_quantized or d.quantization.uniform().offset == product.scaling.stage.gemmlowp_offset
    )
    if b.data_type is DataType.QSYMM8_PER_CHANNEL:
        return not (product.steps.roles.is_baked(b) and keeps_offset)
    return b.data_type is DataType.QSYMM8 or d.data_type is DataType.S32 or not keeps_offset


_MAKE_A_SIGNED = detour("a is made signed first", lambda it: flip_signs(it, a=flipped(it, it.a)))

Fault(
    "gemmlowp-mixed-signs",
    "GEMMLowp of unsigned by signed can give wrong sums, or take the output's offset for the stage's",
    Where(LOWP, seen=ALL),
    applies=of_product(_mixes_badly),
    remedy=_MAKE_A_SIGNED,
    reproducer=lambda: Problem(
        holding([[200]], _UINT8, 1),
        holding([[-2]], "QSYMM8_PER_CHANNEL", 1),
        None,
        wanted([[-400]], "S32"),
        GEMMInfo(False, False, False),
    ),
)

Fault(
    "gemmlowp-signed-b",
    "GEMMLowp reads a QASYMM8_SIGNED b as unsigned if a is",
    Where(LOWP, seen="20.08", fixed="24.11"),
    applies=of_product(lambda it: _mixes_signs(it) and it.b.data_type is DataType.QASYMM8_SIGNED),
    remedy=_MAKE_A_SIGNED,
    reproducer=lambda: staged(
        holding([[10]], _UINT8, 1),
        holding([[-2]], _INT8, 1),
        wanted([[40]], _UINT8, 1, 50),
        halving(offset=50),
    ),
)
