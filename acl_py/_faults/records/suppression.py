"""Layers that pick the best boxes or classes."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._engine.operand import Operand
from ..._generated.enums import DataType, DetectionOutputLayerCodeType
from ..._generated.options import DetectionOutputLayerInfo, DetectionPostProcessLayerInfo
from ..._values.data_types import Array
from ..detours import as_f32, plain
from ..planner import Steps
from ..problem import Problem, holding, wanted
from ..record import ALL_WITH_CPP, Detour, Fault, Refusal, Setup, Where
from ._detecting import compared, selected

_DETECTION_OUTPUT = Where("DetectionOutputLayer", seen=ALL_WITH_CPP, backends="CPP")
_POST_PROCESS = Where("DetectionPostProcessLayer", seen=ALL_WITH_CPP, backends="NE CPP")


def _rank_without_ne(steps: Steps, predictions: Operand, k: int) -> None:
    """No layer can reorder the bits of negative values, so ACL ranks those as floats, unless it would err."""
    is_f32 = predictions.data_type is DataType.F32

    def is_too_close(values: Array) -> bool:
        """Only a score just below a row's k-th can be misjudged."""
        with np.errstate(all="ignore"):
            gaps = np.sort(values)[..., -k, None] - values if 0 < k <= values.shape[-1] else values[:0]
        is_left_to_acl = not is_f32 or np.signbit(values).any()
        return bool(is_left_to_acl and ((gaps > 0) & (gaps <= np.finfo(values.dtype).eps)).any())

    steps.check_values(predictions, is_too_close, "use F32 with no negative value, or an ACL with neon=1")
    if is_f32:
        bits = predictions.view(data_type=DataType.S32)
        test = steps.test_range(bits, 0, 2**31 - 1)
        with steps.when(test, True):
            steps.native(predictions=bits)
        with steps.when(test, False):
            steps.native()


def _rank_as_integers(steps: Steps, predictions: Operand, k: int) -> None:
    """The bits of a float's magnitude are in the same order as its values."""
    if not steps.has("AbsLayer"):
        return _rank_without_ne(steps, predictions, k)
    values = as_f32(steps, predictions)
    magnitude, negated = plain(steps, values), plain(steps, values, DataType.S32)
    bits = magnitude.view(data_type=DataType.S32)
    steps.layer("AbsLayer", values, magnitude)
    steps.layer("NegLayer", bits, negated)
    steps.native(predictions=selected(steps, compared(steps, values, "Less", 0), negated, bits))


Fault(
    "top-k-epsilon",
    "CPPTopKV takes floats within 1.2e-7 (F16: 1e-3) as equal, as most of a softmax is",
    Where("TopKV", seen=ALL_WITH_CPP, backends="CPP"),
    applies=lambda predictions: predictions.data_type in (DataType.F32, DataType.F16),
    remedy=Detour("integers in the same order are ranked", _rank_as_integers),
    reproducer=lambda: Problem(holding([[1, 1e-9, 1e-10]]), holding([2], "U32"), wanted([0], "U8"), 2),
)


def _post_process(scores: Any, found: list[tuple[int, int]], per_box: int, regular: bool) -> Problem:
    """Two boxes that do not touch, and two classes. `found` are pairs of a box and a class."""
    boxes, rows = [[0, 0, 2, 2], [4, 4, 6, 6]], np.zeros((2 * per_box, 6))
    rows[: len(found)] = [(*boxes[box], label, scores[box][label]) for box, label in found]
    return Problem(
        holding(np.zeros((2, 4))),
        holding(np.pad(scores, [(0, 0), (1, 0)])),
        holding([[1, 1, 2, 2], [5, 5, 2, 2]]),
        *map(wanted, (rows[:, :4], rows[:, 4], rows[:, 5])),
        wanted([len(found)]),
        DetectionPostProcessLayerInfo(2, per_box, 0.25, 0.5, 2, (1, 1, 1, 1), regular),
    )


def _clear_first(steps: Steps, boxes_out: Operand, classes_out: Operand, scores_out: Operand) -> None:
    for output in (boxes_out, classes_out, scores_out):
        steps.layer("Fill", output, 0)
    steps.native()


Fault(
    "post-process-fast-classes",
    "DetectionPostProcessLayer's fast method mixes up the boxes, for several classes a detection",
    _POST_PROCESS,
    applies=lambda info: (
        not info.use_regular_nms() and min(info.max_classes_per_detection(), info.num_classes()) > 1
    ),
    remedy=Refusal("set use_regular_nms, or ask for one class"),
    reproducer=lambda: _post_process([[0.9, 0.8], [0.7, 0.6]], [(0, 0), (0, 1), (1, 0), (1, 1)], 2, False),
)
Fault(
    "post-process-manager",
    "CPPDetectionPostProcessLayer hands its scratch tensors to a memory manager, and never acquires them",
    Where("DetectionPostProcessLayer", seen=ALL_WITH_CPP, backends="CPP"),
    applies=lambda steps: steps.is_managed,
    remedy=Detour("it keeps its own memory", lambda steps: steps.roles.unmanaged()),
    reproducer=lambda: Setup([_post_process([[0.9, 0], [0, 0]], [(0, 0)], 1, False)], managed=True),
)
Fault(
    "post-process-unused-rows",
    "DetectionPostProcessLayer leaves old values in the rows after the first max_detections",
    _POST_PROCESS,
    applies=lambda info: info.max_classes_per_detection() > 1,
    remedy=Detour("the outputs are filled with 0 first", _clear_first),
    reproducer=lambda: _post_process([[0.9, 0], [0, 0]], [(0, 0)], 2, True),
)


def _one_prior(code: str = "CORNER", background: int = 1, rows: int = 1) -> Problem:
    return Problem(
        holding([0, 0, 0, 0]),
        holding([0.5]),
        holding([[0, 0, 0.5, 0.5], [1.0] * 4]),
        wanted([[0, 0, 0.5, 0, 0, 0.5, 0.5], [-1.0] * 7][:rows]),
        DetectionOutputLayerInfo(1, True, DetectionOutputLayerCodeType[code], rows, 0.5, -1, background),
    )


def _with_spare_background(steps: Steps, info: DetectionOutputLayerInfo) -> None:
    first = info.num_classes(), True, info.code_type(), info.keep_top_k(), info.nms_threshold(), info.top_k()
    last = info.confidence_threshold(), info.variance_encoded_in_target(), info.eta()
    steps.native(info=DetectionOutputLayerInfo(*first, info.num_classes(), *last))


def _mark_first(steps: Steps, output: Operand) -> None:
    steps.layer("Fill", output, -1)
    steps.native()


Fault(
    "detection-output-tf-center",
    "CPPDetectionOutputLayer accepts TF_CENTER, and throws when it runs",
    _DETECTION_OUTPUT,
    applies=lambda info: info.code_type() is DetectionOutputLayerCodeType.TF_CENTER,
    remedy=Refusal("use DetectionPostProcessLayer for that coding"),
    reproducer=lambda: _one_prior("TF_CENTER"),
)
Fault(
    "detection-output-no-background",
    "CPPDetectionOutputLayer throws for shared boxes with no background class, as both have the label -1",
    _DETECTION_OUTPUT,
    applies=lambda info: info.share_location() and info.background_label_id() == -1,
    remedy=Detour("the background gets a label that no class has", _with_spare_background),
    reproducer=lambda: _one_prior(background=-1),
)
Fault(
    "detection-output-unused-rows",
    "CPPDetectionOutputLayer leaves old values in unused rows, and tells their number only by a valid region",
    _DETECTION_OUTPUT,
    applies=lambda: True,
    remedy=Detour("the output is filled with -1 first", _mark_first),
    reproducer=lambda: _one_prior(rows=2),
)
