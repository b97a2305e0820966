"""Doxygen comments as docstring text."""

from __future__ import annotations

import re
import textwrap
from dataclasses import dataclass, field

_PARAMETER = re.compile(r"@param\s*(?:\[([^\]]*)\])?\s+(\w+)\s*(.*?)(?=\n\s*(?:@|$)|\Z)", re.S)
_LABELS = {"note": "Note:", "warning": "Warning:", "return": "Returns:", "deprecated": "Deprecated:"}


@dataclass(frozen=True)
class Comment:
    text: str = ""
    parameters: dict[str, str] = field(default_factory=dict)
    outputs: frozenset[str] = frozenset()


def read_comment(raw: str | None) -> Comment:
    body = re.sub(r"\A/\*+<?|\*+/\Z", "", raw or "")
    body = re.sub(r"(?m)^[ \t]*(\*|///<?) ?", "", body)
    body = re.sub(r"@(p|ref|a|b|brief) +", "", body)
    found = _PARAMETER.findall(body)
    text = re.sub(r"@(\w+)", lambda tag: _LABELS.get(tag[1], tag[0]), _PARAMETER.sub("", body))
    return Comment(
        re.sub(r"\n\s*\n", "\n\n", textwrap.dedent(text)).strip(),
        {name: " ".join(description.split()) for _, name, description in found},
        frozenset(name for direction, name, _ in found if direction.strip() == "out"),
    )
