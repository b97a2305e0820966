"""The C++ with which an export refuses an ACL or a CPU on which it could be wrong."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from .._engine.plan import Plan, Step
from .._faults.record import F16, Need, cases_of
from .._faults.survey import Gap, Survey
from .._generated import build_config
from .._generated.enums import DataType
from .._mirror import catalogue
from .._mirror.request import Request
from ._calls import Arguments
from ._text import string

_NO_F16 = Need("no F16 kernels", lambda: not F16.is_met())
_ADVICE = "export it again on this machine, or with this build of ACL and with ACL_PY_CPU set to this CPU"


def gaps_of(requests: Iterable[Request], changing: bool = False) -> list[Gap]:
    gaps = []
    for request in requests:
        native, overload = request.native, request.overload
        survey = Survey(
            catalogue.find, native.name, raw=request.raw, changing=changing, managed=request.managed
        )
        survey.planned(native, overload, request.arguments, overload.configure)
        gaps += survey.gaps
    return list(dict.fromkeys(gaps))


def kernel_question(step: Step, arguments: Arguments) -> str | None:
    """For a step that only some CPUs and builds have a kernel for, a Status. configure would not ask."""
    if "has_opt_impl" in step.native.methods and any(use.operand.spec.blocking for use in step.uses):
        return arguments.has_opt_impl()
    if any(use.operand.data_type is DataType.BFLOAT16 for use in step.uses):
        return arguments.validate()
    return None


def _condition(needs: Sequence[Need]) -> str:
    def term(fact: str, holds: bool) -> str:
        owner = "build" if fact.endswith("_kernels") else "cpu"
        return f"{'' if holds else '!'}{owner}.has_{fact}()"

    cases = [" && ".join(term(*fact) for fact in case.items()) for case in cases_of(needs)]
    return " || ".join(f"({case})" if len(cases) > 1 else case for case in cases)


def guard_lines(plan: Plan, gaps: Sequence[Gap]) -> list[str]:
    """The body of a function that throws. Any other release may have faults of its own."""
    names = [f"{build_config.VERSION} for {build_config.MACHINE}"]
    if not build_config.OPTIONS:  # the release was then read from ACL's source tree
        names.append(f"of no stated release for {build_config.MACHINE}")
    opening = string(f"this export has the remedies for ACL {names[0]}, not for ACL ")
    lines = [
        "const Build build;",
        f"if ({' && '.join(f'build.name() != {string(name)}' for name in names)})",
        f'    throw std::runtime_error({opening} + build.name() + "; export it again with that");',
    ]
    refusals = [
        (gap.needs, f"lacks a remedy that {gap.subject} needs with {' and '.join(n.text for n in gap.needs)}")
        for gap in gaps
    ]
    types = {use.operand.data_type for step in plan.steps for use in step.uses}
    if DataType.F16 in types and F16.is_met():
        refusals.insert(0, ((_NO_F16,), "computes in F16, which this CPU or this build of ACL cannot"))
    tests = []
    for needs, reason in refusals:
        if condition := _condition(needs):
            message = string(f"this export {reason}; {_ADVICE}")
            tests += [f"if ({condition})", f"    throw std::runtime_error({message});"]
    if tests:
        lines.append("const CPUInfo &cpu = Scheduler::get().cpu_info();")
    return lines + tests
