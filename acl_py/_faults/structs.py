"""Copies of option structs, with some fields changed."""

from __future__ import annotations

import copy
from typing import Any, TypeVar, cast

from .._generated.options import GEMMInfo

_Struct = TypeVar("_Struct")
_GEMM_OPTIONS = (
    "reshape_b_only_on_first_run depth_output_gemm3d reinterpret_input_as_3d retain_internal_weights "
    "gemmlowp_output_stage fp_mixed_precision fast_math broadcast_bias activation_info fixed_format "
    "weight_format pretranspose_B accumulate use_fp32_acc"
)


def changed(struct: _Struct, **fields: Any) -> _Struct:
    result: Any
    if isinstance(struct, GEMMInfo):  # most of its options have no setter
        options = {name: getattr(struct, name)() for name in _GEMM_OPTIONS.split() if hasattr(struct, name)}
        result = GEMMInfo(False, False, **options | fields)
    else:
        result = copy.copy(struct)
        for name, value in fields.items():
            setattr(result, name, value)
    return cast(_Struct, result)
