"""Hypothesis draws a call, and PyTorch or NumPy gives the answer: eagerly, and in a Pipeline."""

import os

import numpy as np
import pytest
from calls import CALLS, NUMPY_CALLS, Draw
from helpers import IN_PROCESS, OLD_ACL, noise
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st

import acl_py as acl
from acl_py import ops

pytestmark = pytest.mark.deselect_if(IN_PROCESS, reason="the Python for that may have no PyTorch")
EXAMPLES = int(os.environ.get("ACL_PY_EXAMPLES", "10"))
BACKEND = os.environ.get("ACL_PY_OPS_BACKEND")  # "cl" takes minutes, as each kernel is compiled


@pytest.fixture(scope="module")
def torch():
    import torch

    torch.set_num_threads(1)
    return torch


def reference(torch, name):
    renamed = {"max": torch.amax, "transpose": torch.permute, "rnn_cell": torch.rnn_tanh_cell}
    renamed["gelu"] = lambda x, approximate: torch.nn.functional.gelu(x, approximate=approximate)
    return renamed.get(name) or getattr(torch.nn.functional, name, None) or getattr(torch, name)


def as_torch(torch, item):
    if isinstance(item, (list, tuple)):
        return type(item)(as_torch(torch, inner) for inner in item)
    return torch.from_numpy(np.array(item)) if isinstance(item, (np.ndarray, np.generic)) else item


def expected_of(torch, name, arguments, options):
    if name in NUMPY_CALLS:
        return getattr(np, name)(*arguments)
    try:
        return reference(torch, name)(*as_torch(torch, arguments), **options)
    except RuntimeError:  # such as a kernel larger than the image
        assume(False)


@pytest.mark.filterwarnings("ignore:Using padding='same'", "ignore:The reduce argument of torch.scatter")
@pytest.mark.parametrize("title", CALLS)
@settings(max_examples=EXAMPLES, phases=[Phase.generate])
@given(data=st.data())
def test_matches_pytorch_or_numpy(torch, title, data):
    name, arguments = title.split()[0], list(CALLS[title](Draw(data)))
    if (name, BACKEND) == ("index_copy", "cl"):
        pytest.skip("index_copy runs on the CPU alone")
    options = arguments.pop() if isinstance(arguments[-1], dict) else {}
    expected = [np.asarray(one) for one in several(expected_of(torch, name, arguments, options))]
    assume(all(one.size for one in expected))
    function, at = getattr(ops, name), int(name == "einsum")
    first = arguments[at]
    x, *others = first if isinstance(first, list) else [np.asarray(first)]
    axes = data.draw(st.permutations(range(x.ndim)))

    def traced(stored):  # the op gets its input with the axes in any order in memory
        x = ops.transpose(stored, np.argsort(axes))
        return function(
            *arguments[:at], [x, *others] if isinstance(first, list) else x, *arguments[at + 1 :], **options
        )

    pipe = acl.Pipeline(traced, np.zeros_like(x.transpose(axes)), backend=BACKEND)
    for results in (function(*arguments, **options), pipe(x.transpose(axes))):
        for result, wanted in zip(several(results), expected, strict=True):
            assert result.shape == wanted.shape and result.dtype.kind == wanted.dtype.kind
            np.testing.assert_allclose(result * 1, wanted * 1, rtol=1e-4, atol=5e-5)


def several(result):
    return result if isinstance(result, (list, tuple)) else [result]


STEPS = (
    lambda f, a, b, w: f.relu(f.conv2d(a, w[:, :, :3, :3], w[0, 0, 0, :5], padding=1)),
    lambda f, a, b, w: f.batch_norm(
        f.conv2d(f.pad(a, (1, 0, 0, 1)), w[:, :, :2, :2]), w[0, 0, 0, :5], w[1, 0, 0, :5] ** 2 + 1
    ),
    lambda f, a, b, w: f.linear(a, w[0, 0]) * 0.5 + w[1, 1, 1],
    lambda f, a, b, w: a @ w[2, 0] * w[3, 0, 0],
    lambda f, a, b, w: a * f.sigmoid(a) - b,
    lambda f, a, b, w: f.relu6(a + b),
    lambda f, a, b, w: a.swapaxes(2, 3),
    lambda f, a, b, w: a.swapaxes(1, 3).reshape(2, 5, 7, 7),
    lambda f, a, b, w: f.layer_norm(a + w[:2, :, :, :], [7]),
    lambda f, a, b, w: f.softmax(a * 0.3, 1) * b,
    lambda f, a, b, w: f.scaled_dot_product_attention(a, b, a, is_causal=True),
    lambda f, a, b, w: f.max_pool2d(a, 3, 1, 1) - f.avg_pool2d(b, 3, 1, 1),
    lambda f, a, b, w: f.pad(a[:, 1:, ::2, 2:], (2, 0, 3, 0, 0, 1)) + b[1:, :1],
    lambda f, a, b, w: f.gelu(a) * abs(b[..., 3, None]) ** 0.5 / 2,
    lambda f, a, b, w: f.group_norm(a + w[2:4], 1) + f.adaptive_avg_pool2d(b, 1),
)


@settings(max_examples=EXAMPLES, phases=[Phase.generate])
@given(
    st.lists(st.tuples(st.sampled_from(STEPS), st.integers(1, 3), st.integers(1, 9)), min_size=3, max_size=10)
)
def test_a_random_pipeline_matches_pytorch(torch, steps):
    def network(functions, w, x):
        values = [x]
        for step, first, second in steps:
            values.append(step(functions, values[-first % len(values)], values[-second % len(values)], w))
        return values[-1], values[len(values) // 2]

    x, w = noise(2, 5, 7, 7), noise(5, 5, 7, 7) / 6
    pipe = acl.Pipeline(lambda x: network(ops, w, x), x, backend=BACKEND)
    exact = network(torch.nn.functional, torch.tensor(w).double(), torch.tensor(-x).double())
    for result, expected in zip(pipe(-x), exact, strict=True):
        np.testing.assert_allclose(result, expected, rtol=0, atol=1e-4 * max(1, float(expected.abs().max())))


@pytest.mark.deselect_if(OLD_ACL, reason="20.08 rounds exact ties another way")
def test_quantize_rounds_as_pytorch_does(torch):
    x = np.arange(-41, 42, dtype=np.float32).reshape(1, -1) * np.float32([[0.25], [0.3], [9]])
    expected = torch.fake_quantize_per_tensor_affine(torch.from_numpy(x), 0.5, 3, -128, 127)
    np.testing.assert_array_equal(ops.dequantize(ops.quantize(x, 0.5, 3)), expected)


def hard_quotients():
    """Dividends at and beside whole multiples of their divisors, at all scales; and every pair of edges."""
    random = np.random.default_rng(0)
    b = np.float32(random.uniform(-2, 2, 3000) * 2.0 ** random.integers(-100, 100, 3000))
    a = b * np.float32(np.round(random.uniform(-1, 1, 3000) * 2.0 ** random.integers(0, 22, 3000)))
    a = np.concatenate([a, np.nextafter(a, 0), np.nextafter(a, 2 * a), a + b / 2, random.permutation(a)])
    edges = np.float32([0, 1, 0.1, 3, 1e-30, 1e30, 3e38, np.inf, np.nan])
    first, second = np.meshgrid(*[np.concatenate([edges, -edges])] * 2)
    return np.append(a, first), np.append(np.tile(b, 5), second)


@pytest.mark.parametrize("mode", ["floor", "trunc"])
def test_a_rounded_quotient_is_pytorch_s(torch, mode):
    a, b = hard_quotients()
    expected = torch.div(torch.from_numpy(a), torch.from_numpy(b), rounding_mode=mode).numpy()
    is_exact = ~(abs(expected) > 2**21)  # beyond, PyTorch's own steps round
    traced = acl.Pipeline(lambda a: ops.divide(a, b, rounding_mode=mode), a)
    for result in (ops.divide(a, b, rounding_mode=mode), traced(a)):
        np.testing.assert_array_equal(result[is_exact], expected[is_exact])
        np.testing.assert_allclose(result, expected, rtol=1e-6)
    assert ops.divide(1, 0.1, rounding_mode=mode) == {"floor": 9, "trunc": 10}[mode]


@pytest.mark.parametrize("mode", ["floor", "trunc"])
def test_a_rounded_quotient_of_large_integers_is_pytorch_s(torch, mode):
    random = np.random.default_rng(0)
    b = random.choice([-1, 1], 2000) * (2 ** random.uniform(0, 23, 2000)).astype(np.int64)
    a = random.integers(-(2**23), 2**23, 2000) // b * b + random.integers(-1, 2, 2000)
    expected = torch.div(torch.from_numpy(a), torch.from_numpy(b), rounding_mode=mode)
    np.testing.assert_array_equal(ops.divide(a, b, rounding_mode=mode), expected)


def resizings(axes):
    """Sizes and factors. An axis may keep its size, or double it, though its factor is not 1 or 2."""
    random, factors = (
        np.random.default_rng(axes),
        [0.1, 0.3, 1 / 3, 0.7, 1, 1.01, 1.1, 1.5, 2, 2.02, 2.1, 2.9],
    )
    yield from (([8] * axes, factor) for factor in (1.1, 2.1))
    for factor in (0.1, 0.7, 1.001, 2.001):
        yield [*[10] * (axes - 1), 640], factor
    for _ in range(EXAMPLES):
        yield random.integers(10, 150 // axes**2 + 10, axes).tolist(), random.choice(factors, axes).tolist()


@pytest.mark.parametrize("axes", [1, 2, 3])
@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "linear", "corners"])
def test_interpolate_takes_any_factor_as_pytorch_does(torch, mode, axes):
    corners = mode == "corners" or None
    if not mode.startswith("nearest"):
        mode = ("linear", "bilinear", "trilinear")[axes - 1]
    for at, (sizes, factor) in enumerate(resizings(axes)):
        x, options = noise(1, 1, *sizes), (None, factor, mode, corners, at % 5 == 4)
        # The choice of a pixel is held to float32's, and a blend of pixels to the exact one.
        exact = torch.from_numpy(x if "nearest" in mode else np.float64(x))
        expected = torch.nn.functional.interpolate(exact, *options)
        np.testing.assert_allclose(
            ops.interpolate(x, *options), expected, atol=2e-4, err_msg=f"{sizes} {factor}"
        )
