"""Finds the records of a class, and loads no more of them than that needs."""

from __future__ import annotations

import functools
import importlib
import importlib.util
from collections.abc import Sequence

from .._rules import USUAL_MODULES, load_all
from .._rules.families import family_of
from .._values.signature import NativeClass
from . import records
from .record import REGISTRY, Fault


def all_faults() -> list[Fault]:
    load_all(records.__name__, records.__path__[0])
    return _by_topic()


def _by_topic() -> list[Fault]:
    """Whichever file was imported first."""
    return sorted(REGISTRY.values(), key=lambda fault: fault.topic)


def in_turn(faults: Sequence[Fault]) -> tuple[Fault, ...]:
    """In the order that they and their remedies declare. No result may depend on the rest of it."""
    by_id, ordered = {fault.id: fault for fault in faults}, dict[Fault, None]()

    def place(fault: Fault) -> None:
        for id in fault.after:
            if id in by_id:
                place(by_id[id])
        ordered[fault] = None

    for fault in sorted(faults, key=lambda fault: fault.turn):
        place(fault)
    return tuple(ordered)


@functools.cache
def faults_of(native: NativeClass) -> tuple[Fault, ...]:
    """Those of any release."""
    topic = USUAL_MODULES.get(family_of(native.name)) if native.backend == "NE" else None
    if topic is None:
        all_faults()
    elif importlib.util.find_spec(f"{records.__name__}.{topic}"):
        importlib.import_module(f"{records.__name__}.{topic}")
    return in_turn([fault for fault in _by_topic() if fault.wheres_for(native)])
