"""Operators that work element by element."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from ... import ops
from ..._graph import primitives as p
from ..._graph.types import require
from ..._model import xp
from ..._model.composed import clip, sign
from ..._model.quantized import to_real, to_steps
from ..._model.xp import Data
from ...ops import Value
from .table import operator


def _square(x: Data) -> Data:
    return xp.multiply(x, x)


def _floor_divide(a: Data, b: Data) -> Data:
    if a.dtype.kind == "f":
        return xp.floor(xp.divide(a, b))
    if xp.is_traced(a, b):
        return ops.divide(a, b, rounding_mode="floor")
    return xp.divide(xp.subtract(a, xp.remainder(a, b)), b)


def _parts(x: Value) -> Value:
    require(x.dtype == np.complex64, f"needs complex values, not {x.dtype}")
    return p.retype(x, dtype="float32")


ACTIVATIONS: dict[str, Callable[[Data], Data]] = {
    "RELU": lambda x: clip(x, 0),
    "RELU6": lambda x: clip(x, 0, 6),
    "RELU_0_TO_1": lambda x: clip(x, 0, 1),
    "RELU_N1_TO_1": lambda x: clip(x, -1, 1),
    "TANH": xp.tanh,
}
_ON_ARRAYS: dict[str, Callable[..., Data]] = {
    "ABS": xp.abs, "ADD": xp.add, "CEIL": xp.ceil, "COS": xp.cos, "DIV": xp.divide, "EQUAL": xp.equal,
    "EXP": xp.exp, "FLOOR": xp.floor, "FLOOR_DIV": _floor_divide, "FLOOR_MOD": xp.remainder,
    "GREATER": xp.greater, "GREATER_EQUAL": xp.greater_equal, "LESS": xp.less, "LESS_EQUAL": xp.less_equal,
    "LOG": xp.log, "LOGICAL_AND": xp.logical_and, "LOGICAL_NOT": xp.logical_not, "LOGICAL_OR": xp.logical_or,
    "MAXIMUM": xp.maximum, "MINIMUM": xp.minimum, "MUL": xp.multiply, "NEG": xp.negative,
    "NOT_EQUAL": xp.not_equal, "POW": xp.power, "ROUND": xp.round, "SELECT_V2": xp.where, "SIGN": sign,
    "SIN": xp.sin, "SQRT": xp.sqrt, "SQUARE": _square, "SUB": xp.subtract,
    "ADD_N": lambda x, *others: functools.reduce(xp.add, others, x),
    "CAST": lambda x, *, dtype: xp.astype(x, dtype),
    "SQUARED_DIFFERENCE": lambda a, b: _square(xp.subtract(a, b)),
}  # fmt: skip
for _name, _function in (ACTIVATIONS | _ON_ARRAYS).items():
    operator(_name, on_arrays=True)(_function)
operator("COMPLEX_ABS")(lambda x: ops.sqrt(ops.sum(_square(_parts(x)), -1)))
operator("ELU")(lambda x: ops.elu(x))
operator("GELU")(lambda x, *, approximate=False: ops.gelu(x, "tanh" if approximate else "none"))
operator("HARD_SWISH")(lambda x: ops.hardswish(x))
operator("IMAG")(lambda x: _parts(x)[..., 1])
operator("LEAKY_RELU")(lambda x, *, alpha=0.0: ops.leaky_relu(x, alpha))
operator("LOGISTIC")(lambda x: ops.sigmoid(x))
operator("REAL")(lambda x: _parts(x)[..., 0])
operator("RSQRT")(lambda x: ops.rsqrt(x))

# The reader has made sparse weights dense, and has put its own two nodes around each operator.
operator("DENSIFY", "identity", on_arrays=True)(lambda x: x)
operator("DEQUANTIZE", "QUANTIZE", on_arrays=True)(lambda x: xp.astype(x, np.float32))
operator("dequantize", scales="scale zero")(lambda x, scale, zero, *, axis: to_real(x, scale, zero, axis))
operator("quantize", scales="scale zero")(
    lambda x, scale, zero, *, axis: to_steps(x, scale, zero, zero.dtype, axis)
)


@operator("PRELU")
def prelu(x: Value, slopes: Value) -> Value:
    require(x.type.is_float and x.dtype == slopes.dtype, "needs floats or quantized values")
    return p.binary(x, slopes, function="prelu")


@operator("SELECT", on_arrays=True)
def select(condition: Data, x: Data, y: Data) -> Data:
    """A vector chooses along the first axis."""
    return xp.where(condition.reshape(-1, *[1] * (x.ndim - 1)) if condition.ndim == 1 else condition, x, y)
