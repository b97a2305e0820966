"""Layers that lay out images and weights for a convolution by matrix product."""

from __future__ import annotations

import numpy as np

from ..._generated import enums
from ..._generated.options import Size2D
from ..._rules.convolution_matrices import reordered_rank
from ..products import zero_extended
from ._vocabulary import *

Limit(
    "col2im-layout",
    "Col2Im needs its matrix to be tagged NCHW",
    Where("Col2Im", seen="20.08"),
    applies=lambda input: input.layout is not NCHW,
    remedy=viewing("it is tagged NCHW", lambda tensor: tensor.view(layout=NCHW), "input"),
    reproducer=lambda: Problem(
        given([[1, 2, 3], [4, 5, 6]], layout=NHWC), expect([[[1, 4]], [[2, 5]], [[3, 6]]]), Size2D(2, 1)
    ),
    symptom=EITHER,
)


def _reorder(values: object, result: object, kind: str = "F32") -> Problem:
    formats = enums.WeightFormat
    return Problem(given(np.array(values)), expect(np.array(result), kind), formats.OHWI, formats.OHWIo4)


Limit(
    "reorder-four-dimensions",
    "ReorderLayer takes four dimensions for a matrix in the last two, and ignores the first two",
    Where("ReorderLayer", seen="24.11 52.3.0", needs=[AARCH64]),
    applies=lambda input: reordered_rank(input) == 4 and input.dim(0) * input.dim(1) > 1,
    remedy=Refusal("give it the shape (x, k) or (1, 1, x, k), in ACL's order"),
    reproducer=lambda: _reorder(np.ones((4, 2, 2, 2)), np.ones((4, 2, 2, 2))),
)

Limit(
    "reorder-one-filter",
    "ReorderLayer refuses a single filter",
    Where("ReorderLayer", seen="24.11 52.3.0", needs=[AARCH64]),
    applies=lambda input: input.used_rank < reordered_rank(input),
    remedy=viewing(
        "ACL is shown the trailing 1s", lambda input: input.view(keep_rank=reordered_rank(input)), "input"
    )._replace(turn=Turn.LAST),
    reproducer=lambda: _reorder([[1, 2]], [[1, 0], [0, 0], [2, 0], [0, 0]]),
    symptom=REFUSED,
)

_ONE = 0x3F80  # in BFLOAT16

Defect(
    "reorder-bfloat16-cpu",
    "ReorderLayer makes BFLOAT16 with an instruction that the CPU lacks",
    Where(
        "ReorderLayer", seen="24.11", needs=[AARCH64, Need("a CPU without BF16", lambda: not cpu_has("bf16"))]
    ),
    applies=lambda output: output.data_type is enums.DataType.BFLOAT16,
    remedy=Refusal("give it an F32 output"),
    reproducer=lambda: _reorder(np.ones((4, 4)), np.full((4, 4), _ONE), "BFLOAT16"),
    symptom=CRASH,
    source="NEReorderKernel.cpp: validate",
)


def _add_zero_inputs(steps: Steps, input: Term, output: Term) -> None:
    axis = reordered_rank(input) - 2
    length, filters = output.dim(axis), input.dim(axis + 1)
    longer = zero_extended(input.shaped(input.count), 0, length * filters)
    steps.native(input=longer.shaped(*[1] * axis, length, filters))


Limit(
    "reorder-bfloat16-length",
    "ReorderLayer writes BFLOAT16 in blocks of four inputs, but refuses an output with room for the last",
    Where("ReorderLayer", seen="24.11", needs=[BF16]),
    applies=lambda input, output: input.dim(axis := reordered_rank(input) - 2) != output.dim(axis),
    remedy=Detour("zeros are appended to the input", _add_zero_inputs),
    reproducer=lambda: _reorder(np.ones((4, 3)), [[_ONE, _ONE, _ONE, 0]] * 4, "BFLOAT16"),
    symptom=REFUSED,
)
