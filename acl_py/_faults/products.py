"""What the records of the matrix products and of the convolutions share: tests of values, and exact sums."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._generated.enums import DataType, GEMMLowpOutputStageType
from .._generated.options import ActivationLayerInfo, GEMMLowpOutputStageInfo
from .._rules._moving import replaced
from .._rules.gemm_lowp import stage_info
from .._values.blocking import rounded_up
from .._values.build import IS_ARMHF
from .._values.data_types import LARGEST_F32, Array
from .._values.scalars import QuantizationInfo
from .planner import Steps
from .record import Need, cpu_has
from .remedies import function_of
from .structs import changed
from .term import WRAP, Range, Term

FIXED_POINT = GEMMLowpOutputStageType.QUANTIZE_DOWN_FIXEDPOINT
QUANTIZE_DOWN = GEMMLowpOutputStageType.QUANTIZE_DOWN
NO_DOTPROD = Need("a 64-bit CPU without dotprod", lambda: not (IS_ARMHF or cpu_has("dotprod")))
LARGEST_SUM = 2**31 - 2**17  # this leaves room for an output's offset
LONGEST_FLOAT_SUM = 4096  # so many equal terms, added one by one in F32, stay within 1e-4
SAFE_MMLA_SUM = 1536  # too short for ends_in_one_pair, even with each term padded to a pair
LEAST_OLD_GAIN = 1.0001e-5  # 20.08 takes less for 0
_FRACTION_BITS = 8


def whole_tiles(columns: int, data_type: DataType) -> int:
    """The least width that the assembly kernels store with no scalar clamp, which loses NaN."""
    tile = 24 if data_type is DataType.F16 else 8 if IS_ARMHF else 12
    return columns + -columns % tile


def ends_in_one_pair(terms: int) -> bool:
    """Whether SVE's F32 matrix kernel, with vectors of up to 512 bits, gets a last block of two terms."""
    total = rounded_up(terms, 2)
    counts = (math.ceil(total / longest) for longest in (84, 170, 340))  # what fits half of a 32 KiB cache
    return total > 4 and any(total % rounded_up(math.ceil(total / count), 2) == 2 for count in counts)


def zero_extended(tensor: Term, axis: int, size: int) -> Term:
    shape = replaced(tensor.shape, axis, size)
    if blocking := tensor.spec.blocking:  # whose outputs these are
        blocks = tensor.view(shape=(blocking.stride, blocking.total // blocking.stride), blocking=None)
        wide = zero_extended(blocks, 1, max(math.ceil(size / blocking.interleave), blocks.dim(1)))
        return wide.view(shape=shape, blocking=blocking._replace(total=wide.count))
    return tensor.padded([*[(0, 0)] * axis, (0, size - tensor.dim(axis))], into=tensor.derived(shape=shape))


def has_own_shape(tensor: Term) -> bool:
    """Whether Operand.part can cut it, as it cannot a view with another shape."""
    sizes = tuple(one.stop - one.start for one in reversed(tensor.region or ()))
    return tensor.shape == (sizes or tensor.storage.spec.shape)


def cuttable(tensor: Term) -> Term:
    return tensor if has_own_shape(tensor) else tensor.store(tensor.derived())


def cut(tensor: Term, axis: int, longest: int) -> list[Term]:
    """Pieces of about one length."""
    size = tensor.dim(axis)
    if size <= longest:
        return [tensor]
    # A fixed format can be cut only between its blocks of up to 8 inputs.
    step = min(rounded_up(math.ceil(size / math.ceil(size / longest)), math.gcd(longest, 8)), longest)
    shapes = {start: replaced(tensor.shape, axis, min(step, size - start)) for start in range(0, size, step)}
    if tensor.spec.blocking:
        return [_within_blocks(tensor, axis, shape, start) for start, shape in shapes.items()]
    whole = cuttable(tensor)
    return [whole.part(shape, (*[0] * axis, start)) for start, shape in shapes.items()]


def _within_blocks(weights: Term, axis: int, shape: Sequence[int], start: int) -> Term:
    """ACL starts further into each block. Of the axes that are summed over, `axis` must be the outermost."""
    blocking = weights.spec.blocking
    assert blocking is not None
    if weights.rank == 4 and axis:
        start *= rounded_up(weights.dim(0), blocking.block) * math.prod(weights.shape[1:axis])
    return weights.view(
        shape=shape, blocking=blocking._replace(start=blocking.start + start * blocking.interleave)
    )


def add_up(count: int, write: Callable[[int, Term], None], like: Term) -> Term:
    """The sum, taken pairwise, of what `write(index, target)` gives for each index."""
    spares = [like.blank() for _ in range((count - 1).bit_length() + 1)]

    def gather(indices: range, level: int) -> None:
        if len(indices) == 1:
            return write(indices[0], spares[level])
        half = (len(indices) + 1) // 2
        gather(indices[:half], level)
        gather(indices[half:], level + 1)
        spares[level].plus(spares[level + 1], spares[level])

    gather(range(count), 0)
    return spares[0]


def with_other_sign(tensor: Term, adds_offset: bool = False) -> Term:
    """A blank for the same real values, stored 128 steps away: QASYMM8 for signed bytes, and back."""
    data_type, shift = (DataType.QASYMM8, 128) if tensor.is_signed else (DataType.QASYMM8_SIGNED, -128)
    offset = tensor.offset - shift if adds_offset else tensor.offset + shift
    return tensor.derived(data_type=data_type, quantization=QuantizationInfo(tensor.scale, offset))


def flip_sign(source: Term, target: Term) -> Term:
    """Between a tensor and its with_other_sign, either way. Returns `target`."""
    bytes_in, bytes_out = (
        tensor.bits().view(shape=(tensor.count,), dynamic=False) for tensor in (source, target)
    )
    bytes_in.plus(128, bytes_out, WRAP)
    return target


def largest_term(left: Term, right: Term, adds_offsets: bool = False) -> int:
    """The largest size of one product of two quantized values, less their zero points."""
    sign = 1 if adds_offsets else -1
    return math.prod(
        max(abs(end + sign * tensor.offset) for end in tensor.limits) for tensor in (left, right)
    )


def stored_bounds(output: Term, clamp: ActivationLayerInfo) -> tuple[int, int]:
    """What a quantized output's type, and a RELU of any kind, leave of its range."""
    real = [-math.inf, math.inf]
    if name := function_of(clamp):
        real = [clamp.b() if name == "LU_BOUNDED_RELU" else 0, math.inf if name == "RELU" else clamp.a()]
    low, high = np.rint(np.clip(np.divide(real, output.scale) + output.offset, *output.limits))
    return int(low), int(high)


class Scaling(NamedTuple):
    """How sums become a quantized output."""

    gains: Array  # in NumPy's order, to broadcast against the sums
    boost: int  # what ACL multiplies a sum by in 32 bits
    stage: GEMMLowpOutputStageInfo  # for its type, offset and bounds

    @classmethod
    def of_gains(cls, gains: Any, output: Term, clamp: ActivationLayerInfo) -> Scaling:
        """A gain is the input's scale times the weights', over the output's."""
        low, high = stored_bounds(output, clamp)
        boost = 2 ** max(0, math.frexp(float(np.max(gains)) * 1.000001)[1])
        stage = stage_info(offset=output.offset, min_bound=low, max_bound=high)
        return cls(np.atleast_1d(gains), boost, stage)

    @classmethod
    def of_stage(cls, stage: GEMMLowpOutputStageInfo) -> Scaling:
        multipliers, shifts = np.array(
            [stage.gemmlowp_multipliers, stage.gemmlowp_shifts]
            if stage.is_quantized_per_channel
            else [[stage.gemmlowp_multiplier], [stage.gemmlowp_shift]]
        )
        if stage.type is QUANTIZE_DOWN:
            return cls(multipliers / 2.0**shifts, int(multipliers.max()), stage)
        return cls(multipliers / 2.0 ** (31 + shifts), 2 ** max(0, -int(shifts.min())), stage)

    @property
    def early_offset(self) -> int:
        """What is added before the multiplication."""
        return self.stage.gemmlowp_offset if self.stage.type is QUANTIZE_DOWN else 0

    @property
    def limit(self) -> int:
        """The largest sum, with its bias, that ACL scales with no overflow."""
        return LARGEST_SUM // self.boost - abs(self.early_offset)


def wrapped_total(terms: Sequence[Term]) -> Term:
    """The sum of S32 tensors, which is exact if it fits. The first has the full shape."""
    return functools.reduce(lambda total, term: total.plus(term, policy=WRAP), terms)


def rough_total(terms: Sequence[Term]) -> Term:
    """The same in F32, where it cannot overflow."""
    return functools.reduce(Term.plus, map(Term.as_f32, terms))


def multiplying(
    stage: GEMMLowpOutputStageInfo, multiplier: int, shift: int, **fields: Any
) -> GEMMLowpOutputStageInfo:
    """With one multiplier for all channels, in each field that some kernel reads."""
    return changed(
        stage,
        is_quantized_per_channel=False,
        gemmlowp_multiplier=multiplier,
        gemmlowp_multipliers=[multiplier],
        gemmlowp_shift=shift,
        gemmlowp_shifts=[shift],
        **fields,
    )


def round_into(steps: Steps, output: Term, values: Term, gains: Any, stage: GEMMLowpOutputStageInfo) -> None:
    """F32 values times their gains are steps of the output. The stage gives their offset and bounds."""
    fine = (values * np.multiply(gains, 2**_FRACTION_BITS)).cast(DataType.S32)
    if stage.type is QUANTIZE_DOWN:
        stage = multiplying(stage, 1, _FRACTION_BITS, gemmlowp_offset=0)
    else:
        stage = multiplying(stage, 2**30, _FRACTION_BITS - 1)
    stage.output_data_type = output.data_type
    steps.layer("GEMMLowpOutputStage", fine, None, output, stage)


def rescale(steps: Steps, terms: Sequence[Term], reach: int, scaling: Scaling, output: Term) -> None:
    """Adds S32 tensors up and scales them, within one step, whatever their values and the gains.

    `reach` bounds the sum of the terms' sizes, leaving out a bias.
    """
    if scaling.early_offset:
        terms = [*terms, terms[0].constant(scaling.early_offset)]
    total = rough_total(terms)
    if len(terms) > 1 and len(terms) * reach * scaling.gains.max() > 2**21:
        # Terms may cancel, and leave F32's rounding. The integer sum is exact wherever the two agree.
        error = len(terms) * (reach + 2**31) / 2**23
        total = wrapped_total(terms).as_f32().maximum(total.linear(1, -error)).minimum(total.linear(1, error))
    # From 2^17, one step of a sum saturates any output.
    round_into(steps, output, total, np.minimum(scaling.gains, 2.0**17), scaling.stage)


def finite(steps: Steps, *arguments: Term | None) -> list[Range]:
    ranges = []
    for tensor in filter(None, arguments):
        if tensor.data_type is DataType.BFLOAT16:
            once = steps.roles.is_baked(tensor)
            ranges.append(Range(tensor.typed(DataType.S16), -0x8000, 0x7F7F, once=once))
            ranges.append(Range(tensor.bits(), 0, 0xFF7F, once=once))
        else:
            ranges.append(tensor.within(LARGEST_F32))
    return ranges
