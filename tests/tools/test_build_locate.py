"""Which ACL is chosen. The files here hold only what the choice reads: an ELF header and a version string."""

import os
from pathlib import Path

import pytest

from tools.machines import AARCH64, ARMHF, X86_64, Machine
from tools.shell import BuildError
from tools.sources import locate

pytestmark = pytest.mark.host


@pytest.fixture(autouse=True)
def on_a_board_with_no_acl(tmp_path, monkeypatch):
    for name in ("ACL_ROOT", "ACL_VERSION"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(Machine, "is_host", property(lambda machine: machine is AARCH64))
    monkeypatch.setattr(locate, "SYSTEM_PREFIX", tmp_path / "system")


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("ACL_ROOT", str(tmp_path / "my acl"))
    return tmp_path / "my acl"


def write(path, content=b""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def library(folder, machine=AARCH64, version="23.08", **options):
    header = b"\x7fELF".ljust(18, b"\0") + machine.elf_code.to_bytes(2, "little")
    text = f"arm_compute_version=v{version} Build options: {options} Git hash=b'1'\0"
    return write(folder / "libarm_compute.so", header + text.encode())


def headers(folder):
    return write(folder / "arm_compute/core/Types.h")


@pytest.mark.parametrize(
    ("library_dir", "header_dir"),
    [
        ("lib", "include"),
        ("lib64", "include"),
        ("lib/aarch64-linux-gnu", "include/aarch64-linux-gnu"),
        ("usr/lib/aarch64-linux-gnu", "usr/include/aarch64-linux-gnu"),
        ("build", "."),
        ("build/release", "."),
        ("lib/armv8a-neon", "."),
    ],
)
def test_acl_root_layouts(root, library_dir, header_dir):
    expected = library(root / library_dir, neon="1")
    headers(root / header_dir)
    acl = locate.choose().fetch()
    assert (acl.library, acl.include_dirs[0]) == (expected, root / header_dir)
    assert (acl.version, acl.options) == ("23.08", {"neon": "1"})


def test_an_archive_gives_its_most_widely_useful_variant_unless_one_is_named(root, monkeypatch):
    headers(root)
    library(root / "lib/a", ARMHF, arch="armv7a", opencl="1")
    named = library(root / "lib/b", arch="armv8.2-a", opencl="1")
    library(root / "lib/c", arch="armv8a", opencl="1", asserts="1")
    library(root / "lib/d", arch="armv8a", opencl="1", debug="True")
    library(root / "lib/e", arch="armv8a", opencl="0")
    best = library(root / "lib/f", arch="armv8a", opencl="1")
    default = locate.choose().fetch()
    monkeypatch.setenv("ACL_ROOT", str(named.parent))
    picked = locate.choose().fetch()
    assert (default.library, picked.library) == (best, named)
    assert default.key != picked.key


def test_the_order_of_choice(tmp_path, monkeypatch):
    assert locate.choose() == locate.Choice("24.11", AARCH64)

    on_system = library(locate.SYSTEM_PREFIX / "lib/aarch64-linux-gnu", version="20.08")
    assert locate.choose().fetch().library == on_system
    assert locate.choose(ARMHF) == locate.Choice("24.11", ARMHF)

    monkeypatch.setenv("ACL_VERSION", "20.08")
    assert locate.choose() == locate.Choice("20.08", AARCH64)

    own = library(tmp_path / "own/build", X86_64)
    headers(tmp_path / "own")
    monkeypatch.setenv("ACL_ROOT", str(tmp_path / "own"))
    assert (locate.choose().fetch().library, locate.choose().machine) == (own, X86_64)


def test_the_fingerprint_follows_the_headers_and_the_library(root):
    files = [headers(root), library(root / "build")]
    seen = {locate.choose().fetch().fingerprint for _ in range(2)}
    assert len(seen) == 1
    for file in files:
        os.utime(file, (1, 1))
        seen.add(locate.choose().fetch().fingerprint)
    assert len(seen) == 3


@pytest.mark.parametrize(
    ("prepare", "message"),
    [
        (lambda root: None, "not a folder"),
        (Path.mkdir, "no libarm_compute.so"),
        (lambda root: library(root / "lib"), "no headers"),
        (lambda root: [headers(root), write(root / "lib/libarm_compute.so")], "not a Linux library"),
        (lambda root: [headers(root), library(root / "lib", ARMHF)], "for armhf, not aarch64"),
        (lambda root: [headers(root), library(root / "lib", version="")], "which release"),
    ],
)
def test_a_bad_acl_root_is_explained(root, prepare, message):
    prepare(root)
    with pytest.raises(BuildError, match=message):
        locate.choose(AARCH64)


def test_an_unknown_version_lists_the_known_ones(monkeypatch):
    monkeypatch.setenv("ACL_VERSION", "23.08")
    with pytest.raises(BuildError, match=r"24\.11 and 20\.08.*ACL_ROOT"):
        locate.choose()
