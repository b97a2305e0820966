"""Memory stays flat, in this process and in the worker."""

import gc
import os

import pytest
from helpers import IN_PROCESS, configured, noise

import acl_py as acl

CYCLES = int(os.environ.get("ACL_PY_CYCLES", 1000 if os.environ.get("ACL_PY_QUICK") else 10_000))
LIMIT = (
    1.5 * 2**20
)  # 160 bytes a cycle of 10,000; the shim's smallest object, a stand-in, is several times that
A, B = noise(3, 5), noise(5, 7)


def resident_bytes():
    total = 0
    for pid in {os.getpid(), acl.process_id()}:
        with open(f"/proc/{pid}/statm") as file:
            total += int(file.read().split()[1]) * os.sysconf("SC_PAGESIZE")
    return total


def growth(cycles, kept=None):
    def cycle():
        target = acl.Tensor()
        layer = configured(
            acl.NEGEMM, acl.Tensor.from_numpy(A), acl.Tensor.from_numpy(B), None, target, 1.0, 0.0
        )
        layer.run()
        target.numpy()
        if kept is not None:
            kept.append(layer)

    for _ in range(100):
        cycle()
    gc.collect()
    gc.disable()  # a dropped layer must go at once, not when the collector gets to it
    try:
        before = resident_bytes()
        for _ in range(cycles):
            cycle()
        return resident_bytes() - before
    finally:
        gc.enable()


def test_create_configure_run_and_drop():
    files = len(os.listdir("/proc/self/fd")) + 2 * (not IN_PROCESS)
    assert growth(CYCLES) < LIMIT
    assert len(os.listdir("/proc/self/fd")) <= files


@pytest.mark.slow
def test_the_measure_sees_a_leak():
    assert growth(3000, kept=[]) > LIMIT
