"""The rows with no target. C++ is beside them where ACL runs in this process."""

from __future__ import annotations

import itertools
import random
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import acl_py as acl
from acl_py import ops
from benchmarks import with_acl
from benchmarks.measure import Side, alternate, check_same, report_ratio, report_time, timed
from benchmarks.network import Array
from benchmarks.with_cpp import Job
from benchmarks.workloads import after_a_run, arrays_of, configuration, convolution, tensors_of


def _report(work: str, ours: Side, kind: str, arrays: list[Array], action: str, result: Array) -> None:
    """`result` is what our side gives for `arrays`."""
    tensors = tensors_of(arrays)
    after_a_run(kind, tensors)
    check_same(work, tensors[-1], result)
    if acl.build_info().transport == "worker":
        report_time(work, alternate(ours, seconds=0.5)[0])
        return
    job = Job(kind, arrays)
    check_same(work, job.result(), result)
    mine, floor = alternate(ours, job.side(action), seconds=1)
    report_ratio(work, mine, f"C++ {action}", floor)


def _on_new_arguments(kind: str, action: str, problems: Iterator[list[Array]]) -> Side:
    """Each call has a new layer, new options, and new tensors for the next of the problems."""

    def once() -> float:
        (layer_class, options), tensors = configuration(kind), tensors_of(next(problems))
        arguments = [tensor.info() for tensor in tensors] if action == "validate" else tensors
        call = getattr(layer_class(), action)
        start = time.perf_counter()
        call(*arguments, *options)
        return time.perf_counter() - start

    return lambda loops: sum(once() for _ in range(loops))


def _setting_up(kind: str, arrays: list[Array], problems: Iterator[list[Array]]) -> None:
    """C++ gets `arrays`, which are of a middling size among `problems`."""
    tensors = tensors_of(arrays)
    name = type(after_a_run(kind, tensors)).__name__
    for action in ("validate", "configure"):
        for shapes, series in (("new", problems), ("the same", itertools.repeat(arrays))):
            work, side = (
                f"`{name}.{action}`, {shapes} shapes each time",
                _on_new_arguments(kind, action, series),
            )
            _report(work, side, kind, arrays, action, tensors[-1].numpy())


def _eager(arrays: list[Array]) -> None:
    small = arrays_of((3, 11), (3, 11))
    _report(
        "eager `relu` of 33",
        timed("relu(x)", relu=ops.relu, x=small[0]),
        "relu",
        small,
        "call",
        ops.relu(small[0]),
    )

    def convolve(weights: Array) -> Array:
        return np.asarray(ops.conv2d(arrays[0], weights, arrays[2], padding=1, layout="NHWC"))

    weights = np.ascontiguousarray(arrays[1].transpose(0, 3, 1, 2))
    again = timed("convolve(weights)", convolve=convolve, weights=weights)
    _report("eager `conv2d`, again", again, "conv", arrays, "call", convolve(weights))
    changing = timed("convolve(next(both))", convolve=convolve, both=itertools.cycle([weights, -weights]))
    negated = [arrays[0], -arrays[1], *arrays[2:]]
    _report("eager `conv2d`, new weights each time", changing, "conv", negated, "rebuild", convolve(-weights))


def _staging() -> None:
    whole, output = arrays_of((190, 420), (190, 333))
    arrays = [whole[:, :333].copy(), output]
    imported, result = tensors_of(arrays)
    imported.allocator().import_memory(whole[:, :333])
    part = acl.SubTensor(acl.Tensor.from_numpy(whole), (333, 190), (0, 0))
    for work, source in (("a strided `SubTensor`", part), ("a strided import", imported)):
        result.numpy()[...] = 0
        side = timed("layer.run()", layer=after_a_run("relu", [source, result]))
        _report(f"ReLU of {work}, staged", side, "relu", arrays, "run", result.numpy())


def _rebuilding(arrays: list[Array]) -> None:
    tensors = tensors_of(arrays)
    layer, weights = after_a_run("conv", tensors), tensors[1].numpy()
    held = timed("layer.run()", layer=layer)
    _report("conv, with a view of its weights held", held, "conv", arrays, "run", tensors[-1].numpy())
    changing = timed("np.negative(weights, weights); layer.run()", np=np, weights=weights, layer=layer)
    changing(1)
    negated = [arrays[0], -arrays[1], *arrays[2:]]
    _report("conv, rebuilt for new weights", changing, "conv", negated, "rebuild", tensors[-1].numpy())


def _threads() -> None:
    arrays = convolution(23, 19, 24, 40)
    groups = [tensors_of(arrays), tensors_of(arrays)]
    layers = [after_a_run("conv", tensors) for tensors in groups]
    with ThreadPoolExecutor(2) as pool:
        sides = [
            timed("list(each(run, layers))", each=each, run=acl.Layer.run, layers=layers)
            for each in (pool.map, map)
        ]
        together, in_turn = alternate(*sides, seconds=1)
    check_same("two threads", groups[0][-1], groups[1][-1])
    report_ratio("two convs, a Python thread each", together, "in turn", in_turn, faster=True)
    with_acl.set_threads(2)
    layers[0].run()
    _report(
        "conv on two ACL threads",
        timed("layer.run()", layer=layers[0]),
        "conv",
        arrays,
        "run",
        groups[0][-1].numpy(),
    )
    with_acl.set_threads(1)


def rest() -> None:
    arrays = convolution(13, 9, 20, 28)
    sizes = list(itertools.product(range(5, 21), range(5, 21), range(12, 30)))  # more than any cache holds
    random.Random(0).shuffle(sizes)
    _setting_up(
        "relu", arrays_of(*[(13, 9, 20)] * 2), (arrays_of(one, one) for one in itertools.cycle(sizes))
    )
    _setting_up("conv", arrays, (convolution(*one, 28) for one in itertools.cycle(sizes)))
    _eager(arrays)
    _staging()
    _rebuilding(arrays)
    _threads()
