"""Matches Python arguments to C++ overloads. Every generated function goes through here."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from .._transport import wire
from .kinds import INFO, Kind
from .scalars import PixelValue

_REQUIRED: Any = object()


class _NativeDefault(str):
    """The table key of a default argument that stays a C++ expression."""

    def __repr__(self) -> str:
        return self.partition(" = ")[2]


def native_default(key: str) -> Any:
    return _NativeDefault(key)


@functools.cache
def _evaluated(kind: Kind, default: _NativeDefault) -> Any:
    """Shared, so it must go through `accept`, which copies it."""
    return kind.evaluate(wire.call(default))


class Parameter(NamedTuple):
    name: str
    kind: Kind
    default: Any = _REQUIRED
    optional: bool = False
    writes: bool = False  # an output, as far as the header tells; the layer's rule has the last word
    updated: bool = False  # an object that a free function changes in place

    @property
    def is_required(self) -> bool:
        return self.default is _REQUIRED

    def is_default(self, value: Any) -> bool:
        default = self.default
        if type(default) is _NativeDefault:
            default = _evaluated(self.kind, default)
        if default is _REQUIRED or default is None or value is None:
            return value is default
        if isinstance(value, PixelValue):  # without a tensor, its code lacks its type
            return bool(value == default)
        return wire.encode([value]) == wire.encode([self.kind.accept(default, self.name)])


class Signature:
    __slots__ = ("key", "mutates", "name", "names", "parameters", "result", "tensors")

    def __init__(self, key: str, result: Kind, mutates: bool, *parameters: Parameter) -> None:
        self.key = key
        self.result = result
        self.mutates = mutates
        self.parameters = parameters
        self.names = tuple([parameter.name for parameter in parameters])
        self.tensors = [index for index, one in enumerate(parameters) if one.kind.holds_tensors]
        owner, _, name = key.partition("#")[0].partition("::")
        self.name = name if name == owner else f"{owner}.{name}"

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        """Every argument, checked and in order."""
        if len(args) > len(self.names):
            raise TypeError(f"{self.name} takes at most {len(self.names)} arguments, not {len(args)}")
        for name in kwargs:
            if name not in self.names[len(args) :]:
                raise TypeError(f"{self.name} got an unexpected or repeated argument {name!r}")
        bound, given = [], iter(args)
        for name, kind, default, optional, _, updated in self.parameters:
            value = next(given, kwargs.get(name, default))
            if value is _REQUIRED:
                raise TypeError(f"{self.name} lacks the argument {name!r}")
            if type(value) is _NativeDefault:
                value = _evaluated(kind, value)
            bound.append(None if value is None and optional else kind.accept(value, f"{self.name}: {name}"))
            if updated and type(value) is not type(bound[-1]):
                raise TypeError(f"{self.name} changes {name}, so it must be a {type(bound[-1]).__name__}")
        return tuple(bound)


class Overload(NamedTuple):
    """One way to configure a layer."""

    configure: Signature
    validate: Signature  # Python's, with the same parameters in the same order
    native_validate: str | None
    order: tuple[int, ...]  # the arguments that the native one takes


class NativeClass:
    """One of ACL's functions, operators or kernels, as its header declares it."""

    def __init__(
        self,
        name: str,
        backend: str,
        role: str,
        takes_manager: bool,
        overloads: tuple[Overload, ...],
        methods: dict[str, tuple[Signature, ...]],
    ) -> None:
        self.name = name
        self.backend = backend  # NE, CPP, CL or GC
        self.role = role  # Layer, Operator or Kernel
        self.takes_manager = takes_manager
        self.overloads = overloads
        self.methods = methods
        self._configures = [one.configure for one in overloads]
        self._validates = [one.validate for one in overloads]
        # Older kernels are configured on tensors, as layers are.
        self.takes_pack = bool(overloads) and overloads[0].configure.parameters[0].kind is INFO

    def match(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], *, to_validate: bool = False
    ) -> tuple[Overload, tuple[Any, ...]]:
        index, arguments = resolve(self._validates if to_validate else self._configures, args, kwargs)
        return self.overloads[index], arguments

    def __repr__(self) -> str:
        return self.name


def resolve(
    signatures: Sequence[Signature], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[int, tuple[Any, ...]]:
    """The first overload that takes the arguments, and those arguments."""
    reasons = []
    for index, signature in enumerate(signatures):
        try:
            return index, signature.bind(args, kwargs)
        except TypeError as reason:
            if len(signatures) == 1:
                raise
            reasons.append(f"\n  ({', '.join(signature.names)}): {reason}")
    raise TypeError(f"no overload of {signatures[0].name} takes these arguments:{''.join(reasons)}")
