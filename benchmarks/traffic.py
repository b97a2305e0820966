"""What count.cpp counts, and the time that a board might take for it."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

# As in count.cpp: the instructions in a slice, and the slices that it has room for.
SLICE, SLICES = 1 << 17, 1 << 18


class Board(NamedTuple):
    instructions_per_second: float  # of each core
    bytes_per_second: float  # which the cores share

    def seconds(self, instructions: float, missed: Any, cores: int) -> float:
        """An estimate. Each slice of a run waits for its instructions or its bytes, whichever is slower."""
        computing = instructions / len(missed) / self.instructions_per_second / cores
        return float(np.maximum(computing, np.asarray(missed) / self.bytes_per_second).sum())

    def __str__(self) -> str:
        return (
            f"{self.instructions_per_second / 1e9:g} billion instructions a second on each core, "
            f"and {self.bytes_per_second / 1e9:g} GB/s"
        )


class Counter:
    """The file that the emulator counts in."""

    def __init__(self, path: str | Path) -> None:
        self._words = np.memmap(path, np.uint64)

    @staticmethod
    def create(path: Path) -> None:
        path.write_bytes(bytes(8 * (2 + SLICES)))

    def instructions(self) -> int:
        return int(self._words[0])

    def start_cache(self) -> None:
        self._words[1] = 1

    def measure(self, run: Callable[[], Any]) -> tuple[int, Any]:
        """Its instructions, and the bytes that missed the cache in each slice of them."""
        start = self.instructions()
        run()
        end = self.instructions()
        if end // SLICE >= SLICES:
            raise SystemExit(f"misses are counted in the first {SLICE * SLICES:,} instructions alone")
        return end - start, np.array(self._words[2:][start // SLICE : end // SLICE + 1])
