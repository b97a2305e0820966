"""The channels between two convolutions get a factor each, so that narrow ones keep their steps."""

import numpy as np
import pytest
from helpers import needs_package, noise, onnx_model, reloaded
from numpy.lib.stride_tricks import sliding_window_view

import acl_py as acl
from acl_py import ops
from acl_py.testing import assert_all_close

CURVES = {
    "relu": lambda x: np.maximum(x, 0),
    "hardswish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "silu": lambda x: x * (1 + np.tanh(x / 2)) / 2,
}
SAMPLES, X = [noise(1, 4, 8, 8, seed=seed) for seed in range(10, 16)], noise(1, 4, 8, 8, seed=30)
WIDE = np.float32([60] + [1] * 15)[:, None, None]  # with one scale, the others would get four steps
EXPAND, BIAS = noise(16, 4, 1, 1) / 2 * WIDE[..., None], noise(16) / 2
SQUEEZE, PROJECT = noise(16, 16, 1, 1) / 4, noise(8, 16, 1, 1) / 4


def middle(groups):
    """Its weights make the wide channel as narrow as the others."""
    return noise(16, 16 // groups, 3, 3) / 4 / WIDE.reshape(groups, -1, 1, 1).repeat(16 // groups, 0)


def block(x, curve, groups):
    x = getattr(ops, curve)(ops.conv2d(x, EXPAND, BIAS))
    x = getattr(ops, curve)(ops.conv2d(x, middle(groups), BIAS, groups=groups))
    gate = ops.sigmoid(ops.conv2d(ops.mean(x, (2, 3), keepdims=True), SQUEEZE))
    return ops.conv2d(x * gate, PROJECT)


def convolved(x, weight, bias=0, groups=1):
    windows = sliding_window_view(x, weight.shape[2:], (2, 3))
    pairs = zip(np.split(windows, groups, 1), np.split(weight, groups), strict=True)
    return np.hstack([np.einsum("nihwyx,oiyx->nohw", *pair) for pair in pairs]) + np.reshape(bias, (-1, 1, 1))


def expected(x, curve, groups):
    x = CURVES[curve](convolved(CURVES[curve](convolved(x, EXPAND, BIAS)), middle(groups), BIAS, groups))
    return convolved(x / (1 + np.exp(-convolved(x.mean((2, 3), keepdims=True), SQUEEZE))), PROJECT)


def quantized(curve, groups, **options):
    pipe = acl.Pipeline(lambda x: block(x, curve, groups), X, dynamic=True)
    return pipe, pipe.quantize(SAMPLES, tolerance=None, progress=False, **options)


def distance(got, wanted):
    return np.linalg.norm(got - wanted) / np.linalg.norm(wanted)


@pytest.mark.parametrize("groups", [1, 2, 16])
@pytest.mark.parametrize("curve", CURVES)
def test_narrow_channels_keep_their_steps_also_at_another_shape_and_in_a_file(curve, groups):
    _, small = quantized(curve, groups)
    inputs = [X, noise(2, 4, 7, 9)]
    results = [small(x) for x in inputs]
    loaded = reloaded(small)
    for x, got in zip(inputs, results, strict=True):
        assert distance(got, expected(x, curve, groups)) < 0.1
        np.testing.assert_array_equal(loaded(x), got)
    # Remedies aside, the gate's sigmoid and the result are made floats, and no image between the layers is.
    assert [one.layer for one in small.profile(1).layers if not one.faults].count(
        "NEDequantizationLayer"
    ) == 2


@pytest.mark.parametrize("line", range(4))
@pytest.mark.parametrize("curve", CURVES)
def test_a_layer_that_stays_float_gets_real_values_and_gives_them(curve, line):
    place = f"*:{block.__code__.co_firstlineno + 1 + line}"
    _, small = quantized(curve, 16, keep_float=place)
    assert "Kept in float" in small.table() and distance(small(X), expected(X, curve, 16)) < 0.1


def test_intermediates_are_the_real_values():
    pipe, small = quantized("silu", 16)
    assert_all_close(small.intermediates(SAMPLES[0]), pipe.intermediates(SAMPLES[0]), tolerance=0.15)


@pytest.mark.parametrize("also", [lambda x: x, lambda x: x + x, lambda x: x * x, lambda x: x[:, 1:]])
def test_a_value_that_something_else_reads_has_no_factors(also):
    expand = noise(16, 4, 1, 1) * np.linspace(0.2, 1, 16, dtype=np.float32).reshape(-1, 1, 1, 1)

    def function(x):
        x = ops.silu(ops.conv2d(x, expand))
        return ops.conv2d(x, PROJECT), also(x)

    results = acl.Pipeline(function, X).quantize([X], tolerance=None, progress=False)(X)
    between = CURVES["silu"](convolved(X, expand))
    for got, wanted in zip(results, (convolved(between, PROJECT), also(between)), strict=True):
        assert 1e-4 < distance(got, wanted) < 0.05


@needs_package("onnx")
def test_a_model_s_file_keeps_the_factors_for_shapes_that_it_has_not_seen():
    model = onnx_model(
        """(float[1, 4, H, W] x) => (float[1, 16, h, w] y) {
            wide = Conv (x, expand, bias)
            curved = HardSwish (wide)
            y = Conv <group = 16> (curved, filters)
        }""",
        expand=EXPAND,
        bias=BIAS,
        filters=middle(16),
    )
    small, x = acl.Pipeline.from_onnx(model).quantize(SAMPLES, tolerance=None), noise(1, 4, 9, 5)
    got, between = reloaded(small)(x)["y"], CURVES["hardswish"](convolved(x, EXPAND, BIAS))
    assert distance(got, convolved(between, middle(16), groups=16)) < 0.1
    np.testing.assert_array_equal(got, small(x)["y"])


def test_silu_of_a_moved_result():
    expand = noise(16, 4, 1, 1)
    pipe = acl.Pipeline(lambda x: ops.silu(ops.conv2d(x, expand).transpose(0, 2, 3, 1)), X)
    got = pipe.quantize([X], tolerance=None, progress=False)(X)
    assert distance(got, CURVES["silu"](convolved(X, expand)).transpose(0, 2, 3, 1)) < 0.05
