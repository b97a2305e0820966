"""Runs a fault's reproducer, on ACL alone or with the remedy."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from .._faults.problem import Unsupported
from .._faults.record import Fault, Setup, Symptom
from .._generated.index import LAYERS
from .._mirror import machine
from .._mirror.catalogue import class_named, find, native_of
from .._mirror.request import raw
from .._mirror.scheduler import Scheduler
from ..errors import AclError, ValidationError
from ._trial import Mismatch, Trial


def _class_for(fault: Fault, backend: str) -> str:
    for name in fault.where_on(backend).names:
        native = native_of(class_named(name)) if name in LAYERS else find(backend, name)
        if native is not None and native.backend == backend:
            return native.name
    raise Unsupported(f"this ACL has no such {backend} class")


@contextlib.contextmanager
def _threads(count: int) -> Iterator[None]:
    before = Scheduler.get().num_threads()
    Scheduler.get().set_num_threads(count)
    try:
        yield
    finally:
        Scheduler.get().set_num_threads(before)


def setup_for(fault: Fault, backend: str) -> tuple[Any, Setup]:
    """The class that the reproducer is for, and the reproducer."""
    name, setup = _class_for(fault, backend), fault.setup(backend)
    if (setup.layer or name) not in LAYERS:
        raise Unsupported(f"this ACL has no {setup.layer}")
    return class_named(setup.layer or name), setup


def run(fault: Fault, backend: str) -> list[str]:
    """Returns the faults that were remedied. Raises Mismatch, an AclError, or Unsupported."""
    if need := fault.where_on(backend).unmet_need():
        raise Unsupported(f"it needs {need}")
    _class_for(fault, backend)
    if reason := machine.why_unavailable(backend):
        raise Unsupported(reason)
    layer, setup = setup_for(fault, backend)
    with _threads(setup.threads):
        trial = Trial(layer, setup.runs[0], None, managed=setup.managed, split=setup.split)
        for problem in setup.runs:
            trial.check(problem)
    return trial.faults


def raw_symptom(fault: Fault, backend: str) -> tuple[Symptom, str] | None:
    """What goes wrong in ACL alone, if anything. In process, that may be the end of the process."""
    if fault.where_on(backend).is_hidden():
        raise Unsupported("on this CPU only a far larger problem shows it")
    try:
        with raw():
            run(fault, backend)
    except ValidationError as error:
        return Symptom.REFUSED, str(error)
    except (Mismatch, AclError, MemoryError) as error:
        return Symptom.WRONG, str(error)
    return None
