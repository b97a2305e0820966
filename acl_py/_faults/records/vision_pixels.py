"""Computer vision, which ACL had up to 21.02: functions of single pixels, colours and statistics."""

from __future__ import annotations

import math

import numpy as np

from ..._engine.operand import Operand
from ..._generated import enums
from ..._generated.enums import ConvertPolicy, DataType, ReductionOperation
from ..._rules.vision_pixels import as_colour_input, as_colour_output
from ..._values.data_types import LARGEST_F32
from ..detours import activated, as_f32
from ..planner import Steps
from ..problem import Problem, holding, wanted
from ..record import Detour, Fault, Setup, Symptom, Where

_SOUND_DEVIATION = 16  # ACL's variance is off by up to 0.02, which is under 1e-4 of this one's


def _add_to_a_negative_sum() -> Problem:
    return Problem(holding([2], "U8"), 0, holding([-10], "S16", expected=np.array([-6], np.int16)))


Fault(
    "accumulate-squared-negative",
    "AccumulateSquared turns a negative sum into 32767",
    Where("AccumulateSquared", seen="20.08"),
    applies=lambda: True,
    remedy=Detour(
        "a negative sum is refused",
        lambda steps, output: steps.check_range(output, 0, math.inf, "start from 0 or more"),
        refuses=True,
    ),
    reproducer=_add_to_a_negative_sum,
)

Fault(
    "integral-image-one-row",
    "IntegralImage takes an image's only row for the row above it",
    Where("IntegralImage", seen="20.08"),
    applies=lambda output: output.used_rank < 2,
    remedy=Detour(
        "ACL is shown the second dimension",
        lambda steps, output: steps.native(output=output.view(keep_rank=2)),
    ),
    reproducer=lambda: Setup([Problem(holding([[1] * 20], "U8"), wanted([range(1, 21)], "U32"))] * 2),
)

Fault(
    "equalize-histogram-stale",
    "EqualizeHistogram adds each frame to the histogram of all earlier ones",
    Where("EqualizeHistogram", seen="20.08"),
    applies=lambda: True,
    remedy=Detour("it is configured again for each run", lambda steps: steps.roles.renew_each_run()),
    reproducer=lambda: Setup(
        [Problem(holding(np.arange(4) + dark, "U8"), wanted([0, 85, 170, 255], "U8")) for dark in (1, 50)]
    ),
)


def _deviation_in_two_passes(steps: Steps, input: Operand, mean: Operand, stddev: Operand) -> None:
    steps.native()
    with steps.when(steps.test_range(stddev, _SOUND_DEVIATION, math.inf), False):
        real = as_f32(steps, input)
        centred, rows = steps.temporary(real), steps.temporary(real, shape=(1, input.dim(1)))
        total = steps.temporary(real, shape=(1,))
        steps.layer("ArithmeticSubtraction", real, mean.view(shape=(1,)), centred, ConvertPolicy.SATURATE)
        steps.layer("ReductionOperation", centred, rows, 0, ReductionOperation.SUM_SQUARE)
        steps.layer("ReductionOperation", rows.view(shape=(rows.count,)), total, 0, ReductionOperation.SUM)
        activated(steps, activated(steps, total, "LINEAR", 1 / input.count), "SQRT", into=stddev)


def _nearly_flat_image() -> Problem:
    image = np.full((37, 123), 253)
    image[0, :3] += 1
    return Problem(holding(image, "U8"), wanted(image.mean()), wanted(image.std()))


Fault(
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


def _check_extremes(steps: Steps, input: Operand, low: Operand, high: Operand) -> None:
    steps.check_range(input, -math.inf, math.inf, "replace it first")
    steps.native()
    # The search starts from the largest finite values, so only a result that is one of them is in doubt.
    below = float(np.nextafter(np.float32(LARGEST_F32), np.float32(0)))
    for result, sign in ((low, 1), (high, -1)):
        with steps.when(steps.test_range(result, *sorted([-sign * math.inf, sign * below])), False):
            steps.check_range(input, -LARGEST_F32, LARGEST_F32, "the image needs a finite value")


Fault(
    "min-max-location-non-finite",
    "In MinMaxLocation a NaN hides other values, and an image of one infinity gets a finite extreme",
    Where("MinMaxLocation", seen="20.08"),
    applies=lambda input: input.data_type is DataType.F32,
    remedy=Detour("both are refused", _check_extremes, refuses=True),
    reproducer=lambda: Problem(holding([np.inf]), wanted([np.inf]), wanted([np.inf])),
)


def _convert_images(steps: Steps, input: Operand, output: Operand) -> None:
    source = as_colour_input(input)
    steps.native(input=source, output=as_colour_output(output, source))


def _is_plain(operand: Operand, image: Operand) -> bool:
    return operand.spec.format is not image.spec.format


def _converts_plain_arrays(input: Operand, output: Operand) -> bool:
    source = as_colour_input(input)
    return _is_plain(input, source) or _is_plain(output, as_colour_output(output, source))


_WITH_FORMAT = "ACL is shown the Format that the shape implies"
_EITHER = Symptom.WRONG | Symptom.REFUSED

Fault(
    "color-convert-plain-arrays",
    "ColorConvert takes only tensors that have a Format",
    Where("ColorConvert", seen="20.08"),
    applies=_converts_plain_arrays,
    remedy=Detour(_WITH_FORMAT, _convert_images),
    reproducer=lambda: Problem(holding([[1, 2, 3]], "U8"), wanted([[1, 2, 3, 255]], "U8")),
    symptom=_EITHER,
)

Fault(
    "channel-extract-plain-array",
    "ChannelExtract takes only an input that has a Format",
    Where("ChannelExtract", seen="20.08"),
    applies=lambda input: _is_plain(input, as_colour_input(input)),
    remedy=Detour(_WITH_FORMAT, lambda steps, input: steps.native(input=as_colour_input(input))),
    reproducer=lambda: Problem(holding([[1, 2, 3]], "U8"), vars(enums)["Channel"].G, wanted([2], "U8")),
    symptom=_EITHER,
)

Fault(
    "channel-combine-plain-array",
    "ChannelCombine takes only an output that has a Format",
    Where("ChannelCombine", seen="20.08"),
    applies=lambda plane0, output: _is_plain(output, as_colour_output(output, plane0)),
    remedy=Detour(
        _WITH_FORMAT, lambda steps, plane0, output: steps.native(output=as_colour_output(output, plane0))
    ),
    reproducer=lambda: Problem(
        *(holding([level], "U8") for level in (1, 2, 3)), None, wanted([[1, 2, 3]], "U8")
    ),
    symptom=_EITHER,
)
