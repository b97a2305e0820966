"""ACL's API as plain data: what the parser finds and the emitters print."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

Kind = Literal[
    "void", "bool", "int", "float", "str", "enum", "option", "written", "tensor", "info", "sequence", "pair"
]
Role = Literal["Layer", "Operator", "Kernel"]


@dataclass(frozen=True)
class Type:
    """`option` is a generated struct; `written` is a class that acl_py writes by hand, such as
    TensorShape.
    """

    kind: Kind
    cpp: str
    name: str = ""
    items: tuple[Type, ...] = ()
    length: int | None = None
    bounds: tuple[int, int] = (0, 0)
    const: bool = False
    indirection: Literal["", "*", "&"] = ""

    @property
    def declaration(self) -> str:
        return f"{'const ' if self.const else ''}{self.cpp}{self.indirection}"

    @property
    def is_mutable(self) -> bool:
        return bool(self.indirection) and not self.const


@dataclass(frozen=True)
class Parameter:
    name: str
    type: Type
    default: str | None = None  # a C++ expression
    doc: str = ""
    optional: bool = False  # may be None
    writes: bool = False
    # `result`: ACL writes it and Python gets it back. `fixed`: Python cannot express it, so it keeps its
    # default.
    passing: Literal["argument", "result", "fixed"] = "argument"
    updated: bool = False  # an object that a free function changes in place


@dataclass(frozen=True)
class Function:
    name: str
    key: str  # its name in the shim's table
    parameters: tuple[Parameter, ...]
    result: Type
    doc: str = ""
    static: bool = True
    mutates: bool = False
    header: str = ""

    @property
    def arguments(self) -> tuple[Parameter, ...]:
        return tuple(parameter for parameter in self.parameters if parameter.passing == "argument")

    @property
    def results(self) -> list[Type]:
        """What Python gets back."""
        passed = [parameter.type for parameter in self.parameters if parameter.passing == "result"]
        return passed if passed and self.result.kind == "void" else [self.result, *passed]


@dataclass(frozen=True)
class Overload:
    """One way to configure a layer. `order` gives configure's index for each argument of ACL's validate."""

    configure: Function
    validate: Function | None = None
    order: tuple[int, ...] = ()


@dataclass
class Layer:
    name: str
    cpp: str
    backend: str
    role: Role
    doc: str = ""
    takes_manager: bool = False
    header: str = ""
    overloads: list[Overload] = field(default_factory=list)
    methods: list[Function] = field(default_factory=list)


@dataclass
class Option:
    name: str
    cpp: str
    doc: str = ""
    aggregate: bool = False
    header: str = ""
    constructors: list[Function] = field(default_factory=list)
    methods: list[Function] = field(default_factory=list)
    fields: list[Parameter] = field(default_factory=list)
    nested: dict[str, str] = field(default_factory=dict)  # C++ member name -> generated class
    constants: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Enum:
    name: str
    members: tuple[tuple[str, int], ...]
    scoped: bool = True
    doc: str = ""


@dataclass
class Api:
    headers: dict[str, list[str]] = field(default_factory=dict)  # by back end; "" is what all of them include
    layers: list[Layer] = field(default_factory=list)
    options: dict[str, Option] = field(default_factory=dict)
    enums: dict[str, Enum] = field(default_factory=dict)
    functions: dict[str, list[Function]] = field(default_factory=dict)  # by C++ namespace
    skipped: dict[str, str] = field(default_factory=dict)  # name -> reason


VOID = Type("void", "void")


class Unbindable(Exception):
    """A declaration that cannot be bound. The message is the reason in the manifest."""
