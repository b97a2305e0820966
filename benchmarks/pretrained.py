"""Pretrained models, with samples to quantize them on and other inputs to judge them by."""

from __future__ import annotations

import functools
import shutil
import sys
import warnings
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from benchmarks import prepare
from benchmarks.peer_models import USUAL, Model

# From the wheels of scikit-image, scikit-learn and matplotlib, which credit their makers.
_PHOTOGRAPHS = {
    "samples": ("astronaut.png", "coffee.png", "rocket.jpg", "china.jpg"),
    "others": ("chelsea.png", "motorcycle_left.png", "flower.jpg", "grace_hopper.jpg"),
}
_CROPS = 4  # of each
_MEAN, _DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)  # of ImageNet
_TORCHVISION = (
    "",
    ".datasets",
    ".models.feature_extraction",
    ".ops.misc",
    ".transforms",
    ".transforms.functional",
)
_SENTENCES = {
    "samples": (
        "The ferry leaves at half past six, unless the wind turns and the harbour master closes the pier.",
        "How long should brown rice soak?",
        "Interest rates rose by a quarter of a point in March.",
        "She repaired the bicycle with a spoon and some tape.",
        "Restart the router, then wait two minutes.",
        "Owls hunt mostly at night.",
        "The second act drags, but the ending makes up for it.",
        "Our train was 45 minutes late again!",
    ),
    "others": (
        "A volcano in the north has been quiet for three hundred years, yet the villages below it still "
        "practise leaving their homes every single spring and autumn.",
        "Where can I buy stamps on a Sunday?",
        "The goalkeeper saved two penalties.",
        "Add the eggs one at a time, and beat well.",
        "This contract ends on 31 December.",
        "My laptop will not wake from sleep.",
        "Tides follow the moon.",
        "He never did learn to play the violin.",
    ),
}


def _crops(path: Path, random: Any) -> list[Any]:
    from PIL import Image

    image, crops = Image.open(path).convert("RGB"), []
    for side in random.uniform(0.5, 1, _CROPS) * min(image.size):
        left, top = random.uniform(0, np.subtract(image.size, side))
        crop = image.resize((USUAL, USUAL), Image.Resampling.BICUBIC, (left, top, left + side, top + side))
        crops.append(((np.asarray(crop, np.float32) / 255 - _MEAN) / _DEVIATION).transpose(2, 0, 1)[None])
    return crops


def _write_inputs(folder: Path, inputs: dict[str, list[dict[str, Any]]]) -> None:
    for role, calls in inputs.items():
        (folder / role).mkdir()
        for at, call in enumerate(calls):
            np.savez(folder / role / f"{at:02}.npz", **call)
    np.savez(folder / "inputs.npz", **inputs["others"][0])


def _classifier(name: str, folder: Path) -> None:
    sys.path.append(str(prepare.packages(("timm==1.0.32",))))
    # timm imports torchvision, whose wheel fails beside a PyTorch for the CPU. These models use none of it.
    for part in _TORCHVISION:
        sys.modules[f"torchvision{part}"] = mock.MagicMock(FrozenBatchNorm2d=type("Unused", (), {}))
    import timm
    import torch

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model, x = timm.create_model(name, pretrained=True).eval(), torch.zeros(1, 3, USUAL, USUAL)
        torch.onnx.export(model, (x,), folder / "model.onnx", input_names=["x"], dynamo=False)
    wheels = prepare.packages(("scikit-image==0.25.2", "scikit-learn==1.7.2", "matplotlib==3.10.7"))
    random = np.random.default_rng(0)
    inputs = {
        role: [{"x": crop} for file in files for crop in _crops(next(wheels.rglob(file)), random)]
        for role, files in _PHOTOGRAPHS.items()
    }
    _write_inputs(folder, inputs)


def _encoder(name: str, folder: Path) -> None:
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    shutil.copy(hf_hub_download(name, "onnx/model.onnx"), folder / "model.onnx")
    tokenizer = Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
    tokenizer.no_padding()

    def call(text: str) -> dict[str, Any]:
        ids = np.array([tokenizer.encode(text).ids])
        return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids * 0}

    _write_inputs(folder, {role: list(map(call, texts)) for role, texts in _SENTENCES.items()})


MODELS = [
    Model("ResNet-18", "float32", functools.partial(_classifier, "resnet18.a1_in1k")),
    Model("MobileNetV2", "float32", functools.partial(_classifier, "mobilenetv2_100.ra_in1k")),
    Model("MobileNetV3-small", "float32", functools.partial(_classifier, "mobilenetv3_small_100.lamb_in1k")),
    Model("EfficientNet-B0", "float32", functools.partial(_classifier, "efficientnet_b0.ra_in1k")),
    Model("MiniLM", "float32", functools.partial(_encoder, "Xenova/all-MiniLM-L6-v2")),
]
