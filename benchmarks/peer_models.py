"""The models of `bench peers`, each in the form that each side reads."""

from __future__ import annotations

import functools
import inspect
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks import models, prepare
from tools import cache

HERE = Path(__file__).parent
TUNED_ON, HELD_OUT, USUAL = 96, 128, 224  # the sides of the images
NETWORK_SIDE, TOKENS = 129, 32


class Model(NamedTuple):
    """`write` fills a folder with inputs.npz, and with a file for each peer."""

    name: str
    precision: str
    write: functools.partial[None]
    is_pretrained: bool = False

    def folder(self) -> Path:
        names = ("peer_models", "zoo", "models", "ncnn_writer", "tflite_writer")
        sources = [Path(inspect.getfile(self.write.func)), *(HERE / f"{name}.py" for name in names)]
        key = cache.digest(self.name, self.precision, cache.content_digest(sources))
        return cache.entry(f"benchmarks/peers-{key}", self.write)


def _exported(family: str, side: int, is_int8: bool, folder: Path) -> None:
    import torch

    from benchmarks import zoo

    make: dict[str, Callable[[], Any]] = {
        "ResNet-18": lambda: zoo.resnet([2, 2, 2, 2], False),
        "ResNet-50": lambda: zoo.resnet([3, 4, 6, 3], True),
        "MobileNetV2": zoo.mobilenet_v2,
        "MobileNetV3": zoo.mobilenet_v3,
        "EfficientNet-B0": lambda: zoo.mobilenet_v2(efficient=True),
        "ViT-Tiny": lambda: zoo.vit(side),
    }
    images = np.random.default_rng(0).normal(size=(4, 1, 3, side, side)).astype(np.float32)
    np.savez(folder / "inputs.npz", x=images[0])
    zoo.export(make[family], torch.tensor(images[0]), folder / ("float.onnx" if is_int8 else "model.onnx"))
    if is_int8:
        zoo.quantize(folder / "float.onnx", folder / "model.onnx", images)


def _minilm(file: str, tokens: int, folder: Path) -> None:
    from huggingface_hub import hf_hub_download

    for name, source in {"model": file, "float": "model"}.items():
        shutil.copy(
            hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{source}.onnx"), folder / f"{name}.onnx"
        )
    ids = np.random.default_rng(0).integers(1000, 9000, (1, tokens))
    np.savez(folder / "inputs.npz", input_ids=ids, attention_mask=np.ones_like(ids), token_type_ids=ids * 0)


def _network(name: str, folder: Path) -> None:
    from benchmarks.ncnn_writer import write_ncnn
    from benchmarks.tflite_writer import as_tflite

    network = models.networks(NETWORK_SIDE)[name]
    np.savez(folder / "inputs.npz", x=network.x)
    (folder / "model.tflite").write_bytes(as_tflite(network))
    if not network.quantization:
        write_ncnn(network, folder / "model.param")


def _mediapipe(name: str, side: int, folder: Path) -> None:
    shutil.copy(prepare.mediapipe_model(name), folder / "model.tflite")
    np.savez(folder / "inputs.npz", x=np.random.default_rng(0).random((1, side, side, 3), np.float32))


def _images(family: str, side: int, precision: str = "float32") -> Model:
    return Model(
        f"{family}, {side}x{side}", precision, functools.partial(_exported, family, side, precision == "int8")
    )


MODELS = [
    _images("ResNet-18", USUAL),
    _images("ResNet-50", USUAL),
    _images("MobileNetV2", USUAL),
    _images("MobileNetV3", USUAL),
    _images("EfficientNet-B0", USUAL),
    _images("ViT-Tiny", USUAL),
    _images("ResNet-18", TUNED_ON),
    _images("ResNet-50", HELD_OUT),
    _images("MobileNetV2", TUNED_ON),
    _images("MobileNetV3", HELD_OUT),
    _images("EfficientNet-B0", HELD_OUT),
    _images("ViT-Tiny", HELD_OUT),
    Model(
        f"MiniLM, {TOKENS} tokens", "float32", functools.partial(_minilm, "model", TOKENS), is_pretrained=True
    ),
    Model("half-width ResNet, NHWC", "float32", functools.partial(_network, "ResNet F32")),
    Model("MobileNetV1, NHWC", "float32", functools.partial(_network, "MobileNet F32")),
    Model(
        "MediaPipe face detection, NHWC",
        "float32",
        functools.partial(_mediapipe, "face_detection_short_range", 128),
        is_pretrained=True,
    ),
    Model(
        "MediaPipe hand landmarks, NHWC",
        "float32",
        functools.partial(_mediapipe, "hand_landmark_lite", 224),
        is_pretrained=True,
    ),
    _images("ResNet-18", TUNED_ON, "int8"),
    _images("MobileNetV2", HELD_OUT, "int8"),
    Model(f"MiniLM, {TOKENS} tokens", "dynamic int8", functools.partial(_minilm, "model_quantized", TOKENS)),
    Model("half-width ResNet, NHWC", "int8", functools.partial(_network, "ResNet int8")),
    Model("MobileNetV1, NHWC", "int8", functools.partial(_network, "MobileNet int8")),
]
