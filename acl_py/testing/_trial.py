"""Runs a problem on a real layer, in one of the many ways in which users set tensors up."""

from __future__ import annotations

import random
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._engine.memory import SPARE_BYTES, Block, Memory
from .._generated.options import Hints
from .._mirror.kernel import Kernel, ThreadInfo
from .._mirror.layer import Configurable
from .._mirror.memory_manager import (
    BlobLifetimeManager,
    MemoryManagerOnDemand,
    OffsetLifetimeManager,
    PoolManager,
)
from .._mirror.operator import ITensorPack, Packed, pack_id
from .._mirror.scheduler import Scheduler
from .._mirror.tensor import SubTensor, Tensor
from .._values.data_types import QUANTIZED, Array
from .._values.info import TensorInfo
from ..errors import ValidationError
from ._compare import compare
from ._problem import Data, Problem

_FENCE = 2 * SPARE_BYTES
_PLAIN_WAYS = ("allocated first", "allocated later")
_HOST_WAYS = ("fenced", "fenced", "fenced", "imported", "imported strided", "a SubTensor")


class Mismatch(AssertionError):
    """A layer gave a wrong result."""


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
        spec = self.tensor._spec
        shape, dtype = spec.numpy_form()
        if self.way == "fenced":
            block = Block(spec.size + 2 * _FENCE)
            block.bytes[...] = self._poison
            self._fence = block.bytes
            self.tensor._set_memory(Memory.allocate(spec, block, _FENCE))
        elif self.way.startswith("imported"):
            order: Any = "F" if self.way == "imported strided" else "C"
            self.tensor.allocator().import_memory(np.empty(shape, dtype, order))
        elif self.way != "a SubTensor":
            self.tensor.allocator().allocate()

    def fill(self, data: Data) -> None:
        values = data.values
        if values is None:
            shape, dtype = self.tensor._spec.numpy_form()
            values = np.full(self.tensor._spec.size, self._poison, np.uint8).view(dtype).reshape(shape)
        self.tensor._write(values)

    def read(self, data: Data) -> Array:
        """A copy. It opens no view, so that a layer which misses a change to its weights is found out."""
        result: Array = self.tensor._read()
        same = [size for size in result.shape if size > 1] == [size for size in data.stored.shape if size > 1]
        return result.reshape(data.stored.shape) if same else result

    def fence_is_whole(self) -> bool:
        fence = self._fence
        return fence is None or bool(
            (fence[:_FENCE] == self._poison).all() and (fence[-_FENCE:] == self._poison).all()
        )


class Trial:
    """Configures `layer` for `problem`. Raises ValidationError if validate and configure both refuse it."""

    def __init__(self, layer: type[Configurable], problem: Problem, seed: int, poison: int = 0xFF) -> None:
        self._choices = choices = random.Random(seed)
        kind = layer._tensor_class()
        ways = _PLAIN_WAYS + _HOST_WAYS * (kind is Tensor)
        self._placed: dict[Data, _Placed] = {}
        for data in problem.tensors():
            way = choices.choice(ways)
            leave_empty = (
                data.values is None and data.inferable and way != "a SubTensor" and choices.random() < 0.4
            )
            self._placed[data] = _Placed(data, kind, way, leave_empty, poison)
        self.how = ", ".join(placed.way for placed in self._placed.values())
        self._layer: Any = layer()
        if "__init__" in vars(layer) and choices.random() < 0.3:
            lifetimes = choices.choice([BlobLifetimeManager, OffsetLifetimeManager])()
            self._layer._use_manager(MemoryManagerOnDemand(lifetimes, PoolManager()))
            self.how += f"; with a {lifetimes!r}"
        self._configure(problem)
        for placed in self._placed.values():
            placed.give_memory()

    def _configure(self, problem: Problem) -> None:
        layer = self._layer
        infos = problem.arguments(lambda data: self._placed[data].tensor.info())
        tensors = problem.arguments(lambda data: self._placed[data].tensor)
        status = layer.validate(*infos[0], **infos[1])
        args, kwargs = infos if isinstance(layer, Packed) and layer._takes_pack() else tensors
        try:
            layer.configure(*args, **kwargs)
        except ValidationError as error:
            if status:
                raise Mismatch(f"validate accepted what configure refused: {error}") from None
            raise
        if not status:
            raise Mismatch(f"configure accepted what validate refused: {status.error_description()}")
        self._pack = None
        if args is infos[0]:
            overload = layer._arguments[0]
            slots = [index for index, value in enumerate(args) if isinstance(value, TensorInfo)]
            self._pack = ITensorPack({pack_id(overload, index): tensors[0][index] for index in slots})

    def _run(self) -> None:
        layer, pack = self._layer, [self._pack] * (self._pack is not None)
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
            Scheduler.get().schedule(layer, Hints(1))
        else:
            Scheduler.get().schedule_op(layer, Hints(1), layer.window(), self._pack)

    def results(self, problem: Problem) -> Iterator[tuple[int, Data, Array]]:
        """Runs on the values of `problem`, which has the form of the first. Yields each output's position and
        values.
        """
        pairs = list(zip(problem.tensors(), self._placed.values(), strict=True))
        for data, placed in pairs:
            placed.fill(data)
        self._run()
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
            assert data.expected is not None
            quantized = data.data_type in QUANTIZED
            found = compare(
                actual, data.expected, quantized=quantized, rtol=data.rtol, atol=data.atol, where=data.defined
            )
            if found.problem:
                raise Mismatch(f"tensor {index}: {found.problem}")
            largest = max(largest, found.largest)
        return largest
