"""The steps that are the shim's own, and not ACL's. Only pipelines use them."""

from __future__ import annotations

from .._engine.operand import Operand
from .._generated.enums import DataType
from .._values import kinds
from .._values.signature import NativeClass, Overload, Parameter, Signature
from . import rule
from .call import Call


def _own(name: str, *tensors: str) -> NativeClass:
    parameters = [Parameter(one, kinds.TensorOf("ITensor")) for one in tensors]
    configure = Signature(f"{name}::configure", kinds.VOID, True, *parameters)
    return NativeClass(name, "NE", "Layer", False, (Overload(configure, configure, None, ()),), {})


# No release that Debian has can write to a place that a tensor names.
INDEX_COPY = _own("IndexCopy", "target", "indices", "source")
STATE_INDEX_COPY = _own("StateIndexCopy", "target", "indices", "source", "clock", "note", "old_rows")
# Nor sort, or find the elements that are not 0. Their NMS takes hundreds of instructions for a pair of boxes.
SORT_UP, SORT_DOWN = _own("SortUp", "input", "output"), _own("SortDown", "input", "output")
NON_ZERO, SURVIVORS = _own("NonZero", "input", "output"), _own("Survivors", "input", "output")
TICK = _own("Tick", "clock")
TILES = _own("Tiles", "input", "output")  # runs layers that several shapes share
OVERFLOW_COUNT = _own("OverflowCount", "count")
OVERFLOW_CHECK = _own("OverflowCheck", "count")
BOOKKEEPING = (TICK, OVERFLOW_COUNT, OVERFLOW_CHECK)  # these touch none of the user's values


@rule("SortUp", "SortDown", "NonZero", "Survivors")
def selecting(call: Call, input: Operand, output: Operand) -> None:
    call.types(input, DataType.F32, DataType.S32, DataType.U8)
    call.max_rank(2, input)
    call.output(output, output.shape, like=output, types=[DataType.S32, DataType.U8])


@rule("Tick")
def tick(call: Call, clock: Operand) -> None:
    call.types(clock, DataType.U32)
    call.roles.updates(clock)


@rule("OverflowCheck")
def overflow_check(call: Call, count: Operand) -> None:
    call.types(count, DataType.U32)


@rule("OverflowCount")
def overflow_count(call: Call, count: Operand) -> None:
    call.output(count, (1,), like=count, types=[DataType.U32])


@rule("IndexCopy", channels=True)
def index_copy(call: Call, target: Operand, indices: Operand, source: Operand) -> None:
    """target[:, indices[i], :] = source[:, i, :]"""
    call.types(indices, DataType.S32)
    call.same_type(target, source)
    call.max_rank(3, target)
    call.shape(source, (target.dim(0), indices.count, target.dim(2)))
    call.roles.updates(target)
    call.check_range(indices, 0, target.dim(1) - 1)


@rule("StateIndexCopy", channels=True)
def state_index_copy(
    call: Call,
    target: Operand,
    indices: Operand,
    source: Operand,
    clock: Operand,
    note: Operand,
    old_rows: Operand,
) -> None:
    index_copy(call, target, indices, source)
    call.roles.updates(note, old_rows)
