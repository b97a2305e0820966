"""Threads, the scheduler, fork, and the worker's life and death."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import IN_PROCESS, close, configured, convolution, correlate, noise

import acl_py as acl

worker_only = pytest.mark.deselect_if(IN_PROCESS, reason="needs the worker")
X, W = (
    noise(1, 17, 9, 9),
    noise(18, 17, 3, 3),
)  # enough channels for Winograd, whose buffers are sized by thread


@pytest.fixture(autouse=True)
def restore_scheduler():
    kind, threads = acl.Scheduler.get_type(), acl.Scheduler.get().num_threads()
    yield
    acl.Scheduler.set(kind)
    acl.Scheduler.get().set_num_threads(threads)


def winograd(**options):
    return convolution(acl.Tensor.from_numpy(X), acl.Tensor.from_numpy(W), **options)


def runs_right(layer, target):
    target.allocator().allocate()
    target.numpy()[...] = np.nan
    layer.run()
    close(target, correlate(X, W), 1e-3)


def test_the_thread_count_can_change_after_configure():
    layer, target = winograd()
    for count in (1, 8, 1, 3):
        acl.NEScheduler.get().set_num_threads(count)
        assert acl.Scheduler.get().num_threads() == count
        runs_right(layer, target)
    acl.Scheduler.get().set_num_threads(0)
    assert acl.Scheduler.get().num_threads() == acl.Scheduler.get().num_threads_hint()
    with pytest.raises(acl.ValidationError, match="num_threads"):
        acl.Scheduler.get().set_num_threads(2**32 - 1)


def test_the_scheduler_can_change_after_configure():
    layer, target = winograd()
    for kind in (acl.Scheduler.Type.ST, acl.Scheduler.Type.CPP):
        runs_right(layer, target)
        acl.Scheduler.set(kind)
        assert acl.Scheduler.get_type() is kind
    runs_right(layer, target)
    with pytest.raises(acl.UnavailableError, match="OMP"):
        acl.Scheduler.set(acl.Scheduler.Type.OMP)


@pytest.mark.parametrize("managed", [False, True])
def test_threads_share_a_layer_while_another_changes_the_scheduler(managed):
    options = {"memory_manager": acl.MemoryManagerOnDemand.make_default()} if managed else {}
    shared, shared_target = winograd(**options)

    def work(index):
        own, target = winograd(**options)
        for round in range(4):
            if index == 0:
                acl.Scheduler.get().set_num_threads(1 + round % 3)
            shared.run()
            runs_right(own, target)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))
    close(shared_target, correlate(X, W), 1e-3)


FORK = """
    import multiprocessing, os, sys, numpy as np, acl_py as acl
    acl.Scheduler.get().set_num_threads(3)
    a, b, out = (acl.Tensor.from_numpy(np.eye(40, dtype=np.float32)) for _ in range(3))
    layer = acl.NEGEMM()
    layer.configure(a, b, None, out, 1.0, 0.0)
    layer.run()
    view = a.numpy()

    def trace(scale):
        view[...] *= scale
        layer.run()
        return float(out.numpy().trace()), acl.Scheduler.get().num_threads()
"""


def test_fork_after_a_run(python):
    result = python(
        code=FORK
        + """
    child = os.fork()
    if not child:
        print(trace(2))
        acl.Scheduler.get().set_num_threads(1)
        sys.exit()
    print(os.waitpid(child, 0)[1], trace(3))
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(pool.apply(trace, [5]), trace(1))
    """
    )
    assert result.stdout.splitlines() == ["(80.0, 3)", "0 (120.0, 3)", "(600.0, 3) (120.0, 3)"], result.stderr


def test_exit_is_clean_while_a_daemon_thread_runs(python):
    result = python(
        code=FORK
        + """
    import threading
    threading.Thread(target=lambda: [layer.run() for _ in iter(int, 1)], daemon=True).start()
    layer.run()
    """
    )
    assert (result.returncode, result.stderr) == (0, "")


@worker_only
def test_a_killed_worker_is_an_error_and_everything_goes_on():
    acl.Scheduler.get().set_num_threads(3)
    layer, target = winograd(memory_manager=acl.MemoryManagerOnDemand.make_default())
    runs_right(layer, target)
    os.kill(acl.process_id(), signal.SIGKILL)
    with pytest.raises(acl.WorkerError, match="SIGKILL"):
        layer.run()
    runs_right(*winograd())
    runs_right(layer, target)
    assert acl.Scheduler.get().num_threads() == 3


@worker_only
def test_ctrl_c_interrupts_a_run():
    layer, target = winograd()
    layer.run()
    worker = acl.process_id()
    os.kill(worker, signal.SIGSTOP)  # makes the next run as long as it need be
    threading.Timer(0.2, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        layer.run()
    signal.signal(signal.SIGINT, previous)
    assert not os.path.exists(f"/proc/{worker}")
    runs_right(layer, target)


@worker_only
def test_the_worker_ends_with_its_parent_in_the_middle_of_a_run(python):
    result = python(
        code="""
        import os, signal, numpy as np, acl_py as acl
        a = acl.Tensor.from_numpy(np.ones((9000, 9000), np.float32))
        layer = acl.NEGEMM()
        layer.configure(a, a, None, acl.Tensor(), 1.0, 0.0)
        print(acl.process_id(), flush=True)
        signal.alarm(2)
        layer.run()
        """
    )
    assert result.returncode == -signal.SIGALRM, result.stderr

    def is_running():
        try:
            with open(f"/proc/{int(result.stdout)}/stat") as status:
                return ") Z " not in status.read()
        except OSError:
            return False

    while is_running():  # pytest-timeout bounds this
        time.sleep(0.05)


@pytest.mark.deselect_if(acl.build_info().version < "23", reason="this release does not throw")
def test_an_exception_in_a_run_comes_back():
    """Without its rule's check of the values, ACL throws on this axis in the middle of a run."""
    axis = acl.Tensor.from_numpy(np.array([0], np.uint32))
    with acl.raw():
        layer = configured(acl.NEReverse, acl.Tensor.from_numpy(noise(3)), acl.Tensor(), axis)
    axis.numpy()[0] = 9
    with pytest.raises(acl.AclError, match="NEReverse: ACL failed while running"):
        layer.run()
    axis.numpy()[0] = 0
    layer.run()


def test_an_unknown_transport_is_refused(python):
    result = python(code="import acl_py; acl_py.build_info()", ACL_PY_TRANSPORT="remote")
    assert "ACL_PY_TRANSPORT is 'remote'" in result.stderr
