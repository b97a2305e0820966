"""acl-py faults, the self-test's remedies and raw mode, and pytest's --acl-raw."""

import json
import re
from xml.etree import ElementTree

import pytest

WRONG, REFUSED = "concatenate-batch-requantization", "concatenate-one-input"

FAULTS_THAT_MISBEHAVE = """
    import os, signal, sys
    import acl_py as acl
    from acl_py._cli import faults, main
    from acl_py._faults.problem import Problem, given, expect
    from acl_py._faults.record import Limit, Need, Refusal, Symptom, Where

    def record(id, reproducer, symptom=Symptom.WRONG, family="Copy", **where):
        place = Where(family, seen="19.05", **where)
        rest = dict(applies=bool, remedy=Refusal("no"), reproducer=reproducer, symptom=symptom)
        return Limit(id, "Bad", place, **rest)

    def crash():
        os.kill(acl.process_id(), signal.SIGKILL)
        return copy_gives(1)()

    def copy_gives(*values):
        return lambda: Problem(given([1]), expect(values))

    made_up = [
        record("crash", crash),
        record("sound", copy_gives(1)),
        record("wrong", copy_gives(2)),
        record("refused", copy_gives(1, 1), Symptom.REFUSED),
        record("refused-for-another-reason", copy_gives(1, 1)),
        record("other-cpu", copy_gives(2), needs=[Need("a rare CPU", bool)]),
        record("no-such-class", copy_gives(2), family="Future"),
    ]
    faults.all_faults = lambda: made_up
    sys.exit(main(["faults", "--json"]))
"""

# Two rows. The first has a fault that crashes ACL unless it is remedied.
SELFTEST_THAT_CRASHES_RAW = """
    import os, signal, sys
    import acl_py as acl
    from acl_py._cli import catalogue, main, selftest
    from acl_py._mirror.request import is_raw

    good = selftest.cases_for("NECopy")[0]

    def crashing(draw):
        if is_raw():
            os.kill(acl.process_id(), signal.SIGKILL)
        return good.problem(draw)

    cases = dict(NECrashing=[good._replace(function=crashing, variant={})], NESound=[good])
    catalogue.LAYERS, selftest.cases_for = list(cases), cases.get
    sys.exit(main(["selftest", *sys.argv[1:]]))
"""


def test_faults_runs_the_reproducers_of_a_class(command):
    reports = {one["id"]: one for one in json.loads(command("faults", "NEConcatenateLayer", "--json"))}
    assert reports[WRONG]["present"] is True and reports[REFUSED]["present"] is True
    assert (reports[WRONG]["kind"], reports[WRONG]["source"]) == (
        "defect",
        "CpuConcatenateBatchKernel.cpp: batch_concat",
    )
    assert (reports[REFUSED]["kind"], reports[REFUSED]["source"]) == ("limit", None)
    assert "single input" in reports[REFUSED]["summary"] and "Copy" in reports[REFUSED]["remedy"]


def test_faults_as_text(command):
    text = command("faults", WRONG)
    assert (
        text.startswith(f"present {WRONG} (defect)\n") and "Remedy: " in text and "out of tolerance" in text
    )
    assert text.endswith("1 present, 0 absent, 0 not run\n")
    assert "no fault's id or class matches 'zzz'" in command("faults", "zzz", status=2)


def test_present_is_true_false_or_null_and_a_crash_spoils_no_other(python):
    result = python(code=FAULTS_THAT_MISBEHAVE)
    assert result.returncode == 0, result.stderr
    reports = json.loads(result.stdout)
    assert {one["id"]: one["present"] for one in reports} == {
        **{"crash": True, "sound": False, "wrong": True, "refused": True},
        **dict.fromkeys(["refused-for-another-reason", "other-cpu", "no-such-class"]),
    }
    assert "SIGKILL" in reports[0]["detail"] and "a rare CPU" in reports[-2]["detail"]


@pytest.fixture
def two_cases(monkeypatch):
    """NEConcatenateLayer's self-test is the reproducers of two of its faults."""
    from acl_py._cli import selftest
    from acl_py._faults.registry import all_faults

    real, faults = selftest.cases_for("NEConcatenateLayer")[0], {one.id: one for one in all_faults()}
    cases = [
        real._replace(function=lambda draw, id: faults[id].setup("NE").runs[0], variant={"id": id})
        for id in (WRONG, REFUSED)
    ]
    monkeypatch.setattr(selftest, "cases_for", lambda name: cases)


def test_the_selftest_lists_the_remedies_that_it_needed(command, two_cases, tmp_path):
    text = command("selftest", "NEConcatenateLayer", "--junit-xml", tmp_path / "report.xml")
    assert re.search(r"NEConcatenateLayer +pass +2 +0 +0 +\S+ +2\n", text)
    assert f"\n  NEConcatenateLayer: {WRONG}, {REFUSED}\n" in text
    noted = ElementTree.parse(tmp_path / "report.xml").findall(".//property[@name='remedied']")
    assert [one.get("value") for one in noted] == [WRONG, REFUSED]


def test_the_raw_selftest_fails_on_wrong_values_and_not_on_a_refusal(command, two_cases):
    text = command("selftest", "NEConcatenateLayer", "--raw", status=1)
    assert re.search(r"NEConcatenateLayer +FAIL +0 +1 +1 +see below +0\n", text)
    assert "Raw: ACL itself" in text and "needed a remedy" not in text


@pytest.mark.parametrize(("options", "first"), [((), "pass"), (("--raw",), "FAIL")])
def test_the_raw_selftest_goes_on_after_a_crash(python, options, first):
    result = python(*options, code=SELFTEST_THAT_CRASHES_RAW)
    assert re.findall(r"^\d/2 \w+ +(\w+)", result.stdout, re.M) == [first, "pass"], result.stderr
    assert result.returncode == len(options) and ("SIGKILL" in result.stdout) == bool(options)


@pytest.mark.slow
@pytest.mark.parametrize("options", [(), ("--acl-raw",)])
def test_acl_raw_covers_a_user_s_tests_and_fixtures(python, tmp_path, options):
    (tmp_path / "conftest.py").write_text('pytest_plugins = ["acl_py.testing"]')
    (tmp_path / "test_user.py").write_text(
        "import pytest, acl_py as acl\n"
        "def configured():\n"
        "    (layer := acl.NECopy()).configure(acl.Tensor.from_numpy([1.0]), acl.Tensor())\n"
        "    return layer\n"
        "shared = pytest.fixture(configured, scope='session', name='shared')\n"
        "def test_mode(shared):\n"
        f"    assert shared.explain().raw == configured().explain().raw == {bool(options)}\n"
    )
    result = python("-m", "pytest", tmp_path, "-pno:cacheprovider", *options)
    assert "1 passed" in result.stdout, result.stdout
    assert ("raw, with none of acl_py's remedies" in result.stdout) == bool(options)
