"""An element-wise kernel has vector code, and scalar code for a row's tail. These choose between the two."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from .._engine.operand import Operand
from .._values.data_types import Array
from .compare import Difference, compare
from .planner import Steps
from .problem import Data
from .record import SVE, Need

_WIDEST = 16  # the most elements that any of these kernels takes at a time
_LONGEST_ROW = 4096  # short enough to leave rows for every thread

NEON = Need("Neon kernels, not SVE ones", lambda: not SVE.is_met())
Range = tuple[Operand, float, float]


def has_tail(operand: Operand, lanes: int = _WIDEST) -> bool:
    return operand.dim(0) % lanes != 0


def lanes_of(operand: Operand) -> int:
    return 16 // operand.spec.element_size


def in_whole_vectors(steps: Steps, lanes: int = _WIDEST, /, **tensors: Operand) -> None:
    """Runs the vector code alone. `tensors` are the inputs and then the output, by their parameters."""
    *_, (result, output) = tensors.items()
    is_flat = all(one.count == output.count for one in tensors.values())
    width = output.count if is_flat else output.dim(0)
    row = _row_for(width, lanes) if is_flat else width + -width % lanes
    padded = width + -width % row
    given, last = {}, None
    for name, one in tensors.items():
        one = one.view(shape=(width,)) if is_flat else one
        if padded != width and one.dim(0) == width:
            wide = steps.temporary(one, shape=(padded, *one.shape[1:]))
            part = wide.part(one.shape, (0,) * one.rank)
            if name == result:
                last = part, one
            else:
                steps.layer("Copy", one, part)
            one = wide
        given[name] = one.as_rows(row) if is_flat else one
    steps.native(**given)
    if last:
        steps.layer("Copy", *last)


def _row_for(count: int, lanes: int) -> int:
    """The longest row of whole vectors that divides `count`, or else one that needs little padding."""
    vectors, most = -(-count // lanes), _LONGEST_ROW // lanes
    if count % lanes:
        return lanes * math.ceil(vectors / math.ceil(vectors / most))
    return lanes * next(size for size in range(min(vectors, most), 0, -1) if vectors % size == 0)


def in_scalars(steps: Steps, input: Operand, output: Operand) -> None:
    """Runs the scalar code alone, which calls the C library. An SVE kernel has none."""
    steps.native(input=input.as_rows(1), output=output.as_rows(1))


def unless_within(
    steps: Steps, detour: Callable[[], object], *ranges: Range, allows_nan: bool = False
) -> None:
    """ACL's own function on the runs whose values are all in `ranges`, and `detour` on the others."""
    if steps.is_kernel:
        for one in ranges:
            steps.check_range(*one, "a kernel cannot mend that, so use the NE layer", allows_nan=allows_nan)
        return
    test = steps.test_range(*ranges[0], allows_nan=allows_nan)
    for one in ranges[1:]:
        with steps.when(test, True):
            test = steps.test_range(*one, allows_nan=allows_nan)
    with steps.when(test, True):
        steps.native()
    with steps.when(test, False):
        detour()


class _Alike(Data):
    def compare(self, actual: Array) -> Difference:
        found = super().compare(actual)
        return found if found.problem else compare(actual, np.full_like(actual, actual.flat[0]))


def alike(output: Data) -> Data:
    """For a reproducer of a tie: it may go either way, but the same way in every element."""
    return _Alike(**vars(output))
