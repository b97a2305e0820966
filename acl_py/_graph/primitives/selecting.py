"""Primitives that select. ACL has no layers for them, so they are steps of the shim, on the CPU."""

from __future__ import annotations

from ..._rules import own_steps
from ..._values.signature import NativeClass
from ..placed import Placed, in_order, spec_of
from ..types import Type, require
from ..value import Primitive, Value


def _by_the_shim(step: NativeClass, x: Placed, y: Type) -> Placed:
    require(x.lowering.target.backend == "NE", "runs on the CPU alone")
    x.lowering.add(step, x.tensor(), output := x.lowering.variable(spec_of(y)))
    return in_order(x.lowering, output, y)


@Primitive
def order(x: Value, *, count: int, descending: bool) -> Type:
    """The places of the first so many of each row, once it is sorted."""
    is_rows = x.ndim == 2 and x.type.stored.name in ("float32", "int32")
    require(is_rows and 0 <= count <= x.shape[1], f"cannot take {count} from each row of {x.type}")
    return Type((x.shape[0], count), "int32")


@order.lowering
def _order(y: Type, x: Placed, *, count: int, descending: bool) -> Placed:
    return _by_the_shim(own_steps.SORT_DOWN if descending else own_steps.SORT_UP, x, y)


@Primitive
def true_places(flags: Value) -> Type:
    """Their number, then the places, then anything."""
    require(flags.ndim == 1 and flags.type.dtype == "bool", "needs a vector of bool")
    return Type((1 + flags.size,), "int32")


true_places.lowering(lambda y, flags: _by_the_shim(own_steps.NON_ZERO, flags, y))


@Primitive
def survivors(removes: Value) -> Type:
    """Whether each column is left. See Survivors in include_shim/exported/selecting.h."""
    is_tall = removes.ndim == 2 and removes.shape[0] >= removes.shape[1]
    require(is_tall and removes.type.dtype == "bool", "needs a row of bool for each column")
    return Type(removes.shape[1:], "bool")


survivors.lowering(lambda y, removes: _by_the_shim(own_steps.SURVIVORS, removes, y))
