"""A pipeline's layers in a few lines that fit the terminal."""

from __future__ import annotations

import shutil
import textwrap
from collections import defaultdict
from collections.abc import Sequence

from .._mirror.explanation import shapes_text
from .listing import Row, table

_SLOWEST, _MOST_NOTES, _BAR_WIDTH = 10, 10, 20
_LEAST_ROOM = 20  # for an op's name
TIME_COLUMNS = ("ms".rjust(9), " share")


def _kind(row: Row) -> str:
    return f"{row.layer} ({row.method})" if row.method else row.layer


def _fitted(heading: str, tables: Sequence[str], hint: str) -> str:
    width = shutil.get_terminal_size().columns
    lines = [line[:width] for text in tables for line in text.splitlines()]
    return "\n".join([*textwrap.wrap(heading, width), *lines, *textwrap.wrap(hint, width)])


def _end_of(text: str, room: int) -> str:
    """The names of a model's nodes differ towards their ends."""
    return text if len(text) <= room else f"...{text[3 - room :]}"


def time_cells(seconds: float, total: float) -> list[str]:
    return [f"{seconds * 1e3:9.3f}", f"{seconds / (total or 1):6.1%}"]


def bar(part: float) -> str:
    return "#" * round(part * _BAR_WIDTH)


def of_profile(heading: str, rows: Sequence[Row], seconds: Sequence[float]) -> str:
    """The totals of each kind of layer, and the slowest layers."""
    total, by_kind = sum(seconds), defaultdict[str, list[float]](list)
    slowest = sorted(zip(rows, seconds, strict=True), key=lambda pair: -pair[1])
    for row, time in slowest:
        by_kind[_kind(row)].append(time)
    longest = max(map(sum, by_kind.values()), default=0) or 1
    kinds = [
        [*time_cells(sum(times), total), f"{len(times):5}", kind, bar(sum(times) / longest)]
        for kind, times in sorted(by_kind.items(), key=lambda pair: -sum(pair[1]))
    ]
    header = [*TIME_COLUMNS, "slowest", "outputs", "op"]
    layers = [
        [*time_cells(time, total), row.layer, shapes_text(row.outputs)] for row, time in slowest[:_SLOWEST]
    ]
    taken = table(header, [[*cells, "op"] for cells in layers]).index("op\n") if layers else 0
    room = max(shutil.get_terminal_size().columns - taken, _LEAST_ROOM)
    for cells, (row, _) in zip(layers, slowest, strict=False):
        cells.append(_end_of(row.op, room))
    tables = table([*TIME_COLUMNS, "count", "kind", ""], kinds), table(header, layers)
    return _fitted(heading, tables, "table(), or --full-profile, has every layer, kernel and fault.")


def of_layers(heading: str, rows: Sequence[Row], notes: Sequence[str]) -> str:
    """How many there are of each kind, by the type of their results."""
    types = defaultdict[str, list[str]](list)
    for row in rows:
        types[_kind(row)].append(row.details.partition(",")[0])
    kinds = [
        [f"{len(names):5}", kind, ", ".join(f"{names.count(name)} {name}" for name in sorted(set(names)))]
        for kind, names in sorted(types.items(), key=lambda pair: -len(pair[1]))
    ]
    if len(notes) > _MOST_NOTES:
        notes = [*notes[: _MOST_NOTES - 1], f"... and {len(notes) - _MOST_NOTES + 1} more"]
    hint = f"table() has each of the {len(rows)} layers, with its op and its faults."
    return _fitted(heading, [table(["count", "kind", "results"], kinds), *notes], hint)
