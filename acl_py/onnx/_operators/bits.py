"""Operators on the bits of integers."""

from __future__ import annotations

import functools

import numpy as np

from ... import ops
from ..._graph import primitives as p
from ..._graph.primitives.elementwise import exactly_as_floats
from ..._graph.types import broadcast, require
from ..._model import xp
from ..._model.model import require_size
from ..._model.xp import Data
from .._types import dtype_of
from .table import chosen, operator


def _result_shape(a: Data, b: Data) -> tuple[int, ...]:
    require(a.dtype == b.dtype and a.dtype.kind in "iu", "needs integers of one type")
    require_size("its result", shape := broadcast(a.shape, b.shape), a.dtype)
    return shape


def _bitwise(function: str, a: Data, b: Data) -> Data:
    shape = _result_shape(a, b)
    if not xp.is_traced(a, b):
        return getattr(np, f"bitwise_{function}")(a, b)
    return p.bitwise(*[ops.broadcast_to(xp.as_value(x), shape) for x in (a, b)], function=function)


for _function in ("and", "or", "xor"):
    operator(f"Bitwise{_function.title()}", on_arrays=True)(functools.partial(_bitwise, _function))
operator("BitwiseNot", on_arrays=True)(lambda x: _bitwise("xor", x, ~xp.number(0, x)))


@operator("BitShift", on_arrays=True)
def shift(x: Data, amount: Data, *, direction: str) -> Data:
    """By a power of two. An amount that is negative, or too large, leaves nothing but the sign."""
    _result_shape(x, amount)
    on_arrays, bits = (
        chosen("direction", direction, {"LEFT": np.left_shift, "RIGHT": np.right_shift}),
        8 * x.dtype.itemsize,
    )
    if not xp.is_traced(x, amount):
        return on_arrays(x, amount)
    steps = ops.astype(xp.as_value(amount), np.int32)
    steps = ops.where((steps < 0) | (steps > bits), bits, steps)
    if direction == "RIGHT":
        factors = ops.take(xp.as_value(np.float32(0.5) ** np.arange(bits + 1, dtype=np.float32)), steps)
        return ops.astype(ops.floor(exactly_as_floats(xp.as_value(x)) * factors), x.dtype)
    if x.dtype == np.int64:
        bits = 30
        steps = p.check(
            steps, low=0, high=bits, problem="int64 is computed in 32 bits, so it shifts by at most 30"
        )
    return xp.multiply(x, xp.take((1 << np.arange(bits + 1)).astype(x.dtype), steps, 0))


@operator("BitCast", on_arrays=True)
def bit_cast(x: Data, *, to: int) -> Data:
    dtype = dtype_of(to)
    require(dtype.itemsize == x.dtype.itemsize, f"{x.dtype} is not as wide as {dtype}")
    if not xp.is_traced(x):
        return x.view(dtype)
    require(dtype.itemsize < 8 or dtype == x.dtype, f"ACL does not compute in {dtype}")
    return p.retype(x, dtype=dtype.name)
