"""Prints docs/faults.md from the records: python3 build_acl.py run -m tools.testing.fault_page"""

import itertools
import sys

from acl_py._faults.record import Fault, Symptom
from acl_py._faults.registry import all_faults

_HEAD = """\
# ACL's faults

Generated from the records in `acl_py/_faults/records/`. [Seeing ACL as it is](raw.md) explains them.

Each fault has a reproducer, which `acl-py faults ID` runs on your build. "Seen in" lists the releases in
which it has failed. A fault marked † is a refusal by ACL, not a wrong result.
"""


def _row(fault: Fault) -> str:
    where = fault.where
    places = [", ".join(where.seen), *[f"fixed by {where.fixed}"] * bool(where.fixed)]
    places += [f"with {need.text}" for need in where.needs]
    names = ", ".join(where.names[:3]) + f" and {len(where.names) - 3} more" * (len(where.names) > 3)
    cells = (
        f"`{fault.id}`" + " †" * (fault.symptom is Symptom.REFUSED),
        f"{names} ({', '.join(where.backends)})",
        "; ".join(places),
        fault.summary,
        fault.remedy.text,
    )
    return f"| {' | '.join(cell.replace('|', '&#124;') for cell in cells)} |"


def page() -> str:
    lines = [_HEAD]
    for topic, faults in itertools.groupby(all_faults(), lambda fault: fault.topic):
        title = (sys.modules[f"acl_py._faults.records.{topic}"].__doc__ or topic).splitlines()[0].rstrip(".")
        lines += [f"## {title}", "", "| Id | Layers | Seen in | What ACL does | Remedy |", "|---" * 5 + "|"]
        lines += [*map(_row, faults), ""]
    return "\n".join(lines)


if __name__ == "__main__":
    print(page(), end="")
