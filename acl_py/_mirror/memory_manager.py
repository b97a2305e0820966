"""Memory managers. ACL's own shares the scratch memory of layers; a MemoryGroup shares that of users'
tensors.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator

from .. import _transport
from .._engine.memory import SPARE_BYTES, Block, Listener, Listeners, Memory
from .._transport import wire
from .._values.dimensions import as_integer
from .._values.info import expect
from ..errors import StateError, ValidationError
from .tensor import OwningTensor


class _Plain:
    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class Allocator(_Plain):
    """The CPU's allocator, for MemoryManagerOnDemand.populate."""


class ILifetimeManager(_Plain):
    """Decides which tensors share memory."""

    def __init__(self) -> None:
        self._open: set[OwningTensor] = set()

    def are_all_finalized(self) -> bool:
        """Whether every managed tensor has had its allocate()."""
        return not self._open


class BlobLifetimeManager(ILifetimeManager):
    """Pools are sets of separate allocations."""


class OffsetLifetimeManager(ILifetimeManager):
    """Pools are one allocation each."""


class PoolManager(_Plain):
    """Holds a manager's pools. Layers that run at the same time need one each, or else they take turns."""

    def __init__(self) -> None:
        self._count = 0

    def num_pools(self) -> int:
        return self._count


class MemoryManagerOnDemand:
    """Lets the layers that are given it share their scratch memory.

    populate is optional: a manager with no pool, or with one too small for a layer configured since, is
    populated before the next run.
    """

    def __init__(self, lifetime_manager: ILifetimeManager, pool_manager: PoolManager) -> None:
        self._lifetimes = expect(lifetime_manager, ILifetimeManager, "lifetime_manager")
        self._pools = expect(pool_manager, PoolManager, "pool_manager")
        self._lock = threading.RLock()
        self._handle: _transport.Handle | None = None
        self._populated = False
        self._users = Listeners()
        self._tensors: type[OwningTensor] | None = None  # the back end, known from the first user
        self._idle_blocks: list[Block] = []  # for memory groups

    @staticmethod
    def make_default() -> MemoryManagerOnDemand:
        return MemoryManagerOnDemand(BlobLifetimeManager(), PoolManager())

    def lifetime_manager(self) -> ILifetimeManager:
        return self._lifetimes

    def pool_manager(self) -> PoolManager:
        return self._pools

    def populate(self, allocator: Allocator, num_pools: int) -> None:
        expect(allocator, Allocator, "allocator")
        self._set_pools(_transport.current(), as_integer(num_pools, 1, 256, "num_pools"))

    def clear(self) -> None:
        """Frees the pools."""
        self._users.invalidate()
        self._set_pools(_transport.current(), 0)
        self._idle_blocks.clear()

    def _serve(self, layer: Listener | None, tensors: type[OwningTensor]) -> None:
        self._tensors = self._tensors or tensors
        if self._tensors._backend != tensors._backend:
            raise ValidationError(
                f"this memory manager serves {self._tensors._backend}; make another for {tensors._backend}"
            )
        if layer is not None:
            self._users.add(layer)

    def _set_pools(self, transport: _transport.Transport, count: int) -> None:
        with self._lock:
            self._pools._count, self._populated = count, False
            if self._handle is not None and self._handle.transport is transport and self._tensors is not None:
                code = wire.invoke(f"{self._tensors._backend}.populate", self._handle, count)
                transport.call(code, exclusive=True)
                self._populated = count > 0

    def _native(self, transport: _transport.Transport) -> _transport.Handle:
        with self._lock:
            if self._handle is None or self._handle.transport is not transport:
                # ACL cannot hand out parts of a GPU buffer.
                on_host = self._tensors is None or self._tensors._backend == "NE"
                by_offset = on_host and isinstance(self._lifetimes, OffsetLifetimeManager)
                self._handle = transport.call(wire.invoke("manager", by_offset))
                self._populated = False
            return self._handle

    @contextlib.contextmanager
    def _growing(self, transport: _transport.Transport) -> Iterator[None]:
        """Around a configure, which may need more than the pools have."""
        with self._lock:
            self._populated = False
            try:
                yield
            except (ValidationError, MemoryError):
                # It may have left lifetimes open. With no pools here, layers move to a new native manager.
                count = self._pools._count
                self._set_pools(transport, 0)
                self._pools._count, self._handle = count, None
                raise

    def _provide_pools(self, transport: _transport.Transport) -> None:
        with self._lock:
            if not self._populated:
                self._set_pools(transport, max(self._pools._count, 1))

    def __repr__(self) -> str:
        return f"<MemoryManagerOnDemand with {self._lifetimes!r} and {self._pools._count} pool(s)>"


class MemoryGroup:
    """Tensors that have memory only between acquire and release, and share it where their lifetimes allow.

    As in C++, a lifetime starts at manage(tensor), before the layer that writes it is configured, and ends at
    tensor.allocator().allocate(), after the last layer that reads it is. Run the layers in that same order.
    """

    def __init__(self, memory_manager: MemoryManagerOnDemand | None = None) -> None:
        self._manager = memory_manager and expect(memory_manager, MemoryManagerOnDemand, "memory_manager")
        self._slots: dict[OwningTensor, int] = {}  # tensors with the same slot share memory
        self._free_slots: list[int] = []
        self._block: Block | None = None

    def manage(self, obj: OwningTensor) -> None:
        """Without a memory manager this does nothing, as in C++."""
        tensor = expect(obj, OwningTensor, "the argument of manage")
        if self._manager is None:
            return
        if tensor._memory is not None or tensor._group is not None or self._block is not None:
            raise StateError(
                f"manage takes a tensor with no memory and no group, outside the group's scope: {tensor!r}"
            )
        self._manager._serve(None, type(tensor))
        self._slots[tensor] = self._free_slots.pop() if self._free_slots else len(set(self._slots.values()))
        self._manager._lifetimes._open.add(tensor)
        tensor._group = self

    def _end_lifetime(self, tensor: OwningTensor) -> None:
        if self._manager is not None and tensor in self._manager._lifetimes._open:
            self._manager._lifetimes._open.remove(tensor)
            self._free_slots.append(self._slots[tensor])

    def acquire(self) -> None:
        if self._manager is None:
            return
        if self._block is not None:
            raise StateError("this MemoryGroup is acquired already; release it first")
        sizes = dict.fromkeys(self._slots.values(), 0)
        for tensor, slot in self._slots.items():
            size = tensor.allocator()._initialised()._spec.size
            sizes[slot] = max(sizes[slot], size + SPARE_BYTES + -size % SPARE_BYTES)
        offsets, total = {}, 0
        for slot, size in sizes.items():
            offsets[slot], total = total, total + size
        with self._manager._lock:
            idle = self._manager._idle_blocks
            block = idle.pop() if idle else None
        if block is None or block.bytes.size < total:
            block = (self._manager._tensors or OwningTensor)._new_block(total)
        self._block = block
        for tensor, slot in self._slots.items():
            tensor._set_memory(Memory.allocate(tensor._spec, self._block, offsets[slot]))

    def release(self) -> None:
        block, self._block = self._block, None
        if self._manager is not None and block is not None:
            for tensor in self._slots:
                tensor._set_memory(None)
            if not block.open_views:  # an array that is kept past the scope keeps its values
                self._manager._idle_blocks.append(block)

    def __repr__(self) -> str:
        return f"<MemoryGroup of {len(self._slots)} tensor(s) in {len(set(self._slots.values()))} slot(s)>"


class MemoryGroupResourceScope:
    """`with MemoryGroupResourceScope(group):` gives the group's tensors their memory for the block."""

    def __init__(self, memory_group: MemoryGroup) -> None:
        self._group = expect(memory_group, MemoryGroup, "memory_group")

    def __enter__(self) -> MemoryGroup:
        self._group.acquire()
        return self._group

    def __exit__(self, *exception: object) -> None:
        self._group.release()
