"""Writing a file that the user has named."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from .errors import ValidationError

Name = str | os.PathLike[str]


def is_same_file(first: Name, second: Name) -> bool:
    """Through any link, and also if neither exists yet. A pipe or a device has no contents to lose."""
    if os.path.exists(first) and os.path.exists(second):
        return os.path.isfile(first) and os.path.samefile(first, second)
    return os.path.realpath(first) == os.path.realpath(second)


def refuse_inputs(output: Name, inputs: Iterable[Name]) -> None:
    for path in inputs:
        if os.path.exists(path) and is_same_file(output, path):
            raise ValidationError(f"writing {output} would destroy the input {path}; name another file")


def replacing(path: Name) -> contextlib.AbstractContextManager[BinaryIO]:
    """Like open(path, "wb"), but the old file stays whole until the new one is, where it can be swapped."""
    real = os.path.realpath(path)
    if not os.path.exists(path):
        return _swapping(real, is_new=True)
    return _swapping(real, is_new=False) if _can_be_swapped(real) else overwriting(path)


def _can_be_swapped(path: str) -> bool:
    """Not a pipe or a device, nor a file that is read-only, or whose owner or group would change."""
    if not (os.path.isfile(path) and os.access(path, os.W_OK) and os.access(os.path.dirname(path), os.W_OK)):
        return False
    old, user = os.stat(path), os.geteuid()
    return user == 0 or (old.st_uid == user and old.st_gid in (os.getegid(), *os.getgroups()))


@contextlib.contextmanager
def overwriting(path: Name) -> Iterator[BinaryIO]:
    """Like open(path, "wb"), but it can always seek, and opens the file only once the contents are made."""
    with tempfile.TemporaryFile() as whole:
        yield whole
        whole.seek(0)
        with open(path, "wb") as target:
            shutil.copyfileobj(whole, target)


@contextlib.contextmanager
def _swapping(path: str, is_new: bool) -> Iterator[BinaryIO]:
    partial = os.path.join(os.path.dirname(path), f".{os.urandom(8).hex()}.partial")
    try:
        descriptor = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666 if is_new else 0o600)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    try:
        with open(descriptor, "wb") as file:
            if not is_new:
                _copy_rights(path, partial)
            yield file
            file.flush()
            os.fsync(descriptor)
        os.replace(partial, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(partial)


def _copy_rights(old: str, new: str) -> None:
    facts = os.stat(old)
    with contextlib.suppress(PermissionError):  # FAT, as on a memory card, has none
        os.chown(new, facts.st_uid, facts.st_gid)
        shutil.copystat(old, new)
        os.utime(new)
