"""What is wrong in CL's convolutions alone."""

from __future__ import annotations

import numpy as np

from ..._engine.operand import Operand
from ..._generated.options import PadStrideInfo
from ..convolutions import (
    ACTIVATE_AFTERWARDS,
    BY_GEMM_INSTEAD,
    DEPTHWISE,
    FUSING,
    NCHW,
    NHWC,
    Convolution,
    correlation,
    fused,
    images,
    of_convolution,
    steps_of,
)
from ..planner import Steps
from ..problem import Problem, holding, wanted
from ..record import Detour, Fault, Setup, Symptom, Where
from .convolution_variants import volume

_INDIRECT_BLOCK = 8  # the most pixels that one work item computes


def _on_cl(*families: str) -> Where:
    return Where(*families, seen="24.11", backends="CL")


Fault(
    "convolution-cl-picks-fft",
    "CLConvolutionLayer picks the FFT for a large NCHW kernel, and then refuses it",
    _on_cl("ConvolutionLayer"),
    applies=lambda input, weights: (
        input.layout is NCHW and weights.dim("H") > 5 and input.dim("C") > weights.dim("N")
    ),
    remedy=BY_GEMM_INSTEAD,
    reproducer=lambda: Problem(*correlation((1, 2, 7, 7), (1, 2, 7, 7), (3, 3, 3, 3), layout=NCHW)),
    symptom=Symptom.WRONG | Symptom.REFUSED,
)


def _soft_relu() -> Problem:
    x = np.full((1, 1, 1, 2), 500.0)
    return Problem(*images(x, np.ones((1, 1, 1, 1)), x), steps_of(), act_info=fused("SOFT_RELU"))


Fault(
    "convolution-cl-activation",
    "In CL's convolutions a fused SOFT_RELU overflows, and a fused SWISH does not compile",
    _on_cl(*FUSING, "IndirectConvolutionLayer"),
    applies=of_convolution(lambda conv: conv.activation in ("SOFT_RELU", "SWISH")),
    remedy=ACTIVATE_AFTERWARDS,
    reproducer=_soft_relu,
)

Fault(
    "depthwise-cl-quantized-activation",
    "A quantized depthwise convolution on CL is wrong or does not compile with an activation that is no RELU",
    _on_cl(DEPTHWISE),
    applies=of_convolution(lambda conv: conv.input.is_quantized and not conv.at_most_clamps),
    remedy=ACTIVATE_AFTERWARDS,
    reproducer=lambda: Problem(
        holding([[[[28], [228]]]], "QASYMM8", 0.05, 128, layout=NHWC),
        holding([[[2]]], "QASYMM8", 0.5, layout=NHWC),
        None,
        wanted([[[[128], [228]]]], "QASYMM8", 0.05, 128, layout=NHWC),
        steps_of(),
        act_info=fused("HARD_SWISH"),
    ),
)

Fault(
    "conv3d-cl-activation",
    "CLConv3D refuses a fused activation",
    _on_cl("Conv3D"),
    applies=of_convolution(lambda conv: conv.activation),
    remedy=ACTIVATE_AFTERWARDS,
    reproducer=lambda: volume(result=0, act_info=fused("RELU")),
    symptom=Symptom.REFUSED,
)

Fault(
    "deconvolution-cl-bias-layout",
    "CL's deconvolutions refuse a bias whose layout is not the input's, though a vector has none",
    _on_cl("DirectDeconvolutionLayer", "DeconvolutionLayer"),
    applies=lambda input, biases: biases is not None and biases.layout is not input.layout,
    remedy=Detour(
        "it gets the input's tag",
        lambda steps, input, biases: steps.native(biases=biases.view(layout=input.layout)),
    ),
    reproducer=lambda: Problem(
        holding([[[[2]]]], layout=NHWC),
        holding(np.ones((1, 2, 2, 1)), layout=NHWC),
        holding([5]),
        wanted(np.full((1, 2, 2, 1), 7), layout=NHWC),
        steps_of(),
    ),
    symptom=Symptom.REFUSED,
)


def _sides_left_over(input: Operand, output: Operand, info: PadStrideInfo) -> tuple[int, int]:
    across, down = info.stride()
    right = output.dim("W") - info.pad_left() - (input.dim("W") - 1) * across - 1
    return right, output.dim("H") - info.pad_top() - (input.dim("H") - 1) * down - 1


def _pad_the_rest(steps: Steps, input: Operand, output: Operand, info: PadStrideInfo) -> None:
    right, bottom = _sides_left_over(input, output, info)
    steps.native(
        info=PadStrideInfo(*info.stride(), info.pad_left(), right, info.pad_top(), bottom, info.round())
    )


Fault(
    "deconvolution-cl-upsample-overrun",
    "CLDeconvolutionLayerUpsample reads past the input to fill a larger output",
    _on_cl("DeconvolutionLayerUpsample"),
    applies=lambda input, output, info: (
        _sides_left_over(input, output, info) != (info.pad_right(), info.pad_bottom())
    ),
    remedy=Detour("the rest of the output counts as padding", _pad_the_rest),
    reproducer=lambda: Problem(holding([[1], [2]]), wanted([[1, 0], [2, 0]], inferable=False), steps_of()),
)


def _directly(conv: Convolution) -> None:
    options = map(conv.option, ("conv_info", "act_info"))
    conv.steps.layer("DirectConvolutionLayer", conv.input, conv.weights, conv.biases, conv.output, *options)


Fault(
    "indirect-cl-few-pixels",
    "CLIndirectConvolutionLayer is wrong for an output of a few pixels",
    _on_cl("IndirectConvolutionLayer"),
    applies=lambda output: output.dim("W") * output.dim("H") < _INDIRECT_BLOCK,
    remedy=Detour("CLDirectConvolutionLayer runs instead", of_convolution(_directly)),
    reproducer=lambda: Problem(*correlation((2, 3, 3, 4), (19, 3, 3, 3))),
)

Fault(
    "indirect-cl-freed-table",
    "CLIndirectConvolutionLayer frees its table of addresses after the first run, and goes on using it",
    _on_cl("IndirectConvolutionLayer"),
    applies=lambda: True,
    remedy=Detour("it is set up again for each run", lambda steps: steps.roles.renew_each_run()),
    reproducer=lambda: Setup([Problem(*correlation((1, 3, 6, 6), (2, 3, 3, 3)))] * 2),
)
