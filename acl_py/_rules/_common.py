"""Type groups and checks that several families share."""

from __future__ import annotations

from .._engine.operand import Operand
from .._generated.enums import ActivationFunction, DataLayout, DataType
from .._generated.options import ActivationLayerInfo
from .call import Call
from .checks import why_no_f16

QUANTIZED_8 = (DataType.QASYMM8, DataType.QASYMM8_SIGNED)
# What a layer that only moves elements can take.
MOVABLE = tuple(kind for kind in DataType if kind.name not in ("UNKNOWN", "SIZET", "QSYMM8_PER_CHANNEL"))


def computes_in_f16(backend: str) -> bool:
    return why_no_f16(backend) is None


def floats(call: Call) -> tuple[DataType, ...]:
    """The types that this back end does floating-point arithmetic in, on this CPU."""
    call.no_f16 = why_no_f16(call.backend)
    return (DataType.F32,) if call.no_f16 else (DataType.F32, DataType.F16)


def check_image(call: Call, image: Operand, *others: Operand | None) -> None:
    """At most four dimensions, NCHW or NHWC, and the same layout for `others`, such as the weights."""
    call.require(image.layout in (DataLayout.NCHW, DataLayout.NHWC), image, "must be NCHW or NHWC")
    call.max_rank(4, image, *others)
    for other in others:
        if other is not None and other.layout is not image.layout:  # the text takes time to make
            call.require(False, other, f"must have the layout of {image}")


def check_activation(call: Call, name: str, info: ActivationLayerInfo | None) -> None:
    """Refuses parameters that can only be a mistake: most come from leaving a and b at their default, 0."""
    if info is None or not info.enabled():
        return
    function, a, b = info.activation(), info.a(), info.b()
    mend = ""
    if function is ActivationFunction.TANH and not (a and b):
        mend = "it is a*tanh(b*x), so pass a=1, b=1 for plain tanh"
    elif function is ActivationFunction.LINEAR and not (a or b):
        mend = "it is a*x + b"
    elif function is ActivationFunction.BOUNDED_RELU and not a > 0:
        mend = "it is min(a, max(0, x)), so pass the upper bound as a"
    elif function is ActivationFunction.LU_BOUNDED_RELU and not a > b:
        mend = "it is min(a, max(b, x)), so a is the upper bound and b the lower"
    elif function.name == "SWISH" and not a:
        mend = "it is x*sigmoid(a*x), so pass a=1 for SiLU"
    call.require(not mend, name, f"is {function.name} with a={a:g} and b={b:g}; {mend}")
