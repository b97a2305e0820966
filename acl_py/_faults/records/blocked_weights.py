"""Fixed-format weights."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..._generated import enums
from ..._generated.options import FullyConnectedLayerInfo, GEMMInfo, WeightsInfo
from ..._values.blocking import HAS_KERNELS, NO_KERNELS
from ..convolutions import Convolution, padded, steps_of
from ..matrices import ADD_AFTERWARDS, FULLY_CONNECTED, Product
from ._vocabulary import *

_KERNELS = Need("fixed-format kernels", lambda: HAS_KERNELS)
_A, _B = np.array([[1, 2], [3, 4]]), np.arange(16).reshape(2, 8)
_QUESTIONS = {
    "NEGEMM": "a b c d alpha beta info",
    "CpuGemm": "a b c d info",
    FULLY_CONNECTED: "a b c d info weights_info",
    "GEMMConvolutionLayer": "input weights biases output conv_info weights_info dilation act_info "
    "enable_fast_math",
}


def _format(name: str) -> Any:
    return newer(enums, "WeightFormat")[name]


def _blocks(interleave: int) -> Any:
    return _B.reshape(2, -1, interleave).transpose(1, 0, 2)


def _gemm(interleave: int, beta: float) -> Problem:
    format = _format(f"OHWIo{interleave}")
    info, c = GEMMInfo(False, False, True, fixed_format=True, weight_format=format), np.ones((2, 8))
    b = given(_blocks(interleave).reshape(2, 8))
    return Problem(given(_A), b, given(c) if beta else None, expect(_A @ _B + beta * c), 1, beta, info)


def _lacks_kernel(steps: Steps) -> bool:
    if not (steps.argument("b") or steps.argument("weights")).spec.blocking:
        return False
    names = _QUESTIONS.get(steps.name) or _QUESTIONS[steps.family]
    arguments = [getattr(one, "info", one) for one in map(steps.argument, names.split())]
    return not steps.ask("has_opt_impl", *arguments)[0]


_ASK_FIRST = "use the one that has_opt_impl gives for WeightFormat.ANY; one of BF16 also needs fast math"

Limit(
    "fixed-format-no-kernel",
    "With no kernel for the weight_format, a product takes the weights for plain ones",
    Where("GEMM", FULLY_CONNECTED, "GEMMConvolutionLayer", seen="24.11 52.3.0"),
    applies=_lacks_kernel,
    remedy=Detour(
        "refused", lambda steps: steps.refuse(_ASK_FIRST if HAS_KERNELS else NO_KERNELS), refuses=True
    ),
    reproducer=lambda: _gemm(2, 0),
)

Defect(
    "fixed-format-beta",
    "GEMM with a beta other than 0 or 1 takes fixed-format weights for plain ones",
    Where("GEMM", seen="24.11", needs=[_KERNELS]),
    applies=lambda b, c, beta: b.spec.blocking and c and beta not in (0, 1),
    remedy=ADD_AFTERWARDS,
    reproducer=lambda: _gemm(4, 0.5),
    source="NEGEMM.cpp: has_opt_impl",
)


def _may_move_weights(product: Product) -> bool:
    a = product.a
    return bool(product.b.spec.blocking) and (
        not product.b_axis or a.used_rank > 2 or a.dim(0) != product.inner
    )


def _leave_weights_alone(product: Product) -> None:
    a, d = product.flat()
    product.native(a=a, b=product.b.shaped(d.dim(0), product.inner), d=d, transpose_weights=False)


def _fully_connected() -> Problem:
    format = _format("OHWIo4")
    options = FullyConnectedLayerInfo(), WeightsInfo(False, 1, 1, 8, False, format)
    return Problem(given(_A), given(_blocks(4).reshape(8, 2)), None, expect(_A @ _B), *options)


Limit(
    "fixed-format-moved",
    "FullyConnected transposes fixed-format weights, or converts their layout, as if they were plain",
    Where(FULLY_CONNECTED, seen="24.11", needs=[_KERNELS]),
    applies=_may_move_weights,
    remedy=Detour("ACL is given rows, and weights that it has no cause to move", _leave_weights_alone),
    reproducer=_fully_connected,
)


def _miscounts_channels(conv: Convolution) -> bool:
    """ACL guesses the kernel's area from the zeros that Im2Col adds to fill the blocks."""
    blocking, area = conv.weights.spec.blocking, math.prod(conv.kernel)
    if blocking is None or not (zeros := area * (-conv.input.dim("C") % blocking.block)):
        return False
    return not zeros % blocking.block or bool(zeros % (zeros % blocking.block))


def _fill_channels(steps: Steps, input: Term, weights: Term) -> None:
    assert weights.spec.blocking is not None
    input = padded(input, C=(0, -input.dim("C") % weights.spec.blocking.block))
    steps.native(input=input, weights=weights.view(shape=weights.resized(C=input.dim("C"))))


def _even_kernel() -> Problem:
    info, one = WeightsInfo(False, 2, 2, 4, False, _format("OHWIo4i4_bf16")), 0x3F80
    weights = given(np.broadcast_to([one, 0, 0, 0], (4, 2, 2, 4)), "BFLOAT16", layout=NHWC)
    image, sums = given(np.ones((2, 2, 1)), layout=NHWC), expect([[[4] * 4]], layout=NHWC)
    return Problem(image, weights, None, sums, steps_of(), info, enable_fast_math=True)


Limit(
    "fixed-format-channels",
    "A convolution refuses some kernels, such as 2x2, if its channels do not fill a BF16 format's blocks",
    Where("GEMMConvolutionLayer", seen="24.11", needs=[_KERNELS, BF16]),
    applies=_miscounts_channels,
    remedy=Detour("the input gets channels of zeros", _fill_channels),
    reproducer=_even_kernel,
    symptom=REFUSED,
)
