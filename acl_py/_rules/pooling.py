"""Pooling and unpooling."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, NamedTuple

from .._engine.operand import Operand
from .._generated.enums import ActivationFunction, DataLayout, DataType, DimensionRoundingType, PoolingType
from .._generated.options import ActivationLayerInfo, PoolingLayerInfo
from . import rule
from ._common import QUANTIZED_8, check_image, floats
from ._detours import in_f32, is_long_f16_sum, requantizes
from .call import Call

if TYPE_CHECKING:
    from .._generated.options import Pooling3dLayerInfo

_LARGEST = 2**24  # ACL counts windows in a float


class Sweep(NamedTuple):
    """How the window moves along one dimension."""

    size: int
    stride: int
    before: int
    after: int
    rounding: DimensionRoundingType

    def count(self, length: int) -> int:
        room = length + self.before + self.after - self.size
        return 1 + (-(-room // self.stride) if self.rounding.name == "CEIL" else room // self.stride)

    def reach(self, count: int) -> int:
        """Where the last of `count` windows ends, in the input."""
        return (count - 1) * self.stride + self.size - self.before

    def overhang(self, length: int) -> int:
        """How far CEIL takes the last window beyond the padding."""
        return max(self.reach(self.count(length)) - length - self.after, 0)


def _check_sweeps(call: Call, sweeps: dict[str, Sweep]) -> None:
    for letter, sweep in sweeps.items():
        call.require(
            min(sweep.size, sweep.stride) >= 1 and max(sweep[:4]) < _LARGEST,
            "info",
            f"has a pool size of {sweep.size}, a stride of {sweep.stride} and padding of {sweep.before} and "
            f"{sweep.after} along {letter}; the first two must be at least 1, and all under {_LARGEST}",
        )


def _pooled_shape(call: Call, input: Operand, sweeps: dict[str, Sweep]) -> tuple[int, ...]:
    _check_sweeps(call, sweeps)
    counts = {letter: sweep.count(input.dim(letter)) for letter, sweep in sweeps.items()}
    for letter, sweep in sweeps.items():
        call.require(counts[letter] >= 1, input, f"is smaller along {letter} than the pool, {sweep.size}")
        call.require(
            sweep.before < sweep.size and sweep.reach(counts[letter]) - sweep.size < input.dim(letter),
            "info",
            f"puts a window wholly outside {input} along {letter}; use less padding, or FLOOR rounding",
        )
    return input.resized(**counts)


def plane_sweeps(call: Call, input: Operand, info: PoolingLayerInfo) -> dict[str, Sweep]:
    check_image(call, input)
    call.require(
        info.data_layout in (input.layout, DataLayout.UNKNOWN),
        "info",
        f"is for {info.data_layout.name}, but {input} is {input.layout.name}",
    )
    steps, size = info.pad_stride_info, info.pool_size
    width, height = (input.dim("W"), input.dim("H")) if info.is_global_pooling else (size.width, size.height)
    return {
        "W": Sweep(width, steps.stride()[0], steps.pad_left(), steps.pad_right(), steps.round()),
        "H": Sweep(height, steps.stride()[1], steps.pad_top(), steps.pad_bottom(), steps.round()),
    }


@rule("PoolingLayer")
def pooling(
    call: Call, input: Operand, output: Operand, info: PoolingLayerInfo, indices: Operand | None = None
) -> None:
    call.types(input, *floats(call), *QUANTIZED_8)
    sweeps = plane_sweeps(call, input, info)
    shape = _pooled_shape(call, input, sweeps)
    call.output(output, shape, like=input, layout=input.layout)
    call.output(indices, shape, like=input, types=[DataType.U32], layout=input.layout)
    padded = any(sweep.before or sweep.after for sweep in sweeps.values())
    overhangs = any(sweep.overhang(input.dim(letter)) for letter, sweep in sweeps.items())
    by_window = indices is not None and getattr(info, "use_kernel_indices", False)
    if indices is not None and not by_window:
        call.require(
            not (padded or overhangs),
            indices,
            "is right only if every window is inside the input; pad it first",
        )
    if call.backend != "NE":
        return

    across, down = sweeps.values()
    is_nchw, is_old = input.layout is DataLayout.NCHW, call.version < (21, 0)
    miscounts = padded and not info.exclude_padding and not (is_old and is_nchw and not overhangs)
    inexact = is_inexact(input, output, info.pool_type, across.size * down.size, miscounts)
    # A negative mean rounds upwards, by more than a step.
    inexact |= is_old and input.data_type is DataType.QASYMM8_SIGNED and info.pool_type is PoolingType.AVG
    if is_nchw and input.is_quantized:
        inexact |= across.size == down.size in (2, 3) and across.stride > 2  # most columns are skipped
    if input.data_type is DataType.F16 and not is_nchw and info.pool_type is PoolingType.MAX:
        inexact |= by_window  # only F32 has that kernel
        inexact |= padded and across[:2] == down[:2] == (2, 1)  # this kernel pads with 0
    with in_f32(call, input, output, inexact) as (source, result):
        if is_old and is_nchw and overhangs:  # the last window would run into the next row
            pool_as_nhwc(call, source, result, info)
        else:  # 20.08 would not find the padding above and below an image of one row
            call.native(input=source.view(keep_rank=2), output=result)


def pool_as_nhwc(call: Call, input: Operand, output: Operand, info: PoolingLayerInfo) -> None:
    source, result = (
        call.temporary(one, shape=tuple(map(one.dim, "CWHN")), layout=DataLayout.NHWC)
        for one in (input, output)
    )
    info = copy.copy(info)
    info.data_layout = DataLayout.NHWC
    call.layer("Permute", input, source, (2, 0, 1))
    call.native(input=source, output=result, info=info)
    call.layer("Permute", result, output, (1, 2, 0))


def is_inexact(input: Operand, output: Operand, kind: PoolingType, terms: int, counts_padding: bool) -> bool:
    if requantizes(input, output):
        return True  # ACL can be two steps off
    if kind is PoolingType.L2:
        return True  # there is no quantized kernel, and that for F16 gives NaN for zeros
    if kind is PoolingType.MAX:
        return False
    # Padding is taken as a stored 0, not a real one.
    return counts_padding if input.is_quantized else is_long_f16_sum(input, terms)


@rule("Pooling3dLayer")
def pooling_3d(call: Call, input: Operand, output: Operand, info: Pooling3dLayerInfo) -> None:
    call.types(input, *floats(call), *QUANTIZED_8)
    call.require(input.layout.name == "NDHWC", input, "must be NDHWC")
    call.max_rank(5, input)
    size, stride, pad, rounding = info.pool_size, info.stride, info.padding, info.round_type
    width, height, depth = map(input.dim, "WHD") if info.is_global_pooling else (size.x(), size.y(), size.z())
    sweeps = {
        "W": Sweep(width, stride.width, pad.left, pad.right, rounding),
        "H": Sweep(height, stride.height, pad.top, pad.bottom, rounding),
        "D": Sweep(depth, stride.depth, pad.front, pad.back, rounding),
    }
    call.output(output, _pooled_shape(call, input, sweeps), like=input, layout=input.layout)
    inexact = is_inexact(input, output, info.pool_type, width * height * depth, not info.exclude_padding)
    with in_f32(call, input, output, inexact) as (source, result):
        if call.backend == "NE" and info.pool_type is PoolingType.L2:  # ACL's gives NaN for a window of zeros
            squares, info = call.temporary(source), copy.copy(info)
            info.pool_type = PoolingType.AVG
            call.layer("ActivationLayer", source, squares, ActivationLayerInfo(ActivationFunction.SQUARE))
            call.native(input=squares, output=result, info=info)
            call.layer("ActivationLayer", result, None, ActivationLayerInfo(ActivationFunction.SQRT))
        else:
            call.native(input=source, output=result)


@rule("MaxUnpoolingLayer")
def max_unpooling(
    call: Call, input: Operand, indices: Operand, output: Operand, info: PoolingLayerInfo
) -> None:
    call.types(input, *floats(call), *QUANTIZED_8)
    call.types(indices, DataType.U32)
    call.shape(indices, input.shape)
    sweeps = plane_sweeps(call, input, info)
    _check_sweeps(call, sweeps)
    sizes = {}
    for letter, sweep in sweeps.items():
        # Several sizes pool to the same one. The output's own says which it was.
        given = output.view(layout=input.layout).dim(letter) if output.spec.size else 0
        fits = given and sweep.count(given) == input.dim(letter)
        sizes[letter] = given if fits else sweep.reach(input.dim(letter)) - sweep.after
    call.output(output, input.resized(**sizes), like=input, layout=input.layout)
    limit = output.count // input.dim("N")
    call.check_values(
        indices,
        lambda values: (
            f"must be under {limit}, the size of one output image, but has {values.max()}"
            if values.max() >= limit
            else None
        ),
    )
    # ACL fills the gaps with a stored 0, and copies the rest as it is.
    inexact = bool(input.quantization.uniform().offset) or requantizes(input, output)
    with in_f32(call, input, output, input.is_quantized and inexact) as (source, result):
        call.native(input=source, output=result)
