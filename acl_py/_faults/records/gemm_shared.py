"""What the matrix products have from the kernels that they share."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._generated.options import FullyConnectedLayerInfo, GEMMInfo
from ..._rules._products import has_3d_flags
from ..._values.build import IS_ARMHF
from ..matrices import AS_ROWS, EXACTLY, FULLY_CONNECTED, LOWP, Product, exactly, flip_signs, flipped
from ..products import (
    LARGEST_SUM,
    LEAST_OLD_GAIN,
    LONGEST_FLOAT_SUM,
    NO_DOTPROD,
    QUANTIZE_DOWN,
    SAFE_MMLA_SUM,
    add_up,
    cut,
    ends_in_one_pair,
    finite,
    whole_tiles,
    zero_extended,
)
from . import blocked_weights  # noqa: F401
from ._vocabulary import *

_ON_FLOATS = (FULLY_CONNECTED, "GEMM", "MatMul")
_ON_INTEGERS = (FULLY_CONNECTED, LOWP, "MatMul")
_DOTPROD = Need("dotprod", lambda: cpu_has("dotprod"))
_DOTPROD_ALONE = Need("dotprod without i8mm", lambda: cpu_has("dotprod") and not cpu_has("i8mm"))
A, EYE = np.array([[1, 2], [3, 4]]), np.eye(2)


def _refuses_3d(product: Product) -> bool:
    info, a, d = product.info, product.a, product.d
    is_assembly = product.keeps_b and not a.is_quantized
    is_alike = not info.reinterpret_input_as_3d() or a.shape[1:3] == d.shape[1:3]
    return has_3d_flags(info) and not (is_assembly and is_alike and info.depth_output_gemm3d())


Limit(
    "gemm-3d-flags",
    "GEMM and GEMMLowp refuse reinterpret_input_as_3d alone, and any 3-D flag with no assembly kernel",
    on_cpu("GEMM", LOWP),
    applies=_refuses_3d,
    remedy=AS_ROWS,
    reproducer=lambda: Problem(
        given([[[1]], [[2]]]),
        given([[3]]),
        None,
        expect([[3], [6]]),
        1,
        0,
        GEMMInfo(False, False, True, 0, True),
    ),
    symptom=REFUSED,
)


def _kernel_is_plain(product: Product) -> bool:
    """Whether GEMM is sure not to use an assembly kernel."""
    return product.family == "GEMM" and (
        product.beta not in (0, 1) or (product.batches > 1 and not product.keeps_b)
    )


def activating(function: str, a: float = 0, b: float = 0) -> FullyConnectedLayerInfo:
    return changed(FullyConnectedLayerInfo(), activation_info=fused(function, a, b))


def _lost_nan(function: str) -> Problem:
    return Problem(given([[np.nan]]), given([[1]] * 24), None, expect([[np.nan] * 24]), activating(function))


Limit(
    "gemm-inner-activation",
    "GEMM and FullyConnected hand most activations to ActivationLayer, and so have its limits, such as "
    "an unspecified NaN",
    on_cpu(FULLY_CONNECTED, "GEMM"),
    applies=lambda product: (
        not product.a.is_quantized
        and product.activation.enabled()
        and (not product.kernel_clamps or _kernel_is_plain(product) or not product.keeps_b)
    ),
    remedy=ACTIVATE_AFTERWARDS,
    reproducer=lambda: _lost_nan("SOFT_RELU"),
)

Limit(
    "gemm-nan-vector",
    "A product of one row turns NaN into 0 with a fused RELU",
    before_24_11(FULLY_CONNECTED, "GEMM", needs=[AARCH64]),
    applies=lambda product: not product.a.is_quantized and product.kernel_clamps and _is_vector(product),
    remedy=ACTIVATE_AFTERWARDS,
    reproducer=lambda: _lost_nan("RELU"),
)


def _is_vector(product: Product) -> bool:
    return product.d.count == product.d.dim(0) * product.batches


def _has_clamped_tail(product: Product) -> bool:
    """On 64 bits, a vector or a narrow F32 result gets a kernel with no such tail."""
    columns, kind = product.d.dim(0), product.d.data_type
    is_narrow = kind is DataType.F32 and columns < 12 and product.inner >= 4
    is_spared = is_narrow or (_is_vector(product) and kind is DataType.F32)
    return (
        not product.a.is_quantized
        and whole_tiles(columns, kind) != columns
        and (IS_ARMHF or not is_spared or bool(product.b.spec.blocking))
        and not _kernel_is_plain(product)
    )


def _widen_unless_finite(steps: Steps, product: Product, a: Term, b: Term, d: Term) -> None:
    c = None if product.beta == 0 else product.c
    held = d if product.accumulates else None

    def detour() -> None:
        width = whole_tiles(d.dim(0), d.data_type)
        wide = zero_extended(d, 0, width) if held else d.blank(shape=(width, *d.shape[1:]))
        product.native(
            b=zero_extended(b, 1 - product.b_axis, width), c=c and zero_extended(c, 0, width), d=wide
        )
        wide.part(d.shape, ()).store(d)

    steps.native_if(*finite(steps, a, b, c, held), otherwise=detour)


def _one_nan() -> Problem:
    x = np.ones((64, 64))
    x[1, 2] = np.nan
    info = FullyConnectedLayerInfo()
    if cpu_has("bf16"):  # it may have SVE too, whose kernels for F32 keep NaN
        info.enable_fast_math = True
    return Problem(given(x), given(np.ones((35, 64))), None, expect(x @ np.ones((64, 35))), info)


Limit(
    "gemm-nan-tail",
    "A product turns NaN into -inf, or into a RELU's 0, in the columns after the last whole tile",
    on_cpu(*_ON_FLOATS),
    applies=_has_clamped_tail,
    remedy=Detour(
        "a run whose inputs are not all finite gets columns of zeros to fill the tile", _widen_unless_finite
    ),
    reproducer=_one_nan,
)


def _in_pieces(longest: int) -> Detour:
    def add_up_pieces(steps: Steps, product: Product) -> None:
        a, d = product.flat()
        lefts, rights = cut(a, product.a_axis, longest), cut(product.b, product.b_axis, longest)

        def multiply(index: int, target: Term) -> None:
            c = None if index else product.c
            product.native(a=lefts[index], b=rights[index], c=c, d=target, accumulate=False, **fusing(steps))

        total = add_up(len(lefts), multiply, d)
        if product.accumulates:
            total.plus(d, d)
        else:
            total.store(d)
        activate(steps)

    return Detour(f"sums of at most {longest:,} terms are added pairwise", add_up_pieces)


Precision(
    "gemm-long-float-sum",
    "A product sums in F32, as ACL's reference does, which passes 1e-4 over a long sum",
    on_cpu_and_cl("GEMM", FULLY_CONNECTED, "MatMul"),
    applies=lambda product: product.a.is_f32 and product.inner > LONGEST_FLOAT_SUM,
    remedy=_in_pieces(LONGEST_FLOAT_SUM),
    reproducer=lambda: gemm([[0.7] * 60_000], [[1]] * 60_000, [0], 1, 2, reshape_b_only_on_first_run=False),
)


def _long_sum(value: float, count: int, result: Data, *description: Any) -> Problem:
    """Of a row with itself."""
    a, b = (given(np.full((1, count), value), *description) for _ in "ab")
    return Problem(a, b, None, result)


Defect(
    "gemm-last-pair",
    "An F32 product crashes if the last block of its sums has two terms, as with 3,950",
    Where(*_ON_FLOATS, seen="24.11", needs=[F32_MMLA]),
    applies=lambda product: product.a.is_f32 and ends_in_one_pair(product.inner),
    remedy=_in_pieces(SAFE_MMLA_SUM),
    reproducer=lambda: _long_sum(1, 3950, expect([[3950]])),
    symptom=CRASH,
    source="sve_interleaved_fp32_mmla_8x3VL/generic.cpp: sve_interleaved_fp32_mmla_8x3VL",
)


def _sums_overflow(product: Product, d: Term) -> bool:
    if not product.a.is_quantized:
        return False
    if d.is_quantized:
        return product.reach > product.scaling.limit
    return product.reach * (2 if d.is_float else 1) > LARGEST_SUM  # the offsets' terms are summed apart


Limit(
    "gemm-long-integer-sum",
    "A quantized product sums and scales up in 32 bits, which 33,026 terms or a large gain can exceed",
    on_cpu_and_cl(*_ON_INTEGERS),
    applies=_sums_overflow,
    remedy=EXACTLY,
    reproducer=lambda: _long_sum(255, 40_000, expect([[2.6e9]], UINT8, 2e7), UINT8, 1),
)

Defect(
    "gemm-wide-stack",
    "A very wide quantized product whose weights have an offset overflows the stack",
    since_24_11(*_ON_INTEGERS, needs=[AARCH64, _DOTPROD]),
    applies=lambda b, d: d.is_quantized and d.dim(0) > 2**17 and b.offset,
    remedy=EXACTLY,
    reproducer=lambda: Problem(
        given([[1]], INT8, 1), given([[5]] * 400_001, INT8, 1, 1), None, expect([[4] * 400_001], INT8, 0.5)
    ),
    symptom=CRASH,
    source="gemm_hybrid_indirect.hpp: run_hybrid_kernel",
)


def _addend(product: Product) -> Term | None:
    """The S32 tensor that the sums are added to."""
    addend = product.d if product.accumulates else product.c
    return addend if addend is not None and addend.data_type is DataType.S32 else None


def _exactly_if_large(steps: Steps, product: Product) -> None:
    addend = _addend(product)
    assert addend is not None
    limit = product.scaling.limit if product.d.is_quantized else LARGEST_SUM
    steps.native_if(addend.within(limit - product.reach), otherwise=lambda: exactly(product))


Limit(
    "gemm-large-bias",
    "A quantized product adds its bias, or accumulates, in 32 bits, so the total must fit",
    on_cpu_and_cl(FULLY_CONNECTED, LOWP),
    applies=_addend,
    remedy=Detour(
        "if the bias is so large, it is added to the S32 sums in F32", _exactly_if_large, refuses=True
    ),
    reproducer=lambda: Problem(
        *[given([[100]], INT8, 1) for _ in "ab"], given([2**31 - 1], "S32"), expect([[2**31]], INT8, 2**25)
    ),
)

Limit(
    "gemm-small-gain",
    "A quantized product takes a requantizing factor below 1e-5 for 0, by design",
    before_24_11(FULLY_CONNECTED),
    applies=lambda product: product.a.is_quantized and product.scaling.gains[0] < LEAST_OLD_GAIN,
    remedy=EXACTLY,
    reproducer=lambda: _long_sum(250, 64, expect([[4e6]], UINT8, 200_000), UINT8, 1),
)


def _unsigned_if_needed(steps: Steps, product: Product, a: Term, b: Term, d: Term) -> None:
    def detour() -> None:
        if not a.is_signed:  # ACL would have made it signed
            exactly(product, a, flipped(product, b))
        elif product.family != LOWP or d.data_type is DataType.S32 or (d.is_quantized and _is_plain(product)):
            flip_signs(product, a=flipped(product, a), b=flipped(product, b))
        else:
            exactly(product, flipped(product, a), flipped(product, b))

    steps.native_if(b.within(127), otherwise=detour)


def _is_plain(product: Product) -> bool:
    stage = product.scaling.stage
    return stage.type is not QUANTIZE_DOWN and not stage.is_quantized_per_channel


def _least(*shape: int) -> Data:
    return given(np.reshape([-128, *[0] * 7] * 2, shape), INT8, 1)


def _pairs_bytes(product: Product) -> bool:
    """The kernel pairs products that are eight places apart."""
    return product.b.data_type.name in (INT8, "QSYMM8_PER_CHANNEL") and product.inner > 8


_UNSIGNED = Detour("if b holds -128, both factors are made unsigned", _unsigned_if_needed, refuses=True)

Defect(
    "gemm-minus-128",
    "A product of signed bytes adds two products of -128 by -128 in 16 bits, where they wrap around",
    on_cpu(*_ON_INTEGERS, needs=[NO_DOTPROD]),
    applies=_pairs_bytes,
    remedy=_UNSIGNED,
    reproducer=lambda: Problem(_least(1, 16), _least(1, 16), None, expect([[32768]], INT8, 512)),
    source="erratum COMPMID-7109",
)

Defect(
    "gemm-minus-128-narrow",
    "Even with dotprod, -128 by -128 wraps around for a float output, and on small cores for a narrow one",
    Where(LOWP, FULLY_CONNECTED, "MatMul", seen="24.11 52.3.0", needs=[AARCH64, _DOTPROD_ALONE]),
    applies=lambda product: _pairs_bytes(product) and (product.d.dim(0) <= 8 or product.d.is_f32),
    remedy=_UNSIGNED,
    reproducer=lambda: (
        newer(GEMMInfo, "accumulate") and Problem(_least(1, 16), _least(16, 1), None, expect([[32768]]))
    ),
    source="erratum COMPMID-7109",
)


def gemm(a: Any, b: Any, c: Any = None, alpha: float = 1, beta: float = 0, **options: Any) -> Problem:
    """For a reproducer. `options` are those of a GEMMInfo."""
    a, b = np.array(a), np.array(b)
    d = alpha * a @ b + beta * np.array(0 if c is None else c)
    info = changed(GEMMInfo(), **options)
    return Problem(given(a), given(b), None if c is None else given(c), expect(d), alpha, beta, info)
