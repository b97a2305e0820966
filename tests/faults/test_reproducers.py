"""Each record's reproducer: wrong on ACL alone where the record says so, and right with the remedy."""

import contextlib
import os
import signal
import threading

import pytest
from helpers import IN_PROCESS
from selecting import each_fault

import acl_py as acl
from acl_py._faults.record import Refusal, Symptom
from acl_py._values.build import RELEASE
from acl_py.testing import _reproduce

HANG_SECONDS = 15
pytestmark = [pytest.mark.on_a76, pytest.mark.on_max]


def end_worker():
    os.kill(acl.process_id(), signal.SIGKILL)
    with contextlib.suppress(acl.WorkerError):
        acl.Scheduler.get_type()


@each_fault(raw=True)
@pytest.mark.deselect_if(IN_PROCESS, reason="raw ACL may crash")
def test_raw_acl_shows_it_in_the_releases_listed_and_no_other(fault, backend):
    hang = threading.Timer(
        HANG_SECONDS * (10 if backend == "CL" else 1), os.kill, (acl.process_id(), signal.SIGKILL)
    )
    hang.start()
    try:
        found = _reproduce.raw_symptom(fault, backend)
    finally:
        hang.cancel()
    if found and found[0] is Symptom.WRONG:
        end_worker()  # ACL may have spoilt its memory
    shows = bool(found) and found[0] in fault.symptom
    listed = fault.where.is_known_present(RELEASE)
    if listed is None and not shows and (found or os.environ.get("ACL_ROOT")):
        pytest.skip(f"not reproduced in this release: {found}")
    assert listed is not None, (
        f"add this release to the record's {'seen' if shows else 'absent or fixed'}: {found}"
    )
    assert shows == listed, found or "ACL gives the right result"


@each_fault()
def test_the_remedy_gives_the_right_result_or_a_refusal_by_name(fault, backend):
    listed = fault.where.is_known_present(RELEASE)
    try:
        remedied = _reproduce.run(fault, backend)
    except acl.ValidationError as error:
        if not listed and fault.id not in str(error):
            return  # this release lacks the fault, and refuses the reproducer for a reason of its own
        if "the remedy needs CPPFill" in str(error) and "NE" not in acl.build_info().backends:
            pytest.skip("the remedy is made of NE's layers")
        assert f"fault {fault.id})" in str(error)
        assert isinstance(fault.remedy, Refusal) or fault.remedy.refuses
    else:
        assert listed is None or (fault.id in remedied) == listed, remedied
