"""The rows with targets that run ACL in this process, beside C++."""

from __future__ import annotations

import numpy as np

from benchmarks import network, with_acl
from benchmarks.measure import Target, alternate, check_same, report_ratio, timed
from benchmarks.with_cpp import Job
from benchmarks.workloads import after_a_run, arrays_of, convolution, tensors_of


def calls() -> None:
    """The cost of a call, on layers so small that little else counts."""
    for name, title in (("relu", "ReLU of 16"), ("dense", "8 dense layers of 16")):
        net = network.load(name)
        arrays = [net.x]
        for layer in net.layers:
            arrays += [layer.weights, layer.bias] * (name == "dense") + [np.zeros(layer.shape, np.float32)]
        job, pipe, small = Job(name, arrays), with_acl.pipeline(net), name == "relu"
        check_same(title, net.expected, job.result(), pipe(net.x))
        if small:
            tensors = tensors_of(arrays)
            relu = after_a_run(name, tensors)
            check_same(title, net.expected, tensors[-1])
            ours, floor = alternate(timed("layer.run()", layer=relu), job.side("run"), seconds=3)
            report_ratio(f"`layer.run()`, {title}", ours, "C++", floor, Target(2.5))
        ours, floor = alternate(timed("pipe(x)", pipe=pipe, x=net.x), job.side("call"), seconds=3)
        report_ratio(f"`pipe(x)`, {title}", ours, "C++", floor, None if small else Target(1.15))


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
