"""Values during lowering: where their elements lie, and the layers that make them.

A transpose only notes a new order of the axes, and data moves when a layer needs it in another order than it
is stored in. So image ops, which ask for NHWC and give it, move nothing between one another.
"""

from __future__ import annotations

import functools
import itertools
import math
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._engine.devices import HOST, Device, device_of
from .._engine.operand import Operand
from .._engine.plan import READ, Bounds, Plan, Step, Tile, Use
from .._engine.storage import Alias, RootStorage, Storage
from .._generated import build_config
from .._generated.enums import DataLayout, DataType
from .._mirror import catalogue
from .._mirror.request import Request
from .._values.data_types import PLAIN, QUANTIZED_FOR, Array
from .._values.info import Spec
from .._values.signature import NativeClass
from ..errors import UnavailableError
from .arrays import quantization_of, type_of
from .constants import Constant, Held, derived
from .journal import Journal
from .types import Shape, Type, inverse, require
from .value import Value


class Target(NamedTuple):
    """What a graph is lowered for."""

    backend: str
    raw: bool = False
    fast_math: bool = False
    watches_overflow: bool = False  # of float16
    eager: bool = False  # weights are inputs too, and count as constant until they are seen to change


def default_backend() -> str:
    return "NE" if "NE" in build_config.BACKENDS else "CL"


class Lowered(NamedTuple):
    """One call of configure, or one check."""

    value: Value
    plan: Plan
    request: Request | None

    @property
    def tiles(self) -> tuple[Tile, ...]:
        return self.plan.steps[0].tiles if self.plan.steps else ()


def native_class(backend: str, family: str) -> NativeClass:
    if native := catalogue.find(backend, family):
        return native
    raise UnavailableError(f"ACL {build_config.VERSION} has no {backend}{family}")


@functools.lru_cache(maxsize=512)
def spec_of(kind: Type, layout: DataLayout = DataLayout.NCHW, constant: bool = True) -> Spec:
    stored, channels = (np.dtype(np.float32), 2) if kind.dtype == "complex64" else (kind.stored, 1)
    if kind.kind:
        data_type = DataType[kind.kind]
    elif kind.scale:
        data_type = DataType.QSYMM8_PER_CHANNEL if len(kind.scale) > 1 else QUANTIZED_FOR[stored]
    else:
        data_type = PLAIN[stored]
    spec = Spec(kind.shape[::-1] or (1,), data_type, channels, layout, constant=constant)
    return spec._replace(quantization=quantization_of(kind)) if kind.scale else spec


def narrowed(array: Array, kind: Type) -> Array:
    """The values as they are stored. Only an int64 can fail to fit."""
    if kind.dtype == "int64" and not kind.kind:
        for end in (array.min(), array.max()):
            require(-(2**31) <= end < 2**31, f"int64 values are computed in 32 bits, and {end} does not fit")
    return array.astype(kind.stored, copy=False)


_tensors: weakref.WeakKeyDictionary[Constant, weakref.WeakValueDictionary[Any, RootStorage]] = (
    weakref.WeakKeyDictionary()
)


def _tensor_holding(held: Held, kind: Type, device: Device) -> RootStorage:
    """Every layer of every pipeline shares it, and so does the constant itself if it can."""
    known = _tensors.setdefault(held.constant, weakref.WeakValueDictionary())
    key = held.moves, kind.stored, device  # int64 values are narrowed, but not those of an S64 tensor
    tensor = known.get(key)
    if tensor is None:
        values, is_first = narrowed(held.array(), kind), not known
        tensor = known[key] = RootStorage(device, spec_of(kind.shaped([kind.size])), values)
        if device is HOST and is_first:
            held.rebase(tensor.required_memory().array.reshape(values.shape))
    return tensor


class Lowering:
    """The layers so far."""

    def __init__(self, target: Target) -> None:
        self.target, self.device = target, device_of(target.backend)
        self.device.start()
        self.layers: list[Lowered] = []
        self.value: Value  # the one being lowered
        self.overwritable: set[Storage] = set()  # the states that this value may change in place
        self.journal = Journal()
        self.transposed: dict[Any, Storage] = {}

    def variable(self, spec: Spec) -> RootStorage:
        return RootStorage(self.device, spec._replace(constant=self.target.eager))

    def add(self, native: NativeClass, *args: Any, **kwargs: Any) -> Plan:
        """Arguments hold storages. The rule fills in the empty ones."""
        request = Request(
            native,
            *native.match(args, kwargs),
            self.target.raw,
            managed=True,
            hopeful=self.value.op != "apply",
        )
        plan = request.plan()
        plan.commit()
        self.layers.append(Lowered(self.value, plan, request))
        return plan

    def check(self, tensor: Storage, bounds: Bounds) -> None:
        native, plan = native_class(self.target.backend, "ActivationLayer"), Plan()
        uses = (Use(Operand("a value", tensor), READ, 0),)
        plan.steps.append(Step(native, native.overloads[0], (), uses, "", managed=False, bounds=bounds))
        self.layers.append(Lowered(self.value, plan, None))


class Placed(NamedTuple):
    lowering: Lowering
    source: Storage | Held
    type: Type
    order: Shape  # the axes as they lie in memory, outermost first; a constant's are always in order

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def ndim(self) -> int:
        return len(self.type.shape)

    @property
    def is_constant(self) -> bool:
        return isinstance(self.source, Held)

    @property
    def stored_shape(self) -> Shape:
        return tuple([self.shape[axis] for axis in self.order])

    def typed(self, kind: Type) -> Placed:
        """As another type that is stored in the same way."""
        if kind == self.type:
            return self
        return Placed(self.lowering, self.source, kind.shaped(self.type.shape), self.order)

    def permuted(self, axes: Sequence[int]) -> Placed:
        if list(axes) == sorted(axes):
            return self
        kind = self.type.shaped([self.type.shape[axis] for axis in axes])
        if isinstance(self.source, Held):
            return in_order(self.lowering, self.source.then("transpose", tuple(axes)), kind)
        new_axis = inverse(axes)
        return Placed(self.lowering, self.source, kind, tuple([new_axis[axis] for axis in self.order]))

    def reshaped(self, *shape: int) -> Placed:
        """One size may be -1."""
        if -1 in shape:
            shape = tuple([self.type.size // -math.prod(shape) if size < 0 else size for size in shape])
        if shape == self.type.shape:
            return self
        kind = self.type.shaped(shape)
        if isinstance(self.source, Held):
            return in_order(self.lowering, self.source.then("reshape", shape), kind)
        order = _order_after_reshape(self.shape, self.order, shape)
        if order is None:
            return in_order(self.lowering, self._in_c_order(), kind)
        return Placed(self.lowering, self.source, kind, order)

    def as_stored(self, *shape: int) -> Placed:
        """The elements in the order of memory."""
        stored = self.permuted(self.order)
        return stored.reshaped(*shape) if shape else stored

    def laid_like(self, order: Shape, shape: Shape) -> Placed:
        """Undoes as_stored, for a result of this logical shape."""
        return self.reshaped(*[shape[axis] for axis in order]).permuted(inverse(order))

    def tensor(self, layout: DataLayout = DataLayout.NCHW) -> Storage:
        """The value as a layer's argument."""
        source = self.source
        held = isinstance(source, Held)
        tensor = (
            _tensor_holding(source, self.type, self.lowering.device)
            if isinstance(source, Held)
            else self._in_c_order()
        )
        spec = spec_of(self.type, layout, held or tensor.spec.constant)
        return tensor if spec == tensor.spec else Alias(tensor, spec)

    def _in_c_order(self) -> Storage:
        assert not isinstance(self.source, Held)
        if list(self.order) == sorted(self.order):
            return self.source
        # Axes of size 1 do not count, and neighbours that stay neighbours move as one.
        axes = [axis for axis, size in enumerate(self.shape) if size > 1]
        runs: list[list[int]] = []
        for position in (axes.index(axis) for axis in self.order if self.shape[axis] > 1):
            if runs and runs[-1][-1] == position - 1:
                runs[-1].append(position)
            else:
                runs.append([position])
        if len(runs) < 2:
            return self.source
        sizes = tuple([math.prod(self.shape[axes[position]] for position in run) for run in runs])
        key, known = (self.source, sizes, inverse([run[0] for run in runs])), self.lowering.transposed
        if key not in known:
            known[key] = _moved(in_order(self.lowering, self.source, bits(self.type).shaped(sizes)), key[2])
        return known[key]


def bits(kind: Type) -> Type:
    """A type for moving elements, as not every kernel takes every quantized one."""
    return Type(
        kind.shape, "uint8" if kind.stored.itemsize == 1 else kind.dtype, kind=kind.kind * (not kind.scale)
    )


def in_order(lowering: Lowering, source: Storage | Held, kind: Type) -> Placed:
    return Placed(lowering, source, kind, tuple(range(len(kind.shape))))


@functools.lru_cache(maxsize=512)
def _order_after_reshape(old: Shape, order: Shape, new: Shape) -> Shape | None:
    """None if the reshape joins axes that are not neighbours in memory."""
    stored = [axis for axis in order if old[axis] > 1]
    if stored == sorted(stored):
        return tuple(range(len(new)))
    old_axes, new_axes = (iter([axis for axis, size in enumerate(shape) if size > 1]) for shape in (old, new))
    groups = []
    for first in old_axes:
        joined, split = [first], [next(new_axes)]
        while difference := math.prod(old[axis] for axis in joined) - math.prod(new[axis] for axis in split):
            (joined if difference < 0 else split).append(next(old_axes if difference < 0 else new_axes))
        start = stored.index(first)
        if stored[start : start + len(joined)] != joined:
            return None
        groups.append((start, split))
    ones = [axis for axis, size in enumerate(new) if size == 1]
    return (*ones, *itertools.chain.from_iterable(split for _, split in sorted(groups)))


def _moved(x: Placed, axes: Shape) -> Storage:
    rank = x.ndim
    if axes in ((1, 0), (0, 2, 1)):  # as between NCHW and NHWC; this kernel moves whole tiles
        return compute("Transpose", x, OUT).tensor()
    if axes[-1] == rank - 1 and x.shape[-1] >= 8:  # whole rows move, which Permute would take apart
        count = math.prod(outer := x.shape[:-1])
        rows = derived(
            ("rows", outer, axes),
            lambda: np.arange(count, dtype=np.int32).reshape(outer).transpose(axes[:-1]).ravel(),
        )
        indices = in_order(x.lowering, rows, Type((count,), "int32"))
        return compute("Gather", x.reshaped(-1, x.shape[-1]), indices, OUT, 1).tensor()
    return compute("Permute", x, OUT, [rank - 1 - axis for axis in reversed(axes)]).tensor()


class Result(NamedTuple):
    """Marks the output among a layer's arguments. The rule fills in what is left open."""

    element: Type | None = None
    has_shape: bool = False

    def spec(self, layout: DataLayout) -> Spec:
        if self.element is None:
            return Spec(layout=layout)
        spec = spec_of(self.element, layout)
        return spec if self.has_shape else spec._replace(shape=())


OUT = Result()


def compute(
    family: str, first: Any, /, *args: Any, layout: DataLayout = DataLayout.NCHW, **kwargs: Any
) -> Placed:
    """Adds a layer with one output, which has at least the rank of the first input."""
    x: Placed = first[0] if isinstance(first, list) else first
    lowering, outputs = x.lowering, []

    def convert(item: Any) -> Any:
        if isinstance(item, Result):
            outputs.append(lowering.variable(item.spec(layout)))
            return outputs[-1]
        if type(item) is list and item and isinstance(item[0], Placed):
            return [one.tensor(layout) for one in item]
        return item.tensor(layout) if isinstance(item, Placed) else item

    lowering.add(native_class(lowering.target.backend, family), *map(convert, (first, *args)), **kwargs)
    kind = type_of(outputs[0].spec)
    return in_order(lowering, outputs[0], kind.shaped((1,) * (x.ndim - len(kind.shape)) + kind.shape))


def along(x: Placed, axis: int, function: Callable[[Placed], Placed]) -> Placed:
    """Applies a function of (outer, axis, inner), which may resize the middle, without moving any axis."""
    shape, at = x.stored_shape, x.order.index(axis)
    y = function(x.as_stored(math.prod(shape[:at]), shape[at], -1))
    return y.reshaped(*shape[:at], -1, *shape[at + 1 :]).permuted(inverse(x.order))


def with_axis_last(x: Placed, axis: int, function: Callable[[Placed], Placed]) -> Placed:
    """The other axes stay in the order in which they are stored."""
    order = (*(other for other in x.order if other != axis), axis)
    return function(x.permuted(order)).laid_like(order, x.shape)


def leading(values: Iterable[Placed]) -> Placed:
    """The one that costs most to move, which stays as it lies. An input gives way to a result."""
    return max(values, key=lambda x: (not x.is_constant, x.type.size, x.order != tuple(range(x.ndim))))
