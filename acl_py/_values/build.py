"""Which ACL this is."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from .. import _transport
from .._generated import build_config

IS_ARMHF = build_config.MACHINE == "armhf"
_IS_MULTI_ISA = build_config.OPTIONS.get("multi_isa") in ("1", "True")
HAS_F16_KERNELS = _IS_MULTI_ISA or "8." in build_config.OPTIONS.get("arch", "")
HAS_SVE_KERNELS = _IS_MULTI_ISA or "sve" in build_config.OPTIONS.get("arch", "")
HOW_TO_GET_MORE_KERNELS = (
    "That takes a 64-bit system"
    if IS_ARMHF
    else "Build one that has them with `ACL_BUILD=multi-isa pip install .`, or set the same variable "
    "before build_acl.py"
)


def release_of(version: str) -> tuple[int, ...] | None:
    """Such as (24, 11) or (52, 3, 0). None for a development build, which calls itself 0.0-unreleased."""
    return tuple(map(int, version.split("."))) if re.fullmatch(r"[1-9]\d*(\.\d+)+", version) else None


RELEASE = release_of(build_config.VERSION)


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
