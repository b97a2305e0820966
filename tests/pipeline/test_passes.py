"""What the passes recognise, what they keep apart, and what they cost."""

import cProfile
import functools
import itertools
import math
import pstats

import numpy as np
import pytest
from helpers import OLD_ACL, close, noise

import acl_py as acl
from acl_py import ops
from acl_py._graph import value

X, IMAGE = noise(2, 5, 16), noise(1, 8, 9, 9)
W, B, KERNEL = noise(16, 16) / 4, noise(16), noise(8, 8, 3, 3) / 8
erf = np.vectorize(math.erf)


def primitives(pipe):
    graph = pipe._variants.lowerable(pipe._latest.graph._replace(names={}))
    return [
        one.attributes.get("function", one.op)
        for one in graph.values()
        if one.inputs and one.op not in ("reshape", "transpose")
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


def test_one_query_is_scaled_in_place_of_many_keys():
    query, keys = noise(3, 1, 8), noise(3, 20, 8)
    pipe = acl.Pipeline(lambda q, k: q @ (k.swapaxes(1, 2) * 0.3), query, keys)
    close(pipe(query, keys), query @ keys.swapaxes(1, 2) * 0.3)
    assert primitives(pipe) == ["linear", "matmul"]


def test_padding_goes_into_the_convolution_unless_it_is_not_zero():
    for fill, expected in ((0, ["conv"]), (1, ["pad", "conv"])):
        pipe = acl.Pipeline(
            lambda x, fill=fill: ops.conv2d(ops.pad(x, (1, 2, 0, 1), value=fill), KERNEL), IMAGE
        )
        close(
            pipe(IMAGE),
            ops.conv2d(np.pad(IMAGE, [(0, 0), (0, 0), (0, 1), (1, 2)], constant_values=fill), KERNEL),
        )
        assert primitives(pipe) == expected


def test_an_absent_input_is_not_taken_for_the_value_with_the_serial_1(monkeypatch):
    monkeypatch.setattr(value, "_serials", itertools.count())  # as for the first model of a process
    pipe = acl.Pipeline(lambda x, bias: (ops.linear(x, W), ops.linear(x, W, bias)), X, B)
    close(pipe(X, B), (X @ W.T, X @ W.T + B))


def test_constants_that_differ_in_the_sign_of_a_zero_stay_apart():
    def function(x):
        ones = value.constant([1, 1], "float32")
        return [x / ops.pad(ones, (1, 0), value=zero) for zero in (0.0, -0.0)]

    x = np.ones(3, np.float32)
    np.testing.assert_array_equal(acl.Pipeline(function, x)(x), [[np.inf, 1, 1], [-np.inf, 1, 1]])


def test_an_int64_array_and_an_equal_s64_tensor_each_keep_their_width():
    numbers = np.int64([[1, 2, 3]])

    def function(x):
        return x + numbers, ops.apply(acl.NEConcatenateLayer, [acl.Tensor.from_numpy(numbers)] * 2, 0)

    total, joined = acl.Pipeline(function, numbers)(numbers)
    assert total.tolist() == [[2, 4, 6]] and joined.tolist() == [[1, 2, 3] * 2]


def turned(x):
    return x.reshape(2, 8).T.reshape(4, 4).T


SWAP = np.eye(4, dtype=np.float32)[::-1]
CHAINS = {
    "products": lambda y, x: y @ x,
    "scaled products": lambda y, x: y @ x * -1,
    "weights": lambda y, x: y @ SWAP * -1 + 1,
    "factors": lambda y, x: y * -1 + 1,
    "views": lambda y, x: turned(y),
    "scaled views": lambda y, x: turned(y) * -1,
}


def chain(name, length, x):
    y = x @ SWAP
    for _ in range(length):
        y = CHAINS[name](y, x)
    return y * 2


def test_a_deep_graph_needs_no_deep_stack():
    close(acl.Pipeline(lambda x: chain("products", 1500, x), SWAP)(SWAP), chain("products", 1500, SWAP))

    def viewed(x):
        y = x @ SWAP
        for _ in range(600):
            y = y.reshape(1, 16).T
        return y.reshape(4, 4) @ SWAP

    close(acl.Pipeline(viewed, SWAP).quantize([SWAP], progress=False)(SWAP), viewed(SWAP), 0.02)


@pytest.mark.parametrize("name", [*CHAINS, "views of a constant"])
def test_the_work_of_building_is_in_proportion_to_the_depth(name):
    def function(length, x):
        if name in CHAINS:
            return chain(name, length, x)
        return x + functools.reduce(lambda y, _: turned(y), range(length), value.constant(SWAP))

    def calls(length):
        with cProfile.Profile() as profile:
            acl.Pipeline(functools.partial(function, length), SWAP)
        return pstats.Stats(profile).total_calls

    calls(2)  # imports what it needs
    assert calls(160) < 4.4 * calls(40)
