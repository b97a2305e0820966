"""What a rule can say about one call of configure or validate. docs/extending.md has the guide."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn

from .. import _rules
from .._engine.operand import Operand
from .._engine.plan import BAKED, KEEP, READ, STAGE, WRITE, Plan, Step, Use, ValueCheck
from .._generated import build_config
from .._generated.enums import DataLayout, DataType
from .._mirror.tensor import BaseTensor
from .._values.data_types import QUANTIZED, Array
from .._values.dimensions import MAX_RANK, without_trailing_ones
from .._values.info import MAX_BYTES, Spec, TensorInfo
from .._values.option import Option
from .._values.scalars import QuantizationInfo
from .._values.signature import Overload, resolve
from ..errors import ValidationError

if TYPE_CHECKING:
    from .._mirror.layer import Configurable

VERSION = tuple(int(part) for part in build_config.VERSION.split(".")[:2] if part.isdigit())
IS_ARMHF = build_config.MACHINE == "armhf"  # ACL has several kernels for aarch64 alone


def map_tensors(value: Any, name: str, convert: Callable[[Any, str], Any]) -> Any:
    """`value` with each tensor in it replaced by `convert(tensor, its name)`."""
    if isinstance(value, (Operand, TensorInfo, BaseTensor)):
        return convert(value, name)
    if isinstance(value, tuple):
        return tuple([map_tensors(item, f"{name}[{index}]", convert) for index, item in enumerate(value)])
    if isinstance(value, Option) and type(value).__name__ == "LSTMParams":
        return value._map(lambda item, inner: map_tensors(item, inner, convert))
    return value


def operands_in(value: Any) -> list[Operand]:
    found: list[Operand] = []
    map_tensors(value, "", lambda operand, name: found.append(operand))
    return found


class Call:
    """The methods that take operands pass over None, so that a rule need not test its optional tensors."""

    version = VERSION  # such as (24, 11); later releases count from (52, 0)

    def __init__(
        self,
        plan: Plan,
        layer: type[Configurable],
        overload: Overload,
        arguments: tuple[Any, ...],
        *,
        title: str,
        changing: bool,
    ) -> None:
        self.family = _rules.family_of(layer._name)
        self.backend = layer._backend
        self.name = layer._name
        self._plan, self._layer, self._overload, self._title, self._changing = (
            plan,
            layer,
            overload,
            title,
            changing,
        )
        self._arguments = list(arguments)
        self._positions = {
            operand: index for index, value in enumerate(arguments) for operand in operands_in(value)
        }
        self._flags = dict.fromkeys(self._positions.values(), READ)
        self._names: dict[str, int] = {}
        self._natives: list[tuple[int, dict[int, Any]]] = []
        self._in_place = False
        self._single_use = False
        self._managed = True

    def expand(self) -> None:
        """Runs the layer's rule and adds the steps to the plan."""
        rule = _rules.find(self.family, self.backend, self._overload.configure.names)
        first_step = len(self._plan.steps)
        self._check_operands(rule is not None and rule.channels)
        if rule is None:
            self._trust_comments()
        else:
            self._follow(rule)
        if len(self._plan.steps) == first_step:
            self.native()
        for index, changes in self._natives:
            self._plan.steps[index] = self._step(changes)

    def follow_shared_rule(self) -> None:
        """For a back end's own rule that only adds to the family's."""
        shared = _rules.find(self.family, "", self._overload.configure.names)
        assert shared is not None
        own_names = self._names
        self._follow(shared)
        self._names = own_names

    def _follow(self, rule: _rules.Rule) -> None:
        self._names = rule.positions(self._overload.configure.names)
        rule.function(self, **{name: self._arguments[index] for name, index in self._names.items()})

    def _check_operands(self, several_channels: bool) -> None:
        outputs = {index for index, one in enumerate(self._overload.configure.parameters) if one.writes}
        for operand, index in self._positions.items():
            spec = operand.spec
            if not spec.size:
                # ACL's comments mark most outputs; _step catches any input that they mislabel.
                if index not in outputs:
                    self._refuse_empty(operand)
                continue
            self.require(several_channels or spec.channels == 1, operand, "must have one channel")
            self.require(spec.layout is not DataLayout.UNKNOWN, operand, "needs a data layout")
            if index not in outputs:
                self._check_quantization(operand)

    def _refuse_empty(self, operand: Operand) -> NoReturn:
        self.refuse(operand, "has no shape or no type; call allocator().init(info) on it first")

    def _check_quantization(self, operand: Operand) -> None:
        if operand.is_quantized:
            scales = operand.quantization.scale()
            self.require(scales and all(scales), operand, "needs a QuantizationInfo with a scale above 0")
            per_channel = operand.data_type is DataType.QSYMM8_PER_CHANNEL
            self.require(
                per_channel or len(scales) == 1, operand, "has several scales; use QSYMM8_PER_CHANNEL"
            )
            symmetric = operand.data_type.name.startswith("QSYMM")
            self.require(
                not (symmetric and any(operand.quantization.offset())), operand, "must have no offset"
            )

    def _trust_comments(self) -> None:
        """For a class that a newer ACL has added: all that is known is what its header says."""
        for order, index in enumerate(self._flags):
            self._flags[index] = (
                WRITE if self._overload.configure.parameters[index].writes else READ | BAKED * bool(order)
            )

    def _step(self, changes: dict[int, Any]) -> Step:
        # Fresh operands, so that one given twice gets two stand-ins.
        arguments = tuple(
            map_tensors(changes.get(index, value), "", lambda operand, _: operand.view())
            for index, value in enumerate(self._arguments)
        )
        uses = tuple(
            Use(operand, self._flags.get(index, READ), index)
            for index, value in enumerate(arguments)
            for operand in operands_in(value)
        )
        for use in uses:
            if not use.operand.spec.size:
                self._refuse_empty(use.operand)
        traits = self._in_place, self._title, self._single_use, self._managed
        return Step(self._layer, self._overload, arguments, uses, *traits)

    def _mark(self, operands: Iterable[Operand | None], flags: int) -> None:
        for operand in operands:
            if operand is not None:
                self._flags[self._positions[operand]] |= flags

    # Checks

    def refuse(self, subject: Operand | str, problem: str) -> NoReturn:
        """`subject` is an operand, or the name of one of the rule's parameters."""
        if isinstance(subject, str) and subject in self._names:
            subject = self._overload.configure.names[self._names[subject]]
        raise ValidationError(f"{self._title}: {subject} {problem}")

    def require(self, condition: object, subject: Operand | str, problem: str) -> None:
        if not condition:
            self.refuse(subject, problem)

    def types(self, operand: Operand | None, *allowed: DataType) -> None:
        if operand is not None and operand.data_type not in allowed:
            self.refuse(operand, f"must be {' or '.join(dict.fromkeys(kind.name for kind in allowed))}")

    def same_type(self, first: Operand, *others: Operand | None) -> None:
        for other in _present(others):
            self.require(other.data_type is first.data_type, other, f"must have the type of {first}")

    def shape(self, operand: Operand | None, shape: Iterable[int]) -> None:
        """Trailing 1s do not count."""
        shape = tuple(shape)
        if operand is not None and without_trailing_ones(operand.shape) != without_trailing_ones(shape):
            self.refuse(operand, f"must have the shape {shape}, in ACL's order")

    def max_rank(self, rank: int, *operands: Operand | None) -> None:
        for operand in _present(operands):
            self.require(operand.used_rank <= rank, operand, f"must have at most {rank} dimensions")

    def axis(self, name: str, axis: int, rank: int) -> int:
        """Resolves a negative axis against the rank that the user gave, trailing 1s included."""
        self.require(-rank <= axis < rank, name, f"must be from {-rank} to {rank - 1}, not {axis}")
        return axis % rank

    def check_values(self, operand: Operand, problem: Callable[[Array], str | None]) -> None:
        """Before each run, `problem` gets the values in NumPy's order, and says what is wrong or returns
        None.
        """
        self._plan.checks.append(ValueCheck(len(self._plan.steps), operand, problem, self._title))

    # Roles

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
        self._flags[self._positions[operand]] &= ~READ
        self._mark([operand], WRITE)
        allowed, spec = tuple(types) or (like.data_type,), operand.spec
        if shape is None:
            self.require(spec.shape, operand, "needs a shape, which nothing else determines; init it first")
        shape = spec.shape if shape is None else tuple(shape)
        fits = len(shape) <= MAX_RANK and all(0 < size <= MAX_BYTES for size in shape)
        self.require(
            fits, operand, f"would have the shape {shape}; the limits are 6 dimensions, none of them empty"
        )
        if not spec.shape:
            spec = spec._replace(shape=shape or (1,), layout=layout or like.layout)
        if spec.data_type is DataType.UNKNOWN:
            spec = spec._replace(data_type=allowed[0], channels=channels)
        if spec.data_type in QUANTIZED and spec.quantization.empty():
            inherited = like.quantization if like.data_type is spec.data_type else spec.quantization
            spec = spec._replace(quantization=quantization or inherited)
        self.require(
            spec.size <= MAX_BYTES, operand, f"would be {spec.size} bytes; a tensor must be under 2 GiB"
        )
        if spec != operand.spec and self._plan.specs.get(operand.tensor) == operand.spec:
            self._plan.specs[operand.tensor] = spec
            self._plan.fills.append(operand.tensor)
        operand.spec = spec
        self.types(operand, *allowed)
        self.shape(operand, shape or (1,))
        self.require(spec.channels == channels, operand, f"must have {channels} channel(s)")
        self.require(
            layout in (None, spec.layout), operand, f"must have the layout {(layout or spec.layout).name}"
        )
        self._check_quantization(operand)
        if quantization is not None and operand.is_quantized:
            self.require(spec.quantization == quantization, operand, f"must have {quantization!r}")
        operand.spec = spec._replace(layout=layout or like.layout)

    def overwrite(self, source: Operand, parameter: str) -> Operand:
        """For an output given as None, which means in place: puts `source` there and returns it as an
        operand.
        """
        operand, index = source.view(), self._names[parameter]
        self._arguments[index] = operand
        self._positions[operand] = index
        self._flags[index] = READ
        return operand

    def updates(self, *operands: Operand | None) -> None:
        """ACL reads and writes these, as it does a state. Comes after output, for an operand that
        has both.
        """
        self._mark(operands, READ | WRITE)

    def writes_part(self, *operands: Operand | None) -> None:
        """ACL leaves some of these outputs as it was."""
        self._mark(operands, KEEP)

    def bakes(self, *operands: Operand | None) -> None:
        """ACL may read these on the first run alone, so the layer is rebuilt when they change."""
        self._mark(operands, BAKED)

    def stages(self, *operands: Operand | None) -> None:
        """ACL gets a private copy of these, as it would spoil an input or write past an output."""
        self._mark(operands, STAGE)

    def allow_in_place(self) -> None:
        """The output may be the very memory of an input. Any other overlap is staged."""
        self._in_place = True

    def single_use(self) -> None:
        """The native function keeps something from one run that spoils the next, so each run gets
        a new one.
        """
        self._single_use = True

    def unmanaged(self) -> None:
        """The native function gets no memory manager, as it would misuse one."""
        self._managed = False

    def changes(self, operand: Operand) -> bool:
        """Whether to expect new values here between runs, so that a mode which bakes nothing in is
        quicker.
        """
        return self._changing or not operand.spec.constant

    # Steps. A rule that adds none gets native(). Write the user's outputs last, as they may alias the inputs.

    def native(self, **changes: Any) -> None:
        """ACL's own function. `changes` replace arguments, named as in the rule; each keeps its role."""
        self._natives.append(
            (len(self._plan.steps), {self._names[name]: value for name, value in changes.items()})
        )
        self._plan.steps.append(Step(self._layer, self._overload, (), (), False, self._title))

    def layer(self, family: str, *args: Any, **kwargs: Any) -> None:
        """Another layer of the same back end, such as "ArithmeticAddition", through its own rule."""
        self.require(
            self._layer._composite, "these arguments", "need several kernels; use the NE layer instead"
        )
        layer = _rules.layer_class(self.backend, family)
        index, arguments = resolve([overload.configure for overload in layer._overloads], args, kwargs)
        copies: dict[Operand, Operand] = {}
        arguments = map_tensors(arguments, "", lambda operand, _: _noted_copy(operand, copies))
        Call(
            self._plan, layer, layer._overloads[index], arguments, title=self._title, changing=self._changing
        ).expand()
        for copy, operand in copies.items():
            if not operand.spec.size:
                operand.spec = copy.spec

    def temporary(self, like: Operand | None = None, **fields: Any) -> Operand:
        """A private tensor: `like`, with `fields` of Spec replaced. With no shape, the layer that writes it
        fills it.
        """
        spec = (Spec() if like is None else like.spec)._replace(**fields)
        tensor = self._layer._tensor_class()._of(
            spec._replace(shape=tuple(spec.shape), constant=True).within_limits()
        )
        self._plan.specs[tensor] = tensor._spec
        return Operand("an intermediate result", tensor)

    def constant(self, values: Array, like: Operand | None = None, **fields: Any) -> Operand:
        """A private tensor that holds `values`, such as a list of axes."""
        operand = self.temporary(like, shape=values.shape[::-1], **fields)
        root = operand.tensor._root
        root.allocator().allocate()
        root._write(values.astype(operand.spec.numpy_form()[1]))
        return operand


def _noted_copy(operand: Operand, copies: dict[Operand, Operand]) -> Operand:
    copy = operand.view()
    copies[copy] = operand
    return copy


def _present(operands: Iterable[Operand | None]) -> Iterator[Operand]:
    return (operand for operand in operands if operand is not None)
