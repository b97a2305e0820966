"""Computer vision, which ACL had up to 21.02: filters over a neighbourhood, and warps."""

from __future__ import annotations

import math
from enum import Enum

from .._engine.operand import Operand
from .._generated.enums import DataLayout, DataType
from . import rule
from .call import Call

U8, S16 = DataType.U8, DataType.S16


def check_planes(call: Call, image: Operand, *types: DataType) -> None:
    """The two fastest dimensions are the width and the height. Any others are a batch."""
    call.types(image, *types or (U8,))
    call.require(image.layout is DataLayout.NCHW, image, "must be NCHW, with one plane for each channel")


@rule("Box3x3", "Dilate", "Erode", "Gaussian3x3", "Gaussian5x5", "Median3x3")
def fixed_filter(call: Call, input: Operand, output: Operand, mode: Enum) -> None:
    check_planes(call, input)
    call.output(output, input.shape, like=input)


@rule("Derivative", "Scharr3x3", "Sobel3x3", "Sobel5x5", "Sobel7x7")
def gradients(
    call: Call, input: Operand, output_x: Operand | None, output_y: Operand | None, mode: Enum
) -> None:
    check_planes(call, input)
    call.require(output_x or output_y, "output_x", "and output_y are both None; pass at least one")
    for output in (output_x, output_y):
        call.output(output, input.shape, like=input, types=[DataType.S32 if "7" in call.family else S16])


@rule("HOGGradient")
def hog_gradient(call: Call, input: Operand, magnitude: Operand, phase: Operand, _: Enum, mode: Enum) -> None:
    check_planes(call, input)
    call.output(magnitude, input.shape, like=input, types=[S16])
    call.output(phase, input.shape, like=input)


def _check_convolution(
    call: Call, input: Operand, output: Operand, conv: tuple[int, ...], count: int
) -> None:
    check_planes(call, input)
    call.require(len(conv) == count, "conv", f"must have {count} coefficients, row by row, not {len(conv)}")
    call.output(output, input.shape, like=input, types=[U8, S16])


@rule("Convolution3x3", "Convolution5x5", "Convolution7x7", "Convolution9x9")
def square_convolution(
    call: Call, input: Operand, output: Operand, conv: tuple[int, ...], scale: int, mode: Enum, constant: int
) -> None:
    size = int(call.family[-1])
    _check_convolution(call, input, output, conv, size * size)


@rule("ConvolutionRectangle")
def rectangle_convolution(
    call: Call,
    input: Operand,
    output: Operand,
    conv: tuple[int, ...],
    rows: int,
    cols: int,
    scale: int,
    mode: Enum,
) -> None:
    for name, size in (("rows", rows), ("cols", cols)):
        call.require(size in (3, 5, 7, 9), name, f"must be 3, 5, 7 or 9, not {size}")
    _check_convolution(call, input, output, conv, rows * cols)


@rule("NonLinearFilter")
def non_linear_filter(
    call: Call,
    input: Operand,
    output: Operand,
    _: Enum,
    size: int,
    pattern: Enum,
    mask: tuple[int, ...],
    mode: Enum,
) -> None:
    check_planes(call, input)
    call.require(size in (3, 5), "size", f"must be 3 or 5, not {size}")
    if pattern.name == "OTHER":
        call.require(len(mask) == size**2, "mask", f"must have {size**2} items, row by row, not {len(mask)}")
        call.require(255 in mask, "mask", "must have 255 for each pixel that counts, and at least one")
    call.output(output, input.shape, like=input)


@rule("NonMaximaSuppression3x3")
def non_maxima_suppression(call: Call, input: Operand, output: Operand, mode: Enum) -> None:
    check_planes(call, input, U8, DataType.F32)
    call.require(mode.name != "REPLICATE", "mode", "must be CONSTANT, which is 0 here, or UNDEFINED")
    call.output(output, input.shape, like=input)


@rule("CannyEdge")
def canny_edge(
    call: Call, input: Operand, output: Operand, upper: int, lower: int, size: int, norm: int, mode: Enum
) -> None:
    check_planes(call, input)
    call.require(0 <= lower < upper, "lower", f"must be from 0 to upper_thr - 1 ({upper - 1}), not {lower}")
    call.require(size in (3, 5, 7), "size", f"must be 3, 5 or 7, not {size}")
    call.require(norm in (1, 2), "norm", f"must be 1 (L1) or 2 (L2), not {norm}")
    call.output(output, input.shape, like=input)


@rule("FillBorder")
def fill_border(call: Call, input: Operand) -> None:
    """It fills padding, which no tensor here has, so it changes nothing."""


def _check_sampling(call: Call, input: Operand, output: Operand, sizes: Operand, policy: Enum) -> None:
    check_planes(call, input)
    call.require(policy.name != "AREA", "policy", "must be NEAREST_NEIGHBOR or BILINEAR")
    plane = sizes.shape[:2] if input.rank < 3 else (sizes.dim(0), sizes.dim(1))
    call.output(output, (*plane, *input.shape[2:]), like=input)


@rule("Remap")
def remap(
    call: Call, input: Operand, map_x: Operand, map_y: Operand, output: Operand, policy: Enum, mode: Enum
) -> None:
    _check_sampling(call, input, output, map_x, policy)
    for coordinates in (map_x, map_y):
        call.types(coordinates, DataType.F32)
        call.shape(coordinates, output.shape)


@rule("WarpAffine", "WarpPerspective")
def warp(
    call: Call, input: Operand, output: Operand, matrix: tuple[float, ...], policy: Enum, mode: Enum
) -> None:
    _check_sampling(call, input, output, input if output.is_empty else output, policy)
    call.require(all(map(math.isfinite, matrix)), "matrix", "must be finite")
    if call.family == "WarpPerspective":
        call.require(any(matrix[2::3]), "matrix", "divides by 0 everywhere; give it column by column")
    if mode.name == "UNDEFINED":
        call.roles.writes_part(output)
