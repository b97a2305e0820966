"""What --check compares an ONNX model with."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx
import onnx.inliner
from onnx.reference import ReferenceEvaluator

from .._model.model import Node
from .._values.data_types import Array
from ..errors import UnavailableError
from ..onnx._reading import read
from .checking import Judge


def _onnxruntime(model: onnx.ModelProto) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def _reference(model: onnx.ModelProto, feeds: dict[str, Array]) -> tuple[str, dict[str, Array]]:
    """The first of the two that is here and can run the model, and its results."""
    reasons = []
    for judge, session in (("onnxruntime", _onnxruntime), ("onnx's reference evaluator", ReferenceEvaluator)):
        try:
            results = session(model).run(None, feeds)
            return judge, dict(zip([one.name for one in model.graph.output], results, strict=True))
        except Exception as error:  # neither has a base class for its errors
            reasons.append(f"{judge}: {error}")
    raise UnavailableError(f"--check has no reference. {'; '.join(reasons)}")


class OnnxJudge(Judge):
    def __init__(self, path: Path, feeds: dict[str, Array], outputs: Sequence[str] | None) -> None:
        self._path, self._feeds = path, feeds
        self._model = onnx.inliner.inline_local_functions(onnx.load(path, "protobuf"))
        if outputs is not None:
            del self._model.graph.output[:]
            self._model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
        nodes = self._model.graph.node
        self.links = [(node.input, node.output) for node in nodes]
        self.is_quantized = any(
            "Quantize" in one.op_type or one.op_type.startswith(("QLinear", "QGemm", "MatMulNBits"))
            for one in nodes
        )
        self.name, self.results = _reference(self._model, feeds)

    def every_value(self) -> dict[str, Any]:
        graph, whole = self._model.graph, onnx.ModelProto()
        whole.CopyFrom(self._model)
        inner = {name for node in graph.node for name in node.output if name}
        inner -= {one.name for one in graph.output}
        whole.graph.output.extend(onnx.ValueInfoProto(name=name) for name in inner)
        weights = {one.name: onnx.numpy_helper.to_array(one) for one in graph.initializer}
        return weights | self._feeds | _reference(whole, self._feeds)[1]

    def nodes(self) -> Sequence[Node]:
        return read(self._path, []).nodes
