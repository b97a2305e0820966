"""Post-training quantization, and where its ranges land at other shapes."""

import json
import weakref

import numpy as np
import pytest
from helpers import IN_PROCESS, close, noise, onnx_model

import acl_py as acl
from acl_py import ops
from acl_py._pipeline.pipeline import variants_of
from acl_py.testing import assert_all_close

X, IMAGE = noise(2, 5, 16), noise(1, 8, 9, 9)
W, B, KERNEL = noise(16, 16) / 4, noise(16), noise(8, 8, 3, 3) / 8


def net(x):
    y = ops.relu(ops.batch_norm(ops.conv2d(x, KERNEL, padding=1), B[:8], B[8:] ** 2 + 1))
    z = ops.silu(ops.conv2d(y, KERNEL[:, :1], B[:8], padding=1, groups=8))
    y = ops.concatenate([ops.max_pool2d(ops.relu(y + z), 3, 1, 1), z], 1)
    return ops.softmax(ops.linear(ops.mean(y, (2, 3)), W, B), -1)


def test_quantize_runs_in_int8_all_that_can():
    pipe, samples = acl.Pipeline(net, IMAGE), [noise(1, 8, 9, 9, seed=seed) for seed in range(8)]
    small = pipe.quantize([samples[0], (samples[1],), {"x": samples[2]}, *samples[3:]])
    np.testing.assert_allclose(small(samples[0]), net(samples[0]), atol=0.02)
    types = {one.layer[2:]: one.details.split(",")[0] for one in small.profile(1).layers if not one.faults}
    assert types["SoftmaxLayer"] == "float32" and types["PoolingLayer"] == "int8"
    graph = small._variants.lowerable(small._latest.graph._replace(names={}))
    assert [value.op for value in graph.values()].count("dequantize") == 1  # for softmax
    rough, exact = small.intermediates(samples[0]), pipe.intermediates(samples[0])
    assert_all_close(rough, exact, tolerance=0.05)
    with pytest.raises(AssertionError, match="first value that differs is 'relu at"):
        assert_all_close(rough, exact)


def test_a_dynamic_pipeline_stays_dynamic_in_int8():
    small = acl.Pipeline(lambda x: ops.relu(ops.linear(x, W, B)), X, dynamic=True).quantize(
        [X, X[0]], progress=False
    )
    np.testing.assert_allclose(small(X[1, :2]), (X[1, :2] @ W.T + B).clip(0), atol=0.06)
    assert "int8" in str(small)


@pytest.mark.parametrize(
    ("samples", "message"), [([], "at least one"), ([X[0]], "built for"), ([X * np.nan], "sample 0.*NaN")]
)
def test_quantize_says_what_is_wrong_with_the_samples(samples, message):
    with pytest.raises(acl.ValidationError, match=message):
        acl.Pipeline(lambda x: ops.linear(x, W), X).quantize(samples, progress=False)


def products(pipe):
    """The type of each, at the latest shapes."""
    rows = [row for row in str(pipe).splitlines() if "FullyConnected" in row or "ConvolutionLayer" in row]
    return ["int8" if "int8" in row else "float32" for row in rows]


def error(small, x, expected):
    return abs(small(x) - expected).max() / abs(expected).max()


def in_int8(function, *shapes):
    samples = [noise(*shape, seed=seed) for shape in shapes for seed in range(1, 9)]
    return acl.Pipeline(function, samples[0], dynamic=True).quantize(samples, progress=False)


def test_samples_are_read_one_at_a_time_and_may_share_a_buffer():
    scales, buffer, made = (5, 1, 0.1), np.empty_like(X), []

    def frames():
        for scale in scales:
            yield np.multiply(X, scale, out=buffer)

    def fresh():
        for scale in scales * 2:
            assert not any(earlier() is not None for earlier in made[:-1])
            made.append(weakref.ref(sample := X * scale))
            yield sample

    pipe = acl.Pipeline(lambda x: ops.linear(x, W), X)
    for samples in (frames(), fresh()):
        assert error(pipe.quantize(samples), X * 5, X * 5 @ W.T) < 0.02


def test_states_move_on_from_sample_to_sample_and_the_user_s_do_not():
    total = ops.State(np.zeros_like(X))

    def step(x):
        total.value = total.value + x
        return ops.linear(total.value, W)

    small = acl.Pipeline(step, X).quantize([X] * 4, progress=False)
    assert not total.value.any()
    small(X), small(X), small(X)
    assert error(small, X, 4 * X @ W.T) < 0.02 and products(small) == ["int8"]


@pytest.mark.deselect_if(IN_PROCESS, reason="the Python for that may have no onnxruntime")
def test_stacked_bidirectional_lstms_are_as_accurate_at_other_lengths():
    import onnxruntime

    model = onnx_model(
        """(float[T, 8, 16] x) => (float[T, 2, 8, 8] y) {
            first = LSTM <hidden_size = 8, direction = "bidirectional"> (x, w, r)
            turned = Transpose <perm = [0, 2, 1, 3]> (first)
            joined = Reshape (turned, shape)
            y = LSTM <hidden_size = 8, direction = "bidirectional"> (joined, w, r)
        }""",
        w=noise(2, 32, 16) / 6,
        r=noise(2, 32, 8) / 4,
        shape=np.int64([0, 8, 16]),
    )
    session = onnxruntime.InferenceSession(model.SerializeToString())
    small = acl.Pipeline.from_onnx(model).quantize(
        (noise(6, 8, 16, seed=at + 1) for at in range(24)), progress=False
    )
    for length in (6, 5, 2, 9):
        x = noise(length, 8, 16)
        assert abs(small(x)["y"] - session.run(None, {"x": x})[0]).max() < 0.06, length
        assert set(products(small)) == ({"int8"} if length <= 6 else {"int8", "float32"}), length


def test_rounds_of_a_loop_that_no_sample_had_stay_float():
    def function(x):
        total = x[0] @ W
        for row in x[1:]:
            total = total + abs(row) @ abs(W)
        return total @ W

    small = in_int8(function, (3, 4, 16), (4, 4, 16))
    for length, last in ((4, "int8"), (3, "int8"), (20, "float32")):
        x = noise(length, 4, 16, seed=1)
        assert error(small, x, function(x)) < 0.05 and products(small)[-1] == last


def test_a_length_that_few_samples_had_gets_the_ranges_of_the_others_too():
    def function(x):
        h = ops.tanh(x[0] @ W)
        for row in x[1:]:
            h = ops.tanh(row @ W + h @ W.T)
        return h @ (W * 2)

    samples = [*(noise(3, 4, 16, seed=seed) for seed in range(8)), noise(4, 4, 16) / 100]
    small, x = (
        acl.Pipeline(function, samples[0], dynamic=True).quantize(samples, progress=False),
        noise(4, 4, 16),
    )
    assert error(small, x, function(x)) < 0.2 and set(products(small)) == {"int8"}


WIDE = np.float32([1] * 16 + [50] * 16)
BRANCHES = {
    "a factor": lambda x, long: ops.relu(x[:, :16] * (50 if long else 1.5)) @ W,
    "one more op": lambda x, long: (ops.exp(x[:, :16] * 2) if long else x[:, :16]) @ W,
    "one more layer": lambda x, long: (x[:, :16] @ (W * 9) if long else x[:, :16]) @ W,
    "other weights": lambda x, long: x[:, :16] @ (W * 50 if long else W),
    "other factors": lambda x, long: (x[:, :16] * (B * 50 if long else B)) @ W,
    "another slice": lambda x, long: (x * WIDE)[:, 16 * long :][:, :16] @ W,
}


@pytest.mark.parametrize("name", BRANCHES)
def test_a_branch_that_no_sample_took_stays_float(name):
    def function(x):
        return BRANCHES[name](x, len(x) > 6) @ W.T

    small, x = in_int8(function, (5, 32)), noise(5, 32, seed=1)[:3]
    assert error(small, x, function(x)) < 0.05 and set(products(small)) == {"int8"}
    close(small(noise(7, 32)), function(noise(7, 32)), 1e-3)


@pytest.mark.parametrize("name", BRANCHES)
def test_each_branch_that_a_sample_took_has_its_own_ranges(name):
    def function(x):
        return BRANCHES[name](x, len(x) > 6) @ W.T

    small = in_int8(function, (5, 32), (7, 32))
    for x in (noise(5, 32, seed=1), noise(7, 32, seed=1)):
        assert error(small, x, function(x)) < 0.05 and set(products(small)) == {"int8"}


def test_sizes_masks_and_tables_may_follow_from_the_shapes():
    def function(x):
        y = ops.adaptive_avg_pool2d(ops.relu(ops.conv2d(x, KERNEL, padding=1)), (None, 1))[..., 0].swapaxes(
            1, 2
        )
        y = (y + noise(40, 8)[: y.shape[1]]) @ W[:8]
        return ops.scaled_dot_product_attention(y, y, y, is_causal=True) @ W

    small, x = in_int8(function, (8, 8, 9, 6)), noise(3, 8, 12, 7)
    assert error(small, x, function(x)) < 0.1 and products(small) == ["int8"] * 3


def test_a_calibration_is_plain_data_for_a_fresh_trace_in_another_process(python, tmp_path):
    def function(x):
        return ops.tanh(x @ W) @ W

    calibration = variants_of(in_int8(function, (5, 16))).source.calibration
    (tmp_path / "ranges.json").write_text(json.dumps(calibration))
    np.save(tmp_path / "w.npy", np.nextafter(W, np.float32(9)))  # as if another CPU had computed them
    result = python(
        code=f"""
        import json, numpy as np, acl_py as acl
        from acl_py._pipeline import pipeline, source, variants
        w, x = np.load({str(tmp_path / "w.npy")!r}), np.ones((2, 16), "f")
        exact = pipeline.variants_of(acl.Pipeline(lambda x: acl.ops.tanh(x @ w) @ w, x))
        calibration = source.Calibration(*json.load(open({str(tmp_path / "ranges.json")!r})))
        small = variants.Variants("small", source.Calibrated(exact.source, calibration), exact.settings)
        print(pipeline.pipeline_of(small, list(exact.seen.values())[0]))
        """
    )
    assert products(result.stdout) == ["int8"] * 2
