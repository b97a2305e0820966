"""A pipeline is built without the branches for unusual values, and gets them when it first meets one."""

import numpy as np
from helpers import close, correlate, noise

import acl_py as acl
from acl_py import ops
from acl_py._pipeline.pipeline import latest_of

X, W = noise(40, 64), noise(33, 64)


def steps_of(pipe):
    return len(latest_of(pipe).executable.runner.plan.steps)


def test_a_nan_is_passed_on_and_later_values_are_right():
    pipe, spoilt = acl.Pipeline(lambda x: ops.max(ops.relu(ops.linear(x, W)), 1), X), X.copy()
    spoilt[3, 5] = np.nan
    close(pipe(X), (X @ W.T).clip(0).max(1))
    usual, listing = steps_of(pipe), pipe.table()
    for x in (spoilt, X, spoilt):
        close(pipe(x), (x @ W.T).clip(0).max(1))
    assert steps_of(pipe) > usual and len(pipe.table().splitlines()) == len(listing.splitlines())


def test_states_move_on_once_in_the_run_that_is_repeated():
    cache, count = ops.State(np.zeros((4, 3), np.float32)), ops.State(np.zeros(1, np.float32))

    def step(at, row):
        cache.value, count.value = ops.index_copy(cache.value, 0, at, row + count.value), count.value + 1
        return ops.max(cache.value, 1)

    pipe = acl.Pipeline(step, np.int32([0]), X[:1, :3])
    pipe([0], [[1, 2, 3]])
    np.testing.assert_array_equal(pipe([2], [[np.nan, 0, 0]]), [3, 0, np.nan, 0])
    assert count.value.tolist() == [2] and cache.value[2, 1] == 1


def test_weights_that_are_inputs_are_still_followed():
    image, kernels = noise(1, 4, 6, 6), [noise(13, 4, 3, 3, seed=seed) for seed in range(3)]
    pipe = acl.Pipeline(lambda w: ops.conv2d(image, w, padding=1), kernels[0])
    kernels[1][2, 0, 1, 1] = np.nan
    for kernel in (*kernels, *kernels):
        close(pipe(kernel), correlate(image, kernel))
