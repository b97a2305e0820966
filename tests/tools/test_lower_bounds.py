"""The oldest releases that pyproject.toml allows."""

import os
import re
import sys

import pytest

from tools import cache
from tools.shell import CHECKOUT, capture

pytestmark = pytest.mark.host
# The others have no wheels for a newer Python. The in-process run of 20.08 has such a cffi and numpy.
PACKAGES = ("cffi", "matplotlib", "numpy", "onnx") if sys.version_info < (3, 12) else ("onnx",)


def test_models_run_and_are_plotted_with_them(python):
    text = (CHECKOUT / "pyproject.toml").read_text()
    bounds = {name: re.search(f'"{name}>=([0-9.]+)"', text)[1] for name in PACKAGES}
    pins = [f"{name}=={version}.*" for name, version in bounds.items()]
    folder = cache.entry(
        f"oldest/{cache.digest(pins, sys.version)}",
        lambda target: capture(
            sys.executable, "-m", "pip", "install", "--only-binary=:all:", "--target", target, *pins
        ),
    )
    settings = {"PYTHONPATH": os.pathsep.join([str(folder), str(CHECKOUT)]), "ACL_PY_GRAPHS": "80"}
    for name, version in bounds.items():
        assert python(code=f"import {name}; print({name}.__version__)", **settings).stdout.startswith(version)
    tests = CHECKOUT / "tests"
    chosen = [f"{tests}/onnx_models/test_drawn.py::test_drawn_graphs", f"{tests}/onnx_models/test_loading.py"]
    chosen += [f"{tests}/onnx_models/test_meaning.py", f"{tests}/cli/test_run_and_bench.py"]
    result = python("-m", "pytest", "-q", "-p", "no:cacheprovider", *chosen, **settings)
    assert not result.returncode, result.stdout[-3000:]
