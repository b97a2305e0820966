"""The base of the generated option structs, such as PadStrideInfo.

An option holds no native object. It is the list of C++ calls that makes one, and the shim replays them when
the value is needed. So options are cheap, can be pickled, and outlive a worker.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar, overload

from .._transport import wire
from ..errors import ValidationError
from .info import TensorInfo
from .kinds import STRUCTS, WRITTEN, Kind, Struct, TensorOf
from .scalars import PixelValue
from .signature import Signature, resolve

_Self = TypeVar("_Self", bound="Option")
_T = TypeVar("_T")


class _Step(NamedTuple):
    code: bytes  # follows the arguments
    names: tuple[str, ...] = ()
    arguments: tuple[Any, ...] = ()


class Option:
    __slots__ = ("_code", "_owner", "_steps")
    _shown: ClassVar[tuple[str, ...]]  # the fields or getters that make up the value

    def __init_subclass__(cls) -> None:
        STRUCTS.setdefault(cls.__name__, cls)

    def _start(self, steps: tuple[_Step, ...]) -> None:
        self._steps = steps
        self._code = b""
        self._owner: tuple[Option, Field[Any]] | None = None  # where a change has to be written back

    @classmethod
    def _with(cls: type[_Self], steps: tuple[_Step, ...]) -> _Self:
        option = cls.__new__(cls)
        option._start(steps)
        return option

    @classmethod
    def _result_of(cls: type[_Self], code: bytes) -> _Self:
        return cls._with((_Step(code),))

    def _construct(self, signatures: Sequence[Signature], /, *args: Any, **kwargs: Any) -> None:
        index, arguments = resolve(signatures, args, kwargs)
        self._start((_Step(wire.call(signatures[index].key), signatures[index].names, arguments),))

    def _call(self, signatures: Sequence[Signature], /, *args: Any, **kwargs: Any) -> Any:
        is_getter = not (args or kwargs or signatures[0].parameters)  # rules call these all the time
        index, arguments = (0, ()) if is_getter else resolve(signatures, args, kwargs)
        signature = signatures[index]
        if not signature.mutates:
            return self._read(signature.key, signature.name.rpartition(".")[2], signature.result, arguments)
        overwrites = len(arguments) == 1 and ".set_" in signature.name
        self._change(_Step(wire.apply(signature.key), signature.names, arguments), overwrites)
        return self

    def _read(self, key: str, name: str, kind: Kind, arguments: tuple[Any, ...] = ()) -> Any:
        if isinstance(kind, TensorOf):
            return dict(self._arguments()).get(name)
        if kind is WRITTEN["PixelValue"]:
            return dict(self._arguments()).get(name, PixelValue())
        try:
            call = wire.invoke(key, *arguments) if arguments else wire.call(key)
            return kind.evaluate((self._code or self._encode(None)) + call)
        except ValidationError as error:
            raise ValidationError(f"{type(self).__name__}.{name}: {error}") from None

    def _change(self, step: _Step, overwrites: bool) -> None:
        self._steps = (*(old for old in self._steps if not (overwrites and old.code == step.code)), step)
        self._code = b""
        if self._owner is not None:
            self._owner[1].__set__(self._owner[0], self)

    def _arguments(self) -> Iterator[tuple[str, Any]]:
        for step in self._steps:
            yield from zip(step.names, step.arguments, strict=True)

    def _map(self: _Self, convert: Callable[[Any, str], Any]) -> _Self:
        """A copy in which each argument has been through `convert(value, name)`."""
        return self._with(
            tuple(
                step._replace(arguments=tuple(map(convert, step.arguments, step.names)))
                for step in self._steps
            )
        )

    def _encode(self, scope: wire.Scope | None) -> bytes:
        if scope is None and self._code:
            return self._code
        code = b"".join([wire.encode(step.arguments, scope) + step.code for step in self._steps])
        if scope is None:
            self._code = code
        return code

    def _state(self) -> dict[str, Any]:
        state = {}
        for name in self._shown:
            with contextlib.suppress(ValidationError):  # PadStrideInfo.pad() has no answer for uneven padding
                value = getattr(self, name)
                state[name] = value() if callable(value) else value
        return state

    def __copy__(self: _Self) -> _Self:
        twin = self._with(self._steps)
        twin._code = self._code
        return twin

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self._state() == other._state()

    def __repr__(self) -> str:
        state = ", ".join(f"{name}={value!r}" for name, value in self._state().items())
        return f"{type(self).__name__}({state})"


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
        if not isinstance(self._kind, Struct):
            value = option._read(self._key, self._name, self._kind)
            return _FieldItems(value) if isinstance(value, list) else value
        last = option._steps[-1]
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
        option._change(_Step(self._setter, (self._name,), (accepted,)), overwrites=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (STRUCTS[self._key.partition("::")[0]], self._name)


def call_function(signatures: Sequence[Signature], /, *args: Any, **kwargs: Any) -> Any:
    """Calls a free function or a static helper."""
    index, arguments = resolve(signatures, args, kwargs)
    signature = signatures[index]
    try:
        for parameter, value in zip(signature.parameters, arguments, strict=True):
            if isinstance(value, TensorInfo) and not value.total_size() and not parameter.writes:
                raise ValidationError(f"{parameter.name} has no shape or no type; init it first")
        return signature.result.evaluate(wire.invoke(signature.key, *arguments))
    except ValidationError as error:
        raise ValidationError(f"{signature.name}: {error}") from None
