"""Layers that trade an image's width and height for channels or batches."""

from __future__ import annotations

import numpy as np

from ..._generated.enums import DataLayout, DataType
from .._draw import Draw
from .._problem import Problem, expect
from . import case
from ._common import LAYOUTS, as_nchw, image, in_layout


@case("ReorgLayer", data_type=(DataType.F32, DataType.S16, DataType.QASYMM8), layout=LAYOUTS)
def reorg(draw: Draw, data_type: DataType, layout: DataLayout) -> Problem:
    stride = draw.integer(1, 3)
    sizes = (draw.integer(1, 2), draw.integer(1, 5), stride * draw.integer(1, 3), stride * draw.integer(1, 7))
    x = image(draw, sizes, data_type, layout)
    phases = [as_nchw(x)[:, :, dy::stride, dx::stride] for dy in range(stride) for dx in range(stride)]
    return Problem(x, expect(in_layout(np.concatenate(phases, 1), layout), like=x, atol=0, rtol=0), stride)
