"""Exports of the self-test's cases and of the faults' reproducers. ACL_PY_EXPORT_ALL=1 takes every one."""

import contextlib
import os
import random
import re
import subprocess

import numpy as np
import pytest
from exporting import assert_outputs, compiled, compiled_together, needs_compiler, numbered, run, several_runs
from helpers import RELU, configured, noise

import acl_py as acl
from acl_py import _cli
from acl_py._engine.plan import BAKED
from acl_py._faults.problem import Unsupported
from acl_py._faults.registry import all_faults
from acl_py._generated.index import LAYERS
from acl_py._mirror.layer import runner_of
from acl_py.testing._cases import cases_for
from acl_py.testing._trial import Mismatch, Trial

pytestmark = needs_compiler
EVERY = 1 if os.environ.get("ACL_PY_EXPORT_ALL") else 5
CLASSES = [name for name in LAYERS if not name.startswith(("CL", "GC"))]


def exported(name, folder):
    """The outputs in Python of the first case that runs, or None."""
    source = random.Random(name)
    cases = list(cases_for(name))
    for case in source.sample(cases, len(cases)) * 3:
        with contextlib.suppress(Unsupported, Mismatch, acl.AclError, MemoryError):
            problem = case.problem(case.draw(source, False))
            trial = Trial(case.layer, problem, None, poison=0)
            results = list(trial.results(problem))
            if any(data.compare(actual).problem for _, data, actual in results):
                continue  # raw ACL may have read memory outside its tensors
            trial.fill(problem)
            try:
                trial.layer.export_cpp(folder)
            except acl.UnavailableError as error:
                if "needs Python" in str(error):
                    assert name == "NESpaceToBatchLayer"
                    continue
                assert "public headers alone" in str(error) and trial.layer.__native__.role == "Kernel"
                return None
            # FillBorder writes padding alone, so its export has no output.
            return [] if name == "NEFillBorder" else [actual for _, _, actual in results]
    assert acl._mirror.request.is_raw(), f"no case of {name} runs"
    return None


@pytest.mark.parametrize("mode", [contextlib.nullcontext, acl.raw], ids=["guarded", "raw"])
def test_a_class_gives_pythons_bits(mode, tmp_path):
    with mode():
        outputs = {
            tmp_path / name: exported(name, tmp_path / name)
            for name in dict.fromkeys([*CLASSES[::EVERY], "NEGEMMLowpOutputStage", "NEConvolutionLayer"])
        }
    folders = [folder for folder, found in outputs.items() if found is not None]
    print(f"{len(folders)} of {len(outputs)}; not {[one.name for one in outputs if one not in folders]}")
    assert len(folders) > 0.9 * len(outputs)
    program, wrong = compiled_together(tmp_path, folders), []
    for at, folder in enumerate(folders):
        done = run(program, str(at), cwd=folder)
        try:
            assert done.returncode == 0, f"{folder.name}: {done.stderr}"
            assert_outputs(folder, outputs[folder])
        except AssertionError as error:
            wrong.append(str(error).splitlines()[0])
    assert not wrong, wrong


def keeps_something(layer):
    steps = runner_of(layer).plan.steps
    return any(step.single_use or any(use.flags & BAKED for use in step.uses) for step in steps)


def exported_with_changing_weights(name, folder):
    """Two problems of one form, for a layer that would keep something of its first run; or None."""
    source, cases = random.Random(name), list(cases_for(name))
    for case in source.sample(cases, len(cases))[:8]:
        with contextlib.suppress(Unsupported, acl.AclError):
            draw = case.draw(source, False)
            first, second = case.problem(draw), case.problem(draw.again())
            if EVERY > 1 and not keeps_something(Trial(case.layer, first, None).layer):
                continue
            for data in first.tensors():
                data.constant = False
            trial = Trial(case.layer, first, None, poison=0)
            results = {at: actual.tobytes() for at, _, actual in trial.results(first)}
            trial.fill(first)
            trial.layer.export_cpp(folder)
            given = {
                at: one.values.tobytes() for at, one in enumerate(first.tensors()) if one.values is not None
            }
            inputs, outputs = positions(folder, "input", given), positions(folder, "expected", results)
            return [first.tensors(), second.tensors()], inputs, outputs
    return None


def positions(folder, word, contents):
    """Which of a problem's tensors each of these files holds."""
    found = []
    for path in numbered(folder, word):
        found.append(next(at for at in contents if contents[at] == path.read_bytes() and at not in found))
    return found


def test_each_run_of_a_class_sees_new_weights(tmp_path):
    pattern = "." if EVERY == 1 else "Conv|conv|GEMM|Gemm|Connected|LSTM|RNN|Histogram"
    names = [name for name in CLASSES if re.search(pattern, name)]
    found = {name: one for name in names if (one := exported_with_changing_weights(name, tmp_path / name))}
    print(f"{len(found)} classes: {list(found)}")
    assert {"NEConvolutionLayer", "NEDeconvolutionLayer", "NEFullyConnectedLayer", "NELSTMLayer"} < set(found)
    program, wrong = compiled_together(tmp_path, [tmp_path / name for name in found]), []
    for at, (name, ((first, second), inputs, outputs)) in enumerate(found.items()):
        problems = [first, second, second, first]
        runs = [[tensors[place].values for place in inputs] for tensors in problems]
        for tensors, results in zip(problems, several_runs(program, at, tmp_path / name, runs), strict=True):
            assert isinstance(results, list), f"{name}: {results}"
            for data, result in zip((tensors[place] for place in outputs), results, strict=True):
                actual = np.frombuffer(result, data.expected.dtype).reshape(data.expected.shape)
                if problem := data.compare(actual).problem:
                    wrong.append(f"{name}: {problem}")
    assert not wrong, wrong


def is_quiet(program, at, folder):
    with contextlib.suppress(subprocess.TimeoutExpired):
        return not run(program, str(at), cwd=folder, timeout=10).returncode


def is_here(fault):
    return any({"NE", "CPP"} & set(where.backends) and where.is_present() for where in fault.wheres)


def test_the_export_of_a_reproducer_shows_its_fault(tmp_path, capsys):
    here = [one for one in all_faults() if is_here(one)]
    # Without the self-test's poison around a tensor, a stray read or write may do no harm.
    folders = [tmp_path / one.id for one in here[:: 2 * EVERY - 1]]
    assert [
        folder.name for folder in folders if _cli.main(["faults", folder.name, "--export-cpp", str(folder)])
    ] == []
    program = compiled_together(tmp_path, folders)
    quiet = [folder.name for at, folder in enumerate(folders) if is_quiet(program, at, folder)]
    print(f"{len(folders)} exported; these show nothing: {quiet}")
    assert len(quiet) < 0.2 * len(folders), quiet


def test_a_raw_layer_is_one_file_with_its_values_inside(tmp_path):
    x, y = acl.Tensor.from_numpy(np.float32([[-1.5, np.inf, 2.25]])), acl.Tensor()
    with acl.raw():
        layer = configured(acl.NEActivationLayer, x, y, RELU)
    layer.export_cpp(folder := tmp_path / "a report")
    (file,) = folder.glob("[!.]*")
    assert "{-1.5f, INFINITY, 2.25f}" in file.read_text() and "ActivationFunction::RELU" in file.read_text()
    done = run(compiled(folder))
    assert (done.returncode, done.stdout) == (0, "output: 0 inf 2.25\n")


def test_exporting_changes_no_tensor(tmp_path):
    x = acl.Tensor.from_numpy(noise(2, 3))
    configured(acl.NEActivationLayer, x, None, RELU).export_cpp(tmp_path)
    assert np.array_equal(x.numpy(), noise(2, 3))
    assert (tmp_path / "expected_0.bin").read_bytes() == np.where(noise(2, 3) > 0, noise(2, 3), 0).tobytes()


def test_what_cannot_be_exported_is_refused(tmp_path, capsys):
    with pytest.raises(acl.StateError, match="NEGEMM is not configured"):
        acl.NEGEMM().export_cpp(tmp_path / "new")
    assert (
        _cli.main(["faults", "no-such", "--export-cpp"]) == 2 and "one fault's id" in capsys.readouterr().err
    )
    assert not list(tmp_path.iterdir())
