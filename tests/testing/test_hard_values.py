"""Every class on hard problems: the right values, or a refusal. ACL_PY_HARD is the number of each kind."""

import itertools
import os
import random

import pytest
from helpers import skip_unless_possible

from acl_py._faults.problem import Unsupported
from acl_py.testing._cases import cases_for
from acl_py.testing._draw import HARD
from tools.testing.unsupported import CPU_LAYERS

pytestmark = pytest.mark.slow
PROBLEMS = int(os.environ.get("ACL_PY_HARD", "2"))


@pytest.mark.parametrize("hard", HARD)
@pytest.mark.parametrize("name", CPU_LAYERS)
def test_matches_its_references(name, hard):
    skip_unless_possible(name)
    cases = cases_for(name)
    random.Random(hard).shuffle(cases)
    passed, refusals = 0, []
    for seed, case in zip(range(10 * PROBLEMS + len(cases)), itertools.cycle(cases)):
        try:
            case.run(random.Random(f"{case.name}/{hard}/{seed}"), hard=hard)
            passed += 1
        except Unsupported as reason:
            refusals.append(str(reason))
        if passed == PROBLEMS:
            break
    assert passed == PROBLEMS, f"only {passed} problems were accepted: {refusals[:3]}"
