"""2-D convolution by each of ACL's methods, and fused activations."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._generated import options
from ..._generated.enums import DimensionRoundingType
from ..._generated.options import PadStrideInfo, Size2D
from ..._values.info import MAX_BYTES
from ..convolutions import (
    BY_GEMM,
    BY_GEMM_INSTEAD,
    DEPTHWISE,
    FUSING,
    PAD_FIRST,
    Convolution,
    as_plain_convolution,
    correlated,
    correlation,
    images,
    ramp,
    steps_of,
)
from . import (
    blocked_weights,  # noqa: F401
    convolution_floats,  # noqa: F401
    convolution_quantized,  # noqa: F401
)
from ._vocabulary import *

_WINOGRAD = ("WinogradConvolutionLayer", "ConvolutionLayer")


def _rounded_up() -> Problem:
    x, w = ramp(1, 2, 4, 4), ramp(2, 2, 3, 3)
    info = PadStrideInfo(2, 2, 0, 0, DimensionRoundingType.CEIL)
    return Problem(*images(x, w, correlated(x, w, 2, (0, 1, 0, 1)), NCHW), info)


Defect(
    "convolution-ceil",
    "A convolution that rounds its size up reads beyond the image",
    on_cpu_and_cl(
        *BY_GEMM,
        *("GEMMConv2d", "DirectConvolutionLayer", "IndirectConvolutionLayer", DEPTHWISE),
        *("LocallyConnectedLayer", "Im2Col"),
    ),
    applies=lambda conv: any(slide.overhang for slide in conv.sweep),
    remedy=Detour("it rounds down, with more padding", lambda conv: conv.native(conv_info=conv.sweep.info)),
    reproducer=_rounded_up,
    symptom=CRASH,
    source="CpuIm2ColKernel.cpp: configure",
)


def _pads_a_point(conv: Convolution) -> bool:
    is_point = conv.input.layout is NHWC and conv.kernel == (1, 1)
    return is_point and conv.sweep.is_padded and all(slide.stride == 1 for slide in conv.sweep)


Defect(
    "convolution-1x1-padding",
    "A convolution by GEMM ignores or refuses the padding of a 1x1 NHWC kernel",
    on_cpu_and_cl(*BY_GEMM),
    applies=_pads_a_point,
    remedy=PAD_FIRST,
    reproducer=lambda: Problem(*correlation((1, 3, 2, 2), (2, 3, 1, 1), (1, 0, 0, 1))),
    symptom=EITHER,
    source="cpu/operators/CpuGemmConv2d.cpp: skip_im_col_info",
)


def _unfolds_too_far(conv: Convolution) -> bool:
    return conv.unfolded * conv.input.spec.element_size > MAX_BYTES and conv.method in ("GEMM", "")


def _refuse_to_unfold(conv: Convolution) -> None:
    if conv.family != "DeconvolutionLayer":
        conv.steps.refuse("split the batch or the image")
    as_plain_convolution(conv)  # which may pick another method


def _huge_patches() -> Setup:
    tensors = images(np.ones((2, 1, 383, 383)), np.ones((1, 1, 256, 256)), np.full((2, 1, 128, 128), 2**16))
    return Setup([Problem(*tensors, steps_of())], "NEGEMMConvolutionLayer")


Limit(
    "convolution-unfolded-size",
    "A convolution by GEMM copies all patches into one tensor, whose size overflows beyond 2 GiB",
    on_cpu(*BY_GEMM, "LocallyConnectedLayer", "DeconvolutionLayer"),
    applies=_unfolds_too_far,
    remedy=Detour(
        "refused, unless another method can do it", _refuse_to_unfold, refuses=True, turn=Turn.FIRST
    ),
    reproducer=_huge_patches,
)

Defect(
    "winograd-wide-padding",
    "Winograd's convolution is wrong for padding as wide as the kernel",
    since_24_11(*_WINOGRAD),
    applies=lambda conv: (
        any(max(slide.before, slide.after) >= slide.kernel for slide in conv.sweep)
        and conv.method == "WINOGRAD"
    ),
    remedy=PAD_FIRST,
    reproducer=lambda: Problem(*correlation((1, 2, 7, 4), (2, 2, 3, 3), (1, 4, 1, 4))),
    source="input_transform.hpp: execute_internal",
)


def _is_unevenly_padded(conv: Convolution) -> bool:
    keeps_size = all(slide.before == slide.after == slide.kernel // 2 for slide in conv.sweep)
    return conv.sweep.is_padded and not keeps_size and conv.method == "WINOGRAD"


Limit(
    "winograd-uneven-padding",
    "Winograd's convolution supports only SAME or VALID padding, and does not refuse every other",
    before_24_11(*_WINOGRAD),
    applies=_is_unevenly_padded,
    remedy=PAD_FIRST,
    reproducer=lambda: Problem(*correlation((1, 3, 6, 4), (2, 3, 1, 3), (0, 1, 0, 0))),
)


Defect(
    "convolution-picks-fft",
    "ConvolutionLayer picks the FFT for a large kernel, even where that is wrong or refuses the bias",
    before_24_11("ConvolutionLayer"),
    applies=lambda conv: conv.kernel[1] > 7 and conv.method == "FFT",
    remedy=BY_GEMM_INSTEAD,
    reproducer=lambda: Problem(*correlation((2, 3, 4, 6), (2, 3, 9, 9), (4, 4, 4, 4), layout=NCHW)),
    source="NEConvolutionLayer.cpp: get_convolution_method",
    usual=True,
)

Defect(
    "direct-9x9-stride",
    "A direct convolution with a 9x9 NHWC kernel ignores the stride along the width, and strays with over 4 "
    "rows of padding",
    before_24_11("DirectConvolutionLayer", "ConvolutionLayer"),
    applies=lambda conv: (
        conv.input.layout is NHWC
        and conv.kernel == (9, 9)
        and any(slide.stride > 1 or max(slide.before, slide.after) > 4 for slide in conv.sweep)
        and conv.method == "DIRECT"
    ),
    remedy=BY_GEMM_INSTEAD,
    reproducer=lambda: Problem(*correlation((1, 3, 7, 8), (2, 3, 9, 9), (4, 4, 4, 4), stride=2)),
    source="NEDirectConvolutionLayerKernel.cpp: convolver_9x9_nhwc",
    usual=True,
)


Limit(
    "direct-nchw",
    "A direct convolution refuses NCHW",
    Where("DirectConvolutionLayer", seen="52.3.0", absent="20.08 24.11"),
    applies=lambda input: input.layout is NCHW,
    remedy=permuting(NHWC),
    reproducer=lambda: Problem(*correlation((1, 2, 5, 4), (3, 2, 3, 3), layout=NCHW)),
    symptom=REFUSED,
)


def _is_quantized_and_no_clamp(conv: Convolution) -> bool:
    return conv.input.is_quantized and not conv.at_most_clamps


def _before_tanh(width: int) -> tuple[Any, ...]:
    x = given(np.full((1, 1, width, 1), -100), INT8, 1 / 128, layout=NHWC)
    return x, given([[[[2]]]], INT8, 0.5, layout=NHWC), None, expect(np.tanh(x.real), x)


def _tanh_on_two_threads() -> Setup:
    info = newer(options, "Conv2dInfo")(steps_of(), Size2D(1, 1), fused("TANH", 1, 1), False, 1)
    return Setup([Problem(*_before_tanh(8192), info)], "NEGEMMConv2d", threads=2)


Limit(
    "convolution-activation-dropped",
    "A quantized convolution leaves out or refuses a fused activation that is no RELU",
    before_24_11(*BY_GEMM, DEPTHWISE),
    applies=_is_quantized_and_no_clamp,
    remedy=ACTIVATE_AFTERWARDS,
    reproducer=lambda: Problem(*_before_tanh(2), steps_of(), act_info=fused("TANH", 1, 1)),
)

Defect(
    "convolution-activation-twice",
    "With an activation that is no RELU, a quantized convolution's threads map some values twice, and an "
    "NHWC depthwise one first clamps from 0 to a",
    since_24_11(*FUSING, needs=[AARCH64]),
    applies=_is_quantized_and_no_clamp,
    remedy=ACTIVATE_AFTERWARDS,
    reproducer=_tanh_on_two_threads,
    source="neon/lut.cpp: neon_q8_activation_lut; CpuDepthwiseConv2dAssemblyWrapperKernel.cpp: "
    "create_arm_dwc_quant",
    usual=True,
)
