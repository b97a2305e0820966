"""From one call to the steps of a plan: its rule, and then the remedy of each fault that applies."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NoReturn, cast

from .._engine.devices import device_of
from .._engine.operand import Operand, operands_in
from .._engine.plan import BAKED, KEEP, READ, SURPRISE, WRITE, Bounds, Condition, Plan, Step, Use
from .._engine.runner import Runner
from .._engine.storage import RootStorage, Storage
from .._generated import build_config
from .._rules.call import Call
from .._rules.declare import declare
from .._rules.roles import Roles
from .._values.data_types import Array
from .._values.info import Spec, TensorInfo, spec_of
from .._values.option import call_function, map_bound, map_tensors
from .._values.signature import NativeClass, Overload, Signature
from ..errors import ValidationError
from .problem import Data
from .record import REGISTRY, Apart, Detour, Fault, Need, Refusal, Turn, parameters_of
from .registry import faults_of
from .structs import changed
from .term import Range, Term, remedying

# The class of a back end and a family, if this build has one. The classes are in a folder above.
Catalogue = Callable[[str, str], NativeClass | None]
_Branch = tuple[int, bool]  # a check's place among the steps, and whether it passed
# What `applies` and remedies may take besides arguments, by name. Each is made from the Steps.
VIEWS: dict[str, Callable[[Steps], Any]] = {}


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
        self.hopeful = hopeful
        self._restartable, self._given = restartable, set[Storage]()
        self.outcomes: tuple[_Branch, ...] = ()  # on which the steps that are being added depend

    # A Survey answers these three in its own way.

    def faults_for(self, native: NativeClass) -> tuple[Fault, ...]:
        return present_faults(native, self.catalogue)

    def remedies(self, fault: Fault, native: NativeClass, trail: tuple[str, ...]) -> bool:
        """Whether a fault that applies gets its remedy."""
        return True

    def meets(self, need: Need) -> bool:
        return need.is_met()

    def note_write(self, operand: Operand) -> None:
        if operand.storage.root in self._given and not self._restartable:
            self.hopeful = False

    def planned(
        self, native: NativeClass, overload: Overload, arguments: tuple[Any, ...], signature: Signature
    ) -> Plan:
        """`arguments` hold storages. An info among them stands for a storage of its own."""

        def as_operand(value: Storage | TensorInfo, name: str) -> Term:
            storage = (
                RootStorage(device_of(native.backend), spec_of(value))
                if isinstance(value, TensorInfo)
                else value
            )
            self._given.add(storage.root)
            operand = Term(name, storage)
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
        steps = Steps(self, call, call.arguments, call.roles, faults, 0, trail)
        steps.check_as_declared()
        steps.native()


@functools.cache
def present_faults(native: NativeClass, catalogue: Catalogue) -> tuple[Fault, ...]:
    """On an untried release, all that are not known to be fixed."""

    def is_present(fault: Fault) -> bool:
        known = fault.is_present_for(native)
        if known is False:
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
        asked: int,
        trail: tuple[str, ...],
    ) -> None:
        self.name, self.backend, self.family = call.name, call.backend, call.family
        self.is_kernel = call.native_class.role == "Kernel"
        self.is_managed = planner.managed and call.native_class.takes_manager
        self.roles = roles
        self._planner, self._plan, self._call, self._arguments = planner, planner.plan, call, arguments
        self._faults = faults  # those that this call may still get the remedy of
        self._asked = asked  # so many of them are known not to apply to these arguments
        self._trail = trail  # those that have led here, the one being remedied last

    def changes(self, operand: Operand) -> bool:
        """Whether to expect new values here between runs."""
        return self._planner.changing or not operand.spec.constant

    def argument(self, name: str) -> Any:
        """For a helper that serves several families. None if this class has no such parameter."""
        position = self._call.positions.get(name)
        return None if position is None else self._arguments[position]

    @property
    def output(self) -> Term:
        output: Term = self.argument("output") or self.argument("d")
        return output

    def tensors(self, *names: str) -> list[Term]:
        """Those in these arguments, or with no names in all."""
        values = map(self.argument, names) if names else self._arguments
        return cast(list[Term], operands_in(tuple(values)))

    def takes(self, name: str) -> bool:
        """Whether it is an argument, or a field of the one called `info`."""
        return name in self._call.positions or hasattr(self.argument("info"), name)

    def option(self, name: str) -> Any:
        """An argument, a field of `info`, or None."""
        if name in self._call.positions:
            return self.argument(name)
        field = getattr(self.argument("info"), name, None)
        return field() if callable(field) else field

    def has(self, family: str) -> bool:
        return self._planner.catalogue(self.backend, family) is not None

    def meets(self, need: Need) -> bool:
        """The way to ask about the CPU. What follows from a yes must be right on any other too."""
        return self._planner.meets(need)

    def ask(self, method: str, *args: Any) -> Any:
        """A static function of this class, such as get_convolution_method."""
        return call_function(self._call.native_class.methods[method], *args)

    def refuse(self, advice: str) -> NoReturn:
        raise ValidationError(f"{self._planner.title}: {self._blaming(advice)}")

    def _blaming(self, advice: str) -> str:
        fault = REGISTRY[self._trail[-1]]
        return f"{fault.summary} (ACL's {fault.kind} {fault.id}); {advice}"

    def native(self, **changes: Any) -> None:
        """ACL's own function, through its other faults. `changes` replace arguments, or fields of `info`."""
        call, arguments, roles = self._call, list(self._arguments), self.roles.copy()
        if fields := {name: changes.pop(name) for name in list(changes) if name not in call.positions}:
            changes["info"] = changed(self.argument("info"), **fields)
        for name, value in changes.items():
            position = call.positions[name]
            arguments[position] = value
            roles.place(
                value, position, WRITE if call.overload.configure.parameters[position].writes else READ
            )
        faults, trail = self._faults, self._trail
        here = Steps(self._planner, call, arguments, roles, faults, 0 if changes else self._asked, trail)
        index = here._first_applying()
        if index is None:
            return here._add_step()
        fault = faults[index]
        again = () if fault.turn is Turn.LAST else faults[:index]
        others = again + faults[index + 1 :]
        Steps(self._planner, call, arguments, roles, others, len(again), (*trail, fault.id))._remedy(fault)

    def native_on(self, view: Callable[[Term], Term], *names: str, **changes: Any) -> None:
        """As `native`, on a view of each tensor in these arguments, or with no names in all."""
        positions, signature = self._call.positions, self._call.overload.configure
        by_position = {position: name for name, position in positions.items()}
        chosen = {positions[name] for name in names if name in positions} if names else set(signature.tensors)
        for position in sorted(chosen - {positions.get(name) for name in changes}):
            changes[by_position[position]] = map_tensors(
                self._arguments[position], "", lambda tensor, _: view(tensor)
            )
        self.native(**changes)

    def _first_applying(self) -> int | None:
        views: dict[str, Any] = {}
        for index in range(self._asked, len(self._faults)):
            fault = self._faults[index]
            if not self._pass_to(fault.applies, views):
                continue
            if not self._planner.remedies(fault, self._call.native_class, self._trail):
                continue
            if isinstance(fault.remedy, Apart):
                self.roles.in_place = False
                if not self._overlaps():  # as far as is known yet; an import is staged as any overlap is
                    continue
            return index
        return None

    def _remedy(self, fault: Fault) -> None:
        remedy, first = fault.remedy, len(self._plan.steps)
        if isinstance(remedy, Refusal):
            self.refuse(remedy.advice)
        if isinstance(remedy, Detour):
            self.follow(remedy)
        elif self.is_kernel:
            self.refuse("give the output a tensor of its own")
        if all(step.bounds for step in self._plan.steps[first:]):
            self.native()

    def follow(self, detour: Detour) -> None:
        token = remedying.set(self)
        try:
            self._pass_to(detour.function, {})
        finally:
            remedying.reset(token)

    def _pass_to(self, function: Callable[..., Any], views: dict[str, Any]) -> Any:
        positions, values = self._call.positions, []
        for name in parameters_of(function):
            if name in positions:
                values.append(self._arguments[positions[name]])
            elif name in views:
                values.append(views[name])
            elif name in VIEWS:
                values.append(views.setdefault(name, VIEWS[name](self)))
            else:
                values.append(self if name == "steps" else self._call.absent[name])
        return function(*values)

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

    def temporary(self, like: Operand | None = None, **fields: Any) -> Term:
        """A private tensor: `like`, with `fields` of Spec replaced. With no shape, its writer fills it in."""
        spec = (Spec() if like is None else like.spec)._replace(**fields)
        spec = spec._replace(shape=tuple(spec.shape), constant=True).within_limits()
        storage = RootStorage(device_of(self.backend), spec)
        self._plan.specs[storage] = spec
        return Term("an intermediate result", storage)

    def constant(self, values: Array, like: Operand | None = None, **fields: Any) -> Term:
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
        self._add_check(operand, Bounds(low, high, allows_nan, self._blaming(advice)))

    def check_values(self, operand: Operand, is_wrong: Callable[[Array], object], advice: str) -> None:
        """In Python, and so slow: for where no range will do. It is made on every run, in any branch."""
        text = f"holds such values; {self._blaming(advice)}"
        self._call.check_values(operand, lambda values: text if is_wrong(values) else None)

    def branch(
        self,
        *ranges: Range,
        passed: Callable[[], object] | None = None,
        failed: Callable[[], object] | None = None,
    ) -> None:
        """`passed` adds the steps for runs whose values are in all the ranges, and `failed` for others.

        Let ordinary values pass: a hopeful plan does not call `failed`.
        """
        planner = self._planner
        outer, problem = planner.outcomes, SURPRISE if planner.hopeful else None
        for tensor, low, high, allows_nan, once in ranges:
            once = once or self.roles.is_baked(tensor)
            self._add_check(tensor, Bounds(low, high, allows_nan, problem), once)
            last = len(self._plan.steps) - 1
            if problem is None:  # the next test is skipped, and so fails, unless this one passes
                planner.outcomes = (*outer, (last, True))
        if passed is not None:
            passed()
        if failed is not None and problem is None:
            planner.outcomes = (*outer, (last, False))
            failed()
        planner.outcomes = outer

    def native_if(self, *ranges: Range, otherwise: Callable[[], object]) -> None:
        """A branch to ACL's own function. A kernel cannot branch, so it refuses the other values."""
        if not self.is_kernel:
            return self.branch(*ranges, passed=self.native, failed=otherwise)
        for tensor, low, high, allows_nan, _ in ranges:
            self.check_range(
                tensor, low, high, "a kernel cannot mend that, so use the NE layer", allows_nan=allows_nan
            )
