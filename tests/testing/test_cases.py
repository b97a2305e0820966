"""Every bound class against its NumPy references. ACL_PY_SEEDS sets the number of problems for
each variant.
"""

import contextlib
import os
import random

import pytest
from helpers import skip_unless_possible

import acl_py as acl
from acl_py import _rules
from acl_py._faults.problem import Unsupported
from acl_py._rules.families import family_of
from acl_py._values.build import IS_ARMHF
from acl_py.testing._cases import cases_for
from acl_py.testing._trial import Mismatch
from tools.testing.unsupported import CPU_LAYERS, HAS_FILE, HOW_TO_REWRITE, TRIES, entries, listed, source_of

SEEDS = int(os.environ.get("ACL_PY_SEEDS", 1 if os.environ.get("ACL_PY_QUICK") else TRIES))


@pytest.mark.parametrize("name", CPU_LAYERS)
def test_matches_its_references(name):
    skip_unless_possible(name)
    failures, refusals, supported = [], {}, set()
    for case in cases_for(name):
        for seed in range(max(SEEDS, TRIES)):
            if seed >= SEEDS and case.name in supported:
                break
            try:
                case.run(source_of(case, seed))
                supported |= {case.name} if seed < TRIES else set()
            except Unsupported as reason:
                refusals[case.name] = str(reason)
            except (Mismatch, acl.AclError) as error:
                failures.append(f"{case.name}, seed {seed}: {error}")
                break
    assert not failures, "\n".join(failures)
    if HAS_FILE:
        unsupported = refusals.keys() - supported
        assert unsupported == listed(name), f"if it is meant, run {HOW_TO_REWRITE}. {refusals}"
    assert supported, f"no case proves {name}: {refusals or 'it has none'}"


@pytest.mark.deselect_if(
    os.environ.get("ACL_ROOT") or os.environ.get("ACL_BUILD") or IS_ARMHF, reason="this is another build"
)
def test_debian_s_builds_have_a_list_of_unsupported_cases_with_no_stale_class():
    assert HAS_FILE, HOW_TO_REWRITE
    assert {layer for layer, _ in entries()} <= set(CPU_LAYERS)


@pytest.mark.parametrize("name", CPU_LAYERS)
def test_has_a_rule_for_each_overload(name):
    layer = getattr(acl, name)
    for overload in layer.__native__.overloads:
        assert _rules.find(family_of(name), layer.__native__.backend, overload.configure.names)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in CPU_LAYERS if name != "NERange"])  # it has no input
def test_an_input_that_is_missing_or_undescribed_is_refused(name):
    """Raw ACL's validate crashes or throws on these."""
    skip_unless_possible(name)
    layer, problem = getattr(acl, name), first_problem(name)
    inputs = [data for data in problem.tensors() if data.expected is None] or problem.tensors()
    for change in (
        lambda info: acl.TensorInfo(),
        lambda info: info.set_data_layout(acl.DataLayout.UNKNOWN),
        lambda info: None,
    ):
        args, kwargs = problem.arguments(
            lambda data, change=change: change(data.info()) if data is inputs[0] else data.info()
        )
        try:
            assert not layer.validate(*args, **kwargs)
        except TypeError as error:
            assert "NoneType" in str(error)


def first_problem(name):
    for case in cases_for(name):
        with contextlib.suppress(Unsupported):
            return case.problem(case.draw(random.Random(0), wild=False))
