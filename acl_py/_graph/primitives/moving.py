"""Primitives that only move elements."""

from __future__ import annotations

import math

from ..._engine.storage import Alias
from ..._rules.own_steps import INDEX_COPY, STATE_INDEX_COPY
from ..._values.scalars import PixelValue
from ..placed import OUT, Placed, along, bits, compute, in_order, leading, spec_of
from ..types import Shape, Type, require
from ..value import Primitive, Value, filled_with


@Primitive
def reshape(x: Value, *, shape: Shape) -> Type:
    require(math.prod(shape) == x.size, f"cannot reshape {x.shape} to {shape}")
    return x.type.shaped(shape)


@reshape.lowering
def _reshape(y: Type, x: Placed, *, shape: Shape) -> Placed:
    return x.reshaped(*shape)


@Primitive
def transpose(x: Value, *, axes: Shape) -> Type:
    require(sorted(axes) == list(range(x.ndim)), f"axes must name each of the {x.ndim} axes once, not {axes}")
    return x.type.shaped([x.shape[axis] for axis in axes])


@transpose.lowering
def _transpose(y: Type, x: Placed, *, axes: Shape) -> Placed:
    return x.permuted(axes)


@Primitive
def retype(x: Value, *, dtype: str, scale: tuple[float, ...] = (), zero_point: int = 0) -> Type:
    """The same bytes as another type.

    Two halves of an element, as of a complex one, lie along a last axis.
    """
    kind, width = Type(x.shape, dtype, scale, zero_point), x.type.stored.itemsize
    if kind.stored.itemsize != width:
        kind = kind.shaped(x.shape[:-1] if kind.stored.itemsize > width else (*x.shape, 2))
    require(
        kind.size * kind.stored.itemsize == x.size * x.type.stored.itemsize,
        f"{x.type} is not as wide as {kind}",
    )
    return kind


@retype.lowering
def _retype(y: Type, x: Placed, **attributes: object) -> Placed:
    if y.shape == x.shape and not x.is_constant:
        return x.typed(y)
    return in_order(x.lowering, x.tensor(), y)


@Primitive
def slice(x: Value, *, axis: int, start: int, count: int, step: int) -> Type:
    is_inside = start >= 0 < step and start + (count - 1) * step < x.shape[axis]
    require(is_inside or not count, "the slice is outside its axis")
    kind = x.type.resized(axis, count)
    return kind._replace(scale=kind.scale[start::step][:count]) if len(kind.scale) > 1 and not axis else kind


@slice.lowering
def _slice(y: Type, x: Placed, *, axis: int, start: int, count: int, step: int) -> Placed:
    def cut(rows: Placed) -> Placed:
        outer, _, inner = rows.shape
        if step > 1 and count > 1:
            return compute(
                "StridedSlice",
                rows,
                OUT,
                (0, start, 0),
                (inner, start + (count - 1) * step + 1, outer),
                (1, step, 1),
            )
        if outer > 1:
            return compute(
                "Slice", rows.reshaped(outer, -1), OUT, (start * inner, 0), ((start + count) * inner, outer)
            )
        kind, whole = rows.type.shaped((count, inner)), rows.tensor()
        spec = spec_of(kind)._replace(constant=whole.spec.constant)
        return in_order(x.lowering, Alias(whole, spec, start * inner * kind.stored.itemsize), kind)

    return along(x.typed(bits(x.type)), axis, cut)


@Primitive
def tile(x: Value, *, axis: int, times: int) -> Type:
    return x.type.resized(axis, x.shape[axis] * times)


@tile.lowering
def _tile(y: Type, x: Placed, *, axis: int, times: int) -> Placed:
    return along(
        x.typed(bits(x.type)),
        axis,
        lambda rows: compute("Tile", rows.reshaped(rows.shape[0], -1), OUT, [times]),
    )


@Primitive
def concatenate(*parts: Value, axis: int) -> Type:
    require(
        len({x.type.resized(axis, 1) for x in parts}) == 1, f"the arrays may differ along axis {axis} only"
    )
    return parts[0].type.resized(axis, sum(x.shape[axis] for x in parts))


@concatenate.on_empty
def _without_empty_parts(y: Type, *parts: Value, axis: int) -> Value:
    others = [x for x in parts if x.size]
    return others[0] if len(others) == 1 else concatenate(*others, axis=axis)


@concatenate.lowering
def _concatenate(y: Type, *parts: Placed, axis: int) -> Placed:
    order = leading(parts).order
    outer = math.prod(y.shape[one] for one in order[: order.index(axis)])
    rows = [x.permuted(order).reshaped(outer, -1) for x in parts]
    return compute("ConcatenateLayer", rows, OUT, 0).laid_like(order, y.shape)


@Primitive
def pad(x: Value, *, sides: tuple[tuple[int, int], ...], value: float) -> Type:
    """`value` is a real one."""
    return x.type.shaped([size + sum(pair) for size, pair in zip(x.shape, sides, strict=True)])


@pad.on_empty
def _padding_alone(y: Type, x: Value, *, sides: object, value: float) -> Value:
    require(not y.scale, "cannot pad an empty quantized value")
    return filled_with(value, y)


@pad.lowering
def _pad(y: Type, x: Placed, *, sides: tuple[tuple[int, int], ...], value: float) -> Placed:
    sizes, pairs = [1], [(0, 0)]
    for axis, size in zip(x.order, x.stored_shape, strict=True):
        if any(sides[axis]):
            sizes.append(size)
            pairs.append(sides[axis])
        else:  # it joins the axis outside it
            sizes[-1] *= size
            pairs[-1] = (pairs[-1][0] * size, pairs[-1][1] * size)
    if sizes[0] == 1:
        del sizes[0], pairs[0]
    spec = spec_of(x.type)
    fill = PixelValue(value, spec.data_type, spec.quantization) if y.scale else value
    return compute("PadLayer", x.as_stored(*sizes), OUT, pairs[::-1], fill).laid_like(x.order, y.shape)


def _check_indices(indices: Value) -> None:
    is_list = indices.ndim == 1 and indices.type.dtype in ("int32", "int64")
    require(is_list, f"indices must be int32 or int64 along one axis, not {indices.type}")


@Primitive
def gather(x: Value, indices: Value, *, axis: int) -> Type:
    _check_indices(indices)
    return x.type.resized(axis, indices.size)


@gather.lowering
def _gather(y: Type, x: Placed, indices: Placed, *, axis: int) -> Placed:
    def take(rows: Placed) -> Placed:
        is_last = rows.shape[2] == 1
        return compute("Gather", rows.reshaped(*rows.shape[: 3 - is_last]), indices, OUT, 1 - is_last)

    return along(x, axis, take)


@Primitive
def index_copy(x: Value, indices: Value, source: Value, *, axis: int) -> Type:
    _check_indices(indices)
    wanted = x.type.resized(axis, indices.size)
    require(source.type == wanted, f"source must be {wanted}")
    return x.type


index_copy.on_empty(lambda y, x, *others, axis: x)


@index_copy.lowering
def _index_copy(y: Type, x: Placed, indices: Placed, source: Placed, *, axis: int) -> Placed:
    require(x.lowering.target.backend == "NE", "runs on the CPU alone")

    def put(rows: Placed) -> Placed:
        outer, _, inner = rows.shape
        new = source.permuted(x.order).reshaped(outer, -1, inner).tensor()
        lowering, target, places = x.lowering, rows.tensor(), indices.tensor()
        if target.root in lowering.overwritable and target.root not in (places.root, new.root):
            lowering.add(
                STATE_INDEX_COPY, target, places, new, *lowering.journal.for_index_copy(target, places, new)
            )
        else:
            rows = compute("Copy", rows.reshaped(-1), OUT).reshaped(*rows.shape)  # ACL is slow to start a row
            lowering.add(INDEX_COPY, rows.tensor(), places, new)
        return rows

    return along(x, axis, put)
