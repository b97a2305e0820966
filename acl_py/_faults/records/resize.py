"""Layers that change an image's width and height."""

from __future__ import annotations

import numpy as np

from ..._generated.enums import BorderMode, InterpolationPolicy
from ..._generated.options import PadStrideInfo, ScaleKernelInfo, Size2D
from ..._rules.resize import as_scaled
from ._pools import pool
from ._reducing import requantizes
from ._vocabulary import *

_NEAREST, _BILINEAR = InterpolationPolicy.NEAREST_NEIGHBOR, InterpolationPolicy.BILINEAR
_AREA = InterpolationPolicy.AREA


def _info(policy: InterpolationPolicy, border: BorderMode = BorderMode.REPLICATE) -> ScaleKernelInfo:
    """For a reproducer: with the use_padding that this release takes. A layout came with the change."""
    return ScaleKernelInfo(policy, border, use_padding=not hasattr(ScaleKernelInfo, "data_layout"))


def _shrinks(input: Term, output: Term, info: ScaleKernelInfo) -> bool:
    return any(as_scaled(output, info).dim(at) < as_scaled(input, info).dim(at) for at in "WH")


def _average_boxes(steps: Steps, input: Term, output: Term, info: ScaleKernelInfo) -> None:
    input, output = as_scaled(input, info), as_scaled(output, info)
    (width, spare_columns), (height, spare_rows) = (divmod(input.dim(at), output.dim(at)) for at in "WH")
    if spare_columns or spare_rows or input.data_type in (DataType.S8, DataType.S16):
        steps.refuse(
            "use BILINEAR, unless the output's height and width divide those of a U8, Q8 or float input"
        )
    if input.data_type is DataType.U8:
        input, output = input.in_steps(), output.in_steps()
    input.layer("PoolingLayer", pool("AVG", (width, height), input.layout.name, width, height), into=output)


Defect(
    "scale-area-shrinks",
    "To shrink by AREA, Scale crashes on U8 in NCHW and refuses all else; 20.08 averages a wider box "
    "than its header names",
    on_cpu_and_cl("Scale"),
    applies=lambda input, output, info: info.interpolation_policy is _AREA and _shrinks(input, output, info),
    remedy=Detour("average pooling for whole ratios; others are refused", _average_boxes, refuses=True),
    reproducer=lambda: Problem(given([[0, 0, 90, 90]] * 2, "U8"), expect([[0, 90]], "U8"), _info(_AREA)),
    symptom=CRASH | REFUSED,
    source="CpuScaleKernel.cpp: configure",
)

Limit(
    "scale-area-enlarges",
    "Scale enlarges by AREA as by NEAREST_NEIGHBOR, but refuses it for all but U8 in NCHW",
    on_cpu("Scale"),
    applies=lambda input, info: (
        info.interpolation_policy is _AREA
        and (input.data_type is not DataType.U8 or as_scaled(input, info).layout is not NCHW)
    ),
    remedy=Detour(
        "NEAREST_NEIGHBOR is asked for",
        lambda input, output, info: input.layer(
            "Scale", changed(info, interpolation_policy=_NEAREST), into=output
        ),
    ),
    reproducer=lambda: Problem(given([[1, 2]]), expect([[1, 1, 2, 2]]), _info(_AREA)),
    symptom=REFUSED,
    after="scale-area-shrinks",
)


def _undefined_border(backend: str) -> Problem:
    shape, layout = ((1, -1, 1), NHWC) if backend == "CL" else ((1, -1), NCHW)  # CL's NCHW kernel replicates
    x = given(np.reshape([4, 8], shape), layout=layout)
    return Problem(x, expect(np.reshape([4, 5, 7, 8], shape), x), _info(_BILINEAR, BorderMode.UNDEFINED))


Limit(
    "scale-undefined-border",
    "With an UNDEFINED border, Scale's BILINEAR leaves the edges unspecified",
    on_cpu_and_cl("Scale"),
    applies=lambda info: info.interpolation_policy is _BILINEAR and info.border_mode is BorderMode.UNDEFINED,
    remedy=setting("the border is replicated", border_mode=BorderMode.REPLICATE),
    reproducer=_undefined_border,
)

Defect(
    "scale-nearest-requantize",
    "NEScale's NEAREST_NEIGHBOR ignores an output's own quantization; CL refuses it",
    on_cpu_and_cl("Scale"),
    applies=lambda input, output, info: (
        info.interpolation_policy is not _BILINEAR and requantizes(input, output)
    ),
    remedy=IN_F32,
    reproducer=lambda: Problem(given([[2]], UINT8, 1), expect([[2, 2]], UINT8, 0.25), _info(_NEAREST)),
    symptom=EITHER,
    source="CpuScaleKernel.cpp: validate_arguments",
)

Limit(
    "scale-bilinear-overflow",
    "Scale's BILINEAR quantizes through 32 bits, which a result of 2^31 output steps or more wraps",
    on_cpu("Scale"),
    applies=lambda input, output, info: (
        info.interpolation_policy is _BILINEAR and input.is_quantized and input.scale > 2**22 * output.scale
    ),
    remedy=Refusal("give the output a scale nearer to the input's"),
    reproducer=lambda: Problem(
        given([[200]], UINT8, 1), expect([[200, 200]], UINT8, 1e-8, 9), _info(_BILINEAR)
    ),
)


def _doubling(use_padding: bool) -> Problem:
    info = ScaleKernelInfo(_NEAREST, BorderMode.REPLICATE, use_padding=use_padding)
    return Problem(given([[1, 2]]), expect([[1, 1, 2, 2]]), info)


Limit(
    "scale-needs-padding",
    "Scale refuses to do without use_padding, which changes no result",
    before_24_11("Scale"),
    applies=lambda info: not info.use_padding,
    remedy=setting("it is set", use_padding=True),
    reproducer=lambda: _doubling(False),
    symptom=REFUSED,
)

Limit(
    "scale-refuses-padding",
    "Scale refuses use_padding, which is its default and changes no result",
    since_24_11("Scale"),
    applies=lambda info, policy: info.use_padding and policy is None,
    remedy=Detour(
        "it is cleared", lambda steps: steps.native(use_padding=False), probes=True, turn=Turn.LAST
    ),
    reproducer=lambda: _doubling(True),
    symptom=REFUSED,
)

Limit(
    "upsample-qasymm16",
    "CPPUpsample fills the gaps with the offset only for 8-bit types, and with a stored 0 for QASYMM16",
    on_cpp("Upsample"),
    applies=lambda input: input.data_type is DataType.QASYMM16 and input.offset,
    remedy=Refusal("use an offset of 0, or floats"),
    reproducer=lambda: Problem(
        given([[9, 9]], "QASYMM16", 1.0, 7), expect([[2, 0, 2]], "QASYMM16", 1.0, 7), PadStrideInfo(2, 1)
    ),
)

Limit(
    "upsample-requantize",
    "UpsampleLayer needs an output with the input's quantization",
    before_24_11("UpsampleLayer"),
    applies=requantizes,
    remedy=IN_F32,
    reproducer=lambda: Problem(
        given([[2]], UINT8, 1), expect([[2, 2]] * 2, UINT8, 0.25), Size2D(2, 2), _NEAREST
    ),
    symptom=EITHER,
)
