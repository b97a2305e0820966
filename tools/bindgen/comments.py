"""Doxygen comments as docstring text."""

from __future__ import annotations

import re
import textwrap
from dataclasses import dataclass, field

_PARAMETER = re.compile(r"@param\s*(?:\[([^\]]*)\])?\s+(\w+)\s*(.*?)(?=\n\s*(?:@|$)|\Z)", re.S)
_LABELS = {"return": "Returns", "tparam": "Template parameter"}
# Doxygen's marks, and the plain text for each.
_MARKS = {
    r"(?s)\A.*\*/\s*(?=/\*\*)": "",  # comments before the declaration's own, such as a snippet's name
    r"\A/\*+<?|\*+/\Z": "",
    r"(?m)^[ \t]*(\*|///<?) ?": "",
    r"@(p|ref|a|b|brief)\s+|[@\\]f[\[\]$] ?|<br/>|\\n\b|@publicapi": "",
    r"(?m)^( *)-#": r"\1-",
}


@dataclass(frozen=True)
class Comment:
    text: str = ""
    parameters: dict[str, str] = field(default_factory=dict)
    outputs: frozenset[str] = frozenset()


def read_comment(raw: str | None) -> Comment:
    body = raw or ""
    for mark, plain in _MARKS.items():
        body = re.sub(mark, plain, body)
    found = _PARAMETER.findall(body)
    text = re.sub(r"@(\w+)", lambda tag: f"{_LABELS.get(tag[1], tag[1].title())}:", _PARAMETER.sub("", body))
    return Comment(
        re.sub(r"\n\s*\n", "\n\n", textwrap.dedent(text)).strip(),
        {name: " ".join(description.split()) for _, name, description in found},
        frozenset(name for direction, name, _ in found if direction.strip() == "out"),
    )
