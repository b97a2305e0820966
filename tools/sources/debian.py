"""Debian's packages for any CPU, unpacked in the cache. Nothing is installed, and root is not needed."""

import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from tools import cache, system
from tools.shell import capture, stage

SOURCE_PACKAGE = "arm-compute-library"


def root(suite: str, arch: str, packages: Iterable[str]) -> Path:
    """A folder with `packages` and all that they depend on, such as root("trixie", "arm64", ["python3"])."""
    names = sorted(packages)

    def unpack(folder: Path) -> None:
        system.require(system.DOWNLOADERS)
        with stage(f"Downloading {', '.join(names)} (Debian {suite}, {arch})"):
            capture(
                "mmdebstrap",
                "--variant=extract",
                # The default for other users, a user namespace, leaves files that they cannot delete.
                "--mode=chrootless" if os.geteuid() else "--mode=root",
                f"--keyring={system.DEBIAN_KEYRING}",
                '--aptopt=Acquire::Retries "3"',
                f"--arch={arch}",
                f"--include={','.join(names)}",
                suite,
                folder,
            )
        # qemu's -L would show these in place of the host's.
        for name in ("dev", "tmp", "var"):
            shutil.rmtree(folder / name, ignore_errors=True)
        if not (folder / "lib").exists():
            (folder / "lib").symlink_to("usr/lib")

    return cache.entry(_root_name(suite, arch, names), unpack)


def has_root(suite: str, arch: str, packages: Iterable[str]) -> bool:
    return (cache.folder() / _root_name(suite, arch, packages)).is_dir()


def source_archive(suite: str, unpacked_root: Path) -> Path:
    """ACL's source, as Debian has it before its own patches."""

    def download(folder: Path) -> None:
        system.require(system.DOWNLOADERS)
        scratch = folder / "apt"
        with stage(f"Downloading ACL's source (Debian {suite})"):
            shutil.move(_download_source(suite, _mirror(unpacked_root), scratch), folder)
        shutil.rmtree(scratch)

    return next(cache.entry(f"sources/{suite}", download).iterdir())


def internal_headers(suite: str, unpacked_root: Path) -> Path:
    """A folder with ACL's src/**/*.h, which declare the kernel classes and are only in the source package."""

    def unpack(folder: Path) -> None:
        patterns = [f"*/src/*.{suffix}" for suffix in ("h", "hpp", "inl")]
        options = ["--strip-components=1", "--no-same-owner", "--exclude=compute_kernel_writer"]
        capture(
            "tar",
            "-xf",
            source_archive(suite, unpacked_root),
            "-C",
            folder,
            *options,
            "--wildcards",
            *patterns,
        )

    return cache.entry(f"headers/{suite}", unpack)


def _root_name(suite: str, arch: str, packages: Iterable[str]) -> str:
    return f"roots/{suite}-{arch}-{cache.digest(sorted(packages))[:8]}"


def _mirror(unpacked_root: Path) -> str:
    """The mirror that mmdebstrap chose."""
    files = sorted((unpacked_root / "etc/apt").glob("sources.list*/*")) + [
        unpacked_root / "etc/apt/sources.list"
    ]
    text = "".join(file.read_text() for file in files if file.is_file())
    return str(re.findall(r"\w+://\S+", text)[0])


def _download_source(suite: str, mirror: str, state: Path) -> Path:
    """Uses an apt state of its own, so the system's sources and lists stay as they are."""
    for name in ("etc/apt/apt.conf.d", "etc/apt/preferences.d", "var/lib/apt/lists/partial", "var/cache/apt"):
        (state / name).mkdir(parents=True)
    (state / "status").touch()
    (state / "etc/apt/sources.list").write_text(
        f"deb-src [signed-by={system.DEBIAN_KEYRING}] {mirror} {suite} main\n"
    )
    (state / "apt.conf").write_text(
        f'Dir "{state}"; Dir::State::status "{state}/status"; Acquire::Retries "3";\n'
    )
    env = {"APT_CONFIG": str(state / "apt.conf")}
    capture("apt-get", "update", "--error-on=any", env=env)
    capture("apt-get", "source", "--download-only", SOURCE_PACKAGE, cwd=state, env=env)
    return next(state.glob("*.orig.tar.*"))
