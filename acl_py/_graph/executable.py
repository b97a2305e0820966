"""A traced function, configured: arrays go in, one crossing runs every layer, and arrays come out."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._engine.devices import HOST
from .._engine.lifetimes import share_memory
from .._engine.plan import Plan
from .._engine.runner import Runner
from .._engine.scratch import Scratch
from .._engine.storage import Storage
from .._values.data_types import Array
from .._values.info import Spec
from .arrays import map_nested, pack, same_bits, unpack
from .fusion import fuse
from .graph import Trace, needed
from .value import Value, check_trace, stored, tensor_of


class Port:
    """An input or an output."""

    def __init__(self, tensor: Storage, shape: tuple[int, ...], element: Spec) -> None:
        self.tensor, self.shape, self.element = tensor, shape, element
        self.is_on_cpu = tensor.root.device is HOST

    @functools.cached_property
    def host_array(self) -> Array:
        """The tensor's own memory, which never moves."""
        return self.tensor.required_memory().array.reshape(self.shape)

    def read(self) -> Any:
        values = self.host_array.copy() if self.is_on_cpu else self.tensor.read().reshape(self.shape)
        return pack(values, self.element)


class Executable:
    def __init__(
        self, name: str, trace: Trace, function: Callable[..., Any], examples: Sequence[tuple[Array, Spec]]
    ) -> None:
        self.runner = Runner(name)
        self.name, self.backend = name, trace.backend
        self._eager, self._device = trace.eager, trace.device
        self.inputs = [
            Port(trace.variable(element._replace(shape=array.shape[::-1] or (1,))), array.shape, element)
            for array, element in examples
        ]
        self._edges = {port.tensor.root for port in self.inputs}
        outputs = []

        def as_output(item: Any) -> Port:
            if not isinstance(item, Value):
                if item is None:
                    raise TypeError(f"{name} returned None; return the results of its ops")
                array, element = unpack(item)
                item = stored(trace, array, element, array.shape)
            check_trace(item, trace)
            trace.title = name if trace.eager else "the result"
            port = Port(tensor_of(item), item.shape, item.element)
            outputs.append(port.tensor.root)
            return port

        try:
            values = [stored(trace, port.tensor.root, port.element, port.shape) for port in self.inputs]
            self.outputs = map_nested(as_output, function(*values))
            self.nodes = needed(trace.nodes, outputs)
        finally:
            trace.close()
        fuse(self.nodes, outputs)
        self._edges.update(outputs)
        for tensor in self._edges:
            tensor.allocate()
        self.configure()

    def configure(self) -> None:
        nodes, edges, device, eager = self.nodes, self._edges, self._device, self._eager

        def planned(changing: bool) -> Plan:
            plan = Plan()
            for node in nodes:
                plan.extend(node.planned(changing=True) if eager and changing else node.plan, node.title)
            share_memory(plan, edges, device)
            return plan

        if not eager and sum(len(node.plan.steps) for node in nodes) > 1:
            self.runner.use(scratch := Scratch())
            scratch.serve(device)
        self.runner.configure(planned)
        self.baked = {operand.storage.root for operand in self.runner.plan.watched()[0]}

    def load(self, arrays: Sequence[Array]) -> None:
        for port, array in zip(self.inputs, arrays, strict=True):
            if port.tensor in self.baked:
                # A write to these rebuilds the program, so it is made only for new values.
                if not same_bits(port.host_array, np.asarray(array, port.host_array.dtype)):
                    port.tensor.write(array)
            elif port.is_on_cpu:
                port.host_array[...] = array
            else:
                port.tensor.write(array)

    def run(self, arrays: Sequence[Array]) -> Any:
        with self.runner.lock:
            self.load(arrays)
            self.runner.run()
            outputs = self.outputs
            return outputs.read() if type(outputs) is Port else map_nested(Port.read, outputs)
