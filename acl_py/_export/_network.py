"""A plan as a class: its header and its source file."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from .._engine.plan import Plan
from .._engine.storage import Storage
from .._faults.record import REGISTRY
from .._faults.survey import Gap
from .._generated import build_config
from ..errors import UnavailableError
from ._changing import changing_roots
from ._folder import Pieces, digest_of
from ._layers import MANAGER_HEADERS, Layers
from ._memory import Layout
from ._names import Names, plain
from ._platform import guard_lines
from ._settling import settled
from ._text import comment, element_type, identifier, indented, joined, paragraph, real

_HEADER = """\
{title}
#pragma once

{includes}

#include <array>
#include <memory>
#include <string>

namespace acl_py
{{
struct {name}Layers;
}}

class {name}
{{
public:
    // Both throw for the weights of another export, and on an ACL or a CPU for which this one could be wrong.
    explicit {name}(const std::string &weights_file = "weights.bin");
    {name}(const void *weights, size_t size); // the bytes of that file, which it copies
    ~{name}();

    // Fill the inputs, run, and read the outputs. Throws for a bad value, such as an index.
    void run();

{edges}

private:
    explicit {name}(std::unique_ptr<acl_py::{name}Layers> layers);

    std::unique_ptr<acl_py::{name}Layers> _layers;
}};
"""
_SOURCE = """\
{faults}#include "{stem}.h"

{includes}

namespace acl_py
{{
using namespace arm_compute;

struct {name}Layers
{{
    template <class... Source> static auto load(const Source &...source)
    {{
        require_platform();
        auto layers = std::make_unique<{name}Layers>();
        read_weights(source..., layers->stored, {size}, "{stamp}");
        layers->configure();
        return layers;
    }}

    static void require_platform();
    void        configure();
    void        run();

{members}
}};

void {name}Layers::require_platform()
{{
{guard}
}}

// Each tensor is given its use, its bytes and its info. This runs once, so it need not be optimised.
[[gnu::cold]] void {name}Layers::configure()
{{
{configure}
}}

void {name}Layers::run()
{{
{run}
}}
}} // namespace acl_py

{name}::{name}(const std::string &weights_file) : {name}(acl_py::{name}Layers::load(weights_file)) {{}}

{name}::{name}(const void *weights, size_t size) : {name}(acl_py::{name}Layers::load(weights, size)) {{}}

{name}::{name}(std::unique_ptr<acl_py::{name}Layers> layers) : _layers(std::move(layers))
{{
{edges}
}}

{name}::~{name}() = default;

void {name}::run() {{ _layers->run(); }}
"""
_MANAGER = [
    "// The layers share their own scratch memory through this.",
    "Allocator allocator;",
    "std::shared_ptr<MemoryManagerOnDemand> manager = std::make_shared<MemoryManagerOnDemand>(",
    "    std::make_shared<BlobLifetimeManager>(), std::make_shared<NestingPoolManager>());",
]


class Edge(NamedTuple):
    """An input or an output."""

    member: str  # such as input_0
    name: str  # the user's
    storage: Storage
    dtype: str  # in its file
    shape: tuple[int, ...]
    scales: Sequence[float]
    zero_point: int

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


def _block(lines: Sequence[str]) -> str:
    return "\n".join(indented(lines)).strip("\n")


def _by_field(edges: Sequence[Edge], kind: str) -> dict[str, Edge]:
    types = ("Inputs", "Outputs", "size_t", "int32_t", *(edge.element for edge in edges))
    names, endings = Names(types), ("", "_shape", "_scale", "_zero_point")
    return {names.new(plain(edge.name, kind), endings): edge for edge in edges}


def _declarations(field: str, edge: Edge) -> list[str]:
    lines = [
        f"acl_py::Array<{edge.element}> {field}; {comment(f'{edge.name}: {edge.dtype}')}",
        f"static constexpr std::array<size_t, {len(edge.shape)}> {field}_shape{{{joined(edge.shape)}}};",
    ]
    if edge.scales:
        kind = "float" if len(edge.scales) == 1 else f"std::array<float, {len(edge.scales)}>"
        lines += [
            f"static constexpr {kind} {field}_scale{{{joined(map(real, edge.scales))}}};",
            f"static constexpr int32_t {field}_zero_point{{{edge.zero_point}}};",
        ]
    return lines


class Network:
    """It holds the values as they are when it is made.

    `gaps` is None for ACL's own code, which has no remedies and so may run anywhere.
    """

    def __init__(
        self,
        name: str,
        title: str,
        plan: Plan,
        inputs: Sequence[Edge],
        outputs: Sequence[Edge],
        *,
        managed: bool,
        gaps: Sequence[Gap] | None,
    ) -> None:
        self.name, self.stem, self._title = name, identifier(name), title
        self._edges = {"inputs": _by_field(inputs, "input"), "outputs": _by_field(outputs, "output")}
        given, results = [edge.storage for edge in inputs], [edge.storage for edge in outputs]
        changing = changing_roots(plan, given)
        for check in plan.checks:  # that of a constant is made by the run that comes with each export
            if check.operand.storage.root in changing:
                raise UnavailableError(
                    f"export_cpp cannot write the check of {check.operand} in {check.title}, which needs "
                    "Python; make that tensor a constant of a pipeline"
                )
        plan = settled(plan, changing, results)
        self._faults, self._layout = plan.faults, Layout(plan, given, results)
        layers = Layers(plan, self._layout, changing, managed)
        self.headers = {*layers.headers, "acl_build.h", "weights.h"}
        memory = [
            "// `stored` has the bytes of weights.bin. Tensors that are not alive together share `scratch`.",
            "std::vector<uint8_t> stored_memory, scratch_memory;",
        ]
        for buffer, size in self._layout.sizes.items():
            memory.append(f"uint8_t *const {buffer} = reserve({buffer}_memory, {size});")
        if managed:
            self.headers.update(MANAGER_HEADERS, ["nesting_pool_manager.h"])
            memory += _MANAGER
            layers.configure += ["", "manager->populate(allocator, 1);"]
        self._parts = {
            "members": _block([*memory, "", *layers.members]),
            "guard": _block([] if gaps is None else guard_lines(plan, gaps)),
            "configure": _block(layers.configure),
            "run": _block(layers.run),
        }
        # The checks on the weights have been made, so no others will do, even of the same shapes.
        self._stamp = digest_of([self.code.encode(), *self._layout.stored()])[:32]

    @property
    def code(self) -> str:
        """That of the layers, which does not depend on the name."""
        return "\n".join(self._parts.values())

    def weights(self) -> Pieces:
        return [self._stamp.encode(), *self._layout.stored()]

    def header(self) -> str:
        lines, numbered, headers = [], [], {"array.h"}
        for group, edges in self._edges.items():
            lines += [f"struct {group.title()}", "{"]
            for field, edge in edges.items():
                lines += [f"    {line}" for line in _declarations(field, edge)]
                numbered.append(f"acl_py::Array<{edge.element}> {edge.member}; // {group}.{field}")
                if "arm_compute" in edge.element:
                    headers.add("arm_compute/core/Types.h")
            lines += [f"}} {group};", ""]
        return _HEADER.format(
            title=comment(f"{self._title}, as it ran on ACL {build_config.VERSION}. Exported by acl_py."),
            name=self.name,
            includes="\n".join(includes(headers)),
            edges=_block([*lines, "// The same memory, by position.", *numbered]),
        )

    def source(self) -> str:
        faults = ["// The faults of ACL that are worked around here:"] if self._faults else []
        for id in self._faults:
            faults += paragraph(f"{id}: {REGISTRY[id].summary}. Remedy: {REGISTRY[id].remedy.text}.")
        edges = [
            f"{edge.member} = {group}.{field} = "
            f"acl_py::array_at<{edge.element}>(_layers->{self._layout.start(edge.storage)}, {edge.length});"
            for group, edges in self._edges.items()
            for field, edge in edges.items()
        ]
        return _SOURCE.format(
            name=self.name,
            stem=self.stem,
            faults="".join(f"{line}\n" for line in faults),
            includes="\n".join(includes(self.headers)),
            size=self._layout.sizes["stored"],
            stamp=self._stamp,
            edges=_block(edges),
            **self._parts,
        )
