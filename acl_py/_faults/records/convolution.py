"""2-D convolution by each of ACL's methods, and fused activations."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._generated import options
from ..._generated.enums import DimensionRoundingType
from ..._generated.options import PadStrideInfo, Size2D
from ..._values.info import MAX_BYTES
from ..convolutions import (
    ACTIVATE_AFTERWARDS,
    BY_GEMM,
    BY_GEMM_INSTEAD,
    DEPTHWISE,
    FUSING,
    NCHW,
    NHWC,
    PAD_FIRST,
    Convolution,
    as_plain_convolution,
    correlated,
    correlation,
    fused,
    images,
    of_convolution,
    ramp,
    steps_of,
)
from ..problem import Problem, Unsupported, holding, wanted
from ..record import AARCH64, ALL, Detour, Fault, Setup, Symptom, Where
from . import blocked_weights as blocked_weights
from . import convolution_floats as convolution_floats
from . import convolution_quantized as convolution_quantized

_WINOGRAD = ("WinogradConvolutionLayer", "ConvolutionLayer")


def _rounded_up() -> Problem:
    x, w = ramp(1, 2, 4, 4), ramp(2, 2, 3, 3)
    info = PadStrideInfo(2, 2, 0, 0, DimensionRoundingType.CEIL)
    return Problem(*images(x, w, correlated(x, w, 2, (0, 1, 0, 1)), NCHW), info)


Fault(
    "convolution-ceil",
    "A convolution that rounds its size up reads beyond the image",
    Where(
        *BY_GEMM,
        *("GEMMConv2d", "DirectConvolutionLayer", "IndirectConvolutionLayer", DEPTHWISE),
        *("LocallyConnectedLayer", "Im2Col"),
        seen=ALL,
        backends="NE CL",
    ),
    applies=of_convolution(lambda conv: any(slide.overhang for slide in conv.sweep)),
    remedy=Detour(
        "it rounds down, with more padding",
        of_convolution(lambda conv: conv.native(conv_info=conv.sweep.info)),
    ),
    reproducer=_rounded_up,
)


def _pads_a_point(conv: Convolution) -> bool:
    is_point = conv.input.layout is NHWC and conv.kernel == (1, 1)
    return is_point and conv.sweep.is_padded and all(slide.stride == 1 for slide in conv.sweep)


Fault(
    "convolution-1x1-padding",
    "A convolution by GEMM ignores or refuses the padding of a 1x1 NHWC kernel",
    Where(*BY_GEMM, seen=ALL, backends="NE CL"),
    applies=of_convolution(_pads_a_point),
    remedy=PAD_FIRST,
    reproducer=lambda: Problem(*correlation((1, 3, 2, 2), (2, 3, 1, 1), (1, 0, 0, 1))),
    symptom=Symptom.WRONG | Symptom.REFUSED,
)


def _unfolds_too_far(conv: Convolution) -> bool:
    return conv.unfolded * conv.input.spec.element_size > MAX_BYTES and conv.method in ("GEMM", "")


def _refuse_to_unfold(conv: Convolution) -> None:
    if conv.family != "DeconvolutionLayer":
        conv.steps.refuse("split the batch or the image")
    as_plain_convolution(conv)  # which may pick another method


Fault(
    "convolution-unfolded-size",
    "A convolution by GEMM copies all patches into one tensor, whose size overflows beyond 2 GiB",
    Where(*BY_GEMM, "LocallyConnectedLayer", "DeconvolutionLayer", seen=ALL),
    applies=of_convolution(_unfolds_too_far),
    remedy=Detour(
        "refused, unless another method can do it", of_convolution(_refuse_to_unfold), refuses=True
    ),
    reproducer=lambda: Setup(
        [
            Problem(
                *images(
                    np.ones((2, 1, 383, 383)), np.ones((1, 1, 256, 256)), np.full((2, 1, 128, 128), 2**16)
                ),
                steps_of(),
            )
        ],
        "NEGEMMConvolutionLayer",
    ),
)

Fault(
    "winograd-wide-padding",
    "Winograd's convolution is wrong for padding as wide as the kernel",
    Where(*_WINOGRAD, seen="24.11 52.3.0", absent="20.08"),
    applies=of_convolution(
        lambda conv: (
            any(max(slide.before, slide.after) >= slide.kernel for slide in conv.sweep)
            and conv.method == "WINOGRAD"
        )
    ),
    remedy=PAD_FIRST,
    reproducer=lambda: Problem(*correlation((1, 2, 7, 4), (2, 2, 3, 3), (1, 4, 1, 4))),
)


def _is_unevenly_padded(conv: Convolution) -> bool:
    keeps_size = all(slide.before == slide.after == slide.kernel // 2 for slide in conv.sweep)
    return conv.sweep.is_padded and not keeps_size and conv.method == "WINOGRAD"


Fault(
    "winograd-uneven-padding",
    "Winograd's convolution takes any padding for the one that keeps the image's size, or refuses it",
    Where(*_WINOGRAD, seen="20.08", fixed="24.11"),
    applies=of_convolution(_is_unevenly_padded),
    remedy=PAD_FIRST,
    reproducer=lambda: Problem(*correlation((1, 3, 6, 4), (2, 3, 1, 3), (0, 1, 0, 0))),
)


def _relu_with_b() -> Problem:
    x, w = ramp(1, 2, 6, 6), ramp(2, 2, 3, 3)
    return Problem(*images(x, w, correlated(x, w).clip(0)), steps_of(), fused("RELU", 0, 1))


Fault(
    "winograd-relu-with-b",
    "Winograd's convolution skips a fused RELU or BOUNDED_RELU whose unused b is not 0",
    Where(*_WINOGRAD, seen="24.11 52.3.0", absent="20.08"),
    applies=of_convolution(
        lambda conv: conv.activation in ("RELU", "BOUNDED_RELU") and conv.option("act_info").b()
    ),
    remedy=Detour(
        "b is set to 0",
        lambda steps, act_info: steps.native(act_info=fused(act_info.activation().name, act_info.a())),
    ),
    reproducer=_relu_with_b,
)

Fault(
    "convolution-picks-fft",
    "ConvolutionLayer picks the FFT for a large kernel, even where that is wrong or refuses the bias",
    Where("ConvolutionLayer", seen="20.08", fixed="24.11"),
    applies=of_convolution(lambda conv: conv.kernel[1] > 7 and conv.method == "FFT"),
    remedy=BY_GEMM_INSTEAD,
    reproducer=lambda: Problem(*correlation((2, 3, 4, 6), (2, 3, 9, 9), (4, 4, 4, 4), layout=NCHW)),
)

Fault(
    "direct-9x9-stride",
    "A direct convolution with a 9x9 NHWC kernel ignores the stride",
    Where("DirectConvolutionLayer", "ConvolutionLayer", seen="20.08", fixed="24.11"),
    applies=of_convolution(
        lambda conv: (
            conv.input.layout is NHWC
            and conv.kernel == (9, 9)
            and any(slide.stride > 1 for slide in conv.sweep)
            and conv.method == "DIRECT"
        )
    ),
    remedy=BY_GEMM_INSTEAD,
    reproducer=lambda: Problem(*correlation((1, 3, 7, 8), (2, 3, 9, 9), (4, 4, 4, 4), stride=2)),
)


def _with_channels_last(conv: Convolution) -> None:
    steps = conv.steps
    source, filters, target = (
        steps.temporary(one, shape=[one.dim(axis) for axis in "CWHN"], layout=NHWC)
        for one in (conv.input, conv.weights, conv.output)
    )
    steps.layer("Permute", conv.input, source.view(layout=NCHW), [2, 0, 1])
    steps.layer("Permute", conv.weights, filters.view(layout=NCHW), [2, 0, 1])
    conv.native(input=source, weights=filters, output=target)
    steps.layer("Permute", target.view(layout=NCHW), conv.output, [1, 2, 0])


Fault(
    "direct-nchw",
    "A direct convolution refuses NCHW",
    Where("DirectConvolutionLayer", seen="52.3.0", absent="20.08 24.11"),
    applies=lambda input: input.layout is NCHW,
    remedy=Detour("the tensors are permuted to NHWC and back", of_convolution(_with_channels_last)),
    reproducer=lambda: Problem(*correlation((1, 2, 5, 4), (3, 2, 3, 3), layout=NCHW)),
    symptom=Symptom.REFUSED,
)


def _is_quantized_and_no_clamp(conv: Convolution) -> bool:
    return conv.input.is_quantized and not conv.at_most_clamps


def _before_tanh(width: int, weights: tuple[int, ...]) -> tuple[Any, ...]:
    return (
        holding(np.full((1, 1, width, 1), -100), "QASYMM8_SIGNED", 1 / 128, layout=NHWC),
        holding(np.full(weights, 2), "QASYMM8_SIGNED", 0.5, layout=NHWC),
        None,
        wanted(np.full((1, 1, width, 1), np.tanh(-100 / 128) * 128), "QASYMM8_SIGNED", 1 / 128, layout=NHWC),
    )


def _tanh_on_two_threads() -> Setup:
    if not hasattr(options, "Conv2dInfo"):
        raise Unsupported("this ACL has no NEGEMMConv2d")
    info = options.Conv2dInfo(steps_of(), Size2D(1, 1), fused("TANH", 1, 1), False, 1)
    return Setup([Problem(*_before_tanh(8192, (1, 1, 1, 1)), info)], "NEGEMMConv2d", threads=2)


Fault(
    "convolution-activation-dropped",
    "A quantized convolution leaves out or refuses a fused activation that is no RELU",
    Where(*BY_GEMM, DEPTHWISE, seen="20.08", fixed="24.11"),
    applies=of_convolution(_is_quantized_and_no_clamp),
    remedy=ACTIVATE_AFTERWARDS,
    reproducer=lambda: Problem(*_before_tanh(2, (1, 1, 1, 1)), steps_of(), act_info=fused("TANH", 1, 1)),
)

Fault(
    "depthwise-activation-as-clamp",
    "A quantized NHWC depthwise convolution first clamps from 0 to a, whatever its activation",
    Where(DEPTHWISE, seen="24.11 52.3.0", absent="20.08", needs=[AARCH64]),
    applies=of_convolution(lambda conv: conv.input.layout is NHWC and _is_quantized_and_no_clamp(conv)),
    remedy=ACTIVATE_AFTERWARDS,
    reproducer=lambda: Problem(*_before_tanh(2, (1, 1, 1)), steps_of(), act_info=fused("TANH", 1, 1)),
)

Fault(
    "convolution-activation-twice",
    "On several threads, a quantized convolution applies an activation that is no RELU to some values twice",
    Where(*FUSING, seen="24.11 52.3.0", absent="20.08", needs=[AARCH64]),
    applies=of_convolution(_is_quantized_and_no_clamp),
    remedy=ACTIVATE_AFTERWARDS,
    reproducer=_tanh_on_two_threads,
)
