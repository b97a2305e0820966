"""An export on another CPU or release is right, or throws when it is constructed."""

import os

import numpy as np
import pytest
from exporting import compiled, compiled_together, library, needs_compiler, run, several_runs
from helpers import close, noise

import acl_py as acl
from acl_py import ops
from acl_py._faults.lanes import NEON
from acl_py._faults.record import AARCH64, ARMHF, F16, cases_of
from acl_py._values.build import HAS_F16_KERNELS, HAS_SVE_KERNELS, RELEASE

pytestmark = [
    needs_compiler,
    pytest.mark.on_a76,
    pytest.mark.deselect_if(acl._generated.build_config.MACHINE != "aarch64", reason="these CPUs are 64-bit"),
]
OLDER, NEWER = "cortex-a72", "cortex-a76"  # the second has dotprod and FP16
EXPORT = """
    import sys
    import numpy as np
    import acl_py as acl
    from acl_py import ops

    def quantized(shape, value):
        return ops.QuantizedArray(np.full(shape, value, np.int8), 1.0, 0)

    ones, top = np.ones((2, 16), np.float32), sys.argv[1]
    pipes = {
        "float": acl.Pipeline(lambda x: ops.relu(ops.linear(x, np.ones((3, 16), np.float32))), ones),
        "sin": acl.Pipeline(ops.sin, ones),
        "narrow": acl.Pipeline(
            lambda x: ops.linear(x, quantized((3, 16), -128), scale=4096.0), quantized((2, 16), 1)
        ),
        "convolution": acl.Pipeline(
            lambda x: ops.conv2d(x, quantized((12, 16, 1, 1), -128), scale=4096.0),
            quantized((1, 16, 2, 1), 1),
        ),
    }
    if "half" in sys.argv:
        weights = np.ones((3, 16), np.float32)
        pipes["half"] = acl.Pipeline(lambda x: ops.linear(x, weights), ones, precision="float16")
    for name, pipe in pipes.items():
        pipe.export_cpp(f"{top}/{name}")
"""
X, LEAST = noise(2, 16), np.full(32, -128, np.int8)
RIGHT = {
    "float": (X, np.float32(np.maximum(X.sum(1), 0).repeat(3))),
    "sin": (X * 1e4, np.sin(X * 1e4)),
    "narrow": (LEAST, np.full(6, 16 * 128 * 128 // 4096, np.int8)),
    "convolution": (LEAST, np.full(24, 16 * 128 * 128 // 4096, np.int8)),
    "half": (X.round(), X.round().sum(1).repeat(3)),
}


def refusals(python, monkeypatch, top, made_on, cpus, *options):
    """For each CPU, what each export says that throws there. The others are held to the right results."""
    done = python(top, *options, code=EXPORT, ACL_PY_CPU=made_on, ACL_PY_TRANSPORT="worker")
    assert done.returncode == 0, done.stderr
    folders = sorted(top.iterdir())
    program, found = compiled_together(top, folders), {cpu: {} for cpu in cpus}
    for cpu in cpus:
        monkeypatch.setenv("ACL_PY_CPU", cpu)
        for at, folder in enumerate(folders):
            done = run(program, str(at), "several", cwd=folder)
            if done.returncode:
                assert done.returncode == 1, f"{folder.name} on {cpu}: {done.stderr}"
                found[cpu][folder.name] = done.stderr
            else:
                given, expected = RIGHT[folder.name]
                ((result,),) = several_runs(program, at, folder, [[given]])
                close(np.frombuffer(result, expected.dtype), expected.ravel())
    return found


def test_an_export_from_the_default_cpu_runs_where_its_remedies_suffice(python, monkeypatch, tmp_path):
    found = refusals(python, monkeypatch, tmp_path, OLDER, ["cortex-a53", NEWER, "max"])
    assert not found["cortex-a53"] and not found[NEWER]
    assert list(found["max"]) == (["sin"] if HAS_SVE_KERNELS else [])


def test_an_export_throws_on_a_cpu_that_needs_more(python, monkeypatch, tmp_path):
    options = ["half"] if HAS_F16_KERNELS else []
    found = refusals(python, monkeypatch, tmp_path, NEWER, [NEWER, OLDER], *options)
    assert not found[NEWER] and set(found[OLDER]) == {"narrow", "convolution", *options}
    assert "gemm-minus-128 needs with a 64-bit CPU without dotprod" in found[OLDER]["narrow"]


@pytest.mark.deselect_if(RELEASE != (24, 11) or "ACL_ROOT" in os.environ, reason="it runs Debian's 20.08 too")
def test_an_export_throws_on_another_release(tmp_path):
    from tools.sources import locate

    acl.Pipeline(ops.abs, X).export_cpp(tmp_path)
    done = run(compiled(tmp_path, found=locate.Choice("20.08", library().machine).fetch()))
    assert done.returncode == 1 and "for ACL 24.11 for aarch64, not for ACL 20.08 for aarch64" in done.stderr
    assert not (tmp_path / "output_0.bin").exists()


def test_the_cases_of_a_need():
    assert cases_of([AARCH64, F16]) == [{"f16_kernels": True, "fp16": True}] and not cases_of([ARMHF])
    if hasattr(acl.CPUInfo, "has_sve"):
        assert cases_of([NEON]) == [{"sve_kernels": True, "sve": False}, {"sve_kernels": False}]
