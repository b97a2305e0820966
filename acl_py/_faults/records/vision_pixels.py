"""Computer vision, which ACL had up to 21.02: functions of single pixels, colours and statistics."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..._rules.vision_pixels import as_colour_input, as_colour_output
from ._vocabulary import *

_SOUND_DEVIATION = 16  # ACL's variance is off by up to 0.02, which is under 1e-4 of this one's


Limit(
    "accumulate-squared-negative",
    "AccumulateSquared takes its sum as unsigned, so a negative one becomes 32767",
    Where("AccumulateSquared", seen="20.08"),
    applies=lambda: True,
    remedy=refusing("a negative sum", 0, math.inf, "start from 0 or more", "output"),
    reproducer=lambda: Problem(given([2], "U8"), 0, given([-10], "S16", expected=np.array([-6], np.int16))),
)

Defect(
    "equalize-histogram-stale",
    "EqualizeHistogram adds each frame to the histogram of all earlier ones",
    Where("EqualizeHistogram", seen="20.08"),
    applies=lambda: True,
    remedy=RENEWED,
    reproducer=lambda: Setup(
        [Problem(given(np.arange(4) + dark, "U8"), expect([0, 85, 170, 255], "U8")) for dark in (1, 50)]
    ),
    source="NEEqualizeHistogram.cpp: run",
    usual=True,
)


def _deviation_in_two_passes(steps: Steps, input: Term, mean: Term, stddev: Term) -> None:
    def again() -> None:
        rows = (input.as_f32() - mean.shaped(1)).reduced(0, "SUM_SQUARE")
        rows.shaped(rows.count).reduced(0, "SUM").linear(1 / input.count).activation("SQRT", into=stddev)

    steps.native()
    steps.branch(Range(stddev, _SOUND_DEVIATION, math.inf), failed=again)


def _nearly_flat_image() -> Problem:
    image = np.full((37, 123), 253)
    image[0, :3] += 1
    return Problem(given(image, "U8"), expect(image.mean()), expect(image.std()))


Precision(
    "mean-std-dev-cancellation",
    "MeanStdDev's deviation of a flat image is far off, or NaN",
    Where("MeanStdDev", seen="20.08"),
    applies=lambda stddev: stddev is not None,
    remedy=Detour(
        f"a deviation under {_SOUND_DEVIATION} is worked out again, with the mean taken off first",
        _deviation_in_two_passes,
    ),
    reproducer=_nearly_flat_image,
)


def _check_extremes(steps: Steps, input: Term, low: Term, high: Term) -> None:
    steps.check_range(input, -math.inf, math.inf, "replace it first")
    steps.native()
    # The search starts from the largest finite values, so only a result that is one of them is in doubt.
    below = float(np.nextafter(np.float32(LARGEST_F32), np.float32(0)))
    steps.branch(
        Range(low, -math.inf, below),
        Range(high, -below, math.inf),
        failed=lambda: steps.check_range(input, -LARGEST_F32, LARGEST_F32, "the image needs a finite value"),
    )


Limit(
    "min-max-location-non-finite",
    "In MinMaxLocation a NaN hides other values, and an image of one infinity gets a finite extreme",
    Where("MinMaxLocation", seen="20.08"),
    applies=lambda input: input.is_f32,
    remedy=Detour("both are refused", _check_extremes, refuses=True),
    reproducer=lambda: Problem(given([np.inf]), expect([np.inf]), expect([np.inf])),
)


def _with_formats(steps: Steps, output: Term) -> dict[str, Any]:
    """The arguments that are colour images."""
    if steps.family == "ChannelCombine":
        return {"output": as_colour_output(output, steps.argument("plane0"))}
    source = as_colour_input(steps.argument("input"))
    return (
        {"input": source}
        if steps.family == "ChannelExtract"
        else {"input": source, "output": as_colour_output(output, source)}
    )


def _lacks_a_format(steps: Steps, output: Term) -> bool:
    return any(
        steps.argument(name).spec.format is not image.spec.format
        for name, image in _with_formats(steps, output).items()
    )


Limit(
    "color-convert-plain-arrays",
    "ColorConvert, ChannelExtract and ChannelCombine take only colour images that have a Format",
    Where("ColorConvert", "ChannelExtract", "ChannelCombine", seen="20.08"),
    applies=_lacks_a_format,
    remedy=Detour(
        "ACL is shown the Format that the shape implies",
        lambda steps, output: steps.native(**_with_formats(steps, output)),
    ),
    reproducer=lambda: Problem(given([[1, 2, 3]], "U8"), expect([[1, 2, 3, 255]], "U8")),
    symptom=EITHER,
)
