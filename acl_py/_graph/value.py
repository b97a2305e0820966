"""Traced values, and the layers that make them.

A transpose only notes a new order of the axes, and data moves when a layer needs it in another order than it
is stored in. So image ops, which ask for NHWC and give it, move nothing between one another.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn

import numpy as np

from .._engine.storage import Alias, RootStorage, Storage
from .._generated.enums import DataLayout, DataType
from .._mirror.tensor import storage_of
from .._values.data_types import PLAIN, Array
from .._values.info import Spec
from .._values.option import map_tensors
from .._values.scalars import QuantizationInfo
from .._values.signature import NativeClass
from ..errors import StateError
from .arrays import FLOAT32, describe, map_nested
from .graph import Node, Trace, layer_class

# The ops by name, for a value's operators. They are in a folder above, and add themselves here.
OPS: dict[str, Callable[..., Any]] = {}


def _operator(name: str, reflected: bool = False) -> Callable[..., Any]:
    def method(self: Value, *others: Any) -> Any:
        return OPS[name](*((*others, self) if reflected else (self, *others)))

    return method


class Value:
    """What a function gets in place of an array while a Pipeline traces it. It has a shape, but no values."""

    __slots__ = ("element", "order", "shape", "source", "trace")  # dataclasses is slow to import

    def __init__(
        self,
        trace: Trace,
        source: RootStorage | Array,
        element: Spec,
        shape: tuple[int, ...],
        order: tuple[int, ...],
    ) -> None:
        self.trace, self.element, self.shape = trace, element, shape
        self.source = source  # an array is a constant, and has `shape`
        self.order = order  # the axes as they lie in memory, outermost first

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.element.numpy_form()[1]

    @property
    def scale(self) -> float:
        """As a QuantizedArray has; 0 for other values."""
        return self.element.quantization.uniform().scale

    @property
    def zero_point(self) -> int:
        return self.element.quantization.uniform().offset

    def reshape(self, *shape: Any) -> Any:
        return _operator("reshape")(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: Any) -> Any:
        return _operator("transpose")(self, axes[0] if len(axes) == 1 else axes or None)

    T = property(transpose)
    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __matmul__, __rmatmul__ = _operator("matmul"), _operator("matmul", True)
    __array_ufunc__ = None  # makes `array + value` call __radd__

    def __neg__(self) -> Any:
        return self * -1

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of a value with no axes")
        return self.shape[0]

    def _has_no_values(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(
            f"{self!r} has no values yet, so Python cannot compare, index or branch on it, nor NumPy compute "
            "with it. A Pipeline calls its function once: use acl_py.ops there, and do the rest outside"
        )

    __bool__ = __float__ = __int__ = __index__ = __array__ = __iter__ = __getitem__ = _has_no_values
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _has_no_values

    def __repr__(self) -> str:
        return f"<traced {describe(self.shape, self.element)}>"


class Result:
    """Marks an output among a layer's arguments. The rule fills in what the fields of Spec leave open."""

    def __init__(self, **fields: Any) -> None:
        self.spec = Spec()._replace(**fields)


OUT = Result()


def stored(trace: Trace, source: RootStorage | Array, element: Spec, shape: Iterable[int]) -> Value:
    shape = tuple(shape)
    return Value(trace, source, element, shape, tuple(range(len(shape))))


def is_constant(x: Value) -> bool:
    return isinstance(x.source, np.ndarray)


def inverse(axes: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted(range(len(axes)), key=axes.__getitem__))


def permuted(x: Value, axes: Sequence[int]) -> Value:
    shape = tuple([x.shape[axis] for axis in axes])
    if isinstance(x.source, np.ndarray):
        return stored(x.trace, x.source.transpose(axes), x.element, shape)
    new_axis = inverse(axes)
    return Value(x.trace, x.source, x.element, shape, tuple([new_axis[axis] for axis in x.order]))


def reshaped(x: Value, shape: Iterable[int]) -> Value:
    """One size may be -1."""
    shape = tuple(shape)
    shape = tuple([x.size // -math.prod(shape) if size < 0 else size for size in shape])
    if shape == x.shape:
        return x
    source = x.source.reshape(shape) if isinstance(x.source, np.ndarray) else _in_order(x)
    return stored(x.trace, source, x.element, shape)


def retyped(x: Value, data_type: DataType, quantization: QuantizationInfo | None = None) -> Value:
    """As another type that is stored in the same way."""
    element = Spec(data_type=data_type, quantization=quantization or QuantizationInfo())
    return Value(x.trace, x.source, element, x.shape, x.order)


def as_real(x: Value) -> Value:
    """A complex value as a real one with a last axis of 2."""
    source = x.source
    if isinstance(source, np.ndarray):
        source = source.astype(x.dtype)[..., None].view(np.float32)
    return Value(x.trace, source, FLOAT32, (*x.shape, 2), (*x.order, x.ndim))


def as_complex(x: Value) -> Value:
    """The inverse of as_real."""
    element = Spec(data_type=DataType.F32, channels=2)
    if isinstance(x.source, np.ndarray):
        values = np.ascontiguousarray(x.source).view(np.complex64)[..., 0]
        return stored(x.trace, values, element, x.shape[:-1])
    if x.order[-1] != x.ndim - 1:
        return stored(x.trace, _in_order(x), element, x.shape[:-1])
    return Value(x.trace, x.source, element, x.shape[:-1], x.order[:-1])


def _in_order(x: Value) -> RootStorage:
    """A tensor that holds the elements in C order."""
    assert not isinstance(x.source, np.ndarray)
    if x.element.channels == 2:
        return _in_order(as_real(x))
    # Axes of size 1 do not count, and neighbours that stay neighbours move as one.
    axes = [axis for axis in range(x.ndim) if x.shape[axis] > 1]
    runs: list[list[int]] = []
    for position in (axes.index(axis) for axis in x.order if axis in axes):
        if runs and runs[-1][-1] == position - 1:
            runs[-1].append(position)
        else:
            runs.append([position])
    if len(runs) < 2:
        return x.source
    sizes = tuple([math.prod(x.shape[axes[position]] for position in run) for run in runs])
    key = (x.source, sizes, inverse([run[0] for run in runs]))
    if key not in x.trace.transposed:
        # Moving needs no quantization, and not every kernel takes every quantized type.
        plain = DataType.U8 if x.dtype.itemsize == 1 else PLAIN[x.dtype]
        x.trace.transposed[key] = _move_axes(stored(x.trace, x.source, Spec((), plain), sizes), key[2])
    return x.trace.transposed[key]


def _move_axes(x: Value, axes: tuple[int, ...]) -> RootStorage:
    if axes in ((1, 0), (0, 2, 1)):  # as between NCHW and NHWC; this kernel moves whole tiles
        return _in_order(compute("Transpose", x, OUT))
    return _in_order(compute("Permute", x, OUT, [x.ndim - 1 - axis for axis in reversed(axes)]))


def tensor_of(x: Value, layout: DataLayout = DataLayout.NCHW) -> Storage:
    """The value as a layer's argument."""
    spec = x.element._replace(shape=x.shape[::-1] or (1,), layout=layout)
    if isinstance(x.source, np.ndarray):
        return x.trace.constant(spec, x.source)
    tensor = _in_order(x)
    spec = spec._replace(constant=tensor.spec.constant)
    return tensor if spec == tensor.spec else Alias(tensor, spec)


def check_trace(x: Value, trace: Trace) -> None:
    if x.trace is not trace or not trace.is_open:
        raise StateError(f"{x!r} belongs to the tracing of another Pipeline; pass it in as an input instead")


def compute_all(
    trace: Trace, layer: NativeClass, args: Sequence[Any], kwargs: dict[str, Any], layout: DataLayout
) -> list[Value]:
    """Adds a layer, and returns its outputs and then any inputs that it updates, which stay as they were."""
    inputs: list[tuple[Value, Storage]] = []
    outputs: list[RootStorage] = []

    def convert(item: Any) -> Any:
        if isinstance(item, Value):
            inputs.append((item, tensor_of(item, layout)))
            return inputs[-1][1]
        if isinstance(item, Result):
            outputs.append(trace.variable(item.spec._replace(layout=layout)))
            return outputs[-1]
        return map_tensors(
            item, "", lambda inner, _: trace.constant(storage_of(inner).spec, storage_of(inner).read())
        )

    args, kwargs = map_nested(convert, (args, kwargs))
    node = Node(trace.title, layer, *args, **kwargs)
    nodes = []
    for name, tensor in list(node.arguments.items()):
        if any(tensor is given for _, given in inputs) and tensor.root in node.writes:
            outputs.append(trace.variable(tensor.spec))
            nodes.append(node.sibling("ReshapeLayer", tensor, outputs[-1]))
            node = node.replaced(**{name: outputs[-1]})
    nodes.append(node)
    if not all(is_constant(value) for value, _ in inputs):
        trace.nodes += nodes
        return [_value_of(trace, tensor, tensor) for tensor in outputs]
    for node in nodes:
        node.configured().run()
    return [_value_of(trace, tensor, tensor.read()) for tensor in outputs]


def _value_of(trace: Trace, tensor: RootStorage, source: RootStorage | Array) -> Value:
    spec = tensor.spec
    element = Spec((), spec.data_type, spec.channels, quantization=spec.quantization)
    return stored(trace, source, element, spec.shape[::-1])


def compute(
    family: str, first: Any, /, *args: Any, layout: DataLayout = DataLayout.NCHW, **kwargs: Any
) -> Value:
    """A layer with one output, which has at least the rank of the first input."""
    x = first[0] if isinstance(first, list) else first
    (y,) = compute_all(x.trace, layer_class(x.trace.backend, family), (first, *args), kwargs, layout)
    return reshaped(y, (1,) * (x.ndim - y.ndim) + y.shape)
