"""What is wrong in CL's convolutions alone."""

from __future__ import annotations

import numpy as np

from ..._generated.options import PadStrideInfo
from ..convolutions import BY_GEMM_INSTEAD, DEPTHWISE, FUSING, correlation, images, steps_of
from ._vocabulary import *
from .convolution_variants import volume

_INDIRECT_BLOCK = 8  # the most pixels that one work item computes

Defect(
    "convolution-cl-picks-fft",
    "CLConvolutionLayer picks the FFT for a large NCHW kernel, even for a batch or a lone filter, where "
    "that is wrong",
    on_cl("ConvolutionLayer"),
    applies=lambda input, weights: (
        input.layout is NCHW and weights.dim("H") > 5 and input.dim("C") > weights.dim("N")
    ),
    remedy=BY_GEMM_INSTEAD,
    reproducer=lambda: Problem(*correlation((1, 2, 7, 7), (1, 2, 7, 7), (3, 3, 3, 3), layout=NCHW)),
    symptom=EITHER,
    source="ClConv2d.cpp: get_convolution_method",
)


def _soft_relu() -> Problem:
    x = np.full((1, 1, 1, 2), 500.0)
    return Problem(*images(x, np.ones((1, 1, 1, 1)), x), steps_of(), act_info=fused("SOFT_RELU"))


Defect(
    "convolution-cl-activation",
    "In CL's convolutions a fused SOFT_RELU overflows, and a fused SWISH does not compile",
    on_cl(*FUSING, "IndirectConvolutionLayer"),
    applies=lambda conv: conv.activation in ("SOFT_RELU", "SWISH"),
    remedy=ACTIVATE_AFTERWARDS,
    reproducer=_soft_relu,
    source="activation_float_helpers.h: srelu_op",
    usual=True,
)

Defect(
    "depthwise-cl-quantized-activation",
    "A quantized depthwise convolution on CL is wrong or does not compile with an activation that is no RELU",
    on_cl(DEPTHWISE),
    applies=lambda conv: conv.input.is_quantized and not conv.at_most_clamps,
    remedy=ACTIVATE_AFTERWARDS,
    reproducer=lambda: Problem(
        given([[[[28], [228]]]], UINT8, 0.05, 128, layout=NHWC),
        given([[[2]]], UINT8, 0.5, layout=NHWC),
        None,
        expect([[[[0], [5]]]], UINT8, 0.05, 128, layout=NHWC),
        steps_of(),
        act_info=fused("HARD_SWISH"),
    ),
    source="tile_helpers.h: hard_swish_op_quantized",
    usual=True,
)

Limit(
    "conv3d-cl-activation",
    "CLConv3D refuses a fused activation",
    on_cl("Conv3D"),
    applies=lambda conv: conv.activation,
    remedy=ACTIVATE_AFTERWARDS,
    reproducer=lambda: volume(result=0, act_info=fused("RELU")),
    symptom=REFUSED,
)

Limit(
    "deconvolution-cl-bias-layout",
    "CL's deconvolutions need the bias to carry the input's layout",
    on_cl("DirectDeconvolutionLayer", "DeconvolutionLayer"),
    applies=lambda input, biases: biases is not None and biases.layout is not input.layout,
    remedy=tagging("biases"),
    reproducer=lambda: Problem(
        given([[[[2]]]], layout=NHWC),
        given(np.ones((1, 2, 2, 1)), layout=NHWC),
        given([5]),
        expect(np.full((1, 2, 2, 1), 7), layout=NHWC),
        steps_of(),
    ),
    symptom=REFUSED,
)


def _sides_left_over(input: Term, output: Term, info: PadStrideInfo) -> tuple[int, int]:
    across, down = info.stride()
    right = output.dim("W") - info.pad_left() - (input.dim("W") - 1) * across - 1
    return right, output.dim("H") - info.pad_top() - (input.dim("H") - 1) * down - 1


def _pad_the_rest(steps: Steps, input: Term, output: Term, info: PadStrideInfo) -> None:
    right, bottom = _sides_left_over(input, output, info)
    steps.native(
        info=PadStrideInfo(*info.stride(), info.pad_left(), right, info.pad_top(), bottom, info.round())
    )


Limit(
    "deconvolution-cl-upsample-overrun",
    "CLDeconvolutionLayerUpsample reads past the input to fill a larger output",
    on_cl("DeconvolutionLayerUpsample"),
    applies=lambda input, output, info: (
        _sides_left_over(input, output, info) != (info.pad_right(), info.pad_bottom())
    ),
    remedy=Detour("the rest of the output counts as padding", _pad_the_rest),
    reproducer=lambda: Problem(given([[1], [2]]), expect([[1, 0], [2, 0]], inferable=False), steps_of()),
)


Defect(
    "indirect-cl-few-pixels",
    "CLIndirectConvolutionLayer is wrong for an output of a few pixels",
    on_cl("IndirectConvolutionLayer"),
    applies=lambda output: output.dim("W") * output.dim("H") < _INDIRECT_BLOCK,
    remedy=Detour(
        "CLDirectConvolutionLayer runs instead",
        lambda conv: conv.instead("DirectConvolutionLayer", "act_info"),
    ),
    reproducer=lambda: Problem(*correlation((2, 3, 3, 4), (19, 3, 3, 3))),
    source="ClIndirectConv2dKernel.cpp: configure",
    usual=True,
)

Defect(
    "indirect-cl-freed-table",
    "CLIndirectConvolutionLayer frees its table of addresses after the first run, and goes on using it",
    on_cl("IndirectConvolutionLayer"),
    applies=lambda: True,
    remedy=RENEWED,
    reproducer=lambda: Setup([Problem(*correlation((1, 3, 6, 6), (2, 3, 3, 3)))] * 2),
    symptom=CRASH,
    source="CLIndirectConvolutionLayer.cpp: run",
    usual=True,
)
