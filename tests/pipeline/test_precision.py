"""precision="float16" and fast_math. CI runs these on the multi-ISA build too."""

import functools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import IN_PROCESS, close, correlate, cosine, example, noise

import acl_py as acl
from acl_py import ops
from acl_py._rules.checks import why_no_f16

pytestmark = pytest.mark.on_a76
needs_f16 = pytest.mark.deselect_if(bool(why_no_f16("NE")), reason="needs F16 kernels")
pretrained = pytest.mark.deselect_if(IN_PROCESS, reason="the Python for that may have no model hub")
X, W = noise(6, 32), noise(24, 32)


def half(function, *inputs):
    return acl.Pipeline(function, *inputs, precision="float16")


@pytest.mark.deselect_if(not why_no_f16("NE"), reason="this build has F16")
def test_a_build_or_cpu_without_float16_says_so():
    with pytest.raises(acl.UnavailableError, match="float16.*(ACL_BUILD=multi-isa|CPU)"):
        half(ops.relu, X)


def test_other_precisions_are_refused():
    with pytest.raises(acl.ValidationError, match="'float32' or 'float16'"):
        acl.Pipeline(ops.relu, X, precision="int4")


@needs_f16
def test_the_edges_are_float32_and_the_products_float16():
    pipe = half(lambda x: ops.softmax(ops.linear(x, W / 8), -1), X)
    powers = np.exp(X.astype(np.float64) @ W.T / 8)
    assert pipe(X).dtype == np.float32
    np.testing.assert_allclose(pipe(X), powers / powers.sum(-1, keepdims=True), atol=2e-3)
    types = {one.layer: one.details for one in pipe.profile(1).layers}
    assert (types["NEFullyConnectedLayer"], types["NESoftmaxLayer"]) == ("float16", "float32")


@needs_f16
def test_sums_and_norms_stay_accurate():
    x, one = np.full((4096, 1), 300.3, np.float32), np.ones((24, 1), np.float32)
    np.testing.assert_allclose(half(lambda x: ops.sum(ops.linear(x, one), 0), x)(x), 4096 * 300.3, rtol=1e-3)
    y = X.astype(np.float64) @ W.T * 100
    found = half(lambda x: ops.layer_norm(ops.linear(x, W * 100), 24), X)(X)
    np.testing.assert_allclose(found, (y - y.mean(1, keepdims=True)) / y.std(1, keepdims=True), atol=1e-2)


@needs_f16
@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("size", [1e4, 1e6], ids=["in a sum", "in the input"])
def test_an_overflow_is_run_again_in_float32(size, threads):
    x, before = noise(600, 32), acl.Scheduler.get().num_threads()
    pipe = half(lambda x: ops.tanh(ops.linear(ops.relu(ops.linear(x, W)), W.T) * 1e-7), x)
    x[-1] *= size
    acl.Scheduler.get().set_num_threads(threads)
    try:
        with pytest.warns(RuntimeWarning, match="overflowed float16"):
            found = pipe(x)
    finally:
        acl.Scheduler.get().set_num_threads(before)
    np.testing.assert_allclose(found, np.tanh((x.astype(np.float64) @ W.T).clip(0) @ W * 1e-7), atol=1e-4)


@needs_f16
def test_states_move_on_once_in_a_call_that_overflows():
    total, cache = ops.State(np.zeros((6, 24), np.float32)), ops.State(np.zeros((12, 32), np.float32))

    def step(x, at):
        cache.value = ops.index_copy(cache.value, 0, at, x)
        total.value = total.value + ops.linear(cache.value[6:], W)

    pipe = half(step, X, np.arange(6))
    with pytest.warns(RuntimeWarning, match="overflowed float16"):
        pipe(X * 1e6, np.arange(6, 12))
        assert "float16" not in pipe.profile(1).table()
    close(total.value / 1e6, X @ W.T)
    np.testing.assert_array_equal(cache.value, np.concatenate([X * 0, X * 1e6]))


def masked(x, mask):
    return ops.softmax(ops.linear(x, W / 8) + mask, -1) @ W


@needs_f16
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("threads", [1, 2])
def test_an_overflow_in_float32_or_in_another_thread_does_not_count(threads):
    x, mask = noise(64, 32), np.finfo(np.float32).min * (np.arange(24) > 20).astype(np.float32)
    pipes, before = [half(masked, x, mask) for _ in range(2)], acl.Scheduler.get().num_threads()
    acl.Scheduler.get().set_num_threads(threads)
    try:
        with ThreadPoolExecutor(2) as pool:
            results = list(pool.map(lambda pipe: [pipe(x, mask) for _ in range(20)], pipes))
    finally:
        acl.Scheduler.get().set_num_threads(before)
    powers = np.exp(x.astype(np.float64) @ W[:21].T / 8)
    close(np.concatenate(results), [powers / powers.sum(-1, keepdims=True) @ W[:21]] * 40, 1e-2)


@needs_f16
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_constants_and_bounds_that_float16_cannot_hold_stay_float32():
    def function(x):
        return (W * 1e5) @ x.swapaxes(0, 1) / 1e5, ops.clip(ops.linear(x, W), -1e6, 1e6).T

    close(half(function, X)(X), [W @ X.T] * 2, 1e-2)


@needs_f16
@pytest.mark.parametrize("fast_math", [False, True])
def test_every_call_sees_an_overflow_that_a_relu_would_hide(fast_math):
    x, kernel = abs(noise(1, 16, 12, 12)) * 100, np.full((16, 16, 3, 3), 90, np.float32)
    kernel[:, :8] *= -0.9

    def function(x):
        return ops.relu6(ops.conv2d(x, kernel, padding=1))

    pipe = acl.Pipeline(function, x, precision="float16", fast_math=fast_math)
    for _ in range(2):
        with pytest.warns(RuntimeWarning, match="overflowed float16"):
            found = pipe(x)
        assert np.mean(found == correlate(x, kernel).clip(0, 6)) > 0.99


@needs_f16
def test_weights_that_would_overflow_as_they_are_packed_stay_float32():
    x, kernel = noise(1, 16, 12, 12) / 1500, noise(16, 16, 3, 3) * 1500

    def function(x, given):
        return ops.conv2d(x, kernel, padding=1), ops.conv2d(x, given, padding=1)

    pipe = acl.Pipeline(function, x, kernel, precision="float16", fast_math=True)
    for _ in range(2):
        close(pipe(x, kernel), [correlate(x, kernel)] * 2, 1e-2)


@pytest.mark.parametrize("size", [3, 5])
def test_fast_math_keeps_its_stated_accuracy(size):
    x, w = noise(1, 32, 20, 20), noise(16, 32, size, size)
    pipe = acl.Pipeline(
        lambda x: ops.linear(ops.conv2d(x, w, padding=size // 2), W[:, :20]), x, fast_math=True
    )
    patches = np.lib.stride_tricks.sliding_window_view(
        np.pad(x[0], [(0, 0), *[(size // 2,) * 2] * 2]), (size, size), (1, 2)
    )
    expected = np.einsum("chwyx,ocyx->ohw", patches.astype(np.float64), w) @ W[:, :20].T
    np.testing.assert_allclose(pipe(x)[0], expected, atol=1e-2 * abs(expected).max())


@needs_f16
@pretrained
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_pretrained_resnet_keeps_its_top_five():
    script = example("resnet18")
    model, x = functools.partial(script["resnet18"], script["load_weights"]()), script["load_image"]()
    rough, exact = half(model, x)(x)[0], acl.Pipeline(model, x)(x)[0]
    assert np.argsort(-rough)[:5].tolist() == np.argsort(-exact)[:5].tolist()
    np.testing.assert_allclose(rough, exact, atol=0.02 * np.ptp(exact))


@needs_f16
@pretrained
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_pretrained_minilm_keeps_its_embeddings():
    import onnxruntime
    from huggingface_hub import hf_hub_download

    path, ids = (
        hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
        np.int64([[101, 1996, 3345, 2003, 2397, 102, 0, 0]]),
    )
    feeds = {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": ids * 0}
    (found,) = acl.Pipeline.from_onnx(path, precision="float16")(**feeds).values()
    exact = onnxruntime.InferenceSession(path).run(None, feeds)[0]
    assert cosine(found, exact) > 0.999
    np.testing.assert_allclose(found, exact, atol=0.02 * np.ptp(exact))
