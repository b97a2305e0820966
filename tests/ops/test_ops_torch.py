"""Hypothesis draws a call, and PyTorch gives the answer: eagerly, and in a Pipeline with constant weights."""

import numpy as np
import pytest
from helpers import OLD_ACL
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import acl_py as acl
from acl_py import ops

pytestmark = pytest.mark.host


@pytest.fixture(scope="module")
def torch():
    import torch

    torch.set_num_threads(1)
    return torch


class Draw:
    def __init__(self, data):
        self.draw = data.draw
        self.random = np.random.default_rng(self.int(0, 2**16))

    def int(self, low, high):
        return self.draw(st.integers(low, high))

    def pick(self, *choices):
        return self.draw(st.sampled_from(choices))

    def pair(self, low, high):
        return self.int(low, high), self.int(low, high)

    def shape(self, low=0, high=5):
        return tuple(self.pick(1, 2, 3, 5) for _ in range(self.int(low, high)))

    def array(self, *shape):
        return np.asarray(self.random.standard_normal(shape), np.float32)

    def maybe(self, *shape):
        return self.array(*shape) if self.pick(True, False) else None

    def image(self, channels=None):
        return self.array(*self.pick((1,), (2,), ()), channels or self.pick(1, 3, 17), *self.pair(1, 9))

    def broadcast(self, shape):
        return [self.pick(size, 1) for size in shape[self.int(0, len(shape)) :]]

    def axis(self, x):
        return self.int(-x.ndim, x.ndim - 1)


def conv2d(d):
    groups, inputs, outputs = d.pick(1, 2, 3), d.pick(1, 2, 16), d.int(1, 3)
    weight = d.array(groups * outputs, inputs, *d.pair(1, 4))
    stride, padding = d.pick((d.pair(1, 3), d.pair(0, 3)), (1, "same"), (1, 1), (2, "valid"))
    dilation = d.pick(1, d.pair(1, 3))
    return d.image(groups * inputs), weight, d.maybe(len(weight)), stride, padding, dilation, groups


def conv_transpose2d(d):
    groups, inputs, outputs = d.pick(1, 2), d.int(1, 3), d.int(1, 3)
    weight, stride, dilation = d.array(groups * inputs, outputs, *d.pair(1, 4)), d.pair(1, 3), d.pair(1, 2)
    extra = tuple(d.int(0, max(limits) - 1) for limits in zip(stride, dilation, strict=True))
    return (
        d.image(len(weight)),
        weight,
        d.maybe(groups * outputs),
        stride,
        d.pair(0, 3),
        extra,
        groups,
        dilation,
    )


def pool(d):
    kernel = d.pair(1, 4)
    return d.image(), kernel, d.pick(None, d.pair(1, 3)), tuple(d.int(0, size // 2) for size in kernel)


def linear(d):
    inputs, outputs = d.pair(1, 20)
    return d.array(*d.shape(0, 3), inputs), d.array(outputs, inputs), d.maybe(outputs)


def matmul(d):
    batch, inner = d.shape(0, 3), d.int(1, 9)
    a = d.pick((*d.broadcast(batch), d.int(1, 5), inner), (inner,))
    return d.array(*a), d.array(*d.pick((*d.broadcast(batch), inner, d.int(1, 5)), (inner,)))


def batch_norm(d):
    x = d.array(*d.shape(2, 5))
    size = x.shape[1]
    return (
        x,
        d.array(size),
        np.abs(d.array(size)) + 0.1,
        d.maybe(size),
        d.maybe(size),
        False,
        0.1,
        d.pick(1e-5, 0.5),
    )


def binary(d):
    shape = (*d.shape(0, 4), d.pick(1, 4, 19))
    return d.array(*d.broadcast(shape)), d.array(*d.broadcast(shape))


def maybe_complex(d):
    return [x + 1j * d.array(*x.shape) if d.pick(False, True) else x for x in binary(d)]


def pad(d):
    mode, x = d.pick("constant", "reflect", "replicate", "circular"), d.image()
    if mode == "constant":
        return x, [d.int(-1, 3) for _ in range(2 * d.int(1, x.ndim))], mode, d.pick(None, -1.5)
    return x, [d.int(0, 3) for _ in range(4)], mode


def interpolate(d):
    mode, corners = d.pick(
        ("nearest", None), ("nearest-exact", None), ("bilinear", False), ("bilinear", True)
    )
    size, factor = d.pick((d.pair(1, 12), None), (None, 2), (None, (3.0, 1.0)))
    return d.array(d.int(1, 2), d.pick(1, 5), *d.pair(1, 9)), size, factor, mode, corners


def along_an_axis(d):
    x = d.array(*d.shape(1, 5))
    return x, d.axis(x)


def reduction(d):
    x = d.array(*d.shape(1, 6))
    axes = d.draw(st.lists(st.integers(0, x.ndim - 1), min_size=1, unique=True))
    return x, tuple(axis - d.pick(0, x.ndim) for axis in axes)


def transpose(d):
    x = d.array(*d.shape(1, 6))
    return x, d.draw(st.permutations(range(x.ndim)))


def concatenate(d):
    x, axis = along_an_axis(d)
    return [x, *(d.array(*np.take(x, [0] * d.int(1, 3), axis).shape) for _ in range(d.int(0, 3)))], axis


def cell(d, gates):
    batch, inputs, units = d.int(1, 3), d.int(1, 6), d.int(1, 6)
    state = d.array(batch, units) if gates == 1 else (d.array(batch, units), d.array(batch, units))
    weights = d.array(gates * units, inputs), d.array(gates * units, units)
    return d.array(batch, inputs), state, *weights, d.maybe(gates * units), d.maybe(gates * units)


def unary(d):
    return (np.asarray(d.array(*d.shape(0, 2), d.pick(1, 21)) * d.pick(1, 8)),)


CALLS = {
    **{
        draw.__name__: draw
        for draw in (conv2d, conv_transpose2d, linear, matmul, batch_norm, pad, interpolate)
    },
    **dict.fromkeys(["relu", "relu6", "sigmoid", "tanh", "silu", "hardswish"], unary),
    **dict.fromkeys(["leaky_relu", "elu"], lambda d: (*unary(d), d.pick(0.01, 1.5, -0.5, 0))),
    **dict.fromkeys(["softmax", "log_softmax", "argmax"], along_an_axis),
    **dict.fromkeys(["add", "subtract", "multiply"], maybe_complex),
    **dict.fromkeys(["divide", "maximum", "minimum"], binary),
    **dict.fromkeys(["mean", "sum", "max"], reduction),
    "gelu": lambda d: (*unary(d), d.pick("none", "tanh")),
    "max_pool2d": lambda d: (*pool(d), d.pick(1, d.pair(1, 2)), d.pick(False, True)),
    "avg_pool2d": lambda d: (*pool(d), d.pick(False, True), d.pick(True, False), d.pick(None, None, 3)),
    "local_response_norm": lambda d: (
        d.array(*d.shape(3, 5)),
        d.int(1, 6),
        0.3,
        d.pick(0.75, 2),
        d.pick(1, 2.5),
    ),
    "transpose": transpose,
    "concatenate": concatenate,
    "flatten": along_an_axis,
    "reshape": lambda d: (x := d.array(*d.shape(1)), (-1, *d.draw(st.permutations(x.shape[1:])))),
    "rnn_cell": lambda d: cell(d, 1),
    "lstm_cell": lambda d: cell(d, 4),
}


def reference(torch, name):
    renamed = {"max": torch.amax, "transpose": torch.permute, "rnn_cell": torch.rnn_tanh_cell}
    renamed["gelu"] = lambda x, approximate: torch.nn.functional.gelu(x, approximate=approximate)
    return renamed.get(name) or getattr(torch.nn.functional, name, None) or getattr(torch, name)


def as_torch(torch, item):
    if isinstance(item, (list, tuple)):
        return type(item)(as_torch(torch, inner) for inner in item)
    return torch.from_numpy(np.array(item)) if isinstance(item, (np.ndarray, np.generic)) else item


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("name", CALLS)
@settings(max_examples=25)
@given(data=st.data())
def test_matches_pytorch(torch, name, data):
    draw = Draw(data)
    first, *rest = arguments = CALLS[name](draw)
    try:
        expected = reference(torch, name)(*as_torch(torch, arguments))
    except RuntimeError:  # such as a kernel larger than the image
        assume(False)
    expected = np.asarray(torch.stack(expected) if isinstance(expected, tuple) else expected)
    assume(expected.size)
    function = getattr(ops, name)
    results = [function(*arguments)]
    x, *others = first if isinstance(first, list) else [np.asarray(first)]
    axes = data.draw(st.permutations(range(x.ndim)))

    def traced(stored):  # the op gets its input with the axes in any order in memory
        x = ops.transpose(stored, np.argsort(axes))
        return function([x, *others] if isinstance(first, list) else x, *rest)

    results.append(acl.Pipeline(traced, np.zeros_like(x.transpose(axes)))(x.transpose(axes)))
    for result in results:
        assert np.shape(result) == expected.shape
        np.testing.assert_allclose(result, expected, rtol=1e-4, atol=5e-5)


@pytest.mark.skipif(OLD_ACL, reason="20.08 rounds exact ties another way")
def test_quantize_rounds_as_pytorch_does(torch):
    x = np.arange(-41, 42, dtype=np.float32).reshape(1, -1) * np.float32([[0.25], [0.3], [9]])
    expected = torch.fake_quantize_per_tensor_affine(torch.from_numpy(x), 0.5, 3, -128, 127)
    np.testing.assert_array_equal(ops.dequantize(ops.quantize(x, 0.5, 3)), expected)
