"""The cache behind ops on arrays."""

import itertools
import threading

import numpy as np
import pytest
from references import conv, normal

from acl_py import ops
from acl_py._engine import program
from acl_py.ops import _eager

X, W, M, V, ROWS = normal(2, 4, 7, 9), normal(6, 4, 3, 3), normal(5, 9), normal(9), normal(3, 9)


@pytest.fixture
def configured(monkeypatch):
    """The steps that reach ACL's configure from here on."""
    steps, configure = [], program._configure
    monkeypatch.setattr(
        program, "_configure", lambda *args, **kwargs: (steps.append(args[1]), configure(*args, **kwargs))[1]
    )
    return steps


@pytest.mark.parametrize(
    ("function", "reference", "weight"), [(ops.conv2d, conv, W), (ops.linear, lambda x, w: x @ w.T, M)]
)
def test_an_eager_op_configures_once_and_sees_new_weights(configured, function, reference, weight):
    weight = weight.copy()
    first = function(X, weight)
    configured.clear()
    np.testing.assert_allclose(function(X * 2, weight.copy()), first * 2, atol=1e-4)
    assert not configured
    for change in (1, 2, 3):
        weight[-1] += change
        np.testing.assert_allclose(function(X, weight), reference(X, weight), atol=1e-4)


def test_options_that_compare_equal_are_not_confused():
    assert ops.pad(V, (1, 0), value=1)[0] == 1 and ops.pad(V, (1, 0), value=2)[0] == 2
    ops.softmax(ROWS, 1)
    with pytest.raises(TypeError):
        ops.softmax(ROWS, True)


def test_the_cache_is_bounded(monkeypatch):
    monkeypatch.setattr(_eager, "MAX_CACHED", 5)
    monkeypatch.setattr(_eager, "MAX_CACHED_BYTES", 10_000)
    for size in range(1, 9):
        ops.relu(V[:size])
    assert len(_eager._cache) == 5
    for size in (1000, 1001):
        ops.relu(normal(size))
    assert len(_eager._cache) == 1


def test_threads_share_an_op():
    results = {}

    def work(factor):
        results[factor] = [ops.linear(ROWS, M * factor) for _ in range(20)]

    threads = [threading.Thread(target=work, args=(factor,)) for factor in (1, 2, 3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for factor, index in itertools.product((1, 2, 3), range(20)):
        np.testing.assert_allclose(results[factor][index], ROWS @ M.T * factor, atol=1e-4)
