"""Writes a float network in ncnn's two files."""

from __future__ import annotations

from collections import Counter
from pathlib import Path

from benchmarks.network import Layer, Network

_PLAIN_FLOATS = bytes(4)


def _kind_and_options(layer: Layer) -> tuple[str, str]:
    if layer.weights is None:
        pool = ("Pooling", f"0=0 1=3 2={layer.stride} 3=1 5=1")
        return {"add": ("BinaryOp", "0=0"), "max_pool": pool, "average": ("Pooling", "0=1 4=1")}[layer.kind]
    outputs, size, count = len(layer.weights), layer.weights.shape[-1], layer.weights.size
    if layer.kind == "dense":
        return "InnerProduct", f"0={outputs} 1=1 2={count} 9={layer.relu:d}"
    options = f"0={outputs} 1={size} 3={layer.stride} 4={size // 2} 5=1 6={count} 9={layer.relu:d}"
    return (
        ("Convolution", options)
        if layer.kind == "conv"
        else ("ConvolutionDepthWise", f"{options} 7={outputs}")
    )


def write_ncnn(network: Network, path: Path) -> None:
    """In ncnn a value has one reader, so one that is read twice is split."""
    readers = Counter(index for layer in network.layers for index in layer.inputs)
    rows: list[tuple[str, list[str], list[str], str]] = [("Input", [], ["0"], "")]
    copies = {0: ["0"]}
    for index, layer in enumerate(network.layers, 1):
        name = "result" if index == len(network.layers) else str(index)
        (kind, options), apart = _kind_and_options(layer), layer.kind == "add" and layer.relu
        rows.append((kind, [copies[one].pop() for one in layer.inputs], [name + "_sum" * apart], options))
        rows += [("ReLU", [f"{name}_sum"], [name], "")] * apart
        copies[index] = [f"{name}_{at}" for at in range(readers[index])] if readers[index] > 1 else [name]
        rows += [("Split", [name], list(copies[index]), "")] * (readers[index] > 1)
    lines = ["7767517", f"{len(rows)} {sum(len(row[2]) for row in rows)}"]
    for at, (kind, inputs, outputs, options) in enumerate(rows):
        lines.append(
            " ".join([kind, f"layer{at}", str(len(inputs)), str(len(outputs)), *inputs, *outputs, options])
        )
    path.write_text("\n".join(lines) + "\n")
    weighted = [layer for layer in network.layers if layer.weights is not None]
    Path(f"{path}.bin").write_bytes(
        b"".join(_PLAIN_FLOATS + one.weights.tobytes() + one.bias.tobytes() for one in weighted)
    )
