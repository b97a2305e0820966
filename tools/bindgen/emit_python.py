"""Prints the typed Python package acl_py._generated. Each layer has its own module, so only those in use
load.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from tools.bindgen import overrides, written
from tools.bindgen.emit_signatures import annotation, converter, definition, docstring, indent, signature
from tools.bindgen.model import Api, Enum, Function, Layer, Option, Overload, Type

_STATUS = Type("written", "Status", "Status")
_HEADER = """\
# Generated from the headers of the Arm Compute Library (MIT licence, Arm Limited). Do not edit.
# mypy: disable-error-code="no-any-return, overload-overlap, overload-cannot-match"
from __future__ import annotations

"""
# Where the names that generated code uses come from.
_IMPORTS = {
    "collections.abc": ("Sequence",),
    "typing": ("Any", "TypeAlias", "overload"),
    **{
        f"acl_py.{module}": tuple(
            f"{written.PUBLIC.get(module, '')} {written.INTERNAL.get(module, '')}".split()
        )
        for module in (*written.PUBLIC, *written.INTERNAL)
    },
}


def emit_python(api: Api) -> dict[str, str]:
    """Path inside the package -> contents."""
    enums = {"acl_py._generated.enums": tuple(api.enums)}
    everything = {**enums, "acl_py._generated.options": tuple(api.options)}
    inner = {space.rpartition("::")[2]: group for space, group in api.functions.items()}
    others = inner.pop("arm_compute")
    modules = {
        "enums": (
            list(api.enums),
            "import enum\nfrom typing import Any\n\n" + "\n\n".join(map(_enum, api.enums.values())),
        ),
        "options": (list(api.options), _with_imports(_options(api.options.values()), enums)),
        "functions": (list(_by_name(others)), _with_imports(_functions(others), everything)),
        **{f"layers.{one.name}": ([one.name], _with_imports(_layer(one), everything)) for one in api.layers},
    }
    homes = {name: f"_generated.{module}" for module, (names, _) in modules.items() for name in names}
    homes |= {name: f"_generated.{module}" for name, module in overrides.ALSO_AT_THE_TOP.items()}
    homes |= {name: module for module, names in written.PUBLIC.items() for name in names.split()}
    aliases = {alias: name for alias, name in written.ALIASES.items() if name in homes}
    # Type checkers get the names of every back end, so that a script's types do not depend on the build.
    imports = "".join(f"from acl_py.{module} import {name} as {name}\n" for name, module in homes.items())
    imports += "".join(f"{alias} = {name}\n" for alias, name in aliases.items())
    unbuilt = tuple({"CL", "GC"} - api.headers.keys())
    homes, aliases = (
        {key: one[key] for key in one if not key.startswith(unbuilt)} for one in (homes, aliases)
    )
    skipped = {name: reason for name, reason in api.skipped.items() if "." not in name}
    layers = tuple(layer.name for layer in api.layers)
    sources = {
        **{module: source for module, (_, source) in modules.items()},
        **{module: _with_imports(_functions(group), everything) for module, group in inner.items()},
        "public": "from acl_py import ops as ops\n"
        + "".join(f"from . import {module} as {module}\n" for module in inner)
        + imports,
        "index": (
            f"HOMES = {homes!r}\nALIASES = {aliases!r}\n"
            f"LAYERS: tuple[str, ...] = {layers!r}\nSKIPPED: dict[str, str] = "
            f"{skipped!r}\n"
        ),
        "__init__": "",
        "layers.__init__": "",
    }
    return {f"{module.replace('.', '/')}.py": _HEADER + source for module, source in sources.items()}


def _with_imports(code: str, generated: dict[str, tuple[str, ...]]) -> str:
    used = set(re.findall(r"\w+", re.sub(r'(?s)""".*?"""', "", code)))
    lines = ["from acl_py._values import kinds"]
    for module, names in {**_IMPORTS, **generated}.items():
        if needed := sorted(used.intersection(names)):
            lines.append(f"from {module} import {', '.join(needed)}")
    return "\n".join(lines) + f"\n\n{code}"


def _by_name(functions: Iterable[Function]) -> dict[str, list[Function]]:
    groups = defaultdict(list)
    for function in functions:
        groups["__getitem__" if function.name == "operator[]" else function.name].append(function)
    return groups


def _table(name: str, entries: Iterable[str]) -> str:
    return f"{name} = (\n{indent(''.join(entry + ',' + chr(10) for entry in entries))})\n"


def _class(name: str, base: str, doc: str, members: Iterable[str]) -> str:
    return f"class {name}({base}):\n" + indent(
        "\n".join([docstring(doc or f"ACL's {name}.") + "\n", *members])
    )


def _enum(enum: Enum) -> str:
    members = "".join(f"{name} = {value}\n" for name, value in enum.members)
    # Plain enums hash their name in Python code; these are dictionary keys on the call path.
    shared = "__hash__ = object.__hash__\n" if enum.scoped else ""
    # By name, as releases number the members differently.
    shared += '__module__ = "acl_py"\n'
    shared += "def __reduce_ex__(self, protocol: Any) -> Any:\n    return getattr, (type(self), self.name)\n"
    shown = f'def __repr__(self) -> str:\n    return f"{enum.name}.{{self.name}}"\n'
    return _class(
        enum.name, "enum.Enum" if enum.scoped else "enum.IntEnum", enum.doc, [members, shared + shown]
    )


def _functions(functions: Iterable[Function]) -> str:
    return "\n".join(
        _table(f"_{name}", map(signature, overloads))
        + definition(name, overloads, f"return call_helper(_{name}{{}})", receiver="")
        for name, overloads in _by_name(functions).items()
    )


def _options(options: Iterable[Option]) -> str:
    # A class that is nested in another comes first.
    return "\n\n".join(map(_option, sorted(options, key=lambda option: bool(option.nested))))


def _option(option: Option) -> str:
    tables = _table(f"_{option.name}", map(signature, option.constructors))
    tables += "".join(f"_{name}_class = {name}\n" for name in option.nested.values())
    getters = [
        one.name
        for one in option.methods
        if not one.mutates and not one.arguments and one.result.kind != "void"
    ]
    shown = [field.name for field in option.fields] or getters
    members = [
        '__slots__ = ()\n__module__ = "acl_py"\n'
        + f"_shown = {tuple(dict.fromkeys(shown))!r}\n"
        + "".join(f"{alias}: TypeAlias = _{name}_class\n" for alias, name in option.nested.items())
        + "".join(f"{name} = {value}\n" for name, value in option.constants.items()),
        definition("__init__", option.constructors, f"self._construct(_{option.name}{{}})"),
    ]
    for field in option.fields:
        shown_as = annotation(field.type, accepted=False)
        made = f"Field({converter(field.type)}, {docstring(' '.join(field.doc.split()))})"
        members.append(f"{field.name}: Field[{shown_as}] = {made}\n")
    for name, overloads in _by_name(option.methods).items():
        table = f"_{option.name}_{name.strip('_')}"
        tables += _table(table, map(signature, overloads))
        members.append(definition(name, overloads, f"return self._call({table}{{}})", fluent=option.name))
    return f"{tables}\n{_class(option.name, 'Option', option.doc, members)}"


def _on_infos(kind: Type) -> Type:
    if kind.kind == "tensor":
        return replace(kind, kind="info", name="TensorInfo")
    return replace(kind, items=tuple(map(_on_infos, kind.items)))


def _validate(overload: Overload) -> Function:
    """ACL's validate where it takes all of configure's arguments; otherwise configure's signature,
    on infos.
    """
    configure, validate = overload.configure, overload.validate
    if validate is None or overload.order != tuple(range(len(configure.arguments))):
        parameters = tuple(replace(one, type=_on_infos(one.type)) for one in configure.arguments)
        doc = "Tells whether configure would accept tensors with these infos."
        return Function("validate", configure.key.replace("configure", "validate"), parameters, _STATUS, doc)
    pairs = zip(validate.arguments, configure.arguments, strict=True)
    parameters = tuple(
        replace(own, optional=twin.optional or own.optional, writes=twin.writes, type=_on_infos(own.type))
        for own, twin in pairs
    )
    return replace(validate, parameters=parameters)


def _layer(layer: Layer) -> str:
    validates = [_validate(overload) for overload in layer.overloads]
    overloads = (
        f"Overload(\n{indent(signature(overload.configure))},\n{indent(signature(validate))},\n"
        f"    {overload.validate and overload.validate.key!r},\n    {overload.order!r},\n)"
        for overload, validate in zip(layer.overloads, validates, strict=True)
    )
    tables = _table("_OVERLOADS", overloads)
    methods = ", ".join(f"{name!r}: _{name}" for name in _by_name(layer.methods))
    facts = f"{layer.name!r}, {layer.backend!r}, {layer.role!r}, {layer.takes_manager}"
    members = [f"__native__ = NativeClass({facts}, _OVERLOADS, {{{methods}}})\n"]
    if layer.takes_manager:
        head = "def __init__(self, memory_manager: MemoryManagerOnDemand | None = None) -> None:\n"
        members.append(f"{head}    super().__init__()\n    self._use_manager(memory_manager)\n")
    members.append(definition("configure", [one.configure for one in layer.overloads], "self._configure({})"))
    members.append(definition("validate", validates, "return cls._validate({})", receiver="cls"))
    members[-2:] = [member.replace("(, ", "(") for member in members[-2:]]
    for name, group in _by_name(layer.methods).items():
        tables += _table(f"_{name}", map(signature, group))
        if group[0].static:
            call = f"call_function(_{name}{{}})"
            call = f"with_cause({call})" if name == "has_opt_impl" else call
            members.append(definition(name, group, f"return {call}", receiver="cls"))
        else:
            call = "self._update()" if group[0].mutates else f"return self._query(_{name}{{}})"
            members.append(definition(name, group, call))
    return f"{tables}\n{_class(layer.name, layer.role, layer.doc, members)}"
