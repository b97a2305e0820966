"""One step of each of PyTorch's recurrent cells."""

from collections.abc import Sequence

from .._graph.types import require
from .._graph.value import Value
from ._activation import relu, sigmoid, tanh
from ._common import require_floats, require_shape
from ._linear import linear
from ._op import op, several_op, value
from ._shape import split
from ._typing import Data


def _gates(
    count: int, x: Value, h: Value, w_ih: Data, w_hh: Data, b_ih: Data | None, b_hh: Data | None
) -> tuple[Value, Value]:
    """The input's terms and the state's."""
    require_floats(x, h)
    require(x.ndim in (1, 2) and h.ndim == x.ndim, "input and hx must be vectors, or batches of them")
    require_shape("hx", h, (*x.shape[:-1], h.shape[-1]))
    require_shape("w_ih", value(w_ih), (count * h.shape[-1], x.shape[-1]))
    require_shape("w_hh", value(w_hh), (count * h.shape[-1], h.shape[-1]))
    return linear(x, w_ih, b_ih), linear(h, w_hh, b_hh)


@op
def rnn_cell(
    input: Value,
    hx: Data,
    w_ih: Data,
    w_hh: Data,
    b_ih: Data | None = None,
    b_hh: Data | None = None,
    nonlinearity: str = "tanh",
) -> Value:
    """One step of torch.nn.RNNCell: the next hidden state."""
    require(nonlinearity in ("tanh", "relu"), f"nonlinearity must be 'tanh' or 'relu', not {nonlinearity!r}")
    first, second = _gates(1, input, value(hx), w_ih, w_hh, b_ih, b_hh)
    return (tanh if nonlinearity == "tanh" else relu)(first + second)


@op
def gru_cell(
    input: Value, hx: Data, w_ih: Data, w_hh: Data, b_ih: Data | None = None, b_hh: Data | None = None
) -> Value:
    """One step of torch.nn.GRUCell: the next hidden state. The gates are r, z, n."""
    h = value(hx)
    (both, candidate), (recurrent, reset) = (
        split(terms, [2 * h.shape[-1]], -1) for terms in _gates(3, input, h, w_ih, w_hh, b_ih, b_hh)
    )
    r, z = split(sigmoid(both + recurrent), 2, -1)
    n = tanh(candidate + r * reset)
    return n + z * (h - n)


@several_op
def lstm_cell(
    input: Value,
    hx: Sequence[Data],
    w_ih: Data,
    w_hh: Data,
    b_ih: Data | None = None,
    b_hh: Data | None = None,
) -> tuple[Value, Value]:
    """One step of torch.nn.LSTMCell: from hx = (h, c) to the next (h, c). The gates are i, f, g, o."""
    require(
        len(hx) == 2 and value(hx[0]).shape == value(hx[1]).shape, "hx must be a pair (h, c) of one shape"
    )
    first, second = _gates(4, input, value(hx[0]), w_ih, w_hh, b_ih, b_hh)
    i, f, g, o = split(first + second, 4, -1)
    c = sigmoid(f) * hx[1] + sigmoid(i) * tanh(g)
    return sigmoid(o) * tanh(c), c
