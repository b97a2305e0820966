"""The shapes that a pipeline keeps built, as many as fit a limit on their memory."""

from __future__ import annotations

from collections import Counter, OrderedDict
from collections.abc import Hashable, Iterator
from typing import Generic, Protocol, TypeVar

DEFAULT_LIMIT = 1 << 30


class Built(Protocol):
    def holdings(self) -> dict[int, int]:
        """The bytes of each thing that it keeps alive, by a number that stands for that thing."""


_B = TypeVar("_B", bound=Built)


class Cache(Generic[_B]):
    """What several shapes share is counted once. The limit is for what the latest one does not need."""

    def __init__(self, limit: int, most: int | None = None) -> None:
        self.limit, self._most = limit, most
        self._entries = OrderedDict[Hashable, _B]()  # the least recently used first
        self._counted: dict[Hashable, dict[int, int]] = {}
        self._used: set[Hashable] = set()  # since they were counted; a run may take more memory
        self._holders, self._sizes, self._total = Counter[int](), dict[int, int](), 0

    def __iter__(self) -> Iterator[_B]:
        return iter(list(self._entries.values()))

    def get(self, key: Hashable) -> _B | None:
        if (found := self._entries.get(key)) is not None:
            self._entries.move_to_end(key)
        return found

    def peek(self, key: Hashable) -> _B | None:
        """As get, but it does not count as a use."""
        return self._entries.get(key)

    def put(self, key: Hashable, built: _B) -> None:
        """Also for an entry that has come to hold something else."""
        self._entries[key] = built
        self._entries.move_to_end(key)
        self._used.add(key)
        self.trim()
        self._used.add(key)  # it has yet to run

    def size(self) -> int:
        """In bytes, with the latest shape."""
        for key in self._used:
            self._forget(key)
            self._counted[key] = holdings = self._entries[key].holdings()
            self._holders.update(holdings.keys())
            for thing, size in holdings.items():
                self._total += size - self._sizes.get(thing, 0)
            self._sizes.update(holdings)
        self._used.clear()
        return self._total

    def trim(self) -> None:
        self.size()
        needed = sum(self._counted[next(reversed(self._entries))].values()) if self._entries else 0
        most = self._most or len(self._entries)
        while len(self._entries) > 1 and (self._total - needed > self.limit or len(self._entries) > most):
            self._forget(self._entries.popitem(last=False)[0])

    def _forget(self, key: Hashable) -> None:
        for thing in self._counted.pop(key, ()):
            self._holders[thing] -= 1
            if not self._holders[thing]:
                del self._holders[thing]
                self._total -= self._sizes.pop(thing)
