"""What the matrix products have from the kernels that they share. These come after each family's own."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from ..._engine.operand import Operand
from ..._generated.enums import ActivationFunction, ConvertPolicy, DataType
from ..._generated.options import ActivationLayerInfo, FullyConnectedLayerInfo, GEMMInfo
from ..._rules._products import has_3d_flags
from ..._values.build import IS_ARMHF
from .. import products
from ..detours import convert
from ..matrices import (
    ACTIVATE_AFTERWARDS,
    AS_ROWS,
    EXACTLY,
    FULLY_CONNECTED,
    LOWP,
    Product,
    detour,
    exactly,
    flip_signs,
    flipped,
    of_product,
)
from ..problem import Data, Problem, Unsupported, holding, wanted
from ..products import LARGEST_SUM, LEAST_OLD_GAIN, LONGEST_FLOAT_SUM, NO_DOTPROD, QUANTIZE_DOWN
from ..record import AARCH64, ALL, F32_MMLA, Fault, Need, Symptom, Where, cpu_has
from . import blocked_weights as blocked_weights

_ON_FLOATS = (FULLY_CONNECTED, "GEMM", "MatMul")
_ON_INTEGERS = (FULLY_CONNECTED, LOWP, "MatMul")
_INT8 = "QASYMM8_SIGNED"
_DOTPROD = Need("dotprod", lambda: cpu_has("dotprod"))
_DOTPROD_ALONE = Need("dotprod without i8mm", lambda: cpu_has("dotprod") and not cpu_has("i8mm"))


def lacking() -> NoReturn:
    raise Unsupported("this ACL has no such option")


def fusing(name: str, a: float = 0, b: float = 0) -> FullyConnectedLayerInfo:
    info = FullyConnectedLayerInfo()
    info.activation_info = ActivationLayerInfo(ActivationFunction[name], a, b)
    return info


def _refuses_3d(product: Product) -> bool:
    info, a, d = product.info, product.a, product.d
    is_assembly = product.steps.roles.is_baked(product.b) and not a.is_quantized
    is_alike = not info.reinterpret_input_as_3d() or a.shape[1:3] == d.shape[1:3]
    return has_3d_flags(info) and not (is_assembly and is_alike and info.depth_output_gemm3d())


Fault(
    "gemm-3d-flags",
    "GEMM and GEMMLowp refuse reinterpret_input_as_3d alone, and any 3-D flag with no assembly kernel",
    Where("GEMM", LOWP, seen=ALL),
    applies=of_product(_refuses_3d),
    remedy=AS_ROWS,
    reproducer=lambda: Problem(
        holding([[[1]], [[2]]]),
        holding([[3]]),
        None,
        wanted([[3], [6]]),
        1,
        0,
        GEMMInfo(False, False, True, 0, True),
    ),
    symptom=Symptom.REFUSED,
)


def _kernel_is_plain(product: Product) -> bool:
    """Whether GEMM is sure not to use an assembly kernel."""
    if product.family != "GEMM":
        return False
    scales_c = product.c is not None and product.steps.argument("beta") not in (0, 1)
    return scales_c or (product.batches > 1 and not product.steps.roles.is_baked(product.b))


Fault(
    "gemm-inner-activation",
    "GEMM and FullyConnected hand most activations to an activation kernel, whose own faults then show",
    Where(FULLY_CONNECTED, "GEMM", seen=ALL),
    applies=of_product(
        lambda it: (
            not it.a.is_quantized
            and it.activation.enabled()
            and (not it.kernel_clamps or _kernel_is_plain(it) or not it.steps.roles.is_baked(it.b))
        )
    ),
    remedy=ACTIVATE_AFTERWARDS,
    reproducer=lambda: Problem(
        holding([[np.nan]]), holding([[1]] * 24), None, wanted([[np.nan] * 24]), fusing("SOFT_RELU")
    ),
)

Fault(
    "gemm-nan-vector",
    "A product of one row turns NaN into 0 with a fused RELU",
    Where(FULLY_CONNECTED, "GEMM", seen="20.08", fixed="24.11", needs=[AARCH64]),
    applies=of_product(lambda it: not it.a.is_quantized and it.kernel_clamps and _is_vector(it)),
    remedy=ACTIVATE_AFTERWARDS,
    reproducer=lambda: Problem(
        holding([[np.nan]]), holding([[1]] * 24), None, wanted([[np.nan] * 24]), fusing("RELU")
    ),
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
        and products.whole_tiles(columns, kind) != columns
        and (IS_ARMHF or not is_spared or bool(product.b.spec.blocking))
        and not _kernel_is_plain(product)
    )


def _widen_unless_finite(product: Product) -> None:
    steps, c, d = product.steps, product.c, product.d
    if steps.argument("beta") == 0:
        c = None
    test = products.test_finite(steps, product.a, product.b, c, d if product.accumulates else None)
    with steps.when(test, True):
        steps.native()
    with steps.when(test, False):
        width = products.whole_tiles(d.dim(0), d.data_type)
        if product.accumulates:
            wide = products.zero_extended(steps, d, 0, width)
        else:
            wide = steps.temporary(d, shape=(width, *d.shape[1:]))
        b = products.zero_extended(steps, product.b, 1 - product.b_axis, width)
        product.native(b=b, c=c and products.zero_extended(steps, c, 0, width), d=wide)
        convert(steps, wide.part(d.shape, [0] * d.rank), d)


def _one_nan() -> Problem:
    x = np.ones((64, 64))
    x[1, 2] = np.nan
    info = FullyConnectedLayerInfo()
    if cpu_has("bf16"):  # it may have SVE too, whose kernels for F32 keep NaN
        info.enable_fast_math = True
    return Problem(holding(x), holding(np.ones((35, 64))), None, wanted(x @ np.ones((64, 35))), info)


Fault(
    "gemm-nan-tail",
    "A product turns NaN into -inf, or into a RELU's 0, in the columns after the last whole tile",
    Where(*_ON_FLOATS, seen=ALL),
    applies=of_product(_has_clamped_tail),
    remedy=detour(
        "a run whose inputs are not all finite gets columns of zeros to fill the tile", _widen_unless_finite
    ),
    reproducer=_one_nan,
)


def _sum_in_pieces(product: Product, longest: int = LONGEST_FLOAT_SUM) -> None:
    steps, (a, d) = product.steps, product.flat()
    lefts = products.cut(steps, a, product.a_axis, longest)
    rights = products.cut(steps, product.b, product.b_axis, longest)

    def multiply(index: int, target: Operand) -> None:
        c = None if index else product.c
        product.native(
            ActivationLayerInfo(), a=lefts[index], b=rights[index], c=c, d=target, accumulate=False
        )

    total = products.add_up(steps, len(lefts), multiply, d)
    if product.accumulates:
        steps.layer("ArithmeticAddition", total, d, d, ConvertPolicy.SATURATE)
    else:
        convert(steps, total, d)
    product.activate()


def _long_row(value: float, count: int, *description: Any) -> Data:
    return holding(np.full((1, count), value), *description)


Fault(
    "gemm-long-float-sum",
    "A product adds its terms one by one in F32, so a long sum drifts",
    Where("GEMM", FULLY_CONNECTED, "MatMul", seen=ALL, backends="NE CL"),
    applies=of_product(lambda it: it.a.data_type is DataType.F32 and it.inner > LONGEST_FLOAT_SUM),
    remedy=detour(f"sums of at most {LONGEST_FLOAT_SUM:,} terms are added pairwise", _sum_in_pieces),
    reproducer=lambda: Problem(
        _long_row(0.7, 60_000),
        holding(np.ones((60_000, 1))),
        holding([0]),
        wanted([[42_000]]),
        1,
        2,
        GEMMInfo(False, False, False),
    ),
)

Fault(
    "gemm-last-pair",
    "An F32 product crashes if the last block of its sums has two terms, as with 3,950",
    Where(*_ON_FLOATS, seen="24.11", needs=[F32_MMLA]),
    applies=of_product(lambda it: it.a.data_type is DataType.F32 and products.ends_in_one_pair(it.inner)),
    remedy=detour("shorter sums are added", lambda it: _sum_in_pieces(it, products.SAFE_MMLA_SUM)),
    reproducer=lambda: Problem(_long_row(1, 3950), _long_row(1, 3950), None, wanted([[3950]])),
)


def _sums_overflow(product: Product) -> bool:
    """For a float output, the offsets' terms are summed on their own."""
    is_float = not product.d.is_quantized and product.d.data_type is not DataType.S32
    return product.a.is_quantized and product.reach * (1 + is_float) > LARGEST_SUM


Fault(
    "gemm-long-integer-sum",
    "A quantized product wraps around when a sum passes 32 bits, as one of 33,026 terms can",
    Where(*_ON_INTEGERS, seen=ALL, backends="NE CL"),
    applies=of_product(_sums_overflow),
    remedy=EXACTLY,
    reproducer=lambda: Problem(
        *[_long_row(255, 40_000, "QASYMM8", 1) for _ in "ab"], None, wanted([[130]], "QASYMM8", 2e7)
    ),
)

Fault(
    "gemm-large-gain",
    "A quantized product wraps around when it scales a sum up past 32 bits",
    Where(*_ON_INTEGERS, seen=ALL, backends="NE CL"),
    applies=of_product(lambda it: it.d.is_quantized and it.reach > it.scaling.limit),
    remedy=EXACTLY,
    reproducer=lambda: Problem(
        *[holding([[100]], _INT8, 1) for _ in "ab"], None, wanted([[127]], _INT8, 5e-6, 3)
    ),
)

Fault(
    "gemm-wide-stack",
    "A very wide quantized product whose weights have an offset overflows the stack",
    Where(*_ON_INTEGERS, seen="24.11 52.3.0", absent="20.08", needs=[AARCH64, _DOTPROD]),
    applies=lambda b, d: d.is_quantized and d.dim(0) > 2**17 and b.quantization.uniform().offset,
    remedy=EXACTLY,
    reproducer=lambda: Problem(
        holding([[1]], _INT8, 1),
        holding(np.full((400_001, 1), 5), _INT8, 1, 1),
        None,
        wanted(np.full((1, 400_001), 8), _INT8, 0.5),
    ),
)


def _addend(product: Product) -> Operand | None:
    """The S32 tensor that the sums are added to."""
    addend = product.d if product.accumulates else product.c
    return addend if addend is not None and addend.data_type is DataType.S32 else None


def _exactly_if_large(product: Product) -> None:
    steps, addend = product.steps, _addend(product)
    assert addend is not None
    limit = product.scaling.limit if product.d.is_quantized else LARGEST_SUM
    test = products.test_within(steps, addend, limit - product.reach)
    with steps.when(test, True):
        steps.native()
    with steps.when(test, False):
        exactly(product)


Fault(
    "gemm-large-bias",
    "A quantized product wraps around when a sum and its bias, or what it accumulates into, pass 32 bits",
    Where(FULLY_CONNECTED, LOWP, seen=ALL, backends="NE CL"),
    applies=of_product(_addend),
    remedy=detour(
        "if the bias is so large, it is added to the S32 sums in F32", _exactly_if_large, refuses=True
    ),
    reproducer=lambda: Problem(
        *[holding([[100]], _INT8, 1) for _ in "ab"], holding([2**31 - 1], "S32"), wanted([[64]], _INT8, 2**25)
    ),
)

Fault(
    "gemm-small-gain",
    "A quantized product gives 0 if the output's scale is over 100,000 times that of the sums",
    Where(FULLY_CONNECTED, seen="20.08", fixed="24.11"),
    applies=of_product(lambda it: it.a.is_quantized and it.scaling.gains[0] < LEAST_OLD_GAIN),
    remedy=EXACTLY,
    reproducer=lambda: Problem(
        *[_long_row(250, 64, "QASYMM8", 1) for _ in "ab"], None, wanted([[20]], "QASYMM8", 200_000)
    ),
)


def _unsigned_if_needed(product: Product) -> None:
    steps, a, b, d = product.steps, product.a, product.b, product.d
    test = products.test_within(steps, b, 127)
    with steps.when(test, True):
        steps.native()
    with steps.when(test, False):
        b = flipped(product, b)
        if not products.is_signed(a):  # ACL would have made it signed
            exactly(product, (a, b))
        elif product.family != LOWP or d.data_type is DataType.S32 or (d.is_quantized and _is_plain(product)):
            flip_signs(product, a=flipped(product, a), b=b)
        else:
            exactly(product, (flipped(product, a), b))


def _is_plain(product: Product) -> bool:
    stage = product.scaling.stage
    return stage.type is not QUANTIZE_DOWN and not stage.is_quantized_per_channel


def _least(*shape: int) -> Data:
    return holding(np.reshape([-128, *[0] * 7] * 2, shape), _INT8, 1)


def _pairs_bytes(product: Product) -> bool:
    """The kernel pairs products that are eight places apart."""
    return product.b.data_type.name in (_INT8, "QSYMM8_PER_CHANNEL") and product.inner > 8


_UNSIGNED = detour("if b holds -128, both factors are made unsigned", _unsigned_if_needed, refuses=True)

Fault(
    "gemm-minus-128",
    "A product of signed bytes adds two products of -128 by -128 in 16 bits, where they wrap around",
    Where(*_ON_INTEGERS, seen=ALL, needs=[NO_DOTPROD]),
    applies=of_product(_pairs_bytes),
    remedy=_UNSIGNED,
    reproducer=lambda: Problem(_least(1, 16), _least(1, 16), None, wanted([[64]], _INT8, 512)),
)

Fault(
    "gemm-minus-128-narrow",
    "Even with dotprod, -128 by -128 wraps around for a float output, and on small cores for a narrow one",
    Where(LOWP, FULLY_CONNECTED, "MatMul", seen="24.11 52.3.0", needs=[AARCH64, _DOTPROD_ALONE]),
    applies=of_product(lambda it: _pairs_bytes(it) and (it.d.dim(0) <= 8 or it.d.data_type is DataType.F32)),
    remedy=_UNSIGNED,
    reproducer=lambda: (
        Problem(_least(1, 16), _least(16, 1), None, wanted([[32768]]))
        if hasattr(GEMMInfo, "accumulate")
        else lacking()
    ),
)
