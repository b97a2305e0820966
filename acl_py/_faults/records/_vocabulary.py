"""The words in which records are written. A file of records imports them all."""

from ..._generated.enums import DataType
from ..._rules._products import CLAMPS
from ..._values.data_types import LARGEST_F32
from ..._values.dimensions import around
from ..._values.info import layout_axis
from ..planner import Steps
from ..problem import INT8, NCHW, NHWC, UINT8, Data, Problem, expect, fused, given, newer, numbered
from ..record import (
    AARCH64,
    ARMHF,
    BF16,
    CRASH,
    EITHER,
    F32_MMLA,
    REFUSED,
    SVE,
    THROWS,
    Apart,
    Defect,
    Detour,
    Limit,
    Need,
    Precision,
    Refusal,
    Setup,
    Turn,
    Where,
    before_24_11,
    cpu_has,
    has_sve_kernels,
    on_armhf,
    on_cl,
    on_cpp,
    on_cpu,
    on_cpu_and_cl,
    on_gles,
    since_24_11,
    with_f16,
)
from ..remedies import (
    ACTIVATE_AFTERWARDS,
    AROUND_AXIS,
    AS_BITS,
    BOUNDS_IN_RANGE,
    IN_F32,
    IN_SCALARS,
    MERGE_OUTER_DIMENSIONS,
    RENEWED,
    UNMANAGED,
    activate,
    built,
    filling,
    function_of,
    fusing,
    has_far_bound,
    in_f32,
    outside,
    permuting,
    refusing,
    refusing_nan,
    refusing_non_finite,
    retyping,
    setting,
    showing,
    tagging,
    viewing,
)
from ..structs import changed
from ..term import SATURATE, UNSIGNED, Range, Term

__all__ = [
    "AARCH64", "ACTIVATE_AFTERWARDS", "ARMHF", "AROUND_AXIS", "AS_BITS", "Apart", "BF16", "BOUNDS_IN_RANGE",
    "CLAMPS", "CRASH", "Data", "DataType", "Defect", "Detour", "EITHER", "F32_MMLA", "INT8", "IN_F32",
    "IN_SCALARS", "LARGEST_F32", "Limit", "MERGE_OUTER_DIMENSIONS", "NCHW", "NHWC", "Need", "Precision",
    "Problem", "REFUSED", "RENEWED", "Range", "Refusal", "SATURATE", "SVE", "Setup", "Steps", "THROWS",
    "Term", "Turn", "UINT8", "UNMANAGED", "UNSIGNED", "Where", "activate", "around", "before_24_11", "built",
    "changed", "cpu_has", "expect", "filling", "function_of", "fused", "fusing", "given", "has_far_bound",
    "has_sve_kernels", "in_f32", "layout_axis", "newer", "numbered", "on_armhf", "on_cl", "on_cpp", "on_cpu",
    "on_cpu_and_cl", "on_gles", "outside", "permuting", "refusing", "refusing_nan", "refusing_non_finite",
    "retyping", "setting", "showing", "since_24_11", "tagging", "viewing", "with_f16",
]  # fmt: skip
