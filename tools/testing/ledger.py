"""Which tests no session ran. tests/conftest.py leaves a file for each process of pytest in one folder."""

import json
import re
from pathlib import Path

from tools.shell import CHECKOUT

EXCUSES = CHECKOUT / "tests/not_in_ci.txt"


def never_run(folder: Path) -> list[str]:
    collected, selected = set[str](), set[str]()
    for file in folder.iterdir():
        entry = json.loads(file.read_text())
        collected.update(entry["collected"])
        selected.update(entry["selected"])
    return sorted(collected - selected)


def reasons_by_pattern(text: str) -> dict[str, str]:
    """Each paragraph is a reason, and then the names of tests, in which * stands for anything."""
    reasons = {}
    for paragraph in text.strip().split("\n\n"):
        reason, *names = paragraph.splitlines()
        for name in names:
            reasons[re.escape(name.strip()).replace(r"\*", ".*")] = reason
    return reasons


def audit(folder: Path, excuses: Path = EXCUSES) -> bool:
    """Prints the tests that never ran under their reasons, and tells whether each has one."""
    reasons = reasons_by_pattern(excuses.read_text())
    no_reason = f"FAILED: no session runs these, and {excuses.name} gives no reason:"
    groups: dict[str, list[str]] = {reason: [] for reason in [*reasons.values(), no_reason]}
    for name in never_run(folder):
        matching = (reason for pattern, reason in reasons.items() if re.fullmatch(pattern, name))
        groups[next(matching, no_reason)].append(name)
    for reason, names in groups.items():
        if names:
            print(reason, *names, sep="\n    ")
    return not groups[no_reason]
