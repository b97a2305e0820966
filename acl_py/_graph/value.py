"""Values, the nodes of a graph, and the primitives that make them."""

from __future__ import annotations

import contextlib
import contextvars
import itertools
from collections.abc import Callable, Iterator
from typing import Any, Generic, NamedTuple, NoReturn, ParamSpec, TypeVar

import numpy as np

from .._values.data_types import Array
from ..errors import ValidationError
from .constants import MOVES, Constant, Held, copied, derived
from .methods import Methods
from .types import Type

_P = ParamSpec("_P")
_Function = TypeVar("_Function", bound=Callable[..., Any])


class Origin(NamedTuple):
    """What a value came from: the op, and the user's line or the model's node."""

    op: str = ""
    place: str = ""

    def __str__(self) -> str:
        return f"{self.op} at {self.place}" if self.place else self.op

    def joined(self, later: Origin) -> Origin:
        return (
            self
            if later == self or later.op in self.op.split("+")
            else Origin(f"{self.op}+{later.op}", self.place)
        )


_NO_ORIGIN = Origin()
origin = contextvars.ContextVar("acl_py.origin", default=_NO_ORIGIN)
_serials = itertools.count()
_SIZES = ("kernel", "sides", "size", "stride", "types")


@contextlib.contextmanager
def coming_from(source: Origin) -> Iterator[None]:
    token = origin.set(source)
    try:
        yield
    finally:
        origin.reset(token)


class Value(Methods):
    """What a function gets in place of an array while a Pipeline traces it. It has a shape, but no values."""

    __slots__ = ("attributes", "inputs", "is_static", "op", "origin", "serial", "type")

    def __init__(self, op: str, inputs: tuple[Any, ...], attributes: dict[str, Any], kind: Type) -> None:
        self.op, self.attributes, self.type = op, attributes, kind
        self.inputs = inputs  # values, and None for an optional one
        self.origin = origin.get()
        self.serial = next(_serials)  # sorting by it puts each value after its inputs
        self.is_static = op != "input" and op != "state"
        for one in inputs:
            if one is not None and not one.is_static:
                self.is_static = False

    def _has_no_values(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(
            f"{self!r} has no values yet, so Python cannot branch on it, nor NumPy compute with it. "
            "A Pipeline calls its function once: use acl_py.ops there, such as ops.where, "
            "and do the rest outside"
        )

    __bool__ = __float__ = __int__ = __index__ = __array__ = _has_no_values

    def __repr__(self) -> str:
        return f"<traced {self.type}>"


def constant_of(held: Held, kind: Type) -> Value:
    return Value("constant", (), {"held": held}, kind)


def constant(values: Any, dtype: Any = None) -> Value:
    array = np.asarray(values, dtype)
    return constant_of(copied(array), Type(array.shape, array.dtype.name))


def held_by(x: Value | None) -> Held | None:
    return x.attributes["held"] if x is not None and x.op == "constant" else None


def array_of(x: Value) -> Array:
    held: Held = x.attributes["held"]
    return held.array()


def scalar_of(x: Value) -> float | None:
    """If it is a constant number."""
    is_number = x.op == "constant" and x.size == 1 and not x.type.scale and x.dtype.kind != "c"
    return float(array_of(x).reshape(())) if is_number else None


def steady_attributes(x: Value) -> dict[str, Any]:
    """Less those that follow from the shapes, and those that are no plain data."""
    if x.op in (*MOVES, "check", "constant", "state"):
        return {}
    return {name: one for name, one in x.attributes.items() if name not in _SIZES}


def precomputed(name: str, function: Callable[..., Any], *arguments: Any) -> Value:
    """function(*arguments), with arrays for the constants among them.

    `name` tells it from other functions. The other arguments are numbers, or tuples of them.
    """
    key = (name, *[(held_by(one), one.type) if isinstance(one, Value) else repr(one) for one in arguments])
    held = derived(
        key, lambda: function(*[array_of(one) if isinstance(one, Value) else one for one in arguments])
    )
    return constant_of(held, Type(held.constant.array.shape, held.constant.array.dtype.name))


def filled_with(number: float, kind: Type) -> Value:
    return constant_of(copied(np.full(kind.shape, number, kind.dtype)), kind)


def _refuse_empty(*args: Any, **kwargs: Any) -> NoReturn:
    raise ValidationError("has no result for an empty input")


class Primitive(Generic[_P]):
    """A logical op, made from its shape rule.

    Positional arguments are inputs, and keywords are attributes.
    """

    def __init__(self, rule: Callable[_P, Type]) -> None:
        self.name, self._rule = rule.__name__, rule
        self._defaults = rule.__kwdefaults__ or {}
        self.lower: Callable[..., Any]
        self.expand: Callable[..., Value | None] | None = None
        self._on_empty: Callable[..., Value] = _refuse_empty
        PRIMITIVES[self.name] = self

    def __call__(self, *inputs: _P.args, **attributes: _P.kwargs) -> Value:
        kind = self._rule(*inputs, **attributes)
        if (
            0 in kind.shape and min(kind.shape) == 0
        ):  # ACL has no empty tensors, so such a value is a constant
            return constant_of(Held(Constant(np.empty(kind.shape, kind.dtype))), kind)
        kind.within_limits()
        for x in inputs:
            if isinstance(x, Value) and 0 in x.type.shape:
                return self._on_empty(kind, *inputs, **self._defaults | attributes)
        if self.name not in MOVES and self.name != "retype":
            return Value(self.name, inputs, self._defaults | attributes, kind)
        first: Any = inputs[0]
        axes: Any = attributes.get("axes", ())
        if kind == first.type and list(axes) == sorted(axes):
            return first  # type: ignore[no-any-return]
        if (held := held_by(first)) and self.name in MOVES:
            names = self._rule.__code__.co_varnames[1 : 1 + len(attributes)]
            return constant_of(held.then(self.name, *[attributes[name] for name in names]), kind)
        if held and self.name == "retype" and kind.dtype == first.type.dtype:
            return constant_of(held, kind)
        return Value(self.name, inputs, self._defaults | attributes, kind)

    def lowering(self, function: _Function) -> _Function:
        """Registers function(result's type, *placed inputs, **attributes), which adds ACL's layers."""
        self.lower = function
        return function

    def on_empty(self, function: _Function) -> _Function:
        """Registers function(result's type, *inputs, **attributes), for an empty input that gives values."""
        self._on_empty = function
        return function

    def expansion(self, function: _Function) -> _Function:
        """Registers function(back end, value), which gives other primitives where ACL lacks this one, or
        None.
        """
        self.expand = function
        return function


PRIMITIVES: dict[str, Primitive[Any]] = {}


def remade(x: Value, *inputs: Value | None, **changes: Any) -> Value:
    """The same primitive on other inputs, or with other attributes."""
    primitive: Any = PRIMITIVES[x.op]
    result: Value = primitive(*(inputs or x.inputs), **x.attributes | changes)
    return result
