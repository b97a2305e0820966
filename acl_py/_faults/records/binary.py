"""The other element-wise layers on two tensors, and AddMulAdd."""

from __future__ import annotations

import itertools
import math

import numpy as np

from ..._engine.operand import Operand
from ..._generated.enums import ConvertPolicy, DataType
from ..._generated.options import ActivationLayerInfo
from ..._rules._common import QUANTIZED_8
from ..._values.data_types import FLOATS, LARGEST_F32
from ..._values.dimensions import MAX_RANK
from ..._values.scalars import QuantizationInfo
from .. import formulas
from ..detours import as_f32, convert, plain
from ..formulas import Term, in_steps, reach
from ..lanes import NEON, alike, has_tail, in_whole_vectors, lanes_of, unless_within
from ..planner import Steps
from ..problem import Data, Problem, holding, wanted
from ..record import AARCH64, ALL, ARMHF, SVE, Detour, Fault, Setup, Symptom, Where
from .activation import is_one_of
from .arithmetic import PAIR_IN_F32, PAIR_IN_WHOLE_VECTORS

EXTREMES = ("ElementwiseMax", "ElementwiseMin")
_QUANTIZABLE = (*EXTREMES, "ElementwiseSquaredDiff", "PReluLayer")
_INT8 = "QASYMM8_SIGNED"
_INTEGER_DIVISION = Where(
    "ElementwiseDivision", "ArithmeticDivision", seen="24.11 52.3.0", absent="20.08", backends="NE CL"
)


def _only_picks(steps: Steps, input1: Operand, input2: Operand, output: Operand) -> bool:
    return steps.family in EXTREMES and input1.quantization == input2.quantization == output.quantization


def _on_stored_values(steps: Steps, input1: Operand, input2: Operand, output: Operand) -> None:
    kind = DataType.QASYMM8 if input1.data_type is DataType.U8 else input1.data_type
    first, second, result = (
        one.view(data_type=kind, quantization=QuantizationInfo(1)) for one in (input1, input2, output)
    )
    steps.native(input1=first, input2=second, output=result)


Fault(
    "extreme-u8",
    "ElementwiseMax and ElementwiseMin have no kernel for U8",
    Where(*EXTREMES, seen=ALL),
    applies=lambda input1: input1.data_type is DataType.U8,
    remedy=Detour("the same bytes are taken as QASYMM8", _on_stored_values),
    reproducer=lambda: Problem(holding([1, 200], "U8"), holding([7], "U8"), wanted([7, 200], "U8")),
    symptom=Symptom.REFUSED,
)


def _mend_signed(steps: Steps, input1: Operand, input2: Operand, output: Operand) -> None:
    mend = _on_stored_values if _only_picks(steps, input1, input2, output) else PAIR_IN_F32.function
    mend(steps, input1, input2, output)


_MEND_SIGNED = Detour("it runs in F32, or picks among the stored values if it can", _mend_signed)

Fault(
    "binary-signed-rounding",
    "A QASYMM8_SIGNED Max, Min, SquaredDiff or PRelu rounds by the sign that it has before its offset",
    Where(*_QUANTIZABLE, seen="24.11 52.3.0", absent="20.08"),
    applies=lambda output: (
        output.data_type is DataType.QASYMM8_SIGNED and output.quantization.uniform().offset
    ),
    remedy=_MEND_SIGNED,
    reproducer=lambda: Problem(
        *[holding([-90] * 16, _INT8, 1, -99)] * 2, wanted([-90] * 16, _INT8, 1, -99, atol=0)
    ),
)

Fault(
    "binary-signed-truncation",
    "A QASYMM8_SIGNED Max, Min, SquaredDiff or PRelu truncates",
    Where(*_QUANTIZABLE, seen="20.08", fixed="24.11"),
    applies=lambda output: output.data_type is DataType.QASYMM8_SIGNED,
    remedy=_MEND_SIGNED,
    reproducer=lambda: Problem(
        *[holding(range(128), _INT8, 0.037)] * 2, wanted(range(128), _INT8, 0.037, atol=0)
    ),
)

Fault(
    "binary-tail-rounding",
    "An 8-bit Max, Min, SquaredDiff or PRelu rounds the end of a row in another way, and may wrap there",
    Where(*_QUANTIZABLE, seen=ALL),
    applies=lambda steps, input1, input2, output: (
        output.data_type in QUANTIZED_8
        and has_tail(output)
        and not _only_picks(steps, input1, input2, output)
    ),
    remedy=PAIR_IN_WHOLE_VECTORS,
    reproducer=lambda: Problem(
        *[holding([0] * 17, "QASYMM8", 1, 5)] * 2, alike(wanted([8] * 17, "QASYMM8", 2, 10))
    ),
)


def _pass_nan(steps: Steps, input1: Operand, input2: Operand, output: Operand) -> None:
    def detour() -> None:
        in_whole_vectors(steps, lanes_of(output), input1=input1, input2=input2, output=output)

    unless_within(steps, detour, (input2, -math.inf, math.inf))


def nan_on_either_side() -> Problem:
    return Problem(holding([1, np.nan, 1]), holding([np.nan, 2, 1]), wanted([np.nan, np.nan, 1]))


Fault(
    "extreme-nan",
    "ElementwiseMax and ElementwiseMin drop a NaN of the second input at the end of a row",
    Where(*EXTREMES, seen=ALL, needs=[NEON]),
    applies=lambda output: output.data_type in FLOATS and has_tail(output, lanes_of(output)),
    remedy=Detour("a run with NaN takes ACL's vector code alone", _pass_nan),
    reproducer=nan_on_either_side,
)


def _as_columns(steps: Steps, **tensors: Operand) -> bool:
    """Runs the scalar code on two inputs and an output, if their shapes leave room for an axis of 1."""
    sizes = [[one.dim(axis) for one in tensors.values()] for axis in range(MAX_RANK)]
    alike = itertools.groupby([one for one in sizes if one[-1] > 1], lambda one: [size > 1 for size in one])
    merged = [np.prod(list(group), 0).tolist() for _, group in alike]
    if len(merged) == MAX_RANK:
        return False
    shapes = zip([1, 1, 1], *merged, strict=True)
    steps.native(
        **{name: one.view(shape=shape) for (name, one), shape in zip(tensors.items(), shapes, strict=True)}
    )
    return True


def _mend_power(steps: Steps, input1: Operand, input2: Operand, output: Operand) -> None:
    def detour() -> None:
        if steps.meets(SVE) or not _as_columns(steps, input1=input1, input2=input2, output=output):
            if not steps.has("LogicalOr"):
                steps.refuse("give the tensors fewer dimensions")
            formulas.write(steps, output, formulas.power, input1, input2)

    unless_within(steps, detour, (input2, -6, 6), (input1, 1e-6, 1e6))


Fault(
    "power-ends",
    "ElementwisePower is exp(y * log(x)), which fails for a base of 0 or below, inf, NaN and large exponents",
    Where("ElementwisePower", seen=ALL),
    applies=lambda: True,
    remedy=Detour("a run with such values takes ACL's scalar code, or on SVE other layers", _mend_power),
    reproducer=lambda: Problem(
        holding([0, -2, -2, np.inf]), holding([0.1, 3, 0.5, 0]), wanted([0, -8, np.nan, 1])
    ),
)


def _mend_division(steps: Steps, input1: Operand, input2: Operand, output: Operand) -> None:
    def detour() -> None:
        if not _as_columns(steps, input1=input1, input2=input2, output=output):
            steps.check_range(input2, -1e37, 1e37, "give the tensors fewer dimensions", allows_nan=True)
            steps.native()

    unless_within(steps, detour, (input2, -1e37, 1e37), allows_nan=True)


Fault(
    "divide-32-bit",
    "A 32-bit ElementwiseDivision multiplies by a reciprocal, which is 0 for a divisor beyond 2^126",
    Where("ElementwiseDivision", seen="20.08 24.11", needs=[ARMHF]),
    applies=lambda output: output.data_type is DataType.F32,
    remedy=Detour("a run with such values takes ACL's scalar code", _mend_division),
    reproducer=lambda: Problem(holding([3e38] * 4), holding([3e38] * 4), wanted([1] * 4)),
)


def _refuse_zero(steps: Steps, input2: Operand) -> None:
    steps.check_range(input2, 1, -1, "take the zeros out of the divisor")


Fault(
    "divide-integer-by-zero",
    "An S32 division by 0 gives a number, or on 32 bits ends the process",
    _INTEGER_DIVISION,
    applies=lambda output: output.data_type is DataType.S32,
    remedy=Detour("a divisor of 0 is refused", _refuse_zero, refuses=True),
    reproducer=lambda: Problem(holding([7], "S32"), holding([0], "S32"), wanted([2**31 - 1], "S32")),
)


def _saturate_quotient(steps: Steps, input1: Operand, input2: Operand) -> None:
    def detour() -> None:
        is_minus_one = Term(steps, input2).layer("Equal", -1).operand
        convert(steps, is_minus_one, flags := plain(steps, input2, DataType.S32))
        least = Term(steps, flags).layer("ElementwiseMin", 1) + -(2**31)
        steps.native(input1=Term(steps, input1).layer("ElementwiseMax", least).operand)

    unless_within(steps, detour, (input1, 1 - 2**31, math.inf))


Fault(
    "divide-integer-overflow",
    "An S32 division wraps when it divides the lowest value by -1",
    _INTEGER_DIVISION,
    applies=lambda output: output.data_type is DataType.S32,
    remedy=Detour("a run with that value raises it by 1 wherever the divisor is -1", _saturate_quotient),
    reproducer=lambda: Problem(
        holding([-(2**31)], "S32"), holding([-1, 2], "S32"), wanted([2**31 - 1, -(2**30)], "S32")
    ),
)


def _add_mul_add(value: Data, factor: Data, zero: Data, result: Data) -> Problem:
    return Problem(value, zero, factor, zero, None, result, ConvertPolicy.SATURATE, ActivationLayerInfo())


def _overflows_16_bits(steps: Steps, add_output: Operand | None, final_output: Operand) -> bool:
    if not final_output.is_quantized:
        return False
    first, second, factor, term = (
        reach(steps.argument(name)) for name in ("input1", "input2", "bn_mul", "bn_add")
    )
    info, total = steps.argument("act_info"), first + second
    return (
        in_steps(total * factor + term, final_output) > 32000
        or in_steps(max(abs(info.a()), abs(info.b())), final_output) > 2**30
        or (add_output is not None and in_steps(total, add_output) > 32000)
    )


def _add_mul_add_in_f32(steps: Steps, add_output: Operand | None, final_output: Operand) -> None:
    inputs = {name: as_f32(steps, steps.argument(name)) for name in ("input1", "input2", "bn_mul", "bn_add")}
    total, result = add_output and plain(steps, add_output), plain(steps, final_output)
    steps.native(**inputs, add_output=total, final_output=result)
    if total and add_output:
        convert(steps, total, add_output)
    convert(steps, result, final_output)


def _quantized_add_mul_add(scale: float, result: int) -> Problem:
    value, factor, zero = (holding([one], "QASYMM8", 1) for one in (200, 1, 0))
    return _add_mul_add(value, factor, zero, wanted([result], "QASYMM8", scale))


Fault(
    "add-mul-add-overflow",
    "A quantized AddMulAdd wraps a result beyond 32767 steps",
    Where("AddMulAdd", seen="24.11 52.3.0", needs=[AARCH64]),
    applies=_overflows_16_bits,
    remedy=Detour("it runs in F32", _add_mul_add_in_f32),
    reproducer=lambda: _quantized_add_mul_add(2**-8, 255),
)

Fault(
    "add-mul-add-manager",
    "A quantized AddMulAdd does not acquire its workspace from a memory manager, and crashes",
    Where("AddMulAdd", seen="24.11 52.3.0", needs=[AARCH64]),
    applies=lambda steps, input1: steps.is_managed and input1.is_quantized,
    remedy=Detour("it gets no manager", lambda steps: steps.roles.unmanaged()),
    reproducer=lambda: Setup([_quantized_add_mul_add(8, 25)], managed=True),
)


def _refuse_cut_off(steps: Steps, final_output: Operand) -> None:
    steps.native()
    most = 65500 if final_output.data_type is DataType.F16 else LARGEST_F32 * (1 - 1e-8)
    steps.check_range(final_output, -most, most, "add and multiply with separate layers", allows_nan=True)


Fault(
    "add-mul-add-infinity",
    "AddMulAdd turns inf into the largest number",
    Where("AddMulAdd", seen="24.11 52.3.0", needs=[AARCH64]),
    applies=lambda input1, act_info: (
        not input1.is_quantized and not is_one_of(act_info, "BOUNDED_RELU", "LU_BOUNDED_RELU")
    ),
    remedy=Detour("such a result is refused", _refuse_cut_off, refuses=True),
    reproducer=lambda: _add_mul_add(holding([np.inf]), holding([1]), holding([0]), wanted([np.inf])),
)
