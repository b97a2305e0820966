"""Runs fresh.py, and checks its result."""

from __future__ import annotations

import ast
import subprocess
import sys
from typing import Any

from benchmarks.measure import Side, check_same
from benchmarks.network import Array


def in_new_process(side: str, name: str, expected: Array | None, tolerance: float = 1e-4) -> dict[str, Any]:
    command = [sys.executable, "-m", "benchmarks.fresh", side, name]
    answer: dict[str, Any] = ast.literal_eval(subprocess.check_output(command, text=True))
    if expected is not None:
        check_same(f"{name} by {side}", expected, answer["result"], tolerance=tolerance)
    return answer


def start_up(side: str, name: str, expected: Array | None) -> Side:
    """The first process, which `alternate` does not count, leaves the byte code cached."""
    return lambda loops: sum(in_new_process(side, name, expected)["seconds"] for _ in range(loops))
