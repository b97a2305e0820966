"""8-bit layers. A float op between dequantize and quantize becomes its quantized form, where it has one."""

from __future__ import annotations

import math

import numpy as np

from .. import primitives as p
from ..primitives.elementwise import natural_scale
from ..quantization import weight_and_bias
from ..types import To
from ..value import Value, coming_from, held_by, precomputed, remade
from .folding import fold
from .fusion import absorb_padding
from .matching import LONGEST_PATTERN, Readers, does

_MOVES = ("reshape", "transpose", "slice", "tile", "gather", "reorg")
_CURVES = ("clamp", "gelu", "hardswish", "leaky_relu", "sigmoid", "silu", "tanh")


def _steps(x: Value | None) -> Value | None:
    return x.inputs[0] if x is not None and x.op == "dequantize" else None


def only_moves(y: Value) -> bool:
    return (
        y.op in _MOVES
        or (y.op == "pool" and y.attributes["function"] == "max")
        or (y.op == "pad" and not y.attributes["value"])
        or (y.op == "resize" and y.attributes["mode"].startswith("nearest"))
    )


def computes_in_int8(y: Value) -> bool:
    """Besides convolutions and linear layers."""
    functions = (*_CURVES, "add", "subtract", "multiply", "mean", "avg")
    return y.op == "concatenate" or (
        y.op in ("unary", "binary", "reduce", "pool") and y.attributes["function"] in functions
    )


def _follows_a_model(y: Value, x: Value, to: To) -> bool:
    """What has an int8 form when a model asks for it, though quantize() would not choose that."""
    if y.op == "softmax":
        return not y.attributes["log"] and to == natural_scale("sigmoid", x.type)
    if y.op == "pad":
        return x.type.to == to and math.isfinite(y.attributes["value"])
    return x.type.to == to and (y.op == "resize" or (y.op == "reduce" and (does(y, "max") or does(y, "min"))))


def _keeps_channels(y: Value) -> bool:
    """Whether it moves elements within each index of axis 0."""
    return (y.op == "transpose" and not y.attributes["axes"][0]) or (
        y.op == "gather" and y.attributes["axis"] > 0
    )


def _moved_weights(y: Value, weights: Value) -> Value:
    """They stay a constant. ACL moves plain bytes, as few of its layers take a scale for each channel."""
    moved = remade(y, p.retype(weights, dtype=weights.type.dtype), *y.inputs[1:])
    moved = moved if (known := fold(moved)) is None else known
    return p.retype(
        moved, dtype=weights.type.dtype, scale=weights.type.scale, zero_point=weights.type.zero_point
    )


def _as_int8(x: Value) -> Value:
    """Signed weights with a scale for each channel have quick kernels only beside signed values."""
    if x.type.dtype == "int8":
        return x
    to = (x.type.scale[0], x.type.zero_point - 128)
    if held_by(x):
        steps = precomputed("signed", lambda values: (values ^ 0x80).view(np.int8), x)
        return p.retype(steps, dtype="int8", scale=to[:1], zero_point=to[1])
    if x.op == "quantize" and x.inputs[0].type.dtype == "int8" and x.inputs[0].type.to == to:
        return x.inputs[0]  # type: ignore[no-any-return]
    return p.quantize(x, dtype="int8", to=to)


def to_integers(y: Value, readers: Readers) -> Value | None:
    if y.op == "dequantize" and y.inputs[0].op == "quantize":
        return p.dequantize(_as_int8(y.inputs[0]))
    if only_moves(y) and (steps := _steps(y.inputs[0])) is not None:
        if y.is_static and _keeps_channels(y):
            return p.dequantize(_moved_weights(y, steps))
        if len(steps.type.scale) == 1:
            return p.dequantize(remade(y, steps, *y.inputs[1:]))
    if y.op == "concatenate" and all(x.op == "dequantize" for x in y.inputs):
        parts = [x.inputs[0] for x in y.inputs]
        if len({x.type.element for x in parts}) == 1 and len(parts[0].type.scale) == 1:
            return p.dequantize(remade(y, *parts))
    if y.op != "quantize" or y.inputs[0].type.scale:
        return None
    scale, zero_point = y.attributes["to"]
    to = (scale, zero_point - 128 * (y.type.dtype == "uint8"))
    signed = _quantized(y.inputs[0], to)
    signed = p.quantize(y.inputs[0], dtype="int8", to=to) if signed is None else signed
    return signed if signed.type == y.type else remade(y, signed)


def _quantized(y: Value, to: To, depth: int = LONGEST_PATTERN) -> Value | None:
    """y as int8 values of that scale."""
    if (steps := _steps(y)) is not None and len(steps.type.scale) == 1:
        steps = _as_int8(steps)
        return steps if steps.type.to == to else p.quantize(steps, dtype="int8", to=to)
    with coming_from(y.origin):
        if depth and (y.op in ("reshape", "transpose") or does(y, "clamp")):
            inner = _quantized(y.inputs[0], to, depth - 1)
            return None if inner is None else remade(y, inner)
        operands = y.inputs[:2] if y.op in ("conv", "linear") else y.inputs
        inputs = [_as_int8(steps) for steps in map(_steps, operands) if steps is not None]
        if not inputs or len(inputs) < len(operands) or len(inputs[0].type.scale) > 1:
            return None
        if y.op in ("conv", "linear"):
            bias = y.inputs[2]
            if bias is not None and (known := fold(bias)) is not None:
                bias = known
            y = remade(y, inputs[0], *weight_and_bias(inputs[0].type, inputs[1], bias, to), to=to)
            return y if (padded := absorb_padding(y)) is None else padded
        if _follows_a_model(y, inputs[0], to):
            return remade(y, *inputs)
        is_native = computes_in_int8(y) or y.op == "matmul" or does(y, "maximum") or does(y, "minimum")
        if not is_native or any(len(x.type.scale) > 1 for x in inputs):
            return None
        if y.op == "concatenate":
            return remade(y, *[p.quantize(x, dtype="int8", to=to) for x in inputs])
        return remade(y, *inputs, to=to)
