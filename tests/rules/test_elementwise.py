"""Element-wise layers where raw ACL is wrong, crashes, or says nothing."""

import math

import numpy as np
import pytest
from helpers import OLD_ACL, configured
from numpy.testing import assert_allclose, assert_array_equal

import acl_py as acl
from acl_py._faults.record import SVE
from acl_py._values.build import IS_ARMHF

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
    "activation-qsymm16-hard-swish": lambda: activate(ones(np.int16, 0.1), Function.HARD_SWISH),
    "1/2\\^n for n from 0 to 15, not 2": lambda: multiply(ones(), ones(), 2),
    "not 0.3": lambda: multiply(ones(), ones(), 0.3),
    "not 0$": lambda: multiply(ones(), ones(), 0),
    "not -1": lambda: multiply(ones(), ones(), -1),
    "must be TO_ZERO": lambda: multiply(ones(), ones(), 0.5, SATURATE, TO_NEAREST),
    "must be TO_NEAREST_UP": lambda: multiply(ones(), ones(), 1 / 255),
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


@pytest.mark.parametrize("policy", [SATURATE, WRAP])
def test_a_negative_s16_product_over_255_is_within_a_step(policy):
    product = multiply(tensor([-255] * 19, np.int16), tensor([3], np.int16), 1 / 255, policy, TO_NEAREST)
    assert_allclose(product, [-3] * 19, atol=1)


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


@pytest.mark.parametrize(("kind", "sign"), [(acl.NEArithmeticAddition, 1), (acl.NEArithmeticSubtraction, -1)])
@pytest.mark.parametrize(("dtype", "data_type"), [(np.int8, Type.QASYMM8_SIGNED), (np.uint8, Type.QASYMM8)])
@pytest.mark.parametrize("widths", [(1, 19), (19, 1)])
def test_8_bit_inputs_of_width_one_keep_their_scales(kind, sign, dtype, data_type, widths):
    """Scales of over 15 output steps take ACL's kernel in floats."""
    a, b = tensor(np.full((2, widths[0]), 3), dtype, 32), tensor(np.full((2, widths[1]), 1), dtype, 16)
    output = run(kind, a, b, output=shapeless(data_type, 1), options=[SATURATE])
    assert_array_equal(output, np.full((2, 19), 96 + sign * 16))


def test_a_u8_comparison_stays_inside_its_output():
    memory = tensor([7] * 64, np.uint8)
    output = acl.SubTensor(memory, [24], [0])
    run(acl.NEGreater, tensor(np.arange(24), np.uint8), tensor([9], np.uint8), output=output)
    assert memory.numpy().tolist() == [0] * 10 + [255] * 14 + [7] * 40


def test_select_on_quantized_values_with_a_batch_of_one():
    x, y = tensor([[1, 2, 3]], np.uint8, 0.5, 1), tensor([[4, 5, 6]], np.uint8, 0.5, 1)
    assert run(acl.NESelect, tensor([0], np.uint8), x, y).tolist() == [[4, 5, 6]]


def test_quantization_to_qsymm8():
    x = np.arange(-125, 126)
    assert_array_equal(run(acl.NEQuantizationLayer, tensor(x / 2), output=shapeless(Type.QSYMM8, 0.5)), x)


def test_dequantization_needs_a_scale_for_each_channel():
    info = acl.TensorInfo([4, 4, 3], 1, Type.QSYMM8_PER_CHANNEL, acl.QuantizationInfo([0.1, 0.2]))
    assert (
        "each of its 3 channels"
        in acl.NEDequantizationLayer.validate(info, acl.TensorInfo()).error_description()
    )


@pytest.mark.parametrize(("dtype", "offset"), [(np.int8, -128), (np.int8, 40), (np.uint8, 3)])
def test_a_quantized_maximum_is_one_of_its_inputs(dtype, offset):
    a = np.arange(256).astype(dtype)
    b = np.roll(a, 5)
    larger = run(acl.NEElementwiseMax, tensor(a, dtype, 0.037, offset), tensor(b, dtype, 0.037, offset))
    assert_array_equal(larger, np.maximum(a, b))


def test_the_literal_vectors_of_acl_s_validation_suite():
    """From tests/validation/NEON: QuantizationLayer.cpp, Cast.cpp and ActivationLayer.cpp."""
    odd, coarser = tensor(range(1, 36, 2), np.int8, 0.5, -1), shapeless(Type.QASYMM8_SIGNED, 1, -1)
    assert run(acl.NEQuantizationLayer, odd, output=coarser).tolist() == list(range(18))
    for output in (shapeless(Type.QASYMM8, 1), shapeless(Type.QASYMM8_SIGNED, 1), shapeless(Type.U8)):
        assert run(acl.NECast, tensor([1.99] * 18), output=output, options=[SATURATE]).tolist() == [1] * 18
    limits = np.finfo(np.float32)
    ends = np.array([limits.tiny, 0, limits.eps, limits.max] * 5)
    assert_allclose(activate(tensor(ends), Function.SQRT), np.sqrt(ends), rtol=1e-6)


INF, NAN = np.inf, np.nan
EDGES = [
    0,
    -0.0,
    1,
    -1,
    0.5,
    -2.5,
    3.5,
    1e-30,
    2**23 + 1,
    -3e9,
    3e38,
    -3e38,
    88.5,
    88.8,
    -104,
    INF,
    -INF,
    NAN,
]
EDGES += [] if IS_ARMHF else [1e-42]  # its vectors flush denormals to 0
SIZES = np.geomspace(1e-8, 90, 300)
SWEEP = np.concatenate([SIZES, -SIZES, np.linspace(-12, 12, 400), np.linspace(0.9, 1.1, 401)])


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


FUNCTIONS = {
    "NEExpLayer": np.exp,
    "NEFloor": np.floor,
    "NELogLayer": np.log,
    "NERoundLayer": np.rint,
    "NERsqrtLayer": lambda x: 1 / np.sqrt(x),
    "NESinLayer": np.sin,
    "ABS": abs,
    "BOUNDED_RELU": lambda x: np.clip(x, 0, 1),
    "ELU": lambda x: np.where(x > 0, x, np.expm1(x)),
    "GELU": lambda x: x / 2 * np.vectorize(math.erfc)(-x / math.sqrt(2)),
    "HARD_SWISH": lambda x: x * (np.clip(x + 3, 0, 6) / 6),
    "LEAKY_RELU": lambda x: x,
    "LINEAR": lambda x: x + 0.5,
    "LOGISTIC": sigmoid,
    "LU_BOUNDED_RELU": lambda x: np.clip(x, 0.5, 1),
    "RELU": lambda x: np.maximum(x, 0),
    "SOFT_RELU": lambda x: np.logaddexp(0, x),
    "SQRT": np.sqrt,
    "SQUARE": np.square,
    "SWISH": lambda x: x * sigmoid(x),
    "TANH": lambda x: np.tanh(x / 2),
}


def assert_ieee(actual, function, *inputs, atol=1e-7):
    """ONNX's tolerance, element by element."""
    with np.errstate(all="ignore"):
        expected = function(*[np.float32(one).astype(float) for one in inputs]).astype(np.float32)
    assert_allclose(actual, expected, rtol=1e-3, atol=atol)


@pytest.mark.parametrize(
    "name", [name for name in FUNCTIONS if hasattr(acl, name) or hasattr(Function, name)]
)
def test_a_function_has_ieee_s_edges_and_relative_accuracy(name):
    """Each edge comes alone among plain values, in a vector and in a tail, so a check must find it."""
    options = [] if hasattr(acl, name) else [acl.ActivationLayerInfo(Function[name], 1, 0.5)]
    kind = getattr(acl, name, acl.NEActivationLayer)
    source, target, layer = tensor([2] * 7), acl.Tensor(), kind()
    layer.configure(source, target, *options)
    for edge in EDGES:
        source.numpy()[[1, 6]] = edge
        if name == "NESinLayer" and SVE.is_met() and 3e5 < abs(edge) < INF:
            with pytest.raises(acl.ValidationError, match="sin-large"):
                layer.run()
            continue
        layer.run()
        assert_ieee(target.numpy(), FUNCTIONS[name], source.numpy(), atol=1e-7 if name == "TANH" else 1e-37)
    # GELU's 1 + erf is rounded to F32, as in ACL's reference, and then multiplied by about 5.
    assert_ieee(
        run(kind, tensor(SWEEP), options=options),
        FUNCTIONS[name],
        SWEEP,
        atol=2e-7 if name == "GELU" else 1e-7,
    )


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("NEElementwisePower", np.power),
        ("NEElementwiseDivision", np.divide),
        ("NEElementwiseMax", np.maximum),
        ("NEElementwiseMin", np.minimum),
        ("NEPReluLayer", lambda x, alpha: np.where(x > 0, x, x * alpha)),
    ],
)
@pytest.mark.parametrize("form", ["full", "row by column", "column by row"])
def test_every_pair_of_edges(name, function, form):
    row = np.array([*EDGES, 0.1, 2, -3, 7])[: 21 + (form == "full")]
    a, b = (row, row[:, None])[:: -1 if form == "column by row" else 1]
    a, b = np.broadcast_arrays(a, b) if form == "full" else (a, b)
    assert_ieee(run(getattr(acl, name), tensor(a), tensor(b)), function, a, b)


def test_the_power_of_a_negative_base_in_six_dimensions():
    assert_allclose(run(acl.NEElementwisePower, tensor(np.full((2,) * 5 + (5,), -3)), tensor([3])), -27, 1e-4)


@pytest.mark.parametrize("count", [4100, 4099, 5 * 4096])
def test_nan_gets_through_a_relu_wherever_a_thread_s_share_ends(four_threads, count):
    assert np.isnan(activate(tensor([NAN] * count), Function.RELU)).all()


@pytest.mark.parametrize("width", [2, 19, 32])
@pytest.mark.parametrize("offset", [0, 3, -3])
@pytest.mark.parametrize("size", [INF, np.finfo(np.float32).max, 2**31 * 0.05, 2**32 * 0.05])
def test_quantizing_saturates(width, offset, size):
    output = shapeless(Type.QASYMM8_SIGNED, 0.05, offset)
    result = run(acl.NEQuantizationLayer, tensor(np.resize([size, -size], width)), output=output)
    assert_array_equal(result, np.resize([127, -128], width))


@pytest.mark.parametrize(("data_type", "dtype"), [(Type.U8, np.uint8), (Type.S32, np.int32)])
def test_a_cast_from_float_saturates(data_type, dtype):
    x, limits = tensor([INF, -INF, 3e9, -3e9, 1e20, -1e20] * 4), np.iinfo(dtype)
    result = run(acl.NECast, x, output=shapeless(data_type), options=[SATURATE])
    assert result.tolist() == [limits.max, limits.min] * 12


def test_what_has_no_integer_is_refused():
    x = tensor([1, NAN] * 40)
    with pytest.raises(acl.ValidationError, match=r"holds NaN.*quantize-overflow"):
        run(acl.NEQuantizationLayer, x, output=shapeless(Type.QASYMM8, 1))
    with pytest.raises(acl.ValidationError, match=r"holds NaN.*cast-nan"):
        run(acl.NECast, x, output=shapeless(Type.U8), options=[SATURATE])


@pytest.mark.parametrize("width", [1, 19, 32])
def test_8_bit_arithmetic_saturates_at_extreme_scales(width):
    x = tensor([100] * width, np.int8, 1)
    assert_array_equal(multiply(x, x, output=shapeless(Type.QASYMM8_SIGNED, 1e-6, 3)), 127)
    output = shapeless(Type.QASYMM8_SIGNED, 1e-9, 3)
    assert_array_equal(run(acl.NEArithmeticAddition, x, x, output=output, options=[SATURATE]), 127)
    assert_array_equal(run(acl.NEArithmeticSubtraction, x, x, output=output, options=[SATURATE]), 3)


def test_s32_is_exact_beyond_what_f32_holds():
    x = 2**24 + 1 + 2 * np.arange(19)
    a, b, one = tensor(x, np.int32), tensor(x - 1, np.int32), tensor([1], np.int32)
    assert_array_equal(run(acl.NEGreater, a, b), 255)
    assert_array_equal(run(acl.NEElementwiseMax, b, a), x)
    assert_array_equal(run(acl.NEArithmeticAddition, b, one, options=[WRAP]), x)
    assert_array_equal(run(acl.NEArithmeticSubtraction, a, b, options=[WRAP]), 1)
    assert_array_equal(multiply(a, one, 1, WRAP), x)
    if not OLD_ACL:
        assert_array_equal(run(acl.NEElementwiseDivision, a, one), x)


FORMULAS = {
    "NEArithmeticAddition": np.add,
    "NEArithmeticSubtraction": np.subtract,
    "NEPixelWiseMultiplication": np.multiply,
    "NEElementwiseMax": np.maximum,
    "NEElementwiseSquaredDiff": lambda a, b: (a - b) ** 2,
    "NEPReluLayer": lambda a, b: np.where(a > 0, a, a * b),
    "NEQuantizationLayer": lambda a, _: a,
    "RELU": lambda a, _: np.maximum(a, 0),
    "LEAKY_RELU": lambda a, _: np.maximum(a, a / 4),
    "HARD_SWISH": lambda a, _: a * np.clip(a + 3, 0, 6) / 6,
}
OPTIONS = {
    "NEArithmeticAddition": [SATURATE],
    "NEArithmeticSubtraction": [SATURATE],
    "NEPixelWiseMultiplication": [1, SATURATE, TO_ZERO],
}


@pytest.mark.parametrize("name", FORMULAS)
@pytest.mark.parametrize(("dtype", "data_type"), [(np.int8, Type.QASYMM8_SIGNED), (np.uint8, Type.QASYMM8)])
@pytest.mark.parametrize("scales", [(1, 0.5, 2), (0.1, 0.1, 0.2), (0.3, 0.003, 0.006)])
def test_a_quantized_result_is_within_a_step_in_any_layout(four_threads, name, dtype, data_type, scales):
    """These scales make many ties. Each form puts other elements at the end of a row."""
    a, b = np.broadcast_arrays(np.arange(256).astype(dtype)[:, None], np.array([5, 6, 8]))

    def result(first, second):
        inputs = tensor(first, dtype, scales[0], 7), tensor(second, dtype, scales[1], 5)
        output = shapeless(data_type, scales[2], 11)
        if not hasattr(acl, name):
            info = acl.ActivationLayerInfo(Function[name], 0.25)
            return run(acl.NEActivationLayer, inputs[0], output=output, options=[info])
        if name == "NEQuantizationLayer":
            return run(acl.NEQuantizationLayer, inputs[0], output=output)
        return run(getattr(acl, name), *inputs, output=output, options=OPTIONS.get(name, ()))

    for first, second in [(a, b), (a.T, b.T), (a, b[:1]), (a.T, b.T[:, :1]), (a[9:14], b[9:14])]:
        real = FORMULAS[name]((first - 7.0) * scales[0], (second - 5.0) * scales[1])
        exact = np.clip(real / scales[2] + 11, np.iinfo(dtype).min, np.iinfo(dtype).max)
        assert (
            abs(result(first, second) - exact).max() <= 1.501
        )  # a step from the nearest, or from either of a tie


@pytest.mark.parametrize("shape", [(4, 16), (64, 56, 56)])
def test_ordinary_arguments_run_acl_s_own_function_and_no_other(shape):
    for x in (ones(shape=shape), ones(np.int8, 0.01, shape=(*shape, 16))):
        for kind, arguments in [
            (acl.NEActivationLayer, (x, acl.Tensor(), RELU)),
            (acl.NEArithmeticAddition, (x, x, acl.Tensor(), SATURATE)),
            (acl.NEPixelWiseMultiplication, (x, x, acl.Tensor(), 1, SATURATE, TO_ZERO)),
        ]:
            explanation = configured(kind, *arguments).explain()
            assert [step.layer for step in explanation.steps] == [kind.__name__] and not explanation.checks


def test_log_is_exact_near_one_among_ordinary_values():
    values = np.float32([*np.linspace(0.9, 1.1, 2001), 1 + 2**-23, 1e-30, 3e38])
    layer, result = acl.NELogLayer(), acl.Tensor()
    layer.configure(acl.Tensor.from_numpy(values), result)
    layer.run()
    np.testing.assert_allclose(result.numpy(), np.log(values.astype(np.float64)), rtol=3e-4)
