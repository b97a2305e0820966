"""Branches, loops, sizes that depend on the data, and a model joined to other code."""

import numpy as np
import pytest
from helpers import needs_package, noise, onnx_model, reloaded

import acl_py as acl
from acl_py import ops

pytestmark = needs_package("onnxruntime")
X, W = noise(4, 3), noise(3, 3, seed=1)
WEIGHTS = {"w": W, "zero": np.float32(0), "one": np.int64(1), "three": np.int64(3), "first": np.int64([0])}
BRANCHES = """<then_branch = yes () => (float[n, 3] a) { a = MatMul(x, w) },
    else_branch = no () => (float[n, 3] b) { b = Neg(x) }>"""
# A body, and whether it needs stages.
CASES = {
    "if on data": (f"s = ReduceSum<keepdims=0>(x) c = Greater(s, zero) y = If{BRANCHES}(c)", True),
    "if on a size": (f"s = Size(x) c = Greater(s, three) y = If{BRANCHES}(c)", False),
    "counted loop": (
        """y = Loop<body = each (int64 i, bool on, float[n, 3] h) => (bool again, float[n, 3] next) {
            again = Identity(on) p = MatMul(h, w) next = Tanh(p) }>(three, "", x)""",
        False,
    ),
    "loop until": (
        """yes = Greater(three, one)
        last, y = Loop<body = each (int64 i, bool on, float[n, 3] h) => (bool again, next, float seen) {
            size = Abs(h) seen = ReduceMax<keepdims=0>(size) limit = Constant<value_float=9.0>()
            again = Less(seen, limit) twice = Add(h, h) next = Add(twice, x) }>(three, yes, x)""",
        True,
    ),
    "scan": (
        """start = Gather(w, one)
        last, y = Scan<num_scan_inputs=1, scan_input_directions=[1], body = each (float[3] h, float[3] row)
            => (float[3] next, float[3] out) {
            p = MatMul(h, w) next = Add(p, row) out = Tanh(next) }>(start, x)""",
        False,
    ),
    "sequence": (
        """rows = SplitToSequence(x) more = SequenceInsert(rows, w) y = ConcatFromSequence<axis=0>(more)""",
        False,
    ),
    "mask": (
        """c = Greater(x, zero) at = NonZero(c) places = Transpose(at) v = GatherND(x, places)
        e = Exp(v) y = ScatterND(x, places, e)""",
        True,
    ),
    "range of data": (
        """c = Greater(x, zero) i = Cast<to=7>(c) count = ReduceSum<keepdims=0>(i)
        y = Range(one, count, one)""",
        True,
    ),
}


def model_of(body):
    return onnx_model(f"(float[n, 3] x) => (y) {{ {body} }}", **WEIGHTS)


def by_onnxruntime(model, x):
    from drawing import judged

    return judged(model, {"x": x})["y"]


@pytest.mark.parametrize("name", CASES)
def test_as_onnxruntime_also_saved_and_inlined(name, tmp_path):
    body, has_stages = CASES[name]
    pipe = acl.Pipeline.from_onnx(model := model_of(body))
    joined = acl.Pipeline(lambda x: {"y": pipe(-x)["y"] + 1}, X, dynamic=True)
    for x in (X, -X, -abs(X), X[:1] * 9):
        expected = by_onnxruntime(model, x)
        for result in (pipe(x)["y"], reloaded(pipe)(x)["y"], joined(-x)["y"] - 1):
            np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-5, strict=True)
        assert pipe.profile(1).layers
    if has_stages:
        with pytest.raises(acl.UnavailableError, match="outputs="):
            pipe.export_cpp(tmp_path)
    else:
        pipe.export_cpp(tmp_path)


def test_outputs_cut_off_what_is_lacking():
    model = onnx_model("(float[n, 3] x) => (y) { p = MatMul(x, w) y = my.Odd(p) }", ["my"], w=W)
    np.testing.assert_allclose(acl.Pipeline.from_onnx(model, outputs=["p"])(X)["p"], X @ W, atol=1e-5)
    with pytest.raises(acl.ValidationError, match="'q'"):
        acl.Pipeline.from_onnx(model, outputs=["q"])


def test_operators_supply_what_is_lacking():
    model = onnx_model("(float[n, 3] x) => (y) { p = my.Odd<gain=2.0>(x, w) y = Relu(p) }", ["my"], w=W)
    pipe = acl.Pipeline.from_onnx(model, operators={"my.Odd": lambda x, w, *, gain: ops.matmul(x, w) * gain})
    np.testing.assert_allclose(pipe(X)["y"], np.maximum(2 * X @ W, 0), atol=1e-5)
    np.testing.assert_allclose(reloaded(pipe)(-X)["y"], np.maximum(-2 * X @ W, 0), atol=1e-5)


def test_an_initializer_that_is_an_input_may_be_fed():
    pipe = acl.Pipeline.from_onnx(
        onnx_model("(float[n, 3] x, float[3, 3] w) => (y) { y = MatMul(x, w) }", w=W)
    )
    for given, weight in (({}, W), ({"w": -W}, -W), ({}, W)):
        np.testing.assert_allclose(pipe(X, **given)["y"], X @ weight, atol=1e-5)


def test_random_numbers_are_new_on_each_call_and_follow_their_seed():
    model = model_of("y = RandomNormalLike<mean=3.0, scale=2.0, seed=1.0>(x)")
    first, second = (acl.Pipeline.from_onnx(model) for _ in range(2))
    draws = [pipe(np.zeros((4000, 3), np.float32))["y"] for pipe in (first, first, second)]
    np.testing.assert_allclose([draws[0].mean(), draws[0].std()], [3, 2], atol=0.1)
    assert (draws[0] != draws[1]).any() and (draws[0] == draws[2]).all()
