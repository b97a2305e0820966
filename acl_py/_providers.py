"""What a lower folder needs from one above it. The lower one declares a protocol, and asks for it by role."""

import importlib
from typing import Any

MODULES: dict[str, str] = {}  # filled in by acl_py/__init__.py; each is loaded when it is first asked for


def provider(role: str) -> Any:
    return importlib.import_module(MODULES[role])
