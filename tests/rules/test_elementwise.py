"""Element-wise layers where raw ACL is wrong, crashes, or says nothing."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import acl_py as acl

Type, Function = acl.DataType, acl.ActivationFunction
SATURATE, WRAP = acl.ConvertPolicy.SATURATE, acl.ConvertPolicy.WRAP
TO_ZERO, TO_NEAREST = acl.RoundingPolicy.TO_ZERO, acl.RoundingPolicy.TO_NEAREST_UP
RELU = acl.ActivationLayerInfo(Function.RELU)


def tensor(values, dtype=np.float32, *quantization):
    info = acl.QuantizationInfo(*quantization) if quantization else None
    return acl.Tensor.from_numpy(np.asarray(values).astype(dtype), quantization=info)


def shapeless(data_type, *quantization):
    result = acl.Tensor()
    result.allocator().init(acl.TensorInfo([], 1, data_type, acl.QuantizationInfo(*quantization)))
    return result


def run(kind, *inputs, output=None, options=()):
    layer, output = kind(), acl.Tensor() if output is None else output
    layer.configure(*inputs, output, *options)
    layer.run()
    return output.numpy()


@pytest.fixture
def four_threads():
    scheduler = acl.Scheduler.get()
    before = scheduler.num_threads()
    scheduler.set_num_threads(4)
    yield
    scheduler.set_num_threads(before)


def ones(dtype=np.float32, *quantization, shape=(2, 5)):
    return tensor(np.ones(shape), dtype, *quantization)


def activate(x, *info):
    return run(acl.NEActivationLayer, x, options=[acl.ActivationLayerInfo(*info)])


def multiply(a, b, scale=1, policy=SATURATE, rounding=TO_ZERO, *fused, output=None):
    return run(acl.NEPixelWiseMultiplication, a, b, output=output, options=[scale, policy, rounding, *fused])


REFUSED = {
    "is disabled": lambda: activate(ones()),
    "pass a=1, b=1": lambda: activate(ones(), Function.TANH),
    "no QSYMM16 kernel": lambda: activate(ones(np.int16, 0.1), Function.HARD_SWISH),
    "1/2\\^n for n from 0 to 15, not 2": lambda: multiply(ones(), ones(), 2),
    "not 0.3": lambda: multiply(ones(), ones(), 0.3),
    "not 0$": lambda: multiply(ones(), ones(), 0),
    "not -1": lambda: multiply(ones(), ones(), -1),
    "must be TO_ZERO": lambda: multiply(ones(), ones(), 0.5, SATURATE, TO_NEAREST),
    "must be TO_NEAREST_UP": lambda: multiply(ones(), ones(), 1 / 255),
    "SATURATE for S16": lambda: multiply(ones(np.int16), ones(np.int16), 1 / 255, WRAP, TO_NEAREST),
    "run NEActivationLayer after": lambda: multiply(ones(), ones(), 1, SATURATE, TO_ZERO, RELU),
    "1 for an S32 output": lambda: multiply(*[ones(np.int16, 0.1)] * 2, 0.5, output=shapeless(Type.S32)),
    "does not broadcast": lambda: multiply(ones(), ones(shape=(2, 4))),
    "SATURATE for a quantized": lambda: run(
        acl.NEArithmeticAddition, *[ones(np.uint8, 0.1)] * 2, options=[WRAP]
    ),
    "two channels": lambda: run(acl.NEComplexPixelWiseMultiplication, ones(), ones()),
    "input2 .* must have the shape": lambda: run(
        acl.NEBitwiseAnd, ones(np.uint8), ones(np.uint8, shape=(2, 1))
    ),
    "input1 .* must be U8": lambda: run(acl.NEBitwiseAnd, ones(), ones()),
    "needs the type to convert to": lambda: run(acl.NECast, ones(), options=[SATURATE]),
    "needs a QuantizationInfo": lambda: run(acl.NEQuantizationLayer, ones()),
    "y .* must have Quant": lambda: run(acl.NESelect, ones(np.uint8), ones(np.int8, 1), ones(np.int8, 2)),
    "at most 32 bits": lambda: run(acl.NESelect, ones(np.uint8), ones(np.int64), ones(np.int64)),
    "shape \\(3,\\)": lambda: run(acl.NERange, output=ones(shape=5), options=[0, 3]),
    "must lead from 0 to 3": lambda: run(acl.NERange, options=[0, 3, 0]),
    "whole number": lambda: run(acl.NERange, output=shapeless(Type.S32), options=[0, 8, 0.5]),
    "can count from 0 to 255": lambda: run(acl.NERange, output=shapeless(Type.U8), options=[0, 257]),
    "needs a shape and a type|has no shape": lambda: run(acl.NEFill, options=[acl.PixelValue(1)]),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refuses(message):
    with pytest.raises(acl.ValidationError, match=message):
        REFUSED[message]()


def test_a_required_tensor_cannot_be_none():
    info = ones(np.complex64).info()
    with pytest.raises(TypeError, match="output"):
        acl.NEComplexPixelWiseMultiplication.validate(info, info, None)


def test_bfloat16_arithmetic_is_refused():
    info = acl.TensorInfo([8], 1, Type.BFLOAT16)
    assert not acl.NEActivationLayer.validate(info, info, RELU)
    assert not acl.NEArithmeticAddition.validate(info, info, info, SATURATE)


def test_soft_relu_of_large_values():
    x = np.array([-200, 0, 11.5, 20, 100, 1e4, 1e30, 100, 1e4])
    assert_allclose(activate(tensor(x), Function.SOFT_RELU), np.logaddexp(0, x), rtol=1e-5, atol=1e-5)


def test_an_empty_output_gets_the_quantization_that_logistic_needs():
    output = acl.Tensor()
    info = acl.ActivationLayerInfo(Function.LOGISTIC)
    assert run(acl.NEActivationLayer, tensor([5], np.uint8, 0.1, 5), output=output, options=[info]) == 128
    assert output.info().quantization_info() == acl.QuantizationInfo(1 / 256, 0)


def test_a_quantized_activation_in_place_on_several_threads(four_threads):
    stored = np.arange(40000) % 256
    x, layer = tensor(stored, np.uint8, 1 / 32, 128), acl.NEActivationLayer()
    layer.configure(x, None, acl.ActivationLayerInfo(Function.HARD_SWISH))
    layer.run()
    real = (stored - 128) / 32
    assert_allclose(x.numpy(), real * np.clip(real + 3, 0, 6) / 6 * 32 + 128, atol=1)


def test_bounded_relu_to_a_finer_quantization():
    x, output = tensor([0, 9] * 9, np.uint8, 1, 5), shapeless(Type.QASYMM8, 0.1, 100)
    info = acl.ActivationLayerInfo(Function.LU_BOUNDED_RELU, 2.5, -1.5)
    assert_allclose(run(acl.NEActivationLayer, x, output=output, options=[info]), [85, 125] * 9, atol=1)


@pytest.mark.parametrize("shapes", [((3, 5), (3, 1)), ((3, 1), (3, 5)), ((1, 5), (3, 1)), ((1,), (2, 3, 4))])
def test_complex_multiplication_broadcasts(shapes):
    a, b = (
        np.arange(np.prod(shape)).reshape(shape) + first
        for shape, first in zip(shapes, (1 + 2j, 3 + 4j), strict=True)
    )
    product = run(acl.NEComplexPixelWiseMultiplication, tensor(a, np.complex64), tensor(b, np.complex64))
    assert_array_equal(product, a * b)


@pytest.mark.parametrize("width", [7, 16, 31, 32, 37])
@pytest.mark.parametrize("policy", [SATURATE, WRAP])
def test_u8_multiplication(width, policy):
    x = np.arange(2 * width).reshape(2, width)
    expected = np.minimum(x * x, 255) if policy is SATURATE else x * x % 256
    assert_array_equal(multiply(tensor(x, np.uint8), tensor(x, np.uint8), 1, policy), expected)


def test_a_negative_s16_product_over_255():
    product = multiply(tensor([-255] * 19, np.int16), tensor([3], np.int16), 1 / 255, SATURATE, TO_NEAREST)
    assert_array_equal(product, [-3] * 19)


@pytest.mark.parametrize("dtype", [np.float32, np.complex64, np.uint8])
def test_a_product_may_overwrite_its_input(dtype):
    x = np.arange(74).reshape(2, 37) % 11
    both = tensor(x, dtype)
    if dtype is np.complex64:
        run(acl.NEComplexPixelWiseMultiplication, both, both, output=both)
    else:
        multiply(both, both, output=both)
    assert_array_equal(both.numpy(), x * x)


@pytest.mark.parametrize(("kind", "sign"), [(acl.NEArithmeticAddition, 1), (acl.NEArithmeticSubtraction, -1)])
@pytest.mark.parametrize("widths", [(1, 19), (19, 1), (1, 1)])
def test_quantized_inputs_of_width_one(kind, sign, widths):
    a, b = tensor(np.full((2, widths[0]), 30), np.int16, 2), tensor(np.full((2, widths[1]), 8), np.int16, 0.5)
    output = run(kind, a, b, output=shapeless(Type.QSYMM16, 1), options=[SATURATE])
    assert_array_equal(output, np.full((2, max(widths)), 60 + sign * 4))


def test_the_power_of_a_negative_base():
    x = np.linspace(-3, 3, 19)
    try:
        cubes = run(acl.NEElementwisePower, tensor(x), tensor([3]))
    except acl.ValidationError as error:
        assert acl.CPUInfo().has_sve(), error
    else:
        assert_allclose(cubes, x**3, rtol=1e-5)


def test_a_negative_base_is_refused_where_it_cannot_be_corrected():
    with pytest.raises(acl.ValidationError, match="has a negative value"):
        run(acl.NEElementwisePower, tensor(np.full((2,) * 6, -1)), tensor([2]))


def test_a_u8_comparison_stays_inside_its_output():
    memory = tensor([7] * 64, np.uint8)
    output = acl.SubTensor(memory, [24], [0])
    run(acl.NEGreater, tensor(np.arange(24), np.uint8), tensor([9], np.uint8), output=output)
    assert memory.numpy().tolist() == [0] * 10 + [255] * 14 + [7] * 40


def test_select_on_quantized_values_with_a_batch_of_one():
    x, y = tensor([[1, 2, 3]], np.uint8, 0.5, 1), tensor([[4, 5, 6]], np.uint8, 0.5, 1)
    assert run(acl.NESelect, tensor([0], np.uint8), x, y).tolist() == [[4, 5, 6]]


def test_a_cast_truncates_in_every_column():
    assert_array_equal(run(acl.NECast, tensor([2.75] * 19), output=shapeless(Type.U8), options=[SATURATE]), 2)


def test_a_cast_of_signed_bytes_to_float():
    x = np.arange(-20, 20)
    assert_array_equal(run(acl.NECast, tensor(x, np.int8, 1), output=shapeless(Type.F32), options=[WRAP]), x)


def test_quantization_to_qsymm8():
    x = np.arange(-125, 126)
    assert_array_equal(run(acl.NEQuantizationLayer, tensor(x / 2), output=shapeless(Type.QSYMM8, 0.5)), x)


def test_dequantization_needs_a_scale_for_each_channel():
    info = acl.TensorInfo([4, 4, 3], 1, Type.QSYMM8_PER_CHANNEL, acl.QuantizationInfo([0.1, 0.2]))
    assert (
        "each of its 3 channels"
        in acl.NEDequantizationLayer.validate(info, acl.TensorInfo()).error_description()
    )


def test_a_range_may_end_just_past_its_type():
    assert_array_equal(run(acl.NERange, output=shapeless(Type.U8), options=[0, 256]), np.arange(256))


if hasattr(acl, "NEAddMulAdd"):

    def test_add_mul_add_refuses_a_scale_that_would_wrap():
        x, coefficients = ones(np.uint8, 1), ones(np.uint8, 1, shape=5)
        with pytest.raises(acl.ValidationError, match="needs a scale of at least"):
            run(acl.NEAddMulAdd, x, x, coefficients, coefficients, None, options=[SATURATE, RELU])


@pytest.mark.parametrize(("dtype", "offset"), [(np.int8, -128), (np.int8, 40), (np.uint8, 3)])
def test_a_quantized_maximum_is_one_of_its_inputs(dtype, offset):
    a = np.arange(256).astype(dtype)
    b = np.roll(a, 5)
    larger = run(acl.NEElementwiseMax, tensor(a, dtype, 0.037, offset), tensor(b, dtype, 0.037, offset))
    assert_array_equal(larger, np.maximum(a, b))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("NELogLayer", 0),
        ("NELogLayer", -1),
        ("NERsqrtLayer", np.inf),
        ("NESinLayer", 1e9),
        ("NEFloor", np.nan),
    ],
)
def test_a_value_that_the_vector_code_gets_wrong_is_refused(name, value):
    source, layer = acl.Tensor.from_numpy(np.ones(19, np.float32)), getattr(acl, name)()
    layer.configure(source, acl.Tensor())
    layer.run()
    source.numpy()[3] = value
    with pytest.raises(acl.ValidationError, match="clamp it first"):
        layer.run()


def activated(values, function, *bounds):
    layer, target = acl.NEActivationLayer(), acl.Tensor()
    info = acl.ActivationLayerInfo(acl.ActivationFunction[function], *bounds)
    layer.configure(acl.Tensor.from_numpy(np.float32(values)), target, info)
    layer.run()
    return target.numpy()


def test_soft_relu_of_nan_and_the_root_of_inf():
    with pytest.raises(acl.ValidationError, match="holds NaN"):
        activated([np.nan, *range(18)], "SOFT_RELU")
    try:
        assert activated([np.inf] * 19, "SQRT").tolist() == [np.inf] * 19
    except acl.ValidationError as error:
        assert "holds inf" in str(error)


@pytest.mark.parametrize("form", [("RELU",), ("BOUNDED_RELU", 6), ("LU_BOUNDED_RELU", 6, -1)])
def test_nan_into_a_relu_spoils_no_other_element(form):
    """What the NaN itself becomes is documented as undefined."""
    result = activated([np.nan, 2] * 9 + [np.nan], *form)
    assert result[1::2].tolist() == [2] * 9
