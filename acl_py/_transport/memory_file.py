"""The sparse memfd that holds the tensors of a worker, and outlives it. A forked child gets a copy."""

from __future__ import annotations

import contextlib
import errno
import mmap
import os
import sys
import threading
import weakref
from typing import Any, NamedTuple

from .._generated.ffi import ffi
from ..errors import AclError
from . import fork, wire
from .base import Handle, Transport

HUGE_PAGE = 2 << 20
_MAP_FIXED, _MADV_COLLAPSE, _MFD_CLOEXEC, _PUNCH_HOLE = 0x10, 25, 1, 3
_libc: Any = ffi.dlopen(None)  # Python's mmap holds a file descriptor for each mapping


class _Extent(NamedTuple):
    end: int  # of the part of the file that it takes
    address: int
    offset: int
    size: int


def _new_file() -> int:
    # A Python that was built for an old glibc, such as conda-forge's, has no os.memfd_create.
    descriptor: int = _libc.memfd_create(b"acl_py", _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ffi.errno, os.strerror(ffi.errno))
    return descriptor


class _File:
    """Each change is one assignment, so a finalizer, Ctrl-C or a fork at any moment leaves it whole."""

    def __init__(self) -> None:
        self.lock = fork.Lock()
        self.extents: dict[int, _Extent] = {}  # by their starts
        self._descriptor = _new_file()
        self._owner = os.getpid()
        self._spares: list[int] = []  # for a fork that finds no descriptor free
        self._copies: dict[int, int | OSError] = {}  # by the thread that is forking
        self._failure: str | None = None
        self.keep_a_spare()
        fork.register(before=self._copy, after_in_parent=self._drop_copy, after_in_child=self._take_copy)

    def descriptor(self) -> int:
        if self._owner != os.getpid():
            raise AclError(self._failure)
        return self._descriptor

    def keep_a_spare(self) -> None:
        if not self._spares:
            with contextlib.suppress(OSError):
                self._spares.append(_new_file())

    def room_for(self, size: int) -> int:
        """The start of the first gap of this size. The file grows if need be."""
        at = 0
        for start, extent in sorted(self.extents.copy().items()):
            if start - at >= size:
                break
            at = extent.end
        if at + size > os.fstat(self.descriptor()).st_size:
            try:
                os.ftruncate(self._descriptor, at + size)
            except OSError as error:
                raise MemoryError(
                    f"no room for {size} more bytes of tensors: {error.strerror}. "
                    "With the worker, the live tensors together count towards `ulimit -f`"
                ) from None
        return at

    def map(self, at: int, offset: int, size: int, flags: int = mmap.MAP_SHARED) -> int:
        access, flags = mmap.PROT_READ | mmap.PROT_WRITE, flags | _MAP_FIXED * bool(at)
        pointer = _libc.mmap64(ffi.cast("void *", at), size, access, flags, self._descriptor, offset)
        if int(ffi.cast("intptr_t", pointer)) == -1:
            raise MemoryError(f"cannot map {size} bytes for a tensor: {os.strerror(ffi.errno)}")
        return int(ffi.cast("uintptr_t", pointer))

    def clear(self, offset: int, size: int) -> None:
        """Zeroes the bytes, and frees the whole pages among them."""
        if self._owner == os.getpid() and _libc.fallocate64(self._descriptor, _PUNCH_HOLE, offset, size):
            for at in range(offset, offset + size, HUGE_PAGE):  # a sandbox that punches no holes
                self.write(memoryview(bytes(min(HUGE_PAGE, offset + size - at))), at)

    def write(self, contents: memoryview, offset: int) -> None:
        while contents:
            count = os.pwrite(self.descriptor(), contents, offset)
            contents, offset = contents[count:], offset + count

    def unmap(self, start: int) -> None:
        self.clear(start, self.extents[start].end - start)
        extent = self.extents.pop(start)
        _libc.munmap(ffi.cast("void *", extent.address), extent.size)

    def _copy(self) -> None:
        """A child must get its own tensors, as it does in process. Pages that were never used stay holes."""
        if threading.get_ident() in self._copies:
            return
        try:
            self.keep_a_spare()
            copy = self._spares.pop()
        except IndexError:
            self._copies[threading.get_ident()] = OSError(errno.EMFILE, os.strerror(errno.EMFILE))
            return
        try:
            _copy_data(self._descriptor, copy)
        except BaseException as error:
            os.ftruncate(copy, 0)
            self._spares.append(copy)
            if not isinstance(error, OSError):
                raise
            self._copies[threading.get_ident()] = error
        else:
            self._copies[threading.get_ident()] = copy

    def _drop_copy(self) -> None:
        if isinstance(copy := self._copies.pop(threading.get_ident(), None), int):
            os.close(copy)
        self.keep_a_spare()

    def _take_copy(self) -> None:
        copy = self._copies.get(threading.get_ident())
        if self._owner != os.getpid():
            extents = self.extents.copy()
            if isinstance(copy, int) and self._failure is None:
                os.ftruncate(copy, os.fstat(self._descriptor).st_size)
                os.dup2(copy, self._descriptor, inheritable=False)
                flags = mmap.MAP_SHARED
            else:  # the parent's tensors are at least safe from this process
                if self._failure is None:
                    reason = copy or "a signal handler raised an exception"
                    self._failure = f"this process was forked without a copy of the tensors: {reason}"
                    print(f"acl_py: {self._failure}. Do not use them here", file=sys.stderr)
                flags = mmap.MAP_PRIVATE
            for start, extent in extents.items():
                if start in self.extents:
                    self.map(extent.address, extent.offset, extent.size, flags)
            if self._failure is None:
                self._owner = os.getpid()
        # The parent has these too.
        inherited, self._spares, self._copies = [*self._spares, *self._copies.values()], [], {}
        for descriptor in inherited:
            if isinstance(descriptor, int):
                os.close(descriptor)


def _copy_data(source: int, target: int) -> None:
    at = 0
    while True:
        try:
            at = os.lseek(source, at, os.SEEK_DATA)
        except OSError as error:
            if error.errno == errno.ENXIO:  # there is no more
                return
            raise
        size = os.lseek(source, at, os.SEEK_HOLE) - at
        os.lseek(target, at, os.SEEK_SET)
        at += os.sendfile(target, source, at, min(size, 1 << 30)) or mmap.PAGESIZE


FILE = _File()


class Mapping:
    """Zeroed pages of the file, here and in the worker."""

    def __init__(self, size: int) -> None:
        self.size = size = size + -size % mmap.PAGESIZE
        self._in_worker: tuple[Handle, int] | None = None
        slack = HUGE_PAGE * (size > HUGE_PAGE)
        with FILE.lock:
            self.offset = start = FILE.room_for(size + slack)
            self.address = FILE.map(0, start, size)
            if slack:  # a huge page needs its address and its offset aligned alike
                self.offset += (self.address - start) % HUGE_PAGE
                FILE.map(self.address, self.offset, size)
            FILE.extents[start] = _Extent(start + size + slack, self.address, self.offset, size)
            weakref.finalize(self, FILE.unmap, start).atexit = False

    def fill(self, address: int, contents: memoryview) -> None:
        """Writes to pages that have not been used yet. A fault for each would take six times as long."""
        while contents:
            size, offset = HUGE_PAGE - address % HUGE_PAGE, self.offset + address - self.address
            if size == HUGE_PAGE <= len(contents):
                # Only a hint, which Linux 6.1 and later take for a range that holds at least one page.
                FILE.write(contents[:1], offset)
                _libc.madvise(ffi.cast("void *", address), size, _MADV_COLLAPSE)
            FILE.write(contents[:size], offset)
            contents, address = contents[size:], address + size

    def translate(self, address: int, worker: Transport) -> int:
        """Where the worker sees what is at `address` here."""
        with FILE.lock:
            if self._in_worker is None or self._in_worker[0].transport is not worker:
                handle, start = worker.call(wire.invoke("map", worker.memory_file, self.offset, self.size))
                self._in_worker = (handle, start)
            return address - self.address + self._in_worker[1]
