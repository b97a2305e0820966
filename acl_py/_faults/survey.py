"""Where a plan stops being right: on a CPU or a build that has a fault which this one lacks."""

from __future__ import annotations

from typing import Any, NamedTuple

from .._values import build
from .._values.signature import NativeClass
from .planner import Planner
from .record import REGISTRY, Fault, Need, cases_of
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
        return tuple(fault for fault in faults_of(native) if fault in present or _is_elsewhere(fault))

    def remedies(self, fault: Fault, trail: tuple[str, ...]) -> bool:
        if not fault.where.unmet_need():
            return True
        if all(REGISTRY[earlier].remedy is not fault.remedy for earlier in trail):
            self.gaps.append(Gap(fault.id, fault.where.needs))
        return False

    def meets(self, need: Need) -> bool:
        if not need.is_met():
            self.gaps.append(Gap(self.title, (need,)))
        return need.is_met()


def _is_elsewhere(fault: Fault) -> bool:
    """Whether this release has it only with another CPU, or with other kernels."""
    where = fault.where
    if where.is_known_present(build.RELEASE) is False or not where.unmet_need():
        return False
    return bool(cases_of(where.needs))
