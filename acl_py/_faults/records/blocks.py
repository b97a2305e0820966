"""Layers that trade an image's width and height for channels or batches, or shuffle its channels."""

from __future__ import annotations

import numpy as np

from ..._engine.operand import Operand
from ..._generated.enums import DataLayout, DataType
from ..._generated.options import Size2D
from ..._values.dimensions import around
from ..._values.info import layout_axis
from ..._values.scalars import PixelValue
from ..planner import Steps
from ..problem import Problem, holding, wanted
from ..record import ALL, Detour, Fault, Need, Symptom, Where, cpu_has, has_sve_kernels
from ._moving import BY_COPY, as_bits, numbered

Fault(
    "depth-to-space-block-of-one",
    "DepthToSpaceLayer refuses a block of 1",
    Where("DepthToSpaceLayer", seen=ALL, backends="NE CL"),
    applies=lambda block: block == 1,
    remedy=BY_COPY,
    reproducer=lambda: Problem(holding([1, 2]), wanted([1, 2]), 1),
    symptom=Symptom.REFUSED,
)


def _shuffle(groups: int, size: int) -> Problem:
    x, layout = numbered(groups, size), DataLayout.NHWC
    return Problem(holding(x.ravel(), layout=layout), wanted(x.T.ravel(), layout=layout), groups)


Fault(
    "channel-shuffle-no-change",
    "ChannelShuffleLayer refuses a single group, and groups of one channel",
    Where("ChannelShuffleLayer", seen=ALL, backends="NE CL"),
    applies=lambda input, groups: groups in (1, input.dim("C")),
    remedy=BY_COPY,
    reproducer=lambda: _shuffle(1, 2),
    symptom=Symptom.REFUSED,
)


def _misdivides(input: Operand, groups: int, precision: type[np.floating]) -> bool:
    """ACL finds a channel's group by multiplying with a reciprocal, and 49 * (1 / 49) is less than 1."""
    size, group = input.dim("C") // groups, np.arange(groups)
    ends = np.stack([group * size, (group + 1) * size - 1]).astype(precision)
    return bool((np.floor(ends * (precision(1) / precision(size))) != group).any())


def _shuffle_by_permuting(steps: Steps, input: Operand, output: Operand, groups: int) -> None:
    inner, channels, outer = around(input.shape, layout_axis(input.layout, "C"))
    before, after = (inner, channels // groups, groups, outer), (inner, groups, channels // groups, outer)
    steps.layer("Permute", input.view(shape=before), output.view(shape=after), (0, 2, 1, 3))


_BY_PERMUTE = Detour("Permute runs instead", _shuffle_by_permuting)

Fault(
    "channel-shuffle-reciprocal",
    "NEChannelShuffleLayer misplaces channels in groups of 49, 98, 103 and some larger sizes",
    Where("ChannelShuffleLayer", seen=ALL),
    applies=lambda input, groups: _misdivides(input, groups, np.float64),
    remedy=_BY_PERMUTE,
    reproducer=lambda: _shuffle(2, 107),
)

Fault(
    "channel-shuffle-float-reciprocal",
    "NEChannelShuffleLayer misplaces channels in groups of 41, 47, 55 and some larger sizes",
    Where("ChannelShuffleLayer", seen="20.08", fixed="24.11"),
    applies=lambda input, groups: _misdivides(input, groups, np.float32),
    remedy=_BY_PERMUTE,
    reproducer=lambda: _shuffle(2, 41),
)


def _pad_first(steps: Steps, input: Operand, before: Size2D, after: Size2D) -> None:
    padding = [(0, 0)] * 3
    padding[layout_axis(input.layout, "W")] = before.width, after.width
    padding[layout_axis(input.layout, "H")] = before.height, after.height
    grown = steps.temporary(input, shape=())
    steps.layer("PadLayer", input, grown, padding, PixelValue(0, input.data_type, input.quantization))
    steps.native(input=grown, before=Size2D(0, 0), after=Size2D(0, 0))


Fault(
    "space-to-batch-wide-padding",
    "SpaceToBatchLayer refuses left and bottom paddings that add up to more than the output's width",
    Where("SpaceToBatchLayer", seen="20.08", fixed="24.11"),
    applies=lambda before, after, output: (
        before is not None and output.dim("W") < before.width + after.height
    ),
    remedy=Detour("PadLayer pads first", _pad_first),
    reproducer=lambda: Problem(holding([[1]]), 1, 1, Size2D(0, 0), Size2D(0, 2), wanted([[1], [0], [0]])),
    symptom=Symptom.REFUSED,
)


_LACKS_BF16 = Need(
    "a multi-ISA build on a CPU without BF16", lambda: has_sve_kernels() and not cpu_has("bf16")
)

Fault(
    "space-to-batch-bfloat16",
    "NESpaceToBatchLayer makes a BFLOAT16 zero with an instruction that the CPU lacks",
    Where("SpaceToBatchLayer", seen="24.11", needs=[_LACKS_BF16]),
    applies=lambda input, output: input.data_type is DataType.BFLOAT16 and input.count != output.count,
    remedy=Detour(
        "the same bytes are moved as U16",
        lambda steps, input, output: steps.native(input=as_bits(input), output=as_bits(output)),
    ),
    reproducer=lambda: Problem(
        holding([1], "BFLOAT16"), 1, 1, Size2D(1, 0), Size2D(0, 0), wanted([0, 1], "BFLOAT16")
    ),
)


def _widen_paddings(steps: Steps, paddings: Operand) -> None:
    turned, wide = steps.temporary(paddings), steps.temporary(paddings, shape=(2, 4))
    steps.layer("Transpose", paddings, turned)
    steps.layer("PadLayer", turned.view(shape=(1, 4)), wide, [(0, 1)])
    steps.native(paddings=wide.view(shape=(2, 2), data_type=DataType.U64))


Fault(
    "space-to-batch-paddings-tensor",
    "NESpaceToBatchLayer reads a tensor of paddings by column, and as 64-bit integers",
    Where("SpaceToBatchLayer", seen=ALL),
    applies=lambda paddings: paddings is not None,
    remedy=Detour("the paddings are transposed and widened first", _widen_paddings, probes=True),
    reproducer=lambda: Problem(
        holding([[1]]), holding([1, 1], "S32"), holding([[0, 1], [0, 0]], "S32"), wanted([[1, 0]])
    ),
)
