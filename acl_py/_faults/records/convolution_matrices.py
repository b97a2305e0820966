"""Layers that lay out images and weights for a convolution by matrix product."""

from __future__ import annotations

import numpy as np

from ..._generated import enums
from ..._generated.options import Size2D
from ..._rules.convolution_matrices import reordered_rank
from ..convolutions import NCHW, NHWC
from ..problem import Problem, holding, wanted
from ..record import AARCH64, Detour, Fault, Refusal, Symptom, Where

Fault(
    "col2im-layout",
    "Col2Im misreads the shape of a matrix that is tagged NHWC",
    Where("Col2Im", seen="20.08"),
    applies=lambda input: input.layout is not NCHW,
    remedy=Detour("it is tagged NCHW", lambda steps, input: steps.native(input=input.view(layout=NCHW))),
    reproducer=lambda: Problem(
        holding([[1, 2, 3], [4, 5, 6]], layout=NHWC), wanted([[[1, 4]], [[2, 5]], [[3, 6]]]), Size2D(2, 1)
    ),
    symptom=Symptom.WRONG | Symptom.REFUSED,
)


def _reorder(values: object, result: object) -> Problem:
    formats = enums.WeightFormat
    return Problem(holding(np.array(values)), wanted(np.array(result)), formats.OHWI, formats.OHWIo4)


Fault(
    "reorder-four-dimensions",
    "ReorderLayer ignores the first two of four dimensions",
    Where("ReorderLayer", seen="24.11 52.3.0", needs=[AARCH64]),
    applies=lambda input: reordered_rank(input) == 4 and input.dim(0) * input.dim(1) > 1,
    remedy=Refusal("give it the shape (x, k) or (1, 1, x, k), in ACL's order"),
    reproducer=lambda: _reorder(np.ones((4, 2, 2, 2)), np.ones((4, 2, 2, 2))),
)

Fault(
    "reorder-one-filter",
    "ReorderLayer refuses a single filter",
    Where("ReorderLayer", seen="24.11 52.3.0", needs=[AARCH64]),
    applies=lambda input: input.used_rank < reordered_rank(input),
    remedy=Detour(
        "ACL is told of the trailing 1s",
        lambda steps, input: steps.native(input=input.view(keep_rank=reordered_rank(input))),
    ),
    reproducer=lambda: _reorder([[1, 2]], [[1, 0], [0, 0], [2, 0], [0, 0]]),
    symptom=Symptom.REFUSED,
)
