"""Building Debian's source of ACL with the kernels that Debian's binary lacks: F16, SVE, i8mm and BF16."""

import os
import shutil
import subprocess
import sys
import time
from collections import deque
from pathlib import Path

from tools import cache
from tools.machines import AARCH64
from tools.shell import BuildError, capture, job_count, say, stage

LABEL = "multi-isa"
# Each kernel is compiled for its own extension and picked at run time, so the library runs on any aarch64.
OPTIONS = (
    "os=linux", "arch=armv8a", "multi_isa=1", "neon=1", "opencl=1", "embed_kernels=1",
    "fixed_format_kernels=1", "set_soname=1", "Werror=0", "examples=0", "validation_tests=0",
)  # fmt: skip
_LIBRARY = "build/libarm_compute.so"
_KEPT = ("arm_compute", "include", "support", "src", "LICENSES")
_BYTES_A_JOB = 1200 << 20
_SECONDS_BETWEEN_REPORTS = 20


def build(archive: Path) -> Path:
    """A cached folder with the library and its headers. An interrupted build carries on where it was."""
    key = cache.digest(archive.name, OPTIONS, capture(AARCH64.compiler, "--version"))

    def fill(folder: Path) -> None:
        tree = cache.entry(f"{LABEL}/{key}-tree", lambda tree: _unpack(archive, tree))
        with stage(f"Compiling ACL from {archive.name}, once for all checkouts"):
            _compile(tree)
        (folder / "build").mkdir()
        shutil.copyfile(tree / _LIBRARY, folder / _LIBRARY)
        for name in _KEPT:
            shutil.copytree(tree / name, folder / name, ignore=shutil.ignore_patterns("*.cpp", "*.cl*"))
        cache.remove(tree)

    return cache.entry(f"{LABEL}/{key}", fill)


def progress(done: int, total: int, seconds: float) -> str:
    return f"  {done} of {total} files, about {seconds / done * (total - done) / 60:.0f} min left"


def _unpack(archive: Path, tree: Path) -> None:
    capture("tar", "-xf", archive, "-C", tree, "--strip-components=1", "--no-same-owner")
    # SCons saves what it has built only as it exits, but fills a CacheDir file by file.
    (tree / "resume.py").write_text('CacheDir("objects")\n')


def _is_compilation(line: str) -> bool:
    return " -c " in line and ".os " in line


def _compile(tree: Path) -> None:
    where = ["build=native"] if AARCH64.is_host else [f"toolchain_prefix={AARCH64.triplet}-"]
    command = [
        sys.executable,
        "-m",
        "SCons",
        "-f",
        "resume.py",
        "-f",
        "SConstruct",
        *OPTIONS,
        *where,
        _LIBRARY,
    ]
    # ACL's scripts would take a compiler and its flags from these.
    clean = {name: value for name, value in os.environ.items() if name not in ("CC", "CXX")}
    planned = subprocess.run([*command, "--dry-run"], cwd=tree, env=clean, capture_output=True, text=True)
    total, jobs = sum(map(_is_compilation, planned.stdout.splitlines())), job_count(_BYTES_A_JOB)
    say(f"  {total} files to compile, {jobs} at a time")
    tail: deque[str] = deque(maxlen=40)
    done, start = 0, time.monotonic()
    reported = start
    with subprocess.Popen(
        [*command, f"-j{jobs}"],
        cwd=tree,
        env=clean,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    ) as scons:
        for line in scons.stdout or ():
            tail.append(line[:400].rstrip())
            done += _is_compilation(line)
            if done and time.monotonic() - reported > _SECONDS_BETWEEN_REPORTS:
                reported = time.monotonic()
                say(progress(done, max(total, done), reported - start))
    if scons.returncode:
        raise BuildError("\n".join([f"ACL does not build in {tree} (status {scons.returncode}):", *tail]))
