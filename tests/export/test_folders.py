"""An export replaces what an export wrote, and nothing else."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import acl_py as acl
from acl_py import ops

pytestmark = pytest.mark.host
X = np.float32([3, -4])
RELEASED = Path(__file__).parent / "stored/2cef41e"  # less its data and its support headers


def export(folder, x=X):
    acl.Pipeline(lambda x: ops.relu(x) + x, x).export_cpp(folder)


def contents(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


def assert_refused(folder, names):
    before = contents(folder)
    with pytest.raises(acl.ValidationError, match=f"since: {names}. Move"):
        export(folder, X[:1])
    assert contents(folder) == before


def test_a_project_of_the_user_s_own_is_left_alone(tmp_path):
    (tmp_path / "main.cpp").write_text("int main() {}")
    (tmp_path / "CMakeLists.txt").write_text("project(mine)")
    assert_refused(tmp_path, "CMakeLists.txt, main.cpp")


@pytest.mark.parametrize("name", ["network.cpp", "step.h", "weights.bin", "input_0.bin"])
def test_a_file_that_has_been_changed_is_the_user_s(tmp_path, name):
    export(tmp_path)
    with (tmp_path / name).open("a") as file:
        file.write("// mine")
    assert_refused(tmp_path, name)


def test_a_changed_main_is_kept_until_it_would_need_another_input(tmp_path):
    export(tmp_path)
    for name in ("main.cpp", "CMakeLists.txt"):
        (tmp_path / name).write_text("mine")
    export(tmp_path, X[:1])
    assert np.fromfile(tmp_path / "expected_0.bin", np.float32).tolist() == [6]
    with pytest.raises(acl.ValidationError, match="since: main.cpp. Move"):
        acl.Pipeline(ops.add, X, X).export_cpp(tmp_path)
    assert (tmp_path / "main.cpp").read_text() == (tmp_path / "CMakeLists.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["main.cpp", ".exported.sha256"])
@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo, lambda path: path.symlink_to("../elsewhere")])
def test_what_is_no_plain_file_is_left_alone(tmp_path, make, name):
    (folder := tmp_path / "net").mkdir()
    make(folder / name)
    assert_refused(folder, name)
    assert list(tmp_path.iterdir()) == [folder]


def test_an_export_replaces_an_earlier_one_beside_other_files(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    acl.Pipeline(ops.add, X, X).export_cpp(tmp_path)
    (tmp_path / "weights.bin").chmod(0o600)
    export(tmp_path)
    assert np.fromfile(tmp_path / "expected_0.bin", np.float32).tolist() == [6, -4]
    acl.Pipeline(ops.add, X, 2 * X).export_cpp(tmp_path)  # input_1.bin is of the export before the last
    assert np.fromfile(tmp_path / "input_1.bin", np.float32).tolist() == [6, -8]
    assert (tmp_path / "notes.txt").read_text() == "mine"
    assert (tmp_path / "weights.bin").stat().st_mode & 0o777 == 0o600


@pytest.fixture
def released(tmp_path):
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
    (tmp_path / "step.h").write_text('#include "staging.h"')
    for name in ("files.h", "infos.h", "staging.h", "weights.bin", "input_0.bin", "expected_0.bin"):
        (tmp_path / name).write_text("old")
    return tmp_path


def test_an_export_replaces_one_with_no_record(released):
    export(released)
    assert np.fromfile(released / "expected_0.bin", np.float32).tolist() == [6, -4]


@pytest.mark.parametrize("name", ["main.cpp", "CMakeLists.txt", "acl_build.h"])
def test_the_user_s_work_beside_one_with_no_record_is_left_alone(released, name):
    with (released / name).open("a") as file:
        file.write("// mine\n")
    assert_refused(released, name)


def test_a_report_replaces_a_report_alone(command, tmp_path):
    main, arguments = tmp_path / "main.cpp", ["faults", "gemm-matrix-c", "--export-cpp", tmp_path]
    main.write_text("int main() {}")
    assert "main.cpp. Move them away" in command(*arguments, status=2) and main.read_text() == "int main() {}"
    main.write_text("// NECopy alone, as it was called on ACL 24.11.\n")  # as one with no record begins
    command(*arguments)
    command("faults", "gemm-nan-tail", "--export-cpp", tmp_path)
    assert "gemm-nan-tail" in main.read_text()
