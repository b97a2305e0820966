"""If, Loop and Scan, and the sequences that loops fill.

A body comes as a function. It is traced in place where its branch or its number of rounds is known while
building. Otherwise the operator runs between two stages, on arrays, and so does its body.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._graph.types import require
from ..._model import xp
from ..._model.walk import known
from ..._model.xp import Data
from ..._values.data_types import Array
from .table import operator

Body = Callable[..., list[Data]]
Tensors = list[Data]


@operator("If", known="condition", control_inputs=1)
def branch(condition: Array, *, then_branch: Body, else_branch: Body) -> list[Data]:
    return then_branch() if condition.item() else else_branch()


def _stacked(parts: Sequence[Data], axis: int = 0) -> Data:
    return xp.concatenate([xp.expand_dims(xp.as_array(part), axis) for part in parts], axis)


def _of_no_rounds(dtype: str, shape: Sequence[int]) -> Array:
    require(dtype, "has no rounds, so its body must declare the types of the outputs that it gathers")
    return np.zeros((0, *shape), dtype)


@operator("Loop", known="count condition", feedback=1, control_outputs=1)
def loop(
    count: Array | None = None,
    condition: Array | None = None,
    *variables: Data,
    body: Body,
    body_types: Sequence[tuple[str, Sequence[int]]],
    output_count: int,
) -> list[Data]:
    """`body_types` is from the reader: what the body declares of its outputs."""
    require(count is not None or condition is not None, "has no end")
    goes_on, carried = np.array(True) if condition is None else condition, list(variables)
    rounds: list[list[Data]] = []
    for index in itertools.count() if count is None else range(count.item()):
        if condition is not None and not goes_on.item():
            break
        require(
            index < xp.MAX_UNROLLED or not xp.is_tracing(),
            f"is unrolled, so it takes at most {xp.MAX_UNROLLED} rounds",
        )
        verdict, *results = body(np.array(index, np.int64), goes_on, *carried)
        goes_on, carried = known("the condition", verdict), results[: len(carried)]
        rounds.append(results[len(carried) :])
    if not rounds:
        return [*carried, *(_of_no_rounds(*kind) for kind in body_types[1 + len(carried) :])]
    return [*carried, *(_stacked([one[at] for one in rounds]) for at in range(output_count - len(carried)))]


@operator("Scan", since=9, feedback=0)
def scan(
    *inputs: Data,
    body: Body,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> list[Data]:
    def each(numbers: Sequence[int]) -> Any:
        return itertools.chain(numbers, itertools.repeat(0))

    states, sources = list(inputs[:-num_scan_inputs]), []
    for x, axis, is_reversed in zip(
        inputs[-num_scan_inputs:], each(scan_input_axes), each(scan_input_directions), strict=False
    ):
        require(0 < x.shape[axis] <= xp.MAX_UNROLLED, f"takes from 1 to {xp.MAX_UNROLLED} rounds")
        slices = [xp.take(x, np.array(at), axis) for at in range(x.shape[axis])]
        sources.append(slices[::-1] if is_reversed else slices)
    rounds = []
    for items in zip(*sources, strict=True):
        results = body(*states, *items)
        states, gathered = results[: len(states)], results[len(states) :]
        rounds.append(gathered)
    outputs = zip(
        zip(*rounds, strict=True), each(scan_output_axes), each(scan_output_directions), strict=False
    )
    return [
        *states,
        *(_stacked(parts[::-1] if is_reversed else parts, axis) for parts, axis, is_reversed in outputs),
    ]


# A sequence is a list, so each of these gives a tuple of its outputs.
operator("SequenceEmpty")(lambda *, dtype=1: ([],))
operator("SequenceConstruct")(lambda *tensors: (list(tensors),))
operator("SequenceLength", measured="tensors")(lambda tensors: np.array(len(tensors), np.int64))
operator("SequenceAt", known="position")(lambda tensors, position: (tensors[position.item()],))


@operator("SequenceInsert", known="position")
def insert(tensors: Tensors, x: Data, position: Array | None = None) -> tuple[Tensors]:
    at = len(tensors) if position is None else position.item()
    require(-len(tensors) <= at <= len(tensors), f"the position {at} is outside the sequence")
    return ([*tensors[:at], x, *tensors[at:]],)


@operator("SequenceErase", known="position")
def erase(tensors: Tensors, position: Array | None = None) -> tuple[Tensors]:
    left = list(tensors)
    del left[-1 if position is None else position.item()]
    return (left,)


@operator("SplitToSequence", known="split")
def split_to_sequence(
    x: Data, split: Array | None = None, *, axis: int = 0, keepdims: int = 1
) -> tuple[Tensors]:
    axis = range(x.ndim)[axis]
    length, sizes = x.shape[axis], [1] if split is None else xp.ints(split)
    if split is None or not split.ndim:
        require(
            sizes[0] > 0 and length <= sizes[0] * xp.MAX_UNROLLED,
            f"cannot split {length} into parts of {sizes[0]}",
        )
        sizes *= -(-length // sizes[0])
    else:
        require(sum(sizes) == length and min(sizes) >= 0, f"the sizes {sizes} must add up to {length}")
    ends = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    parts = [x[(*[slice(None)] * axis, slice(*pair))] for pair in ends]
    # ONNX's text ignores keepdims beside a split, but PyTorch's unbind counts on it for a split of 1.
    drops_axis = not keepdims and (split is None or (not split.ndim and split.item() == 1))
    return ([xp.squeeze(part, axis) for part in parts] if drops_axis else parts,)


@operator("ConcatFromSequence")
def concat_from_sequence(tensors: Tensors, *, axis: int, new_axis: int = 0) -> Data:
    require(tensors, "the sequence is empty")
    return _stacked(tensors, axis) if new_axis else xp.concatenate(tensors, axis)


@operator("SequenceMap")
def sequence_map(first: Tensors, *others: Data, body: Body, output_count: int) -> tuple[Tensors, ...]:
    columns = [one if isinstance(one, list) else [one] * len(first) for one in others]
    rounds = [body(*items) for items in zip(first, *columns, strict=True)]
    return tuple([one[at] for one in rounds] for at in range(output_count))
