"""Reductions and normalizations."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ... import ops
from ..._values.data_types import Array
from ...ops import Value
from .._node import Node, Operand, operator


def _log_sum_exp(x: Value, axes: Any) -> Value:
    largest = ops.clip(ops.max(x, axes, keepdims=True), -3e38, 3e38)  # inf - inf would be NaN
    return ops.log(ops.sum(ops.exp(x - largest), axes, keepdims=True)) + largest


def _mean(x: Value, axes: Any) -> Value:
    if x.dtype.kind == "f":
        return ops.mean(x, axes, keepdims=True)
    total = ops.sum(x, axes, keepdims=True)
    return ops.divide(total, x.size // total.size, rounding_mode="trunc")


_REDUCTIONS: dict[str, Callable[[Value, Any], Value]] = {
    "ReduceL1": lambda x, axes: ops.sum(abs(x), axes, keepdims=True),
    "ReduceL2": lambda x, axes: ops.sqrt(ops.sum(x * x, axes, keepdims=True)),
    "ReduceLogSum": lambda x, axes: ops.log(ops.sum(x, axes, keepdims=True)),
    "ReduceLogSumExp": _log_sum_exp,
    "ReduceMax": lambda x, axes: ops.max(x, axes, keepdims=True),
    "ReduceMean": _mean,
    "ReduceMin": lambda x, axes: ops.min(x, axes, keepdims=True),
    "ReduceProd": lambda x, axes: ops.prod(x, axes, keepdims=True),
    "ReduceSum": lambda x, axes: ops.sum(x, axes, keepdims=True),
    "ReduceSumSquare": lambda x, axes: ops.sum(x * x, axes, keepdims=True),
}


@operator(*_REDUCTIONS, known=(1,))
def reduce(n: Node, x: Value, given: Array | None = None) -> Value:
    axes = n.ints("axes", given) or ([] if n.get("noop_with_empty_axes") else list(range(x.ndim)))
    y = ops.astype(_REDUCTIONS[n.op_type](x, axes), x.dtype)
    return y if n.get("keepdims", 1) else ops.squeeze(y, axes)


@operator("ArgMax", "ArgMin")
def search(n: Node, x: Value) -> Value:
    axis, from_end = range(x.ndim)[n.get("axis", 0)], n.get("select_last_index")
    seen = x[(*[slice(None)] * axis, slice(None, None, -1))] if from_end else x
    found = (ops.argmax if n.op_type == "ArgMax" else ops.argmin)(
        seen, axis, keepdims=bool(n.get("keepdims", 1))
    )
    return ops.astype(x.shape[axis] - 1 - found if from_end else found, np.int64)


@operator("CumSum", known=(1,))
def cumsum(n: Node, x: Value, given: Array) -> Value:
    axis = range(x.ndim)[int(given.item())]
    order = (*[slice(None)] * axis, slice(None, None, -1 if n.get("reverse") else 1))
    terms = x[order]
    if n.get("exclusive"):
        terms = ops.pad(terms, [0, 0] * (x.ndim - 1 - axis) + [1, -1])
    return ops.cumsum(terms, axis)[order]


@operator("Softmax", "LogSoftmax")
def softmax(n: Node, x: Value) -> Value:
    function: Callable[[Value, int], Value]
    function = ops.softmax if n.op_type == "Softmax" else functools.partial(ops.log_softmax, precise=True)
    if n.opset >= 13:
        return function(x, n.get("axis", -1))
    return function(ops.flatten(x, n.get("axis", 1)), -1).reshape(x.shape)


@operator("BatchNormalization")
def batch_norm(
    n: Node, x: Value, weight: Value, bias: Value, mean: Value, variance: Value
) -> Sequence[Value]:
    eps, wide = n.get("epsilon", 1e-5), x.reshape(-1, 1) if x.ndim == 1 else x
    if not n.get("training_mode"):
        return [ops.batch_norm(wide, mean, variance, weight, bias, eps=eps).reshape(x.shape)]
    axes, kept = [0, *range(2, wide.ndim)], n.get("momentum", 0.9)
    centre = ops.mean(wide, axes, keepdims=True)
    own = centre.reshape(-1), ops.mean((wide - centre) ** 2, axes)
    y = ops.batch_norm(wide, own[0], own[1], weight, bias, eps=eps).reshape(x.shape)
    return y, mean * kept + own[0] * (1 - kept), variance * kept + own[1] * (1 - kept)


@operator("LayerNormalization")
def layer_norm(n: Node, x: Value, weight: Value, bias: Operand = None) -> Sequence[Value]:
    axes, eps = list(range(x.ndim))[n.get("axis", -1) :], n.get("epsilon", 1e-5)
    y = ops.layer_norm(x, x.shape[axes[0] :], eps=eps) * weight
    y = y if bias is None else y + bias
    if len(n.proto.output) == 1:
        return [y]
    mean = ops.mean(x, axes, keepdims=True)
    return y, mean, ops.rsqrt(ops.mean((x - mean) ** 2, axes, keepdims=True) + eps)


@operator("RMSNormalization")
def rms_norm(n: Node, x: Value, weight: Value) -> Value:
    return ops.rms_norm(x, x.shape[n.get("axis", -1) :], eps=n.get("epsilon", 1e-5)) * weight


@operator("GroupNormalization", "InstanceNormalization")
def group_norm(n: Node, x: Value, weight: Value, bias: Value) -> Value:
    channels = x.shape[1]
    # Before opset 21 there is one of each for a group.
    weight, bias = (ops.tile(one[:, None], channels // len(one)).reshape(-1) for one in (weight, bias))
    return ops.group_norm(x, n.get("num_groups", channels), weight, bias, n.get("epsilon", 1e-5))


@operator("MeanVarianceNormalization")
def mean_variance(n: Node, x: Value) -> Value:
    axes = n.get("axes", [0, 2, 3])
    centred = x - ops.mean(x, axes, keepdims=True)
    return centred / (ops.sqrt(ops.mean(centred**2, axes, keepdims=True)) + 1e-9)


operator("LpNormalization")(lambda n, x: ops.normalize(x, n.get("p", 2), n.get("axis", -1), 1e-37))


@operator("LRN")
def local_response(n: Node, x: Value) -> Value:
    size, options = n.get("size"), (n.get("alpha", 1e-4), n.get("beta", 0.75), n.get("bias", 1.0))
    if size % 2:
        return ops.local_response_norm(x, size, *options)
    return ops.local_response_norm(x[:, ::-1], size, *options)[:, ::-1]  # an even window leans the other way
