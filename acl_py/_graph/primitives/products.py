"""Matrix products."""

from __future__ import annotations

from ..._generated import options
from ..._generated.options import FullyConnectedLayerInfo, GEMMInfo
from ..._mirror import catalogue
from ..placed import OUT, Placed, Result, compute
from ..types import Clamp, To, Type, require
from ..value import Primitive, Value, filled_with
from .elementwise import broadcast_to, clamp_info, through_floats
from .images import conv
from .moving import reshape, transpose


@Primitive
def linear(x: Value, weight: Value, bias: Value | None, *, to: To = None, clamp: Clamp = None) -> Type:
    """x @ weight.T + bias. A quantized one has an int32 bias."""
    require(
        x.ndim and weight.ndim == 2 and weight.shape[1] == x.shape[-1],
        "weight must have the shape (outputs, inputs), where inputs is the last size of input",
    )
    return x.type.resized(x.ndim - 1, weight.shape[0]).quantized(to)


def _sum_of_nothing(
    y: Type, x: Value, weight: Value, bias: Value | None = None, **attributes: object
) -> Value:
    require(not y.scale, "needs at least one term for a quantized result")
    return filled_with(0, y) if bias is None else broadcast_to(bias, y.shape)


linear.on_empty(_sum_of_nothing)


@linear.expansion
def _expand_linear(backend: str, y: Value) -> Value | None:
    x, weight, bias = y.inputs
    if len(weight.type.scale) < 2 and weight.type.dtype == x.type.dtype:
        return None
    # Only ACL's convolutions take a scale for each channel.
    pixels = transpose(reshape(x, shape=(1, 1, x.size // x.shape[-1], x.shape[-1])), axes=(0, 3, 1, 2))
    image = conv(pixels, reshape(weight, shape=(*weight.shape, 1, 1)), bias, **y.attributes)
    return reshape(transpose(image, axes=(0, 2, 3, 1)), shape=y.shape)


@linear.lowering
def _linear(y: Type, x: Placed, weight: Placed, bias: Placed | None, *, to: To, clamp: Clamp) -> Placed:
    info = FullyConnectedLayerInfo()
    info.activation_info = clamp_info(clamp, y)
    if x.lowering.target.fast_math and hasattr(info, "enable_fast_math"):
        info.enable_fast_math = True
    if weight.is_constant or weight.order == (1, 0):  # ACL would keep a transposed copy
        weight, info.transpose_weights = weight.permuted((1, 0)), False
    order = (*(axis for axis in x.order if axis != x.ndim - 1), x.ndim - 1)
    rows = x.permuted(order).reshaped(-1, x.shape[-1])
    return compute("FullyConnectedLayer", rows, weight, bias, Result(y), info).laid_like(order, y.shape)


def _product(a: Value, b: Value) -> Type:
    fits = min(a.ndim, b.ndim) > 1 and a.shape[-1] == b.shape[-2] and b.shape[:-2] in ((), a.shape[:-2])
    require(fits, f"cannot multiply {a.shape} by {b.shape}")
    return a.type.resized(a.ndim - 1, b.shape[-1])


def _stacks(a: Placed, b: Placed) -> tuple[Placed, Placed]:
    if b.type.size == b.shape[-2] * b.shape[-1]:
        return a.reshaped(-1, a.shape[-1]), b.reshaped(*b.shape[-2:])
    return a.reshaped(-1, *a.shape[-2:]), b.reshaped(-1, *b.shape[-2:])


@Primitive
def matmul(a: Value, b: Value, *, to: To = None) -> Type:
    """b is one matrix, or one for each of a's."""
    return _product(a, b).quantized(to)


matmul.on_empty(_sum_of_nothing)


@matmul.expansion
def _expand_matmul(backend: str, y: Value) -> Value | None:
    a, b = y.inputs
    is_native = not y.type.scale or (a.type.dtype == b.type.dtype and catalogue.find(backend, "MatMul"))
    return None if is_native else through_floats(y, to=None)


@matmul.lowering
def _matmul(y: Type, a: Placed, b: Placed, *, to: To) -> Placed:
    a, b = _stacks(a, b)
    if b.order == (0, 2, 1) and a.shape[1] == 1:  # one query, and a cache of keys that need not be moved
        a, b = b.permuted((0, 2, 1)), a.permuted((0, 2, 1))
    target = a.lowering.target
    # GEMM has no assembly kernel for a batch of matrices.
    if y.scale or (b.ndim == 3 and target.backend == "NE" and catalogue.find("NE", "MatMul")):
        settings = getattr(options, "CpuMatMulSettings" if target.backend == "NE" else "GpuMatMulSettings")()
        return compute("MatMul", a, b, Result(y), options.MatMulInfo(), settings)
    return compute("GEMM", a, b, None, OUT, 1, 0, GEMMInfo(False, False, b.is_constant and b.ndim == 2))


@Primitive
def integer_matmul(a: Value, b: Value, *, zero_points: tuple[int, int]) -> Type:
    """The exact (a - its zero point) @ (b - its zero point), of int8 or uint8 values."""
    return Type(_product(a, b).shape, "int32")


@integer_matmul.lowering
def _integer_matmul(y: Type, a: Placed, b: Placed, *, zero_points: tuple[int, int]) -> Placed:
    # This layer adds its offsets.
    a, b = (
        x.typed(x.type.quantized((1.0, -point))) for x, point in zip(_stacks(a, b), zero_points, strict=True)
    )
    return compute("GEMMLowpMatrixMultiplyCore", a, b, None, Result(y), GEMMInfo(False, False, b.is_constant))
