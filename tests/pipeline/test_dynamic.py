"""Pipelines for any shape."""

import copy

import numpy as np
import pytest
from helpers import close, noise

import acl_py as acl
from acl_py import ops
from acl_py._pipeline import variants

W = noise(8, 8) / 3


def test_each_shape_is_traced_once_while_it_fits_the_cache():
    traced = []
    pipe = acl.Pipeline(lambda x: traced.append(len(x)) or ops.linear(x, W)[-1], noise(1, 8), dynamic=True)
    for rows in (2, 1, 2, 3, 1, 4, 3, 2):
        close(pipe(x := noise(rows, 8)), W @ x[-1])
    assert traced == [1, 2, 3, 4]
    pipe.cache_limit = 0
    for rows in (2, 1, 1, 2):
        close(pipe(x := noise(rows, 8)), W @ x[-1])
    assert traced[4:] == [1, 2]


def test_the_shapes_share_one_copy_of_the_weights_even_if_the_caller_changes_them():
    w, kernel, norm = W * 2, noise(8, 8, 1, 1), noise(8) ** 2 + 1

    def function(x):
        return ops.batch_norm(ops.conv2d(ops.linear(x, w)[..., None, None], kernel), norm, norm)

    pipe = acl.Pipeline(function, noise(1, 8), dynamic=True)
    x = noise(3, 8)
    expected = ((x @ w.T @ kernel[..., 0, 0].T - norm) / np.sqrt(norm + 1e-5))[..., None, None]
    w[...] = kernel[...] = 0
    close(pipe(x), expected)


def test_a_changed_array_of_which_another_part_is_needed_is_refused():
    table = W.copy()
    pipe = acl.Pipeline(lambda x: x + table[: len(x)], noise(2, 8), dynamic=True)
    close(pipe(noise(3, 8)), noise(3, 8) + W[:3])
    table[0] = 0
    with pytest.raises(acl.StateError, match="has changed since"):
        pipe(noise(4, 8))


class Model:
    def __init__(self):
        self.w, self.other, self.gain = np.float64(W), np.float64(W.T), 2.0


CHANGING = {
    "converted": lambda m, x: ops.linear(x, m.w.astype("f")),
    "beside a mask": lambda m, x: np.tri(len(x), dtype="f") @ ops.linear(x, m.w.astype("f")),
    "a late row": lambda m, x: x + m.w[: len(x)].astype("f"),
    "in one branch": lambda m, x: ops.linear(x, (m.w if len(x) > 3 else m.other).astype("f")),
    "on a new line": lambda m, x: ops.linear(x, m.w.astype("f")) if len(x) < 6 else x @ m.w.astype("f"),
    "returned": lambda m, x: (x, m.w.astype("f")),
    "a factor": lambda m, x: x * m.gain,
    "an option": lambda m, x: ops.leaky_relu(x, m.gain),
}


@pytest.mark.parametrize("name", CHANGING)
def test_a_new_shape_is_refused_if_it_would_get_other_weights(name):
    model = Model()
    pipe = acl.Pipeline(lambda x: CHANGING[name](model, x), noise(2, 8), dynamic=True)
    before = pipe(noise(5, 8))
    pipe(noise(3, 8))
    model.w[4] += 1
    model.gain = 3.0
    with pytest.raises(acl.StateError, match="has changed since"):
        pipe(noise(6, 8))
    np.testing.assert_equal(pipe(noise(5, 8)), before)


def test_a_new_shape_is_refused_if_weights_have_been_replaced_or_swapped():
    for change in (lambda layers: layers.reverse(), lambda layers: layers.insert(0, layers.pop(0) * 2)):
        layers = [W, W.T * 2]
        pipe = acl.Pipeline(lambda x, layers=layers: x @ layers[0] @ layers[1], noise(2, 8), dynamic=True)
        change(layers)
        with pytest.raises(acl.StateError, match="matmul at test_dynamic.py.* has changed since"):
            pipe(noise(3, 8))


def test_constants_may_follow_from_the_shapes():
    table, buffer = np.float64(noise(40, 8)), np.empty(8, np.float32)

    def function(x):
        buffer[...] = np.arange(8) < len(x)
        places = np.sin(np.arange(len(x), dtype="f"))[:, None]
        y = (x + table[: len(x)].astype("f") + table[len(x)].astype("f") + places) * buffer / len(x)
        return np.tri(len(x), dtype="f") @ y @ np.float64(W).astype("f")

    pipe = acl.Pipeline(function, noise(2, 8), dynamic=True)
    for rows in (5, 3, 1, 7, 4, 30, 6):
        expected = function(noise(rows, 8))
        close(pipe(noise(rows, 8)), expected)


def test_a_file_holds_the_shapes_that_were_used_last(monkeypatch):
    monkeypatch.setattr(variants, "MAX_SEEN", 3)
    pipe = acl.Pipeline(ops.relu, noise(1), dynamic=True)
    for size in (2, 1, 3, 1, 4, 1, 5):
        pipe(noise(size))
    twin = copy.copy(pipe)
    for size in (1, 4, 5):
        close(twin(noise(size)), noise(size).clip(0))
    with pytest.raises(acl.ValidationError, match="built for"):
        twin(noise(3))
