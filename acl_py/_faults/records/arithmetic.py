"""Addition, subtraction and multiplication."""

from __future__ import annotations

from ..._engine.operand import Operand
from ..._generated.enums import ConvertPolicy, DataType, RoundingPolicy
from ..._rules._common import QUANTIZED_8
from ..._rules.arithmetic import is_one_255th
from ..._values.build import IS_ARMHF
from ..._values.scalars import QuantizationInfo
from ..detours import as_f32, at_width, plain, through_f32
from ..formulas import Term, in_steps, reach
from ..lanes import alike, has_tail, in_whole_vectors
from ..planner import Steps
from ..problem import Data, Problem, holding, wanted
from ..record import ALL, F16, Detour, Fault, Need, Symptom, Where, cpu_has, has_sve_kernels

U8, S16, S32, QSYMM16 = DataType.U8, DataType.S16, DataType.S32, DataType.QSYMM16
SATURATE = ConvertPolicy.SATURATE
_SUMS, _PRODUCT = ("ArithmeticAddition", "ArithmeticSubtraction"), "PixelWiseMultiplication"
_INT8 = "QASYMM8_SIGNED"


def _product(input1: Data, input2: Data, output: Data) -> Problem:
    return Problem(input1, input2, output, 1.0, SATURATE, RoundingPolicy.TO_ZERO)


def _broadcasts_rows(input1: Operand, input2: Operand) -> bool:
    return input1.dim(0) != input2.dim(0)


def _widen(steps: Steps, input1: Operand, input2: Operand, output: Operand) -> None:
    steps.native(input1=at_width(steps, input1, output.dim(0)), input2=at_width(steps, input2, output.dim(0)))


def _in_f32(steps: Steps, input1: Operand, input2: Operand, output: Operand) -> None:
    with through_f32(steps, output) as result:
        steps.native(input1=as_f32(steps, input1), input2=as_f32(steps, input2), output=result)


def _in_whole_vectors(steps: Steps, input1: Operand, input2: Operand, output: Operand) -> None:
    in_whole_vectors(steps, input1=input1, input2=input2, output=output)


_WIDEN = Detour("the narrow input is repeated first", _widen)
PAIR_IN_F32 = Detour("it runs in F32", _in_f32)
PAIR_IN_WHOLE_VECTORS = Detour("it runs as whole vectors", _in_whole_vectors)


def _as_s16(steps: Steps, operand: Operand) -> Operand:
    if operand.data_type is S16:
        return operand
    steps.layer("Cast", operand, wide := plain(steps, operand, S16), SATURATE)
    return wide


def _mixes_types(input1: Operand, input2: Operand, output: Operand) -> bool:
    return output.data_type is S16 and U8 in (input1.data_type, input2.data_type)


_BOTH_AS_S16 = Detour(
    "U8 is cast to S16 first",
    lambda steps, input1, input2: steps.native(input1=_as_s16(steps, input1), input2=_as_s16(steps, input2)),
)

Fault(
    "add-mixed-broadcast",
    "ArithmeticAddition and ArithmeticSubtraction cannot broadcast along the last axis from U8 to S16",
    Where(*_SUMS, seen=ALL),
    applies=lambda input1, input2, output: (
        _mixes_types(input1, input2, output) and _broadcasts_rows(input1, input2)
    ),
    remedy=_BOTH_AS_S16,
    reproducer=lambda: Problem(holding([1, 2], "U8"), holding([9], "S16"), wanted([10, 11], "S16"), SATURATE),
    symptom=Symptom.REFUSED,
)

Fault(
    "add-mixed-types",
    "ArithmeticAddition and ArithmeticSubtraction have lost their kernels from U8 to S16",
    Where(*_SUMS, seen="24.11 52.3.0", absent="20.08", backends="NE CL"),
    applies=_mixes_types,
    remedy=_BOTH_AS_S16,
    reproducer=lambda: Problem(holding([200], "U8"), holding([100], "S16"), wanted([300], "S16"), SATURATE),
    symptom=Symptom.REFUSED,
)

Fault(
    "add-quantized-precision",
    "An 8-bit sum or difference loses its offset, or wraps, when the output's steps are far finer",
    Where(*_SUMS, seen=ALL),
    applies=lambda input1, input2, output: (
        input1.data_type in QUANTIZED_8 and in_steps(reach(input1) + reach(input2), output) > 2**20
    ),
    remedy=PAIR_IN_F32,
    reproducer=lambda: Problem(
        holding([100, 101] * 9, _INT8, 1, 100),
        holding([0] * 18, _INT8, 1),
        wanted([3, 127] * 9, _INT8, 1e-10, 3),
        SATURATE,
    ),
)


def _add_negated(
    steps: Steps, input1: Operand, input2: Operand, output: Operand, policy: ConvertPolicy
) -> None:
    """The lowest value has no negative, so it is taken off in two parts."""
    second = Term(steps, input2)
    most, last = second.layer("ElementwiseMax", 1 - 2**31), second.layer("ElementwiseMin", 1 - 2**31)
    total = steps.temporary(output)
    steps.layer("ArithmeticAddition", input1, most.layer("NegLayer").operand, total, policy)
    steps.layer("ArithmeticAddition", total, (last + (2**31 - 1)).layer("NegLayer").operand, output, policy)


Fault(
    "subtract-s32",
    "ArithmeticSubtraction has no kernel for S32",
    Where("ArithmeticSubtraction", seen="20.08", fixed="24.11"),
    applies=lambda output: output.data_type is S32,
    remedy=Detour("the negative is added", _add_negated),
    reproducer=lambda: Problem(
        holding([2**30 + 1, -1, 0], "S32"),
        holding([2**30, -(2**31), -(2**31)], "S32"),
        wanted([1, 2**31 - 1, 2**31 - 1], "S32"),
        SATURATE,
    ),
    symptom=Symptom.REFUSED,
)


def _subtract_at_full_width(steps: Steps, input1: Operand, input2: Operand, output: Operand) -> None:
    width = max(output.dim(0), 2)
    wide = output if output.dim(0) > 1 else steps.temporary(output, shape=(2, *output.shape[1:]))
    steps.native(input1=at_width(steps, input1, width), input2=at_width(steps, input2, width), output=wide)
    if wide is not output:
        steps.layer("Copy", wide.part(output.shape, (0,) * output.rank), output)


Fault(
    "subtract-width-one",
    "An integer or quantized ArithmeticSubtraction gets the sign wrong when an input's last axis is 1",
    Where("ArithmeticSubtraction", seen="20.08", fixed="24.11"),
    applies=lambda input1, input2: (
        input1.data_type not in (DataType.F32, DataType.F16) and 1 in (input1.dim(0), input2.dim(0))
    ),
    remedy=Detour("the narrow input is repeated first", _subtract_at_full_width),
    reproducer=lambda: Problem(holding([9] * 17, "U8"), holding([2], "U8"), wanted([7] * 17, "U8"), SATURATE),
)

Fault(
    "add-quantized-broadcast",
    "A quantized sum or difference swaps its scales, or rounds otherwise, if it broadcasts the last axis",
    Where(*_SUMS, seen=ALL),
    applies=lambda input1, input2: input1.is_quantized and _broadcasts_rows(input1, input2),
    remedy=_WIDEN,
    reproducer=lambda: Problem(
        holding([30], "QSYMM16", 2),
        holding([8] * 16, "QSYMM16", 0.5),
        wanted([64] * 16, "QSYMM16", 1),
        SATURATE,
    ),
)

Fault(
    "multiply-broadcast",
    "PixelWiseMultiplication cannot broadcast U8, S16 or QSYMM16 along the last axis",
    Where(_PRODUCT, seen=ALL),
    applies=lambda input1, input2: (
        input1.data_type in (U8, S16, QSYMM16) and _broadcasts_rows(input1, input2)
    ),
    remedy=_WIDEN,
    reproducer=lambda: _product(holding([1, 2], "S16"), holding([3], "S16"), wanted([3, 6], "S16")),
    symptom=Symptom.REFUSED | Symptom.WRONG,
)

Fault(
    "multiply-complex-broadcast",
    "ComplexPixelWiseMultiplication is wrong when it broadcasts along the last axis",
    Where("ComplexPixelWiseMultiplication", seen=ALL),
    applies=_broadcasts_rows,
    remedy=_WIDEN,
    reproducer=lambda: Problem(holding([1 + 2j] * 3), holding([3 + 4j]), wanted([-5 + 10j] * 3)),
)


def _as_qsymm16(
    steps: Steps, input1: Operand, input2: Operand, output: Operand, policy: ConvertPolicy
) -> None:
    """That kernel rounds to the nearest, but cannot wrap, and on 32 bits it truncates."""
    if policy is not SATURATE:
        steps.refuse("the policy must be SATURATE for S16 at that scale")
    if IS_ARMHF:
        steps.refuse("a 32-bit ACL has no remedy, so use a scale of 1/2^n")
    first, second, result = (
        _as_s16(steps, one).view(data_type=QSYMM16, quantization=QuantizationInfo(1))
        for one in (input1, input2, output)
    )
    steps.native(input1=first, input2=second, output=result)


Fault(
    "multiply-s16-by-255",
    "PixelWiseMultiplication rounds a negative S16 product the wrong way at a scale of 1/255",
    Where(_PRODUCT, seen=ALL),
    applies=lambda input1, input2, scale: is_one_255th(scale) and S16 in (input1.data_type, input2.data_type),
    remedy=Detour("the values are multiplied as QSYMM16; WRAP is refused", _as_qsymm16, refuses=True),
    reproducer=lambda: Problem(
        holding([-255], "S16"),
        holding([3], "S16"),
        wanted([-3], "S16"),
        1 / 255,
        SATURATE,
        RoundingPolicy.TO_NEAREST_UP,
    ),
)


def _multiply_by_prelu(steps: Steps, input1: Operand, input2: Operand, output: Operand) -> None:
    """PRelu multiplies what is not above 0."""
    a, b = Term(steps, input1), Term(steps, input2)
    below = a.layer("ElementwiseMin", 0).layer("PReluLayer", b)
    above = a.layer("ElementwiseMax", 0).layer("NegLayer").layer("PReluLayer", b.layer("NegLayer"))
    steps.layer("ArithmeticAddition", below.operand, above.operand, output, ConvertPolicy.WRAP)


Fault(
    "multiply-s32",
    "PixelWiseMultiplication has no kernel for S32",
    Where(_PRODUCT, seen="20.08", fixed="24.11"),
    applies=lambda input1, scale, policy: input1.data_type is S32 and scale == 1 and policy is not SATURATE,
    remedy=Detour("with WRAP and a scale of 1, it is built from other layers", _multiply_by_prelu),
    reproducer=lambda: Problem(
        holding([2**24 + 1, -5], "S32"),
        holding([3], "S32"),
        wanted([3 * 2**24 + 3, -15], "S32"),
        1.0,
        ConvertPolicy.WRAP,
        RoundingPolicy.TO_ZERO,
    ),
    symptom=Symptom.REFUSED,
)


def _multiply_to_s16(steps: Steps, output: Operand, policy: ConvertPolicy) -> None:
    steps.native(output=(product := plain(steps, output, S16)))
    steps.layer("Cast", product, output, policy)


Fault(
    "multiply-u8-rows",
    "PixelWiseMultiplication stores every vector of a U8 product at the start of its row",
    Where(_PRODUCT, seen="20.08", fixed="24.11"),
    applies=lambda output: output.data_type is U8 and output.dim(0) >= 32,
    remedy=Detour("the product is made in S16, and cast", _multiply_to_s16),
    reproducer=lambda: _product(
        holding(range(32), "U8"), holding([2] * 32, "U8"), wanted(range(0, 64, 2), "U8")
    ),
)


def scales_f16(output: Operand, scale: float) -> bool:
    return output.data_type is DataType.F16 and scale != 1


def large_f16_product() -> Problem:
    return Problem(
        *[holding([1024] * 17, "F16")] * 2,
        wanted([4096] * 17, "F16"),
        2**-8,
        SATURATE,
        RoundingPolicy.TO_ZERO,
    )


Fault(
    "multiply-f16-overflow",
    "An F16 PixelWiseMultiplication overflows before it applies the scale",
    Where(_PRODUCT, seen="24.11 52.3.0", needs=[F16]),
    applies=scales_f16,
    remedy=PAIR_IN_F32,
    reproducer=large_f16_product,
)

Fault(
    "multiply-quantized-overflow",
    "An 8-bit PixelWiseMultiplication wraps a product beyond 2^31 steps",
    Where(_PRODUCT, seen=ALL),
    applies=lambda input1, input2, output, scale: (
        input1.data_type in QUANTIZED_8 and in_steps(reach(input1) * reach(input2) * scale, output) > 2**30
    ),
    remedy=PAIR_IN_F32,
    reproducer=lambda: _product(
        holding([100] * 17, _INT8, 1), holding([100] * 17, _INT8, 1), wanted([127] * 17, _INT8, 1e-6, 3)
    ),
)


_SME_UNBUILT = Need("SME in the CPU but not in the build", lambda: cpu_has("sme2") and not has_sve_kernels())

Fault(
    "multiply-missing-sme",
    "A signed 8-bit PixelWiseMultiplication picks an SME2 kernel that the build lacks, and crashes",
    Where(_PRODUCT, seen="24.11", fixed="52.3.0", absent="20.08", needs=[_SME_UNBUILT]),
    applies=lambda input1, input2, rounding: (
        input1.data_type is DataType.QASYMM8_SIGNED
        and rounding is RoundingPolicy.TO_ZERO
        and not _broadcasts_rows(input1, input2)
    ),
    remedy=PAIR_IN_F32,
    reproducer=lambda: _product(holding([2], _INT8, 1), holding([3], _INT8, 1), wanted([3], _INT8, 2)),
)


def _computes_in_floats(steps: Steps, input1: Operand, input2: Operand, output: Operand) -> bool:
    """Where the scales allow, a 64-bit ACL takes a fixed-point kernel, whose tail is like its vectors."""
    if not output.is_quantized:
        return False
    if output.data_type is QSYMM16 or IS_ARMHF:
        return True
    first, second, result = (one.quantization.uniform() for one in (input1, input2, output))
    if steps.family == _PRODUCT:
        factor = in_steps(first.scale * second.scale * steps.argument("scale"), output)
        return bool(factor * 2**16 + result.offset > 8190)
    return in_steps(max(first.scale, second.scale), output) > 14.99


def _tie(kind: str) -> Problem:
    return Problem(
        holding([2] * 17, kind, 1), holding([3] * 17, kind, 1), alike(wanted([2] * 17, kind, 2)), SATURATE
    )


Fault(
    "arithmetic-tail-rounding-any-scale",
    "An 8-bit sum or product rounds the end of a row in another way, whatever its scales",
    Where(*_SUMS, _PRODUCT, seen="20.08", fixed="24.11"),
    applies=lambda output: output.data_type in QUANTIZED_8 and has_tail(output),
    remedy=PAIR_IN_WHOLE_VECTORS,
    reproducer=lambda: _tie("QASYMM8"),
)

Fault(
    "arithmetic-tail-rounding",
    "A quantized sum or product rounds the end of a row, or of a thread's share, in another way",
    Where(*_SUMS, _PRODUCT, seen=ALL),
    applies=lambda steps, input1, input2, output: (
        _computes_in_floats(steps, input1, input2, output)
        and (has_tail(output) or input1.count == input2.count)
    ),
    remedy=PAIR_IN_WHOLE_VECTORS,
    reproducer=lambda: _tie("QSYMM16"),
)
