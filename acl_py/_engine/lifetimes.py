"""Lets tensors that are not alive together share memory."""

from __future__ import annotations

import bisect
from collections.abc import Callable, Collection, Sequence

from .devices import HOST, Device
from .memory import SPARE_BYTES, Block, Memory
from .plan import KEEP, READ, WRITE, Plan, Step
from .storage import RootStorage


class _Offsets:
    """Hands out parts of one block, first fit. `_top` is where its free end starts."""

    def __init__(self) -> None:
        self._gaps: list[tuple[int, int]] = []
        self._top = self.size = 0

    def take(self, size: int) -> int:
        for index, (start, end) in enumerate(self._gaps):
            if end - start >= size:
                self._gaps[index : index + 1] = [(start + size, end)] * (end - start > size)
                return start
        self._top += size
        self.size = max(self.size, self._top)
        return self._top - size

    def give(self, start: int, size: int) -> None:
        end, index = start + size, bisect.bisect(self._gaps, (start,))
        if index < len(self._gaps) and self._gaps[index][0] == end:
            end = self._gaps.pop(index)[1]
        if index and self._gaps[index - 1][1] == start:
            index -= 1
            start = self._gaps.pop(index)[0]
        if end == self._top:
            self._top = start
        else:
            self._gaps.insert(index, (start, end))


def _room(storage: RootStorage) -> int:
    size = storage.require_spec().size
    return size + -size % SPARE_BYTES + SPARE_BYTES


class Lifetimes:
    """The order in which tensors come and go. Their sizes are read only by give_memory."""

    def __init__(self) -> None:
        self._events: list[tuple[RootStorage | None, RootStorage | None]] = []  # (starts, ends)

    def begin(self, storage: RootStorage, over: RootStorage | None = None) -> None:
        """`over` is one of the same size that ends here, and hands its very bytes on."""
        self._events.append((storage, over))

    def end(self, storage: RootStorage) -> None:
        self._events.append((None, storage))

    def give_memory(self, device: Device, new_block: Callable[[int], Block]) -> None:
        # A GPU's layers can use only a block's start without a copy, so there a place is a block's number.
        room = _room if device is HOST else lambda storage: 1
        pool, places = _Offsets(), dict[RootStorage, int]()
        for new, old in self._events:
            if new is not None:
                places[new] = pool.take(room(new)) if old is None else places[old]
            elif old is not None:
                pool.give(places[old], room(old))
        sizes: dict[int, int] = {}
        for storage, place in places.items():
            number, size = (0, pool.size) if device is HOST else (place, _room(storage))
            sizes[number] = max(sizes.get(number, 0), size)
        blocks = {number: new_block(size) for number, size in sizes.items()}
        for storage, place in places.items():
            number, offset = (0, place) if device is HOST else (place, 0)
            storage.set_memory(Memory.allocate(storage.spec, blocks[number], offset))


def _last_uses(plan: Plan, edges: Collection[RootStorage]) -> dict[RootStorage, int]:
    """For each tensor that every run writes afresh, the last step that needs it."""
    last: dict[RootStorage, int] = {}
    lasting = set(edges)
    for index, step in enumerate(plan.steps):
        for use in sorted(step.uses, key=lambda use: not use.flags & (READ | KEEP)):
            root = use.operand.storage.root
            if root not in last and use.flags & (READ | KEEP):
                lasting.add(root)
            last[root] = index
    for check in plan.checks:
        root = check.operand.storage.root
        last[root] = max(last.get(root, 0), check.before_step)
    return {root: index for root, index in last.items() if root not in lasting}


def _overwritable(step: Step, output: RootStorage, dying: list[RootStorage]) -> RootStorage | None:
    def is_seen_like_output(root: RootStorage) -> bool:
        specs = [use.operand.spec for use in step.uses if use.operand.storage.root in (root, output)]
        return all(
            (spec.size, spec.element_size) == (root.spec.size, output.spec.element_size) for spec in specs
        )

    if step.in_place and not step.conditions:
        return next(
            (one for one in dying if one.spec.size == output.spec.size and is_seen_like_output(one)), None
        )
    return None


class Arena:
    """One block for the intermediate tensors of plans that take turns."""

    def __init__(self) -> None:
        self._block: Block | None = None

    def block(self, size: int) -> Block:
        """Earlier plans keep a block that is outgrown. Pages that no plan touches take no memory."""
        if self._block is None or self._block.bytes.size < size:
            self._block = Block(size if self._block is None else size + size // 2)
        return self._block


def give_unused_memory(storages: Sequence[RootStorage], arena: Arena) -> None:
    """Places to bind tensors to, which are moved elsewhere before each run."""
    block, offset = arena.block(sum(map(_room, storages))), 0
    for storage in storages:
        storage.set_memory(Memory.allocate(storage.spec, block, offset))
        offset += _room(storage)


def share_memory(
    plan: Plan, edges: Collection[RootStorage], device: Device, arena: Arena | None = None
) -> None:
    """Gives a plan's intermediate tensors memory. `edges`, the inputs and outputs, keep their own."""
    last, lifetimes = _last_uses(plan, edges), Lifetimes()
    endings: dict[int, list[RootStorage]] = {}
    for index, step in enumerate(plan.steps):
        dying = endings.setdefault(index, [])
        old = list(dying)
        for root in (use.operand.storage.root for use in step.uses if use.flags & WRITE):
            if root in last:
                if source := _overwritable(step, root, old):
                    old.remove(source)
                    dying.remove(source)
                lifetimes.begin(root, source)
                endings.setdefault(last.pop(root), []).append(root)
        for root in endings.pop(index):
            lifetimes.end(root)
    lifetimes.give_memory(device, device.new_block if arena is None else arena.block)
