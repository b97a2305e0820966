"""Reductions and normalizations."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence

import numpy as np

from ... import ops
from ..._graph.types import require
from ..._model import xp
from ..._model.composed import running, stepping
from ..._model.xp import Data
from ...ops import Value
from .._types import FLOAT, dtype_of
from .moving import Numbers, flatten
from .table import operator

Axes = Sequence[int]


def _log_sum_exp(x: Data, axes: Axes) -> Data:
    limit = np.finfo(x.dtype).max  # inf - inf would be NaN
    largest = xp.minimum(xp.maximum(xp.max(x, axes), xp.number(-limit, x)), xp.number(limit, x))
    return xp.log(xp.sum(xp.exp(x - largest), axes)) + largest


def _sum_of_squares(x: Data, axes: Axes) -> Data:
    return xp.sum(xp.multiply(x, x), axes)


_REDUCTIONS: dict[str, Callable[[Data, Axes], Data]] = {
    "ReduceL1": lambda x, axes: xp.sum(xp.abs(x), axes),
    "ReduceL2": lambda x, axes: xp.sqrt(_sum_of_squares(_floats(x), axes)),
    "ReduceLogSum": lambda x, axes: xp.log(xp.sum(_floats(x), axes)),
    "ReduceLogSumExp": lambda x, axes: _log_sum_exp(_floats(x), axes),
    "ReduceMean": xp.mean,
    "ReduceMin": xp.min,
    "ReduceProd": xp.prod,
    "ReduceSum": xp.sum,
    "ReduceSumSquare": _sum_of_squares,
}


def _floats(x: Data) -> Data:
    require(x.dtype.kind == "f", f"needs floats, not {x.dtype}")
    return x


def _reduce(
    function: Callable[[Data, Axes], Data],
    x: Data,
    axes: Numbers | None = None,
    *,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Data:
    named = {range(x.ndim)[axis] for axis in xp.ints([] if axes is None else axes)}
    along = tuple(named if named or noop_with_empty_axes else range(x.ndim))
    # ACL's own layers mind float16, and casts around them would hide a softmax from the passes.
    is_one_layer = xp.is_traced(x) and function in (xp.max, xp.sum)
    y = xp.astype(function(x if is_one_layer else stashed(x), along), x.dtype)
    return y if keepdims else xp.squeeze(y, along)


for _name, _function in _REDUCTIONS.items():
    operator(_name, known="axes", on_arrays=True)(functools.partial(_reduce, _function))


@operator("ReduceMax", known="axes")
def largest(x: Value, axes: Numbers | None = None, **attributes: int) -> Data:
    """A softmax that is written out starts with this, so the passes must see it on constant floats too."""
    return _reduce(xp.max, x if x.type.is_float and x.size else xp.as_array(x), axes, **attributes)


def _search(
    function: Callable[..., Data], x: Data, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Data:
    axis = range(x.ndim)[axis]
    found = function(x[stepping(axis, -1)] if select_last_index else x, axis, keepdims=bool(keepdims))
    return xp.astype(x.shape[axis] - 1 - found if select_last_index else found, np.int64)


operator("ArgMax", on_arrays=True)(functools.partial(_search, xp.argmax))
operator("ArgMin", on_arrays=True)(functools.partial(_search, xp.argmin))


def _running_product(x: Data, axis: int) -> Data:
    if not xp.is_traced(x):
        return np.cumprod(x, axis, x.dtype)
    require(x.shape[axis] <= xp.MAX_UNROLLED, f"is unrolled, so it takes at most {xp.MAX_UNROLLED} elements")
    if not x.size:
        return x
    # One by one: a product of the later factors alone may overflow, where no result does.
    factors = ops.split(stashed(x), x.shape[axis], axis)
    return xp.astype(xp.concatenate(list(itertools.accumulate(factors, xp.multiply)), axis), x.dtype)


operator("CumSum", known="axis", on_arrays=True)(functools.partial(running, xp.cumsum, 0))
operator("CumProd", known="axis", on_arrays=True)(functools.partial(running, _running_product, 1))


@operator("Hardmax", since=13)
def hardmax(x: Value, *, axis: int = -1) -> Value:
    axis = range(x.ndim)[axis]
    places = np.arange(x.shape[axis], dtype=np.int32).reshape(-1, *[1] * (x.ndim - 1 - axis))
    is_first, top = ops.argmax(x, axis, keepdims=True) == places, ops.max(x, axis, keepdims=True)
    return ops.where(top != top, top, ops.astype(is_first, x.dtype))


@operator("Softmax", since=13)
def softmax(x: Value, *, axis: int = -1) -> Value:
    return ops.softmax(x, axis)


@operator("LogSoftmax", since=13)
def log_softmax(x: Value, *, axis: int = -1) -> Value:
    return ops.log_softmax(x, axis, precise=True)


def _over_the_last_axes(function: Callable[[Value], Value], x: Value, *, axis: int = 1) -> Value:
    return function(flatten(x, axis=axis)).reshape(x.shape)


operator("Softmax")(functools.partial(_over_the_last_axes, softmax))
operator("Hardmax")(functools.partial(_over_the_last_axes, hardmax))
operator("LogSoftmax")(functools.partial(_over_the_last_axes, log_softmax))


@operator("BatchNormalization", since=7)
def batch_norm(
    x: Value,
    weight: Value,
    bias: Value,
    mean: Value,
    variance: Value,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
    spatial: int = 1,
) -> Sequence[Value]:
    wide = x.reshape(-1, 1) if x.ndim == 1 else x
    if not spatial:  # each element of a sample has its own statistics
        wide = x.reshape(len(x), -1)
        weight, bias, mean, variance = (one.reshape(-1) for one in (weight, bias, mean, variance))
    if not training_mode:
        return [ops.batch_norm(wide, mean, variance, weight, bias, eps=epsilon).reshape(x.shape)]
    axes = [0, *range(2, wide.ndim)]
    centre = ops.mean(wide, axes, keepdims=True)
    own = centre.reshape(-1), ops.mean((wide - centre) ** 2, axes)
    y = ops.batch_norm(wide, own[0], own[1], weight, bias, eps=epsilon).reshape(x.shape)
    return y, mean * momentum + own[0] * (1 - momentum), variance * momentum + own[1] * (1 - momentum)


def stashed(x: Data) -> Data:
    """Statistics are in float32 whatever the stash_type: its error is within our bound for float64 too."""
    return xp.astype(x, np.float32) if x.dtype == np.float16 else x


@operator("LayerNormalization")
def layer_norm(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = FLOAT,
    output_count: int,
) -> Sequence[Value]:
    first, wide = range(x.ndim)[axis], stashed(x)
    y = ops.astype(ops.layer_norm(wide, x.shape[first:], eps=epsilon), x.dtype) * weight
    y = y if bias is None else y + bias
    if output_count == 1:
        return [y]
    axes = range(first, x.ndim)
    mean = ops.mean(wide, axes, keepdims=True)
    spread = ops.rsqrt(ops.mean((wide - mean) ** 2, axes, keepdims=True) + epsilon)
    return y, ops.astype(mean, dtype_of(stash_type)), ops.astype(spread, dtype_of(stash_type))


@operator("RMSNormalization")
def rms_norm(
    x: Value, weight: Value, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = FLOAT
) -> Value:
    y = ops.rms_norm(stashed(x), x.shape[range(x.ndim)[axis] :], eps=epsilon)
    return ops.astype(y, weight.dtype) * weight


@operator("GroupNormalization", since=21)
def group_norm(
    x: Value, weight: Value, bias: Value, *, num_groups: int, epsilon: float = 1e-5, stash_type: int = FLOAT
) -> Value:
    return ops.astype(
        ops.group_norm(stashed(x), num_groups, stashed(weight), stashed(bias), epsilon), x.dtype
    )


@operator("GroupNormalization")
def group_norm_by_group(
    x: Value, weight: Value, bias: Value, *, num_groups: int, epsilon: float = 1e-5
) -> Value:
    """It has a weight and a bias for each group."""
    weight, bias = (ops.tile(one[:, None], x.shape[1] // len(one)).reshape(-1) for one in (weight, bias))
    return group_norm(x, weight, bias, num_groups=num_groups, epsilon=epsilon)


@operator("InstanceNormalization")
def instance_norm(x: Value, weight: Value, bias: Value, *, epsilon: float = 1e-5) -> Value:
    return group_norm(x, weight, bias, num_groups=x.shape[1], epsilon=epsilon)


@operator("MeanVarianceNormalization")
def mean_variance(x: Value, *, axes: Axes = (0, 2, 3), epsilon: float = 1e-9) -> Value:
    along = axes or range(x.ndim)
    wide: Value = stashed(x)
    centred = wide - ops.mean(wide, along, keepdims=True)
    return ops.astype(centred / (ops.sqrt(ops.mean(centred**2, along, keepdims=True)) + epsilon), x.dtype)


operator("LpNormalization")(lambda x, *, axis=-1, p=2: ops.normalize(x, p, axis, 1e-37))


@operator("LRN")
def local_response(
    x: Value, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Value:
    if size % 2:
        return ops.local_response_norm(x, size, alpha, beta, bias)
    # An even window leans the other way than in PyTorch.
    return ops.local_response_norm(x[:, ::-1], size, alpha, beta, bias)[:, ::-1]
