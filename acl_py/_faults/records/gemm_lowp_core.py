"""Integer matrix products on the CPU."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from ..._generated.options import GEMMInfo
from ..._rules._moving import with_trailing_ones
from ..._rules._products import batch_axis, batch_shape, is_clamp
from ..matrices import AS_ROWS, EXACTLY, LOWP, REREAD_B, Product, flip_signs, flipped
from ..products import QUANTIZE_DOWN, cuttable, stored_bounds
from ._vocabulary import *
from .gemm_lowp import bounded_stage, bounds_of, halving, is_per_channel, staged


def _scaled_by(b: int) -> Problem:
    return Problem(given([[1], [2]], UINT8, 1), given([[b]], UINT8, 1), None, expect([[b], [2 * b]], "S32"))


Limit(
    "gemmlowp-stale-b",
    "GEMMLowp prepares b and the bias once, unless it is told that b changes",
    on_cpu(LOWP),
    applies=lambda steps, b: steps.roles.is_baked(b) and steps.changes(b),
    remedy=REREAD_B,
    reproducer=lambda: Setup([_scaled_by(1), _scaled_by(2)]),
)


def _clamp_in_stage(steps: Steps, product: Product, d: Term) -> None:
    if d.is_quantized and is_clamp(product.activation):
        stage = bounded_stage(steps)
        low, high = np.clip(bounds_of(stage), *stored_bounds(d, product.activation)).tolist()
        if low < high:  # to some stages, equal bounds mean none
            stage = changed(stage, gemmlowp_min_bound=low, gemmlowp_max_bound=high)
            return steps.native(gemmlowp_output_stage=stage, **fusing(steps))
    steps.follow(ACTIVATE_AFTERWARDS)


Defect(
    "gemmlowp-activation",
    "GEMMLowp ignores a fused RELU, or applies it before the offsets",
    on_cpu(LOWP, needs=[AARCH64]),
    applies=lambda product: product.activation.enabled(),
    remedy=Detour(
        "it narrows the output stage's bounds, or is a layer of its own", _clamp_in_stage, turn=Turn.FIRST
    ),
    reproducer=lambda: staged(-10, [8], [0], INT8, halving(INT8), activation_info=fused("RELU")),
    source="CpuGemmLowpMatrixMultiplyCore.cpp: configure",
    usual=True,
)


def _one_matrix_at_a_time(product: Product, a: Term, b: Term, d: Term) -> None:
    axis, a, b = batch_axis(a, b), cuttable(a), cuttable(b)
    result = cuttable(d) if product.accumulates else d.blank()

    def matrix(tensor: Term, axis: int, index: tuple[int, ...]) -> Term:
        return tensor.part(with_trailing_ones(tensor.shape[:axis], tensor.rank), (*[0] * axis, *index))

    for index in itertools.product(*map(range, batch_shape(b))):
        product.native(a=matrix(a, axis, index), b=matrix(b, 2, index), d=matrix(result, axis, index))
    if result is not d:
        result.store(d)


def _misplaces_batches(product: Product) -> bool:
    """Only the plain kernel follows them, which a changing b selects, and it has none of the extras."""
    a, b, d = product.a, product.b, product.d
    if product.batches == 1:
        return False
    extras = (
        product.accumulates or is_per_channel(product) or not (d.is_quantized or d.data_type is DataType.S32)
    )
    return product.keeps_b or a.used_rank > 3 or a.data_type is not b.data_type or extras


def _four_products(constant: bool, *batches: int) -> Problem:
    a = np.arange(4).reshape(*batches, 1, 1)
    factors = given(a, UINT8, 1, 1), given(a * a, UINT8, 1, 1)
    return Problem(*factors, None, expect((a + 1) * (a * a + 1), "S32"), GEMMInfo(False, False, constant))


_ONE_AT_A_TIME = Detour("each matrix of b gets a product of its own", _one_matrix_at_a_time)

Limit(
    "gemmlowp-batched-b",
    "GEMMLowp follows a batch in b only if b is changing and of a's type",
    on_cpu(LOWP),
    applies=_misplaces_batches,
    remedy=_ONE_AT_A_TIME,
    reproducer=lambda: _four_products(True, 2, 2),
    symptom=EITHER,
)

Limit(
    "gemmlowp-batched-offsets",
    "GEMMLowp does not promise a batched b, and applies a's offset to its first matrix alone",
    before_24_11(LOWP),
    applies=lambda product: product.batches > 1,
    remedy=_ONE_AT_A_TIME,
    reproducer=lambda: _four_products(False, 4),
)


def _batched_a(a_offset: int, b_offset: int) -> Problem:
    a = np.arange(8).reshape(2, 2, 2, 1)
    sums = expect((a + a_offset) * (2 + b_offset), "S32")
    return Problem(given(a, UINT8, 1, a_offset), given([[2]], UINT8, 1, b_offset), None, sums)


Defect(
    "gemmlowp-batched-a",
    "GEMMLowp with no output stage reads past the sums of b's columns when a alone has a batch",
    since_24_11(LOWP),
    applies=lambda product: (
        product.batches == 1 and product.a.used_rank > (4 if product.d.is_quantized else 2)
    ),
    remedy=AS_ROWS,
    reproducer=lambda: _batched_a(1, 0),
    symptom=CRASH,
    source="CpuGemmLowpOffsetContributionKernel.cpp: run_offset_contribution",
    usual=True,
)

Limit(
    "gemmlowp-deep-batches",
    "GEMMLowp does not promise an a of more than three dimensions, and applies b's offset to the wrong "
    "rows of one",
    before_24_11(LOWP),
    applies=lambda a, b: a.used_rank > 3 and b.used_rank < 3,
    remedy=AS_ROWS,
    reproducer=lambda: _batched_a(0, 1),
)

Limit(
    "gemmlowp-f16-output",
    "GEMMLowp has no F16 output in 24.11; later it adds the offsets' terms in F16, where they must fit",
    with_f16(LOWP),
    applies=lambda d: d.is_f16,
    remedy=EXACTLY,
    reproducer=lambda: Problem(
        given([[101] * 64] * 2, INT8, 0.5, -100),
        given([[100] * 19] * 64, INT8, 0.5),
        None,
        expect([[1600] * 19] * 2, "F16"),
    ),
    symptom=EITHER,
)


Defect(
    "gemmlowp-quantize-down",
    "GEMMLowp's fused QUANTIZE_DOWN is right only for unsigned values and one multiplier",
    on_cpu(LOWP),
    applies=lambda product: (
        product.d.is_quantized
        and product.scaling.stage.type is QUANTIZE_DOWN
        and (product.b.is_signed or is_per_channel(product))
    ),
    remedy=EXACTLY,
    reproducer=lambda: staged(
        -10, [8] * 17, [-40] * 17, INT8, changed(halving(INT8, multiplier=1, shift=1), type=QUANTIZE_DOWN)
    ),
    source="CpuGemmLowpOffsetContributionOutputStageKernel.cpp: finalize_quantization_floating_point",
)


def _ten_times(b: Data, d: Data, **fields: Any) -> Problem:
    return Problem(
        given([[10]], UINT8, 1), b, None, d, changed(GEMMInfo(), gemmlowp_output_stage=halving(**fields))
    )


Limit(
    "gemmlowp-channels",
    "GEMMLowp's per-channel stage is for a symmetric, signed b, and some kernels take any b for one",
    before_24_11(LOWP, needs=[AARCH64]),
    on_armhf(LOWP),
    applies=lambda product, b: is_per_channel(product) and (b.offset or not b.is_signed),
    remedy=EXACTLY,
    reproducer=lambda: _ten_times(
        given([[8, 9]], UINT8, 1, -2),
        expect([[120, 140]], UINT8, 1),
        multipliers=[2**30] * 2,
        shifts=[-2] * 2,
    ),
)

Limit(
    "gemmlowp-symmetric-b",
    "With a QSYMM8 b, GEMMLowp can neither accumulate nor give floats",
    Where(LOWP, seen="24.11 52.3.0", needs=[AARCH64]),
    applies=lambda product: (
        product.b.data_type is DataType.QSYMM8 and (product.accumulates or product.d.is_f32)
    ),
    remedy=retyping(DataType.QASYMM8_SIGNED, "b"),
    reproducer=lambda: (
        newer(GEMMInfo, "accumulate")
        and Problem(given([[10]], INT8, 1), given([[-2]], "QSYMM8", 1), None, expect([[-20]]))
    ),
    symptom=EITHER,
)


def _mixes_signs(product: Product) -> bool:
    return not product.a.is_signed and product.b.is_signed


def _mixes_badly(product: Product) -> bool:
    """ACL makes a signed itself, or has a mixed kernel, only for some types."""
    b, d = product.b, product.d
    if not _mixes_signs(product):
        return False
    keeps_offset = not d.is_quantized or d.offset == product.scaling.stage.gemmlowp_offset
    if b.data_type is DataType.QSYMM8_PER_CHANNEL:
        return not (product.keeps_b and keeps_offset)
    return b.data_type is DataType.QSYMM8 or d.data_type is DataType.S32 or not keeps_offset


_MAKE_A_SIGNED = Detour(
    "a is made signed first", lambda product: flip_signs(product, a=flipped(product, product.a))
)

Defect(
    "gemmlowp-mixed-signs",
    "GEMMLowp of unsigned by signed can give wrong sums, or take the output's offset for the stage's",
    on_cpu(LOWP),
    applies=_mixes_badly,
    remedy=_MAKE_A_SIGNED,
    reproducer=lambda: Problem(
        given([[200]], UINT8, 1),
        given([[-2]], "QSYMM8_PER_CHANNEL", 1),
        None,
        expect([[-400]], "S32"),
        GEMMInfo(False, False, False),
    ),
    source="CpuGemmLowpMatrixMultiplyCore.cpp: configure",
    after="gemmlowp-quantize-down",
)

Limit(
    "gemmlowp-signed-b",
    "GEMMLowp has no product of QASYMM8 by QASYMM8_SIGNED, and reads such a b as unsigned",
    before_24_11(LOWP),
    applies=lambda product: _mixes_signs(product) and product.b.data_type is DataType.QASYMM8_SIGNED,
    remedy=_MAKE_A_SIGNED,
    reproducer=lambda: _ten_times(given([[-2]], INT8, 1), expect([[-10]], UINT8, 1, 50), offset=50),
    after="gemmlowp-quantize-down",
)
