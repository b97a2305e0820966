"""quantize measures its result, and keeps harmful layers in float."""

import io
import tracemalloc

import numpy as np
import pytest
from helpers import cosine, noise

import acl_py as acl
from acl_py import ops
from acl_py._pipeline import accuracy

WEIGHTS = [noise(16, 16, seed=seed) / 4 for seed in range(4)]
SAMPLES, X = [noise(8, 16, seed=seed) for seed in range(10, 22)], noise(8, 16, seed=30)
# One channel between the second and third layers is so wide that the others lose most of their steps.
WIDE = np.float32([150] + [1] * 15)
UNEVEN = [WEIGHTS[0], WEIGHTS[1] * WIDE[:, None], WEIGHTS[2] / WIDE, WEIGHTS[3]]


def uneven(x):
    for weight in UNEVEN:
        x = ops.linear(x, weight)
    return x


def expected(x):
    return np.linalg.multi_dot([x, *(weight.T for weight in UNEVEN)])


def types(pipe):
    rows = [row for row in str(pipe).splitlines() if "FullyConnected" in row or "ConvolutionLayer" in row]
    return ["int8" if "int8" in row else "float32" for row in rows]


def kept(pipe):
    return [row.split(": ")[1] for row in str(pipe).splitlines() if row.startswith("Kept in float")]


def stated(pipe):
    return float(next(row for row in str(pipe).splitlines() if row.startswith("Distance")).split()[-1])


def test_the_harmful_layers_alone_stay_float_also_at_other_shapes_and_in_a_file():
    small, buffer = acl.Pipeline(uneven, X, dynamic=True), np.empty_like(X)
    small = small.quantize((np.positive(x, out=buffer) for x in SAMPLES), progress=False)
    small(X[:3])
    small.save(file := io.BytesIO())
    for pipe in (small, acl.Pipeline.load(file)):
        for x in (X, X[:3]):
            assert cosine(pipe(x), expected(x)) > 0.99
            assert types(pipe) == ["int8", "float32", "float32", "int8"]
        assert [title[-2:] for title in kept(pipe)] == ["#2", "#3"] and 0 < stated(pipe) <= 0.01


def test_with_no_tolerance_all_is_int8_and_the_listing_says_how_far_that_is():
    small = acl.Pipeline(uneven, X).quantize(SAMPLES[:8], tolerance=None, progress=False)
    reached = 1 - cosine(
        np.stack([small(x) for x in SAMPLES[:8]]), np.stack(list(map(expected, SAMPLES[:8])))
    )
    assert types(small) == ["int8"] * 4 and reached > 0.1
    assert stated(small) == pytest.approx(reached, rel=0.05)


def test_a_tolerance_of_zero_leaves_all_in_float():
    small = acl.Pipeline(uneven, X).quantize(SAMPLES[:1], tolerance=0, progress=False)
    assert types(small) == ["float32"] * 4 and stated(small) == 0


def test_keep_float_takes_names_and_globs():
    pipe = acl.Pipeline(uneven, X)
    names = kept(pipe.quantize([X], keep_float="linear at *", progress=False))
    small = pipe.quantize([X], tolerance=None, keep_float=[names[0], "*#4"], progress=False)
    assert len(names) == 4 and types(small) == ["float32", "int8", "int8", "float32"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep_float": "conv*"}, r"'conv\*', which names no .* There are: 'linear at"),
        ({"tolerance": -1}, "from 0 up"),
        ({"tolerance": np.nan}, "from 0 up"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(acl.ValidationError, match=message):
        acl.Pipeline(uneven, X).quantize([X], progress=False, **options)


@pytest.mark.parametrize("gives_it", [True, False])
def test_each_trial_starts_from_the_user_s_state(gives_it):
    total = ops.State(start := expected(X) / 2)

    def step(x):
        total.value = total.value + uneven(x)
        return total.value if gives_it else None

    small = acl.Pipeline(step, X).quantize(SAMPLES, progress=False)
    assert np.array_equal(total.value, start) and types(small) == ["int8", "float32", "float32", "int8"]
    small(X)
    assert cosine(total.value, 3 * start) > 0.99


def test_a_later_stage_s_layers_are_kept_too():
    def function(x, keep):
        return uneven(ops.take(x, ops.nonzero(keep)[:, 0], 0))

    keep = np.arange(8) % 3 > 0
    small = acl.Pipeline(function, X, keep).quantize([(x, keep) for x in SAMPLES], progress=False)
    small.save(file := io.BytesIO())
    for pipe in (small, acl.Pipeline.load(file)):
        assert 0.99 < cosine(pipe(X, ~keep), expected(X[~keep])) < 1 - 1e-6 and len(kept(pipe)) == 2


def test_memory_does_not_grow_with_the_samples():
    x = noise(1024, 16)
    pipe, held = acl.Pipeline(lambda x: ops.linear(x, WEIGHTS[0]), x), []

    def samples():
        for _ in range(60):
            held.append(tracemalloc.get_traced_memory()[0])
            yield x

    tracemalloc.start()
    try:
        pipe.quantize(samples(), progress=False)
    finally:
        tracemalloc.stop()
    assert held[-1] - held[12] < 4 * x.nbytes


def test_the_trials_do_not_grow_with_the_layers():
    harms, trials = np.full(1000, 1e-6), []
    harms[[3, 700]] = 0.5

    def measure(layers):
        trials.append(layers)
        return harms[list(layers)].sum()

    chosen, reached = accuracy.choose([1] * 1000, measure, 0.01)
    assert len(trials) <= 71 and len(chosen) >= 968 and reached == pytest.approx(len(chosen) * 1e-6)


@pytest.mark.parametrize(
    ("exact", "rough", "distance"),
    [
        (np.float32([1, 0]), np.float32([1, 1]), 1 - 0.5**0.5),
        (np.float32([1, -np.inf]), np.float32([1, -np.inf]), 0),
        (np.float32([1, 2]), np.float32([1, np.nan]), 1),
        (np.float32([0, 0]), np.float32([0, 0]), 0),
        (np.float32([1, 0]), np.float32([0, 0]), 1),
        (np.float32([1] * 4), np.float32([1]), 0.5),
        (np.int32([7, 8, 9, 9]), np.int32([7, 8, 9, 8]), 0.25),
        ([np.float32([1, 2]), np.int32([1])], [np.float32([1, 2]), np.int32([0])], 0),
        ([np.float32([900]), np.float32([1, 0])], [np.float32([900]), np.float32([0, 1])], 1),
    ],
)
def test_the_distance_of_unusual_results(exact, rough, distance):
    assert accuracy.distance([exact], [rough]) == pytest.approx(distance)


@pytest.mark.parametrize("groups", [1, 2, 8])
def test_biases_make_up_for_rounded_weights(groups):
    # Two weights that cancel set the step to 1. The others are all rounded from 1.4 to 1.
    kernel = np.full((8, 8 // groups, 3, 3), 1.4, np.float32)
    kernel[:, 0, 0, 0], kernel[:, 0, 0, 1] = 127, -127
    levels = np.arange(1, 9, dtype=np.float32)
    x = np.broadcast_to(levels[:, None, None], (1, 8, 5, 5))
    sums = (kernel.sum((2, 3)) * levels.reshape(groups, -1).repeat(8 // groups, 0)).sum(1)
    pipe = acl.Pipeline(lambda x: ops.conv2d(x, kernel, groups=groups), x)
    small = pipe.quantize([x], tolerance=None, progress=False)
    assert "int8" in str(small)
    np.testing.assert_allclose(small(x)[0, :, 1, 1], sums, atol=0.02 * sums.max())


@pytest.mark.parametrize(("rows", "most"), [(1, 1.4), (64, 1)])
def test_a_value_of_which_the_samples_show_little_has_headroom(rows, most):
    x, identity = np.ones((rows, 16), np.float32), np.eye(16, dtype=np.float32)
    small = acl.Pipeline(lambda x: ops.linear(x, identity), x).quantize([x, -x], progress=False)
    np.testing.assert_allclose(small(1.4 * x), most * x, atol=0.02)
