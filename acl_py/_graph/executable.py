"""A graph, lowered and configured: arrays go in, one crossing runs every layer, and arrays come out."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeVar

from .._engine.devices import HOST, device_of
from .._engine.lifetimes import Arena, give_unused_memory, share_memory
from .._engine.plan import Plan
from .._engine.program import Overflow, Program
from .._engine.runner import Locks, Runner
from .._engine.scratch import Scratch
from .._engine.storage import RootStorage, Storage
from .._rules.checks import why_no_f16
from .._rules.own_steps import OVERFLOW_CHECK, OVERFLOW_COUNT, TICK
from .._values.data_types import Array
from ..errors import UnavailableError, ValidationError
from . import primitives  # noqa: F401  (they register themselves)
from .arrays import leaves, map_nested, pack, same_bits, unpack
from .graph import Graph, ancestry, copy_of, rewrite
from .journal import in_turn
from .placed import OUT, Lowering, Placed, Target, compute, in_order, narrowed, native_class, spec_of
from .port import Port
from .trace import State, tensors_of, turns_of
from .types import Type
from .value import PRIMITIVES, Value, array_of, held_by
from .widening import can_widen, widened

_T = TypeVar("_T")
_BYTES_A_STEP = 4000  # of Python's objects, as tracemalloc counts them
Progress = Callable[[int, int], None]  # told how many of how many values are lowered


class Commons(Protocol):
    """What the executables of one pipeline share."""

    lock: Locks
    scratch: Scratch
    arena: Arena

    def lower(self, value: Value, x: Placed) -> Placed | None:
        """A layer with weights as one that is shared, if it can be."""


def expanded(graph: Graph, backend: str) -> Graph:
    """In the primitives that this ACL has layers for."""

    def expand(value: Value, readers: object = None) -> Value | None:
        expansion = PRIMITIVES[value.op].expand if value.inputs else None
        result = None if expansion is None else expansion(backend, value)
        if result is None:
            return None
        new: dict[Value | None, Any] = {}
        for made in ancestry([result], after=value):  # an expansion may need expanding
            again = copy_of(made, [new.get(x, x) for x in made.inputs])
            new[made] = again if (further := expand(again)) is None else further
        return new.get(result, result)  # type: ignore[no-any-return]

    if can_widen(graph) and why_no_f16(backend):
        graph = widened(graph)
    return rewrite(graph, expand)


def _lower(
    graph: Graph,
    states: Mapping[State, RootStorage],
    lowering: Lowering,
    commons: Commons | None,
    progress: Progress | None,
) -> dict[Value, Any]:
    values, readers = graph.values(), graph.readers() if graph.updates else {}
    placed: dict[Any, Any] = {None: None}
    for value in graph.inputs.values():
        tensor = lowering.variable(spec_of(value.type.shaped([value.size])))
        placed[value] = in_order(lowering, tensor, value.type)
    updated = {state for state, _ in graph.updates}
    for count, value in enumerate(values, 1):
        lowering.value = value
        if value.op == "constant":
            placed[value] = in_order(lowering, value.attributes["held"], value.type)
        elif value.op == "state":
            placed[value] = in_order(lowering, states[value.attributes["state"]], value.type)
            if value in updated and readers[value] == 1:
                lowering.overwritable.add(placed[value].source)
        elif value.op != "input":
            inputs = [placed[one] for one in value.inputs]
            shared = commons.lower(value, inputs[0]) if commons and len(inputs) > 1 else None
            placed[value] = _lower_one(value, inputs, lowering) if shared is None else shared
        if progress is not None:
            progress(count, len(values))
    return placed


def _lower_one(value: Value, inputs: list[Any], lowering: Lowering) -> Any:
    lower, may_overwrite = PRIMITIVES[value.op].lower, lowering.overwritable
    if value.inputs and value.inputs[0].op != "state":  # a view of a state may have other readers
        lowering.overwritable = set()
    try:
        if value.op == "apply":
            return lower(lowering, *inputs, **value.attributes)
        result = lower(value.type, *inputs, **value.attributes)
        return result.reshaped(*value.shape).typed(value.type)
    except (ValidationError, UnavailableError) as error:
        given = ", ".join(str(one.type) for one in value.inputs if one is not None)
        raise type(error)(f"{value.origin}: {error}. It was given {given}") from None
    finally:
        lowering.overwritable = may_overwrite


def _watch_overflows(lowering: Lowering) -> None:
    """Around each run of layers in float16. Those in float32 may overflow at no harm, as softmax does."""
    layers, lowering.layers = lowering.layers, []
    for is_half, group in itertools.groupby(layers, lambda layer: layer.value.type.dtype == "float16"):
        watched = list(group)
        if is_half:
            lowering.value = watched[0].value
            lowering.add(OVERFLOW_COUNT, count := lowering.variable(spec_of(Type((1,), "uint32"))))
        lowering.layers += watched
        if is_half:
            lowering.value = watched[-1].value
            lowering.add(OVERFLOW_CHECK, count)


def _commit(lowering: Lowering, copies: Sequence[tuple[Storage, Storage, Value]]) -> None:
    """The plan's last steps, which cannot fail. A GPU has no clock, as its states end with their worker."""
    if lowering.device is HOST:
        lowering.add(TICK, lowering.journal.clock)
    for state, new, value in copies:
        lowering.value = value
        lowering.add(native_class(lowering.target.backend, "Copy"), new, state)
        lowering.journal.copies.append((state, new))
    if lowering.device is HOST:
        lowering.add(TICK, lowering.journal.clock)


class _Fixed:
    """An output that is a constant."""

    def __init__(self, value: Value) -> None:
        self._value = value

    def read(self) -> Any:
        return pack(array_of(self._value).copy(), self._value.type)


class Executable:
    """`graph` is in the primitives that this ACL has layers for: see `expanded`.

    One that `is_tile` is run by others of its commons, on their memory.
    """

    def __init__(
        self,
        name: str,
        graph: Graph,
        target: Target,
        progress: Progress | None = None,
        commons: Commons | None = None,
        is_tile: bool = False,
    ) -> None:
        self.name, self.target, self.graph = name, target, graph
        self.runner = Runner(name, None if commons is None else commons.lock)
        self.is_shared = commons is not None
        self._arena = None if commons is None or is_tile else commons.arena
        lowering = Lowering(target)
        self.states = tensors_of(graph.states(), lowering.device)
        self._turns, self._journal = turns_of(self.states), lowering.journal
        placed = _lower(graph, self.states, lowering, None if is_tile else commons, progress)
        self.inputs = [Port(placed[value].source, value.type) for value in graph.inputs.values()]
        changed = {self.states[state.attributes["state"]]: new for state, new in graph.updates}

        def in_place(tensor: RootStorage) -> bool:
            new = changed[tensor]
            return new.op == "index_copy" and placed[new].source is tensor

        def settled(value: Value) -> Placed:
            """In C order, and apart from any state that is about to be written."""
            lowering.value = value
            flat: Placed = placed[value].reshaped(-1)
            root = flat.tensor().root
            return compute("Copy", flat, OUT) if root in changed and not in_place(root) else flat

        def as_output(value: Value) -> Port | _Fixed:
            return _Fixed(value) if held_by(value) else Port(settled(value).tensor(), value.type)

        self.outputs = map_nested(as_output, graph.outputs)
        copies = [
            (tensor, settled(new).tensor(), new) for tensor, new in changed.items() if not in_place(tensor)
        ]
        if target.watches_overflow:
            _watch_overflows(lowering)
        if changed:
            _commit(lowering, copies)
        self.layers = lowering.layers
        ports = [port for port in (*self.inputs, *leaves(self.outputs)) if isinstance(port, Port)]
        self._edges = {port.tensor.root for port in ports} | set(self.states.values())
        if commons is not None:  # a run that was cut short is finished from these, whatever has run since
            self._edges.update(new.root for _, new, _ in copies)
        if commons is not None and is_tile:
            give_unused_memory([port.tensor.root for port in ports], commons.arena)
        self._configure(lowering, commons)

    def _configure(self, lowering: Lowering, commons: Commons | None) -> None:
        for tensor in self._edges:
            tensor.allocate()
        if commons is not None or (not self.target.eager and len(self.layers) > 1):
            self.runner.use(scratch := Scratch() if commons is None else commons.scratch)
            scratch.serve(lowering.device)
        self.baked: set[RootStorage] = set()
        itself = weakref.proxy(self)  # with no cycle, its memory goes as soon as it does
        self.runner.configure(lambda changing: itself._planned(changing and itself.target.eager))

    def _planned(self, changing: bool) -> Plan:
        plan, is_hopeful = Plan(), self.runner.is_hopeful
        for at, layer in enumerate(self.layers):
            if layer.tiles and not is_hopeful:
                for tile in layer.tiles:
                    tile.shared.expect_anything()
            elif (request := layer.request) and (changing or not is_hopeful):
                fresh = request._replace(hopeful=request.hopeful and is_hopeful).plan(changing)
                fresh.commit()
                self.layers[at] = layer = layer._replace(plan=fresh)
            plan.extend(layer.plan, str(layer.value.origin))
        share_memory(plan, self._edges, device_of(self.target.backend), self._arena)
        baked = {operand.storage.root for operand in plan.watched()[0]}
        if self.runner.is_configured:  # these are written directly, so an open view has them compared
            self._views = [root.required_memory().view() for root in (baked - self.baked) & self._edges]
        else:
            self.baked = baked
        return plan

    @property
    def size(self) -> int:
        """The bytes of its tensors."""
        return sum(root.spec.size for root in {storage.root for storage in self.runner.plan.specs})

    def holdings(self) -> dict[int, int]:
        """The bytes of each block of memory and each native program that it keeps alive, by their ids."""
        memories = [storage.root.memory for storage in self.runner.plan.specs]
        found = {id(memory.block): memory.block.bytes.size for memory in memories if memory is not None}
        program = self.runner.present
        found[id(self)] = _BYTES_A_STEP * len(self.runner.plan.steps) + (program.heap_bytes if program else 0)
        for shared in {tile.shared for layer in self.layers for tile in layer.tiles}:
            found.update(shared.holdings())
        return found

    def load(self, arrays: Sequence[Array]) -> None:
        for port, array in zip(self.inputs, arrays, strict=True):
            if port.tensor in self.baked:
                # A write to these rebuilds the program, so it is made only for new values.
                stored = narrowed(array, port.type)
                if not same_bits(port.tensor.required_memory().values().reshape(stored.shape), stored):
                    port.write(stored)
            elif port.is_plain:
                port.host_array[...] = array
            else:
                port.write(array)

    def latest_inputs(self) -> list[Array]:
        with self.runner.lock:
            return [unpack(port.read())[0] for port in self.inputs]

    def run(self, arrays: Sequence[Array]) -> Any:
        with self.runner.lock:
            return in_turn(self._turns, lambda: self._step(arrays)) if self._turns else self._run(arrays)

    def _step(self, arrays: Sequence[Array]) -> Any:
        for turns in self._turns:
            turns.unsettled = self._journal
        results = self._run(arrays)
        for turns in self._turns:
            turns.unsettled = None
        return results

    def _run(self, arrays: Sequence[Array]) -> Any:
        self.load(arrays)
        try:
            self.runner.run()
        except Overflow:  # ACL's threads serve other callers too, so it may have been another's
            self.runner.perform(Program.run_alone)
        return self.results()

    def results(self) -> Any:
        outputs = self.outputs
        return outputs.read() if type(outputs) is Port else map_nested(lambda port: port.read(), outputs)

    def alone(self, action: Callable[[], _T]) -> _T:
        """Does `action` while no other thread uses this, or its states."""
        with self.runner.lock:
            return in_turn(self._turns, action)

    def rehearse(self, action: Callable[[], _T]) -> _T:
        """The same for an action that drives the runner. The states are then put back."""

        def keeping_states() -> _T:
            for turns in self._turns:
                turns.unsettled = self._journal
            self._journal.saved = [(tensor, tensor.read()) for tensor in self.states.values()]
            return action()

        result = self.alone(keeping_states)
        self.alone(self._journal.settle)
        return result

    def dry_run(self, arrays: Sequence[Array]) -> Any:
        return self.rehearse(lambda: self._run(arrays))
