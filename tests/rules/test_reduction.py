"""Softmax, reductions and normalization: the inputs on which raw ACL goes wrong."""

import math

import numpy as np
import pytest
from helpers import F32, close, configured, declared, noise
from one_layer import OUT, quantized, run

import acl_py as acl
from acl_py._faults.planner import present_faults
from acl_py._values import build

Op = acl.ReductionOperation
NHWC = acl.DataLayout.NHWC


@pytest.fixture(params=["this release", "a development build"])
def any_build(request, monkeypatch):
    if request.param != "this release":
        monkeypatch.setattr(build, "RELEASE", None)
    present_faults.cache_clear()
    yield
    present_faults.cache_clear()


def signed(values, scale, offset):
    return acl.Tensor.from_numpy(
        np.asarray(values, np.int8), quantization=acl.QuantizationInfo(scale, offset)
    )


def log_softmax(x, axis=-1):
    return x - np.logaddexp.reduce(x.astype(np.float64), axis, keepdims=True)


def standardized(x):
    centred = x - x.mean(-1, np.float64, keepdims=True)
    return centred / np.sqrt((centred**2).mean(-1, keepdims=True) + 1e-12)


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


@pytest.mark.parametrize(("name", "result"), [("NESoftmaxLayer", 1), ("NELogSoftmaxLayer", 0)])
def test_softmax_along_a_trailing_1_keeps_nan(name, result):
    [y] = run(name, np.float32([[3, -1e38, np.nan] * 7]), OUT, 2.0, 1)
    np.testing.assert_array_equal(y, [[result, result, np.nan] * 7])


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
def test_s32_reductions_are_exact_beyond_24_bits(op, reference, any_build):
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


@pytest.mark.parametrize("axis", [-1, -4, 2])
def test_l2_normalize_wraps_a_negative_axis_modulo_three(axis):
    [y] = run("NEL2NormalizeLayer", np.float32([3, 4]).reshape(1, 2, 1, 1), OUT, axis)
    close(y.ravel(), [0.6, 0.8])


@pytest.mark.parametrize("name", ["NEMeanStdDevNormalizationLayer", "NEInstanceNormalizationLayer"])
@pytest.mark.parametrize("spread", [0, 1])
@pytest.mark.parametrize("width", [37, 768, 4001, 50_000])
def test_standardizing_is_right_far_from_zero(name, spread, width):
    x = np.float32([0.1, 0.7, 123.4, 5000.3]).reshape(1, 4, 1, 1) + spread * noise(1, 4, 1, width)
    close(run(name, x, OUT)[0], standardized(x))


@pytest.mark.parametrize("width", [128, 768, 1024, 4096])
@pytest.mark.parametrize("share", [2, 4, 8, 12, 16])
def test_standardizing_is_right_if_only_the_start_of_a_row_is_near_zero(width, share):
    x = np.float32([[0.7], [123.4], [255]]).repeat(width, 1)
    x[:, : width // share] = noise(3, width // share) / 10
    close(run("NEMeanStdDevNormalizationLayer", x, OUT)[0], standardized(x))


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


def test_the_vectors_of_acls_validation_suite():
    """From tests/validation/NEON/ReduceMean.cpp."""
    y = signed([0], 6 / 255, -1)
    run("NEReduceMean", signed([50, 26], 2 / 255, 0), [0], True, y)
    assert y.numpy().tolist() == [12]
    x = quantized(np.repeat([139, 154, 164, 179], 17).reshape(1, 2, 2, 17), 2 / 255, 127)
    assert run("NEReduceMean", x, [1, 2], True, OUT)[0].ravel().tolist() == [159] * 17


@pytest.mark.parametrize("axes", [[0, 1, 2], [1, 2]])
def test_the_mean_of_a_camera_frame(axes):
    [y] = run("NEReduceMean", np.full((1080, 1920, 3), 0.7, np.float32), axes, False, OUT)
    np.testing.assert_allclose(y, 0.7, 1e-5)


@pytest.mark.parametrize(("op", "term"), [(Op.SUM, 0.7), (Op.SUM_SQUARE, 0.49), (Op.MEAN_SUM, 0.7 / 100_003)])
@pytest.mark.parametrize("axis", [0, 1])
def test_long_sums_of_a_prime_number_of_terms(op, term, axis):
    x = np.full((100_003, 2) if axis else (2, 100_003), 0.7, np.float32)
    np.testing.assert_allclose(run("NEReductionOperation", x, OUT, axis, op)[0], term * 100_003, 1e-5)


def test_a_quantized_mean_of_nine_million():
    x = quantized(np.full((3000, 3000), 250, np.uint8), 0.1)
    [y] = run("NEReduceMean", x, [0, 1], False, OUT)
    np.testing.assert_allclose(y, [250], atol=1 if build.IS_ARMHF else 0)  # which truncates


@pytest.mark.parametrize("terms", [2, 4, 6, 10, 49, 196])
@pytest.mark.parametrize("output", [(0.1, -3), (0.2, 5), (0.03, 0)])
def test_a_quantized_mean_is_within_a_step_along_any_axis_and_in_any_column(terms, output):
    # Each row's mean is as near as can be to a half.
    rows = np.arange(-20, 21)[:, None] + (np.arange(terms) < terms // 2)

    def mean(stored, axis):
        y = signed(np.zeros_like(stored.sum(~axis)), *output)
        run(
            "NEReductionOperation", signed(np.ascontiguousarray(stored), 0.1, -3), y, axis, Op.MEAN_SUM, False
        )
        return y.numpy().ravel()

    found = [
        mean(rows, 0),
        mean(rows.T, 1),
        mean(rows.T[..., None].repeat(3, 2), 2)[::3],
        mean(rows[..., None], 1),
    ]
    assert abs(found - ((rows.mean(1) + 3) * 0.1 / output[0] + output[1])).max() <= 1.501


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(
    ("op", "fitting", "overflowing"),
    [
        (Op.SUM, [2**31 - 1, 2**31 - 1, -(2**31 - 1)], [2**31 - 1, 1, 0]),
        (Op.SUM, [-(2**31) + 1, -1, 0], [-(2**31), -1, 0]),
        (Op.SUM_SQUARE, [46340, 296, 1], [46340, 297, 1]),
        (Op.PROD, [2**30, 2**30, 0], [2**16, 2**16, 1]),
        (Op.PROD, [-(2**15), 2**16, 1], [2**15, 2**16, 1]),
    ],
)
def test_s32_results_are_exact_up_to_the_limit_and_refused_beyond(op, fitting, overflowing, axis):
    shape = (3, 1) if axis else (1, 3)
    exact = {Op.SUM: sum(fitting), Op.SUM_SQUARE: sum(x * x for x in fitting), Op.PROD: math.prod(fitting)}
    assert run("NEReductionOperation", np.int32(fitting).reshape(shape), OUT, axis, op)[0].item() == exact[op]
    with pytest.raises(acl.ValidationError, match="reduce-s32-overflow"):
        run("NEReductionOperation", np.int32(overflowing).reshape(shape), OUT, axis, op)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(
    ("op", "reference"),
    [(Op.MIN, np.min), (Op.MAX, np.max), (Op.ARG_IDX_MIN, np.argmin), (Op.ARG_IDX_MAX, np.argmax)],
)
def test_nan_and_infinities_give_numpys_extremes(op, reference, axis):
    x = noise(13, 11)
    x[range(9), range(2, 11)] = x[0, 0] = x[2, 9] = np.nan
    x[11], x[12] = np.inf, -np.inf
    x = np.ascontiguousarray(x.T) if axis else x
    np.testing.assert_array_equal(
        run("NEReductionOperation", x, OUT, axis, op, False)[0], reference(x, ~axis)
    )


@pytest.mark.parametrize("name", ["NESoftmaxLayer", "NELogSoftmaxLayer"])
@pytest.mark.parametrize("axis", [0, 1])
def test_softmax_of_masks_and_nan(name, axis):
    x, lowest = noise(11, 7), np.finfo(np.float32).min
    x[range(7), range(7)] = np.nan
    x[7, 1:], x[8, :-1], x[9] = -np.inf, lowest, lowest
    expected = x - x.max(1, keepdims=True).astype(np.float64)
    expected -= np.log(np.exp(expected).sum(1, keepdims=True))
    [y] = run(name, np.ascontiguousarray(x.T) if axis else x, OUT, 1.0, axis)
    np.testing.assert_allclose(
        y.T if axis else y, expected if "Log" in name else np.exp(expected), 1e-4, 1e-5
    )


@pytest.mark.parametrize("name", ["NESoftmaxLayer", "NELogSoftmaxLayer"])
def test_softmax_of_a_vocabulary_with_one_winner(name):
    x = np.full((2, 50_257), -16.75, np.float32)
    x[:, 0] = 0
    close(run(name, x, OUT)[0], log_softmax(x) if "Log" in name else np.exp(log_softmax(x)))


def test_softmax_takes_a_negative_beta():
    x = noise(3, 19) * 100
    close(run("NESoftmaxLayer", x, OUT, -2.0)[0], np.exp(log_softmax(-2 * x)))


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("NESoftmaxLayer", [OUT]),
        ("NEL2NormalizeLayer", [OUT, 0]),
        ("NEReduceMean", [[1, 2], True, OUT]),
        ("NEReductionOperation", [OUT, 1, Op.SUM]),
    ],
)
def test_ordinary_calls_run_alone(name, arguments):
    arguments = [acl.Tensor() if one is OUT else one for one in arguments]
    layer = configured(getattr(acl, name), acl.Tensor.from_numpy(noise(7, 7, 768)), *arguments)
    assert [step.layer for step in layer.explain().steps] == [name]
    assert not layer.explain().faults


@pytest.mark.parametrize(("alpha", "kappa"), [(-0.01, 2.0), (-3.0, 1.0), (2.0, -1.1), (-1.0, -1.0)])
@pytest.mark.parametrize("beta", [0.75, 1.0, 2.0])
def test_a_local_response_with_a_negative_alpha_or_kappa(alpha, kappa, beta):
    """The base may be negative, and then only a whole power is a number."""
    x = (np.arange(3 * 19, dtype=np.float32).reshape(3, 1, 19) % 7 - 3) / 2
    squares = np.pad(x.astype(np.float64) ** 2, [(1, 1), (0, 0), (0, 0)])
    with np.errstate(invalid="ignore"):
        expected = x / (kappa + alpha * (squares[:-2] + squares[1:-1] + squares[2:])) ** beta
    info = acl.NormalizationLayerInfo(acl.NormType.CROSS_MAP, 3, alpha, beta, kappa, False)
    close(run("NENormalizationLayer", x, OUT, info)[0], expected, 1e-3)
