"""Activation functions."""

from __future__ import annotations

import math

import numpy as np

from ..._generated.options import ActivationLayerInfo
from ..._rules._common import QUANTIZED_8
from .. import formulas
from ..lanes import NEON, in_whole_vectors
from ._vocabulary import *

_FAMILY = "ActivationLayer"
_SHARED_FROM = 3072  # elements; a smaller tensor is left to one thread


def activation(input: Data, output: Data, function: str, a: float = 0, b: float = 0) -> Problem:
    return Problem(input, output, fused(function, a, b))


def _may_be_shared(steps: Steps, input: Term) -> bool:
    return steps.is_kernel or input.count >= _SHARED_FROM


SOFT_RELU = built(formulas.soft_relu)

Defect(
    "activation-qsymm16-hard-swish",
    "ActivationLayer accepts HARD_SWISH for QSYMM16, and fails when it runs",
    on_cpu(_FAMILY),
    applies=lambda input, info: input.data_type is DataType.QSYMM16 and function_of(info) == "HARD_SWISH",
    remedy=Refusal("dequantize the input first"),
    reproducer=lambda: activation(given([4], "QSYMM16", 1), expect([4], "QSYMM16", 1), "HARD_SWISH"),
    symptom=THROWS,
    source="CpuActivationKernel.cpp: validate_arguments",
)

Limit(
    "activation-quantized-leaky-relu",
    "ActivationLayer has no LEAKY_RELU for 8-bit types",
    before_24_11(_FAMILY),
    applies=lambda input, info: input.data_type in QUANTIZED_8 and function_of(info) == "LEAKY_RELU",
    remedy=IN_F32,
    reproducer=lambda: activation(given([-8, 8], INT8, 1), expect([-2, 8], INT8, 1), "LEAKY_RELU", 0.25),
    symptom=REFUSED,
)

Defect(
    "activation-gelu-32-bit",
    "A 32-bit ActivationLayer accepts GELU, and fails when it runs",
    Where(_FAMILY, seen="24.11", absent="20.08", needs=[ARMHF]),
    applies=lambda input, info: input.data_type is not DataType.QSYMM16 and function_of(info) == "GELU",
    remedy=built(formulas.gelu),
    reproducer=lambda: activation(given([-1, 0, 1, 9]), expect([-0.158655, 0, 0.841345, 9]), "GELU"),
    symptom=THROWS,
    source="activation/generic/neon/impl.h: fp_neon_activation_impl",
    usual=True,
)


def _misrounds_bounds(input: Term, output: Term, info: ActivationLayerInfo) -> bool:
    """The bounds are quantized as the input is, which serves if its steps are as fine and reach them."""
    if input.data_type not in QUANTIZED_8 or "BOUNDED" not in function_of(info):
        return False
    least, most = input.limits
    top, bottom = (bound / input.scale + input.offset for bound in (info.a(), info.b()))
    return output.scale < input.scale or not (least <= top < 2**30 and -(2**30) < bottom <= most)


Defect(
    "activation-quantized-bounds",
    "A quantized bounded RELU rounds its bounds to the input's steps",
    before_24_11(_FAMILY, needs=[AARCH64]),
    on_armhf(_FAMILY),
    on_cl(_FAMILY),
    applies=_misrounds_bounds,
    remedy=IN_F32,
    reproducer=lambda: activation(
        given([0, 9], UINT8, 1, 5), expect([-1.5, 2.5], UINT8, 0.1, 100), "LU_BOUNDED_RELU", 2.5, -1.5
    ),
    source="NEActivationLayerKernel.cpp: activation; activation/generic/neon/qasymm8.cpp: "
    "neon_qasymm8_activation; ClActivationKernel.cpp: configure",
    usual=True,
)


def _is_far_finer(input: Term, output: Term, info: ActivationLayerInfo) -> bool:
    if input.data_type not in QUANTIZED_8 or (function := function_of(info)) == "LOGISTIC":
        return False
    slope = abs(info.a()) if function == "LEAKY_RELU" else 1
    return (abs(info.a()) if function == "TANH" else input.reach * max(1, slope)) > 2**20 * output.scale


Limit(
    "activation-quantized-overflow",
    "A quantized ActivationLayer wraps or loses its offset when the output's steps are far finer",
    on_cpu(_FAMILY),
    applies=_is_far_finer,
    remedy=IN_F32,
    reproducer=lambda: activation(
        given([100, 200] * 9, UINT8, 1, 100), expect([0, 100] * 9, UINT8, 1e-8, 3), "RELU"
    ),
)


def _look_up_in_place() -> Setup:
    both = expect([-32] * 40000, INT8, 1, values=np.full(40000, -64, np.int8))
    return Setup([activation(both, both, "LEAKY_RELU", 0.5)], threads=4)


Defect(
    "activation-table-in-place",
    "Each thread of an 8-bit ActivationLayer starts at element 0, so in place it maps values twice",
    since_24_11(_FAMILY, needs=[AARCH64]),
    applies=lambda steps, input, info: (
        input.data_type in QUANTIZED_8 and function_of(info) != "RELU" and _may_be_shared(steps, input)
    ),
    remedy=Apart(),
    reproducer=_look_up_in_place,
    source="neon/lut.cpp: neon_q8_activation_lut",
    usual=True,
)


def _mend_soft_relu(steps: Steps, input: Term) -> None:
    low, high = (-2, 10) if input.is_f16 else (-6, math.inf)
    # A kernel can only refuse, which a small absolute error does not call for.
    steps.follow(outside(-math.inf if steps.is_kernel else low, high, SOFT_RELU, allows_nan=False))


def is_soft_relu(input: Term, info: ActivationLayerInfo) -> bool:
    return not input.is_quantized and function_of(info) == "SOFT_RELU"


def large_soft_relu() -> Problem:
    return activation(given([100] * 5), expect([100] * 5), "SOFT_RELU")


Limit(
    "activation-soft-relu-ends",
    "SOFT_RELU loses small results, turns NaN into 89.13, and in F16 overflows from 11 to 12",
    on_cpu(_FAMILY),
    applies=is_soft_relu,
    remedy=Detour("a run with such values builds it from other layers", _mend_soft_relu, refuses=True),
    reproducer=lambda: activation(
        given([-14, -20, np.nan, 0]), expect(np.log1p(np.exp([-14, -20, np.nan, 0])), atol=0), "SOFT_RELU"
    ),
)

Limit(
    "activation-soft-relu-overflow",
    "SOFT_RELU is log(1 + exp(x)) as written, so it ends at 88.72 or inf",
    before_24_11(_FAMILY),
    applies=is_soft_relu,
    remedy=outside(-math.inf, 88, SOFT_RELU, refuses=True),
    reproducer=large_soft_relu,
)


def _mend_sqrt(steps: Steps) -> None:
    # The root of 0 is 1e-12 at worst, which a kernel need not refuse.
    steps.follow(outside(0 if steps.is_kernel else 1e-18, LARGEST_F32, IN_SCALARS))


Limit(
    "activation-sqrt-ends",
    "SQRT is accurate to 1e-5, so 0 gives 1e-12; inf is unspecified, and gives NaN",
    before_24_11(_FAMILY, needs=[AARCH64]),
    on_armhf(_FAMILY),
    applies=lambda input, info: input.is_float and function_of(info) == "SQRT",
    remedy=Detour("a run with such values takes ACL's scalar code", _mend_sqrt, refuses=True),
    reproducer=lambda: activation(
        given([0, np.inf, 2.0**-130, 4]), expect([0, np.inf, 2.0**-65, 2], atol=0), "SQRT"
    ),
)


def _pass_nan(steps: Steps, input: Term) -> None:
    if steps.is_kernel or input.count % input.lanes:  # a check costs less than the padding
        steps.native_if(input.within(math.inf), otherwise=lambda: in_whole_vectors(steps, input.lanes))
    else:
        in_whole_vectors(steps, input.lanes)


Limit(
    "activation-relu-nan",
    "The RELU family turns NaN into a number at the end of a row, or of a thread's share",
    on_cpu(_FAMILY, needs=[NEON]),
    applies=lambda steps, input, info: (
        input.is_float and function_of(info) in CLAMPS and (input.has_tail or _may_be_shared(steps, input))
    ),
    remedy=Detour("NaN meets ACL's vector code alone", _pass_nan, refuses=True),
    reproducer=lambda: activation(given([np.nan, -1, 2]), expect([np.nan, 0, 2]), "RELU"),
)


def _split_along_dimension_2() -> Setup:
    both = expect(np.ones((3, 4, 1, 4)), values=np.zeros((3, 4, 1, 4), np.float32))
    return Setup([activation(both, both, "LINEAR", 1, 1)], threads=2, split=2)


Limit(
    "activation-kernel-window",
    "NEActivationLayerKernel repeats work if a window of 4 or more dimensions is split along dimension 2",
    before_24_11("NEActivationLayerKernel"),
    applies=lambda input: input.used_rank > 3,
    remedy=MERGE_OUTER_DIMENSIONS,
    reproducer=_split_along_dimension_2,
)
