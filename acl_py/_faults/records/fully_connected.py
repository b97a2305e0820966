"""The fully connected layer."""

from __future__ import annotations

from ..._generated.options import FullyConnectedLayerInfo
from ..matrices import FULLY_CONNECTED, Product
from ..products import stored_bounds
from ._vocabulary import *
from .gemm_shared import A, activating


def _use_the_layer(steps: Steps) -> None:
    steps.layer(FULLY_CONNECTED, *map(steps.argument, ("a", "b", "c", "d", "info", "weights_info")))


Limit(
    "fully-connected-operator",
    "CpuFullyConnected takes only fixed-format weights, as its header says, and its validate crashes "
    "without a bias",
    Where("CpuFullyConnected", seen="52.3.0"),
    applies=lambda: True,
    remedy=Detour("NEFullyConnectedLayer does the work", _use_the_layer),
    reproducer=lambda: Problem(
        given([[1]]), given([[2]]), given([3]), expect([[5]]), FullyConnectedLayerInfo()
    ),
    symptom=REFUSED,
)

Limit(
    "fully-connected-retained-weights",
    "With retain_internal_weights, FullyConnected and CLGEMM keep the weights that they have prepared, "
    "and a new layer has none",
    on_cpu_and_cl(FULLY_CONNECTED),
    on_gles(FULLY_CONNECTED),
    on_cl("GEMM"),
    applies=lambda steps: steps.option("retain_internal_weights"),
    remedy=setting("the flag is cleared", retain_internal_weights=False),
    reproducer=lambda: Problem(
        given([1, 0]),
        given(A),
        None,
        expect([1, 3]),
        changed(FullyConnectedLayerInfo(), retain_internal_weights=True),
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


Limit(
    "fully-connected-batches",
    "FullyConnected takes rows for images, and so refuses them, in some batches of several dimensions",
    on_cpu_and_cl(FULLY_CONNECTED),
    applies=_misreads_shape,
    remedy=Detour("the samples are described as the rows of one matrix", _as_rows),
    reproducer=lambda: Problem(given([[[1, 2]], [[3, 4]]]), given([[1, 1]]), None, expect([[[3]], [[7]]])),
    symptom=REFUSED,
)


def _reread_weights(product: Product) -> None:
    steps = product.steps
    if not steps.has("MatMul"):  # changing weights came with it; before, only a new layer sees them
        return
    steps.roles.rereads(product.b, product.c)
    a, d = product.flat()
    product.native(a=a, b=product.b.view(dynamic=True), d=d)


Limit(
    "fully-connected-stale-weights",
    "FullyConnected prepares its weights once, unless they are marked as changing",
    on_cpu(FULLY_CONNECTED),
    applies=lambda steps, b: steps.changes(b),
    remedy=Detour(
        "once they have changed, ACL is told; 20.08 gets a new layer each time",
        _reread_weights,
        turn=Turn.FIRST,
    ),
    reproducer=lambda: Setup(
        [Problem(given([[1, 2]]), given([[gain, gain]]), None, expect([[3 * gain]])) for gain in (1, 2)]
    ),
)


def _changing_by_feature() -> Setup:
    info, weights = FullyConnectedLayerInfo(), given([[1], [2]], constant=False)
    info.transpose_weights = False
    return Setup([Problem(given([[1, 2]]), weights, None, expect([[5]]), info)], managed=True)


Defect(
    "fully-connected-managed-weights",
    "FullyConnected prepares changing weights in a manager's memory that it has not acquired",
    Where(FULLY_CONNECTED, seen="52.3.0", absent="20.08 24.11"),
    applies=lambda steps, b: steps.is_managed and not steps.roles.is_baked(b),
    remedy=UNMANAGED,
    reproducer=_changing_by_feature,
    symptom=CRASH,
    source="NEFullyConnectedLayer.cpp: run",
)


Limit(
    "fully-connected-far-bound",
    "FullyConnected and MatMul round a RELU's bounds through 32 bits, so they must lie within 2^31 steps",
    on_cpu(FULLY_CONNECTED, "MatMul"),
    applies=lambda product: has_far_bound(product.activation, product.d),
    remedy=BOUNDS_IN_RANGE,
    reproducer=lambda: Problem(
        given([[4]], UINT8, 0.5),
        given([[4]], UINT8, 0.5),
        None,
        expect([[4]], UINT8, 1, 3),
        activating("BOUNDED_RELU", 1e20),
    ),
    symptom=EITHER,
)


def _has_negative_bound(product: Product) -> bool:
    clamp = product.activation
    if product.d.data_type is not DataType.QASYMM8_SIGNED or not clamp.enabled():
        return False
    low, high = stored_bounds(product.d, clamp)
    return {"BOUNDED_RELU": high, "LU_BOUNDED_RELU": low}.get(clamp.activation().name, 1) <= 0


Defect(
    "fully-connected-negative-bound",
    "FullyConnected on QASYMM8_SIGNED takes a RELU's negative stored bound for a positive one",
    before_24_11(FULLY_CONNECTED),
    applies=_has_negative_bound,
    remedy=ACTIVATE_AFTERWARDS,
    reproducer=lambda: Problem(
        given([[-9]], INT8, 1),
        given([[2]], INT8, 0.25),
        None,
        expect([[-2]], INT8, 1),
        activating("LU_BOUNDED_RELU", 4, -2),
    ),
    symptom=EITHER,
    source="NEFullyConnectedLayer.cpp: get_gemmlowp_output_stage_info",
    usual=True,
)
