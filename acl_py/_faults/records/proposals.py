"""GenerateProposalsLayer."""

from __future__ import annotations

import contextlib
import math
from typing import Any

import numpy as np

from ..._engine.operand import Operand
from ..._generated.enums import (
    DataLayout,
    DataType,
    DetectionOutputLayerCodeType,
    ReductionOperation,
)
from ..._generated.options import BoundingBoxTransformInfo, DetectionOutputLayerInfo, GenerateProposalsInfo
from ..._values.data_types import LARGEST_F32
from ..detours import activated, as_f32, convert
from ..planner import Steps
from ..problem import Problem, holding, wanted
from ..record import ALL, Detour, Fault, Where
from ._composing import added
from ._detecting import compared, fitting, numbers, scratch, selected

# DetectionOutputLayer's boxes end after their last pixel.
_LAST_PIXEL = (0, 0, 1, 1)
# It is ranked first and touches no box in the image. Being infinite, it suppresses its copies at any
# threshold.
_DECOY = (-math.inf, -math.inf, -2, -2)
_GROWTH = 4


def _by_anchor(steps: Steps, maps: Operand, width: int) -> Operand:
    """One F32 row for each anchor at each place."""
    result = as_f32(steps, maps)
    if maps.layout is DataLayout.NCHW:
        source, result = result, steps.temporary(result, shape=())
        steps.layer("Permute", source, result, (2, 0, 1))
    return result.view(shape=(width, maps.count // width), layout=DataLayout.NCHW)


def _boxes(
    steps: Steps, maps: Operand, deltas: Operand, anchors: Operand, info: GenerateProposalsInfo
) -> Operand:
    rows, columns = np.indices((maps.dim("H"), maps.dim("W"))).reshape(2, -1, 1)
    with np.errstate(over="ignore"):
        shifts = numbers(steps, np.stack([columns, rows] * 2, -1) / info.spatial_scale())
    placed = added(steps, as_f32(steps, anchors).view(layout=DataLayout.NCHW), shifts)
    boxes, image = (
        scratch(steps, 4, maps.count),
        BoundingBoxTransformInfo(info.im_width(), info.im_height(), 1),
    )
    steps.layer(
        "BoundingBoxTransform", placed.view(shape=boxes.shape), boxes, _by_anchor(steps, deltas, 4), image
    )
    return boxes


def _after(steps: Steps, first: Any, rows: Operand) -> Operand:
    result = scratch(steps, rows.count + len(first))
    steps.layer("ConcatenateLayer", [numbers(steps, first), rows.view(shape=(rows.count,))], result, 0)
    return result


def _suppressed(
    steps: Steps, boxes: Operand, ranks: Operand, before: int, after: int, threshold: float
) -> Operand:
    """DetectionOutputLayer's rows for the first `after` survivors of the `before` best. Row 0 is the decoy's.

    Its work is the candidates times the survivors, and it never stops early. But the survivors of the best
    few are the first of all, so it gets more candidates only as long as too few survive.
    """
    found, taken = scratch(steps, 7, after + 1), min(2 * after, before)
    priors = numbers(steps, np.tile(_LAST_PIXEL, (2, ranks.count)))
    with contextlib.ExitStack() as too_few:
        while True:
            info = DetectionOutputLayerInfo(
                1,
                True,
                DetectionOutputLayerCodeType.CORNER,
                after + 1,
                threshold,
                taken + 1,
                1,
                -math.inf,
                True,
            )
            steps.layer("DetectionOutputLayer", boxes, ranks, priors, found, info)
            if taken == before:
                break
            last_is_used = steps.test_range(found.part((1, 1), (0, after)), 0, 0)
            too_few.enter_context(steps.when(last_is_used, False))
            taken = min(_GROWTH * taken, before)
    return found


def _in_layers(
    steps: Steps, scores: Operand, deltas: Operand, anchors: Operand, info: GenerateProposalsInfo
) -> None:
    if steps.backend == "CL":
        steps.refuse("use NEGenerateProposalsLayer, which is corrected")
    total = scores.count
    before = info.pre_nms_topN() if 0 < info.pre_nms_topN() < total else total
    after = info.post_nms_topN() if 0 < info.post_nms_topN() < before else before
    boxes = _after(steps, _DECOY, _boxes(steps, scores, deltas, anchors, info))
    if (min_size := info.min_size() * info.im_scale()) > 1:
        # A small box still counts among the best, so it becomes a copy of the decoy.
        rows, decoys = boxes.view(shape=(4, total + 1)), numbers(steps, np.tile(_DECOY, (total + 1, 1)))
        boxes = selected(steps, fitting(steps, rows, min_size), rows, decoys).view(shape=boxes.shape)
    ranks = activated(steps, _by_anchor(steps, scores, 1), "LU_BOUNDED_RELU", LARGEST_F32, -math.inf)
    found = _suppressed(steps, boxes, _after(steps, [math.inf], ranks), before, after, info.nms_thres())
    _write(steps, found.part((7, after), (0, 1)))


def _write(steps: Steps, found: Operand) -> None:
    """The rows of `found` are (0, 0, score, box), or all -1."""
    rows, spare = found.dim(1), steps.argument("scores").count - found.dim(1)
    used = activated(steps, found.part((1, rows), ()).view(shape=(rows,)), "LINEAR", 1, 1)
    ranks = selected(
        steps, compared(steps, used, "Greater", 0), found.part((1, rows), (2, 0)).view(shape=(rows,)), used
    )
    boxes = added(steps, found.part((4, rows), (3, 0)), numbers(steps, np.negative(_LAST_PIXEL)))
    for values, padding, name in (
        (activated(steps, boxes, "RELU"), [(1, 0), (0, spare)], "boxes_out"),
        (ranks, [(0, spare)], "scores_out"),
    ):
        padded = steps.temporary(values, shape=steps.argument(name).shape)
        steps.layer("PadLayer", values, padded, padding)
        convert(steps, padded, steps.argument(name))
    count = scratch(steps, 1)
    steps.layer("ReductionOperation", used, count, 0, ReductionOperation.SUM)
    convert(steps, count, steps.argument("count_out").view(data_type=DataType.S32))


def _two_apart(scores: list[float], kept: int, after: int = 300, min_size: float = 0) -> Problem:
    """Two boxes that do not touch, the better one first."""
    used = np.arange(2) < kept
    return Problem(
        holding([[scores]]),
        holding(np.zeros((4, 1, 2))),
        holding([[0, 0, 9, 9]]),
        wanted(np.array([[0, 0, 0, 10, 10], [0, 32, 0, 42, 10]]) * used[:, None]),
        wanted(scores * used),
        wanted([kept], "U32"),
        GenerateProposalsInfo(64, 64, 1, 1 / 32, 6000, after, 0.7, min_size),
    )


_WHERE = Where("GenerateProposalsLayer", seen=ALL, backends="NE CL")
_IN_LAYERS = Detour("it is made of other layers, in F32; refused on CL", _in_layers, refuses=True)

Fault(
    "proposals-top-n",
    "GenerateProposalsLayer keeps more boxes than a topN allows, and overruns its buffers with them",
    _WHERE,
    applies=lambda scores, info: min(info.pre_nms_topN(), info.post_nms_topN()) < scores.count,
    remedy=_IN_LAYERS,
    reproducer=lambda: _two_apart([2, 1], 1, after=1),
)
Fault(
    "proposals-min-size",
    "GenerateProposalsLayer holds min_size against overlaps with better boxes, and drops all that are apart",
    _WHERE,
    applies=lambda info: info.min_size() * info.im_scale() > 0,
    remedy=_IN_LAYERS,
    reproducer=lambda: _two_apart([2, 1], 2, min_size=4),
)
Fault(
    "proposals-low-scores",
    "GenerateProposalsLayer drops each score up to 0, and leaves old values in the rows that it does not use",
    _WHERE,
    applies=lambda: True,
    remedy=_IN_LAYERS,
    reproducer=lambda: _two_apart([2, -1], 2),
)
