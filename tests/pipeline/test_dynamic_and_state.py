"""Pipelines for any shape, and states that stay between calls."""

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


def test_a_state_moves_on_alike_eagerly_and_in_pipelines_that_share_it():
    h = ops.State(np.zeros((1, 8), np.float32))

    def step(x):
        before = h.value
        h.value = ops.tanh(ops.linear(before, W) + x)
        return before

    x, expected = noise(1, 8), np.zeros((1, 8))
    first, second = acl.Pipeline(step, x), acl.Pipeline(step, x)
    for run in (step, first, first, second, step, first):
        close(run(x), expected)
        expected = np.tanh(expected @ W.T + x)
        first.profile(), first.intermediates(x)
        close(h.value, expected)
    h.reset()
    close(first(x), np.zeros((1, 8)))
    assert first.states == [h]
    with pytest.raises(acl.ValidationError, match=r"holds float32 \(1, 8\), and cannot take float32 \(8,\)"):
        h.value = noise(8)


def test_states_can_swap_and_count():
    a, b, count = ops.State(noise(5)), ops.State(noise(5, seed=1)), ops.State(np.zeros(1, np.int64))

    def swap(x):
        a.value, b.value, count.value = b.value, a.value[::-1], count.value + x

    pipe = acl.Pipeline(swap, np.int64([0]))
    pipe([2]), pipe([5])
    close(a.value, noise(5)[::-1])
    close(b.value, noise(5, seed=1)[::-1])
    assert count.value.tolist() == [7] and count.value.dtype == np.int64


@pytest.mark.parametrize("reads_old", [False, True])
def test_a_cache_is_updated_in_place_unless_its_old_values_are_read(reads_old):
    cache, expected = ops.State(noise(2, 9, 4)), noise(2, 9, 4)

    def step(position, new):
        old = cache.value
        cache.value = ops.index_copy(old, 1, position, new)
        return ops.sum(cache.value, 1), ops.sum(old, 1) if reads_old else new

    pipe = acl.Pipeline(step, np.int64([0]), noise(2, 1, 4))
    for position in (3, 0, 8, 3):
        new, before = noise(2, 1, 4, seed=position), expected.sum(1)
        expected[:, [position]] = new
        after, other = pipe([position], new)
        close(after, expected.sum(1))
        close(other, before if reads_old else new)
    assert ("NECopy" in [one.layer for one in pipe.profile().layers]) == reads_old
    with pytest.raises(acl.ValidationError, match="index_copy at test_dynamic_and_state.py.* holds 9"):
        pipe([9], new)
    close(cache.value, expected)
