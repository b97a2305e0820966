"""Layers that make and move boxes."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._engine.operand import Operand
from ..._generated.enums import DataType
from ..._generated.options import BoundingBoxTransformInfo, PriorBoxLayerInfo
from ..._values.data_types import LARGEST_F32
from ..detours import activated, as_f32, through_f32
from ..planner import Steps
from ..problem import Problem, holding, wanted
from ..record import ALL, Detour, Fault, Refusal, Symptom, Where
from ._detecting import real_coordinates


def _check_finite(steps: Steps, boxes: Operand, deltas: Operand) -> None:
    for operand in (boxes, deltas):
        steps.check_range(operand, -LARGEST_F32, LARGEST_F32, "give it finite boxes and deltas")


Fault(
    "box-transform-nan",
    "BoundingBoxTransform turns NaN into 0 when it clips a box",
    Where("BoundingBoxTransform", seen=ALL, backends="NE CL"),
    applies=lambda deltas: not deltas.is_quantized,
    remedy=Detour("values that are not finite are refused", _check_finite, refuses=True),
    reproducer=lambda: Problem(
        holding([[0, 0, 9, 9]]),
        wanted([[np.nan, 0, np.nan, 10]]),
        holding([[np.nan, 0, 0, 0]]),
        BoundingBoxTransformInfo(99, 99, 1),
    ),
)


def _transform_in_f32(steps: Steps, boxes: Operand, moved: Operand, deltas: Operand) -> None:
    with through_f32(steps, moved) as result:
        steps.native(boxes=real_coordinates(steps, boxes), moved=result, deltas=as_f32(steps, deltas))


def _quantized_transform(kind: str) -> Problem:
    return Problem(
        holding([[80, 80, 152, 152]], "QASYMM16", 0.125),
        wanted([[160, 80, 240, 160]], "QASYMM16", 0.125),
        holding([[8, 0, 0, 0]], kind, 0.125),
        BoundingBoxTransformInfo(99, 99, 1),
    )


Fault(
    "box-transform-quantized",
    "NEBoundingBoxTransform demands an 8-bit output for quantized boxes, though it writes 16 bits",
    Where("BoundingBoxTransform", seen=ALL),
    applies=lambda deltas: deltas.is_quantized,
    remedy=Detour("it runs in F32", _transform_in_f32),
    reproducer=lambda: _quantized_transform("QASYMM8"),
    symptom=Symptom.REFUSED,
)
Fault(
    "box-transform-signed",
    "CLBoundingBoxTransform refuses QASYMM8_SIGNED",
    Where("BoundingBoxTransform", seen="24.11", backends="CL"),
    applies=lambda deltas: deltas.data_type is DataType.QASYMM8_SIGNED,
    remedy=Detour("it runs in F32", _transform_in_f32),
    reproducer=lambda: _quantized_transform("QASYMM8_SIGNED"),
    symptom=Symptom.REFUSED,
)


def _prior(box: list[float], side: float, **options: Any) -> Problem:
    """Of a single place in an image of 8 by 8."""
    info = PriorBoxLayerInfo([side], [0.1], 0.5, **options)
    return Problem(holding([[0]]), holding(np.zeros((8, 8))), wanted([box, [0.1] * 4]), info)


def _clip_afterwards(steps: Steps, output: Operand) -> None:
    steps.native()
    boxes = output.part((output.dim(0), 1), ())
    activated(steps, boxes, "BOUNDED_RELU", 1, into=boxes)


Fault(
    "prior-box-steps",
    "CLPriorBoxLayer uses the first step for both axes",
    Where("PriorBoxLayer", seen="24.11", backends="CL"),
    applies=lambda info: info.steps()[0] not in (0, info.steps()[1]),
    remedy=Refusal("give it equal steps, or use NEPriorBoxLayer"),
    reproducer=lambda: _prior([0.375, 0.125, 0.625, 0.375], 2, steps=[8, 4]),
)
Fault(
    "prior-box-clip",
    "CLPriorBoxLayer ignores clip",
    Where("PriorBoxLayer", seen="24.11", backends="CL"),
    applies=lambda info: info.clip(),
    remedy=Detour("an activation clips the boxes", _clip_afterwards),
    reproducer=lambda: _prior([0, 0, 1, 1], 16, clip=True),
)
