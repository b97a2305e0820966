"""The examples check their own results; the docs' code blocks must print what the docs show."""

import contextlib
import importlib.util
import io
import re
from pathlib import Path

import numpy as np
import pytest
from helpers import needs_class, needs_package, noise, onnx_model
from tflite_models.tflite_files import File

import acl_py as acl

ROOT = Path(__file__).parent.parent
# These have tests of their own.
EXAMPLES = [
    path
    for path in sorted(ROOT.glob("examples/*.py"))
    if path.stem not in ("detect", "embeddings", "generate", "generate_onnx", "memory_manager", "resnet18")
]
PAGES = [
    path
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if "```python\n" in path.read_text()
]
BLOCK = re.compile(r"```python\n(.*?)```(?:\s*```text\n(.*?)```)?", re.S)


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_example(path, python):
    result = python(path)
    assert result.returncode == 0, result.stderr
    assert result.stdout
    if path.stem == "quickstart":
        assert result.stdout.startswith(f"ACL {acl.build_info().version}, {acl.build_info().transport}\n")


@pytest.mark.slow
def test_a_shared_memory_manager_lowers_the_peak(python):
    results = [python(ROOT / "examples/memory_manager.py", *flags) for flags in ([], ["--unmanaged"])]
    assert not any(result.returncode for result in results), [result.stderr for result in results]
    managed, unmanaged = (int(re.findall(r"(\d+) MiB", result.stdout)[0]) for result in results)
    assert managed < unmanaged - 20  # each layer's im2col buffer is 3.5 MiB


def marks_of(page):
    code = "".join(code for code, _ in BLOCK.findall(page.read_text()))
    needs = {
        "onnx": [needs_package("onnx")],
        "from_tflite": [needs_package("ai_edge_litert")],
        "CLTensor": [pytest.mark.gpu, needs_class("CLTensor")],
        "CpuActivationKernel": [needs_class("CpuActivationKernel")],
        "WeightFormat": [needs_class("WeightFormat")],
    }
    return [mark for word, marks in needs.items() if word in code for mark in marks]


@pytest.mark.parametrize(
    "page", [pytest.param(page, marks=marks_of(page)) for page in PAGES], ids=lambda path: path.stem
)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if importlib.util.find_spec("onnx"):
        body = "c = Conv(x, w) p = GlobalAveragePool(c) y = Flatten(p)"
        model = onnx_model(f"(float[n, c, h, w] x) => (float[n, 4] y) {{ {body} }}", w=noise(4, 3, 3, 3))
        Path("model.onnx").write_bytes(model.SerializeToString())
    if importlib.util.find_spec("ai_edge_litert"):
        file, steps = File(), (1 / 64, -3)
        inputs = [file.input((1, 8, 8, 3), "int8", steps, name="image"), file.constant(np.int32([1, 2]))]
        file.operator("MEAN", inputs, [file.output("int8", steps, name="y")], keepDims=False)
        Path("model.tflite").write_bytes(bytes(file))
    namespace = {"__name__": "__main__"}
    for code, shown in BLOCK.findall(page.read_text()):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(code, page.name, "exec"), namespace)
        if shown:
            assert printed.getvalue() == shown
