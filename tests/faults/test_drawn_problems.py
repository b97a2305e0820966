"""What the records make of the self-test's problems. With -s, it prints the share that ACL runs alone."""

import contextlib
import os
import random

import pytest
from planning import faults_changed_by, plan_of

from acl_py._faults.problem import Unsupported
from acl_py._faults.registry import in_turn
from acl_py.testing._cases import cases_for
from tools.testing.unsupported import CPU_LAYERS

pytestmark = pytest.mark.slow
SEEDS = int(os.environ.get("ACL_PY_SEEDS", "1"))


def accepted(hopeful=False, wild=False):
    """Each case with a seed, its problem, and its plan."""
    for case in (case for name in CPU_LAYERS for case in cases_for(name)):
        for seed in (f"{case.name}/{number}" for number in range(SEEDS)):
            with contextlib.suppress(Unsupported):
                problem = case.problem(case.draw(random.Random(seed), wild))
                if plan := plan_of(case.layer, problem, hopeful=hopeful):
                    yield case, seed, problem, plan


def test_most_run_acl_s_function_alone_or_with_checks_only():
    alone = [
        [step.native for step in plan.steps if not step.bounds] == [case.native]
        for case, _, _, plan in accepted(hopeful=True)
    ]
    print(f"\n{sum(alone)} of {len(alone)} problems: {sum(alone) / len(alone):.1%}")
    assert sum(alone) >= 0.8 * len(alone) > 500


@pytest.mark.parametrize("wild", [False, True])
def test_reversing_the_undeclared_order_changes_no_outcome(wild):
    reordered = 0
    for case, seed, problem, plan in accepted(wild=wild):
        with faults_changed_by(lambda faults: in_turn(faults[::-1])):
            other = plan_of(case.layer, problem)
            assert other, f"{case.layer_name}, {seed}"
            if other.faults != plan.faults:
                reordered += 1
                with contextlib.suppress(Unsupported):
                    case.run(random.Random(seed), wild=wild)
    assert reordered > 5
