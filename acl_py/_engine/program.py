"""A plan made native: configured on stand-ins, and bound to the tensors' present memory."""

from __future__ import annotations

import contextlib
import functools
import struct
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from .. import _transport
from .._transport import wire
from .._transport.base import Transport
from ..errors import AclError, StateError, ValidationError
from .devices import device_of
from .memory import Listener, Memory, address_of, is_same
from .plan import BAKED, KEEP, READ, STAGE, SURPRISE, WRITE, Condition, Plan, Step, ValueCheck, pack_id
from .records import KernelTime, Record
from .scratch import Scratch
from .storage import RootStorage

_T = TypeVar("_T")
_DENSE_BINDING = struct.Struct("<" + "cq" * 6)


class Surprise(ValidationError):
    """Only a runner sees it."""


class Overflow(ValidationError):
    """Float16 could not hold a value, and the run was stopped there."""


@functools.lru_cache(maxsize=256)
def _check_code(low: float, high: float, allows_nan: bool, refuses: bool, once: bool) -> bytes:
    return wire.invoke("check", wire.pick(0), float(low), float(high), allows_nan, refuses, once)


@functools.lru_cache(maxsize=256)
def _add_code(count: int, ids: tuple[int, ...], conditions: tuple[Condition, ...], stack_bytes: int) -> bytes:
    return wire.invoke("program.add", list(map(wire.pick, range(count))), ids, conditions, stack_bytes)


def _binding_code(place: tuple[Any, ...], flags: int) -> bytes:
    """wire.encode([(place, flags)]), which for a dense tensor on the CPU is a few integers."""
    if len(place) > 3 or place[2]:
        return wire.encode([(place, flags)])
    return _DENSE_BINDING.pack(b"i", place[0], b"i", place[1], b"l", 0, b"l", 3, b"i", flags, b"l", 2)


def _encoded(step: Step) -> list[bytes]:
    """The code for a step, which comes before the program, which makes its object, and which adds that."""
    if step.encoded:
        return step.encoded
    slots = {use.operand: slot for slot, use in enumerate(step.uses)}
    native, overload = step.native, step.overload
    stand_in = wire.call(f"{device_of(native.backend).name}.stand_in")
    before, making = [operand.native_info() + stand_in for operand in slots], []
    if step.bounds is not None:
        low, high, allows_nan, problem = step.bounds
        making.append(
            _check_code(low, high, allows_nan, problem is not None, bool(step.uses[0].flags & BAKED))
        )
    elif not step.tiles:
        scope = wire.Scope(slots, step.uses[0].operand.spec)
        arguments = [wire.encode((argument,), scope) for argument in step.arguments]
        if overload.native_validate is not None:
            before += [*map(arguments.__getitem__, overload.order), wire.call(overload.native_validate)]
            before.append(wire.call("require"))
        making += [wire.call(native.name), *arguments, wire.apply(overload.configure.key)]
    has_ids = native.takes_pack and not step.bounds
    ids = tuple([pack_id(overload, use.parameter) for use in step.uses]) if has_ids else ()
    parts = [
        b"".join(before),
        b"".join(making),
        _add_code(len(slots), ids, step.conditions, step.stack_bytes),
    ]
    if step.encoded is not None:
        step.encoded[:] = parts
    return parts


def _configure(
    transport: Transport, step: Step, program: bytes = b"", given: bytes = wire.NONE, alone: bool = False
) -> None:
    """Validates and configures in one call. Without a program, the native object is dropped again.

    `given` is the code for a function's memory manager, or for a step's tiles.
    """
    device_of(step.native.backend).start()
    try:
        before, making, adding = _encoded(step)
        code = (
            before,
            program or wire.NONE,
            b"" if step.bounds else given,
            making,
            adding if program else wire.NONE,
        )
        transport.call(b"".join(code), exclusive=alone)
    except ValidationError as error:
        inner = "" if step.title == step.native.name else f" (in {step.native.name})"
        tensors = ", ".join(str(use.operand) for use in step.uses)
        raise ValidationError(f"{step.title}{inner}: {str(error).strip()} [{tensors}]") from None


def try_out(plan: Plan) -> None:
    """Raises what configure would. ACL's validate alone accepts some things that its configure throws on."""
    for step in plan.steps:
        _configure(_transport.current(), step)


class _Watch:
    """Tells whether values that ACL has baked in have changed."""

    def __init__(self, memory: Memory, suspect: bool) -> None:
        self.memory = memory
        self._version = memory.block.version
        self._copy = bytearray(self._bytes()) if suspect or memory.block.exposed else None

    def _bytes(self) -> memoryview:
        return np.ascontiguousarray(self.memory.values()).data

    def changed(self) -> bool:
        if self._copy is None:
            return self._version != self.memory.block.version
        return self._copy != self._bytes()  # bytearray compares with memcmp


def overlap_flags(step: Step, memories: list[Memory], raw: bool) -> list[int]:
    """Stages each input that an output would overwrite while ACL still reads it."""
    flags = [use.flags & ~BAKED if raw else use.flags for use in step.uses]
    for out, target in enumerate(memories):
        if not flags[out] & WRITE:
            continue
        if not target.visible.flags.writeable:
            raise StateError(f"{step.title}: {step.uses[out].operand} is written, but its array is read-only")
        for other, source in enumerate(memories):
            if (
                raw
                or other == out
                or not (source.block is target.block or (source.block.imported and target.block.imported))
            ):
                continue
            if flags[other] & WRITE and np.shares_memory(source.visible, target.visible):
                operands = f"{step.uses[out].operand} and {step.uses[other].operand}"
                raise ValidationError(
                    f"{step.title}: {operands} are both written, and overlap; give each its own memory"
                )
            if np.may_share_memory(source.array, target.array) and not (
                step.in_place and is_same(source.array, target.array)
            ):
                flags[other] |= STAGE
    return flags


class Program:
    def __init__(self, plan: Plan, manager: Scratch | None, measures: bool = False) -> None:
        """If it `measures`, `heap_bytes` is what ACL has taken for it."""
        self.plan, self.heap_bytes = plan, 0
        self.transport = _transport.current()
        self._manager, self.measures = manager, measures
        self._native_manager = manager and manager.native(self.transport)
        self.handle = self.transport.call(wire.invoke("program", self._native_manager))
        # These are configured first, as they may share the manager.
        self.tiles = {
            at: [tile.shared.program_beside(self) for tile in step.tiles]
            for at, step in enumerate(plan.steps)
            if step.tiles
        }
        self.measured(self._configure_steps)
        self.single_use = any(step.single_use for step in plan.steps)
        self.baked, self.preparable = plan.watched()
        self._watched = [] if plan.raw else self.baked
        self._watches: list[_Watch] | None = None  # set once ACL may have read the values
        self._bindings: list[tuple[Any, int]] = []
        self._memories: list[Memory] = []
        self._copied: list[tuple[Memory, int]] = []

    def _configure_steps(self) -> None:
        transport, program = self.transport, self.handle.__wire__(None)
        with (
            self._manager.growing(transport)
            if self._manager
            else contextlib.nullcontext(wire.NONE) as manager
        ):
            for at, step in enumerate(self.plan.steps):
                if step.tiles:
                    places = [
                        (inner.handle, *tile[1:])
                        for inner, tile in zip(self.tiles[at], step.tiles, strict=True)
                    ]
                    _configure(
                        transport, step, program, wire.invoke("tiles", wire.pick(0), wire.pick(1), places)
                    )
                elif step.managed and self._manager:
                    _configure(transport, step, program, manager, alone=True)
                else:
                    _configure(transport, step, program)

    def measured(self, action: Callable[[], _T]) -> _T:
        if not self.measures:
            return action()
        before = self.transport.call(wire.call("heap"))
        result = action()
        self.heap_bytes += max(self.transport.call(wire.call("heap")) - before, 0)
        return result

    @functools.cached_property
    def era(self) -> tuple[object, ...]:
        """Programs of one era are outdated together: with their worker, their manager or the scheduler."""
        return (
            self.transport,
            self._native_manager,
            self.transport.call(wire.invoke("program.era", self.handle)),
        )

    def let_move(self, source: RootStorage, target: RootStorage) -> None:
        """Makes a bound program of one input and one output ready to run as a tile."""
        places = []
        for at, step in enumerate(self.plan.steps):
            for number, use in enumerate(step.uses):
                if (root := use.operand.storage.root) in (source, target):
                    start = address_of(required_memory(step, use.operand).array)
                    places.append(
                        (at, number, root is target, start - address_of(root.required_memory().array))
                    )
        self.transport.call(wire.invoke("program.let_move", self.handle, places))

    def runner(self) -> Callable[[], int]:
        run: Any = self.transport.runner(self.handle)
        run.owner = self  # another thread may replace the program while this one is in it
        return run  # type: ignore[no-any-return]

    def weights_changed(self) -> bool:
        return self._watches is not None and any(
            not is_same(watch.memory.array, memory.array)
            or watch.memory.block is not memory.block
            or watch.changed()
            for watch, memory in zip(self._watches, self._watched_memory(), strict=True)
        )

    def _watched_memory(self) -> Iterator[Memory]:
        return (memory for operand in self._watched if (memory := operand.memory()) is not None)

    def bind(self, owner: Listener, moving: set[int]) -> bool:
        """Points the stand-ins at the tensors' memory. False means that only a new program can follow them.

        A function that prepares may keep the address of any of its tensors. One that has moved is added to
        `moving`, to be staged from then on, so a new array for each frame costs a copy and not a rebuild.
        """
        bindings: list[tuple[Any, int]] = []
        everything: list[Memory] = []
        copied, usable = [], True
        for step in self.plan.steps:
            memories = [required_memory(step, use.operand) for use in step.uses]
            prepares = self._watches is not None and any(use.flags & BAKED for use in step.uses)
            for memory, flags in zip(memories, overlap_flags(step, memories, self.plan.raw), strict=True):
                index = len(bindings)
                bindings.append((memory.place(self.transport), flags | STAGE * (index in moving)))
                if (
                    prepares
                    and bindings[index] != self._bindings[index]
                    and not self._bindings[index][1] & STAGE
                ):
                    moving.add(index)
                    usable = False
                if memory.visible is not memory.array:
                    copied.append((memory, flags))
                if flags & WRITE:
                    memory.block.add_writer(owner)
            everything += memories
        if usable:
            if bindings != self._bindings:
                code = b"".join([_binding_code(*binding) for binding in bindings]) + wire.gather(
                    len(bindings)
                )
                self.transport.call(wire.invoke("program.bind", self.handle, code))
            self._bindings, self._memories, self._copied = bindings, everything, copied
        return usable

    def begin(self, owner: Listener, suspect: bool) -> None:
        """Comes before each run or prepare that is not on the hot path."""
        if self._manager is not None:
            self._manager.provide_pools(self.transport)
        if self._watches is None:
            memories = list(self._watched_memory())
            for memory in memories:
                memory.block.watchers.add(owner)
            self._watches = [_Watch(memory, suspect) for memory in memories]
        for memory, flags in self._copied:
            if flags & (READ | KEEP):
                np.copyto(memory.array, memory.visible)

    def end(self) -> None:
        for memory, flags in self._copied:
            if flags & WRITE:
                np.copyto(memory.visible, memory.array)

    def needs_no_help(self) -> bool:
        """Whether the next run can go straight to the shim."""
        return not (
            self._copied or self.plan.checks or any(one.memory.block.exposed for one in self._watches or ())
        )

    def perform(self, key: str, *arguments: Any, exclusive: bool = False) -> Any:
        """Calls a function of the shim that runs some of the steps."""
        try:
            return self.transport.call(wire.invoke(key, self.handle, *arguments), exclusive=exclusive)
        except ValidationError as error:
            raise self.error(str(error)) from None

    def error(self, text: str) -> AclError:
        """The exception for a failure in mid-run. The shim's text starts with the number of the step."""
        number, _, reason = text.partition(" ")
        if not number.isdigit():
            return ValidationError(text)
        step = self.plan.steps[int(number)]
        if step.tiles:
            tile, _, reason = reason.partition(" ")
            error: AclError = self.tiles[int(number)][int(tile)].error(reason)
            return error
        if step.bounds is not None:
            # A plain test can only have failed in the hopeful plan that another thread has just replaced.
            return (Surprise if step.bounds.problem in (SURPRISE, None) else ValidationError)(
                f"{step.title}: {step.uses[0].operand} holds {reason}; {step.bounds.problem}"
            )
        if step.native.name == "OverflowCheck":
            return Overflow(f"{step.title}: {reason}")
        inner = "" if step.title == step.native.name else f" (in {step.native.name})"
        return AclError(f"{step.title}{inner}: ACL failed while running: {reason}")

    def run_timed(self) -> list[float] | None:
        """Each step's seconds. None means that the program is outdated."""
        return self._run_with_checks("program.time", False)

    def run_alone(self) -> list[float] | None:
        """The same, while other threads' layers wait."""
        return self._run_with_checks("program.time", True)

    def run_recorded(self) -> list[Record] | None:
        """As run_alone, with each step's kernels."""
        records = self._run_with_checks("program.record", True)
        return records and [
            Record(seconds, [KernelTime(*one) for one in found]) for seconds, found in records
        ]

    def _run_with_checks(self, key: str, exclusive: bool) -> list[Any] | None:
        results: list[Any] = []
        for check in (*self.plan.checks, None):
            end = len(self.plan.steps) if check is None else check.before_step
            if end > len(results):
                results += self.perform(key, len(results), end, exclusive=exclusive)
                if len(results) < end:
                    return None
            if check is not None:
                _check_values(check, after_steps=bool(results))
        return results


def _check_values(check: ValueCheck, after_steps: bool) -> None:
    memory = check.operand.memory()
    if memory is None:
        raise StateError(f"{check.title}: {check.operand} has no memory; allocate it")
    memory.block.pull()
    shape, dtype = check.operand.spec.numpy_form()
    # An earlier step's output has not been copied out to an imported array yet.
    values = np.ascontiguousarray(memory.array if after_steps else memory.visible, memory.array.dtype)
    if problem := check.problem(values.reshape(-1).view(dtype).reshape(shape)):
        raise ValidationError(f"{check.title}: {check.operand} {problem}")


def required_memory(step: Step, operand: Any) -> Memory:
    memory: Memory | None = operand.memory()
    if memory is None:
        raise StateError(f"{step.title}: {operand} lost its memory to another thread")
    return memory
