"""The user's cache folder, which checkouts and concurrent builds share."""

import contextlib
import fcntl
import hashlib
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

UNUSED_SECONDS = 14 * 24 * 3600


def folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "acl_py"


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def content_digest(files: Iterable[Path]) -> str:
    """Of the files' names and bytes, wherever they lie."""
    return digest(sorted((file.name, hashlib.sha256(file.read_bytes()).digest()) for file in files))


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other builds away from `path`. The kernel lets go when the holder dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{path}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """An empty folder that takes the name `path` only once it is complete. Hold the lock on `path`."""
    partial = Path(f"{path}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    try:
        yield partial
        remove(path)
        partial.rename(path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def entry(name: str, fill: Callable[[Path], object]) -> Path:
    """The cached folder `name`, which `fill` makes the first time."""
    path = folder() / name
    with locked(path):
        if not path.is_dir():
            with replacing(path) as partial:
                fill(partial)
        os.utime(path)
    return path


def prune(*kinds: str) -> None:
    """Drop the entries that no build has used lately: every edit of a source leaves one behind."""
    for kind in kinds:
        for lock in (folder() / kind).glob("*.lock"):
            path = lock.with_suffix("")
            with contextlib.suppress(FileNotFoundError):
                if time.time() - path.stat().st_mtime > UNUSED_SECONDS:
                    with locked(path):
                        remove(path)
                        lock.unlink()


def remove(path: Path) -> None:
    # Renamed first, so that an interruption leaves no half-deleted folder in use.
    doomed = Path(f"{path}.old")
    shutil.rmtree(doomed, ignore_errors=True)
    if path.exists():
        shutil.rmtree(path.rename(doomed))
