"""One call of configure or validate, as its rule sees it. docs/extending.md has the guide."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from .._engine.operand import Operand
from .._engine.plan import Bounds, Plan, ValueCheck
from .._generated.enums import DataLayout, DataType
from .._values.data_types import QUANTIZED, Array
from .._values.dimensions import MAX_RANK
from .._values.info import MAX_BYTES
from .._values.scalars import QuantizationInfo
from .._values.signature import NativeClass, Overload
from .checks import Checks
from .families import family_of
from .roles import Roles


class Call(Checks):
    def __init__(
        self,
        plan: Plan,
        native: NativeClass,
        overload: Overload,
        arguments: tuple[Any, ...],
        title: str,
        raw: bool,
    ) -> None:
        super().__init__(title, lenient=raw)
        self.native_class, self.overload = native, overload
        self.name, self.backend, self.family = native.name, native.backend, family_of(native.name)
        self.arguments = list(arguments)
        self.positions: dict[str, int] = {}  # of the arguments, by ACL's names and by the rule's
        self.absent: dict[str, Any] = {}  # the rule's defaults, for the parameters that this overload lacks
        self.roles = Roles(arguments, overload.configure.tensors)
        self.bounds: list[tuple[Operand, Bounds]] = []
        self._plan = plan

    def check_range(self, operand: Operand, low: float, high: float, problem: str = "") -> None:
        """Each run first checks, natively, that all stored values lie from `low` to `high`."""
        self.bounds.append(
            (operand, Bounds(low, high, False, problem or f"its values must be from {low} to {high}"))
        )

    def check_values(self, operand: Operand, problem: Callable[[Array], str | None]) -> None:
        """For a few values that no range describes. `problem` gets them in NumPy's order before each run."""
        if not self._lenient:
            self._plan.checks.append(ValueCheck(len(self._plan.steps), operand, problem, self.title))

    def output(
        self,
        operand: Operand | None,
        shape: Iterable[int] | None,
        like: Operand,
        *,
        types: Iterable[DataType] = (),
        layout: DataLayout | None = None,
        quantization: QuantizationInfo | None = None,
        channels: int = 1,
    ) -> None:
        """Declares an output. What the user left empty is filled in, and the rest is checked.

        `shape` is None where only the user can know it. `types` are those allowed, the default first; without
        them, the type is that of `like`. A `layout` or `quantization` that is given is demanded; otherwise
        they default to those of `like`.
        """
        if operand is None:
            return
        self.roles.writes(operand)
        allowed, spec = tuple(types) or (like.data_type,), operand.spec
        if shape is None:
            if not spec.shape:
                self.refuse(operand, "needs a shape, which nothing else determines; init it first")
            shape = spec.shape
        shape = tuple(shape)
        fits = len(shape) <= MAX_RANK and all(0 < size <= MAX_BYTES for size in shape)
        if not fits:
            self.refuse(
                operand, f"would have the shape {shape}; the limits are 6 dimensions, none of them empty"
            )
        if not spec.shape:
            spec = spec._replace(shape=shape or (1,), layout=layout or like.layout)
        if spec.data_type is DataType.UNKNOWN:
            spec = spec._replace(data_type=allowed[0], channels=channels)
        if spec.data_type in QUANTIZED and spec.quantization.empty():
            inherited = like.quantization if like.data_type is spec.data_type else spec.quantization
            spec = spec._replace(quantization=quantization or inherited)
        if spec.size > MAX_BYTES:
            self.refuse(operand, f"would be {spec.size} bytes; a tensor must be under 2 GiB")
        if spec != operand.spec and self._plan.specs.get(operand.storage) == operand.spec:
            self._plan.specs[operand.storage] = spec
            self._plan.fills.append(operand.storage)
        operand.spec = spec
        self.types(operand, *allowed)
        self.shape(operand, shape or (1,))
        self.require(spec.channels == channels, operand, f"must have {channels} channel(s)")
        self.require(
            layout in (None, spec.layout), operand, f"must have the layout {(layout or spec.layout).name}"
        )
        self.quantization(operand)
        if quantization is not None and operand.is_quantized:
            self.require(spec.quantization == quantization, operand, f"must have {quantization!r}")
        if not self._lenient:  # a layer that ignores layouts may still demand that they match
            operand.spec = spec._replace(layout=layout or like.layout)

    def overwrite(self, source: Operand, parameter: str) -> Operand:
        """For an output given as None, which means in place: puts `source` there and returns it."""
        operand = self.arguments[self.positions[parameter]] = source.view()
        self.roles.place(operand, self.positions[parameter])
        return operand
