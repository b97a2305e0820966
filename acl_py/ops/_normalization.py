"""Normalizations and softmax."""

from __future__ import annotations

from collections.abc import Callable

from .._generated.enums import DataLayout, NormType
from .._generated.options import NormalizationLayerInfo
from .._graph.value import OUT, Value, compute, inverse, permuted, reshaped
from .._values.dimensions import as_integer
from ._arithmetic import combine
from ._common import LARGEST, axis_of, constant, require, require_floats, require_shape
from ._eager import Data, op
from ._resampling import avg_pool2d
from ._shape import pad_axis


def _with_axis_last(x: Value, axis: int, function: Callable[[Value], Value]) -> Value:
    """The other axes stay in the order in which they are stored."""
    order = (*(other for other in x.order if other != axis), axis)
    moved = permuted(x, order)
    return permuted(reshaped(function(moved), moved.shape), inverse(order))


def _channel_axis(x: Value, layout: str, least_rank: int) -> int:
    require(layout in ("NCHW", "NHWC"), f"layout must be 'NCHW' or 'NHWC', not {layout!r}")
    require(
        x.ndim >= least_rank, f"input must have at least {least_rank} axes, among them batch and channels"
    )
    return 1 if layout == "NCHW" else x.ndim - 1


def _as_image(x: Value) -> Value:
    return x if x.ndim == 4 else reshaped(x, (1, 1, -1, x.shape[-1]))


@op("input", "running_mean", "running_var", "weight", "bias")
def batch_norm(
    input: Data,
    running_mean: Data,
    running_var: Data,
    weight: Data = None,
    bias: Data = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
    *,
    layout: str = "NCHW",
) -> Data:
    """(input - running_mean) / sqrt(running_var + eps) * weight + bias, for each channel."""
    require(not training, "ACL does not train; pass training=False")
    axis = _channel_axis(input, layout, 2)
    statistics = {"running_mean": running_mean, "running_var": running_var, "bias": bias, "weight": weight}
    require_floats(input, *statistics.values())
    for name, value in statistics.items():
        require_shape(name, value, (input.shape[axis],))
    rest = (OUT, *statistics.values(), eps)
    return _with_axis_last(
        input, axis, lambda x: compute("BatchNormalizationLayer", _as_image(x), *rest, layout=DataLayout.NHWC)
    )


@op("input")
def local_response_norm(
    input: Data, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0, *, layout: str = "NCHW"
) -> Data:
    """input / (k + alpha * the mean square of `size` neighbouring channels) ** beta."""
    require_floats(input)
    size = as_integer(size, 1, LARGEST, "size")

    def normalize(x: Value) -> Data:
        if size % 2:
            info = NormalizationLayerInfo(NormType.CROSS_MAP, size, alpha, beta, k)
            return compute("NormalizationLayer", _as_image(x), OUT, info, layout=DataLayout.NHWC)
        # ACL's window has an odd size.
        rows = reshaped(x, (1, -1, x.shape[-1], 1))
        means = avg_pool2d(pad_axis(rows * rows, 2, size // 2, size // 2 - 1), (1, size), 1, layout="NHWC")
        return rows / combine("ElementwisePower", means * alpha + k, constant(x, beta))

    return _with_axis_last(input, _channel_axis(input, layout, 3), normalize)


def _softmax(family: str, x: Value, dim: int) -> Value:
    rows = reshaped(x, x.shape or (1,))
    y = _with_axis_last(
        rows,
        axis_of(dim, rows.ndim, "dim"),
        lambda moved: compute(family, reshaped(moved, (-1, moved.shape[-1])), OUT),
    )
    return reshaped(y, x.shape)


@op("input")
def softmax(input: Data, dim: int) -> Data:
    """exp(input) / sum(exp(input)) along the axis `dim`."""
    require_floats(input, or_quantized=True)
    return _softmax("SoftmaxLayer", input, dim)


@op("input")
def log_softmax(input: Data, dim: int) -> Data:
    """log(softmax(input, dim)), without the underflow."""
    require_floats(input)
    return _softmax("LogSoftmaxLayer", input, dim)
