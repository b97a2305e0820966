"""Computer vision, which ACL had up to 21.02: filters over a neighbourhood."""

from __future__ import annotations

import math

import numpy as np

from ..._generated.enums import BorderMode
from ._vocabulary import *

_SQUARES = ("Convolution5x5", "Convolution7x7", "Convolution9x9")
_FILTERS = (
    *("Median3x3", "Box3x3", "Dilate", "Erode", "Gaussian3x3", "Gaussian5x5", "NonLinearFilter"),
    *("Derivative", "Scharr3x3", "Sobel3x3", "Sobel5x5", "Sobel7x7", "HOGGradient", "CannyEdge"),
    *("Convolution3x3", *_SQUARES, "ConvolutionRectangle", "NonMaximaSuppression3x3", "Remap"),
)
_TRACE_BYTES = 128  # of stack, for each pixel of an edge
_SAFE_STACK = 2**22  # half of what a thread usually has


def _is_wrongly_separated(conv: tuple[int, ...]) -> bool:
    """ACL divides the first row by its smallest entry, and checks the quotients on the other rows alone."""
    size = math.isqrt(len(conv))
    rows = [conv[start : start + size] for start in range(0, len(conv), size)]
    if not any(rows[0]):
        return False
    pivot = min((index for index in range(size) if rows[0][index]), key=lambda index: abs(rows[0][index]))
    factors = [int(value / rows[0][pivot]) for value in rows[0]]
    fits = [list(row) == [row[pivot] * factor for factor in factors] for row in rows]
    return all(fits[1:]) and not fits[0]


def _convolve_as_rectangle(steps: Steps, input: Term, output: Term, conv: tuple[int, ...]) -> None:
    size, rest = math.isqrt(len(conv)), map(steps.argument, ("scale", "mode", "constant"))
    steps.layer("ConvolutionRectangle", input, output, conv, size, size, *rest)


Defect(
    "convolution-square-separable",
    "Convolution5x5, 7x7 and 9x9 take some matrices for separable that are not",
    Where(*_SQUARES, seen="20.08"),
    applies=_is_wrongly_separated,
    remedy=Detour("ConvolutionRectangle runs instead", _convolve_as_rectangle),
    reproducer=lambda: Problem(
        given([[10], [10]], "U8"), expect([[50], [50]], "U8"), [2, 3] + [0] * 23, 1, BorderMode.REPLICATE
    ),
    source="core/Utils.h: separate_matrix",
)

Defect(
    "convolution-rectangle-rows",
    "Against its header, ConvolutionRectangle takes rows for the width and cols for the height",
    Where("ConvolutionRectangle", seen="20.08"),
    applies=lambda rows, cols: rows != cols,
    remedy=Detour(
        "the two are swapped; C++ that passes the width first must swap them",
        lambda steps, rows, cols: steps.native(rows=cols, cols=rows),
        probes=True,
    ),
    reproducer=lambda: Problem(
        given([[1, 2, 3], [4, 5, 6]], "U8"),
        expect([[3, 0, 0], [6, 0, 0]], "U8"),
        [0] * 9 + [1] + [0] * 5,
        *(3, 5, 1, BorderMode.CONSTANT),
    ),
    source="NEConvolution.cpp: NEConvolutionRectangle::configure",
    usual=True,
)

Defect(
    "convolution-rectangle-scale",
    "ConvolutionRectangle divides by a scale of 0, which stands for the coefficients' sum",
    Where("ConvolutionRectangle", seen="20.08"),
    applies=lambda scale: not scale,
    remedy=Detour("ACL gets that sum", lambda steps, conv: steps.native(scale=abs(sum(conv)) or 1)),
    reproducer=lambda: Problem(
        given([[7], [9]], "U8"),
        expect([[7], [9]], "U8"),
        [0] * 4 + [4] + [0] * 4,
        3,
        3,
        0,
        BorderMode.CONSTANT,
    ),
    source="NEConvolution.cpp: NEConvolutionRectangle::configure",
    usual=True,
)


def _step_edge() -> Problem:
    image = np.array([[0, 0, 100, 200, 200]] * 3)
    return Problem(
        given(image, "U8"), expect(0 * image, "U8"), 2**16 + 300, 2**16, 3, 1, BorderMode.REPLICATE
    )


Limit(
    "canny-threshold-bits",
    "CannyEdge holds its thresholds in 16 bits, like the magnitudes, for gradients of size 3 and 5",
    Where("CannyEdge", seen="20.08"),
    applies=lambda upper, size: size < 7 and upper > 0xFFFF,
    remedy=Detour(
        "the thresholds are capped, above every magnitude",
        lambda steps, lower: steps.native(upper=0xFFFF, lower=min(lower, 0xFFFE)),
    ),
    reproducer=_step_edge,
)


def _faint_grid() -> Problem:
    """Its weak edges all hang together, and one bright spot makes them count."""
    rows, columns = np.indices((900, 900), np.int16)
    image = 10 * (rows % 5 == 0) + 10 * (columns % 5 == 0)
    image[30:34, 30:33], image[30:34, 33] = 255, 100
    # Beside a line and midway between two others, the gradient is 40 and its neighbours' are 0.
    beside_a_line = (rows > 40) & (columns > 5) & (rows % 5 == 2) & (columns % 5 == 1)
    edges = expect(255 * beside_a_line, "U8", defined=beside_a_line)
    return Problem(given(image, "U8"), edges, 400, 0, 3, 1, BorderMode.REPLICATE)


def _deepest_trace(input: Term) -> int:
    return input.dim(0) * input.dim(1) * _TRACE_BYTES


Defect(
    "canny-recursion",
    "CannyEdge follows weak edges by recursion, and overflows the stack on a large image",
    Where("CannyEdge", seen="20.08"),
    applies=lambda input: _deepest_trace(input) > _SAFE_STACK,
    remedy=Detour(
        "it runs on a thread whose stack has room for every pixel",
        lambda steps, input: steps.roles.needs_stack(_deepest_trace(input)),
    ),
    reproducer=_faint_grid,
    symptom=CRASH,
    source="NECannyEdgeKernel.cpp: edge_trace_recursive_U8_U8",
)

Limit(
    "non-maxima-nan",
    "NonMaximaSuppression3x3 turns a NaN, and each pixel beside one, into 0",
    Where("NonMaximaSuppression3x3", seen="20.08"),
    applies=lambda input: input.is_f32,
    remedy=refusing_nan("input"),
    reproducer=lambda: Problem(given([[np.nan], [0.0]]), expect([[np.nan], [0.0]]), BorderMode.CONSTANT),
)


def _define_border(steps: Steps) -> None:
    is_suppression = steps.family == "NonMaximaSuppression3x3"
    steps.native(mode=BorderMode.CONSTANT if is_suppression else BorderMode.REPLICATE)


Limit(
    "filter-undefined-border",
    "With an UNDEFINED border, Median3x3 and the other filters leave the rim of the image unwritten",
    Where(*_FILTERS, seen="20.08"),
    applies=lambda mode: mode is BorderMode.UNDEFINED,
    remedy=Detour("the mode is REPLICATE, or CONSTANT for non-maxima suppression", _define_border),
    reproducer=lambda: Problem(given([[7] * 3] * 3, "U8"), expect([[7] * 3] * 3, "U8"), BorderMode.UNDEFINED),
)

Limit(
    "filter-one-row",
    "The filters and IntegralImage need an image of two dimensions, and to ACL a single row has one",
    Where(*_FILTERS, "IntegralImage", seen="20.08"),
    applies=lambda input: input.used_rank < 2,
    remedy=showing(2, "input", "output"),
    reproducer=lambda: Problem(given([[7] * 3], "U8"), expect([[91] * 3], "U8"), BorderMode.CONSTANT, 91),
)
