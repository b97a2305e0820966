"""Reductions and normalizations."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from ... import ops
from ..._model import xp
from ..._model.composed import running
from ..._model.xp import Data
from ..._values.data_types import Array
from ...ops import Value
from .table import operator

_REDUCTIONS = {
    "MEAN": xp.mean, "REDUCE_ALL": xp.min, "REDUCE_ANY": xp.max, "REDUCE_MAX": xp.max, "REDUCE_MIN": xp.min,
    "REDUCE_PROD": xp.prod, "SUM": xp.sum,
}  # fmt: skip


def _reduce(
    function: Callable[[Data, Sequence[int]], Data], x: Data, axes: Array, *, keep_dims: bool = False
) -> Data:
    along = tuple({range(x.ndim)[axis] for axis in xp.ints(axes)}) if x.ndim else ()
    y = function(x, along)
    return y if keep_dims else xp.squeeze(y, along)


def _search(function: Callable[..., Data], x: Data, axis: Array, *, dtype: str) -> Data:
    return xp.astype(function(x, axis.item()), dtype)


for _name, _function in _REDUCTIONS.items():
    operator(_name, known="axes", on_arrays=True)(functools.partial(_reduce, _function))
operator("ARG_MAX", known="axis", on_arrays=True)(functools.partial(_search, xp.argmax))
operator("ARG_MIN", known="axis", on_arrays=True)(functools.partial(_search, xp.argmin))
operator("CUMSUM", known="axis", on_arrays=True)(
    lambda x, axis, *, exclusive=False, reverse=False: running(
        xp.cumsum, 0, x, axis, exclusive=exclusive, reverse=reverse
    )
)
operator("L2_NORMALIZATION")(lambda x: ops.normalize(x, 2, -1, 1e-6))
operator("LOG_SOFTMAX")(lambda x: ops.log_softmax(x, -1))
operator("SOFTMAX")(lambda x, *, beta=0.0: ops.softmax(x if beta == 1 else x * beta, -1))


@operator("LOCAL_RESPONSE_NORMALIZATION")
def local_response(x: Value, *, radius: int, bias: float, alpha: float, beta: float) -> Value:
    size = 2 * min(radius, x.shape[-1]) + 1
    return ops.local_response_norm(x, size, alpha * size, beta, bias, layout="NHWC")
