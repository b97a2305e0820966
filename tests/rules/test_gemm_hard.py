"""Matrix products on values at which ACL's kernels overflow, drift or lose NaN."""

import numpy as np
import pytest
from helpers import OLD_ACL, RELU, close, configured, noise
from test_gemm import changed, run, stage, tensor

import acl_py as acl
from acl_py import GEMMInfo
from acl_py._mirror.layer import runner_of
from acl_py._values.build import IS_ARMHF

FC, LOWP = acl.NEFullyConnectedLayer, acl.NEGEMMLowpMatrixMultiplyCore
rereads = pytest.mark.deselect_if(OLD_ACL, reason="20.08's fully connected layer cannot reread its weights")
needs_matmul = pytest.mark.deselect_if(OLD_ACL or IS_ARMHF, reason="there is no quantized MatMul")


def within_a_step(actual, exact):
    limits = np.iinfo(actual.dtype)
    np.testing.assert_allclose(actual, np.clip(exact, limits.min, limits.max), rtol=0, atol=1)


def quantized_linear(x, weights, bias, scale, zero_point=0, weights_zero=0):
    output = tensor(np.zeros((len(x), len(weights)), x.dtype), scale, zero_point)
    return run(FC, [tensor(x, 1, 0), tensor(weights, 1, weights_zero), bias], output=output)


@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize("rows", [1, 40, 64])
def test_nan_is_passed_on_from_any_input_and_only_on_the_runs_that_have_it(rows, relu):
    inputs = [tensor(np.ones(shape, np.float32)) for shape in [(rows, 64), (33, 64), (33,)]]
    info, output = acl.FullyConnectedLayerInfo(), acl.Tensor()
    layer = configured(FC, *inputs, output, changed(info, activation_info=RELU) if relu else info)
    for spoilt in (None, 0, None, 2, 1, None):
        for index, one in enumerate(inputs):
            one.numpy().flat[-1] = np.nan if index == spoilt else 1
        layer.run()
        x, weights, bias = (one.numpy() for one in inputs)
        np.testing.assert_array_equal(output.numpy(), x @ weights.T + bias)


def test_infinity_times_zero_is_nan_in_the_last_column():
    a, b = np.ones((64, 64), np.float32), np.ones((64, 35), np.float32)
    a[3, 5], b[5, 34] = np.inf, 0
    result = run(acl.NEGEMM, [a, b, None], 1, 0)
    assert np.isnan(result[3, 34]) and (result[3, :34] == np.inf).all() and np.isfinite(result[4:]).all()


@pytest.mark.parametrize("rows", [1, 3])
def test_a_long_float_sum_does_not_drift(rows):
    x = np.full((rows, 300_001), 0.7, np.float32)
    np.testing.assert_allclose(run(FC, [x, np.ones_like(x[:1]), np.float32([5])]), 210_005.7, rtol=1e-4)


def least_twice():
    x = np.zeros((1, 16), np.int8)
    x[0, [0, 8]] = -128
    return x


def test_two_products_of_minus_128_do_not_wrap():
    x = least_twice()
    assert quantized_linear(x, x, None, 512).tolist() == [[64]]
    assert run(LOWP, [tensor(x, 1, 0), tensor(x.T.copy(), 1, 0), None]).tolist() == [[32768]]


@needs_matmul
def test_matmul_of_minus_128_does_not_wrap():
    x, options = least_twice(), (acl.MatMulInfo().adj_rhs(True), acl.CpuMatMulSettings())
    output = tensor(np.zeros((1, 1), np.int8), 512, 0)
    assert run(acl.NEMatMul, [tensor(x, 1, 0), tensor(x, 1, 0)], *options, output=output).tolist() == [[64]]


def test_minus_128_is_seen_in_weights_that_come_later():
    x, weights, sums = least_twice(), tensor(np.ones((16, 1), np.int8), 1, 0), acl.Tensor()
    layer = configured(LOWP, tensor(x, 1, 0), weights, None, sums)
    for value in (1, -128, 2, -128):
        weights.numpy()[...] = value
        layer.run()
        assert sums.numpy().item() == -256 * value


def test_rows_of_40000_bytes_are_summed_beyond_32_bits():
    x = np.full((2, 40_000), 255, np.uint8)
    within_a_step(quantized_linear(x, x, None, 2e7), 40_000 * 255**2 / 2e7)


def test_huge_partial_sums_cancel_exactly():
    x = np.full((1, 140_001), 255, np.uint8)
    weights = np.uint8([[255] * 70_000 + [1] * 70_000 + [129]])
    within_a_step(quantized_linear(x, weights, np.int32([-200]), 1, weights_zero=128), 55)


def test_s32_sums_are_exact_if_they_fit_and_refused_if_not():
    a, b = (tensor(np.full(shape, 255, np.uint8), 1, 0) for shape in [(1, 40_000), (40_000, 1)])
    with pytest.raises(acl.ValidationError, match="gemm-long-integer-sum"):
        run(LOWP, [a, b, None])
    b.numpy()[...] = 201
    assert run(LOWP, [a, b, None]).item() == 40_000 * 255 * 201


@pytest.mark.parametrize("gain", [1e-12, 1e-9, 4e-8, 1e-6, 1e-3, 1, 7.5, 1e6, 1e12])
def test_any_gain_with_a_bias_up_to_the_ends_of_int32(gain):
    x, weights = np.int8([[127] * 40, [-128] * 40, [0] * 40]), np.full((7, 40), 127, np.int8)
    bias = np.int32([-(2**31), -(2**30), -645_150, 0, 9, 2**31 - 700_000, 2**31 - 1])
    exact = (x.astype(int) @ weights.T.astype(int) + bias) * gain + 3
    within_a_step(quantized_linear(x, weights, bias, 1 / gain, 3), exact)


@pytest.mark.parametrize(
    ("fields", "exact"),
    [
        ({"gemmlowp_shift": 24}, lambda sums: sums / 2**25),
        ({"gemmlowp_shift": -20}, lambda sums: sums * 2**19),
        (
            {
                "type": acl.GEMMLowpOutputStageType.QUANTIZE_DOWN,
                "gemmlowp_multiplier": 1000,
                "gemmlowp_shift": 31,
                "gemmlowp_offset": 10**7,
            },
            lambda sums: (sums + 10**7) * 1000 >> 31,
        ),
    ],
)
def test_an_output_stage_saturates_where_its_arithmetic_would_wrap(fields, exact):
    sums, bias = np.int32([-(2**31), -5000, 0, 10**8, 2**31 - 1] * 4), np.int32([-9, 0, 0, 1, 2**31 - 1] * 4)
    info = stage(output_data_type=acl.DataType.QASYMM8_SIGNED, **fields)
    within_a_step(run(acl.NEGEMMLowpOutputStage, [sums, bias], info), exact(sums.astype(np.int64) + bias))


@pytest.mark.parametrize(
    "form",
    [
        "GEMM",
        "batched GEMM",
        "GEMMLowp",
        pytest.param("float weights", marks=rereads),
        pytest.param("int8 weights", marks=rereads),
    ],
)
def test_weights_that_keep_changing_cost_no_rebuild(form):
    is_integer, output = form in ("GEMMLowp", "int8 weights"), acl.Tensor()
    shape, dtype = (2, 13, 13)[form != "batched GEMM" :], np.int8 if is_integer else np.float32
    x, weights = (tensor(np.ones(shape, dtype), *(1, 0) * is_integer) for _ in range(2))
    kind, options = (FC, ()) if "weights" in form else (LOWP, ()) if is_integer else (acl.NEGEMM, (1, 0))
    layer = configured(
        kind, x, weights, tensor(np.zeros(13, np.int32)) if form == "int8 weights" else None, output, *options
    )
    programs = []
    for value in range(4):
        weights.numpy()[...] = value
        layer.run()
        assert (output.numpy() == 13 * value).all()
        programs.append(runner_of(layer).program())
    assert programs[1] is programs[2] is programs[3]


@pytest.mark.parametrize("constant_b", [True, False])
def test_an_ordinary_product_is_acl_alone(constant_b):
    a, b, c, d = tensor(noise(5, 9)), tensor(noise(9, 24)), tensor(noise(24)), acl.Tensor()
    c = c if constant_b else None
    layer = configured(acl.NEGEMM, a, b, c, d, 1, 1, GEMMInfo(False, False, constant_b))
    layer.run()
    close(d, a.numpy() @ b.numpy() + (c.numpy() if c else 0))
    assert not layer.explain().faults
