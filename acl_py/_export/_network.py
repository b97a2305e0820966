"""A plan as the class Network: network.h and network.cpp."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from .._engine import plan as flags
from .._engine.plan import Plan, Step, pack_id
from .._engine.program import overlap_flags, required_memory
from .._engine.storage import Storage
from .._faults.record import REGISTRY
from .._generated import build_config
from .._mirror.operator import id_name
from .._rules.families import family_of
from ._calls import Arguments, class_of
from ._memory import Layout
from ._text import comment, element_type, identifier, indented, info_text, joined, paragraph, real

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
    def __init__(self, title: str, plan: Plan, layout: Layout, edges: Sequence[Edge], managed: bool) -> None:
        self._title, self._plan, self._layout, self._edges, self._managed = (
            title,
            plan,
            layout,
            edges,
            managed,
        )
        self.headers = {"step.h", "infos.h", *[*MANAGER_HEADERS, "nesting_pool_manager.h"] * managed}
        self.runs_once = any(step.single_use for step in plan.steps)
        self._members: list[str] = []
        self._configure: list[str] = []
        self._run: list[str] = []
        self._deciding = {at - one.distance for at, step in enumerate(plan.steps) for one in step.conditions}
        for at, step in enumerate(plan.steps):
            self._run += [
                comment(f"Left to the caller: {check.title} checks the values of {check.operand}.")
                for check in plan.checks
                if check.before_step == at
            ]
            (self._add_function if step.bounds is None else self._add_check)(at, step)

    @staticmethod
    def _conditions(at: int, step: Step) -> list[str]:
        return [f"{'!' * (not one.passed)}check_{at - one.distance}" for one in step.conditions]

    def _add_check(self, at: int, step: Step) -> None:
        assert step.bounds is not None
        (low, high, allows_nan, problem), (use,) = step.bounds, step.uses
        where = f"from {low:g} to {high:g}" if low <= high else f"outside {high:g} to {low:g}"
        text = f"{step.title}: {use.operand} must be {where}{', or NaN' * allows_nan}"
        ids = f" [{joined(step.faults)}]" * bool(step.faults)
        if at not in self._deciding:
            self._run += paragraph(f"Left to the caller: {text}; {problem}.{ids}")
            return
        memory = required_memory(step, use.operand)
        element, place = (
            element_type(use.operand.spec.numpy_form()[1]),
            self._layout.span(use.operand.storage, memory),
        )
        test = (
            f"is_within<{element}>({place}, {real(low, True)}, {real(high, True)}, {str(allows_nan).lower()})"
        )
        once = "if (!has_run) " * bool(use.flags & flags.BAKED and not step.conditions)
        self._members.append(f"bool check_{at} = false;")
        self._run += [
            *paragraph(f"Picks the layers that follow: {text}.{ids}"),
            f"{once}check_{at} = {' && '.join([*self._conditions(at, step), test])};",
        ]

    def _add_function(self, at: int, step: Step) -> None:
        native, name = step.native, f"{identifier(family_of(step.native.name)).removesuffix('_layer')}_{at}"
        manager = "{manager}" * (self._managed and step.managed and native.takes_manager)
        holder = "Step" if native.role == "Layer" else "PackedStep"
        self.headers.update(["packed_step.h"] * (holder != "Step"), ["with_stack.h"] * bool(step.stack_bytes))
        self._members.append(f"{holder}<{class_of(step, self.headers)}> {name}{manager};")
        names, memories = tensor_names(step), [required_memory(step, use.operand) for use in step.uses]
        names = [f"{one}_tensor" if one in ("weights", "scratch") else one for one in names]
        lines = []
        for one, use, memory, bits in zip(
            names, step.uses, memories, overlap_flags(step, memories, self._plan.raw), strict=True
        ):
            uses = " | ".join(word for word in _USES if bits & getattr(flags, word)) or "0"
            place = self._layout.span(use.operand.storage, memory)
            lines.append(f"auto *{one} = {name}.tensor({uses}, {place}, {info_text(use.operand)});")
        arguments = Arguments(step, names, self.headers)
        call = arguments.configure()
        lines += [
            *arguments.before,
            f"{name}.{call};",
            *pack_lines(step, names, f"{name}.pack"),
            f"{name}.attach_memory();",
        ]
        notes = [comment(step.title), *[f"// Works around {id}." for id in step.faults]]
        self._configure += [*notes, "{", *[f"    {line}" for line in lines], "}"]
        run = f"{name}.execute();"
        run = f"run_with_stack({step.stack_bytes}, [this] {{ {run} }});" if step.stack_bytes else run
        tests = " && ".join(self._conditions(at, step))
        self._run.append(f"{f'if ({tests}) ' * bool(tests)}{run} {comment(step.title)}")

    def header(self) -> str:
        edges = [
            f"acl_py::Array<{edge.element}> {edge.member}; "
            f"{comment(f'{edge.name}: {edge.dtype} {edge.shape}')}"
            for edge in self._edges
        ]
        public = [
            'explicit Network(const std::string &weights_file = "weights.bin");',
            "~Network();",
            "",
            "// Fill the inputs, run, and read the outputs.",
            *["// ACL spoils one of these layers as it runs, so make a new Network for each run."]
            * self.runs_once,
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
            "bool has_run = false;",
        ]
        guard = ["if (has_run)", '    throw std::logic_error("this Network runs once");'] * self.runs_once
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
            *indented([*guard, *self._run, "has_run = true;"]),
            "}",
            "",
            "Network::Network(const std::string &weights_file) : _layers(std::make_unique<Layers>())",
            "{",
            *indented(
                [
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
