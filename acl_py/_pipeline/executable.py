"""A traced function, configured: arrays go in, one crossing runs every layer, and arrays come out."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._engine.plan import Plan
from .._engine.runner import Runner
from .._graph.arrays import map_nested, pack, same_bits, unpack
from .._graph.fusion import fuse
from .._graph.graph import Trace, needed
from .._graph.value import Value, check_trace, stored, tensor_of
from .._mirror.memory_manager import MemoryManagerOnDemand
from .._mirror.tensor import BaseTensor
from .._values.data_types import Array
from .._values.info import Spec
from . import arena


class Port:
    """An input or an output."""

    def __init__(self, tensor: BaseTensor, shape: tuple[int, ...], element: Spec) -> None:
        self.tensor, self.shape, self.element = tensor, shape, element
        self.is_on_cpu = tensor._root._backend == "NE"

    @functools.cached_property
    def host_array(self) -> Array:
        """The tensor's own memory, which never moves."""
        return self.tensor._required_memory().array.reshape(self.shape)

    def read(self) -> Any:
        values = self.host_array.copy() if self.is_on_cpu else self.tensor._read().reshape(self.shape)
        return pack(values, self.element)


class Executable(Runner):
    def __init__(
        self, name: str, trace: Trace, function: Callable[..., Any], examples: Sequence[tuple[Array, Spec]]
    ) -> None:
        super().__init__()
        self._name, self._backend, self._eager = name, trace.backend, trace.eager
        self._tensor_class = trace.tensor_class
        self._inputs = [
            Port(trace.variable(element._replace(shape=array.shape[::-1] or (1,))), array.shape, element)
            for array, element in examples
        ]
        self._edges = {port.tensor._root for port in self._inputs}
        outputs = []

        def as_output(item: Any) -> Port:
            if not isinstance(item, Value):
                if item is None:
                    raise TypeError(f"{name} returned None; return the results of its ops")
                array, element = unpack(item)
                item = stored(trace, array, element, array.shape)
            check_trace(item, trace)
            trace.title = name if trace.eager else "the result"
            port = Port(tensor_of(item), item.shape, item._element)
            outputs.append(port.tensor._root)
            return port

        try:
            values = [stored(trace, port.tensor._root, port.element, port.shape) for port in self._inputs]
            self._outputs = map_nested(as_output, function(*values))
            self._nodes = needed(trace.nodes, outputs)
        finally:
            trace.close()
        fuse(self._nodes, outputs)
        self._edges.update(outputs)
        for tensor in self._edges:
            tensor.allocator().allocate()
        self._install(self._replan())

    def _replan(self) -> Plan:
        plan = Plan()
        for node in self._nodes:
            part = node.planned(changing=True) if self._eager and self._changing else node.plan
            plan.checks += [
                check._replace(before_step=check.before_step + len(plan.steps), title=node.title)
                for check in part.checks
            ]
            plan.steps += [step._replace(title=node.title) for step in part.steps]
            plan.specs.update(part.specs)
        arena.place(plan, self._edges, self._tensor_class)
        if not self._eager and len(plan.steps) > 1:
            self._manager = MemoryManagerOnDemand.make_default()
            self._manager._serve(self, self._tensor_class)
        self._baked = {operand.tensor._root for operand in plan.watched()[0]}
        return plan

    def _load(self, arrays: Sequence[Array]) -> None:
        for port, array in zip(self._inputs, arrays, strict=True):
            if port.tensor in self._baked:
                # A write to these rebuilds the program, so it is made only for new values.
                if not same_bits(port.host_array, np.asarray(array, port.host_array.dtype)):
                    port.tensor._write(array)
            elif port.is_on_cpu:
                port.host_array[...] = array
            else:
                port.tensor._write(array)

    def _run(self, arrays: Sequence[Array]) -> Any:
        with self._lock:
            self._load(arrays)
            if outcome := self._go():
                self._recover(outcome)
            outputs = self._outputs
            return outputs.read() if type(outputs) is Port else map_nested(Port.read, outputs)
