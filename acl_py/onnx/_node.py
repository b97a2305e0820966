"""One node of a model, as the function of its operator sees it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import onnx
from onnx import helper

from .._graph.value import Value
from .._values.data_types import Array

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Operator(NamedTuple):
    function: Callable[..., Any]
    known: Sequence[int]  # the inputs that set a shape or axes, whose values are needed to build it
    scales: Sequence[int]  # those that are better known, but may be computed while it runs


OPERATORS: dict[str, Operator] = {}


def operator(
    *names: str, known: Sequence[int] = (), scales: Sequence[int] = ()
) -> Callable[[_Function], _Function]:
    """Registers function(node, *inputs).

    It gets an array for each known input, and None for an absent one.
    """

    def register(function: _Function) -> _Function:
        OPERATORS.update(dict.fromkeys(names, Operator(function, known, scales)))
        return function

    return register


class Node:
    def __init__(self, proto: onnx.NodeProto, opset: int) -> None:
        self.proto, self.opset, self.op_type = proto, opset, proto.op_type
        self.name = proto.name or next(filter(None, proto.output), proto.op_type)
        self._attributes = {one.name: one for one in proto.attribute}

    def get(self, name: str, default: Any = None) -> Any:
        if name not in self._attributes:
            return default
        value = helper.get_attribute_value(self._attributes[name])
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def ints(self, name: str, given: Array | None, default: Any = None) -> Any:
        """What later opsets take as an input, and earlier ones as an attribute."""
        return self.get(name, default) if given is None else given.reshape(-1).tolist()

    def wants(self, output: int) -> bool:
        return bool(self.proto.output[output:] and self.proto.output[output])


Operand = Value | None
