"""Layers that keep every element, and change at most the shape and the order of the axes."""

from __future__ import annotations

import numpy as np

from ..._faults.problem import Problem
from ..._generated.enums import DataType
from .._draw import Draw
from . import case
from ._moving import WIDE_TYPES, elements, moved


def _shuffled(draw: Draw, count: int) -> list[int]:
    left = list(range(count))
    return [left.pop(draw.integer(0, len(left) - 1)) for _ in range(count)]


@case("Copy", data_type=WIDE_TYPES)
def copy(draw: Draw, data_type: DataType) -> Problem:
    x = elements(draw, data_type)
    return Problem(x, moved(x.stored, x))


@case("ReshapeLayer", data_type=WIDE_TYPES)
def reshape(draw: Draw, data_type: DataType) -> Problem:
    x = elements(draw, data_type)
    shape = [1] * draw.integer(1, 6)
    for size in x.stored.shape:
        shape[draw.integer(0, len(shape) - 1)] *= size
    return Problem(x, moved(x.stored.reshape(shape), x, inferable=False))


@case("FlattenLayer", data_type=WIDE_TYPES)
def flatten(draw: Draw, data_type: DataType) -> Problem:
    x = elements(draw, data_type)
    return Problem(x, moved(x.stored.reshape(*x.stored.shape[:-3], -1), x))


@case("Transpose", data_type=WIDE_TYPES)
def transpose(draw: Draw, data_type: DataType) -> Problem:
    shape = (*draw.shape(1, 5)[:-1], draw.width(), draw.width())
    x = elements(draw, data_type, shape[-draw.integer(1, 6) :])
    return Problem(x, moved(np.atleast_2d(x.stored).swapaxes(-1, -2), x))


@case("Permute", data_type=WIDE_TYPES, order=("any", "layout"))
def permute(draw: Draw, data_type: DataType, order: str) -> Problem:
    x = elements(draw, data_type)
    perm = _shuffled(draw, draw.integer(1, 6)) if order == "any" else draw.choice([[2, 0, 1], [1, 2, 0]])
    rank = max(len(perm), x.stored.ndim)
    in_acl_order = x.stored.reshape((1,) * (rank - x.stored.ndim) + x.stored.shape).T
    return Problem(x, moved(in_acl_order.transpose(*perm, *range(len(perm), rank)).T, x), perm)
