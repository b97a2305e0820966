"""Finds the fastest of ACL's methods for each convolution, by running them."""

from __future__ import annotations

import math
import random
import sys
from typing import Any

import numpy as np

from .._engine.program import Program
from .._engine.storage import RootStorage, Storage
from .._generated import options
from .._graph.graph import Node
from .._transport import launch
from .._values.data_types import Array
from ..errors import UnavailableError, ValidationError
from .profile import METHODS, method_of

_DEFAULT = "ConvolutionLayer"
_TOLERANCE = 1e-4  # of the largest output; quantized outputs may differ by one step
_MARGIN = 0.97  # a method must beat ACL's choice by more than the noise
_HOPELESS = 2  # one that takes this many times the best is not timed again


def fastest_methods(nodes: list[Node], runs: int, progress: bool) -> dict[Node, Node]:
    """The convolutions, each with the node to run in its place."""
    convolutions = [node for node in nodes if _origin(node).family == _DEFAULT]
    winners: dict[str, str] = {}
    chosen = {}
    for count, node in enumerate(convolutions, 1):
        default = _origin(node)
        key = repr([getattr(value, "spec", value) for value in default.arguments.values()])
        report = "as an earlier layer"
        if key not in winners:
            winners[key], report = _race(default, runs)
        chosen[node] = _with_method(default, winners[key])
        if progress:
            print(f"tune {count}/{len(convolutions)}: {node.title}: {report}", file=sys.stderr, flush=True)
    return chosen


def _origin(node: Node) -> Node:
    return node.untuned or node


def _with_method(default: Node, family: str) -> Node:
    given = default.arguments
    if family == _DEFAULT:
        return default
    tensors = [given[name] for name in ("input", "weights", "biases", "output")]
    strides, dilation, activation = given["conv_info"], given["dilation"], given["act_info"]
    if family == "GEMMConvolutionLayer":
        node = default.sibling(family, *tensors, strides, given["weights_info"], dilation, activation)
    elif (dilation.width, dilation.height) != (1, 1):
        raise ValidationError("only GEMM dilates")
    elif family == "GEMMConv2d":
        if not hasattr(options, "Conv2dInfo"):
            raise UnavailableError("this ACL has no indirect GEMM")
        node = default.sibling(family, *tensors, options.Conv2dInfo(strides, dilation, activation, False, 1))
    else:
        node = default.sibling(family, *tensors, strides, activation)
    node.untuned = default
    return node


def _race(default: Node, runs: int) -> tuple[str, str]:
    """The fastest family, and a line of all the times. It runs on tensors of its own."""
    copies = {
        name: _random_like(value) if name == "input" or not value.spec.constant else value
        for name, value in default.arguments.items()
        if isinstance(value, Storage)
    }
    trial = default.replaced(**copies)
    usual = next(filter(None, map(method_of, trial.plan.steps)), "")
    best, expected = _time(trial, runs, np.inf)
    winner, times = _DEFAULT, {_DEFAULT: (usual, best)}
    best *= _MARGIN
    for family, method in METHODS.items():
        if method == usual:
            continue
        try:
            seconds, values = _time(_with_method(trial, family), runs, best * _HOPELESS)
        except (ValidationError, UnavailableError):
            continue
        if _agree(values, expected):
            times[family] = (method, seconds)
            if seconds < best:
                winner, best = family, seconds
    report = ", ".join(f"{method} {seconds * 1e3:.3f} ms" for method, seconds in times.values())
    return winner, f"{report}{' (emulated)' * launch.is_emulated()} -> {times[winner][0]}"


def _random_like(tensor: Storage) -> Storage:
    shape, dtype = tensor.spec.numpy_form()
    # Importing numpy.random would add megabytes to the peak of memory.
    steps = np.frombuffer(random.Random(0).randbytes(math.prod(shape)), np.int8).reshape(shape)
    # Half are zeros, as after a ReLU: an emulator's time for floats depends on them, and differently by
    # method.
    values = np.maximum(steps, 0) / np.float32(64) if dtype.kind == "f" else steps
    return RootStorage(tensor.root.device, tensor.spec, values.astype(dtype))


def _time(node: Node, runs: int, limit: float) -> tuple[float, Array]:
    output, layer = node.arguments["output"], node.configured()
    output.write(np.zeros(*output.spec.numpy_form()))
    layer.run()  # reshapes the weights, and on a GPU compiles the kernels
    times: list[float] = []
    while not times or (len(times) < runs and min(times) < limit):
        times.append(sum(layer.perform(Program.run_timed)))
    return min(times), output.read()


def _agree(values: Array, expected: Array) -> Any:
    wide = expected.astype(np.float64)
    if expected.dtype.kind != "f":
        return np.allclose(values, wide, rtol=0, atol=1)
    tolerance = max(_TOLERANCE, 4 * float(np.finfo(expected.dtype).eps))
    return np.allclose(values, wide, rtol=0, atol=tolerance * np.abs(wide).max())
