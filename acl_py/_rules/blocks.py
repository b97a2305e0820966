"""Layers that trade an image's width and height for channels or batches, or shuffle its channels."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._engine.operand import Operand
from .._generated.enums import DataType
from .._generated.options import Size2D
from .._values.data_types import Array
from . import rule
from ._common import MOVABLE, check_image
from ._moving import with_trailing_ones
from .call import Call

if TYPE_CHECKING:
    from .._generated.options import Padding2D


def _check(call: Call, input: Operand, **factors: int) -> None:
    call.types(input, *MOVABLE)
    check_image(call, input)
    for name, factor in factors.items():
        call.require(factor >= 1, name, f"must be at least 1, not {factor}")


def _divided(call: Call, input: Operand, what: str, size: int, factor: int) -> int:
    call.require(not size % factor, input, f"needs {what} divisible by {factor}, not {size}")
    return size // factor


def _declare(call: Call, output: Operand, shape: tuple[int, ...] | None, input: Operand) -> None:
    call.output(output, shape, like=input, layout=input.layout, quantization=input.quantization)
    call.max_rank(4, output)


@rule("ReorgLayer", "SpaceToDepthLayer")
def space_to_depth(call: Call, input: Operand, output: Operand, block: int) -> None:
    _check(call, input, block=block)
    height = _divided(call, input, "a height", input.dim("H"), block)
    width = _divided(call, input, "a width", input.dim("W"), block)
    _declare(call, output, input.resized(C=input.dim("C") * block**2, H=height, W=width), input)


@rule("DepthToSpaceLayer")
def depth_to_space(call: Call, input: Operand, output: Operand, block: int) -> None:
    _check(call, input, block=block)
    channels = _divided(call, input, "a number of channels", input.dim("C"), block**2)
    shape = input.resized(C=channels, H=input.dim("H") * block, W=input.dim("W") * block)
    _declare(call, output, shape, input)


@rule("ChannelShuffleLayer")
def channel_shuffle(call: Call, input: Operand, output: Operand, groups: int) -> None:
    _check(call, input, groups=groups)
    _divided(call, input, "a number of channels", input.dim("C"), groups)
    _declare(call, output, input.shape, input)


@rule("BatchToSpaceLayer")
def batch_to_space(
    call: Call, input: Operand, across: int, down: int, output: Operand, *, crop_info: Padding2D | None = None
) -> None:
    _check(call, input, across=across, down=down)
    batches = _divided(call, input, "a number of batches", input.dim("N"), across * down)
    height, width = input.dim("H") * down, input.dim("W") * across
    if crop_info is not None:
        height -= crop_info.top + crop_info.bottom
        width -= crop_info.left + crop_info.right
        call.require(min(height, width) > 0, "crop_info", "leaves nothing of the image")
    _declare(call, output, input.resized(N=batches, H=height, W=width), input)


def _check_block_tensor(call: Call, input: Operand, block: Operand, output: Operand) -> None:
    _check(call, input)
    call.types(block, DataType.S32)
    call.shape(block, (2,))
    _declare(call, output, None, input)
    call.require(output.dim("C") == input.dim("C"), output, f"must have the channels of {input}")


@rule("BatchToSpaceLayer", having="block_shape")
def batch_to_space_by_tensor(call: Call, input: Operand, block: Operand, output: Operand) -> None:
    _check_block_tensor(call, input, block, output)
    across, down = (output.dim(letter) // input.dim(letter) for letter in "WH")
    fits = output.count == input.count and output.dim("N") * across * down == input.dim("N")
    call.require(fits, output, f"must have the elements of {input}, in a multiple of its width and height")
    mend = f"it must hold [{across}, {down}], which is what gives the shape of {output}"
    for place, size in enumerate((across, down)):
        call.check_range(block.part(with_trailing_ones([1], block.rank), [place]), size, size, mend)


@rule("SpaceToBatchLayer")
def space_to_batch(
    call: Call,
    input: Operand,
    across: int,
    down: int,
    before: Size2D,
    after: Size2D,
    output: Operand,
    *,
    paddings: None = None,
) -> None:
    _check(call, input, across=across, down=down)
    height = _divided(call, input, "a padded height", before.height + input.dim("H") + after.height, down)
    width = _divided(call, input, "a padded width", before.width + input.dim("W") + after.width, across)
    _declare(call, output, input.resized(N=input.dim("N") * across * down, H=height, W=width), input)


@rule("SpaceToBatchLayer", having="paddings")
def space_to_batch_by_tensors(
    call: Call,
    input: Operand,
    block: Operand,
    paddings: Operand,
    output: Operand,
    *,
    before: None = None,
    after: None = None,
) -> None:
    _check_block_tensor(call, input, block, output)
    call.types(paddings, DataType.S32)
    call.shape(paddings, (2, 2))
    phases, rest = divmod(output.dim("N"), input.dim("N"))
    call.require(not rest, output, f"must have a multiple of the batches of {input}")
    needed = [0, 0]  # the padding across and down, which the first check finds for the second

    def block_problem(values: Array) -> str | None:
        across, down = values.ravel().tolist()
        needed[:] = output.dim("W") * across - input.dim("W"), output.dim("H") * down - input.dim("H")
        if across * down != phases or min(needed) < 0:
            return f"holds [{across}, {down}], which does not give the shape of {output}"
        return None

    def paddings_problem(values: Array) -> str | None:
        if values.min() < 0 or values.reshape(2, 2).sum(1).tolist() != needed:
            return (
                f"must hold [[left, right], [top, bottom]], none negative, with rows that add up to {needed}"
            )
        return None

    call.check_values(block, block_problem)
    call.check_values(paddings, paddings_problem)
