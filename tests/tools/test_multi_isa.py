"""ACL_BUILD=multi-isa, on a tiny SCons tree that stands in for ACL's source."""

import os
import re
import signal
import subprocess
import sys
import tarfile
import time

import pytest

from tools import shell
from tools.machines import AARCH64, ARMHF
from tools.shell import CHECKOUT, BuildError
from tools.sources import locate, multi_isa
from tools.testing import checks

pytestmark = pytest.mark.host

# Each "compilation" notes itself in $NOTES/log. That of d.cpp waits or fails if the test has left it a note.
SCONSTRUCT = """
import os
env = Environment(ENV=os.environ, tools=[])
objects = [env.Command(f"build/{one}.os", f"src/{one}.cpp", "sh cc -o $TARGET -c $SOURCE") for one in "abcde"]
link = f"cat $SOURCES > $TARGET; echo {GetOption('num_jobs')} >> $TARGET"
env.Command("build/libarm_compute.so", objects, link)
"""
COMPILER = """
if [ $4 = src/d.cpp ]; then
    if [ -e "$NOTES/fail" ]; then echo "d.cpp: error: no such type"; exit 1; fi
    if [ -e "$NOTES/wait" ]; then touch "$NOTES/waiting"; sleep 600; fi
fi
echo $4 >> "$NOTES/log"
cp $4 $2
"""
BUILD_WITH_ONE_JOB = """
import pathlib, sys
from tools import shell
from tools.sources import multi_isa
shell.core_count = lambda: 1
multi_isa.build(pathlib.Path(sys.argv[1]))
"""


@pytest.fixture
def archive(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "my cache"))
    monkeypatch.setenv("NOTES", str(tmp_path))
    files = {"SConstruct": SCONSTRUCT, "cc": COMPILER, **{f"src/{name}.cpp": name for name in "abcde"}}
    files |= {f"{folder}/kept.h": "" for folder in ("arm_compute", "include", "support", "src", "LICENSES")}
    for name, text in files.items():
        (tmp_path / "tree" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "tree" / name).write_text(text)
    with tarfile.open(tmp_path / "acl.tar", "w") as packed:
        packed.add(tmp_path / "tree", "tree")
    return tmp_path / "acl.tar"


def machine_with(monkeypatch, cores, gigabytes):
    monkeypatch.setattr(shell, "core_count", lambda: cores)
    monkeypatch.setattr(shell, "available_memory", lambda: int(gigabytes * 2**30))


def test_it_shows_progress_and_is_built_once(archive, monkeypatch, capsys):
    machine_with(monkeypatch, cores=8, gigabytes=4)
    monkeypatch.setattr(multi_isa, "_SECONDS_BETWEEN_REPORTS", 0)
    built = multi_isa.build(archive)
    shown = capsys.readouterr().err
    assert "5 files to compile, 3 at a time" in shown
    assert set(re.findall(r"(\d) of 5 files, about \d+ min left", shown)) == set("12345")
    assert (built / "build/libarm_compute.so").read_text() == "abcde3\n"
    assert os.listdir(built / "src") == ["kept.h"]
    assert [path for path in built.parent.iterdir() if path.is_dir()] == [built]
    assert multi_isa.build(archive) == built and not capsys.readouterr().err


def test_the_time_left_follows_the_pace_so_far():
    assert multi_isa.progress(100, 700, 120).strip() == "100 of 700 files, about 12 min left"


@pytest.mark.parametrize(("cores", "gigabytes", "jobs"), [(4, 0.5, 1), (4, 2.5, 2), (4, 64, 4)])
def test_memory_limits_the_jobs(monkeypatch, cores, gigabytes, jobs):
    machine_with(monkeypatch, cores, gigabytes)
    assert shell.job_count(2**30) == jobs


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "power cut"])
def test_it_carries_on_after_an_interruption(archive, tmp_path, capsys, ending):
    (tmp_path / "wait").touch()
    command = [sys.executable, "-c", BUILD_WITH_ONE_JOB, archive]
    with subprocess.Popen(command, cwd=CHECKOUT, start_new_session=True, stderr=subprocess.DEVNULL) as first:
        while not (tmp_path / "waiting").exists():
            assert first.poll() is None
            time.sleep(0.05)
        os.killpg(first.pid, ending)
    (tmp_path / "wait").unlink()
    assert (multi_isa.build(archive) / "build/libarm_compute.so").read_text().startswith("abcde")
    assert sorted((tmp_path / "log").read_text().split()) == [f"src/{name}.cpp" for name in "abcde"]
    assert "2 files to compile" in capsys.readouterr().err


def test_a_failure_shows_the_compiler_s_words(archive, tmp_path):
    (tmp_path / "fail").touch()
    with pytest.raises(BuildError, match="(?s)ACL does not build in .*d.cpp: error: no such type"):
        multi_isa.build(archive)


@pytest.fixture
def asked(monkeypatch):
    for name in ("ACL_ROOT", "ACL_VERSION"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("ACL_BUILD", "multi-isa")


def test_every_route_asks_for_it(asked, monkeypatch):
    import build_acl
    from tools.packaging.hook import BuildHook

    class Reached(Exception):
        pass

    def build(archive):
        raise Reached

    monkeypatch.setattr(multi_isa, "build", build)
    monkeypatch.setattr(locate.debian, "source_archive", lambda suite, root: None)
    monkeypatch.setattr(locate.debian, "root", lambda *arguments: None)
    monkeypatch.setattr(build_acl.system, "install", lambda packages: None)
    monkeypatch.setattr(build_acl.environment, "prepare", lambda test_tools: None)
    assert len(checks.choices()) == 1
    for arguments in (["run", "-V"], ["build"], ["test"], ["bench"], ["wheel", "--target", "aarch64"]):
        with pytest.raises(Reached):
            build_acl.main(arguments)
    for version in ("standard", "editable"):
        with pytest.raises(Reached):
            BuildHook.__new__(BuildHook).initialize(version, {})


@pytest.mark.parametrize(
    ("variables", "target", "message"),
    [
        ({"ACL_BUILD": "fast"}, AARCH64, "set it to multi-isa, or unset it"),
        ({"ACL_VERSION": "20.08"}, AARCH64, "not 20.08 for aarch64"),
        ({}, ARMHF, "not 24.11 for armhf"),
    ],
)
def test_what_it_cannot_build_is_refused(asked, monkeypatch, variables, target, message):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(BuildError, match=message):
        locate.choose(target)
