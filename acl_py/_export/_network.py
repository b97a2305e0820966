"""A plan as the class Network: network.h and network.cpp."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from .._engine import plan as flags
from .._engine.plan import Plan, Step, Use, pack_id
from .._engine.program import overlap_flags, required_memory
from .._engine.storage import Storage
from .._faults.record import REGISTRY
from .._faults.survey import Gap
from .._generated import build_config
from .._mirror.operator import id_name
from .._rules.families import family_of
from ..errors import UnavailableError
from ._calls import Arguments, class_of
from ._changing import changing_roots
from ._memory import Layout
from ._platform import guard_lines, kernel_question
from ._text import comment, element_type, identifier, indented, info_text, joined, paragraph, real, string

_USES = ("READ", "WRITE", "BAKED", "STAGE", "KEEP")
MANAGER_HEADERS = [
    "arm_compute/runtime/Allocator.h",
    "arm_compute/runtime/BlobLifetimeManager.h",
    "arm_compute/runtime/MemoryManagerOnDemand.h",
]


class Edge(NamedTuple):
    """An input or an output."""

    member: str  # such as input_0
    name: str  # the user's
    storage: Storage
    dtype: str  # in its file
    shape: tuple[int, ...]

    @property
    def element(self) -> str:
        return element_type(self.storage.spec.numpy_form()[1])

    @property
    def length(self) -> int:
        dtype = self.storage.spec.numpy_form()[1]
        return self.storage.spec.size // dtype.itemsize * (1 + (dtype.kind == "c"))


def includes(headers: set[str]) -> list[str]:
    """ACL's come first."""
    ordered = sorted(filter(None, headers), key=lambda name: ("/" not in name, name))
    return [f'#include "{name}"' for name in ordered]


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


class Network:
    """`gaps` is None for ACL's own code, which has no remedies and so may run anywhere."""

    def __init__(
        self,
        title: str,
        plan: Plan,
        layout: Layout,
        inputs: Sequence[Edge],
        outputs: Sequence[Edge],
        *,
        managed: bool,
        gaps: Sequence[Gap] | None,
    ) -> None:
        self._title, self._plan, self._layout, self._managed = title, plan, layout, managed
        self._edges = [*inputs, *outputs]
        self._changing = changing_roots(plan, [edge.storage for edge in inputs])
        for check in plan.checks:  # that of a constant is made by the run that comes with each export
            if check.operand.storage.root in self._changing:
                raise UnavailableError(
                    f"export_cpp cannot write the check of {check.operand} in {check.title}, which needs "
                    "Python; make that tensor a constant of a pipeline"
                )
        self._guard = [] if gaps is None else guard_lines(plan, gaps)
        self.headers = {"step.h", "infos.h", "acl_build.h"}
        if managed:
            self.headers.update(MANAGER_HEADERS, ["nesting_pool_manager.h"])
        self._members: list[str] = []
        self._configure: list[str] = []
        self._run: list[str] = []
        self._deciding = {at - one.distance for at, step in enumerate(plan.steps) for one in step.conditions}
        for at, step in enumerate(plan.steps):
            (self._add_function if step.bounds is None else self._add_check)(at, step)

    @staticmethod
    def _conditions(at: int, step: Step) -> list[str]:
        return [f"{'!' * (not one.passed)}passed_{at - one.distance}" for one in step.conditions]

    def _only_if_picked(self, at: int, step: Step, statement: str) -> str:
        tests = " && ".join(self._conditions(at, step))
        return f"if ({tests}) {statement}" if tests else statement

    def _place(self, step: Step, use: Use) -> str:
        return self._layout.span(use.operand.storage, required_memory(step, use.operand))

    def _changes(self, use: Use) -> bool:
        return use.operand.storage.root in self._changing

    def _add_check(self, at: int, step: Step) -> None:
        assert step.bounds is not None
        (low, high, allows_nan, problem), (use,) = step.bounds, step.uses
        if problem is None and at not in self._deciding:
            return
        self.headers.add("range_check.h")
        element = element_type(use.operand.spec.numpy_form()[1])
        bounds = joined([real(low, True), real(high, True), str(allows_nan).lower()])
        values = "Values::CHANGING" if self._changes(use) else "Values::CONSTANT"
        self._members.append(
            f"RangeCheck<{element}> check_{at}{{{self._place(step, use)}, {{{bounds}}}, {values}}};"
        )
        subject = f"{step.title}: {use.operand}"
        if problem is not None:
            statement = f"check_{at}.require({string(subject)}, {string(problem)});"
            self._run.append(self._only_if_picked(at, step, statement))
            return
        where = f"from {low:g} to {high:g}" if low <= high else f"outside {high:g} to {low:g}"
        text = f"{subject} must be {where}{', or NaN' * allows_nan}. [{joined(step.faults)}]"
        tests = " && ".join([*self._conditions(at, step), f"check_{at}.passes()"])
        self._run += [
            *paragraph(f"Picks the layers that follow: {text}"),
            f"const bool passed_{at} = {tests};",
        ]

    def _add_function(self, at: int, step: Step) -> None:
        native, name = step.native, f"{identifier(family_of(step.native.name)).removesuffix('_layer')}_{at}"
        holder = "Step" if native.role == "Layer" else "PackedStep"
        self.headers.update(["packed_step.h"] * (holder != "Step"), ["with_stack.h"] * bool(step.stack_bytes))
        kind = f"{holder}<{class_of(step, self.headers)}>"
        baked = [
            self._place(step, use) for use in step.uses if use.flags & flags.BAKED and self._changes(use)
        ]
        if step.single_use or baked:
            # It gets no manager, whose pools are sized once.
            self.headers.add("renewed_step.h")
            self._members.append(f"Renewed<{kind}> {name};")
            when = "on_each_run(" if step.single_use else f"on_change_of({{{joined(baked)}}}, "
            opening, target, closing = f"{name}.{when}[this](auto &fresh) {{", "fresh", "});"
        else:
            manager = "{manager}" * (self._managed and step.managed and native.takes_manager)
            self._members.append(f"{kind} {name}{manager};")
            opening, target, closing = "{", name, "}"
        notes = [comment(step.title), *[f"// Works around {id}." for id in step.faults]]
        self._configure += [*notes, opening, *[f"    {line}" for line in self._set_up(step, target)], closing]
        run = f"{name}.execute();"
        run = f"run_with_stack({step.stack_bytes}, [this] {{ {run} }});" if step.stack_bytes else run
        self._run.append(f"{self._only_if_picked(at, step, run)} {comment(step.title)}")

    def _set_up(self, step: Step, target: str) -> list[str]:
        names = [f"{one}_tensor" if one in ("weights", "scratch") else one for one in tensor_names(step)]
        memories = [required_memory(step, use.operand) for use in step.uses]
        lines = []
        for name, use, bits in zip(
            names, step.uses, overlap_flags(step, memories, self._plan.raw), strict=True
        ):
            uses = " | ".join(word for word in _USES if bits & getattr(flags, word)) or "0"
            place = self._place(step, use)
            lines.append(f"auto *{name} = {target}.tensor({uses}, {place}, {info_text(use.operand)});")
        arguments = Arguments(step, names, self.headers)
        if question := kernel_question(step, arguments):
            arguments.before.append(f"{question}.throw_if_error();")
        call = arguments.configure()
        return [
            *lines,
            *arguments.before,
            f"{target}.{call};",
            *pack_lines(step, names, f"{target}.pack"),
            f"{target}.attach_memory();",
        ]

    def header(self) -> str:
        edges = [
            f"acl_py::Array<{edge.element}> {edge.member}; "
            f"{comment(f'{edge.name}: {edge.dtype} {edge.shape}')}"
            for edge in self._edges
        ]
        public = [
            "// Throws on an ACL or a CPU for which this export could be wrong.",
            'explicit Network(const std::string &weights_file = "weights.bin");',
            "~Network();",
            "",
            "// Fill the inputs, run, and read the outputs. Throws for a bad value, such as an index.",
            "void run();",
            "",
            *edges,
        ]
        lines = [
            comment(f"{self._title}, as it ran on ACL {build_config.VERSION}. Exported by acl_py."),
            "#pragma once",
            "",
            '#include "step.h"',
            "",
            "class Network",
            "{",
            "public:",
            *indented(public),
            "",
            "private:",
            "    struct Layers;",
            "    std::unique_ptr<Layers> _layers;",
            "};",
        ]
        return "\n".join(lines) + "\n"

    def source(self) -> str:
        sizes, managed = self._layout.sizes, self._managed
        faults = [
            line
            for id in self._plan.faults
            for line in paragraph(f"{id}: {REGISTRY[id].summary}. Remedy: {REGISTRY[id].remedy.text}.")
        ]
        memory = [
            "// Tensors that are not alive together share bytes of `scratch`.",
            "std::vector<uint8_t> weights_memory, scratch_memory;",
            *[f"uint8_t *const {name} = reserve({name}_memory, {size});" for name, size in sizes.items()],
            *[
                "// The layers share their own scratch memory through this.",
                "Allocator allocator;",
                "std::shared_ptr<MemoryManagerOnDemand> manager = std::make_shared<MemoryManagerOnDemand>("
                "std::make_shared<BlobLifetimeManager>(), std::make_shared<NestingPoolManager>());",
            ]
            * managed,
        ]
        edges = [
            f"{edge.member} = array_at<{edge.element}>(_layers->{self._layout.start(edge.storage)}, "
            f"{edge.length});"
            for edge in self._edges
        ]
        lines = [
            *["// The faults of ACL that are worked around here:", *faults] * bool(faults),
            '#include "network.h"',
            "",
            *includes(self.headers),
            "",
            "using namespace arm_compute;",
            "using namespace acl_py;",
            "",
            "static void require_platform()",
            "{",
            *indented(self._guard),
            "}",
            "",
            "struct Network::Layers",
            "{",
            *indented([*memory, "", *self._members, "", "void configure();", "void run();"]),
            "};",
            "",
            "// Each tensor is given its use, its bytes and its info. This runs once, "
            "so it need not be optimised.",
            "[[gnu::cold]] void Network::Layers::configure()",
            "{",
            *indented([*self._configure, *["manager->populate(allocator, 1);"] * managed]),
            "}",
            "",
            "void Network::Layers::run()",
            "{",
            *indented(self._run),
            "}",
            "",
            "Network::Network(const std::string &weights_file)",
            "{",
            *indented(
                [
                    "require_platform();",
                    "_layers = std::make_unique<Layers>();",
                    f"read_file(weights_file, _layers->weights, {sizes['weights']});",
                    "_layers->configure();",
                    *edges,
                ]
            ),
            "}",
            "",
            "Network::~Network() = default;",
            "",
            "void Network::run() { _layers->run(); }",
        ]
        return "\n".join(lines) + "\n"
