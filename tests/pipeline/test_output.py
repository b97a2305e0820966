"""What a person reads: summaries, progress and messages."""

import numpy as np
import pytest
from helpers import noise

import acl_py as acl
from acl_py import ops

X, W = noise(2, 8), noise(8, 8) / 3


def deep(x):
    for _ in range(30):
        x = ops.softmax(ops.linear(x, W), -1)
    return x


deep.__name__ = "a long name " * 20


@pytest.mark.parametrize("width", [40, 80, 200])
def test_a_long_pipeline_and_its_profile_fit_the_terminal(width, monkeypatch):
    monkeypatch.setenv("COLUMNS", str(width))
    pipe = acl.Pipeline(deep, X)
    profile = pipe.profile(1)
    for summary, whole in ((str(pipe), pipe.table()), (str(profile), profile.table())):
        assert len(summary.splitlines()) < 30 and max(map(len, summary.splitlines())) <= width
        assert whole.count(" softmax at test_output.py") >= 30


def test_the_layers_that_stay_float_are_summed_up_too():
    weights = [noise(8, 8, seed=seed) for seed in range(50)]
    pipe = acl.Pipeline(lambda x: [ops.linear(x, weight) for weight in weights], X)
    small = pipe.quantize([X], keep_float="*")
    assert str(small).count("Kept in float") == 8 and "... and 42 more" in str(small)
    assert small.table().count("Kept in float") == 50


def test_a_profile_starts_with_the_totals_of_each_kind_and_the_ten_slowest(monkeypatch):
    monkeypatch.setenv("COLUMNS", "400")
    profile = acl.Pipeline(deep, X).profile(1)
    _, _, *lines, _ = [line.split() for line in str(profile).splitlines()]
    kinds, slowest = lines[:-11], lines[-10:]
    assert {line[3] for line in kinds} == {layer.layer for layer in profile.layers}
    for milliseconds, _, count, kind, *_ in kinds:
        times = [layer.seconds * 1e3 for layer in profile.layers if layer.layer == kind]
        assert (int(count), float(milliseconds)) == (len(times), pytest.approx(sum(times), abs=1e-3))
    expected = sorted((layer.seconds * 1e3 for layer in profile.layers), reverse=True)[:10]
    assert [float(line[0]) for line in slowest] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("is_terminal", [False, True])
def test_only_a_terminal_gets_a_progress_bar(is_terminal, capsys, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: is_terminal)
    acl.Pipeline(lambda x: ops.linear(x, W), X).quantize([X] * 4)
    shown = capsys.readouterr().err
    assert "#] 4/4\n" in shown if is_terminal else not shown


def test_a_long_message_keeps_its_start_and_its_end():
    with pytest.raises(acl.ValidationError, match="^pad: mode must be") as caught:
        ops.pad(X, (1, 1), mode="x" * 5000 + "y")
    assert len(str(caught.value)) < 1000 and "xy'" in str(caught.value)


def test_a_script_that_exits_leaves_no_warning(python):
    result = python(code="import acl_py as acl; print(acl.ops.relu([-1.0, 2.0]))", PYTHONDEVMODE="1")
    assert (result.stdout, result.stderr) == (f"{np.float32([0, 2])}\n", "")
