"""A front end's table of operators."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from .model import Node

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Operator:
    """function(*inputs, **attributes). An attribute for which it has no parameter is refused.

    An input comes as a traced value, or None if it is absent, unless its parameter is named in one of these:

    known:    it sets a shape or axes, so its values are needed to build. It comes as an array.
    scales:   it comes as an array if it is a constant or one of the model's inputs.
    measured: only its shape and its type matter.

    A function that is written over `xp` sets `on_arrays`, and gets arrays if all its inputs are constants.
    One that `widens` turns a constant of a type that ACL lacks, such as int4, into an array, once.
    One with a parameter `output_count` is told how many outputs the node has, and one with `memory` gets a
    dict that lasts.

    stages.py goes by these:

    keeps_sizes: no input is larger than its result, so where that sets a shape, NumPy can work it out.
    staged:      its result's size depends on the values, so it gets arrays. Or a test of the attributes.
    is_random:   it runs on each call, between stages.
    control_inputs, control_outputs: how many of its first inputs its bodies do not get, and how many of their
                 first outputs steer it.
    feedback:    the input of a body that takes its first output in the next round.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        known: str = "",
        scales: str = "",
        measured: str = "",
        on_arrays: bool = False,
        constants_only: bool = False,
        widens: bool = False,
        staged: bool | Callable[..., bool] = False,
        is_random: bool = False,
        control_inputs: int = 0,
        control_outputs: int = 0,
        feedback: int | None = None,
    ) -> None:
        self.keeps_sizes, self._staged, self.is_random = False, staged, is_random
        self.control_inputs, self.control_outputs, self.feedback = control_inputs, control_outputs, feedback
        self.function, self.constants_only, self.widens = function, constants_only, widens
        self.on_arrays = on_arrays or constants_only
        self._roles = known, scales, measured

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    def _positions(self, names: str) -> frozenset[int]:
        return frozenset(map(list(self.signature.parameters).index, names.split()))

    @functools.cached_property
    def known(self) -> frozenset[int]:
        return self._positions(self._roles[0])

    @functools.cached_property
    def scales(self) -> frozenset[int]:
        return self._positions(self._roles[1])

    @functools.cached_property
    def measured(self) -> frozenset[int]:
        return self._positions(self._roles[2])

    def is_staged(self, keywords: dict[str, Any]) -> bool:
        return self.is_random or (
            self._staged if isinstance(self._staged, bool) else self._staged(**keywords)
        )

    def keywords(self, node: Node) -> dict[str, Any]:
        extras = {"output_count": len(node.outputs), "memory": {}}
        return {
            **node.attributes,
            **{name: extras[name] for name in extras if name in self.signature.parameters},
        }

    def objection(self, node: Node) -> str | None:
        """Why the function cannot be called for this node."""
        parameters = self.signature.parameters
        takes_any = any(one.kind is one.VAR_KEYWORD for one in parameters.values())
        for name, given in node.attributes.items():
            if name not in parameters and not takes_any:  # or else the function that gets it refuses
                return f"with the attribute {name}"
            kind = type(parameters[name].default) if name in parameters else None
            if kind in (int, float, str) and type(given) is not kind:
                return f"with an attribute {name} that is no {kind.__name__}"
        try:
            self.signature.bind(*node.inputs, **self.keywords(node))
        except TypeError as error:
            return f"with {error}"
        for name, parameter in zip(node.inputs, parameters.values(), strict=False):
            if (
                not name
                and parameter.default is parameter.empty
                and parameter.kind < parameter.VAR_POSITIONAL
            ):
                return f"without its input {parameter.name}"
        return None


class Operators:
    def __init__(self) -> None:
        self._versions: dict[str, dict[int, Operator]] = {}

    def register(self, *names: str, since: int = 0, **traits: Any) -> Callable[[_Function], _Function]:
        """A decorator. `since` is the first version with this meaning, and `traits` are those of Operator."""

        def decorator(function: _Function) -> _Function:
            for name in names:
                self._versions.setdefault(name, {})[since] = Operator(function, **traits)
            return function

        return decorator

    def mark_as_keeping_sizes(self, *names: str) -> None:
        for name in names:
            for operator in self._versions[name].values():
                operator.keeps_sizes = True

    def find(self, node: Node) -> Operator | None:
        versions = self._versions.get(node.op, {})
        fitting = [since for since in versions if since <= node.version]
        return versions[max(fitting)] if fitting else None

    def newest(self) -> dict[str, Operator]:
        return {name: versions[max(versions)] for name, versions in sorted(self._versions.items())}
