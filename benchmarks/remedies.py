"""Each remedy beside raw ACL, worst first: the worker's instructions under the emulator, and time on Arm.

A problem is the fault's reproducer, repeated along its axes for as long as the same faults apply.
"""

from __future__ import annotations

import contextlib
import dataclasses
import os
import resource
import signal
import statistics
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import acl_py as acl
from acl_py._faults.problem import Data, Problem, Unsupported
from acl_py._faults.record import Detour, Fault, Setup
from acl_py._faults.registry import all_faults
from acl_py.testing._reproduce import setup_for
from acl_py.testing._trial import Trial
from benchmarks.measure import alternate, as_time, timed

AIM = 1.5
_MOST_ELEMENTS = 40_000  # in a tensor that has been grown
_GROWTH = 3  # odd, so that a row with a tail keeps one
_SECONDS = 10  # raw ACL may hang
_COUNT_FILE = os.environ.get("ACL_PY_BENCH_COUNT")


class Row(NamedTuple):
    ratio: float
    ordinary: float | None  # the ratio on everyday values, for a remedy that looks at them
    raw: float
    fault: str
    work: str


def _replaced(problem: Problem, new: dict[Data, Data]) -> Problem:
    args, kwargs = problem.arguments(lambda data: new.get(data, data))
    return Problem(*args, **kwargs)


def _configured(layer: Any, problem: Problem) -> tuple[Problem, list[str]] | None:
    """The problem with outputs that fit its inputs, and its faults. None if it is refused or too large."""
    tensors = {data: acl.Tensor() for data in problem.tensors()}
    for data, tensor in tensors.items():
        tensor.allocator().init(data.info().set_tensor_shape([]) if data.values is None else data.info())
    args, kwargs = problem.arguments(tensors.__getitem__)
    try:
        (made := layer()).configure(*args, **kwargs)
    except acl.AclError:
        return None
    if any(one.info().tensor_shape().total_size() > _MOST_ELEMENTS for one in tensors.values()):
        return None
    outputs = {}
    for data, tensor in tensors.items():
        if data.values is None:
            tensor.allocator().allocate()
            outputs[data] = dataclasses.replace(data, expected=tensor.numpy().copy())
    return _replaced(problem, outputs), made.explain().faults


def _larger(problem: Problem, anchor: int, axis: int) -> Iterator[Problem]:
    """With one input repeated along an axis: first with the later ones of that size there, then alone."""
    inputs = [data for data in problem.tensors() if data.values is not None][anchor:]
    if not inputs or inputs[0].stored.ndim < -axis:
        return
    first, *later = inputs
    size = first.stored.shape[axis]
    alike = [data for data in later if data.stored.ndim >= -axis and data.stored.shape[axis] == size]
    for group in (alike, alike[:1], [])[2 - min(len(alike), 2) :]:
        grown = {data: np.concatenate([data.stored] * _GROWTH, axis) for data in (first, *group)}
        yield _replaced(problem, {data: dataclasses.replace(data, values=grown[data]) for data in grown})


def _grown(layer: Any, problem: Problem) -> Problem:
    # LSTMParams hides its tensors in a function.
    is_plain = issubclass(layer, acl.Layer) and not any(map(callable, problem.args))
    found = _configured(layer, problem) if is_plain else None
    # The first input's axes; then the second's outputs, whether they come first or last.
    ways = [(0, -1), (0, -2), (0, -3), (1, 0), (1, -1)]
    while found and ways:
        anchor, axis = way = ways.pop(0)
        for candidate in _larger(problem, anchor, axis):
            if (result := _configured(layer, candidate)) and result[1] == found[1]:
                problem = result[0]
                ways.append(way)
                break
    return problem


def _with_ordinary_values(problem: Problem) -> Problem:
    def ordinary(data: Data) -> Data:
        stored = data.stored
        floats = np.random.default_rng(0).uniform(0.1, 0.9, stored.shape)
        values = floats if stored.dtype.kind == "f" else np.clip(stored.astype(np.int64), -100, 100)
        return dataclasses.replace(data, values=np.asarray(values, stored.dtype))

    return _replaced(problem, {data: ordinary(data) for data in problem.tensors() if data.values is not None})


def _cost(layer: Any, problem: Problem, setup: Setup) -> tuple[float, Any]:
    """Of a run after the first, and the layer's explanation."""
    signal.alarm(_SECONDS)
    try:
        trial = Trial(layer, problem, None, poison=0, managed=setup.managed, split=setup.split)
        trial.fill(problem)
        trial.run()
        if _COUNT_FILE is None:
            cost = statistics.median(alternate(timed("trial.run()", trial=trial), seconds=0.05)[0])
        else:
            trial.run()  # it also hands back what earlier layers have left
            counter = np.memmap(_COUNT_FILE, np.uint64, "r")
            before = int(counter[0])
            trial.run()
            cost = int(counter[0]) - before
    finally:
        signal.alarm(0)
    return cost, trial.layer.explain()


def _compared(fault: Fault, layer: Any, problem: Problem, setup: Setup) -> Row:
    guarded, explanation = _cost(layer, problem, setup)
    if fault.id not in explanation.faults:
        raise Unsupported("the fault is absent")
    raw, everyday = acl.raw()(_cost)(layer, problem, setup)[0], None
    if explanation.checks and not any(map(callable, problem.args)):
        usual = layer, _with_ordinary_values(problem), setup
        with contextlib.suppress(acl.AclError):
            everyday = _cost(*usual)[0] / acl.raw()(_cost)(*usual)[0]
    first = problem.tensors()[0]
    work = f"{layer.__name__}, {first.data_type.name} {'x'.join(map(str, first.stored.shape))}"
    return Row(guarded / raw, everyday, raw, fault.id, work)


def _measured(fault: Fault, backend: str) -> Row:
    layer, setup = setup_for(fault, backend)
    problem = setup.runs[0]
    with contextlib.suppress(acl.AclError):  # also if an earlier raw run has spoilt the worker
        return _compared(fault, layer, _grown(layer, problem), setup)
    return _compared(fault, layer, problem, setup)


def _time_out(*_: object) -> None:
    raise TimeoutError


def remedies() -> None:
    signal.signal(signal.SIGALRM, _time_out)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # for each worker that follows a crash
    rows, unmeasured = [], []
    only = os.environ.get("ACL_PY_BENCH_ONLY", "")
    for fault in all_faults():
        backend = next((name for name in fault.backends if name in ("NE", "CPP")), None)
        if (
            backend
            and fault.where_on(backend).is_present() is not False
            and only in fault.id
            and isinstance(fault.remedy, Detour)
        ):
            try:
                rows.append(_measured(fault, backend))
            except Unsupported:
                pass
            except (acl.AclError, MemoryError, TimeoutError):
                unmeasured.append(fault.id)
    unit = "instructions" if _COUNT_FILE else "time"
    print(f"| Fault | Work | Raw, {unit} | On the values that show it | On ordinary values |\n{'|---' * 5}|")
    for row in sorted(rows, key=lambda row: -row.ratio):
        raw = f"{row.raw:,}" if _COUNT_FILE else as_time(row.raw)
        ordinary = f"{row.ordinary:.2f}x" if row.ordinary else ""
        print(f"| {row.fault} | {row.work} | {raw} | {row.ratio:.2f}x | {ordinary} |")
    within = sum(row.ratio <= AIM for row in rows), sum((row.ordinary or row.ratio) <= AIM for row in rows)
    print(f"\nOf {len(rows)} remedies, {within[0]} are within {AIM}x, and {within[1]} on ordinary values.")
    print(f"\nFor {len(unmeasured)} more, a side is refused, crashes or hangs: {', '.join(unmeasured)}.")
