"""acl-py bench."""

from __future__ import annotations

import argparse
import csv
import importlib.util
import itertools
import json
import statistics
import time
from pathlib import Path
from typing import Any

from .._files import overwriting
from .._mirror.explanation import shapes_text
from .._mirror.scheduler import Scheduler
from .._pipeline import progress
from .._pipeline.listing import table
from .._pipeline.pipeline import Pipeline, latest_of
from .._transport import launch
from ..errors import UnavailableError, ValidationError
from . import models, subjects

Row = dict[str, Any]
_FIGURES = ("median_ms", "min_ms", "max_ms", "gflops", "kernel")


def _measured(pipe: Pipeline, runs: int) -> Row:
    """The layers alone, without the copies of the arrays in and out."""
    runner, times = latest_of(pipe).executable.runner, []
    for _ in range(runs):
        start = time.perf_counter()
        runner.run()
        times.append((time.perf_counter() - start) * 1e3)
    kernels: dict[str, float] = {}
    for name, seconds in (kernel for layer in pipe.profile(1).layers for kernel in layer.kernels):
        kernels[name] = kernels.get(name, 0) + seconds
    median = statistics.median(times)
    rate = subjects.operations(pipe) / median / 1e6 or None
    return dict(
        zip(
            _FIGURES,
            (median, min(times), max(times), rate, max(kernels, key=kernels.__getitem__, default="")),
            strict=True,
        )
    )


def _rows(arguments: argparse.Namespace) -> list[Row]:
    """A case that ACL refuses gets a row with the reason."""
    counts = arguments.threads or [Scheduler.get().num_threads()]
    cases = list(
        itertools.product(arguments.shapes or [[]], arguments.types, arguments.methods or [""], counts)
    )
    rows = []
    for number, (shapes, dtype, method, threads) in enumerate(cases, 1):
        Scheduler.get().set_num_threads(threads)
        try:
            pipe, shapes = subjects.built(arguments, shapes, dtype, method)
            found = _measured(pipe, arguments.runs) | {"error": None}
        except (ValidationError, UnavailableError) as error:
            found = dict.fromkeys(_FIGURES) | {"error": str(error)}
        case = {
            "subject": arguments.subject,
            "shapes": shapes_text(tuple(shapes)),
            "type": dtype,
            "method": method,
            "threads": threads,
        }
        rows.append(case | found | {"runs": arguments.runs, "emulated": launch.is_emulated()})
        if len(cases) > 1:
            progress.show("bench", number, len(cases))
    if all(row["error"] for row in rows):
        raise ValidationError(rows[0]["error"])
    return rows


def _text(rows: list[Row]) -> str:
    def cells(row: Row) -> list[str]:
        case = [row["shapes"], " ".join(filter(None, [row["type"], row["method"]])), str(row["threads"])]
        if row["error"]:
            return [*case, row["error"], "", "", ""]
        rate = f"{row['gflops']:.4g}" if row["gflops"] else "-"
        return [
            *case,
            f"{row['median_ms']:.3f}",
            f"{row['min_ms']:.3f} to {row['max_ms']:.3f}",
            rate,
            row["kernel"],
        ]

    note = ", emulated: these are not a board's times" * rows[0]["emulated"]
    header = ("shapes", "type", "threads", "median ms", "spread", "GFLOP/s", "kernel")
    lines = table(header, [cells(row) for row in rows])
    return f"{rows[0]['subject']}, {rows[0]['runs']} runs of each{note}\n{lines}"


def _write_csv(path: Path, rows: list[Row]) -> None:
    def cell(value: Any) -> Any:
        """A spreadsheet would take some texts for formulas."""
        return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value

    with path.open("w", newline="", encoding="utf-8", errors="replace") as file:
        csv.writer(file).writerows([list(rows[0]), *([cell(one) for one in row.values()] for row in rows)])


def _plot(path: Path, rows: list[Row]) -> None:
    from matplotlib.figure import Figure

    rows = [row for row in reversed(rows) if not row["error"]]
    figure = Figure((9, 1.2 + 0.35 * len(rows)), layout="constrained")
    axes = figure.subplots()
    labels = [f"{row['shapes']}  {row['type']} {row['method']}, {row['threads']} thread(s)" for row in rows]
    spread = [[abs(row[end] - row["median_ms"]) for row in rows] for end in ("min_ms", "max_ms")]
    axes.barh(range(len(rows)), [row["median_ms"] for row in rows], xerr=spread, tick_label=labels)
    axes.set_xlabel(f"median ms{', emulated' * rows[0]['emulated']}")
    axes.set_title(rows[0]["subject"], parse_math=False)
    try:
        with overwriting(path) as file:  # given a name with no suffix, matplotlib would write another file
            figure.savefig(file, format=path.suffix[1:] or "png")
    except ValueError as error:
        raise ValidationError(f"--plot: {error}") from None


def main(arguments: argparse.Namespace) -> int:
    if arguments.plot and importlib.util.find_spec("matplotlib") is None:
        raise UnavailableError("--plot needs matplotlib: pip install matplotlib")
    model = Path(arguments.subject) if subjects.is_model(arguments.subject) else None
    models.check_outputs(model, arguments, "json", "csv", "plot")
    rows = _rows(arguments)
    print(_text(rows))
    if arguments.json:
        arguments.json.write_text(json.dumps(rows, indent=2) + "\n", encoding="utf-8")
    if arguments.csv:
        _write_csv(arguments.csv, rows)
    if arguments.plot:
        _plot(arguments.plot, rows)
    return 0
