"""How ACL uses the arguments of one call."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from .._engine.operand import Operand, operands_in
from .._engine.plan import BAKED, KEEP, READ, STAGE, WRITE


class Roles:
    """A role belongs to an argument's position, so a tensor that a remedy puts there takes it over."""

    def __init__(self, arguments: Sequence[Any], positions: Iterable[int]) -> None:
        self.flags: dict[int, int] = {}
        self.in_place = self.single_use = False
        self.managed = True
        self.stack_bytes = 0
        self._positions: dict[Operand, int] = {}
        for position in positions:
            self.place(arguments[position], position)

    def place(self, value: Any, position: int, flags: int = READ) -> None:
        for operand in operands_in(value):
            self._positions[operand] = position
            self.flags.setdefault(position, flags)

    def copy(self) -> Roles:
        twin = Roles.__new__(Roles)
        vars(twin).update(vars(self), flags=dict(self.flags), _positions=dict(self._positions))
        return twin

    def _mark(self, operands: Iterable[Operand | None], on: int, off: int = 0) -> None:
        for operand in operands:
            if operand is not None:
                position = self._positions[operand]
                self.flags[position] = self.flags[position] & ~off | on

    def writes(self, *operands: Operand | None) -> None:
        self._mark(operands, WRITE, READ)

    def updates(self, *operands: Operand | None) -> None:
        """ACL reads and writes these, as it does a state. For an output, it comes after output()."""
        self._mark(operands, READ | WRITE)

    def writes_part(self, *operands: Operand | None) -> None:
        """ACL leaves some of these outputs as it was."""
        self._mark(operands, KEEP)

    def bakes(self, *operands: Operand | None) -> None:
        """ACL may read these on the first run alone, so the layer is rebuilt when they change."""
        self._mark(operands, BAKED)

    def allow_in_place(self) -> None:
        """The output may be the very memory of an input. Any other overlap is staged."""
        self.in_place = True

    # The rest are for remedies.

    def is_baked(self, operand: Operand) -> bool:
        return operand in self._positions and bool(self.flags[self._positions[operand]] & BAKED)

    def is_written(self, operand: Operand) -> bool:
        return bool(self.flags[self._positions[operand]] & WRITE)

    def rereads(self, *operands: Operand | None) -> None:
        """Undoes bakes."""
        self._mark(operands, 0, BAKED)

    def stages(self, *operands: Operand | None) -> None:
        """ACL gets a private copy of these, as it would spoil an input or write past an output."""
        self._mark(operands, STAGE)

    def renew_each_run(self) -> None:
        """One run leaves the native function spoilt for the next, so each run gets a new one."""
        self.single_use = True

    def needs_stack(self, size: int) -> None:
        """The native function recurses deeply, so it runs on a thread with a stack of so many bytes."""
        self.stack_bytes = size

    def unmanaged(self) -> None:
        """The native function gets no memory manager, as it would misuse one."""
        self.managed = False
