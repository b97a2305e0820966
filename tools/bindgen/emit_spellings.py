"""How each entry of the shim's tables is written in plain C++, for export_cpp."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from tools.bindgen import overrides
from tools.bindgen.defaults import default_key, python_literal
from tools.bindgen.model import Api, Function, Type

# The key; C++ with @0, @1, ... for the arguments; its header; and the arguments' types.
_Entry = tuple[str, tuple[str, str, list[Any]]]
_SELF = Type("option", "")


def _type(kind: Type) -> list[Any]:
    items = [_type(item) for item in kind.items]
    return [kind.kind, kind.cpp, kind.name, kind.indirection, kind.is_mutable, items]


def _entries(function: Function, call: str, header: str, is_method: bool = False) -> Iterator[_Entry]:
    types, passed = [_SELF] * is_method, []
    for parameter in function.parameters:
        if parameter.passing == "result":
            return
        passed.append(str(parameter.default) if parameter.passing == "fixed" else f"@{len(types)}")
        types += [parameter.type] * (parameter.passing == "argument")
        if (
            parameter.default is not None
            and parameter.passing == "argument"
            and not python_literal(parameter)
        ):
            kind, default = parameter.type.cpp, parameter.default
            yield default_key(parameter), (f"{kind}{default}" if default[0] == "{" else default, "", [])
    yield function.key, (call.replace("{}", ", ".join(passed), 1), header, [_type(one) for one in types])


def _all_entries(api: Api) -> Iterator[_Entry]:
    for option in api.options.values():
        form = f"{option.cpp}{{{{}}}}" if option.aggregate else f"{option.cpp}({{}})"
        for one in option.constructors:
            yield from _entries(one, overrides.SINGLETONS.get(option.name, form), option.header)
        for one in option.methods:
            yield from _entries(one, f"@0.{one.name}({{}})", option.header, True)
        for field in option.fields:
            key = f"{option.name}::{field.name}"
            yield key, (f"@0.{field.name}", "", [_type(_SELF)])
            yield f"{key}=", (f"@0.{field.name} = @1", "", [_type(_SELF), _type(field.type)])
    for namespace, functions in api.functions.items():
        for one in functions:
            yield from _entries(one, f"{namespace}::{one.name}({{}})", one.header)
    for layer in api.layers:
        if layer.backend in ("NE", "CPP"):
            yield layer.name, (layer.cpp, layer.header, [])
            for overload in layer.overloads:
                yield from _entries(overload.configure, "configure({})", layer.header)
                if overload.validate:
                    yield from _entries(overload.validate, f"{layer.cpp}::validate({{}})", layer.header)


def emit_spellings(api: Api) -> str:
    return json.dumps(dict(_all_entries(api)), separators=(",", ":"))
