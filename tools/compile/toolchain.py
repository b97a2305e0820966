"""Compiling and linking the shim against one ACL, with objects cached by content."""

import os
import re
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from tools import cache
from tools.shell import CHECKOUT, capture, job_count, say
from tools.sources.acl import Acl

SHIM = CHECKOUT / "include_shim"
CODE_FLAGS = ("-fPIC", "-fvisibility=hidden", "-fvisibility-inlines-hidden", "-pthread")
BYTES_PER_JOB = 1 << 30  # so that a small board does not run out of memory

Result = TypeVar("Result")


@dataclass(frozen=True)
class Toolchain:
    acl: Acl
    backends: tuple[str, ...]

    @property
    def compiler(self) -> str:
        return self.acl.compiler

    @cached_property
    def identity(self) -> str:
        """All that decides a result, but for our own sources. No path is in it."""
        return cache.digest(capture(self.compiler, "--version"), self._language_flags, self.acl.fingerprint)

    def clang_args(self) -> list[str]:
        """Makes libclang see the headers as this compiler does."""
        listing = capture(self.compiler, "-E", "-v", "-x", "c++", os.devnull)
        folders = listing.split("#include <...> search starts here:\n")[1].split("End of search list.")[0]
        builtin = [f"-isystem{os.path.normpath(line.strip())}" for line in folders.splitlines()]
        # ACL's are system headers here, and their comments become the docstrings.
        clang_only = [f"--target={self.acl.machine.triplet}", "-fretain-comments-from-system-headers"]
        return [*clang_only, *self._language_flags, *self.include_flags, *builtin]

    def find_library(self, name: str) -> Path:
        """The compiler's own copy of a run-time library. The path does not exist if there is none."""
        return Path(os.path.normpath(capture(self.compiler, f"-print-file-name={name}").strip()))

    def compile(self, sources: Sequence[Path]) -> dict[Path, Path]:
        """The object file of each source."""
        return _in_parallel(self._object, sources)

    def check_syntax(self, sources: Sequence[Path]) -> None:
        _in_parallel(lambda source: capture(*self._command(source), "-fsyntax-only"), sources)

    def link(self, output: Path, objects: Sequence[Path], libraries: Sequence[str], *flags: str) -> None:
        """`libraries` lie beside `output`, and are found there at run time."""
        capture(
            self.compiler,
            *self.acl.machine.flags,
            *objects,
            *flags,
            f"-L{output.parent}",
            "-Wl,--push-state,--no-as-needed",
            *(f"-l:{name}" for name in libraries),
            "-Wl,--pop-state",
            "-pthread",
            "-ldl",
            # ACL may need a newer libc than this compiler's, but our own objects must resolve.
            "-Wl,--no-undefined,--allow-shlib-undefined",
            # RPATH, not RUNPATH: another ACL on LD_LIBRARY_PATH must not replace the one that was bound.
            "-Wl,--disable-new-dtags,-rpath,$ORIGIN",
            "-Wl,-z,max-page-size=65536",  # Debian 12's linker for armhf allows for 4 KiB alone
            "-o",
            output,
        )

    @cached_property
    def _language_flags(self) -> list[str]:
        """The shim must see the headers as the library's own build did, and with their checks on."""
        defines = {
            "ARM_COMPUTE_ASSERTS_ENABLED": True,
            "ARM_COMPUTE_CPP_SCHEDULER": self.acl.has_option("cppthreads", default=True),
            "ARM_COMPUTE_OPENMP_SCHEDULER": self.acl.has_option("openmp"),
            "ARM_COMPUTE_ENABLE_NEON": "NE" in self.backends,
            "EGL_NO_X11": "GC" in self.backends,
        }
        return ["-std=c++17", *self.acl.machine.flags, *(f"-D{name}=1" for name, on in defines.items() if on)]

    @cached_property
    def include_flags(self) -> list[str]:
        # ACL's folders come first, or another ACL on the system would be found. One that also holds a C
        # library's headers has to come last.
        flags = [
            f"-idirafter{folder}" if (folder / "bits").is_dir() else f"-isystem{folder}"
            for folder in self.acl.include_dirs
        ]
        # ACL's copies of the EGL headers serve only where the system has none.
        bundled = [folder / "linux" for folder in self.acl.include_dirs if (folder / "linux/EGL").is_dir()]
        return flags + [f"-idirafter{folder}" for folder in bundled]

    def _command(self, source: Path) -> list[str | Path]:
        return [self.compiler, *self._language_flags, *self.include_flags, f"-I{SHIM}", source]

    def _object(self, source: Path) -> Path:
        # The generated tables only pass arguments on, and are most of the build time.
        flags = [*CODE_FLAGS, "-O2" if source.is_relative_to(SHIM) else "-O1"]
        if source.name == "worker.cpp":
            flags.append("-D__NO_INLINE__")  # glibc 2.38 inlines atoi() to a symbol that Debian 12 lacks

        def fill(folder: Path) -> None:
            start = time.monotonic()
            unplaced = [
                f"-ffile-prefix-map={path}/=" for path in (SHIM, source.parent, *self.acl.include_dirs)
            ]
            capture(*self._command(source), *flags, *unplaced, "-c", "-o", folder / "object.o")
            say(f"  compiled {source.name} in {time.monotonic() - start:.1f} s")

        key = cache.digest(self.identity, flags, cache.content_digest(with_own_headers(source)))
        return cache.entry(f"objects/{source.stem}-{key}", fill) / "object.o"


def with_own_headers(source: Path) -> set[Path]:
    """`source`, and the headers from its folder or include_shim/ that it includes, directly or not."""
    found: set[Path] = set()
    pending = [source]
    while pending:
        if (file := pending.pop().resolve()) not in found:
            found.add(file)
            names = re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', file.read_text(encoding="utf-8"), re.M)
            pending += [
                path for name in names for path in (file.parent / name, SHIM / name) if path.is_file()
            ]
    return found


def _in_parallel(work: Callable[[Path], Result], sources: Sequence[Path]) -> dict[Path, Result]:
    biggest_first = sorted(sources, key=lambda source: -source.stat().st_size)
    with ThreadPoolExecutor(job_count(BYTES_PER_JOB)) as pool:
        return dict(zip(biggest_first, pool.map(work, biggest_first), strict=True))
