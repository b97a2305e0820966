"""The acl-py command."""

import json
import re
from xml.etree import ElementTree

import pytest

import acl_py as acl
from acl_py import _names
from acl_py._generated import build_config
from acl_py._generated.index import LAYERS
from acl_py._mirror import machine
from acl_py._transport import launch

# A self-test of two rows, with pytest out of reach. The first row's second case has the fault.
SELFTEST_WITH_A_FAULT = """
    import os, signal, sys
    sys.modules["pytest"] = None
    from acl_py import _transport
    from acl_py._cli import catalogue, main, selftest

    good = selftest.cases_for("NEActivationLayer")[0]

    def faulty(draw):
        problem = good.problem(draw)
        {fault}
        return problem

    cases = dict(NEFaulty=[good, good._replace(function=faulty, variant=dict())], NESound=[good])
    catalogue.LAYERS, selftest.cases_for = list(cases), cases.get
    sys.exit(main(["selftest", *sys.argv[1:]]))
"""


def rows(text):
    return dict(re.findall(r"^ *\d+/\d+ (\w+) +(\w+)", text, re.MULTILINE))


def test_info_describes_the_build_and_every_back_end(python, command):
    facts = json.loads(python("-m", "acl_py", "info", "--json").stdout)
    build = acl.build_info()
    assert (facts["version"], facts["transport"], facts["options"]) == (
        build.version, build.transport, build.options,
    )  # fmt: skip
    assert facts["threads"] >= 1 and facts["cpu"]["models"]
    assert facts["backends"]["NE"] == {"available": True, "reason": None}
    for name in {"CL", "GC"} - set(build.backends):
        assert not facts["backends"][name]["available"] and facts["backends"][name]["reason"]


@pytest.mark.slow
@pytest.mark.parametrize(("cpu", "has_fp16"), [("cortex-a72", False), ("cortex-a76", True)])
def test_info_points_out_fp16_that_the_build_leaves_unused(python, cpu, has_fp16):
    text = python("-m", "acl_py", "info", ACL_PY_CPU=cpu, ACL_PY_TRANSPORT="worker").stdout
    assert f"emulated {cpu}" in text and ("fp16" in text) == has_fp16
    is_baseline = build_config.OPTIONS["arch"] == "arm64-v8a" and "multi_isa" not in build_config.OPTIONS
    assert ("this CPU has FP16" in text) == (has_fp16 and is_baseline)


def test_sve_that_only_linux_knows_of_is_pointed_out(monkeypatch):
    monkeypatch.delattr(acl.CPUInfo, "has_sve", raising=False)
    monkeypatch.setattr(machine, "_system_text", lambda path: "Features : fp asimd sve\n")
    monkeypatch.setattr(build_config, "OPTIONS", {"arch": "arm64-v8a"})
    assert re.search("this CPU has .*SVE", machine.summary(machine.describe())[-1])


@pytest.mark.parametrize("pattern", ["NERNNLayer", "nernn", "ne*rnnl?yer"])
def test_list_takes_a_glob_or_a_part_in_any_case(command, pattern):
    assert command("list", pattern) == (
        "NERNNLayer(input, weights, recurrent_weights, bias, hidden_state, output, info)\n"
    )


@pytest.mark.slow
def test_list_names_every_class(command):
    assert {line.partition("(")[0] for line in command("list").splitlines()} == set(LAYERS)


@pytest.mark.parametrize("name", ["list", "selftest"])
def test_a_pattern_that_matches_nothing_is_an_error(command, name):
    assert "matches 'RNN*'" in command(name, "RNN*", status=2)


def test_show_gives_signatures_and_types(command):
    text = command("show", "neactivationlayer")
    assert "configure(input: ITensor, output: ITensor | None, " in text and "\nrun()" in text
    types = re.search("every tensor: (.*)", text)[1].split(", ")
    assert {"F32", "QASYMM8", "QSYMM16"} <= set(types) and "S32" not in types


def test_show_gives_each_overload_and_member(command):
    assert command("show", "TensorAllocator").count("\ninit(") == 2
    assert "\nQASYMM8\n" in command("show", "DataType")
    assert "did you mean NERNNLayer" in command("show", "NERNLayer", status=2)


@pytest.mark.slow
def test_show_works_for_every_name_that_is_not_a_layer(command):
    for name in set(_names.public_names()) - set(LAYERS):
        assert command("show", name).strip()


def test_selftest_passes_and_reports(command, tmp_path):
    report = tmp_path / "new folder" / "report.xml"
    text = command("selftest", "NEActivation*r", "--junit-xml", report, "--seed", 3)
    assert rows(text) == {"NEActivationLayer": "pass"} and "1 passed, 0 unsupported, 0 failed" in text
    suite = ElementTree.parse(report).find("testsuite")
    assert suite.get("failures") == "0" and int(suite.get("tests")) == len(suite.findall("testcase")) > 0


def test_selftest_refuses_a_bad_report_path_before_it_runs(command, tmp_path):
    text = command("selftest", "--junit-xml", tmp_path, status=2)
    assert str(tmp_path) in text and not rows(text)


def test_selftest_that_tests_nothing_fails(command, monkeypatch):
    monkeypatch.setattr("acl_py._cli.selftest.cases_for", lambda name: [])
    text = command("selftest", "NERNNLayer", status=1)
    assert rows(text) == {"NERNNLayer": "unsupported"} and "none of these classes could be tested" in text


def test_selftest_says_why_it_leaves_a_gpu_out(command, monkeypatch):
    monkeypatch.setattr("acl_py._cli.child.Child.why_unavailable", lambda child, backend: "no driver")
    monkeypatch.setattr("acl_py._cli.catalogue.LAYERS", ["CLActivationLayer", "NEActivationLayer"])
    text = command("selftest")
    assert "Leaving out 1 CL class(es): no driver" in text and rows(text) == {"NEActivationLayer": "pass"}


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("problem.tensors()[-1].expected.view('u1')[...] ^= 0x20", "out of tolerance"),
        ("os.kill(getattr(_transport.current(), 'pid', os.getpid()), signal.SIGKILL)", "killed by SIGKILL"),
        ("os.kill(os.getpid(), signal.SIGKILL)", "killed by SIGKILL"),
        ("signal.pause()", "hung: no answer"),
        ("raise KeyError('<&\\x01>')", "KeyError"),
    ],
    ids=["wrong reference", "killed ACL", "killed Python", "hung", "broken case"],
)
def test_selftest_fails_one_row_and_goes_on(python, tmp_path, fault, message):
    # The hang is waited out, and an emulated Python needs longer for an honest case.
    timeout = (30 if launch.is_emulated() and launch.loads_in_process() else 10) if "pause" in fault else 600
    report = tmp_path / "report.xml"
    result = python(
        "--timeout", timeout, "--junit-xml", report, code=SELFTEST_WITH_A_FAULT.format(fault=fault)
    )
    assert rows(result.stdout) == {"NEFaulty": "FAIL", "NESound": "pass"}, result.stderr
    assert result.returncode == 1 and message in result.stdout
    [failed] = ElementTree.parse(report).findall(".//failure/..")
    assert (failed.get("classname"), failed.get("name")) == ("NEFaulty", "faulty")
    assert message in failed.find("failure").get("message")


@pytest.mark.parametrize(
    "name", ["NEActivationLayer", "NEBatchNormalizationLayer", "NEGEMM", "PoolingLayerInfo"]
)
def test_show_has_none_of_doxygen_s_marks(command, name):
    assert not re.findall(r"snippet|@\w+|\\f\W|/\*|\*/|-#|<br", command("show", name))


@pytest.mark.slow
@pytest.mark.deselect_if(build_config.MACHINE != "aarch64", reason="needs an aarch64 ACL")
@pytest.mark.parametrize(("cpu", "has_fp16"), [("cortex-a72", False), ("cortex-a76", True)])
def test_a_refusal_of_f16_and_info_say_what_lacks_it(python, cpu, has_fp16):
    code = """
        import acl_py as acl, acl_py._cli
        half = acl.TensorInfo([8], 1, acl.DataType.F16)
        print(acl.NESoftmaxLayer.validate(half, half), end="---")
        acl_py._cli.main(["info"])
    """
    refusal, info = python(code=code, ACL_PY_CPU=cpu, ACL_PY_TRANSPORT="worker").stdout.split("---")
    is_baseline = build_config.OPTIONS["arch"] == "arm64-v8a" and "multi_isa" not in build_config.OPTIONS
    for text in (refusal, info):
        assert ("`ACL_BUILD=multi-isa pip install .`" in text) == is_baseline
        assert ("this CPU has no FP16" in text) != has_fp16
