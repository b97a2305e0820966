"""Each op beside a plain NumPy reference: eagerly, and in a Pipeline where all but the input is constant."""

import math

import numpy as np
import pytest
from calls import CALLS
from references import ONES, conv, normal, random, softmax, windows

import acl_py as acl
from acl_py import ops


def conv_transposed(x, w, stride, padding, extra, gap):
    height, width = ((size - 1) * stride + 1 for size in x.shape[2:])
    y = np.zeros(
        (len(x), w.shape[1], height + gap * (w.shape[2] - 1) + extra, width + gap * (w.shape[3] - 1) + extra)
    )
    for i, j in np.ndindex(w.shape[2:]):
        y[:, :, i * gap :, j * gap :][:, :, :height:stride, :width:stride] += np.einsum(
            "nchw,co->nohw", x, w[..., i, j]
        )
    return y[:, :, padding:-padding, padding:-padding]


def response_norm(x, size):
    squares = np.pad(x**2, [(0, 0), (size // 2, (size - 1) // 2), (0, 0), (0, 0)])
    return x / (2 + 0.5 * np.lib.stride_tricks.sliding_window_view(squares, size, 1).mean(-1)) ** 0.75


def bilinear(x, size, corners):
    for axis, new in zip((2, 3), size, strict=True):
        old = x.shape[axis]
        at = np.linspace(0, old - 1, new) if corners else (np.arange(new) + 0.5) * old / new - 0.5
        x = np.moveaxis(
            np.moveaxis(x, axis, -1) @ [np.interp(at, range(old), row) for row in np.eye(old)], -1, axis
        )
    return x


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def lstm(x):
    i, f, g, o = np.split(x @ W_IH.T + H @ W_HH.T + B_IH, 4, 1)
    c = sigmoid(f) * C + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(c), c


def reorg(x):
    return np.concatenate([x[:, :, dy::2, dx::2] for dy in (0, 1) for dx in (0, 1)], 1)


X, ROWS, WIDE = normal(2, 4, 6, 8), normal(3, 8), np.linspace(-12, 12, 97, dtype=np.float32)
W, B, M, V = normal(6, 4, 3, 2), normal(6), normal(6, 8), normal(8)
W_IH, W_HH, B_IH, H, C = normal(8, 8), normal(8, 2), normal(8), normal(3, 2), normal(3, 2)
Z, BATCH = ROWS + 1j * normal(3, 8), normal(4, 8, 3)
MEAN, VARIANCE, GAMMA, BETA = normal(4), np.abs(normal(4)) + 0.1, normal(4), normal(4)
TO_NHWC = (0, 2, 3, 1)

# name: (input, the op, the reference)
CASES = {
    "conv2d": (
        X,
        lambda x: ops.conv2d(x, W, B, (2, 1), (1, 0)),
        lambda x: conv(x, W, B, (2, 1), ((1, 1), (0, 0))),
    ),
    "conv2d same, dilated": (
        X,
        lambda x: ops.conv2d(x, W, None, 1, "same", (2, 1)),
        lambda x: conv(x, W, None, (1, 1), ((2, 2), (0, 1)), (2, 1)),
    ),
    "conv2d grouped": (
        X,
        lambda x: ops.conv2d(x, W[:, :2], B, groups=2),
        lambda x: conv(x, W[:, :2], B, groups=2),
    ),
    "conv2d depthwise": (
        X,
        lambda x: ops.conv2d(x, M.reshape(8, 1, 3, 2), V, groups=4),
        lambda x: conv(x, M.reshape(8, 1, 3, 2), V, groups=4),
    ),
    "conv2d unbatched": (X[0], lambda x: ops.conv2d(x, W), lambda x: conv(x[None], W)[0]),
    "conv2d NHWC": (
        X.transpose(TO_NHWC),
        lambda x: ops.conv2d(x, W, layout="NHWC"),
        lambda x: conv(X, W).transpose(TO_NHWC),
    ),
    "conv_transpose2d": (
        X,
        lambda x: ops.conv_transpose2d(x, W[:4], None, 2, 1, 1),
        lambda x: conv_transposed(x, W[:4], 2, 1, 1, 1),
    ),
    "conv_transpose2d dilated": (
        X,
        lambda x: ops.conv_transpose2d(x, W[:4], padding=3, dilation=2),
        lambda x: conv_transposed(x, W[:4], 1, 3, 0, 2),
    ),
    "linear": (X, lambda x: ops.linear(x, M, B), lambda x: x @ M.T + B),
    "matmul": (ROWS, lambda x: ops.matmul(x, M.T), lambda x: x @ M.T),
    "matmul batches": (X[:, :1], lambda x: ops.matmul(x, BATCH), lambda x: x @ BATCH),
    "matmul vectors": (V, lambda x: ops.matmul(x, V), lambda x: x @ V),
    "max_pool2d": (
        X - 9,
        lambda x: ops.max_pool2d(x, 3, 2, 1),
        lambda x: windows(x, (3, 3), (2, 2), ONES, fill=-99).max((4, 5)),
    ),
    "max_pool2d ceil": (
        X,
        lambda x: ops.max_pool2d(x, 3, 2, ceil_mode=True),
        lambda x: windows(x, (3, 3), (2, 2), ((0, 1), (0, 1)), fill=-99).max((4, 5)),
    ),
    "max_pool2d dilated": (
        X,
        lambda x: ops.max_pool2d(x, 2, 1, 1, 2),
        lambda x: windows(x, (2, 2), (1, 1), ONES, (2, 2), -99).max((4, 5)),
    ),
    "avg_pool2d": (
        X,
        lambda x: ops.avg_pool2d(x, 3, 2, 1),
        lambda x: windows(x, (3, 3), (2, 2), ONES).mean((4, 5)),
    ),
    "avg_pool2d without padding": (
        X,
        lambda x: ops.avg_pool2d(x, 3, 2, 1, False, False),
        lambda x: np.nanmean(windows(x, (3, 3), (2, 2), ONES, fill=np.nan), (4, 5)),
    ),
    "batch_norm": (
        X,
        lambda x: ops.batch_norm(x, MEAN, VARIANCE, GAMMA, BETA),
        lambda x: ((x.T.swapaxes(2, 3) - MEAN) / np.sqrt(VARIANCE + 1e-5) * GAMMA + BETA).swapaxes(2, 3).T,
    ),
    "local_response_norm": (
        X,
        lambda x: ops.local_response_norm(x, 3, 0.5, k=2),
        lambda x: response_norm(x, 3),
    ),
    "local_response_norm even": (
        X,
        lambda x: ops.local_response_norm(x, 2, 0.5, k=2),
        lambda x: response_norm(x, 2),
    ),
    "relu": (WIDE, ops.relu, lambda x: x.clip(0)),
    "relu6": (WIDE, ops.relu6, lambda x: x.clip(0, 6)),
    "leaky_relu": (WIDE, ops.leaky_relu, lambda x: np.where(x > 0, x, x / 100)),
    "elu": (WIDE, lambda x: ops.elu(x, 2), lambda x: np.where(x > 0, x, 2 * np.expm1(x))),
    "sigmoid": (WIDE, ops.sigmoid, sigmoid),
    "tanh": (WIDE, ops.tanh, np.tanh),
    "gelu": (WIDE, ops.gelu, np.vectorize(lambda x: x * (1 + math.erf(x / math.sqrt(2))) / 2)),
    "gelu tanh": (
        WIDE,
        lambda x: ops.gelu(x, "tanh"),
        lambda x: x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
    ),
    "silu": (WIDE, ops.silu, lambda x: x * sigmoid(x)),
    "hardswish": (WIDE, ops.hardswish, lambda x: x * (x + 3).clip(0, 6) / 6),
    "softmax": (X, lambda x: ops.softmax(x, -3), lambda x: softmax(x, 1)),
    "softmax of one": (ROWS[:1], lambda x: ops.softmax(x, 0), np.ones_like),
    "log_softmax": (ROWS, lambda x: ops.log_softmax(x, -1), lambda x: np.log(softmax(x, 1))),
    "add": (X, lambda x: ops.add(x, B[:, None]), lambda x: x + B[:, None]),
    "add int32": (np.int32([2**31 - 1, 5]), lambda x: ops.add(x, 1), lambda x: np.int32([2**31 - 1, 6])),
    "add complex": (Z, lambda x: ops.add(x, V), lambda x: x + V),
    "resample": (
        ROWS,
        lambda x: ops.resample(x, 1, [[0, 7], [1, 2]], [[1, 2], [3, 4]]),
        lambda x: x[:, [0, 7]] * [1, 2] + x[:, 1:3] * [3, 4],
    ),
    "conv2d uneven": (
        X,
        lambda x: ops.conv2d(x, W, padding=[(0, 3), (2, 1)]),
        lambda x: conv(x, W, padding=((0, 3), (2, 1))),
    ),
    "max_pool2d uneven": (
        X,
        lambda x: ops.max_pool2d(x, 3, 1, [(0, 2), (1, 0)]),
        lambda x: windows(x, (3, 3), (1, 1), ((0, 2), (1, 0)), fill=-99).max((4, 5)),
    ),
    "apply with several outputs": (
        X,
        lambda x: ops.stack(ops.apply(acl.NESplit, x, axis=0, outputs=2)),
        lambda x: np.stack(np.split(x, 2, -1)),
    ),
    "subtract": (ROWS, lambda x: ops.subtract(2, x), lambda x: 2 - x),
    "multiply": (X[..., :1], lambda x: ops.multiply(x, V), lambda x: x * V),
    "multiply complex": (Z, lambda x: ops.multiply(x, Z[:, :1]), lambda x: x * Z[:, :1]),
    "multiply by 2j": (ROWS, lambda x: ops.multiply(x, 2j), lambda x: x * 2j),
    "divide": (ROWS, lambda x: ops.divide(x, V), lambda x: x / V),
    "maximum": (ROWS, lambda x: ops.maximum(x, 0.5), lambda x: np.maximum(x, 0.5)),
    "minimum": (ROWS, lambda x: ops.minimum(V, x), lambda x: np.minimum(V, x)),
    "mean": (X, lambda x: ops.mean(x, (-1, 1)), lambda x: x.mean((-1, 1))),
    "sum": (X, ops.sum, np.sum),
    "max": (X, lambda x: ops.max(x, 2, keepdims=True), lambda x: x.max(2, keepdims=True)),
    "argmax with ties": (X.round(), lambda x: ops.argmax(x, 1), lambda x: x.argmax(1)),
    "argmax of all": (X.clip(-1, 1), ops.argmax, np.argmax),
    "reshape": (X, lambda x: ops.reshape(x, [-1, np.int64(3), 1]), lambda x: x.reshape(-1, 3, 1)),
    "flatten": (X, lambda x: ops.flatten(x, 1), lambda x: x.reshape(2, -1)),
    "transpose": (X.reshape(2, 2, 2, 3, 4, 4), ops.transpose, np.transpose),
    "transpose complex": (Z, ops.transpose, np.transpose),
    "concatenate": (
        X,
        lambda x: ops.concatenate([x, X[:, :1], x], -3),
        lambda x: np.concatenate([x, X[:, :1], x], 1),
    ),
    "pad": (
        X,
        lambda x: ops.pad(x, (1, -2, 0, 3), value=7),
        lambda x: np.pad(x[..., :-2], [(0, 0), (0, 0), (0, 3), (1, 0)], constant_values=7),
    ),
    "pad reflect": (
        ROWS,
        lambda x: ops.pad(x, (2, 1), "reflect"),
        lambda x: np.pad(x, [(0, 0), (2, 1)], "reflect"),
    ),
    "pad replicate": (
        ROWS,
        lambda x: ops.pad(x, (2, 1, 0, 2), "replicate"),
        lambda x: np.pad(x, [(0, 2), (2, 1)], "edge"),
    ),
    "pad circular": (
        ROWS,
        lambda x: ops.pad(x, (2, 1), "circular"),
        lambda x: np.pad(x, [(0, 0), (2, 1)], "wrap"),
    ),
    "interpolate": (X, lambda x: ops.interpolate(x, scale_factor=2), lambda x: x.repeat(2, 2).repeat(2, 3)),
    "interpolate bilinear": (
        X,
        lambda x: ops.interpolate(x, (9, 5), mode="bilinear"),
        lambda x: bilinear(x, (9, 5), False),
    ),
    "interpolate corners": (
        X,
        lambda x: ops.interpolate(x, (9, 5), None, "bilinear", True),
        lambda x: bilinear(x, (9, 5), True),
    ),
    "reorg": (X, lambda x: ops.reorg(x, 2), reorg),
    "rnn_cell": (
        ROWS,
        lambda x: ops.rnn_cell(x, H, W_IH[:2], W_HH[:2], None, V[:2]),
        lambda x: np.tanh(x @ W_IH[:2].T + H @ W_HH[:2].T + V[:2]),
    ),
    "lstm_cell": (ROWS, lambda x: ops.lstm_cell(x, (H, C), W_IH, W_HH, B_IH), lstm),
    "quantize": (
        WIDE,
        lambda x: ops.dequantize(ops.quantize(x, 0.07, 100, np.uint8)),
        lambda x: (x / 0.07).round().clip(-100, 155) * 0.07,
    ),
    "dequantize per channel": (
        ROWS,
        lambda x: ops.dequantize(ops.quantize(x, [0.1, 0.2, 0.001])),
        lambda x: (x / [[0.1], [0.2], [0.001]]).round().clip(-128, 127) * [[0.1], [0.2], [0.001]],
    ),
    "apply": (X, lambda x: ops.apply(acl.NEReorgLayer, x, stride=2), reorg),
    "apply NHWC": (
        X.transpose(TO_NHWC),
        lambda x: ops.apply(acl.NEReorgLayer, x, 2, layout="NHWC"),
        lambda x: reorg(X).transpose(TO_NHWC),
    ),
    "apply to a list": (
        ROWS,
        lambda x: ops.apply(acl.NEConcatenateLayer, [x, M], 1),
        lambda x: np.vstack([x, M]),
    ),
    "apply with an output's info": (
        WIDE.round(),
        lambda x: ops.apply(
            acl.NECast, x, acl.ConvertPolicy.SATURATE, output=acl.TensorInfo(1, acl.DataType.S32)
        ),
        np.int32,
    ),
    "apply with a list of outputs": (
        M,
        lambda x: ops.apply(acl.NESplit, x, outputs=[acl.TensorInfo()] * 2, axis=1),
        lambda x: np.split(x, 2),
    ),
    "apply with a state": (
        ROWS,
        lambda x: ops.apply(
            acl.NERNNLayer,
            x,
            W_IH[:2],
            W_HH[:2],
            V[:2],
            H,
            acl.ActivationLayerInfo(acl.ActivationFunction.RELU),
        ),
        lambda x: [(x @ W_IH[:2].T + H @ W_HH[:2] + V[:2]).clip(0)] * 2,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_numpy(name):
    x, function, reference = CASES[name]
    expected, pipe = np.asarray(reference(x)), acl.Pipeline(function, x)
    for result in (function(x), pipe(x), pipe(x)):
        assert np.shape(result) == expected.shape
        np.testing.assert_allclose(result, expected, rtol=1e-4, atol=2e-5)


def test_apply_runs_a_layer_with_no_inputs():
    result = ops.apply(acl.NERange, 2, 5, output=acl.TensorInfo((3,), 1, acl.DataType.F32))
    assert result.tolist() == [2, 3, 4]


def test_every_op_has_a_case():
    elsewhere = {"as_quantized", "integer_matmul", "requantize", "stored_values"}  # in test_integers.py
    elsewhere |= {"nms", "nonzero", "roi_align"}  # in test_selecting.py
    covered = {name.split()[0] for name in (*CASES, *CALLS)} | elsewhere
    assert covered == set(ops.__all__) - {"QuantizedArray", "State", "Value"}


def quantized(shape, scale, zero_point=0, dtype=np.int8):
    limits = np.iinfo(dtype)
    return ops.QuantizedArray(random.integers(limits.min + 1, limits.max, shape, dtype), scale, zero_point)


def real(q):
    return ((np.float64(q.values).T - q.zero_point) * q.scale).T


SCALES = [0.004, 0.01, 0.002, 0.007]
QW, QD, QM = quantized((4, 4, 3, 2), SCALES), quantized((4, 1, 3, 3), SCALES), quantized((4, 8), SCALES)
QG, QT = quantized((4, 2, 1, 1), SCALES), quantized((4, 8), 0.01)
QUANTIZED_CASES = {
    "conv2d": (
        lambda x, **out: ops.conv2d(x, QW, MEAN, padding=1, **out),
        lambda x: conv(x, real(QW), MEAN, padding=ONES),
    ),
    "conv2d relu": (lambda x, **out: ops.relu(ops.conv2d(x, QW, **out)), lambda x: conv(x, real(QW)).clip(0)),
    "conv2d depthwise": (
        lambda x, **out: ops.conv2d(x, QD, MEAN, 1, 1, 1, 4, **out),
        lambda x: conv(x, real(QD), MEAN, padding=ONES, groups=4),
    ),
    "conv2d grouped": (
        lambda x, **out: ops.conv2d(x, QG, groups=2, **out),
        lambda x: conv(x, real(QG), groups=2),
    ),
    "linear": (lambda x, **out: ops.linear(x, QM, MEAN, **out), lambda x: x @ real(QM).T + MEAN),
    "linear relu6, one scale": (
        lambda x, **out: ops.relu6(ops.linear(x, QT, np.int32([5000] * 4), **out)),
        lambda x: (x @ real(QT).T + 1).clip(0, 6),
    ),
    "add": (
        lambda x, **out: ops.add(x, ops.quantize(V, 0.05, 70, x.dtype), **out),
        lambda x: x + (V / 0.05).round() * 0.05,
    ),
    "max_pool2d": (
        lambda x, **_: ops.max_pool2d(x, 3, 2, 1),
        lambda x: windows(x, (3, 3), (2, 2), ONES, fill=-99).max((4, 5)),
    ),
    "max_pool2d dilated": (
        lambda x, **_: ops.max_pool2d(x, 2, 1, 1, 2),
        lambda x: windows(x, (2, 2), (1, 1), ONES, (2, 2), -99).max((4, 5)),
    ),
    "avg_pool2d": (
        lambda x, **_: ops.avg_pool2d(x, 3, 2, 1),
        lambda x: windows(x, (3, 3), (2, 2), ONES).mean((4, 5)),
    ),
    "mean": (lambda x, **_: ops.mean(x, (2, 3)), lambda x: x.mean((2, 3))),
}


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("name", QUANTIZED_CASES)
def test_quantized_ops_are_within_one_step(name, dtype):
    (function, reference), limits = QUANTIZED_CASES[name], np.iinfo(dtype)
    x = quantized(X.shape, 0.02, limits.min + 110, dtype)

    def net(x):
        return function(x, scale=0.08, zero_point=limits.min + 140)

    for result in (net(x), acl.Pipeline(net, x)(x)):
        assert result.dtype == dtype
        expected = (reference(real(x)) / result.scale + result.zero_point).clip(limits.min, limits.max)
        np.testing.assert_allclose(result.values, expected, rtol=0, atol=1.01)


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        lambda x: x.astype(">f4"),
        lambda x: np.flip(np.flip(x).copy()),
        lambda x: np.broadcast_to(x, x.shape),
        lambda x: x.tolist(),
        acl.Tensor.from_numpy,
    ],
)
def test_takes_arrays_in_any_form(form):
    pipe = acl.Pipeline(lambda x: ops.conv2d(x, form(W), form(B)), form(X))
    for result in (ops.conv2d(form(X), form(W), form(B)), pipe(form(X))):
        np.testing.assert_allclose(result, conv(X, W, B), rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ops.relu(np.zeros(3)), acl.ValidationError, r"relu: .*float64; use .*float32"),
        (lambda: ops.relu("text"), TypeError, "array of numbers"),
        (lambda: ops.relu(np.ma.masked_less(V, 0)), TypeError, "mask"),
        (lambda: ops.relu(X, True), TypeError, "takes 1 positional argument"),
        (lambda: ops.concatenate([]), acl.ValidationError, "at least one array"),
        (lambda: ops.conv2d(X, None), TypeError, "weight"),
        (lambda: ops.conv2d(X, W[:, :3]), acl.ValidationError, r"4 input channels .*\(6, 3, 3, 2\)"),
        (lambda: ops.conv2d(X, W, V), acl.ValidationError, r"bias must have the shape \(6,\)"),
        (lambda: ops.conv2d(X, W, stride=0), acl.ValidationError, "stride must be from 1"),
        (lambda: ops.conv2d(X, W, stride=1.5), TypeError, "stride must be an int"),
        (lambda: ops.conv2d(X, W, dilation=9), acl.ValidationError, "larger than the padded input"),
        (lambda: ops.conv2d(X, W, layout="nhwc"), acl.ValidationError, "'NCHW' or 'NHWC'"),
        (lambda: ops.conv2d(np.int8(X), W), acl.ValidationError, "QuantizedArray"),
        (lambda: ops.conv2d(ops.quantize(X, 0.1), QW), acl.ValidationError, "scale= of the result"),
        (lambda: ops.transpose(QW), acl.ValidationError, "scale for each channel"),
        (lambda: ops.QuantizedArray(QW.values, SCALES, 1), acl.ValidationError, "zero_point of 0"),
        (lambda: ops.quantize(X, 0.1, 200), acl.ValidationError, "zero_point must be from -128"),
        (lambda: ops.add(ROWS, B), acl.ValidationError, "do not broadcast"),
        (lambda: ops.add(np.int32(V), 0.5), acl.ValidationError, "not a value of int32"),
        (lambda: ops.add(np.int32(V), V), acl.ValidationError, "same type"),
        (lambda: ops.softmax(ROWS, 2), acl.ValidationError, "dim must be from -2 to 1"),
        (lambda: ops.reshape(ROWS, (5, -1)), acl.ValidationError, "cannot reshape"),
        (lambda: ops.batch_norm(X, MEAN, VARIANCE, training=True), acl.ValidationError, "does not train"),
        (lambda: ops.interpolate(X, 3, 2.0), acl.ValidationError, "either size or scale_factor"),
        (lambda: ops.sum(np.float32(1), 0), acl.ValidationError, "no axes has no axis 0"),
        (lambda: ops.add(ops.quantize(V, 0.1), np.int8(V)), acl.ValidationError, "one operand is quantized"),
        (lambda: ops.take(V, [8]), acl.ValidationError, "holds 8; an index must be from -8 to 7"),
        (lambda: ops.einsum("ij,jk->il", ROWS, M.T), acl.ValidationError, "letters must be the operands'"),
        (lambda: ops.apply(acl.NEReorgLayer, X, X, 2), TypeError, "leave out the outputs"),
    ],
)
def test_says_what_is_wrong(call, error, message):
    with pytest.raises(error, match=message):
        call()
