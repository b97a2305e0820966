"""A plan: the native calls that give a layer's result, and how each of them uses its tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from .._generated.enums import TensorType
from .._values.data_types import Array
from .._values.info import Spec
from .._values.signature import NativeClass, Overload
from ..errors import StateError
from .operand import Operand
from .storage import Storage

# The bits of enum Use in include_shim/exported/staging.h. BAKED: ACL may read the values on the first run
# alone.
# KEEP: an output of which ACL writes only a part, so a staged copy must start from its present values.
READ, WRITE, BAKED, STAGE, KEEP = 1, 2, 4, 8, 16


class Use(NamedTuple):
    operand: Operand
    flags: int
    parameter: int  # the position of the argument that holds it


class Bounds(NamedTuple):
    """What every value of a tensor must be. Both ends are included, and are stored values.

    With `low` above `high`, the values must stay out of the gap between the two.
    """

    low: float
    high: float
    allows_nan: bool
    problem: str | None  # the end of the error's text. With None a failure is no error: it picks a branch


SURPRISE = "this needs a branch that the plan lacks"  # as a problem, it makes the runner plan again


class Condition(NamedTuple):
    """That an earlier check passed, or that it failed."""

    distance: int  # how many steps back it is
    passed: bool


class Shared(Protocol):
    """A plan of one input and one output, whose native objects serve several other plans."""

    def program_beside(self, outer: Any) -> Any:
        """Its Program, prepared, and as up to date as the outer one."""

    def expect_anything(self) -> None: ...

    def holdings(self) -> dict[int, int]: ...


class Tile(NamedTuple):
    """One run of a shared plan, on parts of a step's input and output that start so many bytes in."""

    shared: Shared
    input: int
    output: int


class Step(NamedTuple):
    """One native function, operator or kernel; or with `bounds`, a check of its one tensor."""

    native: NativeClass
    overload: Overload
    arguments: tuple[Any, ...]
    uses: tuple[Use, ...]
    title: str  # the layer that the user asked for
    in_place: bool = False  # an output may be exactly the memory of an input
    single_use: bool = False  # its native object is right for one run alone
    managed: bool = True  # it may be given the memory manager
    faults: tuple[str, ...] = ()  # those whose remedies led to it
    conditions: tuple[Condition, ...] = ()  # it runs only if all hold
    bounds: Bounds | None = None
    stack_bytes: int = 0  # unless 0, it runs on a thread of its own with such a stack
    encoded: list[bytes] | None = None  # where equal steps keep the code that configures them
    tiles: tuple[Tile, ...] = ()  # if it has these, they are all that it does

    @property
    def is_hope(self) -> bool:
        """Whether it is a test whose other branch is left out."""
        return self.bounds is not None and self.bounds.problem == SURPRISE


def pack_id(overload: Overload, parameter: int) -> int:
    """A tensor's id in an ITensorPack. Inputs come before the outputs, so an input's id is its position."""
    writes = [one.writes for one in overload.configure.parameters]
    if writes[parameter]:
        return TensorType.ACL_DST.value + sum(writes[:parameter])
    return TensorType.ACL_SRC_0.value + parameter


class ValueCheck(NamedTuple):
    """A check in Python, for a few values that must agree with each other. `problem` says what is wrong."""

    before_step: int
    operand: Operand
    problem: Callable[[Array], str | None]
    title: str


class Plan:
    def __init__(self, raw: bool = False) -> None:
        self.raw = raw  # as in C++: overlaps are not staged, and new weights go unnoticed
        self.steps: list[Step] = []
        self.checks: list[ValueCheck] = []
        self.specs: dict[Storage, Spec] = {}  # the tensors as they were, or are to be, for this plan
        self.fills: list[Storage] = []  # the empty outputs among them

    @property
    def faults(self) -> list[str]:
        return list(dict.fromkeys(fault for step in self.steps for fault in step.faults))

    def extend(self, other: Plan, title: str) -> None:
        """Adds another plan's steps, under a new title."""
        start = len(self.steps)
        self.checks += [
            one._replace(before_step=one.before_step + start, title=title) for one in other.checks
        ]
        self.steps += [Step._make((*step[:4], title, *step[5:])) for step in other.steps]
        self.specs.update(other.specs)

    def commit(self) -> None:
        """Fills in the empty outputs."""
        for tensor in self.fills:
            tensor.set_spec(self.specs[tensor])
        self.fills.clear()

    def is_outdated(self) -> bool:
        return any(tensor.spec != spec for tensor, spec in self.specs.items())

    def provide_memory(self) -> None:
        """Allocates the outputs that nobody has. An input with no memory is an error."""
        missing = {}
        for step in self.steps:
            for use in sorted(step.uses, key=lambda use: not use.flags & READ):
                root = use.operand.storage.root
                if root.memory is None and root not in missing:
                    if use.flags & READ or root.lender is not None:
                        raise StateError(
                            f"{step.title}: {use.operand} has no memory; {root.how_to_get_memory()}"
                        )
                    missing[root] = True
        for root in missing:
            root.allocate()

    def watched(self) -> tuple[list[Operand], list[int]]:
        """The operands whose values ACL may have baked in, and the steps that can be prepared before a run.

        What a step bakes in may be an earlier step's output. Then that step's inputs count instead.
        """
        if not any(use.flags & BAKED for step in self.steps for use in step.uses):
            return [], list(range(len(self.steps)))
        first_written = {}
        for index, step in reversed(list(enumerate(self.steps))):
            first_written.update({use.operand.storage.root: index for use in step.uses if use.flags & WRITE})
        operands, preparable, derived = [], [], set[Storage]()
        for index, step in reversed(list(enumerate(self.steps))):
            feeds = any(use.flags & WRITE and use.operand.storage.root in derived for use in step.uses)
            ready = True
            for use in step.uses:
                if use.flags & BAKED or (feeds and use.flags & READ):
                    root = use.operand.storage.root
                    if first_written.get(root, index) < index:
                        derived.add(root)
                        ready = False
                    else:
                        operands.append(use.operand)
            preparable += [index] * ready
        return operands, preparable[::-1]
