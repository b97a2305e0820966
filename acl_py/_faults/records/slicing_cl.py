"""CL's padding, and the types that its kernels for moving data lack."""

from __future__ import annotations

from ._moving import as_words
from ._vocabulary import *
from .slicing import Padding, padded_axes


def _keep_padded_axes(steps: Steps, input: Term, padding: Padding) -> None:
    rank = padded_axes(padding)[-1] + 1
    steps.native(input=input.view(keep_rank=rank), padding=padding[:rank])


Limit(
    "pad-trailing-ones",
    "CLPadLayer refuses a pair of widths for a trailing dimension of 1",
    on_cl("PadLayer"),
    applies=lambda input, padding: len(padding) > input.used_rank and padded_axes(padding),
    remedy=Detour("ACL is shown that dimension", _keep_padded_axes),
    reproducer=lambda: Problem(given([[1, 2]]), expect([[0, 0], [1, 2]]), [(0, 0), (1, 0)]),
    symptom=REFUSED,
)


def _is_exotic(tensor: Term) -> bool:
    return tensor.spec.channels > 1 or tensor.data_type in (DataType.F64, DataType.BFLOAT16)


def _move_bits(steps: Steps) -> None:
    first, *_, last = steps.tensors()
    if steps.family in ("Copy", "ReshapeLayer", "FlattenLayer"):
        as_words(first).store(as_words(last))
    elif first.spec.element_size in UNSIGNED:
        steps.native_on(Term.bits, "input", "inputs", "output", "outputs")
    else:
        steps.refuse("give the channels a dimension of their own")


_MOVING = ("Copy", "ReshapeLayer", "FlattenLayer", "Permute", "Slice", "StridedSlice", "Tile", "Gather")
Limit(
    "copy-rare-types",
    "CL's layers that move data are for tensors of one channel, and some lack F64 and BF16",
    on_cl(*_MOVING, "ConcatenateLayer", "StackLayer", "Split", "Unstack"),
    applies=lambda steps: _is_exotic(steps.tensors()[0]),
    remedy=Detour(AS_BITS.text, _move_bits, refuses=True),
    reproducer=lambda: Problem(given([1j, 2j, 3j]), expect([1j, 2j, 3j])),
    symptom=EITHER,
)
