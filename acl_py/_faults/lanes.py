"""Running an element-wise kernel's vector code alone."""

from __future__ import annotations

import math

from .._values.blocking import rounded_up
from .planner import Steps
from .record import SVE, Need
from .term import Term

_LONGEST_ROW = 4096  # short enough to leave rows for every thread

NEON = Need("Neon kernels, not SVE ones", lambda: not SVE.is_met())


def in_whole_vectors(steps: Steps, lanes: int) -> None:
    output = steps.output
    is_flat = all(tensor.count == output.count for tensor in steps.tensors())
    width = output.count if is_flat else output.dim(0)
    row = _row_for(width, lanes) if is_flat else rounded_up(width, lanes)
    copies_back = []

    def whole(given: Term) -> Term:
        tensor = given.shaped(width) if is_flat else given
        if width % row and tensor.dim(0) == width:
            wide = tensor.blank(shape=(rounded_up(width, row), *tensor.shape[1:]))
            if given is output:
                copies_back.append((wide.part(tensor.shape, ()), tensor))
            else:
                tensor.store(wide.part(tensor.shape, ()))
            tensor = wide
        return tensor.as_rows(row) if is_flat else tensor

    steps.native_on(whole)
    for part, tensor in copies_back:
        part.store(tensor)


def _row_for(count: int, lanes: int) -> int:
    """The longest row of whole vectors that divides `count`, or else one that needs little padding."""
    vectors, most = -(-count // lanes), _LONGEST_ROW // lanes
    if count % lanes:
        return lanes * math.ceil(vectors / math.ceil(vectors / most))
    return lanes * next(size for size in range(min(vectors, most), 0, -1) if vectors % size == 0)
