"""Where CL's pooling, padding and detection layers need more than the shared rules."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._engine.operand import Operand
from .._generated.enums import ActivationFunction
from .._generated.options import (
    ActivationLayerInfo,
    PriorBoxLayerInfo,
)
from . import rule
from .call import Call

if TYPE_CHECKING:
    pass


@rule("PriorBoxLayer", backend="CL")
def priors(call: Call, features: Operand, image: Operand, output: Operand, info: PriorBoxLayerInfo) -> None:
    across, down = info.steps()
    call.require(across in (0, down), "info", "needs equal steps, as ACL uses the first for both; or use NE")
    call.follow_shared_rule()
    call.native()
    if info.clip():  # ACL ignores it
        boxes = output.part((output.dim(0), 1), (0, 0))
        call.layer("ActivationLayer", boxes, None, ActivationLayerInfo(ActivationFunction.BOUNDED_RELU, 1))


@rule("CropResize", backend="CL")
def crop_resize(call: Call) -> None:
    call.refuse(
        "this layer",
        "reads its boxes in configure, before they have values; use CLCrop and CLScale, or NECropResize",
    )


@rule("GenerateProposalsLayer", backend="CL")
def proposals(call: Call) -> None:
    call.refuse(
        "this layer",
        "overruns its buffers and drops good boxes, in a part that ACL runs on the CPU; "
        "use NEGenerateProposalsLayer, which is corrected",
    )
