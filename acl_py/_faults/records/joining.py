"""Layers that join tensors, or cut one into several."""

from __future__ import annotations

import math

import numpy as np

from ..._engine.operand import Operand
from ..._generated.enums import DataType
from ..._values.scalars import QuantizationInfo
from ..planner import Steps
from ..problem import Problem, holding, wanted
from ..record import ALL, Detour, Fault, Symptom, Where
from ._moving import EITHER, KERNEL_RANK, concatenates_along, copy, folded, miscounts, numbered

Operands = tuple[Operand, ...]
_SATURATING_RATIO = 2.0**20  # of scales: one step of the input is beyond the output, and 255 fit an int32


def _rows(operand: Operand, rank: int) -> Operand:
    """A matrix, each of whose rows is the first `rank` dimensions."""
    width = math.prod(operand.shape[:rank])
    return operand.view(shape=(width, operand.count // width), keep_rank=2)


def _requantized(inputs: Operands, output: Operand) -> list[Operand]:
    return [one for one in inputs if one.is_quantized and one.quantization != output.quantization]


Fault(
    "concatenate-one-input",
    "ConcatenateLayer refuses a single input",
    Where("ConcatenateLayer", seen=ALL, backends="NE CL"),
    applies=lambda inputs: len(inputs) == 1,
    remedy=Detour("Copy runs instead", lambda steps, inputs, output: copy(steps, inputs[0], output)),
    reproducer=lambda: Problem([holding([1, 2])], wanted([1, 2]), 0),
    symptom=Symptom.REFUSED,
)


def _scale(operand: Operand) -> float:
    return operand.quantization.uniform().scale


def _has_extreme_scales(inputs: Operands, output: Operand) -> bool:
    return any(
        _scale(one) > min(_scale(output) * _SATURATING_RATIO, 1e35) or _scale(output) < 1e-35
        for one in _requantized(inputs, output)
    )


def _join_at_tame_scales(steps: Steps, inputs: Operands, output: Operand) -> None:
    def relative(operand: Operand) -> Operand:
        ratio = min(max(_scale(operand) / _scale(output), 1 / _SATURATING_RATIO), _SATURATING_RATIO)
        return operand.view(quantization=QuantizationInfo(ratio, operand.quantization.uniform().offset))

    steps.native(inputs=tuple(map(relative, inputs)), output=relative(output))


Fault(
    "concatenate-scale-overflow",
    "NEConcatenateLayer wraps around when an input's scale is millions of times the output's",
    Where("ConcatenateLayer", seen=ALL),
    applies=_has_extreme_scales,
    remedy=Detour(
        "ACL gets scales that are nearer each other, and saturate the same values", _join_at_tame_scales
    ),
    reproducer=lambda: Problem(
        [holding([0, 128, 255], "QASYMM8", 2.0**20, 128), holding([7], "QASYMM8", 2.0**-20, 3)],
        wanted([0, 3, 255, 7], "QASYMM8", 2.0**-20, 3),
        0,
    ),
)


def _join_rows(steps: Steps, inputs: Operands, output: Operand, axis: int) -> None:
    steps.native(inputs=tuple(_rows(one, axis + 1) for one in inputs), output=_rows(output, axis + 1), axis=0)


_AS_ROWS = Detour("the dimensions are merged, and joined along axis 0", _join_rows)

Fault(
    "concatenate-axes",
    "ConcatenateLayer takes no axis above 3, few types along axes 2 and 3, and on CL at most four dimensions",
    Where("ConcatenateLayer", seen=ALL, backends="NE CL"),
    applies=lambda steps, output, axis: (
        not concatenates_along(axis, output) or (steps.backend == "CL" and output.used_rank > KERNEL_RANK)
    ),
    remedy=_AS_ROWS,
    reproducer=lambda: Problem(
        [holding([[[1]]], "S32"), holding([[[2]]], "S32")], wanted(numbered(2, 1, 1), "S32"), 2
    ),
    symptom=Symptom.REFUSED,
)


def _requantize_batches() -> Problem:
    x = numbered(1, 1, 1, 32)
    inputs = [holding(x, "QASYMM8", scale) for scale in (0.5, 1)]
    return Problem(inputs, wanted(np.concatenate([x, 2 * x]), "QASYMM8", 0.5), 3)


Fault(
    "concatenate-batch-requantization",
    "Along axis 3, NEConcatenateLayer requantizes only the first 16 elements and the tail of each row",
    Where("ConcatenateLayer", seen=ALL),
    applies=lambda inputs, output, axis: axis == 3 and output.dim(0) >= 32 and _requantized(inputs, output),
    remedy=_AS_ROWS,
    reproducer=_requantize_batches,
)

Fault(
    "concatenate-signed-requantization",
    "Along axis 1, CLConcatenateLayer requantizes signed values as unsigned",
    Where("ConcatenateLayer", seen="24.11", backends="CL"),
    applies=lambda inputs, output, axis: (
        axis == 1 and output.data_type is DataType.QASYMM8_SIGNED and _requantized(inputs, output)
    ),
    remedy=_AS_ROWS,
    reproducer=lambda: Problem(
        [holding([[-10]], "QASYMM8_SIGNED", scale) for scale in (0.5, 1)],
        wanted([[-10], [-20]], "QASYMM8_SIGNED", 0.5),
        1,
    ),
)

_MERGED = "the dimensions on each side of the axis are merged"


def _stack_rows(steps: Steps, inputs: Operands, axis: int, output: Operand) -> None:
    axis %= inputs[0].rank + 1
    steps.native(inputs=tuple(_rows(one, axis) for one in inputs), axis=1, output=folded(output, axis))


Fault(
    "stack-rank",
    "StackLayer refuses more than four dimensions, and miscounts an axis next to trailing 1s",
    Where("StackLayer", seen=ALL, backends="NE CL"),
    applies=lambda inputs, axis: miscounts(axis, inputs[0]) or not axis <= inputs[0].used_rank <= KERNEL_RANK,
    remedy=Detour(_MERGED, _stack_rows),
    reproducer=lambda: Problem([holding([[1, 2]]), holding([[3, 4]])], -1, wanted(numbered(2, 1, 2))),
    symptom=EITHER,
)


def _unstack_rows(steps: Steps, input: Operand, outputs: Operands, axis: int) -> None:
    axis %= input.rank
    steps.native(input=folded(input, axis), outputs=tuple(_rows(one, axis) for one in outputs), axis=1)


Fault(
    "unstack-rank",
    "Unstack refuses one dimension and more than four, and miscounts an axis next to trailing 1s",
    Where("Unstack", seen=ALL, backends="NE CL"),
    applies=lambda input, axis: miscounts(axis, input) or not max(axis, 1) < input.used_rank <= KERNEL_RANK,
    remedy=Detour(_MERGED, _unstack_rows),
    reproducer=lambda: Problem(holding(numbered(1, 1, 4)), [wanted(numbered(1, 4))], -1),
    symptom=EITHER,
)

Fault(
    "split-one-output",
    "Split refuses a single output",
    Where("Split", seen=ALL, backends="NE CL"),
    applies=lambda outputs: len(outputs) == 1,
    remedy=Detour("Copy runs instead", lambda steps, input, outputs: copy(steps, input, outputs[0])),
    reproducer=lambda: Problem(holding([1, 2]), [wanted([1, 2])], 0),
    symptom=Symptom.REFUSED,
)

Fault(
    "split-rank",
    "Split refuses more than four dimensions, and an output whose trailing 1s begin below the axis",
    Where("Split", seen=ALL, backends="NE CL"),
    applies=lambda input, outputs, axis: (
        input.used_rank > KERNEL_RANK or any(one.used_rank < axis for one in outputs)
    ),
    remedy=Detour(
        _MERGED,
        lambda steps, input, outputs, axis: steps.native(
            input=folded(input, axis), outputs=tuple(folded(one, axis) for one in outputs), axis=1
        ),
    ),
    reproducer=lambda: Problem(holding(numbered(2, 1, 2)), [wanted([[[1, 2]]]), wanted([[[3, 4]]])], 2),
    symptom=Symptom.REFUSED,
)
