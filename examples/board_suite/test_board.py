"""A suite to copy and grow: the layers that a product depends on, checked on each board and back end.

Run it with `pytest examples/board_suite`, or with `-n 2` on two cores.
"""

import numpy as np
import pytest

import acl_py as acl
from acl_py.testing import assert_close, real_values

RELU = acl.ActivationLayerInfo(acl.ActivationLayerInfo.ActivationFunction.RELU)


def run(layer, *arguments):
    layer.configure(*arguments)
    layer.run()


@pytest.mark.parametrize(
    "data_type",
    [acl.DataType.F32, pytest.param(acl.DataType.F16, marks=pytest.mark.acl_requires(f16=True))],
    ids=lambda data_type: data_type.name,
)
def test_relu(backend, random_tensor, data_type):
    x, y = random_tensor((3, 37), data_type), backend.Tensor()
    run(backend.ActivationLayer(), x, y, RELU)
    assert_close(y, np.maximum(real_values(x), 0))


def test_softmax_of_known_scores(backend):
    scores, shares = backend.Tensor.from_numpy(np.float32([[4, 5, 8]])), backend.Tensor()
    run(backend.SoftmaxLayer(), scores, shares)
    assert_close(shares, [[0.017148, 0.046613, 0.936240]])


@pytest.mark.acl_requires("NEActivationLayer")
def test_a_second_frame_gives_a_second_result(random_tensor):
    frame, result = random_tensor((4, 19)), acl.Tensor()
    relu = acl.NEActivationLayer()
    run(relu, frame, result, RELU)
    frame.copy_from(random_tensor((4, 19)))
    relu.run()
    assert_close(result, np.maximum(real_values(frame), 0))


@pytest.mark.acl_requires("NEActivationLayer")
def test_quantized_relu_is_within_a_step(random_tensor):
    x, y = random_tensor((3, 37), acl.DataType.QASYMM8), acl.Tensor()
    run(acl.NEActivationLayer(), x, y, RELU)
    assert_close(y, np.maximum(real_values(x), 0))


@pytest.mark.acl_requires("NEGEMMLowpMatrixMultiplyCore", cpu="dotprod")
def test_the_dot_product_kernels_are_exact(random_tensor):
    unit = acl.QuantizationInfo(1.0, 0)
    a, b = (random_tensor(shape, acl.DataType.QASYMM8, quantization=unit) for shape in [(5, 32), (32, 17)])
    product = acl.Tensor.from_numpy(np.zeros((5, 17), np.int32))
    run(acl.NEGEMMLowpMatrixMultiplyCore(), a, b, None, product)
    assert_close(product, real_values(a) @ real_values(b))
