"""Each record's reproducer: wrong on ACL alone where the record says so, and right with its remedy alone."""

import contextlib
import os
import re
import signal
import threading

import pytest
from helpers import IN_PROCESS, OLD_ACL
from planning import faults_changed_by, plan_of
from selecting import each_fault

import acl_py as acl
from acl_py._faults.record import REGISTRY, Refusal, Symptom
from acl_py._faults.registry import all_faults, in_turn
from acl_py._values.build import IS_ARMHF, RELEASE
from acl_py.testing import _reproduce
from acl_py.testing._trial import Mismatch

HANG_SECONDS = 15
pytestmark = [pytest.mark.on_a76, pytest.mark.on_max]


def end_worker():
    os.kill(acl.process_id(), signal.SIGKILL)
    with contextlib.suppress(acl.WorkerError):
        acl.Scheduler.get_type()


@contextlib.contextmanager
def ending_a_hang(backend):
    hang = threading.Timer(
        HANG_SECONDS * (10 if backend == "CL" else 1), os.kill, (acl.process_id(), signal.SIGKILL)
    )
    hang.start()
    try:
        yield
    finally:
        hang.cancel()


@each_fault(raw=True)
@pytest.mark.deselect_if(IN_PROCESS, reason="raw ACL may crash")
def test_raw_acl_shows_it_in_the_releases_listed_and_no_other(fault, backend):
    with ending_a_hang(backend):
        found = _reproduce.raw_symptom(fault, backend)
    if found and found[0] is Symptom.WRONG:
        end_worker()  # ACL may have spoilt its memory
    shows = bool(found) and fault.symptom.includes(found[0])
    listed = fault.where_on(backend).is_in(RELEASE)
    if listed is None and not shows and (found or os.environ.get("ACL_ROOT")):
        pytest.skip(f"not reproduced in this release: {found}")
    assert listed is not None, (
        f"add this release to the record's {'seen' if shows else 'absent or fixed'}: {found}"
    )
    assert shows == listed, found or "ACL gives the right result"


@each_fault()
def test_the_remedy_gives_the_right_result_or_a_refusal_by_name(fault, backend):
    listed = fault.where_on(backend).is_in(RELEASE)
    try:
        remedied = _reproduce.run(fault, backend)
    except acl.ValidationError as error:
        if not listed and fault.id not in str(error):
            return  # this release lacks the fault, and refuses the reproducer for a reason of its own
        if "the remedy needs CPPFill" in str(error) and "NE" not in acl.build_info().backends:
            pytest.skip("the remedy is made of NE's layers")
        assert f"{fault.kind} {fault.id})" in str(error)
        assert isinstance(fault.remedy, Refusal) or fault.remedy.refuses
    else:
        assert listed is None or (fault.id in remedied) == listed, remedied


def outcome(fault, backend):
    try:
        with ending_a_hang(backend):
            _reproduce.run(fault, backend)
    except acl.ValidationError as error:
        return "refused by a record" if re.search(r"\(ACL's \w+ [\w-]+\)", str(error)) else "refused"
    except (Mismatch, acl.AclError, MemoryError):
        end_worker()
        return "wrong"
    return "right"


def is_shown(where):
    return where.is_present() and not where.is_hidden()


def on_the_cpu():
    """Each fault that is present, with a back end and a function that plans its reproducer."""
    for fault in all_faults():
        backend = next((name for name in fault.backends if name in ("NE", "CPP")), None)
        if backend in acl.build_info().backends and is_shown(fault.where_on(backend)):
            layer, setup = _reproduce.setup_for(fault, backend)
            yield (
                fault,
                backend,
                lambda layer=layer, setup=setup: plan_of(layer, setup.runs[0], setup.managed),
            )


@pytest.mark.deselect_if(IN_PROCESS, reason="raw ACL may crash")
def test_no_record_is_covered_by_the_others():
    """On the default build if that has it, as 20.08 and the 32-bit builds have wider faults."""
    covered = []
    for fault, backend, plan in on_the_cpu():
        where = fault.where_on(backend)
        if where.is_in((24, 11)) and (OLD_ACL or (IS_ARMHF and not where.needs)):
            continue
        with faults_changed_by(lambda faults, fault=fault: [one for one in faults if one is not fault]):
            if (planned := plan()) and not planned.faults:
                continue  # no other applies
            without_it = outcome(fault, backend)
        if without_it == outcome(fault, backend):
            with faults_changed_by(lambda faults: []):  # the engine follows new weights, if only slowly
                if outcome(fault, backend) != without_it:
                    covered.append(fault.id)
    assert not covered, " ".join(covered)


@pytest.mark.deselect_if(IN_PROCESS, reason="a wrong order may crash")
def test_reversing_the_undeclared_order_changes_no_reproducer_s_outcome():
    compared = 0
    for fault, backend, plan in on_the_cpu():
        with faults_changed_by(lambda faults: in_turn(faults[::-1])):
            reversed_plan = plan()
        if getattr(reversed_plan, "faults", None) != getattr(plan(), "faults", None):
            with faults_changed_by(lambda faults: in_turn(faults[::-1])):
                found = outcome(fault, backend)
            assert found == outcome(fault, backend), fault.id
            compared += 1
    assert compared > 5


@pytest.mark.host
def test_a_defect_names_its_source_and_an_order_names_records():
    place = r"erratum COMPMID-\d+|[\w/]+\.(cpp|h|hpp|inl|cl|cs): [\w:]+"
    for fault in all_faults():
        assert (fault.kind == "defect") == bool(re.fullmatch(f"({place})(; ({place}))*", fault.source or ""))
        assert set(fault.after) <= REGISTRY.keys()
