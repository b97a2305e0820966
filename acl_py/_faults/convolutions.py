"""What the records of the convolutions share: one view of their arguments, remedies, and problems."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._generated import options
from .._generated.enums import DataLayout, DataType, DimensionRoundingType
from .._generated.options import ActivationLayerInfo, PadStrideInfo, Size2D
from .._rules._convolution import Sweep, kernel_of
from .._rules._products import CLAMPS
from .._values.data_types import Array
from .._values.info import MAX_BYTES
from .._values.sliding import Slide
from .planner import VIEWS, Steps
from .problem import NHWC, Data, expect, given
from .record import Detour
from .remedies import function_of, fusing
from .structs import changed
from .term import Term

DEPTHWISE = "DepthwiseConvolutionLayer"
BY_GEMM = ("ConvolutionLayer", "GEMMConvolutionLayer")
DECONVOLUTIONS = ("DeconvolutionLayer", "DirectDeconvolutionLayer")
FUSING = (
    *BY_GEMM,
    "GEMMConv2d",
    "DirectConvolutionLayer",
    "WinogradConvolutionLayer",
    "FFTConvolutionLayer",
    DEPTHWISE,
    "Conv3D",
)
WHOLE_NUMBERS = "an intermediate result in whole numbers"  # the name of one that can hold no NaN
_METHODS = {
    "GEMMConvolutionLayer": "GEMM",
    "GEMMConv2d": "GEMM_CONV2D",
    "DirectConvolutionLayer": "DIRECT",
    "WinogradConvolutionLayer": "WINOGRAD",
    "FFTConvolutionLayer": "FFT",
}


class Convolution:
    """A call of any convolution. The records take it as `conv`."""

    def __init__(self, steps: Steps) -> None:
        self.steps, self.family, self.output = steps, steps.family, steps.output
        self.option, self.native = steps.option, steps.native
        self.input: Term = steps.argument("input")
        self.weights: Term = steps.argument("weights")
        self.biases: Term | None = steps.argument("biases")

    @property
    def kernel(self) -> tuple[int, int]:
        size = self.steps.argument("kernel_dims")
        return kernel_of(self.weights) if size is None else (size.width, size.height)

    @functools.cached_property
    def sweep(self) -> Sweep:
        return Sweep.of(self.input, self.kernel, self.option("conv_info"), self.option("dilation"))

    @functools.cached_property
    def activation(self) -> str:
        return function_of(self.option("act_info"))

    @property
    def at_most_clamps(self) -> bool:
        return self.activation in ("", *CLAMPS)

    @functools.cached_property
    def method(self) -> str:
        """On a GPU the choice depends on the device, so GEMM is assumed."""
        if self.family != "ConvolutionLayer":
            return _METHODS.get(self.family, "")
        if self.steps.backend != "NE":
            return "GEMM"
        infos = self.input.info, self.weights.info, self.output.info
        rest = map(self.option, ("conv_info", "weights_info", "dilation", "act_info", "enable_fast_math"))
        return str(self.steps.ask("get_convolution_method", *infos, *rest).name)

    @property
    def terms(self) -> int:
        """The products in each sum."""
        sets = self.weights.dim(4) if self.family == "LocallyConnectedLayer" else 1
        return self.weights.count // sets // self.output.dim("C")

    @functools.cached_property
    def gains(self) -> list[float]:
        """What takes a sum of stored values to the output's steps, for each of the weights' scales."""
        ratio = self.input.scale / self.output.scale
        return [ratio * scale for scale in self.weights.quantization.scale()]

    @property
    def unfolded(self) -> int:
        """The elements in all patches of the input, which the GEMM method copies."""
        return self.output.count // self.output.dim("C") * self.terms

    @property
    def can_do_without_unfolding(self) -> bool:
        is_dense = self.input.layout is NHWC and all(slide.dilation == 1 for slide in self.sweep)
        return is_dense and self.steps.has("GEMMConv2d")

    def options(self, *names: str) -> dict[str, Any]:
        return {name: self.option(name) for name in names if self.steps.takes(name)}

    def instead(self, family: str, *names: str) -> None:
        """Another convolution of the same tensors, with these of the options."""
        tensors = self.input, self.weights, self.biases, self.output
        self.steps.layer(family, *tensors, self.option("conv_info"), **self.options(*names))

    def afresh(self, *tensors: Term | None, conv_info: PadStrideInfo | None = None) -> None:
        """The same sweep over four other tensors, with no activation, by a method that only adds products."""
        layer, info = self.steps.layer, conv_info or self.option("conv_info")
        kept = self.options("dilation", "depth_multiplier", "num_groups")
        if self.family == "Conv3D":
            layer("Conv3D", *tensors, changed(self.option("info"), **fusing(self.steps)))
        elif self.family in (DEPTHWISE, "LocallyConnectedLayer"):
            layer(self.family, *tensors, info, **kept)
        elif self.weights.spec.blocking:
            layer(self.family, *tensors, info, **kept, **self.options("weights_info", "enable_fast_math"))
        elif self.can_do_without_unfolding:
            layer(
                "GEMMConv2d",
                *tensors,
                options.Conv2dInfo(info, Size2D(1, 1), ActivationLayerInfo(), False, 1),
            )
        elif self.method == "DIRECT" and self.unfolded * 4 > MAX_BYTES:
            layer("DirectConvolutionLayer", *tensors, info)
        else:
            layer("GEMMConvolutionLayer", *tensors, info, **kept)


VIEWS["conv"] = Convolution


def padded(image: Term, **sides: tuple[int, int]) -> Term:
    """With real zeros before and after some of N, C, H and W."""
    shape = image.resized(**{axis: image.dim(axis) + sum(pair) for axis, pair in sides.items()})
    padding = [sides.get(axis, (0, 0)) for axis in ("CWHN" if image.layout is NHWC else "WHCN")]
    return (
        image if shape == image.shape else image.padded(padding[: len(shape)], into=image.blank(shape=shape))
    )


def cropped(whole: Term, width: int, height: int, left: int = 0, top: int = 0) -> Term:
    start = (0, left, top) if whole.layout is NHWC else (left, top)
    shape = whole.resized(W=width, H=height)
    return whole if shape == whole.shape else whole.part(shape, start[: whole.rank])


def _pad_first(conv: Convolution) -> None:
    x, y = (slide.floored for slide in conv.sweep)
    image = padded(conv.input, W=(x.before, x.after), H=(y.before, y.after))
    conv.native(input=image, conv_info=PadStrideInfo(x.stride, y.stride))


def as_plain_convolution(conv: Convolution) -> None:
    """For a deconvolution: the input, spread out with zeros, is convolved with the flipped weights."""
    image, slides, cuts = conv.input, [], []
    for axis, slide in zip("WH", conv.sweep, strict=True):
        image = _spread(image, axis, slide.stride)
        before, after = slide.kernel - 1 - slide.before, slide.kernel - slide.stride - slide.after
        size = image.dim(axis) + min(before, 0) + min(after, 0)
        slides.append(Slide(size, slide.kernel, 1, max(before, 0), max(after, 0)))
        cuts.append(-min(before, 0))
    sweep = Sweep(*slides)
    tensors = cropped(image, sweep.x.size, sweep.y.size, *cuts), _flipped(conv), conv.biases, conv.output
    conv.steps.layer("ConvolutionLayer", *tensors, sweep.info, **conv.options("enable_fast_math"))


def _spread(image: Term, axis: str, stride: int) -> Term:
    """With stride - 1 zeros after each column, or each row."""
    if stride == 1:
        return image
    inner = (image.dim("C") if image.layout is NHWC else 1) * (image.dim("W") if axis == "H" else 1)
    result, rows = image.blank(shape=image.resized(**{axis: image.dim(axis) * stride})), image.count // inner
    image.shaped(inner, rows).padded([(0, inner * (stride - 1))], into=result.shaped(inner * stride, rows))
    return result


def _flipped(conv: Convolution) -> Term:
    weights, taps = conv.weights, math.prod(conv.kernel)
    if taps == 1:
        return weights
    inner, result = weights.dim("C") if weights.layout is NHWC else 1, weights.blank()
    source, target = (
        tensor.bits().shaped(inner, taps, weights.count // inner // taps) for tensor in (weights, result)
    )
    axis = conv.steps.constant(np.array([1]), data_type=DataType.U32)
    source.layer("Reverse", axis, *([False] if conv.steps.backend == "CL" else []), into=target)
    return result


PAD_FIRST = Detour("the input is padded in a step of its own", _pad_first)
BY_GEMM_INSTEAD = Detour(
    "GEMMConvolutionLayer runs instead",
    lambda conv: conv.instead("GEMMConvolutionLayer", "dilation", "act_info", "num_groups"),
)
AS_PLAIN_CONVOLUTION = Detour(
    "the input is spread out, and convolved with the flipped weights", as_plain_convolution
)


# The rest is for reproducers. Their arrays have the channels before the height, whatever the layout.


def steps_of(stride: int = 1, padding: Sequence[int] = (0, 0, 0, 0)) -> PadStrideInfo:
    """`padding` is left, right, top and bottom."""
    left, right, top, bottom = padding
    return PadStrideInfo(stride, stride, left, right, top, bottom, DimensionRoundingType.FLOOR)


def ramp(*shape: int) -> Array:
    """Small whole numbers with no short period."""
    return (np.arange(np.prod(shape)) ** 2 % 11 - 4.0).reshape(shape)


def images(
    x: Array, w: Array, y: Array, layout: DataLayout = NHWC, atol: float = 1e-3
) -> tuple[Data, Data, None, Data]:
    """configure's first four, in F32."""
    x, w, y = (np.moveaxis(one, -3, -1) if layout is NHWC else one for one in (x, w, y))
    return given(x, layout=layout), given(w, layout=layout), None, expect(y, layout=layout, atol=atol)


def correlated(x: Array, w: Array, stride: int = 1, padding: Sequence[int] = (0, 0, 0, 0)) -> Array:
    """Weights of rank 3 are depthwise."""
    whole = np.pad(x, [(0, 0), (0, 0), padding[2:], padding[:2]])
    patches = np.lib.stride_tricks.sliding_window_view(whole, w.shape[-2:], (2, 3))[:, :, ::stride, ::stride]
    result: Array = np.einsum("ncyxkl,ockl->noyx" if w.ndim == 4 else "ncyxkl,ckl->ncyx", patches, w)
    return result


def correlation(
    image: Sequence[int],
    filters: Sequence[int],
    padding: Sequence[int] = (0, 0, 0, 0),
    *,
    stride: int = 1,
    layout: DataLayout = NHWC,
) -> tuple[Any, ...]:
    """configure's first five, for ramps of these shapes."""
    x, w = ramp(*image), ramp(*filters)
    return *images(x, w, correlated(x, w, stride, padding), layout), steps_of(stride, padding)
