"""One fault of ACL, as a named record."""

from __future__ import annotations

import contextvars
import enum
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .._generated.options import CPUInfo
from .._rules.families import family_of
from .._values import build
from .._values.signature import NativeClass
from .problem import Problem


class Symptom(enum.Flag):
    WRONG = enum.auto()  # wrong values, a write out of bounds, an exception, a crash or a hang
    REFUSED = enum.auto()  # validate or configure turns down what acl_py documents


class Need(NamedTuple):
    """What the CPU or the build must be like."""

    text: str
    is_met: Callable[[], bool]


Facts = dict[str, bool]  # by names such as "dotprod" and "sve_kernels"
_supposed = contextvars.ContextVar[Facts | None]("acl_py.supposed", default=None)


def _fact(name: str, is_so_here: bool) -> bool:
    supposed = _supposed.get()
    return is_so_here if supposed is None else supposed.setdefault(name, True)


def cpu_has(feature: str) -> bool:
    cpu = CPUInfo()
    return hasattr(cpu, f"has_{feature}") and _fact(feature, bool(getattr(cpu, f"has_{feature}")()))


def has_sve_kernels() -> bool:
    return _fact("sve_kernels", build.HAS_SVE_KERNELS)


def cases_of(needs: Sequence[Need]) -> list[Facts]:
    """The CPUs and builds of this release that meet the needs, found by trying each answer that they ask."""
    cases, pending = [], [Facts()]
    while pending:
        facts = pending.pop()
        settled, token = len(facts), _supposed.set(facts)
        try:
            if all(need.is_met() for need in needs):
                cases.append(facts)
        finally:
            _supposed.reset(token)
        asked = list(facts.items())
        pending += [dict([*asked[:at], (asked[at][0], False)]) for at in range(settled, len(asked))]
    return cases


ARMHF = Need("a 32-bit build", lambda: build.IS_ARMHF)
AARCH64 = Need("a 64-bit build", lambda: not build.IS_ARMHF)
F16 = Need("F16 kernels", lambda: _fact("f16_kernels", build.HAS_F16_KERNELS) and cpu_has("fp16"))
BF16 = Need("a CPU with BF16", lambda: cpu_has("bf16"))
SVE = Need("SVE kernels", lambda: has_sve_kernels() and cpu_has("sve"))
F32_MMLA = Need("SVE's F32 matrix instruction", lambda: SVE.is_met() and cpu_has("svef32mm"))


ALL = "20.08 24.11 52.3.0"  # the releases whose CPU code has been run in full
ALL_WITH_CPP = "20.08 21.02 24.11 52.3.0"  # of 21.02, only CPP and GC have been run


class Where:
    """`names` are families, or single classes such as CpuGemm. Releases are given as in "20.08 24.11".

    `seen` are the releases in which the reproducer has failed, `fixed` is the first later one in which it has
    passed, and `absent` are earlier ones in which it has passed. Where `hidden_by` is met the fault is
    there, but only in problems too large for a reproducer.
    """

    def __init__(
        self,
        *names: str,
        seen: str,
        fixed: str = "",
        absent: str = "",
        backends: str = "NE",
        needs: Sequence[Need] = (),
        hidden_by: Need | None = None,
    ) -> None:
        self.hidden_by = hidden_by
        self.names, self.backends, self.needs = names, tuple(backends.split()), tuple(needs)
        self.seen, self.fixed, self.absent = tuple(seen.split()), fixed, tuple(absent.split())

    def covers(self, native: NativeClass) -> bool:
        return native.name in self.names or (
            native.backend in self.backends and family_of(native.name) in self.names
        )

    def is_known_present(self, release: tuple[int, ...] | None) -> bool | None:
        """None for a release on which it has not been tried, or a development build."""
        if release is None:
            return None
        if release in map(build.release_of, self.seen):
            return True
        fixed = build.release_of(self.fixed)
        return (
            False if release in map(build.release_of, self.absent) or (fixed and release >= fixed) else None
        )

    def is_hidden(self) -> bool:
        return self.hidden_by is not None and self.hidden_by.is_met()

    def unmet_need(self) -> str | None:
        return next((need.text for need in self.needs if not need.is_met()), None)


class Detour(NamedTuple):
    """Other ACL steps, a check, or both. `function` takes a Steps, and then arguments by name.

    It must be right whether or not the fault is there. One that cannot be sets `probes`: on an untried
    release the reproducer is then run first, in this process, so it must not crash.
    """

    text: str
    function: Callable[..., None]
    probes: bool = False
    refuses: bool = False  # whether it may refuse, or adds a check that may


class Refusal(NamedTuple):
    advice: str

    @property
    def text(self) -> str:
        return f"refused; {self.advice}"


class Apart:
    """For a layer that is wrong in place alone."""

    text = "an input that the output would overwrite is copied first"


class Setup(NamedTuple):
    """A reproducer that needs more than one run of the family's plain layer."""

    runs: Sequence[Problem]  # of one form; the same layer gets each one's values in turn
    layer: str = ""  # by default, the first class that Where covers and this build has
    threads: int = 1
    managed: bool = False  # whether the layer gets a memory manager
    split: int = 1  # the dimension along which a kernel's threads share its window


class Fault:
    """Making one registers it. The faults of a call are tried in the order of their definitions.

    `applies` takes any of configure's arguments by name, as ACL or the rule calls them, and `steps`.
    `reproducer` may take `backend`.
    """

    def __init__(
        self,
        id: str,
        summary: str,
        where: Where,
        *,
        applies: Callable[..., object],
        remedy: Detour | Refusal | Apart,
        reproducer: Callable[..., Problem | Setup],
        symptom: Symptom = Symptom.WRONG,
    ) -> None:
        assert id not in REGISTRY, id
        self.id, self.summary, self.where, self.symptom = id, summary, where, symptom
        self.applies, self.remedy, self.reproducer = applies, remedy, reproducer
        self.topic = reproducer.__module__.rpartition(".")[2]
        REGISTRY[id] = self

    def setup(self, backend: str) -> Setup:
        found = self.reproducer(*[backend] * ("backend" in parameters_of(self.reproducer)))
        return found if isinstance(found, Setup) else Setup([found])

    def __repr__(self) -> str:
        return f"<fault {self.id}>"


REGISTRY: dict[str, Fault] = {}


@functools.cache
def parameters_of(function: Any) -> tuple[str, ...]:
    return tuple(function.__code__.co_varnames[: function.__code__.co_argcount])
