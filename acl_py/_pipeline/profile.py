"""A pipeline's layers and their times: as text, as HTML and as a Chrome trace."""

from __future__ import annotations

import html
import json
import os
import statistics
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from .._engine.records import KernelTime, Record, median_kernels
from .._files import refuse_inputs
from .._mirror.explanation import Shapes
from .._transport import launch
from . import summary
from .listing import COLUMNS, Row, table


class LayerTime(NamedTuple):
    layer: str
    method: str
    inputs: Shapes  # in NumPy's order, as the layer sees them
    outputs: Shapes
    op: str
    seconds: float
    share: float
    details: str
    faults: tuple[str, ...]
    kernels: tuple[KernelTime, ...]


class Profile:
    """`layers` has a LayerTime for each layer. Print it, show it in a notebook, or call save_trace."""

    def __init__(self, name: str, rows: list[Row], runs: list[list[Record]], files: Sequence[str]) -> None:
        self._model_files = files
        medians = [
            statistics.median(sum(run[at].seconds for at in row.steps) for run in runs) for row in rows
        ]
        self.seconds = sum(medians)
        self.emulated = launch.is_emulated()
        self.layers = [
            LayerTime(
                *row[:5],
                seconds,
                seconds / (self.seconds or 1),
                row.details,
                row.faults,
                median_kernels([run[row.steps.start : row.steps.stop] for run in runs]),
            )
            for row, seconds in zip(rows, medians, strict=True)
        ]
        self._listed = rows
        note = ", emulated: these are not a board's times" if self.emulated else ""
        self._heading = f"{name}: {self.seconds * 1e3:.3f} ms in {len(self.layers)} layer(s){note}"

    def _rows(self) -> Iterator[tuple[list[str], float]]:
        """The cells of each layer and then of its kernels, with the layer's time as a part of the longest."""
        longest = max((layer.seconds for layer in self.layers), default=0) or 1
        for row, one in zip(self._listed, self.layers, strict=True):
            cells = row.cells()
            yield [*cells, *summary.time_cells(one.seconds, self.seconds)], one.seconds / longest
            for name, seconds in one.kernels:
                yield [f"  {name}", *[""] * (len(cells) - 1), f"{seconds * 1e3:9.3f}", ""], 0

    def __repr__(self) -> str:
        return summary.of_profile(self._heading, self._listed, [layer.seconds for layer in self.layers])

    def table(self) -> str:
        """Every layer in its order, with its kernels and its faults."""
        rows = [[*cells, summary.bar(length)] for cells, length in self._rows()]
        return f"{self._heading}\n{table([*COLUMNS, *summary.TIME_COLUMNS, ''], rows)}"

    def _repr_html_(self) -> str:
        lines = ["".join(f"<th>{name}</th>" for name in (*COLUMNS, "ms", "share", ""))]
        for cells, length in self._rows():
            bar = f'<div style="width:{length * 10:.2f}em;height:1em;background:#4a90d9"></div>'
            lines.append("".join(f"<td>{cell}</td>" for cell in (*map(html.escape, cells), bar)))
        rows = "\n".join(f"<tr>{line}</tr>" for line in lines)
        return f"<table><caption>{html.escape(self._heading)}</caption>\n{rows}</table>"

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes a file for Perfetto or chrome://tracing."""
        refuse_inputs(path, self._model_files)
        place = {"pid": 0, "tid": 0}
        events: list[Any] = [{"ph": "M", "name": "process_name", "args": {"name": self._heading}, **place}]
        start = 0.0
        for one in self.layers:
            length = one.seconds * 1e6
            events.append(
                {"ph": "X", "name": one.layer, "ts": start, "dur": length, "args": one._asdict(), **place}
            )
            start += length
        with open(path, "w", encoding="utf-8") as file:
            json.dump({"traceEvents": events, "otherData": {"emulated": self.emulated}}, file)
