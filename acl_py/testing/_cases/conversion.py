"""Conversions between data types."""

from __future__ import annotations

import numpy as np

from ..._faults.problem import Data, Problem, expect, store
from ..._generated.enums import ConvertPolicy, DataLayout, DataType
from ..._values.data_types import STORAGE
from ..._values.scalars import QuantizationInfo
from .._draw import Draw
from . import case
from ._common import FLOATS, LAYOUTS, QUANTIZED_8, image
from ._elementwise import result

_CASTS = {
    "QASYMM8_SIGNED": "S16 S32 F16 F32",
    "QASYMM8": "U16 S16 S32 F16 F32",
    "U8": "U16 S16 S32 F16 F32",
    "U16": "U8 U32",
    "S16": "QASYMM8_SIGNED U8 S32",
    "S32": "QASYMM8_SIGNED QASYMM8 U8 F16 F32 S64",
    "S64": "F32",
    "U64": "F32",
    "F16": "QASYMM8_SIGNED QASYMM8 U8 S32 F32",
    "F32": "QASYMM8_SIGNED QASYMM8 U8 S32 F16",
}


def _without_nan(data: Data) -> Data:
    """No integer stands for it, so it would be refused."""
    data.stored[data.stored != data.stored] = 0
    return data


@case(
    "Cast",
    "DepthConvertLayer",
    pair=[f"{source} to {target}" for source in _CASTS for target in _CASTS[source].split()],
)
def cast(draw: Draw, pair: str) -> Problem:
    """Converts the stored values: a quantization plays no part. A float is truncated, and always
    saturates.
    """
    source, target = pair.split(" to ")
    target = draw.choice([target], wild=[draw.choice([*_CASTS, "S8", "U32"])])
    draw.needs(draw.wild or "64" not in source + target or draw.version >= (24, 0), "no 64-bit casts")
    draw.needs_aarch64("64" in source + target)
    kinds = DataType[source], DataType[target]
    before, after = (STORAGE[kind] for kind in kinds)
    bounds = (
        (-300, 300)
        if before.kind == "f" or (before.kind == "i" and before.itemsize > 1 and draw.flag())
        else ()
    )
    x = draw.tensor(draw.shape(1, 6), kinds[0], *(() if draw.hard else bounds))
    x = x if after.kind == "f" else _without_nan(x)
    policy, values = draw.choice(list(ConvertPolicy)), x.stored
    shifts = []
    if draw.family == "DepthConvertLayer":
        can_shift = draw.wild or (draw.version < (21, 0) and "f" not in (before.kind, after.kind))
        shifts.append(draw.choice([0, 0, 1, 7]) if can_shift else 0)
    if "f" in (before.kind, after.kind):
        values = values.astype(np.float64) if after.kind == "f" else np.trunc(values.astype(np.float64))
    else:
        shift, values = sum(shifts), values.astype(np.int64)
        values = values << shift if after.itemsize > before.itemsize else values >> shift
        values = values.astype(after) if policy is ConvertPolicy.WRAP else values
    quantization = draw.quantization(kinds[1])
    output = Data(kinds[1], expected=store(values, kinds[1]), quantization=quantization, atol=0)
    return Problem(x, output, policy, *shifts)


@case(
    "QuantizationLayer",
    source=(*FLOATS, *QUANTIZED_8),
    target=(*QUANTIZED_8, DataType.QASYMM16, DataType.QSYMM8),
)
def quantize(draw: Draw, source: DataType, target: DataType) -> Problem:
    x = _without_nan(draw.tensor(draw.shape(1, 6), source))
    if x.quantization.empty() or target not in QUANTIZED_8 or draw.flag():
        return Problem(x, result(draw, x.real, x, reach=draw.choice([4, 2, 12]), data_type=target))
    # ACL has kernels of their own for a change of offset alone, and for a change of sign alone.
    old = x.quantization.uniform()
    move = np.iinfo(STORAGE[target]).min - np.iinfo(STORAGE[source]).min + draw.choice([0, 9, -30])
    quantization = QuantizationInfo(old.scale, old.offset + move)
    return Problem(x, expect(x.real, like=x, data_type=target, quantization=quantization))


@case("DequantizationLayer", source=(*QUANTIZED_8, DataType.QSYMM8, DataType.QSYMM16), target=FLOATS)
def dequantize(draw: Draw, source: DataType, target: DataType) -> Problem:
    x = draw.tensor(draw.shape(1, 6), source)
    return Problem(x, expect(x.real, like=x, data_type=target))


@case("DequantizationLayer", layout=LAYOUTS, target=FLOATS)
def dequantize_per_channel(draw: Draw, layout: DataLayout, target: DataType) -> Problem:
    sizes = (draw.integer(1, 2), draw.width(), draw.integer(1, 2), draw.width())
    x = image(
        draw,
        sizes,
        DataType.QSYMM8_PER_CHANNEL,
        layout,
        quantization=QuantizationInfo([draw.integer(1, 50) / 1000 for _ in range(sizes[1])]),
        channel_axis=layout.name.index("C"),
    )
    return Problem(x, expect(x.real, like=x, data_type=target))
