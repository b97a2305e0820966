"""Depthwise, transposed, 3-D and locally connected convolution."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..._engine.operand import Operand
from ..._generated import options
from ..._generated.enums import DataLayout
from ..._values import build
from ..._values.scalars import QuantizationInfo
from ..convolutions import (
    AS_PLAIN_CONVOLUTION,
    DECONVOLUTIONS,
    DEPTHWISE,
    NCHW,
    NHWC,
    PAD_FIRST,
    Convolution,
    correlated,
    correlation,
    images,
    of_convolution,
    ramp,
    steps_of,
)
from ..planner import Steps
from ..problem import Problem, holding, wanted
from ..record import AARCH64, ALL, Detour, Fault, Need, Setup, Symptom, Where
from . import convolution as convolution

_DYNAMIC_WEIGHTS = Need("ACL 24.11 or later", lambda: (build.RELEASE or (0,)) >= (24, 11))


def _repack_each_run(steps: Steps, weights: Operand, biases: Operand | None) -> None:
    steps.roles.rereads(weights, biases)
    steps.native(weights=weights.view(dynamic=True))


def _new_weights() -> Setup:
    x, w = ramp(1, 2, 4, 4), ramp(2, 3, 3)
    runs = [Problem(*images(x, one, correlated(x, one)), steps_of()) for one in (w, -w)]
    return Setup(runs)


Fault(
    "depthwise-stale-weights",
    "An NHWC depthwise convolution keeps its first weights unless they are marked as not constant",
    Where(DEPTHWISE, seen="24.11 52.3.0", needs=[AARCH64, _DYNAMIC_WEIGHTS]),
    applies=lambda steps, input, weights: input.layout is NHWC and steps.changes(weights),
    remedy=Detour("weights that change are marked so, which spares a rebuild", _repack_each_run),
    reproducer=_new_weights,
)

Fault(
    "depthwise-left-padding",
    "A depthwise convolution reads beyond the image for padding on the left alone",
    Where(DEPTHWISE, seen="20.08", fixed="24.11"),
    applies=of_convolution(
        lambda conv: (
            conv.sweep.x.before and not (conv.sweep.x.after or conv.sweep.y.before or conv.sweep.y.after)
        )
    ),
    remedy=PAD_FIRST,
    reproducer=lambda: Problem(
        holding(np.full((1, 2, 2, 1), 110), "QASYMM8", 1, 100, layout=NHWC),
        holding(np.full((1, 2, 1), 2), "QASYMM8", 0.5, layout=NHWC),
        None,
        wanted([[[[110], [120]]] * 2], "QASYMM8", 1, 100, layout=NHWC),
        steps_of(1, (1, 0, 0, 0)),
    ),
)

Fault(
    "depthwise-one-row",
    "A depthwise convolution is wrong for a single image of one row",
    Where(DEPTHWISE, seen=ALL),
    applies=lambda input: input.dim("H") == 1 and input.used_rank < 3,
    remedy=Detour(
        "ACL is told of the height of 1", lambda steps, input: steps.native(input=input.view(keep_rank=3))
    ),
    reproducer=lambda: Problem(*correlation((1, 3, 1, 4), (3, 3, 2), (2, 2, 1, 1))),
)


def _below_unit_gain(conv: Convolution) -> None:
    scale, offset = conv.output.quantization.uniform()
    quantization = QuantizationInfo(scale * max(conv.gains) * (1 + 1e-6), offset)
    conv.native(output=conv.output.view(quantization=quantization))


Fault(
    "depthwise-unit-gain",
    "A QASYMM8 depthwise convolution is wrong when it requantizes by exactly 1",
    Where(DEPTHWISE, seen="20.08", fixed="24.11"),
    applies=of_convolution(
        lambda conv: conv.input.data_type.name == "QASYMM8" and math.isclose(max(conv.gains), 1, rel_tol=1e-6)
    ),
    remedy=Detour(
        "it requantizes by a millionth less, which gives the same 8 bits", of_convolution(_below_unit_gain)
    ),
    reproducer=lambda: Problem(
        holding(np.full((1, 3, 3, 2), 2), "QASYMM8", 1, layout=NHWC),
        holding(np.full((3, 3, 2), 3), "QASYMM8", 1, layout=NHWC),
        None,
        wanted([[[[54, 54]]]], "QASYMM8", 1, layout=NHWC),
        steps_of(),
    ),
)


def _transposed(filters: tuple[int, ...], crop: int = 0, layout: DataLayout = NHWC) -> Problem:
    x, w = ramp(1, filters[1], 3, 4), ramp(*filters)
    spread = np.zeros((1, filters[1], 5, 7))
    spread[..., ::2, ::2] = x
    full = correlated(spread, w[..., ::-1, ::-1], 1, np.repeat([filters[3] - 1, filters[2] - 1], 2).tolist())
    return Problem(
        *images(x, w, full[..., crop : full.shape[3] - crop], layout), steps_of(2, (crop, crop, 0, 0))
    )


Fault(
    "deconvolution-wide-padding",
    "A deconvolution refuses or misplaces padding as wide as the kernel",
    Where(*DECONVOLUTIONS, seen=ALL, backends="NE CL"),
    applies=of_convolution(lambda conv: any(max(one.before, one.after) >= one.kernel for one in conv.sweep)),
    remedy=AS_PLAIN_CONVOLUTION,
    reproducer=lambda: _transposed((2, 2, 3, 3), 4, NCHW),
    symptom=Symptom.WRONG | Symptom.REFUSED,
)

Fault(
    "deconvolution-oblong-kernel",
    "A deconvolution refuses a kernel that is not square",
    Where("DeconvolutionLayer", seen="20.08", fixed="24.11"),
    applies=lambda weights: weights.dim("W") != weights.dim("H"),
    remedy=AS_PLAIN_CONVOLUTION,
    reproducer=lambda: _transposed((2, 2, 2, 3)),
    symptom=Symptom.REFUSED,
)

Fault(
    "deconvolution-trailing-ones",
    "A deconvolution throws while running when the weights end in 1s",
    Where(*DECONVOLUTIONS, seen="24.11 52.3.0", absent="20.08"),
    applies=lambda weights: weights.used_rank < (3 if weights.layout is NHWC else 2),
    remedy=Detour(
        "ACL is told of the 1s", lambda steps, weights: steps.native(weights=weights.view(keep_rank=4))
    ),
    reproducer=lambda: _transposed((1, 2, 1, 1)),
)


def volume(weights_layout: DataLayout | None = None, result: float = -6, **fields: Any) -> Problem:
    info = options.Conv3dInfo()
    for name, value in fields.items():
        setattr(info, name, value)
    return Problem(
        holding(np.full((1, 1, 1, 1, 2), -1), layout=DataLayout.NDHWC),
        holding(np.full((1, 1, 1, 2, 2), 3), layout=weights_layout or DataLayout.NDHWC),
        None,
        wanted(np.full((1, 1, 1, 1, 2), result), layout=DataLayout.NDHWC),
        info,
    )


Fault(
    "conv3d-weights-layout",
    "Conv3D refuses weights that are not tagged NDHWC, though they have an order of their own",
    Where("Conv3D", seen="24.11 52.3.0"),
    applies=lambda input, weights: weights.layout is not input.layout,
    remedy=Detour(
        "they get the input's tag",
        lambda steps, input, weights: steps.native(weights=weights.view(layout=input.layout)),
    ),
    reproducer=lambda: volume(NCHW),
    symptom=Symptom.REFUSED,
)

Fault(
    "locally-connected-uneven-padding",
    "A locally connected layer refuses uneven padding",
    Where("LocallyConnectedLayer", seen="20.08"),
    applies=of_convolution(lambda conv: any(slide.before != slide.after for slide in conv.sweep)),
    remedy=PAD_FIRST,
    reproducer=lambda: Problem(
        holding([[[[1], [2]]]]),
        holding(np.full((4, 2, 1, 1, 1), 3)),
        None,
        wanted([[[[0, 3], [0, 6]]] * 2]),
        steps_of(1, (1, 0, 0, 0)),
    ),
    symptom=Symptom.REFUSED,
)
