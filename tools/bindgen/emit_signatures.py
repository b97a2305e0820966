"""Prints one function in Python: its annotations, its docstring, and the Signature that the call
path checks.
"""

from __future__ import annotations

import textwrap
from collections.abc import Sequence

from tools.bindgen.defaults import default_key, python_literal
from tools.bindgen.model import Function, Parameter, Type

_PLAIN = {"void": "None", "bool": "bool", "int": "int", "float": "float", "str": "str"}
_DIMENSIONS = ("TensorShape", "Coordinates", "Strides")


def annotation(kind: Type, *, accepted: bool) -> str:
    """An argument is `accepted` in more forms than a result comes in."""
    items = [annotation(item, accepted=accepted) for item in kind.items]
    if kind.kind == "sequence":
        return f"Sequence[{items[0]}]" if accepted else f"list[{items[0]}]"
    if kind.kind == "pair":
        return f"tuple[{', '.join(items)}]"
    if accepted and kind.name in _DIMENSIONS:
        return f"{kind.name} | Sequence[int]"
    if accepted and kind.name == "PixelValue":
        return "PixelValue | float"
    return _PLAIN.get(kind.kind, kind.name)


def converter(kind: Type) -> str:
    """The expression for the type's Kind in acl_py/_values/kinds.py."""
    items = ", ".join(map(converter, kind.items))
    return {
        "int": f"kinds.Integer{kind.bounds}",
        "enum": f"kinds.Member({kind.name})",
        "option": f'kinds.Struct("{kind.name}")',
        "written": f'kinds.WRITTEN["{kind.name}"]',
        "tensor": f'kinds.TensorOf("{kind.name}")',
        "sequence": f"kinds.Items({items}, {kind.length})",
        "pair": f"kinds.Row({items})",
    }.get(kind.kind, f"kinds.{kind.kind.upper()}")


def _default(parameter: Parameter) -> str:
    return python_literal(parameter) or f"native_default({default_key(parameter)!r})"


def signature(function: Function) -> str:
    parameters = "".join(
        f'\n    Parameter("{one.name}", {converter(one.type)}'
        + (f", {_default(one)}" if one.default is not None else "")
        + (", optional=True" if one.optional else "")
        + (", writes=True" if one.writes else "")
        + (", updated=True" if one.updated else "")
        + "),"
        for one in function.arguments
    )
    results = [converter(result) for result in function.results]
    result = results[0] if len(results) == 1 else f"kinds.Row({', '.join(results)})"
    return f'Signature("{function.key}", {result}, {function.mutates},{parameters}\n)'


def docstring(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return f'"""{escaped}\n"""' if "\n" in text else f'"""{escaped}"""'


def indent(text: str) -> str:
    return textwrap.indent(text, "    ")


def _parameter_list(function: Function) -> list[str]:
    return [
        f"{one.name}: {annotation(one.type, accepted=not one.updated)}{' | None' if one.optional else ''}"
        + (f" = {_default(one)}" if one.default is not None else "")
        for one in function.arguments
    ]


def _result_annotation(function: Function) -> str:
    results = [annotation(result, accepted=False) for result in function.results]
    if function.result.kind == "tensor":
        return f"{results[0]} | None"
    return results[0] if len(results) == 1 else f"tuple[{', '.join(results)}]"


def _documentation(function: Function) -> str:
    described = [
        textwrap.fill(f"{one.name}: {one.doc}", 100, initial_indent="    ", subsequent_indent="        ")
        for one in function.arguments
        if one.doc
    ]
    arguments = "\n".join(["Args:", *described]) if described else ""
    return "\n\n".join(part for part in (function.doc, arguments) if part)


def definition(
    name: str, overloads: Sequence[Function], call: str, *, receiver: str = "self", fluent: str = ""
) -> str:
    """A def, or @overload stubs and one def. `call` has {} for the arguments; a mutator returns `fluent`."""
    decorator = {"self": "", "": "", "cls": "@classmethod\n"}[receiver]
    first = [receiver] if receiver else []
    stubs = []
    for function in overloads:
        result = fluent if function.mutates and fluent else _result_annotation(function)
        head = f"{decorator}def {name}({', '.join(first + _parameter_list(function))}) -> {result}:\n"
        stubs.append(head + indent(docstring(_documentation(function) or f"ACL's {function.name}.")))
    if len(overloads) == 1:
        passed = "".join(f", {one.name}" for one in overloads[0].arguments)
        return f"{stubs[0]}\n    {call.format(passed)}\n"
    anything = "None" if name == "__init__" else "Any"
    forms = "\n\n".join(
        f"{name}({', '.join(_parameter_list(one))})\n{indent(_documentation(one))}".rstrip()
        for one in overloads
    )
    head = f"{decorator}def {name}({', '.join([*first, '*args: Any', '**kwargs: Any'])}) -> {anything}:\n"
    body = indent(f"{docstring(forms)}\n{call.format(', *args, **kwargs')}\n")
    return "".join(f"@overload\n{stub}\n" for stub in stubs) + head + body
