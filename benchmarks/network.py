"""A network as plain data, which each side builds in its own way. Images are NHWC."""

from __future__ import annotations

import os
import pickle
from typing import Any, NamedTuple

import numpy as np

Array = np.ndarray[Any, Any]


class Quantization(NamedTuple):
    scale: float
    zero_point: int


class Layer(NamedTuple):
    kind: str  # relu, dense, conv, depthwise, add, max_pool (3x3) or average (of the whole image)
    inputs: tuple[int, ...]  # 0 is the network's input, and n is the result of the nth layer
    shape: tuple[int, ...] = ()
    weights: Any = None  # (outputs, inputs) or (outputs, inputs / groups, height, width)
    bias: Any = None
    stride: int = 1
    relu: bool = False
    weight_scales: Any = None
    quantization: Quantization | None = None


class Network(NamedTuple):
    layers: list[Layer]
    x: Array
    quantization: Quantization | None  # of x
    expected: Array  # by NumPy in floats, and for int8 in steps of the last layer


def load(name: str) -> Network:
    """From a file that prepare.py has made."""
    with open(os.path.join(os.environ["ACL_PY_BENCH_FILES"], f"{name}.network"), "rb") as file:
        return Network(*pickle.load(file))
