"""The arguments of one configure or validate, from which a plan can be made at any time; and raw mode."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Iterator
from typing import Any, NamedTuple

from .._engine.plan import Plan
from .._engine.storage import RootStorage, Storage
from .._faults.planner import Planner
from .._values.option import map_bound, map_tensors
from .._values.signature import NativeClass, Overload
from . import catalogue, templates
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


def _storage(one: Any, name: str = "") -> Any:
    return storage_of(one) if isinstance(one, BaseTensor) else one


class Request(NamedTuple):
    native: NativeClass
    overload: Overload
    arguments: tuple[Any, ...]  # with tensors, storages or infos
    raw: bool
    managed: bool = False  # whether it will have a memory manager
    hopeful: bool = False  # whether its plan leaves out all the branches for unusual values

    def storages(self) -> dict[str, Storage]:
        """The tensors among the arguments, in order and by name."""
        found: dict[str, Storage] = {}
        for value, name in zip(self.arguments, self.overload.configure.names, strict=True):
            map_tensors(value, name, lambda one, inner: found.setdefault(inner, _storage(one)))
        return found

    def on_copies(self) -> Request:
        """On dense tensors of its own, so that running it changes nothing. One with no memory gets zeros."""
        copies = {}
        for storage in self.storages().values():
            values = None if storage.memory is None else storage.read()
            copies[storage] = RootStorage(storage.root.device, storage.spec, values)
            if storage.spec.size:
                copies[storage].allocate()
        return self._replace(arguments=map_tensors(self.arguments, "", lambda one, _: copies[_storage(one)]))

    def plan(self, changing: bool = False, *, to_validate: bool = False, brief: bool = False) -> Plan:
        """A `brief` plan leaves out those branches whose tests come before it writes any argument."""
        signature = self.overload.validate if to_validate else self.overload.configure
        arguments = self.arguments if to_validate else map_bound(signature, self.arguments, _storage)
        hopeful, native, overload = self.hopeful or brief, self.native, self.overload

        def plan(alike: tuple[Any, ...]) -> Plan:
            planner = Planner(
                catalogue.find,
                native.name,
                raw=self.raw,
                changing=changing,
                managed=self.managed,
                hopeful=hopeful,
                restartable=self.hopeful,
            )
            return planner.planned(native, overload, alike, signature)

        kind = native, signature, self.raw, changing, self.managed, hopeful, self.hopeful
        return templates.planned(plan, kind, signature, arguments)
