"""Matrix products on real values."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import acl_py

from ..._faults.problem import Data, Problem, expect
from ..._generated.enums import DataType
from ..._generated.options import GEMMInfo
from ..._values.data_types import QUANTIZED, Array
from .._draw import Draw
from . import case
from ._common import FLOATS, QUANTIZED_8, fused_activation
from ._moving import moved

MOVED = (DataType.F32, DataType.S16, DataType.QASYMM8)


def matrix_sizes(draw: Draw) -> tuple[int, int, int]:
    """Rows, inner size and columns. One row selects other kernels."""
    rows = {"long": [1, 2, 5], "specials": [1, 5, 40, 64]}.get(draw.hard, [1, 2, 5, 9, 13])
    sizes = draw.choice(rows, wild=[4, 8, 33]), draw.width()
    return *sizes, draw.choice([1, 3, 13]) if draw.hard == "long" else draw.width()


def batch_sizes(draw: Draw, low: int = 0) -> tuple[int, ...]:
    if draw.hard in ("long", "specials"):  # their matrices are large
        return (2,) * draw.integer(low, 1)
    return tuple(draw.integer(1, 3) for _ in range(draw.choice([low, 1, 2], wild=[3])))


def factor(draw: Draw, shape: tuple[int, ...], data_type: DataType, **fields: Any) -> Data:
    """Ordinary floats stay within 1, so that the error of a long sum stays small."""
    is_hard = draw.hard == "specials" if data_type is DataType.F16 else draw.hard
    draw.needs(data_type is not DataType.F16 or draw.hard != "long", "ACL's reference sums F16 in F16")
    return draw.tensor(shape, data_type, *(() if data_type in QUANTIZED or is_hard else (-1, 1)), **fields)


def bias_reach(draw: Draw, usual: int) -> int:
    return draw.choice([usual, 2**31 - 1]) if draw.hard else usual


def _largest(values: Array) -> float:
    return float(np.abs(values[np.isfinite(values)]).max(initial=0))


def feeding(sums: Array, left: Data, right: Data) -> float:
    """The largest value that feeds a result: a sum before its activation, or one product."""
    return max(_largest(sums), _largest(left.real) * _largest(right.real))


def expect_sums(draw: Draw, real: Array, like: Data, terms: int, largest: float | None = None) -> Data:
    """The result of dot products with this many terms."""
    if like.data_type in QUANTIZED:
        usual = 12 * (terms if draw.hard in ("long", "extremes") else math.sqrt(terms))
        reach = draw.choice([usual] * 3, wild=[1, 0.1, 0.02, 1e-4, 1e6, 1e12])
        return expect(real, like, quantization=draw.quantization(like.data_type, reach))
    if like.data_type is DataType.F16:  # ACL rounds each partial sum to F16
        return expect(real, like, atol=(0.01 + 0.001 * terms) * (16 if draw.hard == "specials" else 1))
    return expect(real, like, atol=1e-4 * largest if draw.hard and largest else None)


@case("GEMM", data_type=FLOATS, addend=("none", "row", "matrix", "broadcast"), batched_b=(False, True))
def gemm(draw: Draw, data_type: DataType, addend: str, batched_b: bool) -> Problem:
    (rows, inner, columns), batches = matrix_sizes(draw), batch_sizes(draw, int(batched_b))
    a = factor(draw, (*batches, rows, inner), data_type)
    transposed = hasattr(GEMMInfo, "pretranspose_B") and draw.integer(0, 3) == 0
    b_shape = (columns, inner) if transposed else (inner, columns)
    b = factor(draw, (*batches, *b_shape) if batched_b else b_shape, data_type)
    alpha, beta = draw.choice([(1, 1), (1, 1), (2, 1), (1, 0.5), (-0.75, -2), (1.5, 0), (0, 1)])
    result = alpha * a.real @ (b.real.swapaxes(-1, -2) if transposed else b.real)
    c = None
    if addend != "none":
        shape = tuple(size if addend == "matrix" or draw.flag() else 1 for size in result.shape)
        c = factor(draw, (columns,) if addend == "row" else shape, data_type)
        result = result + beta * c.real if beta else result
    activation, function = fused_activation(draw)
    info = GEMMInfo(False, False, draw.flag(), activation_info=activation)
    if transposed:
        info.set_pretranspose_B(True)
    d = expect_sums(draw, function(result), a, inner, feeding(result, a, b))
    return Problem(a, b, c, d, alpha, beta, info)


@case("GEMM", form=("3-D input", "3-D output", "3-D both", "a B for each group", "vector"))
def reshaping_gemm(draw: Draw, form: str) -> Problem:
    (rows, inner, columns), depth, batch = matrix_sizes(draw), draw.integer(1, 3), draw.integer(2, 3)
    deep, flat = (batch, depth, rows), (batch, depth * rows)
    a_shape, d_shape = {"3-D input": (deep, flat), "3-D output": (flat, deep), "vector": ((), ())}.get(
        form, (deep, deep)
    )
    a = factor(draw, (*a_shape, inner), DataType.F32)
    grouped = form == "a B for each group"
    b = factor(draw, (batch, inner, columns) if grouped else (inner, columns), DataType.F32)
    c = factor(draw, (columns,), DataType.F32)
    result = (a.real @ (b.real[:, None] if grouped else b.real) + c.real).reshape(*d_shape, columns)
    output_depth = depth if form in ("3-D output", "3-D both") else 0
    info = GEMMInfo(False, False, draw.flag(), output_depth, form in ("3-D input", "3-D both"))
    return Problem(a, b, c, expect_sums(draw, result, a, inner, feeding(result, a, b)), 1, 1, info)


@case("GEMM", batched_b=(False, True))
def accumulating_gemm(draw: Draw, batched_b: bool) -> Problem:
    draw.needs(hasattr(GEMMInfo, "accumulate"), "this release cannot accumulate")
    (rows, inner, columns), batches = matrix_sizes(draw), batch_sizes(draw)
    a = factor(draw, (*batches, rows, inner), DataType.F32)
    b = factor(draw, (*batches * batched_b, inner, columns), DataType.F32)
    d = factor(draw, (*batches, rows, columns), DataType.F32)
    activation, function = fused_activation(draw)
    result = d.real + a.real @ b.real
    total = expect_sums(draw, function(result), d, inner, feeding(result, a, b))
    d.expected, d.atol = total.expected, total.atol
    return Problem(
        a, b, None, d, 1, 0, GEMMInfo(False, False, draw.flag(), activation_info=activation, accumulate=True)
    )


@case("MatMul", data_type=(*FLOATS, *QUANTIZED_8), adjoint=("neither", "lhs", "rhs", "both"))
def matmul(draw: Draw, data_type: DataType, adjoint: str) -> Problem:
    draw.needs_aarch64(data_type in QUANTIZED_8)
    (rows, inner, columns), batches = matrix_sizes(draw), batch_sizes(draw)
    adj_lhs, adj_rhs = adjoint in ("lhs", "both"), adjoint in ("rhs", "both")
    lhs = factor(draw, batches + ((inner, rows) if adj_lhs else (rows, inner)), data_type)
    rhs = factor(draw, batches + ((columns, inner) if adj_rhs else (inner, columns)), data_type)
    result = np.einsum(
        f"...{'km' if adj_lhs else 'mk'},...{'nk' if adj_rhs else 'kn'}->...mn", lhs.real, rhs.real
    )
    activation, function = fused_activation(draw)
    info = acl_py.MatMulInfo().adj_lhs(adj_lhs).adj_rhs(adj_rhs)
    settings = acl_py.GpuMatMulSettings() if draw.backend == "CL" else acl_py.CpuMatMulSettings()
    dst = expect_sums(draw, function(result), lhs, inner, feeding(result, lhs, rhs))
    return Problem(lhs, rhs, dst, info, settings, activation)


def _zero_extended(array: Array, axis: int, multiple: int) -> Array:
    widths = [(0, 0)] * array.ndim
    widths[axis] = (0, -array.shape[axis] % multiple)
    return np.pad(array, widths)


@case("GEMMInterleave4x4", data_type=MOVED)
def interleave(draw: Draw, data_type: DataType) -> Problem:
    (rows, columns, _), batches = matrix_sizes(draw), batch_sizes(draw)
    x = draw.tensor((*batches, rows, columns), data_type)
    blocks = _zero_extended(x.stored, -2, 4).reshape(*batches, -1, 4, columns)
    return Problem(x, moved(blocks.swapaxes(-1, -2).reshape(*batches, -1, 4 * columns), x))


@case("GEMMTranspose1xW", data_type=MOVED)
def transpose_1xw(draw: Draw, data_type: DataType) -> Problem:
    (rows, columns, _), batches = matrix_sizes(draw), batch_sizes(draw)
    x = draw.tensor((*batches, rows, columns), data_type)
    lanes = 16 // x.stored.itemsize
    blocks = _zero_extended(x.stored, -1, lanes).reshape(*batches, rows, -1, lanes)
    return Problem(x, moved(blocks.swapaxes(-2, -3).reshape(*batches, -1, rows * lanes), x))
