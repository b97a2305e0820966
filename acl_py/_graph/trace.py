"""Calling a function of ops on traced values, to get its graph."""

from __future__ import annotations

import contextvars
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from .._engine.devices import Device
from .._engine.storage import RootStorage
from .._values.data_types import Array
from ..errors import StateError, ValidationError
from .arrays import QuantizedArray, leaves, map_nested, pack, unpack
from .constants import Held, copied
from .graph import Graph, ancestry
from .journal import Turns, in_turn
from .placed import narrowed, spec_of
from .port import Port
from .tape import Later, Tape
from .types import Type, require
from .value import Origin, Value, coming_from, constant_of

current: contextvars.ContextVar[Trace | None] = contextvars.ContextVar("acl_py.trace", default=None)
_UNPLACED = Turns()  # those of the states that no pipeline has used yet


class Trace:
    def __init__(self, *, eager: bool = False, copy: Callable[[Array], Held] = copied) -> None:
        self.eager = eager
        self.names: dict[str, Value] = {}
        self.states: dict[State, tuple[Value, Value]] = {}  # as the call found each, and as it is now
        self.tape = Tape()
        self._copy = copy
        self._counts: Counter[str] = Counter()

    def constant(self, array: Array, kind: Type) -> Value:
        return constant_of(self._copy(array), kind)

    def name(self, name: str, value: Value) -> None:
        self._counts[name] += 1
        self.names[name if self._counts[name] == 1 else f"{name} #{self._counts[name]}"] = value

    def graph(self, function: Callable[..., Any], types: Mapping[str, Type], title: str) -> Graph:
        def as_output(item: Any) -> Value | Later:
            if item is None:
                raise TypeError(f"{title} returned None; return the results of its ops")
            return item if isinstance(item, (Value, Later)) else self.constant(*unpack(item))

        token = current.set(self)
        try:
            with coming_from(Origin()):
                inputs = {
                    name: Value("input", (), {"name": name}, kind.within_limits())
                    for name, kind in types.items()
                }
                returned = function(*inputs.values())
        finally:
            current.reset(token)
        updates = tuple(pair for pair in self.states.values() if pair[0] is not pair[1])
        outputs = () if returned is None and updates else map_nested(as_output, returned)
        graph = Graph(inputs, outputs, updates, self.names)
        if any(isinstance(item, Later) for item in leaves(outputs)):
            require(
                not updates, f"{title} cannot both update a State and give a size that depends on the data"
            )
            self.tape.results = map_nested(self.tape.name_of, outputs)
            given = {name: value for value, name in self.tape.given.items()}
            graph = graph._replace(outputs=given, rest=self.tape)
        own = {*inputs.values(), *(first for first, _ in self.states.values())}
        for value in ancestry([*graph.results, *self.names.values()]):
            if value.op in ("input", "state") and value not in own:
                raise foreign(value)
        return graph


def foreign(value: Value | Later) -> StateError:
    return StateError(f"{value!r} belongs to the tracing of another Pipeline; pass it in as an input instead")


class State:
    """An array that stays between the calls of a function, such as an RNN's hidden state or a KV cache.

    Read and assign `value`, inside the function or outside it. Pipelines that use one State share it, and
    take turns. A pipeline's call makes all its updates or none.
    """

    __module__ = "acl_py.ops"

    def __init__(self, initial: Any) -> None:
        array, kind = unpack(initial)
        self.type = kind.within_limits()
        self._initial = narrowed(array, kind).astype(kind.dtype)
        self._present: Array | Port = self._initial
        self._turns = _UNPLACED

    @property
    def value(self) -> Any:
        """A copy of the values, or while a Pipeline traces, a traced value."""
        if (trace := current.get()) is not None:
            return self._traced(trace)[1]
        return in_turn([self._turns], self._read)

    @value.setter
    def value(self, new: Array | QuantizedArray | Value) -> None:
        trace = current.get()
        array, kind = (None, new.type) if isinstance(new, Value) else unpack(new, self.type.dtype)
        if kind != self.type:
            raise ValidationError(f"this State holds {self.type}, and cannot take {kind}")
        if trace is not None:
            trace.states[self] = self._traced(trace)[0], new if array is None else trace.constant(array, kind)  # type: ignore[assignment]
        elif array is None:
            raise foreign(new)  # type: ignore[arg-type]
        else:
            in_turn([self._turns], lambda: self._write(array))

    def _read(self) -> Any:
        present = self._present
        return present.read() if isinstance(present, Port) else pack(present.copy(), self.type)

    def _write(self, array: Array) -> None:
        if isinstance(self._present, Port):
            self._present.write(array)
        else:
            self._present = array.copy()

    def reset(self) -> None:
        """Back to the values that it was made with."""
        self.value = pack(self._initial, self.type)

    def _traced(self, trace: Trace) -> tuple[Value, Value]:
        if self not in trace.states:
            first = Value("state", (), {"state": self}, self.type)
            trace.states[self] = first, first
        return trace.states[self]

    def __repr__(self) -> str:
        return f"<State of {self.type}>"


def initial_of(state: State) -> Array:
    return state._initial


def turns_of(states: Iterable[State]) -> list[Turns]:
    return sorted({state._turns for state in states}, key=id)


def values_of(states: Collection[State]) -> list[Any]:
    """As they all were between two calls."""
    return in_turn(turns_of(states), lambda: [state._read() for state in states])


def tensors_of(states: Collection[State], device: Device) -> dict[State, RootStorage]:
    if not states:
        return {}
    turns = Turns()
    with _UNPLACED.lock:
        return {state: _tensor_of(state, device, turns) for state in states}


def _tensor_of(state: State, device: Device, turns: Turns) -> RootStorage:
    if not isinstance(state._present, Port):
        spec = spec_of(state.type.shaped([state.type.size]))._replace(constant=False)
        port = Port(RootStorage(device, spec, narrowed(state._present, state.type)), state.type)
        state._present, state._turns = port, turns
    tensor = state._present.tensor.root
    if tensor.device is not device:
        raise ValidationError(f"{state!r} is in use on {tensor.device.name}; make another for {device.name}")
    return tensor
