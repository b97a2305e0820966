"""Where floating-point convolutions lose a NaN, or drift."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._generated.options import PadStrideInfo
from ..._values import build
from ..convolutions import (
    BY_GEMM,
    BY_GEMM_INSTEAD,
    DECONVOLUTIONS,
    DEPTHWISE,
    FUSING,
    WHOLE_NUMBERS,
    Convolution,
    as_plain_convolution,
    cropped,
    images,
    padded,
    steps_of,
)
from ..products import (
    LONGEST_FLOAT_SUM,
    SAFE_MMLA_SUM,
    add_up,
    cut,
    cuttable,
    ends_in_one_pair,
    finite,
    whole_tiles,
    zero_extended,
)
from ._vocabulary import *

_LONGEST_F16_SUM = 3 * 3 * 512  # those who choose F16 want the usual networks to run in it


def _strains_winograd(conv: Convolution) -> bool:
    """The transforms magnify the drift, most of all those of a line."""
    is_long = conv.input.dim("C") > (256 if 1 in conv.kernel else 1024)
    return is_long and conv.input.is_f32 and conv.kernel != (1, 1)


def _equal_channels() -> Problem:
    x, w = np.sin(np.arange(20)), np.array([0.37, 0.91, 0.13])
    image, line = (np.broadcast_to(one, (1, 4096, 1, len(one))) for one in (x, w))
    return Problem(*images(image, line, 4096 * np.correlate(x, w).reshape(1, 1, 1, -1), atol=0.5), steps_of())


def _one_long_sum(kind: str, side: int) -> Problem:
    x, w = (given(np.full((side, side, 1), value), kind, layout=NHWC) for value in (0.7, 0.37))
    return Problem(x, w, None, expect([[[(x.real * w.real).sum()]]], kind, layout=NHWC), steps_of())


Precision(
    "winograd-drift",
    "Winograd's convolution is held to 1% or more by ACL, and passes 1e-4 over many channels",
    on_cpu("WinogradConvolutionLayer", "ConvolutionLayer", needs=[AARCH64], hidden_by=F32_MMLA),
    applies=lambda conv: _strains_winograd(conv) and conv.method == "WINOGRAD",
    remedy=BY_GEMM_INSTEAD,
    reproducer=_equal_channels,
)


def _has_long_sums(conv: Convolution) -> bool:
    if not conv.input.is_f32 or conv.family == "WinogradConvolutionLayer":
        return False
    if conv.family in DECONVOLUTIONS:
        return conv.terms > LONGEST_FLOAT_SUM or _strains_winograd(conv)
    return conv.terms > LONGEST_FLOAT_SUM and conv.method != "WINOGRAD"


def _pieces(conv: Convolution, longest: int) -> list[tuple[Term, Term, PadStrideInfo | None]]:
    """Inputs, weights and any new strides of shorter convolutions that add up to this one."""
    input, weights = conv.input, conv.weights
    is_by_rows = conv.family == DEPTHWISE or (weights.spec.blocking and conv.kernel != (1, 1))
    if not is_by_rows and input.dim("C") > 1:
        most, axis = max(longest * input.dim("C") // conv.terms, 1), layout_axis(input.layout, "C")
        filters = cut(weights, 1 if conv.family == "Conv3D" else axis, most)
        return [(*pair, None) for pair in zip(cut(input, axis, most), filters, strict=True)]
    if conv.family in ("Conv3D", "LocallyConnectedLayer"):
        conv.steps.refuse(f"use a kernel of at most {LONGEST_FLOAT_SUM} positions")
    x, y = (slide.floored for slide in conv.sweep)
    whole = cuttable(padded(input, W=(x.before, x.after), H=(y.before, y.after)))
    name, slide = ("H", y) if y.kernel > 1 else ("W", x)
    most, done, pieces = max(longest * slide.kernel // conv.terms, 1), 0, []
    for taps in cut(weights, layout_axis(input.layout, name), most):
        size = slide.padded - (slide.kernel - taps.dim(name)) * slide.dilation
        start, done = done * slide.dilation, done + taps.dim(name)
        box = (x.padded, size, 0, start) if name == "H" else (size, y.padded, start, 0)
        pieces.append((cropped(whole, *box), taps))
    return [(*pair, PadStrideInfo(x.stride, y.stride)) for pair in pieces]


def _in_pieces(longest: int) -> Detour:
    def add_up_pieces(conv: Convolution) -> None:
        if conv.family in DECONVOLUTIONS:
            return as_plain_convolution(conv)
        pieces = _pieces(conv, longest)

        def convolve(index: int, target: Term) -> None:
            input, weights, strides = pieces[index]
            conv.afresh(input, weights, None if index else conv.biases, target, conv_info=strides)

        add_up(len(pieces), convolve, conv.output).store(conv.output)
        activate(conv.steps)

    return Detour("pieces of the kernel run on their own, and are added", add_up_pieces, refuses=True)


Precision(
    "convolution-long-sums",
    "An F32 convolution adds its products one by one, which drifts by more than 1e-4 over thousands of them",
    on_cpu(
        *(family for family in FUSING if not family.startswith(("FFT", "Winograd"))),
        *("DeconvolutionLayer", "LocallyConnectedLayer"),
    ),
    applies=_has_long_sums,
    remedy=_in_pieces(LONGEST_FLOAT_SUM),
    reproducer=lambda: Setup([_one_long_sum("F32", 300)], "NEDepthwiseConvolutionLayer"),
)


def _ends_in_one_pair(conv: Convolution) -> bool:
    """With no Im2Col, each position's channels are made even."""
    channels = conv.input.dim("C")
    counts = conv.terms, conv.terms // channels * (channels + channels % 2)
    return conv.input.is_f32 and any(map(ends_in_one_pair, counts))


def _in_pairs() -> Problem:
    x = np.ones((1, 3950, 1, 1))
    return Problem(*images(x, x, np.full((1, 1, 1, 1), 3950)), steps_of())


Defect(
    "convolution-last-pair",
    "An F32 convolution crashes if the last block of its sums has two products, as with 3,950",
    Where(*BY_GEMM, "GEMMConv2d", "DeconvolutionLayer", seen="24.11", needs=[F32_MMLA]),
    applies=_ends_in_one_pair,
    remedy=_in_pieces(SAFE_MMLA_SUM),
    reproducer=_in_pairs,
    symptom=CRASH,
    source="sve_interleaved_fp32_mmla_8x3VL/generic.cpp: sve_interleaved_fp32_mmla_8x3VL",
)


def _sum_in_f32(steps: Steps, conv: Convolution) -> None:
    if conv.family in DECONVOLUTIONS:
        return as_plain_convolution(conv)
    if conv.weights.spec.blocking:
        steps.refuse("pass plain weights, which can be cast to F32")
    with conv.output.through_f32() as result:
        conv.afresh(conv.input.as_f32(), conv.weights.as_f32(), conv.biases and conv.biases.as_f32(), result)
    activate(steps)


Limit(
    "convolution-long-f16-sums",
    "An F16 convolution sums in F16, which cannot count beyond a few thousand products",
    with_f16(*FUSING, "DeconvolutionLayer"),
    applies=lambda conv: conv.input.is_f16 and conv.terms > _LONGEST_F16_SUM,
    remedy=Detour("it runs in F32", _sum_in_f32, refuses=True),
    reproducer=lambda: Setup([_one_long_sum("F16", 100)], "NEDepthwiseConvolutionLayer"),
)


def _activates_apart(conv: Convolution) -> bool:
    """Whether ACL follows the sums with its activation function, and so with that one's faults."""
    if conv.input.is_quantized or conv.activation in ("", "IDENTITY"):
        return False
    if not conv.at_most_clamps or conv.option("act_info").b():
        return True
    if conv.family == DEPTHWISE:
        return not _is_depthwise_fused(conv)
    return conv.method in ("DIRECT", "FFT", "") or (
        conv.activation == "LU_BOUNDED_RELU" and conv.method == "WINOGRAD"
    )


def _is_depthwise_fused(conv: Convolution) -> bool:
    is_new = (build.RELEASE or (0,)) >= (24, 11) and not build.IS_ARMHF
    return (
        is_new
        and conv.input.layout is NHWC
        and all(max(one.before, one.after) < one.span for one in conv.sweep)
    )


def _with_nan(pixels: int, channels: int, filters: int, **options: Any) -> Problem:
    x, y = np.ones((1, channels, 1, pixels)), np.full((1, filters, 1, pixels), float(channels))
    x[0, 0, 0, 0] = y[0, :, 0, 0] = np.nan
    return Problem(*images(x, np.ones((filters, channels, 1, 1)), y), steps_of(), **options)


Limit(
    "convolution-activation-nan",
    "A convolution that cannot fuse its activation runs ActivationLayer, and so has its limits, such as "
    "an unspecified NaN",
    on_cpu(*FUSING),
    applies=_activates_apart,
    remedy=ACTIVATE_AFTERWARDS,
    reproducer=lambda: _with_nan(1, 1, 24, act_info=fused("SOFT_RELU")),
)


def _ends_in_a_part_tile(conv: Convolution) -> object:
    """On 64 bits, a few F32 filters get a kernel with no such tile."""
    filters, input = conv.weights.dim("N"), conv.input
    is_narrow = input.is_f32 and filters < 12 and input.dim("C") >= 4
    return (
        not input.is_quantized
        and (not is_narrow or build.IS_ARMHF or conv.weights.spec.blocking or conv.option("enable_fast_math"))
        and whole_tiles(filters, input.data_type) > filters
        and input.name != WHOLE_NUMBERS
    )


def _in_whole_tiles_if_need_be(
    steps: Steps, input: Term, weights: Term, biases: Term | None, output: Term
) -> None:
    def detour() -> None:
        filters = whole_tiles(output.dim("C"), output.data_type)
        wide = output.blank(shape=output.resized(C=filters))
        steps.native(
            weights=zero_extended(weights, 3, filters),
            biases=biases and zero_extended(biases, 0, filters),
            output=wide,
        )
        # Unlike a copy of a part, this needs no buffer of its own.
        wide.layer("Slice", [0] * wide.used_rank, list(map(output.dim, range(wide.used_rank))), into=output)

    steps.native_if(*finite(steps, weights, biases, input), otherwise=detour)


Limit(
    "convolution-nan",
    "A convolution's matrix kernel turns NaN into -inf, or into a fused RELU's 0, in its last few filters",
    on_cpu(*BY_GEMM, "GEMMConv2d", "WinogradConvolutionLayer", "DeconvolutionLayer"),
    applies=_ends_in_a_part_tile,
    remedy=Detour(
        "the values are checked, and with a NaN or inf filters of zeros are added", _in_whole_tiles_if_need_be
    ),
    reproducer=lambda: _with_nan(64, 64, 35, **{"enable_fast_math": True} if cpu_has("bf16") else {}),
)
