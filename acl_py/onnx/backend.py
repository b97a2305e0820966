"""The interface of onnx.backend, as a module: prepare, run_model, run_node and supports_device."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from .._pipeline import Pipeline
from ..errors import AclError, ValidationError


class Prepared(base.BackendRep):
    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline = pipeline

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a list, a dict by name, or one array."""
        if isinstance(inputs, Mapping):
            results = self.pipeline(**inputs)
        else:
            results = self.pipeline(*inputs if isinstance(inputs, (list, tuple)) else [inputs])
        outputs: tuple[Any, ...] = base.namedtupledict("Outputs", list(results))(*results.values())
        return outputs


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            cls.prepare(model, device, **kwargs)
        except AclError:
            return False
        return True

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> Prepared:
        """Keywords that Pipeline.from_onnx takes go to it."""
        if not cls.supports_device(device):
            raise ValidationError(f"the device must be CPU, not {device!r}")
        options = {name: kwargs[name] for name in ("backend", "precision", "fast_math") if name in kwargs}
        return Prepared(Pipeline.from_onnx(model, **options))

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        arrays = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
        described = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(one.dtype), one.shape)
            for name, one in arrays.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = helper.make_opsetid("", kwargs.pop("opset_version", onnx.defs.onnx_opset_version()))
        model = helper.make_model(
            helper.make_graph([node], node.op_type, described, outputs), opset_imports=[opset]
        )
        return cls.prepare(model, device, **kwargs).run(arrays)


is_compatible, prepare, supports_device = Backend.is_compatible, Backend.prepare, Backend.supports_device
run_model, run_node = Backend.run_model, Backend.run_node
