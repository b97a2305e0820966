"""The rows with targets that run ACL in this process, beside C++ and PyArmNN."""

from __future__ import annotations

import os

import numpy as np

from benchmarks import network, with_acl
from benchmarks.measure import Side, Target, alternate, check_same, report_ratio, timed
from benchmarks.processes import start_up
from benchmarks.with_cpp import Job
from benchmarks.workloads import after_a_run, arrays_of, convolution, tensors_of

_ENQUEUE = "enqueue(number, inputs, outputs)"


def _compare(work: str, ours: Side, others: dict[str, tuple[Side, Target | None]]) -> None:
    mine, *samples = alternate(ours, *(side for side, _ in others.values()), seconds=3)
    for (name, (_, target)), theirs in zip(others.items(), samples, strict=True):
        report_ratio(work, mine, name, theirs, target, faster=name != "C++")


def calls() -> None:
    """The cost of a call, on layers so small that little else counts."""
    for name, title in (("relu", "ReLU of 16"), ("dense", "8 dense layers of 16")):
        net = network.load(name)
        arrays = [net.x]
        for layer in net.layers:
            arrays += [layer.weights, layer.bias] * (name == "dense") + [np.zeros(layer.shape, np.float32)]
        job, pipe, small = Job(name, arrays), with_acl.pipeline(net), name == "relu"
        check_same(title, net.expected, job.result(), pipe(net.x))
        runs: dict[str, tuple[Side, Target | None]] = {"C++": (job.side("run"), Target(2.5))}
        pipes = {"C++": (job.side("call"), None if small else Target(1.15))}
        if os.environ["ACL_PY_BENCH_PEER"]:
            from benchmarks.with_armnn import Model

            model = Model(name)
            names = model.pinned(np.zeros_like(net.x))
            kept = timed(f"source[...] = x; {_ENQUEUE}; result.copy()", x=net.x, **names)
            kept(1)
            check_same(title, net.expected, names["result"].copy(), model(net.x))
            runs["PyArmNN"] = timed(_ENQUEUE, **names), Target(8, faster=True)
            pipes["PyArmNN"] = timed("model(x)", model=model, x=net.x), Target(8 if small else 2, faster=True)
            pipes["PyArmNN, tensors kept"] = kept, None
        if small:
            tensors = tensors_of(arrays)
            relu = after_a_run(name, tensors)
            check_same(title, net.expected, tensors[-1])
            _compare(f"`layer.run()`, {title}", timed("layer.run()", layer=relu), runs)
        _compare(f"`pipe(x)`, {title}", timed("pipe(x)", pipe=pipe, x=net.x), pipes)


def layers() -> None:
    """Layers that take a few milliseconds under the emulator."""
    image = (1, 28, 28, 48)
    for kind, arrays in {
        "conv": convolution(10, 10, 16, 24),
        "depthwise": arrays_of((1, 20, 20, 48), (3, 3, 48), (48,), (1, 20, 20, 48)),
        "dense": arrays_of((4, 320), (256, 320), (256,), (4, 256)),
        "pool": arrays_of(image, image),
        "softmax": arrays_of((20, 1000), (20, 1000)),
        "add": arrays_of(*[(400, 1000)] * 3),
    }.items():
        job, tensors = Job(kind, arrays), tensors_of(arrays)
        view, layer = tensors[0].numpy(), after_a_run(kind, tensors)  # as users do, it holds a view
        check_same(kind, job.result(), tensors[-1])
        ours, floor = alternate(timed("layer.run()", layer=layer), job.side("run"), seconds=2)
        checks = bool(layer.explain().checks)
        budget = 1.02 if not checks else 1.05 if kind in ("conv", "depthwise", "dense") else 1.25
        report_ratio(
            f"{kind} on {view.shape}{', values checked' * checks}", ours, "C++", floor, Target(budget)
        )


def start() -> None:
    expected = network.load("dense").expected
    ours, peer = alternate(*(start_up(side, "dense", expected) for side in ("acl_py", "PyArmNN")), rounds=5)
    report_ratio(
        "from import to the first result, 8 dense layers", ours, "PyArmNN", peer, Target(2, faster=True)
    )
