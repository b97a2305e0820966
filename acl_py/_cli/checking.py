"""acl-py run --check."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from onnx.reference import ReferenceEvaluator

from .._pipeline import Pipeline
from .._values.data_types import Array
from ..errors import UnavailableError
from ..onnx._reading import read
from ..testing._close import assert_within, largest_of

_EXACT, _ROUGH = 1e-3, 5e-2
_ROUNDING = 1e-5  # a result that is no more than this part of what feeds it is zero but for rounding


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


def _every_value(model: onnx.ModelProto, inputs: dict[str, Array]) -> dict[str, Array]:
    whole = onnx.ModelProto()
    whole.CopyFrom(model)
    inner = {name for node in model.graph.node for name in node.output if name}
    inner -= {one.name for one in model.graph.output}
    whole.graph.output.extend(onnx.ValueInfoProto(name=name) for name in inner)
    weights = {one.name: onnx.numpy_helper.to_array(one) for one in model.graph.initializer}
    return weights | inputs | _reference(whole, inputs)[1]


def _scales(model: onnx.ModelProto, values: dict[str, Array]) -> dict[str, float]:
    """What the tolerance of each float is a part of: its largest magnitude, unless that is only rounding.

    It then has the scale of its node's smallest input, so a small product is still held to its own size.
    That counts as at most 1, so that a mask's huge values excuse nothing.
    """
    scales = {name: largest_of(one) for name, one in values.items() if np.asarray(one).dtype.kind == "f"}
    for node in model.graph.node:
        feeding = min([1.0, *(scales[name] for name in node.input if scales.get(name))])
        for name in node.output:
            if name in scales and scales[name] <= _ROUNDING * feeding:
                scales[name] = feeding
    return scales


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
        "Quantize" in node.op_type or node.op_type.startswith(("QLinear", "QGemm", "MatMulNBits"))
        for node in model.graph.node
    )
    tolerance = (_ROUGH if is_rough else _EXACT) if tolerance is None else tolerance
    if list(results) != [one.name for one in model.graph.output]:  # it was cut
        del model.graph.output[:]
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in results)
    judge, expected = _reference(model, inputs)
    every_value = functools.cache(lambda: _every_value(model, inputs))
    scales = {name: largest_of(one) for name, one in expected.items() if np.asarray(one).dtype.kind == "f"}
    if min(scales.values(), default=1) <= _ROUNDING:
        scales = _scales(model, every_value())
    try:
        assert_within(results, expected, {name: tolerance * scales.get(name, 0) for name in expected})
    except AssertionError as error:
        print(f"check against {judge} failed: {error}")
    else:
        print(f"check passed: within {tolerance:g} of each output's largest value under {judge}")
        return 0
    found, inner = pipe.intermediates(**inputs), every_value()
    titles = {title: name for node in read(path, []).nodes for title, name in node.titles().items()}
    # A value inside a function has another name there.
    names = {title: titles[title] for title in found if titles.get(title) in inner}
    scales = _scales(model, inner)
    try:
        assert_within(
            found,
            {title: inner[name] for title, name in names.items()},
            {title: tolerance * scales.get(name, 0) for title, name in names.items()},
        )
    except AssertionError as error:
        print(f"among the nodes, {error}")
    return 1
