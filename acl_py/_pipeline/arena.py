"""Places a plan's intermediate tensors in one block, where those that are not alive together share memory."""

from __future__ import annotations

import bisect
from collections.abc import Collection

from .._memory import SPARE_BYTES, Block, Memory
from .._plan import KEEP, READ, WRITE, Plan, Step
from .._tensor import OwningTensor


class _Gaps:
    """A first-fit allocator of offsets. `top` is where the free end starts, and `size` its highest so far."""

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


def place(plan: Plan, edges: Collection[OwningTensor]) -> None:
    """`edges`, the inputs and outputs, keep memory of their own, as do constants."""
    last, gaps = _last_uses(plan, edges), _Gaps()
    offsets: dict[OwningTensor, int] = {}
    endings: dict[int, list[OwningTensor]] = {}
    for index, step in enumerate(plan.steps):
        old = list(endings.get(index, ()))
        for root in (use.operand.tensor._root for use in step.uses if use.flags & WRITE):
            if root in last and root not in offsets:
                if source := _overwritable(step, root, old):
                    old.remove(source)
                    endings[index].remove(source)
                offsets[root] = offsets[source] if source else gaps.take(_room(root))
                endings.setdefault(last[root], []).append(root)
        for root in endings.pop(index, ()):
            gaps.give(offsets[root], _room(root))
    if offsets:
        block = Block(gaps.size)
        for root, offset in offsets.items():
            root._set_memory(Memory.allocate(root._spec, block, offset))
