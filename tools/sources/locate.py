"""Choosing an ACL: ACL_ROOT, then ACL_BUILD or ACL_VERSION, the system's on Arm, and Debian's default."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from tools import cache, system
from tools.machines import AARCH64, X86_64, Machine, default_target
from tools.shell import BuildError
from tools.sources import debian, multi_isa
from tools.sources.acl import Acl

SUITES = {"24.11": "trixie", "20.08": "bookworm"}
DEFAULT_VERSION = "24.11"
# With a newer g++, the shim would need a newer libstdc++ than Debian 12 has.
COMPILER_SUFFIXES = {"20.08": "-12"}
PACKAGES = ("libarm-compute-dev",)
SYSTEM_PREFIX = Path("/usr")

# An install prefix, Arm's release archive (lib/<variant>/) and a source tree (build/, or build/<build_dir>/).
LIBRARY_FOLDERS = (".", "lib", "lib64", "lib/*", "build", "build/*", "usr/lib/*")


@dataclass(frozen=True)
class Choice:
    """An ACL that may not be downloaded yet, so that missing tools can be listed before any is used."""

    version: str
    machine: Machine
    on_disk: Acl | None = None
    from_debian: bool = True
    from_source: bool = False

    def packages(self, *, for_board: bool = False) -> list[system.Package]:
        """The system packages for building it, and running it here or else on a board."""
        packages = [system.compiler(self.machine, self._compiler_suffix if for_board else "")]
        if self._downloads and not debian.has_root(SUITES[self.version], self.machine.debian, PACKAGES):
            packages += system.DOWNLOADERS
        if not for_board and not self.machine.is_host:
            packages.append(system.emulator(self.machine))
        # The EGL headers that ACL bundles include Xlib on x86, and its Status macro breaks ACL.
        if self.on_disk and self.machine is X86_64 and self.on_disk.has_option("gles_compute"):
            packages.append(system.EGL_HEADERS)
        return packages

    def fetch(self) -> Acl:
        if self.on_disk and not self._downloads:
            return self.on_disk
        suite = SUITES[self.version]
        root = debian.root(suite, self.machine.debian, PACKAGES)
        if self.from_source:
            built = multi_isa.build(debian.source_archive(suite, root))
            return replace(in_folder(built, self.machine), label=multi_isa.LABEL)
        unpacked = _installed(root / "usr", self.machine)
        acl = self.on_disk or replace(unpacked, debian_root=root, compiler_suffix=self._compiler_suffix)
        if self.version != DEFAULT_VERSION:  # 20.08's kernel headers are public
            return acl
        return replace(acl, include_dirs=(*acl.include_dirs, debian.internal_headers(suite, root)))

    @property
    def _compiler_suffix(self) -> str:
        return "" if self.on_disk else COMPILER_SUFFIXES.get(self.version, "")

    @property
    def _downloads(self) -> bool:
        """The system's 24.11 lacks the internal headers too."""
        return self.from_debian and (self.on_disk is None or self.version == DEFAULT_VERSION)


def is_chosen_by_environment() -> bool:
    return any(map(os.environ.get, ("ACL_ROOT", "ACL_BUILD", "ACL_VERSION")))


def choose(target: Machine | None = None) -> Choice:
    """The ACL that the environment asks for. `target` insists on a CPU."""
    machine = target or default_target()
    if root := os.environ.get("ACL_ROOT"):
        acl = in_folder(Path(root).expanduser().resolve(), machine)
        if target and acl.machine is not target:
            raise BuildError(
                f"ACL_ROOT holds a library for {acl.machine.name}, not {target.name}: {acl.library}"
            )
        return Choice(acl.version, acl.machine, acl, from_debian=False)
    if kind := os.environ.get("ACL_BUILD"):
        return _from_source(kind, machine)
    if version := os.environ.get("ACL_VERSION"):
        if version.removeprefix("v") not in SUITES:
            raise BuildError(
                f"ACL_VERSION is {version!r}, but Debian has {' and '.join(SUITES)}. "
                "For another release, build or unpack it and set ACL_ROOT."
            )
        return Choice(version.removeprefix("v"), machine)
    acl = replace(_installed(SYSTEM_PREFIX, machine), label="system")
    if machine.is_host and acl.library.exists():
        return Choice(acl.version, machine, acl)
    return Choice(DEFAULT_VERSION, machine)


def _from_source(kind: str, machine: Machine) -> Choice:
    if kind != multi_isa.LABEL:
        raise BuildError(
            f"ACL_BUILD is {kind!r}; set it to {multi_isa.LABEL}, or unset it for Debian's binary"
        )
    version = os.environ.get("ACL_VERSION", "").removeprefix("v") or DEFAULT_VERSION
    if (version, machine) != (DEFAULT_VERSION, AARCH64):
        raise BuildError(
            f"ACL_BUILD={kind} builds {DEFAULT_VERSION} for aarch64, not {version} for {machine.name}"
        )
    return Choice(version, machine, from_source=True)


def in_folder(root: Path, preferred: Machine) -> Acl:
    """The ACL under `root`. To pick one of several variants, `root` may be that library's own folder."""
    if not root.is_dir():
        raise BuildError(f"ACL_ROOT is {root}, which is not a folder")
    libraries = sorted({path for name in LIBRARY_FOLDERS for path in root.glob(f"{name}/libarm_compute.so")})
    if not libraries:
        raise BuildError(
            f"ACL_ROOT is {root}, but there is no libarm_compute.so in it or in its lib/ or build/. "
            "Build ACL as a shared library first; a static one is not enough."
        )
    return min(map(_around, libraries), key=lambda acl: _drawbacks(acl, preferred))


def _drawbacks(acl: Acl, preferred: Machine) -> tuple[bool, ...]:
    """Ranks a release archive's variants: one that runs on any board, at full speed, with most back ends."""
    return (
        acl.machine is not preferred,
        bool(re.search(r"v8\.\d|v9|sve", acl.options.get("arch", ""))),
        acl.has_option("debug"),
        acl.has_option("asserts"),
        not acl.has_option("neon", default=True),
        not acl.has_option("opencl"),
    )


def _around(library: Path) -> Acl:
    """Finds the headers and the licence that belong to `library`."""
    for prefix in library.parents[:3]:
        for headers in (prefix, prefix / "include", prefix / "include" / library.parent.name):
            if (headers / "arm_compute/core/Types.h").exists():
                include_dirs = [folder for folder in (headers, headers / "include") if folder.is_dir()]
                return Acl(library, tuple(include_dirs), _notices(prefix), label=cache.digest(library)[:8])
    raise BuildError(f"found {library}, but no headers (arm_compute/core/Types.h) in the folders above it")


def _installed(prefix: Path, machine: Machine) -> Acl:
    library = prefix / "lib" / machine.triplet / "libarm_compute.so"
    return Acl(library, (prefix / "include" / machine.triplet,), _notices(prefix))


def _notices(prefix: Path) -> tuple[Path, ...]:
    patterns = ("LICENSE*", "LICENSES/*", "share/doc/libarm-compute-dev/copyright")
    return tuple(path for pattern in patterns for path in sorted(prefix.glob(pattern)) if path.is_file())
