"""Layers that change an image's width and height."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from ..._engine.operand import Operand
from ..._generated.enums import BorderMode, DataLayout, DataType, InterpolationPolicy, PoolingType
from ..._generated.options import PadStrideInfo, PoolingLayerInfo, ScaleKernelInfo, Size2D
from ..._rules.resize import as_scaled
from ..._values.scalars import QuantizationInfo
from ..detours import in_f32
from ..planner import Steps
from ..problem import Problem, holding, wanted
from ..record import ALL, ALL_WITH_CPP, Detour, Fault, Refusal, Symptom, Where
from ._reducing import requantizes, scale_ratio

_NEAREST, _BILINEAR = InterpolationPolicy.NEAREST_NEIGHBOR, InterpolationPolicy.BILINEAR
_AREA = InterpolationPolicy.AREA


def _changed(info: ScaleKernelInfo, **fields: Any) -> ScaleKernelInfo:
    info = copy.copy(info)
    for name, value in fields.items():
        setattr(info, name, value)
    return info


def _info(policy: InterpolationPolicy, border: BorderMode = BorderMode.REPLICATE) -> ScaleKernelInfo:
    """For a reproducer: with the use_padding that this release takes. A layout came with the change."""
    return ScaleKernelInfo(policy, border, use_padding=not hasattr(ScaleKernelInfo, "data_layout"))


def _shrinks(input: Operand, output: Operand, info: ScaleKernelInfo) -> bool:
    return any(as_scaled(output, info).dim(at) < as_scaled(input, info).dim(at) for at in "WH")


def _average_boxes(steps: Steps, input: Operand, output: Operand, info: ScaleKernelInfo) -> None:
    input, output = as_scaled(input, info), as_scaled(output, info)
    (width, spare_columns), (height, spare_rows) = (divmod(input.dim(at), output.dim(at)) for at in "WH")
    if spare_columns or spare_rows or input.data_type in (DataType.S8, DataType.S16):
        steps.refuse(
            "use BILINEAR, unless the output's height and width divide those of a U8, Q8 or float input"
        )
    if input.data_type is DataType.U8:
        unit = QuantizationInfo(1.0, 0)
        input, output = (one.view(data_type=DataType.QASYMM8, quantization=unit) for one in (input, output))
    boxes = PoolingLayerInfo(
        PoolingType.AVG, Size2D(width, height), input.layout, PadStrideInfo(width, height)
    )
    steps.layer("PoolingLayer", input, output, boxes)


Fault(
    "scale-area-shrinks",
    "To shrink by AREA, Scale averages more than the box that its header names, and crashes or refuses",
    Where("Scale", seen=ALL, backends="NE CL"),
    applies=lambda input, output, info: info.interpolation_policy is _AREA and _shrinks(input, output, info),
    remedy=Detour("average pooling for whole ratios; others are refused", _average_boxes, refuses=True),
    reproducer=lambda: Problem(holding([[0, 0, 90, 90]] * 2, "U8"), wanted([[0, 90]], "U8"), _info(_AREA)),
    symptom=Symptom.WRONG | Symptom.REFUSED,
)

Fault(
    "scale-area-enlarges",
    "Scale enlarges by AREA as by NEAREST_NEIGHBOR, but refuses it for all but U8 in NCHW",
    Where("Scale", seen=ALL),
    applies=lambda input, info: (
        info.interpolation_policy is _AREA
        and (input.data_type is not DataType.U8 or as_scaled(input, info).layout is not DataLayout.NCHW)
    ),
    remedy=Detour(
        "NEAREST_NEIGHBOR is asked for",
        lambda steps, input, output, info: steps.layer(
            "Scale", input, output, _changed(info, interpolation_policy=_NEAREST)
        ),
    ),
    reproducer=lambda: Problem(holding([[1, 2]]), wanted([[1, 1, 2, 2]]), _info(_AREA)),
    symptom=Symptom.REFUSED,
)


def _undefined_border(backend: str) -> Problem:
    info, nhwc = _info(_BILINEAR, BorderMode.UNDEFINED), DataLayout.NHWC
    if backend == "CL":  # whose NCHW kernel replicates
        return Problem(holding([[[4], [8]]], layout=nhwc), wanted([[[4], [5], [7], [8]]], layout=nhwc), info)
    return Problem(holding([[4, 8]]), wanted([[4, 5, 7, 8]]), info)


Fault(
    "scale-undefined-border",
    "With an UNDEFINED border, Scale's BILINEAR throws in run, or gives the edges arbitrary values",
    Where("Scale", seen=ALL, backends="NE CL"),
    applies=lambda info: info.interpolation_policy is _BILINEAR and info.border_mode is BorderMode.UNDEFINED,
    remedy=Detour(
        "the border is replicated",
        lambda steps, input, output, info: steps.layer(
            "Scale", input, output, _changed(info, border_mode=BorderMode.REPLICATE)
        ),
    ),
    reproducer=_undefined_border,
)

Fault(
    "scale-nearest-requantize",
    "Scale's NEAREST_NEIGHBOR ignores or refuses an output with a quantization of its own",
    Where("Scale", seen=ALL, backends="NE CL"),
    applies=lambda input, output, info: (
        info.interpolation_policy is not _BILINEAR and requantizes(input, output)
    ),
    remedy=Detour("in F32", in_f32),
    reproducer=lambda: Problem(
        holding([[2]], "QASYMM8", 1.0), wanted([[8, 8]], "QASYMM8", 0.25), _info(_NEAREST)
    ),
    symptom=Symptom.WRONG | Symptom.REFUSED,
)

Fault(
    "scale-bilinear-overflow",
    "Scale's BILINEAR wraps results of 2^31 output steps or more",
    Where("Scale", seen=ALL),
    applies=lambda input, output, info: (
        info.interpolation_policy is _BILINEAR and input.is_quantized and scale_ratio(input, output) > 2**22
    ),
    remedy=Refusal("give the output a scale nearer to the input's"),
    reproducer=lambda: Problem(
        holding([[200]], "QASYMM8", 1.0), wanted([[255, 255]], "QASYMM8", 1e-8, 9), _info(_BILINEAR)
    ),
)


def _use_padding(steps: Steps, info: ScaleKernelInfo, policy: InterpolationPolicy | None) -> None:
    steps.native(**({"info": _changed(info, use_padding=True)} if policy is None else {"use_padding": True}))


def _doubling(use_padding: bool) -> Problem:
    info = ScaleKernelInfo(_NEAREST, BorderMode.REPLICATE, use_padding=use_padding)
    return Problem(holding([[1, 2]]), wanted([[1, 1, 2, 2]]), info)


Fault(
    "scale-needs-padding",
    "Scale refuses to do without use_padding, which changes no result",
    Where("Scale", seen="20.08", fixed="24.11"),
    applies=lambda info: not info.use_padding,
    remedy=Detour("it is set", _use_padding),
    reproducer=lambda: _doubling(False),
    symptom=Symptom.REFUSED,
)

Fault(
    "scale-refuses-padding",
    "Scale refuses use_padding, which is its default and changes no result",
    Where("Scale", seen="24.11 52.3.0", absent="20.08"),
    applies=lambda info, policy: info.use_padding and policy is None,
    remedy=Detour(
        "it is cleared", lambda steps, info: steps.native(info=_changed(info, use_padding=False)), probes=True
    ),
    reproducer=lambda: _doubling(True),
    symptom=Symptom.REFUSED,
)

Fault(
    "upsample-qasymm16",
    "CPPUpsample puts a stored 0 between QASYMM16 pixels, and not a real one",
    Where("Upsample", seen=ALL_WITH_CPP, backends="CPP"),
    applies=lambda input: input.data_type is DataType.QASYMM16 and input.quantization.uniform().offset,
    remedy=Refusal("use an offset of 0, or floats"),
    reproducer=lambda: Problem(
        holding([[9, 9]], "QASYMM16", 1.0, 7), wanted([[9, 7, 9]], "QASYMM16", 1.0, 7), PadStrideInfo(2, 1)
    ),
)

Fault(
    "upsample-requantize",
    "UpsampleLayer ignores or refuses an output with a quantization of its own",
    Where("UpsampleLayer", seen="20.08", fixed="24.11"),
    applies=requantizes,
    remedy=Detour("in F32", in_f32),
    reproducer=lambda: Problem(
        holding([[2]], "QASYMM8", 1.0), wanted(np.full((2, 2), 8), "QASYMM8", 0.25), Size2D(2, 2), _NEAREST
    ),
    symptom=Symptom.WRONG | Symptom.REFUSED,
)
