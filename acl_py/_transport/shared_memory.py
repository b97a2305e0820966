"""Tensor memory that a worker can map: parts of one sparse memfd, which outlives any worker."""

from __future__ import annotations

import functools
import mmap
import os
import weakref
from collections.abc import Callable
from typing import Any

from .._generated.ffi import ffi
from . import fork, wire
from .base import Handle, Transport

_MAP_FIXED, _MADV_COLLAPSE = 0x10, 25
_HUGE_PAGE = 2 << 20
_libc: Any = ffi.dlopen(None)  # Python's mmap holds a file descriptor for each mapping
_lock = fork.Lock()
_segments: weakref.WeakSet[Segment] = weakref.WeakSet()
_end = 0  # offsets are never used twice, so a worker that unmaps late cannot see another tensor


@functools.cache
def file() -> int:
    return os.memfd_create("acl_py")


def _write(descriptor: int, contents: memoryview, offset: int) -> None:
    while contents:
        count = os.pwrite(descriptor, contents, offset)
        contents, offset = contents[count:], offset + count


class Segment:
    """Zeroed pages. NumPy takes it as an array of bytes."""

    def __init__(self, size: int) -> None:
        global _end
        self.size = size + -size % mmap.PAGESIZE
        self._mapped: tuple[Handle, int] | None = None
        with _lock:
            self.offset = _end
            is_large = self.size > _HUGE_PAGE
            _end += self.size + _HUGE_PAGE * is_large
            os.ftruncate(file(), _end)
            pointer = self._map(ffi.NULL, 0)
            self.address = int(ffi.cast("uintptr_t", pointer))
            if is_large:  # a huge page needs its address and its offset aligned alike
                self.offset += (self.address - self.offset) % _HUGE_PAGE
                self._map(pointer, _MAP_FIXED)
            # Kept here, as module globals may be gone when the finalizer runs at exit.
            self._free = (pointer, _libc.madvise, mmap.MADV_REMOVE, _libc.munmap)
            _segments.add(self)
        self.__array_interface__ = {
            "data": (self.address, False),
            "shape": (size,),
            "typestr": "|u1",
            "version": 3,
        }

    def _map(self, at: Any, flags: int) -> Any:
        access = mmap.PROT_READ | mmap.PROT_WRITE
        pointer = _libc.mmap64(at, self.size, access, mmap.MAP_SHARED | flags, file(), self.offset)
        if int(ffi.cast("intptr_t", pointer)) == -1:
            raise MemoryError(
                f"cannot map {self.size} bytes for a tensor: {os.strerror(ffi.errno)}. "
                "With the worker, each tensor counts towards the limit vm.max_map_count"
            )
        return pointer

    def fill(self, address: int, contents: memoryview) -> None:
        """Writes to pages that have not been used yet. A fault for each would take six times the
        copy's time.
        """
        while contents:
            size, offset = _HUGE_PAGE - address % _HUGE_PAGE, self.offset + address - self.address
            if size == _HUGE_PAGE <= len(contents):
                # Only a hint, which Linux 6.1 and later take for a range that holds at least one page.
                _write(file(), contents[:1], offset)
                _libc.madvise(ffi.cast("void *", address), size, _MADV_COLLAPSE)
            _write(file(), contents[:size], offset)
            contents, address = contents[size:], address + size

    def address_in(self, worker: Transport) -> int:
        with _lock:
            if self._mapped is None or self._mapped[0].transport is not worker:
                mapping, address = worker.call(wire.invoke("map", worker.memory_file, self.offset, self.size))
                self._mapped = (mapping, address)
            return self._mapped[1]

    def __del__(self) -> None:
        if hasattr(self, "_free"):
            pointer, advise, remove, unmap = self._free
            advise(pointer, self.size, remove)
            unmap(pointer, self.size)


def _copy_for_child() -> Callable[[bool], None]:
    """A forked child must get its own tensors, as it does in process, so they are copied before the fork."""
    _lock.__enter__()
    copy, segments = os.memfd_create("acl_py"), list(_segments)
    os.ftruncate(copy, _end)
    for segment in segments:
        _write(copy, memoryview(ffi.buffer(segment._free[0], segment.size)), segment.offset)

    def finish(in_child: bool) -> None:
        if in_child:
            os.dup2(copy, file(), inheritable=False)
            for segment in segments:
                segment._map(segment._free[0], _MAP_FIXED)
        else:
            _lock.__exit__()
        os.close(copy)

    return finish


fork.preparations.append(_copy_for_child)
