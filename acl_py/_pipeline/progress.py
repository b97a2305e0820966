"""A progress bar on standard error."""

import sys
from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

_T = TypeVar("_T")
_WIDTH = 30


def show(title: str, done: int, total: int) -> None:
    """A terminal gets one line that grows. A log gets a line for each quarter."""
    is_terminal, parts = sys.stderr.isatty(), done * _WIDTH // total
    if parts != (done - 1) * _WIDTH // total if is_terminal else done * 4 // total != (done - 1) * 4 // total:
        line = f"{title} [{'#' * parts:{_WIDTH}}] {done}/{total}"
        print(line, end="\r" if is_terminal and done < total else "\n", file=sys.stderr, flush=True)


def shown(title: str, items: Iterable[_T]) -> Iterator[_T]:
    """An item is done when the next is asked for. With no total, each doubling gets a line."""
    total = len(items) if isinstance(items, Sized) else 0
    for done, item in enumerate(items, 1):
        yield item
        if total:
            show(title, done, total)
        elif done.bit_count() == 1:
            print(f"{title} {done}", file=sys.stderr, flush=True)
