"""Memory managers. ACL's own shares the scratch memory of layers; a MemoryGroup shares that of users'
tensors.
"""

from __future__ import annotations

from .. import _transport
from .._engine.devices import HOST
from .._engine.lifetimes import Lifetimes
from .._engine.memory import Block
from .._engine.scratch import Scratch
from .._engine.storage import RootStorage
from .._transport import fork
from .._values.dimensions import as_integer
from .._values.info import checked_type
from .._values.public import Uncopyable
from ..errors import StateError
from .tensor import OwningTensor, storage_of


class _Plain:
    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class Allocator(_Plain):
    """The CPU's allocator, for MemoryManagerOnDemand.populate."""


class ILifetimeManager(_Plain, Uncopyable):
    """Decides which tensors share memory."""

    def __init__(self) -> None:
        self._open: set[RootStorage] = set()

    def are_all_finalized(self) -> bool:
        """Whether every managed tensor has had its allocate()."""
        return not self._open


class BlobLifetimeManager(ILifetimeManager):
    """Pools are sets of separate allocations."""


class OffsetLifetimeManager(ILifetimeManager):
    """Pools are one allocation each."""


class PoolManager(_Plain, Uncopyable):
    """Holds a manager's pools. Layers that run at the same time need one each, or else they take turns."""

    def __init__(self) -> None:
        self._scratch = Scratch()  # until a manager takes this on

    def num_pools(self) -> int:
        return self._scratch.pools


class MemoryManagerOnDemand(Uncopyable):
    """Lets the layers that are given it share their scratch memory.

    populate is optional: a manager with no pool, or with one too small for a layer configured since, is
    populated before the next run.
    """

    def __init__(self, lifetime_manager: ILifetimeManager, pool_manager: PoolManager) -> None:
        self._lifetimes = checked_type(lifetime_manager, ILifetimeManager, "lifetime_manager")
        self._pools = checked_type(pool_manager, PoolManager, "pool_manager")
        self._scratch = pool_manager._scratch = Scratch(isinstance(lifetime_manager, OffsetLifetimeManager))
        self._lock = fork.Lock()
        self._idle_blocks: list[list[Block]] = []  # those that memory groups have given back

    @staticmethod
    def make_default() -> MemoryManagerOnDemand:
        return MemoryManagerOnDemand(BlobLifetimeManager(), PoolManager())

    def lifetime_manager(self) -> ILifetimeManager:
        return self._lifetimes

    def pool_manager(self) -> PoolManager:
        return self._pools

    def populate(self, allocator: Allocator, num_pools: int) -> None:
        checked_type(allocator, Allocator, "allocator")
        self._scratch.set_pools(_transport.current(), as_integer(num_pools, 1, 256, "num_pools"))

    def clear(self) -> None:
        """Frees the pools."""
        self._scratch.users.invalidate()
        self._scratch.set_pools(_transport.current(), 0)
        self._idle_blocks.clear()

    def __repr__(self) -> str:
        return f"<MemoryManagerOnDemand with {self._lifetimes!r} and {self._scratch.pools} pool(s)>"


def scratch_of(manager: MemoryManagerOnDemand) -> Scratch:
    return manager._scratch


class _Members:
    """The tensors of one group."""

    def __init__(self, still_open: set[RootStorage]) -> None:
        self.storages: list[RootStorage] = []
        self.lifetimes = Lifetimes()
        self._open = still_open

    def add(self, storage: RootStorage) -> None:
        self.storages.append(storage)
        self.lifetimes.begin(storage)
        self._open.add(storage)
        storage.lender = self

    def end_lifetime(self, storage: RootStorage) -> None:
        if storage in self._open:
            self._open.remove(storage)
            self.lifetimes.end(storage)


class MemoryGroup(Uncopyable):
    """Tensors that have memory only between acquire and release, and share it where their lifetimes allow.

    As in C++, a lifetime starts at manage(tensor), before the layer that writes it is configured, and ends at
    tensor.allocator().allocate(), after the last layer that reads it is. Run the layers in that same order.
    """

    def __init__(self, memory_manager: MemoryManagerOnDemand | None = None) -> None:
        self._manager = memory_manager and checked_type(
            memory_manager, MemoryManagerOnDemand, "memory_manager"
        )
        self._members = _Members(self._manager._lifetimes._open if self._manager else set())
        self._blocks: list[Block] | None = None

    def manage(self, obj: OwningTensor) -> None:
        """Without a memory manager this does nothing, as in C++."""
        storage = storage_of(checked_type(obj, OwningTensor, "the argument of manage")).root
        if self._manager is None:
            return
        if storage.memory is not None or storage.lender is not None or self._blocks is not None:
            raise StateError(
                f"manage takes a tensor with no memory and no group, outside the group's scope: {obj!r}"
            )
        self._manager._scratch.serve(storage.device)
        self._members.add(storage)

    def acquire(self) -> None:
        if self._manager is None:
            return
        if self._blocks is not None:
            raise StateError("this MemoryGroup is acquired already; release it first")
        device, blocks = self._manager._scratch.device or HOST, list[Block]()
        with self._manager._lock:
            idle = self._manager._idle_blocks.pop() if self._manager._idle_blocks else []

        def new_block(size: int) -> Block:
            old = idle.pop(0) if idle else None
            blocks.append(old if old is not None and old.bytes.size >= size else device.new_block(size))
            return blocks[-1]

        self._members.lifetimes.give_memory(device, new_block)
        self._blocks = blocks

    def release(self) -> None:
        blocks, self._blocks = self._blocks, None
        if self._manager is not None and blocks is not None:
            for storage in self._members.storages:
                storage.set_memory(None)
            # An array that is kept past the scope keeps its values.
            self._manager._idle_blocks.append([block for block in blocks if not block.open_views])

    def __repr__(self) -> str:
        return f"<MemoryGroup of {len(self._members.storages)} tensor(s)>"


class MemoryGroupResourceScope(Uncopyable):
    """`with MemoryGroupResourceScope(group):` gives the group's tensors their memory for the block."""

    def __init__(self, memory_group: MemoryGroup) -> None:
        self._group = checked_type(memory_group, MemoryGroup, "memory_group")

    def __enter__(self) -> MemoryGroup:
        self._group.acquire()
        return self._group

    def __exit__(self, *exception: object) -> None:
        self._group.release()
