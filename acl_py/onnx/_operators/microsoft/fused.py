"""Products and convolutions with what follows them, and the forms of Gelu."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .... import ops
from ...._graph.types import require
from ....ops import Value
from ..images import conv
from ..products import gemm
from ..table import OPERATORS, chosen
from .domain import microsoft, plus

# Standard operators, each with its attributes in the order of activation_params.
_ACTIVATIONS = {
    "Clip": "min max", "Elu": "alpha", "HardSigmoid": "alpha beta", "HardSwish": "", "LeakyRelu": "alpha",
    "Relu": "", "Selu": "alpha gamma", "Sigmoid": "", "Softplus": "", "Softsign": "", "Tanh": "",
    "ThresholdedRelu": "alpha",
}  # fmt: skip

microsoft("Gelu")(lambda x: ops.gelu(x))
microsoft("BiasGelu")(lambda x, bias: ops.gelu(x + bias))
microsoft("FastGelu")(lambda x, bias=None: ops.gelu(plus(x, bias), "tanh"))
microsoft("QuickGelu")(lambda x, *, alpha=1.702: _standard("Swish", x, alpha=alpha))


def _standard(name: str, x: Value, **attributes: float) -> Value:
    y: Value = OPERATORS.newest()[name].function(x, **attributes)
    return y


@microsoft("FusedConv")
def fused_conv(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    addend: Value | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    **attributes: Any,
) -> Value:
    y = plus(conv(x, weight, bias, **attributes), addend)
    names = chosen("activation", activation, _ACTIVATIONS).split() if activation else []
    require(len(activation_params) == len(names), f"needs {len(names)} activation_params")
    return _standard(activation or "Identity", y, **dict(zip(names, activation_params, strict=True)))


@microsoft("FusedGemm")
def fused_gemm(a: Value, b: Value, c: Value | None = None, *, activation: str, **attributes: Any) -> Value:
    names = chosen("activation", activation, _ACTIVATIONS).split()
    own = {name: attributes.pop(key) for name in names if (key := f"activation_{name}") in attributes}
    return _standard(activation, gemm(a, b, c, **attributes), **own)


def _transposed(x: Value, matrices: int, batch: int) -> Value:
    if batch:  # the rows come before it
        require(x.ndim > 2, "transBatchA and transBatchB need at least 3 axes")
        x = x.transpose([*range(1, x.ndim - 1), 0, x.ndim - 1])
    return x.swapaxes(-1, -2) if matrices and x.ndim > 1 else x


@microsoft("FusedMatMul")
def fused_matmul(
    a: Value,
    b: Value,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Value:
    y = _transposed(a, transA, transBatchA) @ _transposed(b, transB, transBatchB)
    return y if alpha == 1 else y * alpha
