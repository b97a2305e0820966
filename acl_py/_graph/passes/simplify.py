"""Drops work that repeats or cancels, and recognises what exporters take apart."""

from __future__ import annotations

import math
from collections.abc import Hashable

from .. import primitives as p
from ..graph import Rewriter
from ..primitives.elementwise import GELU_TANH
from ..value import Value, remade, scalar_of
from .folding import fold
from .matching import Readers, as_linear, both_orders, does, factors, is_polynomial


def _identity(value: Value) -> Hashable:
    if value.op == "constant":
        return value.attributes["held"], value.type
    # By serial, as == on values is a comparison of their elements.
    serials = [None if one is None else one.serial for one in value.inputs]
    return value.op, value.type, repr(value.attributes), *serials


def _simpler(value: Value) -> Value:
    # int8 weights stay as they are, and so does what may be the start of a softmax.
    is_foldable = value.is_static and value.op != "dequantize" and not does(value, "max")
    if is_foldable and (result := fold(value)) is not None:
        value = result
    for rule, ops in _RULES:
        if value.op in ops and (result := rule(value)) is not None:
            value = result
    return value


def simplifier() -> Rewriter:
    known: dict[Hashable, Value] = {}

    def simplify(value: Value, readers: Readers) -> Value | None:
        if value.op in ("input", "state", "apply"):
            return None
        if (key := _identity(value)) not in known:
            simpler = _simpler(value)
            known[key] = simpler if simpler is value else known.setdefault(_identity(simpler), simpler)
        return known[key]

    return simplify


def _views(y: Value) -> Value | None:
    x = y.inputs[0]
    if y.op == x.op == "reshape" or (y.op == x.op == "retype" and y.shape == x.shape == x.inputs[0].shape):
        return remade(y, x.inputs[0])
    if y.op == x.op == "transpose":
        return p.transpose(
            x.inputs[0], axes=tuple(x.attributes["axes"][axis] for axis in y.attributes["axes"])
        )
    return x if y.op == "cast" and x.type == y.type else None


def _signs(y: Value) -> Value | None:
    """Floats that are made uint8 only to be made int8 are made int8 at once."""
    x = y.inputs[0]
    if y.op != "quantize" or (x.type.dtype, y.type.dtype) != ("uint8", "int8"):
        return None
    made = x.inputs[0] if x.op == "retype" else x
    is_shift = y.type.to == (x.type.scale[0], x.type.zero_point - 128)
    if (
        not is_shift
        or made.op != "quantize"
        or not made.inputs[0].type.is_float
        or made.type.dtype != "uint8"
    ):
        return None
    signed = p.quantize(made.inputs[0], dtype="int8", to=(made.type.scale[0], made.type.zero_point - 128))
    return p.retype(signed, dtype="int8", scale=y.type.scale, zero_point=y.type.zero_point)


def _products(y: Value) -> Value | None:
    if y.op == "matmul" and y.inputs[1].ndim == 2 and y.inputs[1].is_static and y.type.is_float:
        weight = p.transpose(y.inputs[1], axes=(1, 0))
        return p.linear(y.inputs[0], _cancelled(weight), None)
    if does(y, "multiply") and y.inputs[0] is y.inputs[1] and y.type.is_float:
        return p.unary(y.inputs[0], function="square")
    return None


def _cancelled(y: Value) -> Value:
    simpler = _views(y) if y.inputs else None
    return y if simpler is None else simpler


def _clamps(y: Value) -> Value | None:
    for function in {y.attributes["function"]} & {"maximum", "minimum"} if y.type.is_float else ():
        for x, other in both_orders(y, function):
            bound = scalar_of(other)
            if bound is None or not math.isfinite(bound) or x.shape != y.shape:
                continue
            low, high = (x.attributes["a"], x.attributes["b"]) if does(x, "clamp") else (-math.inf, math.inf)
            low, high = (max(low, bound), high) if function == "maximum" else (low, min(high, bound))
            if low < high:
                return p.unary(x.inputs[0] if does(x, "clamp") else x, function="clamp", a=low, b=high)
    return None


def _gates(y: Value) -> Value | None:
    """x times a function of x: SiLU, hard swish, and GELU in both its forms."""
    if not y.type.is_float or y.attributes["function"] not in ("multiply", "divide"):
        return None
    values, number = factors(y)
    for x, gate in (values, values[::-1]) if len(values) == 2 else ():
        if function := _gate_name(x, gate, number):
            return p.unary(x, function=function)
    return None


def _gate_name(x: Value, gate: Value, number: float) -> str | None:
    if does(gate, "sigmoid") and gate.inputs[0] is x and number == 1:
        return "silu"
    if does(gate, "clamp") and gate.attributes["a"] == 0:
        top = gate.attributes["b"]
        if math.isclose(top * number, 1, rel_tol=1e-5) and is_polynomial(gate.inputs[0], x, top / 2, top / 6):
            return "hardswish"
    linear = as_linear(gate)
    if linear and linear[1] == linear[2] and math.isclose(linear[1] * number, 0.5):
        curve = linear[0]
        if does(curve, "erf") and is_polynomial(curve.inputs[0], x, 0, math.sqrt(0.5)):
            return "gelu"
        if does(curve, "tanh") and is_polynomial(curve.inputs[0], x, 0, GELU_TANH[0], 0, GELU_TANH[1]):
            return "gelu_tanh"
    return None


def _softmax(y: Value) -> Value | None:
    """exp(z) / sum(exp(z)), or z - log(sum(exp(z))), where z is x less its largest."""
    is_log = does(y, "subtract") and does(y.inputs[1], "log")
    if not (is_log or does(y, "divide")):
        return None
    total = y.inputs[1].inputs[0] if is_log else y.inputs[1]
    if not (
        does(total, "sum")
        and does(powers := total.inputs[0], "exp")
        and does(z := powers.inputs[0], "subtract")
    ):
        return None
    (x, largest), axes = z.inputs, total.attributes["axes"]
    is_shifted = does(largest, "max") and largest.inputs[0] is x and largest.attributes["axes"] == axes
    if not is_shifted or len(axes) > 1 or y.inputs[0] is not (z if is_log else powers):
        return None
    return p.softmax(x, axis=axes[0], log=is_log, precise=is_log)


def _norms(y: Value) -> Value | None:
    """Layer norm is standardize. RMS norm takes its squares and their sum in one layer, and multiplies."""
    if not y.type.is_float:
        return None
    if (
        does(y, "divide")
        and does(y.inputs[1], "sqrt")
        and does((as_linear(y.inputs[1].inputs[0]) or (y,))[0], "linear")
    ):
        root = p.unary(y.inputs[1].inputs[0], function="rsqrt")
        y = (
            root
            if scalar_of(y.inputs[0]) == 1 and root.shape == y.shape
            else p.binary(y.inputs[0], root, function="multiply")
        )
        found = _standardized(y)
        return y if found is None else found
    if does(y, "mean") and does(y.inputs[0], "square"):
        total = remade(y, y.inputs[0].inputs[0], function="sum_square")
        return p.unary(total, function="linear", a=y.size / y.inputs[0].size)
    return _standardized(y)


def _standardized(y: Value) -> Value | None:
    for centred, root in both_orders(y, "multiply"):
        shifted = as_linear(root.inputs[0]) if does(root, "rsqrt") else None
        mean_square = shifted and shifted[1] == 1 and shifted[2] > 0 and as_linear(shifted[0])
        if not shifted or not mean_square or not does(centred, "subtract"):
            continue
        (total, factor, offset), (x, mean) = mean_square, centred.inputs
        if not (
            does(total, "sum_square")
            and does(mean, "mean")
            and total.inputs[0] is centred
            and mean.inputs[0] is x
        ):
            continue
        axes = mean.attributes["axes"]
        is_trailing = axes == total.attributes["axes"] == tuple(range(x.ndim - len(axes), x.ndim))
        if is_trailing and not offset and math.isclose(factor * x.size, mean.size):
            rows = p.reshape(x, shape=(*x.shape[: axes[0]], x.size // mean.size))
            return p.reshape(p.standardize(rows, eps=shifted[2]), shape=x.shape)
    return None


# Each rule, in order, and the primitives at which it looks.
_RULES = (
    (_views, ("reshape", "retype", "transpose", "cast")),
    (_products, ("matmul", "binary")),
    (_clamps, ("binary",)),
    (_gates, ("binary",)),
    (_norms, ("binary", "reduce")),
    (_softmax, ("binary",)),
    (_signs, ("quantize",)),
)
