"""GEMM and MatMul on the CPU."""

from __future__ import annotations

import numpy as np

from ..._generated import options
from ..._generated.enums import ActivationFunction
from ..._generated.options import ActivationLayerInfo, GEMMInfo
from ..._rules._products import batch_axis, has_3d_flags
from ..._values.dimensions import without_trailing_ones
from ..matrices import (
    ACTIVATE_AFTERWARDS,
    ADD_AFTERWARDS,
    KEEP_TWO_DIMENSIONS,
    Product,
    as_rows,
    detour,
    of_product,
)
from ..problem import Problem, holding, wanted
from ..record import ALL, ARMHF, Fault, Setup, Symptom, Where
from . import gemm_shared  # noqa: F401

A, EYE = np.array([[1, 2], [3, 4]]), np.eye(2)


def is_row(product: Product) -> bool:
    return product.c is not None and product.c.count == product.c.dim(0) == product.d.dim(0)


def broadcasts(product: Product) -> bool:
    return product.c is not None and product.c.count < product.d.count


def _beta(product: Product) -> float:
    return 0.0 if product.c is None else float(product.steps.argument("beta"))


def _keeps_b(product: Product) -> bool:
    return product.steps.roles.is_baked(product.b)


def _may_use_assembly(product: Product) -> bool:
    """Otherwise a plain kernel runs, which 20.08 uses for any changing b."""
    return _keeps_b(product) or product.batches == 1


def _reread_b(product: Product) -> None:
    product.steps.roles.rereads(product.b)
    product.native(b=product.b.view(dynamic=True), reshape_b_only_on_first_run=False)


Fault(
    "gemm-stale-b",
    "GEMM keeps the first run's b, unless it is told that b changes",
    Where("GEMM", seen=ALL, backends="NE CL"),
    applies=of_product(
        lambda it: _keeps_b(it) and (it.steps.changes(it.b) or not it.info.reshape_b_only_on_first_run())
    ),
    remedy=detour("once b has changed, or if it is marked as changing, ACL is told", _reread_b),
    reproducer=lambda: Setup(
        [Problem(holding(A), holding(EYE * gain), None, wanted(A * gain), 1, 0) for gain in (1, 2)]
    ),
)

Fault(
    "gemm-beta",
    "GEMM ignores beta with the default GEMMInfo, and otherwise refuses a c that is a row",
    Where("GEMM", seen="20.08", fixed="24.11"),
    applies=of_product(
        lambda it: it.c and (_beta(it) != 1 if _keeps_b(it) else broadcasts(it) or has_3d_flags(it.info))
    ),
    remedy=ADD_AFTERWARDS,
    reproducer=lambda: Problem(holding(A[:1]), holding(EYE), holding([[10, 20]]), wanted([[6, 12]]), 1, 0.5),
)

Fault(
    "gemm-matrix-c",
    "GEMM with beta=1 takes c for one row, whatever its shape",
    Where("GEMM", seen=ALL),
    applies=of_product(
        lambda it: _beta(it) == 1 and not is_row(it) and (_may_use_assembly(it) or broadcasts(it))
    ),
    remedy=ADD_AFTERWARDS,
    reproducer=lambda: Problem(holding(A), holding(EYE), holding(10 * A), wanted(11 * A), 1, 1),
)

Fault(
    "gemm-scaled-c",
    "GEMM with a beta other than 0 or 1 refuses a c that broadcasts, and most ways to batch b",
    Where("GEMM", seen="24.11 52.3.0", absent="20.08"),
    applies=of_product(
        lambda it: (
            _beta(it) not in (0, 1)
            and (broadcasts(it) or has_3d_flags(it.info) or (it.batches > 1 and _keeps_b(it)))
        )
    ),
    remedy=ADD_AFTERWARDS,
    reproducer=lambda: Problem(holding(A), holding(EYE), holding([10, 10]), wanted(A + 5), 1, 0.5),
    symptom=Symptom.REFUSED,
)

Fault(
    "gemm-late-alpha",
    "GEMM multiplies by alpha only after it has added c and applied a RELU",
    Where("GEMM", seen=ALL),
    applies=of_product(
        lambda it: (
            it.steps.argument("alpha") != 1
            and (_beta(it) == 1 or (it.kernel_clamps and not _beta(it)))
            and _may_use_assembly(it)
        )
    ),
    remedy=ADD_AFTERWARDS,
    reproducer=lambda: Problem(holding(A), holding(EYE), holding([10, 10]), wanted(2 * A + 10), 2, 1),
)


def accumulating(batches: int, constant: bool) -> Problem:
    a = np.array([A] * batches)
    total = holding(10 * a)
    total.expected = wanted(11 * a).expected
    info = GEMMInfo(False, False, constant, accumulate=True)
    return Problem(holding(a), holding([EYE] * batches), None, total, 1, 0, info)


Fault(
    "gemm-accumulate-batches",
    "GEMM ignores accumulate for a batch of changing matrices",
    Where("GEMM", seen="24.11 52.3.0"),
    applies=of_product(lambda it: it.accumulates and not _may_use_assembly(it)),
    remedy=ADD_AFTERWARDS,
    reproducer=lambda: accumulating(2, False) if hasattr(GEMMInfo, "accumulate") else gemm_shared.lacking(),
)


def _misplaces_batches(product: Product) -> bool:
    """The assembly kernels look for them in a's fourth dimension, and the plain one in its third."""
    a, b = product.a, product.b
    if _keeps_b(product):
        return product.batches > 1 and batch_axis(a, b) == 2
    return product.batches > 1 and len(without_trailing_ones(a.shape)) > 3


def _regroup_batches(product: Product) -> None:
    a, b, c, d = product.a, product.b, product.c, product.d
    batches = (1, product.batches) if _keeps_b(product) else (product.batches,)
    product.native(
        a=as_rows(a, *batches),
        b=as_rows(b, product.batches),
        c=c if c is None or broadcasts(product) else as_rows(c, *batches),
        d=as_rows(d, *batches),
    )


Fault(
    "gemm-batched-b",
    "GEMM with a batched b pairs the wrong matrices unless a's batch is where its kernel expects",
    Where("GEMM", seen=ALL),
    applies=of_product(_misplaces_batches),
    remedy=detour("the same bytes are described with the batch there", _regroup_batches),
    reproducer=lambda: Problem(holding([A, -A]), holding([EYE, 2 * EYE]), None, wanted([A, -2 * A]), 1, 0),
)


def _doubling(constant: bool, activation: ActivationLayerInfo, expected: object) -> Problem:
    a, b = (holding(values, constant=constant) for values in (A, 2 * EYE))
    if not hasattr(options, "MatMulInfo"):
        gemm_shared.lacking()
    return Problem(
        a, b, wanted(np.array(expected)), options.MatMulInfo(), options.CpuMatMulSettings(), activation
    )


Fault(
    "matmul-constant-inputs",
    "MatMul refuses tensors that are not marked as changing",
    Where("MatMul", seen="24.11 52.3.0"),
    applies=lambda a, b: a.spec.constant or b.spec.constant,
    remedy=detour(
        "they are marked so",
        lambda it: it.native(
            a=it.a.view(constant=False, dynamic=True), b=it.b.view(constant=False, dynamic=True)
        ),
    ),
    reproducer=lambda: _doubling(True, ActivationLayerInfo(), 2 * A),
    symptom=Symptom.REFUSED,
)

Fault(
    "matmul-activation",
    "MatMul on floats ignores any activation but a RELU from 0",
    Where("MatMul", seen="24.11 52.3.0"),
    applies=of_product(lambda it: not it.a.is_quantized and it.activation.enabled() and not it.kernel_clamps),
    remedy=ACTIVATE_AFTERWARDS,
    reproducer=lambda: _doubling(False, ActivationLayerInfo(ActivationFunction.SQUARE), 4 * A * A),
)

Fault(
    "gemm-interleave-one-row",
    "GEMMInterleave4x4 divides by zero for a matrix of one row",
    Where("GEMMInterleave4x4", seen="20.08", needs=[ARMHF]),
    applies=lambda input: input.used_rank == 1,
    remedy=KEEP_TWO_DIMENSIONS,
    reproducer=lambda: Problem(holding([[1, 2]], "S16"), wanted([[1, 0, 0, 0, 2, 0, 0, 0]], "S16")),
)
