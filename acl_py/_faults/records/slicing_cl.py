"""CL's padding, and the types that its kernels for moving data lack. These come after the shared records."""

from __future__ import annotations

import math

import numpy as np

from ..._engine.operand import Operand
from ..._generated.enums import DataType, PaddingMode
from ..._values.data_types import STORAGE
from ..._values.scalars import PixelValue
from ..planner import Steps
from ..problem import Problem, holding, wanted
from ..record import Detour, Fault, Symptom, Where
from ._moving import EITHER, UNSIGNED, as_bits, as_words
from .slicing import Padding, padded_axes


def _keep_padded_axes(steps: Steps, input: Operand, padding: Padding) -> None:
    rank = padded_axes(padding)[-1] + 1
    steps.native(input=input.view(keep_rank=rank), padding=padding[:rank])


Fault(
    "pad-trailing-ones",
    "CLPadLayer refuses a pair of widths for a trailing dimension of 1",
    Where("PadLayer", seen="24.11", backends="CL"),
    applies=lambda input, padding: len(padding) > input.used_rank and padded_axes(padding),
    remedy=Detour("ACL is shown that dimension", _keep_padded_axes),
    reproducer=lambda: Problem(holding([[1, 2]]), wanted([[0, 0], [1, 2]]), [(0, 0), (1, 0)]),
    symptom=Symptom.REFUSED,
)


def _is_misspelt(input: Operand, constant_value: PixelValue, mode: PaddingMode) -> bool:
    if mode is not PaddingMode.CONSTANT or input.data_type not in (DataType.F32, DataType.F16):
        return False
    stored = _stored(constant_value, input)
    return not math.isfinite(stored) or bool(stored == 0 and np.signbit(stored))


def _stored(value: PixelValue, like: Operand) -> np.floating:
    with np.errstate(over="ignore"):
        stored: np.floating = STORAGE[like.data_type].type(value.get())
    return stored


def _pad_with_bits(steps: Steps, input: Operand, output: Operand, constant_value: PixelValue) -> None:
    bits = _stored(constant_value, input).view(f"u{input.spec.element_size}")
    steps.native(input=as_bits(input), output=as_bits(output), constant_value=PixelValue(int(bits)))


Fault(
    "pad-constant-as-text",
    "CLPadLayer writes its constant into the kernel's source, where inf and NaN do not compile and -0 is 0",
    Where("PadLayer", seen="24.11", backends="CL"),
    applies=_is_misspelt,
    remedy=Detour("the same bits are padded as unsigned integers", _pad_with_bits),
    reproducer=lambda: Problem(holding([1], "F16"), wanted([-np.inf, 1], "F16"), [(1, 0)], -np.inf),
    symptom=EITHER,
)


def _is_exotic(operand: Operand) -> bool:
    return operand.spec.channels > 1 or operand.data_type in (DataType.F64, DataType.BFLOAT16)


def _bits(steps: Steps, operand: Operand) -> Operand:
    if operand.spec.element_size not in UNSIGNED:
        steps.refuse("give the channels a dimension of their own")
    return as_bits(operand)


def _move_bits(steps: Steps, input: Operand, output: Operand) -> None:
    if steps.family in ("Copy", "ReshapeLayer", "FlattenLayer"):
        steps.layer("Copy", as_words(input), as_words(output))
    else:
        steps.native(input=_bits(steps, input), output=_bits(steps, output))


_AS_BITS = "the same bytes are moved as unsigned integers"

Fault(
    "copy-rare-types",
    "CLCopy, CLSlice, CLGather and their like move one channel of several, and some lack F64 and BF16",
    Where(
        *("Copy", "ReshapeLayer", "FlattenLayer", "Permute", "Slice", "StridedSlice", "Tile", "Gather"),
        seen="24.11",
        backends="CL",
    ),
    applies=lambda input: _is_exotic(input),
    remedy=Detour(_AS_BITS, _move_bits, refuses=True),
    reproducer=lambda: Problem(holding([1j, 2j, 3j]), wanted([1j, 2j, 3j])),
    symptom=EITHER,
)

Fault(
    "concatenate-rare-types",
    "CLConcatenateLayer and CLStackLayer move one channel of several, and lack F64 and BF16",
    Where("ConcatenateLayer", "StackLayer", seen="24.11", backends="CL"),
    applies=lambda output: _is_exotic(output),
    remedy=Detour(
        _AS_BITS,
        lambda steps, inputs, output: steps.native(
            inputs=tuple(_bits(steps, one) for one in inputs), output=_bits(steps, output)
        ),
        refuses=True,
    ),
    reproducer=lambda: Problem([holding([1j]), holding([2j])], wanted([1j, 2j]), 0),
    symptom=EITHER,
)

Fault(
    "split-channels",
    "CLSplit and CLUnstack move one channel of several",
    Where("Split", "Unstack", seen="24.11", backends="CL"),
    applies=lambda input: input.spec.channels > 1,
    remedy=Detour(
        _AS_BITS,
        lambda steps, input, outputs: steps.native(
            input=_bits(steps, input), outputs=tuple(_bits(steps, one) for one in outputs)
        ),
        refuses=True,
    ),
    reproducer=lambda: Problem(holding([1j, 2j]), [wanted([1j]), wanted([2j])], 0),
)
