"""Layers that a tensor of indices or axes steers."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from ..._engine.operand import Operand
from ..._generated import enums, options
from ..._generated.enums import DataType
from ..._values.dimensions import around
from ..planner import Steps
from ..problem import Problem, holding, wanted
from ..record import ALL, Detour, Fault, Symptom, Where
from ._moving import EITHER, KERNEL_RANK, folded, miscounts, numbered

if TYPE_CHECKING:
    from ..._generated.options import ScatterInfo


def _reverse_by_unsigned(steps: Steps, input: Operand, axis: Operand) -> None:
    steps.check_range(axis, 0, input.rank - 1, f"give axes from 0 to {input.rank - 1}")
    steps.native(axis=axis.view(data_type=DataType.U32))


Fault(
    "reverse-signed-axes",
    "Reverse takes its axes as U32 alone, so none can be negative",
    Where("Reverse", seen="20.08", fixed="24.11"),
    applies=lambda axis: axis.data_type is DataType.S32,
    remedy=Detour(
        "S32 axes are read as U32; a negative one is refused", _reverse_by_unsigned, probes=True, refuses=True
    ),
    reproducer=lambda: Problem(holding([1, 2]), wanted([2, 1]), holding([0], "S32")),
    symptom=Symptom.REFUSED,
)


def _reverse_the_one_row(backend: str) -> Problem:
    axis = [holding([-1], "S32"), False] if backend == "CL" else [holding([1], "U32")]
    return Problem(holding([[1, 2]]), wanted([[1, 2]]), *axis)


Fault(
    "reverse-trailing-ones",
    "Reverse counts its axes without the trailing 1s",
    Where("Reverse", seen="24.11 52.3.0", absent="20.08", backends="NE CL"),
    applies=lambda input: input.rank != input.used_rank,
    remedy=Detour(
        "ACL is shown every dimension",
        lambda steps, input: steps.native(input=input.view(keep_rank=input.rank)),
    ),
    reproducer=_reverse_the_one_row,
)


def _gather_rows(steps: Steps, input: Operand, indices: Operand, output: Operand, axis: int) -> None:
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


def _misreads_ranks(steps: Steps, input: Operand, indices: Operand, axis: int) -> bool:
    rank = input.used_rank + (indices.used_rank - 1) * (steps.backend == "CL")
    shifts_outer_axes = indices.rank != indices.used_rank and axis % input.rank < input.used_rank - 1
    return miscounts(axis, input) or axis >= input.used_rank or rank > KERNEL_RANK or shifts_outer_axes


Fault(
    "gather-rank",
    "Gather refuses more than four dimensions, and miscounts the axes of a tensor with trailing 1s",
    Where("Gather", seen=ALL, backends="NE CL"),
    applies=_misreads_ranks,
    remedy=_GATHER_ROWS,
    reproducer=lambda: Problem(holding([[1, 2]]), holding([0, 0], "S32"), wanted([[1, 2], [1, 2]]), 1),
    symptom=EITHER,
)

Fault(
    "gather-index-rank",
    "Gather refuses indices of more than one dimension",
    Where("Gather", seen="20.08", fixed="24.11"),
    applies=lambda indices: indices.used_rank > 1,
    remedy=_GATHER_ROWS,
    reproducer=lambda: Problem(holding([1, 2]), holding([[1], [0]], "S32"), wanted([[2], [1]]), 0),
    symptom=Symptom.REFUSED,
)


def _scatter_info(function: str) -> ScatterInfo:
    return options.ScatterInfo(enums.ScatterFunction[function], False)


def _scatter_rows(
    steps: Steps, src: Operand | None, updates: Operand, indices: Operand, output: Operand
) -> None:
    shape, length = (src or output).shape, indices.dim(0)
    width, count = math.prod(shape[: len(shape) - length]), indices.count // length
    shape = (width, *shape[len(shape) - length :])
    steps.native(
        src=src and src.view(shape=shape, keep_rank=length + 1),
        updates=updates.view(shape=(width, count), keep_rank=2),
        indices=indices.view(shape=(length, count), keep_rank=2),
        output=output.view(shape=shape, keep_rank=length + 1),
    )


def _loses_a_dimension(src: Operand | None, indices: Operand, output: Operand) -> bool:
    return indices.used_rank < 2 or any(one.rank != one.used_rank for one in (src or output, indices))


def _scatter_one_row() -> Problem:
    return Problem(
        holding(numbered(2, 2)),
        holding([[7, 8]]),
        holding([[1]], "S32"),
        wanted([[1, 2], [7, 8]]),
        _scatter_info("Update"),
    )


def _refuse_nan(steps: Steps, src: Operand | None, updates: Operand) -> None:
    for operand in filter(None, (updates, src if steps.backend == "CL" else None)):
        steps.check_range(operand, -math.inf, math.inf, "replace it first")


def _scatter_a_nan() -> Problem:
    indices = holding([[0], [1]], "S32")
    return Problem(
        holding([1, 2]), holding([math.nan, 3]), indices, wanted([math.nan, 3]), _scatter_info("Max")
    )


# The two back ends got Scatter in different releases.
for _backend, _seen in (("NE", "52.3.0"), ("CL", "24.11")):
    Fault(
        f"scatter-{_backend.lower()}-nan",
        f"{_backend}Scatter's Max and Min pass over a NaN",
        Where("Scatter", seen=_seen, backends=_backend),
        applies=lambda updates, info: (
            updates.data_type.name.startswith("F") and info.func.name in ("Max", "Min")
        ),
        remedy=Detour("a NaN is refused", _refuse_nan, refuses=True),
        reproducer=_scatter_a_nan,
    )
    Fault(
        f"scatter-{_backend.lower()}-rank",
        f"{_backend}Scatter refuses or misreads a single index, and tensors with trailing 1s",
        Where("Scatter", seen=_seen, backends=_backend),
        applies=_loses_a_dimension,
        remedy=Detour("blocks and indices become rows, and ACL is shown every dimension", _scatter_rows),
        reproducer=_scatter_one_row,
        symptom=EITHER,
    )
