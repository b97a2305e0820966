"""What acl-py bench times: a pipeline for each case of a model, an op or a layer."""

from __future__ import annotations

import argparse
import ast
import inspect
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from .. import _names, ops
from .._generated.index import LAYERS
from .._graph.types import Shape, Type, require
from .._graph.value import Value
from .._mirror.catalogue import class_named, native_of
from .._pipeline.pipeline import Pipeline, latest_of, pipeline_of
from .._rules.families import family_of
from .._values import kinds
from .._values.public import STRUCTS
from ..errors import ValidationError
from . import models

_STEP = 1 / 128


def _evaluated(node: ast.expr) -> Any:
    """Literals, and ACL's enums and option structs. A bare word is text."""
    if isinstance(node, ast.Name):
        return _names.load(node.id) if node.id in _names.public_names() and node.id[0].isupper() else node.id
    if isinstance(node, ast.Attribute) and not node.attr.startswith("_"):
        return getattr(_evaluated(node.value), node.attr)
    if isinstance(node, ast.Call) and isinstance(kind := _evaluated(node.func), type):
        return kind(
            *map(_evaluated, node.args), **{str(one.arg): _evaluated(one.value) for one in node.keywords}
        )
    return ast.literal_eval(node)


def _options(pairs: Sequence[tuple[str, str]]) -> dict[str, Any]:
    try:
        return {name: _evaluated(ast.parse(text, mode="eval").body) for name, text in pairs}
    except (SyntaxError, ValueError, AttributeError, TypeError) as error:
        raise ValidationError(
            f"an --option is a literal, or one of ACL's enums or option structs: {error}"
        ) from None


def _array(name: str, shape: Shape, dtype: str, seed: int) -> Any:
    is_quantized = dtype in ("int8", "uint8")
    if is_quantized and "bias" in name:
        return models.seeded(Type(shape, "int32"), seed)
    array = models.seeded(Type(shape, dtype, (_STEP,) * is_quantized, 128 * (dtype == "uint8")), (seed, name))
    if dtype == "int8":  # as quantizers leave weights; -128 can take a slow remedy
        array.values[array.values == -128] = -127
    return array


def _layer_call(
    name: str, count: int, _: str, options: dict[str, Any]
) -> tuple[Callable[..., Any], list[str]]:
    """The shapes go to the tensors that it needs, and then to the optional ones.

    Numbers are 1, but beta 0.
    """
    layer = class_named(name)
    parameters = native_of(layer).overloads[0].configure.parameters
    tensors = [one for one in parameters if isinstance(one.kind, kinds.TensorOf) or one.kind is kinds.INFO]
    inputs = sorted(
        (one for one in tensors if not one.writes or one is tensors[0]), key=lambda one: one.optional
    )
    require(count <= len(inputs), f"{name} takes at most {len(inputs)} shape(s)")
    for one in parameters:
        if one in inputs[count:] and one.optional:
            options.setdefault(one.name, None)
        elif one.is_required and isinstance(one.kind, kinds.Struct) and one.name not in options:
            options[one.name] = STRUCTS[one.kind.name]()
        elif one.is_required and one.kind is kinds.FLOAT:
            options.setdefault(one.name, float(one.name != "beta"))
    return lambda **arrays: ops.apply(layer, **arrays, **options), [one.name for one in inputs[:count]]


def _op_call(
    name: str, count: int, dtype: str, options: dict[str, Any]
) -> tuple[Callable[..., Any], list[str]]:
    function = getattr(ops, name)
    names = list(inspect.signature(function).parameters)
    if "zero_point" in names and dtype in ("int8", "uint8"):
        options.setdefault("scale", 16 * _STEP)
    require(count <= len(names), f"{name} takes at most {len(names)} shape(s)")
    return lambda **arrays: function(**arrays, **options), names[:count]


def is_model(subject: str) -> bool:
    return subject not in LAYERS and subject not in ops.__all__


def built(
    arguments: argparse.Namespace, shapes: Sequence[Shape], dtype: str, method: str
) -> tuple[Pipeline, list[Shape]]:
    """It has run once. Also returns the shapes of its arrays."""
    subject = arguments.subject
    if is_model(subject):
        require(
            Path(subject).is_file(),
            f"{subject!r} is no file, no op and no layer; `acl-py list` names the layers",
        )
        require(
            dtype != "uint8" and not method,
            "a model takes the types float32, float16 and int8, and no method",
        )
        variants = models.opened(
            Path(subject), "float16" if dtype == "float16" else None, arguments.fast_math, arguments.signature
        )
        inputs, pipe = models.inputs_for(variants, arguments, shapes), pipeline_of(variants, None)
        pipe = pipe.quantize([inputs], tolerance=None, progress=False) if dtype == "int8" else pipe
        pipe(**inputs)
        return pipe, [one.shape for one in inputs.values()]
    require(shapes, f"{subject} needs --shapes, such as 256x256,256x256")
    options = _options(arguments.option) | ({"method": method} if method else {})
    try:
        call, names = (_layer_call if subject in LAYERS else _op_call)(subject, len(shapes), dtype, options)
        arrays = {
            name: _array(name, shape, dtype, arguments.seed)
            for name, shape in zip(names, shapes, strict=True)
        }
        changing = [name for name in names if not any(word in name for word in ("weight", "bias"))]
        examples = [arrays[name] for name in changing]
        pipe = Pipeline(
            lambda *values: call(**arrays | dict(zip(changing, values, strict=True))),
            *examples,
            fast_math=bool(arguments.fast_math),
        )
    except TypeError as error:
        raise ValidationError(f"{error}; see --shapes and --option") from None
    pipe(*examples)
    return pipe, list(shapes)


def _terms(value: Value) -> int:
    """The products that go into each element of the result."""
    if value.op == "pick":
        family, inputs = family_of(value.inputs[0].attributes["layer"]), value.inputs[0].inputs
        if family.startswith(("GEMM", "MatMul")) and "Conv" not in family and len(inputs) > 1:
            return int(inputs[0].shape[-1])
        channels = value.shape[
            -3 if value.inputs[0].attributes["layout"] == "NCHW" and value.ndim > 2 else -1
        ]
        is_weighted = (
            ("Conv" in family or "FullyConnected" in family) and "Convert" not in family and len(inputs) > 1
        )
        return int(inputs[1].size // channels) if is_weighted else 0
    if value.op in ("conv", "linear"):
        return int(math.prod(value.inputs[1].shape[1:]))
    if value.op == "conv_transposed":
        return int(math.prod(value.inputs[1].shape[1:]) * value.inputs[0].size // value.size)
    return int(value.inputs[0].shape[-1]) if value.op in ("matmul", "integer_matmul") else 0


def operations(pipe: Pipeline) -> int:
    """Two for each product of the plain algorithm, in convolutions and matrix products alone."""
    return sum(2 * value.size * _terms(value) for value in latest_of(pipe).executable.graph.values())
