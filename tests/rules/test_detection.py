"""The inputs on which ACL's own detection layers go wrong, and the mistakes that they let through."""

import numpy as np
import pytest
from one_layer import OUT, quantized, run, zeros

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


def test_roi_align_repeats_the_edge():
    (result,) = run("NEROIAlignLayer", MAPS, np.float32([[0, 1, 1, 2, 2]]), OUT, POOL)
    assert result.ravel().tolist() == [3, 7]


def test_roi_pooling_follows_the_layout():
    (result,) = run("NEROIPoolingLayer", nhwc(MAPS), np.uint16([[0, 0, 0, 2, 2]]), OUT, POOL)
    assert result.tolist() == [[[[6, 7]]]]


def test_an_empty_bin_is_a_real_zero():
    (result,) = run("NEROIPoolingLayer", quantized(MAPS, 1, 100), np.uint16([[0, 5, 5, 6, 6]]), OUT, POOL)
    assert result.ravel().tolist() == [100, 100]


def test_top_k_tells_tiny_probabilities_apart():
    predictions = np.float32([[1, 1e-9, 1e-10, 1e-20]] * 3)
    assert run("CPPTopKV", predictions, np.uint32([1, 2, 3]), OUT, 2)[0].tolist() == [1, 0, 0]


def test_quantized_boxes_are_transformed_into_16_bits():
    boxes = acl.Tensor.from_numpy(np.uint16([[80, 80, 152, 152]]), quantization=acl.QuantizationInfo(0.125))
    info = acl.BoundingBoxTransformInfo(99, 99, 1)
    (result,) = run(
        "NEBoundingBoxTransform", boxes, OUT, quantized(np.array([[132, 128, 128, 128]]), 0.25, 128), info
    )
    assert (result / 8).tolist() == [[20, 10, 30, 20]]


def test_default_proposals_are_limited_and_may_be_far_apart():
    scores = np.random.default_rng(0).permutation(400).astype(np.float32).reshape(1, 20, 20)
    info = acl.GenerateProposalsInfo(640, 640, 1, 1 / 32)
    anchors, deltas = np.float32([[0, 0, 19, 19]]), np.zeros((4, 20, 20), np.float32)
    boxes, ranked, count = run("NEGenerateProposalsLayer", scores, deltas, anchors, OUT, OUT, OUT, info)
    assert count.tolist() == [300]
    assert ranked.tolist() == [*range(399, 99, -1), *[0] * 100]
    y, x = divmod(scores.argmax(), 20)
    assert boxes[0].tolist() == [0, 32 * x, 32 * y, 32 * x + 20, 32 * y + 20]


def test_the_size_filter_measures_each_box():
    info = acl.BoxNMSLimitInfo(suppress_size=True, min_size=5, im_width=99, im_height=99)
    scores, *_ = run(LIMIT, np.float32([[1], [2], [3]]), APART, None, OUT, OUT, OUT, None, None, None, info)
    assert scores.tolist() == [2, 1, 0]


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


def test_detection_output_needs_no_background_and_marks_unused_rows():
    info = acl.DetectionOutputLayerInfo(1, True, acl.DetectionOutputLayerCodeType.CORNER, 2, 0.5)
    priors = np.float32([[0, 0, 0.5, 0.5], [1, 1, 1, 1]])
    (result,) = run(
        "CPPDetectionOutputLayer", np.float32([0, 0, 0.25, 0]), np.float32([0.5]), priors, OUT, info
    )
    assert result.tolist() == [[0, 0, 0.5, 0, 0, 0.75, 0.5], [-1] * 7]


def test_post_processing_takes_a_memory_manager():
    manager = acl.MemoryManagerOnDemand(acl.BlobLifetimeManager(), acl.PoolManager())
    inputs = [acl.Tensor.from_numpy(np.float32([row])) for row in ([0, 0, 0, 0], [0, 1], [2, 3, 2, 4])]
    layer, outputs = acl.CPPDetectionPostProcessLayer(manager), [acl.Tensor() for _ in range(4)]
    layer.configure(*inputs, *outputs, acl.DetectionPostProcessLayerInfo(1, 1, 0.5, 0.5, 1, (1, 1, 1, 1)))
    layer.run()
    assert outputs[0].numpy().tolist() == [[1, 1, 3, 5]]


def aligned(*roi):
    return "NEROIAlignLayer", MAPS, np.float32([roi]), OUT, acl.ROIPoolingLayerInfo(2, 2, 1)


def cropped(box, image=0):
    return "NECropResize", nhwc(MAPS), np.float32([box]), np.int32([image]), OUT, size(2, 2)


MISTAKES = [
    ("index of an image", lambda: aligned(1, 0, 0, 1, 1)),
    ("index of an image", lambda: aligned(np.nan, 0, 0, 1, 1)),
    ("finite", lambda: aligned(0, 0, 0, np.inf, 1)),
    ("clip it", lambda: aligned(0, 0, 0, 1, 900)),
    ("clip it", lambda: aligned(0, -1, 0, 1, 1)),
    ("index of an image", lambda: ("NEROIPoolingLayer", MAPS, np.uint16([[9, 0, 0, 1, 1]]), OUT, POOL)),
    ("far outside", lambda: cropped([0, 0, 1e6, 1e6])),
    ("not finite", lambda: cropped([0, 0, np.nan, 1])),
    ("holds 1", lambda: cropped([0, 0, 1, 1], 1)),
    ("holds 4", lambda: ("CPPTopKV", APART, np.uint32([0, 1, 4]), OUT, 1)),
    (
        "holds NaN",
        lambda: (
            *("NEGenerateProposalsLayer", np.float32([1, np.nan]), zeros(4, 1, 2), APART[:1], OUT, OUT, OUT),
            acl.GenerateProposalsInfo(9, 9, 1, 1, 1),
        ),
    ),
    ("min_sizes", lambda: ("NEPriorBoxLayer", MAPS, MAPS, OUT, acl.PriorBoxLayerInfo())),
    ("variances", lambda: ("NEPriorBoxLayer", MAPS, MAPS, OUT, acl.PriorBoxLayerInfo([1], [], 0.5))),
    ("must have the shape", lambda: ("CPPNonMaximumSuppression", APART, zeros(9), OUT, 2, 0, 0.5)),
    ("several images", lambda: (LIMIT, zeros(3, 2), TWO_CLASSES, np.float32([2, 1]), OUT, OUT, OUT)),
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
