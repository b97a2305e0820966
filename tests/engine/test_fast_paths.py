"""What is there for speed gives the same results as the long way."""

import pickle

import numpy as np
import pytest

import acl_py as acl
from acl_py import _rules, ops


def test_a_usual_module_has_all_of_its_family_s_rules_for_the_cpu():
    _rules.load_all(_rules.__name__, _rules.__path__[0])
    for family, module in _rules.USUAL_MODULES.items():
        homes = {one.function.__module__ for one in _rules._rules[family] if one.backend in (None, "NE")}
        assert homes == {f"acl_py._rules.{module}"}, family


@pytest.mark.slow
def test_a_usual_module_has_all_of_its_family_s_faults_for_the_cpu(python):
    result = python(
        code="""
        import sys, acl_py
        from acl_py._faults import record, records, registry
        from acl_py._mirror.catalogue import find
        from acl_py._rules import USUAL_MODULES
        everything = registry.all_faults()
        for module in set(USUAL_MODULES.values()):
            for name in [name for name in sys.modules if name.startswith(f"{records.__name__}.")]:
                delattr(records, sys.modules.pop(name).__name__.rpartition(".")[2])
            record.REGISTRY.clear()
            for family in [family for family, home in USUAL_MODULES.items() if home == module]:
                if native := find("NE", family):
                    expected = {fault.id for fault in everything if fault.wheres_for(native)}
                    assert {fault.id for fault in registry.faults_of(native)} == expected, family
        """
    )
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("size", [2**21 - 128, 2**21 - 127, 2**22 + 1, 3 * 2**21 + 4099])
def test_tensors_around_the_size_of_huge_pages_keep_their_own_values(size):
    arrays = [np.random.default_rng(seed).integers(0, 256, size, np.uint8) for seed in range(3)]
    tensors = [acl.Tensor.from_numpy(array) for array in arrays]
    copy = acl.NECopy()
    copy.configure(tensors[0], tensors[1])
    copy.run()
    for tensor, source in zip(tensors, (0, 0, 2), strict=True):
        assert np.array_equal(tensor.numpy(), arrays[source])


def test_an_array_from_another_process_takes_a_pipeline_s_direct_path(monkeypatch):
    x = pickle.loads(pickle.dumps(np.float32([-1, 2])))  # its dtype is equal to float32, but another object
    pipe = acl.Pipeline(ops.relu, x)
    monkeypatch.setattr(pipe, "_checked", None)
    assert pipe(x).tolist() == [0, 2]
