"""ACL's stateless operators: configured on infos, and run on a pack of tensors."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from .._engine.devices import HOST
from .._engine.plan import READ, pack_id
from .._engine.storage import RootStorage
from .._generated.enums import TensorType
from .._values.dimensions import as_integer, without_trailing_ones
from .._values.info import Spec, TensorInfo, checked_type, set_spec, spec_of
from .._values.public import public
from .._values.signature import Overload
from ..errors import ValidationError
from .layer import Configurable
from .tensor import ITensor, storage_of

_SOURCE, _DESTINATION = TensorType.ACL_SRC_0.value, TensorType.ACL_DST.value


@public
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
            self._tensors[id] = checked_type(tensor, ITensor, "a pack's tensor")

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

    def __reduce__(self) -> tuple[Any, ...]:
        return ITensorPack, (self._tensors,)

    def __repr__(self) -> str:
        return f"ITensorPack({self._tensors})"


def id_name(id: int) -> str:
    return f"ACL_DST_{id - _DESTINATION}" if id >= _DESTINATION else f"ACL_SRC_{id - _SOURCE}"


def _essence(spec: Spec) -> Spec:
    return Spec(
        without_trailing_ones(spec.shape), spec.data_type, spec.channels, spec.layout, spec.quantization
    )


class Packed(Configurable):
    """Is configured on private storages, which borrow the memory of a pack's tensors for each run."""

    def __init__(self) -> None:
        super().__init__()
        self._slots: dict[int, RootStorage] = {}

    def _configure_with(self, overload: Overload, arguments: tuple[Any, ...]) -> None:
        infos = {index: value for index, value in enumerate(arguments) if isinstance(value, TensorInfo)}
        own = {index: RootStorage(HOST, spec_of(info)) for index, info in infos.items()}
        with self._runner.lock:
            super()._configure_with(
                overload, tuple(own.get(index, one) for index, one in enumerate(arguments))
            )
            self._slots = {pack_id(overload, index): storage for index, storage in own.items()}
        for index, info in infos.items():
            set_spec(info, own[index].spec)

    def _borrow(self, pack: ITensorPack) -> None:
        plan, name = self._runner.plan, self._runner.name
        given = checked_type(pack, ITensorPack, f"{name}: the argument of run")._tensors
        if _DESTINATION not in self._slots and given.get(_DESTINATION) not in (None, given.get(_SOURCE)):
            raise ValidationError(
                f"{name} was configured in place, so the pack's ACL_DST must be its ACL_SRC"
            )
        for id, own in self._slots.items():
            tensor = given.get(id)
            if tensor is None or _essence(storage_of(tensor).spec) != _essence(own.spec):
                found = "nothing" if tensor is None else repr(tensor)
                raise ValidationError(
                    f"{name}: the pack's {id_name(id)} must be a tensor of {own.spec.describe()}, "
                    f"as configured, but it has {found} there"
                )
        for id, own in self._slots.items():
            storage = storage_of(given[id])
            if storage.memory is None and storage.root.lender is None:
                uses = [use for step in plan.steps for use in step.uses if use.operand.storage is own]
                if not any(use.flags & READ for use in uses):
                    storage.root.allocate()
            memory = storage.required_memory()
            if own.memory is not memory:
                own.set_memory(memory)


class Operator(Packed):
    """ACL's IOperator. Its workspace is allocated for it, so a pack holds the inputs and the output alone."""

    def run(self, tensors: ITensorPack) -> None:
        with self._runner.lock:
            self._borrow(tensors)
            self._runner.run()

    def prepare(self, constants: ITensorPack) -> None:
        """Does the one-off work ahead of the first run. With weights alone in the pack, that run does it."""
        with self._runner.lock:
            self._runner.program()
            if self._slots.keys() <= checked_type(constants, ITensorPack, "constants")._tensors.keys():
                self._borrow(constants)
                self._runner.prepare()
