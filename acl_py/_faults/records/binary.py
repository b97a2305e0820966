"""The other element-wise layers on two tensors, and AddMulAdd."""

from __future__ import annotations

import itertools
import math

import numpy as np

from ..._generated.options import ActivationLayerInfo
from ..._values.dimensions import MAX_RANK
from .. import formulas
from ..lanes import NEON, in_whole_vectors
from ._vocabulary import *

EXTREMES = ("ElementwiseMax", "ElementwiseMin")
_QUANTIZABLE = (*EXTREMES, "ElementwiseSquaredDiff", "PReluLayer")
_INTEGER_DIVISION = since_24_11("ElementwiseDivision", backends="NE CL")


Limit(
    "extreme-u8",
    "ElementwiseMax and ElementwiseMin have no kernel for U8",
    on_cpu(*EXTREMES),
    applies=lambda input1: input1.data_type is DataType.U8,
    remedy=viewing("the same bytes are taken as QASYMM8", Term.in_steps),
    reproducer=lambda: Problem(given([1, 200], "U8"), given([7], "U8"), expect([7, 200], "U8")),
    symptom=REFUSED,
)


Precision(
    "extreme-signed-rounding",
    "A QASYMM8_SIGNED Max or Min may be a step from both inputs, which adds up along a chain of them",
    on_cpu(*EXTREMES),
    applies=lambda input1, input2, output: (
        output.data_type is DataType.QASYMM8_SIGNED
        and input1.quantization == input2.quantization == output.quantization
    ),
    remedy=viewing("it picks among the stored values", lambda tensor: tensor.typed(tensor.data_type, 1)),
    reproducer=lambda: Problem(
        *[given(range(-128, 128), INT8, 0.037, -99) for _ in "ab"],
        expect(np.arange(-29, 227) * 0.037, INT8, 0.037, -99, atol=0),
    ),
)

Limit(
    "binary-quantized-overflow",
    "An 8-bit Max, Min, SquaredDiff or PRelu rounds the end of a row through 32 bits, which 2^31 steps wrap",
    on_cpu(*_QUANTIZABLE),
    applies=lambda input1, input2, output: (
        output.is_quantized and (1 + input1.reach + input2.reach) ** 2 > 2**30 * output.scale
    ),
    remedy=IN_F32,
    reproducer=lambda: Problem(given([250], UINT8, 1), given([0], UINT8, 1), expect([250], UINT8, 1e-7, 3)),
)


def _pass_nan(steps: Steps, input2: Term) -> None:
    steps.native_if(input2.within(math.inf), otherwise=lambda: in_whole_vectors(steps, input2.lanes))


Limit(
    "extreme-nan",
    "ElementwiseMax and ElementwiseMin drop a NaN of the second input at the end of a row",
    on_cpu(*EXTREMES, needs=[NEON]),
    applies=lambda output: output.is_float and output.has_tail,
    remedy=Detour("a run with NaN takes ACL's vector code alone", _pass_nan),
    reproducer=lambda: Problem(given([1, np.nan, 1]), given([np.nan, 2, 1]), expect([np.nan, np.nan, 1])),
)


def _in_columns(steps: Steps) -> bool:
    """Runs the scalar code, if the shapes leave room for an axis of 1."""
    tensors = steps.tensors()
    sizes = [[tensor.dim(axis) for tensor in tensors] for axis in range(MAX_RANK)]
    alike = itertools.groupby([one for one in sizes if one[-1] > 1], lambda one: [size > 1 for size in one])
    merged = [np.prod(list(group), 0).tolist() for _, group in alike]
    if len(merged) == MAX_RANK:
        return False
    shapes = dict(zip(tensors, zip([1, 1, 1], *merged, strict=True), strict=True))
    steps.native_on(lambda tensor: tensor.view(shape=shapes[tensor]))
    return True


def _mend_power(steps: Steps, input1: Term, input2: Term, output: Term) -> None:
    def detour() -> None:
        if steps.meets(SVE) or not _in_columns(steps):
            if not steps.has("LogicalOr"):
                steps.refuse("give the tensors fewer dimensions")
            formulas.power(input1.as_f32(), input2.as_f32()).store(output)

    steps.native_if(input2.within(6), Range(input1, 1e-6, 1e6), otherwise=detour)


Limit(
    "power-ends",
    "ElementwisePower is exp(y * log(x)), which fails for a base of 0 or below, inf, NaN and large exponents",
    on_cpu("ElementwisePower"),
    applies=lambda: True,
    remedy=Detour("a run with such values takes ACL's scalar code, or on SVE other layers", _mend_power),
    reproducer=lambda: Problem(
        given([0, -2, -2, np.inf]), given([0.1, 3, 0.5, 0]), expect([0, -8, np.nan, 1])
    ),
)


def _mend_division(steps: Steps, input2: Term) -> None:
    def detour() -> None:
        if not _in_columns(steps):
            steps.check_range(input2, -1e37, 1e37, "give the tensors fewer dimensions", allows_nan=True)
            steps.native()

    steps.native_if(input2.within(1e37, True), otherwise=detour)


Limit(
    "divide-32-bit",
    "A 32-bit ElementwiseDivision multiplies by a reciprocal, which is 0 for a divisor beyond 2^126",
    on_armhf("ElementwiseDivision"),
    applies=lambda output: output.is_f32,
    remedy=Detour("a run with such values takes ACL's scalar code", _mend_division),
    reproducer=lambda: Problem(given([3e38] * 4), given([3e38] * 4), expect([1] * 4)),
)


Limit(
    "divide-integer-by-zero",
    "An S32 division by 0 is undefined, as in C++: it gives a number, or on 32 bits ends the process",
    _INTEGER_DIVISION,
    applies=lambda output: output.data_type is DataType.S32,
    remedy=refusing("a divisor of 0", 1, -1, "take the zeros out of the divisor", "input2"),
    reproducer=lambda: Problem(given([7], "S32"), given([0], "S32"), expect([2**31 - 1], "S32")),
)


def _saturate_quotient(steps: Steps, input1: Term, input2: Term) -> None:
    def detour() -> None:
        steps.native(input1=input1.maximum(input2.equals(-1).cast(DataType.S32).minimum(1) + -(2**31)))

    steps.native_if(Range(input1, 1 - 2**31, math.inf), otherwise=detour)


Limit(
    "divide-integer-overflow",
    "An S32 division of the lowest value by -1 is undefined, as in C++, and wraps",
    _INTEGER_DIVISION,
    applies=lambda output: output.data_type is DataType.S32,
    remedy=Detour("a run with that value raises it by 1 wherever the divisor is -1", _saturate_quotient),
    reproducer=lambda: Problem(
        given([-(2**31)], "S32"), given([-1, 2], "S32"), expect([2**31 - 1, -(2**30)], "S32")
    ),
)


def _add_mul_add(value: Data, factor: Data, zero: Data, result: Data) -> Problem:
    return Problem(value, zero, factor, zero, None, result, SATURATE, ActivationLayerInfo())


def _overflows_16_bits(
    steps: Steps, add_output: Term | None, final_output: Term, act_info: ActivationLayerInfo
) -> bool:
    if not final_output.is_quantized:
        return False
    first, second, factor, term = (tensor.reach for tensor in steps.tensors()[:4])
    return (
        (first + second) * factor + term > 32000 * final_output.scale
        or has_far_bound(act_info, final_output)
        or (add_output is not None and first + second > 32000 * add_output.scale)
    )


def _quantized_add_mul_add(scale: float) -> Problem:
    value, factor, zero = (given([one], UINT8, 1) for one in (200, 1, 0))
    return _add_mul_add(value, factor, zero, expect([200], UINT8, scale))


Defect(
    "add-mul-add-overflow",
    "A quantized AddMulAdd wraps a result beyond 32767 steps",
    Where("AddMulAdd", seen="24.11 52.3.0", needs=[AARCH64]),
    applies=_overflows_16_bits,
    remedy=IN_F32,
    reproducer=lambda: _quantized_add_mul_add(2**-8),
    source="addmuladd/generic/neon/qasymm8.cpp: a64_add_bn_clamp_direct_u8_fp32_2x16",
)

Defect(
    "add-mul-add-manager",
    "A quantized AddMulAdd does not acquire its workspace from a memory manager, and crashes",
    Where("AddMulAdd", seen="24.11 52.3.0", needs=[AARCH64]),
    applies=lambda steps, input1: steps.is_managed and input1.is_quantized,
    remedy=UNMANAGED,
    reproducer=lambda: Setup([_quantized_add_mul_add(8)], managed=True),
    symptom=CRASH,
    source="NEAddMulAdd.cpp: run",
    usual=True,
)


def _refuse_cut_off(steps: Steps, final_output: Term) -> None:
    steps.native()
    most = 65500 if final_output.is_f16 else LARGEST_F32 * (1 - 1e-8)
    steps.check_range(final_output, -most, most, "add and multiply with separate layers", allows_nan=True)


Limit(
    "add-mul-add-infinity",
    "AddMulAdd always clamps, so inf becomes the largest number",
    Where("AddMulAdd", seen="24.11 52.3.0", needs=[AARCH64]),
    applies=lambda input1, act_info: input1.is_float and "BOUNDED" not in function_of(act_info),
    remedy=Detour("such a result is refused", _refuse_cut_off, refuses=True),
    reproducer=lambda: _add_mul_add(given([np.inf]), given([1]), given([0]), expect([np.inf])),
)
