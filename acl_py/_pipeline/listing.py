"""A pipeline's layers as rows of a table."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .._engine.plan import WRITE, Step
from .._graph.executable import Executable
from .._graph.primitives.images import METHODS
from .._graph.value import Value
from .._mirror.explanation import Shapes, explain_step, shapes_text
from .._rules.families import family_of
from .._rules.own_steps import BOOKKEEPING
from .._values.option import call_function, map_tensors

COLUMNS = ("layer", "method", "inputs", "outputs", "op", "details", "faults")
METHOD_NAMES = {
    "gemm": "GEMM",
    "indirect": "indirect GEMM",
    "direct": "direct",
    "winograd": "Winograd",
    "fft": "FFT",
}
_BY_FAMILY = {METHODS[method]: name for method, name in METHOD_NAMES.items()}
_BY_HEURISTIC = dict(
    zip(("GEMM", "GEMM_CONV2D", "DIRECT", "WINOGRAD", "FFT"), METHOD_NAMES.values(), strict=True)
)
_MOVERS = ("Gather", "Permute", "Transpose")  # they bring a value into the order that its layer wants


class Row(NamedTuple):
    layer: str
    method: str
    inputs: Shapes  # in NumPy's order, as the layer sees them
    outputs: Shapes
    op: str
    details: str
    faults: tuple[str, ...]
    steps: range  # those of the plan that it stands for: its own, its checks, and the detours that they pick

    def cells(self) -> list[str]:
        inputs = shapes_text(self.inputs[:3]) + " ..." * (len(self.inputs) > 3)
        return [
            self.layer,
            self.method,
            inputs,
            shapes_text(self.outputs),
            self.op,
            self.details,
            " ".join(self.faults),
        ]


def method_of(step: Step) -> str:
    family = "" if step.bounds else family_of(step.native.name)
    if family != "ConvolutionLayer":
        return _BY_FAMILY.get(family, "")
    if step.native.backend != "NE":
        return "ACL's choice"
    source, weights, _, *rest = map_tensors(step.arguments[:9], "", lambda operand, _: operand.info)
    return _BY_HEURISTIC[
        call_function(step.native.methods["get_convolution_method"], source, weights, *rest).name
    ]


def _details(step: Step, value: Value, is_main: bool) -> Iterator[str]:
    spec = next(use.operand.spec for use in step.uses if use.flags & WRITE)
    yield spec.numpy_form()[1].name
    if scales := spec.quantization.scale():
        yield f"scale {np.float32(scales[0]):.4g} zero_point {spec.quantization.uniform().offset}"
    options = value.attributes if is_main else {}
    for name in ("kernel", "stride", "dilation"):
        if isinstance(pair := options.get(name), tuple) and (name != "dilation" or pair != (1, 1)):
            yield f"{name} {pair[0]}x{pair[1]}"
    if "sides" in options:
        yield "padding " + ",".join(f"{before}+{after}" for before, after in options["sides"])
    if options.get("groups", 1) > 1:
        yield f"groups {options['groups']}"


def _row_of_tiles(step: Step, value: Value, is_tuned: bool, steps: range) -> Row:
    """That of the layer which takes the most rows, with the heights of all the tiles."""
    executables = [tile.shared.executable for tile in step.tiles]  # type: ignore[attr-defined]
    inner = rows_of(executables[0], lambda _: is_tuned)
    main = next((row for row in inner if row.method or "Convolution" in row.layer), inner[0])
    heights = Counter(executable.inputs[0].type.shape[0] for executable in executables)
    tiles = "+".join(f"{count}x{height}" if count > 1 else str(height) for height, count in heights.items())
    return main._replace(
        op=str(value.origin),
        details=f"{main.details}, in tiles of {tiles} rows" if len(executables) > 1 else main.details,
        faults=tuple(dict.fromkeys(fault for row in inner for fault in row.faults)),
        steps=steps,
    )


def rows_of(executable: Executable, is_tuned: Callable[[Value], bool]) -> list[Row]:
    """One for each of ACL's functions that runs on ordinary values."""
    owners = [(step, layer) for layer in executable.layers for step in layer.plan.steps]
    shown = [
        at
        for at, (step, _) in enumerate(owners)
        if not step.bounds and step.native not in BOOKKEEPING and all(one.passed for one in step.conditions)
    ]
    starts = [0]
    for previous, at in zip(
        shown, shown[1:], strict=False
    ):  # what lies between goes with its own layer's row
        starts.append(
            next(
                one
                for one in range(previous + 1, at + 1)
                if one == at or owners[one][1] is not owners[previous][1]
            )
        )
    rows = []
    for at, start, end in zip(shown, starts, [*starts[1:], len(owners)], strict=False):
        step, layer = owners[at]
        if step.tiles:
            rows.append(_row_of_tiles(step, layer.value, is_tuned(layer.value), range(start, end)))
            continue
        explained, method = explain_step(step), method_of(step)
        is_main = (
            layer.request is not None
            and step.native is layer.request.native
            and step.native.name[2:] not in _MOVERS
        )
        faults = tuple(dict.fromkeys(fault for one, _ in owners[start:end] for fault in one.faults))
        method += ", tuned" * bool(method and is_tuned(layer.value))
        details = ", ".join(_details(step, layer.value, is_main))
        rows.append(
            Row(
                explained.layer,
                method,
                explained.inputs,
                explained.outputs,
                str(layer.value.origin),
                details,
                faults,
                range(start, end),
            )
        )
    return rows


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """A cell that is followed by three empty ones may run on into them."""
    lines = [header, *([" ".join(cell.splitlines()) for cell in row] for row in rows)]
    starts = [0]
    for at in range(len(header) - 1):
        widths = [len(line[at]) for line in lines if list(line[at + 1 : at + 4]) != [""] * 3]
        starts.append(starts[-1] + max(widths) + 2)
    texts = [""] * len(lines)
    for at, start in enumerate(starts):
        texts = [
            (f"{text} ".ljust(start) if at else "") + line[at] if line[at] else text
            for text, line in zip(texts, lines, strict=True)
        ]
    return "\n".join(texts)
