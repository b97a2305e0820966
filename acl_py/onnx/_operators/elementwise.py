"""Operators that work element by element."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from ... import ops
from ..._graph.types import require
from ..._model import xp
from ..._model.composed import clip, sign
from ..._model.xp import Data
from ..._values.data_types import Array
from ...ops import Value
from .._types import dtype_of
from .table import operator

_UNARY: dict[str, Callable[[Data], Data]] = {
    "Abs": xp.abs, "Ceil": xp.ceil, "Cos": xp.cos, "Exp": xp.exp, "Floor": xp.floor, "Log": xp.log,
    "Neg": xp.negative, "Not": xp.logical_not, "Round": xp.round, "Sin": xp.sin, "Sqrt": xp.sqrt,
    "Tanh": xp.tanh, "Acos": xp.acos, "Acosh": xp.acosh, "Asin": xp.asin, "Asinh": xp.asinh, "Atan": xp.atan,
    "Atanh": xp.atanh, "Cosh": xp.cosh, "Expm1": xp.expm1, "Log1p": xp.log1p, "Sinh": xp.sinh, "Tan": xp.tan,
    "IsNaN": lambda x: xp.not_equal(x, x),
    "Reciprocal": lambda x: xp.divide(xp.number(1, x), x),
}  # fmt: skip
BINARY: dict[str, Callable[[Data, Data], Data]] = {
    "Add": xp.add, "And": xp.logical_and, "Div": xp.divide, "Equal": xp.equal, "Greater": xp.greater,
    "GreaterOrEqual": xp.greater_equal, "Less": xp.less, "LessOrEqual": xp.less_equal, "Mul": xp.multiply,
    "Or": xp.logical_or, "Pow": xp.power, "Sub": xp.subtract, "Xor": xp.not_equal,
}  # fmt: skip
for _name, _unary in _UNARY.items():
    operator(_name, on_arrays=True)(_unary)
for _name, _binary in BINARY.items():
    operator(_name, since=7, on_arrays=True)(_binary)
operator("Identity", "OptionalGetElement", on_arrays=True)(lambda x: (x,))  # x may be a sequence
operator("Elu")(lambda x, *, alpha=1.0: ops.elu(x, alpha))
operator("Erf")(lambda x: ops.erf(x))
operator("Gelu")(lambda x, *, approximate="none": ops.gelu(x, approximate))
operator("HardSigmoid")(lambda x, *, alpha=0.2, beta=0.5: ops.clip(x * alpha + beta, 0, 1))
operator("HardSwish")(lambda x: ops.hardswish(x))
operator("LeakyRelu")(lambda x, *, alpha=0.01: ops.leaky_relu(x, alpha))
operator("Mish")(lambda x: ops.mish(x))
operator("Selu")(lambda x, *, alpha=1.6732632, gamma=1.050701: ops.elu(x, alpha) * gamma)
operator("Sigmoid")(lambda x: ops.sigmoid(x))
operator("Softplus")(lambda x: ops.softplus(x))
operator("Softsign")(lambda x: x / (abs(x) + 1))
operator("Swish")(lambda x, *, alpha=1.0: ops.silu(x) if alpha == 1 else x * ops.sigmoid(x * alpha))
operator("ThresholdedRelu")(lambda x, *, alpha=1.0: ops.where(x <= alpha, 0, x))
operator("Clip", on_arrays=True)(clip)
operator("Sign", on_arrays=True)(sign)
operator("Where", on_arrays=True)(xp.where)
operator("Mod", on_arrays=True)(lambda a, b, *, fmod=0: (xp.fmod if fmod else xp.remainder)(a, b))
operator("Max", on_arrays=True)(lambda x, *others: functools.reduce(xp.maximum, others, x))
operator("Min", on_arrays=True)(lambda x, *others: functools.reduce(xp.minimum, others, x))


@operator("Sum", on_arrays=True)
def total(x: Data, *others: Data) -> Data:
    return functools.reduce(xp.add, others, x)


@operator("Mean", on_arrays=True)
def mean(x: Data, *others: Data) -> Data:
    return xp.divide(total(x, *others), xp.number(1 + len(others), x))


@operator("Relu", on_arrays=True)
def relu(x: Data) -> Data:
    return ops.relu(x) if xp.is_traced(x) and x.type.is_float else xp.maximum(x, xp.number(0, x))


@operator("IsInf", on_arrays=True)
def is_infinite(x: Data, *, detect_negative: int = 1, detect_positive: int = 1) -> Data:
    if x.dtype.kind in "biu":
        return np.zeros(x.shape, bool)
    low = xp.number(-np.inf if detect_negative else np.nan, x)  # nothing equals NaN
    high = xp.number(np.inf if detect_positive else np.nan, x)
    return xp.logical_or(xp.equal(x, low), xp.equal(x, high))


@operator("Celu")
def celu(x: Value, *, alpha: float = 1.0) -> Value:
    if alpha > 0:
        return ops.elu(x / alpha) * alpha
    return ops.where(x < 0, (ops.exp(x / alpha) - 1) * alpha, x)


@operator("PRelu", since=7)
def prelu(x: Value, slope: Value) -> Value:
    sizes = (1,) * (x.ndim - slope.ndim) + slope.shape
    if x.dtype.kind == "f" and slope.ndim <= x.ndim and slope.size in (1, *sizes[1:2]):
        return ops.prelu(x, slope.reshape(-1))
    return ops.where(x < 0, xp.multiply(x, slope), x)


# saturate and round_mode are for 8-bit floats, which are refused.
@operator("Cast", since=6, on_arrays=True)
def cast(x: Data, *, to: int, saturate: int = 1, round_mode: str = "up") -> Data:
    return xp.astype(x, dtype_of(to))


@operator("CastLike", measured="like", on_arrays=True)
def cast_like(x: Data, like: Data, *, saturate: int = 1, round_mode: str = "up") -> Data:
    require(like.dtype.isbuiltin == 1, f"ACL does not compute in {like.dtype}")
    return xp.astype(x, like.dtype)


def kept(x: Data, dtype: type | np.dtype[np.generic]) -> tuple[Data, Array]:
    return x, np.broadcast_to(np.ones((), dtype), x.shape)


operator("Dropout", since=7, on_arrays=True)(lambda x, *, ratio=0.5: kept(x, x.dtype))
operator("Dropout", since=10, on_arrays=True)(lambda x, *, ratio=0.5: kept(x, bool))


@operator("Dropout", since=12, known="ratio training", on_arrays=True)
def dropout(
    x: Data, ratio: Array | None = None, training: Array | None = None, *, seed: int = 0
) -> tuple[Data, Array]:
    require(not training or (ratio is not None and not ratio), "ACL does not train")
    return kept(x, bool)
