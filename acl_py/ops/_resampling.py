"""Ops that change the height and width of an image: pooling, interpolation and reorg."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from .._generated.enums import BorderMode, InterpolationPolicy, PoolingType, SamplingPolicy
from .._generated.options import PoolingLayerInfo, ScaleKernelInfo, Size2D
from .._graph.value import OUT, Result, Value, compute
from .._values.scalars import as_real
from ._arithmetic import maximum
from ._common import Pair, as_nhwc, is_quantized, pair, require, require_floats, sliced
from ._convolution import NHWC, Sides, pad_stride
from ._eager import Data, op
from ._shape import pad_axis

_MODES = {
    "nearest": (InterpolationPolicy.NEAREST_NEIGHBOR, SamplingPolicy.TOP_LEFT),
    "nearest-exact": (InterpolationPolicy.NEAREST_NEIGHBOR, SamplingPolicy.CENTER),
    "bilinear": (InterpolationPolicy.BILINEAR, SamplingPolicy.CENTER),
}


class _Windows:
    """Where a pool's windows lie. ceil_mode becomes extra padding, as ACL's own keeps windows that torch
    drops.
    """

    def __init__(
        self, x: Value, kernel_size: Pair, stride: Pair | None, padding: Pair, dilation: Pair, ceil_mode: bool
    ) -> None:
        require_floats(x, or_quantized=True)
        self.kernel, self.gaps = pair(kernel_size, "kernel_size"), pair(dilation, "dilation")
        self.strides = self.kernel if stride is None else pair(stride, "stride")
        self.padding = pair(padding, "padding", 0)
        self.counts: list[int] = []
        self.sides: Sides = []
        for axis, (step, pad) in enumerate(zip(self.strides, self.padding, strict=True)):
            size, reach = x.shape[1 + axis], self.gaps[axis] * (self.kernel[axis] - 1) + 1
            require(2 * pad <= self.kernel[axis], "padding must be at most half of kernel_size")
            count = (size + 2 * pad - reach + (step - 1 if ceil_mode else 0)) // step + 1
            count -= (count - 1) * step >= size + pad
            require(count > 0, "the kernel is larger than the padded input")
            self.counts.append(count)
            self.sides.append((pad, max(pad, (count - 1) * step + reach - size - pad)))

    def pool(self, x: Value, kind: PoolingType, exclude_padding: bool) -> Value:
        strides = pad_stride(self.strides, self.sides)
        info = PoolingLayerInfo(kind, Size2D(*self.kernel[::-1]), NHWC, strides, exclude_padding)
        return compute("PoolingLayer", x, OUT, info, layout=NHWC)


@op("input")
def max_pool2d(
    input: Data,
    kernel_size: Pair,
    stride: Pair | None = None,
    padding: Pair = 0,
    dilation: Pair = 1,
    ceil_mode: bool = False,
    *,
    layout: str = "NCHW",
) -> Data:
    """The largest element of each window. The stride defaults to kernel_size."""
    x, restore = as_nhwc(input, layout)
    windows = _Windows(x, kernel_size, stride, padding, dilation, ceil_mode)
    if windows.gaps == (1, 1):
        return restore(windows.pool(x, PoolingType.MAX, exclude_padding=True))
    # ACL's pools do not dilate.
    lowest = -256 * x.scale if is_quantized(x) else -math.inf
    for axis in (0, 1):
        x = pad_axis(x, 1 + axis, *windows.sides[axis], value=lowest)
        starts = range(0, windows.kernel[axis] * windows.gaps[axis], windows.gaps[axis])
        taps = [sliced(x, 1 + axis, start, windows.counts[axis], windows.strides[axis]) for start in starts]
        x = functools.reduce(maximum, taps)
    return restore(x)


@op("input")
def avg_pool2d(
    input: Data,
    kernel_size: Pair,
    stride: Pair | None = None,
    padding: Pair = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    layout: str = "NCHW",
) -> Data:
    """The mean of each window. The stride defaults to kernel_size."""
    x, restore = as_nhwc(input, layout)
    windows = _Windows(x, kernel_size, stride, padding, 1, ceil_mode)
    if divisor_override is not None:
        require(divisor_override, "divisor_override cannot be 0")
        require_floats(x)
        factor = math.prod(windows.kernel) / as_real(divisor_override, "divisor_override")
        return restore(windows.pool(x, PoolingType.AVG, exclude_padding=False) * factor)
    if not count_include_pad or not any(windows.padding):
        return restore(windows.pool(x, PoolingType.AVG, exclude_padding=True))
    if not is_quantized(x) and all(before == after for before, after in windows.sides):
        return restore(windows.pool(x, PoolingType.AVG, exclude_padding=False))
    # The padding counts as real zeros, but what ceil_mode adds does not count.
    for axis, pad in enumerate(windows.padding):
        x = pad_axis(x, 1 + axis, pad, pad)
    windows.sides = [(0, after - before) for before, after in windows.sides]
    return restore(windows.pool(x, PoolingType.AVG, exclude_padding=True))


@op("input")
def interpolate(
    input: Data,
    size: Pair | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    *,
    layout: str = "NCHW",
) -> Data:
    """Resizes a batch of images. The modes are nearest, nearest-exact and bilinear."""
    require(input.ndim == 4, f"input must have the axes {layout}")
    require(mode in _MODES, f"mode must be one of {tuple(_MODES)}, not {mode!r}")
    require(align_corners is None or mode == "bilinear", "align_corners is for the mode 'bilinear'")
    require((size is None) != (scale_factor is None), "takes either size or scale_factor")
    x, restore = as_nhwc(input, layout)
    if size is None:
        factors = [as_real(factor, "scale_factor") for factor in np.ravel(np.asarray(scale_factor))]
        require(
            len(factors) in (1, 2) and np.isfinite(factors).all(), "scale_factor must be a number or a pair"
        )
        exact = (x.shape[1] * factors[0], x.shape[2] * factors[-1])
        size = [math.floor(length) for length in exact]
        require(
            recompute_scale_factor or align_corners or np.allclose(size, exact, rtol=1e-9),
            f"scale_factor gives the size {exact}, and ACL samples by the ratio of whole sizes; "
            "pass size, or recompute_scale_factor=True",
        )
    height, width = pair(size, "size")
    policy, sampling = _MODES[mode]
    info = ScaleKernelInfo(
        policy,
        BorderMode.REPLICATE,
        sampling_policy=SamplingPolicy.TOP_LEFT if align_corners else sampling,
        use_padding=False,
        align_corners=bool(align_corners),
    )
    return restore(
        compute("Scale", x, Result(shape=(x.shape[3], width, height, x.shape[0])), info, layout=NHWC)
    )


@op("input")
def reorg(input: Data, stride: int, *, layout: str = "NCHW") -> Data:
    """YOLOv2's space to depth: out[n, (dy*stride + dx)*C + c, y, x] = input[n, c, y*stride + dy, x*stride +
    dx].
    """
    x, restore = as_nhwc(input, layout)
    return restore(compute("ReorgLayer", x, OUT, stride, layout=NHWC))
