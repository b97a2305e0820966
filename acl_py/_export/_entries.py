"""What is exported of a pipeline, of a layer and of a fault."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np

from .._engine.devices import HOST
from .._engine.plan import KEEP, READ, WRITE
from .._engine.program import Overflow
from .._engine.runner import Runner
from .._engine.storage import RootStorage, Storage
from .._faults.problem import Data
from .._faults.record import Fault, Setup
from .._graph.arrays import leaves, unpack
from .._graph.executable import Executable
from .._graph.placed import narrowed, spec_of
from .._graph.port import Port
from .._graph.types import Type
from .._mirror.layer import Configurable, runner_of, twin_of
from .._mirror.request import Request
from .._mirror.scheduler import Scheduler
from .._values import info
from .._values.signature import NativeClass
from ..errors import UnavailableError, ValidationError
from ._calls import class_of
from ._names import require_class_name
from ._network import Edge, Network
from ._platform import gaps_of
from ._project import write_project
from ._report import Run, write_report

Folder = str | os.PathLike[str]


def _make_ready(runner: Runner) -> None:
    """Refuses what cannot be exported, and brings the plan and its memory up to date."""
    for step in runner.plan.steps:
        if step.bounds is None:
            class_of(step, set())
    runner.perform(lambda program: True)


def export_pipeline(executable: Executable, input_names: list[str], folder: Folder, name: str) -> None:
    """The results are those of a run on the latest inputs, after which the states are put back."""

    def edge(member: str, label: object, storage: Storage, kind: Type) -> Edge:
        return Edge(member, str(label), storage, kind.dtype, kind.shape, kind.scale, kind.zero_point)

    require_class_name(name)
    runner = executable.runner
    with runner.lock:
        runner.expect_anything()
        _make_ready(runner)
        inputs, outputs = [], []
        for label, port in zip(executable.graph.inputs, executable.inputs, strict=True):
            member = f"input_{input_names.index(label)}"
            inputs.append((edge(member, label, port.tensor, port.type), unpack(port.read())[0]))
        ports = leaves(executable.outputs)
        is_named = isinstance(executable.outputs, dict) and len(executable.outputs) == len(ports)
        labels = ["result"] if len(ports) == 1 else [f"result_{at}" for at in range(len(ports))]
        for at, (label, port) in enumerate(
            zip(executable.outputs if is_named else labels, ports, strict=True)
        ):
            if not isinstance(port, Port):
                values, kind = unpack(port.read())
                port = Port(
                    RootStorage(HOST, spec_of(kind.shaped([kind.size])), narrowed(values, kind)), kind
                )
            outputs.append(edge(f"output_{at}", label, port.tensor, port.type))
        requests = [layer.request for layer in executable.layers if layer.request]
        network = Network(
            name,
            executable.name,
            runner.plan,
            [one for one, _ in inputs],
            outputs,
            managed=runner.scratch is not None,
            gaps=None if executable.target.raw else gaps_of(requests),
        )
        try:
            results = leaves(executable.dry_run([values for _, values in inputs]))
        except Overflow:
            raise ValidationError(
                f"{executable.name}: the latest inputs overflow float16; export it in float32"
            ) from None
        expected = [(one, unpack(result)[0]) for one, result in zip(outputs, results, strict=True)]
        write_project(Path(folder), network, inputs, expected)


def _layer_edge(member: str, name: str, storage: Storage) -> Edge:
    (shape, dtype), quantization = storage.spec.numpy_form(), storage.spec.quantization
    offsets = quantization.offset() or [0]
    return Edge(member, name, storage, dtype.name, shape, quantization.scale(), offsets[0])


def export_layer(layer: Configurable, folder: Folder, name: str) -> None:
    """Its inputs are the tensors that it reads, less constant weights, in the order of the arguments."""
    require_class_name(name)
    request, runner = twin_of(layer)
    _make_ready(runner)
    plan = runner.plan
    if plan.raw:
        (step,) = plan.steps
        values = {
            use.operand.storage: use.operand.storage.read() for use in step.uses if use.flags & (READ | KEEP)
        }
        write_report(
            Path(folder),
            step,
            [Run(values, {})],
            threads=Scheduler.get().num_threads(),
            managed=request.managed,
        )
        return
    first_uses: dict[Storage, int] = {}
    for use in (
        use for step in plan.steps for use in sorted(step.uses, key=lambda use: not use.flags & READ)
    ):
        root = use.operand.storage.root
        first_uses[root] = first_uses.get(root, use.flags) | use.flags & WRITE
    baked = {one.storage.root for one in runner.program().baked if one.storage.spec.constant}
    named = {storage: label for label, storage in reversed(request.storages().items())}

    def edges(word: str, flag: int) -> list[Edge]:
        chosen = [
            one
            for one in dict.fromkeys(request.storages().values())
            if first_uses.get(one, 0) & flag and (flag == WRITE or one not in baked)
        ]
        return [_layer_edge(f"{word}_{at}", named[one], one) for at, one in enumerate(chosen)]

    inputs, outputs = [(edge, edge.storage.read()) for edge in edges("input", READ)], edges("output", WRITE)
    gaps = gaps_of([request], runner_of(layer).has_seen_new_weights)
    network = Network(
        name, runner.name, plan, [edge for edge, _ in inputs], outputs, managed=request.managed, gaps=gaps
    )
    runner.run()
    write_project(Path(folder), network, inputs, [(edge, edge.storage.read()) for edge in outputs])


def export_fault(fault: Fault, native: NativeClass, setup: Setup, folder: Folder) -> None:
    """Nothing is configured here, so a reproducer that crashes is exported like any other."""
    if native.backend not in ("NE", "CPP"):
        raise UnavailableError(
            f"export_cpp writes C++ for the CPU alone, and {fault.id} is a fault of {native.name}"
        )
    storages = {data: RootStorage(HOST, info.spec_of(data.info())) for data in setup.runs[0].tensors()}
    args, kwargs = setup.runs[0].arguments(storages.__getitem__)
    (step,) = Request(native, *native.match(tuple(args), kwargs), raw=True).plan().steps
    runs = []
    for problem in setup.runs:
        pairs = list(zip(storages.values(), problem.tensors(), strict=True))
        values: dict[Storage, Any] = {one: data.values for one, data in pairs if data.values is not None}
        runs.append(Run(values, {one: _expected(data) for one, data in pairs}))
    write_report(
        Path(folder), step, runs, f"{fault.id}: {fault.summary}.", setup.threads, setup.managed, setup.split
    )


def _expected(data: Data) -> tuple[Any, Any]:
    """An input must stay as it is."""
    right = np.ascontiguousarray(data.stored).view(data.stored.real.dtype).astype(np.float64)
    tolerance = np.zeros(1) if data.expected is None else data.tolerance()
    return right, np.repeat(tolerance, 2) if data.stored.dtype.kind == "c" else tolerance
