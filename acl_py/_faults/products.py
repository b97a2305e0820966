"""What the records of the matrix products and of the convolutions share: tests of values, and exact sums."""

from __future__ import annotations

import contextlib
import copy
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._engine.operand import Operand
from .._generated.enums import ConvertPolicy, DataType, GEMMLowpOutputStageType, RoundingPolicy
from .._generated.options import ActivationLayerInfo, GEMMLowpOutputStageInfo
from .._rules.gemm_lowp import stage_info
from .._values.blocking import rounded_up
from .._values.build import IS_ARMHF
from .._values.data_types import LARGEST_F32, STORAGE, Array
from .._values.scalars import QuantizationInfo
from .detours import activated, plain
from .planner import Steps
from .record import Need, cpu_has

FIXED_POINT = GEMMLowpOutputStageType.QUANTIZE_DOWN_FIXEDPOINT
QUANTIZE_DOWN = GEMMLowpOutputStageType.QUANTIZE_DOWN
NO_DOTPROD = Need("a 64-bit CPU without dotprod", lambda: not (IS_ARMHF or cpu_has("dotprod")))
LARGEST_SUM = 2**31 - 2**17  # this leaves room for an output's offset
LONGEST_FLOAT_SUM = 4096  # so many equal terms, added one by one in F32, stay within 1e-4
SAFE_MMLA_SUM = 1536  # too short for ends_in_one_pair, even with each term padded to a pair
LEAST_OLD_GAIN = 1.0001e-5  # 20.08 takes less for 0
_FRACTION_BITS = 8


def test_finite(steps: Steps, *operands: Operand | None) -> int:
    """One test for `when`: that these arguments hold no inf and no NaN."""
    test = None
    for operand in filter(None, operands):
        for values, low, high in _finite_ranges(operand):
            with contextlib.nullcontext() if test is None else steps.when(test, True):
                test = steps.test_range(values, low, high, once=steps.roles.is_baked(operand))
    assert test is not None
    return test


def _finite_ranges(operand: Operand) -> list[tuple[Operand, float, float]]:
    if operand.data_type is not DataType.BFLOAT16:
        return [(operand, -LARGEST_F32, LARGEST_F32)]
    signed, unsigned = (operand.view(data_type=kind) for kind in (DataType.S16, DataType.U16))
    return [(signed, -0x8000, 0x7F7F), (unsigned, 0, 0xFF7F)]


def test_within(steps: Steps, operand: Operand, limit: float) -> int:
    """With 127, it tests weights for -128. Baked ones are read once."""
    return steps.test_range(operand, -limit, limit, once=steps.roles.is_baked(operand))


def whole_tiles(columns: int, data_type: DataType) -> int:
    """The least width that the assembly kernels store with no scalar clamp, which loses NaN."""
    tile = 24 if data_type is DataType.F16 else 8 if IS_ARMHF else 12
    return columns + -columns % tile


def ends_in_one_pair(terms: int) -> bool:
    """Whether SVE's F32 matrix kernel, with vectors of up to 512 bits, gets a last block of two terms."""
    total = rounded_up(terms, 2)
    counts = (math.ceil(total / longest) for longest in (84, 170, 340))  # what fits half of a 32 KiB cache
    return total > 4 and any(total % rounded_up(math.ceil(total / count), 2) == 2 for count in counts)


def derived(steps: Steps, like: Operand, **fields: Any) -> Operand:
    """A temporary for values that are made from `like`, and so change as often."""
    return steps.temporary(like, **fields).view(constant=not steps.changes(like), dynamic=like.dynamic)


def zero_extended(steps: Steps, operand: Operand, axis: int, size: int) -> Operand:
    shape = [operand.dim(index) for index in range(max(operand.rank, axis + 1))]
    padding = [*[(0, 0)] * axis, (0, size - shape[axis])]
    shape[axis] = size
    if blocking := operand.spec.blocking:  # whose outputs these are
        blocks = operand.view(shape=(blocking.stride, blocking.total // blocking.stride), blocking=None)
        wide = zero_extended(steps, blocks, 1, max(math.ceil(size / blocking.interleave), blocks.dim(1)))
        return wide.view(shape=shape, blocking=blocking._replace(total=wide.count))
    result = derived(steps, operand, shape=shape)
    steps.layer("PadLayer", operand, result, padding)
    return result


def has_own_shape(operand: Operand) -> bool:
    """Whether Operand.part can cut it, as it cannot a view with another shape."""
    sizes = tuple(one.stop - one.start for one in reversed(operand.region or ()))
    return operand.shape == (sizes or operand.storage.spec.shape)


def cuttable(steps: Steps, operand: Operand) -> Operand:
    if has_own_shape(operand):
        return operand
    steps.layer("Copy", operand, twin := derived(steps, operand))
    return twin


def cut(steps: Steps, operand: Operand, axis: int, longest: int) -> list[Operand]:
    """Pieces of about one length."""
    size = operand.dim(axis)
    if size <= longest:
        return [operand]
    # A fixed format can be cut only between its blocks of up to 8 inputs.
    step = min(rounded_up(math.ceil(size / math.ceil(size / longest)), math.gcd(longest, 8)), longest)
    before, after = operand.shape[:axis], operand.shape[axis + 1 :]
    shapes = {start: (*before, min(step, size - start), *after) for start in range(0, size, step)}
    if operand.spec.blocking:
        return [_within_blocks(operand, axis, shape, start) for start, shape in shapes.items()]
    whole = cuttable(steps, operand)
    return [whole.part(shape, (*[0] * axis, start, *[0] * len(after))) for start, shape in shapes.items()]


def _within_blocks(weights: Operand, axis: int, shape: Sequence[int], start: int) -> Operand:
    """ACL starts further into each block. Of the axes that are summed over, `axis` must be the outermost."""
    blocking = weights.spec.blocking
    assert blocking is not None
    if weights.rank == 4 and axis:
        start *= rounded_up(weights.dim(0), blocking.block) * math.prod(weights.shape[1:axis])
    return weights.view(
        shape=shape, blocking=blocking._replace(start=blocking.start + start * blocking.interleave)
    )


def add_up(steps: Steps, count: int, write: Callable[[int, Operand], None], like: Operand) -> Operand:
    """The sum, taken pairwise, of what `write(index, target)` gives for each index."""
    spares = [steps.temporary(like) for _ in range((count - 1).bit_length() + 1)]

    def gather(indices: range, level: int) -> None:
        if len(indices) == 1:
            return write(indices[0], spares[level])
        half = (len(indices) + 1) // 2
        gather(indices[:half], level)
        gather(indices[half:], level + 1)
        total, other = spares[level : level + 2]
        steps.layer("ArithmeticAddition", total, other, total, ConvertPolicy.SATURATE)

    gather(range(count), 0)
    return spares[0]


def is_signed(operand: Operand) -> bool:
    return STORAGE[operand.data_type].kind == "i"


def with_other_sign(steps: Steps, operand: Operand, adds_offset: bool = False) -> Operand:
    """A temporary for the same real values, stored 128 steps away: QASYMM8 for signed bytes, and back."""
    shift, (scale, offset) = 128 if is_signed(operand) else -128, _uniform(operand)
    return derived(
        steps,
        operand,
        data_type=DataType.QASYMM8 if is_signed(operand) else DataType.QASYMM8_SIGNED,
        quantization=QuantizationInfo(scale, offset - shift if adds_offset else offset + shift),
    )


def flip_sign(steps: Steps, source: Operand, target: Operand) -> Operand:
    """Between a tensor and its with_other_sign, either way. Returns `target`."""
    bytes_in, bytes_out = (
        one.view(data_type=DataType.U8, quantization=QuantizationInfo(), shape=(one.count,), dynamic=False)
        for one in (source, target)
    )
    top_bit = steps.constant(np.array([128]), bytes_in)
    steps.layer("ArithmeticAddition", bytes_in, top_bit, bytes_out, ConvertPolicy.WRAP)
    return target


def _uniform(operand: Operand) -> tuple[float, int]:
    uniform = operand.quantization.uniform()
    return uniform.scale, uniform.offset


def largest_term(left: Operand, right: Operand, adds_offsets: bool = False) -> int:
    """The largest size of one product of two quantized values, less their zero points."""

    def largest(operand: Operand) -> int:
        limits, zero = np.iinfo(STORAGE[operand.data_type]), _uniform(operand)[1] * (-1) ** adds_offsets
        return int(max(limits.max - zero, zero - limits.min))

    return largest(left) * largest(right)


def stored_bounds(output: Operand, clamp: ActivationLayerInfo | None) -> tuple[int, int]:
    """What a quantized output's type, and a RELU of any kind, leave of its range."""
    limits, (scale, offset) = np.iinfo(STORAGE[output.data_type]), _uniform(output)
    real = [-math.inf, math.inf]
    if clamp is not None and clamp.enabled():
        name = clamp.activation().name
        real = [clamp.b() if name == "LU_BOUNDED_RELU" else 0, math.inf if name == "RELU" else clamp.a()]
    low, high = np.rint(np.clip(np.divide(real, scale) + offset, limits.min, limits.max))
    return int(low), int(high)


class Scaling(NamedTuple):
    """How sums become a quantized output."""

    gains: Array  # in NumPy's order, to broadcast against the sums
    boost: int  # what ACL multiplies a sum by in 32 bits
    stage: GEMMLowpOutputStageInfo  # for its type, offset and bounds

    @classmethod
    def of_gains(cls, gains: Any, output: Operand, clamp: ActivationLayerInfo | None = None) -> Scaling:
        """A gain is the input's scale times the weights', over the output's."""
        low, high = stored_bounds(output, clamp)
        boost = 2 ** max(0, math.frexp(float(np.max(gains)) * 1.000001)[1])
        stage = stage_info(offset=_uniform(output)[1], min_bound=low, max_bound=high)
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


def _added(steps: Steps, terms: Iterable[Operand], policy: ConvertPolicy) -> Operand:
    total, *others = terms
    for term in others:
        source, total = total, steps.temporary(total)
        steps.layer("ArithmeticAddition", source, term.view(layout=total.layout), total, policy)
    return total


def _as_float(steps: Steps, integers: Operand) -> Operand:
    steps.layer("Cast", integers, real := plain(steps, integers), ConvertPolicy.SATURATE)
    return real


def wrapped_total(steps: Steps, terms: Sequence[Operand]) -> Operand:
    """The sum of S32 tensors, which is exact if it fits. The first has the full shape."""
    return _added(steps, terms, ConvertPolicy.WRAP)


def rough_total(steps: Steps, terms: Sequence[Operand]) -> Operand:
    """The same in F32, where it cannot overflow."""
    return _added(steps, [_as_float(steps, term) for term in terms], ConvertPolicy.SATURATE)


def rescale(steps: Steps, terms: Sequence[Operand], reach: int, scaling: Scaling, output: Operand) -> None:
    """Adds S32 tensors up and scales them, within one step, whatever their values and the gains.

    `reach` bounds the sum of the terms' sizes, leaving out a bias.
    """
    if scaling.early_offset:
        terms = [*terms, steps.constant(np.array([scaling.early_offset]), data_type=DataType.S32)]
    total = rough_total(steps, terms)
    if len(terms) > 1 and len(terms) * reach * scaling.gains.max() > 2**21:
        # Terms may cancel, and leave F32's rounding. The integer sum is exact wherever the two agree.
        error, nearer = len(terms) * (reach + 2**31) / 2**23, plain(steps, total)
        least, most = (activated(steps, total, "LINEAR", 1, side * error) for side in (-1, 1))
        steps.layer("ElementwiseMax", _as_float(steps, wrapped_total(steps, terms)), least, nearer)
        steps.layer("ElementwiseMin", nearer, most, total)
    # From 2^17, one step of a sum saturates any output.
    gains = steps.constant(np.minimum(scaling.gains, 2.0**17) * 2**_FRACTION_BITS, total)
    scaled, fine = plain(steps, total), plain(steps, total, DataType.S32)
    steps.layer(
        "PixelWiseMultiplication", total, gains, scaled, 1, ConvertPolicy.SATURATE, RoundingPolicy.TO_ZERO
    )
    steps.layer("Cast", scaled, fine, ConvertPolicy.SATURATE)
    stage = copy.copy(scaling.stage)
    stage.is_quantized_per_channel, stage.output_data_type = False, output.data_type
    multiplier, shift = 2**30, _FRACTION_BITS - 1
    if stage.type is QUANTIZE_DOWN:
        multiplier, shift, stage.gemmlowp_offset = 1, _FRACTION_BITS, 0
    stage.gemmlowp_multiplier, stage.gemmlowp_multipliers = multiplier, [multiplier]
    stage.gemmlowp_shift, stage.gemmlowp_shifts = shift, [shift]
    steps.layer("GEMMLowpOutputStage", fine, None, output, stage)
