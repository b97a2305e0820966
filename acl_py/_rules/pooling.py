"""Pooling and unpooling."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._engine.operand import Operand
from .._generated.enums import DataLayout, DataType, DimensionRoundingType, PoolingType
from .._generated.options import PoolingLayerInfo
from .._values.sliding import Slide
from . import rule
from ._common import QUANTIZED_8, check_image, floats
from .call import Call

if TYPE_CHECKING:
    from .._generated.options import Pooling3dLayerInfo

_LARGEST = 2**24  # ACL counts windows in a float


def slides_of(input: Operand, info: PoolingLayerInfo | Pooling3dLayerInfo) -> dict[str, Slide]:
    """How the window moves along "W", "H" and perhaps "D"."""
    if isinstance(info, PoolingLayerInfo):
        steps, size, rounding = info.pad_stride_info, info.pool_size, info.pad_stride_info.round()
        axes = {
            "W": (size.width, steps.stride()[0], steps.pad_left(), steps.pad_right()),
            "H": (size.height, steps.stride()[1], steps.pad_top(), steps.pad_bottom()),
        }
    else:
        box, stride, pad, rounding = info.pool_size, info.stride, info.padding, info.round_type
        axes = {
            "W": (box.width, stride.width, pad.left, pad.right),
            "H": (box.height, stride.height, pad.top, pad.bottom),
            "D": (box.depth, stride.depth, pad.front, pad.back),
        }
    is_global, rounds_up = info.is_global_pooling, rounding is DimensionRoundingType.CEIL
    return {
        at: Slide(input.dim(at), input.dim(at) if is_global else kernel, step, before, after, 1, rounds_up)
        for at, (kernel, step, before, after) in axes.items()
    }


def has_empty_window(slide: Slide) -> bool:
    return slide.before >= slide.kernel or slide.reach(slide.positions) - slide.kernel >= slide.size


def _check_plane(call: Call, input: Operand, info: PoolingLayerInfo) -> None:
    check_image(call, input)
    call.require(
        info.data_layout in (input.layout, DataLayout.UNKNOWN),
        "info",
        f"is for {info.data_layout.name}, but {input} is {input.layout.name}",
    )


def _checked_slides(
    call: Call, input: Operand, info: PoolingLayerInfo | Pooling3dLayerInfo
) -> dict[str, Slide]:
    slides = slides_of(input, info)
    for letter, slide in slides.items():
        call.require(
            min(slide.kernel, slide.stride) >= 1
            and max(slide.kernel, slide.stride, slide.before, slide.after) < _LARGEST,
            "info",
            f"has a pool size of {slide.kernel}, a stride of {slide.stride} and padding of {slide.before} "
            f"and {slide.after} along {letter}; the first two must be at least 1, and all under {_LARGEST}",
        )
    return slides


def _pooled_shape(
    call: Call, input: Operand, info: PoolingLayerInfo | Pooling3dLayerInfo, padding_will_do: bool = False
) -> tuple[int, ...]:
    """With `padding_will_do`, a window may hold nothing but padding."""
    call.require(not input.is_quantized or info.pool_type.name != "L2", input, "must be float for L2 pooling")
    slides = _checked_slides(call, input, info)
    for letter, slide in slides.items():
        call.require(slide.positions >= 1, input, f"is smaller along {letter} than the pool, {slide.kernel}")
        call.require(
            slide.overhang < slide.kernel if padding_will_do else not has_empty_window(slide),
            "info",
            f"puts a window wholly outside {input} along {letter}; use less padding, or FLOOR rounding",
        )
    return input.resized(**{letter: slide.positions for letter, slide in slides.items()})


@rule("PoolingLayer")
def pooling(
    call: Call, input: Operand, output: Operand, info: PoolingLayerInfo, indices: Operand | None = None
) -> None:
    call.types(input, *floats(call), *QUANTIZED_8)
    _check_plane(call, input, info)
    has_value = info.pool_type is PoolingType.MAX or not info.exclude_padding
    shape = _pooled_shape(call, input, info, has_value and indices is None and not input.is_quantized)
    call.output(output, shape, like=input, layout=input.layout)
    call.output(indices, shape, like=input, types=[DataType.U32], layout=input.layout)
    if indices is not None:
        call.require(info.pool_type is PoolingType.MAX, indices, "is for MAX pooling alone")


@rule("Pooling3dLayer")
def pooling_3d(
    call: Call, input: Operand, output: Operand, info: Pooling3dLayerInfo, *, indices: None = None
) -> None:
    """With `indices`, it shares PoolingLayer's faults."""
    call.types(input, *floats(call), *QUANTIZED_8)
    call.require(input.layout.name == "NDHWC", input, "must be NDHWC")
    call.max_rank(5, input)
    call.output(output, _pooled_shape(call, input, info), like=input, layout=input.layout)


@rule("MaxUnpoolingLayer")
def max_unpooling(
    call: Call, input: Operand, indices: Operand, output: Operand, info: PoolingLayerInfo
) -> None:
    call.types(input, *floats(call), *QUANTIZED_8)
    call.types(indices, DataType.U32)
    call.shape(indices, input.shape)
    _check_plane(call, input, info)
    sizes = {}
    for letter, slide in _checked_slides(call, input, info).items():
        # Several sizes pool to the same one. The output's own says which it was.
        given = output.view(layout=input.layout).dim(letter) if output.spec.size else 0
        fits = given and slide._replace(size=given).positions == slide.size
        sizes[letter] = given if fits else slide.spread
    call.output(output, input.resized(**sizes), like=input, layout=input.layout)
    limit = output.count // input.dim("N")
    call.check_range(indices, 0, limit - 1, f"its values must be under {limit}, the size of one output image")
