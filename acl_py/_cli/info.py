"""acl-py info."""

from __future__ import annotations

import contextlib
import json
from typing import Any

from .._mirror import machine
from .child import Child

_TIMEOUT = 120


def _facts() -> dict[str, Any]:
    with contextlib.closing(Child(_TIMEOUT)) as child:
        facts = child.call(machine.describe)
        reasons = {backend: child.why_unavailable(backend) for backend in machine.BACKENDS}
    backends = {name: {"available": reason is None, "reason": reason} for name, reason in reasons.items()}
    return {**facts, "backends": backends}


def as_json() -> str:
    return json.dumps(_facts(), indent=2)


def as_text() -> str:
    facts = _facts()
    options = " ".join(f"{name}={value}" for name, value in facts["options"].items())
    backends = [
        f"  {name:4}{'available' if state['available'] else 'unavailable: ' + state['reason']}"
        for name, state in facts["backends"].items()
    ]
    f16 = f"F16 arithmetic on the CPU: {'available' if facts['f16']['available'] else facts['f16']['reason']}"
    return "\n".join([*machine.summary(facts), f16, f"Built with: {options}", "Back ends:", *backends])
