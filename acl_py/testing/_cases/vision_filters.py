"""Computer vision: filters over a neighbourhood, and warps."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..._faults.problem import Data, Problem, expect, given
from ..._generated.enums import DataType
from ..._values.data_types import Array
from .._draw import Draw
from . import case
from .vision_pixels import S16, U8, expect_phase, member, picture, picture_shape

MODES = ("CONSTANT", "REPLICATE", "UNDEFINED")
POLICIES = ("NEAREST_NEIGHBOR", "BILINEAR")
# Family -> the taps along the gradient, and across it.
_GRADIENTS = {
    "Derivative": ([-1, 0, 1], [0, 1, 0]),
    "Scharr3x3": ([-1, 0, 1], [3, 10, 3]),
    "Sobel3x3": ([-1, 0, 1], [1, 2, 1]),
    "Sobel5x5": ([-1, -2, 0, 2, 1], [1, 4, 6, 4, 1]),
    "Sobel7x7": ([-1, -4, -5, 0, 5, 4, 1], [1, 6, 15, 20, 15, 6, 1]),
}
_BLURS = {"Box3x3": [1, 1, 1], "Gaussian3x3": [1, 2, 1], "Gaussian5x5": [1, 4, 6, 4, 1]}
_RANKS = {"Erode": "MIN", "Median3x3": "MEDIAN", "Dilate": "MAX"}


class Border(NamedTuple):
    """What lies outside an image. acl_py gives UNDEFINED the values of REPLICATE."""

    mode: str
    constant: int = 0

    @property
    def arguments(self) -> tuple[Any, int]:
        return member("BorderMode", self.mode), self.constant

    def windows(self, image: Array, rows: int, columns: int) -> Array:
        """Each pixel's neighbourhood, on two more axes."""
        widths = [(0, 0)] * (image.ndim - 2) + [(rows // 2,) * 2, (columns // 2,) * 2]
        options: Any = {"constant_values": self.constant} if self.mode == "CONSTANT" else {"mode": "edge"}
        padded = np.pad(image, widths, **options)
        return sliding_window_view(padded, (rows, columns), (-2, -1))

    def correlate(self, image: Array, taps: Array) -> Array:
        return np.tensordot(self.windows(image, *taps.shape), taps)

    def gradients(self, image: Array, family: str) -> tuple[Array, Array]:
        along, across = _GRADIENTS[family]
        return self.correlate(image, np.outer(across, along)), self.correlate(image, np.outer(along, across))

    def pixels(self, image: Array, x: Array, y: Array) -> Array:
        """At whole coordinates, which have the image's rank."""
        height, width = image.shape[-2:]
        index = (np.clip(y, 0, height - 1) * width + np.clip(x, 0, width - 1)).astype(np.intp)
        batch = image.shape[:-2]
        found = np.take_along_axis(image.reshape(*batch, -1), index.reshape(*batch, -1), -1).reshape(x.shape)
        inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
        return np.where(inside | (self.mode != "CONSTANT"), found, self.constant)

    def bilinear(self, image: Array, x: Array, y: Array) -> Array:
        left, top = np.floor(x), np.floor(y)
        corners = [(left + right, top + down) for right in (0, 1) for down in (0, 1)]
        return np.asarray(
            sum(self.pixels(image, i, j) * (1 - abs(x - i)) * (1 - abs(y - j)) for i, j in corners)
        )


def _border(draw: Draw, mode: str) -> Border:
    return Border(mode, draw.integer(0, 255))


@case(*_BLURS, mode=MODES)
def blur(draw: Draw, mode: str) -> Problem:
    x, border, taps = picture(draw), _border(draw, mode), np.outer(_BLURS[draw.family], _BLURS[draw.family])
    use_fp16 = [draw.flag()] * (draw.backend + draw.family == "NEBox3x3")
    return Problem(
        x, expect(border.correlate(x.real, taps) // taps.sum(), like=x), *border.arguments, *use_fp16
    )


def _ranked(x: Data, border: Border, mask: Array, function: str) -> Data:
    ordered = np.sort(border.windows(x.real, *mask.shape)[..., mask])
    return expect(ordered[..., {"MIN": 0, "MEDIAN": mask.sum() // 2, "MAX": -1}[function]], like=x)


@case(*_RANKS, mode=MODES)
def rank_filter(draw: Draw, mode: str) -> Problem:
    x, border = picture(draw), _border(draw, mode)
    return Problem(x, _ranked(x, border, np.ones((3, 3), bool), _RANKS[draw.family]), *border.arguments)


@case("NonLinearFilter", pattern=("BOX", "CROSS", "DISK", "OTHER"), function=list(_RANKS.values()))
def masked_rank_filter(draw: Draw, pattern: str, function: str) -> Problem:
    x, border, size = picture(draw), _border(draw, draw.choice(MODES)), draw.choice([3, 5])
    i, j = np.indices((size, size)) - size // 2
    bits = draw.integer(1, 2 ** (size * size) - 1)
    mask = {
        "BOX": np.ones((size, size), bool),
        "CROSS": (i == 0) | (j == 0),
        "DISK": np.hypot(i, j) <= size / 2,
        "OTHER": (bits >> np.arange(size * size).reshape(size, size)) % 2 == 1,
    }[pattern]
    ignored = draw.choice([0, 1, 254]) * (pattern == "OTHER")  # only 255 counts
    listed = np.where(mask.ravel(), 255, ignored).tolist() if pattern == "OTHER" or draw.flag() else []
    options = member("NonLinearFilterFunction", function), size, member("MatrixPattern", pattern), listed
    return Problem(x, _ranked(x, border, mask, function), *options, *border.arguments)


@case(*_GRADIENTS, mode=MODES, wanted=("xy", "x", "y"))
def gradients(draw: Draw, mode: str, wanted: str) -> Problem:
    x, border = picture(draw), _border(draw, mode)
    kind = DataType.S32 if draw.family == "Sobel7x7" else S16
    outputs = [
        expect(values, like=x, data_type=kind) if axis in wanted else None
        for axis, values in zip("xy", border.gradients(x.real, draw.family), strict=True)
    ]
    return Problem(x, *outputs, *border.arguments)


@case("HOGGradient", mode=MODES, phase_type=("SIGNED", "UNSIGNED"))
def polar_gradient(draw: Draw, mode: str, phase_type: str) -> Problem:
    x, border = picture(draw), _border(draw, mode)
    across, down = border.gradients(x.real, "Derivative")
    magnitude = expect(np.hypot(across, down), like=x, data_type=S16, atol=1)  # an estimated square root
    phase = expect_phase(across, down, phase_type, like=x)
    return Problem(x, magnitude, phase, member("PhaseType", phase_type), *border.arguments)


def _taps(draw: Draw, rows: int, columns: int, kind: str) -> Array:
    def integers(count: int, reach: int) -> Array:
        low = draw.choice([0, -reach])
        return np.array([draw.integer(low, reach) for _ in range(count)])

    if kind == "general":
        return integers(rows * columns, draw.choice([9, 300, 32767])).reshape(rows, columns)
    # ACL runs these as two passes, in 16 or 32 bits as the taps allow.
    row = integers(columns, draw.choice([2, 9, 170]))
    row[draw.integer(0, columns - 1)] = draw.choice([1, -1])
    taps = np.outer(integers(rows, draw.choice([2, 9, 170])), row)
    if kind == "nearly separable":
        taps[0, draw.integer(0, columns - 1)] += draw.choice([1, -1])
    return taps


@case(
    *(f"Convolution{size}" for size in ("3x3", "5x5", "7x7", "9x9", "Rectangle")),
    kind=("general", "separable", "nearly separable"),
    data_type=(U8, S16),
)
def convolution(draw: Draw, kind: str, data_type: DataType) -> Problem:
    x, border = picture(draw), _border(draw, draw.choice(MODES))
    sizes = [draw.choice([3, 5, 7, 9]) for _ in range(2)] if draw.family.endswith("Rectangle") else []
    rows, columns = sizes or [int(draw.family[-1])] * 2
    taps = _taps(draw, rows, columns, kind)
    scale = draw.choice([0, 1, 16, int(abs(taps).sum()) + 1])
    divisor = scale or max(abs(int(taps.sum())), 1)
    result = np.trunc(border.correlate(x.real, taps) / divisor)
    # ACL multiplies by 1 / scale in F32 before it truncates.
    output = expect(result, like=x, data_type=data_type, atol=int(divisor not in (1, 16)))
    return Problem(x, output, taps.ravel().tolist(), *sizes, scale, *border.arguments)


@case("NonMaximaSuppression3x3", data_type=(U8, DataType.F32), mode=("CONSTANT", "UNDEFINED"))
def local_maxima(draw: Draw, data_type: DataType, mode: str) -> Problem:
    low, high = draw.choice([(0, 3), (-100, 255)])  # the first has ties, which go to the later pixel
    x = given(draw.numbers.integers(low, high, picture_shape(draw), endpoint=True), data_type)
    around = Border("CONSTANT").windows(x.real, 3, 3).reshape(*x.stored.shape, 9)
    wins = (x.real >= around[..., :4].max(-1)) & (x.real > around[..., 5:].max(-1))
    return Problem(x, expect(x.real * wins, like=x, atol=0, rtol=0), member("BorderMode", mode))


def _edges(across: Array, down: Array, norm: int, border: Border, limits: list[int], lean: int) -> Array:
    """With `lean` 1, every decision that ACL's arithmetic leaves open favours an edge; with -1, none does."""
    exact = abs(across) + abs(down) if norm == 1 else np.hypot(across, down)
    error = lean * 0.004 * (norm == 2)  # ACL estimates the root to 8 bits
    own, others = np.floor(exact * (1 + error)), border.windows(np.floor(exact * (1 - error)), 3, 3)
    scores = np.abs([across, (across + down) / np.sqrt(2), down, (across - down) / np.sqrt(2)])
    facing = scores >= scores.max(0) * (1 - 1e-6)
    peaks = np.array(
        [
            (own > others[..., 1 + y, 1 + x]) & (own > others[..., 1 - y, 1 - x])
            for x, y in ((1, 0), (1, 1), (0, 1), (-1, 1))
        ]
    )
    is_peak = (facing & peaks).any(0) if lean > 0 else (~facing | peaks).all(0)
    edges, weak = (is_peak & (own > limit) for limit in limits)
    while ((grown := weak & Border("CONSTANT").windows(edges, 3, 3).any((-2, -1))) != edges).any():
        edges = grown
    return np.asarray(edges)


@case("CannyEdge", size=(3, 5, 7), norm=(1, 2))
def canny(draw: Draw, size: int, norm: int) -> Problem:
    x, border = picture(draw), _border(draw, draw.choice(MODES))
    typical = {3: 350, 5: 3000, 7: 33000}[size]
    limits = [
        typical * draw.integer(8, 16) // 10 + draw.choice([0], wild=[65536]),
        draw.integer(0, typical // 2),
    ]
    across, down = border.gradients(x.real, f"Sobel{size}x{size}")
    most, least = (_edges(across, down, norm, border, limits, lean) for lean in (1, -1))
    return Problem(
        x, expect(255 * most, like=x, defined=most == least), *limits, size, norm, *border.arguments
    )


@case("FillBorder", mode=MODES)
def keeps_the_elements(draw: Draw, mode: str) -> Problem:
    x = picture(draw, draw.choice([U8, S16, DataType.F32]))
    state = Data(x.data_type, x.stored, x.stored, rtol=0, atol=0)
    return Problem(state, draw.integer(0, 4), *_border(draw, mode).arguments)


def _sampled(x: Data, border: Border, policy: str, at_x: Array, at_y: Array, **fields: Any) -> Data:
    if policy == "BILINEAR":  # ACL truncates an F32 sum
        return expect(np.floor(border.bilinear(x.real, at_x, at_y)), like=x, atol=1, **fields)
    return expect(border.pixels(x.real, np.floor(at_x), np.floor(at_y)), like=x, **fields)


@case("Remap", policy=POLICIES, mode=MODES)
def remap(draw: Draw, policy: str, mode: str) -> Problem:
    x, border, reach = picture(draw), _border(draw, mode), draw.choice([3, 3, 3], wild=[1e12])
    *batch, height, width = x.stored.shape
    shape = (*batch, *picture_shape(draw, 2))
    maps = [draw.tensor(shape, DataType.F32, -reach, size + reach) for size in (width, height)]
    at_x, at_y = (one.real if policy == "BILINEAR" else np.trunc(one.real) for one in maps)
    output = _sampled(x, border, policy, at_x, at_y)
    return Problem(x, *maps, output, member("InterpolationPolicy", policy), *border.arguments)


@case("WarpAffine", "WarpPerspective", policy=POLICIES, mode=MODES)
def warp(draw: Draw, policy: str, mode: str) -> Problem:
    def sixteenths(low: int, high: int) -> float:  # so that F32 holds every sum exactly
        return draw.integer(low, high) / 16

    x, border, is_affine = picture(draw), _border(draw, mode), draw.family == "WarpAffine"
    *batch, height, width = x.stored.shape
    shape = (*batch, *picture_shape(draw, 2))
    matrix: list[list[float]] = [
        [sixteenths(4, 24), sixteenths(-8, 8), sixteenths(-40, 40)],
        [sixteenths(-2, 2), sixteenths(4, 24), sixteenths(-24, 24)],
        [0, 0, 1] if is_affine else [sixteenths(0, 4) / 16, sixteenths(0, 2), sixteenths(8, 24)],
    ]
    *_, rows, columns = np.indices(shape)
    at_x, at_y, depth = np.tensordot(matrix, [columns, rows, np.ones(shape)], 1)
    at_x, at_y, margin = at_x / depth, at_y / depth, int(policy == "BILINEAR")
    inside = (at_x >= 0) & (at_x < width - margin) & (at_y >= 0) & (at_y < height - margin)
    output = _sampled(x, border, policy, at_x, at_y, inferable=False, defined=inside | (mode != "UNDEFINED"))
    listed = np.array(matrix)[: 3 - is_affine].T.ravel().tolist() + [0.0] * (3 * is_affine)
    return Problem(x, output, listed, member("InterpolationPolicy", policy), *border.arguments)
