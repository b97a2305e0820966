"""Old opsets, functions, and operators that onnxruntime lacks or that are too long for a drawn graph."""

import io

import numpy as np
import pytest
from helpers import IN_PROCESS, close, noise, onnx_model
from test_meaning import model_of, on_data_and_on_constants

import acl_py as acl

pytestmark = pytest.mark.deselect_if(IN_PROCESS, reason="the Python for that may have no onnx")
X, V, M = noise(2, 3, 3, 3), np.float32([1, 2, 4]), noise(2, 3)
BY_CHANNEL = V[:, None, None]
WEIGHTS = {"v": V, "m": M, "row": V[None], "one": np.float32(1), "two": np.float32(2)}
OLD = [
    ("y = Add<broadcast=1, axis=1>(x, v)", 6, X + BY_CHANNEL),
    ("y = Sub<broadcast=1>(x, v)", 6, X - V),
    ("y = Mul<broadcast=1, axis=0, consumed_inputs=[0, 0]>(x, m)", 1, X * M[..., None, None]),
    ("y = Less<broadcast=1, axis=2>(x, v)", 1, V[:, None] > X),
    ("y = Relu<consumed_inputs=[0]>(x)", 5, X.clip(0)),
    ("y = PRelu(x, v)", 6, np.where(X < 0, X * BY_CHANNEL, X)),
    ("y = BatchNormalization<is_test=1, epsilon=0.0>(x, v, v, v, v)", 6,
     (X - BY_CHANNEL) * BY_CHANNEL**0.5 + BY_CHANNEL),
    ("y = Dropout<is_test=1>(x)", 6, X),
    ("f = Reshape<shape=[18, 3]>(x) y = Gemm<broadcast=1, transB=1>(f, row, one)", 1,
     X.reshape(18, 3) @ V[:, None] + 1),
    ("y = Pad<paddings=[0, 0, 1, 0, 0, 0, 0, 2]>(x)", 1, np.pad(X, [(0, 0), (0, 0), (1, 0), (0, 2)])),
    ("y = Concat(x, x)", 3, np.concatenate([X, X], 1)),
    ("y = Tile(x, two, one)", 5, np.tile(X, (1, 2, 1, 1))),
    ('y = Cast<to="INT32">(x)', 5, np.int32(X)),
    ("y = Upsample<height_scale=2.0, width_scale=3.0>(x)", 6, X.repeat(2, 2).repeat(3, 3)),
    ("y = Upsample<scales=[1.0, 1.0, 2.0, 3.0]>(x)", 7, X.repeat(2, 2).repeat(3, 3)),
    ("y = GlobalLpPool<p=1.5>(x)", 1, (abs(X) ** 1.5).sum((2, 3), keepdims=True) ** (1 / 1.5)),
]  # fmt: skip


@pytest.mark.parametrize(("body", "opset", "expected"), OLD, ids=[case[0] for case in OLD])
def test_old_opsets(body, opset, expected):
    for y in on_data_and_on_constants(body, opset, X, **WEIGHTS):
        np.testing.assert_allclose(y, expected, rtol=1e-4, atol=1e-5, strict=True)


@pytest.mark.parametrize(
    ("body", "opset", "message"),
    [
        ("y = Dropout<is_test=0>(x)", 6, "does not train"),
        ("y = Relu<consumed_inputs=[0]>(x)", 13, "with the attribute consumed_inputs"),
        ("y = Bernoulli(x)", 18, "lacks.*\n  Bernoulli"),
        ("y = SoftmaxCrossEntropyLoss(x, x)", 18, "lacks.*\n  SoftmaxCrossEntropyLoss"),
        ("y = Shrink<slope=1.0>(x)", 18, "Shrink at y has no attribute slope"),
        ("y = Shrink(x)", 8, "lacks.*\n  Shrink"),
    ],
)
def test_what_is_refused(body, opset, message):
    with pytest.raises(acl.ValidationError, match=message):
        acl.Pipeline.from_onnx(model_of(body, opset, X))


def softmax(x, axes):
    return np.exp(x) / np.exp(x).sum(axes, keepdims=True)


def test_a_local_function_keeps_its_own_opset():
    function = '<domain: "local", opset_import: ["": 11]> Old (a) => (b) { b = Softmax(a) }'
    for y in on_data_and_on_constants("z = local.Old(x) y = Softmax(z)", 18, X, function):
        close(y, softmax(softmax(X, (1, 2, 3)), -1))


def test_domains_that_are_not_declared():
    """As in onnxruntime, ONNX's own is then the newest."""
    function = '<domain: "local", opset_import: ["": 18]> Less (a) => (b) { b = Neg(a) }'
    model = model_of("z = local.Less(x) y = Softmax(z)", 18, X, function)
    del model.opset_import[:]
    model.opset_import.add(domain="ai.onnx.ml", version=3)
    close(acl.Pipeline.from_onnx(model)(X)["y"], softmax(-X, -1))


def test_group_normalization_18_has_a_weight_for_each_group():
    x, weight, bias = noise(2, 6, 5), V, -V
    groups = x.reshape(2, 3, -1)
    standard = (groups - groups.mean(-1, keepdims=True)) / np.sqrt(groups.var(-1, keepdims=True) + 1e-5)
    for y in on_data_and_on_constants(
        "y = GroupNormalization<num_groups=3>(x, w, b)", 18, x, w=weight, b=bias
    ):
        close(y, (standard * weight[:, None] + bias[:, None]).reshape(x.shape))


def test_a_standard_function_inside_a_local_one_gets_its_attributes_and_types():
    function = """<domain: "local", opset_import: ["": 18]> Crop <along> (a, s) => (b) {
        b = CenterCropPad<axes: ints = @along>(a, s) }"""
    body = "z = Neg(x) y = local.Crop<along=[2]>(z, size)"
    for y in on_data_and_on_constants(body, 18, X, function, size=np.int64([1])):
        close(y, -X[:, :, 1:2])


@pytest.mark.host
def test_only_reading_a_standard_function_imports_onnx(python, tmp_path):
    for op in ("Tan", "Shrink"):
        model = onnx_model(f"(float[n] x) => (float[n] y) {{ y = {op}(x) }}")
        (tmp_path / op).write_bytes(model.SerializeToString())
    acl.Pipeline.from_onnx(tmp_path / "Shrink").save(tmp_path / "saved")
    code = """
        import sys, numpy as np, acl_py as acl
        acl.Pipeline.from_onnx(sys.argv[1])
        print(acl.Pipeline.load(sys.argv[2])(np.float32([0.25, 2]))["y"], "onnx" in sys.modules)
    """
    result = python(tmp_path / "Tan", tmp_path / "saved", code=code)
    assert result.stdout == "[0. 2.] False\n", result.stderr


def test_the_newest_curves_and_integer_gemm():
    small, whole = np.float32([-0.5, -1e-9, 1e-20, 3]), np.int32([[5000, -3], [2, 7]])
    for body, x, expected in [
        ("y = Expm1(x)", small, np.expm1(small)),
        ("y = Log1p(x)", small, np.log1p(small)),
        ("y = BitCast<to=6>(x)", small, small.view(np.int32)),
        ("y = Gemm<transB=1, beta=3.0>(x, w, x)", whole, whole @ whole[1:].repeat(2, 0).T + 3 * whole),
    ]:
        for y in on_data_and_on_constants(body, 29, x, w=whole[1:].repeat(2, 0)):
            np.testing.assert_allclose(y, expected, rtol=1e-5, strict=True)


@pytest.mark.parametrize("length", [400, 513, 1024, 1031, 2 * 1031, 2**19])
def test_long_transforms(length):
    """By one table, in steps, and by chirps for a prime."""
    x, n = noise(2 if length < 9999 else 1, length - 3, 2), np.int64(length)
    signal = x[..., 0] + 1j * np.float64(x[..., 1])
    cases = [("", x, np.fft.fft(signal, n))]
    if length < 9999:
        cases += [
            ("<inverse=1>", x, np.fft.ifft(signal, n)),
            ("<onesided=1>", x[..., :1], np.fft.rfft(signal.real, n)),
            ("<onesided=1, inverse=1>", x, np.fft.irfft(signal, n)),
        ]
    for options, given, expected in cases:
        y = acl.Pipeline.from_onnx(model_of(f"y = DFT{options}(x, n)", 20, given, n=n))(given)["y"]
        found = y[..., 0] + 1j * y[..., 1] if np.iscomplexobj(expected) else y.squeeze(-1)
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5 * abs(expected).max())


def test_whispers_frames():
    x, window = noise(1, 16000, 1), np.float32(np.hanning(400))
    frames = np.lib.stride_tricks.sliding_window_view(x[..., 0], 400, 1)[:, ::160]
    expected = np.fft.rfft(frames * np.float64(window))
    model = model_of("y = STFT(x, step, w)", 17, x, step=np.int64(160), w=window)
    y = acl.Pipeline.from_onnx(model)(x)["y"]
    np.testing.assert_allclose(y[..., 0] + 1j * y[..., 1], expected, rtol=0, atol=1e-5 * abs(expected).max())


@pytest.mark.parametrize("scales", [[1, 1, 2, 2], [1, 2, 2, 1], [1, 1, 1.7, 0.6]])
def test_bytes_are_resized_as_in_onnxruntime(scales):
    from drawing import judged

    body, weights = 'y = Resize<mode="linear">(x, , s)', {"s": np.float32(scales)}
    x = np.random.default_rng(0).integers(0, 256, (1, 20, 20, 20), np.uint8)
    expected = judged(model_of(body, 18, x, **weights), {"x": x})["y"]
    for y in on_data_and_on_constants(body, 18, x, **weights):
        # Its own rounding may leave a whole number just under itself.
        assert abs(np.int32(y) - expected).max() <= 1 and (y != expected).mean() < 0.05
    for y in on_data_and_on_constants(body, 18, np.full_like(x, 203), **weights):
        assert (y == 203).all()


def half_model():
    body = "z = MatMul(x, w) a = LayerNormalization(z, g) y = Softmax(a) f = Cast<to=1>(z)"
    weights = {"w": np.float16(noise(8, 16)), "g": np.ones(16, np.float16)}
    return onnx_model(f"(float16[n, 8] x) => (float16[n, 16] y, float[n, 16] f) {{ {body} }}", **weights)


def test_a_float16_model_runs_on_any_build_and_from_a_file():
    from drawing import judged

    pipe = acl.Pipeline.from_onnx(half_model())
    pipe(np.float16(noise(3, 8)))
    pipe.save(file := io.BytesIO())
    for x in (np.float16(noise(3, 8)), np.float16(noise(50, 8))):
        for found in (pipe(x), acl.Pipeline.load(io.BytesIO(file.getvalue()))(x)):
            for name, expected in judged(half_model(), {"x": x}).items():
                np.testing.assert_allclose(
                    found[name], expected, rtol=0, atol=5e-3 * abs(expected).max(), strict=True
                )
    assert all(array.dtype.kind == "f" for array in pipe.intermediates(x).values())
    assert "MatMul" in pipe.profile(1).table()


def test_a_cast_to_float16_rounds_on_any_build():
    halves = np.arange(0, 2**16, 7, dtype=np.uint16).view(np.float16)
    with np.errstate(all="ignore"):
        ties = (np.float32(halves) + np.nextafter(halves, np.float16(0))) / 2
        x = np.concatenate(
            [ties, ties * np.float32(1.0001), np.float32([65519, 65520, -1e30, np.inf, np.nan])]
        )
        expected = np.float32(np.float16(x))
    for y in on_data_and_on_constants("h = Cast<to=10>(x) y = Cast<to=1>(h)", 18, x):
        np.testing.assert_array_equal(y, expected)


def test_a_running_product_overflows_only_where_its_result_does():
    x = np.float32([[1e-30, 1e30, 1e30, 1e-30], [0, 1e30, 1e30, 2]])
    pipe = acl.Pipeline.from_onnx(
        onnx_model("(float[2, 4] x) => (y) { y = CumProd(x, axis) }", (), 26, axis=1)
    )
    np.testing.assert_allclose(pipe(x)["y"], np.cumprod(x, 1), rtol=1e-6)
