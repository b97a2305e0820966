"""The three pip routes. Each package is used with its checkout and cache gone, and qemu alone on PATH."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from installing import USER_SCRIPT, attempt, copy_checkout, succeed

from tools import cache
from tools.compile import build
from tools.machines import default_target
from tools.sources import locate

pytestmark = pytest.mark.host

MACHINE = default_target()


def link_or_copy(source, destination):
    try:
        os.link(source, destination)
    except OSError:  # another file system
        shutil.copy2(source, destination)


def copy_cache(home):
    """A cache that can be deleted, filled so that pip has nothing to download or compile."""
    acl = locate.Choice("24.11", MACHINE).fetch()
    build.build(acl)
    kinds = [cache.folder() / kind for kind in ("headers", "generated", "objects")]
    for entry in [acl.debian_root, *(path for kind in kinds for path in kind.iterdir())]:
        if entry.suffix not in (".lock", ".partial", ".old"):
            copy = home / "acl_py" / entry.relative_to(cache.folder())
            shutil.copytree(entry, copy, symlinks=True, copy_function=link_or_copy)
    return home


def from_folder(checkout, variables):
    return "."


def from_git(checkout, variables):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], [*identity, "commit", "-m", "Test"]):
        succeed("git", *arguments, cwd=checkout)
    return f"git+{checkout.as_uri()}"


def from_sdist(checkout, variables):
    # With no format named, `build` makes the wheel from the sdist.
    succeed(sys.executable, "-m", "build", "--no-isolation", cwd=checkout, **variables)
    (wheel,) = checkout.glob("dist/*.whl")
    assert wheel.name.endswith(f"-py3-none-linux_{os.uname().machine}.whl")
    return wheel


def install(folder, route):
    """The Python of a new venv with acl_py in it."""
    checkout = copy_checkout(folder / "my checkout")
    variables = {"XDG_CACHE_HOME": copy_cache(folder / "my cache"), "ACL_VERSION": "24.11"}
    python = folder / "my venv/bin/python"
    succeed(sys.executable, "-m", "venv", "--without-pip", python.parents[1], cwd=folder)
    pip = [sys.executable, "-m", "pip", "--python", python]
    succeed(*pip, "install", "--no-compile", route(checkout, variables), cwd=checkout, **variables)
    shutil.rmtree(checkout)
    shutil.rmtree(variables["XDG_CACHE_HOME"])
    return python


def assert_works(python, folder):
    only_qemu = folder / "bin"
    only_qemu.mkdir()
    if not MACHINE.is_host:
        emulator = Path(next(filter(None, map(shutil.which, MACHINE.emulators))))
        (only_qemu / emulator.name).symlink_to(emulator)
    _, version, location = succeed(python, "-c", USER_SCRIPT, cwd=folder, PATH=only_qemu).splitlines()
    assert version == "24.11"
    assert Path(location).is_relative_to(python.parents[1])


@pytest.mark.parametrize("route", [from_folder, from_git])
def test_pip_install(route, tmp_path):
    assert_works(install(tmp_path, route), tmp_path)


def test_pip_lists_all_that_is_missing_and_installs_none_of_it(tmp_path):
    apt = tmp_path / "apt-get"
    apt.write_text(f"#!/bin/sh\n: > '{tmp_path}/apt was run'\n")
    apt.chmod(0o755)
    done = attempt(
        *(sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "."),
        cwd=copy_checkout(tmp_path / "checkout"),
        PATH=tmp_path,
        XDG_CACHE_HOME=tmp_path,
        ACL_VERSION="24.11",
    )
    assert done.returncode != 0
    (command,) = [line for line in done.stderr.splitlines() if "apt-get install" in line]
    for package in ["g++", "mmdebstrap", *([] if MACHINE.is_host else ["qemu-user-static"])]:
        assert f" {package}" in command
    assert "Traceback" not in done.stderr
    assert not (tmp_path / "apt was run").exists()


@pytest.mark.xdist_group("wheel from the sdist")
class TestWheelFromTheSdist:
    @pytest.fixture(scope="class")
    @staticmethod
    def python(tmp_path_factory):
        return install(tmp_path_factory.mktemp("sdist"), from_sdist)

    def test_it_works(self, python, tmp_path):
        assert_works(python, tmp_path)

    def test_the_command_is_installed(self, python, tmp_path):
        assert "24.11" in succeed(python.with_name("acl-py"), "info", cwd=tmp_path)

    def test_without_qemu_the_message_names_the_package(self, python, tmp_path):
        done = attempt(python, "-c", USER_SCRIPT, cwd=tmp_path, PATH=tmp_path, ACL_PY_CPU="cortex-a53")
        assert "UnavailableError" in done.stderr
        assert "apt-get install qemu-user-static" in done.stderr

    def test_a_sysroot_that_is_no_root_is_named(self, python, tmp_path):
        done = attempt(
            python, "-c", USER_SCRIPT, cwd=tmp_path, ACL_PY_SYSROOT=tmp_path, ACL_PY_TRANSPORT="worker"
        )
        assert f"ACL_PY_SYSROOT must be a root for {MACHINE.name}" in done.stderr

    def test_mypy_finds_a_users_mistakes_and_nothing_else(self, python, tmp_path):
        mistakes = ["acl.NEActivationLayr()", 'relu.configure(src, dst, "relu")']
        lines = [*USER_SCRIPT.splitlines(), *mistakes]
        (tmp_path / "script.py").write_text("\n".join(lines))
        mypy = [sys.executable, "-m", "mypy", "--strict", "--python-executable", python]
        report = attempt(*mypy, "script.py", cwd=tmp_path).stdout
        faulted = [lines[int(line.split(":")[1]) - 1] for line in report.splitlines() if ": error:" in line]
        assert faulted == mistakes, report

    def test_help_shows_names_types_and_descriptions(self, python, tmp_path):
        text = succeed(python, "-c", "import acl_py as acl; help(acl.NERNNLayer.configure)", cwd=tmp_path)
        assert re.search(r"recurrent_weights: '?ITensor", text)
        assert re.search(r"^ +recurrent_weights\b.*num_units", text, re.M)
