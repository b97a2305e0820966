"""The wheels for boards, installed by pip in Debian roots that have only Python, numpy and cffi."""

import functools
import importlib.util
import os
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from helpers import close, correlate, noise, onnx_model
from installing import USER_SCRIPT, attempt, succeed

import acl_py as acl
from tools.machines import AARCH64
from tools.packaging import wheel
from tools.shell import CHECKOUT
from tools.sources import locate
from tools.sources.elf import Need
from tools.testing import guest

pytestmark = pytest.mark.host


@pytest.fixture(scope="module")
def wheel_of(tmp_path_factory):
    @functools.cache
    def make(version, **variables):
        folder = tmp_path_factory.mktemp("wheel")
        command = [
            sys.executable,
            CHECKOUT / "build_acl.py",
            "wheel",
            "--target",
            "aarch64",
            "--output",
            "my dist",
        ]
        path = Path(succeed(*command, cwd=folder, ACL_VERSION=version, **variables).strip())
        assert path.parent == folder / "my dist"
        return path

    return make


def pip_install(python, path, target):
    """The board's Python runs this one's pip, and so it judges the tag."""
    runner = Path(importlib.util.find_spec("pip").origin).with_name("__pip-runner__.py")
    options = ["--isolated", "--no-index", "--no-deps", "--no-compile", "--target", target]
    return attempt(python, runner, "install", *options, path, cwd=path.parent)


@pytest.mark.parametrize(("version", "suite"), locate.SUITES.items())
def test_the_selftest_passes_in_process_on_a_bare_system(wheel_of, version, suite, tmp_path):
    python = guest.python(suite, AARCH64)
    installed = pip_install(python, wheel_of(version), tmp_path)
    assert installed.returncode == 0, installed.stderr
    location = str(tmp_path / "acl_py/__init__.py")
    assert succeed(python, "-c", USER_SCRIPT, cwd=tmp_path).splitlines() == ["in-process", version, location]
    succeed(python, "-m", "acl_py", "selftest", cwd=tmp_path, ACL_PY_TRANSPORT="in-process")

    notices = [path.read_text(encoding="utf-8") for path in tmp_path.glob("acl_py/_native/licenses/*")]
    for name in ("ARM Software", "GNU C Library", "libstdc++"):
        assert any(name in notice for notice in notices)


def test_a_file_from_this_machine_runs_from_the_old_wheel_on_a_bare_system(wheel_of, tmp_path):
    x, kernel, matrix = noise(1, 3, 6, 6), noise(4, 3, 3, 3), noise(6, 5)
    body = "y = Conv<pads=[1, 1, 1, 1]>(x, kernel) z = MatMul(y, matrix) s = Sigmoid(z) out = Mul(z, s)"
    model = onnx_model(f"(float[1, 3, 6, 6] x) => (float[] out) {{ {body} }}", kernel=kernel, matrix=matrix)
    acl.Pipeline.from_onnx(model).tune(1, progress=False).save(tmp_path / "net.acl")
    np.save(tmp_path / "x.npy", x)
    python = guest.python("bookworm", AARCH64)
    assert pip_install(python, wheel_of("20.08"), tmp_path).returncode == 0
    succeed(python, "-m", "acl_py", "run", "net.acl", "--input", "x=x.npy", "--output", "y.npz", cwd=tmp_path)
    z = correlate(x, kernel) @ matrix
    close(np.load(tmp_path / "y.npz")["out"], z / (1 + np.exp(-z)))
    assert "pip install onnx" in attempt(python, "-m", "acl_py", "run", "x.npy", cwd=tmp_path).stderr


@pytest.mark.on_a76
@pytest.mark.deselect_if(not os.environ.get("ACL_BUILD"), reason="compiles ACL; set ACL_BUILD=multi-isa")
@pytest.mark.parametrize(("cpu", "has_f16"), [("cortex-a53", False), ("cortex-a76", True)])
def test_the_multi_isa_wheel_runs_in_process_on_old_and_new_cpus(wheel_of, cpu, has_f16, tmp_path):
    # It needs the libraries of the compiler that built it.
    is_debian_12 = "VERSION_CODENAME=bookworm" in Path("/etc/os-release").read_text()
    python = guest.python("bookworm" if is_debian_12 else "trixie", AARCH64)
    installed = pip_install(python, wheel_of("24.11", ACL_BUILD="multi-isa"), tmp_path)
    assert installed.returncode == 0, installed.stderr
    run = functools.partial(succeed, python, cwd=tmp_path, ACL_PY_TRANSPORT="in-process", ACL_PY_CPU=cpu)
    info = run("-m", "acl_py", "info")
    assert "multi_isa=1" in info and ("F16 arithmetic on the CPU: available" in info) == has_f16
    for name in ("NEMatMul", "NEAbsLayer"):
        run("-m", "acl_py", "selftest", name)


def test_a_system_that_is_too_old(wheel_of, tmp_path):
    python = guest.python("bookworm", AARCH64)
    path = wheel_of("24.11")
    assert "not a supported wheel" in pip_install(python, path, tmp_path).stderr

    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            Path(archive.extract(member, tmp_path)).chmod(member.external_attr >> 16)
    refusal = attempt(python, "-c", USER_SCRIPT, cwd=tmp_path, ACL_PY_TRANSPORT="in-process").stderr
    assert "too old" in refusal
    assert "GLIBC_2.38" in refusal
    assert succeed(python, "-c", USER_SCRIPT, cwd=tmp_path).splitlines()[:2] == ["worker", "24.11"]


@pytest.mark.parametrize(
    ("versions", "glibc"),
    [
        (["GLIBC_2.2.5", "GLIBCXX_3.4.21", "GCC_3.0"], (2, 28)),
        (["GLIBC_2.34", "GLIBCXX_3.4.29"], (2, 34)),
        (["GLIBC_2.34", "GLIBCXX_3.4.30"], (2, 35)),
        (["GLIBC_2.38", "CXXABI_1.3.15"], (2, 39)),
        (["GLIBC_2.41", "GLIBCXX_3.4.32"], (2, 41)),
    ],
)
def test_the_tag_allows_for_libstdcxx(versions, glibc):
    assert wheel.glibc_floor([Need("library", version, "symbol") for version in versions]) == glibc
