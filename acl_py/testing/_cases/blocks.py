"""Layers that trade an image's width and height for channels or batches, or shuffle its channels."""

from __future__ import annotations

import numpy as np

import acl_py

from ..._faults.problem import Data, Problem, given
from ..._generated.enums import DataLayout, DataType
from ..._generated.options import Size2D
from ..._values.data_types import Array
from .._draw import Draw
from . import case
from ._common import LAYOUTS, image, in_layout
from ._moving import any_type, moved

_TYPES = (DataType.F32, DataType.S16, DataType.QASYMM8)
_FORMS = ("numbers", "tensors")


def _image(
    draw: Draw, sizes: tuple[int, int, int, int], data_type: DataType, layout: DataLayout
) -> tuple[Data, Array]:
    """An input, and its stored values as NCHW."""
    x = image(draw, sizes, any_type(draw, data_type), layout)
    return x, x.stored if layout is DataLayout.NCHW else x.stored.transpose(0, 3, 1, 2)


def _phases(nchw: Array, down: int, across: int) -> list[Array]:
    """Views of every `down`-th row and `across`-th column, one for each place in a block."""
    return [nchw[:, :, dy::down, dx::across] for dy in range(down) for dx in range(across)]


def _interleaved(nchw: Array, axis: int, down: int, across: int) -> Array:
    parts = np.split(nchw, down * across, axis)
    batches, channels, height, width = parts[0].shape
    result = np.empty((batches, channels, height * down, width * across), nchw.dtype)
    for phase, part in zip(_phases(result, down, across), parts, strict=True):
        phase[...] = part
    return result


@case("ReorgLayer", "SpaceToDepthLayer", data_type=_TYPES, layout=LAYOUTS)
def space_to_depth(draw: Draw, data_type: DataType, layout: DataLayout) -> Problem:
    block = draw.integer(1, 3)
    sizes = (draw.integer(1, 2), draw.integer(1, 5), block * draw.integer(1, 3), block * draw.integer(1, 7))
    x, nchw = _image(draw, sizes, data_type, layout)
    return Problem(x, moved(in_layout(np.concatenate(_phases(nchw, block, block), 1), layout), x), block)


@case("DepthToSpaceLayer", data_type=_TYPES, layout=LAYOUTS)
def depth_to_space(draw: Draw, data_type: DataType, layout: DataLayout) -> Problem:
    block = draw.choice([2, 3], wild=[1])
    sizes = (draw.integer(1, 3), block**2 * draw.integer(1, 5), draw.integer(1, 4), draw.integer(1, 9))
    x, nchw = _image(draw, sizes, data_type, layout)
    return Problem(x, moved(in_layout(_interleaved(nchw, 1, block, block), layout), x), block)


@case("ChannelShuffleLayer", data_type=_TYPES, layout=LAYOUTS)
def channel_shuffle(draw: Draw, data_type: DataType, layout: DataLayout) -> Problem:
    groups, size = draw.choice([2, 3, 4], wild=[1]), draw.choice([2, 47, 49, 1 + draw.width()], wild=[1])
    x, nchw = _image(
        draw, (draw.integer(1, 2), groups * size, draw.integer(1, 3), draw.integer(1, 5)), data_type, layout
    )
    order = [group * size + member for member in range(size) for group in range(groups)]
    return Problem(x, moved(in_layout(nchw[:, order], layout), x), groups)


@case("BatchToSpaceLayer", data_type=_TYPES, layout=LAYOUTS, form=_FORMS)
def batch_to_space(draw: Draw, data_type: DataType, layout: DataLayout, form: str) -> Problem:
    down, across = draw.integer(1, 3), draw.integer(1, 3)
    sizes = (down * across * draw.integer(1, 2), draw.integer(1, 5), draw.integer(1, 3), draw.integer(1, 7))
    x, nchw = _image(draw, sizes, data_type, layout)
    result = _interleaved(nchw, 0, down, across)
    if form == "tensors":
        return Problem(
            x, given([across, down], DataType.S32), moved(in_layout(result, layout), x, inferable=False)
        )
    crops = []
    if draw.version >= (23, 5) and draw.flag():
        height, width = result.shape[2:]
        top, bottom, left, right = (
            draw.integer(0, (size - 1) // 2) for size in (height, height, width, width)
        )
        result = result[:, :, top : height - bottom, left : width - right]
        crops.append(acl_py.Padding2D(left, right, top, bottom))
    return Problem(x, across, down, moved(in_layout(result, layout), x), *crops)


@case("SpaceToBatchLayer", data_type=_TYPES, layout=LAYOUTS, form=_FORMS)
def space_to_batch(draw: Draw, data_type: DataType, layout: DataLayout, form: str) -> Problem:
    down, across, top, left = draw.integer(1, 3), draw.integer(1, 3), draw.integer(0, 2), draw.integer(0, 2)
    height, width = draw.integer(1, 6), draw.integer(1, 13)
    bottom, right = -(top + height) % down + down * draw.flag(), -(left + width) % across
    x, nchw = _image(draw, (draw.integer(1, 2), draw.integer(1, 5), height, width), data_type, layout)
    zero = x.quantization.uniform().offset
    padded = np.pad(nchw, [(0, 0), (0, 0), (top, bottom), (left, right)], constant_values=zero)
    result = moved(
        in_layout(np.concatenate(_phases(padded, down, across)), layout), x, inferable=form == "numbers"
    )
    if form == "numbers":
        return Problem(x, across, down, Size2D(left, top), Size2D(right, bottom), result)
    return Problem(
        x, given([across, down], DataType.S32), given([[left, right], [top, bottom]], DataType.S32), result
    )
