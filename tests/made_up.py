"""Faults that a test makes up, so that it depends on no release of ACL."""

import pytest

from acl_py._faults import planner
from acl_py._faults.problem import Problem, expect, given
from acl_py._faults.record import REGISTRY, Limit, Where
from acl_py._generated.build_config import VERSION
from acl_py._mirror import templates


def sound_copy():
    return Problem(given([1, 2]), expect([1, 2]))


@pytest.fixture
def made_up(monkeypatch):
    """made_up(family, remedy) adds the fault "made-up". Meanwhile no class has any other."""
    made = []

    def add(family, remedy, applies=lambda: True, reproducer=sound_copy, **where):
        place = Where(family, **{"seen": VERSION, "backends": "NE CL", **where})
        made.append(
            Limit("made-up", "It is bad", place, applies=applies, remedy=remedy, reproducer=reproducer)
        )

    monkeypatch.setattr(planner, "faults_of", lambda native: [one for one in made if one.wheres_for(native)])
    monkeypatch.setattr(templates, "_templates", {})
    planner.present_faults.cache_clear()
    yield add
    REGISTRY.pop("made-up", None)
    planner.present_faults.cache_clear()
