"""The classes that only CL has, and problems for what its other classes can do beyond the CPU's."""

from __future__ import annotations

import numpy as np

from ..._faults.problem import Problem, expect
from ..._generated.enums import DataLayout, DataType, DimensionRoundingType
from ..._generated.options import Coordinates2D
from ..._values.sliding import Slide
from .._draw import Draw
from . import case
from ._common import FLOATS, LAYOUTS, QUANTIZED_8, as_nchw, image
from ._convolution import TYPES, Tensors, pad_stride, patches, shape_in, slide, transposed
from .convolution import direct
from .convolution_variants import deconvolution
from .logic import compare
from .resize import insert_zeros

case("Comparison", data_type=(*FLOATS, DataType.U8, DataType.S32, *QUANTIZED_8))(compare)
case("DeconvolutionLayerUpsample", data_type=(*FLOATS, *QUANTIZED_8), layout=LAYOUTS)(insert_zeros)
case("DirectDeconvolutionLayer", types=list(TYPES), layout=LAYOUTS)(deconvolution)
case("IndirectConvolutionLayer", types=("F32", "F16"), layout=[DataLayout.NHWC])(direct)
case("DirectConvolutionLayer", backend="CL", types=("QASYMM8", "QASYMM8_SIGNED"), layout=LAYOUTS)(direct)


@case("GEMMDeconvolutionLayer", "DeconvolutionLayer", backend="CL", types=list(TYPES)[:4], layout=LAYOUTS)
def kernel_as_large_as_the_stride(draw: Draw, types: str, layout: DataLayout) -> Problem:
    y, x = (
        Slide(draw.integer(1, 4) + before + after, kernel, kernel, before, after)
        for kernel, before, after in (
            (draw.integer(1, 3), draw.choice([0, 0, 1]), draw.choice([0, 0, 1])) for _ in "yx"
        )
    )
    channels, filters = draw.choice([1, 3, 17]), draw.choice([1, 2, 5])
    source = image(draw, (draw.integer(1, 2), channels, y.size, x.size), TYPES[types][0], layout)
    tensors = Tensors(draw, types, source, shape_in(layout, filters, channels, y.kernel, x.kernel), 0)
    sums = transposed(as_nchw(source), as_nchw(tensors.weights), y, x)
    return Problem(*tensors.arguments(sums), pad_stride(y, x))


@case("ConvolutionLayer", "GEMMConvolutionLayer", backend="CL", types=("F32", "F16"))
def in_groups(draw: Draw, types: str) -> Problem:
    y, x, groups = slide(draw, most=3), slide(draw, most=3), draw.integer(2, 3)
    channels, filters = draw.integer(1, 3), groups * draw.integer(1, 3)
    source = image(
        draw, (draw.integer(1, 2), groups * channels, y.size, x.size), TYPES[types][0], DataLayout.NCHW
    )
    tensors = Tensors(draw, types, source, (filters, channels, y.kernel, x.kernel), 0)
    windows = np.split(patches(source.real, (y, x), DimensionRoundingType.FLOOR), groups, 1)
    pairs = zip(windows, np.split(tensors.weights.real, groups), strict=True)
    sums = np.concatenate([np.einsum("ncyxkl,ockl->noyx", *pair) for pair in pairs], 1)
    return Problem(*tensors.arguments(sums), pad_stride(y, x), num_groups=groups)


@case("Crop", data_type=(*FLOATS, DataType.U8, DataType.S16))
def crop(draw: Draw, data_type: DataType) -> Problem:
    """Both corners are included, and an end before its start flips the crop."""
    shape = (draw.integer(1, 3), draw.integer(1, 5), draw.integer(1, 5), draw.choice([1, 3, 4, 9]))
    x = draw.tensor(shape, data_type, layout=DataLayout.NHWC)
    index, start, end = draw.integer(0, shape[0] - 1), Coordinates2D(), Coordinates2D()
    for corner in (start, end):
        corner.y, corner.x = draw.integer(0, shape[1] - 1), draw.integer(0, shape[2] - 1)
    rows, columns = (
        np.linspace(first, last, abs(last - first) + 1).round().astype(int)
        for first, last in ((start.y, end.y), (start.x, end.x))
    )
    result = expect(x.real[index][rows][:, columns], like=x, data_type=DataType.F32)
    return Problem(x, result, start, end, index)
