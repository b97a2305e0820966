"""The matrix products on OpenCL."""

from __future__ import annotations

import numpy as np

from ..._generated.options import GEMMInfo
from ..._rules._products import flag, has_3d_flags
from ..matrices import ADD_AFTERWARDS, EXACTLY, FULLY_CONNECTED, LOWP, Product, exactly, flipped
from ._vocabulary import *
from .gemm import accumulating, broadcasts, is_row
from .gemm_lowp import COMPLETE_STAGE, halving, staged
from .gemm_shared import EYE, A, gemm

Limit(
    "gemm-cl-pretranspose",
    "CLGEMM has no pretranspose_B, and ignores the flag",
    on_cl("GEMM"),
    applies=lambda info: flag(info, "pretranspose_B"),
    remedy=Detour(
        "a Transpose layer comes first", lambda steps, b: steps.native(b=b.transposed(), pretranspose_B=False)
    ),
    reproducer=lambda: Problem(
        given(EYE), given(A), None, expect(A.T), 1, 0, changed(GEMMInfo(), pretranspose_B=True)
    ),
)

Limit(
    "gemm-cl-accumulate",
    "CLGEMM has no accumulate, and ignores the flag",
    on_cl("GEMM"),
    applies=lambda info: flag(info, "accumulate"),
    remedy=ADD_AFTERWARDS,
    reproducer=lambda: accumulating(1, True),
)


def _misreads_c(product: Product) -> object:
    return product.beta and (not is_row(product) if product.info.broadcast_bias() else broadcasts(product))


def _say_what_c_is(product: Product) -> None:
    if is_row(product) or not broadcasts(product):
        product.native(broadcast_bias=is_row(product))
    else:
        product.steps.follow(ADD_AFTERWARDS)


Limit(
    "gemm-cl-broadcast-c",
    "CLGEMM needs broadcast_bias to say whether c is a row or a whole matrix",
    on_cl("GEMM"),
    applies=_misreads_c,
    remedy=Detour("the flag follows c's shape, or c is added by a layer of its own", _say_what_c_is),
    reproducer=lambda: gemm(A, EYE, [10, 10], 1, 1),
    symptom=EITHER,
)


Limit(
    "gemm-cl-batches",
    "CLGEMM and CLGEMMLowp take at most four dimensions, and follow a batch of several only in some forms",
    on_cl("GEMM", LOWP),
    applies=lambda a, info: a.used_rank > 3 or has_3d_flags(info),
    remedy=Detour(
        "the same bytes are described as one stack of matrices",
        lambda product: product.as_matrices(product.batches),
    ),
    reproducer=lambda: gemm(numbered(2, 2, 2, 2, 2), EYE),
    symptom=EITHER,
)

Defect(
    "gemm-cl-activation",
    "In a product on CL a fused SOFT_RELU overflows, and GEMMLowp has no fused activation",
    on_cl("GEMM", LOWP, FULLY_CONNECTED, "MatMul"),
    applies=lambda product: (
        product.activation.enabled() and (product.family == LOWP or not product.a.is_quantized)
    ),
    remedy=ACTIVATE_AFTERWARDS,
    reproducer=lambda: gemm(100 * A, EYE, activation_info=fused("SOFT_RELU")),
    source="activation_float_helpers.h: srelu_op",
)


def _accumulating_sums() -> Problem:
    total = expect([[11]], "S32", values=np.array([[5]], np.int32))
    return Problem(
        given([[2]], UINT8, 1), given([[3]], UINT8, 1), None, total, changed(GEMMInfo(), accumulate=True)
    )


Limit(
    "gemmlowp-cl-accumulate",
    "CLGEMMLowp has no accumulate, and ignores the flag",
    on_cl(LOWP),
    applies=lambda info: flag(info, "accumulate"),
    remedy=EXACTLY,
    reproducer=_accumulating_sums,
)

Limit(
    "gemmlowp-cl-signed-b",
    "CLGEMMLowp refuses a QSYMM8 or QASYMM8_SIGNED b beside an unsigned a",
    on_cl(LOWP),
    applies=lambda a, b: not a.is_signed and b.data_type in (DataType.QASYMM8_SIGNED, DataType.QSYMM8),
    remedy=Detour(
        "b is made unsigned first",
        lambda product: exactly(product, product.a, flipped(product, product.b)),
        refuses=True,
    ),
    reproducer=lambda: Problem(
        given([[10]], UINT8, 1), given([[-2]], INT8, 1, 1), None, expect([[-10]], "S32")
    ),
    symptom=EITHER,
)


def _lacks_lists(product: Product) -> bool:
    if not product.d.is_quantized:
        return False
    stage = product.scaling.stage
    lists = list(stage.gemmlowp_multipliers), list(stage.gemmlowp_shifts)
    differs = lists != ([stage.gemmlowp_multiplier], [stage.gemmlowp_shift])
    return stage.output_data_type is DataType.UNKNOWN or (differs and not stage.is_quantized_per_channel)


Limit(
    "gemmlowp-cl-stage-lists",
    "CLGEMMLowp needs a stage's one multiplier and shift in gemmlowp_multipliers and gemmlowp_shifts too",
    on_cl(LOWP),
    applies=_lacks_lists,
    remedy=COMPLETE_STAGE,
    reproducer=lambda: staged(
        10, [8], [40], UINT8, changed(halving(), gemmlowp_multipliers=[], gemmlowp_shifts=[])
    ),
    symptom=EITHER,
)


def _per_channel(weight: int) -> Problem:
    b, info = given([[weight]], "QSYMM8_PER_CHANNEL", 1), GEMMInfo(False, False, False)
    return Problem(given([[3]], UINT8, 1), b, None, expect([[3 * weight]], "S32"), info)


Defect(
    "gemmlowp-cl-stale-b",
    "CLGEMMLowp keeps the first run's per-channel b beside an unsigned a, though it is told that b changes",
    on_cl(LOWP),
    applies=lambda steps, a, b: a.is_signed != b.is_signed and not steps.roles.is_baked(b),
    remedy=Detour("each new b gets a new layer", lambda product: product.steps.roles.bakes(product.b)),
    reproducer=lambda: Setup([_per_channel(1), _per_channel(2)]),
    source="ClGemmLowpMatrixMultiplyCore.cpp: prepare",
)


Defect(
    "gemmlowp-cl-managed-b",
    "CLGEMMLowp converts a changing per-channel b in a manager's memory that it has not acquired",
    on_cl(LOWP),
    applies=lambda steps, a, b, info: (
        steps.is_managed and a.is_signed != b.is_signed and not info.reshape_b_only_on_first_run()
    ),
    remedy=UNMANAGED,
    reproducer=lambda: Setup([_per_channel(2)], managed=True),
    symptom=CRASH,
    source="CLGEMMLowpMatrixMultiplyCore.cpp: run",
)

Limit(
    "gemm-cl-zero-alpha",
    "CLGEMM with alpha=0 turns NaN into 0",
    on_cl("GEMM"),
    applies=lambda alpha: alpha == 0,
    remedy=Detour("a is multiplied by 0 instead", lambda steps, a: steps.native(a=a * 0, alpha=1.0)),
    reproducer=lambda: gemm([[np.nan]], [[1]], alpha=0),
)
