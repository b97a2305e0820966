"""Weights in one of ACL's fixed formats, such as OHWIo4i4: blocks of outputs, each with all their inputs."""

from __future__ import annotations

from typing import Any, NamedTuple

from .._generated import build_config
from .build import HOW_TO_GET_MORE_KERNELS
from .scalars import Status

HAS_KERNELS = any(
    build_config.OPTIONS.get(f"{prefix}fixed_format_kernels") in ("1", "True")
    for prefix in ("", "experimental_")
)
NO_KERNELS = f"this build of ACL has no fixed-format kernels. {HOW_TO_GET_MORE_KERNELS}"


def with_cause(answer: tuple[Status, Any]) -> tuple[Status, Any]:
    """has_opt_impl's answer. ACL's own does not say that it was built without the kernels."""
    status, format = answer
    if status or HAS_KERNELS:
        return answer
    return Status(status.error_code(), f"{status.error_description()}; note that {NO_KERNELS}"), format


def rounded_up(size: int, multiple: int) -> int:
    return size + -size % multiple


class Blocking(NamedTuple):
    """Where the weights lie, in elements. Their tensor's shape leaves out the zeros that fill the blocks."""

    interleave: int  # the outputs in a block
    block: int  # the inputs of one output that lie side by side
    stride: int  # from one block of outputs to the next
    total: int
    start: int = 0
