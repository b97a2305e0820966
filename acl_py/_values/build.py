"""Which ACL this is."""

from __future__ import annotations

import os
from typing import NamedTuple

from .. import _transport
from .._generated import build_config


class BuildInfo(NamedTuple):
    version: str
    options: dict[str, str]  # those that ACL was built with
    backends: tuple[str, ...]
    transport: str  # "in-process" or "worker"


def process_id() -> int:
    """The process that runs ACL, for a profiler or a debugger: the worker, or this one."""
    return getattr(_transport.current(), "pid", None) or os.getpid()


def build_info() -> BuildInfo:
    transport = "in-process" if _transport.in_process() else "worker"
    return BuildInfo(
        build_config.VERSION, dict(build_config.OPTIONS), tuple(build_config.BACKENDS), transport
    )
