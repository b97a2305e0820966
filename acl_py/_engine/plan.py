"""A plan: the native calls that give a layer's result, and how each of them uses its tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from .._mirror.tensor import BaseTensor
from .._values.data_types import Array
from .._values.info import Spec
from .._values.signature import Overload
from ..errors import StateError
from .operand import Operand

if TYPE_CHECKING:
    from .._mirror.layer import Configurable

# The bits of enum Use in include_shim/stand_in.h. BAKED: ACL may read the values on the first run alone.
# KEEP: an output of which ACL writes only a part, so a staged copy must start from its present values.
READ, WRITE, BAKED, STAGE, KEEP = 1, 2, 4, 8, 16


class Use(NamedTuple):
    operand: Operand
    flags: int
    parameter: int  # the position of the argument that holds it


class Step(NamedTuple):
    """One native function, operator or kernel."""

    layer: type[Configurable]
    overload: Overload
    arguments: tuple[Any, ...]
    uses: tuple[Use, ...]
    in_place: bool  # an output may be exactly the memory of an input
    title: str  # the layer that the user asked for
    single_use: bool = False  # its native object is right for one run alone
    managed: bool = True  # it may be given the memory manager


class ValueCheck(NamedTuple):
    """Values that ACL trusts, such as indices. `problem` says what is wrong with them, if anything."""

    before_step: int
    operand: Operand
    problem: Callable[[Array], str | None]
    title: str


class Plan:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.checks: list[ValueCheck] = []
        self.specs: dict[BaseTensor, Spec] = {}  # the tensors as they were, or are to be, for this plan
        self.fills: list[BaseTensor] = []  # the empty outputs among them

    def commit(self) -> None:
        """Fills in the empty outputs."""
        for tensor in self.fills:
            tensor._set_spec(self.specs[tensor])
        self.fills.clear()

    def is_outdated(self) -> bool:
        return any(tensor._spec != spec for tensor, spec in self.specs.items())

    def provide_memory(self) -> None:
        """Allocates the outputs that nobody has. An input with no memory is an error."""
        missing = {}
        for step in self.steps:
            for use in sorted(step.uses, key=lambda use: not use.flags & READ):
                root = use.operand.tensor._root
                if root._memory is None and root not in missing:
                    if use.flags & READ or root._group is not None:
                        raise StateError(
                            f"{step.title}: {use.operand} has no memory; {root._how_to_get_memory()}"
                        )
                    missing[root] = True
        for root in missing:
            root.allocator().allocate()

    def watched(self) -> tuple[list[Operand], list[int]]:
        """The operands whose values ACL may have baked in, and the steps that can be prepared before a run.

        What a step bakes in may be an earlier step's output. Then that step's inputs count instead.
        """
        first_written = {}
        for index, step in reversed(list(enumerate(self.steps))):
            first_written.update({use.operand.tensor._root: index for use in step.uses if use.flags & WRITE})
        operands, preparable, derived = [], [], set[BaseTensor]()
        for index, step in reversed(list(enumerate(self.steps))):
            feeds = any(use.flags & WRITE and use.operand.tensor._root in derived for use in step.uses)
            ready = True
            for use in step.uses:
                if use.flags & BAKED or (feeds and use.flags & READ):
                    root = use.operand.tensor._root
                    if first_written.get(root, index) < index:
                        derived.add(root)
                        ready = False
                    else:
                        operands.append(use.operand)
            preparable += [index] * ready
        return operands, preparable[::-1]
