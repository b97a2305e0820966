"""deselect_if, and the account of the tests that no session ran."""

import os
import shutil
import sys

import pytest
from installing import succeed

from tools.shell import CHECKOUT
from tools.testing import ledger

pytestmark = pytest.mark.host
SAMPLE = """
import os, pytest

@pytest.mark.xdist_group("renames its tests")
def test_always(): pass

@pytest.mark.deselect_if(os.environ["CPU"] != "new", reason="needs a new CPU")
def test_on_a_new_cpu(): assert os.environ["CPU"] == "new"

@pytest.mark.gpu
def test_on_a_gpu(): pass

@pytest.mark.parametrize("kind", ["a", pytest.param("b", marks=pytest.mark.deselect_if(True, reason="no"))])
def test_kinds(kind): assert kind == "a"
"""


def test_a_test_that_no_session_runs_needs_a_reason(tmp_path, capsys):
    for name in ("conftest.py", "made_up.py"):
        shutil.copy(CHECKOUT / "tests" / name, tmp_path)
    (tmp_path / "test_it.py").write_text(SAMPLE)
    folder, excuses = tmp_path / "ledger", tmp_path / "excuses.txt"
    folder.mkdir()

    def session(cpu):
        command = [sys.executable, "-m", "pytest", "-n1", "--dist=loadgroup", "-m", "not gpu"]
        paths = {name: os.environ[name] for name in ("PYTHONPATH", "ACL_PY_BUILD")}
        return succeed(*command, cwd=tmp_path, CPU=cpu, ACL_PY_TEST_LEDGER=folder, **paths)

    never = ["test_it.py::test_kinds[b]", "test_it.py::test_on_a_gpu"]
    assert "skipped" not in session("old")
    assert ledger.never_run(folder) == [*never, "test_it.py::test_on_a_new_cpu"]
    session("new")
    assert ledger.never_run(folder) == never

    excuses.write_text("There is no b:\n    test_it.py::*[b]\n")
    assert not ledger.audit(folder, excuses)
    assert capsys.readouterr().out.endswith("gives no reason:\n    test_it.py::test_on_a_gpu\n")
    excuses.write_text("There is no b:\n    test_it.py::*[b]\n\nNo GPU:\n    *_gpu\n")
    assert ledger.audit(folder, excuses)
    assert capsys.readouterr().out == f"There is no b:\n    {never[0]}\nNo GPU:\n    {never[1]}\n"
