"""One fault, as a named record: a case in which ACL alone would break one of acl_py's promises."""

from __future__ import annotations

import contextvars
import enum
import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

from .._generated.options import CPUInfo
from .._rules.families import family_of
from .._values import build
from .._values.signature import NativeClass
from .problem import Problem


class Symptom(enum.Flag):
    """Worst first."""

    CRASH = enum.auto()  # also a hang, or a read or write out of bounds
    WRONG = enum.auto()
    THROWS = enum.auto()  # after validate has accepted the arguments
    REFUSED = enum.auto()  # validate or configure turns down what acl_py documents
    EITHER = WRONG | REFUSED

    def includes(self, found: Symptom) -> bool:
        """A run tells only a refusal from the rest, as a stray read or write may show in any way."""
        return bool(self & (found if found is Symptom.REFUSED else ~Symptom.REFUSED))


CRASH, THROWS, REFUSED, EITHER = Symptom.CRASH, Symptom.THROWS, Symptom.REFUSED, Symptom.EITHER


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


ALL = "20.08 24.11 52.3.0"  # the releases whose CPU code has been run in full; of 21.02, only CPP and GC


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

    def is_present(self) -> bool | None:
        """None for a release on which it has not been tried, or a development build."""
        return False if self.unmet_need() else self.is_in(build.RELEASE)

    def is_in(self, release: tuple[int, ...] | None) -> bool | None:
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


on_cpu = functools.partial(Where, seen=ALL)
on_cpu_and_cl = functools.partial(Where, seen=ALL, backends="NE CL")
on_cpp = functools.partial(Where, seen="20.08 21.02 24.11 52.3.0", backends="CPP")
on_cl = functools.partial(Where, seen="24.11", backends="CL")
on_gles = functools.partial(Where, seen="21.02", backends="GC")
on_armhf = functools.partial(Where, seen="20.08 24.11", needs=[ARMHF])
with_f16 = functools.partial(Where, seen="24.11 52.3.0", needs=[F16])
before_24_11 = functools.partial(Where, seen="20.08", fixed="24.11")
since_24_11 = functools.partial(Where, seen="24.11 52.3.0", absent="20.08")


class Turn(enum.IntEnum):
    """When a remedy comes, among those of a call. Unless it is last, all others see what it changes."""

    FIRST = 0  # it puts the call in the plain form that others count on, or leaves them nothing to mend
    ANY = 1
    LAST = 2  # it is for the very arguments that ACL gets, which others may replace


class Detour(NamedTuple):
    """Other ACL steps, a check, or both. `function` takes what a record's `applies` can.

    It must be right whether or not the fault is there. One that cannot be sets `probes`: on an untried
    release the reproducer is then run first, in this process, so it must not crash.
    """

    text: str
    function: Callable[..., object]
    probes: bool = False
    refuses: bool = False  # whether it may refuse, or adds a check that may
    turn: Turn = Turn.ANY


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
    """Making one of its three kinds registers it.

    `applies` takes any of configure's arguments by name, as ACL or the rule calls them, and `steps`.
    `reproducer` may take `backend`. Where it applies together with the faults in `after`, they come first.
    """

    kind: ClassVar[str]

    def __init__(
        self,
        id: str,
        summary: str,
        *wheres: Where,
        applies: Callable[..., object],
        remedy: Detour | Refusal | Apart,
        reproducer: Callable[..., Problem | Setup],
        symptom: Symptom = Symptom.WRONG,
        after: str = "",
        source: str | None = None,
        usual: bool = False,
    ) -> None:
        """`source` and `usual`, which says that everyday arguments meet it, are for a defect."""
        assert id not in REGISTRY and bool(source) == isinstance(self, Defect), id
        self.id, self.summary, self.wheres, self.symptom = id, summary, wheres, symptom
        self.applies, self.remedy, self.reproducer = applies, remedy, reproducer
        self.after, self.source, self.usual = after.split(), source, usual
        self.turn = remedy.turn if isinstance(remedy, Detour) else Turn.ANY
        self.topic = sys._getframe(1).f_globals["__name__"].rpartition(".")[2]
        REGISTRY[id] = self

    @property
    def backends(self) -> list[str]:
        return list(dict.fromkeys(backend for where in self.wheres for backend in where.backends))

    def wheres_for(self, native: NativeClass) -> list[Where]:
        return [where for where in self.wheres if where.covers(native)]

    def is_present_for(self, native: NativeClass) -> bool | None:
        return max((where.is_present() for where in self.wheres_for(native)), key=[False, None, True].index)

    def where_on(self, backend: str) -> Where:
        """Of those for this back end, the one that best fits this release and CPU."""
        return max(
            (where for where in self.wheres if backend in where.backends),
            key=lambda where: ([False, None, True].index(where.is_present()), not where.unmet_need()),
        )

    def setup(self, backend: str) -> Setup:
        found = self.reproducer(backend) if "backend" in parameters_of(self.reproducer) else self.reproducer()
        return found if isinstance(found, Setup) else Setup([found])

    def __repr__(self) -> str:
        return f"<{self.kind} {self.id}>"


class Defect(Fault):
    """ACL contradicts its own header, reference or validation suite, or crashes on what validate accepts."""

    kind = "defect"


class Precision(Fault):
    """It is within ACL's own tolerance, but outside ours."""

    kind = "precision"


class Limit(Fault):
    """ACL documents it, refuses it, or leaves it unspecified."""

    kind = "limit"


REGISTRY: dict[str, Fault] = {}


@functools.cache
def parameters_of(function: Any) -> tuple[str, ...]:
    return tuple(function.__code__.co_varnames[: function.__code__.co_argcount])
