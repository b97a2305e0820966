"""A progress bar on standard error."""

import sys
from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

_T = TypeVar("_T")
_WIDTH = 30


def _print(line: str, is_last: bool) -> None:
    """On one line, which only a terminal gets."""
    if sys.stderr.isatty():
        print(line, end="\n" if is_last else "\r", file=sys.stderr, flush=True)


def report(line: str) -> None:
    _print(line, is_last=True)


def show(title: str, done: int, total: int) -> None:
    if (parts := done * _WIDTH // total) != (done - 1) * _WIDTH // total:
        _print(f"{title} [{'#' * parts:{_WIDTH}}] {done}/{total}", done == total)


def shown(title: str, items: Iterable[_T]) -> Iterator[_T]:
    """An item is done when the next is asked for."""
    total, done = len(items) if isinstance(items, Sized) else 0, 0
    for done, item in enumerate(items, 1):
        yield item
        if total:
            show(title, done, total)
        else:
            _print(f"{title} {done}", False)
    if done and not total:
        _print(f"{title} {done}", True)
