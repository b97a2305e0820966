"""Where a plan stops being right: on a CPU or a build that has a fault which this one lacks."""

from __future__ import annotations

from typing import Any, NamedTuple

from .._values import build
from .._values.signature import NativeClass
from .planner import Planner
from .record import REGISTRY, Fault, Need, Where, cases_of
from .registry import faults_of


class Gap(NamedTuple):
    """A remedy that a plan lacks, and would need where all of `needs` are met."""

    subject: str  # a fault's id, or a class
    needs: tuple[Need, ...]


class Survey(Planner):
    """Plans as here, and notes the gaps. A remedy that is made needs no note, as it is right everywhere."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.gaps: list[Gap] = []

    def faults_for(self, native: NativeClass) -> tuple[Fault, ...]:
        present = super().faults_for(native)
        return tuple(fault for fault in faults_of(native) if fault in present or _elsewhere(fault, native))

    def remedies(self, fault: Fault, native: NativeClass, trail: tuple[str, ...]) -> bool:
        if fault.is_present_for(native) is not False:
            return True
        if all(REGISTRY[earlier].remedy is not fault.remedy for earlier in trail):
            self.gaps += [Gap(fault.id, where.needs) for where in _elsewhere(fault, native)]
        return False

    def meets(self, need: Need) -> bool:
        if not need.is_met():
            self.gaps.append(Gap(self.title, (need,)))
        return need.is_met()


def _elsewhere(fault: Fault, native: NativeClass) -> list[Where]:
    """Where this release has it with another CPU, or with other kernels."""
    return [
        where
        for where in fault.wheres_for(native)
        if where.is_in(build.RELEASE) is not False and where.unmet_need() and cases_of(where.needs)
    ]
