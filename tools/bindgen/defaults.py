"""Default arguments: a plain literal is printed in Python; anything else stays a C++ expression in
the table.
"""

from __future__ import annotations

import re

from tools.bindgen.model import Parameter

_NUMBER = re.compile(r"(-?\d+\.?\d*(?:e-?\d+)?)[fuUL]*")
_WORDS = {"true": "True", "false": "False", "nullptr": "None"}


def python_literal(parameter: Parameter) -> str | None:
    expression, kind = parameter.default or "", parameter.type
    if expression in _WORDS:
        return _WORDS[expression]
    if kind.kind in ("int", "float") and (number := _NUMBER.fullmatch(expression)):
        return repr(float(number[1]) if kind.kind == "float" else int(float(number[1])))
    if kind.kind == "enum" and (member := re.fullmatch(r"[\w:]+::(\w+)", expression)):
        return f"{kind.name}.{member[1]}"
    if kind.kind == "written" and expression == f"{kind.name}()":
        return expression
    return None


def default_key(parameter: Parameter) -> str:
    return f"{parameter.type.cpp} = {parameter.default}".replace("arm_compute::", "")
