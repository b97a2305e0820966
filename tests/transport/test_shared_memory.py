"""The worker's shared memory under limits, forks and Ctrl-C. Each test has a process of its own."""

import textwrap

import pytest

pytestmark = pytest.mark.slow

START = """
import errno, gc, os, resource, signal, sys, time, numpy as np, acl_py as acl

def empty(count):
    tensor = acl.Tensor()
    tensor.allocator().init(acl.TensorInfo([count], 1, acl.DataType.F32))
    tensor.allocator().allocate()
    return tensor

def copier(source, target):
    layer = acl.NECopy()
    layer.configure(source, target)
    return layer.run

def file_bytes():
    return os.fstat(FILE.descriptor()).st_blocks * 512

x, y = acl.Tensor.from_numpy(np.float32([1, 2, 3])), empty(3)
run = copier(x, y)
run()
from acl_py._transport.memory_file import FILE

def forks_right():
    '''Each side gets the values as they were, and keeps its own changes to itself.'''
    child = os.fork()
    if not child:
        try:
            x.numpy()[...] *= 2
            run()
            os._exit(y.numpy().tolist() != [2, 4, 6])
        finally:
            os._exit(2)
    status = os.waitpid(child, 0)[1]
    return status == 0 and x.numpy().tolist() == y.numpy().tolist() == [1, 2, 3]
"""


@pytest.fixture
def script(python):
    def run(code):
        result = python(code=START + textwrap.dedent(code), ACL_PY_TRANSPORT="worker")
        assert result.returncode == 0, result.stderr
        return result

    return run


def test_offsets_are_used_again_and_come_zeroed(script):
    script("""
        resource.setrlimit(resource.RLIMIT_FSIZE, (32 << 20,) * 2)
        for count in [1_000_000, 5, 3000, 60_000, 300_000] * 20:
            source, target = empty(count), empty(count)
            assert not source.numpy().any() and not target.numpy().any()
            source.numpy()[...] = 7
            copier(source, target)()
            assert (target.numpy() == 7).all()
        del source, target
        gc.collect()
        assert file_bytes() < 1 << 20
    """)


def test_a_full_file_is_a_memory_error_that_passes(script):
    script("""
        resource.setrlimit(resource.RLIMIT_FSIZE, (16 << 20,) * 2)
        held = []
        try:
            while len(held) < 1000:
                held.append(empty(50_000))
        except MemoryError as error:
            assert "ulimit -f" in str(error) and len(held) > 50
        held.clear()
        empty(2_000_000)
    """)


def test_70000_tensors_fit_under_a_file_size_limit(script):
    script("""
        resource.setrlimit(resource.RLIMIT_FSIZE, (64 << 20,) * 2)
        tensors = [acl.Tensor.from_numpy(np.float32([number] * 3)) for number in range(70_000)]
        assert [tensor.numpy()[2] for tensor in tensors] == list(range(70_000))
        for number in range(0, 70_000, 1999):
            copier(tensors[number], y)()
            assert y.numpy()[0] == number
        for process in (os.getpid(), acl.process_id()):
            assert open(f"/proc/{process}/maps").read().count("memfd:acl_py") < 100
    """)


def test_a_fork_leaves_untouched_pages_alone(script):
    script("""
        large = empty(128 << 20)
        large.numpy()[-5] = 9
        child = os.fork()
        small = file_bytes() < 8 << 20
        if not child:
            os._exit(not (small and large.numpy()[-6:-3].tolist() == [0, 9, 0]))
        assert os.waitpid(child, 0)[1] == 0 and small
    """)


def test_a_fork_needs_no_free_descriptor(script):
    script("""
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        for _ in range(3):
            try:
                while True:
                    os.open(os.devnull, os.O_RDONLY)
            except OSError as error:
                assert error.errno == errno.EMFILE
            assert forks_right()
    """)


def test_a_child_that_gets_no_copy_is_told_and_does_no_harm(script):
    result = script("""
        large = acl.Tensor.from_numpy(np.ones(1 << 20, np.float32))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, -1))
        child = os.fork()
        if not child:
            x.numpy()[...] = 0
            del large
            try:
                run()
            except acl.AclError as error:
                os._exit("without a copy of the tensors" not in str(error))
            os._exit(2)
        assert os.waitpid(child, 0)[1] == 0
        assert x.numpy().tolist() == [1, 2, 3] and large.numpy().all()
        resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
        assert forks_right()
    """)
    assert result.stderr.count("forked without a copy of the tensors") == 1


# Raises KeyboardInterrupt at the nth call or line in acl_py, as the handler of Ctrl-C would.
INTERRUPTING = """
def interrupt_at(count, wanted=lambda frame: True):
    seen = []

    def trace(frame, event, argument):
        if event in ("call", "line") and "/acl_py/" in frame.f_code.co_filename and wanted(frame):
            seen.append(event)
            if len(seen) == count:
                raise KeyboardInterrupt
        return trace

    sys.settrace(trace)
    return seen

ignored = []
sys.unraisablehook = lambda report: ignored.append(report.exc_type)
"""


def test_ctrl_c_at_any_point_of_a_fork_spoils_neither_side(script):
    script(
        INTERRUPTING
        + """
import itertools, threading
signal.signal(signal.SIGINT, lambda *_: None)
for count in itertools.count(1):
    seen = interrupt_at(count)
    child = os.fork()
    sys.settrace(None)
    if not child:
        right = x.numpy().tolist() == [1, 2, 3]
        x.numpy()[...] = 0
        os._exit(1 if not right else 10 if len(seen) >= count else 11)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status > 1 and x.numpy().tolist() == [1, 2, 3], count
    other = threading.Thread(target=empty, args=[3])  # would wait for a lock that was left held
    other.start()
    other.join()
    if status == 11 and len(seen) < count:
        break
assert count > 50 and set(ignored) <= {KeyboardInterrupt} and forks_right()
"""
    )


def test_ctrl_c_in_a_fork_s_copy_is_raised_after_it(script):
    script("""
        sendfile, signals = os.sendfile, [signal.SIGINT]
        signal.signal(signal.SIGINT, signal.default_int_handler)
        os.sendfile = lambda *given: (signals and signal.raise_signal(signals.pop())) or sendfile(*given)
        try:
            if not os.fork():
                time.sleep(0.1)
                os._exit(x.numpy().tolist() != [1, 2, 3])
            time.sleep(60)
            sys.exit("Ctrl-C was lost")
        except KeyboardInterrupt:
            assert os.wait()[1] == 0
    """)


@pytest.mark.parametrize("action", ["empty(3).numpy()", "copier(x, y)()"])
def test_ctrl_c_in_a_constructor_leaves_its_finalizer_quiet(script, action):
    script(
        INTERRUPTING
        + f"""
import itertools
for count in itertools.count(1):
    seen = interrupt_at(count, lambda frame: hasattr(type(frame.f_locals.get("self")), "__del__"))
    try:
        {action}
    except KeyboardInterrupt:
        pass
    sys.settrace(None)
    if len(seen) < count:
        break
gc.collect()
assert count > 5 and set(ignored) <= {{KeyboardInterrupt}}, ignored
"""
    )
