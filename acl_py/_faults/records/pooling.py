"""Pooling and unpooling: windows that leave the input, indices, F16 and quantized values."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._generated.enums import DataLayout, DimensionRoundingType, PoolingType
from ..._generated.options import PoolingLayerInfo
from ..._rules.pooling import slides_of
from ..._values.build import RELEASE
from . import pooling_values  # noqa: F401
from ._pools import (
    AS_NHWC,
    BOTH,
    PADDED_COPY,
    cells_of,
    has_kernel_indices,
    is_padded,
    overhangs,
    pool,
    pools_padding_alone,
)
from ._reducing import LONGEST_F16_SUM, requantizes, store_steps, sum_f16, summing_f16
from ._vocabulary import *

_MAX, _AVG = PoolingType.MAX, PoolingType.AVG


def _spread(value: float, kind: str = "F32") -> tuple[Data, Data]:
    """One pixel, and four like it."""
    pixel = given([[[[value]]]], kind, layout=NHWC)
    return pixel, expect(np.full((1, 2, 2, 1), value), pixel)


Defect(
    "pool-indices-outside",
    "PoolingLayer's indices into the image are wrong or unwritten if a window leaves the input",
    on_cpu("PoolingLayer"),
    applies=lambda input, info, indices: (
        indices is not None
        and not has_kernel_indices(info, indices)
        and (is_padded(input, info) or overhangs(input, info))
    ),
    remedy=Refusal("pad the input first, so that every window is inside the input"),
    reproducer=lambda: Problem(*_spread(1), pool("MAX", 2, "NHWC", 1, 1, 1, 1), _spread(0, "U32")[1]),
    source="pool2d/neon/fp32.cpp: pooling2_f32_maxpool_indices",
)


def _row(values: list[float], results: list[float], *description: Any) -> tuple[Data, Data]:
    """An input and an output of NHWC, with one channel."""
    input = given(np.reshape(values, (1, 1, -1, 1)), *description, layout=NHWC)
    return input, expect(np.reshape(results, (1, 1, -1, 1)), input)


Defect(
    "pool-empty-window",
    "PoolingLayer may read outside the input, or crash, if a window holds nothing but padding",
    on_cpu("PoolingLayer", needs=[AARCH64]),
    applies=pools_padding_alone,
    remedy=PADDED_COPY,
    reproducer=lambda: Problem(
        *_row([1, 2], [-np.inf, -np.inf, 1, 2, -np.inf, -np.inf]),
        pool("MAX", 1, "NHWC", 1, 1, 2, 0, exclude_padding=True),
    ),
    symptom=CRASH,
    source="core/Utils.cpp: is_pool_region_entirely_outside_input",
)


def _exactly(steps: Steps, input: Term, output: Term) -> None:
    steps.native(input=input.in_steps().as_f32(), output=(result := output.plain()))
    store_steps(result, input.scale, output)


_IN_F32 = Detour("computed in F32, and rounded once", _exactly)


def _finer_average(backend: str) -> Problem:
    layout = NHWC if backend == "CL" else NCHW
    x = given(np.reshape([2, 2, 1, 1], (2, 2, 1) if layout is NHWC else (2, 2)), UINT8, 8, layout=layout)
    return Problem(x, expect([12], UINT8, 1, layout=layout), pool("AVG", 2, layout.name))


Defect(
    "pool-requantize",
    "A quantized average can be rounded to the input's steps before it is requantized, so a finer output "
    "is several steps off",
    on_cpu_and_cl(*BOTH),
    applies=requantizes,
    remedy=_IN_F32,
    reproducer=_finer_average,
    source="pool2d/neon/quantized.h: poolingMxN_quantized_neon_nchw",
    usual=True,
)


def _counts_quantized_padding(steps: Steps, input: Term, info: PoolingLayerInfo) -> bool:
    counts = input.is_quantized and info.pool_type is _AVG and not info.exclude_padding
    return counts and (steps.family == "Pooling3dLayer" or is_padded(input, info))


def _padded_average() -> Problem:
    """20.08 is right in NCHW, and refuses NHWC."""
    layout, shape = ("NHWC", (-1, 1)) if RELEASE == (20, 8) else ("NCHW", (1, -1))
    image = given(np.reshape(110, shape), UINT8, 1, 100, layout=DataLayout[layout])
    return Problem(image, expect(np.reshape([5, 5], shape), image), pool("AVG", (2, 1), layout, 1, 1, 1, 0))


Defect(
    "pool-quantized-padding",
    "A quantized average that counts padding takes it for a stored 0, where it is not refused",
    on_cpu_and_cl(*BOTH),
    applies=_counts_quantized_padding,
    remedy=_IN_F32,
    reproducer=_padded_average,
    symptom=EITHER,
    source="pool2d/neon/quantized.h: poolingMxN_quantized_neon_nchw",
    usual=True,
)


def _skips_columns(input: Term, info: PoolingLayerInfo) -> bool:
    across, down = slides_of(input, info).values()
    is_small_square = across.kernel == down.kernel in (2, 3)
    return input.is_quantized and input.layout is not NHWC and is_small_square and across.stride > 2


Defect(
    "pool-quantized-stride",
    "PoolingLayer skips most columns of quantized NCHW for a 2x2 or 3x3 window with a stride over 2",
    on_cpu("PoolingLayer"),
    applies=_skips_columns,
    remedy=AS_NHWC,
    reproducer=lambda: Problem(
        given(np.arange(27).reshape(3, 9), UINT8, 1),
        expect([[20, 23, 26]], UINT8, 1),
        pool("MAX", 3, "NCHW", 3, 3),
    ),
    symptom=EITHER,
    source="CpuPool2dKernel.cpp: validate_and_configure_window",
    usual=True,
)

Defect(
    "pool-ceil-next-row",
    "In NCHW, PoolingLayer's last window runs into the next row if CEIL takes it beyond the padding",
    before_24_11("PoolingLayer"),
    applies=lambda input, info, indices: (
        indices is None and input.layout is not NHWC and overhangs(input, info)
    ),
    remedy=AS_NHWC,
    reproducer=lambda: Problem(
        given([[1, 2, 3, 4], [50, 6, 7, 8]]),
        expect([[3, 4], [50, 8]]),
        pool("MAX", (3, 1), "NCHW", 3, 1, 0, 0, DimensionRoundingType.CEIL),
    ),
    source="NEPoolingLayerKernel.cpp: validate_and_configure_window",
    usual=True,
)

Defect(
    "pool-one-dimension",
    "PoolingLayer misplaces the padding if all dimensions but the first are 1",
    on_cpu("PoolingLayer"),
    applies=lambda input, info: input.used_rank < 2 and is_padded(input, info),
    remedy=showing(2, "input"),
    reproducer=lambda: Problem(
        given([8], layout=NHWC), expect(np.full((2, 2, 1), 4), layout=NHWC), pool("L2", 2, "NHWC", 1, 1, 1, 1)
    ),
    symptom=CRASH,
    source="pool2d/neon/fp32.cpp: poolingMxN_fp32_neon_nhwc",
)


def _is_wrong_f16_maximum(input: Term, info: PoolingLayerInfo, indices: Term | None) -> bool:
    if (input.data_type, input.layout, info.pool_type) != (DataType.F16, NHWC, _MAX):
        return False
    is_dense_2x2 = all((slide.kernel, slide.stride) == (2, 1) for slide in slides_of(input, info).values())
    return has_kernel_indices(info, indices) or (is_dense_2x2 and is_padded(input, info))


Defect(
    "pool-f16-maximum",
    "For F16 in NHWC, PoolingLayer pads a 2x2 maximum of stride 1 with 0, and has no kernel indices",
    with_f16("PoolingLayer"),
    applies=_is_wrong_f16_maximum,
    remedy=IN_F32,
    reproducer=lambda: Problem(*_spread(-2, "F16"), pool("MAX", 2, "NHWC", 1, 1, 1, 1)),
    source="pooling_depthfirst.hpp: initialise_working_space",
    usual=True,
)


def _far_indices() -> Problem:
    """Every window has its maximum at its first pixel."""
    image = np.zeros((4, 4096, 8))
    image[::2, ::2] = 1
    input, places = given(image, "F16", layout=NHWC), np.arange(image.size).reshape(image.shape)
    indices = expect(places[::2, ::2], "U32", layout=NHWC)
    return Problem(input, expect(image[::2, ::2], input), pool("MAX", 2, "NHWC", 2, 2), indices)


Defect(
    "pool-f16-indices",
    "For F16 in NHWC, PoolingLayer keeps only the low 16 bits of an index",
    with_f16("PoolingLayer", seen="24.11"),
    applies=lambda input, indices: (
        indices is not None and input.is_f16 and input.layout is NHWC and input.count > 2**16
    ),
    remedy=IN_F32,
    reproducer=_far_indices,
    source="pool2d/neon/fp16.cpp: pooling2_f16_maxpool_indices",
    usual=True,
)


def _mean_of_f16(steps: Steps, input: Term, info: PoolingLayerInfo) -> None:
    if info.pool_type is _AVG:
        return sum_f16(steps, input, cells_of(input, info))
    in_f32(steps)


Precision(
    "pool-f16-sum",
    "Pooling adds F16 up in F16, where a sum overflows or stops growing, and its L2 of F16 zeros is NaN",
    *summing_f16(*BOTH),
    applies=lambda input, info: input.is_f16 and info.pool_type is not _MAX,
    remedy=Detour(f"in F32 for L2, for large values, and beyond {LONGEST_F16_SUM} terms", _mean_of_f16),
    reproducer=lambda: Problem(*_row([1000] * 100, [1000], "F16"), PoolingLayerInfo(_AVG, NHWC)),
)

Defect(
    "unpool-quantized",
    "MaxUnpoolingLayer fills the gaps with a stored 0, and ignores the output's quantization",
    on_cpu_and_cl("MaxUnpoolingLayer"),
    applies=lambda input, output: input.is_quantized and (input.offset or requantizes(input, output)),
    remedy=_IN_F32,
    reproducer=lambda: Problem(
        given([[9]], UINT8, 0.5, 7),
        given([[2]], "U32"),
        expect([[0, 0], [1, 0]], UINT8, 0.5, 7),
        pool("MAX", 2, "NCHW", 2, 2),
    ),
    source="NEMaxUnpoolingLayer.cpp: configure",
)
