"""What `quantize` keeps of pretrained models' accuracy, and what it saves of their work."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import peers, pretrained
from benchmarks.one_side import onnxruntime
from benchmarks.peer_models import Model
from tools.sources.acl import Acl


def _inputs(model: Model, role: str) -> list[dict[str, Any]]:
    return [dict(np.load(path)) for path in sorted((model.folder() / role).iterdir())]


def _cosine(a: Any, b: Any) -> float:
    return float(a.ravel() @ b.ravel() / np.linalg.norm(a) / np.linalg.norm(b))


def _quantized(model: Model, target: Path) -> list[float]:
    """Saves it. Gives its cosine to onnxruntime's float32 result, for each input that was no sample."""
    from acl_py import Pipeline

    file = model.folder() / "model.onnx"
    pipe = Pipeline.from_onnx(file).quantize(_inputs(model, "samples"))
    cosines = [
        _cosine(next(iter(pipe(**feeds).values())), onnxruntime(str(file), feeds)())
        for feeds in _inputs(model, "others")
    ]
    pipe(**np.load(model.folder() / "inputs.npz"))
    pipe.save(target)
    return cosines


def run(acl: Acl, only: str, cpu: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        bench, file = peers.Bench(acl, Path(scratch)), Path(scratch) / "int8.acl"
        columns = "Model", "Cosine: mean", "Least", "float32", "int8", "int8 / float32"
        peers.heading(f"quantize, with its defaults. {bench.unit} for one run", *columns)
        for model in peers.matching(pretrained.MODELS, only):
            cosines = _quantized(model, file)
            before, after = (
                bench.measure("acl_py", path, model, cpu)["run"] * bench.scale
                for path in (bench.saved(model), file)
            )
            accuracy = f"{np.mean(cosines):.3f}", f"{min(cosines):.3f}"
            peers.row(model.name, *accuracy, f"{before:.1f}", f"{after:.1f}", f"{after / before:.2f}")
