"""acl-py list and acl-py show."""

from __future__ import annotations

import ast
import contextlib
import fnmatch
import functools
import inspect
import random
import re
import sys
import textwrap
from collections.abc import Iterator
from typing import Any

import acl_py

from .. import _names
from .._faults.problem import Data, Problem, Unsupported
from .._generated import build_config
from .._generated.enums import DataType
from .._generated.index import LAYERS
from .._mirror import machine
from .._mirror.catalogue import native_of
from .._values.data_types import QUANTIZED, STORAGE
from .._values.info import TensorInfo
from .._values.option import map_tensors
from .._values.scalars import QuantizationInfo
from ..errors import UnavailableError, ValidationError
from ..testing._cases import cases_for

_DRAWS = 4  # for each case, as some draw their types
_Types = tuple[tuple[str, DataType], ...]  # each tensor argument's name and type


def matches(pattern: str, name: str) -> bool:
    glob = pattern.lower() if re.search(r"[*?\[]", pattern) else f"*{pattern.lower()}*"
    return fnmatch.fnmatchcase(name.lower(), glob)


def matching(pattern: str) -> list[str]:
    names = [name for name in LAYERS if matches(pattern, name)]
    if not names:
        raise UnavailableError(
            f"no class of this build of ACL {build_config.VERSION} matches {pattern!r}; "
            "`acl-py list` names them all"
        )
    return names


def listing(pattern: str) -> str:
    """A line for each overload of configure."""
    return "\n".join(
        f"{name}({', '.join(overload.configure.names)})"
        for name in matching(pattern)
        for overload in native_of(_names.load(name)).overloads
    )


def page(name: str) -> str:
    name = next((one for one in _names.public_names() if one.lower() == name.lower()), name)
    subject = getattr(acl_py, name) if name in _names.public_names() else _names.load(name)
    if inspect.ismodule(subject) or inspect.isfunction(subject):
        return "\n".join(_functions(subject) if inspect.ismodule(subject) else _function(name, subject))
    lines = [f"class {name}({subject.__base__.__name__})", *_doc(subject)]
    if hasattr(subject, "__members__"):
        return "\n".join([*lines, "", *subject.__members__])
    lines += _functions(subject)
    if name in LAYERS:
        lines += ["", *_types_section(name, subject)]
    return "\n".join(lines)


def _doc(subject: Any) -> list[str]:
    return textwrap.indent(inspect.cleandoc(subject.__doc__ or ""), "    ").splitlines()


def _functions(owner: Any) -> Iterator[str]:
    home = owner.__name__ if inspect.ismodule(owner) else "acl_py"
    for name, function in inspect.getmembers(owner, inspect.isroutine):
        is_ours = (getattr(function, "__module__", None) or "").startswith(home)
        if is_ours and (name == "__init__" or not name.startswith("_")):
            yield ""
            yield from _function(name, function)


def _function(name: str, function: Any) -> Iterator[str]:
    for signature in _signatures(function):
        yield name + re.sub(r"(?<=\()(self|cls)(, )?", "", signature)
    yield from _doc(function)


@functools.cache
def _parsed(module: str) -> ast.Module:
    return ast.parse(inspect.getsource(sys.modules[module]))


def _signatures(function: Any) -> list[str]:
    """From the source, since Python 3.10 keeps no record of overloads."""
    scope: Any = _parsed(function.__module__)
    for name in function.__qualname__.split(".")[:-1]:
        scope = next(node for node in scope.body if getattr(node, "name", None) == name)
    found = [node for node in scope.body if getattr(node, "name", None) == function.__name__]
    return [
        re.sub(r"native_default\('[^=]*= (.*?)'\)", r"\1", f"({ast.unparse(node.args)})")
        + f" -> {ast.unparse(node.returns)}"
        for node in found[:-1] or found
    ]


def _types_section(name: str, layer: Any) -> list[str]:
    if reason := machine.why_unavailable(native_of(layer).backend):
        return [f"Types: unknown, as {native_of(layer).backend} is unavailable: {reason}"]
    accepted = _accepted_types(name, layer)
    uniform = {types[0][1] for types in accepted if len({kind for _, kind in types}) == 1}
    mixed = [types for types in accepted if len({kind for _, kind in types}) > 1]
    lines = [f"every tensor: {', '.join(sorted(kind.name for kind in uniform))}"] * bool(uniform)
    lines += sorted({", ".join(f"{name}: {kind.name}" for name, kind in types) for types in mixed})
    heading = "Types that validate accepts here, on the self-test's problems:"
    return [heading, *(f"    {line}" for line in lines or ["none"])]


def _accepted_types(name: str, layer: Any) -> set[_Types]:
    """Asks validate about each case's problem, as it is and with every other type for its main one."""
    accepted: set[_Types] = set()
    for case in cases_for(name):
        for seed in range(_DRAWS):
            with contextlib.suppress(Unsupported):
                problem = case.problem(case.draw(random.Random(seed), wild=False))
                kinds = [problem.tensors()[0].data_type] if seed else STORAGE
                accepted.update(_types_if_valid(layer, problem, kind) for kind in kinds)
    return accepted - {()}


def _types_if_valid(layer: Any, problem: Problem, kind: DataType) -> _Types:
    """With `kind` in place of the first tensor's type, wherever that occurs. Empty if that is refused."""
    main = problem.tensors()[0].data_type

    def retype(data: Data) -> TensorInfo:
        if data.data_type is not main or kind is main:
            return data.info()
        quantization = QuantizationInfo(0.125) if kind in QUANTIZED else QuantizationInfo()
        return data.info().set_data_type(kind).set_quantization_info(quantization)

    try:
        args, kwargs = problem.arguments(retype)
        if not layer.validate(*args, **kwargs):
            return ()
    except ValidationError:
        return ()
    overload, arguments = native_of(layer).match(tuple(args), kwargs, to_validate=True)
    types: dict[tuple[str, DataType], None] = {}
    for value, name in zip(arguments, overload.configure.names, strict=True):
        map_tensors(
            value, name, lambda info, inner: types.setdefault((inner.split("[")[0], info.data_type()))
        )
    return tuple(types)
