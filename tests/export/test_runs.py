"""One exported Network over several runs, good and bad, against NumPy."""

import numpy as np
import pytest
from exporting import compiled_together, needs_compiler, several_runs
from helpers import close, noise
from references import conv

import acl_py as acl
from acl_py import ops

pytestmark = [needs_compiler, pytest.mark.xdist_group("exported runs")]
IMAGES = [noise(1, 4, 6, 6, seed=seed) for seed in range(4)]
KERNELS = [noise(4, 4, 3, 3, seed=seed) for seed in (0, 1, 1, 2)]
TABLE, SAME = noise(5, 3), ((1, 1), (1, 1))
SUBJECTS = []


def subject(function):
    """It gives a function of ops, and for each run its inputs and the result, or a part of the error."""
    SUBJECTS.append(function)
    return function


@subject
def a_kernel_that_is_a_state():
    kernel = ops.State(np.ones((1, 1, 2, 2), np.float32))

    def step(x):
        result = ops.conv2d(x, kernel.value)
        kernel.value = kernel.value * 2
        return result

    return step, [([np.ones((1, 1, 2, 2), np.float32)], [total]) for total in (4, 8, 16)]


@subject
def a_kernel_that_is_an_input():
    runs = [([x, w], conv(x, w, padding=SAME)) for x, w in zip(IMAGES, KERNELS, strict=True)]
    return lambda x, w: ops.conv2d(x, w, padding=1), runs


@subject
def kernels_that_are_computed_between_constant_ones():
    def function(x):
        y = ops.conv2d(x, KERNELS[0], padding=1)
        y = ops.conv2d(y, ops.reshape(ops.tanh(x), (4, 4, 3, 3)), padding=1)
        y = ops.conv2d(y, ops.reshape(x[:, 0], (4, 1, 3, 3)), groups=4)
        return ops.conv2d(y, KERNELS[1]) / 1000

    def reference(x):
        y = conv(conv(x, KERNELS[0], padding=SAME), np.tanh(x).reshape(4, 4, 3, 3), padding=SAME)
        return conv(conv(y, x[:, 0].reshape(4, 1, 3, 3), groups=4), KERNELS[1]) / 1000

    return function, [([x], reference(x)) for x in IMAGES]


@subject
def a_transposed_kernel():
    def reference(x, w):
        return conv(x, w[:, :, ::-1, ::-1].swapaxes(0, 1), padding=((2, 2), (2, 2)))

    runs = [([x, w], reference(x, w)) for x, w in zip(IMAGES, KERNELS, strict=True)]
    return lambda x, w: ops.conv_transpose2d(x, w), runs


@subject
def weights_that_come_to_hold_nan():
    x, weights = noise(16, 8), [noise(35, 8, seed=seed) for seed in range(3)]
    weights[1][34, 2] = np.nan
    return lambda x, w: ops.relu(ops.linear(x, w)), [([x, w], np.maximum(x @ w.T, 0)) for w in weights]


@subject
def a_kernel_that_comes_to_hold_nan():
    kernels = [noise(35, 4, 1, 1, seed=seed) for seed in range(3)]
    kernels[1][34, 2] = np.nan
    return lambda x, w: ops.conv2d(x, w), [([IMAGES[0], w], conv(IMAGES[0], w)) for w in kernels]


@subject
def a_constant_kernel_that_holds_nan():
    kernel = noise(35, 4, 1, 1)
    kernel[34, 2] = np.nan
    return lambda x: ops.conv2d(x, kernel), [([x], conv(x, kernel)) for x in IMAGES]


@subject
def kernels_that_are_computed_from_states_that_stay():
    plain, odd = noise(35, 4, 1, 1), noise(35, 4, 1, 1, seed=1)
    odd[34, 2] = np.nan
    states = ops.State(odd), ops.State(plain)

    def function(x):
        return ops.concatenate([ops.conv2d(x, state.value * 2) for state in states], 1)

    return function, [([x], conv(x, np.concatenate([odd, plain]) * 2)) for x in IMAGES]


@subject
def constant_weights_and_an_input_that_comes_to_hold_nan():
    weights, inputs = noise(35, 8), [noise(16, 8, seed=seed) for seed in range(3)]
    inputs[1][15, 2] = np.nan
    return lambda x: ops.relu(ops.linear(x, weights)), [([x], np.maximum(x @ weights.T, 0)) for x in inputs]


@subject
def token_ids():
    good, other, long = np.int64([4, 0, 2]), np.int64([1, 1, 3]), np.int64([1, 2**32, 3])
    runs = [([good], TABLE[good]), ([good + 1], "holds 5"), ([other], TABLE[other]), ([good - 9], "holds -")]
    return lambda ids: ops.embedding(ids, TABLE), [*runs, ([long], "does not fit"), ([good], TABLE[good])]


@subject
def a_state_beside_a_bad_token():
    total = ops.State(np.zeros((1, 3), np.float32))

    def step(ids):
        total.value = total.value + 1
        return total.value + ops.embedding(ids, TABLE)

    results = {0: TABLE[0] + 1, 7: "holds 7", 3: TABLE[3] + 2}
    return step, [([np.int32([id])], result) for id, result in results.items()]


@subject
def a_cache_and_a_bad_position():
    cache = ops.State(np.zeros((4, 3), np.float32))

    def step(at, rows):
        cache.value = ops.index_copy(cache.value, 0, at, rows)
        return ops.sum(cache.value, 0)

    return step, [
        ([np.int32([0, 1]), TABLE[:2]], TABLE[:2].sum(0)),
        ([np.int32([2, 4]), TABLE[2:4]], "holds 4"),
        ([np.int32([1, 3]), TABLE[3:]], TABLE[[0, 3, 4]].sum(0)),
    ]


@subject
def a_cache_that_is_written_before_a_bad_token():
    cache = ops.State(np.zeros((4, 3), np.float32))

    def step(at, row, ids):
        cache.value = ops.index_copy(cache.value, 0, at, row)
        return ops.embedding(ids, cache.value) + ops.sum(cache.value, 0)

    return step, [
        ([np.int32([0]), TABLE[:1], np.int32([0])], 2 * TABLE[0]),
        ([np.int32([1]), TABLE[1:2], np.int32([9])], "holds 9"),
        ([np.int32([2]), TABLE[2:3], np.int32([1])], TABLE[0] + TABLE[2]),
    ]


def space_to_batch(x, block):
    output = acl.TensorInfo((3, 6, 4, 2), 1, acl.DataType.F32)
    return ops.apply(acl.NESpaceToBatchLayer, x, block, np.zeros((2, 2), np.int32), output=output)


@subject
def a_constant_that_python_checks():
    runs = [([x], np.concatenate([x[..., ::2], x[..., 1::2]])) for x in IMAGES]
    return lambda x: space_to_batch(x, np.int32([2, 1])), runs


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    top, runs_of = tmp_path_factory.mktemp("exports"), {}
    for make in SUBJECTS:
        function, runs_of[make] = make()
        acl.Pipeline(function, *runs_of[make][0][0]).export_cpp(top / make.__name__)
    return compiled_together(top, [top / make.__name__ for make in SUBJECTS]), runs_of


@pytest.mark.parametrize("make", SUBJECTS)
def test_each_run_is_right_or_throws(exports, make):
    program, runs = exports[0], exports[1][make]
    found = several_runs(program, SUBJECTS.index(make), program.parent / make.__name__, [x for x, _ in runs])
    for result, (_, expected) in zip(found, runs, strict=True):
        if isinstance(expected, str):
            assert expected in result
        else:
            assert isinstance(result, list), result
            close(np.frombuffer(result[0], np.float32), np.ravel(expected))


def test_a_constant_kernel_is_configured_once(exports):
    source = (exports[0].parent / "kernels_that_are_computed_between_constant_ones/network.cpp").read_text()
    assert "    Step<NEConvolutionLayer>" in source and "    Renewed<Step<NEConvolutionLayer>>" in source


def test_a_check_that_needs_python_is_refused_by_name(tmp_path):
    pipe = acl.Pipeline(space_to_batch, IMAGES[0], np.int32([2, 1]))
    with pytest.raises(acl.UnavailableError, match="block_shape.*needs Python"):
        pipe.export_cpp(tmp_path / "net")
    assert not list(tmp_path.iterdir())
