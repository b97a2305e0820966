"""Matrix products, and the recurrent cells that are made of them."""

from __future__ import annotations

from collections.abc import Sequence

from .._generated.enums import DataType
from .._generated.options import GEMMInfo
from .._graph.value import OUT, Value, compute, is_constant, permuted, reshaped
from ._activation import relu, sigmoid, tanh
from ._arithmetic import broadcast
from ._common import repeated, require, require_floats, require_shape, result_for, sliced
from ._convolution import conv2d
from ._eager import Data, op
from ._quantization import weight_and_bias


@op("input", "weight", "bias")
def linear(
    input: Data, weight: Data, bias: Data = None, *, scale: float | None = None, zero_point: int = 0
) -> Data:
    """input @ weight.T + bias. A quantized input needs the scale and zero_point of the result."""
    require(
        input.ndim and weight.ndim == 2 and weight.shape[1] == input.shape[-1],
        "weight must have the shape (outputs, inputs), where inputs is the last size of input",
    )
    outputs, inputs = weight.shape
    require_shape("bias", bias, (outputs,))
    weight, bias = weight_and_bias(input, weight, bias)
    if weight.element.data_type is DataType.QSYMM8_PER_CHANNEL:  # which only ACL's convolutions take
        pixels, filters = reshaped(input, (1, 1, -1, inputs)), reshaped(weight, (outputs, inputs, 1, 1))
        y = conv2d(pixels, filters, bias, layout="NHWC", scale=scale, zero_point=zero_point)
    else:
        result = result_for(input, scale, zero_point)
        y = compute("FullyConnectedLayer", reshaped(input, (-1, inputs)), weight, bias, result)
    return reshaped(y, (*input.shape[:-1], outputs))


@op("input", "other")
def matmul(input: Data, other: Data) -> Data:
    """input @ other, with NumPy's rules for vectors and batches."""
    require_floats(input, other)
    require(input.ndim and other.ndim, "needs vectors or matrices; use multiply for a scalar")
    a = reshaped(input, (1, -1)) if input.ndim == 1 else input
    b = reshaped(other, (-1, 1)) if other.ndim == 1 else other
    require(a.shape[-1] == b.shape[-2], f"the inner sizes, {a.shape[-1]} and {b.shape[-2]}, must be equal")
    batch, (inner, columns) = broadcast(a.shape[:-2], b.shape[:-2]), b.shape[-2:]
    if b.size > inner * columns:
        y = compute(
            "GEMM", _batched(a, batch), _batched(b, batch), None, OUT, 1, 0, GEMMInfo(False, False, False)
        )
    elif is_constant(b):  # the same product, by a layer that can fuse an activation
        y = linear(a, permuted(reshaped(b, (inner, columns)), (1, 0)))
    else:
        y = compute("GEMM", reshaped(a, (-1, inner)), reshaped(b, (inner, columns)), None, OUT, 1, 0)
    return reshaped(y, (*batch, *input.shape[-2:-1], *[columns] * (other.ndim > 1)))


def _batched(x: Value, batch: tuple[int, ...]) -> Value:
    """As (matrices, rows, columns)."""
    x = reshaped(x, (1,) * (len(batch) + 2 - x.ndim) + x.shape)
    for axis, size in enumerate(batch):
        x = repeated(x, axis, size // x.shape[axis])
    return reshaped(x, (-1, *x.shape[-2:]))


def _gates(count: int, x: Value, h: Value, w_ih: Value, w_hh: Value, b_ih: Data, b_hh: Data) -> Value:
    require_floats(x, h)
    require(x.ndim in (1, 2) and h.ndim == x.ndim, "input and hx must be vectors, or batches of them")
    require_shape("hx", h, (*x.shape[:-1], h.shape[-1]))
    require_shape("w_ih", w_ih, (count * h.shape[-1], x.shape[-1]))
    require_shape("w_hh", w_hh, (count * h.shape[-1], h.shape[-1]))
    gates: Value = linear(x, w_ih, b_ih) + linear(h, w_hh, b_hh)
    return gates


@op("input", "hx", "w_ih", "w_hh", "b_ih", "b_hh")
def rnn_cell(
    input: Data,
    hx: Data,
    w_ih: Data,
    w_hh: Data,
    b_ih: Data = None,
    b_hh: Data = None,
    nonlinearity: str = "tanh",
) -> Data:
    """One step of torch.nn.RNNCell: the next hidden state."""
    require(nonlinearity in ("tanh", "relu"), f"nonlinearity must be 'tanh' or 'relu', not {nonlinearity!r}")
    return (tanh if nonlinearity == "tanh" else relu)(_gates(1, input, hx, w_ih, w_hh, b_ih, b_hh))


@op("input", "w_ih", "w_hh", "b_ih", "b_hh", sequence="hx")
def lstm_cell(
    input: Data, hx: Sequence[Data], w_ih: Data, w_hh: Data, b_ih: Data = None, b_hh: Data = None
) -> tuple[Data, Data]:
    """One step of torch.nn.LSTMCell: from hx = (h, c) to the next (h, c). The gates are i, f, g, o."""
    require(len(hx) == 2 and hx[0].shape == hx[1].shape, "hx must be a pair (h, c) of one shape")
    h, c = hx
    gates = _gates(4, input, h, w_ih, w_hh, b_ih, b_hh)
    i, f, g, o = (sliced(gates, h.ndim - 1, index * h.shape[-1], h.shape[-1]) for index in range(4))
    c = sigmoid(f) * c + sigmoid(i) * tanh(g)
    return sigmoid(o) * tanh(c), c
