"""Addition, subtraction and multiplication."""

from __future__ import annotations

import math

import numpy as np

from ..._generated.enums import ConvertPolicy, RoundingPolicy
from ..._rules._common import QUANTIZED_8
from ..lanes import in_whole_vectors
from ..term import WRAP
from ._vocabulary import *

U8, S16, S32, QSYMM16 = DataType.U8, DataType.S16, DataType.S32, DataType.QSYMM16
_SUMS, _PRODUCT = ("ArithmeticAddition", "ArithmeticSubtraction"), "PixelWiseMultiplication"


def _broadcasts_rows(input1: Term, input2: Term) -> bool:
    return input1.dim(0) != input2.dim(0)


_ADDABLE = {1: U8, 2: S16, 4: S32}  # by size


def _at_width(tensor: Term, width: int) -> Term:
    """Repeated along dimension 0, for a kernel that broadcasts along the others alone."""
    if tensor.dim(0) == width:
        return tensor
    shape, size = (width, *tensor.shape[1:]), tensor.spec.element_size
    if size not in _ADDABLE:
        # Tile costs as much for a short row as for a long one, so the rows grow in two stages.
        block = math.isqrt(width)
        wide = tensor.layer("Tile", [block]).layer("Tile", [math.ceil(width / block)])
        return wide if wide.dim(0) == width else wide.part(shape, ())
    wide = tensor.blank(shape=shape)
    source, target = (one.typed(_ADDABLE[size]).view(keep_rank=0, dynamic=False) for one in (tensor, wide))
    source.constant(np.zeros(width)).plus(source, target, WRAP)
    return wide


_WIDEN = Detour(
    "the narrow input is repeated first",
    lambda steps, output: steps.native_on(lambda tensor: _at_width(tensor, output.dim(0))),
)


Limit(
    "add-mixed-types",
    "ArithmeticAddition and ArithmeticSubtraction no longer take U8 with an S16 output, and on 20.08 do "
    "not broadcast it",
    on_cpu_and_cl(*_SUMS),
    applies=lambda input1, input2, output: (
        output.data_type is S16 and U8 in (input1.data_type, input2.data_type)
    ),
    remedy=viewing("U8 is cast to S16 first", lambda tensor: tensor.cast(S16)),
    reproducer=lambda: Problem(
        given([1, 200], "U8"), given([100], "S16"), expect([101, 300], "S16"), SATURATE
    ),
    symptom=REFUSED,
)

Limit(
    "add-quantized-precision",
    "An 8-bit sum or difference loses its offset, or wraps, when the output's steps are far finer",
    on_cpu(*_SUMS),
    applies=lambda input1, input2, output: (
        input1.data_type in QUANTIZED_8 and input1.reach + input2.reach > 2**20 * output.scale
    ),
    remedy=IN_F32,
    reproducer=lambda: Problem(
        given([100, 101] * 9, INT8, 1, 100),
        given([0] * 18, INT8, 1),
        expect([0, 1] * 9, INT8, 1e-10, 3),
        SATURATE,
    ),
)


def _add_negated(input1: Term, input2: Term, output: Term, policy: ConvertPolicy) -> None:
    """The lowest value has no negative, so it is taken off in two parts."""
    most, last = input2.maximum(1 - 2**31), input2.minimum(1 - 2**31) + (2**31 - 1)
    input1.plus(-most, policy=policy).plus(-last, output, policy)


Limit(
    "subtract-s32",
    "ArithmeticSubtraction has no kernel for S32",
    before_24_11("ArithmeticSubtraction"),
    applies=lambda output: output.data_type is S32,
    remedy=Detour("the negative is added", _add_negated),
    reproducer=lambda: Problem(
        given([2**30 + 1, -1, 0], "S32"),
        given([2**30, -(2**31), -(2**31)], "S32"),
        expect([1, 2**31 - 1, 2**31 - 1], "S32"),
        SATURATE,
    ),
    symptom=REFUSED,
)


def _subtract_at_full_width(steps: Steps, output: Term) -> None:
    wide = output if output.dim(0) > 1 else output.blank(shape=(2, *output.shape[1:]))
    steps.native_on(lambda tensor: _at_width(tensor, wide.dim(0)), output=wide)
    if wide is not output:
        wide.part(output.shape, ()).store(output)


Defect(
    "subtract-width-one",
    "An integer or quantized ArithmeticSubtraction gets the sign wrong when an input's last axis is 1",
    before_24_11("ArithmeticSubtraction"),
    applies=lambda input1, input2: not input1.is_float and 1 in (input1.dim(0), input2.dim(0)),
    remedy=Detour("the narrow input is repeated first", _subtract_at_full_width),
    reproducer=lambda: Problem(given([9] * 17, "U8"), given([2], "U8"), expect([7] * 17, "U8"), SATURATE),
    source="NEArithmeticSubtractionKernel.cpp: sub_same",
    usual=True,
)

Defect(
    "add-quantized-broadcast",
    "A quantized sum or difference may take the wrong scale for a first input that broadcasts along the "
    "last axis",
    on_cpu(*_SUMS),
    applies=lambda input1, input2: input1.is_quantized and input1.dim(0) < input2.dim(0),
    remedy=_WIDEN,
    reproducer=lambda: Problem(
        given([30], "QSYMM16", 2), given([8] * 16, "QSYMM16", 0.5), expect([64] * 16, "QSYMM16", 1), SATURATE
    ),
    source="add/generic/neon/qsymm16.cpp: add_qsymm16_neon; impl.cpp: add_sub_qasymm8_neon",
)


def _product(
    input1: Data, input2: Data, output: Data, scale: float = 1, policy: ConvertPolicy = SATURATE
) -> Problem:
    return Problem(input1, input2, output, scale, policy, RoundingPolicy.TO_ZERO)


Limit(
    "multiply-broadcast",
    "PixelWiseMultiplication cannot broadcast U8, S16 or QSYMM16 along the last axis",
    on_cpu(_PRODUCT),
    applies=lambda input1, input2: (
        input1.data_type in (U8, S16, QSYMM16) and _broadcasts_rows(input1, input2)
    ),
    remedy=_WIDEN,
    reproducer=lambda: _product(given([1, 2], "S16"), given([3], "S16"), expect([3, 6], "S16")),
    symptom=EITHER,
)

Defect(
    "multiply-complex-broadcast",
    "ComplexPixelWiseMultiplication is wrong when it broadcasts along the last axis",
    on_cpu("ComplexPixelWiseMultiplication"),
    applies=_broadcasts_rows,
    remedy=_WIDEN,
    reproducer=lambda: Problem(given([1 + 2j] * 3), given([3 + 4j]), expect([-5 + 10j] * 3)),
    source="CpuMulKernel.cpp: c_mul_F32_F32_F32_n",
    usual=True,
)


def _multiply_by_prelu(input1: Term, input2: Term, output: Term) -> None:
    """PRelu multiplies what is not above 0."""
    below = input1.minimum(0).combined("PReluLayer", input2)
    below.plus((-input1.maximum(0)).combined("PReluLayer", -input2), output, WRAP)


Limit(
    "multiply-s32",
    "PixelWiseMultiplication has no kernel for S32",
    before_24_11(_PRODUCT),
    applies=lambda input1, scale, policy: input1.data_type is S32 and scale == 1 and policy is not SATURATE,
    remedy=Detour("with WRAP and a scale of 1, it is built from other layers", _multiply_by_prelu),
    reproducer=lambda: _product(
        given([2**24 + 1, -5], "S32"), given([3], "S32"), expect([3 * 2**24 + 3, -15], "S32"), 1, WRAP
    ),
    symptom=REFUSED,
)


def _multiply_to_s16(steps: Steps, output: Term, policy: ConvertPolicy) -> None:
    steps.native(output=(product := output.plain(S16)))
    product.layer("Cast", policy, into=output)


Defect(
    "multiply-u8-rows",
    "PixelWiseMultiplication stores every vector of a U8 product at the start of its row",
    before_24_11(_PRODUCT),
    applies=lambda output: output.data_type is U8 and output.dim(0) >= 32,
    remedy=Detour("the product is made in S16, and cast", _multiply_to_s16),
    reproducer=lambda: _product(given(range(32), "U8"), given([2] * 32, "U8"), expect(range(0, 64, 2), "U8")),
    source="NEPixelWiseMultiplicationKernel.cpp: mul_U8_U8_U8",
    usual=True,
)


Limit(
    "multiply-f16-overflow",
    "An F16 PixelWiseMultiplication holds the product in F16 before it applies the scale, so that must fit",
    with_f16(_PRODUCT),
    on_cl(_PRODUCT),
    applies=lambda output, scale: output.is_f16 and scale != 1,
    remedy=IN_F32,
    reproducer=lambda: _product(
        given([1024] * 17, "F16"), given([1024] * 17, "F16"), expect([4096] * 17, "F16"), 2**-8
    ),
)


def _passes_32_bits(input1: Term, input2: Term, output: Term, scale: float) -> bool:
    return output.is_quantized and input1.reach * input2.reach * scale > 2**30 * output.scale


Limit(
    "multiply-quantized-overflow",
    "A quantized PixelWiseMultiplication rounds through 32 bits, so a product must stay below 2^31 steps",
    on_cpu(_PRODUCT),
    applies=_passes_32_bits,
    remedy=Detour(
        "it runs in F32, or for QSYMM16 as whole vectors",
        lambda steps, output: in_whole_vectors(steps, 16) if output.data_type is QSYMM16 else in_f32(steps),
    ),
    reproducer=lambda: _product(
        given([100] * 17, INT8, 1), given([100] * 17, INT8, 1), expect([1e4] * 17, INT8, 1e-6, 3)
    ),
)


_SME_UNBUILT = Need("SME in the CPU but not in the build", lambda: cpu_has("sme2") and not has_sve_kernels())

Defect(
    "multiply-missing-sme",
    "A signed 8-bit PixelWiseMultiplication picks an SME2 kernel that the build lacks, and crashes",
    Where(_PRODUCT, seen="24.11", fixed="52.3.0", absent="20.08", needs=[_SME_UNBUILT]),
    applies=lambda input1, input2, rounding: (
        input1.data_type is DataType.QASYMM8_SIGNED
        and rounding is RoundingPolicy.TO_ZERO
        and not _broadcasts_rows(input1, input2)
    ),
    remedy=IN_F32,
    reproducer=lambda: _product(given([2], INT8, 1), given([3], INT8, 1), expect([6], INT8, 2)),
    symptom=CRASH,
    source="CpuMulKernel.cpp: configure",
    usual=True,
)
