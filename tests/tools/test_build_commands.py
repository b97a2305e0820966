"""build_acl.py as a user runs it, in a copy of the checkout."""

import re
import sys
import uuid

import pytest
from installing import USER_SCRIPT, attempt, copy_checkout, succeed

from tools.machines import default_target
from tools.sources import locate
from tools.testing import checks

pytestmark = pytest.mark.host


@pytest.fixture
def checkout(tmp_path):
    folder = copy_checkout(tmp_path / "my checkout")
    (folder / ".venv").symlink_to(sys.prefix)
    return folder


def build_acl(checkout, *arguments, **variables):
    return attempt(sys.executable, checkout / "build_acl.py", *arguments, cwd=checkout.parent, **variables)


def test_only_what_changed_is_rebuilt(checkout):
    def run():
        done = build_acl(checkout, "run", "-c", USER_SCRIPT, ACL_VERSION="24.11")
        assert done.stdout.splitlines()[1:] == ["24.11", str(checkout / "acl_py/__init__.py")], done.stderr
        return done.stderr

    assert "Building" in run()
    with (checkout / "acl_py/errors.py").open("a") as file:
        file.write("# edited\n")
    assert run() == ""
    with (checkout / "include_shim/worker.cpp").open("a") as file:
        file.write(f"// {uuid.uuid4()}\n")
    assert re.findall(r"compiled (\S+)", run()) == ["worker.cpp"]

    assert build_acl(checkout, "run", "-c", "raise SystemExit(7)", ACL_VERSION="24.11").returncode == 7
    # With no ACL_PY_BUILD, the links in the checkout lead to that build.
    assert succeed(sys.executable, "-c", USER_SCRIPT, cwd=checkout).splitlines()[1] == "24.11"


def test_acl_root_takes_a_release_archive(checkout, tmp_path):
    debian = locate.Choice("24.11", default_target()).fetch()
    archive = tmp_path / "my archive"
    (archive / "lib/armv8a-neon-cl").mkdir(parents=True)
    for library in debian.libraries:
        (archive / "lib/armv8a-neon-cl" / library.name).symlink_to(library)
    (archive / "include").mkdir()
    for folder in (path for include_dir in debian.include_dirs for path in include_dir.iterdir()):
        parent = archive if folder.name in ("arm_compute", "src", "support", "utils") else archive / "include"
        (parent / folder.name).symlink_to(folder)
    done = build_acl(checkout, "run", "-c", USER_SCRIPT, ACL_ROOT=archive, ACL_VERSION="20.08")
    assert done.stdout.splitlines()[1:2] == ["24.11"], done.stderr
    notice = checkout / "acl_py/_native/licenses/arm_compute-MIT.txt"
    assert "Permission is hereby granted" in notice.read_text()


def test_a_mistake_gets_one_message_and_no_traceback(checkout):
    done = build_acl(checkout, "build", ACL_ROOT=checkout / "nowhere")
    assert done.returncode == 1
    assert done.stderr == f"[acl_py] error: ACL_ROOT is {checkout / 'nowhere'}, which is not a folder\n"


def test_the_totals_count_every_kind_of_failure(tmp_path):
    (tmp_path / "test_sample.py").write_text(
        "import pytest\n"
        "def test_passes(): pass\n"
        "def test_fails(): assert False\n"
        "def test_has_no_fixture(missing): pass\n"
        "def test_skips(): pytest.skip()\n"
    )
    attempt(sys.executable, "-m", "pytest", "--junit-xml=results.xml", cwd=tmp_path)
    report = checks.Report()
    report.end_stage("pytest", False, checks.count_outcomes(tmp_path / "results.xml"))
    assert report.counts == {"passed": 1, "failed": 2, "skipped": 1}
    report.end_stage("a linter", False)
    assert report.counts["failed"] == 3
