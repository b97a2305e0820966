"""Layers that join tensors, or cut one into several."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ._moving import KERNEL_RANK, concatenates_along, copy, folded, miscounts
from ._vocabulary import *

_SATURATING_RATIO = 2.0**20  # of scales: one step of the input is beyond the output, and 255 fit an int32


def _rows(tensor: Term, rank: int) -> Term:
    """A matrix, each of whose rows is the first `rank` dimensions."""
    width = math.prod(tensor.shape[:rank])
    return tensor.view(shape=(width, tensor.count // width), keep_rank=2)


def _requantized(inputs: Sequence[Term], output: Term) -> list[Term]:
    return [one for one in inputs if one.is_quantized and one.quantization != output.quantization]


Limit(
    "concatenate-one-input",
    "ConcatenateLayer refuses a single input",
    on_cpu_and_cl("ConcatenateLayer"),
    applies=lambda inputs: len(inputs) == 1,
    remedy=Detour("Copy runs instead", lambda steps, inputs, output: copy(steps, inputs[0], output)),
    reproducer=lambda: Problem([given([1, 2])], expect([1, 2]), 0),
    symptom=REFUSED,
)


def _has_extreme_scales(inputs: Sequence[Term], output: Term) -> bool:
    most = min(output.scale * _SATURATING_RATIO, 1e35)
    return any(tensor.scale > most or output.scale < 1e-35 for tensor in _requantized(inputs, output))


def _join_at_tame_scales(steps: Steps, output: Term) -> None:
    def relative(tensor: Term) -> Term:
        ratio = min(max(tensor.scale / output.scale, 1 / _SATURATING_RATIO), _SATURATING_RATIO)
        return tensor.typed(tensor.data_type, ratio, tensor.offset)

    steps.native_on(relative)


Limit(
    "concatenate-scale-overflow",
    "NEConcatenateLayer wraps around when an input's scale is millions of times the output's",
    on_cpu("ConcatenateLayer"),
    applies=_has_extreme_scales,
    remedy=Detour(
        "ACL gets scales that are nearer each other, and saturate the same values", _join_at_tame_scales
    ),
    reproducer=lambda: Problem(
        [given([0, 128, 255], UINT8, 2.0**20, 128), given([7], UINT8, 2.0**-20, 3)],
        expect([-1, 0, 1, 2.0**-18], UINT8, 2.0**-20, 3),
        0,
    ),
)


_AS_ROWS = Detour(
    "the dimensions are merged, and joined along axis 0",
    lambda steps, axis: steps.native_on(lambda tensor: _rows(tensor, axis + 1), axis=0),
)

Limit(
    "concatenate-axes",
    "ConcatenateLayer takes no axis above 3, few types along axes 2 and 3, and on CL at most four dimensions",
    on_cpu_and_cl("ConcatenateLayer"),
    applies=lambda steps, output, axis: (
        not concatenates_along(axis, output) or (steps.backend == "CL" and output.used_rank > KERNEL_RANK)
    ),
    remedy=_AS_ROWS,
    reproducer=lambda: Problem(
        [given([[[1]]], "S32"), given([[[2]]], "S32")], expect(numbered(2, 1, 1), "S32"), 2
    ),
    symptom=REFUSED,
)


def _requantize_batches() -> Problem:
    inputs = [given(numbered(1, 1, 1, 32), UINT8, scale) for scale in (0.5, 1)]
    return Problem(inputs, expect(np.concatenate([data.real for data in inputs]), UINT8, 0.5), 3)


Defect(
    "concatenate-batch-requantization",
    "Along axis 3, NEConcatenateLayer requantizes only the first 16 elements and the tail of each row",
    on_cpu("ConcatenateLayer"),
    applies=lambda inputs, output, axis: axis == 3 and output.dim(0) >= 32 and _requantized(inputs, output),
    remedy=_AS_ROWS,
    reproducer=_requantize_batches,
    source="CpuConcatenateBatchKernel.cpp: batch_concat",
)

Defect(
    "concatenate-signed-requantization",
    "Along axis 1, CLConcatenateLayer requantizes signed values as unsigned",
    on_cl("ConcatenateLayer"),
    applies=lambda inputs, output, axis: (
        axis == 1 and output.data_type is DataType.QASYMM8_SIGNED and _requantized(inputs, output)
    ),
    remedy=_AS_ROWS,
    reproducer=lambda: Problem(
        [given([[-10]], INT8, scale) for scale in (0.5, 1)], expect([[-5], [-10]], INT8, 0.5), 1
    ),
    source="ClHeightConcatenateKernel.cpp: configure",
    usual=True,
)


def _stack_rows(steps: Steps, inputs: Sequence[Term], axis: int, output: Term) -> None:
    axis %= inputs[0].rank + 1
    steps.native_on(lambda tensor: _rows(tensor, axis), axis=1, output=folded(output, axis))


Limit(
    "stack-rank",
    "StackLayer takes at most four dimensions, and counts an axis without trailing 1s",
    on_cpu_and_cl("StackLayer"),
    applies=lambda inputs, axis: miscounts(axis, inputs[0]) or not axis <= inputs[0].used_rank <= KERNEL_RANK,
    remedy=Detour(AROUND_AXIS, _stack_rows),
    reproducer=lambda: Problem([given([[1, 2]]), given([[3, 4]])], -1, expect(numbered(2, 1, 2))),
    symptom=EITHER,
)


def _unstack_rows(steps: Steps, input: Term, axis: int) -> None:
    axis %= input.rank
    steps.native_on(lambda tensor: _rows(tensor, axis), axis=1, input=folded(input, axis))


Limit(
    "unstack-rank",
    "Unstack takes two to four dimensions, and counts an axis without trailing 1s",
    on_cpu_and_cl("Unstack"),
    applies=lambda input, axis: miscounts(axis, input) or not max(axis, 1) < input.used_rank <= KERNEL_RANK,
    remedy=Detour(AROUND_AXIS, _unstack_rows),
    reproducer=lambda: Problem(given(numbered(1, 1, 4)), [expect(numbered(1, 4))], -1),
    symptom=EITHER,
)

Limit(
    "split-rank",
    "Split refuses more than four dimensions, and an output whose trailing 1s begin below the axis",
    on_cpu_and_cl("Split"),
    applies=lambda input, outputs, axis: (
        input.used_rank > KERNEL_RANK or any(one.used_rank < axis for one in outputs)
    ),
    remedy=Detour(
        AROUND_AXIS, lambda steps, axis: steps.native_on(lambda tensor: folded(tensor, axis), axis=1)
    ),
    reproducer=lambda: Problem(given(numbered(2, 1, 2)), [expect([[[1, 2]]]), expect([[[3, 4]]])], 2),
    symptom=REFUSED,
)
