"""Operators that work element by element."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import helper

from ... import ops
from ..._graph.types import require
from ..._values.data_types import Array
from ...ops import Value
from .._node import Node, Operand, operator

_PLAIN: dict[str, Callable[..., Value]] = {
    "Abs": ops.abs, "Add": ops.add, "And": ops.logical_and, "Ceil": ops.ceil, "Cos": ops.cos,
    "Equal": ops.equal, "Erf": ops.erf, "Exp": ops.exp, "Floor": ops.floor, "Greater": ops.greater,
    "GreaterOrEqual": ops.greater_equal, "HardSwish": ops.hardswish, "Less": ops.less,
    "LessOrEqual": ops.less_equal, "Log": ops.log, "Mish": ops.mish, "Mul": ops.multiply,
    "Neg": ops.negative, "Not": ops.logical_not, "Or": ops.logical_or, "Round": ops.round,
    "Sigmoid": ops.sigmoid, "Sin": ops.sin, "Softplus": ops.softplus, "Sqrt": ops.sqrt,
    "Sub": ops.subtract, "Tanh": ops.tanh, "Where": ops.where, "Xor": ops.not_equal,
}  # fmt: skip
_JOINED: dict[str, Callable[..., Value]] = {
    "Max": ops.maximum,
    "Mean": ops.add,
    "Min": ops.minimum,
    "Sum": ops.add,
}
CURVES: dict[str, Callable[[Node, Value], Value]] = {
    "Celu": lambda n, x: ops.elu(x / n.get("alpha", 1.0)) * n.get("alpha", 1.0),
    "Elu": lambda n, x: ops.elu(x, n.get("alpha", 1.0)),
    "Gelu": lambda n, x: ops.gelu(x, n.get("approximate", "none")),
    "HardSigmoid": lambda n, x: ops.clip(x * n.get("alpha", 0.2) + n.get("beta", 0.5), 0, 1),
    "Identity": lambda n, x: x,
    "IsNaN": lambda n, x: x != x,
    "LeakyRelu": lambda n, x: ops.leaky_relu(x, n.get("alpha", 0.01)),
    "Reciprocal": lambda n, x: 1 / x,
    "Relu": lambda n, x: ops.relu(x) if x.dtype.kind == "f" else ops.maximum(x, 0),
    "Selu": lambda n, x: ops.elu(x, n.get("alpha", 1.6732632)) * n.get("gamma", 1.050701),
    "Sign": lambda n, x: ops.where(x > 0, 1, x if x.dtype.kind == "u" else ops.where(x < 0, -1, x)),
    "Softsign": lambda n, x: x / (abs(x) + 1),
    "Swish": lambda n, x: ops.silu(x) if n.get("alpha", 1) == 1 else x * ops.sigmoid(x * n.get("alpha")),
    "ThresholdedRelu": lambda n, x: ops.where(x <= n.get("alpha", 1.0), 0, x),
}
operator(*_PLAIN)(lambda n, *inputs: _PLAIN[n.op_type](*inputs))
operator(*CURVES)(lambda n, x: CURVES[n.op_type](n, x))


@operator(*_JOINED)
def join(n: Node, *inputs: Value) -> Value:
    total = functools.reduce(_JOINED[n.op_type], inputs)
    return total / len(inputs) if n.op_type == "Mean" else total


@operator("Div")
def divide(n: Node, a: Value, b: Value) -> Value:
    return ops.divide(a, b, rounding_mode=None if a.dtype.kind == "f" else "trunc")


@operator("Pow")
def power(n: Node, x: Value, exponent: Value) -> Value:
    if x.dtype.kind == "f" or exponent.dtype.kind != "f":
        return ops.pow(x, exponent)
    real = ops.pow(
        ops.divide(x, 1, rounding_mode="trunc").astype(np.float32), exponent
    )  # which checks the range
    whole: Value = ops.where(exponent == ops.round(exponent), ops.round(real), real).astype(x.dtype)
    return whole


@operator("PRelu")
def prelu(n: Node, x: Value, slope: Value) -> Value:
    sizes = (1,) * (x.ndim - slope.ndim) + slope.shape
    if x.dtype.kind == "f" and slope.size in (1, *sizes[1:2]):
        return ops.prelu(x, slope.reshape(-1))
    return ops.where(x < 0, x * slope, x)


@operator("Clip")
def clip(n: Node, x: Value, low: Operand = None, high: Operand = None) -> Value:
    return ops.clip(x, n.get("min", low), n.get("max", high))


def _cast(x: Value, dtype: Any) -> Value:
    narrows = (
        x.dtype.kind in "iu" and dtype.kind in "iu" and dtype.itemsize < 4 and not np.can_cast(x.dtype, dtype)
    )
    if narrows:  # ONNX drops the high bits, where astype saturates
        wide, limits = x.astype(np.int32), np.iinfo(dtype)
        span = limits.max - limits.min + 1
        x = wide - ops.divide(wide - limits.min, span, rounding_mode="floor") * span
    return ops.astype(x, dtype)


operator("Cast")(lambda n, x: _cast(x, helper.tensor_dtype_to_np_dtype(n.get("to"))))
operator("CastLike")(lambda n, x, like: _cast(x, like.dtype))


@operator("Dropout", known=(1, 2))
def dropout(
    n: Node, x: Value, ratio: Array | None = None, training: Array | None = None
) -> tuple[Value, Array]:
    require(not training or (ratio is not None and not ratio), "ACL does not train")
    return x, np.ones(x.shape if n.wants(1) else (), bool if n.opset >= 10 else x.dtype)
