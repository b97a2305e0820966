"""A network as a Pipeline."""

from __future__ import annotations

import functools
from typing import Any

import acl_py as acl
from acl_py import ops
from benchmarks.network import Array, Layer, Network


def _apply(layer: Layer, x: Any, other: Any = None) -> Any:
    result: dict[str, Any] = layer.quantization._asdict() if layer.quantization else {}
    weights = layer.weights
    if layer.weight_scales is not None:
        weights = ops.QuantizedArray(weights, layer.weight_scales)
    if layer.kind == "dense":
        x = ops.linear(x.reshape(1, -1), weights, layer.bias, **result)
    elif layer.kind in ("conv", "depthwise"):
        padding, groups = weights.shape[-1] // 2, x.shape[-1] // weights.shape[1]
        x = ops.conv2d(x, weights, layer.bias, layer.stride, padding, groups=groups, layout="NHWC", **result)
    elif layer.kind == "add":
        x = ops.add(x, other, **result)
    elif layer.kind == "max_pool":
        x = ops.max_pool2d(x, 3, layer.stride, 1, layout="NHWC")
    elif layer.kind == "average":
        x = ops.avg_pool2d(x, x.shape[1:3], layout="NHWC")
    return ops.relu(x) if layer.relu or layer.kind == "relu" else x


def _forward(layers: list[Layer], x: Any) -> Any:
    values = [x]
    for layer in layers:
        values.append(_apply(layer, *(values[index] for index in layer.inputs)))
    return values[-1]


def input_of(network: Network) -> Any:
    return ops.QuantizedArray(network.x, *network.quantization) if network.quantization else network.x


def values_of(result: Any) -> Array:
    values: Array = getattr(result, "values", result)
    return values


def set_threads(count: int) -> None:
    acl.Scheduler.get().set_num_threads(count)


def pipeline(network: Network) -> acl.Pipeline:
    return acl.Pipeline(functools.partial(_forward, network.layers), input_of(network))
