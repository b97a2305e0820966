"""Which method a convolution takes when none is forced."""

import numpy as np
import pytest
from helpers import noise
from references import conv

import acl_py as acl
from acl_py import ops


def method_taken(x_shape, w_shape, **options):
    """The result is checked too."""
    x, w, b = noise(*x_shape), noise(*w_shape), noise(w_shape[0])
    padding = [(size // 2, size // 2) for size in w_shape[2:]]
    pipe = acl.Pipeline(lambda x: ops.relu(ops.conv2d(x, w, b, padding=padding, **options)), x)
    expected = np.maximum(conv(x, w, b, padding=padding), 0)
    np.testing.assert_allclose(pipe(x), expected, atol=1e-4 * expected.max())
    (method,) = {layer.method for layer in pipe.profile(1).layers if layer.method}
    return method


@pytest.mark.parametrize(
    ("x_shape", "w_shape"),
    [
        ((1, 512, 7, 7), (64, 512, 3, 3)),  # ResNet-18's last stage at 224x224, with fewer filters
        ((1, 256, 6, 6), (32, 256, 3, 3)),  # the one before, at 96x96
        ((1, 128, 3, 3), (128, 128, 1, 3)),
    ],
)
def test_a_late_layer_on_a_small_map_is_not_winograd(x_shape, w_shape):
    assert method_taken(x_shape, w_shape) in ("GEMM", "indirect GEMM")


@pytest.mark.parametrize("x_shape", [(1, 64, 14, 14), (8, 64, 7, 7)])
def test_winograd_stays_where_each_weight_serves_many_outputs(x_shape):
    assert method_taken(x_shape, (64, 64, 3, 3)) == "Winograd"


def test_winograd_can_be_forced_on_a_small_map():
    assert method_taken((1, 64, 7, 7), (64, 64, 3, 3), method="winograd") == "Winograd"
