"""Matrix products and the fully connected layer."""

import numpy as np
import pytest
from helpers import OLD_ACL, RELU, close, configured, declared, noise

import acl_py as acl
from acl_py import DataType, GEMMInfo, QuantizationInfo
from acl_py._rules.checks import why_no_f16
from acl_py._values.build import IS_ARMHF

Function = acl.ActivationLayerInfo.ActivationFunction
FIXED_POINT = acl.GEMMLowpOutputStageType.QUANTIZE_DOWN_FIXEDPOINT
modes = pytest.mark.parametrize("constant_b", [True, False], ids=["constant B", "changing B"])
needs_new_acl = pytest.mark.deselect_if(OLD_ACL, reason="20.08 has no such thing")
needs_float_output = pytest.mark.deselect_if(OLD_ACL or IS_ARMHF, reason="GEMMLowp has no float output")
needs_f16 = pytest.mark.deselect_if(why_no_f16("NE"), reason="needs F16 kernels")
FLOATS = [np.float32, pytest.param(np.float16, marks=needs_f16)]


def tensor(array, *quantization):
    if array is None or isinstance(array, acl.Tensor):
        return array
    return acl.Tensor.from_numpy(
        array, quantization=QuantizationInfo(*quantization) if quantization else None
    )


def run(kind, inputs, *options, output=None):
    output = output or acl.Tensor()
    configured(kind, *map(tensor, inputs), output, *options).run()
    return output.numpy()


def bytes_of(dtype, *shape, seed=0):
    return np.random.default_rng([seed, *shape]).integers(0, 256, shape, np.uint8).view(dtype)


def changed(option, **fields):
    for name, value in fields.items():
        setattr(option, name, value)
    return option


def stage(**fields):
    """Divides by 2 unless told otherwise."""
    defaults = {"type": FIXED_POINT, "gemmlowp_multiplier": 2**30}
    return changed(acl.GEMMLowpOutputStageInfo(), **defaults | fields)


@modes
@pytest.mark.parametrize(
    ("alpha", "beta", "expected"),
    [
        (2, 1, [[12, 24], [36, 48]]),
        (2, 0.5, [[7, 14], [21, 28]]),
        (1, 1, [[11, 22], [33, 44]]),
        (1, 0, [[1, 2], [3, 4]]),
    ],
)
def test_gemm_is_alpha_ab_plus_beta_c(alpha, beta, expected, constant_b):
    a = np.float32([[1, 2], [3, 4]])
    info = GEMMInfo(False, False, constant_b)
    assert run(acl.NEGEMM, [a, np.eye(2, dtype=np.float32), 10 * a], alpha, beta, info).tolist() == expected


@modes
@pytest.mark.parametrize(("alpha", "beta"), [(1, 1), (2, 1), (1, 0.5), (-1, 0)])
@pytest.mark.parametrize("b_shape", [(5, 7), (3, 5, 7)])
def test_gemm_with_a_row_c_batches_and_an_activation(b_shape, alpha, beta, constant_b):
    a, b, c = noise(3, 4, 5), noise(*b_shape), noise(7)
    info = GEMMInfo(False, False, constant_b, activation_info=RELU)
    close(run(acl.NEGEMM, [a, b, c], alpha, beta, info), np.maximum(alpha * a @ b + beta * c, 0))


def test_gemm_does_not_read_c_when_beta_is_0():
    a = noise(3, 3)
    close(run(acl.NEGEMM, [a, a, np.full((3, 3), np.nan, np.float32)], 1, 0), a @ a)


@pytest.mark.parametrize("beta", [1, 0.5])
@pytest.mark.parametrize("overwritten", range(3))
def test_gemm_may_overwrite_any_input(overwritten, beta):
    a, b, c = (noise(9, 9, seed=seed) for seed in range(3))
    inputs = [tensor(one) for one in (a, b, c)]
    close(run(acl.NEGEMM, inputs, 1, beta, output=inputs[overwritten]), a @ b + beta * c)


@pytest.mark.parametrize("managed", [False, True])
@pytest.mark.parametrize("constant", [True, False])
@pytest.mark.parametrize("form", ["GEMM", "weights by unit", "weights by feature"])
def test_follows_weights_and_bias_that_keep_changing(form, constant, managed):
    x, weights, bias, output = noise(4, 9), tensor(noise(9, 9)), tensor(noise(9)), acl.Tensor()
    weights.info().set_are_values_constant(constant)
    info = changed(acl.FullyConnectedLayerInfo(), transpose_weights=form == "weights by unit")
    kind, options = (acl.NEGEMM, (1, 1)) if form == "GEMM" else (acl.NEFullyConnectedLayer, (info,))
    manager = acl.MemoryManagerOnDemand.make_default() if managed else None
    layer = configured(kind, tensor(x), weights, bias, output, *options, memory_manager=manager)
    output.allocator().allocate()
    for seed in range(4):
        weights.numpy()[...], bias.numpy()[...] = w, b = noise(9, 9, seed=seed), noise(9, seed=seed)
        layer.prepare()
        layer.run()
        close(output, x @ (w.T if info.transpose_weights else w) + b)


@pytest.mark.parametrize(
    ("shapes", "info", "message"),
    [
        ([(4, 5), (6, 7), None], GEMMInfo(), "a .* must have 6 columns"),
        ([(2, 4, 5), (3, 5, 7), None], GEMMInfo(), "b .* one for each matrix"),
        ([(4, 5), (3, 5, 7), None], GEMMInfo(), "b .* one for each matrix"),
        ([(4, 5), (5, 7), (6,)], GEMMInfo(), "c .* must broadcast"),
        ([(4, 5), (5, 7), (2, 4, 7)], GEMMInfo(), "c .* must broadcast"),
        ([(4, 5), (5, 7), None], GEMMInfo(True, False, True), "is_a_reshaped"),
        ([(4, 5), (5, 7), None], GEMMInfo(False, False, True, 3), "divides 4"),
        ([(4, 5), (5, 7), None], GEMMInfo(False, False, True, gemmlowp_output_stage=stage()), "output stage"),
    ],
)
def test_gemm_refuses(shapes, info, message):
    with pytest.raises(acl.ValidationError, match=message):
        run(acl.NEGEMM, [shape and noise(*shape) for shape in shapes], 1, 1, info)


@needs_new_acl
@pytest.mark.parametrize("name", ["pretranspose_A", "fixed_format"])
def test_gemm_refuses_flags_that_it_cannot_honour(name):
    info = GEMMInfo()
    getattr(info, f"set_{name}")(True)
    with pytest.raises(acl.ValidationError, match=name):
        run(acl.NEGEMM, [noise(4, 4), noise(4, 4), None], 1, 0, info)


def test_gemm_refuses_bfloat16_and_no_b():
    matrix = declared(4, 4, data_type=DataType.BFLOAT16).info()
    assert "must be F32" in acl.NEGEMM.validate(matrix, matrix, None, matrix, 1, 0).error_description()
    with pytest.raises(TypeError, match="b must be"):
        acl.NEGEMM.validate(matrix, None, None, matrix, 1, 0)


@needs_new_acl
def test_has_opt_impl_finds_a_float_kernel():
    matrix, bias = (declared(*shape).info() for shape in [(8, 8), (8,)])
    infos = matrix, matrix, bias, matrix
    answers = [
        acl.NEGEMM.has_opt_impl(*infos, 1, 1),
        acl.CpuGemm.has_opt_impl(*infos),
        acl.NEFullyConnectedLayer.has_opt_impl(*infos, acl.FullyConnectedLayerInfo(), acl.WeightsInfo()),
    ]
    assert [bool(status) for status, _ in answers] == [True] * 3


@needs_new_acl
@pytest.mark.parametrize(
    ("activation", "function"),
    [((Function.TANH, 1, 1), np.tanh), ((Function.LU_BOUNDED_RELU, 1, -1), lambda x: np.clip(x, -1, 1))],
)
def test_matmul_applies_any_activation(activation, function):
    a, b = noise(2, 4, 5), noise(2, 5, 7)
    options = acl.MatMulInfo(), acl.CpuMatMulSettings(), acl.ActivationLayerInfo(*activation)
    close(run(acl.NEMatMul, [a, b], *options), function(a @ b))


@pytest.mark.parametrize(
    ("shape", "outer"),
    [
        ((6,), ()),
        ((1, 6), (1,)),
        ((2, 4, 6), (2, 4)),
        ((1, 1, 2, 3), (1,)),
        ((4, 1, 1, 6), (4,)),
        ((2, 4, 3, 2, 1), (2, 4)),
    ],
)
@pytest.mark.parametrize("allocated", [False, True])
def test_fully_connected_takes_rows_or_images(shape, outer, allocated):
    x, weights, bias = noise(*shape), noise(10, 6), noise(10)
    output = tensor(noise(*outer, 10)) if allocated else None
    result = run(acl.NEFullyConnectedLayer, [x, weights, bias], output=output)
    assert result.shape == (*outer, 10)
    close(result, x.reshape(*outer, 6) @ weights.T + bias)


def test_fully_connected_has_no_old_weights_to_retain():
    x, weights = noise(3, 6), noise(6, 6)
    info = changed(acl.FullyConnectedLayerInfo(), retain_internal_weights=True)
    close(run(acl.NEFullyConnectedLayer, [x, weights, None], info), x @ weights.T)


@pytest.mark.parametrize(
    ("features", "bias", "message"),
    [
        (6, noise(9), "biases .* shape"),
        (6, np.zeros(10, np.int16), "biases .* must be F32"),
        (5, None, "must have 6 values"),
    ],
)
def test_fully_connected_refuses(features, bias, message):
    with pytest.raises(acl.ValidationError, match=message):
        run(acl.NEFullyConnectedLayer, [noise(3, features), noise(10, 6), bias])


def test_signed_fully_connected_clamps_to_a_negative_bound():
    x, output = np.int8([[-9, -2, 0, 3, 9]]), tensor(np.zeros((1, 5), np.int8), 1, 0)
    info = changed(
        acl.FullyConnectedLayerInfo(),
        activation_info=acl.ActivationLayerInfo(Function.LU_BOUNDED_RELU, 4, -4),
    )
    inputs = [tensor(x, 1, 0), tensor(2 * np.eye(5, dtype=np.int8), 0.5, 0), None]
    assert run(acl.NEFullyConnectedLayer, inputs, info, output=output).tolist() == [[-4, -2, 0, 3, 4]]


@modes
@pytest.mark.parametrize("b_shape", [(19, 7), (2, 19, 7)])
@pytest.mark.parametrize(
    ("a_type", "b_type"), [(np.uint8, np.uint8), (np.int8, np.int8), (np.uint8, np.int8)]
)
def test_lowp_adds_the_offsets_and_follows_b(a_type, b_type, b_shape, constant_b):
    a, b, sums = bytes_of(a_type, 2, 5, 19), tensor(bytes_of(b_type, *b_shape), 1, 7), acl.Tensor()
    info = GEMMInfo(False, False, constant_b)
    layer = configured(acl.NEGEMMLowpMatrixMultiplyCore, tensor(a, 1, -100), b, None, sums, info)
    for seed in range(3):
        b.numpy()[...] = bytes_of(b_type, *b_shape, seed=seed)
        layer.run()
        np.testing.assert_array_equal(sums.numpy(), (a.astype(int) - 100) @ (b.numpy().astype(int) + 7))


@needs_float_output
@pytest.mark.on_a76
@pytest.mark.parametrize("dtype", FLOATS)
def test_lowp_float_output_survives_large_offset_terms(dtype):
    a, b = tensor(np.full((2, 64), 101, np.int8), 0.5, -100), tensor(np.full((64, 19), 100, np.int8), 0.5, 0)
    output = tensor(np.zeros((2, 19), dtype))
    assert (run(acl.NEGEMMLowpMatrixMultiplyCore, [a, b, None], output=output) == 1600).all()


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_lowp_stage_saturates_with_default_bounds_and_applies_the_activation(dtype):
    a, b = tensor(np.array([[0], [4], [127]], dtype), 1, -2), tensor(np.array([[10]], dtype), 1, 0)
    info, output = GEMMInfo(False, False, True, gemmlowp_output_stage=stage(gemmlowp_offset=20)), acl.Tensor()
    top = np.iinfo(dtype).max
    assert run(acl.NEGEMMLowpMatrixMultiplyCore, [a, b, None], info, output=output).ravel().tolist() == [
        10,
        30,
        top,
    ]
    assert output.info().quantization_info() == QuantizationInfo(2, 20)
    info.set_activation_info(RELU)
    assert run(acl.NEGEMMLowpMatrixMultiplyCore, [a, b, None], info).ravel().tolist() == [20, 30, top]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"gemmlowp_multiplier": 0}, "multiplier above 0"),
        ({"gemmlowp_shift": 32}, "shift from -30 to 31"),
        ({"gemmlowp_min_bound": 1, "gemmlowp_max_bound": 0}, "can hold no value"),
        ({"gemmlowp_offset": 3, "output_data_type": DataType.QSYMM16}, "no offset"),
        ({"is_quantized_per_channel": True}, "per channel only in"),
        ({"type": acl.GEMMLowpOutputStageType.QUANTIZE_DOWN_FLOAT}, "needs a stage of type"),
    ],
)
def test_output_stage_refuses(fields, message):
    with pytest.raises(acl.ValidationError, match=message):
        run(acl.NEGEMMLowpOutputStage, [np.zeros((2, 5), np.int32), None], stage(**fields))


def test_output_stage_takes_bounds_beyond_the_type():
    info = stage(gemmlowp_min_bound=-1000, gemmlowp_max_bound=90, output_data_type=DataType.QASYMM8_SIGNED)
    sums = np.int32([-(2**31), -20, 20, 2**31 - 1] * 5)
    assert run(acl.NEGEMMLowpOutputStage, [sums, None], info).tolist() == [-128, -10, 10, 90] * 5


def test_equal_bounds_mean_none_to_quantize_down_and_a_constant_to_a_fixed_point_stage():
    sums, fields = np.int32([[20, 400]]), {"gemmlowp_min_bound": 7, "gemmlowp_max_bound": 7}
    assert run(acl.NEGEMMLowpOutputStage, [sums, None], stage(**fields)).tolist() == [[7, 7]]
    fields |= {
        "type": acl.GEMMLowpOutputStageType.QUANTIZE_DOWN,
        "gemmlowp_multiplier": 1,
        "gemmlowp_shift": 1,
    }
    assert run(acl.NEGEMMLowpOutputStage, [sums, None], stage(**fields)).tolist() == [[10, 200]]


@needs_float_output
@modes
def test_lowp_of_unsigned_by_signed_gives_floats(constant_b):
    a, b, bias = bytes_of(np.uint8, 5, 19), bytes_of(np.int8, 19, 7), noise(7)
    inputs, info = [tensor(a, 0.5, -100), tensor(b, 0.25, 3), bias], GEMMInfo(False, False, constant_b)
    result = run(acl.NEGEMMLowpMatrixMultiplyCore, inputs, info, output=tensor(noise(5, 7)))
    close(result, (a - 100.0) @ (b + 3.0) / 8 + bias)


def test_the_validation_suites_gain_above_one():
    """The vectors of Quant8_Signed_Mult_gt_1, in ACL's tests/validation/NEON/FullyConnectedLayer.cpp."""
    inputs = [tensor(np.int8([[3], [63], [31]]), 0.5, -1), tensor(np.int8([[-4]]), 0.5, -8), np.int32([16])]
    output = tensor(np.zeros((3, 1), np.int8), 0.1, 0)
    assert run(acl.NEFullyConnectedLayer, inputs, output=output).ravel().tolist() == [80, 127, 127]


@pytest.mark.parametrize("inner", [3445, 3446, 3447, 3530, 3950, 4034, 7900])
def test_sums_whose_last_block_may_be_one_pair(inner):
    a, b = noise(2, inner), noise(inner, 3)
    close(run(acl.NEGEMM, [a, b, None], 1, 0), a.astype(float) @ b, 1e-3)


@needs_new_acl
@pytest.mark.on_a76
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("columns", [11, 35, 59])
def test_fast_math_and_f16_pass_nan_on(dtype, columns):
    a, b = np.ones((64, 256), dtype), np.ones((256, columns), dtype)
    a[1, 2] = np.nan
    info = GEMMInfo(False, False, True, fast_math=True)
    close(run(acl.NEGEMM, [a, b, None], 1, 0, info), a.astype(float) @ b)
