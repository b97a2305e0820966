"""A plan's steps as the members of a struct, and as the bodies of its configure() and run()."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Sequence
from typing import NamedTuple

from .._engine import plan as flags
from .._engine.plan import Bounds, Plan, Step, Use, pack_id
from .._engine.program import overlap_flags, required_memory
from .._engine.storage import RootStorage
from .._mirror.operator import id_name
from .._rules.families import family_of
from ._calls import Arguments, class_of
from ._memory import Layout
from ._names import Names, node_name
from ._platform import kernel_question
from ._settling import ANYTHING
from ._text import WIDTH, comment, element_type, identifier, info_text, joined, paragraph, real, string

_USES = ("READ", "WRITE", "BAKED", "STAGE", "KEEP")
_OWN_NAMES = ("stored", "scratch", "layer", "manager", "nchw", "nhwc", "table")
MANAGER_HEADERS = [
    "arm_compute/runtime/Allocator.h",
    "arm_compute/runtime/BlobLifetimeManager.h",
    "arm_compute/runtime/MemoryManagerOnDemand.h",
]


class _Action(NamedTuple):
    """A part of run()."""

    conditions: list[str]
    lines: list[str]


def tensor_names(step: Step) -> list[str]:
    names = [step.overload.configure.names[use.parameter] for use in step.uses]
    return [
        f"{name}_{names[:at].count(name)}" if names.count(name) > 1 else name for at, name in enumerate(names)
    ]


def pack_lines(step: Step, pointers: Sequence[str], pack: str) -> list[str]:
    return [
        f"{pack}.add_tensor(TensorType::{id_name(pack_id(step.overload, use.parameter))}, {pointer});"
        for use, pointer in zip(step.uses, pointers, strict=True)
        if step.native.takes_pack
    ]


def _inside(lines: Sequence[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def _branches(actions: Sequence[_Action]) -> list[str]:
    lines: list[str] = []
    previous = ""
    for test, group in itertools.groupby(actions, lambda action: " && ".join(action.conditions)):
        body = [line for action in group for line in action.lines]
        if test:
            lines.append("else" if test == f"!{previous}" and " " not in test else f"if ({test})")
            body = _inside(body) if len(body) == 1 else ["{", *_inside(body), "}"]
        lines += body
        previous = test
    return lines


class Layers:
    def __init__(self, plan: Plan, layout: Layout, changing: Collection[RootStorage], managed: bool) -> None:
        self._is_raw, self._layout, self._changing, self._managed = plan.raw, layout, changing, managed
        self._names = Names(_OWN_NAMES)
        self._verdicts: dict[int, str] = {}  # the variable of each test
        self.headers = {"step.h", "infos.h"}
        self.members: list[str] = []
        self.configure: list[str] = []
        self.run: list[str] = []
        for title, steps in itertools.groupby(enumerate(plan.steps), lambda pair: pair[1].title):
            self._add_layer(title, dict(steps))

    def _add_layer(self, title: str, steps: dict[int, Step]) -> None:
        node, actions = node_name(title), []
        if any(step.bounds is None for step in steps.values()):
            self.configure += ["", comment(title)]
            if faults := dict.fromkeys(fault for step in steps.values() for fault in step.faults):
                self.configure += paragraph(f"Works around {joined(faults)}.")
        for at, step in steps.items():
            conditions = [
                self._verdicts[at - distance] if passed else f"!{self._verdicts[at - distance]}"
                for distance, passed in step.conditions
            ]
            if step.bounds is None:
                actions.append(_Action(conditions, [self._add_function(node, step)]))
            elif step.bounds.problem is None:
                self._verdicts[at] = self._names.new(f"{node}_in_range")
                lines = self._add_test(node, step, step.bounds, self._verdicts[at], conditions)
                actions.append(_Action([], lines))
            else:
                check, subject = self._add_check(node, step, step.bounds), f"{title}: {step.uses[0].operand}"
                lines = [f"{check}.require({string(subject)},", f"        {string(step.bounds.problem)});"]
                actions.append(_Action(conditions, lines))
        self.run += _branches(actions)

    def _place(self, step: Step, use: Use) -> str:
        return self._layout.span(use.operand.storage, required_memory(step, use.operand))

    def _add_check(self, node: str, step: Step, bounds: Bounds) -> str:
        self.headers.add("range_check.h")
        name, (use,) = self._names.new(f"{node}_check"), step.uses
        element = element_type(use.operand.spec.numpy_form()[1])
        ends = joined([real(bounds.low, True), real(bounds.high, True), str(bounds.allows_nan).lower()])
        self.members.append(f"RangeCheck<{element}> {name}{{{self._place(step, use)}, {{{ends}}}}};")
        return name

    def _add_test(self, node: str, step: Step, bounds: Bounds, name: str, conditions: list[str]) -> list[str]:
        """A check that picks the steps which follow."""
        if bounds == ANYTHING:
            return [f"const bool {name} = {' && '.join(conditions)};"]
        low, high = bounds.low, bounds.high
        where = f"from {low:g} to {high:g}" if low <= high else f"outside {high:g} to {low:g}"
        where += ", or NaN" if bounds.allows_nan else ""
        tests = [*conditions, f"{self._add_check(node, step, bounds)}.passes()"]
        return [
            *paragraph(f"Is {step.uses[0].operand.name} {where}? See {joined(step.faults)}."),
            f"const bool {name} = {' && '.join(tests)};",
        ]

    def _add_function(self, node: str, step: Step) -> str:
        """Returns the statement that runs it."""
        native, holder = step.native, "Step"
        family = identifier(family_of(native.name)).removesuffix("_layer")
        name = self._names.new(f"{node}_{family}")
        if native.role != "Layer":
            holder = "PackedStep"
            self.headers.add("packed_step.h")
        kind = f"{holder}<{class_of(step, self.headers)}>"
        baked = [
            self._place(step, use)
            for use in step.uses
            if use.flags & flags.BAKED and use.operand.storage.root in self._changing
        ]
        if step.single_use or baked:
            # It gets no manager, whose pools are sized once.
            self.headers.add("renewed_step.h")
            self.members.append(f"Renewed<{kind}> {name};")
            when = "on_each_run(" if step.single_use else f"on_change_of({{{joined(baked)}}}, "
            self.configure += [f"{name}.{when}[this](auto &layer) {{", *_inside(self._set_up(step)), "});"]
        else:
            is_managed = self._managed and step.managed and native.takes_manager
            self.members.append(f"{kind} {name}{{manager}};" if is_managed else f"{kind} {name};")
            self.configure += ["{", *_inside([f"auto &layer = {name};", *self._set_up(step)]), "}"]
        if not step.stack_bytes:
            return f"{name}.execute();"
        self.headers.add("with_stack.h")
        return f"run_with_stack({step.stack_bytes}, [this] {{ {name}.execute(); }});"

    def _set_up(self, step: Step) -> list[str]:
        names = [f"{name}_tensor" if name in _OWN_NAMES else name for name in tensor_names(step)]
        memories = [required_memory(step, use.operand) for use in step.uses]
        lines = []
        for name, use, bits in zip(
            names, step.uses, overlap_flags(step, memories, self._is_raw), strict=True
        ):
            uses = " | ".join(word for word in _USES if bits & getattr(flags, word)) or "0"
            start = f"auto *{name} = layer.tensor({uses}, {self._place(step, use)},"
            info = f"{info_text(use.operand, self._layout.table)});"
            lines += [f"{start} {info}"] if len(start + info) < WIDTH - 8 else [start, f"    {info}"]
        arguments = Arguments(step, names, self.headers, self._layout.table)
        if question := kernel_question(step, arguments):
            arguments.before.append(f"{question}.throw_if_error();")
        call = arguments.configure()
        return [
            *lines,
            *arguments.before,
            f"layer.{call};",
            *pack_lines(step, names, "layer.pack"),
            "layer.attach_memory();",
        ]
