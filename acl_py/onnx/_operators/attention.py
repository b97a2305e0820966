"""Attention and rotary embeddings."""

from __future__ import annotations

import math

import numpy as np

from ... import ops
from ..._graph.types import require
from ..._model import xp
from ..._model.model import require_size
from ..._model.xp import Data
from ...ops import Value
from .table import operator


def heads_first(x: Value, heads: int) -> Value:
    """(batch, heads, positions, features), from that or from (batch, positions, heads * features)."""
    if x.ndim == 4:
        require(heads in (0, x.shape[1]), f"the input has {x.shape[1]} heads, not {heads}")
        return x
    require(x.ndim == 3 and heads > 0, "needs inputs with 4 axes, or with 3 and their numbers of heads")
    return x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2)


def heads_joined(x: Value) -> Value:
    return x.swapaxes(1, 2).reshape(x.shape[0], x.shape[2], -1)


def _in_reach(queries: int, keys: int, offset: Data, before: int, after: int) -> Data:
    """Whether each key is at most so far before and after each query. -1 is no bound."""
    require_size("its mask", (queries, keys), np.int64)
    ahead = np.arange(keys) - np.arange(queries)[:, None]
    bounds = [xp.greater_equal(ahead + before, offset)] if before >= 0 else []
    bounds += [xp.less_equal(ahead - after, offset)] if after >= 0 else []
    return bounds[0] if len(bounds) == 1 else xp.logical_and(*bounds)


def as_term(mask: Data, like: Value) -> Data:
    if mask.dtype != bool:
        return xp.astype(mask, like.dtype)
    return xp.where(mask, xp.number(0, like), xp.number(-math.inf, like))


def by_groups(a: Value, b: Value) -> Value:
    """a @ b, where several heads of a share each head of b."""
    return (a.reshape(len(a), b.shape[1], -1, a.shape[3]) @ b).reshape(*a.shape[:3], -1)


def scores_of(q: Value, k: Value, scale: float | None, softcap: float = 0.0) -> tuple[Value, Value]:
    """Before the cap, and after it."""
    require(not q.shape[1] % k.shape[1], "the query's heads must be a multiple of the key's")
    raw = by_groups(q, k.swapaxes(2, 3)) * (q.shape[3] ** -0.5 if scale is None else scale)
    return raw, ops.tanh(raw / softcap) * softcap if softcap else raw


def softmax(x: Value) -> Value:
    return ops.astype(ops.softmax(ops.astype(x, np.float32), -1), x.dtype)


@operator("Attention")
def attention(
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    lengths: Value | None = None,
    *,
    is_causal: int = 0,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    scale: float | None = None,
    softcap: float = 0.0,
    left_window_size: int = -1,
    right_window_size: int = -1,
    qk_matmul_output_mode: int = 0,
    softmax_precision: int = 0,  # it is float32, whose error is within our bound for float64 too
) -> list[Value]:
    q, k, v = (
        heads_first(query, q_num_heads),
        heads_first(key, kv_num_heads),
        heads_first(value, kv_num_heads),
    )
    require((past_key is None) == (past_value is None), "takes both past_key and past_value, or neither")
    offset: Data = np.array(0, np.int64)
    if past_key is not None:
        k, v = xp.concatenate([past_key, k], 2), xp.concatenate([past_value, v], 2)
        offset = np.array(past_key.shape[2], np.int64)
    queries, keys, masks = q.shape[2], k.shape[2], []
    if mask is not None:
        sides = [(0, 0)] * (mask.ndim - 1) + [(0, keys - mask.shape[-1])]
        masks.append(xp.pad(as_term(xp.as_array(mask), q), sides, value=-math.inf))
    if lengths is not None:
        valid = xp.as_array(lengths).reshape(-1, 1, 1, 1)
        masks.append(xp.less(np.arange(keys), valid))
        offset = valid - queries if past_key is None else offset
    after = 0 if is_causal else right_window_size
    if max(left_window_size, after) >= 0:
        masks.append(_in_reach(queries, keys, offset, left_window_size, after))

    raw, capped = scores_of(q, k, scale, softcap)
    scores, weights = masked_softmax(capped, [as_term(one, q) for one in masks])
    y = by_groups(weights, v)
    return [
        y if query.ndim == 4 else heads_joined(y),
        k,
        v,
        (raw, capped, scores, weights)[qk_matmul_output_mode],
    ]


def masked_softmax(scores: Value, terms: list[Data]) -> tuple[Value, Value]:
    """The scores with the terms added, and their softmax. A query that may attend to nothing gets zeros."""
    if not terms:
        return scores, softmax(scores)
    bias = sum(terms[1:], terms[0])
    attends = xp.max(bias, [-1]) != -math.inf
    if not xp.is_traced(attends) and attends.all():
        return scores + bias, softmax(scores + bias)
    weights = softmax(scores + xp.where(attends, bias, xp.number(0, bias)))
    return scores + bias, weights * xp.astype(attends, scores.dtype)


@operator("RotaryEmbedding")
def rotary_embedding(
    x: Value,
    cosines: Value,
    sines: Value,
    positions: Value | None = None,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Value:
    heads = heads_first(x, num_heads * (x.ndim == 3))
    width = rotary_embedding_dim or heads.shape[3]
    require(cosines.shape[-1] * 2 == width, f"the caches must have {width / 2:g} columns")
    cos, sin = (
        (table if positions is None else ops.embedding(positions, table))[:, None]
        for table in (cosines, sines)
    )
    if interleaved:
        real, imaginary = heads[..., 0:width:2], heads[..., 1:width:2]
    else:
        real, imaginary = heads[..., : width // 2], heads[..., width // 2 : width]
    pair = [real * cos - imaginary * sin, real * sin + imaginary * cos]
    turned = [ops.stack(pair, -1).reshape(*heads.shape[:3], width)] if interleaved else pair
    y = ops.concatenate([*turned, heads[..., width:]], 3)
    return y if x.ndim == 4 else heads_joined(y)
