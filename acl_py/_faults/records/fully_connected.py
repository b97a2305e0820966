"""The fully connected layer, and the layer that reorders its weights."""

from __future__ import annotations

import copy

from ..._generated.enums import ActivationFunction, DataLayout, DataType
from ..._generated.options import ActivationLayerInfo, FullyConnectedLayerInfo
from ..._values.dimensions import TensorShape
from ..matrices import ACTIVATE_AFTERWARDS, FULLY_CONNECTED, KEEP_TWO_DIMENSIONS, Product, detour, of_product
from ..problem import Problem, holding, wanted
from ..products import stored_bounds
from ..record import ALL, Detour, Fault, Setup, Symptom, Where
from .gemm_shared import fusing

_INT8 = "QASYMM8_SIGNED"


def _use_the_layer(product: Product) -> None:
    product.steps.layer(
        FULLY_CONNECTED,
        product.a,
        product.b,
        product.c,
        product.d,
        product.info,
        product.steps.argument("weights_info"),
    )


Fault(
    "fully-connected-operator",
    "CpuFullyConnected takes only fixed-format weights, and crashes without a bias",
    Where("CpuFullyConnected", seen="52.3.0"),
    applies=lambda: True,
    remedy=detour("NEFullyConnectedLayer does the work", _use_the_layer),
    reproducer=lambda: Problem(
        holding([[1]]), holding([[2]]), holding([3]), wanted([[5]]), FullyConnectedLayerInfo()
    ),
    symptom=Symptom.REFUSED,
)


def retaining(retains: bool, info: FullyConnectedLayerInfo) -> FullyConnectedLayerInfo:
    info = copy.copy(info)
    info.retain_internal_weights = retains
    return info


Fault(
    "fully-connected-retained-weights",
    "FullyConnected with retain_internal_weights does not transpose the weights, even for a new layer",
    Where(FULLY_CONNECTED, seen=ALL, backends="NE CL"),
    applies=lambda info: info.retain_internal_weights,
    remedy=detour("the flag is cleared", lambda it: it.native(info=retaining(False, it.info))),
    reproducer=lambda: Problem(
        holding([[1, 0]]),
        holding([[1, 2], [3, 4]]),
        None,
        wanted([[1, 3]]),
        retaining(True, FullyConnectedLayerInfo()),
    ),
)


def _misreads_shape(product: Product) -> bool:
    """ACL guesses from the output's shape whether a sample is a row or an image."""
    a, d = product.a, product.d
    guesses_images = a.used_rank > 1
    if d.dim(1) > 1:
        guesses_images = all(a.dim(3 + axis) == d.dim(1 + axis) for axis in range(3))
    is_one_pixel = a.used_rank == 4 and d.used_rank == 2 and a.dim(0) > 1
    is_too_deep = a.is_quantized and a.used_rank > 4  # on 32 bits
    return is_too_deep or (a.dim(0) == product.inner and guesses_images and not is_one_pixel)


def _as_rows(product: Product) -> None:
    a, d = product.flat()
    product.native(a=a, d=d)


Fault(
    "fully-connected-batches",
    "FullyConnected takes rows for images, and so refuses them, in some batches of several dimensions",
    Where(FULLY_CONNECTED, seen=ALL, backends="NE CL"),
    applies=of_product(_misreads_shape),
    remedy=detour("the samples are described as the rows of one matrix", _as_rows),
    reproducer=lambda: Problem(
        holding([[[1, 2]], [[3, 4]]]), holding([[1, 1]]), None, wanted([[[3]], [[7]]])
    ),
    symptom=Symptom.REFUSED,
)


def _reread_weights(product: Product) -> None:
    steps = product.steps
    if not steps.has("MatMul"):  # changing weights came with it; before, only a new layer sees them
        return
    steps.roles.rereads(product.b, product.c)
    a, d = product.flat()
    product.native(a=a, b=product.b.view(dynamic=True), d=d)


Fault(
    "fully-connected-stale-weights",
    "FullyConnected keeps the first run's weights, unless they are marked as changing",
    Where(FULLY_CONNECTED, seen=ALL),
    applies=lambda steps, b: steps.changes(b),
    remedy=detour("once they have changed, ACL is told; 20.08 gets a new layer each time", _reread_weights),
    reproducer=lambda: Setup(
        [Problem(holding([[1, 2]]), holding([[gain, gain]]), None, wanted([[3 * gain]])) for gain in (1, 2)]
    ),
)


def _changing_by_feature() -> Setup:
    info, weights = FullyConnectedLayerInfo(), holding([[1], [2]], constant=False)
    info.transpose_weights = False
    return Setup([Problem(holding([[1, 2]]), weights, None, wanted([[5]]), info)], managed=True)


Fault(
    "fully-connected-managed-weights",
    "FullyConnected prepares changing weights in a manager's memory that it has not acquired",
    Where(FULLY_CONNECTED, seen="52.3.0", absent="20.08 24.11"),
    applies=lambda steps, b: steps.is_managed and not steps.roles.is_baked(b),
    remedy=Detour("it gets no memory manager", lambda steps: steps.roles.unmanaged()),
    reproducer=_changing_by_feature,
)


def _has_far_bound(product: Product) -> bool:
    clamp = product.activation
    if not (product.d.is_quantized and clamp.enabled()):
        return False
    return max(abs(clamp.a()), abs(clamp.b())) > 2**30 * product.d.quantization.uniform().scale


def _bring_bounds_near(product: Product) -> None:
    uniform = product.d.quantization.uniform()
    low, high = (
        (end - uniform.offset) * uniform.scale for end in stored_bounds(product.d, product.activation)
    )
    product.native(ActivationLayerInfo(ActivationFunction.LU_BOUNDED_RELU, high + uniform.scale / 4, low))


Fault(
    "fully-connected-far-bound",
    "FullyConnected and MatMul wrap a RELU's bound around if it is 2^31 of the output's steps",
    Where(FULLY_CONNECTED, "MatMul", seen=ALL),
    applies=of_product(_has_far_bound),
    remedy=detour("the bound is moved to the end of the output's range", _bring_bounds_near),
    reproducer=lambda: Problem(
        *[holding([[4]], "QASYMM8", 0.5) for _ in "ab"],
        None,
        wanted([[7]], "QASYMM8", 1, 3),
        fusing("BOUNDED_RELU", 1e20),
    ),
    symptom=Symptom.WRONG | Symptom.REFUSED,
)


def _has_negative_bound(product: Product) -> bool:
    clamp = product.activation
    if product.d.data_type is not DataType.QASYMM8_SIGNED or not clamp.enabled():
        return False
    low, high = stored_bounds(product.d, clamp)
    return {"BOUNDED_RELU": high, "LU_BOUNDED_RELU": low}.get(clamp.activation().name, 1) <= 0


Fault(
    "fully-connected-negative-bound",
    "FullyConnected on QASYMM8_SIGNED takes a RELU's negative stored bound for a positive one",
    Where(FULLY_CONNECTED, seen="20.08", fixed="24.11"),
    applies=of_product(_has_negative_bound),
    remedy=ACTIVATE_AFTERWARDS,
    reproducer=lambda: Problem(
        holding([[-9]], _INT8, 1),
        holding([[2]], _INT8, 0.25),
        None,
        wanted([[-2]], _INT8, 1),
        fusing("LU_BOUNDED_RELU", 4, -2),
    ),
    symptom=Symptom.WRONG | Symptom.REFUSED,
)


Fault(
    "fully-connected-one-feature",
    "ConvertFullyConnectedWeights refuses weights of one row",
    Where("ConvertFullyConnectedWeights", seen=ALL, backends="NE CL"),
    applies=lambda input: input.used_rank == 1,
    remedy=KEEP_TWO_DIMENSIONS,
    reproducer=lambda: Problem(holding([[1, 2]]), wanted([[1, 2]]), TensorShape((1, 1, 1)), DataLayout.NCHW),
    symptom=Symptom.REFUSED,
)
