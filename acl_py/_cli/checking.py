"""acl-py run --check."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import onnx
import onnx.inliner
from onnx.reference import ReferenceEvaluator

from .._pipeline import Pipeline
from .._values.data_types import Array
from ..errors import UnavailableError
from ..onnx._reading import read
from ..testing import assert_all_close

_EXACT, _ROUGH = 1e-3, 5e-2


def _onnxruntime(model: onnx.ModelProto) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def _reference(model: onnx.ModelProto, inputs: dict[str, Array]) -> tuple[str, dict[str, Array]]:
    """The first of the two that is here and can run the model, and its results."""
    feeds = {name: one.astype(one.dtype.newbyteorder("="), order="C") for name, one in inputs.items()}
    reasons = []
    for judge, session in (("onnxruntime", _onnxruntime), ("onnx's reference evaluator", ReferenceEvaluator)):
        try:
            results = session(model).run(None, feeds)
            return judge, dict(zip([one.name for one in model.graph.output], results, strict=True))
        except Exception as error:  # neither has a base class for its errors
            reasons.append(f"{judge}: {error}")
    raise UnavailableError(f"--check has no reference. {'; '.join(reasons)}")


def check(
    path: Path,
    pipe: Pipeline,
    inputs: dict[str, Any],
    results: dict[str, Any],
    tolerance: float | None,
    is_rough: bool,
) -> int:
    """A quantized model is held to less, as one step's difference in rounding is passed on."""
    model = onnx.inliner.inline_local_functions(onnx.load(path, "protobuf"))
    is_rough |= any(
        "Quantize" in node.op_type or node.op_type.startswith("QLinear") for node in model.graph.node
    )
    tolerance = (_ROUGH if is_rough else _EXACT) if tolerance is None else tolerance
    judge, expected = _reference(model, inputs)
    try:
        assert_all_close(results, expected, tolerance=tolerance)
    except AssertionError as error:
        print(f"check against {judge} failed: {error}")
    else:
        print(f"check passed: within {tolerance:g} of each output's largest value under {judge}")
        return 0
    found = pipe.intermediates(**inputs)
    defined = {name for node in model.graph.node for name in node.output}  # not those inside a function
    names = {
        title: name
        for node in read(path).nodes
        for title, name in node.titles().items()
        if title in found and name in defined
    }
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in set(names.values()) - set(expected))
    inner = _reference(model, inputs)[1]
    try:
        assert_all_close(found, {title: inner[name] for title, name in names.items()}, tolerance=tolerance)
    except AssertionError as error:
        print(f"among the nodes, {error}")
    return 1
