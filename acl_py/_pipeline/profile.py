"""A pipeline's layers and their times: as text, as HTML and as a Chrome trace."""

from __future__ import annotations

import html
import json
import os
import statistics
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, cast

from .._engine.plan import WRITE, Plan, Step
from .._mirror.explanation import Shapes, explain_step
from .._rules.families import family_of
from .._transport import launch
from .._values.option import call_function, map_tensors

COLUMNS = ("layer", "method", "inputs", "outputs", "op")
METHODS = {
    "GEMMConvolutionLayer": "GEMM",
    "GEMMConv2d": "indirect GEMM",
    "DirectConvolutionLayer": "direct",
    "WinogradConvolutionLayer": "Winograd",
}
_HEURISTIC = dict(zip(("GEMM", "GEMM_CONV2D", "DIRECT", "WINOGRAD"), METHODS.values(), strict=True))
_BAR_WIDTH = 20


class LayerTime(NamedTuple):
    layer: str
    method: str
    inputs: Shapes  # in NumPy's order, as the layer sees them
    outputs: Shapes
    op: str
    seconds: float
    share: float


def method_of(step: Step) -> str:
    family = family_of(step.native.name)
    if step.bounds:
        return ""
    if family != "ConvolutionLayer":
        return METHODS.get(family, "")
    query = step.native.methods.get("get_convolution_method")
    if query is None or step.native.backend != "NE":
        return "ACL's choice"
    source, weights, _, *rest = map_tensors(step.arguments[:9], "", lambda operand, _: operand.info)
    name: str = call_function(query, source, weights, *rest).name
    return _HEURISTIC.get(name, name)


def columns_of(step: Step, tuned: Collection[Any]) -> tuple[str, str, Shapes, Shapes, str]:
    shown, method = explain_step(step), method_of(step)
    if method and any(use.operand.storage.root in tuned for use in step.uses if use.flags & WRITE):
        method += ", tuned"
    return (
        shown.layer,
        method,
        shown.inputs,
        shown.outputs,
        step.title + f" [{', '.join(step.faults)}]" * bool(step.faults),
    )


def _text(cell: str | Shapes) -> str:
    if isinstance(cell, str):
        return cell
    return " ".join(["x".join(map(str, shape)) for shape in cell[:2]] + ["..."] * (len(cell) > 3))


def table(header: Sequence[str], rows: Sequence[Sequence[str | Shapes]]) -> str:
    lines = [header, *([_text(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


class Profile:
    """`layers` has a LayerTime for each layer. Print it, show it in a notebook, or call save_trace."""

    def __init__(self, name: str, plan: Plan, timings: list[list[float]], tuned: Collection[Any]) -> None:
        medians = [statistics.median(column) for column in zip(*timings, strict=True)]
        self.seconds = sum(medians)
        self.emulated = launch.is_emulated()
        self.layers = [
            LayerTime(*columns_of(step, tuned), seconds, seconds / (self.seconds or 1))
            for step, seconds in zip(plan.steps, medians, strict=True)
        ]
        note = ", emulated: these are not a board's times" if self.emulated else ""
        self._heading = f"{name}: {self.seconds * 1e3:.3f} ms in {len(self.layers)} layer(s){note}"

    def _rows(self) -> list[tuple[list[str], float]]:
        """Each layer's cells, and its time as a part of the longest."""
        longest = max((layer.seconds for layer in self.layers), default=0) or 1
        return [
            (
                [*map(_text, cast(Any, one[:5])), f"{one.seconds * 1e3:9.3f}", f"{one.share:6.1%}"],
                one.seconds / longest,
            )
            for one in self.layers
        ]

    def __repr__(self) -> str:
        rows = [[*cells, "#" * round(length * _BAR_WIDTH)] for cells, length in self._rows()]
        return f"{self._heading}\n{table([*COLUMNS, 'ms'.rjust(9), ' share', ''], rows)}"

    def _repr_html_(self) -> str:
        lines = ["".join(f"<th>{name}</th>" for name in (*COLUMNS, "ms", "share", ""))]
        for cells, length in self._rows():
            bar = f'<div style="width:{length * 10:.2f}em;height:1em;background:#4a90d9"></div>'
            lines.append("".join(f"<td>{cell}</td>" for cell in (*map(html.escape, cells), bar)))
        rows = "\n".join(f"<tr>{line}</tr>" for line in lines)
        return f"<table><caption>{html.escape(self._heading)}</caption>\n{rows}</table>"

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes a file for Perfetto or chrome://tracing."""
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
