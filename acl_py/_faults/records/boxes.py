"""Layers that make and move boxes."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._generated.options import BoundingBoxTransformInfo, PriorBoxLayerInfo
from ._vocabulary import *

Limit(
    "box-transform-nan",
    "BoundingBoxTransform turns NaN into 0 when it clips a box",
    on_cpu_and_cl("BoundingBoxTransform"),
    applies=lambda deltas: not deltas.is_quantized,
    remedy=refusing_non_finite("boxes", "deltas"),
    reproducer=lambda: Problem(
        given([[0, 0, 9, 9]]),
        expect([[np.nan, 0, np.nan, 10]]),
        given([[np.nan, 0, 0, 0]]),
        BoundingBoxTransformInfo(99, 99, 1),
    ),
)


Defect(
    "box-transform-quantized",
    "NEBoundingBoxTransform demands an 8-bit output for quantized boxes, though it writes 16 bits",
    on_cpu("BoundingBoxTransform"),
    applies=lambda deltas: deltas.is_quantized,
    remedy=IN_F32,
    reproducer=lambda: Problem(
        given([[80, 80, 152, 152]], "QASYMM16", 0.125),
        expect([[20, 10, 30, 20]], "QASYMM16", 0.125),
        given([[8, 0, 0, 0]], UINT8, 0.125),
        BoundingBoxTransformInfo(99, 99, 1),
    ),
    symptom=REFUSED,
    source="NEBoundingBoxTransformKernel.cpp: validate_arguments",
    usual=True,
)


def _prior(box: list[float], side: float, **options: Any) -> Problem:
    """Of a single place in an image of 8 by 8."""
    info = PriorBoxLayerInfo([side], [0.1], 0.5, **options)
    return Problem(given([[0]]), given(np.zeros((8, 8))), expect([box, [0.1] * 4]), info)


def _clip_afterwards(steps: Steps, output: Term) -> None:
    steps.native()
    boxes = output.part((output.dim(0), 1), ())
    boxes.activation("BOUNDED_RELU", 1, into=boxes)


Defect(
    "prior-box-steps",
    "CLPriorBoxLayer uses the first step for both axes",
    on_cl("PriorBoxLayer"),
    applies=lambda info: info.steps()[0] not in (0, info.steps()[1]),
    remedy=Refusal("give it equal steps, or use NEPriorBoxLayer"),
    reproducer=lambda: _prior([0.375, 0.125, 0.625, 0.375], 2, steps=[8, 4]),
    source="CLPriorBoxLayerKernel.cpp: configure",
)

Defect(
    "prior-box-clip",
    "CLPriorBoxLayer ignores clip",
    on_cl("PriorBoxLayer"),
    applies=lambda info: info.clip(),
    remedy=Detour("an activation clips the boxes", _clip_afterwards),
    reproducer=lambda: _prior([0, 0, 1, 1], 16, clip=True),
    source="CLPriorBoxLayerKernel.cpp: configure",
    usual=True,
)
