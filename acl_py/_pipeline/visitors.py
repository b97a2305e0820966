"""What profile and intermediates do at each stage of a pipeline."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Sequence
from typing import Any

from .._engine.program import Program
from .._engine.records import Record
from .._graph.arrays import leaves, unpack
from .._graph.executable import Executable
from .._model.walk import Step
from .listing import Row, rows_of
from .parts import Visitor
from .source import Example
from .variants import Variant, Variants


class Profiling(Visitor):
    def __init__(self, runs: int) -> None:
        self.rows: list[Row] = []
        self.records: list[list[Record]] = [[] for _ in range(runs)]

    def part(self, variants: Variants, examples: Sequence[Example]) -> Any:
        variant = variants.find(examples)
        return self.stage(variants, variant, variant.arrays(examples))

    def stage(self, variants: Variants, variant: Variant, arrays: Sequence[Any]) -> Any:
        def measured(executable: Executable) -> Any:
            executable.load(arrays)
            if not executable.runner.has_run:
                executable.runner.perform(Program.run_alone)
            records = [executable.runner.perform(Program.run_recorded) for _ in self.records]
            self._add(rows_of(executable, variants.is_tuned), records)
            return executable.results()

        return variants.attempt(variant, lambda built: built.rehearse(lambda: measured(built)))

    def between(self, step: Step, run: Callable[[], list[Any]]) -> list[Any]:
        results, records = run(), []
        for _ in self.records:
            start = time.perf_counter()
            run()
            records.append([Record(time.perf_counter() - start, [])])
        shapes = tuple(unpack(result)[1].shape for result in leaves(results))
        self._add([Row("between stages", "", (), shapes, str(step.node.origin), "", (), range(1))], records)
        return results

    def _add(self, rows: list[Row], records: list[list[Record]]) -> None:
        start = len(self.records[0])
        self.rows += [
            row._replace(steps=range(start + row.steps.start, start + row.steps.stop)) for row in rows
        ]
        for whole, part in zip(self.records, records, strict=True):
            whole += part


class Naming(Visitor):
    def __init__(self) -> None:
        self.values: dict[str, Any] = {}

    def part(self, variants: Variants, examples: Sequence[Example]) -> Any:
        variant = variants.find(examples)
        arrays = variant.arrays(examples)
        if variant.graph.names:
            shown = variants.attempt(variant, lambda built: built.run(arrays), shows_names=True)
            for name, array in shown.items():
                titles = itertools.chain([name], (f"{name} #{count}" for count in itertools.count(2)))
                self.values[next(title for title in titles if title not in self.values)] = array
        return None if variant.graph.updates else variants.run(variant, examples)
