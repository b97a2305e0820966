"""Installing system packages, against an apt-get and a sudo that only keep a log."""

import io
import os
import sys

import pytest

from tools import system
from tools.shell import BuildError

pytestmark = pytest.mark.host

INSTALL = "apt-get install -y --no-install-recommends one two"


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def log(tmp_path, monkeypatch):
    scripts = {
        "apt-get": 'echo "apt-get $*" >> log\nif [ "$1" = install ]; then : > one; : > two; fi',
        "sudo": 'printf "sudo " >> log\n"$@"',
    }
    for name, text in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    monkeypatch.setattr(sys, "stdin", io.StringIO())
    (tmp_path / "log").touch()
    return lambda: (tmp_path / "log").read_text().splitlines()


@pytest.fixture
def packages(tmp_path):
    return [system.Package(name, "is needed", (tmp_path / name,)) for name in ("one", "log", "two", "one")]


@pytest.mark.parametrize(("user", "prefix"), [(0, ""), (1000, "sudo ")])
def test_only_missing_packages_are_installed_and_only_once(log, packages, monkeypatch, capfd, user, prefix):
    monkeypatch.setattr(os, "geteuid", lambda: user)
    system.install(packages)
    system.install(packages)
    assert log() == [f"{prefix}apt-get update", prefix + INSTALL]
    assert "one: is needed\n  two: is needed" in capfd.readouterr().err


def test_a_terminal_is_asked_first(log, packages, monkeypatch):
    for refusal in ("n\n", ""):
        monkeypatch.setattr(sys, "stdin", Terminal(refusal))
        with pytest.raises(BuildError, match=f"sudo {INSTALL}"):
            system.install(packages)
    assert log() == []
    monkeypatch.setattr(sys, "stdin", Terminal("y\n"))
    system.install(packages)
    assert log()[-1] == f"sudo {INSTALL}"


def test_a_package_that_apt_did_not_bring_is_an_error(log):
    with pytest.raises(BuildError, match="three: is needed"):
        system.install([system.Package("three", "is needed", ("three",))])


def test_a_system_without_apt_gets_the_list(log, packages, tmp_path):
    (tmp_path / "apt-get").unlink()
    with pytest.raises(BuildError, match=INSTALL):
        system.install(packages)
    assert log() == []
