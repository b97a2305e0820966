"""Prints docs/faults.md from the records."""

from __future__ import annotations

import re
from collections.abc import Sequence

from acl_py._faults.record import Defect, Fault, Limit, Precision, Symptom, Where
from acl_py._faults.registry import all_faults

HOW_TO_REWRITE = "python3 build_acl.py run -m tools.testing.fault_page > docs/faults.md"
_DEFAULT_RELEASE = "24.11"
_HEAD = f"""\
# Faults

<!-- Generated from acl_py/_faults/records/ by: {HOW_TO_REWRITE} -->

A fault is a case in which ACL alone would break one of acl_py's promises. Only the defects are ACL's errors.
You meet a fault only in [raw mode](raw.md) or in C++. `layer.explain()` names those that a layer's
arguments touch, and `acl-py faults ID` runs a reproducer on your own build.
"""
_NOTES = """
- Defects are listed worst first: those that everyday arguments meet (marked ‼), and then by their harm.
- A source is a file of ACL, by the end of its path, and a function in it; or an entry of ACL's `errata.dox`.
  Kinds and sources are model-labelled, from ACL's headers, kernels, reference and tests. Arm has not
  reviewed them.
- † marks a call that ACL refuses, and acl_py takes.
- "Where" names layers without their prefix, which includes the operators and kernels of the same job. Its
  releases are those in which the reproducer has failed. The remedy also applies in
  [releases that have not been tried](raw.md#faults-and-other-releases)."""
_HARMS = {
    Symptom.CRASH: "crash or stray access",
    Symptom.WRONG: "wrong values",
    Symptom.THROWS: "exception",
    Symptom.REFUSED: "refusal",
}


def _harm(fault: Fault) -> Symptom:
    return next(symptom for symptom in _HARMS if symptom in fault.symptom)


def _place(where: Where) -> str:
    text = f"{', '.join(where.backends)}: {', '.join(where.names)} in {', '.join(where.seen)}"
    if where.needs:
        text += f", with {' and '.join(need.text for need in where.needs)}"
    return f"{text}; gone in {where.fixed}" if where.fixed else text


def _cells(fault: Fault) -> dict[str, str]:
    remedy = fault.remedy.text
    cells = {
        "Id": f"`{fault.id}`" + (" †" if fault.symptom is Symptom.REFUSED else ""),
        "ACL alone": fault.summary,
        "acl_py": remedy[0].upper() + remedy[1:] if re.match(r"[a-z]+\b", remedy) else remedy,
        "Where": ". ".join(map(_place, fault.wheres)),
    }
    if fault.source:
        cells["Harm"] = _HARMS[_harm(fault)] + (" ‼" if fault.usual else "")
        cells["Source"] = f"`{fault.source}`"
    return {title: re.sub(r"([|*<])", r"\\\1", cell) for title, cell in cells.items()}


def _table(faults: Sequence[Fault]) -> list[str]:
    rows = [_cells(fault) for fault in faults]
    lines = [rows[0].keys(), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return [f"| {' | '.join(line)} |" for line in lines]


def _sections() -> list[tuple[str, str | None, list[Fault]]]:
    def of(kind: type[Fault]) -> list[Fault]:
        return sorted((fault for fault in all_faults() if isinstance(fault, kind)), key=lambda one: one.id)

    defects = sorted(of(Defect), key=lambda fault: (not fault.usual, _harm(fault).value))
    current = [fault for fault in defects if any(_DEFAULT_RELEASE in where.seen for where in fault.wheres)]
    others = [fault for fault in defects if fault not in current]
    return [
        (f"Defects of {_DEFAULT_RELEASE}", Defect.__doc__, current),
        ("Defects of other releases", f"The same, but not in {_DEFAULT_RELEASE}.", others),
        ("Precision", Precision.__doc__, of(Precision)),
        ("Limits", Limit.__doc__, of(Limit)),
    ]


def page() -> str:
    contents, body = ["| Section | Records | Meaning |", "|---|---|---|"], []
    for title, meaning, faults in _sections():
        anchor = title.lower().replace(".", "").replace(" ", "-")
        contents.append(f"| [{title}](#{anchor}) | {len(faults)} | {meaning} |")
        body += ["", f"## {title}", "", *_table(faults)]
    return "\n".join([_HEAD, *contents, _NOTES, *body, ""])


if __name__ == "__main__":
    print(page(), end="")
