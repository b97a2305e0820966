"""ACL's stateless operators: configured on infos, and run on a pack of tensors."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from .._engine.plan import READ, Step
from .._generated.enums import TensorType
from .._values.dimensions import as_integer, without_trailing_ones
from .._values.info import Spec, TensorInfo, expect
from .._values.kinds import INFO
from .._values.signature import Overload
from ..errors import ValidationError
from .layer import Configurable
from .tensor import ITensor, OwningTensor, Tensor

_SOURCE, _DESTINATION = TensorType.ACL_SRC_0.value, TensorType.ACL_DST.value


class ITensorPack:
    """Tensors by TensorType: ACL_SRC_0, ACL_SRC_1, ... in the order of configure's inputs, and ACL_DST."""

    def __init__(
        self, tensors: Mapping[Any, ITensor | None] | Iterable[tuple[int, ITensor | None]] = ()
    ) -> None:
        self._tensors: dict[int, ITensor] = {}
        for id, tensor in dict(tensors).items():
            self.add_tensor(id, tensor)

    def add_tensor(self, id: int, tensor: ITensor | None) -> None:
        id = as_integer(id, 0, 2**31 - 1, "a pack's id")
        if tensor is None:
            self.remove_tensor(id)
        else:
            self._tensors[id] = expect(tensor, ITensor, "a pack's tensor")  # type: ignore[type-abstract]

    def get_tensor(self, id: int) -> ITensor | None:
        return self._tensors.get(id)

    add_const_tensor = add_tensor
    get_const_tensor = get_tensor

    def remove_tensor(self, id: int) -> None:
        self._tensors.pop(id, None)

    def size(self) -> int:
        return len(self._tensors)

    def empty(self) -> bool:
        return not self._tensors

    def __repr__(self) -> str:
        return f"ITensorPack({self._tensors})"


def pack_id(overload: Overload, parameter: int) -> int:
    """Inputs come before the outputs, so an input's id is its position."""
    writes = [one.writes for one in overload.configure.parameters]
    return _DESTINATION + sum(writes[:parameter]) if writes[parameter] else _SOURCE + parameter


def _id_name(id: int) -> str:
    return f"ACL_DST_{id - _DESTINATION}" if id >= _DESTINATION else f"ACL_SRC_{id - _SOURCE}"


def _essence(spec: Spec) -> Spec:
    return Spec(
        without_trailing_ones(spec.shape), spec.data_type, spec.channels, spec.layout, spec.quantization
    )


class Packed(Configurable):
    """Is configured on private tensors, which borrow the memory of a pack's for each run."""

    def __init__(self) -> None:
        super().__init__()
        self._slots: dict[int, OwningTensor] = {}

    @classmethod
    def _takes_pack(cls) -> bool:
        """Older kernels are configured on tensors instead."""
        return cls._overloads[0].configure.parameters[0].kind is INFO

    @classmethod
    def _pack_ids(cls, step: Step) -> list[int]:
        return [pack_id(step.overload, use.parameter) for use in step.uses if cls._takes_pack()]

    def _configure_with(self, overload: Overload, arguments: tuple[Any, ...]) -> None:
        infos = {index: value for index, value in enumerate(arguments) if isinstance(value, TensorInfo)}
        tensors = {index: Tensor._of(info._spec) for index, info in infos.items()}
        with self._lock:
            super()._configure_with(
                overload, tuple(tensors.get(index, value) for index, value in enumerate(arguments))
            )
            self._slots = {pack_id(overload, index): tensor for index, tensor in tensors.items()}
        for index, info in infos.items():
            info._spec = tensors[index]._spec

    def _borrow(self, pack: ITensorPack) -> None:
        plan = self._configured()
        given = expect(pack, ITensorPack, f"{self._name}: the argument of run")._tensors
        if _DESTINATION not in self._slots and given.get(_DESTINATION) not in (None, given.get(_SOURCE)):
            raise ValidationError(
                f"{self._name} was configured in place, so the pack's ACL_DST must be its ACL_SRC"
            )
        for id, own in self._slots.items():
            tensor = given.get(id)
            if tensor is None or _essence(tensor._spec) != _essence(own._spec):
                found = "nothing" if tensor is None else repr(tensor)
                raise ValidationError(
                    f"{self._name}: the pack's {_id_name(id)} must be a tensor of {own._spec.describe()}, "
                    f"as configured, but it has {found} there"
                )
        for id, own in self._slots.items():
            tensor = given[id]
            if tensor._memory is None and tensor._root._group is None:
                uses = [use for step in plan.steps for use in step.uses if use.operand.tensor is own]
                if not any(use.flags & READ for use in uses):
                    tensor._root.allocator().allocate()
            memory = tensor._required_memory()
            if own._memory is not memory:
                own._set_memory(memory)


class Operator(Packed):
    """ACL's IOperator. Its workspace is allocated for it, so a pack holds the inputs and the output alone."""

    def run(self, tensors: ITensorPack) -> None:
        with self._lock:
            self._borrow(tensors)
            if outcome := self._go():
                self._recover(outcome)

    def prepare(self, constants: ITensorPack) -> None:
        """Does the one-off work ahead of the first run. With weights alone in the pack, it is left to that
        run.
        """
        with self._lock:
            self._configured()
            if self._slots.keys() <= expect(constants, ITensorPack, "constants")._tensors.keys():
                self._borrow(constants)
                self._prepare()
