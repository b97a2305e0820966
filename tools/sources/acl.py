"""One ready-built Arm Compute Library: its files, and what they say about how it was built."""

import ast
import mmap
import os
import re
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tools import cache
from tools.machines import Machine
from tools.shell import BuildError
from tools.sources import elf

# A back end is present when the library has the code of this class. Headers prove nothing: all are shipped.
BACKEND_WITNESSES = {
    "NE": "NEActivationLayer",
    "CPP": "CPPPermute",
    "CL": "CLActivationLayer",
    "GC": "GCActivationLayer",
}


@dataclass(frozen=True)
class Acl:
    library: Path
    include_dirs: tuple[Path, ...]
    notices: tuple[Path, ...]
    label: str = ""  # tells apart builds of one release for one CPU
    debian_root: Path | None = None
    compiler_suffix: str = ""  # of a g++ to prefer where it is installed, such as "-12"

    @property
    def key(self) -> str:
        return "-".join(filter(None, [self.version, self.machine.name, self.label]))

    @cached_property
    def machine(self) -> Machine:
        return elf.machine_of(self.library)

    @property
    def compiler(self) -> str:
        preferred = self.machine.compiler + self.compiler_suffix
        return preferred if shutil.which(preferred) else self.machine.compiler

    @property
    def libraries(self) -> list[Path]:
        """Older releases keep their kernels in a second library. Later ones build it too, as a duplicate."""
        core = self.library.with_name("libarm_compute_core.so")
        is_used = core.exists() and elf.soname(core) in elf.needed_libraries(self.library)
        return [self.library, core] if is_used else [self.library]

    def licence_texts(self) -> dict[str, bytes]:
        """By name. An install prefix may have no licence file, but each header opens with the notice."""
        if self.notices:
            return {notice.stem: notice.read_bytes() for notice in self.notices}
        header = (self.include_dirs[0] / "arm_compute/core/Types.h").read_bytes()
        return {"MIT": header[: header.index(b"*/") + 2]}

    @cached_property
    def version(self) -> str:
        if found := re.match(r"arm_compute_version=v?(\d\S*)", self._version_text):
            return re.sub(r"[^\w.-]", "_", found[1])
        # CMake and Bazel builds may embed no version, but their source tree has it.
        script = self.include_dirs[0] / "SConscript"
        if script.exists() and (found := re.search(r'^VERSION = "v([\w.-]+)"', script.read_text(), re.M)):
            return found[1]
        raise BuildError(f"{self.library} does not say which release of ACL it is")

    @cached_property
    def options(self) -> dict[str, str]:
        found = re.search(r"Build options: (\{.*\})", self._version_text)
        try:
            return {
                str(name): str(value) for name, value in ast.literal_eval(found[1] if found else "{}").items()
            }
        except (SyntaxError, ValueError):
            return {}

    def has_option(self, name: str, default: bool = False) -> bool:
        """A yes-or-no option, in any of the spellings that SCons takes."""
        return self.options.get(name, str(default)).lower() in ("1", "y", "yes", "t", "true", "on", "all")

    @cached_property
    def symbols(self) -> frozenset[str]:
        return frozenset().union(*(elf.exported_symbols(library) for library in self.libraries))

    @cached_property
    def backends(self) -> tuple[str, ...]:
        return tuple(
            backend
            for backend, name in BACKEND_WITNESSES.items()
            if any(symbol.startswith(f"_ZN11arm_compute{len(name)}{name}") for symbol in self.symbols)
        )

    @cached_property
    def fingerprint(self) -> str:
        """Changes when a header or a library does. It reads no contents, to be quick."""
        files = [str(library) for library in self.libraries]
        for include_dir in self.include_dirs:
            for name in ("arm_compute", "support", "src"):
                for folder, _, names in os.walk(include_dir / name):
                    files += [f"{folder}/{name}" for name in names if name.endswith((".h", ".hpp", ".inl"))]
        facts = [(os.path.basename(file), os.stat(file)) for file in files]
        return cache.digest(sorted((name, stat.st_size, stat.st_mtime_ns) for name, stat in facts))

    @cached_property
    def _version_text(self) -> str:
        elf.machine_of(self.library)  # a file that is no library gets that message first
        with self.library.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            start = data.find(b"arm_compute_version=")
            return data[start : data.find(b"\0", start)].decode(errors="replace") if start >= 0 else ""
