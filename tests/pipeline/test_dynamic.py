"""Pipelines for any shape."""

import numpy as np
import pytest
from helpers import close, noise

import acl_py as acl
from acl_py import ops
from acl_py._pipeline import variants

W = noise(8, 8) / 3


def test_each_shape_is_traced_once_and_the_cache_is_bounded(monkeypatch):
    monkeypatch.setattr(variants, "MAX_SHAPES", 3)
    traced = []
    pipe = acl.Pipeline(lambda x: traced.append(len(x)) or ops.linear(x, W)[-1], noise(1, 8), dynamic=True)
    for rows in (2, 1, 2, 3, 1, 4, 3, 2):
        close(pipe(x := noise(rows, 8)), W @ x[-1])
    assert traced == [1, 2, 3, 4, 2]


def test_the_shapes_share_one_copy_of_the_weights_even_if_the_caller_changes_them():
    w, kernel, norm = W * 2, noise(8, 8, 1, 1), noise(8) ** 2 + 1

    def function(x):
        return ops.batch_norm(ops.conv2d(ops.linear(x, w)[..., None, None], kernel), norm, norm)

    pipe = acl.Pipeline(function, noise(1, 8), dynamic=True)
    x = noise(3, 8)
    expected = ((x @ w.T @ kernel[..., 0, 0].T - norm) / np.sqrt(norm + 1e-5))[..., None, None]
    w[...] = kernel[...] = 0
    close(pipe(x), expected)
    first, second = (
        {one.storage.root for one in variant.executable.runner.program().baked}
        for variant in pipe._variants.cache.values()
    )
    assert len(first) >= 2 and first == second


def test_a_changed_array_of_which_another_part_is_needed_is_refused():
    table = W.copy()
    pipe = acl.Pipeline(lambda x: x + table[: len(x)], noise(2, 8), dynamic=True)
    close(pipe(noise(3, 8)), noise(3, 8) + W[:3])
    table[0] = 0
    with pytest.raises(acl.StateError, match="has changed since"):
        pipe(noise(4, 8))
