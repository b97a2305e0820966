"""States that stay between calls. A call makes all its updates or none."""

import io
import itertools
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from exporting import compiled, needs_compiler, run
from helpers import IN_PROCESS, close, noise

import acl_py as acl
from acl_py import ops
from acl_py._pipeline.pipeline import latest_of

W = noise(8, 8) / 3


def test_a_state_moves_on_alike_eagerly_and_in_pipelines_that_share_it():
    h = ops.State(np.zeros((1, 8), np.float32))

    def step(x):
        before = h.value
        h.value = ops.tanh(ops.linear(before, W) + x)
        return before

    x, expected = noise(1, 8), np.zeros((1, 8))
    first, second = acl.Pipeline(step, x), acl.Pipeline(step, x)
    for call in (step, first, first, second, step, first):
        close(call(x), expected)
        expected = np.tanh(expected @ W.T + x)
        first.profile(), first.intermediates(x)
        close(h.value, expected)
    h.reset()
    close(first(x), np.zeros((1, 8)))
    assert first.states == [h]
    with pytest.raises(acl.ValidationError, match=r"holds float32 \(1, 8\), and cannot take float32 \(8,\)"):
        h.value = noise(8)


def test_states_can_swap_and_count():
    a, b, count = ops.State(noise(5)), ops.State(noise(5, seed=1)), ops.State(np.zeros(1, np.int64))

    def swap(x):
        a.value, b.value, count.value = b.value, a.value[::-1], count.value + x

    pipe = acl.Pipeline(swap, np.int64([0]))
    pipe([2]), pipe([5])
    close(a.value, noise(5)[::-1])
    close(b.value, noise(5, seed=1)[::-1])
    assert count.value.tolist() == [7] and count.value.dtype == np.int64


@pytest.mark.parametrize("reads_old", [False, True])
def test_a_cache_is_updated_in_place_unless_its_old_values_are_read(reads_old):
    cache, expected = ops.State(noise(2, 9, 4)), noise(2, 9, 4)

    def step(position, new):
        old = cache.value
        cache.value = ops.index_copy(old, 1, position, new)
        return ops.sum(cache.value, 1), ops.sum(old, 1) if reads_old else new

    pipe = acl.Pipeline(step, np.int64([0]), noise(2, 1, 4))
    for position in (3, 0, 8, 3):
        new, before = noise(2, 1, 4, seed=position), expected.sum(1)
        expected[:, [position]] = new
        after, other = pipe([position], new)
        close(after, expected.sum(1))
        close(other, before if reads_old else new)
    assert ("NECopy" in [one.layer for one in pipe.profile().layers]) == reads_old
    with pytest.raises(acl.ValidationError, match="index_copy at test_state.py.* holds 9"):
        pipe([9], new)
    close(cache.value, expected)


class Counters:
    """Two caches that are written in place and two states that are copied. Each counts the calls."""

    def __init__(self, width=3):
        self.caches = [ops.State(np.zeros((2, 4, width), np.float32)) for _ in range(2)]
        self.wholes = [ops.State(np.zeros(width, np.float32)) for _ in range(2)]

    def step(self, at, token):
        for cache, whole in zip(self.caches, self.wholes, strict=True):
            whole.value = whole.value + 1
            cache.value = ops.index_copy(
                cache.value, 1, at, ops.broadcast_to(whole.value, (2, 2, len(whole.value)))
            )
        # The token is looked up in what has been written, so its check comes after both writes.
        return ops.linear(
            ops.embedding(token, ops.sum(sum(cache.value for cache in self.caches), 0))[:, :3], W[:, :3]
        )

    def pipeline(self):
        return acl.Pipeline(self.step, np.int32([0, 0]), np.int32([0]))

    def count(self, states=None):
        values = [state.value for state in states or (*self.caches, *self.wholes)]
        rows = [row for one in values for row in (one.max(1) if one.ndim == 3 else [one])]
        (count,) = np.unique(rows)
        return count


def test_an_error_after_a_write_in_place_changes_no_state():
    counters = Counters()
    pipe, other = counters.pipeline(), acl.Pipeline(lambda x: counters.caches[1].value + x, np.float32(0))
    pipe([0, 1], [0])
    before = counters.caches[1].value
    for look in (
        lambda: counters.caches[1].value,
        lambda: other(0),
        lambda: pipe.intermediates([0, 1], [0]) and before,
    ):
        for at in ([1, 2], [3, 3]):
            with pytest.raises(acl.ValidationError, match="embedding.* holds 4"):
                pipe(at, [4])
        np.testing.assert_array_equal(look(), before)
    pipe([0, 0], [0])
    assert counters.count() == 2 and counters.caches[0].value[1, :, 2].tolist() == [2, 1, 0, 0]
    assert "NECopy" not in [one.layer for one in pipe.profile(1).layers if "index_copy" in one.op]


_TWO_RUNS = """
#include "network.h"
#include <iostream>
int main()
{
    Network network;
    for (int second : {9, 1})
        try
        {
            network.input_0.data[0] = second == 9 ? 0 : 2, network.input_1.data[0] = second;
            network.run();
            for (size_t at = 0; at < network.output_0.size; ++at)
                std::cout << network.output_0.data[at] << " ";
        }
        catch (const std::exception &)
        {
            std::cout << "refused ";
        }
}
"""


@needs_compiler
def test_exported_cpp_takes_back_the_writes_of_a_run_that_throws(tmp_path):
    first, second, count = (ops.State(np.zeros(size, np.float32)) for size in (3, 3, 1))

    def step(here, there):
        count.value = count.value + 1
        first.value = ops.index_copy(first.value, 0, here, count.value)
        second.value = ops.index_copy(second.value, 0, there, first.value[2:] * 10)
        return first.value + second.value

    acl.Pipeline(step, np.int32([1]), np.int32([0])).export_cpp(tmp_path)
    (tmp_path / "main.cpp").write_text(_TWO_RUNS)
    assert run(compiled(tmp_path)).stdout == "refused 0 10 1 "
    assert not count.value.any() and not first.value.any()


def test_a_value_that_is_assigned_after_an_error_stays():
    counters = Counters()
    with pytest.raises(acl.ValidationError):
        counters.pipeline()([1, 2], [4])
    counters.caches[0].value = noise(2, 4, 3)
    assert not counters.caches[1].value.any() and np.array_equal(counters.caches[0].value, noise(2, 4, 3))


def test_a_state_may_be_its_own_indices():
    order = ops.State(np.int32([2, 0, 1]))

    def step(x):
        order.value = ops.index_copy(order.value, 0, order.value, x)

    acl.Pipeline(step, np.int32([0, 0, 0]))([7, 8, 9])
    assert order.value.tolist() == [8, 9, 7]


@pytest.mark.parametrize("use", ["call", "profile"])
def test_ctrl_c_in_any_function_leaves_the_states_in_step(use):
    counters = Counters()
    pipe = counters.pipeline()
    for stop in itertools.count():
        pipe([0, 1], [0])
        before, calls = counters.count(), itertools.count()

        def interrupt(frame, event, argument, calls=calls, stop=stop):
            if "/acl_py/_graph/" in frame.f_code.co_filename and next(calls) == stop:
                raise KeyboardInterrupt

        sys.settrace(interrupt)
        try:
            pipe([1, 2], [0]) if use == "call" else pipe.profile(1)
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(None)
        with ThreadPoolExecutor(1) as pool:  # it would wait for a lock that was left held
            assert pool.submit(counters.count).result() in (before, before + (use == "call"))
    assert stop > 10


def test_a_run_that_is_cut_short_at_any_step_is_taken_back_or_finished():
    counters, outcomes = Counters(), []
    pipe = counters.pipeline()
    runner = latest_of(pipe).executable.runner
    for end in range(1, len(runner.plan.steps) + 1):
        pipe([0, 1], [0])

        def cut_short(end=end):
            runner.program().perform("program.time", 0, end)
            runner.invalidate()
            raise KeyboardInterrupt

        before, runner.go = counters.count(), cut_short
        with pytest.raises(KeyboardInterrupt):
            pipe([1, 2], [0])
        outcomes.append(counters.count() - before)
    assert outcomes == sorted(outcomes) and outcomes.count(0) > 10 and outcomes.count(1) > 2


@pytest.mark.deselect_if(IN_PROCESS, reason="in process, Ctrl-C waits for the run")
def test_ctrl_c_that_ends_the_worker_in_mid_run_leaves_the_states_in_step():
    counters = Counters(width=400_000)
    pipe, caller = counters.pipeline(), threading.get_ident()
    pipe([0, 1], [0])
    written = counters.caches[0]._present.host_array

    def interrupt():
        while written[0, 0, 0] == 1:
            time.sleep(0.001)
        signal.pthread_kill(caller, signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        for _ in range(1000):
            pipe([0, 1], [0])
    signal.signal(signal.SIGINT, previous)
    count = counters.count()
    pipe([0, 1], [0])
    assert counters.count() == count + 1


def test_no_update_is_lost_beside_other_threads():
    counters, done = Counters(), threading.Event()
    pipes, inputs = [counters.pipeline() for _ in range(2)], (np.int32([0, 1]), np.int32([0]))

    def calls(pipe):
        for _ in range(300):
            pipe(*inputs)

    def saved_count():
        pipes[1].save(file := io.BytesIO())
        return counters.count(acl.Pipeline.load(file).states)

    def meddle():
        while not done.is_set():
            pipes[0].profile(1), pipes[0].intermediates(*inputs), saved_count()
            pipes[1].quantize([inputs] * 2, progress=False)

    with ThreadPoolExecutor(3) as pool:
        meddling = pool.submit(meddle)
        try:
            list(pool.map(calls, pipes))
        finally:
            done.set()
        meddling.result()
    assert counters.count() == 600


def test_states_that_were_first_used_apart_take_turns_together():
    states = [ops.State(np.zeros(1, np.float32)) for _ in range(2)]

    def adding_to(*chosen):
        def step(x):
            for state in chosen:
                state.value = state.value + x
            return state.value

        return acl.Pipeline(step, np.ones(1, np.float32))

    pipes = [adding_to(states[0]), adding_to(states[1]), adding_to(*states), adding_to(*states[::-1])]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda pipe: [pipe(np.ones(1, np.float32)) for _ in range(300)], pipes))
    assert [state.value[0] for state in states] == [900, 900]
