"""acl-py faults."""

from __future__ import annotations

import contextlib
import json
import os
import sys
import textwrap
from collections.abc import Iterator
from typing import Any

from .._faults.problem import Unsupported
from .._faults.record import REGISTRY, Fault, Symptom, Where
from .._faults.registry import all_faults
from .._generated import build_config
from .._mirror.catalogue import native_of
from ..errors import UnavailableError, WorkerError
from ..testing._reproduce import raw_symptom, setup_for
from .catalogue import matches
from .child import Child

_WORDS = {True: "present", False: "absent", None: "not run"}


def _attempt(id: str, backend: str) -> tuple[bool | None, str]:
    try:
        found = raw_symptom(REGISTRY[id], backend)
    except Unsupported as reason:
        return None, str(reason)
    if found is None:
        return False, "ACL gives the right result"
    symptom, text = found
    # A refusal shows nothing of a fault that is about values.
    return None if symptom is Symptom.REFUSED and not REGISTRY[id].symptom.includes(symptom) else True, text


def _outcome(child: Child, fault: Fault, missing: dict[str, str | None]) -> tuple[bool | None, str]:
    """On the first of its back ends that shows it."""
    outcomes = []
    for backend in fault.backends:
        if backend not in missing:
            missing[backend] = child.why_unavailable(backend)
        try:
            reason = missing[backend]
            outcomes.append((None, reason) if reason else child.call(_attempt, fault.id, backend))
        except WorkerError as error:
            outcomes.append((True, str(error)))
        if outcomes[-1][0]:
            if fault.symptom is not Symptom.REFUSED:
                child.close()  # it may have spoilt memory
            break
    return max(outcomes, key=lambda outcome: [None, False, True].index(outcome[0]))


def matching(pattern: str) -> list[Fault]:
    def names(fault: Fault) -> list[str]:
        return [
            fault.id,
            *(
                prefix + name
                for where in fault.wheres
                for name in where.names
                for prefix in ("", *where.backends)
            ),
        ]

    faults = all_faults()
    if pattern in REGISTRY:
        return [REGISTRY[pattern]]
    if found := [fault for fault in faults if any(matches(pattern, name) for name in names(fault))]:
        return found
    raise UnavailableError(f"no fault's id or class matches {pattern!r}; `acl-py faults` lists them all")


def _described(where: Where) -> dict[str, Any]:
    return {
        "layers": where.names,
        "backends": where.backends,
        "seen": where.seen,
        "fixed": where.fixed or None,
        "needs": [need.text for need in where.needs],
    }


def _reports(faults: list[Fault], timeout: float) -> Iterator[dict[str, Any]]:
    missing: dict[str, str | None] = {}
    with contextlib.closing(Child(timeout)) as child:
        for fault in faults:
            present, detail = _outcome(child, fault, missing)
            yield {
                "id": fault.id,
                "kind": fault.kind,
                "source": fault.source,
                "summary": fault.summary,
                "remedy": fault.remedy.text,
                "present": present,
                "detail": detail,
                **_described(fault.where_on(fault.backends[0])),
                "backends": fault.backends,
                "where": [_described(where) for where in fault.wheres],
            }


def export(id: str, folder: str) -> None:
    from .._export import export_fault

    fault = {one.id: one for one in all_faults()}.get(id)
    if fault is None:
        raise UnavailableError(f"--export-cpp takes one fault's id, not {id!r}; `acl-py faults` lists them")
    try:
        layer, setup = setup_for(fault, min(fault.backends, key=lambda one: one not in ("NE", "CPP")))
    except Unsupported as reason:
        raise UnavailableError(f"{id} cannot be exported here: {reason}") from None
    export_fault(fault, native_of(layer), setup, folder or id)
    print(os.path.join(folder or id, "main.cpp"))


def run(pattern: str, as_json: bool, timeout: float) -> None:
    faults, reports = matching(pattern), []
    for report in _reports(faults, timeout):
        reports.append(report)
        if not as_json:
            lines = [f"{report['summary']}.", f"Remedy: {report['remedy']}."]
            if report["source"]:
                lines.append(f"Source: {report['source']}.")
            if report["present"] is None or len(faults) == 1:
                lines.append(f"Here: {report['detail']}")
            text = "\n".join(textwrap.fill(line, 100) for line in lines)
            print(f"{_WORDS[report['present']]:8}{report['id']} ({report['kind']})")
            print(textwrap.indent(text, " " * 8), flush=True)
        elif sys.stderr.isatty():
            print(f"{len(reports)}/{len(faults)}", end="\r", file=sys.stderr)
    if as_json:
        print(json.dumps(reports, indent=2))
    else:
        counts = (f"{sum(one['present'] is key for one in reports)} {word}" for key, word in _WORDS.items())
        print(f"\nOn ACL {build_config.VERSION}: {', '.join(counts)}")
