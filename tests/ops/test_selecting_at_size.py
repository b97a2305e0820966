"""topk and NMS at the sizes of a detector, where they work in several rounds."""

import numpy as np
import pytest
from helpers import onnx_model

import acl_py as acl
from acl_py import ops

pytestmark = pytest.mark.host


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize("k", [1, 300, 4000, 5000])
@pytest.mark.parametrize(
    "choices",
    [
        np.float32([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-45, -1e-45, 1.5, -1.5]),
        np.int32([-(2**31), 2**31 - 1, -1, 0, 1]),
        np.linspace(-9, 9, 9000, dtype=np.float32),
    ],
    ids=["edges", "integers", "ordinary"],
)
def test_topk_is_the_start_of_a_stable_sort(choices, k, largest):
    import torch

    x = np.random.default_rng(0).choice(choices, (2, 5000))
    expected = torch.sort(torch.tensor(x), descending=largest, stable=True).indices[:, :k]
    np.testing.assert_array_equal(ops.topk(x, k, largest=largest)[1], expected)


@pytest.mark.parametrize(("count", "field"), [(1, 9), (33, 9), (513, 30), (3000, 30), (3000, 600)])
def test_nms_keeps_what_onnxruntime_keeps(count, field):
    import onnxruntime

    model = onnx_model(
        """(float[1, N, 4] boxes, float[1, C, N] scores, int64[1] most, float[1] least) => (int64[K, 3] y) {
            y = NonMaxSuppression(boxes, scores, most, overlap, least)
        }""",
        overlap=np.float32([0.25]),
    )
    pipe, peer = acl.Pipeline.from_onnx(model), onnxruntime.InferenceSession(model.SerializeToString())
    random = np.random.default_rng(count)
    low = random.uniform(0, field, (1, count, 2))
    feeds = {
        "boxes": np.float32(np.concatenate([low, low + random.uniform(0, 40, low.shape)], 2)),
        "scores": np.float32(random.integers(1, 500, (1, 2, count))),
    }
    for most, least in [(5, 0), (300, 250), (300, 500), (count, 0)]:
        feeds |= {"most": np.array([most]), "least": np.float32([least])}
        (expected,) = peer.run(None, feeds)
        np.testing.assert_array_equal(pipe(**feeds)["y"], expected)
    kept = ops.nms(feeds["boxes"][0], feeds["scores"][0, 0], 0.25)
    assert kept.dtype == np.int64 and kept.tolist() == expected[expected[:, 1] == 0, 2].tolist()
