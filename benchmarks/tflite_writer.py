"""Writes a network as a TFLite file, which LiteRT and acl_py both read."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np
import tflite

from benchmarks.network import Array, Layer, Network, Quantization

_OPERATORS = {
    "relu": ("RELU", ""),
    "dense": ("FULLY_CONNECTED", "FullyConnectedOptions"),
    "conv": ("CONV_2D", "Conv2DOptions"),
    "depthwise": ("DEPTHWISE_CONV_2D", "DepthwiseConv2DOptions"),
    "add": ("ADD", "AddOptions"),
    "max_pool": ("MAX_POOL_2D", "Pool2DOptions"),
    "average": ("AVERAGE_POOL_2D", "Pool2DOptions"),
}
_WEIGHT_AXES = {"dense": (0, 1), "conv": (0, 2, 3, 1), "depthwise": (1, 2, 3, 0)}


class _Writer:
    def __init__(self) -> None:
        self.builder = flatbuffers.Builder()
        self.buffers = [self.table("Buffer")]
        self.tensors: list[int] = []

    def table(self, name: str, /, **fields: Any) -> int:
        getattr(tflite, f"{name}Start")(self.builder)
        for field, value in fields.items():
            getattr(tflite, f"{name}Add{field}")(self.builder, value)
        return int(getattr(tflite, f"{name}End")(self.builder))

    def numbers(self, values: Any, dtype: Any = np.int32) -> int:
        return int(self.builder.CreateNumpyVector(np.asarray(values, dtype).ravel()))

    def tables(self, offsets: Sequence[int]) -> int:
        self.builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            self.builder.PrependUOffsetTRelative(offset)
        return int(self.builder.EndVector())

    def tensor(
        self, like: Array, scales: Any, zero_point: int = 0, axis: int = 0, constant: bool = False
    ) -> int:
        fields = {
            "Name": self.builder.CreateString(str(len(self.tensors))),
            "Shape": self.numbers(like.shape),
        }
        if constant:
            fields["Buffer"] = len(self.buffers)
            self.buffers.append(self.table("Buffer", Data=self.builder.CreateByteVector(like.tobytes())))
        if scales is not None:
            fields["Quantization"] = self.table(
                "QuantizationParameters",
                Scale=self.numbers(scales, np.float32),
                ZeroPoint=self.numbers([zero_point] * np.size(scales), np.int64),
                QuantizedDimension=axis,
            )
        kind = getattr(tflite.TensorType, like.dtype.name.upper())
        self.tensors.append(self.table("Tensor", Type=kind, **fields))
        return len(self.tensors) - 1

    def parameters(self, layer: Layer, source: Quantization | None) -> list[int]:
        if layer.weights is None:
            return []
        weights, scales = layer.weights.transpose(_WEIGHT_AXES[layer.kind]), layer.weight_scales
        return [
            self.tensor(weights, scales, axis=_WEIGHT_AXES[layer.kind].index(0), constant=True),
            self.tensor(layer.bias, source and scales * source.scale, constant=True),
        ]

    def options(self, layer: Layer, source_shape: tuple[int, ...]) -> dict[str, int]:
        if not (name := _OPERATORS[layer.kind][1]):
            return {}
        fields = {"FusedActivationFunction": tflite.ActivationFunctionType.RELU * layer.relu}
        if layer.kind not in ("dense", "add"):
            padding = tflite.Padding.VALID if layer.kind == "average" else tflite.Padding.SAME
            fields |= {"Padding": padding, "StrideW": layer.stride, "StrideH": layer.stride}
        if name == "Pool2DOptions":
            size = source_shape[1] if layer.kind == "average" else 3
            fields |= {"FilterWidth": size, "FilterHeight": size}
        if layer.kind == "depthwise":
            fields["DepthMultiplier"] = 1
        kind = getattr(tflite.BuiltinOptions, name)
        return {"BuiltinOptionsType": kind, "BuiltinOptions": self.table(name, **fields)}


def as_tflite(network: Network) -> bytes:
    writer, kinds = _Writer(), list(_OPERATORS)
    values = [Layer("input", (), network.x.shape, quantization=network.quantization), *network.layers]
    for value in values:
        writer.tensor(np.empty(value.shape, network.x.dtype), *(value.quantization or (None, 0)))
    operators = []
    for output, layer in enumerate(network.layers, 1):
        source = values[layer.inputs[0]]
        operators.append(
            writer.table(
                "Operator",
                OpcodeIndex=kinds.index(layer.kind),
                Inputs=writer.numbers([*layer.inputs, *writer.parameters(layer, source.quantization)]),
                Outputs=writer.numbers([output]),
                **writer.options(layer, source.shape),
            )
        )
    graph = writer.table(
        "SubGraph",
        Tensors=writer.tables(writer.tensors),
        Inputs=writer.numbers([0]),
        Outputs=writer.numbers([len(network.layers)]),
        Operators=writer.tables(operators),
    )
    codes = [getattr(tflite.BuiltinOperator, name) for name, _ in _OPERATORS.values()]
    model = writer.table(
        "Model",
        Version=3,
        OperatorCodes=writer.tables(
            [writer.table("OperatorCode", DeprecatedBuiltinCode=code, BuiltinCode=code) for code in codes]
        ),
        Subgraphs=writer.tables([graph]),
        Buffers=writer.tables(writer.buffers),
    )
    writer.builder.Finish(model, b"TFL3")
    return bytes(writer.builder.Output())
