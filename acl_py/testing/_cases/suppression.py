"""Layers that pick the best boxes or classes."""

from __future__ import annotations

import math

import numpy as np

from ..._faults.problem import Data, Problem, expect, given
from ..._generated.build_config import BACKENDS
from ..._generated.enums import DataType, DetectionOutputLayerCodeType, NMSType
from ..._generated.options import BoxNMSLimitInfo, DetectionOutputLayerInfo, DetectionPostProcessLayerInfo
from ..._values.data_types import QUANTIZED, Array
from ..._values.scalars import QuantizationInfo
from .._draw import Draw
from . import case
from ._boxes import (
    THRESHOLDS,
    best_first,
    coordinates,
    distinct_scores,
    expect_coordinates,
    from_centres,
    given_real,
    in_rows,
    overlap,
    random_boxes,
    unsuppressed,
)
from ._common import FLOATS, QUANTIZED_8

_CODES = [code for code in DetectionOutputLayerCodeType if code.name != "TF_CENTER"]


@case("TopKV", data_type=(*FLOATS, DataType.S32, *QUANTIZED_8))
def in_top_k(draw: Draw, data_type: DataType) -> Problem:
    batches, classes = draw.integer(1, 19), draw.width()
    reach = draw.choice([4, 1e-3, 1e-9]) if data_type in FLOATS else None
    predictions = draw.tensor((batches, classes), data_type, reach and -reach, reach)
    targets, k = draw.tensor((batches,), DataType.U32, 0, classes - 1), draw.integer(0, classes)
    better = (predictions.real > predictions.real[np.arange(batches), targets.stored, None]).sum(1)
    if draw.flag():
        predictions.quantization = QuantizationInfo()
    found = expect(better < k, like=targets, data_type=DataType.U8)
    return Problem(predictions, targets, found, k, may_refuse=reach in (1e-3, 1e-9) and "NE" not in BACKENDS)


@case("NonMaximumSuppression", threshold=THRESHOLDS)
def suppress(draw: Draw, threshold: float) -> Problem:
    count, most, least = draw.integer(1, 24), draw.integer(1, 12), draw.choice([0, 0.25])
    boxes, scores = (
        given(random_boxes(draw, (count,)), DataType.F32),
        distinct_scores(draw, (count,), DataType.F32),
    )
    order, room = best_first(scores.real, np.flatnonzero(scores.real >= least)), most + draw.choice([0, 3])
    kept = in_rows(unsuppressed(boxes.real, order, threshold)[:most], (room,), -1)
    indices = expect(
        kept, like=boxes, data_type=DataType.S32, defined=np.arange(room) < most, inferable=room == most
    )
    return Problem(boxes, scores, indices, most, least, threshold)


@case("DetectionPostProcessLayer", data_type=(DataType.F32, *QUANTIZED_8), method=("fast", "regular"))
def post_process(draw: Draw, data_type: DataType, method: str) -> Problem:
    count, classes, most, per_class = (
        draw.integer(1, 12),
        draw.integer(1, 3),
        draw.integer(1, 6),
        draw.integer(1, 4),
    )
    per_box = draw.integer(1, 2 if method == "regular" or draw.wild else 1)
    threshold, scales = draw.choice(THRESHOLDS), (10, 8, 5, 4)
    # An encoding is an exponent, and the area of a box must fit a float.
    bounds = (-4, 4) if data_type is DataType.F32 and draw.hard != "specials" else ()
    scale, offset = draw.quantization(data_type).uniform()
    quantization = QuantizationInfo(min(scale, 0.1), offset) if scale else QuantizationInfo()
    encodings, scores = (
        draw.tensor((1, count, 4), data_type, *bounds, quantization=quantization),
        distinct_scores(draw, (1, count, classes + 1), data_type),
    )
    anchors = given_real(draw.numbers.uniform(0.3, 0.7, (count, 4)), data_type, QuantizationInfo(1 / 128, 3))
    moves, sizes, ranks = encodings.real[0] / scales, anchors.real[:, 2:], scores.real[0, :, 1:]
    boxes = from_centres(anchors.real[:, :2] + moves[:, :2] * sizes, np.exp(moves[:, 2:]) * sizes)

    def survivors(values: Array) -> list[int]:
        return unsuppressed(boxes, best_first(values, np.flatnonzero(values >= 0.25)), threshold)

    if method == "fast":
        found = [(index, int(ranks[index].argmax())) for index in survivors(ranks.max(1))]
    else:
        found = [
            (index, label) for label in range(classes) for index in survivors(ranks[:, label])[:per_class]
        ]
    found, rows = sorted(found, key=lambda pair: -ranks[pair])[:most], most * per_box
    results = (
        in_rows([boxes[index] for index, _ in found], (rows, 4))[None],
        in_rows([label for _, label in found], (rows,))[None],
        in_rows([ranks[pair] for pair in found], (rows,))[None],
        len(found),
    )
    info = DetectionPostProcessLayerInfo(
        most, per_box, 0.25, threshold, classes, scales, method == "regular", per_class
    )
    outputs = [expect(result, like=scores, data_type=DataType.F32) for result in results]
    return Problem(encodings, scores, anchors, *outputs, info)


def _decoded(priors: Array, moves: Array, code: DetectionOutputLayerCodeType) -> Array:
    sizes = priors[:, 2:] - priors[:, :2]
    if code is DetectionOutputLayerCodeType.CENTER_SIZE:
        return from_centres(priors[:, :2] + sizes * (0.5 + moves[:, :2]), sizes * np.exp(moves[:, 2:]))
    result: Array = priors + moves * (1 if code is DetectionOutputLayerCodeType.CORNER else np.tile(sizes, 2))
    return result


@case("DetectionOutputLayer", code=_CODES, boxes=("shared", "separate"))
def detection_output(draw: Draw, code: DetectionOutputLayerCodeType, boxes: str) -> Problem:
    batches, count, classes, most = (
        draw.integer(1, 2),
        draw.integer(1, 9),
        draw.integer(1, 3),
        draw.integer(1, 7),
    )
    top, background, encoded = draw.choice([-1, 3]), draw.integer(-1, classes - 1), draw.flag()
    threshold, eta, sets = (
        draw.choice(THRESHOLDS),
        draw.choice([1, 0.75]),
        1 if boxes == "shared" else classes,
    )
    offsets = draw.tensor((batches, count * sets * 4), DataType.F32, -0.1, 0.1)
    scores = distinct_scores(draw, (batches, count * classes), DataType.F32)
    variances = draw.numbers.uniform(0.1, 1, 4 * count)
    priors = given([random_boxes(draw, (count,)).ravel() / 24, variances], DataType.F32)
    corners, spreads = priors.real.reshape(2, count, 4)
    rows = []
    for image in range(batches):
        moves, ranks = (
            offsets.real[image].reshape(count, sets, 4),
            scores.real[image].reshape(count, classes).T,
        )
        found = []
        for label in sorted(set(range(classes)) - {background}):
            decoded = _decoded(corners, moves[:, label % sets] * (1 if encoded else spreads), code)
            order = best_first(ranks[label], np.flatnonzero(ranks[label] > 0.25))[: top if top > 0 else None]
            kept = unsuppressed(decoded, order, threshold, eta=eta)
            found += [(image, label, ranks[label, index], *decoded[index]) for index in kept]
        best = sorted(found, key=lambda row: -row[2])[:most]
        rows += [row for row in found if row in best]
    info = DetectionOutputLayerInfo(
        classes, boxes == "shared", code, most, threshold, top, background, 0.25, encoded, eta
    )
    return Problem(
        offsets, scores, priors, expect(in_rows(rows, (most * batches, 7), -1), like=offsets), info
    )


def _softly_kept(
    boxes: Array, scores: dict[int, float], method: NMSType, threshold: float
) -> list[tuple[int, float]]:
    """Each pick lowers the scores of the boxes that it overlaps."""
    kept = []
    while scores:
        best = max(scores, key=lambda index: scores[index])
        kept.append((best, scores.pop(best)))
        for index in scores:
            shared = overlap(boxes[best], boxes[index], 1)
            if method is NMSType.GAUSSIAN:
                scores[index] *= math.exp(-(shared**2) / 0.5)
            elif shared > threshold:
                scores[index] *= 1 - shared if method is NMSType.LINEAR else 0
        scores = {index: score for index, score in scores.items() if score >= 0.1}
    return kept


@case("BoxWithNonMaximaSuppressionLimit", data_type=FLOATS + QUANTIZED_8, method=("hard", "soft"))
def suppress_with_limit(draw: Draw, data_type: DataType, method: str) -> Problem:
    count, classes, limit = draw.integer(1, 12), draw.integer(1, 4), draw.choice([100, 3, 0])
    soft = draw.choice(list(NMSType)) if method == "soft" else NMSType.ORIGINAL
    threshold, by_size = draw.choice(THRESHOLDS), draw.flag()
    scores, corners = distinct_scores(draw, (count, classes), data_type), random_boxes(draw, (count, classes))
    sizes = corners[..., 2:] - corners[..., :2] + 1
    fits = ((sizes >= 3) & (corners[..., :2] + sizes / 2 < (15, 14))).all(-1) | (not by_size)
    found = []
    for label in range(min(classes - 1, 1), classes):
        ranks = scores.real[:, label]
        candidates = {int(index): ranks[index] for index in np.flatnonzero((ranks > 0.25) & fits[:, label])}
        found += [(label, *pair) for pair in _softly_kept(corners[:, label], candidates, soft, threshold)]
    if 0 < limit < len(found):
        least = sorted(score for _, _, score in found)[-limit]
        found = [row for row in found if row[2] >= least]
    rows = count * max(classes - 1, 1) if method == "soft" else draw.choice([limit or 40, 101])
    labels, indices, ranked = np.reshape(found, (-1, 3)).T
    ones = QuantizationInfo(1, 0) if data_type in QUANTIZED else QuantizationInfo()

    def whole(values: Array | int) -> Data:
        return expect(values, like=scores, quantization=ones, rtol=0, atol=0)

    chosen = corners[indices.astype(int), labels.astype(int)]
    optional = (
        whole(len(found)),
        whole(in_rows(indices, (rows,))),
        expect(np.bincount(labels.astype(int), minlength=classes), like=scores, data_type=DataType.U32),
    )
    return Problem(
        scores,
        coordinates(corners.reshape(count, -1), data_type),
        given_real(count, data_type, ones) if draw.flag() else None,
        expect(in_rows(ranked, (rows,)), like=scores, inferable=method == "soft"),
        expect_coordinates(in_rows(chosen, (rows, 4)), scores),
        whole(in_rows(labels, (rows,))),
        *[output if draw.flag() else None for output in optional],
        BoxNMSLimitInfo(0.25, threshold, limit, method == "soft", soft, 0.5, 0.1, by_size, 3, 15, 14),
    )
