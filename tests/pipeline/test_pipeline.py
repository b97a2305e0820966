import collections
import functools
import json
import re
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import RELU
from hypothesis import given, settings
from hypothesis import strategies as st
from references import ONES, conv, normal, softmax

import acl_py as acl
from acl_py import ops
from acl_py._pipeline import tuning
from acl_py._transport import launch
from acl_py.testing import assert_all_close

X, ROWS = normal(2, 16, 6, 5), normal(3, 16)
W, DEPTHWISE, B, M = normal(16, 16, 3, 3) / 12, normal(16, 1, 3, 3) / 3, normal(16), normal(16, 16) / 4
NORM = normal(16), np.abs(normal(16)) + 0.5, normal(16), normal(16)


def close(result, expected):
    assert np.shape(result) == np.shape(expected)
    np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-4)


def norm(x):
    mean, variance, gamma, beta = (part[:, None, None] for part in NORM)
    return (x - mean) / np.sqrt(variance + 1e-5) * gamma + beta


def layers(pipe):
    return [line.split()[0][2:] for line in pipe.table().splitlines()[2:] if ":" not in line.split()[0]]


def runner_of(pipe):
    return pipe._latest.executable.runner


def net(x):
    y = ops.relu(ops.batch_norm(ops.conv2d(x, W, B, padding=1), *NORM))
    z = ops.relu6(ops.batch_norm(ops.conv2d(y, DEPTHWISE, padding=1, groups=16), *NORM))
    return ops.softmax(ops.relu(ops.linear(ops.mean(y + z, (2, 3)), M, B)), -1)


def net_in_numpy(x):
    y = norm(conv(x, W, B, padding=ONES)).clip(0)
    z = norm(conv(y, DEPTHWISE, padding=ONES, groups=16)).clip(0, 6)
    return softmax(((y + z).mean((2, 3)) @ M.T + B).clip(0), -1)


def test_folds_fuses_and_transposes_only_at_the_edge():
    pipe = acl.Pipeline(net, np.zeros_like(X))
    close(pipe(X), net_in_numpy(X))
    names = layers(pipe)
    assert names[:2] == ["Transpose", "ConvolutionLayer"]
    assert not {"Permute", "Transpose", "BatchNormalizationLayer"} & set(names[1:])
    if acl.build_info().version != "20.08":  # where a rule may take a fused activation apart again
        assert "ActivationLayer" not in names


def test_a_value_that_is_read_twice_or_returned_is_not_fused_away():
    def branches(x):
        y, z = ops.conv2d(x, W), ops.conv2d(x, W, B)
        return y, ops.relu(y), ops.batch_norm(z, *NORM) + z

    y, z = conv(X, W), conv(X, W, B)
    close(acl.Pipeline(branches, X)(X), (y, y.clip(0), norm(z) + z))


def test_a_batch_norm_along_another_axis_or_after_an_activation_is_not_folded():
    x = normal(1, 16, 18, 18)

    def unfoldable(x):
        across = ops.batch_norm(ops.conv2d(x, W), *NORM, layout="NHWC")
        return across, ops.batch_norm(ops.relu(ops.conv2d(x, W)), *NORM)

    y = conv(x, W)
    close(acl.Pipeline(unfoldable, x)(x), (norm(y.swapaxes(1, 3)).swapaxes(1, 3), norm(y.clip(0))))


def test_several_inputs_and_nested_outputs():
    Pair = collections.namedtuple("Pair", "first second")

    def function(a, b):
        ops.sigmoid(a)
        return {"sum": a + b, "others": [Pair(a, b.T), B]}

    pipe = acl.Pipeline(function, ROWS, M[:3])
    result = pipe(ROWS * 2, M[1:4])
    close(result["sum"], ROWS * 2 + M[1:4])
    close(result["others"][0].first, ROWS * 2)
    close(result["others"][0].second, M[1:4].T)
    close(result["others"][1], B)
    assert "ActivationLayer" not in layers(pipe)


def test_operators():
    def function(x):
        return (
            (2 - x) * B / 4 + 1 / (3 + x * x) - (-x @ M) + (M @ x.T).transpose(1, 0).reshape(-1, 16) + B * x
        )

    close(acl.Pipeline(function, ROWS)(ROWS), function(ROWS))


@pytest.mark.parametrize("x", [ROWS, np.float32(3)])
def test_a_function_with_no_layers(x):
    pipe = acl.Pipeline(lambda x: x, x)
    close(pipe(np.asarray(x + x)), x + x)
    assert pipe.profile().layers == []


@settings(max_examples=20)
@given(
    st.lists(st.tuples(st.integers(0, 5), st.integers(0, 99), st.integers(0, 99)), min_size=1, max_size=14)
)
def test_any_graph_keeps_its_values_apart(steps):
    def graph(lib, relu, x):
        values = [x]
        for kind, first, second in steps:
            a, b = values[first % len(values)], values[second % len(values)]
            kinds = (
                lambda a, b: relu(a),
                lambda a, b: a - b,
                lambda a, b: a.T,
                lambda a, b: a @ M / 2,
                lambda a, b: lib.mean(lib.concatenate([a, b, a]).reshape(3, 16, 16), 0),
                lambda a, b: lib.maximum(a, lib.mean(b, 1, keepdims=True)),
            )
            values.append(kinds[kind](a, b))
        return values[-1], values[len(values) // 2] + values[-1]

    pipe = acl.Pipeline(lambda x: graph(ops, ops.relu, x), M)
    for x in (M, M[::-1]):
        close(pipe(x), graph(np, lambda x: x.clip(0), x))


def test_weights_are_copied_when_they_are_used_and_results_are_the_callers():
    weight = M.copy()

    def twice(x):
        x = ops.linear(x, weight)
        weight[...] *= 2
        return ops.linear(x, weight)

    pipe = acl.Pipeline(twice, ROWS)
    weight[...] = 0
    first = pipe(ROWS)
    pipe(ROWS + 1)[...] = 0
    close(first, ROWS @ M.T @ M.T * 2)


def test_keeps_one_copy_of_shared_weights_and_not_the_callers():
    weight = M * 3
    pipe = acl.Pipeline(lambda x, w=weight: ops.linear(ops.linear(x, w), w), ROWS)
    pipe(ROWS)
    (shared,) = {tile for tiles in runner_of(pipe).program().tiles.values() for tile in tiles}
    (kept,) = {weakref.ref(operand.storage.root) for operand in shared.baked}
    (held,) = {value.attributes["held"] for value in pipe._latest.graph.values() if value.op == "constant"}
    assert np.shares_memory(held.array(), kept().memory.array)
    original = weakref.ref(weight)
    del weight, held, shared
    assert original() is None and kept() is not None
    del pipe
    assert kept() is None


def test_weights_may_be_inputs_or_be_computed():
    pipe = acl.Pipeline(lambda x, w: (ops.conv2d(x, w), ops.conv2d(x, (w * 2).reshape(W.shape))), X, W)
    for w in (W, W, W[::-1], W + 1):
        close(pipe(X, w), (conv(X, w), conv(X, w * 2)))
    single = acl.Pipeline(lambda w: ops.conv2d(X, w), W)
    for w in (W, W + 1, W):
        close(single(w), conv(X, w))


def test_a_call_is_one_crossing():
    pipe = acl.Pipeline(net, X)
    pipe(X)
    go, program, crossings = runner_of(pipe).go, runner_of(pipe)._program, []
    runner_of(pipe).go = lambda: (crossings.append(1), go())[1]
    runner_of(pipe).perform = None  # the way to anything but the hot path
    close(pipe(X * 2), net_in_numpy(X * 2))
    assert crossings == [1] and runner_of(pipe)._program is program


def test_threads_share_a_pipeline():
    pipe = acl.Pipeline(lambda x: ops.linear(x, M), ROWS)
    with ThreadPoolExecutor(3) as pool:
        for factor, result in enumerate(pool.map(lambda factor: pipe(ROWS * factor), range(60))):
            close(result, ROWS @ M.T * factor)


def test_follows_the_number_of_threads():
    pipe, scheduler = acl.Pipeline(net, X), acl.Scheduler.get()
    before = scheduler.num_threads()
    try:
        for count in (1, 3):
            scheduler.set_num_threads(count)
            close(pipe(X), net_in_numpy(X))
    finally:
        scheduler.set_num_threads(before)


@pytest.mark.parametrize(
    ("inputs", "error", "message"),
    [
        ((ROWS[:1],), acl.ValidationError, r"is float32 \(1, 16\), but it was built for float32 \(3, 16\)"),
        ((np.int32(ROWS),), acl.ValidationError, "is int32"),
        ((np.float64(ROWS),), acl.ValidationError, "float64; use .*float32"),
        ((ROWS, ROWS), TypeError, "takes 1 input"),
        ((), TypeError, "takes 1 input"),
    ],
)
def test_refuses_other_inputs(inputs, error, message):
    with pytest.raises(error, match=message):
        acl.Pipeline(ops.relu, ROWS)(*inputs)


def test_refuses_another_quantization():
    pipe = acl.Pipeline(ops.dequantize, ops.quantize(ROWS, 0.1))
    with pytest.raises(acl.ValidationError, match=r"scale 0\.2 .* built for .* scale 0\.1"):
        pipe(ops.quantize(ROWS, 0.2))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x if ops.sum(x) else -x,
        lambda x: x if x == 0 else -x,
        lambda x: x if x > 0 else -x,
        np.sort,
        float,
    ],
)
def test_refuses_control_flow_on_a_traced_value(function):
    with pytest.raises(TypeError, match="has no values yet"):
        acl.Pipeline(function, ROWS)


def test_refuses_a_value_of_another_trace():
    leaked = []
    acl.Pipeline(lambda x: leaked.append(x) or x, ROWS)
    for function in (lambda x: x + leaked[0], lambda x: leaked[0]):
        with pytest.raises(acl.StateError, match="another Pipeline"):
            acl.Pipeline(function, ROWS)


def test_a_layer_that_fails_is_named_with_the_users_line():
    line = sys._getframe().f_lineno
    with pytest.raises(acl.ValidationError, match=rf"reorg at test_pipeline\.py:{line + 2}\b"):
        acl.Pipeline(lambda x: ops.reorg(ops.relu(x), 4), X)
    pipe = acl.Pipeline(lambda indices: ops.apply(acl.NEGather, B, indices), np.int32([1, 2]))
    close(pipe(np.int32([3, 0])), B[[3, 0]])
    with pytest.raises(acl.ValidationError, match=rf"apply at test_pipeline\.py:{line + 3}\b"):
        pipe(np.int32([3, 99]))


def test_profile(tmp_path):
    def function(x):
        return net(x)

    function.__name__ = "<b>net"
    pipe = acl.Pipeline(function, X)
    profile = pipe.profile()
    convolution = profile.layers[1]
    assert [one.layer[2:] for one in profile.layers] == layers(pipe)
    assert convolution.method in ("Winograd", "GEMM", "indirect GEMM", "direct")
    assert convolution.inputs[:2] == ((2, 6, 5, 16), (16, 3, 3, 16)) and convolution.outputs == (
        (2, 6, 5, 16),
    )
    assert "conv2d+batch_norm+relu at test_pipeline.py" in convolution.op
    assert sum(one.share for one in profile.layers) == pytest.approx(1)
    assert "#" * 20 in str(profile) and ("emulated" in str(profile)) == launch.is_emulated()
    assert "&lt;b&gt;net" in profile._repr_html_() and "<b>" not in profile._repr_html_()
    profile.save_trace(tmp_path / "a trace.json")
    events = json.loads((tmp_path / "a trace.json").read_text())["traceEvents"][1:]
    assert [event["name"] for event in events] == [one.layer for one in profile.layers]
    assert events[-1]["ts"] + events[-1]["dur"] == pytest.approx(profile.seconds * 1e6)


def rig(monkeypatch, favourite, error=0):
    """Runs every method as tune does, but reports `favourite` as the fastest, with `error` in its values."""
    time = tuning._time

    def rigged(executable, runs, limit):
        values = time(executable, runs, limit)[1]
        return (
            (1, values + error)
            if executable.layers[-1].request.native.name[2:] == favourite
            else (10, values)
        )

    monkeypatch.setattr(tuning, "_time", rigged)


@pytest.mark.parametrize(
    ("family", "method"), [("GEMMConvolutionLayer", "GEMM"), ("DirectConvolutionLayer", "direct")]
)
def test_tune_keeps_the_fastest_method(monkeypatch, capsys, family, method):
    rig(monkeypatch, family)
    pipe = acl.Pipeline(net, X)
    pipe(X)
    assert pipe.tune(runs=1) is pipe
    close(pipe(X), net_in_numpy(X))
    assert (f"NE{family}", f"{method}, tuned") in [one[:2] for one in pipe.profile(runs=1).layers]
    assert re.fullmatch(rf"tune 1/1: .* -> {method}\n", capsys.readouterr().err)


def test_tune_passes_over_a_method_with_other_values(monkeypatch):
    pipe = acl.Pipeline(net, X)
    rig(monkeypatch, "DirectConvolutionLayer")
    assert "DirectConvolutionLayer" in layers(pipe.tune(progress=False))
    monkeypatch.undo()
    rig(monkeypatch, "DirectConvolutionLayer", error=0.01)
    assert "DirectConvolutionLayer" not in layers(pipe.tune(progress=False))


def test_tune_with_quantized_dilated_and_traced_weights():
    weight = ops.quantize(W, np.abs(W).max((1, 2, 3)) / 127)

    def function(x, w):
        steps = ops.conv2d(ops.quantize(x, 0.05), weight, scale=0.05)
        return ops.dequantize(steps), ops.conv2d(x, w), ops.conv2d(x, W, dilation=2)

    rough, traced, dilated = acl.Pipeline(function, X, W).tune(runs=1, progress=False)(X, W * 2)
    np.testing.assert_allclose(rough, conv(X, W), atol=0.12)
    close(traced, conv(X, W * 2))
    close(dilated, conv(X, W, dilation=(2, 2)))


def test_inputs_go_by_position_or_by_name():
    pipe = acl.Pipeline(lambda x, mask: x - mask, ROWS, B)
    assert pipe.input_names == ["x", "mask"]
    close(pipe(mask=B * 2, x=ROWS), ROWS - B * 2)
    close(pipe(ROWS, mask=B), ROWS - B)
    with pytest.raises(TypeError, match="no input 'y'.*x, mask"):
        pipe(ROWS, y=B)


@pytest.mark.parametrize(
    "index",
    [
        0,
        -1,
        np.int64(1),
        (..., 2),
        (None, 1, ..., None),
        (slice(None), slice(2, None, 3)),
        (1, slice(None, None, -2), -2),
        (..., [4, -5]),
    ],
)
def test_indexing_is_numpy_s(index):
    def function(x):
        return x[index], ops.conv2d(x, W, padding=1)[index]  # the second is stored with its channels last

    for result, expected in zip(acl.Pipeline(function, X)(X), (X, conv(X, W, padding=ONES)), strict=True):
        close(result, expected[index])


def test_the_listing_shows_strides_padding_scales_and_every_input():
    def function(x):
        return ops.conv2d(
            ops.quantize(x, 0.05), ops.quantize(W, 0.01), B, (2, 1), (1, 0), scale=0.25, zero_point=-3
        )

    row = next(line for line in str(acl.Pipeline(function, X)).splitlines() if "Convolution" in line)
    assert "16x3x3x16 16 " in row and "int8, scale 0.25 zero_point -3, stride 2x1, padding 1+1,0+0" in row


def test_the_listing_names_the_faults_in_play():
    pipe = acl.Pipeline(lambda x: ops.apply(acl.NEGEMM, x, M, ROWS, 1.0, 1.0), ROWS)
    assert "gemm-matrix-c" in str(pipe) and "gemm-matrix-c" in pipe.profile().layers[0].faults


def test_apply_leaves_an_image_with_its_channels_last():
    pool = acl.PoolingLayerInfo(acl.PoolingType.MAX, 2, acl.DataLayout.NCHW)

    def function(x):
        y = ops.apply(acl.NEPoolingLayer, ops.conv2d(x, W, padding=1), pool)
        y = ops.apply(acl.NEActivationLayer, ops.apply(acl.NEDepthToSpaceLayer, y, 2), RELU)
        return ops.conv2d(y, W[:, :4])

    pipe = acl.Pipeline(function, X)
    close(pipe(X), function(X))
    assert not {"Permute", "Transpose"} & set(layers(pipe)[1:-1])


def test_intermediates_lead_to_the_user_s_lines_and_show_what_was_fused_away():
    line = sys._getframe().f_lineno

    def function(x, error=0):
        y = ops.conv2d(x, W, B)
        for _ in range(2):
            y = ops.relu(y - 0.5 - error)
        return ops.relu(ops.conv2d(y, W))

    values = acl.Pipeline(function, X).intermediates(X)
    assert (
        list(values)[0] == f"conv2d at test_pipeline.py:{line + 3}"
        and f"relu at test_pipeline.py:{line + 5} #2" in values
    )
    close(values[f"conv2d at test_pipeline.py:{line + 3}"], conv(X, W, B))
    close(values[f"conv2d at test_pipeline.py:{line + 6}"], conv((conv(X, W, B) - 1).clip(0), W))
    assert_all_close(values, dict(values))
    with pytest.raises(
        AssertionError, match=rf"first value that differs is 'subtract at test_pipeline.py:{line + 5} #2'"
    ):
        assert_all_close(acl.Pipeline(functools.partial(function, error=0.1), X).intermediates(X), values)


@pytest.mark.parametrize("method", ["gemm", "direct", "winograd"])
def test_a_convolution_s_method_can_be_forced(method):
    pipe = acl.Pipeline(lambda x: ops.conv2d(x, W, B, padding=1, method=method), X)
    close(pipe(X), conv(X, W, B, padding=ONES))
    assert method in [one.method.lower() for one in pipe.profile(1).layers]


def test_refuses_an_unknown_backend():
    with pytest.raises(acl.ValidationError, match="'ne' or 'cl'"):
        acl.Pipeline(ops.relu, ROWS, backend="cuda")
