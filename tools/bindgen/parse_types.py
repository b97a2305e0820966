"""C++ types and signatures -> the model. Enums and option structs are added as signatures mention them."""

from __future__ import annotations

import keyword
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

from clang import cindex
from clang.cindex import Cursor, CursorKind, TypeKind, conf

from tools.bindgen import overrides
from tools.bindgen.comments import read_comment
from tools.bindgen.headers import (
    ALIASES,
    RECORDS,
    Headers,
    header_of,
    public_members,
    qualified_name,
    source_text,
)
from tools.bindgen.model import VOID, Api, Enum, Function, Option, Parameter, Type, Unbindable

_UNSIGNED = {TypeKind.UCHAR, TypeKind.USHORT, TypeKind.UINT, TypeKind.ULONG, TypeKind.ULONGLONG}
_SIGNED = {TypeKind.SCHAR, TypeKind.SHORT, TypeKind.INT, TypeKind.LONG, TypeKind.LONGLONG}
_SCALARS = ("bool", "int", "float", "enum")

TENSOR = Type("tensor", "ITensor", "ITensor")
# The arguments of the class template whose members are being read, by position.
TemplateArguments = Mapping[int, Type]


def python_name(name: str) -> str:
    return f"{name}_" if keyword.iskeyword(name) or name == "self" else name


class TypeReader:
    def __init__(self, headers: Headers, api: Api) -> None:
        self.headers = headers
        self.api = api

    def type(self, declared: cindex.Type, template: TemplateArguments) -> Type:
        canonical = declared.get_canonical()
        if canonical.kind not in (TypeKind.POINTER, TypeKind.LVALUEREFERENCE):
            return self._value_type(canonical, template)
        pointee = canonical.get_pointee()
        if pointee.kind in (TypeKind.CHAR_S, TypeKind.CHAR_U):
            return Type("str", "const char*")
        target = replace(self._value_type(pointee, template), const=pointee.is_const_qualified())
        if canonical.kind == TypeKind.LVALUEREFERENCE:
            return replace(target, indirection="&")
        if target.kind in ("int", "float") and target.const:
            return replace(target, kind="sequence", items=(target,), indirection="*")
        if target.kind in ("tensor", "info", "int", "float", "void"):
            return replace(target, indirection="*")
        raise Unbindable(f"takes a pointer to {target.name or target.cpp}")

    def _value_type(self, canonical: cindex.Type, template: TemplateArguments) -> Type:
        spelling = canonical.spelling.removeprefix("const ")
        if canonical.kind == TypeKind.VOID:
            return VOID
        if canonical.kind == TypeKind.BOOL:
            return Type("bool", spelling)
        if canonical.kind in (TypeKind.FLOAT, TypeKind.DOUBLE):
            return Type("float", spelling)
        if canonical.kind in _UNSIGNED | _SIGNED:
            span = 2 ** (8 * canonical.get_size())
            low = 0 if canonical.kind in _UNSIGNED else -span // 2
            return Type("int", spelling, bounds=(low, min(low + span, 2**63) - 1))
        if parameter := re.fullmatch(r"type-parameter-0-(\d+)", spelling):
            if int(parameter[1]) in template:
                return template[int(parameter[1])]
        elif canonical.get_num_template_arguments() > 0:
            return self._instance(canonical, spelling, template)
        elif canonical.kind in (TypeKind.ENUM, TypeKind.RECORD):
            return self.named(canonical.get_declaration())
        raise Unbindable(f"uses the type {spelling}")

    def _instance(self, canonical: cindex.Type, spelling: str, template: TemplateArguments) -> Type:
        def argument(index: int) -> Type:
            return self.type(canonical.get_template_argument_type(index), template)

        name = spelling.partition("<")[0].rpartition("::")[2]
        if name == "basic_string":
            return Type("str", "std::string")
        if name == "vector":
            return Type("sequence", f"std::vector<{argument(0).declaration}>", items=(argument(0),))
        if name == "array":
            length = int(spelling.rpartition(",")[2].rstrip("> "))
            return Type(
                "sequence", f"std::array<{argument(0).cpp}, {length}>", items=(argument(0),), length=length
            )
        if name == "pair":
            first, second = argument(0), argument(1)
            return Type("pair", f"std::pair<{first.cpp}, {second.cpp}>", items=(first, second))
        if name == "Dimensions" and template:  # Dimensions<T> stands for the class that derives from it
            return template[0]
        if name == "LSTMParams":
            self.named(self.headers.types[name])
            return Type("option", f"{name}<{argument(0).cpp}>", name)
        raise Unbindable(f"uses the type {name}")

    def named(self, declaration: Cursor) -> Type:
        name, cpp = declaration.spelling, qualified_name(declaration)
        if name in overrides.TENSOR_TYPES:
            return Type("tensor", name, name)
        if name == "ITensorInfo":
            return Type("info", name, "TensorInfo")
        if name in overrides.WRITTEN_TYPES:
            return Type("written", name, name)
        if name == "LSTMParams":  # the shim converts this instance to the others
            self._add_option(declaration, f"{name}<ITensor>", {0: replace(TENSOR, name="AnyTensor")})
            return Type("option", f"{name}<ITensor>", name)
        definition = declaration.get_definition()
        if definition is None or not cpp.startswith("arm_compute::"):
            raise Unbindable(f"uses the type {name}")
        if definition.kind == CursorKind.ENUM_DECL:
            constants = (
                child for child in definition.get_children() if child.kind == CursorKind.ENUM_CONSTANT_DECL
            )
            members = tuple((python_name(constant.spelling), constant.enum_value) for constant in constants)
            doc = read_comment(definition.raw_comment).text
            self.api.enums.setdefault(name, Enum(name, members, definition.is_scoped_enum(), doc))
            return Type("enum", cpp, name)
        if name not in overrides.SINGLETONS and not _is_plain_value(definition):
            raise Unbindable(f"uses the type {name}")
        self._add_option(definition, cpp, {})
        return Type("option", cpp, name)

    def function(self, cursor: Cursor, owner: str, template: TemplateArguments) -> Function:
        comment = read_comment(cursor.raw_comment)
        declared = [child for child in cursor.get_children() if child.kind == CursorKind.PARM_DECL]
        parameters = []
        for index, child in enumerate(declared):
            name = python_name(child.spelling or f"argument{index}")
            default = source_text(child).partition("=")[2].strip() or None
            try:
                kind = self.type(child.type, template)
            except Unbindable:
                if default is None:
                    raise
                parameters.append(Parameter(name, VOID, default, passing="fixed"))
                continue
            parameter = Parameter(
                name,
                kind,
                default,
                comment.parameters.get(child.spelling, ""),
                optional=default == "nullptr" or kind.name == "AnyTensor",
                writes=child.spelling in comment.outputs or bool(re.fullmatch(overrides.OUTPUT_NAMES, name)),
            )
            if kind.is_mutable and kind.kind in (*_SCALARS, "void"):
                # configure keeps the pointer and run writes through it, so there it is a tensor of one
                # element.
                if cursor.spelling == "configure":
                    parameter = replace(
                        parameter, type=replace(kind, kind="tensor", name="ITensor"), writes=True
                    )
                elif kind.kind == "void" or default is not None:
                    parameter = replace(parameter, passing="fixed")
                else:
                    # ACL may leave it untouched, and 0 is not a member of every enum.
                    first = self.api.enums[kind.name].members[0][0] if kind.kind == "enum" else None
                    parameter = replace(parameter, passing="result", default=first and f"{kind.cpp}::{first}")
            parameters.append(parameter)
        is_method = cursor.kind == CursorKind.CXX_METHOD and not cursor.is_static_method()
        mutates = is_method and not cursor.is_const_method()
        if mutates and cursor.result_type.kind not in (TypeKind.VOID, TypeKind.LVALUEREFERENCE):
            raise Unbindable("both changes its object and returns a value")
        result = VOID if mutates else self.type(cursor.result_type, template)
        # Tested last, so that a tailored build gets the types that rules are written in.
        if not self.headers.has_code(cursor):
            raise Unbindable("declared, but not in the library")
        key = f"{owner}::{cursor.spelling}#{cursor.location.line}"
        return Function(
            cursor.spelling,
            key,
            tuple(parameters),
            result,
            comment.text,
            not is_method,
            mutates,
            header_of(cursor),
        )

    def functions(self, cursors: Iterable[Cursor], owner: str, template: TemplateArguments) -> list[Function]:
        """Reads those that can be bound, and records why not the others."""
        bound = []
        for cursor in cursors:
            name = f"{owner}.{cursor.spelling}"
            if cursor.is_deleted_method() or re.match(r"operator(?!\[)\W", cursor.spelling):
                continue
            try:
                if name in overrides.SKIPPED:
                    raise Unbindable(overrides.SKIPPED[name])
                bound.append(self.function(cursor, owner, template))
            except Unbindable as reason:
                self.api.skipped[name] = str(reason)
        return bound

    def _add_option(self, record: Cursor, cpp: str, template: TemplateArguments) -> None:
        name = record.spelling
        if name in self.api.options:
            return
        option = self.api.options[name] = Option(name, cpp, read_comment(record.raw_comment).text)
        option.header = header_of(record)
        for member in public_members(record, CursorKind.ENUM_DECL, *RECORDS, *ALIASES):
            target = member.underlying_typedef_type.get_declaration() if member.kind in ALIASES else member
            if target.kind == CursorKind.ENUM_DECL or member.kind in RECORDS:
                option.nested[member.spelling] = self.named(target).name
        for member in public_members(record, CursorKind.VAR_DECL):
            if (value := source_text(member).rpartition("=")[2].strip()).isdigit():
                option.constants[member.spelling] = int(value)
        for member in public_members(record, CursorKind.FIELD_DECL):
            try:
                kind = self.type(member.type, template)
                if kind.indirection:
                    raise Unbindable("a pointer that ACL's kernels set for themselves")
                option.fields.append(
                    Parameter(member.spelling, kind, doc=read_comment(member.raw_comment).text)
                )
            except Unbindable as reason:
                self.api.skipped[f"{name}.{member.spelling}"] = str(reason)
        methods = [
            method
            for method in public_members(record, CursorKind.CXX_METHOD)
            if not method.is_static_method()
        ]
        for method in self.functions(methods, name, template):
            if not method.mutates and any(
                p.type.kind == "option" and p.type.is_mutable for p in method.arguments
            ):
                self.api.skipped[f"{name}.{method.name}"] = "changes its argument in place"
            else:
                option.methods.append(method)
        declared = [member for member in record.get_children() if member.kind == CursorKind.CONSTRUCTOR]
        if declared and name not in overrides.SINGLETONS:
            usable = public_members(record, CursorKind.CONSTRUCTOR)
            usable = [
                one for one in usable if not one.is_copy_constructor() and not one.is_move_constructor()
            ]
            option.constructors = self.functions(usable, name, template)
        else:
            option.aggregate = True
            fields = tuple(replace(field, default=f"{cpp}{{}}.{field.name}") for field in option.fields)
            option.constructors = [Function(name, f"{name}::{name}", fields, VOID)]


def template_of(instance: Cursor) -> Cursor:
    """The class template behind an instance such as NESoftmaxLayerGeneric<false>; any other class itself."""
    template = conf.lib.clang_getSpecializedCursorTemplate(instance)
    return instance if template is None else template.get_definition()


def _is_plain_value(record: Cursor) -> bool:
    """Option structs are copyable, have no virtual method or base, and belong to no GPU runtime."""
    if re.search(r"/(CL|GLES_COMPUTE)/\w+\.h$", record.location.file.name):
        return False
    return not any(
        member.kind == CursorKind.CXX_BASE_SPECIFIER
        or member.is_virtual_method()
        or (member.is_copy_constructor() and member.is_deleted_method())
        for member in record.get_children()
    )
