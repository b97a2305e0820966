"""Matrix products."""

from __future__ import annotations

from ... import ops
from ..._graph.types import broadcast, require
from ..._model import xp
from ...ops import Value
from .table import operator

operator("MatMul", on_arrays=True)(xp.matmul)
operator("Einsum")(lambda x, *others, equation: ops.einsum(equation, x, *others))


@operator("Gemm", since=7)
def gemm(
    a: Value,
    b: Value,
    c: Value | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    require(a.ndim and b.ndim == 2, "needs two matrices")
    a, weight = a.swapaxes(-1, -2) if transA and a.ndim > 1 else a, b if transB else b.T
    if a.dtype.kind in "iu":
        require(alpha.is_integer() and beta.is_integer(), "needs a whole alpha and beta for integers")
        total = xp.multiply(xp.matmul(a, weight.T), xp.number(int(alpha), a))
        return xp.as_value(total if c is None else xp.add(total, xp.multiply(c, xp.number(int(beta), c))))
    if alpha == beta == 1 and (c is None or c.shape == weight.shape[:1]):
        return ops.linear(a, weight, c)
    y = ops.linear(a, weight) if alpha == 1 else ops.linear(a, weight) * alpha
    if c is None or not beta:
        return y
    require(broadcast(c.shape, y.shape) == y.shape, f"C must broadcast to {y.shape}")
    return y + (c if beta == 1 else c * beta)
