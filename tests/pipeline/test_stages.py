"""Functions with sizes that depend on the data, and pipelines inside pipelines."""

import pickle

import numpy as np
import pytest
from helpers import cosine, noise, reloaded

import acl_py as acl
from acl_py import ops

X, FIRST, SECOND = noise(12, 8), noise(8, 8, seed=1), noise(3, 8, seed=2)
INPUTS = [X, -X, X * 0, X[::-1] * 2]


def chosen(x):
    y = ops.linear(x, FIRST)
    rows = ops.nonzero(y[:, 0] > 0)[:, 0]
    return {"rows": rows, "results": (ops.linear(ops.relu(ops.take(y, rows, 0)), SECOND), y)}


def assert_chosen(results, x):
    y = x @ FIRST.T
    np.testing.assert_array_equal(results["rows"], np.flatnonzero(y[:, 0] > 0), strict=True)
    np.testing.assert_allclose(results["results"][0], np.maximum(y[y[:, 0] > 0], 0) @ SECOND.T, atol=1e-4)
    np.testing.assert_allclose(results["results"][1], y, atol=1e-4)


def inside_another(pipe):
    return acl.Pipeline(lambda x: pipe(-x * -1), X)


def pickled(pipe):
    return pickle.loads(pickle.dumps(pipe))


@pytest.mark.parametrize(
    "form",
    [
        lambda pipe: pipe,
        reloaded,
        pickled,
        inside_another,
        lambda pipe: reloaded(inside_another(reloaded(pipe))),
    ],
)
def test_each_call_has_its_own_sizes(form):
    pipe = form(acl.Pipeline(chosen, X))
    for x in INPUTS * 2:
        assert_chosen(pipe(x), x)


def test_with_other_shapes():
    pipe = acl.Pipeline(chosen, X, dynamic=True)
    for x in (X, X[:5], X[:1], X):
        assert_chosen(pipe(x), x)
    assert_chosen(reloaded(pipe)(-X[:5]), -X[:5])


def test_profile_and_intermediates_cover_every_stage():
    pipe = acl.Pipeline(chosen, X)
    pipe(X)
    seen = [layer.op.split()[0] for layer in pipe.profile(1).layers]
    assert seen.index("linear") < seen.index("nonzero") < seen.index("relu")
    (after,) = [values for name, values in pipe.intermediates(X).items() if name.startswith("relu")]
    y = X @ FIRST.T
    np.testing.assert_allclose(after, np.maximum(y[y[:, 0] > 0], 0), atol=1e-4)


def test_every_stage_is_quantized():
    def network(x, keep):
        return ops.linear(ops.take(ops.linear(x, FIRST), ops.nonzero(keep)[:, 0], 0), SECOND)

    keep = np.arange(12) % 3 > 0
    small = acl.Pipeline(network, X, keep).quantize([(X, keep), (X, ~keep)], progress=False)
    for pipe in (small, reloaded(small)):
        for mask in (keep, ~keep):
            assert 0.995 < cosine(pipe(X, mask), X[mask] @ FIRST.T @ SECOND.T) < 1 - 1e-6
        assert pipe(X, keep & False).shape == (0, 3)


def test_export_names_what_it_cannot_take(tmp_path):
    with pytest.raises(acl.UnavailableError, match=r"nonzero at test_stages.py:\d+"):
        acl.Pipeline(chosen, X).export_cpp(tmp_path)


def test_python_cannot_read_a_size_that_depends_on_the_data():
    with pytest.raises(TypeError, match="depends on the data"):
        acl.Pipeline(lambda x: x[: len(ops.nonzero(x))], X)


def test_a_state_cannot_be_assigned_where_a_later_stage_might_fail():
    total = ops.State(X * 0)

    def step(x):
        total.value = total.value + x
        return ops.nonzero(x)

    with pytest.raises(acl.ValidationError, match="State"):
        acl.Pipeline(step, X)


def test_an_inlined_pipeline_is_fused_with_its_caller():
    inner = reloaded(acl.Pipeline(lambda x: ops.linear(x, FIRST), X))
    outer = acl.Pipeline(lambda x: ops.relu(inner(x)), X)
    np.testing.assert_allclose(outer(-X), np.maximum(-X @ FIRST.T, 0), atol=1e-4)
    assert len(outer.profile(1).layers) == len(inner.profile(1).layers)
    with pytest.raises(acl.ValidationError, match=r"\(5, 8\)|5x8"):
        acl.Pipeline(lambda x: inner(x[:5]), X)


def test_an_inlined_pipeline_updates_its_state_on_each_call():
    total = ops.State(np.zeros(2, np.float32))

    def add(x):
        total.value = total.value + x
        return total.value

    inner = acl.Pipeline(add, np.float32([0, 0]))
    outer = acl.Pipeline(lambda x: inner(inner(x)), np.float32([0, 0]))
    assert [outer([1, 2]).tolist(), inner([1, 0]).tolist()] == [[2, 4], [3, 4]]
