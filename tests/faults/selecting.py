"""Which records can be tried on this build and CPU."""

import functools

import pytest
from helpers import OLD_ACL

import acl_py as acl
from acl_py._faults.problem import Unsupported
from acl_py._faults.registry import all_faults
from acl_py._values.build import RELEASE, release_of
from acl_py.testing import _reproduce
from tools.sources.locate import SUITES

BUILD = acl.build_info()


def obstacle(fault, backend):
    """A missing driver is none, nor is a reproducer that cannot be made where the fault is listed."""
    if backend not in BUILD.backends:
        return f"this ACL has no {backend}"
    if backend == "CL" and OLD_ACL:
        return "20.08's CL classes are bound, but untested"
    if need := fault.where.unmet_need():
        return f"it needs {need}"
    if not fault.where.is_known_present(RELEASE):
        try:
            _reproduce.setup_for(fault, backend)
        except Unsupported as reason:
            return str(reason)
    return None


@functools.cache
def parameters():
    """A release that has the fault is a part of the test's name, so CI must run it on that very release."""
    found = []
    for fault in all_faults():
        is_present = fault.where.is_known_present(RELEASE)
        is_in_debian = any(fault.where.is_known_present(release_of(version)) for version in SUITES)
        for backend in fault.where.backends:
            name, reason = f"{fault.id}-{backend}", obstacle(fault, backend)
            if is_present:
                name += f"-{BUILD.version}"
            elif reason and is_in_debian:
                continue  # the release that has it answers for it
            marks = [pytest.mark.deselect_if(reason, reason=reason)]
            if backend in ("CL", "GC"):
                marks.append(pytest.mark.gpu)
            if fault.where.needs:
                marks.append(pytest.mark.on_other_cpus)
            found.append((fault, backend, name, marks))
    return found


def each_fault(raw=False):
    chosen = []
    for fault, backend, name, marks in parameters():
        is_hidden = raw and fault.where.is_hidden()
        hidden = pytest.mark.deselect_if(is_hidden, reason="on this CPU only a far larger problem shows it")
        chosen.append(pytest.param(fault, backend, id=name, marks=[*marks, hidden]))
    return pytest.mark.parametrize(("fault", "backend"), chosen)
