"""Layers that a tensor of indices or axes steers."""

from __future__ import annotations

import math
from typing import Any

from ..._generated import enums, options
from ._moving import KERNEL_RANK, folded, miscounts
from ._vocabulary import *


def _reverse_by_unsigned(steps: Steps, input: Term, axis: Term) -> None:
    steps.check_range(axis, 0, input.rank - 1, f"give axes from 0 to {input.rank - 1}")
    steps.native(axis=axis.view(data_type=DataType.U32))


Limit(
    "reverse-signed-axes",
    "Reverse takes its axes as U32 alone, so none can be negative",
    before_24_11("Reverse"),
    applies=lambda axis: axis.data_type is DataType.S32,
    remedy=Detour(
        "S32 axes are read as U32; a negative one is refused", _reverse_by_unsigned, probes=True, refuses=True
    ),
    reproducer=lambda: Problem(given([1, 2]), expect([2, 1]), given([0], "S32")),
    symptom=REFUSED,
)


def _reverse_the_one_row(backend: str) -> Problem:
    axis = [given([-1], "S32"), False] if backend == "CL" else [given([1], "U32")]
    return Problem(given([[1, 2]]), expect([[1, 2]]), *axis)


Limit(
    "reverse-trailing-ones",
    "Reverse counts its axes without the trailing 1s",
    since_24_11("Reverse", backends="NE CL"),
    applies=lambda input: input.rank != input.used_rank,
    remedy=viewing(
        "ACL is shown every dimension", lambda tensor: tensor.view(keep_rank=tensor.rank), "input"
    ),
    reproducer=_reverse_the_one_row,
)


def _gather_rows(steps: Steps, input: Term, indices: Term, output: Term, axis: int) -> None:
    axis %= input.rank
    inner, _, outer = around(input.shape, axis)
    steps.native(
        input=folded(input, axis),
        indices=indices.view(shape=(indices.count,), keep_rank=0),
        output=output.view(shape=(inner, indices.count, outer), keep_rank=0),
        axis=1,
    )


_GATHER_ROWS = Detour(
    "the indices are flattened, and the dimensions on each side of the axis merged", _gather_rows
)


def _misreads_ranks(steps: Steps, input: Term, indices: Term, axis: int) -> bool:
    rank = input.used_rank + (indices.used_rank - 1) * (steps.backend == "CL")
    shifts_outer_axes = indices.rank != indices.used_rank and axis % input.rank < input.used_rank - 1
    return miscounts(axis, input) or axis >= input.used_rank or rank > KERNEL_RANK or shifts_outer_axes


Limit(
    "gather-rank",
    "Gather takes at most four dimensions, and counts a tensor's axes without its trailing 1s",
    on_cpu_and_cl("Gather"),
    applies=_misreads_ranks,
    remedy=_GATHER_ROWS,
    reproducer=lambda: Problem(given([[1, 2]]), given([0, 0], "S32"), expect([[1, 2], [1, 2]]), 1),
    symptom=EITHER,
)

Limit(
    "gather-index-rank",
    "Gather refuses indices of more than one dimension",
    before_24_11("Gather"),
    applies=lambda indices: indices.used_rank > 1,
    remedy=_GATHER_ROWS,
    reproducer=lambda: Problem(given([1, 2]), given([[1], [0]], "S32"), expect([[2], [1]]), 0),
    symptom=REFUSED,
)


def _scatter_rows(steps: Steps, src: Term | None, updates: Term, indices: Term, output: Term) -> None:
    shape, length = (src or output).shape, indices.dim(0)
    width, count = math.prod(shape[: len(shape) - length]), indices.count // length
    shape = (width, *shape[len(shape) - length :])
    steps.native(
        src=src and src.view(shape=shape, keep_rank=length + 1),
        updates=updates.view(shape=(width, count), keep_rank=2),
        indices=indices.view(shape=(length, count), keep_rank=2),
        output=output.view(shape=shape, keep_rank=length + 1),
    )


def _loses_a_dimension(src: Term | None, indices: Term, output: Term) -> bool:
    return indices.used_rank < 2 or any(one.rank != one.used_rank for one in (src or output, indices))


def _refuse_nan(steps: Steps, src: Term | None, updates: Term) -> None:
    for tensor in filter(None, (updates, src if steps.backend == "CL" else None)):
        steps.check_range(tensor, -math.inf, math.inf, "replace it first")


_SCATTER = Where("Scatter", seen="52.3.0"), on_cl("Scatter")


def _scatter(function: str, source: Any, updates: Any, indices: Any, result: Any) -> Problem:
    info = newer(options, "ScatterInfo")(enums.ScatterFunction[function], False)
    return Problem(given(source), given(updates), given(indices, "S32"), expect(result), info)


Limit(
    "scatter-nan",
    "Scatter's Max and Min pass over a NaN",
    *_SCATTER,
    applies=lambda updates, info: updates.is_float and info.func.name in ("Max", "Min"),
    remedy=Detour("a NaN is refused", _refuse_nan, refuses=True),
    reproducer=lambda: _scatter("Max", [1, 2], [math.nan, 3], [[0], [1]], [math.nan, 3]),
)

Limit(
    "scatter-rank",
    "Scatter needs indices of two dimensions, and counts dimensions without trailing 1s",
    *_SCATTER,
    applies=_loses_a_dimension,
    remedy=Detour("blocks and indices become rows, and ACL is shown every dimension", _scatter_rows),
    reproducer=lambda: _scatter("Update", numbered(2, 2), [[7, 8]], [[1]], [[1, 2], [7, 8]]),
    symptom=EITHER,
)
