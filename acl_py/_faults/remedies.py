"""The catalogue of remedies that the records of several topics share. Names are those of arguments."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._generated.enums import DataLayout, DataType
from .._generated.options import ActivationLayerInfo
from .._values.data_types import LARGEST_F32
from .planner import Steps
from .problem import NCHW
from .record import Detour, Turn
from .term import Range, Term


def setting(text: str, **changes: Any) -> Detour:
    return Detour(text, lambda steps: steps.native(**changes))


def viewing(text: str, view: Callable[[Term], Term], *names: str) -> Detour:
    """With no names, it is for every tensor."""
    return Detour(text, lambda steps: steps.native_on(view, *names))


def retyping(data_type: DataType, *names: str) -> Detour:
    text = f"the same bytes are described as {data_type.name}"
    return viewing(text, lambda tensor: tensor.view(data_type=data_type), *names)


def tagging(name: str) -> Detour:
    def tag(steps: Steps, input: Term) -> None:
        steps.native_on(lambda tensor: tensor.view(layout=input.layout), name)

    return Detour("the tensor is tagged with the input's layout", tag)


def showing(rank: int, *names: str) -> Detour:
    """ACL drops trailing 1s, unless it is made to keep `rank` dimensions."""
    detour = viewing("ACL is shown the trailing 1s", lambda tensor: tensor.view(keep_rank=rank), *names)
    return detour._replace(turn=Turn.LAST)


AS_BITS = viewing("the same bytes are moved as unsigned integers", Term.bits, "input", "output")
UNMANAGED = Detour("it gets no memory manager", lambda steps: steps.roles.unmanaged())
RENEWED = Detour("it is configured again for each run", lambda steps: steps.roles.renew_each_run())


def refusing(what: str, low: float, high: float, advice: str, *names: str) -> Detour:
    def check(steps: Steps) -> None:
        for tensor in steps.tensors(*names):
            steps.check_range(tensor, low, high, advice)

    return Detour(f"{what} is refused", check, refuses=True)


def refusing_nan(*names: str) -> Detour:
    return refusing("a NaN", -math.inf, math.inf, "replace it first", *names)


def refusing_non_finite(*names: str) -> Detour:
    return refusing("a NaN or an infinity", -LARGEST_F32, LARGEST_F32, "give it finite values", *names)


def filling(value: int, *names: str) -> Detour:
    def fill(steps: Steps) -> None:
        for output in steps.tensors(*names):
            steps.layer("Fill", output, value)
            steps.roles.writes_part(output)
        steps.native()

    return Detour(f"the outputs are filled with {value} first", fill, turn=Turn.LAST)


def in_f32(steps: Steps, **changes: Any) -> None:
    """ACL's own function, on the real values of each F16 or quantized tensor."""
    results: dict[Term, Term] = {}

    def real(tensor: Term) -> Term:
        if not (tensor.is_quantized or tensor.is_f16):
            return tensor
        if steps.roles.is_written(tensor):
            return results.setdefault(tensor, tensor.plain())
        return tensor.as_f32()

    steps.native_on(real, **changes)
    for output, result in results.items():
        result.store(output)


IN_F32 = Detour("it runs in F32", in_f32)


def in_layout(steps: Steps, layout: DataLayout, **changes: Any) -> None:
    """ACL's own function, on an input, any weights and an output that are permuted from the other layout."""
    there, back = (2, 0, 1), (1, 2, 0)
    if layout is NCHW:
        there, back = back, there
    result = steps.output.blank(shape=map(steps.output.dim, (*there, 3)), layout=layout)
    steps.native_on(
        lambda image: image.permuted(*there).view(layout=layout), "input", "weights", output=result, **changes
    )
    result.permuted(*back, into=steps.output)


def permuting(layout: DataLayout) -> Detour:
    return Detour(
        f"the tensors are permuted to {layout.name} and back", lambda steps: in_layout(steps, layout)
    )


def _activation_name(steps: Steps) -> str:
    return next(filter(steps.takes, ("act_info", "activation", "activation_info")), "")


def fused_in(steps: Steps) -> ActivationLayerInfo:
    name = _activation_name(steps)
    return copy.copy(steps.option(name)) if name else ActivationLayerInfo()


def fusing(steps: Steps, activation: ActivationLayerInfo | None = None) -> dict[str, Any]:
    """The change that gives ACL's function another activation, or none."""
    return {_activation_name(steps): activation or ActivationLayerInfo()}


def function_of(info: ActivationLayerInfo | None) -> str:
    return info.activation().name if info is not None and info.enabled() else ""


def activate(steps: Steps) -> None:
    """Applies the fused activation to the output, as a layer of its own."""
    info, output = fused_in(steps), steps.output
    if output.spec.channels > 1:
        output = output.view(channels=1, shape=(output.spec.channels * output.dim(0), *output.shape[1:]))
    if function_of(info) not in ("", "IDENTITY"):
        steps.layer("ActivationLayer", output, None, info)


def _activate_afterwards(steps: Steps) -> None:
    steps.native(**fusing(steps))
    activate(steps)


ACTIVATE_AFTERWARDS = Detour("the activation is a layer of its own", _activate_afterwards, turn=Turn.FIRST)


def has_far_bound(info: ActivationLayerInfo | None, output: Term) -> bool:
    """Whether a bound of a fused RELU is too many of the output's steps for 32 bits."""
    if info is None or not output.is_quantized or "BOUNDED" not in function_of(info):
        return False
    return max(abs(info.a()), abs(info.b())) > 2**30 * output.scale


def _bring_bounds_near(steps: Steps) -> None:
    info, step = fused_in(steps), steps.output.scale
    a, b = np.clip([info.a(), info.b()], [-300 * step, -301 * step], [301 * step, 300 * step]).tolist()
    steps.native(**fusing(steps, ActivationLayerInfo(info.activation(), a, b)))


BOUNDS_IN_RANGE = Detour("the bound is moved to just outside the type's range", _bring_bounds_near)


def _merge_outer_dimensions(tensor: Term) -> Term:
    return tensor.shaped(*tensor.shape[:2], math.prod(tensor.shape[2:]))


AROUND_AXIS = "the dimensions on each side of the axis are merged"
MERGE_OUTER_DIMENSIONS = viewing("the outer dimensions are merged", _merge_outer_dimensions)


def built(formula: Callable[[Term], Term]) -> Detour:
    return Detour(
        "it is built from other layers", lambda input, output: formula(input.as_f32()).store(output)
    )


# An element-wise kernel has vector code, and scalar code for a row's tail. An SVE kernel has only the first.
IN_SCALARS = viewing(
    "it takes ACL's scalar code, which calls the C library", lambda tensor: tensor.as_rows(1)
)


def outside(
    low: float, high: float, detour: Detour, allows_nan: bool = True, refuses: bool = False
) -> Detour:
    """`detour` for the runs whose input has a value that is not from `low` to `high`."""

    def mend(steps: Steps, input: Term) -> None:
        steps.native_if(Range(input, low, high, allows_nan), otherwise=lambda: steps.follow(detour))

    return Detour(f"on a run with such values, {detour.text}", mend, refuses=refuses)
