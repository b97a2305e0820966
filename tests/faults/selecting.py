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
    where = fault.where_on(backend)
    if need := where.unmet_need():
        return f"it needs {need}"
    if not where.is_in(RELEASE):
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
        for backend in fault.backends:
            wheres = [where for where in fault.wheres if backend in where.backends]
            is_present = fault.where_on(backend).is_in(RELEASE)
            is_in_debian = any(where.is_in(release_of(version)) for where in wheres for version in SUITES)
            name, reason = f"{fault.id}-{backend}", obstacle(fault, backend)
            if is_present:
                name += f"-{BUILD.version}"
            elif reason and is_in_debian:
                continue  # the release that has it answers for it
            marks = [pytest.mark.deselect_if(reason, reason=reason)]
            if backend in ("CL", "GC"):
                marks.append(pytest.mark.gpu)
            if any(where.needs for where in wheres):
                marks.append(pytest.mark.on_other_cpus)
            found.append((fault, backend, name, marks))
    return found


def each_fault(raw=False):
    chosen = []
    for fault, backend, name, marks in parameters():
        is_hidden = raw and fault.where_on(backend).is_hidden()
        hidden = pytest.mark.deselect_if(is_hidden, reason="on this CPU only a far larger problem shows it")
        chosen.append(pytest.param(fault, backend, id=name, marks=[*marks, hidden]))
    return pytest.mark.parametrize(("fault", "backend"), chosen)
