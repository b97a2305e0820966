"""Pooling and unpooling: windows that leave the input, indices, F16 and quantized values."""

from __future__ import annotations

import numpy as np

from ..._engine.operand import Operand
from ..._generated.enums import DataLayout, DataType, DimensionRoundingType, PoolingType
from ..._generated.options import PoolingLayerInfo
from ..._rules.pooling import slides_of
from ..detours import in_f32, plain
from ..planner import Steps
from ..problem import Data, Problem, holding, wanted
from ..record import AARCH64, ALL, ARMHF, F16, Detour, Fault, Refusal, Symptom, Where
from . import pooling_values  # noqa: F401
from ._pools import (
    BOTH,
    cells_of,
    has_kernel_indices,
    is_padded,
    overhangs,
    pool,
    pool_as_nhwc,
    pool_padded_copy,
    pools_padding_alone,
)
from ._reducing import (
    LONGEST_F16_SUM,
    counted_in_steps,
    f16_faults,
    requantizes,
    round_into,
    scale_ratio,
    sum_f16,
)

_NHWC, _CEIL = DataLayout.NHWC, DimensionRoundingType.CEIL
_MAX, _AVG = PoolingType.MAX, PoolingType.AVG


def _column(
    kind: str, values: list[float], results: list[float], *form: float, **fields: float
) -> list[Data]:
    """An input and an output of NHWC, with one channel and one row."""
    return [
        holding(np.reshape(values, (1, 1, -1, 1)), kind, *form, layout=_NHWC),
        wanted(np.reshape(results, (1, 1, -1, 1)), kind, *form, layout=_NHWC, **fields),
    ]


Fault(
    "pool-indices-outside",
    "PoolingLayer's indices into the image are wrong or unwritten if a window leaves the input",
    Where("PoolingLayer", seen=ALL),
    applies=lambda input, info, indices: (
        indices is not None
        and not has_kernel_indices(info, indices)
        and (is_padded(input, info) or overhangs(input, info))
    ),
    remedy=Refusal("pad the input first, so that every window is inside the input"),
    reproducer=lambda: Problem(
        holding(np.ones((1, 1, 1, 1)), layout=_NHWC),
        wanted(np.ones((1, 2, 2, 1)), layout=_NHWC),
        pool("MAX", 2, "NHWC", 1, 1, 1, 1),
        wanted(np.zeros((1, 2, 2, 1)), "U32", layout=_NHWC),
    ),
)

Fault(
    "pool-empty-window",
    "PoolingLayer may read outside the input, or crash, if a window holds nothing but padding",
    Where("PoolingLayer", seen=ALL, needs=[AARCH64]),
    applies=pools_padding_alone,
    remedy=Detour("a padded copy is pooled", pool_padded_copy),
    reproducer=lambda: Problem(
        *_column("F32", [1, 2], [-np.inf, -np.inf, 1, 2, -np.inf, -np.inf]),
        pool("MAX", 1, "NHWC", 1, 1, 2, 0, exclude_padding=True),
    ),
)


def _exactly(steps: Steps, input: Operand, output: Operand) -> None:
    steps.native(input=counted_in_steps(steps, input), output=(result := plain(steps, output)))
    round_into(steps, result, scale_ratio(input, output), output)


_IN_F32 = Detour("computed in F32, and rounded once", _exactly)


def _finer_average(backend: str) -> Problem:
    layout = _NHWC if backend == "CL" else DataLayout.NCHW
    values = np.reshape([2, 2, 1, 1], (2, 2, 1) if layout is _NHWC else (2, 2))
    x, y = holding(values, "QASYMM8", 8.0, layout=layout), wanted([12], "QASYMM8", 1.0, layout=layout)
    return Problem(x, y, pool("AVG", 2, layout.name))


Fault(
    "pool-requantize",
    "Pooling can be several steps off if the output has a quantization of its own",
    Where(*BOTH, seen=ALL, backends="NE CL"),
    applies=requantizes,
    remedy=_IN_F32,
    reproducer=_finer_average,
)

Fault(
    "pool-quantized-l2",
    "Pooling refuses L2 of quantized values",
    Where(*BOTH, seen=ALL, backends="NE CL"),
    applies=lambda input, info: input.is_quantized and info.pool_type is PoolingType.L2,
    remedy=_IN_F32,
    reproducer=lambda: Problem(*_column("QASYMM8", [1, 7], [5], 1.0), pool("L2", (2, 1), "NHWC")),
    symptom=Symptom.REFUSED,
)


def _counts_quantized_padding(steps: Steps, input: Operand, info: PoolingLayerInfo) -> bool:
    counts = input.is_quantized and info.pool_type is _AVG and not info.exclude_padding
    return counts and (steps.family == "Pooling3dLayer" or is_padded(input, info))


Fault(
    "pool-quantized-padding",
    "Pooling refuses a quantized average that counts padding, or takes the padding for a stored 0",
    Where(*BOTH, seen=ALL, backends="NE CL"),
    applies=_counts_quantized_padding,
    remedy=_IN_F32,
    reproducer=lambda: Problem(
        *_column("QASYMM8", [110], [105, 105], 1.0, 100), pool("AVG", (2, 1), "NHWC", 1, 1, 1, 0)
    ),
    symptom=Symptom.WRONG | Symptom.REFUSED,
)

Fault(
    "pool-signed-average",
    "PoolingLayer's negative QASYMM8_SIGNED averages are up to 1.5 steps too high",
    Where("PoolingLayer", seen="20.08", fixed="24.11"),
    applies=lambda input, info: input.data_type is DataType.QASYMM8_SIGNED and info.pool_type is _AVG,
    remedy=_IN_F32,
    reproducer=lambda: Problem(
        *_column("QASYMM8_SIGNED", [-5, -5], [-5], 1.0, atol=0), pool("AVG", (2, 1), "NHWC")
    ),
)

Fault(
    "pool-average-rounding",
    "PoolingLayer rounds or truncates a quantized average by its layout and size",
    Where("PoolingLayer", seen=ALL),
    applies=lambda input, info: (
        input.is_quantized and info.pool_type is _AVG and info.data_layout is not _NHWC
    ),
    remedy=Detour("pooled as NHWC", pool_as_nhwc),
    reproducer=lambda: Problem(
        holding([[1, 1], [1, 0]], "QASYMM8", 1.0),
        wanted([[1]], "QASYMM8", 1.0, atol=0),
        pool("AVG", 2, "NCHW"),
    ),
)

Fault(
    "pool-average-truncates-32-bit",
    "PoolingLayer truncates most quantized averages, and rounds others",
    Where("PoolingLayer", seen="24.11", absent="20.08", needs=[ARMHF]),
    applies=lambda input, info: input.is_quantized and info.pool_type is _AVG,
    remedy=_IN_F32,
    reproducer=lambda: Problem(*_column("QASYMM8", [0, 1, 1], [1], 1.0, atol=0), pool("AVG", (3, 1), "NHWC")),
)


def _skips_columns(input: Operand, info: PoolingLayerInfo) -> bool:
    across, down = slides_of(input, info).values()
    is_small_square = across.kernel == down.kernel in (2, 3)
    return input.is_quantized and input.layout is not _NHWC and is_small_square and across.stride > 2


Fault(
    "pool-quantized-stride",
    "PoolingLayer skips most columns of quantized NCHW for a 2x2 or 3x3 window with a stride over 2",
    Where("PoolingLayer", seen=ALL),
    applies=_skips_columns,
    remedy=Detour("pooled as NHWC", pool_as_nhwc),
    reproducer=lambda: Problem(
        holding(np.arange(27).reshape(3, 9), "QASYMM8", 1.0),
        wanted([[20, 23, 26]], "QASYMM8", 1.0),
        pool("MAX", 3, "NCHW", 3, 3),
    ),
    symptom=Symptom.WRONG | Symptom.REFUSED,
)

Fault(
    "pool-ceil-next-row",
    "In NCHW, PoolingLayer's last window runs into the next row if CEIL takes it beyond the padding",
    Where("PoolingLayer", seen="20.08", fixed="24.11"),
    applies=lambda input, info, indices: (
        indices is None and input.layout is not _NHWC and overhangs(input, info)
    ),
    remedy=Detour("pooled as NHWC", pool_as_nhwc),
    reproducer=lambda: Problem(
        holding([[1, 2, 3, 4], [50, 6, 7, 8]]),
        wanted([[3, 4], [50, 8]]),
        pool("MAX", (3, 1), "NCHW", 3, 1, 0, 0, _CEIL),
    ),
)

Fault(
    "pool-one-dimension",
    "PoolingLayer misplaces the padding if all dimensions but the first are 1",
    Where("PoolingLayer", seen=ALL),
    applies=lambda input, info: input.used_rank < 2 and is_padded(input, info),
    remedy=Detour(
        "ACL is shown a second dimension", lambda steps, input: steps.native(input=input.view(keep_rank=2))
    ),
    reproducer=lambda: Problem(
        holding([8], layout=_NHWC),
        wanted(np.full((2, 2, 1), 4), layout=_NHWC),
        pool("L2", 2, "NHWC", 1, 1, 1, 1),
    ),
)


def _is_wrong_f16_maximum(input: Operand, info: PoolingLayerInfo, indices: Operand | None) -> bool:
    if (input.data_type, input.layout, info.pool_type) != (DataType.F16, _NHWC, _MAX):
        return False
    is_dense_2x2 = all((slide.kernel, slide.stride) == (2, 1) for slide in slides_of(input, info).values())
    return has_kernel_indices(info, indices) or (is_dense_2x2 and is_padded(input, info))


Fault(
    "pool-f16-maximum",
    "For F16 in NHWC, PoolingLayer pads a 2x2 maximum of stride 1 with 0, and has no kernel indices",
    Where("PoolingLayer", seen="24.11 52.3.0", needs=[F16]),
    applies=_is_wrong_f16_maximum,
    remedy=Detour("in F32", in_f32),
    reproducer=lambda: Problem(
        holding(np.full((1, 1, 1, 1), -2), "F16", layout=_NHWC),
        wanted(np.full((1, 2, 2, 1), -2), "F16", layout=_NHWC),
        pool("MAX", 2, "NHWC", 1, 1, 1, 1),
    ),
)


def _mean_of_f16(steps: Steps, input: Operand, output: Operand, info: PoolingLayerInfo) -> None:
    if info.pool_type is _AVG:
        return sum_f16(steps, input, output, cells_of(input, info))
    in_f32(steps, input, output)


def _long_f16_mean() -> Problem:
    return Problem(*_column("F16", [1] * 20_000, [1]), PoolingLayerInfo(_AVG, _NHWC))


f16_faults(
    "pool-f16-sum",
    "Pooling adds F16 up in F16, where a sum overflows or stops growing, and its L2 of F16 zeros is NaN",
    BOTH,
    applies=lambda input, info: input.data_type is DataType.F16 and info.pool_type is not _MAX,
    remedy=Detour(f"in F32 for L2, for large values, and beyond {LONGEST_F16_SUM} terms", _mean_of_f16),
    reproducer=_long_f16_mean,
)

Fault(
    "unpool-quantized",
    "MaxUnpoolingLayer fills the gaps with a stored 0, and ignores the output's quantization",
    Where("MaxUnpoolingLayer", seen=ALL, backends="NE CL"),
    applies=lambda input, output: (
        input.is_quantized and (input.quantization.uniform().offset or requantizes(input, output))
    ),
    remedy=_IN_F32,
    reproducer=lambda: Problem(
        holding([[9]], "QASYMM8", 0.5, 7),
        holding([[2]], "U32"),
        wanted([[7, 7], [9, 7]], "QASYMM8", 0.5, 7),
        pool("MAX", 2, "NCHW", 2, 2),
    ),
)
