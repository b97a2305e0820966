"""Weights of a few bits, with a scale for each block. ACL has no kernel for them, so they become floats."""

from __future__ import annotations

import numpy as np

from .... import ops
from ...._graph.types import require
from ...._graph.value import array_of, held_by, precomputed
from ...._model import xp
from ...._model.model import Node, adopted
from ...._model.quantized import scaled
from ...._model.xp import Data
from ....ops import Value
from .domain import DOMAIN, microsoft, refuse


def _unpacked(packed: Data, bits: int, count: int, less: int = 0) -> Data:
    """The first `count` numbers in each row of bytes, as floats. The low bits come first."""
    require(bits in (2, 4, 8), "bits must be 2, 4 or 8")
    in_a_byte = (np.arange(256)[:, None] >> np.arange(0, 8, bits)) % 2**bits - less
    numbers = xp.take(in_a_byte.astype(np.float32), packed, 0)
    return numbers.reshape(*packed.shape[:-1], packed.shape[-1] * 8 // bits)[..., :count]


def _widened(steps: Data, scales: Data, zeros: Data, bits: int, block: int, count: int) -> Data:
    """Along the last axis, which has `count` numbers. A uint8 is packed, and any other type is not."""
    blocks = scales.shape[-1]
    require(
        block > 0 and scales.shape == (*steps.shape[:-1], -(-count // block)),
        "needs one scale for each block",
    )
    if steps.dtype == np.uint8:
        steps = _unpacked(steps, bits, count, 2 ** (bits - 1) if zeros is None else 0)
    if zeros is not None and zeros.dtype == np.uint8:
        zeros = _unpacked(zeros, bits, blocks)
    require(zeros is None or zeros.shape == scales.shape, "needs one zero point for each block")
    return xp.astype(scaled(steps, scales, zeros, -1, block), scales.dtype)


@microsoft("MatMulNBits")
def matmul_in_blocks(
    a: Value,
    b: Value,
    scales: Value,
    zeros: Value | None = None,
    g_idx: Value | None = None,
    bias: Value | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,  # the least precision that will do, and ours is the most
    weight_prepacked: int = 0,
) -> Value:
    refuse(g_idx=g_idx, weight_prepacked=weight_prepacked)
    require(
        b.dtype == np.uint8 and b.size * 8 == N * (K + -K % block_size) * bits,
        f"B must be the bytes of {N} rows of {K} numbers, in whole blocks",
    )
    rows = [None if one is None else one.reshape(N, -1) for one in (b, scales, zeros)]
    if all(one is None or held_by(one) for one in rows):
        return ops.linear(a, precomputed("widened", _widened, *rows, bits, block_size, K), bias)
    return ops.linear(a, _widened(rows[0], rows[1], rows[2], bits, block_size, K), bias)


@microsoft("GatherBlockQuantized")
def gather_in_blocks(
    table: Value,
    indices: Value,
    scales: Value,
    zeros: Value | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Value:
    """Only the rows that are picked are widened."""
    axis, inner = range(table.ndim)[gather_axis], range(table.ndim)[quantize_axis]
    require(table.dtype.kind in "iu", "the table must be uint8, or an initializer of 4-bit integers")
    require(axis != inner, "gather_axis and quantize_axis must differ")
    is_packed = table.dtype == np.uint8 and bits < 8
    require(not is_packed or inner == table.ndim - 1, "quantize_axis must be the last of a packed table")
    count = table.shape[inner] * (8 // bits if is_packed else 1)
    inside = ops.clip(indices, -table.shape[axis], table.shape[axis] - 1)
    moved = inner if inner < axis else inner + indices.ndim - 1
    picked = [
        None if one is None else ops.take(one, inside, axis).swapaxes(moved, -1)
        for one in (table, scales, zeros)
    ]
    y = _widened(picked[0], picked[1], picked[2], bits, block_size, count).swapaxes(moved, -1)
    is_inside = (inside == indices).reshape(indices.shape + (1,) * (table.ndim - 1 - axis))
    return ops.where(is_inside, y, 0)


def with_tables_in_bytes(node: Node, weights: dict[str, Value]) -> Node:
    """Neither ACL nor a pipeline's file holds 4-bit integers. This adds int8 ones to `weights` instead."""
    if node.op != f"{DOMAIN}.GatherBlockQuantized":
        return node
    inputs = list(node.inputs)
    for at, name in enumerate(inputs):
        if name in weights and weights[name].dtype.name in ("int4", "uint4"):
            inputs[at] = f"{name} (int8)"
            weights[inputs[at]] = adopted(array_of(weights[name]).astype(np.int8))
    return node._replace(inputs=tuple(inputs))
