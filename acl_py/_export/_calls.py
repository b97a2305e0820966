"""A step's arguments as C++. They are read back from the very code that the shim would get."""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .. import _generated
from .._engine.operand import operands_in
from .._engine.plan import Step
from .._generated import enums
from .._transport import wire
from ..errors import UnavailableError
from ._text import LONGEST_LIST, Table, joined, quantization_text, real

SUPPORT = Path(_generated.__file__).parent / "exported"


class Type(NamedTuple):
    kind: str
    cpp: str
    name: str = ""
    indirection: str = ""
    is_mutable: bool = False
    items: Sequence[Any] = ()


class Slot(NamedTuple):
    number: int


class Invocation(NamedTuple):
    key: str
    arguments: list[Any]
    changes_first: bool


_DOUBLE, _ANY = Type("float", "double"), Type("written", "")
_TENSOR = Type("tensor", "ITensor")
_DTYPES = {"float": "f4", "int": "i4", "int32_t": "i4", "unsigned int": "u4", "uint32_t": "u4"}
_SELECTING = ("SortUp", "SortDown", "NonZero", "Survivors")
_WRITTEN = {
    "IndexCopy": ("IndexCopy", "index_copy.h", []),
    "IndexCopy::configure": ("configure(@0, @1, @2)", "", [_TENSOR] * 3),
    "StateIndexCopy": ("StateIndexCopy", "index_copy.h", []),
    "StateIndexCopy::configure": ("configure(@0, @1, @2, @3, @4, @5)", "", [_TENSOR] * 6),
    **{name: (name, "selecting.h", []) for name in _SELECTING},
    **{f"{name}::configure": ("configure(@0, @1)", "", [_TENSOR] * 2) for name in _SELECTING},
    "Tick": ("Tick", "index_copy.h", []),
    "Tick::configure": ("configure(@0)", "", [_TENSOR]),
    "OverflowCheck": ("OverflowCheck", "overflow_count.h", []),
    "OverflowCheck::configure": ("configure(@0)", "", [_TENSOR]),
    "OverflowCount": ("OverflowCount", "overflow_count.h", []),
    "OverflowCount::configure": ("configure(@0)", "", [_TENSOR]),
    "pixel": (
        "PixelValue(@0, @1, @2)",
        "arm_compute/core/PixelValue.h",
        [_DOUBLE, Type("enum", "DataType", "DataType"), _ANY],
    ),
    "quantization": ("", "", [_ANY, _ANY]),
    "uniform_quantization": (
        "UniformQuantizationInfo(@0, @1)",
        "",
        [Type("float", "float"), Type("int", "int")],
    ),
}


@functools.cache
def _spellings() -> dict[str, Any]:
    text = (SUPPORT / "spellings.json").read_text(encoding="utf-8")
    return {**json.loads(text), **_WRITTEN}


def _spelling(key: str) -> tuple[str, str, list[Type]]:
    if key not in _spellings():
        raise UnavailableError(f"export_cpp cannot write an argument that comes from {key.partition('#')[0]}")
    form, header, types = _spellings()[key]
    return form, header, [Type(*one) for one in types]


def _parsed(code: bytes) -> Any:
    stack: list[Any] = []
    for tag, operand in wire.items(code):
        if tag in "lca":
            first = len(stack) - (operand if tag == "l" else len(_spelling(operand)[2]))
            stack[first:] = [stack[first:] if tag == "l" else Invocation(operand, stack[first:], tag == "a")]
        else:
            stack.append(Slot(operand) if tag == "p" else operand)
    return stack[0]


class Arguments:
    """`pointers` is the C++ for a pointer to each of the step's tensors.

    What has to come first gathers in `before`.
    """

    def __init__(
        self, step: Step, pointers: Sequence[str], headers: set[str], table: Table | None = None
    ) -> None:
        self._table = table
        self.before: list[str] = []
        self._step, self._pointers, self._headers = step, pointers, headers
        self._locals = 0
        self._lstm_tensor = "ITensor"

    def _texts(self, key: str, arguments: Sequence[Any]) -> list[str]:
        step = self._step
        scope = wire.Scope(
            {use.operand: slot for slot, use in enumerate(step.uses)}, step.uses[0].operand.spec
        )
        types = _spelling(key)[2]
        given = [
            self._text(_parsed(wire.encode([one], scope)), kind)
            for one, kind in zip(arguments, types, strict=False)
        ]
        for at, kind in enumerate(types[: len(given)]):
            if kind.name == "GEMMLowpOutputStageInfo":  # a kernel keeps a pointer to it
                given[at] = self._local("static const auto {}", given[at])
        return given

    def _write(self, key: str, arguments: Sequence[Any]) -> str:
        (form, _, types), given = _spelling(key), self._texts(key, arguments)
        if len(given) < len(types):
            form = form.partition(f", @{len(given)}")[0] + ")"
        return _filled(form, given)

    def configure(self) -> str:
        """Without the last arguments that have their defaults, unless that could pick another overload."""
        signature, arguments = self._step.overload.configure, list(self._step.arguments)
        while len(self._step.native.overloads) == 1 and _is_default(
            signature.parameters[len(arguments) - 1], arguments[-1]
        ):
            arguments.pop()
        return self._write(signature.key, arguments)

    def validate(self) -> str | None:
        overload = self._step.overload
        if overload.native_validate is None:
            return None
        self._lstm_tensor = "ITensorInfo"
        try:
            return self._write(overload.native_validate, [self._step.arguments[at] for at in overload.order])
        finally:
            self._lstm_tensor = "ITensor"

    def has_opt_impl(self) -> str:
        """It takes validate's four tensors, and some of its options."""
        step, overload = self._step, self._step.overload
        assert overload.native_validate is not None
        texts = self._texts(overload.native_validate, [step.arguments[at] for at in overload.order])
        by_name = {overload.configure.names[at]: text for at, text in zip(overload.order, texts, strict=True)}
        options = [by_name[name] for name in step.native.methods["has_opt_impl"][0].names[4:]]
        found = self._local("auto {}", "WeightFormat::ANY")
        return f"{class_of(step, self._headers)}::has_opt_impl({joined([found, *texts[:4], *options])})"

    def _local(self, declaration: str, text: str) -> str:
        self._locals += 1
        self.before.append(f"{declaration.format(f'argument_{self._locals}')} = {text};")
        return f"argument_{self._locals}"

    def _text(self, node: Any, kind: Type) -> str:
        if node is None:
            return "nullptr"
        if isinstance(node, Slot):
            return self._tensor(self._pointers[node.number], kind)
        if isinstance(node, list):
            text = self._list(node, kind)
        elif isinstance(node, Invocation):
            text = self._call(node)
        else:
            return _plain(node, kind)
        return self._local("auto {}", text) if kind.is_mutable else text

    def _tensor(self, pointer: str, kind: Type) -> str:
        member = f"{pointer[1:]}." if pointer[0] == "&" else f"{pointer}->"
        if kind.kind == "info" or (kind.name == "AnyTensor" and self._lstm_tensor == "ITensorInfo"):
            return f"{'*' * (kind.indirection != '*')}{member}info()"
        if "Tensor" in kind.cpp:
            return pointer
        self.before.append(f"{member}allocator()->allocate(); // ACL keeps a plain pointer to it")
        return f"reinterpret_cast<{kind.cpp} *>({member}buffer())"

    def _list(self, items: list[Any], kind: Type) -> str:
        if kind.kind == "written":
            return f"{kind.cpp}({joined(f'{size}' + 'U' * (kind.cpp != 'Coordinates') for size in items)})"
        vector = re.fullmatch(r"std::vector<(.+)>", kind.cpp)
        if self._table and vector and vector[1] in _DTYPES and len(items) > LONGEST_LIST:
            return self._table(np.array(items, _DTYPES[vector[1]]))
        kinds = [Type(*one) for one in kind.items] * (len(items) if kind.kind == "sequence" else 1)
        texts = zip(map(self._text, items, kinds), kinds, strict=True)
        inner = joined(text.removeprefix(one.cpp) if one.kind == "pair" else text for text, one in texts)
        if kind.indirection == "*":
            return self._local(f"static const {kind.cpp} {{}}[]", f"{{{inner}}}")
        return f"{_short(kind.cpp)}{{{inner}}}"

    def _call(self, call: Invocation) -> str:
        if call.key == "quantization":
            return quantization_text(call.arguments[0], call.arguments[1], self._table)
        form, header, types = _spelling(call.key)
        self._headers.add(header)
        given = list(map(self._text, call.arguments, types))
        if not call.changes_first:
            return _filled(form.replace("LSTMParams<ITensor>", f"LSTMParams<{self._lstm_tensor}>"), given)
        if not re.fullmatch(r"argument_\d+", given[0]):
            given[0] = self._local("auto {}", given[0])
        self.before.append(f"{_filled(form, given)};")
        return given[0]


def _is_default(parameter: Any, value: Any) -> bool:
    return (value is None or not operands_in(value)) and bool(parameter.is_default(value))


def _short(cpp: str) -> str:
    return cpp.replace("arm_compute::", "")


def _filled(form: str, given: Sequence[str]) -> str:
    return re.sub(r"@(\d+)", lambda found: given[int(found[1])], _short(form))


def _plain(value: Any, kind: Type) -> str:
    if kind.kind == "enum":
        return f"{_short(kind.cpp)}::{getattr(enums, kind.name)(value).name.removesuffix('_')}"
    if kind.kind == "bool":
        return "true" if value else "false"
    if kind.kind == "float":
        return real(value, kind.cpp == "double")
    return json.dumps(value) + "U" * kind.cpp.startswith("unsigned")


def class_of(step: Step, headers: set[str]) -> str:
    native = step.native
    if native.backend not in ("NE", "CPP"):
        raise UnavailableError(f"export_cpp writes C++ for the CPU alone, and {native.name} runs on a GPU")
    cpp, header, _ = _spelling(native.name)
    if not header:
        raise UnavailableError(f"export_cpp uses ACL's public headers alone, and they lack {native.name}")
    headers.add(header)
    return _short(cpp)
