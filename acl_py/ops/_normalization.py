"""Normalizations and softmax."""

import math
from typing import Any

import numpy as np

from .._graph import primitives as p
from .._graph.types import require
from .._graph.value import Value
from .._values.dimensions import as_integer
from .._values.scalars import as_real
from . import _reduction
from ._common import (
    MAX_INT,
    axes_of,
    axis_of,
    channels_first,
    integers,
    moved,
    padded,
    require_floats,
    require_shape,
    reshaped,
)
from ._math import clip, rsqrt
from ._op import op, optional, value
from ._pooling import avg_pool1d
from ._typing import Data, Ints


@op
def batch_norm(
    input: Value,
    running_mean: Data,
    running_var: Data,
    weight: Data | None = None,
    bias: Data | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
    *,
    layout: str = "NCHW",
) -> Value:
    """(input - running_mean) / sqrt(running_var + eps) * weight + bias, for each channel."""
    require(not training, "ACL does not train; pass training=False")
    x, restore = channels_first(input, layout)
    for name, one in {
        "running_mean": running_mean,
        "running_var": running_var,
        "bias": bias,
        "weight": weight,
    }.items():
        require_floats(x, optional(one))
        require_shape(name, optional(one), x.shape[1:2])
    statistics = value(running_mean), value(running_var), optional(bias), optional(weight)
    return restore(p.batch_norm(x, *statistics, eps=as_real(eps, "eps")))


def _affine(
    x: Value, weight: Data | None, bias: Data | None, shape: tuple[int, ...], after: int = 0
) -> Value:
    """`after` axes of x follow those of the weight and the bias."""
    for name, one in (("weight", optional(weight)), ("bias", optional(bias))):
        require_shape(name, one, shape)
        if one is not None:
            spread = reshaped(one, *shape, *[1] * after)
            x = x * spread if name == "weight" else x + spread
    return x


def _standardized(x: Value, count: int, eps: float) -> Value:
    """Each run of `count` elements."""
    require_floats(x)
    rows = x if x.shape[-1:] == (count,) else reshaped(x, -1, count)
    return reshaped(p.standardize(rows, eps=as_real(eps, "eps")), *x.shape)


def _last_sizes(x: Value, normalized_shape: Ints) -> tuple[int, ...]:
    shape = integers(normalized_shape, "normalized_shape")
    require(
        shape and x.shape[-len(shape) :] == shape,
        f"normalized_shape must be the last sizes of input, not {shape}",
    )
    return shape


@op
def layer_norm(
    input: Value,
    normalized_shape: Ints,
    weight: Data | None = None,
    bias: Data | None = None,
    eps: float = 1e-5,
) -> Value:
    """(input - mean) / sqrt(variance + eps) * weight + bias, over the last axes."""
    shape = _last_sizes(input, normalized_shape)
    return _affine(_standardized(input, math.prod(shape), eps), weight, bias, shape)


@op
def rms_norm(
    input: Value, normalized_shape: Ints, weight: Data | None = None, eps: float | None = None
) -> Value:
    """input / sqrt(mean(input ** 2) + eps) * weight, over the last axes."""
    require_floats(input)
    shape = _last_sizes(input, normalized_shape)
    total = p.reduce(input, axes=tuple(range(input.ndim - len(shape), input.ndim)), function="sum_square")
    shift = float(np.finfo(input.dtype).eps) if eps is None else as_real(eps, "eps")
    return _affine(
        input * rsqrt(p.unary(total, function="linear", a=1 / math.prod(shape), b=shift)), weight, None, shape
    )


@op
def group_norm(
    input: Value,
    num_groups: int,
    weight: Data | None = None,
    bias: Data | None = None,
    eps: float = 1e-5,
    *,
    layout: str = "NCHW",
) -> Value:
    """layer_norm over each group of channels, with a weight and a bias for each channel."""
    x, restore = channels_first(input, layout)
    groups = as_integer(num_groups, 1, MAX_INT, "num_groups")
    require(not x.shape[1] % groups, f"needs a number of channels divisible by {groups}")
    y = _standardized(x, x.size // x.shape[0] // groups, eps)
    return restore(_affine(y, weight, bias, x.shape[1:2], x.ndim - 2))


@op
def instance_norm(
    input: Value,
    running_mean: Data | None = None,
    running_var: Data | None = None,
    weight: Data | None = None,
    bias: Data | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
    *,
    layout: str = "NCHW",
) -> Value:
    """group_norm with a group for each channel; without use_input_stats, batch_norm."""
    if use_input_stats:
        channels = channels_first(input, layout)[0].shape[1]
        return group_norm(input, channels, weight, bias, eps, layout=layout)
    require(running_mean is not None and running_var is not None, "needs running_mean and running_var")
    return batch_norm(input, value(running_mean), value(running_var), weight, bias, eps=eps, layout=layout)  # type: ignore[arg-type]


@op
def normalize(input: Value, p: float = 2.0, dim: Ints = 1, eps: float = 1e-12) -> Value:
    """input / max(its p-norm along dim, eps)."""
    require_floats(input)
    return input / clip(_norm(input, as_real(p, "p"), axes_of(dim, input.ndim)), eps)


def _norm(x: Value, order: float, axes: tuple[int, ...]) -> Value:
    require(order > 0, "p must be above 0")
    if order == math.inf:
        return _reduction.max(abs(x), axes, keepdims=True)
    total = (
        p.reduce(x, axes=axes, function="sum_square")
        if order == 2
        else _reduction.sum(abs(x) ** order, axes, keepdims=True)
    )
    return total ** (1 / order)


@op
def local_response_norm(
    input: Value, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0, *, layout: str = "NCHW"
) -> Value:
    """input / (k + alpha * the mean square of `size` neighbouring channels) ** beta."""
    require_floats(input)
    require(input.ndim >= 3, "input must have at least 3 axes, among them batch and channels")
    x, restore = channels_first(input, layout)
    size, alpha, beta, k = as_integer(size, 1, MAX_INT, "size"), as_real(alpha), as_real(beta), as_real(k)
    if size % 2:
        return restore(p.local_response_norm(x, size=size, alpha=alpha, beta=beta, k=k))
    # ACL's window has an odd size.
    pixels = moved(x, 1, x.ndim - 1)
    squares = padded(reshaped(pixels**2, -1, 1, x.shape[1]), 2, size // 2, size // 2 - 1)
    means = reshaped(avg_pool1d(squares, size, 1), *pixels.shape)
    return restore(moved(pixels / (means * alpha + k) ** beta, x.ndim - 1, 1))


def _softmax(x: Value, dim: int, **options: Any) -> Value:
    rows = reshaped(x, *x.shape or (1,))
    return reshaped(p.softmax(rows, axis=axis_of(dim, rows.ndim, "dim"), **options), *x.shape)


@op
def softmax(input: Value, dim: int) -> Value:
    """exp(input) / sum(exp(input)) along the axis `dim`."""
    require_floats(input, or_quantized=True)
    return _softmax(input, dim)


@op
def log_softmax(input: Value, dim: int, *, precise: bool = False) -> Value:
    """log(softmax(input, dim)), without the underflow. With `precise`, a result near 0 keeps its digits."""
    require_floats(input)
    return _softmax(input, dim, log=True, precise=bool(precise))
