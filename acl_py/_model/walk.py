"""Tracing a model: each node's function is called in turn."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import Any, NamedTuple

import numpy as np

from .._graph.graph import Graph
from .._graph.passes.folding import folded
from .._graph.trace import Trace
from .._graph.types import Type, require
from .._graph.value import Origin, Value, array_of, coming_from, origin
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
    titles: tuple[tuple[str, str], ...]

    def inputs_in(self, positions: Iterable[int]) -> set[str]:
        return {self.node.inputs[at] for at in positions if at < len(self.node.inputs)}

    def read(self) -> list[str]:
        """The inputs whose values matter."""
        return [name for at, name in enumerate(self.node.inputs) if name and at not in self.operator.measured]


class Traceable:
    """Nodes with their operators. A graph is built for the values of the inputs that are `fixed`."""

    def __init__(
        self,
        name: str,
        inputs: Sequence[str],
        outputs: Sequence[str],
        steps: Sequence[Step],
        weights: Mapping[str, Value],
        fixed: Set[str],
    ) -> None:
        self.name, self.inputs, self.outputs, self.steps, self.fixed = name, inputs, outputs, steps, fixed
        used = {*outputs, *(name for step in steps for name in step.node.inputs)}
        self.weights = {name: weights[name] for name in used if name in weights}

    def trace(self, values: dict[str, Data], trace: Trace) -> dict[str, Value]:
        """`values` has the weights and the inputs, and gets all the others."""
        walk = _Walk(values)
        with walk.started():
            for step in self.steps:
                walk.visit(step)
                for title, name in step.titles:
                    if isinstance(value := values[name], Value) and not value.is_static:
                        trace.name(title, value)
        return {name: as_value(values[name]) for name in self.outputs}


def prepared(model: Model, operators: Operators) -> tuple[Model, Traceable]:
    """With its constants worked out. A refusal lists all that it lacks."""
    lacking: dict[str, list[str]] = {}
    steps = []
    for node in model.nodes:
        operator = operators.find(node)
        objection = "" if operator is None else operator.objection(node)
        if operator is not None and objection is None:
            steps.append(Step(node, operator, operator.keywords(node), tuple(node.titles().items())))
        else:
            lacking.setdefault(f"{node.op} {objection}".strip(), []).append(node.name)
    inputs = [one.name for one in model.inputs]
    fixed = _fixed_inputs(steps).intersection(inputs)
    for node in _needing_constants(steps, {*model.weights, *fixed}):
        lacking.setdefault(node.op, []).append(node.name)
    _refuse(lacking)
    steps, weights = _folded(steps, model)
    folded_model = model._replace(nodes=tuple(step.node for step in steps), weights=weights)
    return folded_model, Traceable(model.name, inputs, model.outputs, steps, weights, fixed)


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
    with walk.started():
        for step in steps:
            inputs: list[Data] = [walk.values.get(name) for name in step.node.inputs if name]
            if all(x is not None for x in inputs) and (
                step.operator.on_arrays or (step.operator.widens and inputs[0].dtype.isbuiltin != 1)
            ):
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


def _known(name: str, x: Value) -> Array:
    if x.op != "constant":
        require(x.is_static, f"its input {name!r} must be a constant")
        x = folded(Graph({}, x, (), {})).outputs
    return array_of(x)


class _Walk:
    def __init__(self, values: dict[str, Data]) -> None:
        self.values = values
        self._computed_bytes = 0

    @contextlib.contextmanager
    def started(self) -> Iterator[None]:
        with coming_from(Origin()), np.errstate(all="ignore"):
            yield

    def visit(self, step: Step) -> None:
        node = step.node
        origin.set(Origin(node.op, node.name))
        try:
            self._keep(node, step.operator.function(*self._arguments(step), **step.keywords))
        except (UnavailableError, *_NONSENSE) as error:
            inputs = [self.values[name] for name in node.inputs if name]
            given = ", ".join(str(Type(x.shape, x.dtype.name)) for x in inputs)
            kind = UnavailableError if isinstance(error, UnavailableError) else ValidationError
            raise kind(f"{node.op} at {node.name}: {error}. It was given {given or 'no inputs'}") from None

    def _arguments(self, step: Step) -> list[Data]:
        operator, names, values = step.operator, step.node.inputs, self.values
        inputs, arrays, has_data = [], [], False
        for at, name in enumerate(names):
            array = x = values[name] if name else None
            if type(x) is Value and at not in operator.measured:
                if x.op == "constant" or at in operator.known or operator.constants_only:
                    array = _known(name, x)
                else:
                    has_data = True
            inputs.append(x)
            arrays.append(array)
        if operator.on_arrays and not has_data:
            return arrays
        for at, x in enumerate(inputs):
            if at in operator.known or at in operator.scales:
                inputs[at] = arrays[at]
            elif x is not None and type(x) is not Value:
                inputs[at] = as_value(x)
        return inputs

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
        if self._computed_bytes > MAX_COMPUTED_BYTES:
            raise ValidationError("the model's computed constants would pass the limit of 4 GiB")
