"""A trace: the mirror calls that a function of ops makes, each planned through its rule."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from .._engine.devices import device_of
from .._engine.memory import address_of
from .._engine.plan import READ, WRITE, Plan
from .._engine.runner import Runner
from .._engine.storage import RootStorage
from .._generated import build_config
from .._mirror import catalogue
from .._mirror.request import Request, is_raw
from .._rules.families import family_of
from .._values.data_types import Array
from .._values.info import Spec
from .._values.signature import NativeClass
from ..errors import UnavailableError, ValidationError
from .arrays import same_bits


class Node:
    """One call of configure. Making it checks the arguments and fills in the empty outputs."""

    def __init__(self, title: str, layer: NativeClass, /, *args: Any, **kwargs: Any) -> None:
        overload, arguments = layer.match(args, kwargs)
        self.title, self.layer, self.family = title, layer, family_of(layer.name)
        self._request = Request(layer, overload, arguments, is_raw(), managed=True)
        self.arguments: dict[str, Any] = dict(zip(overload.configure.names, arguments, strict=True))
        self.plan = self.planned(changing=False)
        self.reads, self.writes = self._tensors(READ), self._tensors(WRITE)
        self.untuned: Node | None = None  # the convolution that tuning has replaced by this one

    def planned(self, changing: bool) -> Plan:
        plan = self._request.plan(changing)
        plan.commit()
        return plan

    def _tensors(self, flag: int) -> set[RootStorage]:
        return {use.operand.storage.root for step in self.plan.steps for use in step.uses if use.flags & flag}

    def replaced(self, **changes: Any) -> Node:
        return Node(self.title, self.layer, **self.arguments | changes)

    def sibling(self, family: str, /, *args: Any, **kwargs: Any) -> Node:
        return Node(self.title, layer_class(self.layer.backend, family), *args, **kwargs)

    def configured(self) -> Runner:
        """Runs this node alone."""
        runner = Runner(self.layer.name)
        runner.configure(self._request.plan)
        return runner


def layer_class(backend: str, family: str) -> NativeClass:
    if (backend, family) == ("CL", "ElementwiseDivision"):
        family = "ArithmeticDivision"
    if native := catalogue.find(backend, family):
        return native
    raise UnavailableError(f"ACL {build_config.VERSION} has no {backend}{family}")


class Trace:
    def __init__(self, backend: str | None, *, eager: bool) -> None:
        if backend is None:
            backend = "ne" if "NE" in build_config.BACKENDS else "cl"
        if not isinstance(backend, str) or backend.lower() not in ("ne", "cl"):
            raise ValidationError(f"backend must be 'ne' or 'cl', not {backend!r}")
        self.backend = backend.upper()
        self.device = device_of(self.backend)
        self.device.start()
        self.eager = eager
        self.is_open = True
        self.title = ""  # the op that is being traced, and the user's line
        self.nodes: list[Node] = []
        self.transposed: dict[Any, RootStorage] = {}
        self._constants: dict[Any, RootStorage] = {}

    def variable(self, spec: Spec) -> RootStorage:
        # An eager op's weights are inputs too. They count as constant until they are seen to change.
        return RootStorage(self.device, spec._replace(constant=self.eager))

    def constant(self, spec: Spec, values: Array) -> RootStorage:
        """A copy of the values. Weights that several layers use are copied once."""
        key = (address_of(values), values.strides, spec)
        known = self._constants.get(key)
        if known is None or not same_bits(known.read().reshape(values.shape), values):
            known = self._constants[key] = RootStorage(self.device, spec, values)
        return known

    def close(self) -> list[Node]:
        """Hands the nodes over, and keeps no weights alive."""
        nodes, self.nodes, self.is_open = self.nodes, [], False
        self.transposed.clear()
        self._constants.clear()
        return nodes


def needed(nodes: list[Node], outputs: Iterable[RootStorage]) -> list[Node]:
    """The nodes that the outputs depend on."""
    wanted, kept = set(outputs), []
    for node in reversed(nodes):
        if not wanted.isdisjoint(node.writes):
            wanted |= node.reads
            kept.append(node)
    return kept[::-1]
