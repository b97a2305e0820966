"""What the records of the convolutions share: one view of their arguments, remedies, and problems."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from .._engine.operand import Operand
from .._generated import options
from .._generated.enums import ActivationFunction, DataLayout, DataType, DimensionRoundingType
from .._generated.options import ActivationLayerInfo, PadStrideInfo, Size2D, WeightsInfo
from .._rules._convolution import Sweep, kernel_of
from .._values.data_types import Array
from .._values.info import MAX_BYTES
from .._values.scalars import PixelValue, QuantizationInfo
from .._values.sliding import Slide
from .planner import Steps
from .problem import Data, holding, wanted
from .record import Detour

_T = TypeVar("_T")
NCHW, NHWC = DataLayout.NCHW, DataLayout.NHWC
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
    """A call of any convolution, whether its options come one by one or in a struct."""

    def __init__(self, steps: Steps) -> None:
        self.steps, self.family = steps, steps.family
        self.input: Operand = steps.argument("input")
        self.weights: Operand = steps.argument("weights")
        self.biases: Operand | None = steps.argument("biases")
        self.output: Operand = steps.argument("output")
        self._struct: Any = steps.argument("info") if self.family in ("GEMMConv2d", "Conv3D") else None

    def option(self, name: str) -> Any:
        return self.steps.argument(name) if self._struct is None else getattr(self._struct, name, None)

    @property
    def kernel(self) -> tuple[int, int]:
        size = self.steps.argument("kernel_dims")
        return kernel_of(self.weights) if size is None else (size.width, size.height)

    @functools.cached_property
    def sweep(self) -> Sweep:
        return Sweep.of(self.input, self.kernel, self.option("conv_info"), self.option("dilation"))

    @property
    def activation(self) -> str:
        """The fused function's name, if there is one."""
        info = self.option("act_info")
        return info.activation().name if info is not None and info.enabled() else ""

    @property
    def at_most_clamps(self) -> bool:
        return self.activation in ("", "RELU", "BOUNDED_RELU", "LU_BOUNDED_RELU")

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
        ratio = self.input.quantization.uniform().scale / self.output.quantization.uniform().scale
        return [ratio * scale for scale in self.weights.quantization.scale()]

    @property
    def unfolded(self) -> int:
        """The elements in all patches of the input, which the GEMM method copies."""
        return self.output.count // self.output.dim("C") * self.terms

    def afresh(self, *tensors: Operand | None, conv_info: PadStrideInfo | None = None) -> None:
        """The same sweep over four other tensors, with no activation, by a method that only adds products."""
        steps, info = self.steps, conv_info or self.option("conv_info")
        names = ("dilation", "depth_multiplier", "num_groups")
        given = {name: value for name in names if (value := self.option(name)) is not None}
        if self.family == "Conv3D":
            struct = copy.copy(self._struct)
            struct.act_info = ActivationLayerInfo()
            steps.layer("Conv3D", *tensors, struct)
        elif self.family in (DEPTHWISE, "LocallyConnectedLayer"):
            steps.layer(self.family, *tensors, info, **given)
        elif self.weights.spec.blocking:
            given["enable_fast_math"] = self.option("enable_fast_math")
            steps.layer(self.family, *tensors, info, self.option("weights_info"), **given)
        elif self.can_do_without_unfolding:
            steps.layer(
                "GEMMConv2d",
                *tensors,
                options.Conv2dInfo(info, Size2D(1, 1), ActivationLayerInfo(), False, 1),
            )
        elif self.method == "DIRECT" and self.unfolded * 4 > MAX_BYTES:
            steps.layer("DirectConvolutionLayer", *tensors, info)
        else:
            steps.layer("GEMMConvolutionLayer", *tensors, info, **given)

    @property
    def can_do_without_unfolding(self) -> bool:
        is_dense = self.input.layout is NHWC and all(slide.dilation == 1 for slide in self.sweep)
        return is_dense and self.steps.has("GEMMConv2d")

    def native(self, **changes: Any) -> None:
        if self._struct is not None:
            changes["info"] = copy.copy(self._struct)
            for name in {"conv_info", "act_info"} & changes.keys():
                setattr(changes["info"], name, changes.pop(name))
        self.steps.native(**changes)


def of_convolution(function: Callable[[Convolution], _T]) -> Callable[[Steps], _T]:
    """Makes an `applies`, or a remedy's function."""
    return lambda steps: function(steps.shared(Convolution))


def padded(steps: Steps, operand: Operand, **sides: tuple[int, int]) -> Operand:
    """With real zeros before and after some of N, C, H and W."""
    shape = operand.resized(**{axis: operand.dim(axis) + sum(pair) for axis, pair in sides.items()})
    if shape == operand.shape:
        return operand
    result = steps.temporary(operand, shape=shape)
    padding = [sides.get(axis, (0, 0)) for axis in ("CWHN" if operand.layout is NHWC else "WHCN")]
    zero = PixelValue(0.0, operand.data_type, operand.quantization)
    steps.layer("PadLayer", operand, result, padding[: len(shape)], zero)
    return result


def cropped(whole: Operand, width: int, height: int, left: int = 0, top: int = 0) -> Operand:
    start = (0, left, top) if whole.layout is NHWC else (left, top)
    shape = whole.resized(W=width, H=height)
    return whole if shape == whole.shape else whole.part(shape, start[: whole.rank])


def _pad_first(conv: Convolution) -> None:
    x, y = (slide.floored for slide in conv.sweep)
    image = padded(conv.steps, conv.input, W=(x.before, x.after), H=(y.before, y.after))
    conv.native(input=image, conv_info=PadStrideInfo(x.stride, y.stride))


def activate_afterwards(conv: Convolution) -> None:
    conv.native(act_info=ActivationLayerInfo())
    activate(conv)


def activate(conv: Convolution) -> None:
    if conv.activation not in ("", "IDENTITY"):
        conv.steps.layer("ActivationLayer", conv.output, None, conv.option("act_info"))


def by_gemm(conv: Convolution) -> None:
    given = {name: conv.option(name) for name in ("dilation", "act_info", "num_groups")}
    conv.steps.layer(
        "GEMMConvolutionLayer",
        *(conv.input, conv.weights, conv.biases, conv.output, conv.option("conv_info"), WeightsInfo()),
        **{name: value for name, value in given.items() if value is not None},
    )


def as_plain_convolution(conv: Convolution) -> None:
    """For a deconvolution: the input, spread out with zeros, is convolved with the flipped weights."""
    steps, image, slides, cuts = conv.steps, conv.input, [], []
    for axis, slide in zip("WH", conv.sweep, strict=True):
        image = _spread(steps, image, axis, slide.stride)
        before, after = slide.kernel - 1 - slide.before, slide.kernel - slide.stride - slide.after
        size = image.dim(axis) + min(before, 0) + min(after, 0)
        slides.append(Slide(size, slide.kernel, 1, max(before, 0), max(after, 0)))
        cuts.append(-min(before, 0))
    sweep, flipped = Sweep(*slides), _flipped(steps, conv.weights)
    image = cropped(image, sweep.x.size, sweep.y.size, *cuts)
    fast = {"enable_fast_math": True} if conv.option("enable_fast_math") else {}
    steps.layer("ConvolutionLayer", image, flipped, conv.biases, conv.output, sweep.info, **fast)


def _spread(steps: Steps, image: Operand, axis: str, stride: int) -> Operand:
    """With stride - 1 zeros after each column, or each row."""
    if stride == 1:
        return image
    inner = (image.dim("C") if image.layout is NHWC else 1) * (image.dim("W") if axis == "H" else 1)
    result = steps.temporary(image, shape=image.resized(**{axis: image.dim(axis) * stride}))
    source, target = (
        one.view(shape=(inner * gap, image.count // inner)) for one, gap in ((image, 1), (result, stride))
    )
    zero = PixelValue(0.0, image.data_type, image.quantization)
    steps.layer("PadLayer", source, target, [(0, inner * (stride - 1))], zero)
    return result


def _flipped(steps: Steps, weights: Operand) -> Operand:
    taps, result = weights.dim("W") * weights.dim("H"), steps.temporary(weights)
    if taps == 1:
        return weights
    inner = weights.dim("C") if weights.layout is NHWC else 1
    fields: dict[str, Any] = {"shape": (inner, taps, weights.count // inner // taps)}
    if weights.is_quantized:
        fields |= {"data_type": DataType.U8, "quantization": QuantizationInfo()}
    axis = steps.constant(np.array([1]), data_type=DataType.U32)
    steps.layer(
        "Reverse", weights.view(**fields), result.view(**fields), axis, *[False] * (steps.backend == "CL")
    )
    return result


PAD_FIRST = Detour("the input is padded in a step of its own", of_convolution(_pad_first))
ACTIVATE_AFTERWARDS = Detour("the activation is a step of its own", of_convolution(activate_afterwards))
BY_GEMM_INSTEAD = Detour("GEMMConvolutionLayer runs instead", of_convolution(by_gemm))
AS_PLAIN_CONVOLUTION = Detour(
    "the input is spread out, and convolved with the flipped weights", of_convolution(as_plain_convolution)
)


# The rest is for reproducers. Their arrays have the channels before the height, whatever the layout.


def steps_of(stride: int = 1, padding: Sequence[int] = (0, 0, 0, 0)) -> PadStrideInfo:
    """`padding` is left, right, top and bottom."""
    left, right, top, bottom = padding
    return PadStrideInfo(stride, stride, left, right, top, bottom, DimensionRoundingType.FLOOR)


def fused(function: str, a: float = 0, b: float = 0) -> ActivationLayerInfo:
    return ActivationLayerInfo(ActivationFunction[function], a, b)


def ramp(*shape: int) -> Array:
    """Small whole numbers with no short period."""
    return (np.arange(np.prod(shape)) ** 2 % 11 - 4.0).reshape(shape)


def images(
    x: Array, w: Array, y: Array, layout: DataLayout = NHWC, atol: float = 1e-3
) -> tuple[Data, Data, None, Data]:
    """configure's first four, in F32."""
    x, w, y = (np.moveaxis(one, -3, -1) if layout is NHWC else one for one in (x, w, y))
    return holding(x, layout=layout), holding(w, layout=layout), None, wanted(y, layout=layout, atol=atol)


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
