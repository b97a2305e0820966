"""Element-wise arithmetic on two tensors."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..._faults.problem import Data, Problem, expect, given
from ..._generated.enums import ConvertPolicy, DataType, RoundingPolicy
from ..._values.data_types import QUANTIZED, Array
from .._draw import Draw
from . import case
from ._common import FLOATS, QUANTIZED_8, activation, fused_activation
from ._elementwise import broadcast_shapes, closely, floats_within, pair, result

U8, S16, S32, QSYMM16 = DataType.U8, DataType.S16, DataType.S32, DataType.QSYMM16
_TYPES = (*FLOATS, U8, S16, S32, *QUANTIZED_8, QSYMM16)
_WIDENED = [(U8, U8), (U8, S16), (S16, U8)]
_BINARY: dict[str, Callable[[Array, Array], Array]] = {
    "ArithmeticAddition": np.add,
    "ArithmeticSubtraction": np.subtract,
    "ElementwiseMax": np.maximum,
    "ElementwiseMin": np.minimum,
    "ElementwiseSquaredDiff": lambda a, b: np.square(a - b),
    "PReluLayer": lambda x, alpha: np.where(x > 0, x, alpha * x),
}


def _policy(draw: Draw, data_type: DataType) -> ConvertPolicy:
    return ConvertPolicy.SATURATE if data_type in QUANTIZED else draw.choice(list(ConvertPolicy))


def _mixed_pair(draw: Draw) -> list[Data]:
    return [draw.tensor(*form) for form in zip(broadcast_shapes(draw), draw.choice(_WIDENED), strict=True)]


def _needs_s32(draw: Draw, data_type: DataType) -> None:
    draw.needs(draw.wild or data_type is not S32 or draw.version >= (21, 0), "this release has no S32 kernel")


@case("ArithmeticAddition", "ArithmeticSubtraction", data_type=_TYPES)
def add_or_subtract(draw: Draw, data_type: DataType) -> Problem:
    a, b = pair(draw, data_type)
    policy = _policy(draw, data_type)
    info, activate = activation(draw, draw.choice([None] * 7, wild=["RELU"]))
    real = activate(_BINARY[draw.family](a.real, b.real))
    output = result(draw, real, a, policy, reach=draw.choice([8, 4, 0.2]))
    return Problem(a, b, output, policy, *[info] * (info.enabled() or draw.flag()))


@case("ArithmeticAddition", "ArithmeticSubtraction")
def add_or_subtract_to_s16(draw: Draw) -> Problem:
    (a, b), policy = _mixed_pair(draw), _policy(draw, S16)
    return Problem(a, b, result(draw, _BINARY[draw.family](a.real, b.real), a, policy, data_type=S16), policy)


def _product(draw: Draw, a: Data, b: Data, data_type: DataType, by_255: bool) -> Problem:
    policy, real = _policy(draw, data_type), a.real * b.real
    is_integer = real.dtype.kind == "i"
    atol = None
    if by_255:
        scale, rounding = 1 / 255, draw.choice([RoundingPolicy.TO_NEAREST_UP, RoundingPolicy.TO_NEAREST_EVEN])
        real = (2 * real + 255) // 510 if is_integer else real / 255
        if S16 in (a.data_type, b.data_type):
            policy = draw.choice([ConvertPolicy.SATURATE], wild=[policy])
            atol = int(real.min() < 0 or real.max() > 4096)  # ACL adds 0.5 in F32, and truncates
    else:
        shift = draw.choice([0, 0, 1, 4, 8, 15])
        scale, rounding = 2.0**-shift, RoundingPolicy.TO_ZERO
        real = np.sign(real) * (abs(real) // 2**shift) if is_integer else real * scale
        if is_integer and shift and draw.backend == "CL":
            atol = 1  # it rounds down
    reach = scale * draw.choice([16, 4, 0.5])
    output = result(draw, real, a, policy, reach, data_type=data_type, atol=atol)
    return Problem(a, b, output, scale, policy, rounding)


@case("PixelWiseMultiplication", data_type=_TYPES, scale=("shift", "255"))
def multiply(draw: Draw, data_type: DataType, scale: str) -> Problem:
    _needs_s32(draw, data_type)
    draw.needs(draw.wild or (data_type, scale) != (S32, "255"), "ACL has no such kernel")
    small = {U8: (0, 20), S16: (-300, 300), S32: (-50000, 50000)}.get(data_type, ())
    a, b = pair(draw, data_type, *draw.choice([small, ()]))
    return _product(draw, a, b, data_type, scale == "255")


@case("PixelWiseMultiplication", scale=("shift", "255"))
def multiply_to_s16(draw: Draw, scale: str) -> Problem:
    a, b = _mixed_pair(draw)
    return _product(draw, a, b, S16, scale == "255")


@case("PixelWiseMultiplication")
def multiply_s32_as_numpy_does(draw: Draw) -> Problem:
    (a, b), policy = pair(draw, S32), ConvertPolicy.WRAP
    return Problem(a, b, result(draw, a.real * b.real, a, policy), 1.0, policy, RoundingPolicy.TO_ZERO)


@case("PixelWiseMultiplication")
def multiply_stored_values(draw: Draw) -> Problem:
    a, b = pair(draw, QSYMM16)
    output = expect(a.stored.astype(np.int64) * b.stored, like=a, data_type=S32)
    return Problem(a, b, output, 1.0, ConvertPolicy.SATURATE, RoundingPolicy.TO_ZERO)


@case("ComplexPixelWiseMultiplication", shapes=("same", "broadcast", "column"))
def multiply_complex(draw: Draw, shapes: str) -> Problem:
    first, second = broadcast_shapes(draw) if shapes == "broadcast" else [draw.shape(1, 6)] * 2
    if shapes == "column":
        first, second = draw.choice([(first, (*first[:-1], 1)), ((*first[:-1], 1), first)])
    a, b = (
        given(draw.numbers.uniform(-2, 2, (*shape, 2)) @ np.array([1, 1j]), DataType.F32)
        for shape in (first, second)
    )
    return Problem(a, b, expect(a.real * b.real, like=a))


@case(
    "ElementwiseMax",
    "ElementwiseMin",
    "ElementwiseSquaredDiff",
    "PReluLayer",
    data_type=(*FLOATS, S16, S32, *QUANTIZED_8),
)
@case("ElementwiseMax", "ElementwiseMin", data_type=[U8])
def binary(draw: Draw, data_type: DataType) -> Problem:
    small = {S16: (-90, 90), S32: (-20000, 20000)}.get(data_type, ())
    a, b = pair(draw, data_type, *draw.choice([small, ()]))
    real = _BINARY[draw.family](a.real, b.real)
    return Problem(a, b, result(draw, real, a, ConvertPolicy.WRAP, reach=draw.choice([4, 16])))


@case("ElementwiseDivision", data_type=(*FLOATS, S32))
def divide(draw: Draw, data_type: DataType) -> Problem:
    _needs_s32(draw, data_type)
    first, second = broadcast_shapes(draw)
    a = draw.tensor(first, data_type)
    if draw.hard and data_type in FLOATS:
        b = given(draw.tensor(second, data_type).stored * draw.numbers.integers(0, 9, second), data_type)
        return Problem(a, b, closely(a.real / b.real, a))
    sizes = draw.tensor(second, data_type, *((1, 1000) if data_type is S32 else (0.1, 4))).stored
    b = given(sizes * draw.numbers.choice([-1, 1], second), data_type)
    return Problem(a, b, expect(np.trunc(a.real / b.real) if data_type is S32 else a.real / b.real, like=a))


@case("ElementwisePower", data_type=FLOATS, base=("positive", "signed"))
def power(draw: Draw, data_type: DataType, base: str) -> Problem:
    first, second = broadcast_shapes(draw)
    if base == "positive":
        x, y = floats_within(draw, first, data_type, 0.1, 4), floats_within(draw, second, data_type, -2, 3)
    else:
        x, y = draw.tensor(first, data_type), given(draw.numbers.integers(0, 5, second), data_type)
    return Problem(x, y, closely(x.real**y.real, x))


@case("AddMulAdd", data_type=(*FLOATS, *QUANTIZED_8), outputs=("both", "final"))
def add_mul_add(draw: Draw, data_type: DataType, outputs: str) -> Problem:
    draw.needs_aarch64()
    shape = draw.shape(1, 6)
    a, b, factor, term = (draw.tensor(one, data_type) for one in (shape, shape, shape[-1:], shape[-1:]))
    info, activate = fused_activation(draw)
    total = a.real + b.real
    middle = result(draw, total, a, reach=8) if outputs == "both" else None
    product = total * factor.real
    cancels = (
        1e-4 * abs(product[np.isfinite(product)]).max(initial=0)
        if draw.hard and data_type is DataType.F32
        else None
    )
    final = result(draw, activate(product + term.real), a, reach=16, atol=cancels)
    return Problem(a, b, factor, term, middle, final, ConvertPolicy.SATURATE, info)
