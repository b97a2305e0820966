"""A progress bar on standard error."""

import sys

_WIDTH = 30


def show(title: str, done: int, total: int) -> None:
    """A terminal gets one line that grows. A log gets a line for each quarter."""
    is_terminal, parts = sys.stderr.isatty(), done * _WIDTH // total
    if parts != (done - 1) * _WIDTH // total if is_terminal else done * 4 // total != (done - 1) * 4 // total:
        line = f"{title} [{'#' * parts:{_WIDTH}}] {done}/{total}"
        print(line, end="\r" if is_terminal and done < total else "\n", file=sys.stderr, flush=True)
