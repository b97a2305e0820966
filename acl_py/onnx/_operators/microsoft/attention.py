"""Attention in its several forms, and rotary embeddings."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from .... import ops
from ...._graph import primitives as p
from ...._graph.types import require
from ...._model import xp
from ...._model.model import require_size
from ...._model.xp import Data
from ....ops import Value
from ..attention import as_term, by_groups, heads_first, heads_joined, rotary_embedding, scores_of, softmax
from .domain import microsoft, needed, plus, refuse
from .quantized import matmul_to_float


def _split(x: Value, sizes: Sequence[int]) -> list[Value]:
    require(len(sizes) == 3 and sum(sizes) == x.shape[-1], f"cannot split {x.shape} into Q, K and V")
    return [x[..., end - size : end] for size, end in zip(sizes, itertools.accumulate(sizes), strict=True)]


def _unpadded(mask: Data, batch: int, keys: int) -> Data:
    """From flags, from each sequence's end, or from all the ends and then all the starts."""
    if mask.ndim in (2, 3):
        return (mask > 0).reshape(len(mask), 1, -1, mask.shape[-1])
    require(mask.shape in ((batch,), (2 * batch,)), f"cannot take a mask of the shape {mask.shape}")
    places, bounds = np.arange(keys, dtype=mask.dtype), mask.reshape(-1, batch, 1, 1, 1)
    before_the_end = xp.less(places, bounds[0])
    if len(bounds) == 1:
        return before_the_end
    return xp.logical_and(before_the_end, xp.greater_equal(places, bounds[1]))


@microsoft("MultiHeadAttention")
def multi_head(
    query: Value,
    key: Value,
    value: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    attention_bias: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    past_sequence_length: Value | None = None,
    cache_indirection: Value | None = None,
    *,
    num_heads: int,
    scale: float = 0.0,
    unidirectional: int = 0,
    mask_filter_value: float = -10000.0,
) -> list[Value]:
    refuse(past_sequence_length=past_sequence_length, cache_indirection=cache_indirection)
    require((past_key is None) == (past_value is None), "takes both past_key and past_value, or neither")
    require(past_key is None or key.ndim == 3, "takes no past beside a key with 4 axes")
    inputs = [query, key, value]
    if bias is not None:  # keys and values that are split into heads have had theirs
        biases = _split(bias, [x.shape[-1] * (num_heads if x.ndim == 4 else 1) for x in inputs])
        inputs = [x if x.ndim == 4 else x + part for x, part in zip(inputs, biases, strict=True)]
    q, k, v = (heads_first(x, num_heads) for x in inputs)
    past = 0 if past_key is None else past_key.shape[2]
    if past_key is not None:
        k, v = xp.concatenate([past_key, k], 2), xp.concatenate([past_value, v], 2)
    queries, keys, lowest = q.shape[2], k.shape[2], float(np.finfo(q.dtype).min)

    # The terms are finite, so a query that may attend to nothing attends to everything.
    term = xp.number(0, q)
    if mask is not None:
        filtered = xp.number(max(mask_filter_value, lowest), q)
        term = xp.where(_unpadded(xp.as_array(mask), len(q), keys), term, filtered)
    if unidirectional and queries > 1:
        require(keys == past + queries, "unidirectional needs as many new keys as queries")
        require_size("its mask", (queries, keys), q.dtype)
        term = xp.where(np.tri(queries, keys, past, bool), term, xp.number(lowest, q))
    scores = plus(scores_of(q, k, scale or None)[0], attention_bias)
    scores = scores + term if term.ndim else scores
    return [heads_joined(by_groups(softmax(scores), v)), k, v, scores]


def _self_attention(
    projections: Sequence[Value],
    mask: Value | None,
    past: Value | None,
    attention_bias: Value | None,
    *,
    do_rotary: int = 0,
    rotary_embedding_dim: int = 0,
    past_present_share_buffer: int = 0,
    **attributes: Any,
) -> list[Value]:
    refuse(
        do_rotary=do_rotary,
        rotary_embedding_dim=rotary_embedding_dim,
        past_present_share_buffer=past_present_share_buffer,
    )
    query, key, value = projections
    past_key, past_value = (None, None) if past is None else (past[0], past[1])
    y, k, v, _ = multi_head(query, key, value, None, mask, attention_bias, past_key, past_value, **attributes)
    return [y, ops.stack([k, v])] if k.shape == v.shape else [y]


@microsoft("Attention")
def projected_attention(
    x: Value,
    weights: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    past: Value | None = None,
    attention_bias: Value | None = None,
    past_sequence_length: Value | None = None,
    *,
    qkv_hidden_sizes: Sequence[int] = (),
    **attributes: Any,
) -> list[Value]:
    refuse(past_sequence_length=past_sequence_length)
    sizes = qkv_hidden_sizes or [weights.shape[-1] // 3] * 3
    return _self_attention(_split(plus(x @ weights, bias), sizes), mask, past, attention_bias, **attributes)


@microsoft("QAttention", scales="x_zero w_zero")
def quantized_attention(
    x: Value,
    weights: Value,
    bias: Value,
    x_scale: Value,
    w_scale: Value,
    mask: Value | None = None,
    x_zero: Data = None,
    w_zero: Data = None,
    past: Value | None = None,
    **attributes: Any,
) -> list[Value]:
    projected = matmul_to_float(x, weights, x_scale, w_scale, x_zero, w_zero, bias)
    return _self_attention(_split(projected, [weights.shape[-1] // 3] * 3), mask, past, None, **attributes)


@microsoft("RotaryEmbedding")
def rotary(
    x: Value,
    positions: Value,
    cosines: Value,
    sines: Value,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
    is_packed_batching: int = 0,
) -> Value:
    refuse(scale=scale != 1, is_packed_batching=is_packed_batching)
    require(num_heads or not rotary_embedding_dim, "needs num_heads beside rotary_embedding_dim")
    if positions.ndim < 2:  # the first alone
        positions = positions.reshape(1, 1) + np.arange(x.shape[-2])
    return rotary_embedding(
        x,
        cosines,
        sines,
        positions,
        interleaved=interleaved,
        num_heads=num_heads or x.shape[-1] // (2 * cosines.shape[-1]),
        rotary_embedding_dim=rotary_embedding_dim,
    )


def _appended(pasts: Sequence[Value], news: Sequence[Value], starts: Value, size: int) -> list[Value]:
    """Caches of `size` rows. A sequence has its past up to its own start, then its new rows, then zeros."""
    (batch, heads, count, width), old = news[0].shape, pasts[0].shape[2]
    places, first = np.arange(size, dtype=np.int32), starts.reshape(batch, 1, 1)
    rows = ops.where(first > places, places, ops.minimum(places + old - first, old + count))
    rows = rows + np.arange(batch * heads, dtype=np.int32).reshape(batch, heads, 1) * (old + count + 1)
    zeros = np.zeros((batch, heads, 1, width), news[0].dtype)
    return [
        ops.embedding(rows, xp.concatenate([past, new, zeros], 2).reshape(-1, width))
        for past, new in zip(pasts, news, strict=True)
    ]


def _with_sinks(scores: Value, sinks: Data) -> Value:
    """A softmax in which each head has one more score, which belongs to no key."""
    column = xp.broadcast_to(sinks.reshape(-1, 1, 1), (*scores.shape[:3], 1))
    return softmax(xp.concatenate([scores, column], 3))[..., :-1]


@microsoft("GroupQueryAttention", scales="total_length")
def group_query(
    query: Value,
    key: Value | None = None,
    value: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    last_places: Value | None = None,
    total_length: Data = None,
    cosines: Value | None = None,
    sines: Value | None = None,
    position_ids: Value | None = None,
    attention_bias: Value | None = None,
    head_sink: Value | None = None,
    k_scale: Value | None = None,
    v_scale: Value | None = None,
    q_norm_weight: Value | None = None,
    k_norm_weight: Value | None = None,
    query_seqlens: Value | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0.0,
    softcap: float = 0.0,
    causal: int = 1,
    local_window_size: int = -1,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    smooth_softmax: int = -1,
    qk_output: int = 0,
    sliding_window_cache: int = 0,
    k_quant_type: str = "NONE",
    v_quant_type: str = "NONE",
) -> list[Value]:
    """seqlens_k, the place of each sequence's last token, is data. The total length sets the cache's size."""
    refuse(k_scale=k_scale, v_scale=v_scale, q_norm_weight=q_norm_weight, k_norm_weight=k_norm_weight)
    refuse(query_seqlens=query_seqlens, qk_output=qk_output, sliding_window_cache=sliding_window_cache)
    refuse(k_quant_type=k_quant_type != "NONE", v_quant_type=v_quant_type != "NONE")
    require(causal or local_window_size < 0, "local_window_size needs causal")
    require(local_window_size, "local_window_size cannot be 0")
    require((past_key is None) == (past_value is None), "takes both past_key and past_value, or neither")
    if key is None and value is None:
        width = query.shape[-1] // (num_heads + 2 * kv_num_heads)
        query, key, value = _split(
            query, [width * heads for heads in (num_heads, kv_num_heads, kv_num_heads)]
        )
    q = heads_first(query, num_heads)
    k, v = heads_first(needed("key", key), kv_num_heads), heads_first(needed("value", value), kv_num_heads)
    count, old = q.shape[2], 0 if past_key is None else past_key.shape[2]
    require(k.shape == v.shape and k.shape[2] == count, "needs a key and a value for each query")

    last, total = _lengths(needed("seqlens_k", last_places), total_length, count, old)
    starts = ops.maximum(last - (count - 1), 0)  # a first prompt may be padded on the right
    places = starts + np.arange(count, dtype=np.int32)
    if do_rotary:
        positions = places if position_ids is None else position_ids
        if position_ids is not None and total == count:
            positions = position_ids[0, 0]
        tables = needed("cos_cache", cosines), needed("sin_cache", sines)
        options = {"interleaved": rotary_interleaved, "rotary_embedding_dim": 2 * tables[0].shape[-1]}
        q, k = (rotary(x, positions, *tables, num_heads=x.shape[1], **options) for x in (q, k))
    if past_key is not None and past_value is not None and old:
        k, v = _appended([past_key, past_value], [k, v], starts, max(total, old))

    newest = (ops.minimum(places, last) if causal else last)[:, None, :, None]
    keys = np.arange(k.shape[2], dtype=np.int32)
    is_seen = newest >= keys
    if local_window_size > 0:
        is_seen = ops.logical_and(is_seen, newest - local_window_size < keys)
    scores = scores_of(q, k, scale or None, softcap)[1]
    if attention_bias is not None:
        scores = scores + ops.pad(attention_bias, [0, len(keys) - attention_bias.shape[-1]])
    scores = scores + as_term(is_seen, q)
    if head_sink is not None or smooth_softmax == 1:
        weights = _with_sinks(scores, xp.number(0, q) if head_sink is None else head_sink)
    else:
        weights = softmax(scores)
    return [heads_joined(by_groups(weights, v)), k, v]


def _lengths(last: Value, total: Data, count: int, old: int) -> tuple[Value, int]:
    """Checked. A total that is computed from the data cannot set a size, so it must be a growing cache's."""
    last = last.reshape(-1, 1)
    if xp.is_traced(needed("total_sequence_length", total)):
        size = old + count
        problem = (
            f"a total_sequence_length that depends on the data must be {size}, the past and the new tokens"
        )
        last = last + (p.check(total, low=size, high=size, problem=problem).reshape(()) - size)
    else:
        size = total.item()
        require(count <= size <= old + count, f"total_sequence_length must be from {count} to {old + count}")
    low = 0 if size == count else count - 1
    return p.check(last, low=low, high=size - 1, problem=f"seqlens_k must be from {low} to {size - 1}"), size
