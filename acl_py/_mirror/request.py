"""The arguments of one configure or validate, from which a plan can be made at any time; and raw mode."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Iterator
from typing import Any, NamedTuple

from .._engine.plan import Plan
from .._faults.planner import Planner
from .._values.option import map_tensors
from .._values.signature import NativeClass, Overload
from . import catalogue
from .tensor import BaseTensor, storage_of

_raw = contextvars.ContextVar("acl_py.raw", default=False)
is_raw = _raw.get


@contextlib.contextmanager
def raw() -> Iterator[None]:
    """What this thread validates or configures in the block is ACL's own function, alone, for good.

    No remedy, value check or refusal of acl_py's applies, so wrong values and crashes are as in C++.
    """
    token = _raw.set(True)
    try:
        yield
    finally:
        _raw.reset(token)


class Request(NamedTuple):
    native: NativeClass
    overload: Overload
    arguments: tuple[Any, ...]  # with tensors, storages or infos
    raw: bool
    managed: bool = False  # whether it will have a memory manager

    def plan(self, changing: bool = False, *, to_validate: bool = False) -> Plan:
        arguments = map_tensors(
            self.arguments, "", lambda one, _: storage_of(one) if isinstance(one, BaseTensor) else one
        )
        planner = Planner(
            catalogue.find, self.native.name, raw=self.raw, changing=changing, managed=self.managed
        )
        names = (self.overload.validate if to_validate else self.overload.configure).names
        return planner.planned(self.native, self.overload, arguments, names)
