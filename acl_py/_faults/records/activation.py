"""Activation functions."""

from __future__ import annotations

import dataclasses
import math

import numpy as np

from ..._engine.operand import Operand
from ..._generated.enums import ActivationFunction, DataType
from ..._generated.options import ActivationLayerInfo
from ..._rules._common import QUANTIZED_8
from ..._values.build import IS_ARMHF
from ..._values.data_types import LARGEST_F32
from .. import formulas
from ..detours import in_f32, merge_outer_dimensions
from ..formulas import LEAST_NORMAL, in_steps, reach
from ..lanes import NEON, alike, has_tail, in_scalars, in_whole_vectors, lanes_of, unless_within
from ..planner import Steps
from ..problem import Data, Problem, Unsupported, holding, wanted
from ..record import AARCH64, ALL, ARMHF, Apart, Detour, Fault, Refusal, Setup, Symptom, Where

_FAMILY = "ActivationLayer"
_SHARED_FROM = 3072  # elements; a smaller tensor is left to one thread
IN_F32 = Detour("it runs in F32", in_f32)


def is_one_of(info: ActivationLayerInfo | None, *functions: str) -> bool:
    return info is not None and info.enabled() and info.activation().name in functions


def activation(input: Data, output: Data, function: str, a: float = 0, b: float = 0) -> Problem:
    if function not in ActivationFunction.__members__:
        raise Unsupported(f"this ACL has no {function}")
    return Problem(input, output, ActivationLayerInfo(ActivationFunction[function], a, b))


def _may_be_shared(steps: Steps, input: Operand) -> bool:
    return steps.is_kernel or input.count >= _SHARED_FROM


Fault(
    "activation-qsymm16-hard-swish",
    "ActivationLayer accepts HARD_SWISH for QSYMM16, and fails when it runs",
    Where(_FAMILY, seen=ALL),
    applies=lambda input, info: input.data_type is DataType.QSYMM16 and is_one_of(info, "HARD_SWISH"),
    remedy=Refusal("dequantize the input first"),
    reproducer=lambda: activation(holding([4], "QSYMM16", 1), wanted([4], "QSYMM16", 1), "HARD_SWISH"),
)

Fault(
    "activation-quantized-leaky-relu",
    "ActivationLayer has no LEAKY_RELU for 8-bit types",
    Where(_FAMILY, seen="20.08", fixed="24.11"),
    applies=lambda input, info: input.data_type in QUANTIZED_8 and is_one_of(info, "LEAKY_RELU"),
    remedy=IN_F32,
    reproducer=lambda: activation(
        holding([-8, 8], "QASYMM8_SIGNED", 1), wanted([-2, 8], "QASYMM8_SIGNED", 1), "LEAKY_RELU", 0.25
    ),
    symptom=Symptom.REFUSED,
)

Fault(
    "activation-gelu-32-bit",
    "A 32-bit ActivationLayer accepts GELU, and fails when it runs",
    Where(_FAMILY, seen="24.11", absent="20.08", needs=[ARMHF]),
    applies=lambda input, info: input.data_type is not DataType.QSYMM16 and is_one_of(info, "GELU"),
    remedy=Detour(
        "it is built from other layers",
        lambda steps, input, output: formulas.write(steps, output, formulas.gelu, input),
    ),
    reproducer=lambda: activation(holding([-1, 0, 1, 9]), wanted([-0.158655, 0, 0.841345, 9]), "GELU"),
)


def misrounds_bounds(input: Operand, output: Operand, info: ActivationLayerInfo) -> bool:
    """The bounds are quantized as the input is, which serves if its steps are as fine and reach them."""
    if input.data_type not in QUANTIZED_8 or not is_one_of(info, "BOUNDED_RELU", "LU_BOUNDED_RELU"):
        return False
    before, after = input.quantization.uniform(), output.quantization.uniform()
    top, bottom = (in_steps(bound, input) + before.offset for bound in (info.a(), info.b()))
    least = 0 if input.data_type is DataType.QASYMM8 else -128
    return after.scale < before.scale or not (least <= top < 2**30 and -(2**30) < bottom <= least + 255)


def finer_bounds() -> Problem:
    source, result = holding([0, 9], "QASYMM8", 1, 5), wanted([85, 125], "QASYMM8", 0.1, 100)
    return activation(source, result, "LU_BOUNDED_RELU", 2.5, -1.5)


Fault(
    "activation-quantized-bounds",
    "A quantized bounded RELU rounds its bounds to the input's steps",
    Where(_FAMILY, seen="20.08", fixed="24.11", needs=[AARCH64]),
    applies=misrounds_bounds,
    remedy=IN_F32,
    reproducer=finer_bounds,
)

Fault(
    "activation-quantized-bounds-32-bit",
    "A 32-bit build's quantized bounded RELU rounds its bounds to the input's steps",
    Where(_FAMILY, seen="20.08 24.11", needs=[ARMHF]),
    applies=misrounds_bounds,
    remedy=IN_F32,
    reproducer=finer_bounds,
)


def _is_far_finer(input: Operand, output: Operand, info: ActivationLayerInfo) -> bool:
    if input.data_type not in QUANTIZED_8 or is_one_of(info, "LOGISTIC", "TANH"):
        return False
    slope = abs(info.a()) if is_one_of(info, "LEAKY_RELU") else 1
    return in_steps(reach(input) * max(1, slope), output) > 2**20


Fault(
    "activation-quantized-overflow",
    "A quantized ActivationLayer wraps or loses its offset when the output's steps are far finer",
    Where(_FAMILY, seen=ALL),
    applies=_is_far_finer,
    remedy=IN_F32,
    reproducer=lambda: activation(
        holding([100, 200] * 9, "QASYMM8", 1, 100), wanted([3, 255] * 9, "QASYMM8", 1e-8, 3), "RELU"
    ),
)


def _look_up_in_place() -> Setup:
    halved = wanted([-32] * 40000, "QASYMM8_SIGNED", 1)
    both = dataclasses.replace(halved, values=np.full(40000, -64, np.int8))
    return Setup([activation(both, both, "LEAKY_RELU", 0.5)], threads=4)


Fault(
    "activation-table-in-place",
    "Each thread of an 8-bit ActivationLayer starts at element 0, so in place it maps values twice",
    Where(_FAMILY, seen="24.11 52.3.0", absent="20.08", needs=[AARCH64]),
    applies=lambda steps, input, info: (
        input.data_type in QUANTIZED_8 and not is_one_of(info, "RELU") and _may_be_shared(steps, input)
    ),
    remedy=Apart(),
    reproducer=_look_up_in_place,
)


def _soft_relu_within(
    steps: Steps, input: Operand, output: Operand, low: float, high: float, nan: bool
) -> None:
    def detour() -> None:
        formulas.write(steps, output, formulas.soft_relu, input)

    unless_within(steps, detour, (input, low, high), allows_nan=nan)


def _mend_soft_relu(steps: Steps, input: Operand, output: Operand) -> None:
    low, high = (-2, 10) if input.data_type is DataType.F16 else (-6, math.inf)
    # A kernel can only refuse, which a small absolute error does not call for.
    _soft_relu_within(steps, input, output, -math.inf if steps.is_kernel else low, high, False)


def is_soft_relu(input: Operand, info: ActivationLayerInfo) -> bool:
    return not input.is_quantized and is_one_of(info, "SOFT_RELU")


def large_soft_relu() -> Problem:
    return activation(holding([100] * 5), wanted([100] * 5), "SOFT_RELU")


Fault(
    "activation-soft-relu-ends",
    "SOFT_RELU loses small results, turns NaN into 89.13, and in F16 overflows from 11 to 12",
    Where(_FAMILY, seen=ALL),
    applies=is_soft_relu,
    remedy=Detour("a run with such values builds it from other layers", _mend_soft_relu, refuses=True),
    reproducer=lambda: activation(
        holding([-14, -20, np.nan, 0]), wanted(np.log1p(np.exp([-14, -20, np.nan, 0])), atol=0), "SOFT_RELU"
    ),
)

Fault(
    "activation-soft-relu-overflow",
    "SOFT_RELU gives 88.72 or inf for larger values",
    Where(_FAMILY, seen="20.08", fixed="24.11"),
    applies=is_soft_relu,
    remedy=Detour(
        "a run with such values builds it from other layers",
        lambda steps, input, output: _soft_relu_within(steps, input, output, -math.inf, 88, True),
        refuses=True,
    ),
    reproducer=large_soft_relu,
)


def _mend_sqrt(steps: Steps, input: Operand, output: Operand) -> None:
    # The root of 0 is 1e-12 at worst, which a kernel need not refuse.
    low = 0 if steps.is_kernel else 1e-18
    unless_within(steps, lambda: in_scalars(steps, input, output), (input, low, LARGEST_F32), allows_nan=True)


def _is_sqrt(input: Operand, info: ActivationLayerInfo) -> bool:
    return not input.is_quantized and is_one_of(info, "SQRT")


def _sqrt_ends() -> Problem:
    roots = np.array([0, np.inf, math.sqrt(LEAST_NORMAL) / 4, 2])
    return activation(holding(roots**2), wanted(roots, atol=0), "SQRT")


_SQRT_IN_SCALARS = Detour("a run with such values takes ACL's scalar code", _mend_sqrt, refuses=True)

Fault(
    "activation-sqrt-ends",
    "SQRT gives NaN for inf, and 1e-12 for 0 and tiny values",
    Where(_FAMILY, seen="20.08", fixed="24.11", needs=[AARCH64]),
    applies=_is_sqrt,
    remedy=_SQRT_IN_SCALARS,
    reproducer=_sqrt_ends,
)

Fault(
    "activation-sqrt-32-bit",
    "A 32-bit build's SQRT gives NaN for inf, and is wrong for tiny values",
    Where(_FAMILY, seen="20.08 24.11", needs=[ARMHF]),
    applies=_is_sqrt,
    remedy=_SQRT_IN_SCALARS,
    reproducer=_sqrt_ends,
)


def _pass_nan(steps: Steps, input: Operand, output: Operand) -> None:
    def detour() -> None:
        in_whole_vectors(steps, lanes_of(input), input=input, output=output)

    if steps.is_kernel or input.count % lanes_of(input):  # a check costs less than the padding
        unless_within(steps, detour, (input, -math.inf, math.inf))
    else:
        detour()


Fault(
    "activation-relu-nan",
    "The RELU family turns NaN into a number at the end of a row, or of a thread's share",
    Where(_FAMILY, seen=ALL, needs=[NEON]),
    applies=lambda steps, input, info: (
        not input.is_quantized
        and is_one_of(info, "RELU", "BOUNDED_RELU", "LU_BOUNDED_RELU")
        and (has_tail(input, lanes_of(input)) or _may_be_shared(steps, input))
    ),
    remedy=Detour("NaN meets ACL's vector code alone", _pass_nan, refuses=True),
    reproducer=lambda: activation(holding([np.nan, -1, 2]), wanted([np.nan, 0, 2]), "RELU"),
)

_WHOLE_VECTORS = Detour(
    "it runs as whole vectors",
    lambda steps, input, output: in_whole_vectors(steps, input=input, output=output),
)

Fault(
    "activation-tail-rounding",
    "An 8-bit ActivationLayer rounds the end of a row in another way than the rest",
    Where(_FAMILY, seen="20.08", fixed="24.11", needs=[AARCH64]),
    applies=lambda steps, input, info: (
        input.data_type in QUANTIZED_8
        and is_one_of(info, "LOGISTIC", "TANH", "HARD_SWISH")
        and has_tail(input)
        and not steps.is_kernel
    ),
    remedy=_WHOLE_VECTORS,
    reproducer=lambda: activation(
        holding([5] * 17, "QASYMM8", 1), alike(wanted([2] * 17, "QASYMM8", 2)), "HARD_SWISH"
    ),
)


def _rounds_twice(steps: Steps, input: Operand, output: Operand, info: ActivationLayerInfo) -> bool:
    only_clamps = input.quantization == output.quantization and is_one_of(
        info, "RELU", "BOUNDED_RELU", "LU_BOUNDED_RELU"
    )
    has_no_table = input.data_type is DataType.QSYMM16 or (
        IS_ARMHF and input.is_quantized and not only_clamps
    )
    return has_no_table and not steps.is_kernel and (has_tail(input) or _may_be_shared(steps, input))


Fault(
    "activation-qsymm16-tail-rounding",
    "ActivationLayer rounds the end of a row in another way for QSYMM16, and on 32 bits for 8-bit types",
    Where(_FAMILY, seen=ALL),
    applies=_rounds_twice,
    remedy=_WHOLE_VECTORS,
    reproducer=lambda: activation(
        holding([1] * 9, "QSYMM16", 20), alike(wanted([2] * 9, "QSYMM16", 2**-15)), "TANH", 2.5 * 2**-15, 1
    ),
)


def _split_along_dimension_2() -> Setup:
    both = dataclasses.replace(wanted(np.ones((3, 4, 1, 4))), values=np.zeros((3, 4, 1, 4), np.float32))
    return Setup([activation(both, both, "LINEAR", 1, 1)], threads=2, split=2)


Fault(
    "activation-kernel-window",
    "NEActivationLayerKernel repeats work if a window of 4 or more dimensions is split along dimension 2",
    Where("NEActivationLayerKernel", seen="20.08", fixed="24.11"),
    applies=lambda input: input.used_rank > 3,
    remedy=Detour("its window has 3 dimensions", merge_outer_dimensions),
    reproducer=_split_along_dimension_2,
)
