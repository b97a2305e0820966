"""acl-py selftest: the packaged cases, in a child process."""

from __future__ import annotations

import contextlib
import random
import re
import sys
import time
import traceback
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from .._faults.problem import Unsupported
from .._mirror import machine
from .._mirror.request import raw
from ..errors import AclError, WorkerError
from ..testing._cases import cases_for
from ..testing._trial import Mismatch
from .child import Child

_PASS, _UNSUPPORTED, _FAIL = _VERDICTS = ("pass", "unsupported", "fail")


class Outcome(NamedTuple):
    case: str
    verdict: str
    detail: str = ""
    error: float | None = None  # the largest absolute one, in steps for integers
    faults: Sequence[str] = ()  # those whose remedies a pass needed
    seconds: float = 0.0


def _run_case(name: str, index: int, seed: int, is_raw: bool) -> Outcome:
    case = cases_for(name)[index]
    try:
        with raw() if is_raw else contextlib.nullcontext():
            return Outcome(case.name, _PASS, "", *case.run(random.Random(f"{case.name}/{seed}")))
    except Unsupported as reason:
        return Outcome(case.name, _UNSUPPORTED, str(reason))
    except WorkerError:
        raise
    except (Mismatch, AclError) as error:
        return Outcome(case.name, _FAIL, str(error))
    except Exception:
        return Outcome(case.name, _FAIL, traceback.format_exc())


def _run_class(child: Child, name: str, seed: int, is_raw: bool) -> Iterator[Outcome]:
    cases = cases_for(name)
    if not cases:
        yield Outcome("all", _UNSUPPORTED, "acl_py has no case for this class")
    for index, case in enumerate(cases):
        start = time.monotonic()
        try:
            yield child.call(_run_case, name, index, seed, is_raw)._replace(seconds=time.monotonic() - start)
        except WorkerError as error:
            yield Outcome(case.name, _FAIL, str(error), seconds=time.monotonic() - start)
            return  # its other cases could each take as long to hang


def _verdict(outcomes: Sequence[Outcome]) -> str:
    verdicts = {outcome.verdict for outcome in outcomes}
    return next(verdict for verdict in (_FAIL, _PASS, _UNSUPPORTED) if verdict in verdicts)


def _usable(child: Child, names: Sequence[str]) -> list[str]:
    for backend in machine.GPU_BACKENDS:
        others = [name for name in names if not name.startswith(backend)]
        if len(others) < len(names) and (reason := child.why_unavailable(backend)):
            print(f"Leaving out {len(names) - len(others)} {backend} class(es): {reason}")
            names = others
    return list(names)


def _table(child: Child, names: Sequence[str], seed: int, is_raw: bool) -> dict[str, list[Outcome]]:
    """Prints each row as it goes. The name comes first, so that a board which locks up shows where."""
    width, digits = max(map(len, [*names, "class"])), len(str(len(names)))
    columns = "{:11} {:>5} {:>11} {:>5} {:>11} {:>8}".format
    heading = columns("result", *_VERDICTS, "worst error", "remedied")
    print(f"\n{'':{2 * digits + 1}} {'class':{width}} {heading}")
    results = {}
    for number, name in enumerate(names, 1):
        print(f"{number:{digits}}/{len(names)} {name:{width}} ", end="", flush=True)
        outcomes = results[name] = list(_run_class(child, name, seed, is_raw))
        counts, verdict = Counter(outcome.verdict for outcome in outcomes), _verdict(outcomes)
        errors = [outcome.error for outcome in outcomes if outcome.error is not None]
        worst = "see below" if verdict == _FAIL else f"{max(errors):.2g}" if errors else "-"
        remedied = sum(bool(outcome.faults) for outcome in outcomes)
        print(
            columns(verdict.replace(_FAIL, "FAIL"), *(counts[one] for one in _VERDICTS), worst, remedied),
            flush=True,
        )
        if verdict == _FAIL:
            child.close()  # it may have spoilt memory, for which the next class would get the blame
    return results


def _junit(results: dict[str, list[Outcome]], header: Sequence[str]) -> bytes:
    def text(value: str) -> str:
        return re.sub("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff]", "?", value)  # XML cannot hold these

    outcomes = [(name, outcome) for name, row in results.items() for outcome in row]
    counts = Counter(outcome.verdict for _, outcome in outcomes)
    totals = {"tests": len(outcomes), "failures": counts[_FAIL], "errors": 0, "skipped": counts[_UNSUPPORTED]}
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", {key: str(value) for key, value in totals.items()})
    suite.set("name", "acl-py selftest")
    for name, outcome in outcomes:
        case = ElementTree.SubElement(
            suite, "testcase", classname=name, name=text(outcome.case), time=f"{outcome.seconds:.3f}"
        )
        if outcome.faults:
            properties = ElementTree.SubElement(case, "properties")
            ElementTree.SubElement(properties, "property", name="remedied", value=" ".join(outcome.faults))
        if outcome.verdict != _PASS:
            tag = "failure" if outcome.verdict == _FAIL else "skipped"
            ElementTree.SubElement(case, tag, message=text(outcome.detail))
    ElementTree.SubElement(suite, "system-out").text = text("\n".join(header))
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))


def run(names: Sequence[str], seed: int, timeout: float, junit_xml: Path | None, is_raw: bool = False) -> int:
    start = time.monotonic()
    cases_for(names[0])  # imports the cases once, for every child
    with contextlib.ExitStack() as stack:
        if junit_xml is not None:  # a bad path shows now, and no older report outlives an interrupted run
            junit_xml.parent.mkdir(parents=True, exist_ok=True)
            report = stack.enter_context(junit_xml.open("wb"))
        child = stack.enter_context(contextlib.closing(Child(timeout)))
        header = machine.summary(child.call(machine.describe))
        header += ["Raw: ACL itself, with none of acl_py's remedies"] * is_raw
        print(*header, sep="\n")
        results = _table(child, _usable(child, names), seed, is_raw)
        if junit_xml is not None:
            report.write(_junit(results, header))

    remedied = {name: sorted({id for one in row for id in one.faults}) for name, row in results.items()}
    if any(remedied.values()):
        print("\nThese passes needed a remedy. `acl-py faults` explains each, and --raw tests ACL without:")
        print(*(f"  {name}: {', '.join(ids)}" for name, ids in remedied.items() if ids), sep="\n")
    for name, outcomes in results.items():
        verdict = _verdict(outcomes)
        if verdict != _PASS:
            first = next(outcome for outcome in outcomes if outcome.verdict == verdict)
            print(f"\n{verdict.upper()} {name}, {first.case}, seed {seed}: {first.detail}")
    counts = Counter(map(_verdict, results.values()))
    print(
        f"\n{counts[_PASS]} passed, {counts[_UNSUPPORTED]} unsupported, {counts[_FAIL]} failed "
        f"({sum(map(len, results.values()))} cases in {time.monotonic() - start:.0f} s)"
    )
    if not counts[_PASS] and not counts[_FAIL]:
        print("acl-py: none of these classes could be tested here", file=sys.stderr)
    return int(bool(counts[_FAIL]) or not counts[_PASS])
