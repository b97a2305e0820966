"""Integer matrix products on the CPU."""

from __future__ import annotations

import itertools

import numpy as np

from ..._engine.operand import Operand
from ..._generated.enums import ActivationFunction, DataType
from ..._generated.options import ActivationLayerInfo, GEMMInfo
from ..._rules._products import batch_axis, batch_shape
from .. import products
from ..detours import convert
from ..matrices import (
    ACTIVATE_AFTERWARDS,
    AS_ROWS,
    EXACTLY,
    LOWP,
    Product,
    detour,
    flip_signs,
    flipped,
    of_product,
)
from ..problem import Problem, holding, wanted
from ..products import QUANTIZE_DOWN, is_signed
from ..record import AARCH64, ALL, ARMHF, F16, Fault, Setup, Symptom, Where
from .gemm_lowp import halving, is_per_channel, staged
from .gemm_shared import lacking

_UINT8, _INT8 = "QASYMM8", "QASYMM8_SIGNED"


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
        product.accumulates or is_per_channel(product) or not (d.is_quantized or d.data_type is DataType.S32)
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
            and (is_signed(it.b) or is_per_channel(it))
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
    return is_per_channel(product) and (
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
