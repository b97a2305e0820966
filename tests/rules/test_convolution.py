"""Convolutions and Fourier transforms: what raw ACL gets wrong, and the choice of method."""

import itertools

import numpy as np
import pytest
from helpers import OLD_ACL

import acl_py as acl
from acl_py import DataLayout, DataType, PadStrideInfo, QuantizationInfo

NCHW, NHWC = DataLayout.NCHW, DataLayout.NHWC
FLOOR, CEIL = acl.DimensionRoundingType.FLOOR, acl.DimensionRoundingType.CEIL
layouts = pytest.mark.parametrize("layout", [NCHW, NHWC], ids=["NCHW", "NHWC"])


def random(*shape):
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(np.float32)


def tensor(array, layout=NCHW, quantization=None):
    """Images and weights are given with their channels before the height, whatever the layout."""
    if array is None:
        return None
    if layout is NHWC and array.ndim >= 3:
        array = np.moveaxis(array, -3, -1)
    return acl.Tensor.from_numpy(array, layout=layout, quantization=quantization)


def values(image):
    return np.moveaxis(image.numpy(), -1, 1) if image.info().data_layout() is NHWC else image.numpy()


def run(name, x, w, b, *options, layout=NCHW, **named):
    layer, output = getattr(acl, name)(), acl.Tensor()
    layer.configure(tensor(x, layout), tensor(w, layout), tensor(b), output, *options, **named)
    layer.run()
    return values(output)


def convolve(x, w, b=None, stride=1, pads=(0, 0, 0, 0)):
    """`pads` are left, right, top and bottom. Weights of rank 3 are depthwise."""
    padded = np.pad(x.astype(np.float64), [(0, 0), (0, 0), pads[2:], pads[:2]])
    windows = np.lib.stride_tricks.sliding_window_view(padded, w.shape[-2:], (2, 3))[:, :, ::stride, ::stride]
    sums = np.einsum("ncyxkl,ockl->noyx" if w.ndim == 4 else "ncyxkl,ckl->ncyx", windows, w)
    return sums if b is None else sums + b[:, None, None]


def assert_close(actual, expected):
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=3e-4)


def info(*shape, data_type=DataType.F32, layout=NHWC, quantization=None):
    return acl.TensorInfo(shape[::-1], 1, data_type, layout, quantization or QuantizationInfo())


# Layer, input, weights, stride, padding. Each was wrong, crashed or was refused in some release and layout.
WINDOWS = {
    "1x1 with padding": ("NEGEMMConvolutionLayer", (2, 3, 4, 5), (6, 3, 1, 1), 1, (1, 0, 0, 2)),
    "Winograd, wide padding": ("NEWinogradConvolutionLayer", (1, 17, 7, 4), (2, 17, 3, 3), 1, (1, 4, 1, 4)),
    "Winograd, one side": ("NEWinogradConvolutionLayer", (1, 3, 4, 9), (2, 3, 1, 3), 1, (0, 1, 0, 1)),
    "depthwise, one row": ("NEDepthwiseConvolutionLayer", (1, 1, 1, 9), (1, 2, 2), 1, (2, 0, 2, 1)),
    "depthwise, 1-D": ("NEDepthwiseConvolutionLayer", (1, 3, 1, 9), (3, 1, 2), 1, (2, 2, 0, 0)),
    "depthwise, left padding": ("NEDepthwiseConvolutionLayer", (2, 3, 4, 9), (3, 1, 3), 1, (2, 0, 0, 0)),
    "FFT, a batch": ("NEFFTConvolutionLayer", (2, 2, 4, 6), (2, 2, 3, 3), 1, (1, 1, 1, 1)),
    "FFT, one filter": ("NEFFTConvolutionLayer", (1, 1, 4, 6), (1, 1, 3, 3), 1, (1, 1, 1, 1)),
    "FFT, more filters": ("NEFFTConvolutionLayer", (1, 2, 4, 6), (3, 2, 3, 3), 1, (1, 1, 1, 1)),
    "FFT, odd length": ("NEFFTConvolutionLayer", (1, 2, 4, 7), (2, 2, 3, 3), 1, (1, 1, 1, 1)),
    "FFT, 1x1": ("NEFFTConvolutionLayer", (1, 2, 4, 6), (2, 2, 1, 1), 1, (0, 0, 0, 0)),
    "20.08 picks the FFT": ("NEConvolutionLayer", (2, 3, 4, 6), (2, 3, 9, 9), 1, (4, 4, 4, 4)),
}


@layouts
@pytest.mark.parametrize("window", WINDOWS)
def test_windows_that_acl_mishandles(window, layout):
    name, x, w, stride, pads = WINDOWS[window]
    x, w, b = random(*x), random(*w), random(w[0])
    result = run(name, x, w, b, PadStrideInfo(stride, stride, *pads, FLOOR), layout=layout)
    assert_close(result, convolve(x, w, b, stride, pads))


@pytest.mark.parametrize("pads", [(4, 4, 8, 0), (4, 4, 0, 8)])
def test_a_direct_9x9_kernel_with_wide_padding(pads):
    x, w = random(2, 3, 12, 10), random(2, 3, 9, 9)
    result = run("NEDirectConvolutionLayer", x, w, None, PadStrideInfo(1, 1, *pads, FLOOR), layout=NHWC)
    assert_close(result, convolve(x, w, None, 1, pads))


@layouts
def test_rounding_up_reads_zeros_beyond_the_image(layout):
    x, w = random(2, 3, 6, 6), random(2, 3, 3, 3)
    result = run("NEConvolutionLayer", x, w, None, PadStrideInfo(2, 2, 0, 0, CEIL), layout=layout)
    assert_close(result, convolve(x, w, None, 2, (0, 1, 0, 1)))


@layouts
@pytest.mark.parametrize("pad", [0, 1])
def test_deconvolution_by_one_weight_spreads_and_crops(pad, layout):
    x, spread = random(1, 1, 3, 4), np.zeros((1, 1, 5, 7))
    spread[..., ::2, ::2] = 2 * x
    w = np.full((1, 1, 1, 1), 2, np.float32)
    result = run("NEDeconvolutionLayer", x, w, None, PadStrideInfo(2, 2, pad, pad), layout=layout)
    assert_close(result, spread[..., pad : 5 - pad, pad : 7 - pad])


# Method -> layout, input, weights, stride and padding. DIRECT takes an input of over 10 MB.
METHODS = {
    "GEMM": (NCHW, (1, 3, 6, 6), (4, 3, 3, 3), 1, 1),
    "WINOGRAD": (NHWC, (1, 16, 6, 6), (4, 16, 3, 3), 1, 1),
    "DIRECT": (NHWC if OLD_ACL else NCHW, (1, 28000, 9, 10), (1, 28000, 9, 9), 1, 0),
    **({"FFT": (NCHW, (1, 3, 6, 6), (2, 3, 9, 9), 1, 4)} if OLD_ACL else {}),
    **({} if OLD_ACL else {"GEMM_CONV2D": (NHWC, (1, 16, 6, 6), (4, 16, 3, 3), 2, 1)}),
}
if acl.build_info().version.startswith("52."):
    del METHODS["DIRECT"]  # its validate refuses NCHW, and GEMM_CONV2D comes first for NHWC


@pytest.mark.parametrize("method", METHODS)
def test_each_method_is_picked_and_follows_new_weights(method):
    layout, x, w, stride, pad = METHODS[method]
    x, w, b = random(*x), random(*w) / np.float32(np.prod(w[1:]) ** 0.5), random(w[0])
    tensors = tensor(x, layout), tensor(w, layout), tensor(b), acl.Tensor()
    layer, window = acl.NEConvolutionLayer(), PadStrideInfo(stride, stride, pad, pad)
    layer.configure(*tensors, window)
    source, weights, _, output = (one.info() for one in tensors)
    assert acl.NEConvolutionLayer.get_convolution_method(source, weights, output, window).name == method
    for sign in (1, -1):
        layer.run()
        assert_close(values(tensors[3]), sign * convolve(x, w, b, stride, (pad,) * 4))
        tensors[1].numpy()[...] *= -1
        tensors[2].numpy()[...] *= -1


@layouts
@pytest.mark.parametrize("kernel", [3, 4])
def test_depthwise_follows_each_change_and_may_overwrite_its_input(kernel, layout):
    x, w, b = random(1, 5, 6, 6), random(5, kernel, kernel), random(5)
    image, weights, bias = tensor(x, layout), tensor(w, layout), tensor(b)
    pads = (1, kernel - 2, 1, kernel - 2)
    layer = acl.NEDepthwiseConvolutionLayer()
    layer.configure(image, weights, bias, image, PadStrideInfo(1, 1, *pads, FLOOR))
    for changed, array in itertools.islice(itertools.cycle([(weights, w), (bias, b)]), 5):
        before = values(image).copy()
        layer.run()
        assert_close(values(image), convolve(before, w, b, 1, pads))
        changed.numpy()[...] *= -0.5
        array *= -0.5


@layouts
@pytest.mark.parametrize("name", ["NEConvolutionLayer", "NEDepthwiseConvolutionLayer"])
def test_requantizing_by_one_into_an_empty_output(name, layout):
    x = (random(1, 2, 5, 5) * 3 + 100).astype(np.uint8)
    w = (random(*((2, 3, 3) if "Depthwise" in name else (4, 2, 3, 3))) * 2 + 50).astype(np.uint8)
    source, output = tensor(x, layout, QuantizationInfo(0.5, 100)), acl.Tensor()
    layer = getattr(acl, name)()
    layer.configure(source, tensor(w, layout, QuantizationInfo(1, 50)), None, output, PadStrideInfo())
    layer.run()
    assert output.info().quantization_info() == QuantizationInfo(0.5, 100)
    np.testing.assert_allclose(values(output), convolve(x - 100.0, w - 50.0) + 100, atol=1)


def run_quantized(name, x, w, b, scales, layout, *options, input=(1, 0), output=(1, 0), **named):
    """`scales` are the weights', one for each filter or a pair of a scale and an offset."""
    source, result, layer = tensor(x, layout, QuantizationInfo(*input)), acl.Tensor(), getattr(acl, name)()
    if isinstance(scales, tuple):
        weights = tensor(w, layout, QuantizationInfo(*scales))
    else:
        stored, weights = (np.moveaxis(w, -3, -1) if layout is NHWC else w), acl.Tensor()
        kind, quantization = DataType.QSYMM8_PER_CHANNEL, QuantizationInfo(list(scales))
        weights.allocator().init(
            info(*stored.shape, data_type=kind, layout=layout, quantization=quantization)
        )
        weights.allocator().allocate()
        weights.numpy()[...] = stored
    result.allocator().init(
        source.info().clone().set_tensor_shape([]).set_quantization_info(QuantizationInfo(*output))
    )
    layer.configure(source, weights, tensor(b), result, *options or [PadStrideInfo()], **named)
    layer.run()
    return values(result)


@layouts
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("name", ["NEConvolutionLayer", "NEDepthwiseConvolutionLayer"])
@pytest.mark.parametrize(
    "odd_channels",
    [
        [(1e-12, 2**31 - 1), (1e-12, -(2**31))],
        [(3e-8, 2**31 - 1), (3e-8, -(2**31))],
        [(1e-7, 2**29), (9e-6, -(10**7))],
        [(1, 3), (2.7, -9)],
    ],
    ids=["dead", "biases at the ends", "nearly dead", "gains of 1 and more"],
)
def test_the_channels_of_a_pretrained_int8_network(odd_channels, name, dtype, layout):
    """They come first and last, as ACL treats the first scale, whole vectors and the rest differently."""
    gains, biases = np.transpose([*odd_channels, *[(2e-3, 500)] * 15, *odd_channels])
    zero = 7 if dtype is np.int8 else 135
    x = (random(1, 19, 5, 5) * 100 + zero).astype(dtype)
    w = (random(*((19, 3, 3) if "Depthwise" in name else (19, 19, 3, 3))) * 127).astype(np.int8)
    w[gains >= 1] = 0
    w.reshape(19, -1)[gains >= 1, 4] = 1
    options = {"input": (0.02, zero), "output": (0.1, zero - 9)}
    result = run_quantized(
        name, x, w, np.int32(biases), gains * 5, layout, PadStrideInfo(1, 1, 1, 1), **options
    )
    exact = convolve(x - float(zero), w, biases, 1, (1, 1, 1, 1)) * gains[:, None, None] + zero - 9
    np.testing.assert_allclose(result, exact.round().clip(np.iinfo(dtype).min, np.iinfo(dtype).max), atol=1)


@layouts
@pytest.mark.parametrize("name", ["NEConvolutionLayer", "NEDeconvolutionLayer"])
def test_two_products_of_the_least_int8(name, layout):
    x = np.zeros((1, 16, 1, 1), np.int8)
    x[0, [0, 8]] = -128
    assert run_quantized(name, x, x, None, (1, 0), layout, output=(512, 0)).item() == 64


def test_weights_are_checked_again_when_they_change():
    x = np.zeros((1, 16, 1, 1), np.int8)
    x[0, [0, 8]] = -128
    source, weights = (tensor(one, NHWC, QuantizationInfo(1)) for one in (x, x // 2))
    layer, output = acl.NEConvolutionLayer(), tensor(x[:, :1], NHWC, QuantizationInfo(512))
    layer.configure(source, weights, None, output, PadStrideInfo())
    for expected in (32, 64):
        layer.run()
        assert output.numpy().item() == expected
        weights.numpy()[...] = source.numpy()


@layouts
def test_a_sum_of_40000_products_of_255s(layout):
    x = np.full((1, 40_000, 1, 1), 255, np.uint8)
    result = run_quantized("NEConvolutionLayer", x, x, None, (1, 0), layout, output=(255**2 * 200, 0))
    assert result.item() == 200


@layouts
@pytest.mark.parametrize("name", ["NEConvolutionLayer", "NEDepthwiseConvolutionLayer"])
@pytest.mark.parametrize(
    ("function", "reference"),
    [("LEAKY_RELU", lambda x: np.maximum(x, x / 4)), ("HARD_SWISH", lambda x: x * np.clip(x + 3, 0, 6) / 6)],
)
def test_a_quantized_convolution_fuses_any_activation(function, reference, name, layout):
    x = np.arange(256, dtype=np.uint8).reshape(1, 1, 16, 16)
    w = np.full((1, 1, 1) if "Depthwise" in name else (1, 1, 1, 1), 2, np.uint8)
    fused = acl.ActivationLayerInfo(acl.ActivationFunction[function], 0.25)
    steps = {"input": (0.05, 128), "output": (0.05, 128)}
    result = run_quantized(name, x, w, None, (0.5, 0), layout, act_info=fused, **steps)
    np.testing.assert_allclose(result, reference((x - 128.0) * 0.05) / 0.05 + 128, atol=1)


@layouts
@pytest.mark.parametrize("function", [None, "RELU", "BOUNDED_RELU"])
@pytest.mark.parametrize("where", ["input", "weights", "biases"])
@pytest.mark.parametrize(("filters", "kernel"), [(33, 1), (5, 1), (33, 3), (130, 1)])
def test_a_nan_is_passed_on(filters, kernel, where, function, layout):
    x, w, b = (
        np.ones((1, 130, 8, 8), "f"),
        np.ones((filters, 130, kernel, kernel), "f"),
        np.ones(filters, "f"),
    )
    {"input": x, "weights": w, "biases": b}[where].flat[-1] = np.nan
    fused = acl.ActivationLayerInfo(*[acl.ActivationFunction[function], 9999] if function else [])
    result = run("NEConvolutionLayer", x, w, b, PadStrideInfo(), layout=layout, act_info=fused)
    expected = convolve(x, w, b)
    if kernel == 3:  # Winograd's method may spread it over a tile
        expected[np.isnan(result) & (np.arange(6) >= 4) & (np.arange(6) >= 4)[:, None]] = np.nan
    assert_close(result, expected)


@pytest.mark.parametrize(
    ("name", "x", "w"),
    [
        ("NEConvolutionLayer", (1, 4000, 5, 5), (2, 4000, 5, 5)),
        ("NEConvolutionLayer", (1, 1, 1, 100_003), (1, 1, 1, 100_000)),
        ("NEDirectConvolutionLayer", (1, 100_000, 2, 2), (1, 100_000, 1, 1)),
        ("NEDepthwiseConvolutionLayer", (1, 2, 301, 302), (2, 300, 300)),
    ],
)
def test_long_float_sums_do_not_drift(name, x, w):
    x, w = 0.7 + random(*x) / 1e5, np.full(w, 0.37, np.float32)
    assert_close(run(name, x, w, None, PadStrideInfo()), convolve(x, w))


@layouts
@pytest.mark.parametrize("name", ["NEConvolutionLayer", "NEDepthwiseConvolutionLayer"])
def test_an_ordinary_convolution_runs_alone(name, layout):
    w, layer = random(*((24, 3, 3) if "Depthwise" in name else (24, 24, 3, 3))), getattr(acl, name)()
    tensors = tensor(random(1, 24, 8, 8), layout), tensor(w, layout), tensor(random(24)), acl.Tensor()
    layer.configure(*tensors, PadStrideInfo(1, 1, 1, 1))
    assert [step.layer for step in layer.explain().steps] == [name]


def quantized(*shape, scale=0.1, offset=0, data_type=DataType.QASYMM8):
    return info(*shape, data_type=data_type, quantization=QuantizationInfo(scale, offset))


PLAIN = {
    "input": info(1, 6, 6, 16),
    "weights": info(4, 3, 3, 16),
    "biases": info(4),
    "output": info(1, 4, 4, 4),
}
QUANTIZED = {"input": quantized(1, 6, 6, 16), "weights": quantized(4, 3, 3, 16), "biases": None}
QUANTIZED["output"] = quantized(1, 4, 4, 4)
TANH = acl.ActivationLayerInfo(acl.ActivationFunction.TANH, 1, 1)
PER_CHANNEL = info(
    4, 3, 3, 16, data_type=DataType.QSYMM8_PER_CHANNEL, quantization=QuantizationInfo([0.1, 0.2])
)
REFUSALS = [
    ({"input": info(2, 1, 6, 6, 16)}, "at most 4 dimensions"),
    ({"input": info(1, 2, 6, 16)}, "smaller than the kernel"),
    ({"input": info(1, 6, 6, 16, data_type=DataType.BFLOAT16)}, "must be F32"),
    ({"weights": info(4, 3, 3, 15)}, "15 input channels"),
    ({"weights": info(4, 16, 3, 3, layout=NCHW)}, "must have the layout"),
    ({"biases": info(3)}, "must have the shape (4,)"),
    ({"biases": info(4, data_type=DataType.S16)}, "must be F32"),
    ({"output": info(1, 5, 5, 4)}, "must have the shape"),
    ({"output": info(1, 4, 4, 4, data_type=DataType.U8)}, "must be F32"),
    ({"output": info(1, 4, 4, 4, layout=NCHW)}, "must have the layout NHWC"),
    ({"conv_info": PadStrideInfo(0, 1)}, "each stride"),
    ({"dilation": acl.Size2D(0, 1)}, "each dilation"),
    ({"num_groups": 2}, "must be 1 on the CPU"),
    ({"weights_info": acl.WeightsInfo(False, 3, 3, 4, True)}, "retained"),
    (
        {"input": info(1, 4002, 4002, 4), "weights": info(4, 3, 3, 4), "output": acl.TensorInfo()},
        "limit convolution-unfolded-size",
    ),
    (QUANTIZED | {"act_info": TANH}, "must have QuantizationInfo(0.0078125, 128)"),
    (QUANTIZED | {"weights": PER_CHANNEL}, "needs 4 scales"),
    (QUANTIZED | {"input": quantized(1, 6, 6, 16, offset=300)}, "offset from 0 to 255"),
]


@pytest.mark.parametrize(("changes", "message"), REFUSALS, ids=[message for _, message in REFUSALS])
def test_refusals_name_the_cause(changes, message):
    arguments = PLAIN | {"conv_info": PadStrideInfo()}
    assert acl.NEConvolutionLayer.validate(**arguments)
    assert message in acl.NEConvolutionLayer.validate(**arguments | changes).error_description()


@pytest.mark.deselect_if(OLD_ACL, reason="20.08 has no has_opt_impl")
def test_has_opt_impl_answers_and_fixed_formats_need_the_gemm_layer():
    plain, fixed = acl.WeightsInfo(), acl.WeightsInfo(False, 3, 3, 4, False, acl.WeightFormat.OHWIo4)
    status, weight_format = acl.NEGEMMConvolutionLayer.has_opt_impl(*PLAIN.values(), PadStrideInfo(), plain)
    assert status
    assert weight_format.name in ("ANY", "UNSPECIFIED")  # no fixed format; the name depends on the kernel
    refusal = acl.NEConvolutionLayer.validate(*PLAIN.values(), PadStrideInfo(), fixed)
    assert "only in NEGEMMConvolutionLayer" in refusal.error_description()


@pytest.mark.parametrize("shape", [(49, 2), (2, 2, 2, 6, 3)])
def test_a_real_fft_along_axis_1_comes_back_on_each_run(shape):
    x = random(*shape)
    source, spectrum, back = tensor(x), acl.Tensor(), tensor(np.zeros_like(x))
    forward, inverse = acl.NEFFT1D(), acl.NEFFT1D()
    forward.configure(source, spectrum, acl.FFT1DInfo(1))
    inverse.configure(spectrum, back, acl.FFT1DInfo(1, acl.FFTDirection.Inverse))
    for _ in range(2):
        forward.run()
        inverse.run()
        assert_close(spectrum.numpy(), np.fft.fft(x, axis=-2))
        assert_close(back.numpy(), x)


@pytest.mark.parametrize(
    ("length", "real", "message"), [(11, False, "product of 2s"), (8, True, "2 channels")]
)
def test_fft_refusals(length, real, message):
    source, output = (acl.TensorInfo([length], channels, DataType.F32) for channels in (2, 2 - real))
    assert message in acl.NEFFT1D.validate(source, output, acl.FFT1DInfo()).error_description()
