"""Single layers, as seeded arrays and as acl_py's classes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

import acl_py as acl
from benchmarks.network import Array


def arrays_of(*shapes: tuple[int, ...]) -> list[Array]:
    random = np.random.default_rng(0)
    return [random.random(shape, np.float32) - np.float32(0.5) for shape in shapes]


def convolution(height: int, width: int, inputs: int, outputs: int) -> list[Array]:
    return arrays_of(
        (1, height, width, inputs), (outputs, 3, 3, inputs), (outputs,), (1, height, width, outputs)
    )


def configuration(kind: str) -> tuple[Any, list[Any]]:
    """The class, and the arguments after the tensors. `add_layers` in floor.cpp has the same."""
    relu, same = acl.ActivationLayerInfo(acl.ActivationFunction.RELU), acl.PadStrideInfo(1, 1, 1, 1)
    dense = acl.FullyConnectedLayerInfo()
    dense.activation_info = relu
    pool = acl.PoolingLayerInfo(acl.PoolingType.MAX, 3, acl.DataLayout.NHWC, same, True)
    layers: dict[str, tuple[Any, list[Any]]] = {
        "relu": (acl.NEActivationLayer, [relu]),
        "add": (acl.NEArithmeticAddition, [acl.ConvertPolicy.SATURATE]),
        "softmax": (acl.NESoftmaxLayer, []),
        "pool": (acl.NEPoolingLayer, [pool]),
        "conv": (acl.NEConvolutionLayer, [same]),
        "depthwise": (acl.NEDepthwiseConvolutionLayer, [same]),
        "dense": (acl.NEFullyConnectedLayer, [dense]),
    }
    return layers[kind]


def tensors_of(arrays: Sequence[Array]) -> list[acl.Tensor]:
    layout = acl.DataLayout.NHWC if arrays[0].ndim == 4 else acl.DataLayout.NCHW
    return [acl.Tensor.from_numpy(array, layout=layout) for array in arrays]


def after_a_run(kind: str, tensors: Sequence[acl.ITensor]) -> Any:
    layer_class, options = configuration(kind)
    layer = layer_class()
    layer.configure(*tensors, *options)
    layer.run()
    return layer
