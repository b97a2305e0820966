"""Softmax, reductions and normalization: the inputs on which raw ACL goes wrong."""

import numpy as np
import pytest
from helpers import F32, close, configured, declared, noise
from one_layer import OUT, quantized, run

import acl_py as acl

Op = acl.ReductionOperation
NHWC = acl.DataLayout.NHWC


def signed(values, scale, offset):
    return acl.Tensor.from_numpy(
        np.asarray(values, np.int8), quantization=acl.QuantizationInfo(scale, offset)
    )


def log_softmax(x, axis=-1):
    return x - np.logaddexp.reduce(x.astype(np.float64), axis, keepdims=True)


def test_softmax_of_a_known_row():
    [y] = run("NESoftmaxLayer", np.float32([[4, 5, 8], [2, 9, 15]]), OUT)
    close(y[0], [0.01715, 0.04661, 0.93624])


@pytest.mark.parametrize("shape", [(1, 5), (2, 3, 5), (1, 2, 1, 3, 2, 5)])
def test_softmax_takes_every_axis_of_the_users_rank(shape):
    x = noise(*shape)
    for axis in range(-x.ndim, x.ndim):
        [y] = run("NESoftmaxLayer", x, OUT, 1.0, axis)
        assert y.shape == shape
        close(y, np.exp(log_softmax(x, ~axis)))


@pytest.mark.parametrize("axis", [0, 1])
def test_softmax_in_place_with_a_mask_and_large_values(axis):
    x = noise(19, 19) + 1000
    x[1::3, 1::3] = -np.inf
    tensor = acl.Tensor.from_numpy(x)
    configured(acl.NESoftmaxLayer, tensor, tensor, 1.0, axis).run()
    close(tensor, np.exp(log_softmax(x, ~axis)))


def test_signed_softmax_tells_apart_values_over_127_steps_below_the_largest():
    stored, y = np.array([127, -1] + [-128] * 14), acl.Tensor()
    configured(acl.NESoftmaxLayer, signed(stored, 0.01, 0), y).run()
    assert y.info().quantization_info() == acl.QuantizationInfo(1 / 256, -128)
    assert abs(y.numpy() - (256 * np.exp(log_softmax(stored * 0.01)) - 128)).max() <= 1


def test_quantized_log_softmax():
    stored, y = np.arange(19) * 7, acl.Tensor()
    configured(acl.NELogSoftmaxLayer, quantized(stored, 0.05), y).run()
    assert y.info().quantization_info() == acl.QuantizationInfo(1 / 16, 255)
    assert abs(y.numpy() - (16 * log_softmax(stored * 0.05) + 255)).max() <= 1


if hasattr(acl, "CpuSoftmax"):

    @pytest.mark.parametrize("axis", [0, 1])
    @pytest.mark.parametrize(
        "make", [lambda x: acl.Tensor.from_numpy(np.float32(x / 20)), lambda x: signed(x, 0.05, 0)]
    )
    def test_the_softmax_operator_takes_logarithms(make, axis):
        stored = np.rint(noise(5, 19) * 60)
        x, info, y = make(stored), acl.TensorInfo(), acl.Tensor()
        operator = configured(acl.CpuSoftmax, x.info(), info, 1.0, axis, True)
        y.allocator().init(info)
        operator.run(acl.ITensorPack({acl.TensorType.ACL_SRC_0: x, acl.TensorType.ACL_DST: y}))
        expected = log_softmax(stored / 20, ~axis)
        if info.data_type() is F32:
            close(y, expected)
        else:
            assert abs(y.numpy() - (16 * expected + 127)).max() <= 1


@pytest.mark.parametrize(
    ("op", "reference"), [(Op.SUM, np.sum), (Op.MAX, np.max), (Op.ARG_IDX_MAX, np.argmax)]
)
def test_s32_reductions_are_exact_beyond_24_bits(op, reference):
    x = np.int32([[2**27] * 7, [2**27 + 1] * 7])
    assert (run("NEReductionOperation", x, OUT, 1, op, False)[0] == reference(x, 0)).all()


@pytest.mark.parametrize(
    ("op", "stored", "expected"),
    [
        (Op.SUM, [-7, 0], 3),
        (Op.SUM_SQUARE, [-8, -7], 3),
        (Op.PROD, [127] * 9, 127),
        (Op.PROD, [-128] * 9, -128),
    ],
)
def test_quantized_reductions_with_a_negative_offset(op, stored, expected):
    x = signed(np.tile(stored, (19, 1)).T, 1.0, -10)
    assert (run("NEReductionOperation", x, OUT, 1, op)[0] == expected).all()


@pytest.mark.parametrize(("op", "real"), [(Op.SUM, 30), (Op.MAX, 20), (Op.MEAN_SUM, 15)])
def test_a_reduction_heeds_the_outputs_quantization(op, real):
    y = quantized(np.zeros(1), 0.25, 5)
    run("NEReductionOperation", quantized(np.array([20, 40])), y, 0, op)
    assert y.numpy() == real * 4 + 5


def test_a_quantized_mean_does_not_saturate_between_axes():
    y = quantized(np.zeros((1, 3, 1)), 1 / 8, 0)
    x = np.stack([np.full((3, 2), 60), np.zeros((3, 2))])
    run("NEReduceMean", quantized(x, 1.0), [0, 2], True, y)
    assert (y.numpy() == 240).all()


def test_long_f16_sums_and_batch_normalization_in_place_are_right_or_f16_is_refused():
    ones, half = np.ones((4096, 8), np.float16), acl.Tensor.from_numpy(np.full(70, 0.5, np.float16))
    try:
        [mean] = run("NEReduceMean", ones, [1], False, OUT)
    except acl.ValidationError as error:
        assert "must be F32" in str(error)
        return
    close(mean, 1)
    x = acl.Tensor.from_numpy(np.ones((1, 1, 1, 70), np.float16), layout=NHWC)
    run("NEBatchNormalizationLayer", x, None, half, half, None, None, 0.5)
    close(x, 0.5, 1e-2)


@pytest.mark.parametrize("axis", [-1, -2, -4, 3])
def test_negative_axes_count_trailing_ones(axis):
    x = noise(1, 2, 3, 5)
    [mean], [place] = (
        run("NEReduceMean", x, [axis], False, OUT),
        run("NEArgMinMaxLayer", x, axis, OUT, Op.ARG_IDX_MIN),
    )
    assert mean.shape == place.shape == x.sum(~axis).shape
    close(mean, x.mean(~axis))
    assert (place == x.argmin(~axis)).all()


@pytest.mark.parametrize("name", ["NEMeanStdDevNormalizationLayer", "NEInstanceNormalizationLayer"])
@pytest.mark.parametrize("spread", [0, 1])
def test_standardizing_is_right_far_from_zero(name, spread):
    x = np.float32([0.1, 0.7, 123.4, 5000.3]).reshape(1, 4, 1, 1) + spread * noise(1, 4, 1, 37)
    centred = x - x.mean(-1, np.float64, keepdims=True)
    close(run(name, x, OUT)[0], centred / np.sqrt((centred**2).mean(-1, keepdims=True) + 1e-12))


def test_quantized_standardizing_saturates_at_the_end_of_a_row():
    y = quantized(np.zeros(19), 1 / 64, 128)
    run("NEMeanStdDevNormalizationLayer", quantized(np.array([0] * 18 + [200])), y)
    assert y.numpy()[-1] == 255


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("NESoftmaxLayer", [OUT, 1.0, 2], "axis must be from -2 to 1"),
        ("NESoftmaxLayer", [OUT, np.inf], "beta must be finite"),
        ("NEReduceMean", [[0, -2], True, OUT], "each once"),
        ("NEReduceMean", [[], True, OUT], "one or more axes"),
        ("NEArgMinMaxLayer", [0, OUT, Op.SUM], "ARG_IDX_MAX or ARG_IDX_MIN"),
        ("NEL2NormalizeLayer", [OUT, 3], "axis must be at most 2"),
        (
            "NENormalizationLayer",
            [OUT, acl.NormalizationLayerInfo(acl.NormType.CROSS_MAP, 4)],
            "odd norm_size",
        ),
        ("NEBatchNormalizationLayer", [OUT, noise(3), noise(3)], r"mean .* must have the shape \(1,\)"),
        ("NEFuseBatchNormalization", [noise(1), noise(1), OUT, None], "only if there is an input_bias"),
    ],
)
def test_mistakes_are_named(name, arguments, message):
    with pytest.raises(acl.ValidationError, match=message):
        run(name, noise(2, 3), *arguments)


def test_types_that_acl_gets_wrong_are_refused():
    with pytest.raises(acl.ValidationError, match="cast it to F32"):
        run("NEReductionOperation", np.int32([-1, -2, -3]), OUT, 0, Op.MEAN_SUM)
    with pytest.raises(acl.ValidationError, match="must be F32"):
        run("NESoftmaxLayer", declared(8, data_type=acl.DataType.BFLOAT16), OUT)


def test_local_response_normalization_in_place():
    x = noise(1, 1, 3, 19)
    tensor = acl.Tensor.from_numpy(x)
    run("NENormalizationLayer", tensor, tensor, acl.NormalizationLayerInfo(acl.NormType.CROSS_MAP, 3, 3.0))
    close(tensor, x / np.sqrt(1 + x * x))
