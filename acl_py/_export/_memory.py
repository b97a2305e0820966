"""Where a plan's tensors lie in the two buffers of an export: `stored`, from a file, and `scratch`."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from .._engine.memory import SPARE_BYTES, Memory, address_of
from .._engine.plan import KEEP, READ, WRITE, Plan
from .._engine.storage import Storage
from .._values.data_types import Array
from ._text import element_type


def _bytes_of(root: Storage) -> Array:
    return root.required_memory().array.reshape(-1).view(np.uint8)


class Layout:
    """Tensors that share bytes here share them there. It holds the values as they are when it is made."""

    def __init__(self, plan: Plan, inputs: Collection[Storage], others: Sequence[Storage]) -> None:
        is_stored: dict[Storage, bool] = {one.root: False for one in inputs}
        for step in plan.steps:
            for use in sorted(step.uses, key=lambda use: not use.flags & (READ | KEEP)):
                is_stored.setdefault(use.operand.storage.root, bool(use.flags & (READ | KEEP)))
        is_stored = {one.root: True for one in others} | is_stored
        self.sizes = {"stored": 0, "scratch": 0}
        self._stored: list[tuple[int, Array]] = []
        self._shifts: dict[Storage, tuple[str, int]] = {}  # from an address here to an offset there
        written = {use.operand.storage.root for step in plan.steps for use in step.uses if use.flags & WRITE}
        self._tables: dict[bytes, int] = {}
        end, shift = 0, ("", 0)
        for root in sorted(is_stored, key=lambda root: address_of(_bytes_of(root))):
            values = _bytes_of(root)
            start = address_of(values)
            if start >= end:
                buffer = "stored" if is_stored[root] and values.any() else "scratch"
                offset = self._next_offset(buffer)
                shift = buffer, offset - start
                if buffer == "stored":
                    self._stored.append((offset, values.copy() if root in written else values))
            end = max(end, start + values.size)
            self._shifts[root], self.sizes[shift[0]] = shift, end + shift[1]

    def _next_offset(self, buffer: str) -> int:
        return self.sizes[buffer] + -self.sizes[buffer] % SPARE_BYTES + SPARE_BYTES

    def table(self, values: Array) -> str:
        """Stores the numbers, and gives the C++ for a std::vector of them."""
        data = values.tobytes()
        if data not in self._tables:
            offset = self._tables[data] = self._next_offset("stored")
            self._stored.append((offset, values.view(np.uint8)))
            self.sizes["stored"] = offset + len(data)
        return f"table<{element_type(values.dtype)}>(stored + {self._tables[data]}, {values.size})"

    def start(self, storage: Storage, memory: Memory | None = None) -> str:
        buffer, shift = self._shifts[storage.root]
        return f"{buffer} + {address_of((memory or storage.required_memory()).array) + shift}"

    def span(self, storage: Storage, memory: Memory) -> str:
        run, outer = memory.runs()
        steps = ", ".join(f"{{{count}, {stride}}}" for count, stride in outer)
        return f"{{{self.start(storage, memory)}, {run}{f', {{{steps}}}' * bool(outer)}}}"

    def stored(self) -> list[bytes | memoryview]:
        """The pieces of that buffer, in order."""
        pieces: list[bytes | memoryview] = []
        end = 0
        for offset, values in self._stored:
            pieces += [bytes(offset - end), values.data]
            end = offset + values.size
        return [*pieces, bytes(self.sizes["stored"] - end)]
