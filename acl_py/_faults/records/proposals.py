"""GenerateProposalsLayer."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..._generated.enums import DetectionOutputLayerCodeType
from ..._generated.options import BoundingBoxTransformInfo, DetectionOutputLayerInfo, GenerateProposalsInfo
from ._detecting import fitting
from ._vocabulary import *

# DetectionOutputLayer's boxes end after their last pixel.
_LAST_PIXEL = (0, 0, 1, 1)
# It is ranked first and touches no box in the image. Being infinite, it suppresses its copies at any
# threshold.
_DECOY = (-math.inf, -math.inf, -2, -2)
_GROWTH = 4


def _by_anchor(maps: Term, width: int) -> Term:
    """One F32 row for each anchor at each place."""
    result = maps.as_f32().permuted(2, 0, 1) if maps.layout is NCHW else maps.as_f32()
    return result.view(shape=(width, maps.count // width), layout=NCHW)


def _boxes(steps: Steps, maps: Term, deltas: Term, anchors: Term, info: GenerateProposalsInfo) -> Term:
    rows, columns = np.indices((maps.dim("H"), maps.dim("W"))).reshape(2, -1, 1)
    with np.errstate(over="ignore"):
        placed = anchors.as_f32().view(layout=NCHW) + np.stack([columns, rows] * 2, -1) / info.spatial_scale()
    image = BoundingBoxTransformInfo(info.im_width(), info.im_height(), 1)
    return placed.shaped(4, maps.count).layer("BoundingBoxTransform", _by_anchor(deltas, 4), image)


def _after(steps: Steps, first: Any, rows: Term) -> Term:
    result = rows.blank(shape=(rows.count + len(first),))
    steps.layer("ConcatenateLayer", [rows.constant(first), rows.shaped(rows.count)], result, 0)
    return result


def _suppressed(steps: Steps, boxes: Term, ranks: Term, before: int, after: int, threshold: float) -> Term:
    """DetectionOutputLayer's rows for the first `after` survivors of the `before` best. Row 0 is the decoy's.

    Its work is the candidates times the survivors, and it never stops early. But the survivors of the best
    few are the first of all, so it gets more candidates only as long as too few survive.
    """
    found, priors = boxes.blank(shape=(7, after + 1)), boxes.constant(np.tile(_LAST_PIXEL, (2, ranks.count)))

    def suppress(taken: int) -> None:
        code = DetectionOutputLayerCodeType.CORNER
        info = DetectionOutputLayerInfo(1, True, code, after + 1, threshold, taken + 1, 1, -math.inf, True)
        steps.layer("DetectionOutputLayer", boxes, ranks, priors, found, info)
        if taken < before:
            last_is_used = found.part((1, 1), (0, after)).within(0)
            steps.branch(last_is_used, failed=lambda: suppress(min(_GROWTH * taken, before)))

    suppress(min(2 * after, before))
    return found


def _in_layers(steps: Steps, scores: Term, deltas: Term, anchors: Term, info: GenerateProposalsInfo) -> None:
    if steps.backend == "CL":
        steps.refuse("use NEGenerateProposalsLayer, which is corrected")
    total = scores.count
    before = info.pre_nms_topN() if 0 < info.pre_nms_topN() < total else total
    after = info.post_nms_topN() if 0 < info.post_nms_topN() < before else before
    boxes = _after(steps, _DECOY, _boxes(steps, scores, deltas, anchors, info))
    if (min_size := info.min_size() * info.im_scale()) > 1:
        # A small box still counts among the best, so it becomes a copy of the decoy.
        rows, decoys = boxes.shaped(4, total + 1), boxes.constant(np.tile(_DECOY, (total + 1, 1)))
        boxes = fitting(rows, min_size).select(rows, decoys).view(shape=boxes.shape)
    ranks = _after(steps, [math.inf], _by_anchor(scores, 1).clamped(-math.inf, LARGEST_F32))
    found = _suppressed(steps, boxes, ranks, before, after, info.nms_thres())
    _write(found.part((7, after), (0, 1)), *steps.tensors("boxes_out", "scores_out", "count_out"))


def _write(found: Term, boxes_out: Term, scores_out: Term, count_out: Term) -> None:
    """The rows of `found` are (0, 0, score, box), or all -1."""
    rows = found.dim(1)
    used, spare = found.part((1, rows), ()).shaped(rows).linear(1, 1), (0, scores_out.count - rows)
    boxes = (found.part((4, rows), (3, 0)) - _LAST_PIXEL).activation("RELU")
    boxes.padded([(1, 0), spare]).store(boxes_out)
    (used > 0).select(found.part((1, rows), (2, 0)).shaped(rows), used).padded([spare]).store(scores_out)
    used.reduced(0, "SUM").store(count_out.typed(DataType.S32))


def _two_apart() -> Problem:
    """Two boxes that do not touch, of which one is asked for."""
    inputs = given([[[2, 1]]]), given(np.zeros((4, 1, 2))), given([[0, 0, 9, 9]])
    outputs = expect([[0, 0, 0, 10, 10], [0] * 5]), expect([2, 0]), expect([1], "U32")
    return Problem(*inputs, *outputs, GenerateProposalsInfo(64, 64, 1, 1 / 32, 6000, 1, 0.7, 0))


Defect(
    "proposals-top-n",
    "GenerateProposalsLayer overruns its buffers with more boxes than a topN allows, and holds min_size "
    "against overlaps. By design it also drops scores up to 0, and leaves unused rows unwritten",
    on_cpu_and_cl("GenerateProposalsLayer"),
    applies=lambda: True,
    remedy=Detour("it is made of other layers, in F32; refused on CL", _in_layers, refuses=True),
    reproducer=_two_apart,
    symptom=CRASH,
    source="CPPBoxWithNonMaximaSuppressionLimitKernel.cpp: run_nmslimit",
    usual=True,
)
