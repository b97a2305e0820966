"""The networks, with seeded weights, and their results by NumPy alone."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.network import Array, Layer, Network, Quantization

CLASSES = 100


def _windows(x: Array, size: int, stride: int, fill: float) -> Array:
    padded = np.pad(x, [(0, 0), *[(size // 2, size // 2)] * 2, (0, 0)], constant_values=fill)
    return sliding_window_view(padded, (size, size), (1, 2))[:, ::stride, ::stride]


def _compute(layer: Layer, x: Array, other: Any = None) -> Array:
    if layer.kind == "dense":
        x = x.reshape(1, -1) @ layer.weights.T + layer.bias
    elif layer.kind in ("conv", "depthwise"):
        formula = "nhwcyx,ocyx->nhwo" if layer.kind == "conv" else "nhwcyx,coyx->nhwc"
        patches = _windows(x, layer.weights.shape[-1], layer.stride, 0)
        x = np.einsum(formula, patches, layer.weights, optimize=True) + layer.bias
    elif layer.kind == "add":
        x = x + other
    elif layer.kind == "max_pool":
        x = _windows(x, 3, layer.stride, -np.inf).max((4, 5))
    elif layer.kind == "average":
        x = x.mean((1, 2), keepdims=True)
    return np.maximum(x, 0) if layer.relu or layer.kind == "relu" else x


def _covering(values: Array) -> Quantization:
    low, high = min(float(values.min()), 0), max(float(values.max()), 0)
    scale = float(np.float32((high - low) / 255))
    return Quantization(scale, round(-128 - low / scale))


class _Builder:
    def __init__(self, *shape: int) -> None:
        self._random = np.random.default_rng(0)
        self._layers: list[Layer] = []
        self._values = [self._normal(shape, 1)]

    def _normal(self, shape: tuple[int, ...], deviation: float) -> Array:
        return self._random.normal(0, deviation, shape).astype(np.float32)

    def add(self, kind: str, *inputs: int, **fields: Any) -> int:
        layer = Layer(kind, inputs, **fields)
        self._values.append(_compute(layer, *(self._values[index] for index in inputs)))
        self._layers.append(layer._replace(shape=self._values[-1].shape))
        return len(self._layers)

    def weighted(
        self, kind: str, x: int, outputs: int, size: int = 0, stride: int = 1, relu: bool = True
    ) -> int:
        shape = (1 if kind == "depthwise" else self._values[x].shape[-1], *[size, size] * bool(size))
        weights = self._normal((outputs, *shape), math.sqrt((1 + relu) / math.prod(shape)))
        return self.add(
            kind, x, weights=weights, bias=self._normal((outputs,), 0.1), stride=stride, relu=relu
        )

    def classify(self, x: int) -> _Builder:
        self.weighted("dense", self.add("average", x), CLASSES, relu=False)
        return self

    def as_floats(self) -> Network:
        return Network(self._layers, self._values[0], None, self._values[-1])

    def as_int8(self) -> Network:
        """As TFLite's converter does it: a scale for each filter, and ranges from the input at hand."""
        found, layers = [_covering(self._values[0])], []
        for layer, values in zip(self._layers, self._values[1:], strict=True):
            source = found[layer.inputs[0]]
            found.append(source if layer.kind in ("max_pool", "average") else _covering(values))
            if layer.weights is not None:
                axes = None if layer.kind == "dense" else (1, 2, 3)
                scales = np.abs(layer.weights).max(axes, keepdims=True) / np.float32(127)
                layer = layer._replace(
                    weights=np.rint(layer.weights / scales).astype(np.int8),
                    bias=np.rint(layer.bias / scales.ravel() / source.scale).astype(np.int32),
                    weight_scales=scales.ravel(),
                )
            layers.append(layer._replace(quantization=found[-1]))
        x, y = (self._values[end] / found[end].scale + found[end].zero_point for end in (0, -1))
        return Network(layers, np.rint(x).clip(-128, 127).astype(np.int8), found[0], y)


def _resnet(side: int) -> _Builder:
    """ResNet-18 at half its width."""
    net = _Builder(1, side, side, 3)
    x = net.add("max_pool", net.weighted("conv", 0, 32, 7, stride=2), stride=2)
    for width, stride in ((32, 1), (32, 1), (64, 2), (64, 1), (128, 2), (128, 1), (256, 2), (256, 1)):
        y = net.weighted("conv", net.weighted("conv", x, width, 3, stride), width, 3, relu=False)
        shortcut = x if stride == 1 else net.weighted("conv", x, width, 1, stride, relu=False)
        x = net.add("add", shortcut, y, relu=True)
    return net.classify(x)


def _mobilenet(side: int) -> _Builder:
    """MobileNet v1."""
    net, channels = _Builder(1, side, side, 3), 32
    x = net.weighted("conv", 0, channels, 3, stride=2)
    for width in (64, 128, 128, 256, 256, *[512] * 6, 1024, 1024):
        x = net.weighted("depthwise", x, channels, 3, stride=2 if width > channels > 32 else 1)
        x, channels = net.weighted("conv", x, width, 1), width
    return net.classify(x)


def small_networks() -> dict[str, Network]:
    relu, dense = _Builder(1, 16), _Builder(1, 16)
    relu.add("relu", 0)
    for x in range(8):
        dense.weighted("dense", x, 16)
    return {"relu": relu.as_floats(), "dense": dense.as_floats()}


def networks(side: int) -> dict[str, Network]:
    """The side must be odd at every stage, where TFLite's SAME padding is even on both sides."""
    found: dict[str, Network] = {}
    for name, net in (("ResNet", _resnet(side)), ("MobileNet", _mobilenet(side))):
        found |= {f"{name} F32": net.as_floats(), f"{name} int8": net.as_int8()}
    return found
