"""Layers that pick the best boxes or classes."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._generated.enums import DetectionOutputLayerCodeType
from ..._generated.options import DetectionOutputLayerInfo, DetectionPostProcessLayerInfo
from ..._values.data_types import Array
from ._vocabulary import *

_DETECTION_OUTPUT = on_cpp("DetectionOutputLayer")
_POST_PROCESS = on_cpp("DetectionPostProcessLayer", backends="NE CPP")


def _rank_as_integers(steps: Steps, predictions: Term, k: int) -> None:
    """The bits of a float's magnitude are in the same order as its values."""

    def with_signs() -> None:
        values = predictions.as_f32()
        magnitudes = values.layer("AbsLayer").typed(DataType.S32)
        steps.native(predictions=(values < 0).select(-magnitudes, magnitudes))

    if not (has_ne := steps.has("AbsLayer")):
        _check_gaps(steps, predictions, k)
    otherwise = with_signs if has_ne else steps.native
    if predictions.is_f16:
        return otherwise()
    bits = predictions.typed(DataType.S32)
    steps.branch(Range(bits, 0, 2**31 - 1), passed=lambda: steps.native(predictions=bits), failed=otherwise)


Limit(
    "top-k-epsilon",
    "CPPTopKV takes floats within 1.2e-7 (F16: 1e-3) as equal, as most of a softmax is",
    on_cpp("TopKV"),
    applies=lambda predictions: predictions.is_float,
    remedy=Detour("integers in the same order are ranked", _rank_as_integers),
    reproducer=lambda: Problem(given([[1, 1e-9, 1e-10]]), given([2], "U32"), expect([0], "U8"), 2),
)


def _post_process(scores: Any, found: list[tuple[int, int]], per_box: int, regular: bool) -> Problem:
    """Two boxes that do not touch, and two classes. `found` are pairs of a box and a class."""
    boxes, rows = [[0, 0, 2, 2], [4, 4, 6, 6]], np.zeros((2 * per_box, 6))
    rows[: len(found)] = [(*boxes[box], label, scores[box][label]) for box, label in found]
    return Problem(
        given(np.zeros((2, 4))),
        given(np.pad(scores, [(0, 0), (1, 0)])),
        given([[1, 1, 2, 2], [5, 5, 2, 2]]),
        *map(expect, (rows[:, :4], rows[:, 4], rows[:, 5])),
        expect([len(found)]),
        DetectionPostProcessLayerInfo(2, per_box, 0.25, 0.5, 2, (1, 1, 1, 1), regular),
    )


Defect(
    "post-process-fast-classes",
    "DetectionPostProcessLayer's fast method mixes up the boxes, for several classes a detection",
    _POST_PROCESS,
    applies=lambda info: (
        not info.use_regular_nms() and min(info.max_classes_per_detection(), info.num_classes()) > 1
    ),
    remedy=Refusal("set use_regular_nms, or ask for one class"),
    reproducer=lambda: _post_process([[0.9, 0.8], [0.7, 0.6]], [(0, 0), (0, 1), (1, 0), (1, 1)], 2, False),
    source="CPPDetectionPostProcessLayer.cpp: run",
)

Defect(
    "post-process-manager",
    "CPPDetectionPostProcessLayer hands its scratch tensors to a memory manager, and never acquires them",
    on_cpp("DetectionPostProcessLayer"),
    applies=lambda steps: steps.is_managed,
    remedy=UNMANAGED,
    reproducer=lambda: Setup([_post_process([[0.9, 0], [0, 0]], [(0, 0)], 1, False)], managed=True),
    symptom=CRASH,
    source="CPPDetectionPostProcessLayer.cpp: run",
    usual=True,
)

Limit(
    "post-process-unused-rows",
    "DetectionPostProcessLayer writes only the first max_detections rows",
    _POST_PROCESS,
    applies=lambda info: info.max_classes_per_detection() > 1,
    remedy=filling(0, "boxes_out", "classes_out", "scores_out"),
    reproducer=lambda: _post_process([[0.9, 0], [0, 0]], [(0, 0)], 2, True),
)


def _one_prior(code: str = "CORNER", background: int = 1, rows: int = 1) -> Problem:
    return Problem(
        given([0, 0, 0, 0]),
        given([0.5]),
        given([[0, 0, 0.5, 0.5], [1.0] * 4]),
        expect([[0, 0, 0.5, 0, 0, 0.5, 0.5], [-1.0] * 7][:rows]),
        DetectionOutputLayerInfo(1, True, DetectionOutputLayerCodeType[code], rows, 0.5, -1, background),
    )


def _with_spare_background(steps: Steps, info: DetectionOutputLayerInfo) -> None:
    first = info.num_classes(), True, info.code_type(), info.keep_top_k(), info.nms_threshold(), info.top_k()
    last = info.confidence_threshold(), info.variance_encoded_in_target(), info.eta()
    steps.native(info=DetectionOutputLayerInfo(*first, info.num_classes(), *last))


Defect(
    "detection-output-tf-center",
    "CPPDetectionOutputLayer accepts TF_CENTER, and throws when it runs",
    _DETECTION_OUTPUT,
    applies=lambda info: info.code_type() is DetectionOutputLayerCodeType.TF_CENTER,
    remedy=Refusal("use DetectionPostProcessLayer for that coding"),
    reproducer=lambda: _one_prior("TF_CENTER"),
    symptom=THROWS,
    source="CPPDetectionOutputLayer.cpp: DecodeBBox",
)

Defect(
    "detection-output-no-background",
    "CPPDetectionOutputLayer throws for shared boxes with no background class, as both have the label -1",
    _DETECTION_OUTPUT,
    applies=lambda info: info.share_location() and info.background_label_id() == -1,
    remedy=Detour("the background gets a label that no class has", _with_spare_background),
    reproducer=lambda: _one_prior(background=-1),
    symptom=THROWS,
    source="CPPDetectionOutputLayer.cpp: run",
)

Limit(
    "detection-output-unused-rows",
    "CPPDetectionOutputLayer writes only the rows that it uses, and tells their number by a valid region",
    _DETECTION_OUTPUT,
    applies=lambda: True,
    remedy=filling(-1, "output"),
    reproducer=lambda: _one_prior(rows=2),
)


def _check_gaps(steps: Steps, predictions: Term, k: int) -> None:
    """Without NE no layer can reorder the bits of negative values, so ACL ranks those, unless it errs."""

    def is_too_close(values: Array) -> bool:
        """Only a score just below a row's k-th can be misjudged."""
        with np.errstate(all="ignore"):
            gaps = np.sort(values)[..., -k, None] - values if 0 < k <= values.shape[-1] else values[:0]
        is_left_to_acl = values.dtype != np.float32 or np.signbit(values).any()
        return bool(is_left_to_acl and ((gaps > 0) & (gaps <= np.finfo(values.dtype).eps)).any())

    steps.check_values(predictions, is_too_close, "use F32 with no negative value, or an ACL with neon=1")
