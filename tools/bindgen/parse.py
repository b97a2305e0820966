"""Finds ACL's functions, operators and kernels in the headers."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from pathlib import Path

from clang import cindex
from clang.cindex import Cursor, CursorKind

from tools.bindgen import overrides
from tools.bindgen.comments import read_comment
from tools.bindgen.headers import (
    ALIASES,
    RECORDS,
    Headers,
    find_headers,
    header_of,
    public_members,
    qualified_name,
)
from tools.bindgen.model import VOID, Api, Function, Layer, Overload, Parameter, Role, Type, Unbindable
from tools.bindgen.parse_types import TemplateArguments, TypeReader, template_of

_ROLES: dict[str, Role] = {"IFunction": "Layer", "IOperator": "Operator", "ICPPKernel": "Kernel"}
_PREFIX = re.compile(r"(NE|CPP|CL|GC)(?=[A-Z])")
# The base classes in acl_py provide these.
_PROVIDED = {
    *("run", "run_op", "run_nd", "prepare", "workspace", "workspace_dynamic"),
    *("window", "is_window_configured", "border_size"),
}


def parse_api(
    include_dirs: Sequence[Path], clang_args: Sequence[str], symbols: Set[str] | None, backends: Sequence[str]
) -> Api:
    api = Api({"": find_headers(overrides.COMMON_HEADERS, include_dirs)})
    for backend, patterns in overrides.BACKEND_HEADERS.items():
        if backend in backends:
            api.headers[backend] = find_headers(patterns, include_dirs)
    if "NE" in backends:
        for kernel, places in overrides.KERNELS.items():
            found = find_headers(places, include_dirs)
            api.headers["NE"] += found[:1]
            if not found:
                api.skipped[kernel] = f"its header, {places[-1]}, is not among this ACL's headers"
    headers = Headers((header for group in api.headers.values() for header in group), clang_args, symbols)
    reader = TypeReader(headers, api)
    for name in overrides.EXTRA_TYPES:
        if (declaration := headers.find_type(name)) is not None:
            reader.named(declaration)
    if not {"NE", "CPP"} <= set(backends):
        _read_shared_types(reader)
    for name, cursor in sorted(headers.types.items()):
        try:
            if (layer := _read_layer(reader, cursor)) is not None:
                api.layers.append(layer)
        except Unbindable as reason:
            api.skipped[name] = str(reason)
    for namespace, pattern in overrides.FUNCTIONS.items():
        api.functions[namespace] = list(_read_functions(reader, namespace, pattern))
    return api


def _read_functions(reader: TypeReader, namespace: str, pattern: str) -> Iterator[Function]:
    owner, declared = namespace.rpartition("::")[2], reader.headers.functions[namespace]
    for cursor in {one.get_usr(): one for one in declared if re.fullmatch(pattern, one.spelling)}.values():
        if cursor.kind == CursorKind.FUNCTION_DECL:
            yield from map(_mark_updated, reader.functions([cursor], owner, {}))
            continue
        for names, kinds in overrides.FUNCTION_TEMPLATES.items():
            for kind in kinds if re.fullmatch(names, cursor.spelling) else ():
                for function in reader.functions([cursor], owner, {0: Type("written", kind, kind)}):
                    yield _mark_updated(replace(function, key=f"{function.key}<{kind}>"))


def _mark_updated(function: Function) -> Function:
    parameters = tuple(
        replace(one, updated=one.type.is_mutable and one.type.kind in ("option", "written"))
        for one in function.parameters
    )
    return replace(function, parameters=parameters)


def _read_shared_types(reader: TypeReader) -> None:
    """Rules and cases are written in the types of the NE classes, whichever back ends a build has."""
    for cursor in reader.headers.types.values():
        declares = cursor.kind in (CursorKind.ENUM_DECL, CursorKind.STRUCT_DECL, CursorKind.CLASS_DECL)
        if declares and re.search(overrides.SHARED_TYPE_HEADERS, cursor.location.file.name):
            with contextlib.suppress(Unbindable):
                reader.named(cursor)


def _ancestry(reader: TypeReader, instance: cindex.Type) -> Iterator[tuple[Cursor, TemplateArguments]]:
    """A class and its bases, each with those of its template arguments that are tensor types."""
    instance = instance.get_canonical()
    if instance.get_declaration().kind not in RECORDS:
        return
    record = template_of(instance.get_declaration())
    arguments = {}
    for index in range(instance.get_num_template_arguments()):
        declaration = instance.get_template_argument_type(index).get_declaration()
        if declaration.spelling in overrides.TENSOR_TYPES:
            arguments[index] = reader.named(declaration)
    yield record, arguments
    for base in record.get_children():
        if base.kind == CursorKind.CXX_BASE_SPECIFIER:
            yield from _ancestry(reader, base.type)


def _read_layer(reader: TypeReader, cursor: Cursor) -> Layer | None:
    name = cursor.spelling
    prefix = _PREFIX.match(name)
    backend = prefix[1] if prefix else "NE"
    public = (
        re.search(r"/(functions|operators)/\w+\.h$", cursor.location.file.name) or name in overrides.KERNELS
    )
    if not public or cursor.kind == CursorKind.CLASS_TEMPLATE or backend not in reader.api.headers:
        return None
    ancestry = list(
        _ancestry(reader, cursor.underlying_typedef_type if cursor.kind in ALIASES else cursor.type)
    )
    role = next((_ROLES[record.spelling] for record, _ in ancestry if record.spelling in _ROLES), None)
    if role is None:
        return None
    if name in overrides.SKIPPED:
        raise Unbindable(overrides.SKIPPED[name])
    if name in overrides.ONCE_STUBS and not reader.headers.exports(overrides.ONCE_STUBS[name]):
        raise Unbindable("an empty stub in this release")
    own = ancestry[0][0]
    constructors = public_members(own, CursorKind.CONSTRUCTOR)
    if own.is_abstract_record():
        raise Unbindable("an abstract base class")
    layer = Layer(name, qualified_name(cursor), backend, role, read_comment(own.raw_comment).text)
    layer.header = header_of(cursor)
    layer.takes_manager = any(
        "IMemoryManager" in child.type.spelling
        for constructor in constructors
        for child in constructor.get_children()
    )

    functions: list[Function] = []
    hidden = set(_PROVIDED)
    for record, arguments in ancestry:
        methods = [one for one in public_members(record, CursorKind.CXX_METHOD) if one.spelling not in hidden]
        hidden.update(method.spelling for method in methods)
        functions += _read_methods(reader, layer, methods, arguments)
    functions = [_mark_optional(function, name) for function in functions]
    configures = [function for function in functions if function.name == "configure"]
    if not configures:
        raise Unbindable(reader.api.skipped.pop(f"{name}.configure", "has no configure"))
    runs = [method for method in public_members(own, CursorKind.CXX_METHOD) if method.spelling == "run"]
    if not all(map(reader.headers.has_code, runs)):  # a tailored build leaves classes out
        raise Unbindable("declared, but not in the library")
    validates = [function for function in functions if function.name == "validate"]
    layer.overloads = [_pair(configure, validates) for configure in configures]
    if any(
        all(overload.validate is None or overload.validate.key != one.key for overload in layer.overloads)
        for one in validates
    ):
        reader.api.skipped[f"{name}.validate"] = "matches no configure"
    layer.methods = [function for function in functions if function.name not in ("configure", "validate")]
    return layer


def _read_methods(
    reader: TypeReader, layer: Layer, methods: list[Cursor], arguments: TemplateArguments
) -> Iterator[Function]:
    for method in methods:
        key = f"{layer.name}::{method.spelling}"
        if method.spelling == "get_available_kernels":
            names = Type("sequence", "std::vector<std::string>", items=(Type("str", "std::string"),))
            yield Function(method.spelling, key, (), names, "The names of the micro-kernels.")
        elif method.spelling == "update_quantization_parameters":
            doc = "Takes in the tensors' present quantization, and derives any output stage from it anew."
            yield Function(method.spelling, key, (), VOID, doc, static=False, mutates=True)
        elif "CLCompileContext" not in method.displayname:  # each has a twin that uses the default context
            for function in reader.functions([method], layer.name, arguments):
                if function.static or function.name == "configure" or _is_kernel_query(layer, function):
                    yield function
                else:
                    reader.api.skipped[f"{layer.name}.{function.name}"] = (
                        "acts on the native object, which is private"
                    )


def _is_kernel_query(layer: Layer, function: Function) -> bool:
    return layer.role == "Kernel" and not function.mutates and function.result.kind != "option"


def _mark_optional(function: Function, layer: str) -> Function:
    family = _PREFIX.sub("", layer, count=1)
    names = (overrides.OPTIONAL_ANYWHERE | overrides.OPTIONAL.get(family, set())) - overrides.REQUIRED.get(
        family, set()
    )
    parameters = tuple(
        replace(one, optional=True) if one.name in names and one.type.kind in ("tensor", "info") else one
        for one in function.parameters
    )
    return replace(function, parameters=parameters)


def _alike(first: Parameter, second: Parameter) -> bool:
    def family(kind: Type) -> tuple[object, ...]:
        if kind.kind in ("tensor", "info"):
            return ("tensor",)
        return (kind.kind, kind.name, *map(family, kind.items))

    return family(first.type) == family(second.type)


def _pair(configure: Function, validates: list[Function]) -> Overload:
    """Matches each argument by name, or else by position. validate may take fewer than configure."""
    arguments = configure.arguments
    names = [argument.name for argument in arguments]
    for validate in sorted(validates, key=lambda one: len(one.arguments) != len(arguments)):
        order = tuple(
            names.index(one.name) if one.name in names else index
            for index, one in enumerate(validate.arguments)
        )
        if len(set(order)) < len(order) or len(order) > len(arguments):
            continue
        if all(
            _alike(argument, arguments[index])
            for argument, index in zip(validate.arguments, order, strict=True)
        ):
            return Overload(configure, validate, order)
    return Overload(configure)
