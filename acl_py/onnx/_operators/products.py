"""Matrix products."""

from __future__ import annotations

from ... import ops
from ...ops import Value
from .._node import Node, Operand, operator

operator("MatMul")(lambda n, a, b: a @ b)
operator("Einsum")(lambda n, *operands: ops.einsum(n.get("equation"), *operands))


@operator("Gemm")
def gemm(n: Node, a: Value, b: Value, c: Operand = None) -> Value:
    alpha, beta = n.get("alpha", 1.0), n.get("beta", 1.0)
    a, weight = a.swapaxes(-1, -2) if n.get("transA") and a.ndim > 1 else a, b if n.get("transB") else b.T
    if alpha == beta == 1 and (c is None or c.shape == weight.shape[:1]):
        return ops.linear(a, weight, c)
    y = ops.linear(a, weight) if alpha == 1 else ops.linear(a, weight) * alpha
    return y if c is None or not beta else y + (c if beta == 1 else c * beta)
