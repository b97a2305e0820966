"""The matrix products on OpenCL."""

from __future__ import annotations

import numpy as np

from ..._generated.enums import ActivationFunction, ConvertPolicy, DataType, RoundingPolicy
from ..._generated.options import ActivationLayerInfo, GEMMInfo
from ..._rules._products import flag, has_3d_flags
from ..matrices import (
    ACTIVATE_AFTERWARDS,
    ADD_AFTERWARDS,
    EXACTLY,
    FULLY_CONNECTED,
    LOWP,
    Product,
    as_rows,
    detour,
    exactly,
    flipped,
    of_product,
    transposed,
)
from ..problem import Problem, holding, wanted
from ..products import is_signed
from ..record import Fault, Setup, Symptom, Where
from .gemm import EYE, A, accumulating, broadcasts, is_row
from .gemm_lowp import COMPLETE_STAGE, halving, staged

_UINT8 = "QASYMM8"


def _on_cl(*families: str) -> Where:
    return Where(*families, seen="24.11", backends="CL")


Fault(
    "gemm-cl-pretranspose",
    "CLGEMM ignores pretranspose_B",
    _on_cl("GEMM"),
    applies=lambda info: flag(info, "pretranspose_B"),
    remedy=detour(
        "a Transpose layer comes first",
        lambda it: it.native(b=transposed(it.steps, it.b), pretranspose_B=False),
    ),
    reproducer=lambda: Problem(
        holding(EYE), holding(A), None, wanted(A.T), 1, 0, GEMMInfo(False, False, True, pretranspose_B=True)
    ),
)

Fault(
    "gemm-cl-accumulate",
    "CLGEMM ignores accumulate",
    _on_cl("GEMM"),
    applies=lambda info: flag(info, "accumulate"),
    remedy=ADD_AFTERWARDS,
    reproducer=lambda: accumulating(1, True),
)

Fault(
    "gemm-cl-retained-weights",
    "CLGEMM with retain_internal_weights sets nothing up, though a new layer has nothing to retain",
    _on_cl("GEMM"),
    applies=lambda info: info.retain_internal_weights(),
    remedy=detour("the flag is cleared", lambda it: it.native(retain_internal_weights=False)),
    reproducer=lambda: Problem(
        holding(A), holding(EYE), None, wanted(A), 1, 0, GEMMInfo(False, False, True, 0, False, True)
    ),
)


def _misreads_c(product: Product) -> bool:
    if product.c is None or not product.steps.argument("beta"):
        return False
    return not is_row(product) if product.info.broadcast_bias() else broadcasts(product)


def _say_what_c_is(product: Product) -> None:
    if is_row(product) or not broadcasts(product):
        product.native(broadcast_bias=is_row(product))
    else:
        ADD_AFTERWARDS.function(product.steps)


Fault(
    "gemm-cl-broadcast-c",
    "CLGEMM takes c for a row if broadcast_bias is set, and otherwise for a whole matrix",
    _on_cl("GEMM"),
    applies=of_product(_misreads_c),
    remedy=detour("the flag follows c's shape, or c is added by a layer of its own", _say_what_c_is),
    reproducer=lambda: Problem(holding(A), holding(EYE), holding([10, 10]), wanted(A + 10), 1, 1),
    symptom=Symptom.WRONG | Symptom.REFUSED,
)


def _as_matrices(product: Product) -> None:
    a, b, c, d, batches = product.a, product.b, product.c, product.d, product.batches
    product.native(
        a=as_rows(a, batches),
        b=as_rows(b, batches),
        c=c if c is None or broadcasts(product) else as_rows(c, batches),
        d=as_rows(d, batches),
        depth_output_gemm3d=0,
        reinterpret_input_as_3d=False,
    )


def _deep_batches() -> Problem:
    a = np.arange(32).reshape(2, 2, 2, 2, 2)
    return Problem(holding(a), holding(EYE), None, wanted(a), 1, 0)


Fault(
    "gemm-cl-batches",
    "CLGEMM and CLGEMMLowp refuse, or lose track of, batches of several dimensions",
    _on_cl("GEMM", LOWP),
    applies=lambda a, info: a.used_rank > 3 or has_3d_flags(info),
    remedy=detour("the same bytes are described as one stack of matrices", _as_matrices),
    reproducer=_deep_batches,
    symptom=Symptom.WRONG | Symptom.REFUSED,
)

Fault(
    "gemm-cl-activation",
    "A product on CL fuses an activation's code, which loses NaN or overflows, and GEMMLowp ignores it",
    _on_cl("GEMM", LOWP, FULLY_CONNECTED, "MatMul"),
    applies=of_product(lambda it: it.activation.enabled() and (it.family == LOWP or not it.a.is_quantized)),
    remedy=ACTIVATE_AFTERWARDS,
    reproducer=lambda: Problem(
        holding(100 * A),
        holding(EYE),
        None,
        wanted(100 * A),
        1,
        0,
        GEMMInfo(False, False, True, activation_info=ActivationLayerInfo(ActivationFunction.SOFT_RELU)),
    ),
)


def _accumulating_sums() -> Problem:
    total = holding([[5]], "S32")
    total.expected = wanted([[11]], "S32").expected
    info = GEMMInfo(False, False, True, accumulate=True)
    return Problem(holding([[2]], _UINT8, 1), holding([[3]], _UINT8, 1), None, total, info)


Fault(
    "gemmlowp-cl-accumulate",
    "CLGEMMLowp ignores accumulate",
    _on_cl(LOWP),
    applies=lambda info: flag(info, "accumulate"),
    remedy=EXACTLY,
    reproducer=_accumulating_sums,
)

Fault(
    "gemmlowp-cl-signed-b",
    "CLGEMMLowp beside an unsigned a refuses a QSYMM8 b, and ignores the offset of a signed one",
    _on_cl(LOWP),
    applies=lambda a, b: not is_signed(a) and b.data_type in (DataType.QASYMM8_SIGNED, DataType.QSYMM8),
    remedy=detour(
        "b is made unsigned first", lambda it: exactly(it, (it.a, flipped(it, it.b))), refuses=True
    ),
    reproducer=lambda: Problem(
        holding([[10]], _UINT8, 1), holding([[-2]], "QASYMM8_SIGNED", 1, 1), None, wanted([[-10]], "S32")
    ),
    symptom=Symptom.WRONG | Symptom.REFUSED,
)


def _lacks_lists(product: Product) -> bool:
    if not product.d.is_quantized:
        return False
    stage = product.scaling.stage
    lists = list(stage.gemmlowp_multipliers), list(stage.gemmlowp_shifts)
    differs = lists != ([stage.gemmlowp_multiplier], [stage.gemmlowp_shift])
    return stage.output_data_type is DataType.UNKNOWN or (differs and not stage.is_quantized_per_channel)


def _scalar_stage() -> Problem:
    stage = halving()
    stage.gemmlowp_multipliers = stage.gemmlowp_shifts = []
    return staged(holding([[10]], _UINT8, 1), holding([[8]], _UINT8, 1), wanted([[40]], _UINT8, 1), stage)


Fault(
    "gemmlowp-cl-stage-lists",
    "CLGEMMLowp reads a stage's one multiplier from gemmlowp_multipliers, even if that is empty",
    _on_cl(LOWP),
    applies=of_product(_lacks_lists),
    remedy=COMPLETE_STAGE,
    reproducer=_scalar_stage,
    symptom=Symptom.WRONG | Symptom.REFUSED,
)


def _per_channel(weight: int) -> Problem:
    b, info = holding([[weight]], "QSYMM8_PER_CHANNEL", 1), GEMMInfo(False, False, False)
    return Problem(holding([[3]], _UINT8, 1), b, None, wanted([[3 * weight]], "S32"), info)


Fault(
    "gemmlowp-cl-stale-b",
    "CLGEMMLowp keeps the first run's per-channel b beside an unsigned a, though it is told that b changes",
    _on_cl(LOWP),
    applies=lambda steps, a, b: is_signed(a) != is_signed(b) and not steps.roles.is_baked(b),
    remedy=detour("each new b gets a new layer", lambda it: it.steps.roles.bakes(it.b)),
    reproducer=lambda: Setup([_per_channel(1), _per_channel(2)]),
)


Fault(
    "gemmlowp-cl-managed-b",
    "CLGEMMLowp converts a changing per-channel b in a manager's memory that it has not acquired",
    _on_cl(LOWP),
    applies=lambda steps, a, b, info: (
        steps.is_managed and is_signed(a) != is_signed(b) and not info.reshape_b_only_on_first_run()
    ),
    remedy=detour("it gets no memory manager", lambda it: it.steps.roles.unmanaged()),
    reproducer=lambda: Setup([_per_channel(2)], managed=True),
)


def _multiply_a_by_zero(product: Product) -> None:
    steps, zeroed = product.steps, product.steps.temporary(product.a)
    policies = ConvertPolicy.SATURATE, RoundingPolicy.TO_ZERO
    steps.layer(
        "PixelWiseMultiplication", product.a, steps.constant(np.zeros(1), product.a), zeroed, 1, *policies
    )
    product.native(a=zeroed, alpha=1.0)


Fault(
    "gemm-cl-zero-alpha",
    "CLGEMM with alpha=0 turns NaN into 0",
    _on_cl("GEMM"),
    applies=lambda alpha: alpha == 0,
    remedy=detour("a is multiplied by 0 instead", _multiply_a_by_zero),
    reproducer=lambda: Problem(holding([[np.nan]]), holding([[1]]), None, wanted([[np.nan]]), 0, 0),
)
