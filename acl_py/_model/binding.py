"""Finding each node's operator, and working out the constants, once for a model."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .._graph.types import require
from .._graph.value import Value
from .._providers import provider
from .model import Model, Node, adopted
from .operators import Operator, Operators
from .walk import Body, Step, Traceable, Walk
from .xp import Data, as_array

_SHOWN_NODES = 5
_EDGE_TYPES = ("bool", "float16", "float32", "int16", "int32", "int64", "int8", "uint16", "uint32", "uint8")
Custom = Mapping[str, Callable[..., Any]]


def _operator_of(node: Node, model: Model, custom: Custom) -> Operator | None:
    if node.op in custom:
        return Operator(custom[node.op])
    operators: Operators = provider(f"{model.format} operators").OPERATORS
    return operators.find(node)


def _note_what_is_lacking(
    model: Model, custom: Custom, constants: set[str], lacking: dict[str, list[str]]
) -> None:
    custom, constants = {**custom, **model.custom}, {"", *constants, *model.weights}
    for node in model.nodes:
        operator = _operator_of(node, model, custom)
        objection = "" if operator is None else operator.objection(node._replace(inputs=node.own_inputs))
        measured = () if operator is None or objection else operator.measured
        if all(name in constants or at in measured for at, name in enumerate(node.inputs)):
            constants.update(node.outputs)
        elif objection is None and operator is not None and operator.constants_only:
            objection = ""
        if objection is not None:
            lacking.setdefault(f"{node.op} {objection}".strip(), []).append(node.name)
        for body in node.bodies.values():
            _note_what_is_lacking(body, custom, constants, lacking)


def _refuse_what_is_lacking(model: Model) -> None:
    lacking: dict[str, list[str]] = {}
    _note_what_is_lacking(model, {}, set(), lacking)
    lines, reasons = [], []
    for what, nodes in sorted(lacking.items()):
        more = f" and {len(nodes) - _SHOWN_NODES} more" if len(nodes) > _SHOWN_NODES else ""
        lines.append(f"\n  {what}: {', '.join(nodes[:_SHOWN_NODES])}{more}")
    for name, dtype, _ in model.inputs:
        if dtype and dtype not in _EDGE_TYPES:
            reasons.append(f"the input {name!r} is {dtype}, in which ACL does not compute")
    if lines:
        reasons.append(
            f"it needs {len(lines)} operator(s) that acl_py lacks, in these nodes:{''.join(lines)}"
        )
    require(not reasons, "; ".join(reasons))


def bound(model: Model) -> tuple[Model, Traceable]:
    """Both with the constants worked out. A refusal lists all that blocks the model."""
    _refuse_what_is_lacking(model)
    traceable = _bound(model, {}, {})
    nodes = tuple(step.node for step in traceable.steps)
    return model._replace(nodes=nodes, weights=dict(traceable.weights)), traceable


def _bound(model: Model, custom: Custom, outer_weights: Mapping[str, Value]) -> Traceable:
    custom, steps = {**custom, **model.custom}, []
    for node in model.nodes:
        operator = _operator_of(node, model, custom)
        assert operator is not None
        steps.append(Step(node, operator, operator.keywords(node), tuple(node.titles().items()), {}))
    inherited = {name: outer_weights[name] for name in model.captured if name in outer_weights}
    steps, weights = _folded(steps, inherited | model.weights, model.outputs)
    for step in steps:
        for name, body in step.node.bodies.items():
            captured = tuple(one for one in body.captured if one not in weights)
            step.bodies[name] = Body(_bound(body, custom, weights), captured)
    inputs = [one.name for one in model.inputs] + [name for name in model.captured if name not in inherited]
    return Traceable(model.name, inputs, model.outputs, steps, weights)


def _folded(
    steps: Sequence[Step], weights: dict[str, Value], outputs: Sequence[str]
) -> tuple[list[Step], dict[str, Value]]:
    """The steps that depend on the model's inputs or need ACL, and the constants that those read."""
    walk, left = Walk(dict(weights)), []
    with walk.started():
        for step in steps:
            inputs: list[Data] = [walk.values.get(name) for name in step.node.inputs if name]
            if all(x is not None for x in inputs) and (
                step.operator.on_arrays or (step.operator.widens and inputs[0].dtype.isbuiltin != 1)
            ):
                walk.visit(step)
            else:
                left.append(step)
    used = {*outputs, *(name for step in left for name in step.node.inputs)}
    # An Identity gives a weight another name, and both must be one constant.
    same = {id(as_array(value)): value for value in weights.values()}
    return left, {
        name: found if isinstance(found, Value) else same.setdefault(id(found), adopted(found))
        for name, found in walk.values.items()
        if name in used
    }
