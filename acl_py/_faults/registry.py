"""Finds the records of a class, and loads no more of them than that needs."""

from __future__ import annotations

import functools
import importlib
import importlib.util

from .._rules import USUAL_MODULES, load_all
from .._rules.families import family_of
from .._values.signature import NativeClass
from . import records
from .record import REGISTRY, Fault


def all_faults() -> list[Fault]:
    load_all(records.__name__, records.__path__[0])
    return _in_order()


def _in_order() -> list[Fault]:
    """Whichever file was imported first."""
    return sorted(REGISTRY.values(), key=lambda fault: fault.topic)


@functools.cache
def faults_of(native: NativeClass) -> tuple[Fault, ...]:
    """Those of any release."""
    topic = USUAL_MODULES.get(family_of(native.name)) if native.backend == "NE" else None
    if topic is None:
        all_faults()
    elif importlib.util.find_spec(f"{records.__name__}.{topic}"):
        importlib.import_module(f"{records.__name__}.{topic}")
    return tuple(fault for fault in _in_order() if fault.where.covers(native))
