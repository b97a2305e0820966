"""Matrix products, einsum and attention."""

import itertools
import math
import re
import string

import numpy as np

from .._graph import primitives as p
from .._graph.primitives.elementwise import broadcast_to
from .._graph.types import broadcast, require
from .._graph.value import Value, array_of, constant, held_by
from .._values.dimensions import as_integer
from .._values.scalars import as_real
from . import _reduction
from ._arithmetic import where
from ._common import require_floats, require_shape, reshaped, result_scale
from ._op import contracting_op, op, optional, pairwise_op, value
from ._quantization import weight_and_bias
from ._typing import Data, Index

_MOST_OPERANDS = 64  # NumPy's limit too


@op
def linear(
    input: Value, weight: Data, bias: Data | None = None, *, scale: float | None = None, zero_point: int = 0
) -> Value:
    """input @ weight.T + bias. A quantized input needs the scale and zero_point of the result."""
    matrix, to = value(weight), result_scale(input, scale, zero_point)
    require_shape("bias", optional(bias), matrix.shape[:1])
    return p.linear(input, *weight_and_bias(input, matrix, optional(bias), to), to=to)


def _matrices(input: Value, other: Value) -> tuple[Value, Value, tuple[int, ...]]:
    """By NumPy's rules: the operands with one batch shape, or b as one matrix; and the result's shape."""
    require(input.ndim and other.ndim, "needs vectors or matrices; use multiply for a scalar")
    a = reshaped(input, 1, -1) if input.ndim == 1 else input
    b = reshaped(other, -1, 1) if other.ndim == 1 else other
    require(a.shape[-1] == b.shape[-2], f"the inner sizes, {a.shape[-1]} and {b.shape[-2]}, must be equal")
    batch = broadcast(a.shape[:-2], b.shape[:-2])
    shape = (*batch, *input.shape[-2:-1], *b.shape[-1:] * (other.ndim > 1))
    if math.prod(b.shape[:-2]) == 1:
        return a, reshaped(b, *b.shape[-2:]), shape
    return broadcast_to(a, (*batch, *a.shape[-2:])), broadcast_to(b, (*batch, *b.shape[-2:])), shape


@pairwise_op
def matmul(input: Value, other: Value, *, scale: float | None = None, zero_point: int = 0) -> Value:
    """input @ other, with NumPy's rules. Quantized operands need the scale and zero_point of the result."""
    require_floats(input, other, or_quantized=True)
    is_alike = input.type.scale and other.type.scale or input.type.element == other.type.element
    require(is_alike, "both operands must be quantized, or floats of one type")
    a, b, shape = _matrices(input, other)
    to = result_scale(input, scale, zero_point)
    if to and b.ndim == 2 and a.type.dtype == b.type.dtype:
        return reshaped(p.linear(a, p.transpose(b, axes=(1, 0)), None, to=to), *shape)
    return reshaped(p.matmul(a, b, to=to), *shape)


@pairwise_op
def integer_matmul(input: Value, other: Value, input_zero_point: int = 0, other_zero_point: int = 0) -> Value:
    """The exact int32 (input - input_zero_point) @ (other - other_zero_point), of int8 or uint8 arrays."""
    require(
        all(x.type.dtype in ("int8", "uint8") and not x.type.scale for x in (input, other)),
        "needs plain int8 or uint8 arrays",
    )
    a, b, shape = _matrices(input, other)
    points = [
        as_integer(point, np.iinfo(x.dtype).min, np.iinfo(x.dtype).max, "a zero point")
        for x, point in ((a, input_zero_point), (b, other_zero_point))
    ]
    if a.type.dtype != b.type.dtype:  # ACL's quick kernels take one signedness
        shift = 128 if a.type.dtype == "int8" else -128
        steps = p.retype(a, dtype=a.type.dtype, scale=(1.0,), zero_point=max(-shift, 0))
        a = p.retype(p.quantize(steps, dtype=b.type.dtype, to=(1.0, max(shift, 0))), dtype=b.type.dtype)
        points[0] += shift
    return reshaped(p.integer_matmul(a, b, zero_points=(points[0], points[1])), *shape)


def _labels(subscripts: str, operands: tuple[Value, ...]) -> tuple[list[str], str]:
    """A letter for each axis of each operand and of the result. Digits stand for those of the ellipsis."""
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = inputs.split(",")
    is_valid = all(re.fullmatch(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*", term) for term in (*terms, output))
    require(is_valid and len(terms) == len(operands), f"{subscripts!r} must describe each operand")
    counts = [x.ndim - len(term.replace("...", "")) for term, x in zip(terms, operands, strict=True)]
    dots = string.digits[: max(counts)]
    labels = [
        term.replace("...", dots[len(dots) - count :]) for term, count in zip(terms, counts, strict=True)
    ]
    require([len(one) for one in labels] == [x.ndim for x in operands], f"{subscripts!r} must name each axis")
    once = "".join(sorted(letter for letter in inputs if letter.isalpha() and inputs.count(letter) == 1))
    output = output.replace("...", dots) if arrow else dots + once
    require(
        len(set(output)) == len(output) and set(output) <= set("".join(labels)),
        "the result's letters must be the operands', each once",
    )
    return labels, output


def _arranged(x: Value, labels: str, wanted: str) -> Value:
    """With diagonals taken, the other letters summed over, and the axes in the wanted order."""
    while repeated := next((letter for letter in labels if labels.count(letter) > 1), None):
        pair = [at for at, letter in enumerate(labels) if letter == repeated][:2]
        rest, size = [at for at in range(x.ndim) if at not in pair], x.shape[pair[0]]
        require(size == x.shape[pair[1]], f"the axes {repeated} must have one size")
        x = reshaped(x.transpose(rest + pair), *[x.shape[at] for at in rest], -1)[..., :: size + 1]
        labels = "".join(labels[at] for at in rest) + repeated
    x = _reduction.sum(x, [at for at, letter in enumerate(labels) if letter not in wanted])
    kept = [letter for letter in labels if letter in wanted]
    return p.transpose(x, axes=tuple(map(kept.index, wanted)))


@contracting_op
def einsum(subscripts: str, *operands: Value) -> Value:
    """NumPy's einsum. Of several operands, the pair with the smallest result is multiplied first."""
    require_floats(*operands)
    require(len(operands) <= _MOST_OPERANDS, f"takes at most {_MOST_OPERANDS} operands")
    labels, output = _labels(subscripts, operands)
    values = list(operands)
    sizes: dict[str, int] = {}
    for x, letters in zip(values, labels, strict=True):
        for letter, size in zip(letters, x.shape, strict=True):
            sizes[letter] = max(size, sizes.get(letter, 0))

    def kept(pair: tuple[int, int]) -> str:
        needed = output + "".join(letters for at, letters in enumerate(labels) if at not in pair)
        return "".join(
            letter for letter in dict.fromkeys(needed) if letter in labels[pair[0]] + labels[pair[1]]
        )

    while len(values) > 1:
        pairs = itertools.combinations(range(len(values)), 2)
        first, second = min(pairs, key=lambda pair: math.prod(sizes[letter] for letter in kept(pair)))
        letters = kept((first, second))
        values[first] = _contracted((values[first], values[second]), (labels[first], labels[second]), letters)
        labels[first] = letters
        del values[second], labels[second]
    return _arranged(values[0], labels[0], output)


def _contracted(operands: tuple[Value, Value], labels: tuple[str, str], output: str) -> Value:
    shared = set(labels[0]) & set(labels[1])
    batch, inner = (
        "".join(sorted(letter for letter in shared if (letter in output) is kept)) for kept in (True, False)
    )
    rows, columns = (
        "".join(letter for letter in output if letter in one and letter not in shared) for one in labels
    )
    a, b = (
        _arranged(operands[0], labels[0], batch + rows + inner),
        _arranged(operands[1], labels[1], batch + inner + columns),
    )
    start, middle, end = len(batch), len(batch + rows), len(batch + inner)
    terms = broadcast(a.shape[middle:], b.shape[start:end])
    left = reshaped(broadcast_to(a, (*a.shape[:middle], *terms)), *a.shape[:start], -1, math.prod(terms))
    right = reshaped(
        broadcast_to(b, (*b.shape[:start], *terms, *b.shape[end:])), *b.shape[:start], math.prod(terms), -1
    )
    y = left @ right
    return _arranged(
        reshaped(y, *y.shape[:start], *a.shape[start:middle], *b.shape[end:]), batch + rows + columns, output
    )


@op
def scaled_dot_product_attention(
    query: Value,
    key: Data,
    value: Data,
    attn_mask: Index | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Value:
    """softmax(query @ key.T * scale + mask) @ value. A bool mask is true where a query may attend.

    A query that may attend to nothing gives zeros. With enable_gqa, groups of query heads share a key head.
    """
    require(not dropout_p, "ACL does not train; pass dropout_p=0")
    require(attn_mask is None or not is_causal, "takes either attn_mask or is_causal")
    factor = query.shape[-1] ** -0.5 if scale is None and query.ndim else as_real(scale, "scale")
    return _attend(query, key, value, optional(attn_mask), is_causal, factor, enable_gqa)


def _attend(
    q: Value, key: Data, values: Data, mask: Value | None, is_causal: bool, factor: float, is_grouped: bool
) -> Value:
    k, v = value(key), value(values)
    require_floats(q, k, v)
    require(
        min(q.ndim, k.ndim, v.ndim) >= 2 + is_grouped,
        "query, key and value need axes for positions and features, and with enable_gqa for heads",
    )
    require(
        not is_grouped or not any(q.shape[-3] % x.shape[-3] for x in (k, v)),
        "query's heads must be a multiple of key's and value's",
    )

    def product(a: Value, b: Value) -> Value:
        if not is_grouped:
            return a @ b
        y = reshaped(a, *a.shape[:-3], b.shape[-3], -1, a.shape[-1]) @ b  # a group's heads are more rows
        return reshaped(y, *y.shape[:-3], *a.shape[-3:-1], -1)

    if is_causal:
        mask = constant(np.tri(q.shape[-2], k.shape[-2], dtype=bool))
    if mask is None:
        scores = product(q if factor > 0 else q * factor, k.swapaxes(-1, -2))
        return product(p.softmax(scores, axis=scores.ndim - 1, beta=factor if factor > 0 else 1.0), v)
    bias, attends = _as_bias(mask, q)
    scores = product(q * factor, k.swapaxes(-1, -2)) + bias
    y = product(p.softmax(scores, axis=scores.ndim - 1), v)
    return y if attends is None else y * attends


def _as_bias(mask: Value, like: Value) -> tuple[Value, Value | None]:
    """The mask as a term of the scores, and unless every query attends to something, 1 for each that does."""
    if mask.type.dtype == "bool":
        if held_by(mask):
            mask = constant(np.where(array_of(mask), 0, -np.inf), like.dtype)
        else:
            mask = where(mask, constant(0, like.dtype), -math.inf)
    require(
        mask.type.element == like.type.element and mask.ndim,
        f"attn_mask must be an array of bool or {like.dtype}",
    )
    if held_by(mask) and (array_of(mask) != -np.inf).any(-1).all():
        return mask, None
    attends = _reduction.max(mask, -1, keepdims=True) != -math.inf
    return where(attends, mask, 0), attends.astype(like.dtype)
