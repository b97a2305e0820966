"""Graphs as JSON beside their arrays, in a .npz container. docs/shipping.md describes the format."""

from __future__ import annotations

import collections
import contextlib
import hashlib
import json
import math
import os
import tokenize
import zipfile
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from .._files import replacing
from .._values.data_types import Array
from ..errors import ValidationError
from .arrays import map_nested, pack, unpack
from .constants import Constant, Held
from .graph import Graph, ancestry
from .trace import State, initial_of, values_of
from .types import Type, require
from .value import PRIMITIVES, Origin, Value, coming_from, constant_of

FORMAT, VERSION = "acl_py pipeline", 2
_MANIFEST, _DIGEST = "manifest", "sha256"
_ZIP_HEADER_BYTES = 30  # before each member; they end with the lengths of its name and of its extra field
_MOVE_ATTRIBUTES = {
    "reshape": ("shape",),
    "slice": ("axis", "start", "count", "step"),
    "tile": ("axis", "times"),
    "transpose": ("axes",),
}
File = str | os.PathLike[str] | BinaryIO


def tuples(item: Any) -> Any:
    """JSON's lists as the tuples that they were."""
    return tuple(map(tuples, item)) if isinstance(item, list) else item


def nest_as_json(item: Any) -> Any:
    """Tuples, lists and dicts whose leaves are numbers or text."""
    if isinstance(item, (int, str)):
        return item
    if isinstance(item, dict):
        require(
            all(isinstance(key, (str, int)) for key in item),
            "a dict of results is saved with str or int keys alone",
        )
        return {"dict": [[key, nest_as_json(one)] for key, one in item.items()]}
    if hasattr(item, "_fields"):
        return {"namedtuple": [type(item).__name__, item._fields, [nest_as_json(one) for one in item]]}
    return {type(item).__name__: [nest_as_json(one) for one in item]}


def nest_of_json(item: Any) -> Any:
    if isinstance(item, (int, str)):
        return item
    ((kind, items),) = item.items()
    if kind == "dict":
        return {key: nest_of_json(one) for key, one in items}
    if kind == "namedtuple":
        return collections.namedtuple(items[0], items[1])(*map(nest_of_json, items[2]))
    return {"list": list, "tuple": tuple}[kind](map(nest_of_json, items))


def _digest(manifest: bytes, arrays: list[Array]) -> bytes:
    digest = hashlib.sha256(manifest)
    for array in arrays:
        digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.digest()


class Writer:
    def __init__(self) -> None:
        self._constants: dict[Constant, int] = {}
        self._states: dict[State, int] = {}

    def array(self, constant: Constant) -> int:
        return self._constants.setdefault(constant, len(self._constants))

    def state(self, state: State) -> int:
        return self._states.setdefault(state, len(self._states))

    def graph(self, graph: Graph) -> dict[str, Any]:
        edges = [
            *graph.inputs.values(),
            *graph.results,
            *graph.names.values(),
            *(state for state, _ in graph.updates),
        ]
        numbers: dict[Value | None, int | None] = {value: at for at, value in enumerate(ancestry(edges))}
        return {
            "values": [self._value(value, numbers) for value in numbers if value is not None],
            "inputs": {name: numbers[value] for name, value in graph.inputs.items()},
            "outputs": nest_as_json(map_nested(numbers.get, graph.outputs)),
            "updates": [[numbers[state], numbers[value]] for state, value in graph.updates],
            "names": {name: numbers[value] for name, value in graph.names.items()},
        }

    def _value(self, value: Value, numbers: dict[Value | None, int | None]) -> list[Any]:
        attributes = value.attributes
        if value.op == "constant":
            attributes = {"array": self.array(attributes["held"].constant), "moves": attributes["held"].moves}
        elif value.op == "state":
            attributes = {"state": self.state(attributes["state"])}
        return [value.op, [numbers.get(one) for one in value.inputs], attributes, value.type, value.origin]

    def write(self, file: File, contents: dict[str, Any]) -> None:
        states = [
            [
                state.type,
                self.array(Constant(initial_of(state))),
                self.array(Constant(unpack(present)[0])),
            ]
            for state, present in zip(self._states, values_of(self._states), strict=True)
        ]
        arrays = [constant.array for constant in self._constants]
        forms = [[array.shape, array.dtype.name] for array in arrays]
        whole = {"format": FORMAT, "version": VERSION, **contents, "states": states, "arrays": forms}
        manifest = json.dumps(whole, separators=(",", ":"), default=np.generic.item).encode()
        members: dict[str, Any] = {
            _MANIFEST: np.frombuffer(manifest, np.uint8),
            _DIGEST: np.frombuffer(_digest(manifest, arrays), np.uint8),
        }
        members.update({f"array_{at}": array for at, array in enumerate(arrays)})
        with (
            replacing(file)
            if isinstance(file, (str, os.PathLike))
            else contextlib.nullcontext(file) as opened
        ):
            np.savez(opened, **members)


class Reader:
    """Raises a ValidationError, or for nonsense under a right checksum any of MALFORMED."""

    def __init__(self, opened: BinaryIO) -> None:
        self._opened: Any = opened
        self._left = opened.seek(0, os.SEEK_END)  # the bytes that the arrays may still take
        opened.seek(0)
        require(
            opened.read(2) == b"PK", "it is not a pipeline file; for an ONNX model, use Pipeline.from_onnx"
        )
        with zipfile.ZipFile(opened) as self._archive:
            require(
                f"{_MANIFEST}.npy" in self._archive.namelist(), "it is an archive, but not a pipeline file"
            )
            manifest = self._member(_MANIFEST).tobytes()
            self.contents: dict[str, Any] = json.loads(manifest)
            require(self.contents["format"] == FORMAT, "it is an archive, but not a pipeline file")
            version = self.contents["version"]
            require(
                version <= VERSION,
                f"its format is version {version}, and this acl_py reads up to {VERSION}; upgrade acl_py",
            )
            arrays = [self._member(f"array_{at}") for at in range(len(self.contents["arrays"]))]
            is_whole = self._member(_DIGEST).tobytes() == _digest(manifest, arrays)
            forms = [[list(array.shape), array.dtype.name] for array in arrays]
            require(
                is_whole and forms == self.contents["arrays"],
                "it has been altered since it was saved: its checksum does not match",
            )
        self.constants = [Constant(array) for array in arrays]
        self.states = [self._state(*one) for one in self.contents["states"]]

    def _member(self, name: str) -> Array:
        """Its header is held to the file's size before any memory is taken.

        It is read in place, as zipfile would add a CRC that costs twice what the digest does.
        """
        opened = self._opened
        opened.seek(self._archive.getinfo(f"{name}.npy").header_offset + _ZIP_HEADER_BYTES - 4)
        name_and_extra = sum(int.from_bytes(opened.read(2), "little") for _ in range(2))
        opened.seek(name_and_extra, os.SEEK_CUR)
        require(np.lib.format.read_magic(opened) == (1, 0), f"its {name} is damaged")
        shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(opened)
        self._left -= math.prod(shape) * dtype.itemsize
        require(
            self._left >= 0 and dtype.kind in "biufc" and dtype.isnative and min(shape, default=0) >= 0,
            f"it is damaged: its {name} claims to be {dtype} {shape}",
        )
        values = np.empty(math.prod(shape), dtype)
        require(opened.readinto(values.view(np.uint8)) == values.nbytes, f"its {name} is cut short")
        return values.reshape(shape, order="F" if is_fortran else "C")

    def _state(self, kind: Any, initial: int, present: int) -> State:
        state = State(pack(self.constants[initial].array, Type(*tuples(kind))))
        state.value = pack(self.constants[present].array, state.type)
        return state

    def graph(self, entry: dict[str, Any]) -> Graph:
        values: list[Value] = []
        for op, inputs, attributes, kind, origin in entry["values"]:
            with coming_from(Origin(*map(str, origin))):
                given = {name: tuples(one) for name, one in attributes.items()}
                values.append(
                    self._value(
                        op, [None if at is None else values[at] for at in inputs], given, Type(*tuples(kind))
                    )
                )
        return Graph(
            {name: values[at] for name, at in entry["inputs"].items()},
            map_nested(values.__getitem__, nest_of_json(entry["outputs"])),
            tuple((values[state], values[new]) for state, new in entry["updates"]),
            {name: values[at] for name, at in entry["names"].items()},
        )

    def _value(self, op: str, inputs: list[Value | None], attributes: dict[str, Any], kind: Type) -> Value:
        """Each goes through its shape rule again."""
        if op == "input":
            return Value(op, (), attributes, kind.within_limits())
        if op == "state":
            state = self.states[attributes["state"]]
            return Value(op, (), {"state": state}, state.type)
        if op == "constant":
            constant = self.constants[attributes["array"]]
            value = constant_of(Held(constant), Type(constant.array.shape, constant.array.dtype.name))
            for name, *arguments in attributes["moves"]:
                value = PRIMITIVES[name](value, **dict(zip(_MOVE_ATTRIBUTES[name], arguments, strict=True)))
            value = constant_of(
                value.attributes["held"], kind._replace(shape=value.shape, dtype=value.type.dtype)
            )
        else:
            value = PRIMITIVES[op](*inputs, **attributes)
        require(value.type == kind, f"it is damaged: its {op} gives {value.type}, not {kind}")
        return value


MALFORMED = (
    zipfile.BadZipFile,
    tokenize.TokenError,
    SyntaxError,
    EOFError,
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    ArithmeticError,
    RuntimeError,
)


@contextlib.contextmanager
def reading(file: File) -> Iterator[Reader]:
    name = os.fspath(file) if isinstance(file, (str, os.PathLike)) else "the pipeline"
    with open(file, "rb") if isinstance(file, (str, os.PathLike)) else contextlib.nullcontext(file) as opened:
        try:
            yield Reader(opened)
        except (*MALFORMED, OSError) as error:
            reason = error if isinstance(error, ValidationError) else f"it is cut short or damaged ({error})"
            raise ValidationError(f"cannot load {name}: {reason}") from None
