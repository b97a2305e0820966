"""Tensor memory that a worker can map. Small tensors share a mapping, as a process may have only 65,530."""

from __future__ import annotations

import weakref
from collections import defaultdict

from .memory_file import FILE, Mapping

_SLAB = 1 << 20  # a mapping that is cut into slots of one size, a power of two
_LARGEST_SLOT = _SLAB // 4
_Slot = tuple["weakref.ref[Mapping]", int]  # with its offset there. A slab goes when its last tensor does
_free: defaultdict[int, list[_Slot]] = defaultdict(list)
_newest: dict[int, Mapping] = {}  # kept, or making and dropping one tensor would map a slab each time


def _take(size: int) -> tuple[Mapping, int]:
    with FILE.lock:
        free = _free[size]
        while True:
            if not free:
                _newest[size] = Mapping(_SLAB)
                slab = weakref.ref(_newest[size])
                free += [(slab, start) for start in reversed(range(0, _SLAB, size))]
            slab, start = free.pop()
            if (mapping := slab()) is not None:
                return mapping, start


def _give_back(slot: _Slot, size: int) -> None:
    if (mapping := slot[0]()) is not None:
        FILE.clear(mapping.offset + slot[1], size)
        _free[size].append(slot)


class Segment:
    """Zeroed bytes. NumPy takes it as an array."""

    def __init__(self, size: int) -> None:
        if size > _LARGEST_SLOT:
            self.mapping, start, room = Mapping(size), 0, size
        else:
            room = 1 << (size - 1).bit_length()
            self.mapping, start = _take(room)
            weakref.finalize(self, _give_back, (weakref.ref(self.mapping), start), room).atexit = False
        FILE.clear(self.mapping.offset + start, room)  # in raw mode ACL may have written past a neighbour
        self.__array_interface__ = {
            "data": (self.mapping.address + start, False),
            "shape": (size,),
            "typestr": "|u1",
            "version": 3,
        }
