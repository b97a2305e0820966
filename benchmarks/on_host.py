"""The rows with targets that run on the host's own Python, through the worker."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

import numpy as np

import acl_py as acl
from acl_py import _transport
from benchmarks import network, with_acl
from benchmarks.measure import Side, Target, alternate, check_same, report_ratio, report_time, timed
from benchmarks.processes import start_up
from benchmarks.workloads import after_a_run, arrays_of, tensors_of


def _making(make: Callable[[], object]) -> Side:
    """Leaves out the time to free the result."""

    def once() -> float:
        start = time.perf_counter()
        _kept = make()
        return time.perf_counter() - start

    return lambda loops: sum(once() for _ in range(loops))


def _starting() -> None:
    first = start_up("acl_py", "dense", network.load("dense").expected)
    report_time("`import acl_py`, on top of NumPy", [start_up("import", "", None)(1) for _ in range(7)], 0.03)
    report_time("from import to the first result, 8 dense layers", alternate(first)[0], 0.5)


def _round_trip() -> None:
    arrays = arrays_of((16,), (16,))
    tensors = tensors_of(arrays)
    layer = after_a_run("relu", tensors)
    check_same("ReLU", np.maximum(arrays[0], 0), tensors[1])
    worker: Any = _transport.current()
    names = {
        "send": worker._socket.send,
        "receive": worker._socket.recv,
        "empty": worker._frame(b"", False, 0),
    }
    ours, bare = alternate(timed("layer.run()", layer=layer), timed("send(empty); receive(8)", **names))
    report_ratio("`layer.run()`, ReLU of 16", ours, "a bare round trip", bare, Target(2.5))


def copying() -> None:
    array = np.arange(25_000_000, dtype=np.int32)
    tensor = acl.Tensor.from_numpy(array)
    if not np.array_equal(tensor.numpy(), array) or not np.shares_memory(tensor.numpy(), tensor.numpy()):
        raise SystemExit("numpy() is not a view of the values that from_numpy was given")
    ours, plain = alternate(_making(lambda: acl.Tensor.from_numpy(array)), _making(array.copy), rounds=15)
    report_ratio("`from_numpy`, 100 MB", ours, "one NumPy copy", plain, Target(1.1))


def _building() -> None:
    net = network.load("dense")

    def chain(count: int) -> Side:
        layers = [
            net.layers[index % 8]._replace(inputs=(index,), weights=net.layers[index % 8].weights.copy())
            for index in range(count)
        ]
        return _making(lambda: with_acl.pipeline(net._replace(layers=layers)))

    long, short = alternate(chain(1000), chain(100), rounds=5)
    report_ratio("building a Pipeline of 1,000 layers", long, "100 layers", short, Target(12))


def host() -> None:
    _starting()
    _round_trip()
    copying()
    _building()
