"""A trace: the mirror calls that a function of ops makes, each planned through its rule."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from .. import _rules
from .._engine.memory import Memory, address_of
from .._engine.plan import READ, WRITE, Plan
from .._generated import build_config
from .._mirror.layer import Configurable
from .._mirror.tensor import BaseTensor, OwningTensor
from .._values.data_types import Array
from .._values.info import Spec
from .._values.signature import resolve
from ..errors import UnavailableError, ValidationError
from .arrays import same_bits


class View(BaseTensor):
    """All the bytes of another tensor under another info, so that a reshape costs nothing."""

    def __init__(self, base: OwningTensor, spec: Spec) -> None:
        self._base, self._spec = base, spec

    @property
    def _interface(self) -> str:  # type: ignore[override]
        return self._base._interface

    @property
    def _root(self) -> OwningTensor:
        return self._base

    @property
    def _memory(self) -> Memory | None:  # type: ignore[override]
        memory = self._base._memory
        shape, dtype = self._spec.numpy_form()
        return memory and Memory(memory.block, memory.array.reshape(-1).view(dtype).reshape(shape))

    def _set_spec(self, spec: Spec) -> None:
        self._spec = spec


class Node:
    """One call of configure. Making it checks the arguments and fills in the empty outputs."""

    def __init__(self, title: str, layer: type[Configurable], /, *args: Any, **kwargs: Any) -> None:
        index, arguments = resolve([overload.configure for overload in layer._overloads], args, kwargs)
        self.title, self.layer, self._overload = title, layer, layer._overloads[index]
        self.family = _rules.family_of(layer._name)
        self.arguments: dict[str, Any] = dict(zip(self._overload.configure.names, arguments, strict=True))
        self.plan = self.planned(changing=False)
        self.reads, self.writes = self._tensors(READ), self._tensors(WRITE)
        self.untuned: Node | None = None  # the convolution that tuning has replaced by this one

    def planned(self, changing: bool) -> Plan:
        plan = Plan()
        self.layer._add_to(
            plan, self._overload, tuple(self.arguments.values()), tuple(self.arguments), changing
        )
        plan.commit()
        return plan

    def _tensors(self, flag: int) -> set[OwningTensor]:
        return {use.operand.tensor._root for step in self.plan.steps for use in step.uses if use.flags & flag}

    def replaced(self, **changes: Any) -> Node:
        return Node(self.title, self.layer, **self.arguments | changes)

    def sibling(self, family: str, /, *args: Any, **kwargs: Any) -> Node:
        return Node(self.title, layer_class(self.layer._backend, family), *args, **kwargs)

    def configured(self) -> Any:
        """A mirror layer that runs this node alone."""
        layer = self.layer()
        layer._configure_with(self._overload, tuple(self.arguments.values()))
        return layer


def layer_class(backend: str, family: str) -> type[Configurable]:
    if (backend, family) == ("CL", "ElementwiseDivision"):
        family = "ArithmeticDivision"
    try:
        return _rules.layer_class(backend, family)
    except ValidationError:
        raise UnavailableError(f"ACL {build_config.VERSION} has no {backend}{family}") from None


class Trace:
    def __init__(self, backend: str | None, *, eager: bool) -> None:
        if backend is None:
            backend = "ne" if "NE" in build_config.BACKENDS else "cl"
        if not isinstance(backend, str) or backend.lower() not in ("ne", "cl"):
            raise ValidationError(f"backend must be 'ne' or 'cl', not {backend!r}")
        self.backend = backend.upper()
        self.tensor_class = layer_class(self.backend, "ActivationLayer")._tensor_class()
        self.tensor_class._start_backend()
        self.eager = eager
        self.is_open = True
        self.title = ""  # the op that is being traced, and the user's line
        self.nodes: list[Node] = []
        self.transposed: dict[Any, OwningTensor] = {}
        self._constants: dict[Any, OwningTensor] = {}

    def variable(self, spec: Spec) -> OwningTensor:
        # An eager op's weights are inputs too. They count as constant until they are seen to change.
        return self.tensor_class._of(spec._replace(constant=self.eager))

    def constant(self, spec: Spec, values: Array) -> OwningTensor:
        """A copy of the values. Weights that several layers use are copied once."""
        key = (address_of(values), values.strides, spec)
        known = self._constants.get(key)
        if known is None or not same_bits(known._read().reshape(values.shape), values):
            known = self._constants[key] = self.tensor_class._of(spec, values)
        return known

    def close(self) -> list[Node]:
        """Hands the nodes over, and keeps no weights alive."""
        nodes, self.nodes, self.is_open = self.nodes, [], False
        self.transposed.clear()
        self._constants.clear()
        return nodes


def needed(nodes: list[Node], outputs: Iterable[OwningTensor]) -> list[Node]:
    """The nodes that the outputs depend on."""
    wanted, kept = set(outputs), []
    for node in reversed(nodes):
        if not wanted.isdisjoint(node.writes):
            wanted |= node.reads
            kept.append(node)
    return kept[::-1]
