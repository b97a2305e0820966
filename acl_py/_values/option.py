"""The base of the generated option structs, such as PadStrideInfo.

An option holds no native object. It is a recipe: the C++ calls that make one, which the shim replays when the
value is needed. So options are cheap, can be pickled, and outlive a worker.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar, overload

from .._generated import build_config
from .._transport import wire
from ..errors import UnavailableError, ValidationError
from .info import TensorInfo
from .kinds import WRITTEN, Kind, Struct, TensorLike, TensorOf
from .public import STRUCTS
from .scalars import PixelValue
from .signature import Parameter, Signature, resolve

_Self = TypeVar("_Self", bound="Option")
_T = TypeVar("_T")


class Instruction(NamedTuple):
    """One line of a recipe."""

    action: str  # construct, call, assign, read (from the first argument), or evaluate (the code alone)
    member: str
    code: bytes  # follows the arguments
    parameters: tuple[Parameter, ...] = ()
    arguments: tuple[Any, ...] = ()

    def given(self) -> dict[str, Any]:
        """The arguments by name, less the defaults, which another release may lack."""
        pairs = zip(self.parameters, self.arguments, strict=True)
        return {parameter.name: value for parameter, value in pairs if not parameter.is_default(value)}


_TENSORS = (TensorLike, TensorInfo)
_PLAIN = (int, float, Enum)
_SOURCE = Parameter("self", Kind(lambda value, what: value))


def _is_plain(value: Any) -> bool:
    """Whether it cannot change, and is encoded alike for every layer."""
    return all(map(_is_plain, value)) if type(value) is tuple else isinstance(value, _PLAIN)


class Option:
    __slots__ = ("_known", "_owner", "_recipe")
    _shown: ClassVar[tuple[str, ...]]  # the fields or getters that make up the value

    def __init_subclass__(cls) -> None:
        STRUCTS.setdefault(cls.__name__, cls)

    def _start(self, recipe: tuple[Instruction, ...]) -> None:
        self._recipe = recipe
        self._known: dict[object, Any] = {}  # what follows from the recipe; copies share it
        self._owner: tuple[Option, Field[Any]] | None = None  # where a change has to be written back

    @classmethod
    def _with(cls: type[_Self], recipe: tuple[Instruction, ...]) -> _Self:
        option = cls.__new__(cls)
        option._start(recipe)
        return option

    @classmethod
    def __from_wire__(cls: type[_Self], code: bytes) -> _Self:
        return cls._with((Instruction("evaluate", "", code),))

    def _construct(self, signatures: Sequence[Signature], /, *args: Any, **kwargs: Any) -> None:
        index, arguments = resolve(signatures, args, kwargs)
        chosen = signatures[index]
        self._start((Instruction("construct", "", wire.call(chosen.key), chosen.parameters, arguments),))

    def _call(self, signatures: Sequence[Signature], /, *args: Any, **kwargs: Any) -> Any:
        chosen, arguments = signatures[0], args
        if args or kwargs or chosen.parameters:
            index, arguments = resolve(signatures, args, kwargs)
            chosen = signatures[index]
        elif chosen.key in self._known:  # rules ask all the time
            return self._known[chosen.key]
        name = chosen.name.rpartition(".")[2]
        if not chosen.mutates:
            return self._read(chosen.key, name, chosen.result, chosen.parameters, arguments)
        overwrites = len(arguments) == 1 and name.startswith("set_")
        self._change(
            Instruction("call", name, wire.apply(chosen.key), chosen.parameters, arguments), overwrites
        )
        return self

    def _read(
        self, key: str, name: str, kind: Kind, parameters: tuple[Parameter, ...] = (), arguments: Any = ()
    ) -> Any:
        if isinstance(kind, Struct):
            read = Instruction(
                "read", name, wire.call(key), (_SOURCE, *parameters), (self.__copy__(), *arguments)
            )
            return STRUCTS[kind.name]._with((read,))
        if isinstance(kind, TensorOf):
            return arguments_of(self).get(name)
        if kind is WRITTEN["PixelValue"]:
            return arguments_of(self).get(name, PixelValue())
        try:
            call = wire.invoke(key, *arguments) if arguments else wire.call(key)
            value = kind.evaluate(self.__wire__(None) + call)
        except ValidationError as error:
            raise ValidationError(f"{type(self).__name__}.{name}: {error}") from None
        if not arguments and _is_plain(value):
            self._known[key] = value
        return value

    def _change(self, new: Instruction, overwrites: bool) -> None:
        self._recipe = (*(old for old in self._recipe if not (overwrites and old.code == new.code)), new)
        self._known = {}
        if self._owner is not None:
            self._owner[1].__set__(self._owner[0], self)

    def __wire__(self, scope: wire.Scope | None) -> bytes:
        known, key = self._known, scope is None
        code: bytes | None = known.get(key)
        if code is None:
            code = b"".join([wire.encode(line.arguments, scope) + line.code for line in self._recipe])
            if all(_is_plain(line.arguments) for line in self._recipe):
                known[True] = known[False] = code
            elif scope is None:
                known[True] = code
        return code

    def _state(self) -> dict[str, Any]:
        state = {}
        for name in self._shown:
            with contextlib.suppress(ValidationError):  # PadStrideInfo.pad() has no answer for uneven padding
                value = getattr(self, name)
                state[name] = value() if callable(value) else value
        return state

    def __copy__(self: _Self) -> _Self:
        twin = self.__new__(type(self))
        twin._recipe, twin._known, twin._owner = self._recipe, self._known, None
        return twin

    def __getstate__(self) -> list[tuple[str, str, dict[str, Any]]]:
        """The recipe in public names, which any release of ACL can follow."""
        return [
            (line.action, line.member, {"code": line.code} if line.action == "evaluate" else line.given())
            for line in self._recipe
        ]

    def __setstate__(self, state: Any) -> None:
        for action, member, given in state if isinstance(state, list) else self._migrated(state[1]["_steps"]):
            try:
                self._follow(action, member, dict(given))
            except (AttributeError, TypeError) as error:
                raise UnavailableError(
                    f"this {type(self).__name__} was pickled with something that ACL "
                    f"{build_config.VERSION} lacks: {error}"
                ) from None

    def _follow(self, action: str, member: str, given: dict[str, Any]) -> None:
        if action == "construct":
            type(self).__init__(self, **given)
        elif action == "evaluate":
            self._start((Instruction(action, "", given["code"]),))
        elif action == "assign":
            setattr(self, member, given[member])
        elif action == "call":
            getattr(self, member)(**given)
        else:
            found = getattr(given.pop("self"), "__getitem__" if member == "operator[]" else member)
            self._start((found(**given) if callable(found) else found)._recipe)

    def _migrated(self, steps: Sequence[Any]) -> Iterator[tuple[str, str, dict[str, Any]]]:
        """0.1.0 stored (code, names, arguments), with every default, and the member's name in the code."""
        for code, names, arguments in steps:
            given = dict(zip(names, arguments, strict=True))
            found = re.fullmatch(rb"([ac]).{8}(\w+)::(\w+)(=?)(#\d+)?", code, re.S)
            if found is None:
                yield "evaluate", "", {"code": code}
            elif found[1] == b"a":
                yield "assign" if found[4] else "call", found[3].decode(), given
            else:  # ACL's later releases add flags, which are off by default
                known = type(self).__init__.__code__.co_varnames
                kept = {name: value for name, value in given.items() if value is not False or name in known}
                yield "construct", "", given if "kwargs" in known else kept

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self._state() == other._state()

    def __repr__(self) -> str:
        state = ", ".join(f"{name}={value!r}" for name, value in self._state().items())
        return f"{type(self).__name__}({state})"


def recipe_of(option: Option) -> tuple[Instruction, ...]:
    return option._recipe


def arguments_of(option: Option) -> dict[str, Any]:
    """All that the option was given, by the parameters' names."""
    return {
        parameter.name: value
        for line in option._recipe
        for parameter, value in zip(line.parameters, line.arguments, strict=True)
    }


def assign_fields(target: _Self, source: _Self) -> None:
    old = target._state()
    for name, value in source._state().items():
        if value != old[name]:
            setattr(target, name, value)


def map_arguments(option: _Self, convert: Callable[[Any, str], Any]) -> _Self:
    """A copy in which each argument has been through `convert(value, name)`."""
    return option._with(
        tuple(
            line._replace(
                arguments=tuple(map(convert, line.arguments, [one.name for one in line.parameters]))
            )
            for line in option._recipe
        )
    )


def map_tensors(value: Any, name: str, convert: Callable[[Any, str], Any]) -> Any:
    """`value` with each tensor or info in it replaced by `convert(tensor, its name)`."""
    if isinstance(value, _TENSORS):
        return convert(value, name)
    if isinstance(value, tuple):
        return tuple([map_tensors(item, f"{name}[{index}]", convert) for index, item in enumerate(value)])
    if type(value).__name__ == "LSTMParams":
        return map_arguments(value, lambda item, inner: map_tensors(item, inner, convert))
    return value


def map_bound(
    signature: Signature, arguments: Sequence[Any], convert: Callable[[Any, str], Any]
) -> tuple[Any, ...]:
    """map_tensors over the arguments of a signature."""
    mapped, names = list(arguments), signature.names
    for index in signature.tensors:
        value = mapped[index]
        is_tensor = isinstance(value, _TENSORS)
        mapped[index] = (
            convert(value, names[index]) if is_tensor else map_tensors(value, names[index], convert)
        )
    return tuple(mapped)


class _FieldItems(list[Any]):
    """A vector field's value. A change in place would be lost, so it is refused."""

    def _refuse(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError("this list is a copy of the field; assign a whole list to the field instead")

    append = extend = insert = pop = remove = clear = sort = reverse = __setitem__ = __delitem__ = _refuse


class Field(Generic[_T]):
    """A public data member."""

    def __init__(self, kind: Kind, doc: str) -> None:
        self._kind = kind
        self.__doc__ = doc

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name
        self._key = f"{owner.__name__}::{name}"
        self._setter = wire.apply(f"{self._key}=")

    @overload
    def __get__(self, option: None, owner: type | None = None) -> Field[_T]: ...
    @overload
    def __get__(self, option: Option, owner: type | None = None) -> _T: ...
    def __get__(self, option: Option | None, owner: type | None = None) -> Any:
        if option is None:
            return self
        if self._key in option._known:
            return option._known[self._key]
        if not isinstance(self._kind, Struct):
            value = option._read(self._key, self._name, self._kind)
            return _FieldItems(value) if isinstance(value, list) else value
        last = option._recipe[-1]
        # Reading back what was just written keeps `info.size.width = n` in a loop from nesting ever deeper.
        inner = (
            last.arguments[0].__copy__()
            if last.code == self._setter
            else option._read(self._key, self._name, self._kind)
        )
        inner._owner = (option, self)
        return inner

    def __set__(self, option: Option, value: _T) -> None:
        accepted = self._kind.accept(value, self._key.replace("::", "."))
        option._change(
            Instruction(
                "assign", self._name, self._setter, (Parameter(self._name, self._kind),), (accepted,)
            ),
            overwrites=True,
        )


def call_function(signatures: Sequence[Signature], /, *args: Any, **kwargs: Any) -> Any:
    """Calls a static helper of a class."""
    index, arguments = resolve(signatures, args, kwargs)
    return evaluate_call(signatures[index], arguments)


def evaluate_call(signature: Signature, arguments: tuple[Any, ...]) -> Any:
    try:
        for parameter, value in zip(signature.parameters, arguments, strict=True):
            if isinstance(value, TensorInfo) and not value.total_size() and not parameter.writes:
                raise ValidationError(f"{parameter.name} has no shape or no type; init it first")
        return signature.result.evaluate(wire.invoke(signature.key, *arguments))
    except ValidationError as error:
        raise ValidationError(f"{signature.name}: {error}") from None
