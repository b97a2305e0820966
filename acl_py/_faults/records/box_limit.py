"""CPPBoxWithNonMaximaSuppressionLimit."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..._generated.options import BoxNMSLimitInfo
from ..._rules.box_limit import candidates_in
from ._detecting import fitting
from ._vocabulary import *

_WHERE = on_cpp("BoxWithNonMaximaSuppressionLimit")
_ROWS = ("scores_out", "boxes_out", "classes_out", "keeps")  # the outputs with a row for each detection
_APART = ((0, 0, 9, 9), (20, 0, 29, 9), (40, 0, 41, 1))  # the last is small


def _three(kept: int, rows: int = 3, scores: Any = (3, 2, 1), classes: int = 2, **arguments: Any) -> Problem:
    """Three boxes that do not touch, of which the first `kept` are found."""
    used = np.arange(rows) < kept
    defined = used | (not arguments)
    return Problem(
        given(np.tile(np.reshape(scores, (3, 1)), classes)),
        given(np.tile(_APART, classes)),
        arguments.pop("batch_splits_in", None),
        expect(scores[:rows] * used, defined=defined),
        expect(_APART[:rows] * used[:, None], defined=defined[:, None]),
        expect((classes - 1) * used, defined=defined),
        **arguments,
    )


def _with_room_for_all(
    steps: Steps, scores: Term, boxes: Term, scores_out: Term, info: BoxNMSLimitInfo
) -> None:
    classes, candidates, rows = scores.dim(0), candidates_in(scores), scores_out.count
    scores, boxes, room = scores.as_f32(), boxes.as_f32(), max(rows, candidates)
    if info.suppress_size():
        fits = fitting(boxes, info.min_size(), (info.im_width(), info.im_height()))
        scores = fits.select(scores, scores.filled(-math.inf))
    # The limit of a single class is kept here, by taking the first rows.
    limit = info.detections_per_im()
    most = limit if classes == 1 and 0 < limit < candidates else candidates
    soft = (
        info.soft_nms_enabled(),
        info.soft_nms_method(),
        info.soft_nms_sigma(),
        info.soft_nms_min_score_thres(),
    )
    unfiltered = BoxNMSLimitInfo(info.score_thresh(), info.nms(), limit if classes > 1 else 0, *soft)
    found = {name: scores.blank(shape=(4, room) if name == "boxes_out" else (room,)) for name in _ROWS}
    counts = scores.blank(shape=(classes,), data_type=DataType.U32)
    steps.native(
        scores=scores, boxes=boxes, splits=None, splits_out=None, keeps_size=counts, info=unfiltered, **found
    )
    each = counts.typed(DataType.S32).as_f32().activation("BOUNDED_RELU", most)
    total = each.reduced(0, "SUM")
    if rows < most:
        steps.check_range(
            total, 0, rows, f"for those that tie with the last, give the outputs {candidates} rows"
        )
    for name, part in found.items():
        if output := steps.argument(name):
            width = part.shape[:-1]
            if most < min(rows, candidates):
                steps.layer("Fill", part.part((*width, room - most), (*[0] * len(width), most)), 0)
            part.part((*width, rows), ()).view(shape=output.shape).store(output)
    if keeps_size := steps.argument("keeps_size"):
        each.store(keeps_size.typed(DataType.S32))
    if splits_out := steps.argument("splits_out"):
        total.store(splits_out)


_WITH_ROOM = Detour(
    "it runs in F32, on private outputs with room for every box", _with_room_for_all, refuses=True
)

Defect(
    "box-limit-images",
    "CPPBoxWithNonMaximaSuppressionLimit ignores where one image ends, and gives each the boxes of all",
    _WHERE,
    applies=lambda splits: splits is not None and splits.count > 1,
    remedy=Refusal("run the layer once for each image"),
    reproducer=lambda: _three(3, batch_splits_in=given([2, 1])),
    source="CPPBoxWithNonMaximaSuppressionLimitKernel.cpp: run_nmslimit",
    usual=True,
)

Defect(
    "box-limit-overrun",
    "CPPBoxWithNonMaximaSuppressionLimit goes past its limit, and past outputs of that size, for a "
    "single class or scores that tie",
    _WHERE,
    applies=lambda scores, scores_out, info: (
        scores_out.count < candidates_in(scores)
        or (scores.dim(0) == 1 and 0 < info.detections_per_im() < scores.count)
    ),
    remedy=_WITH_ROOM,
    reproducer=lambda: _three(2, 2, classes=1, info=BoxNMSLimitInfo(detections=2)),
    symptom=CRASH,
    source="CPPBoxWithNonMaximaSuppressionLimitKernel.cpp: run_nmslimit",
    usual=True,
)

Defect(
    "box-limit-size-filter",
    "CPPBoxWithNonMaximaSuppressionLimit holds min_size against overlaps with better boxes, not the box",
    _WHERE,
    applies=lambda info: info.suppress_size(),
    remedy=_WITH_ROOM,
    reproducer=lambda: _three(
        2, info=BoxNMSLimitInfo(suppress_size=True, min_size=5, im_width=99, im_height=99)
    ),
    source="CPPBoxWithNonMaximaSuppressionLimitKernel.cpp: NonMaximaSuppression",
    usual=True,
)

Limit(
    "box-limit-outputs",
    "CPPBoxWithNonMaximaSuppressionLimit works in the scores' type, leaves ties out of its total, and "
    "needs keeps with keeps_size",
    _WHERE,
    applies=lambda scores, splits_out, keeps, keeps_size, info: (
        not scores.is_f32
        or (keeps is None) != (keeps_size is None)
        or (splits_out and 0 < info.detections_per_im() < candidates_in(scores))
    ),
    remedy=_WITH_ROOM,
    reproducer=lambda: _three(
        3, scores=(1, 1, 1), batch_splits_out=expect([3]), info=BoxNMSLimitInfo(detections=2)
    ),
)


Limit(
    "box-limit-unused-rows",
    "CPPBoxWithNonMaximaSuppressionLimit does not write the rows that it has no detection for",
    _WHERE,
    applies=lambda: True,
    remedy=filling(0, *_ROWS),
    reproducer=lambda: _three(2, scores=(3, 2, 0)),
)
