"""The bases of the generated classes: everything with validate and configure, and layers."""

from __future__ import annotations

from typing import Any, ClassVar

from .._engine.operand import Operand
from .._engine.plan import Plan, Step
from .._engine.program import try_out
from .._engine.runner import Runner
from .._generated.enums import ErrorCode
from .._rules.call import Call, map_tensors
from .._values.info import TensorInfo, expect
from .._values.kinds import TensorOf
from .._values.scalars import Status
from .._values.signature import Overload, resolve
from ..errors import ValidationError
from .memory_manager import MemoryManagerOnDemand
from .tensor import BaseTensor, OwningTensor, Tensor


class Configurable(Runner):
    _backend: ClassVar[str]
    _overloads: ClassVar[tuple[Overload, ...]]
    _composite: ClassVar[bool] = True  # whether a rule may add other layers to the plan

    def __init__(self) -> None:
        super().__init__()
        self._arguments: tuple[Overload, tuple[Any, ...]] | None = None

    @classmethod
    def _tensor_class(cls) -> type[OwningTensor]:
        if cls._backend in ("NE", "CPP"):
            return Tensor
        from . import gpu

        return gpu.CLTensor if cls._backend == "CL" else gpu.GCTensor

    @classmethod
    def _pack_ids(cls, step: Step) -> list[int]:
        """For what runs on an ITensorPack, the id of each of the step's tensors."""
        return []

    @classmethod
    def _add_to(
        cls,
        plan: Plan,
        overload: Overload,
        arguments: tuple[Any, ...],
        names: tuple[str, ...],
        changing: bool = False,
    ) -> None:
        """Plans one call. An info among the arguments stands for a tensor of its own."""

        def as_operand(value: BaseTensor | TensorInfo, name: str) -> Operand:
            tensor = cls._tensor_class()._of(value._spec) if isinstance(value, TensorInfo) else value
            operand = Operand(name, tensor)
            operand.spec = plan.specs.setdefault(tensor, tensor._spec)
            return operand

        operands = tuple(
            [map_tensors(value, name, as_operand) for value, name in zip(arguments, names, strict=True)]
        )
        Call(plan, cls, overload, operands, title=cls._name, changing=changing).expand()

    @classmethod
    def _validate(cls, /, *args: Any, **kwargs: Any) -> Status:
        try:
            index, arguments = resolve([overload.validate for overload in cls._overloads], args, kwargs)
            plan, overload = Plan(), cls._overloads[index]
            infos = map_tensors(arguments, "", lambda value, _: TensorInfo._of(value._spec))
            cls._add_to(plan, overload, infos, overload.validate.names)
            try_out(plan)
        except ValidationError as error:
            return Status(ErrorCode.RUNTIME_ERROR, str(error))
        return Status()

    def _configure(self, /, *args: Any, **kwargs: Any) -> None:
        index, arguments = resolve([overload.configure for overload in self._overloads], args, kwargs)
        self._configure_with(self._overloads[index], arguments)

    def _configure_with(self, overload: Overload, arguments: tuple[Any, ...]) -> None:
        plan = Plan()
        self._add_to(plan, overload, arguments, overload.configure.names)
        with self._lock:
            self._install(plan)
            self._arguments = (overload, arguments)
            self._changing = False
            self._moving.clear()

    def _replan(self) -> Plan:
        assert self._arguments is not None
        plan, (overload, arguments) = Plan(), self._arguments
        self._add_to(plan, overload, arguments, overload.configure.names, self._changing)
        return plan

    def _update(self) -> None:
        with self._lock:
            self._current_program()

    def _use_manager(self, manager: MemoryManagerOnDemand | None) -> None:
        if manager is not None:
            self._manager = expect(manager, MemoryManagerOnDemand, f"{self._name}: memory_manager")
            manager._serve(self, self._tensor_class())

    def __repr__(self) -> str:
        if self._arguments is None:
            return f"<{self._name}, not configured>"
        overload, arguments = self._arguments
        tensors: list[str] = []
        for value, name in zip(arguments, overload.configure.names, strict=True):
            map_tensors(
                value, name, lambda tensor, inner: tensors.append(f"{inner}: {tensor._spec.describe()}")
            )
        return f"<{self._name} {'; '.join(tensors)}>"


class Layer(Configurable):
    """ACL's IFunction. A layer keeps its tensors alive, and always computes from their present values."""

    def _configure_with(self, overload: Overload, arguments: tuple[Any, ...]) -> None:
        # LSTMParams takes infos and any tensor, as validate and every back end use it.
        check = TensorOf(self._tensor_class()._interface).accept
        for value, name in zip(arguments, overload.configure.names, strict=True):
            map_tensors(value, name, lambda tensor, inner: check(tensor, f"{self._name}.configure: {inner}"))
        super()._configure_with(overload, arguments)

    def run(self) -> None:
        """Computes the outputs, and allocates those that have no memory."""
        if outcome := self._go():
            self._recover(outcome)

    def prepare(self) -> None:
        """Does the one-off work, such as reshaping weights, ahead of the first run."""
        self._prepare()
