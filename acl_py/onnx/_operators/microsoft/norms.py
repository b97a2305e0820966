"""Layer normalizations, with the sums and the embeddings before them."""

from __future__ import annotations

from typing import Any

import numpy as np

from .... import ops
from ...._graph.types import require
from ...._model import xp
from ...._model.quantized import to_real
from ...._model.xp import Data
from ....ops import Value
from ..._types import FLOAT
from ..reducing import layer_norm, rms_norm
from ..table import operator
from .domain import microsoft, needed, plus


@operator("SimplifiedLayerNormalization")  # onnxruntime keeps it in the default domain
def simplified_norm(
    x: Value, weight: Value, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = FLOAT
) -> tuple[Value, Value]:
    wide, axes = ops.astype(x, np.float32), range(x.ndim)[axis:]
    spread = ops.rsqrt(ops.mean(wide * wide, axes, keepdims=True) + epsilon)
    return rms_norm(x, weight, axis=axis, epsilon=epsilon), spread


@microsoft("SkipLayerNormalization")
def skip_norm(
    x: Value,
    skip: Value,
    gamma: Value,
    beta: Value | None = None,
    bias: Value | None = None,
    *,
    epsilon: float = 1e-12,
    output_count: int,
) -> list[Value]:
    total = plus(x, bias) + skip  # in this order, the bias joins the product that made x
    results = list(layer_norm(total, gamma, beta, epsilon=epsilon, output_count=output_count))
    return results if output_count == 1 else [*results, total]


@microsoft("SkipSimplifiedLayerNormalization")
def skip_simplified_norm(
    x: Value, skip: Value, gamma: Value, bias: Value | None = None, *, epsilon: float = 1e-12
) -> list[Data]:
    total = plus(x, bias) + skip
    y, spread = simplified_norm(total, gamma, epsilon=epsilon)
    return [y, np.zeros(spread.shape, np.float32), spread, total]


@microsoft("EmbedLayerNormalization")
def embed_norm(
    ids: Value,
    segment_ids: Value | None = None,
    words: Value | None = None,
    positions: Value | None = None,
    segments: Value | None = None,
    gamma: Value | None = None,
    beta: Value | None = None,
    mask: Value | None = None,
    position_ids: Value | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,  # 0 says that nothing reads the second output
) -> list[Data]:
    require(ids.ndim == 2, "input_ids must have 2 axes")
    require(mask_index_type in (0, 1), "mask_index_type must be 0 or 1")
    require((segment_ids is None) == (segments is None), "takes segment_ids and their embedding, or neither")
    places = xp.as_value(np.arange(ids.shape[1])) if position_ids is None else position_ids
    total = ops.embedding(ids, needed("word_embedding", words))
    total = total + ops.embedding(places, needed("position_embedding", positions))
    if segment_ids is not None and segments is not None:
        total = total + ops.embedding(segment_ids, segments)
    (y,) = layer_norm(total, needed("gamma", gamma), beta, epsilon=epsilon, output_count=1)
    lengths = np.zeros(len(ids), np.int32) if mask is None else ops.astype(ops.sum(mask == 1, 1), np.int32)
    return [y, lengths, total]


@microsoft("QEmbedLayerNormalization")
def quantized_embed_norm(
    ids: Value, segment_ids: Value | None = None, *others: Any, epsilon: float = 1e-12
) -> list[Data]:
    """`others` are the five weights, the mask, the weights' scales and their zero points."""
    weights, mask, scales, zeros = others[:5], others[5], others[6:11], others[11:]
    real = [
        None if weight is None else to_real(weight, xp.as_array(scale), xp.as_array(zero))
        for weight, scale, zero in zip(weights, scales, zeros, strict=True)
    ]
    return embed_norm(ids, segment_ids, *[*real, mask], epsilon=epsilon)[:2]
