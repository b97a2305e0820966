"""Exports of the self-test's cases and of the faults' reproducers. ACL_PY_EXPORT_ALL=1 takes every one."""

import contextlib
import os
import random
import subprocess

import numpy as np
import pytest
from exporting import assert_outputs, compiled, compiled_together, needs_compiler, run
from helpers import RELU, configured, noise

import acl_py as acl
from acl_py import _cli
from acl_py._faults.problem import Unsupported
from acl_py._faults.registry import all_faults
from acl_py._generated.index import LAYERS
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


def is_quiet(program, at, folder):
    with contextlib.suppress(subprocess.TimeoutExpired):
        return not run(program, str(at), cwd=folder, timeout=10).returncode


def is_here(where):
    release = tuple(map(int, acl.build_info().version.split(".")[:2]))
    return {"NE", "CPP"} & set(where.backends) and where.is_known_present(release) and not where.unmet_need()


def test_the_export_of_a_reproducer_shows_its_fault(tmp_path, capsys):
    here = [one for one in all_faults() if is_here(one.where)]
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
    (file,) = folder.iterdir()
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
