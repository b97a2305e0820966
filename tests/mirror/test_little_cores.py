"""The kernels that ACL tunes for the Cortex-A53 and A55. explain() gives them the names of the generic ones,
so qemu is asked which functions ran.
"""

import os
import re
import subprocess
from pathlib import Path

import boards
import pytest
from helpers import IN_PROCESS, OLD_ACL

from acl_py._generated import build_config
from acl_py._transport import launch

pytestmark = pytest.mark.deselect_if(
    IN_PROCESS or build_config.MACHINE != "aarch64", reason="needs a worker for aarch64"
)

# Checks products of several shapes against NumPy, and prints the worker's mappings.
PRODUCTS = """
    import numpy as np, acl_py as acl

    rng = np.random.default_rng(0)
    for rows, inner, columns in [(3, 70, 37), (133, 300, 131)]:
        for dtype in (np.float32, np.uint8, np.int8):
            a = rng.integers(-127, 128, (rows, inner)).astype(dtype)
            b = rng.integers(-127, 128, (inner, columns)).astype(dtype)
            if dtype is np.float32:
                layer, scale, scalars = acl.NEGEMM(), None, (1, 0)
            else:
                layer, scale, scalars = acl.NEGEMMLowpMatrixMultiplyCore(), acl.QuantizationInfo(1, 0), ()
            factors, result = [acl.Tensor.from_numpy(x, quantization=scale) for x in (a, b)], acl.Tensor()
            layer.configure(*factors, None, result, *scalars)
            layer.run()
            np.testing.assert_array_equal(result.numpy(), a.astype(np.int64) @ b.astype(np.int64))
    print(open(f"/proc/{acl.process_id()}/maps").read())
    """


def posing_as(core, emulated_cpu, root):
    """ACL looks up the core that it is running on, by the host's number."""
    return boards.pose(root, [core] * (max(os.sched_getaffinity(0)) + 1), emulated_cpu)


def kernels_run(trace, mappings):
    """The names of arm_gemm's kernels whose first instruction qemu has translated."""
    translated = {int(address, 16) for address in re.findall(r"pc:(0x\w+)", trace)}
    names = set()
    for library in Path(launch.LIBRARY).parent.glob("libacl-*.so"):
        base = int(re.search(rf"^(\w+)-.*{library.name}$", mappings, re.M)[1], 16)
        symbols = subprocess.check_output([f"{build_config.TRIPLET}-nm", "-DC", library], text=True)
        for offset, name in re.findall(r"^(\w+) T arm_gemm::(a64_\w+)", symbols, re.M):
            if base + int(offset, 16) in translated:
                names.add(name)
    return names


@pytest.mark.parametrize(
    ("core", "emulated_cpu", "patterns"),
    [
        (boards.A53, "cortex-a53", ["sgemm.*_a53", "gemm_[su]16"]),
        (boards.A55R0, "cortex-a53", ["sgemm.*_a55$"]),
        (boards.A55R1, "cortex-a76", ["sgemm.*_a55r1", "fp32.*_a55", "gemm_[su]8.*_a55r1", "dot.*_a55"]),
    ],
    ids=["A53", "A55r0", "A55r1"],
)
def test_a_little_core_gets_its_own_kernels_and_they_are_right(
    python, tmp_path, core, emulated_cpu, patterns
):
    variables, trace = posing_as(core, emulated_cpu, tmp_path), tmp_path / "trace"
    result = python(
        code=PRODUCTS, **variables, QEMU_LOG="trace:translate_block", QEMU_LOG_FILENAME=str(trace)
    )
    assert result.returncode == 0, result.stderr
    names = kernels_run(trace.read_text(), result.stdout)
    for pattern in patterns:
        assert any(re.search(pattern, name) for name in names), (pattern, names)


@pytest.mark.deselect_if(OLD_ACL, reason="20.08 lacks the fault")
def test_the_fault_of_the_a55_shows_raw_and_is_remedied(python, tmp_path):
    """tests/faults runs on a CPU that does not have it."""
    result = python(
        code="""
        from acl_py._faults.registry import all_faults
        from acl_py.testing import _reproduce

        (fault,) = [fault for fault in all_faults() if fault.id == "convolution-least-squared-narrow"]
        assert "is -64 and should be 64" in _reproduce.raw_symptom(fault, "NE")[1]
        assert fault.id in _reproduce.run(fault, "NE")
        """,
        **posing_as(boards.A55R1, "cortex-a76", tmp_path),
    )
    assert result.returncode == 0, result.stderr
