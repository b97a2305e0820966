"""What the passes recognise, and post-training quantization."""

import math

import numpy as np
import pytest
from helpers import OLD_ACL, close, noise

import acl_py as acl
from acl_py import ops
from acl_py.testing import assert_all_close

X, IMAGE = noise(2, 5, 16), noise(1, 8, 9, 9)
W, B, KERNEL = noise(16, 16) / 4, noise(16), noise(8, 8, 3, 3) / 8
erf = np.vectorize(math.erf)


def primitives(pipe):
    graph = pipe._variants.lowerable(pipe._latest.graph._replace(names={}))
    return [
        value.attributes.get("function", value.op)
        for value in graph.values()
        if value.inputs and value.op not in ("reshape", "transpose")
    ]


class Numpy:
    mean, sqrt, tanh, clip, maximum, minimum = map(
        staticmethod, (np.mean, np.sqrt, np.tanh, np.clip, np.maximum, np.minimum)
    )
    erf = staticmethod(erf)
    sigmoid = staticmethod(lambda x: 1 / (1 + np.exp(-x)))
    softmax = staticmethod(lambda x, axis: np.exp(x) / np.exp(x).sum(axis, keepdims=True))


def layer_norm(f, x, axis=-1):
    centred = x - f.mean(x, axis, keepdims=True)
    return centred / f.sqrt(f.mean(centred**2, axis, keepdims=True) + 1e-3)


PATTERNS = {
    "layer norm": (layer_norm, ["standardize"]),
    "layer norm of two axes": (lambda f, x: layer_norm(f, x, (1, 2)), ["standardize"]),
    "no layer norm": (
        lambda f, x: layer_norm(f, x, 1),
        ["mean", "subtract", "sum_square", "linear", "rsqrt", "multiply"],
    ),
    "rms norm": (
        lambda f, x: x * (1 / f.sqrt(f.mean(x * x, -1, keepdims=True) + 1e-6)),
        ["sum_square", "linear", "rsqrt", "multiply"],
    ),
    "gelu": (lambda f, x: x * (f.erf(x / math.sqrt(2)) + 1) * 0.5, ["gelu"]),
    "gelu, in another order": (lambda f, x: 0.5 * x * (1 + f.erf(x * math.sqrt(0.5))), ["gelu"]),
    "silu": (lambda f, x: f.sigmoid(x) * x, ["silu"]),
    "no silu": (lambda f, x: f.sigmoid(x) * x * 2, ["silu", "multiply"]),
    "hard swish": (lambda f, x: x * f.clip(x + 3, 0, 6) / 6, ["hardswish"]),
    "no hard swish": (lambda f, x: x * f.clip(x + 2, 0, 6) / 6, ["add", "multiply", "divide"]),
    "dense": (lambda f, x: f.minimum(f.maximum((x @ W + B) * 3, 0), 6), ["linear"]),
    "attention": (
        lambda f, x: f.softmax((x @ W) @ x.swapaxes(1, 2) / 4 + B[:5], -1) @ x,
        ["linear", "matmul", "add", "softmax", "matmul"],
    ),
    "repeats": (lambda f, x: f.tanh(x) + f.tanh(x), ["tanh", "add"]),
}


@pytest.mark.parametrize("name", PATTERNS)
def test_what_exporters_take_apart_is_put_together(name):
    function, expected = PATTERNS[name]
    pipe = acl.Pipeline(lambda x: function(ops, x), X)
    close(pipe(X), function(Numpy, np.float64(X)))
    assert (OLD_ACL and {"gelu", "silu"} & set(expected)) or primitives(pipe) == expected


def test_gelu_by_tanh_is_put_together():
    def function(f, x):
        return 0.5 * x * (1 + f.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))

    pipe = acl.Pipeline(lambda x: function(ops, x), X)
    close(pipe(X), function(Numpy, np.float64(X)))
    assert len(primitives(pipe)) == 5


def test_padding_goes_into_the_convolution_unless_it_is_not_zero():
    for value, expected in ((0, ["conv"]), (1, ["pad", "conv"])):
        pipe = acl.Pipeline(
            lambda x, value=value: ops.conv2d(ops.pad(x, (1, 2, 0, 1), value=value), KERNEL), IMAGE
        )
        close(
            pipe(IMAGE),
            ops.conv2d(np.pad(IMAGE, [(0, 0), (0, 0), (0, 1), (1, 2)], constant_values=value), KERNEL),
        )
        assert primitives(pipe) == expected


def net(x):
    y = ops.relu(ops.batch_norm(ops.conv2d(x, KERNEL, padding=1), B[:8], B[8:] ** 2 + 1))
    z = ops.silu(ops.conv2d(y, KERNEL[:, :1], B[:8], padding=1, groups=8))
    y = ops.concatenate([ops.max_pool2d(ops.relu(y + z), 3, 1, 1), z], 1)
    return ops.softmax(ops.linear(ops.mean(y, (2, 3)), W, B), -1)


def test_quantize_runs_in_int8_all_that_can(capsys):
    pipe, samples = acl.Pipeline(net, IMAGE), [noise(1, 8, 9, 9, seed=seed) for seed in range(8)]
    small = pipe.quantize([samples[0], (samples[1],), {"x": samples[2]}, *samples[3:]])
    assert capsys.readouterr().err.endswith("#] 8/8\n")
    np.testing.assert_allclose(small(samples[0]), net(samples[0]), atol=0.02)
    types = {one.layer[2:]: one.details.split(",")[0] for one in small.profile(1).layers if not one.faults}
    assert types["SoftmaxLayer"] == "float32" and types["PoolingLayer"] == "int8"
    assert primitives(small).count("dequantize") == 2  # for SiLU, and for softmax
    rough, exact = small.intermediates(samples[0]), pipe.intermediates(samples[0])
    assert_all_close(rough, exact, tolerance=0.05)
    with pytest.raises(AssertionError, match="first value that differs is 'relu at"):
        assert_all_close(rough, exact)


def test_a_dynamic_pipeline_stays_dynamic_in_int8():
    small = acl.Pipeline(lambda x: ops.relu(ops.linear(x, W, B)), X, dynamic=True).quantize(
        [X, X[0]], progress=False
    )
    np.testing.assert_allclose(small(X[1, :2]), (X[1, :2] @ W.T + B).clip(0), atol=0.06)
    assert "int8" in str(small)


@pytest.mark.parametrize(
    ("samples", "message"), [([], "at least one"), ([X[0]], "built for"), ([X * np.nan], "sample 0.*NaN")]
)
def test_quantize_says_what_is_wrong_with_the_samples(samples, message):
    with pytest.raises(acl.ValidationError, match=message):
        acl.Pipeline(lambda x: ops.linear(x, W), X).quantize(samples, progress=False)
