"""A model as plain data."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._graph.constants import Constant, Held
from .._graph.types import Type, require
from .._graph.value import Origin, Value, constant_of
from .._values.data_types import Array
from .._values.info import MAX_BYTES
from ..errors import ValidationError

HIDDEN = "\0"  # starts the name of a value that a reader has added, and that users are not shown
RECORDED = 2**62  # the version of a node that stands for a call of an op


class Node(NamedTuple):
    op: str
    version: int  # of the operator set that gives `op` its meaning
    name: str
    inputs: tuple[str, ...]  # "" for an optional one that is absent; so too in outputs
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any]

    @property
    def bodies(self) -> dict[str, Model]:
        return {name: item for name, item in self.attributes.items() if isinstance(item, Model)}

    @property
    def own_inputs(self) -> tuple[str, ...]:
        """Less those at the end, which are there for its bodies to read."""
        captured = {name for body in self.bodies.values() for name in body.captured}
        return self.inputs[: len(self.inputs) - len(captured)]

    def titles(self) -> dict[str, str]:
        """What `intermediates` calls each output -> its name in the model."""
        title = str(self.origin) if self.version == RECORDED else self.name
        return {
            f"{title}:{at}" if at else title: name
            for at, name in enumerate(self.outputs)
            if name and not name.startswith(HIDDEN)
        }

    @property
    def origin(self) -> Origin:
        """That of a recorded call has its op's own name."""
        return Origin(
            self.attributes.get("name", self.op) if self.version == RECORDED else self.op, self.name
        )


class Input(NamedTuple):
    name: str
    dtype: str  # "" for any
    shape: tuple[int | str, ...] | None  # with text for a symbolic size; None if even the rank is open


class Model(NamedTuple):
    format: str  # whose operators it has, such as "onnx"
    name: str
    inputs: tuple[Input, ...]
    outputs: tuple[str, ...]
    nodes: tuple[Node, ...]  # each after those that it reads
    weights: dict[str, Value]
    captured: tuple[str, ...] = ()  # what the body of a branch or a loop reads from outside
    defaults: tuple[Input, ...] = ()  # the weights that a call may replace
    custom: Mapping[str, Callable[..., Any]] = {}  # the user's functions for operators
    quantization: Mapping[str, tuple[float, int]] = {}  # the scale and the zero point of inputs and outputs

    @property
    def has_states(self) -> bool:
        """A node has them in a list, as its attribute `states`."""
        return any("states" in node.attributes for node in self.nodes)


def adopted(array: Array) -> Value:
    """A constant that takes the array over, without a copy."""
    return constant_of(Held(Constant(array)), Type(array.shape, array.dtype.name))


def require_size(name: str, shape: Sequence[int], dtype: Any) -> None:
    if min(shape, default=0) < 0:
        raise ValidationError(f"{name} has a negative size, {tuple(shape)}")
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size > MAX_BYTES:
        raise ValidationError(
            f"{name} would be {np.dtype(dtype)} {tuple(shape)}, {size} bytes; the limit is 2 GiB"
        )


def in_order(nodes: Iterable[Node], given: Iterable[str], outputs: Iterable[str]) -> tuple[Node, ...]:
    """The nodes that the outputs need. They keep their order, unless one comes before its inputs."""
    nodes, defined = list(nodes), {"", *given}
    makers: dict[str, int] = {}
    for index, node in enumerate(nodes):
        for name in filter(None, node.outputs):
            require(name not in defined and name not in makers, f"the value {name!r} is defined twice")
            makers[name] = index

    def makers_of(names: Iterable[str]) -> list[int]:
        for name in names:
            require(name in defined or name in makers, f"nothing defines the value {name!r}")
        return [makers[name] for name in names if name in makers]

    needed = set(waiting := makers_of(list(outputs)))
    while waiting:
        new = set(makers_of(nodes[waiting.pop()].inputs)) - needed
        needed |= new
        waiting += new

    ordered: dict[int, Node] = {}
    entered: set[int] = set()
    stack = sorted(needed, reverse=True)
    while stack:
        index = stack[-1]
        if missing := [maker for maker in makers_of(nodes[index].inputs) if maker not in ordered]:
            require(index not in entered, f"the node {nodes[index].name} depends on its own result")
            entered.add(index)
            stack += missing
        else:
            ordered.setdefault(stack.pop(), nodes[index])
    return tuple(ordered.values())
