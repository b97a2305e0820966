"""The inputs on which ACL's own detection layers go wrong, and the mistakes that they let through."""

import numpy as np
import pytest
from one_layer import OUT, run, zeros

import acl_py as acl

LIMIT = "CPPBoxWithNonMaximaSuppressionLimit"
APART = np.float32([[0, 0, 9, 9], [20, 0, 29, 9], [40, 0, 41, 1]])  # the last is small
TWO_CLASSES = np.tile(APART, 2)
MAPS = np.arange(8, dtype=np.float32).reshape(1, 2, 2, 2)
POOL = acl.ROIPoolingLayerInfo(1, 1, 1)


def size(x, y):
    result = acl.Coordinates2D()
    result.x, result.y = x, y
    return result


def nhwc(array):
    return acl.Tensor.from_numpy(array, layout=acl.DataLayout.NHWC)


@pytest.mark.parametrize(("bins", "expected"), [(1, [7]), (2, [7, 0])])
def test_roi_align_takes_a_box_at_the_edge(bins, expected):
    columns = np.tile(np.arange(8, dtype=np.float32), (8, 1))
    info = acl.ROIPoolingLayerInfo(bins, 1, 1 / 16)
    (result,) = run("NEROIAlignLayer", columns, np.float32([[0, 122, 40, 127, 100]]), OUT, info)
    np.testing.assert_allclose(result.ravel(), expected, 1e-6)


def test_roi_align_refuses_only_the_regions_whose_sums_would_drift():
    image, info = np.full((200, 300), 0.7, np.float32), acl.ROIPoolingLayerInfo(2, 2, 1)
    (result,) = run("NEROIAlignLayer", image, np.float32([[0, 0, 0, 128, 128]]), OUT, info)
    np.testing.assert_allclose(result, 0.7, 1e-4)
    with pytest.raises(acl.ValidationError, match="sampling_ratio from 1 to 64"):
        run("NEROIAlignLayer", image, np.float32([[0, 0, 0, 300, 200]]), OUT, info)


def test_proposals_go_through_roi_align():
    rng = np.random.default_rng(0)
    scores, deltas = np.float32(rng.random((2, 8, 8))), np.float32(rng.normal(0, 0.5, (8, 8, 8)))
    anchors, info = (
        np.float32([[0, 0, 15, 15], [-8, -24, 23, 39]]),
        acl.GenerateProposalsInfo(128, 128, 1, 1 / 16, min_size=1),
    )
    rois, *_ = run("NEGenerateProposalsLayer", scores, deltas, anchors, OUT, OUT, OUT, info)
    assert rois[:, 1].max() > 112  # narrower than a cell, at the edge
    (result,) = run(
        "NEROIAlignLayer", np.full((8, 8), 3, np.float32), rois, OUT, acl.ROIPoolingLayerInfo(1, 1, 1 / 16)
    )
    np.testing.assert_allclose(result, 3, 1e-5)


def test_suppression_leaves_the_rest_of_a_longer_output():
    indices = acl.Tensor.from_numpy(np.full(6, 7, np.int32))
    run("CPPNonMaximumSuppression", APART, np.float32([0.2, 0.9, 0.5]), indices, 4, 0, 0.5)
    assert indices.numpy().tolist() == [1, 2, 0, -1, 7, 7]


@pytest.mark.parametrize("threshold", [0.7, 1])
def test_proposals_look_further_when_the_best_are_too_small(threshold):
    scores, deltas = np.arange(40, 0, -1, dtype=np.float32), np.zeros((4, 1, 40), np.float32)
    deltas[2, 0, :30] = -2
    for before, expected in ((6000, [10, 9]), (31, [10])):
        info = acl.GenerateProposalsInfo(2000, 64, 1, 1 / 32, before, 2, threshold, 5)
        _, ranked, count = run("NEGenerateProposalsLayer", scores, deltas, APART[:1], OUT, OUT, OUT, info)
        assert ranked[: count[0]].tolist() == expected


def test_default_proposals_are_limited_and_may_be_far_apart():
    scores = np.random.default_rng(0).permutation(400).astype(np.float32).reshape(1, 20, 20)
    info = acl.GenerateProposalsInfo(640, 640, 1, 1 / 32)
    anchors, deltas = np.float32([[0, 0, 19, 19]]), np.zeros((4, 20, 20), np.float32)
    boxes, ranked, count = run("NEGenerateProposalsLayer", scores, deltas, anchors, OUT, OUT, OUT, info)
    assert count.tolist() == [300]
    assert ranked.tolist() == [*range(399, 99, -1), *[0] * 100]
    y, x = divmod(scores.argmax(), 20)
    assert boxes[0].tolist() == [0, 32 * x, 32 * y, 32 * x + 20, 32 * y + 20]


def test_a_single_class_is_limited_too():
    info = acl.BoxNMSLimitInfo(detections=2)
    *_, total, keeps = run(
        LIMIT, np.float32([[1], [2], [3]]), APART, None, OUT, OUT, OUT, OUT, OUT, None, info
    )
    assert (total.tolist(), keeps.tolist()) == ([2], [2, 1, 0])


def test_ties_at_the_limit_are_counted_and_never_overrun_the_outputs():
    scores, info = np.ones((3, 2), np.float32), acl.BoxNMSLimitInfo(detections=2)
    assert run(LIMIT, scores, TWO_CLASSES, None, OUT, OUT, OUT, OUT, None, None, info)[-1].tolist() == [3]
    with pytest.raises(acl.ValidationError, match="give the outputs 3 rows"):
        run(LIMIT, scores, TWO_CLASSES, None, zeros(2), OUT, OUT, None, None, None, info)


def aligned(*roi):
    return "NEROIAlignLayer", MAPS, np.float32([roi]), OUT, acl.ROIPoolingLayerInfo(2, 2, 1)


def cropped(box, image=0):
    return "NECropResize", nhwc(MAPS), np.float32([box]), np.int32([image]), OUT, size(2, 2)


MISTAKES = [
    ("index of an image", lambda: aligned(1, 0, 0, 1, 1)),
    ("index of an image", lambda: aligned(np.nan, 0, 0, 1, 1)),
    ("finite", lambda: aligned(0, 0, 0, np.inf, 1)),
    ("clip it", lambda: aligned(0, 0, 0, 1, 900)),
    ("clip it", lambda: aligned(0, -3, 0, 1, 1)),
    ("index of an image", lambda: ("NEROIPoolingLayer", MAPS, np.uint16([[9, 0, 0, 1, 1]]), OUT, POOL)),
    ("far outside", lambda: cropped([0, 0, 1e6, 1e6])),
    ("not finite", lambda: cropped([0, 0, np.nan, 1])),
    ("holds 1", lambda: cropped([0, 0, 1, 1], 1)),
    ("holds 4", lambda: ("CPPTopKV", APART, np.uint32([0, 1, 4]), OUT, 1)),
    (
        "must be numbers",
        lambda: (
            *("NEGenerateProposalsLayer", np.float32([1, np.nan]), zeros(4, 1, 2), APART[:1], OUT, OUT, OUT),
            acl.GenerateProposalsInfo(9, 9, 1, 1, 1),
        ),
    ),
    ("must be finite", lambda: ("CPPNonMaximumSuppression", APART * np.nan, zeros(3), OUT, 2, 0, 0.5)),
    ("must be finite", lambda: (LIMIT, zeros(3, 1), APART + np.inf, None, OUT, OUT, OUT)),
    ("must be numbers", lambda: ("CPPTopKV", APART * np.nan, np.uint32([0, 1, 2]), OUT, 1)),
    ("min_sizes", lambda: ("NEPriorBoxLayer", MAPS, MAPS, OUT, acl.PriorBoxLayerInfo())),
    ("variances", lambda: ("NEPriorBoxLayer", MAPS, MAPS, OUT, acl.PriorBoxLayerInfo([1], [], 0.5))),
    ("must have the shape", lambda: ("CPPNonMaximumSuppression", APART, zeros(9), OUT, 2, 0, 0.5)),
    ("once for each image", lambda: (LIMIT, zeros(3, 2), TWO_CLASSES, np.float32([2, 1]), OUT, OUT, OUT)),
    ("room for 3", lambda: (LIMIT, zeros(3, 2), TWO_CLASSES, None, zeros(2), OUT, OUT)),
    (
        "use_regular_nms",
        lambda: (
            *("NEDetectionPostProcessLayer", APART, zeros(3, 3), APART, OUT, OUT, OUT, OUT),
            acl.DetectionPostProcessLayerInfo(2, 2, 0.5, 0.5, 2, (1, 1, 1, 1)),
        ),
    ),
    (
        "TF_CENTER",
        lambda: (
            *("CPPDetectionOutputLayer", zeros(4), zeros(1), zeros(2, 4), OUT),
            acl.DetectionOutputLayerInfo(1, True, acl.DetectionOutputLayerCodeType.TF_CENTER, 2, 0.5),
        ),
    ),
]


@pytest.mark.parametrize(("message", "call"), MISTAKES, ids=[message for message, _ in MISTAKES])
def test_mistake_is_refused(message, call):
    with pytest.raises(acl.ValidationError, match=message):
        run(*call())


@pytest.mark.parametrize("scores", [[1, 1e-9, 1e-10], [3, -1, -2], [-1e-10, -1e-9, -1]])
def test_top_k_ranks_small_and_negative_scores(scores):
    rows, targets = np.float32([scores] * 3), np.uint32([0, 1, 2])
    if scores[0] < 0 and "NE" not in acl.build_info().backends:
        with pytest.raises(acl.ValidationError, match="top-k-epsilon"):
            run("CPPTopKV", rows, targets, OUT, 1)
        return
    assert [run("CPPTopKV", rows, targets, OUT, k)[0].tolist() for k in (1, 2)] == [[1, 0, 0], [1, 1, 0]]
