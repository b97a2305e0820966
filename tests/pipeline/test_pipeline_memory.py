"""A pipeline's peak memory follows its widest step. Run this file to print it: DEPTH [CHANNELS SIZE]."""

import sys

import numpy as np
import pytest

import acl_py as acl
from acl_py import ops


def peak_bytes():
    """Of the process that runs ACL, where every tensor and scratch buffer is mapped."""
    with open(f"/proc/{acl.process_id()}/status") as file:
        return next(int(line.split()[1]) for line in file if line.startswith("VmHWM")) * 1024


def measure(depth, channels=16, size=96):
    """How far building and running `depth` convolutions with residual sums raises the peak."""
    x = np.ones((1, channels, size, size), np.float32)
    weights = np.random.default_rng(0).normal(0, 0.01, (depth, channels, channels, 3, 3)).astype(np.float32)

    def net(x, weights=weights):
        for weight in weights:
            x = x + ops.relu(ops.conv2d(x, weight, padding=1))
        return x

    corner = x[..., :8, :8]
    acl.Pipeline(lambda x: net(x, weights[:2]), corner)(corner)  # loads ACL and its code
    with open(f"/proc/{acl.process_id()}/clear_refs", "w") as file:
        file.write("5")  # the peak starts again from the present size
    before = peak_bytes()
    pipe = acl.Pipeline(net, x)
    pipe(x)
    return peak_bytes() - before


@pytest.mark.slow
def test_ten_times_the_depth_needs_little_more_memory(python):
    runs = [python(__file__, depth) for depth in (10, 100)]
    assert [run.stderr for run in runs if run.returncode] == []
    shallow, deep = (float(run.stdout.split()[0]) for run in runs)
    # Unshared, each further layer would add two results, and more in scratch buffers. The image is large
    # enough
    # for a result to outweigh ACL's copy of the weights, which wide SVE vectors pad.
    result = 16 * 96 * 96 * 4 / 2**20
    assert shallow >= 3 * result and deep - shallow < 90 * result / 2


if __name__ == "__main__":
    print(f"{measure(*map(int, sys.argv[1:])) / 2**20:.1f} MiB")
