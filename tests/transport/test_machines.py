"""Other Pythons, cores, quotas and page sizes than those of the machine that runs the tests."""

import os
import pty
import re
import subprocess
import sys
import termios
from pathlib import Path

import boards
import pytest
from helpers import IN_PROCESS

from acl_py._generated import build_config
from acl_py._transport import launch
from acl_py._transport.cores import default_threads

worker_only = pytest.mark.deselect_if(IN_PROCESS, reason="needs the worker")
needs_two_cores = pytest.mark.deselect_if(default_threads() < 2, reason="this machine has too few cores")
can_pose = pytest.mark.deselect_if(
    IN_PROCESS or build_config.MACHINE != "aarch64", reason="needs a worker for aarch64"
)


@worker_only
def test_a_python_built_for_an_old_glibc_runs_and_its_worker_outlives_a_terminals_ctrl_c(python):
    """As conda-forge's, this one lacks memfd_create and posix_spawn's setsid."""
    result = python(
        code="""
        import os, signal

        def spawn(*arguments, setsid=False, real=os.posix_spawnp, **options):
            if setsid:
                raise NotImplementedError("posix_spawnp: setsid unavailable on this platform")
            return real(*arguments, **options)

        os.posix_spawn = os.posix_spawnp = spawn
        for name in ("memfd_create", "MFD_CLOEXEC"):
            vars(os).pop(name, None)
        os.setsid()
        signal.signal(signal.SIGINT, lambda *_: None)

        import numpy as np, acl_py as acl
        x, y, layer = acl.Tensor.from_numpy(np.float32([1, -2])), acl.Tensor(), acl.NENegLayer()
        layer.configure(x, y)
        os.killpg(os.getpid(), signal.SIGINT)
        layer.run()
        print(y.numpy().tolist())
        """
    )
    assert result.stdout == "[-1.0, 2.0]\n", result.stderr


@worker_only
def test_a_terminal_that_stops_background_output_does_not_stop_the_worker():
    controller, terminal = pty.openpty()
    modes = termios.tcgetattr(terminal)
    modes[3] |= termios.TOSTOP
    termios.tcsetattr(terminal, termios.TCSANOW, modes)
    code = (
        "import fcntl, os, termios, acl_py as acl; fcntl.ioctl(2, termios.TIOCSCTTY, 0);"
        "os.environ['LD_DEBUG'] = 'statistics'; acl.Scheduler.get_type()"  # its loader prints
    )
    subprocess.run(
        [sys.executable, "-c", code], stderr=terminal, start_new_session=True, timeout=60, check=True
    )
    os.close(terminal)
    assert b"number of relocations" in os.read(controller, 4096)
    os.close(controller)


THREADS = """
    import os, sys, acl_py as acl
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(sys.argv[1])])
    scheduler = acl.Scheduler.get()
    counts = [scheduler.num_threads()]
    scheduler.set_num_threads(5)
    scheduler.set_num_threads(0)
    counts.append(scheduler.num_threads())
    acl.Scheduler.set(acl.Scheduler.Type.ST)
    acl.Scheduler.set(acl.Scheduler.Type.CPP)
    print(*counts, scheduler.num_threads(), scheduler.num_threads_hint(), acl.CPUInfo().get_cpu_num())
    """


def test_a_process_that_is_held_to_one_core_gets_one_thread(python):
    result = python(1, code=THREADS)
    assert result.stdout.split()[:4] == ["1"] * 4, result.stderr


@can_pose
@pytest.mark.parametrize(
    ("cores", "allowed"),
    [
        ([boards.A78] * 64, 1),
        pytest.param([boards.A55R1] * 4 + [boards.A78] * 3 + [boards.X1], 2, marks=needs_two_cores),
    ],
    ids=["64, where ACL guesses 64", "4+3+1, where ACL guesses 1"],
)
def test_the_threads_are_those_that_can_run_whatever_acl_guesses(python, tmp_path, cores, allowed):
    result = python(allowed, code=THREADS, **boards.pose(tmp_path, cores, "cortex-a76"))
    assert result.stdout.split() == [str(allowed)] * 4 + [str(len(cores))], result.stderr


@pytest.mark.host
@pytest.mark.parametrize(
    ("capacities", "allowed", "threads"),
    [
        ([1024] * 4, range(4), 4),
        ([414] * 4 + [1024] * 4, range(8), 4),
        ([280] * 4 + [870] * 3 + [1024], range(8), 4),
        ([280] * 4 + [870] * 3 + [1024], range(4), 4),  # little cores alone
        ([280] * 4 + [870] * 3 + [1024], [0, 1, 7], 1),
        ([512, 1024], range(2), 2),
        ([], range(6), 6),  # a kernel that does not say
        ([], range(384), 256),
    ],
)
def test_a_core_counts_if_it_has_half_the_capacity_of_the_fastest_allowed(
    monkeypatch, tmp_path, capacities, allowed, threads
):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(allowed))
    files = {f"sys/devices/system/cpu/cpu{at}/cpu_capacity": value for at, value in enumerate(capacities)}
    boards.write_files(tmp_path, files)
    assert default_threads(str(tmp_path)) == threads


def version_1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": 100000}


@pytest.mark.host
@pytest.mark.parametrize(
    ("groups", "files", "threads"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "1000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, 8),
        ("0::/", {"cpu.max": "6400000 100000"}, 8),
        ("0::/a/b:c d", {"a/cpu.max": "30000 10000", "a/b:c d/cpu.max": "500000 100000"}, 3),
        ("0::/a/b:c d", {"a/cpu.max": "max 100000", "a/b:c d/cpu.max": "500000 100000"}, 5),
        ("0::/a", {"a/below/cpu.max": "100000 100000", "beside/cpu.max": "100000 100000"}, 8),
        ("4:cpu,cpuacct:/docker/id\n0::/", version_1("cpu", 400000), 4),
        (
            "2:cpuset:/b\n1:cpu:/a",
            version_1("cpu", -1) | version_1("cpu/a", 300000) | version_1("cpu/b", 1),
            3,
        ),
    ],
)
def test_a_cpu_quota_limits_the_threads(monkeypatch, tmp_path, groups, files, threads):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)))
    boards.write_files(tmp_path, {"proc/self/cgroup": groups})
    boards.write_files(tmp_path / "sys/fs/cgroup", files)
    assert default_threads(str(tmp_path)) == threads


@worker_only
def test_the_recorded_alignment_is_the_least_of_all_that_is_shipped():
    native = Path(launch.LIBRARY).parent
    files = [path for path in (*native.iterdir(), *native.glob("runtime/*")) if path.is_file()]
    headers = subprocess.check_output([f"{build_config.TRIPLET}-readelf", "-lW", *files], text=True)
    alignments = [int(value, 16) for value in re.findall(r"LOAD .* (0x\w+)", headers)]
    assert min(alignments) == build_config.ALIGNMENT
    assert build_config.MACHINE != "aarch64" or build_config.ALIGNMENT == 65536


@pytest.mark.parametrize(("page", "is_refused"), [(4096, False), (16384, True)])
def test_binaries_for_smaller_pages_than_the_systems_are_refused(python, page, is_refused):
    result = python(
        code=f"""
        import os, acl_py as acl
        from acl_py._generated import build_config
        build_config.ALIGNMENT = 4096
        os.sysconf = lambda name, real=os.sysconf: {page} if name == "SC_PAGE_SIZE" else real(name)
        acl.Scheduler.get_type()
        """
    )
    assert bool(result.returncode) == is_refused, result.stderr
    assert not is_refused or re.search("UnavailableError: .*pages of 16 KiB.*at most 4 KiB", result.stderr)
