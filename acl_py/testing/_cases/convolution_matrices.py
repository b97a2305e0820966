"""Layers that lay out images and weights for a convolution by matrix product."""

from __future__ import annotations

import numpy as np

from ..._faults.problem import Problem, expect
from ..._generated import enums
from ..._generated.enums import DataLayout, DataType
from ..._generated.options import Size2D
from .._draw import Draw
from . import case
from ._common import FLOATS, LAYOUTS, QUANTIZED_8, as_nchw, image
from ._convolution import dilation_of, pad_stride, patches, rounding, slide


@case("Im2Col", data_type=(*FLOATS, *QUANTIZED_8), layout=LAYOUTS)
def im2col(draw: Draw, data_type: DataType, layout: DataLayout) -> Problem:
    y, x, round = slide(draw, dilates=True), slide(draw, dilates=True), rounding(draw)
    source = image(draw, (draw.integer(1, 3), draw.integer(1, 7), y.size, x.size), data_type, layout)
    order = "nyxckl" if layout is DataLayout.NCHW else "nyxklc"
    windows = np.einsum(f"ncyxkl->{order}", patches(as_nchw(source), (y, x), round))
    rows = windows.reshape(len(windows), 1, windows.shape[1] * windows.shape[2], -1)
    has_bias = data_type in FLOATS and draw.flag()
    rows = np.pad(rows, [(0, 0)] * 3 + [(0, int(has_bias))], constant_values=1)
    output = expect(rows, like=source, atol=0, rtol=0)
    return Problem(
        source, output, Size2D(x.kernel, y.kernel), pad_stride(y, x, round), has_bias, dilation_of(y, x)
    )


@case("Col2Im", data_type=(*FLOATS, DataType.S16, DataType.QASYMM8))
def col2im(draw: Draw, data_type: DataType) -> Problem:
    batches, height, width = draw.integer(1, 3), draw.integer(1, 4), draw.integer(1, 5)
    rows = draw.tensor((batches, 1, height * width, draw.width()), data_type, layout=draw.choice(LAYOUTS))
    images = rows.real.reshape(batches, height, width, -1).transpose(0, 3, 1, 2)
    return Problem(
        rows, expect(images, like=rows, layout=DataLayout.NCHW, atol=0, rtol=0), Size2D(width, height)
    )


@case("ConvolutionLayerReshapeWeights", data_type=(*FLOATS, *QUANTIZED_8))
def reshape_weights(draw: Draw, data_type: DataType) -> Problem:
    weights = draw.tensor(
        (draw.choice([1, 2, 19]), *draw.shape(3, 3)), data_type, layout=draw.choice(LAYOUTS)
    )
    columns = weights.real.reshape(len(weights.real), -1).T
    bias = draw.tensor(columns.shape[1:], data_type) if data_type in FLOATS and draw.flag() else None
    if bias is not None:
        columns = np.vstack([columns, bias.real])
    return Problem(weights, bias, expect(columns, like=weights, atol=0, rtol=0))


@case("ReorderLayer", block=(4, 8), transpose=(True, False))
def reorder(draw: Draw, block: int, transpose: bool) -> Problem:
    optional = draw.version >= (52, 0)
    draw.needs(
        optional or (transpose and (block == 4 or draw.wild)), "this release has only OHWIo4, transposed"
    )
    filters, length, ones = draw.width(), draw.choice([1, 2, 5, 19]), draw.choice([(), (1, 1)])
    weights = draw.tensor((filters, length, *ones), DataType.F32)
    matrix = weights.real.reshape(length, filters).T if transpose else weights.real.reshape(filters, length)
    blocks = np.pad(matrix, [(0, -filters % block), (0, 0)]).reshape(-1, block, length).transpose(0, 2, 1)
    output = expect(blocks.reshape(-1, length, *ones), like=weights, atol=0, rtol=0)
    formats = enums.WeightFormat.OHWI, enums.WeightFormat[f"OHWIo{block}"]
    return Problem(weights, output, *formats, *[transpose] * optional)
