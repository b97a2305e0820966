"""Tracing a model: each node's function is called in turn."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._graph.graph import Graph, rewrite
from .._graph.passes.folding import fold
from .._graph.trace import Trace
from .._graph.types import Type, require
from .._graph.value import Origin, Value, coming_from
from .._values.data_types import Array
from ..errors import UnavailableError, ValidationError
from .model import Model, Node, adopted
from .operators import Operator, Operators
from .xp import Data, as_array, as_value

MAX_COMPUTED_BYTES = 4 << 30
_SHOWN_NODES = 5
# What an operator's function may raise for a node that makes no sense.
_NONSENSE = (ValidationError, TypeError, LookupError, ValueError, ArithmeticError, AttributeError)


class Step(NamedTuple):
    node: Node
    operator: Operator
    keywords: dict[str, Any]

    def inputs_in(self, positions: Iterable[int]) -> set[str]:
        return {self.node.inputs[at] for at in positions if at < len(self.node.inputs)}

    def read(self) -> list[str]:
        """The inputs whose values matter."""
        return [name for at, name in enumerate(self.node.inputs) if name and at not in self.operator.measured]


class Traceable:
    """A model whose nodes have their operators, and whose constants are worked out."""

    def __init__(self, model: Model, operators: Operators) -> None:
        lacking: dict[str, list[str]] = {}
        steps = []
        for node in model.nodes:
            operator = operators.find(node)
            objection = "" if operator is None else operator.objection(node)
            if operator is not None and objection is None:
                steps.append(Step(node, operator, operator.keywords(node)))
            else:
                lacking.setdefault(f"{node.op} {objection}".strip(), []).append(node.name)
        self.fixed = _fixed_inputs(steps) & {one.name for one in model.inputs}
        for node in _needing_constants(steps, {*model.weights, *self.fixed}):
            lacking.setdefault(node.op, []).append(node.name)
        _refuse(lacking)
        self.steps, weights = _folded(steps, model)
        self.model = model._replace(nodes=tuple(step.node for step in self.steps), weights=weights)

    def trace(self, inputs: dict[str, Data], trace: Trace) -> dict[str, Value]:
        walk = _Walk({**self.model.weights, **inputs})
        for step in self.steps:
            walk.visit(step)
            for title, name in step.node.titles().items():
                if isinstance(value := walk.values[name], Value) and not value.is_static:
                    trace.name(title, value)
        return {name: as_value(walk.values[name]) for name in self.model.outputs}


def _fixed_inputs(steps: Sequence[Step]) -> set[str]:
    """The values that must be known to build the graph, and those that had better be."""
    needed, scales = set[str](), set[str]()
    for step in reversed(steps):
        scales |= step.inputs_in(step.operator.scales)
        needed |= step.inputs_in(step.operator.known) - {""}
        if not needed.isdisjoint(step.node.outputs):
            needed.update(step.read())
    return needed | scales


def _needing_constants(steps: Sequence[Step], constants: set[str]) -> list[Node]:
    """The nodes that get data, and whose operators take none."""
    found = []
    for step in steps:
        if constants.issuperset(step.read()):
            constants.update(step.node.outputs)
        elif step.operator.constants_only:
            found.append(step.node)
    return found


def _refuse(lacking: dict[str, list[str]]) -> None:
    lines = []
    for what, nodes in sorted(lacking.items()):
        more = f" and {len(nodes) - _SHOWN_NODES} more" if len(nodes) > _SHOWN_NODES else ""
        lines.append(f"\n  {what}: {', '.join(nodes[:_SHOWN_NODES])}{more}")
    require(
        not lines, f"it needs {len(lines)} operator(s) that acl_py lacks, in these nodes:{''.join(lines)}"
    )


def _folded(steps: Sequence[Step], model: Model) -> tuple[list[Step], dict[str, Value]]:
    """The steps that depend on the model's inputs or need ACL, and the constants that those read."""
    walk, left = _Walk(dict(model.weights)), []
    for step in steps:
        if step.operator.on_arrays and all(name in walk.values for name in step.node.inputs if name):
            walk.visit(step)
        else:
            left.append(step)
    used = {*model.outputs, *(name for step in left for name in step.node.inputs)}
    # An Identity gives a weight another name, and both must be one constant.
    same = {id(as_array(value)): value for value in model.weights.values()}
    weights = {}
    for name, found in walk.values.items():
        if name in used:
            weights[name] = found if isinstance(found, Value) else same.setdefault(id(found), adopted(found))
    return left, weights


def _known(name: str, x: Data) -> Array:
    if isinstance(x, Value) and x.op != "constant":
        require(x.is_static, f"its input {name!r} must be a constant")
        x = rewrite(Graph({}, x, (), {}), fold).outputs
    return as_array(x)  # type: ignore[no-any-return]


class _Walk:
    def __init__(self, values: dict[str, Data]) -> None:
        self.values = values
        self._computed_bytes = 0

    def visit(self, step: Step) -> None:
        node = step.node
        try:
            with coming_from(Origin(node.op, node.name)), np.errstate(all="ignore"):
                self._keep(node, step.operator.function(*self._arguments(step), **step.keywords))
        except (UnavailableError, *_NONSENSE) as error:
            inputs = [self.values[name] for name in node.inputs if name]
            given = ", ".join(str(Type(x.shape, x.dtype.name)) for x in inputs)
            kind = UnavailableError if isinstance(error, UnavailableError) else ValidationError
            raise kind(f"{node.op} at {node.name}: {error}. It was given {given or 'no inputs'}") from None

    def _arguments(self, step: Step) -> list[Data]:
        operator, names = step.operator, step.node.inputs
        inputs = [self.values[name] if name else None for name in names]
        for at, name in enumerate(names):
            if name and (at in operator.known or operator.constants_only) and at not in operator.measured:
                inputs[at] = _known(name, inputs[at])
        arrays = [as_array(x) for x in inputs]
        if operator.on_arrays and all(
            at in operator.measured or not isinstance(x, Value) for at, x in enumerate(arrays)
        ):
            return arrays
        return [
            arrays[at] if x is None or at in operator.known or at in operator.scales else as_value(x)
            for at, x in enumerate(inputs)
        ]

    def _keep(self, node: Node, results: Data | Sequence[Data]) -> None:
        results = results if isinstance(results, (list, tuple)) else [results]
        if any(node.outputs[len(results) :]):
            raise ValidationError(f"gives {len(results)} output(s) here, not {len(node.outputs)}")
        for name, result in zip(node.outputs, results, strict=False):
            if name and not isinstance(result, Value):
                result = np.asarray(result)
                self._computed_bytes += result.nbytes * result.flags.owndata
            if name:
                self.values[name] = result
        require(
            self._computed_bytes <= MAX_COMPUTED_BYTES,
            "the model's computed constants would pass the limit of 4 GiB",
        )
