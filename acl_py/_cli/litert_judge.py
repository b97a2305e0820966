"""What --check compares a TFLite model with."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from .._graph.arrays import QuantizedArray
from .._model.model import Node
from .._values.data_types import Array
from ..errors import UnavailableError
from ..tflite._reading import read_with_places
from .checking import Judge

try:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType
except ImportError:
    raise UnavailableError("--check of a TFLite model needs LiteRT: pip install ai-edge-litert") from None


class LiteRtJudge(Judge):
    """Its reference kernels, or else its usual ones, which know more operators but keep no inner values."""

    name = "LiteRT"

    def __init__(
        self, path: Path, feeds: dict[str, Array], outputs: Sequence[str] | None, signature: str | None
    ) -> None:
        self._model, self._places = read_with_places(path, [], outputs, signature)
        self.links = [(node.inputs, node.outputs) for node in self._model.nodes]
        self.is_quantized = any(node.op == "dequantize" for node in self._model.nodes)
        self._kept: Iterable[str] = self._places
        options = {
            "experimental_op_resolver_type": OpResolverType.BUILTIN_REF,
            "experimental_preserve_all_tensors": True,
        }
        try:
            self._run(Interpreter(str(path), **options), feeds, signature)
        except (RuntimeError, ValueError) as reason:
            if outputs is not None:
                raise UnavailableError(f"--check has no reference for --outputs. LiteRT: {reason}") from None
            self._kept = self._model.outputs
            try:
                self._run(Interpreter(str(path)), feeds, signature)
            except (RuntimeError, ValueError) as error:
                raise UnavailableError(f"--check has no reference. LiteRT: {error}") from None
        self.results = {name: self._value(name) for name in self._model.outputs}

    def _run(self, interpreter: Any, feeds: dict[str, Array], signature: str | None) -> None:
        self._interpreter = interpreter
        if interpreter.get_signature_list():
            interpreter.get_signature_runner(signature)(**feeds)
            return
        for name, array in feeds.items():
            interpreter.resize_tensor_input(self._places[name].index, array.shape)
        interpreter.allocate_tensors()
        for name, array in feeds.items():
            interpreter.set_tensor(self._places[name].index, array)
        interpreter.invoke()

    def _value(self, name: str) -> Any:
        subgraph, index, steps = self._places[name]
        array = self._interpreter.get_tensor(index, subgraph)
        return array if steps is None else QuantizedArray(array, *steps)

    def every_value(self) -> dict[str, Any]:
        values = {}
        for name in self._kept:
            with contextlib.suppress(ValueError):  # a tensor that no operator has filled
                values[name] = self._value(name)
        return values

    def nodes(self) -> Sequence[Node]:
        return self._model.nodes
