"""Operators at their corners. Each case runs on data and on constants."""

import numpy as np
import pytest
from helpers import IN_PROCESS, OLD_ACL, noise, onnx_model

import acl_py as acl

pytestmark = pytest.mark.deselect_if(IN_PROCESS, reason="the Python for that may have no onnx")
ONES, ZEROS = np.ones(2, "f"), np.zeros(2, "f")
RAMP = np.arange(640, dtype="f").reshape(1, 1, 1, -1)
NEAREST = 'mode="nearest", nearest_mode="floor", coordinate_transformation_mode="asymmetric"'
GATHERS_X = "d = Identity(c) s = Neg(x)"


def model_of(body, opset, x, functions="", /, **weights):
    kind = "float" if x.dtype == "f" else x.dtype.name
    graph = f"({kind}[{', '.join(map(str, x.shape))}] x) => ({kind}[] y) {{ {body} }} {functions}"
    model = onnx_model(graph, ["local"], opset, **weights)
    model.graph.output[0].ClearField("type")
    return model


def on_data_and_on_constants(body, opset, x, functions="", **weights):
    yield acl.Pipeline.from_onnx(model_of(body, opset, x, functions, **weights))(x)["y"]
    yield acl.Pipeline.from_onnx(model_of(body, opset, x, functions, **weights, x=x))()["y"]


def scaled(*scales):
    return {"s": np.float32([1, 1, *scales])}


BESIDE_ONNXRUNTIME = {
    "batch norm": (
        "y = BatchNormalization(x, a, b, b, a)", 13, np.float32([[10, 20], [30, 40]]), {"a": ONES, "b": ZEROS}
    ),
    "old softmax": ("y = Softmax<axis=1>(x)", 11, np.zeros((1, 2, 2), "f"), {}),
    "same lower": ('y = MaxPool<kernel_shape=[2, 2], auto_pad="SAME_LOWER">(x)', 12, noise(1, 2, 5, 5), {}),
    "ceil mode": ("y = AveragePool<kernel_shape=[3], strides=[2], ceil_mode=1>(x)", 11, noise(1, 2, 6), {}),
    "clipped rnn": (
        "y = RNN<hidden_size=3, clip=0.5>(x, w, r)", 14, noise(4, 2, 5),
        {"w": noise(1, 3, 5), "r": noise(1, 3, 3)},
    ),
    "unsorted axes": ("y = Unsqueeze<axes=[2, 0]>(x)", 11, noise(3, 4), {}),
    "no axes": ("y = Squeeze(x, axes)", 13, noise(1, 3, 1), {"axes": np.int64([])}),
    "negative celu": ("y = Celu<alpha=-0.5>(x)", 12, np.float32([-1, 1, 3, 100]), {}),
    "640 by 0.7": ('y = Resize<mode="linear">(x, , s)', 13, RAMP, scaled(1, 0.7)),
    "640 by 0.1": (f"y = Resize<{NEAREST}>(x, , s)", 13, RAMP, scaled(1, 0.1)),
    "ties down": ("y = Resize(x, , , n)", 13, RAMP, {"n": np.int64([1, 1, 1, 1344])}),
    **{
        f"ties up at {by}": ('y = Resize<nearest_mode="round_prefer_ceil">(x, , s)', 13, RAMP, scaled(1, by))
        for by in (0.3, 0.7, 1.1, 2.7)
    },
    "old resize": ("y = Resize(x, s)", 10, RAMP, scaled(2, 0.6)),
    "gather elements": ("y = GatherElements<axis=1>(x, i)", 13, noise(2, 9), {"i": np.int64([[8, -9, 3]])}),
    "dequantize, then pad": (
        "d = DequantizeLinear(x, s, z) y = Pad(d, p)", 13, np.uint8([[1, 200]]),
        {"s": np.float32(0.5), "z": np.uint8(3), "p": np.int64([0, 1, 0, 2])},
    ),
    "open clip": ("y = Clip(x, a, b)", 13, np.int64([-5, 7]), {"a": np.int64(0), "b": np.int64(2**63 - 1)}),
    **{
        f"a loop of no rounds, by {name}": (
            f"{count} y = Loop<body=g(int64 i, bool c) => (bool d, int32[2, 3] s) {{ {GATHERS_X} }}>(n, go)",
            16, np.zeros((2, 3), "i"), {"go": np.array(True)},
        )
        for name, count in {
            "a constant": "n = Constant<value_int=0>()",
            "data": "m = ReduceMax<keepdims=0>(x) n = Cast<to=7>(m)",
        }.items()
    },
    "no images by scales": ("y = Resize(x, , s)", 13, noise(0, 2, 3, 3), scaled(2, 2)),
    "no images by sizes": ("y = Resize(x, , , n)", 13, noise(0, 2, 3, 3), {"n": np.int64([0, 2, 5, 5])}),
    "no images to widen": ("y = ConvTranspose(x, w)", 13, noise(0, 2, 5), {"w": noise(2, 3, 4)}),
    "no images to norm": ("y = InstanceNormalization(x, a, b)", 13, noise(0, 2, 5), {"a": ONES, "b": ZEROS}),
    "no images to sample": ("y = GridSample(x, g)", 16, noise(0, 2, 3, 3), {"g": noise(0, 4, 5, 2)}),
    "torch.isinf": ("d = Cast<to=11>(x) y = IsInf(d)", 13, np.float32([1, np.inf, -np.inf, np.nan]), {}),
    "torch.isinf of integers": ("d = Cast<to=11>(x) y = IsInf(d)", 13, np.int32([1, 2]), {}),
    "unbind": (
        "q = SplitToSequence<keepdims=0>(x, one) y = SequenceAt(q, one)", 13, noise(3, 4),
        {"one": np.int64(1)},
    ),
    "a sequence by another name": (
        "q = SplitToSequence(x) r = Identity(q) y = ConcatFromSequence<axis=1>(r)", 16, noise(3, 4), {}
    ),
    "nodes out of order": ("y = Neg(z) z = Relu(x)", 13, noise(5), {}),
}  # fmt: skip


@pytest.mark.parametrize("name", BESIDE_ONNXRUNTIME)
def test_beside_onnxruntime(name):
    from drawing import judged

    body, opset, x, weights = BESIDE_ONNXRUNTIME[name]
    expected = judged(model_of(body, opset, x, **weights), {"x": x})["y"]
    for y in on_data_and_on_constants(body, opset, x, **weights):
        assert (y.shape, y.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(y, expected, rtol=1e-4, atol=1e-5)


def test_a_sequence_passes_between_stages(tmp_path):
    """The rows that have a positive sum, after the first row."""
    body = """
        first = Gather(x, zero)
        start = SequenceConstruct(first)
        rows = Loop<body=g(int64 i, bool c, seq(float) old) => (bool d, seq(float) new) {
            d = Identity(c)
            row = Gather(x, i)
            total = ReduceSum<keepdims=0>(row)
            wanted = Greater(total, bar)
            new = If<
                then_branch=t() => (seq(float) more) { more = SequenceInsert(old, row) },
                else_branch=e() => (seq(float) same) { same = Identity(old) }
            >(wanted)
        }>(count, go, start)
        y = ConcatFromSequence<axis=0, new_axis=1>(rows)
    """
    x = np.float32([[1, 2], [-3, 1], [4, 5], [-1, -1]])
    weights = {"zero": np.int64(0), "bar": np.float32(0), "count": np.int64(4), "go": np.array(True)}
    model = acl.Pipeline.from_onnx(model_of(body, 16, x, **weights))
    model.save(tmp_path / "model")
    for pipeline in (model, acl.Pipeline.load(tmp_path / "model"), acl.Pipeline(lambda x: model(x), x)):
        for rows in (x, -x, -abs(x)):
            np.testing.assert_array_equal(pipeline(rows)["y"], [rows[0], *rows[rows.sum(1) > 0]])
    assert "Loop" in model.profile(1).table()


wide = pytest.mark.deselect_if(OLD_ACL, reason="20.08 has no such layers, and refuses beyond 2**24")


@pytest.mark.parametrize(
    "dtype",
    [
        "int8",
        "uint8",
        "int16",
        "uint16",
        pytest.param("int32", marks=wide),
        pytest.param("uint32", marks=wide),
    ],
)
def test_integers_wrap(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    x = np.tile(np.array([high, low, high - 55, 100, 1], dtype), 7)
    other = np.roll(x, 1)
    for body, expected in {
        "y = Add(x, w)": x + other,
        "y = Sub(x, w)": x - other,
        "y = Mul(x, w)": x * other,
        "y = Abs(x)": abs(x),
        "y = Cast<to=3>(x)": x.astype(np.int8),
        "y = Cast<to=4>(x)": x.astype(np.uint16),
    }.items():
        for y in on_data_and_on_constants(body, 14, x, w=other):
            np.testing.assert_array_equal(y, expected, body)


def test_a_functions_attributes_have_their_defaults_also_in_a_function_that_it_calls():
    head = '<domain: "local", opset_import: ["": 16, "local": 1]>'
    functions = f"""
        {head} Leaky <slope: float = 0.5> (a) => (b) {{ b = LeakyRelu<alpha: float = @slope>(a) }}
        {head} Outer <given> (a) => (b) {{ b = local.Leaky<slope: float = @given>(a) }}
    """
    for call, expected in {
        "Leaky": -1,
        "Leaky<slope=0.25>": -0.5,
        "Outer": -1,
        "Outer<given=2.0>": -4,
    }.items():
        for y in on_data_and_on_constants(f"y = local.{call}(x)", 18, np.float32([-2]), functions):
            assert y.tolist() == [expected]


def test_quantize_divides_in_the_precision_that_it_is_asked_for():
    x, scale = np.float32([100.49]), np.float32(1)  # float16 has 100.5 for it, and 101.5 for 101.49
    model = model_of("y = QuantizeLinear<precision=10>(x, s)", 23, x + 1, s=scale, x=x + 1)
    assert acl.Pipeline.from_onnx(model)()["y"].tolist() == [102]
    model = model_of("y = QuantizeLinear<precision=10>(x, s)", 23, x, s=scale)
    assert acl.Pipeline.from_onnx(model)(x + 1)["y"].tolist() == [102]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Relu<slope=2.0>(x)", "Relu with the attribute slope"),
        ("y = Elu<alpha=2>(x)", "Elu with an attribute alpha that is no float"),
        ("y = Add(x)", "Add with missing a required argument"),
        ('y = DepthToSpace<blocksize=1, mode="RCD">(x)', "mode must be one of DCR, CRD"),
        ('y = MaxPool<kernel_shape=[1, 1], auto_pad="SAME">(x)', "auto_pad cannot be 'SAME'"),
        ("y = Conv<kernel_shape=[3, 3]>(x, x)", "kernel_shape must be that of the weight"),
        ("y = RNN<sideways=1>(x, x, x)", "sideways"),
    ],
)
def test_an_attribute_is_heeded_or_refused(body, message):
    with pytest.raises(acl.ValidationError, match=message):
        acl.Pipeline.from_onnx(model_of(body, 18, noise(1, 1, 2, 2)))


def test_each_attribute_of_onnxs_schemas_has_a_parameter():
    import onnx

    from acl_py._model.model import Node
    from acl_py.onnx._operators import OPERATORS

    missing = []
    for schema in onnx.defs.get_all_schemas_with_history():
        operator = OPERATORS.find(Node(schema.name, schema.since_version, "", (), (), {}))
        if operator and not schema.domain:
            names = operator.signature.parameters
            missing += [name for name in schema.attributes if name not in names and "attributes" not in names]
    assert set(missing) == {
        "value_string",
        "value_strings",
        "consumed_inputs",
    }  # the last is dropped when read
