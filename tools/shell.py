"""Running tools, and telling the user what is going on."""

import contextlib
import os
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent


class BuildError(Exception):
    """A failure that the user can mend. The message says how, and is shown with no traceback."""


def say(message: str) -> None:
    """Report progress on stderr, so that stdout belongs to the script being run."""
    sys.stderr.write(f"[acl_py] {message}\n")
    sys.stderr.flush()


@contextlib.contextmanager
def stage(title: str) -> Iterator[None]:
    say(f"{title} ...")
    start = time.monotonic()
    yield
    say(f"{title}: {time.monotonic() - start:.1f} s")


def capture(*command: str | Path, cwd: Path | None = None, env: Mapping[str, str] | None = None) -> str:
    """What a tool prints, untranslated. If it fails, that text is in the BuildError."""
    words = [str(word) for word in command]
    if not shutil.which(words[0]):
        raise BuildError(f"the build needs {words[0]}, which is not installed")
    done = subprocess.run(
        words,
        cwd=cwd,
        env={**os.environ, "LC_ALL": "C", **(env or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode:
        raise BuildError(
            f"this command failed (status {done.returncode}):\n{shlex.join(words)}\n{done.stdout}"
        )
    return done.stdout


def core_count() -> int:
    return len(os.sched_getaffinity(0))


def available_memory() -> int:
    """In bytes, within a container's limit."""
    fields = dict(line.split(":") for line in Path("/proc/meminfo").read_text().splitlines())
    free = int(fields["MemAvailable"].split()[0]) << 10
    with contextlib.suppress(OSError, ValueError):
        return min(free, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return free


def job_count(bytes_a_job: int) -> int:
    return max(1, min(core_count(), available_memory() // bytes_a_job))
