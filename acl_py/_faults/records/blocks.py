"""Layers that trade an image's width and height for channels or batches, or shuffle its channels."""

from __future__ import annotations

import numpy as np

from ..._generated.options import Size2D
from ..convolutions import padded
from ._vocabulary import *


def _shuffle(groups: int, size: int) -> Problem:
    x = numbered(groups, size)
    return Problem(given(x.ravel(), layout=NHWC), expect(x.T.ravel(), layout=NHWC), groups)


def _misdivides(input: Term, groups: int, precision: type[np.floating]) -> bool:
    """ACL finds a channel's group by multiplying with a reciprocal, and 49 * (1 / 49) is less than 1."""
    size, group = input.dim("C") // groups, np.arange(groups)
    ends = np.stack([group * size, (group + 1) * size - 1]).astype(precision)
    return bool((np.floor(ends * (precision(1) / precision(size))) != group).any())


def _shuffle_by_permuting(steps: Steps, input: Term, output: Term, groups: int) -> None:
    inner, channels, outer = around(input.shape, layout_axis(input.layout, "C"))
    before, after = (inner, channels // groups, groups, outer), (inner, groups, channels // groups, outer)
    steps.layer("Permute", input.view(shape=before), output.view(shape=after), (0, 2, 1, 3))


_BY_PERMUTE = Detour("Permute runs instead", _shuffle_by_permuting)

Defect(
    "channel-shuffle-reciprocal",
    "NEChannelShuffleLayer misplaces channels in groups of 49, 98, 103 and some larger sizes",
    on_cpu("ChannelShuffleLayer"),
    applies=lambda input, groups: _misdivides(input, groups, np.float64),
    remedy=_BY_PERMUTE,
    reproducer=lambda: _shuffle(2, 107),
    source="NEChannelShuffleLayerKernel.cpp: channel_shuffle_nhwc",
)

Defect(
    "channel-shuffle-float-reciprocal",
    "NEChannelShuffleLayer misplaces channels in groups of 41, 47, 55 and some larger sizes",
    before_24_11("ChannelShuffleLayer"),
    applies=lambda input, groups: _misdivides(input, groups, np.float32),
    remedy=_BY_PERMUTE,
    reproducer=lambda: _shuffle(2, 41),
    source="NEChannelShuffleLayerKernel.cpp: channel_shuffle_nhwc",
    usual=True,
)


def _pad_first(steps: Steps, input: Term, before: Size2D, after: Size2D) -> None:
    grown = padded(input, W=(before.width, after.width), H=(before.height, after.height))
    steps.native(input=grown, before=Size2D(0, 0), after=Size2D(0, 0))


Limit(
    "space-to-batch-wide-padding",
    "SpaceToBatchLayer refuses left and bottom paddings that add up to more than the output's width",
    before_24_11("SpaceToBatchLayer"),
    applies=lambda before, after, output: (
        before is not None and output.dim("W") < before.width + after.height
    ),
    remedy=Detour("PadLayer pads first", _pad_first),
    reproducer=lambda: Problem(given([[1]]), 1, 1, Size2D(0, 0), Size2D(0, 2), expect([[1], [0], [0]])),
    symptom=REFUSED,
)


_LACKS_BF16 = Need(
    "a multi-ISA build on a CPU without BF16", lambda: has_sve_kernels() and not cpu_has("bf16")
)

Defect(
    "space-to-batch-bfloat16",
    "NESpaceToBatchLayer makes a BFLOAT16 zero with an instruction that the CPU lacks",
    Where("SpaceToBatchLayer", seen="24.11", needs=[_LACKS_BF16]),
    applies=lambda input, output: input.data_type is DataType.BFLOAT16 and input.count != output.count,
    remedy=AS_BITS,
    reproducer=lambda: Problem(
        given([1], "BFLOAT16"), 1, 1, Size2D(1, 0), Size2D(0, 0), expect([0, 1], "BFLOAT16")
    ),
    symptom=CRASH,
    source="Bfloat16.h: float_to_bf16",
)


def _widen_paddings(steps: Steps, paddings: Term) -> None:
    wide = paddings.transposed().shaped(1, 4).padded([(0, 1)])
    steps.native(paddings=wide.view(shape=(2, 2), data_type=DataType.U64))


Defect(
    "space-to-batch-paddings-tensor",
    "NESpaceToBatchLayer reads a tensor of paddings by column, and as 64-bit integers",
    on_cpu("SpaceToBatchLayer"),
    applies=lambda paddings: paddings is not None,
    remedy=Detour("the paddings are transposed and widened first", _widen_paddings, probes=True),
    reproducer=lambda: Problem(
        given([[1]]), given([1, 1], "S32"), given([[0, 1], [0, 0]], "S32"), expect([[1, 0]])
    ),
    source="NESpaceToBatchLayerKernel.cpp: run",
    usual=True,
)
