"""The constants of 8-bit convolutions and products."""

from __future__ import annotations

import numpy as np

from .._values.data_types import Array
from . import primitives as p
from .primitives.elementwise import channel_scales
from .types import To, Type, require
from .value import Value, array_of, constant, held_by, precomputed

_LARGEST_BIAS = 2**30  # leaves the rest of an int32 to the sums


def covering(low: float, high: float, dtype: str) -> tuple[float, int]:
    """The scale and zero point that span a range, and 0."""
    low, high, least = min(low, 0), max(high, 0), int(np.iinfo(dtype).min)
    scale = float(np.float32((high - low) / 255)) or 1.0
    return scale, least + round(-low / scale)


def _rescaled(weights: Array, ratios: tuple[float, ...], zero_point: int) -> Array:
    steps = (weights.T.astype(np.float64) - zero_point) * ratios
    return (np.rint(steps).T + zero_point).astype(weights.dtype)


def is_weighted(y: Value) -> bool:
    """Whether it is a float layer whose weights can be made int8."""
    return (
        y.op in ("conv", "linear")
        and y.type.dtype == "float32"
        and all(x is None or held_by(x) for x in y.inputs[1:])
    )


def round_trip(x: Value, to: To) -> Value:
    return p.dequantize(p.quantize(x, dtype="int8", to=to))


def _by_input(numbers: Array, weight: Array) -> Array:
    """One for each input channel, as (outputs, the inputs of their group)."""
    by_group = numbers.reshape(-1, weight.shape[1])
    return by_group.repeat(len(weight) // len(by_group), 0)


def rounded_weights(
    weight: Value, bias: Value | None, means: list[float] | None, before: Array | None, after: Array | None
) -> tuple[Value, Value | None]:
    """Constant float weights as int8, with a scale for each output channel, and their float bias.

    The input's channels are divided by `before`, and the result's by `after`. The bias makes up for what
    rounding takes from the results, for real input channels of these `means`.
    """
    values = array_of(weight)
    values = values if before is None else (values.T * _by_input(before, values).T).T
    largest = np.abs(values).max(tuple(range(1, values.ndim)))
    require(np.isfinite(largest).all(), "weights with inf or NaN cannot be quantized")
    scales = np.where(largest > 1e-30, largest / 127, max(largest.max(), 1e-30) / 127).astype(np.float32)
    gains, divisors = (constant(1 if one is None else one, "float32") for one in (before, after))
    steps = precomputed("per_channel", lambda *_: np.rint(values.T / scales).T.astype(np.int8), weight, gains)

    def corrected(steps: Array, bias: Array, means: Array, divisors: Array) -> Array:
        lost = (values.T - steps.T * scales).T.reshape(*values.shape[:2], -1).sum(2)
        shifts = (lost * _by_input(means / array_of(gains), values)).sum(1)
        return np.asarray((bias + shifts) / divisors, np.float32)

    if means:
        given = 0.0 if bias is None else bias
        bias = precomputed("corrected", corrected, steps, given, constant(means, "float32"), divisors)
    elif bias is not None and after is not None:
        bias = constant(array_of(bias) / after)
    return p.retype(steps, dtype="int8", scale=tuple((scales / array_of(divisors)).tolist())), bias


def weight_and_bias(x: Type, weight: Value, bias: Value | None, to: To) -> tuple[Value, Value | None]:
    """In the types that ACL takes beside a quantized input: the bias is an int32, in the sums' steps."""
    kind = weight.type
    if kind.dtype != x.dtype and len(kind.scale) == 1:
        require(
            kind.dtype == "int8" and not kind.zero_point,
            f"weight must be {x.dtype}, or int8 with zero_point 0",
        )
        weight = p.retype(weight, dtype="int8", scale=kind.scale * kind.shape[0])
    if bias is None or bias.type.dtype in ("int32", "int64"):
        return weight, None if bias is None else p.cast(bias, dtype="int32")
    require(
        bias.type.dtype == "float32", "bias must be float32, or int32 in units of input.scale * weight.scale"
    )
    if held_by(weight) and held_by(bias) and to is not None:
        return _fitted(x, weight, array_of(bias).astype(np.float64), to)
    steps = p.binary(bias, channel_scales(weight.type.shaped(bias.shape)), function="divide")
    steps = p.unary(p.binary(steps, constant(x.scale[0], "float32"), function="divide"), function="round")
    problem = "the bias does not fit an int32 in the steps of the sums; make it and the weight constants"
    return weight, p.cast(
        p.check(steps, low=-_LARGEST_BIAS, high=_LARGEST_BIAS, problem=problem), dtype="int32"
    )


def _fitted(x: Type, weight: Value, bias: Array, to: tuple[float, int]) -> tuple[Value, Value]:
    """A near-dead channel's steps are too fine to hold its bias, so it gets coarser weights.

    Their error is under 1e-7 of the bias for each term.
    """
    require(not np.isnan(bias).any(), "bias holds NaN, which no quantized value stands for")
    kind, terms = weight.type, weight.size // weight.shape[0]
    scales = np.array(kind.scale)
    reach = 256 * to[0] + 255**2 * terms * x.scale[0] * scales  # beyond it, a result saturates anyway
    bias = bias.clip(-reach, reach)
    needed = np.abs(bias) / (x.scale[0] * _LARGEST_BIAS)
    coarser = np.maximum(scales, needed if len(scales) > 1 else needed.max()).astype(np.float32)
    if (coarser > scales).any():
        steps = precomputed("rescaled", _rescaled, weight, tuple(scales / coarser), kind.zero_point)
        weight = p.retype(steps, dtype=kind.dtype, scale=tuple(coarser.tolist()), zero_point=kind.zero_point)
    return weight, constant(np.rint(bias / coarser / x.scale[0]), "int32")
