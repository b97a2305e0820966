"""GEMM and MatMul on the CPU."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._generated import options
from ..._generated.options import ActivationLayerInfo, GEMMInfo
from ..._rules._products import batch_axis, has_3d_flags
from ..._values.dimensions import without_trailing_ones
from ..matrices import ADD_AFTERWARDS, REREAD_B, Product
from ._vocabulary import *
from .gemm_shared import EYE, A, gemm


def is_row(product: Product) -> bool:
    return product.c is not None and product.c.count == product.c.dim(0) == product.d.dim(0)


def broadcasts(product: Product) -> bool:
    return product.c is not None and product.c.count < product.d.count


def _may_use_assembly(product: Product) -> bool:
    """Otherwise a plain kernel runs, which 20.08 uses for any changing b."""
    return product.keeps_b or product.batches == 1


Limit(
    "gemm-stale-b",
    "GEMM prepares b once, unless it is told that b changes",
    on_cpu_and_cl("GEMM"),
    applies=lambda product: (
        product.keeps_b
        and (product.steps.changes(product.b) or not product.info.reshape_b_only_on_first_run())
    ),
    remedy=REREAD_B,
    reproducer=lambda: Setup([gemm(A, EYE), gemm(A, 2 * EYE)]),
)

Defect(
    "gemm-beta",
    "GEMM ignores beta with the default GEMMInfo, and otherwise refuses a c that is a row",
    before_24_11("GEMM"),
    applies=lambda product: (
        product.c
        and (product.beta != 1 if product.keeps_b else broadcasts(product) or has_3d_flags(product.info))
    ),
    remedy=ADD_AFTERWARDS,
    reproducer=lambda: gemm(A[:1], EYE, [[10, 20]], 1, 0.5),
    source="NEGEMM.cpp: configure",
    usual=True,
)

Defect(
    "gemm-matrix-c",
    "GEMM with beta=1 takes c for one row, whatever its shape",
    on_cpu("GEMM"),
    applies=lambda product: (
        product.beta == 1 and not is_row(product) and (_may_use_assembly(product) or broadcasts(product))
    ),
    remedy=ADD_AFTERWARDS,
    reproducer=lambda: gemm(A, EYE, 10 * A, 1, 1),
    source="cpu/operators/CpuGemm.cpp: configure",
    usual=True,
)

Limit(
    "gemm-scaled-c",
    "GEMM with a beta other than 0 or 1 refuses a c that broadcasts, and most ways to batch b",
    since_24_11("GEMM"),
    applies=lambda product: (
        product.beta not in (0, 1)
        and (broadcasts(product) or has_3d_flags(product.info) or (product.batches > 1 and product.keeps_b))
    ),
    remedy=ADD_AFTERWARDS,
    reproducer=lambda: gemm(A, EYE, [10, 10], 1, 0.5),
    symptom=REFUSED,
)

Defect(
    "gemm-late-alpha",
    "GEMM multiplies by alpha only after it has added c and applied a RELU",
    on_cpu("GEMM"),
    applies=lambda product: (
        product.steps.argument("alpha") != 1
        and (product.beta == 1 or (product.kernel_clamps and not product.beta))
        and _may_use_assembly(product)
    ),
    remedy=ADD_AFTERWARDS,
    reproducer=lambda: gemm(A, EYE, [10, 10], 2, 1),
    source="cpu/operators/CpuGemm.cpp: run",
    usual=True,
)


def accumulating(batches: int, constant: bool) -> Problem:
    newer(GEMMInfo, "accumulate")
    a = np.array([A] * batches)
    total = expect(11 * a, values=np.float32(10 * a))
    return Problem(
        given(a), given([EYE] * batches), None, total, 1, 0, GEMMInfo(False, False, constant, accumulate=True)
    )


Defect(
    "gemm-accumulate-batches",
    "GEMM ignores accumulate for a batch of changing matrices",
    Where("GEMM", seen="24.11 52.3.0"),
    applies=lambda product: product.accumulates and not _may_use_assembly(product),
    remedy=ADD_AFTERWARDS,
    reproducer=lambda: accumulating(2, False),
    source="cpu/operators/CpuGemm.cpp: configure",
)


def _misplaces_batches(product: Product) -> bool:
    """The assembly kernels look for them in a's fourth dimension, and the plain one in its third."""
    a, b = product.a, product.b
    if product.keeps_b:
        return product.batches > 1 and batch_axis(a, b) == 2
    return product.batches > 1 and len(without_trailing_ones(a.shape)) > 3


def _regroup_batches(product: Product) -> None:
    product.as_matrices(*((1, product.batches) if product.keeps_b else (product.batches,)))


Limit(
    "gemm-batched-b",
    "GEMM pairs a batched b with a's matrices only if a's batch is in the dimension that its kernel expects",
    on_cpu("GEMM"),
    applies=_misplaces_batches,
    remedy=Detour("the same bytes are described with the batch there", _regroup_batches),
    reproducer=lambda: gemm([A, -A], [EYE, 2 * EYE]),
)


def _doubling(constant: bool, activation: ActivationLayerInfo, expected: Any) -> Problem:
    a, b = (given(values, constant=constant) for values in (A, 2 * EYE))
    return Problem(
        a, b, expect(expected), newer(options, "MatMulInfo")(), options.CpuMatMulSettings(), activation
    )


Limit(
    "matmul-constant-inputs",
    "MatMul refuses tensors that are not marked as changing",
    Where("MatMul", seen="24.11 52.3.0"),
    applies=lambda a, b: a.spec.constant or b.spec.constant,
    remedy=viewing("they are marked so", lambda tensor: tensor.view(constant=False, dynamic=True), "a", "b"),
    reproducer=lambda: _doubling(True, ActivationLayerInfo(), 2 * A),
    symptom=REFUSED,
)

Defect(
    "matmul-activation",
    "MatMul on floats ignores any activation but a RELU from 0",
    Where("MatMul", seen="24.11 52.3.0"),
    applies=lambda product: (
        not product.a.is_quantized and product.activation.enabled() and not product.kernel_clamps
    ),
    remedy=ACTIVATE_AFTERWARDS,
    reproducer=lambda: _doubling(False, fused("SQUARE"), 4 * A * A),
    source="CpuMatMul.cpp: configure",
    usual=True,
)

Defect(
    "gemm-interleave-one-row",
    "GEMMInterleave4x4 divides by zero for a matrix of one row",
    Where("GEMMInterleave4x4", seen="20.08", needs=[ARMHF]),
    applies=lambda input: input.used_rank == 1,
    remedy=showing(2),
    reproducer=lambda: Problem(given([[1, 2]], "S16"), expect([[1, 0, 0, 0, 2, 0, 0, 0]], "S16")),
    symptom=CRASH,
    source="NEGEMMInterleave4x4Kernel.cpp: gemm_interleave_16bit_elements",
)
