"""The fully connected layer, and the layers that prepare its weights."""

from __future__ import annotations

import numpy as np

from ..._faults.problem import Problem
from ..._generated.enums import DataLayout, DataType
from ..._generated.options import FullyConnectedLayerInfo
from .._draw import Draw
from . import case
from ._common import FLOATS, LAYOUTS, QUANTIZED_8, as_nchw, fused_activation, in_layout
from ._moving import moved
from .gemm import MOVED, batch_sizes, bias_reach, expect_sums, factor, feeding, matrix_sizes


def _image_sizes(draw: Draw) -> tuple[int, int, int]:
    return draw.integer(1, 4), draw.integer(1, 4), draw.integer(1, 5)


@case("FullyConnectedLayer", data_type=(*FLOATS, *QUANTIZED_8), samples=("rows", "NCHW", "NHWC"))
def fully_connected(draw: Draw, data_type: DataType, samples: str) -> Problem:
    batch, features, units = matrix_sizes(draw)
    info = FullyConnectedLayerInfo()
    info.weights_trained_layout = trained = draw.choice(LAYOUTS)
    if samples == "rows":
        outer = draw.choice([(), (batch,), (batch,), (*batch_sizes(draw), batch + 1)])
        x = factor(draw, (*outer, features), data_type, layout=draw.choice(LAYOUTS))
        rows = x.real
    else:
        sizes = (2, 3, features // 6) if draw.hard == "long" else _image_sizes(draw)
        x = factor(draw, (batch, *sizes), data_type, layout=DataLayout[samples])
        rows = in_layout(as_nchw(x), trained).reshape(batch, -1)
        features = rows.shape[-1]
    info.transpose_weights, info.are_weights_reshaped = draw.choice(
        [(True, False), (True, False), (False, False), (True, True)]
    )
    info.retain_internal_weights = draw.choice([False], wild=[True])
    by_unit = info.transpose_weights and not info.are_weights_reshaped
    weights = factor(draw, (units, features) if by_unit else (features, units), data_type)
    result, bias = rows @ (weights.real.T if by_unit else weights.real), None
    if draw.flag():
        if data_type in QUANTIZED_8:
            reach = bias_reach(draw, 5000)
            bias = draw.tensor((units,), DataType.S32, -reach, reach)
            result += bias.real * x.quantization.uniform().scale * weights.quantization.uniform().scale
        else:
            bias = factor(draw, (units,), data_type)
            result += bias.real
    info.activation_info, function = fused_activation(draw)
    output = expect_sums(draw, function(result), x, features, feeding(result, x, weights))
    return Problem(x, weights, bias, output, info)


@case("ConvertFullyConnectedWeights", data_type=MOVED, trained=LAYOUTS)
def convert_weights(draw: Draw, data_type: DataType, trained: DataLayout) -> Problem:
    sizes = _image_sizes(draw)  # in the layout that the weights were trained in
    draw.needs(draw.wild or max(sizes) > 1, "ACL refuses weights of one row")
    weights = draw.tensor((int(np.prod(sizes)), draw.width()), data_type)
    order = (1, 2, 0, 3) if trained is DataLayout.NCHW else (2, 0, 1, 3)
    converted = weights.stored.reshape(*sizes, -1).transpose(order)
    return Problem(
        weights, moved(converted.reshape(weights.stored.shape), weights), converted.shape[2::-1], trained
    )


@case("FullyConnectedLayerReshapeWeights", data_type=MOVED)
def reshape_weights(draw: Draw, data_type: DataType) -> Problem:
    weights = draw.tensor((draw.width(), draw.width()), data_type)
    return Problem(weights, moved(weights.stored.T, weights))
