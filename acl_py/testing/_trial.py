"""Runs a problem on a real layer, in one of the many ways in which users set tensors up."""

from __future__ import annotations

import random
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._engine.devices import device_of
from .._engine.memory import SPARE_BYTES, Block, Memory
from .._engine.plan import BAKED, pack_id
from .._faults.problem import Data, Problem
from .._generated.options import Hints
from .._mirror.catalogue import class_named, native_of
from .._mirror.kernel import Kernel, ThreadInfo
from .._mirror.layer import Configurable, request_of, runner_of
from .._mirror.memory_manager import (
    BlobLifetimeManager,
    MemoryManagerOnDemand,
    OffsetLifetimeManager,
    PoolManager,
)
from .._mirror.operator import ITensorPack
from .._mirror.request import is_raw
from .._mirror.scheduler import Scheduler
from .._mirror.tensor import SubTensor, Tensor, storage_of
from .._values.data_types import Array
from .._values.info import TensorInfo
from ..errors import ValidationError

_FENCE = 2 * SPARE_BYTES
_PLAIN_WAYS = ("allocated first", "allocated later")
_HOST_WAYS = ("fenced", "fenced", "fenced", "imported", "imported strided", "a SubTensor")


class Mismatch(AssertionError):
    """A layer gave a wrong result."""


class _NoChoices(random.Random):
    """Always the first option, and never the unlikely one."""

    def random(self) -> float:
        return 0.999

    def getrandbits(self, k: int, /) -> int:
        return 0


class _Placed:
    """A tensor for one Data. `poison` fills whatever ACL must neither read nor write."""

    def __init__(self, data: Data, kind: Any, way: str, leave_empty: bool, poison: int) -> None:
        self.way, self._poison = way, poison
        self._fence: Array | None = None
        self.tensor: Any = kind()
        info = data.info()
        if way == "a SubTensor":
            shape = list(info.tensor_shape())
            self.tensor.allocator().init(info.clone().set_tensor_shape([shape[0] + 3, *shape[1:]]))
            self.tensor.allocator().allocate()
            self.tensor = SubTensor(self.tensor, shape, [1])
        else:
            self.tensor.allocator().init(info.set_tensor_shape([]) if leave_empty else info)
        if way == "allocated first" and not leave_empty:
            self.tensor.allocator().allocate()

    def give_memory(self) -> None:
        spec = storage_of(self.tensor).spec
        shape, dtype = spec.numpy_form()
        if self.way == "fenced":
            block = Block(spec.size + 2 * _FENCE)
            block.bytes[...] = self._poison
            self._fence = block.bytes
            storage_of(self.tensor).root.set_memory(Memory.allocate(spec, block, _FENCE))
        elif self.way.startswith("imported"):
            order: Any = "F" if self.way == "imported strided" else "C"
            self.tensor.allocator().import_memory(np.empty(shape, dtype, order))
        elif self.way != "a SubTensor":
            self.tensor.allocator().allocate()

    def fill(self, data: Data) -> None:
        values = data.values
        if values is None:
            shape, dtype = storage_of(self.tensor).spec.numpy_form()
            values = (
                np.full(storage_of(self.tensor).spec.size, self._poison, np.uint8).view(dtype).reshape(shape)
            )
        storage_of(self.tensor).write(values)

    def read(self, data: Data) -> Array:
        """A copy. It opens no view, so that a layer which misses a change to its weights is found out."""
        result: Array = storage_of(self.tensor).read()
        same = [size for size in result.shape if size > 1] == [size for size in data.stored.shape if size > 1]
        return result.reshape(data.stored.shape) if same else result

    def fence_is_whole(self) -> bool:
        fence = self._fence
        return fence is None or bool(
            (fence[:_FENCE] == self._poison).all() and (fence[-_FENCE:] == self._poison).all()
        )


class Trial:
    """Configures `layer` for `problem`. Raises ValidationError if validate and configure both refuse it.

    With no seed, it takes the plainest way that shows a stray read or write, and a manager only if `managed`.
    """

    def __init__(
        self,
        layer: type[Configurable],
        problem: Problem,
        seed: int | None,
        poison: int = 0xFF,
        managed: bool = False,
        split: int = 1,
    ) -> None:
        self._split = split
        self._choices = choices = _NoChoices() if seed is None else random.Random(seed)
        self._native = native = native_of(layer)
        kind = class_named(device_of(native.backend).tensor_name)
        ways = _HOST_WAYS * (kind is Tensor) + _PLAIN_WAYS
        self._placed: dict[Data, _Placed] = {}
        for data in problem.tensors():
            way = choices.choice(ways)
            leave_empty = (
                data.values is None and data.inferable and way != "a SubTensor" and choices.random() < 0.4
            )
            self._placed[data] = _Placed(data, kind, way, leave_empty, poison)
        self.how = ", ".join(placed.way for placed in self._placed.values())
        managers = []
        if native.takes_manager and (managed or choices.random() < 0.3):
            lifetimes = choices.choice([BlobLifetimeManager, OffsetLifetimeManager])()
            managers.append(MemoryManagerOnDemand(lifetimes, PoolManager()))
            self.how += f"; with a {lifetimes!r}"
        self.layer: Any = layer(*managers)
        self._configure(problem)
        if seed is not None and seed % 2:  # so that branches are built for ordinary values too
            runner_of(self.layer).expect_anything()
        plan = runner_of(self.layer).plan
        self.faults = plan.faults
        # As in C++, a raw layer may keep the weights of its first run.
        self.keeps_weights = plan.raw and any(use.flags & BAKED for step in plan.steps for use in step.uses)
        for placed in self._placed.values():
            placed.give_memory()

    def _configure(self, problem: Problem) -> None:
        layer = self.layer
        infos = problem.arguments(lambda data: self._placed[data].tensor.info())
        tensors = problem.arguments(lambda data: self._placed[data].tensor)
        status = layer.validate(*infos[0], **infos[1])
        args, kwargs = infos if self._native.takes_pack else tensors
        try:
            layer.configure(*args, **kwargs)
        except ValidationError as error:
            if status and not is_raw():  # ACL's own validate does accept some that its configure throws on
                raise Mismatch(f"validate accepted what configure refused: {error}") from None
            raise
        if not status and not is_raw():  # nor does it always take an empty output, which configure fills in
            raise Mismatch(f"configure accepted what validate refused: {status.error_description()}")
        self._pack = None
        if args is infos[0]:
            request = request_of(layer)
            assert request is not None
            overload = request.overload
            slots = [index for index, value in enumerate(args) if isinstance(value, TensorInfo)]
            self._pack = ITensorPack({pack_id(overload, index): tensors[0][index] for index in slots})

    def run(self) -> None:
        layer, pack = self.layer, [self._pack] * (self._pack is not None)
        if not isinstance(layer, Kernel):
            if self._choices.random() < 0.3:
                layer.prepare(*pack)
            layer.run(*pack)
        elif parts := self._choices.randrange(4):
            dimension = self._choices.randrange(3)
            for part in range(parts):
                window = layer.window().split_window(dimension, part, parts)
                run: Any = layer.run_op if pack else layer.run
                run(*pack, window, ThreadInfo(part, parts))
        elif self._pack is None:
            Scheduler.get().schedule(layer, Hints(self._split))
        else:
            Scheduler.get().schedule_op(layer, Hints(self._split), layer.window(), self._pack)

    def fill(self, problem: Problem) -> None:
        for data, placed in zip(problem.tensors(), self._placed.values(), strict=True):
            placed.fill(data)

    def results(self, problem: Problem) -> Iterator[tuple[int, Data, Array]]:
        """Runs on the values of `problem`, which has the form of the first. Yields each output's position and
        values.
        """
        pairs = list(zip(problem.tensors(), self._placed.values(), strict=True))
        self.fill(problem)
        self.run()
        self.faults = runner_of(self.layer).plan.faults  # new weights may have led to another plan
        for index, (data, placed) in enumerate(pairs):
            actual = placed.read(data)
            if not placed.fence_is_whole():
                raise Mismatch(f"ACL wrote outside tensor {index}")
            if data.expected is not None:
                yield index, data, actual
            elif actual.tobytes() != data.stored.tobytes():
                raise Mismatch(f"ACL changed tensor {index}, an input")

    def check(self, problem: Problem) -> float:
        """Returns the largest error."""
        largest = 0.0
        for index, data, actual in self.results(problem):
            found = data.compare(actual)
            if found.problem:
                raise Mismatch(f"tensor {index}: {found.problem}")
            largest = max(largest, found.largest)
        return largest
