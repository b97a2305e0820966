"""One view of a call of any matrix product, and the remedies that several of them share."""

from __future__ import annotations

import functools
import math
from typing import Any

from .._generated.enums import DataType
from .._generated.options import ActivationLayerInfo, GEMMInfo
from .._rules._products import flag, is_clamp
from .._rules.fully_connected import transposes_weights
from .planner import VIEWS, Steps
from .problem import NCHW
from .products import (
    LARGEST_SUM,
    QUANTIZE_DOWN,
    Scaling,
    cut,
    flip_sign,
    largest_term,
    rescale,
    rough_total,
    with_other_sign,
    wrapped_total,
)
from .record import Detour, Turn
from .remedies import activate, fused_in, fusing
from .structs import changed
from .term import Term

LOWP, FULLY_CONNECTED = "GEMMLowpMatrixMultiplyCore", "FullyConnectedLayer"


def as_rows(tensor: Term, *batches: int) -> Term:
    """One tall matrix, or a stack of them with these outer sizes."""
    width = tensor.dim(0)
    return tensor.shaped(width, tensor.count // width // math.prod(batches), *batches)


_NO_3D_FLAGS = {"depth_output_gemm3d": 0, "reinterpret_input_as_3d": False}


class Product:
    """d = activation(a @ b + c), by any family. The records take it as `product`."""

    def __init__(self, steps: Steps) -> None:
        self.steps, self.family = steps, steps.family
        self.a: Term = steps.argument("a")
        self.b: Term = steps.argument("b")
        self.c: Term | None = steps.argument("c")
        self.d: Term = steps.argument("d")
        self.info = steps.argument("info")

    @property
    def a_axis(self) -> int:
        """The one that is summed over."""
        return int(flag(self.info, "adj_lhs"))

    @functools.cached_property
    def b_axis(self) -> int:
        if self.family == FULLY_CONNECTED:
            return int(not transposes_weights(self.info))
        return int(not flag(self.info, "adj_rhs" if self.family == "MatMul" else "pretranspose_B"))

    @property
    def inner(self) -> int:
        return self.b.dim(self.b_axis)

    @property
    def batches(self) -> int:
        """The matrices in b."""
        return math.prod(self.b.shape[2:])

    @property
    def accumulates(self) -> bool:
        return flag(self.info, "accumulate")

    @functools.cached_property
    def activation(self) -> ActivationLayerInfo:
        return fused_in(self.steps)

    @property
    def kernel_clamps(self) -> bool:
        """Whether there is an activation that the assembly kernels can apply."""
        return self.activation.enabled() and is_clamp(self.activation) and not self.activation.b()

    @property
    def is_rearranged(self) -> bool:
        """Whether the weights were trained on images in another order."""
        return (
            self.a.dim(0) != self.inner
            and self.a.layout is not self.info.weights_trained_layout
            and 1 < self.a.dim("C") < self.inner
        )

    @functools.cached_property
    def reach(self) -> int:
        """The largest size that an integer sum can have."""
        return self.inner * largest_term(self.a, self.b, self.family == LOWP)

    @functools.cached_property
    def scaling(self) -> Scaling:
        """For a quantized output."""
        if self.family == LOWP:
            return Scaling.of_stage(self.info.gemmlowp_output_stage())
        return Scaling.of_gains(self.sum_scale / self.d.scale, self.d, self.activation)

    @property
    def sum_scale(self) -> float:
        return self.a.scale * self.b.scale

    @property
    def keeps_b(self) -> bool:
        return self.steps.roles.is_baked(self.b)

    @property
    def beta(self) -> float:
        return 0.0 if self.c is None else self.steps.argument("beta")

    def native(self, **changes: Any) -> None:
        """Changes that this family has no use for are left out."""
        if "accumulate" in changes:
            self.steps.roles.writes(self.d)
        self.steps.native(**{name: value for name, value in changes.items() if self.steps.takes(name)})

    def as_matrices(self, *batches: int) -> None:
        """ACL's own function, on tensors that have just these outer sizes."""
        c = self.c if self.c is None or self.c.count < self.d.count else as_rows(self.c, *batches)
        a, b, d = as_rows(self.a, *batches), as_rows(self.b, self.batches), as_rows(self.d, *batches)
        self.native(a=a, b=b, c=c, d=d, **_NO_3D_FLAGS)

    def flat(self) -> tuple[Term, Term]:
        """a and d; for the fully connected layer, with one sample in each row."""
        if self.family != FULLY_CONNECTED:
            return self.a, self.d
        a, samples = self.a, self.a.count // self.inner
        if self.is_rearranged:
            order = (2, 0, 1) if a.layout is NCHW else (1, 2, 0)
            a = a.shaped(*map(a.dim, range(3)), samples).permuted(*order)
        shape = (self.inner, samples)
        return (a if a.shape == shape else a.view(shape=shape)), as_rows(self.d)


VIEWS["product"] = Product


AS_ROWS = Detour(
    "the same bytes are described as the rows of one matrix",
    lambda product: product.native(a=as_rows(product.a), d=as_rows(product.d), **_NO_3D_FLAGS),
)


def _reread_b(steps: Steps, b: Term, c: Term | None) -> None:
    steps.roles.rereads(b, c)
    steps.native(b=b.view(dynamic=True), reshape_b_only_on_first_run=False)


REREAD_B = Detour(
    "once b has changed, or if it is marked as changing, ACL is told", _reread_b, turn=Turn.FIRST
)


def add_afterwards(steps: Steps, product: Product, d: Term) -> None:
    """For GEMM: c, or what d held, is added to a plain product."""
    addend = d if product.accumulates else product.c if product.beta else None
    result = d if addend is None else d.blank()
    product.native(c=None, d=result, beta=0.0, accumulate=False, **fusing(steps))
    if addend is not None:
        result.plus(addend if addend is d or product.beta == 1 else addend.linear(product.beta), d)
    activate(steps)


ADD_AFTERWARDS = Detour(
    "the addition and the activation are layers of their own", add_afterwards, turn=Turn.FIRST
)


def _integer_sums(product: Product, a: Term, b: Term, like: Term) -> list[Term]:
    """S32 tensors that add up to a @ b, each of so few products that it cannot overflow."""
    steps, info = product.steps, GEMMInfo(False, False, product.keeps_b)
    if product.family == LOWP:
        info = changed(info, **{name: steps.option(name) for name in _NO_3D_FLAGS})
    else:
        factors = a.transposed() if product.a_axis else a, b if product.b_axis else b.transposed()
        a, b = (factor.typed(factor.data_type, 1, -factor.offset).view(dynamic=False) for factor in factors)
    longest = LARGEST_SUM // (product.reach // product.inner)
    if not longest:
        steps.refuse("give the inputs offsets that their type can hold")
    sums = []
    for left, right in zip(cut(a, 0, longest), cut(b, 1, longest), strict=True):
        sums.append(like.plain(DataType.S32))
        steps.layer(LOWP, left, right, None, sums[-1], info)
    return sums


def exactly(product: Product, *factors: Term) -> None:
    """An integer product by way of its S32 sums. Two `factors` stand in for a and b."""
    steps, c, (a, d) = product.steps, product.c, product.flat()
    a, b = factors or (a, product.b)
    sums, held = _integer_sums(product, a, b, d), [d] if product.accumulates else []
    if d.is_quantized:
        stage = product.scaling.stage
        if stage.type is QUANTIZE_DOWN and len(sums) == 1 and not stage.is_quantized_per_channel:
            steps.layer("GEMMLowpOutputStage", sums[0], c, d, stage)
        else:
            rescale(steps, [*sums, *filter(None, [c])], product.reach, product.scaling, d)
    elif d.data_type is DataType.S32:
        steps.check_range(
            rough_total(sums + held), -LARGEST_SUM, LARGEST_SUM, "use a float output, or shorter rows"
        )
        wrapped_total(sums + held).store(d)
    else:
        rough_total([rough_total(sums).linear(product.sum_scale), *filter(None, [c]), *held]).store(d)
    if product.family == LOWP:
        activate(steps)


EXACTLY = Detour(
    "the S32 sums are taken in pieces that fit, and scaled in F32",
    lambda product: exactly(product),
    refuses=True,
)


def flipped(product: Product, factor: Term) -> Term:
    return flip_sign(factor, with_other_sign(factor, product.family == LOWP))


def flip_signs(product: Product, **changes: Any) -> None:
    """The product of flipped factors, a among them. A quantized d has a's type, so it is flipped too."""
    d = product.d
    if not d.is_quantized:
        return product.native(**changes)
    result = with_other_sign(d)
    stage, shift = changed(product.scaling.stage, output_data_type=result.data_type), result.offset - d.offset
    stage.gemmlowp_offset += shift
    stage.gemmlowp_min_bound += shift
    stage.gemmlowp_max_bound += shift
    product.native(d=result, gemmlowp_output_stage=stage, **changes)
    flip_sign(result, d)
