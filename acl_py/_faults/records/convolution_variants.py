"""Depthwise, transposed, 3-D and locally connected convolution."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._generated import options
from ..._generated.enums import DataLayout
from ..._values import build
from ..._values.data_types import Array
from ..convolutions import (
    AS_PLAIN_CONVOLUTION,
    DECONVOLUTIONS,
    DEPTHWISE,
    PAD_FIRST,
    Convolution,
    correlated,
    correlation,
    images,
    ramp,
    steps_of,
)
from . import convolution  # noqa: F401
from ._vocabulary import *

_DYNAMIC_WEIGHTS = Need("ACL 24.11 or later", lambda: (build.RELEASE or (0,)) >= (24, 11))


def _repack_each_run(steps: Steps, weights: Term, biases: Term | None) -> None:
    steps.roles.rereads(weights, biases)
    steps.native(weights=weights.view(dynamic=True))


def _new_weights() -> Setup:
    x, w = ramp(1, 2, 4, 4), ramp(2, 3, 3)
    runs = [Problem(*images(x, one, correlated(x, one)), steps_of()) for one in (w, -w)]
    return Setup(runs)


Limit(
    "depthwise-stale-weights",
    "An NHWC depthwise convolution prepares its weights once, unless they are marked as not constant",
    Where(DEPTHWISE, seen="24.11 52.3.0", needs=[AARCH64, _DYNAMIC_WEIGHTS]),
    applies=lambda steps, input, weights: input.layout is NHWC and steps.changes(weights),
    remedy=Detour("weights that change are marked so, which spares a rebuild", _repack_each_run),
    reproducer=_new_weights,
)


def _quantized(x: Array, w: Array, offset: int, padding: Sequence[int] = (0, 0, 0, 0)) -> Problem:
    """A depthwise convolution whose scales are all 1."""
    input, weights, y = (np.moveaxis(one, -3, -1) for one in (x, w, correlated(x, w, 1, padding)))
    image = given(input + offset, UINT8, 1, offset, layout=NHWC)
    return Problem(image, given(weights, UINT8, 1, layout=NHWC), None, expect(y, image), steps_of(1, padding))


Defect(
    "depthwise-left-padding",
    "A depthwise convolution reads beyond the image for padding on the left alone",
    before_24_11(DEPTHWISE),
    applies=lambda conv: (
        conv.sweep.x.before and not (conv.sweep.x.after or conv.sweep.y.before or conv.sweep.y.after)
    ),
    remedy=PAD_FIRST,
    reproducer=lambda: _quantized(np.full((1, 1, 2, 2), 10), np.ones((1, 1, 2)), 100, (1, 0, 0, 0)),
    symptom=CRASH,
    source="NEDepthwiseConvolutionLayerNativeKernel.cpp: configure",
    usual=True,
)

Defect(
    "depthwise-one-row",
    "A depthwise convolution is wrong for a single image of one row",
    on_cpu(DEPTHWISE),
    applies=lambda input: input.dim("H") == 1 and input.used_rank < 3,
    remedy=showing(3, "input"),
    reproducer=lambda: Problem(*correlation((1, 3, 1, 4), (3, 3, 2), (2, 2, 1, 1))),
    source="depthwiseconv2d/generic/neon/impl.h: DepthwiseConvolutionRunInfo",
    usual=True,
)


def _below_unit_gain(conv: Convolution, output: Term) -> None:
    conv.native(
        output=output.typed(output.data_type, output.scale * max(conv.gains) * (1 + 1e-6), output.offset)
    )


Defect(
    "depthwise-unit-gain",
    "A QASYMM8 depthwise convolution is wrong when it requantizes by exactly 1",
    before_24_11(DEPTHWISE),
    applies=lambda conv: (
        conv.input.data_type.name == UINT8 and math.isclose(max(conv.gains), 1, rel_tol=1e-6)
    ),
    remedy=Detour("it requantizes by a millionth less, which gives the same 8 bits", _below_unit_gain),
    reproducer=lambda: _quantized(np.full((1, 2, 3, 3), 2), np.full((2, 3, 3), 3), 0),
    source="NEDepthwiseConvolutionAssemblyDispatch.cpp: create_convolver",
)


def _transposed(filters: tuple[int, ...], crop: int = 0, layout: DataLayout = NHWC) -> Problem:
    x, w = ramp(1, filters[1], 3, 4), ramp(*filters)
    spread = np.zeros((1, filters[1], 5, 7))
    spread[..., ::2, ::2] = x
    full = correlated(spread, w[..., ::-1, ::-1], 1, np.repeat([filters[3] - 1, filters[2] - 1], 2).tolist())
    return Problem(
        *images(x, w, full[..., crop : full.shape[3] - crop], layout), steps_of(2, (crop, crop, 0, 0))
    )


Limit(
    "deconvolution-wide-padding",
    "A deconvolution needs padding narrower than the kernel; wider padding is refused or misplaced",
    on_cpu_and_cl(*DECONVOLUTIONS),
    applies=lambda conv: any(max(one.before, one.after) >= one.kernel for one in conv.sweep),
    remedy=AS_PLAIN_CONVOLUTION,
    reproducer=lambda: _transposed((2, 2, 3, 3), 4, NCHW),
    symptom=EITHER,
)

Limit(
    "deconvolution-oblong-kernel",
    "A deconvolution refuses a kernel that is not square",
    before_24_11("DeconvolutionLayer"),
    applies=lambda weights: weights.dim("W") != weights.dim("H"),
    remedy=AS_PLAIN_CONVOLUTION,
    reproducer=lambda: _transposed((2, 2, 2, 3)),
    symptom=REFUSED,
)

Defect(
    "deconvolution-trailing-ones",
    "A deconvolution throws while running when the weights end in 1s",
    since_24_11(*DECONVOLUTIONS),
    applies=lambda weights: weights.used_rank < (3 if weights.layout is NHWC else 2),
    remedy=showing(4, "weights"),
    reproducer=lambda: _transposed((1, 2, 1, 1)),
    symptom=THROWS,
    source="NEDeconvolutionLayer.cpp: configure",
    usual=True,
)


def volume(weights_layout: DataLayout | None = None, result: float = -6, **fields: Any) -> Problem:
    info = changed(newer(options, "Conv3dInfo")(), **fields)
    x = given(np.full((1, 1, 1, 1, 2), -1), layout=DataLayout.NDHWC)
    w = given(np.full((1, 1, 1, 2, 2), 3), layout=weights_layout or x.layout)
    return Problem(x, w, None, expect(np.full((1, 1, 1, 1, 2), result), x), info)


Limit(
    "conv3d-weights-layout",
    "Conv3D needs its weights to be tagged NDHWC too",
    Where("Conv3D", seen="24.11 52.3.0"),
    applies=lambda input, weights: weights.layout is not input.layout,
    remedy=tagging("weights"),
    reproducer=lambda: volume(NCHW),
    symptom=REFUSED,
)

Limit(
    "locally-connected-uneven-padding",
    "A locally connected layer refuses uneven padding",
    Where("LocallyConnectedLayer", seen="20.08"),
    applies=lambda conv: any(slide.before != slide.after for slide in conv.sweep),
    remedy=PAD_FIRST,
    reproducer=lambda: Problem(
        given([[[[1], [2]]]]),
        given(np.full((4, 2, 1, 1, 1), 3)),
        None,
        expect([[[[0, 3], [0, 6]]] * 2]),
        steps_of(1, (1, 0, 0, 0)),
    ),
    symptom=REFUSED,
)
