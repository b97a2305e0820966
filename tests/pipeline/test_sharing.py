"""Shapes and uses share their packed weights and their memory."""

import gc
import os
import threading

import numpy as np
import pytest
from helpers import close, correlate, noise

import acl_py as acl
from acl_py import ops
from acl_py._graph.sharing import SharedLayer, tiles_for

W, B, KERNEL = noise(40, 24) / 4, noise(40), noise(5, 3, 3, 3)
ROWS = (17, 1, 30, 8, 3, 64, 9, 200, 17, 33)


def packed_copies():
    gc.collect()
    return sum(type(one) is SharedLayer for one in gc.get_objects())


def test_tiles_cover_any_rows_with_three_heights_and_little_waste():
    random = np.random.default_rng(0)
    for _ in range(100):
        known = set()
        for count in np.exp(random.uniform(0, 8, 30)).astype(int).tolist():
            heights = tiles_for(count, known, 10**6, True)
            known.update(heights)
            assert count <= sum(heights) <= 1.6 * count + 8 and len(known) <= 3


def steps(x):
    return np.clip(np.round(x / 0.02), -128, 127).astype(np.int8)


PRODUCTS = {
    "linear": (lambda x: ops.relu(ops.linear(x, W, B)), lambda x: (x @ W.T + B).clip(0)),
    "transposed": (lambda x: x.T.reshape(2, 12, -1).reshape(24, -1).T @ W.T, lambda x: x @ W.T),
    "pointwise": (lambda x: ops.conv1d(x.T, W[..., None], B).T, lambda x: x @ W.T + B),
    "integers": (
        lambda x: ops.integer_matmul(ops.stored_values(ops.quantize(x, 0.02)), steps(W.T), 3),
        lambda x: (np.int32(steps(x)) - 3) @ steps(W.T),
    ),
}


@pytest.mark.parametrize("name", PRODUCTS)
def test_any_number_of_rows_from_three_packed_copies(name):
    (function, reference), before = PRODUCTS[name], packed_copies()
    pipe = acl.Pipeline(function, noise(17, 24), dynamic=True)
    for rows in ROWS:
        x = np.round(noise(rows, 24) * 50) / 50
        close(pipe(x), reference(x))
    assert 1 < packed_copies() - before <= 3


def test_int8_with_a_scale_for_each_channel():
    weight = ops.QuantizedArray(steps(W), np.linspace(0.01, 0.02, 40))
    pipe = acl.Pipeline(
        lambda x: ops.linear(ops.quantize(x, 0.02, 5), weight, scale=0.1, zero_point=-7),
        noise(17, 24),
        dynamic=True,
    )
    for rows in ROWS:
        x = np.round(noise(rows, 24) * 50) / 50
        exact = x @ (steps(W).T * np.linspace(0.01, 0.02, 40))
        assert np.abs(pipe(x).values - np.clip(exact / 0.1 - 7, -128, 127)).max() <= 1


def test_a_convolution_is_packed_for_each_image_size_but_not_for_each_batch():
    before, pipe = (
        packed_copies(),
        acl.Pipeline(lambda x: ops.conv2d(x, KERNEL, padding=1), noise(4, 3, 9, 9), dynamic=True),
    )
    for size in (9, 12):
        for batch in (4, 1, 2, 7, 3, 9, 5):
            close(pipe(x := noise(batch, 3, size, size)), correlate(x, KERNEL))
    assert packed_copies() - before <= 6


def test_a_weight_that_a_fixed_shape_uses_many_times_is_packed_once():
    def recurrence(h):
        for _ in range(50):
            h = ops.tanh(ops.linear(h, W[:24]))
        return h

    before, expected = packed_copies(), noise(2, 24).astype(np.float64) / 8
    pipe = acl.Pipeline(recurrence, noise(2, 24))
    for _ in range(50):
        expected = np.tanh(expected @ W[:24].T)
    close(pipe(noise(2, 24) / 8), expected, 1e-2)
    assert packed_copies() - before == 1


@pytest.fixture
def pipe():
    made = acl.Pipeline(PRODUCTS["linear"][0], noise(8, 24), dynamic=True)
    made(noise(20, 24))
    return made


def assert_right(pipe, *sizes):
    for rows in sizes:
        close(pipe(x := noise(rows, 24)), PRODUCTS["linear"][1](x))


def test_nan_in_one_tile_is_passed_on_at_every_shape(pipe):
    for rows in (20, 8, 31):
        x = noise(rows, 24)
        x[-1, 3] = np.nan
        close(pipe(x), PRODUCTS["linear"][1](x))
        assert_right(pipe, 8, 20)


def test_tiles_follow_a_change_of_threads_and_a_fork(pipe):
    scheduler = acl.Scheduler.get()
    before = scheduler.num_threads()
    try:
        for count in (3, 1):
            scheduler.set_num_threads(count)
            assert_right(pipe, 20, 8, 21 + count)
    finally:
        scheduler.set_num_threads(before)
    if not (child := os.fork()):
        status = 1
        try:
            assert_right(pipe, 20, 8, 40)
            status = 0
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    assert_right(pipe, 8, 20)


def test_threads_at_different_shapes_take_turns_with_the_shared_memory():
    pipe, wrong = acl.Pipeline(lambda x: ops.tanh(ops.linear(x * 2, W)) + 1, noise(8, 24), dynamic=True), []

    def work(rows):
        x = noise(rows, 24)
        wrong.extend(rows for _ in range(40) if not np.allclose(pipe(x), np.tanh(2 * x @ W.T) + 1, atol=1e-4))

    threads = [threading.Thread(target=work, args=(rows,)) for rows in (8, 11, 30)]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, threads))
    assert not wrong


def test_the_listing_shows_the_tiles_and_the_profile_their_kernels(pipe):
    pipe(noise(8 * 4**3 + 8, 24))
    (layer,) = pipe.profile(1).layers
    assert layer.layer == "NEFullyConnectedLayer" and "in tiles of" in layer.details and layer.kernels


def test_the_cache_counts_packed_copies_and_keeps_to_its_limit():
    kernel = noise(128, 128, 3, 3)  # 576 KiB, which ACL packs for each image size
    pipe = acl.Pipeline(lambda x: ops.conv2d(x, kernel), noise(1, 128, 3, 3), dynamic=True)
    pipe(noise(1, 128, 3, 3))
    first = pipe.cache_bytes
    assert 2 * kernel.nbytes < first < 8 * kernel.nbytes
    for width in range(4, 10):
        pipe(noise(1, 128, 3, width))
    assert pipe.cache_bytes > first + 6 * kernel.nbytes
    pipe.cache_limit = 2 * kernel.nbytes
    for width in range(10, 16):
        pipe(noise(1, 128, 3, width))
        assert pipe.cache_bytes < 2 * first + pipe.cache_limit
    with pytest.raises(acl.ValidationError, match="cache_limit"):
        pipe.cache_limit = -1
