"""Integers, bool and 8-bit values: exact, saturated or refused, and the same eagerly and in a Pipeline."""

import math
import pickle

import numpy as np
import pytest
from helpers import noise

import acl_py as acl
from acl_py import ops

f, Q = np.float32, ops.QuantizedArray
random = np.random.default_rng(0)


def both_ways(function, *inputs):
    eager, piped = function(*inputs), acl.Pipeline(function, *inputs)(*inputs)
    np.testing.assert_array_equal(getattr(eager, "values", eager), getattr(piped, "values", piped))
    assert eager.dtype == piped.dtype
    return eager


def real(q):
    return ((np.float64(q.values).T - q.zero_point) * q.scale).T


def steps(*shape, dtype=np.int8):
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def assert_within_a_step(q, expected):
    limits = np.iinfo(q.dtype)
    wanted = (np.asarray(expected) / q.scale + q.zero_point).clip(limits.min, limits.max)
    np.testing.assert_allclose(q.values, wanted, rtol=0, atol=1.01)


@pytest.mark.parametrize("layer", ["linear", "conv2d", "depthwise", "one scale"])
def test_a_near_dead_channel_keeps_its_bias(layer):
    w = f([[1e-6], [1e-6 if layer == "one scale" else 1]])
    weight = ops.quantize(w, 1e-6 / 127 if layer == "one scale" else w[:, 0] / 127)

    def function(x):
        if layer in ("linear", "one scale"):
            return ops.linear(x[:, :1], weight, f([2, 2]), scale=0.1)
        kernel, channels = Q(weight.values.reshape(2, 1, 1, 1), weight.scale), 1 + (layer == "depthwise")
        return ops.conv2d(x[:, :channels, None, None], kernel, f([2, 2]), groups=channels, scale=0.1).reshape(
            1, 2
        )

    assert_within_a_step(both_ways(function, ops.quantize(np.ones((1, 2), f), 0.02)), w.T + 2)


def test_a_bias_that_is_an_input_and_overflows_is_refused():
    weight, x = Q(np.int8([[127]]), 1e-9), ops.quantize(f([[1]]), 0.02)
    pipe = acl.Pipeline(lambda x, bias: ops.linear(x, weight, bias, scale=1e-4), x, f([0]))
    assert_within_a_step(pipe(x, f([0.01])), [[0.01]])
    with pytest.raises(acl.ValidationError, match="bias does not fit"):
        pipe(x, f([2]))


def test_sums_and_products_do_not_wrap():
    x = np.zeros((1, 16), f)
    x[0, [0, 8]] = -128
    assert_within_a_step(both_ways(lambda q: ops.linear(q, q, scale=512.0), ops.quantize(x, 1.0)), [[32768]])
    row = Q(np.full((1, 40_000), 255, np.uint8), 1.0)
    assert_within_a_step(both_ways(lambda q: ops.linear(q, row, scale=2e7), row), [[40_000 * 255**2]])
    hundred = Q(np.int8([100]), 1.0)
    assert both_ways(lambda q: ops.multiply(q, q, scale=1e-6, zero_point=3), hundred).values == 127
    extremes = f([np.inf, -np.inf, np.finfo(f).min] * 7)
    assert both_ways(lambda x: ops.quantize(x, 0.05), extremes).values.tolist() == [127, -128, -128] * 7


@pytest.mark.slow
def test_the_mean_of_a_whole_frame():
    assert ops.mean(Q(np.full((3000, 3000), 250, np.uint8), 0.1)).values == 250
    assert ops.mean(np.full((1080, 1920, 3), 0.7, f)) == pytest.approx(0.7, rel=1e-4)
    assert ops.avg_pool2d(np.ones((1, 3, 1024, 1024), f), 1024).ravel() == pytest.approx(1, rel=1e-4)


def test_apply_takes_a_quantized_array_for_what_it_stands_for():
    a, b = Q(np.uint8([[10]]), 1.0, 7), Q(np.int8([[2]]), 1.0)
    assert both_ways(lambda a: ops.apply(acl.NEGEMMLowpMatrixMultiplyCore, a, b, None), a) == 6


@pytest.mark.parametrize("channels", [1, 3, 16, 37])
def test_a_mean_that_ties_is_within_a_step_in_any_layout(channels):
    planes = Q(np.int8([0, 0, 1, 1] * channels + [0, 0, -1, -1] * channels).reshape(2, channels, 2, 2), 1.0)

    def mean(q):
        return ops.mean(ops.max_pool2d(q, 1), (2, 3))

    for result in (mean(planes), acl.Pipeline(mean, planes)(planes)):
        assert_within_a_step(result, [[0.5] * channels, [-0.5] * channels])


def test_lists_keep_their_integers_unless_floats_are_needed():
    assert ops.argmax([16777216, 16777217]) == 1 and ops.argmax([np.int32(16777216), np.int32(16777217)]) == 1
    assert ops.add(np.int32([16777216]), [1]).tolist() == [16777217]
    assert ops.mean([1, 2]) == 1.5 and ops.relu([-1, 2]).dtype == f
    assert ops.maximum([1, 2], [1.5, 1.5]).tolist() == [1.5, 2]


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16, np.int32, np.int64])
@pytest.mark.parametrize(
    "name",
    [
        "add",
        "subtract",
        "multiply",
        "maximum",
        "minimum",
        "less",
        "equal",
        "sum",
        "max",
        "min",
        "argmax",
        "cumsum",
        "abs",
    ],
)
def test_integers_are_exact_or_saturate(name, dtype):
    a, b = (steps(3, 37, dtype=np.uint8 if dtype is np.uint8 else np.int8).astype(dtype) for _ in "ab")
    rest = () if name == "abs" else (1,) if name in ("sum", "max", "min", "argmax", "cumsum") else (b,)
    result = both_ways(lambda a: getattr(ops, name)(a, *rest), a)
    expected = getattr(np, name)(np.int64(a), *rest)
    if result.dtype != bool:
        expected = expected.clip(np.iinfo(result.dtype).min, np.iinfo(result.dtype).max)
    np.testing.assert_array_equal(result, expected)
    assert result.dtype.itemsize >= 4 or name not in ("sum", "cumsum")


def test_int64_is_exact_in_32_bits_and_refused_beyond():
    big = np.int64([2**30 + 1, -5])
    assert both_ways(lambda x: ops.where(x > 2**30, x - 2, 0), big).tolist() == [2**30 - 1, 0]
    for call in (
        lambda: ops.add(big, big),
        lambda: ops.sum(big * 4),
        lambda: ops.astype(f([1e10]), np.int64),
    ):
        with pytest.raises(acl.ValidationError, match="32 bits"):
            call()


def test_integer_division_and_powers():
    a, b = np.int32([7, -7, 7, 9]), np.int32([2, 2, -2, 3])
    assert ops.divide(a, b, rounding_mode="floor").tolist() == (a // b).tolist()
    assert ops.divide(a, b, rounding_mode="trunc").tolist() == [3, -3, -3, 3]
    assert ops.pow(a, 3).tolist() == (a**3).tolist() and ops.pow(a, abs(b)).tolist() == (a ** abs(b)).tolist()
    with pytest.raises(acl.ValidationError, match="divided by 0"):
        ops.divide(a, b * 0, rounding_mode="floor")


def test_bool_values_mix_whatever_made_them():
    x, given = noise(5, 21), noise(5, 21, seed=1) > 0

    def function(lib, x, given):
        mixed = ((x > 0) & given) | ~(x < 1)
        return (
            lib.stack([mixed, mixed == given, given]),
            lib.sum(mixed, 1),
            mixed.astype(f),
            lib.argmax(mixed, 1),
        )

    for result, expected in zip(
        acl.Pipeline(lambda *inputs: function(ops, *inputs), x, given)(x, given),
        function(np, x, given),
        strict=True,
    ):
        np.testing.assert_array_equal(result, expected)
    assert ops.apply(acl.NESelect, given, x, -x).tolist() == np.where(given, x, -x).tolist()


CURVES = {
    "gelu": lambda x: x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2))),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "hardswish": lambda x: x * (x + 3).clip(0, 6) / 6,
    "leaky_relu": lambda x: np.where(x > 0, x, 0.01 * x),
    "abs": np.abs,
    "negative": np.negative,
}


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("name", CURVES)
def test_curves_on_every_8_bit_value(name, dtype):
    q = Q(np.arange(256).astype(dtype), 0.04, np.iinfo(dtype).min + 120)
    options = (
        {"scale": 0.02, "zero_point": np.iinfo(dtype).min + 30}
        if name in ("gelu", "silu", "hardswish")
        else {}
    )
    assert_within_a_step(both_ways(lambda q: getattr(ops, name)(q, **options), q), CURVES[name](real(q)))


@pytest.mark.parametrize("shape", [(9, 5), (2, 9, 5), (3, 1, 9, 5)])
def test_quantized_matmul(shape):
    a, b = Q(steps(2, 4, 9), 0.02, 3), Q(steps(*shape), 0.01, -7)
    assert_within_a_step(
        both_ways(lambda a: ops.matmul(a, b, scale=0.07, zero_point=1), a), real(a) @ real(b)
    )


@pytest.mark.parametrize("first", [np.int8, np.uint8])
@pytest.mark.parametrize("second", [np.int8, np.uint8])
def test_integer_matmul_is_exact(first, second):
    a, b = steps(2, 3, 40, dtype=first), steps(40, 5, dtype=second)
    np.testing.assert_array_equal(
        both_ways(lambda a: ops.integer_matmul(a, b, 5, 9), a), (np.int64(a) - 5) @ (np.int64(b) - 9)
    )


def test_scales_are_changed_and_joined():
    a, b = Q(steps(2, 19), 0.02, 3), Q(steps(1, 19), 0.05, -40)
    assert_within_a_step(both_ways(lambda q: ops.requantize(q, 0.03, 100, np.uint8), a), real(a))
    joined = both_ways(lambda q: ops.concatenate([q, b]), a)
    np.testing.assert_allclose(real(joined), np.concatenate([real(a), real(b)]), atol=joined.scale)
    assert ops.concatenate([a, b], scale=0.1, zero_point=2).zero_point == 2
    again = both_ways(lambda q: ops.as_quantized(ops.stored_values(q), 0.5, 1), a)
    assert (again.values == a.values).all() and again.scale == 0.5


def test_a_function_runs_unchanged_on_a_quantized_array():
    q = Q(steps(4, 6), 0.1, 2)

    def function(lib, x):
        return lib.tril(lib.where(x > 0.55, x, 0)[::-1, None, 1:].swapaxes(0, 2).reshape(5, 4).T)

    assert_within_a_step(both_ways(lambda x: function(ops, x), q), function(np, real(q)))


def test_zero_points_that_are_all_0_go_with_a_scale_for_each_channel():
    q = pickle.loads(pickle.dumps(Q(steps(2, 3), [0.5, 0.25], np.zeros(2, np.int8))))
    np.testing.assert_array_equal(ops.dequantize(q), real(q))
