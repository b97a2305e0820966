"""The loader and the C and C++ libraries that the worker carries, so that it runs on any system."""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from tools.compile.toolchain import Toolchain
from tools.shell import BuildError
from tools.sources import debian, elf
from tools.sources.locate import DEFAULT_VERSION, SUITES

# The stubs are for drivers that the worker loads later: they must match its libc.
ALWAYS = (
    "libc.so.6",
    "libm.so.6",
    "libstdc++.so.6",
    "libgcc_s.so.1",
    "libdl.so.2",
    "libpthread.so.0",
    "librt.so.1",
)
WHEN_NEEDED = ("libatomic.so.1", "libgomp.so.1")
DEBIAN_PACKAGES = ("libatomic1", "libgomp1", "libstdc++6")


def bundle(toolchain: Toolchain, binaries: Sequence[Path], needs: Sequence[elf.Need], native: Path) -> None:
    """Fills native/runtime/, a folder that no in-process load searches."""
    linked = {name for binary in binaries for name in elf.needed_libraries(binary)}
    names = [toolchain.acl.machine.loader, *ALWAYS, *linked.intersection(WHEN_NEEDED)]
    for files, documents in _candidates(toolchain, names):
        if all(name in files and files[name].exists() for name in names) and all(
            need.version in elf.defined_versions(files[need.library])
            for need in needs
            if need.library in names
        ):
            (native / "runtime").mkdir()
            for name in names:
                shutil.copy(files[name], native / "runtime" / name)
            for notice in documents:
                if notice.exists():
                    shutil.copyfile(notice, native / "licenses" / f"{notice.parent.name}.txt")
            return
    versions = ", ".join(sorted({need.version for need in needs}))
    raise BuildError(
        f"this ACL needs {versions}, which neither {toolchain.compiler} nor "
        f"Debian {SUITES[DEFAULT_VERSION]} has. Use the compiler that built it."
    )


def _candidates(toolchain: Toolchain, names: Sequence[str]) -> Iterator[tuple[dict[str, Path], list[Path]]]:
    """Matching sets of libraries, with their licence notices. The one that costs a download comes last."""
    machine = toolchain.acl.machine

    def notices(root: Path, suffix: str = "") -> list[Path]:
        return [root / f"usr/share/doc/{package}{suffix}/copyright" for package in ("libc6", "libstdc++6")]

    def in_root(root: Path) -> tuple[dict[str, Path], list[Path]]:
        paths = [folder / name for folder in machine.library_dirs(root) for name in names]
        return {path.name: path for path in paths if path.exists()}, notices(root)

    if toolchain.acl.debian_root:
        yield in_root(toolchain.acl.debian_root)
    suffix = "" if machine.is_host else f"-{machine.debian}-cross"
    yield {name: toolchain.find_library(name) for name in names}, notices(Path("/"), suffix)
    yield in_root(debian.root(SUITES[DEFAULT_VERSION], machine.debian, DEBIAN_PACKAGES))
