"""Finds the fastest of ACL's methods for each convolution, by running them."""

from __future__ import annotations

import random
import sys
from typing import Any

import numpy as np

from .._engine.program import Program
from .._graph import primitives as p
from .._graph.arrays import unpack
from .._graph.executable import Executable
from .._graph.graph import Graph
from .._graph.placed import Target
from .._graph.types import Type, inverse
from .._graph.value import Value, coming_from, remade
from .._mirror import machine
from .._transport import launch
from .._values.data_types import Array
from ..errors import UnavailableError, ValidationError
from .listing import METHOD_NAMES, method_of

_TOLERANCE = 1e-4  # of the largest output; quantized outputs may differ by one step
_MARGIN = 0.97  # a method must beat the default by more than the noise
_HOPELESS = 2  # one that takes this many times the best is not timed again
_CHANNELS_LAST = (0, 2, 3, 1)


def machine_key(target: Target) -> str:
    """What the fastest method depends on. Tuning is used only where this is the same."""
    facts = machine.describe()
    return repr(
        [
            target.backend,
            target.fast_math,
            *(facts[name] for name in ("version", "options", "cpu", "threads")),
        ]
    )


def is_tunable(value: Value) -> bool:
    return value.op == "conv" and value.attributes["groups"] == 1 and not value.attributes["method"]


def signature_of(conv: Value) -> str:
    options = {name: one for name, one in conv.attributes.items() if name not in ("to", "method")}
    return repr(
        [*[one is None or (one.shape, one.type.dtype, one.is_static) for one in conv.inputs], options]
    )


def fastest_methods(graph: Graph, target: Target, runs: int, progress: bool) -> dict[str, str]:
    """By signature. An empty name is the default."""
    convolutions = [value for value in graph.values() if is_tunable(value)]
    winners: dict[str, str] = {}
    for count, conv in enumerate(convolutions, 1):
        key, report = signature_of(conv), "as an earlier layer"
        if key not in winners:
            winners[key], report = _race(conv, target, runs)
        if progress:
            print(f"tune {count}/{len(convolutions)}: {conv.origin}: {report}", file=sys.stderr, flush=True)
    return winners


def _alone(conv: Value, target: Target, method: str) -> Executable:
    """On inputs of its own, with the channels last so that nothing is transposed."""
    inputs: dict[str, Value] = {}

    def stand_in(x: Value | None) -> Value | None:
        if x is None or x.is_static:
            return x
        axes = _CHANNELS_LAST if x.ndim == 4 else (0,)
        fresh = inputs[str(len(inputs))] = Value(
            "input", (), {}, x.type.shaped([x.shape[axis] for axis in axes])
        )
        return p.transpose(fresh, axes=inverse(axes))

    with coming_from(conv.origin):
        y = p.transpose(remade(conv, *map(stand_in, conv.inputs), method=method), axes=_CHANNELS_LAST)
    return Executable("tune", Graph(inputs, y, (), {}), target)


def _race(conv: Value, target: Target, runs: int) -> tuple[str, str]:
    """The fastest method, and a line of all the times."""
    default = _alone(conv, target, "")
    usual = next(filter(None, map(method_of, default.runner.plan.steps)), "")
    best, expected = _time(default, runs, np.inf)
    winner, times = "", {"": (usual, best)}
    best *= _MARGIN
    for method, name in METHOD_NAMES.items():
        if name == usual or method == "fft":
            continue
        try:
            seconds, values = _time(_alone(conv, target, method), runs, best * _HOPELESS)
        except (ValidationError, UnavailableError):
            continue
        if _agree(values, expected):
            times[method] = (name, seconds)
            if seconds < best:
                winner, best = method, seconds
    report = ", ".join(f"{name} {seconds * 1e3:.3f} ms" for name, seconds in times.values())
    return winner, f"{report}{' (emulated)' * launch.is_emulated()} -> {times[winner][0]}"


def _random(kind: Type) -> Array:
    # Importing numpy.random would add megabytes to the peak of memory.
    steps = np.frombuffer(random.Random(0).randbytes(kind.size), np.int8).reshape(kind.shape)
    # Half are zeros, as after a ReLU: an emulator's time for floats depends on them, and differently by
    # method.
    return (np.maximum(steps, 0) / np.float32(64) if kind.is_float else steps).astype(kind.dtype)


def _time(executable: Executable, runs: int, limit: float) -> tuple[float, Array]:
    # The first run reshapes the weights, and on a GPU compiles the kernels.
    values = unpack(executable.run([_random(port.type) for port in executable.inputs]))[0]
    times: list[float] = []
    while not times or (len(times) < runs and min(times) < limit):
        times.append(sum(executable.runner.perform(Program.run_timed)))
    return min(times), values


def _agree(values: Array, expected: Array) -> Any:
    wide = expected.astype(np.float64)
    if expected.dtype.kind != "f":
        return np.allclose(values, wide, rtol=0, atol=1)
    tolerance = max(_TOLERANCE, 4 * float(np.finfo(expected.dtype).eps))
    return np.allclose(values, wide, rtol=0, atol=tolerance * np.abs(wide).max())
