"""From one call to the steps of a plan: its rule, and then the remedy of each fault that applies."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, TypeVar

from .._engine.devices import device_of
from .._engine.operand import Operand, operands_in
from .._engine.plan import BAKED, KEEP, READ, SURPRISE, WRITE, Bounds, Condition, Plan, Step, Use
from .._engine.runner import Runner
from .._engine.storage import RootStorage, Storage
from .._generated import build_config
from .._rules.call import Call
from .._rules.declare import declare
from .._rules.roles import Roles
from .._values import build
from .._values.data_types import Array
from .._values.info import Spec, TensorInfo, spec_of
from .._values.option import call_function, map_bound, map_tensors
from .._values.signature import NativeClass, Overload, Signature
from ..errors import ValidationError
from .problem import Data
from .record import REGISTRY, Apart, Detour, Fault, Need, Refusal, parameters_of
from .registry import faults_of

# The class of a back end and a family, if this build has one. The classes are in a folder above.
Catalogue = Callable[[str, str], NativeClass | None]
_Branch = tuple[int, bool]  # a check's place among the steps, and whether it passed
_T = TypeVar("_T")
_NOT_MADE = -1  # a test in a branch that is left out


class _Skip(Exception):
    """Ends a branch that is left out, at the first thing that it would add."""


class Planner:
    """Makes one plan."""

    def __init__(
        self,
        catalogue: Catalogue,
        title: str,
        *,
        raw: bool,
        changing: bool = False,
        managed: bool = False,
        hopeful: bool = False,
        restartable: bool = False,
    ) -> None:
        """A hopeful plan has no branches: it takes every test as passed, and stops with a Surprise if one
        fails. The run then starts again. Unless it is `restartable` at any point, the hope ends with the
        first step that writes an argument, which may be an input too.
        """
        self.plan = Plan(raw)
        self.catalogue, self.title, self.changing, self.managed = catalogue, title, changing, managed
        self.hopeful, self.is_skipping = hopeful, False
        self._restartable, self._given = restartable, set[Storage]()
        self.outcomes: tuple[_Branch, ...] = ()  # on which the steps that are being added depend

    # A Survey answers these three in its own way.

    def faults_for(self, native: NativeClass) -> tuple[Fault, ...]:
        return present_faults(native, self.catalogue)

    def remedies(self, fault: Fault, trail: tuple[str, ...]) -> bool:
        """Whether a fault that applies gets its remedy."""
        return True

    def meets(self, need: Need) -> bool:
        return need.is_met()

    def require_live(self) -> None:
        if self.is_skipping:
            raise _Skip

    def note_write(self, operand: Operand) -> None:
        if operand.storage.root in self._given and not self._restartable:
            self.hopeful = False

    def planned(
        self, native: NativeClass, overload: Overload, arguments: tuple[Any, ...], signature: Signature
    ) -> Plan:
        """`arguments` hold storages. An info among them stands for a storage of its own."""

        def as_operand(value: Storage | TensorInfo, name: str) -> Operand:
            storage = (
                RootStorage(device_of(native.backend), spec_of(value))
                if isinstance(value, TensorInfo)
                else value
            )
            self._given.add(storage.root)
            operand = Operand(name, storage)
            operand.spec = self.plan.specs.setdefault(storage, storage.spec)
            return operand

        self.add(native, overload, map_bound(signature, arguments, as_operand), ())
        return self.plan

    def add(
        self, native: NativeClass, overload: Overload, arguments: tuple[Any, ...], trail: tuple[str, ...]
    ) -> None:
        raw = self.plan.raw
        call = Call(self.plan, native, overload, arguments, self.title, raw)
        faults = () if raw else self.faults_for(native)
        declare(call, raw)
        steps = Steps(self, call, call.arguments, call.roles, faults, trail)
        steps.check_as_declared()
        steps.native()


@functools.cache
def present_faults(native: NativeClass, catalogue: Catalogue) -> tuple[Fault, ...]:
    """On an untried release, all that are not known to be fixed."""

    def is_present(fault: Fault) -> bool:
        known = fault.where.is_known_present(build.RELEASE)
        if known is False or fault.where.unmet_need():
            return False
        probes = known is None and isinstance(fault.remedy, Detour) and fault.remedy.probes
        return not probes or _shows(fault, native, catalogue)

    return tuple(filter(is_present, faults_of(native)))


def _shows(fault: Fault, native: NativeClass, catalogue: Catalogue) -> bool:
    """Runs the reproducer raw."""
    (problem,) = fault.setup(native.backend).runs
    storages: dict[Data, RootStorage] = {
        data: RootStorage(device_of(native.backend), spec_of(data.info()), data.values)
        for data in problem.tensors()
    }
    args, kwargs = problem.arguments(storages.__getitem__)
    overload, arguments = native.match(tuple(args), kwargs)
    runner, planner = Runner(native.name), Planner(catalogue, native.name, raw=True)
    try:
        runner.configure(lambda changing: planner.planned(native, overload, arguments, overload.configure))
    except ValidationError:
        return True
    runner.run()
    outputs = [(data, one.read()) for data, one in storages.items() if data.expected is not None]
    return any(data.compare(values.reshape(data.stored.shape)).problem for data, values in outputs)


class Steps:
    """What a remedy builds with. One that adds no layer gets native().

    Write the user's outputs last, as they may be the memory of the inputs.
    """

    def __init__(
        self,
        planner: Planner,
        call: Call,
        arguments: list[Any],
        roles: Roles,
        faults: tuple[Fault, ...],
        trail: tuple[str, ...],
    ) -> None:
        self.name, self.backend, self.family = call.name, call.backend, call.family
        self.is_kernel = call.native_class.role == "Kernel"
        self.is_managed = planner.managed and call.native_class.takes_manager
        self.roles = roles
        self._planner, self._plan, self._call, self._arguments = planner, planner.plan, call, arguments
        self._faults = faults  # those that are still to be tried
        self._trail = trail  # those that have led here, the one being remedied last
        self._shared: dict[Any, Any] | None = None

    def shared(self, make: Callable[[Steps], _T]) -> _T:
        """`make(steps)`, once for all the faults that are asked whether they apply to these arguments."""
        if self._shared is None:
            return make(self)
        if make not in self._shared:
            self._shared[make] = make(self)
        return self._shared[make]  # type: ignore[no-any-return]

    def changes(self, operand: Operand) -> bool:
        """Whether to expect new values here between runs."""
        return self._planner.changing or not operand.spec.constant

    def argument(self, name: str) -> Any:
        """For a helper that serves several families. None if this class has no such parameter."""
        position = self._call.positions.get(name)
        return None if position is None else self._arguments[position]

    def has(self, family: str) -> bool:
        return self._planner.catalogue(self.backend, family) is not None

    def meets(self, need: Need) -> bool:
        """The way to ask about the CPU. What follows from a yes must be right on any other too."""
        return self._planner.meets(need)

    def ask(self, method: str, *args: Any) -> Any:
        """A static function of this class, such as get_convolution_method."""
        return call_function(self._call.native_class.methods[method], *args)

    def refuse(self, advice: str) -> NoReturn:
        self._planner.require_live()
        raise ValidationError(f"{self._planner.title}: {self._blaming(advice)}")

    def _blaming(self, advice: str) -> str:
        fault = REGISTRY[self._trail[-1]]
        return f"{fault.summary} (ACL's fault {fault.id}); {advice}"

    def native(self, **changes: Any) -> None:
        """ACL's own function, through the later faults. `changes` replace arguments, in their roles."""
        self._planner.require_live()
        call, arguments, roles = self._call, list(self._arguments), self.roles.copy()
        for name, value in changes.items():
            position = call.positions[name]
            arguments[position] = value
            roles.place(
                value, position, WRITE if call.overload.configure.parameters[position].writes else READ
            )
        trail = self._trail
        here = Steps(self._planner, call, arguments, roles, (), trail)
        index = here._first_applying(self._faults)
        if index is None:
            return here._add_step()
        fault, later = self._faults[index], self._faults[index + 1 :]
        Steps(self._planner, call, arguments, roles, later, (*trail, fault.id))._remedy(fault)

    def _first_applying(self, faults: tuple[Fault, ...]) -> int | None:
        self._shared = {}
        try:
            for index, fault in enumerate(faults):
                if not (self._pass_to(fault.applies) and self._planner.remedies(fault, self._trail)):
                    continue
                if isinstance(fault.remedy, Apart):
                    self.roles.in_place = False
                    if not self._overlaps():  # as far as is known yet; an import is staged as any overlap is
                        continue
                return index
            return None
        finally:
            self._shared = None  # what it holds refers back here, which would keep the tensors alive

    def _remedy(self, fault: Fault) -> None:
        remedy, first = fault.remedy, len(self._plan.steps)
        if isinstance(remedy, Refusal):
            self.refuse(remedy.advice)
        if isinstance(remedy, Detour):
            self._pass_to(remedy.function)
        elif self.is_kernel:
            self.refuse("give the output a tensor of its own")
        if all(step.bounds for step in self._plan.steps[first:]):
            self.native()

    def _pass_to(self, function: Callable[..., Any]) -> Any:
        names = parameters_of(function)
        if names == ("steps",):
            return function(self)
        positions, absent, arguments = self._call.positions, self._call.absent, self._arguments
        return function(
            *[
                arguments[positions[name]] if name in positions else self if name == "steps" else absent[name]
                for name in names
            ]
        )

    def _overlaps(self) -> bool:
        roots: tuple[set[Storage], set[Storage]] = (set(), set())
        for position, flags in self.roles.flags.items():
            roots[bool(flags & WRITE)].update(
                one.storage.root for one in operands_in(self._arguments[position])
            )
        return not roots[0].isdisjoint(roots[1])

    def _add_step(self) -> None:
        roles, raw, uses = self.roles, self._plan.raw, list[Use]()

        def use(operand: Operand, _: str) -> Operand:
            # A kernel's window may cover only a part of its output.
            flags = roles.flags[position] | KEEP * self.is_kernel
            self._call.described(operand)
            if flags & WRITE:
                self._planner.note_write(operand)
            # Fresh, so that an operand given twice gets two stand-ins.
            fresh = operand.view()
            if fresh.dynamic is None:
                fresh.dynamic = not operand.spec.constant and (raw or not flags & BAKED)
            uses.append(Use(fresh, flags, position))
            return fresh

        arguments = list(self._arguments)
        for position in self._call.overload.configure.tensors:
            arguments[position] = map_tensors(arguments[position], "", use)
        if self.is_kernel and (self._planner.outcomes or not all(step.bounds for step in self._plan.steps)):
            self._refuse_several_kernels()
        self._append(
            tuple(arguments),
            tuple(uses),
            in_place=roles.in_place,
            single_use=roles.single_use,
            managed=roles.managed,
            stack_bytes=roles.stack_bytes,
        )

    def _append(self, arguments: tuple[Any, ...], uses: tuple[Use, ...], **traits: Any) -> None:
        call, steps = self._call, self._plan.steps
        conditions = tuple([Condition(len(steps) - at, passed) for at, passed in self._planner.outcomes])
        steps.append(
            Step(
                call.native_class,
                call.overload,
                arguments,
                uses,
                call.title,
                faults=self._trail,
                conditions=conditions,
                **traits,
            )
        )

    def _refuse_several_kernels(self) -> NoReturn:
        self.refuse("the remedy needs several kernels, so use the NE layer instead")

    def layer(self, family: str, *args: Any, **kwargs: Any) -> None:
        """A layer of the same back end, such as "ArithmeticAddition", through its own rule and faults."""
        self._planner.require_live()
        if self.is_kernel:
            self._refuse_several_kernels()
        native = self._planner.catalogue(self.backend, family)
        if native is None:
            self.refuse(f"the remedy needs {self.backend}{family}, which ACL {build_config.VERSION} lacks")
        overload, arguments = native.match(args, kwargs)
        copies: dict[Operand, Operand] = {}

        def copy(operand: Operand, name: str) -> Operand:
            twin = operand.view()
            copies[twin] = operand
            return twin

        self._planner.add(native, overload, map_bound(overload.configure, arguments, copy), self._trail)
        for twin, operand in copies.items():
            if not operand.spec.size:
                operand.spec = twin.spec

    def temporary(self, like: Operand | None = None, **fields: Any) -> Operand:
        """A private tensor: `like`, with `fields` of Spec replaced. With no shape, its writer fills it in."""
        self._planner.require_live()
        spec = (Spec() if like is None else like.spec)._replace(**fields)
        spec = spec._replace(shape=tuple(spec.shape), constant=True).within_limits()
        storage = RootStorage(device_of(self.backend), spec)
        self._plan.specs[storage] = spec
        return Operand("an intermediate result", storage)

    def constant(self, values: Array, like: Operand | None = None, **fields: Any) -> Operand:
        """A private tensor that holds `values`, such as a list of axes."""
        operand = self.temporary(like, shape=values.shape[::-1], **fields)
        operand.storage.root.allocate()
        operand.storage.write(values.astype(operand.spec.numpy_form()[1]))
        return operand

    def check_as_declared(self) -> None:
        """Adds the rule's checks of the user's values."""
        if not self._plan.raw:
            for operand, bounds in self._call.bounds:
                self._add_check(operand, bounds)

    def _add_check(self, operand: Operand, bounds: Bounds, once: bool = False) -> None:
        self._append((), (Use(operand.view(), READ | BAKED * once, 0),), bounds=bounds, managed=False)

    def check_range(
        self, operand: Operand, low: float, high: float, advice: str, *, allows_nan: bool = False
    ) -> None:
        """Each run is refused at this point unless all stored values lie from `low` to `high`."""
        self._planner.require_live()
        self._add_check(operand, Bounds(low, high, allows_nan, self._blaming(advice)))

    def check_values(self, operand: Operand, is_wrong: Callable[[Array], object], advice: str) -> None:
        """In Python, and so slow: for where no range will do. It is made on every run, even inside `when`."""
        text = f"holds such values; {self._blaming(advice)}"
        self._call.check_values(operand, lambda values: text if is_wrong(values) else None)

    def test_range(
        self, operand: Operand, low: float, high: float, *, allows_nan: bool = False, once: bool = False
    ) -> int:
        """As check_range, but for `when`, so that only the runs that need a slow detour take it.

        A test that is skipped has failed, so one inside another's `when` tells whether both passed.
        With `once`, which is for baked weights, only the first run reads the values.
        """
        if self._planner.is_skipping:
            return _NOT_MADE
        self._add_check(
            operand, Bounds(low, high, allows_nan, SURPRISE if self._planner.hopeful else None), once
        )
        return len(self._plan.steps) - 1

    @contextlib.contextmanager
    def when(self, test: int, passed: bool) -> Iterator[None]:
        """The steps that are added in the block run only if that was the outcome of test_range.

        The block may be cut short, so nothing outside it may need what it assigns, other than a test.
        """
        planner = self._planner
        outer = planner.outcomes, planner.is_skipping
        if test == _NOT_MADE or self._plan.steps[test].is_hope:
            planner.is_skipping |= passed == (test == _NOT_MADE)
        else:
            planner.outcomes += ((test, passed),)
        # A block that is left out may trip over what an earlier one would have assigned.
        try:
            yield
        except Exception as error:
            if not planner.is_skipping:
                raise
            error.__traceback__ = None  # it would keep the callers' frames, and their arrays, in a cycle
        planner.outcomes, planner.is_skipping = outer
