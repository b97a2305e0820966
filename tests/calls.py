"""For each op, a function that draws the arguments of a call."""

import numpy as np
from hypothesis import strategies as st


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
    state = d.array(batch, units) if gates < 4 else (d.array(batch, units), d.array(batch, units))
    weights = d.array(gates * units, inputs), d.array(gates * units, units)
    return d.array(batch, inputs), state, *weights, d.maybe(gates * units), d.maybe(gates * units)


def unary(d):
    return (np.asarray(d.array(*d.shape(0, 2), d.pick(1, 21)) * d.pick(1, 8)),)


def spatial(d, axes, channels=None):
    return d.array(*d.pick((1,), (2,), ()), channels or d.pick(1, 3, 17), *[d.int(1, 7) for _ in range(axes)])


def each(d, axes, low, high):
    return d.pick(d.int(low, high), tuple(d.int(low, high) for _ in range(axes)))


def conv(d, axes):
    groups, inputs = d.pick(1, 2), d.pick(1, 3)
    weight = d.array(groups * d.int(1, 3), inputs, *[d.int(1, 3) for _ in range(axes)])
    stride, padding = d.pick((each(d, axes, 1, 2), each(d, axes, 0, 2)), (1, "same"))
    return (
        spatial(d, axes, groups * inputs),
        weight,
        d.maybe(len(weight)),
        stride,
        padding,
        each(d, axes, 1, 2),
        groups,
    )


def conv_transpose1d(d):
    weight, stride = d.array(d.int(1, 3), d.int(1, 3), d.int(1, 4)), d.int(1, 3)
    return (
        spatial(d, 1, len(weight)),
        weight,
        d.maybe(weight.shape[1]),
        stride,
        d.int(0, 2),
        d.int(0, stride - 1),
        1,
        d.int(1, 2),
    )


def conv_transpose3d(d):
    groups, stride, dilation = d.pick(1, 2), each(d, 3, 1, 3), each(d, 3, 1, 2)
    weight = d.array(groups * d.int(1, 2), d.int(1, 3), *[d.int(1, 3) for _ in range(3)])
    bias, extra = d.maybe(groups * weight.shape[1]), d.int(0, int(np.min(stride)) - 1)
    return spatial(d, 3, len(weight)), weight, bias, stride, each(d, 3, 0, 1), extra, groups, dilation


def grid_sample(d):
    mode = d.pick("bilinear", "nearest", "bicubic")
    batch, axes = d.int(1, 2), 2 if mode == "bicubic" else d.int(2, 3)
    x = d.array(batch, d.pick(1, 3, 9), *[d.int(1, 6) for _ in range(axes)])
    grid = d.array(batch, *[d.int(1, 4) for _ in range(axes)], axes) * d.pick(0.5, 3)
    return x, grid, mode, d.pick("zeros", "border", "reflection"), d.pick(False, True)


def pool_of(d, axes):
    kernel = tuple(d.int(1, 4) for _ in range(axes))
    return spatial(d, axes), kernel, each(d, axes, 1, 3), tuple(d.int(0, size // 2) for size in kernel)


def any_size(d):
    axes = d.int(1, 3)
    mode = d.pick("nearest", "nearest-exact", ("linear", "bilinear", "trilinear")[axes - 1])
    size, factor = d.pick((each(d, axes, 1, 12), None), (None, d.pick(0.7, 1.3, 2.5)))
    x = d.array(d.int(1, 2), 3, *[d.int(2, 9) for _ in range(axes)])
    return x, size, factor, mode, d.pick(False, True) if "linear" in mode else None


def layer_norm(d):
    x = d.array(*d.shape(0, 3), d.pick(3, 7, 33))
    shape = x.shape[d.int(0, x.ndim - 1) :]
    return x, shape, d.maybe(*shape), d.maybe(*shape), d.pick(1e-5, 0.1)


def group_norm(d):
    groups, size = d.pair(1, 3)
    return (
        d.array(d.int(1, 2), groups * size, 5, *d.shape(0, 2)),
        groups,
        d.maybe(groups * size),
        d.maybe(groups * size),
    )


def attention(d):
    batch, heads, group, (queries, keys), (width, values) = (
        d.int(1, 2),
        d.int(1, 2),
        d.pick(1, 3),
        d.pair(1, 6),
        d.pair(1, 9),
    )
    shape = d.pick((queries, keys), (batch, 1, 1, keys), (batch, heads * group, queries, keys))
    mask = d.pick(None, d.array(*shape), d.array(*shape) > 0)
    inputs = (
        d.array(batch, heads * group, queries, width),
        d.array(batch, heads, keys, width),
        d.array(batch, heads, keys, values),
    )
    options = {"scale": d.pick(None, 0.3), "enable_gqa": group > 1}
    return *inputs, mask, 0.0, mask is None and d.pick(False, True), options


def einsum(d):
    subscripts = d.pick(
        "ij,jk", "ij,kj->ki", "bhqd,bhkd->bhqk", "i,i", "i,j->ij", "...ij,...j->...i", "abc,cd->b",
        "ii,i->i", "iij->ji", "ab,ab->ab", "abc,acd->dba", "a...,a...->...", "ij,jk,kq->qi", "bi,dij,bj->bd",
        "...i,i,j,...j->...",
    )  # fmt: skip
    sizes = {letter: (d.pick(1, 2, 5),) for letter in "abcdhijkq"} | {".": d.shape(0, 2)}
    terms = subscripts.partition("->")[0].replace("...", ".").split(",")
    return subscripts, *[d.array(*sum((sizes[letter] for letter in term), ())) for term in terms]


def indices(d, size, *shape, low=0):
    return np.asarray(d.random.integers(low, size, shape), d.pick(np.int32, np.int64))


def take(d):
    x, axis = along_an_axis(d)
    axis = d.pick(axis, None)
    size = x.size if axis is None else x.shape[axis]
    return x, indices(d, size, *d.shape(0, 2), low=-size), axis


def index_copy(d):
    x, axis = along_an_axis(d)
    index = d.random.permutation(x.shape[axis])[: d.int(1, x.shape[axis])]
    return x, axis, index, d.array(*np.take(x, index, axis).shape)


def where(d):
    shape = (*d.shape(0, 3), d.pick(1, 4, 19))
    return (
        d.array(*d.broadcast(shape)) > 0,
        d.array(*d.broadcast(shape)),
        d.pick(d.array(*d.broadcast(shape)), -2.5),
    )


def whole_numbers(d):
    return [np.asarray(x.round()) for x in binary(d)]


def positive(d):
    return (np.asarray(np.abs(unary(d)[0]) + np.float32(0.01)),)


def with_ones(d):
    x = d.array(*d.shape(1, 4), 1)
    return x, d.pick(None, -1)


def split(d):
    x = d.array(*d.shape(0, 2), 6, *d.shape(0, 2))
    return x, d.pick(1, 2, 3, [1], [2, -1]), x.shape.index(6)


def stack(d):
    x = d.array(*d.shape(0, 3))
    return [x, *[d.array(*x.shape) for _ in range(d.int(0, 2))]], d.int(-x.ndim - 1, x.ndim)


def swapaxes(d):
    x, axis = along_an_axis(d)
    return x, axis, d.axis(x)


def gather(d):
    x, axis = along_an_axis(d)
    shape = [d.int(1, size) for size in x.shape]
    shape[axis] = d.int(1, 6)
    return x, axis, d.random.integers(x.shape[axis], size=shape)


def scatter(d):
    x, axis, index = gather(d)
    reduce = d.pick(None, "add", "multiply")
    if reduce is None:  # PyTorch leaves open which of two for one place stays
        index = np.argsort(d.array(*x.shape), axis).take(range(d.int(1, x.shape[axis])), axis)
    source = d.pick(1.5, d.array(*[size + d.int(0, 1) for size in index.shape]))
    return x, axis, index, source, {"reduce": reduce} if reduce else {}


def topk(d):
    x, axis = along_an_axis(d)
    return x, d.int(1, x.shape[axis]), axis, d.pick(True, False)


# These are held to NumPy, and the others to PyTorch.
NUMPY_CALLS = {
    **dict.fromkeys(["exp", "abs", "sin", "cos", "floor", "ceil", "round", "negative"], unary),
    **dict.fromkeys(["log", "sqrt"], positive),
    **dict.fromkeys(["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"], whole_numbers),
    **dict.fromkeys(["logical_and", "logical_or"], lambda d: [x > 0 for x in binary(d)]),
    **dict.fromkeys(["min", "prod"], reduction),
    **dict.fromkeys(["argmin", "cumsum"], along_an_axis),
    **dict.fromkeys(["tril", "triu"], lambda d: (d.array(*d.shape(2, 4)), d.int(-3, 3))),
    **{draw.__name__: draw for draw in (einsum, split, stack, swapaxes, take, where)},
    "astype": lambda d: (
        np.abs(unary(d)[0]),
        d.pick(np.int32, np.int64, np.uint8, np.int8, bool, np.float32),
    ),
    "broadcast_to": lambda d: (d.array(*d.broadcast(shape := d.shape(1, 4))), shape),
    "clip": lambda d: (*unary(d), *d.pick((-1, 2.5), (None, 0.5), (0, None), (2, 1), (d.array(1), 1))),
    "expand_dims": lambda d: (x := d.array(*d.shape(0, 3)), d.int(-x.ndim - 1, x.ndim)),
    "logical_not": lambda d: (unary(d)[0] > 0,),
    "squeeze": with_ones,
    "tile": lambda d: (d.array(*d.shape(0, 3)), [d.int(1, 3) for _ in range(d.int(1, 3))]),
}
CALLS = {
    **NUMPY_CALLS,
    **dict.fromkeys(["erf", "hardsigmoid", "mish"], unary),
    **dict.fromkeys(["acos", "acosh", "asin", "asinh", "atan", "atanh"], unary),
    **dict.fromkeys(["cosh", "expm1", "log1p", "sinh", "tan"], unary),
    **dict.fromkeys(["fmod", "remainder"], binary),
    **{draw.__name__: draw for draw in (conv_transpose3d, gather, grid_sample, scatter, topk)},
    "sort": lambda d: (*along_an_axis(d), d.pick(False, True)),
    **{draw.__name__: draw for draw in (conv_transpose1d, group_norm, index_copy, layer_norm)},
    **{f"conv{n}d": lambda d, n=n: conv(d, n) for n in (1, 3)},
    **{
        f"max_pool{n}d": lambda d, n=n: (*pool_of(d, n), each(d, n, 1, 2), d.pick(False, True))
        for n in (1, 3)
    },
    **{
        f"avg_pool{n}d": lambda d, n=n: (*pool_of(d, n), d.pick(False, True), d.pick(True, False))
        for n in (1, 3)
    },
    **{
        f"adaptive_{kind}_pool{n}d": lambda d, n=n: (spatial(d, n), each(d, n, 1, 5))
        for kind in ("avg", "max")
        for n in (1, 2)
    },
    "embedding": lambda d: (indices(d, 7, *d.shape(0, 3)), d.array(7, d.pick(1, 5, 16))),
    "gru_cell": lambda d: cell(d, 3),
    "instance_norm": lambda d: (d.array(2, 3, 5, *d.shape(0, 2)), None, None, d.maybe(3), d.maybe(3)),
    "interpolate any size": any_size,
    "normalize": lambda d: (x := d.array(*d.shape(1, 4)), d.pick(1, 2, 3.5, np.inf), d.axis(x)),
    "pixel_shuffle": lambda d: (d.array(*d.shape(0, 2), 36, *d.pair(1, 3)), d.int(1, 3)),
    "pow": lambda d: (*positive(d), d.pick(2, 3, 0.5, -1, -0.5, 1.7, d.array(1))),
    "prelu": lambda d: (x := d.array(*d.shape(2, 4)), d.array(d.pick(1, x.shape[1]))),
    "rms_norm": lambda d: layer_norm(d)[:3],
    "rsqrt": positive,
    "scaled_dot_product_attention": attention,
    "softplus": lambda d: (*unary(d), d.pick(1, 2.5), d.pick(20, 1)),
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
