"""Gives a plan's intermediate tensors memory, which those that are not alive together share."""

from __future__ import annotations

import bisect
from collections.abc import Collection, Iterable

from .._engine.memory import SPARE_BYTES, Block, Memory
from .._engine.plan import KEEP, READ, WRITE, Plan, Step
from .._mirror.tensor import OwningTensor


class _Offsets:
    """Hands out parts of one block, first fit. `_top` is where its free end starts."""

    def __init__(self) -> None:
        self._gaps: list[tuple[int, int]] = []
        self._top = self._size = 0

    def take(self, size: int) -> int:
        for index, (start, end) in enumerate(self._gaps):
            if end - start >= size:
                self._gaps[index : index + 1] = [(start + size, end)] * (end - start > size)
                return start
        self._top += size
        self._size = max(self._size, self._top)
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

    def locate(self, starts: Iterable[int], kind: type[OwningTensor]) -> list[tuple[Block, int]]:
        block = kind._new_block(self._size)
        return [(block, start) for start in starts]


class _Buffers:
    """Hands out whole blocks, by number. A GPU's layers can use only the start of one without a copy."""

    def __init__(self) -> None:
        self._sizes: list[int] = []
        self._free: list[int] = []

    def take(self, size: int) -> int:
        if not self._free:
            self._free.append(len(self._sizes))
            self._sizes.append(size)
        number = min(self._free, key=lambda number: abs(self._sizes[number] - size))
        self._free.remove(number)
        self._sizes[number] = max(self._sizes[number], size)
        return number

    def give(self, number: int, size: int) -> None:
        self._free.append(number)

    def locate(self, numbers: Iterable[int], kind: type[OwningTensor]) -> list[tuple[Block, int]]:
        blocks = [kind._new_block(size) for size in self._sizes]
        return [(blocks[number], 0) for number in numbers]


def _room(tensor: OwningTensor) -> int:
    return tensor._spec.size + -tensor._spec.size % SPARE_BYTES + SPARE_BYTES


def _last_uses(plan: Plan, edges: Collection[OwningTensor]) -> dict[OwningTensor, int]:
    """For each tensor that every run writes afresh, the last step that needs it."""
    last: dict[OwningTensor, int] = {}
    lasting = set(edges)
    for index, step in enumerate(plan.steps):
        for use in sorted(step.uses, key=lambda use: not use.flags & (READ | KEEP)):
            root = use.operand.tensor._root
            if root not in last and use.flags & (READ | KEEP):
                lasting.add(root)
            last[root] = index
    for check in plan.checks:
        root = check.operand.tensor._root
        last[root] = max(last.get(root, 0), check.before_step)
    return {root: index for root, index in last.items() if root not in lasting}


def _overwritable(step: Step, output: OwningTensor, dying: list[OwningTensor]) -> OwningTensor | None:
    if step.in_place and all(use.operand.region is None for use in step.uses):
        form = (output._spec.size, output._spec.element_size)
        return next((one for one in dying if (one._spec.size, one._spec.element_size) == form), None)
    return None


def place(plan: Plan, edges: Collection[OwningTensor], kind: type[OwningTensor]) -> None:
    """`edges`, the inputs and outputs, keep memory of their own, as do constants."""
    last, pool = _last_uses(plan, edges), _Offsets() if kind._backend == "NE" else _Buffers()
    places: dict[OwningTensor, int] = {}
    endings: dict[int, list[OwningTensor]] = {}
    for index, step in enumerate(plan.steps):
        old = list(endings.get(index, ()))
        for root in (use.operand.tensor._root for use in step.uses if use.flags & WRITE):
            if root in last and root not in places:
                if source := _overwritable(step, root, old):
                    old.remove(source)
                    endings[index].remove(source)
                places[root] = places[source] if source else pool.take(_room(root))
                endings.setdefault(last[root], []).append(root)
        for root in endings.pop(index, ()):
            pool.give(places[root], _room(root))
    if places:
        for root, (block, offset) in zip(places, pool.locate(places.values(), kind), strict=True):
            root._set_memory(Memory.allocate(root._spec, block, offset))
