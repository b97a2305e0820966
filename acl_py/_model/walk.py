"""Tracing a model: each node's function is called in turn."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from typing import Any, NamedTuple

import numpy as np

from .._graph.arrays import QuantizedArray, leaves, map_nested
from .._graph.graph import Graph
from .._graph.passes.folding import folded
from .._graph.trace import Trace
from .._graph.types import Type, require
from .._graph.value import Origin, Value, array_of, coming_from, origin
from .._values.data_types import Array
from ..errors import UnavailableError, ValidationError
from .model import Node
from .operators import Operator
from .xp import Data, as_value

MAX_COMPUTED_BYTES = 4 << 30
# What an operator's function may raise for a node that makes no sense.
_NONSENSE = (ValidationError, TypeError, LookupError, ValueError, ArithmeticError, AttributeError)


class Body(NamedTuple):
    """Its inputs are its own, and then those that it has `captured` from outside."""

    traceable: Traceable
    captured: tuple[str, ...]

    @property
    def own_inputs(self) -> Sequence[str]:
        return self.traceable.inputs[: len(self.traceable.inputs) - len(self.captured)]


class Step(NamedTuple):
    node: Node
    operator: Operator
    keywords: dict[str, Any]
    titles: tuple[tuple[str, str], ...]
    bodies: dict[str, Body]

    def inputs_in(self, positions: Iterable[int]) -> set[str]:
        inputs = self.node.own_inputs if self.bodies else self.node.inputs
        return {inputs[at] for at in positions if at < len(inputs)}

    @property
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
        fixed: Set[str] = frozenset(),
    ) -> None:
        self.name, self.inputs, self.outputs, self.steps, self.fixed = name, inputs, outputs, steps, fixed
        used = {*outputs, *(name for step in steps for name in step.node.inputs)}
        self.weights = {name: weights[name] for name in used if name in weights}

    def trace(self, values: dict[str, Data], trace: Trace) -> dict[str, Any]:
        """`values` has the weights and the inputs, and gets all the others."""
        walk = Walk(values)
        with walk.started():
            for step in self.steps:
                walk.visit(step)
                for title, name in step.titles:
                    if isinstance(value := values[name], Value) and not value.is_static:
                        trace.name(title, value)
        return {name: map_nested(as_value, values[name]) for name in self.outputs}


def known(name: str, x: Data) -> Array:
    """The values of a constant. ACL works out those that NumPy has not."""
    if not isinstance(x, Value):
        return np.asarray(x)
    if x.op != "constant":
        require(x.is_static, f"{name!r} must be a constant")
        x = folded(Graph({}, x, (), {})).outputs
    return array_of(x)


def _called(step: Step, values: Mapping[str, Data], call: Callable[[], Any]) -> Sequence[Data]:
    node = step.node
    try:
        results = call()
        results = results if isinstance(results, (list, tuple)) else [results]
        if any(node.outputs[len(results) :]):
            raise ValidationError(f"gives {len(results)} output(s) here, not {len(node.outputs)}")
    except (UnavailableError, *_NONSENSE) as error:
        inputs = leaves([values[name] for name in node.own_inputs if name])
        given = ", ".join(str(Type(x.shape, x.dtype.name)) for x in inputs[:8]) or "no inputs"
        kind = UnavailableError if isinstance(error, UnavailableError) else ValidationError
        raise kind(f"{node.origin}: {error}. It was given {given}") from None
    return results


def run_on_arrays(
    step: Step, values: Mapping[str, Any], bodies: Mapping[str, Callable[..., Any]]
) -> list[Any]:
    inputs = [values[name] if name else None for name in step.node.own_inputs]
    with np.errstate(all="ignore"):
        results = _called(
            step, values, lambda: step.operator.function(*inputs, **{**step.keywords, **bodies})
        )
    return [np.asarray(one) if isinstance(one, np.generic) else one for one in results]


class Walk:
    def __init__(self, values: dict[str, Data]) -> None:
        self.values = values
        self._computed_bytes = 0

    @contextlib.contextmanager
    def started(self) -> Iterator[None]:
        with coming_from(Origin()), np.errstate(all="ignore"):
            yield

    def visit(self, step: Step) -> None:
        node, keywords = step.node, step.keywords
        origin.set(node.origin)
        if step.bodies:
            keywords = keywords | {
                name: functools.partial(self._inline, body) for name, body in step.bodies.items()
            }
        results = _called(
            step, self.values, lambda: step.operator.function(*self._arguments(step), **keywords)
        )
        for name, result in zip(node.outputs, results, strict=False):
            if not isinstance(result, (Value, list, QuantizedArray)):
                result = np.asarray(result)
                self._computed_bytes += result.nbytes * result.flags.owndata
            self.values[name] = result
        if self._computed_bytes > MAX_COMPUTED_BYTES:
            raise ValidationError("the model's computed constants would pass the limit of 4 GiB")

    def _inline(self, body: Body, *inputs: Data) -> list[Data]:
        model = body.traceable
        given = [*inputs, *(self.values[name] for name in body.captured)]
        inner = Walk({**model.weights, **dict(zip(model.inputs, given, strict=True))})
        with inner.started():
            for step in model.steps:
                inner.visit(step)
        return [inner.values[name] for name in model.outputs]

    def _arguments(self, step: Step) -> list[Data]:
        operator, values = step.operator, self.values
        names = step.node.own_inputs if step.bodies else step.node.inputs
        needs_all = operator.constants_only or operator.is_staged(step.keywords)
        inputs, arrays, has_data = [], [], False
        for at, name in enumerate(names):
            array = x = values[name] if name else None
            if type(x) is Value and at not in operator.measured:
                if x.op == "constant" or at in operator.known or needs_all:
                    array = known(name, x)
                else:
                    has_data = True
            inputs.append(x)
            arrays.append(array)
        if needs_all or (operator.on_arrays and not has_data):
            return arrays
        for at, x in enumerate(inputs):
            if at in operator.known or at in operator.scales:
                inputs[at] = arrays[at]
            elif type(x) is np.ndarray and not step.bodies:
                inputs[at] = as_value(x)
        return inputs
