"""CPPBoxWithNonMaximaSuppressionLimit."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..._engine.operand import Operand
from ..._generated.enums import DataType, ReductionOperation
from ..._generated.options import BoxNMSLimitInfo
from ..._rules.box_limit import candidates_in
from ..detours import activated, as_f32, convert
from ..planner import Steps
from ..problem import Problem, holding, wanted
from ..record import ALL_WITH_CPP, Detour, Fault, Refusal, Where
from ._detecting import fitting, numbers, real_coordinates, scratch, selected

_WHERE = Where("BoxWithNonMaximaSuppressionLimit", seen=ALL_WITH_CPP, backends="CPP")
_ROWS = ("scores_out", "boxes_out", "classes_out", "keeps")  # the outputs with a row for each detection
_APART = ((0, 0, 9, 9), (20, 0, 29, 9), (40, 0, 41, 1))  # the last is small


def _three(
    kept: int,
    rows: int = 3,
    *,
    scores: Any = (3, 2, 1),
    classes: int = 2,
    kind: str = "F32",
    **arguments: Any,
) -> Problem:
    """Three boxes that do not touch, of which the first `kept` are found."""
    used = np.arange(rows) < kept
    return Problem(
        holding(np.tile(np.reshape(scores, (3, 1)), classes), kind),
        holding(np.tile(_APART, classes), kind),
        arguments.pop("batch_splits_in", None),
        wanted(scores[:rows] * used, kind, defined=used | (not arguments)),
        wanted(_APART[:rows] * used[:, None], kind, defined=used[:, None] | (not arguments)),
        wanted((classes - 1) * used, kind, defined=used | (not arguments)),
        **arguments,
    )


def _plainer(info: BoxNMSLimitInfo, limit: int) -> BoxNMSLimitInfo:
    """With no size filter."""
    soft = (
        info.soft_nms_enabled(),
        info.soft_nms_method(),
        info.soft_nms_sigma(),
        info.soft_nms_min_score_thres(),
    )
    return BoxNMSLimitInfo(info.score_thresh(), info.nms(), limit, *soft)


def _with_room_for_all(
    steps: Steps, scores: Operand, boxes: Operand, scores_out: Operand, info: BoxNMSLimitInfo
) -> None:
    classes, candidates, rows = scores.dim(0), candidates_in(scores), scores_out.count
    scores, boxes, room = as_f32(steps, scores), real_coordinates(steps, boxes), max(rows, candidates)
    if info.suppress_size():
        fits = fitting(steps, boxes, info.min_size(), (info.im_width(), info.im_height()))
        lowest = numbers(steps, np.full(scores.count, -math.inf))
        scores = selected(steps, fits, scores.view(shape=lowest.shape), lowest).view(shape=scores.shape)
    # The limit of a single class is kept here, by taking the first rows.
    limit = info.detections_per_im()
    most = limit if classes == 1 and 0 < limit < candidates else candidates
    found = {name: scratch(steps, *[4] * (name == "boxes_out"), room) for name in _ROWS}
    counts = scratch(steps, classes, data_type=DataType.U32)
    steps.native(
        scores=scores,
        boxes=boxes,
        splits=None,
        splits_out=None,
        keeps_size=counts,
        info=_plainer(info, limit * (classes > 1)),
        **found,
    )
    each, total = (
        activated(steps, as_f32(steps, counts.view(data_type=DataType.S32)), "BOUNDED_RELU", most),
        scratch(steps, 1),
    )
    steps.layer("ReductionOperation", each, total, 0, ReductionOperation.SUM)
    if rows < most:
        steps.check_range(
            total, 0, rows, f"for those that tie with the last, give the outputs {candidates} rows"
        )
    for name, part in found.items():
        if output := steps.argument(name):
            width = part.shape[:-1]
            if most < min(rows, candidates):
                steps.layer("Fill", part.part((*width, room - most), (*[0] * len(width), most)), 0)
            convert(steps, part.part((*width, rows), ()).view(shape=output.shape), output)
    if keeps_size := steps.argument("keeps_size"):
        convert(steps, each, keeps_size.view(data_type=DataType.S32))
    if splits_out := steps.argument("splits_out"):
        convert(steps, total, splits_out)


_WITH_ROOM = Detour(
    "it runs in F32, on private outputs with room for every box", _with_room_for_all, refuses=True
)

Fault(
    "box-limit-images",
    "CPPBoxWithNonMaximaSuppressionLimit ignores where one image ends, and gives each the boxes of all",
    _WHERE,
    applies=lambda splits: splits is not None and splits.count > 1,
    remedy=Refusal("run the layer once for each image"),
    reproducer=lambda: _three(3, batch_splits_in=holding([2, 1])),
)
Fault(
    "box-limit-overrun",
    "CPPBoxWithNonMaximaSuppressionLimit goes past its limit, and past outputs of that size, "
    "for a single class or scores that tie",
    _WHERE,
    applies=lambda scores, scores_out, info: (
        scores_out.count < candidates_in(scores)
        or (scores.dim(0) == 1 and 0 < info.detections_per_im() < scores.count)
    ),
    remedy=_WITH_ROOM,
    reproducer=lambda: _three(2, 2, classes=1, info=BoxNMSLimitInfo(detections=2)),
)
Fault(
    "box-limit-size-filter",
    "CPPBoxWithNonMaximaSuppressionLimit holds min_size against overlaps with better boxes, not the box",
    _WHERE,
    applies=lambda info: info.suppress_size(),
    remedy=_WITH_ROOM,
    reproducer=lambda: _three(
        2, info=BoxNMSLimitInfo(suppress_size=True, min_size=5, im_width=99, im_height=99)
    ),
)
Fault(
    "box-limit-counts",
    "CPPBoxWithNonMaximaSuppressionLimit leaves ties out of its total, and needs keeps with keeps_size",
    _WHERE,
    applies=lambda scores, splits_out, keeps, keeps_size, info: (
        (keeps is None) != (keeps_size is None)
        or (splits_out is not None and 0 < info.detections_per_im() < candidates_in(scores))
    ),
    remedy=_WITH_ROOM,
    reproducer=lambda: _three(
        3, scores=(1, 1, 1), batch_splits_out=wanted([3]), info=BoxNMSLimitInfo(detections=2)
    ),
)
Fault(
    "box-limit-types",
    "CPPBoxWithNonMaximaSuppressionLimit overflows in F16 on a box of 256 by 256, "
    "and with F16 or quantized scores mishandles F32 outputs and unused rows",
    _WHERE,
    applies=lambda scores: scores.data_type is not DataType.F32,
    remedy=_WITH_ROOM,
    reproducer=lambda: Problem(
        holding([[2], [1]], "QASYMM8", 1),
        holding([[0, 0, 8, 8], [80, 0, 88, 8]], "QASYMM16", 0.125),
        None,
        wanted([2, 1], "QASYMM8", 1),
        wanted([[0, 0, 8, 8], [80, 0, 88, 8]], "QASYMM16", 0.125),
        wanted([0, 0]),
    ),
)


def _clear_first(steps: Steps) -> None:
    for output in filter(None, map(steps.argument, _ROWS)):
        steps.layer("Fill", output, 0)
        steps.roles.writes_part(output)
    steps.native()


Fault(
    "box-limit-unused-rows",
    "CPPBoxWithNonMaximaSuppressionLimit leaves old values in the rows that it does not use",
    _WHERE,
    applies=lambda: True,
    remedy=Detour("the outputs are filled with 0 first", _clear_first),
    reproducer=lambda: _three(2, scores=(3, 2, 0)),
)
