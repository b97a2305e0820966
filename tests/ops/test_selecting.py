"""The ops that pick by value, where test_ops_torch.py does not reach: ties, NaN, boxes, and no result."""

import numpy as np
import pytest
from boxes import nms, random_boxes
from helpers import needs_package, noise, onnx_model

import acl_py as acl
from acl_py import ops


@pytest.mark.parametrize("dtype", ["float32", "int8", "uint8", "int32", "int64"])
@pytest.mark.parametrize("descending", [False, True])
def test_sort_is_stable(dtype, descending):
    x = (abs(noise(3, 700)) * 9).astype(dtype)
    expected = np.argsort(-np.float64(x) if descending else x, kind="stable")
    values, indices = ops.sort(x, descending=descending)
    np.testing.assert_array_equal(indices, expected, strict=True)
    np.testing.assert_array_equal(values, np.take_along_axis(x, expected, 1), strict=True)
    np.testing.assert_array_equal(ops.topk(x, 40, largest=descending)[1], expected[:, :40])


def test_nan_is_the_largest():
    x = np.float32([1, np.nan, -np.inf, np.inf, -np.nan, -0.0, 0])
    assert ops.sort(x)[1].tolist() == [2, 5, 6, 0, 3, 1, 4]
    assert ops.topk(x, 3)[1].tolist() == [1, 4, 3]


@pytest.mark.parametrize("order", [lambda x: x, np.sort, lambda x: -np.sort(x)])
def test_topk_at_a_detector_s_size(order):
    x = order(noise(672_000))
    np.testing.assert_array_equal(ops.topk(x, 300)[1], np.argsort(-x, kind="stable")[:300])


@pytest.mark.parametrize("count", [0, 1, 64, 65, 300])
@pytest.mark.parametrize("threshold", [0, 0.3, 0.7])
def test_nms(count, threshold):
    boxes, scores = random_boxes(count), noise(count).round(1)
    np.testing.assert_array_equal(
        ops.nms(boxes, scores, threshold), nms(boxes, scores, threshold), strict=True
    )


@needs_package("onnxruntime")
@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("ratio", [0, 2])
def test_roi_align_as_onnxruntime(aligned, ratio):
    import onnxruntime

    x, corners, images = noise(2, 3, 16, 18), random_boxes(7) - 2, np.arange(7) % 2
    mode = "half_pixel" if aligned else "output_half_pixel"
    options = f'output_height=2, output_width=3, spatial_scale=0.5, coordinate_transformation_mode="{mode}"'
    body = f"y = RoiAlign<{options}, sampling_ratio={ratio}>(x, corners, images)"
    model = onnx_model(f"() => (float[7, 3, 2, 3] y) {{ {body} }}", x=x, corners=corners, images=images)
    (expected,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {})

    def align(x, boxes):
        return ops.roi_align(x, boxes, (2, 3), 0.5, ratio, aligned)

    boxes = np.float32(np.column_stack([images, corners]))
    for result in (align(x, boxes), acl.Pipeline(align, x, boxes * 0)(x, boxes)):
        np.testing.assert_allclose(result, expected, atol=1e-5)
    assert align(x, boxes[:0]).shape == (0, 3, 2, 3)


@pytest.mark.parametrize("dtype", ["float32", "uint8", "int64", "bool"])
@pytest.mark.parametrize("shape", [(), (70,), (3, 4, 5)])
def test_nonzero(dtype, shape):
    x = np.asarray(abs(noise(*shape)).round(), dtype)
    for result in (ops.nonzero(x), acl.Pipeline(ops.nonzero, np.zeros_like(x))(x)):
        np.testing.assert_array_equal(result, np.argwhere(x), strict=True)


def test_empty_arrays_are_ordinary():
    nothing = ops.nonzero(np.zeros((2, 3), np.float32))
    assert nothing.shape == (0, 2) and nothing.dtype == np.int64
    rows = ops.take(noise(4, 5), nothing[:, 0], 0)
    assert ops.linear(ops.relu(rows), noise(3, 5)).shape == (0, 3)
    np.testing.assert_array_equal(ops.sum(rows, 0), np.zeros(5))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.topk(noise(3), 4), "at most 3"),
        (lambda: ops.gather(noise(2, 3), 1, np.int64([[3], [0]])), "from -3 to 2"),
        (lambda: ops.scatter(noise(2, 3), 1, np.int64([[3], [0]]), 1.0), "from -3 to 2"),
        (lambda: ops.scatter(noise(3), 0, [0], 1.0, reduce="mean"), "reduce must be one of"),
        (lambda: ops.nms(noise(3, 5), noise(3), 0.5), "4 corners"),
        (lambda: ops.roi_align(noise(1, 1, 4, 4), np.float32([[1, 0, 0, 2, 2]]), 2), "one of the images"),
    ],
)
def test_says_what_is_wrong(call, message):
    with pytest.raises(acl.ValidationError, match=message):
        call()
