"""A network in PyArmNN, on its CpuAcc back end alone, with one thread."""

from __future__ import annotations

import contextlib
import functools
import io
from typing import Any

import numpy as np

from benchmarks.network import Array, path_of

# It says that it is deprecated, and which parsers it lacks.
with contextlib.redirect_stdout(None), contextlib.redirect_stderr(io.StringIO()):
    import pyarmnn as ann


@functools.cache
def _runtime() -> Any:
    return ann.IRuntime(ann.CreationOptions())


class Model:
    def __init__(self, name: str) -> None:
        parser = ann.ITfLiteParser()
        network = parser.CreateNetworkFromBinaryFile(path_of(f"{name}.tflite"))
        self._inputs = [parser.GetNetworkInputBindingInfo(0, *parser.GetSubgraphInputTensorNames(0))]
        output = parser.GetNetworkOutputBindingInfo(0, *parser.GetSubgraphOutputTensorNames(0))
        del parser  # each stage holds a copy of the weights
        cpu = ann.BackendOptions(ann.BackendId("CpuAcc"))
        cpu.AddOption(ann.BackendOption("NumberOfThreads", 1))
        options = ann.OptimizerOptions(
            False, False, False, ann.ShapeInferenceMethod_ValidateOnly, False, [cpu]
        )
        optimized, _ = ann.Optimize(network, [ann.BackendId("CpuAcc")], _runtime().GetDeviceSpec(), options)
        del network
        self.number, _ = _runtime().LoadNetwork(optimized)
        self.enqueue = _runtime().EnqueueWorkload
        self.outputs = ann.make_output_tensors([output])

    def __call__(self, x: Array) -> Any:
        """As PyArmNN's manual does it. The copy makes the result the caller's own, as a Pipeline's is."""
        self.enqueue(self.number, ann.make_input_tensors(self._inputs, [x]), self.outputs)
        return ann.workload_tensors_to_ndarray(self.outputs)[0].copy()

    def pinned(self, x: Array) -> dict[str, Any]:
        """The names for a loop that keeps PyArmNN's tensors, and reaches their memory as `source` and
        `result`.
        """
        source = np.array(x)
        inputs, result = (
            ann.make_input_tensors(self._inputs, [source.view()]),
            ann.workload_tensors_to_ndarray(self.outputs)[0],
        )
        return {**vars(self), "inputs": inputs, "source": source, "result": result}
