"""Primitives that work along axes: reductions, softmax and normalizations."""

from __future__ import annotations

import itertools
import math

from ..._generated.enums import DataLayout, NormType, PoolingType, ReductionOperation
from ..._generated.options import NormalizationLayerInfo, PoolingLayerInfo
from ..placed import OUT, Placed, Result, along, compute, with_axis_last
from ..types import Clamp, Shape, To, Type, require
from ..value import Primitive, Value, constant, filled_with, remade
from .elementwise import as_quantized, binary, cast, checked_int64, clamp_info, natural_scale, select, unary
from .moving import retype

_OPERATIONS = {
    "max": "MAX", "mean": "MEAN_SUM", "min": "MIN", "prod": "PROD", "sum": "SUM", "sum_square": "SUM_SQUARE",
}  # fmt: skip


def _middle(rows: Placed) -> tuple[Placed, int]:
    """(outer, axis, inner) and ACL's index of that axis, in the form that its vector loops suit."""
    return (rows.reshaped(*rows.shape[:2]), 0) if rows.shape[2] == 1 else (rows, 1)


def _on_narrow_integers(y: Value) -> Value | None:
    """For a search, or the largest or least."""
    (x,) = y.inputs
    if x.type.scale or x.type.is_float or x.type.stored.itemsize > 2:
        return None
    if x.type.dtype == "bool" or x.type.stored.itemsize == 2:  # a true is any byte but 0
        return cast(remade(y, cast(x, dtype="int32")), dtype=y.type.dtype)
    return retype(remade(y, as_quantized(x)), dtype=y.type.dtype)


@Primitive
def reduce(x: Value, *, axes: Shape, function: str, to: To = None) -> Type:
    """The axes stay, with a size of 1."""
    return x.type.shaped([1 if axis in axes else size for axis, size in enumerate(x.shape)]).quantized(to)


@reduce.on_empty
def _of_nothing(y: Type, x: Value, *, axes: Shape, function: str, to: To) -> Value:
    results = {"sum": 0, "sum_square": 0, "prod": 1, "mean": math.nan}
    require(function in results and not y.scale, "has no result for an empty input")
    return filled_with(results[function], y)


reduce.expansion(lambda backend, y: _on_narrow_integers(y))


@reduce.lowering
def _reduce(y: Type, x: Placed, *, axes: Shape, function: str, to: To) -> Placed:
    order = x.order
    present = [axis in axes for axis in order if x.shape[axis] > 1]
    if sum(is_reduced for is_reduced, _ in itertools.groupby(present)) > 1:  # in one step, which rounds once
        order = tuple(sorted(order, key=axes.__contains__))
    first = next((at for at, axis in enumerate(order) if axis in axes and x.shape[axis] > 1), len(order))
    outer = math.prod(x.shape[axis] for axis in order[:first])
    rows, index = _middle(x.permuted(order).reshaped(outer, x.type.size // y.size, -1))
    if index and function == "mean" and y.dtype == "float32" and rows.shape[2] >= 16:  # an assembly kernel
        info = PoolingLayerInfo(PoolingType.AVG, DataLayout.NHWC)
        image = rows.reshaped(outer, 1, *rows.shape[1:])
        return compute("PoolingLayer", image, OUT, info, layout=DataLayout.NHWC).laid_like(order, y.shape)
    result = compute("ReductionOperation", rows, Result(y), index, ReductionOperation[_OPERATIONS[function]])
    return (checked_int64(result, y) if function in ("sum", "prod") else result).laid_like(order, y.shape)


@Primitive
def search(x: Value, *, axis: int, function: str) -> Type:
    """The first index of the "max" or the "min"."""
    return Type(x.shape, "int32").resized(axis, 1)


search.expansion(lambda backend, y: _on_narrow_integers(y))


@search.lowering
def _search(y: Type, x: Placed, *, axis: int, function: str) -> Placed:
    operation = ReductionOperation[f"ARG_IDX_{function.upper()}"]
    return along(x, axis, lambda rows: compute("ArgMinMaxLayer", *_middle(rows), Result(y), operation))


@Primitive
def softmax(x: Value, *, axis: int, log: bool = False, beta: float = 1.0, precise: bool = False) -> Type:
    return x.type.quantized(natural_scale("sigmoid", x.type))


@softmax.expansion
def _expand_softmax(backend: str, y: Value) -> Value | None:
    """A probability near 1 is 1 - q, where q is the sum of the others, and its log is a short series in q."""
    if not y.attributes["precise"]:
        return None
    rough = remade(y, precise=False)
    is_near = binary(rough, constant(-0.01, y.dtype), function="greater")
    others = select(is_near, constant(0, y.dtype), unary(rough, function="exp"))
    q = reduce(others, axes=(y.attributes["axis"],), function="sum")
    return select(is_near, binary(q, unary(q, function="linear", a=-0.5, b=-1), function="multiply"), rough)


@softmax.lowering
def _softmax(y: Type, x: Placed, *, axis: int, log: bool, beta: float, precise: bool) -> Placed:
    family = "LogSoftmaxLayer" if log else "SoftmaxLayer"
    return with_axis_last(x, axis, lambda rows: compute(family, rows.reshaped(-1, rows.shape[-1]), OUT, beta))


@Primitive
def standardize(x: Value, *, eps: float) -> Type:
    """(x - mean) / sqrt(variance + eps), along the last axis."""
    return x.type


@standardize.lowering
def _standardize(y: Type, x: Placed, *, eps: float) -> Placed:
    family = "MeanStdDevNormalizationLayer"
    return with_axis_last(
        x, x.ndim - 1, lambda rows: compute(family, rows.reshaped(-1, rows.shape[-1]), OUT, eps)
    )


def _by_pixel(family: str, x: Placed, *arguments: object) -> Placed:
    """A layer on the channels, axis 1, of each pixel."""

    def apply(pixels: Placed) -> Placed:
        image = pixels if pixels.ndim == 4 else pixels.reshaped(1, 1, -1, pixels.shape[-1])
        return compute(family, image, OUT, *arguments, layout=DataLayout.NHWC)

    return with_axis_last(x, 1, apply)


@Primitive
def batch_norm(
    x: Value,
    mean: Value,
    variance: Value,
    bias: Value | None,
    weight: Value | None,
    *,
    eps: float,
    clamp: Clamp = None,
) -> Type:
    return x.type


@batch_norm.lowering
def _batch_norm(y: Type, x: Placed, *statistics: Placed | None, eps: float, clamp: Clamp) -> Placed:
    return _by_pixel("BatchNormalizationLayer", x, *statistics, eps, clamp_info(clamp, y))


@Primitive
def local_response_norm(x: Value, *, size: int, alpha: float, beta: float, k: float) -> Type:
    """`size` is odd."""
    return x.type


@local_response_norm.lowering
def _local_response_norm(y: Type, x: Placed, *, size: int, alpha: float, beta: float, k: float) -> Placed:
    return _by_pixel(
        "NormalizationLayer", x, NormalizationLayerInfo(NormType.CROSS_MAP, size, alpha, beta, k)
    )
