"""Plans for problems, with nothing configured or run, and planners whose faults are changed."""

import contextlib
from unittest import mock

import acl_py as acl
from acl_py._engine.devices import HOST
from acl_py._engine.storage import RootStorage
from acl_py._faults.planner import Planner, present_faults
from acl_py._mirror import catalogue, templates
from acl_py._values.info import spec_of


def plan_of(layer, problem, managed=False, hopeful=False):
    """None if it is refused."""
    native = catalogue.native_of(layer)
    storages = {data: RootStorage(HOST, spec_of(data.info())) for data in problem.tensors()}
    args, kwargs = problem.arguments(storages.__getitem__)
    overload, arguments = native.match(tuple(args), kwargs)
    planner = Planner(
        catalogue.find, native.name, raw=False, managed=managed, hopeful=hopeful, restartable=hopeful
    )
    with contextlib.suppress(acl.ValidationError):
        return planner.planned(native, overload, arguments, overload.configure)


@contextlib.contextmanager
def faults_changed_by(change):
    """In the block, each class has `change(its faults)`."""

    def faults_for(planner, native):
        return tuple(change(present_faults(native, planner.catalogue)))

    with mock.patch.object(Planner, "faults_for", faults_for), mock.patch.object(templates, "_templates", {}):
        yield
