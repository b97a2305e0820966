"""One view of a call of any matrix product, and the remedies that several of them share."""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar

from .._engine.operand import Operand
from .._generated.enums import ConvertPolicy, DataLayout, DataType
from .._generated.options import ActivationLayerInfo, GEMMInfo
from .._rules._products import flag, is_clamp
from .._rules.fully_connected import transposes_weights
from .._values.scalars import QuantizationInfo
from . import products
from .detours import activated, as_f32, convert, plain, through_f32
from .planner import Steps
from .products import LARGEST_SUM, QUANTIZE_DOWN, Scaling, derived, flip_sign, with_other_sign
from .record import Detour

_T = TypeVar("_T")
LOWP, FULLY_CONNECTED = "GEMMLowpMatrixMultiplyCore", "FullyConnectedLayer"
_OPTIONS = (
    "reshape_b_only_on_first_run",
    "depth_output_gemm3d",
    "reinterpret_input_as_3d",
    "retain_internal_weights",
    "gemmlowp_output_stage",
    "fp_mixed_precision",
    "fast_math",
    "broadcast_bias",
    "activation_info",
    "fixed_format",
    "weight_format",
    "pretranspose_B",
    "accumulate",
    "use_fp32_acc",
)


def changed_info(info: GEMMInfo, **changes: Any) -> GEMMInfo:
    """Most of its options have no setter. Those that this release lacks are left out."""
    names = [name for name in _OPTIONS if hasattr(info, name)]
    return GEMMInfo(
        False, False, **{name: changes[name] if name in changes else getattr(info, name)() for name in names}
    )


def as_rows(operand: Operand, *batches: int) -> Operand:
    """One tall matrix, or a stack of them with these outer sizes."""
    width = operand.dim(0)
    return operand.view(shape=(width, operand.count // width // math.prod(batches), *batches))


def transposed(steps: Steps, operand: Operand) -> Operand:
    result = derived(steps, operand, shape=(operand.dim(1), operand.dim(0), *operand.shape[2:]))
    steps.layer("Transpose", operand, result)
    return result


class Product:
    """d = activation(a @ b + c), by GEMM, GEMMLowp, MatMul or the fully connected layer."""

    def __init__(self, steps: Steps) -> None:
        self.steps, self.family = steps, steps.family
        self.a: Operand = steps.argument("a")
        self.b: Operand = steps.argument("b")
        self.c: Operand | None = steps.argument("c")
        self.d: Operand = steps.argument("d")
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
        found = self.steps.argument("activation") if self.family == "MatMul" else self.info.activation_info
        result: ActivationLayerInfo = found() if callable(found) else copy.copy(found)
        return result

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
        return self.inner * products.largest_term(self.a, self.b, self.family == LOWP)

    @functools.cached_property
    def scaling(self) -> Scaling:
        """For a quantized output."""
        if self.family == LOWP:
            return Scaling.of_stage(self.info.gemmlowp_output_stage())
        return Scaling.of_gains(self.sum_scale / self.d.quantization.uniform().scale, self.d, self.activation)

    @property
    def sum_scale(self) -> float:
        return self.a.quantization.uniform().scale * self.b.quantization.uniform().scale

    def native(self, activation: ActivationLayerInfo | None = None, **changes: Any) -> None:
        """`changes` are arguments, or options of a GEMMInfo."""
        options = {name: changes.pop(name) for name in _OPTIONS if name in changes}
        if activation is not None and self.family == "MatMul":
            changes["activation"] = activation
        elif activation is not None and self.family == FULLY_CONNECTED:
            changes["info"] = copy.copy(self.info)
            changes["info"].activation_info = activation
        elif activation is not None:
            options["activation_info"] = activation
        if "accumulate" in options:
            self.steps.roles.writes(self.d)
        if options and isinstance(self.info, GEMMInfo):
            changes["info"] = changed_info(self.info, **options)
        if self.family == "MatMul":
            changes.pop("c", None)
        self.steps.native(**changes)

    def activate(self) -> None:
        if self.activation.enabled():
            self.steps.layer("ActivationLayer", self.d, None, self.activation)

    def flat(self) -> tuple[Operand, Operand]:
        """a and d; for the fully connected layer, with one sample in each row."""
        if self.family != FULLY_CONNECTED:
            return self.a, self.d
        a, samples = self.a, self.a.count // self.inner
        if self.is_rearranged:
            images = a.view(shape=(*map(a.dim, range(3)), samples))
            order = (2, 0, 1) if a.layout is DataLayout.NCHW else (1, 2, 0)
            a = self.steps.temporary(a, shape=(*map(a.dim, order), samples))
            self.steps.layer("Permute", images, a, order)
        shape = (self.inner, samples)
        return (a if a.shape == shape else a.view(shape=shape)), as_rows(self.d)


def of_product(function: Callable[[Product], _T]) -> Callable[[Steps], _T]:
    """Makes an `applies`, or a remedy's function."""
    return lambda steps: function(steps.shared(Product))


def detour(text: str, function: Callable[[Product], None], refuses: bool = False) -> Detour:
    return Detour(text, of_product(function), refuses=refuses)


def _keep_two_dimensions(steps: Steps, input: Operand, output: Operand) -> None:
    steps.native(input=input.view(keep_rank=2), output=output.view(keep_rank=2))


KEEP_TWO_DIMENSIONS = Detour("the tensors keep their second dimension", _keep_two_dimensions)


def _as_rows(product: Product) -> None:
    a, d = as_rows(product.a), as_rows(product.d)
    product.native(a=a, d=d, depth_output_gemm3d=0, reinterpret_input_as_3d=False)


AS_ROWS = detour("the same bytes are described as the rows of one matrix", _as_rows)


def _activate_afterwards(product: Product) -> None:
    product.native(ActivationLayerInfo())
    product.activate()


ACTIVATE_AFTERWARDS = detour("an activation layer follows", _activate_afterwards)


def add_afterwards(product: Product) -> None:
    """For GEMM: c, or what d held, is added to a plain product."""
    steps, d, beta = product.steps, product.d, product.steps.argument("beta")
    addend = d if product.accumulates else product.c if beta else None
    result = d if addend is None else steps.temporary(d)
    product.native(ActivationLayerInfo(), c=None, d=result, beta=0.0, accumulate=False)
    if addend is not None:
        if addend is not d and beta != 1:
            addend = activated(steps, addend, "LINEAR", beta)
        steps.layer("ArithmeticAddition", result, addend.view(layout=d.layout), d, ConvertPolicy.SATURATE)
    product.activate()


ADD_AFTERWARDS = detour("the addition and the activation are layers of their own", add_afterwards)


def _integer_sums(product: Product, a: Operand, b: Operand, like: Operand) -> list[Operand]:
    """S32 tensors that add up to a @ b, each of so few products that it cannot overflow."""
    steps, info = product.steps, GEMMInfo(False, False, product.steps.roles.is_baked(product.b))
    if product.family == LOWP:
        names = ("depth_output_gemm3d", "reinterpret_input_as_3d")
        info = changed_info(info, **{name: getattr(product.info, name)() for name in names})
    else:
        a, b = (
            (transposed(steps, a) if product.a_axis else a),
            (b if product.b_axis else transposed(steps, b)),
        )
        a, b = (
            one.view(quantization=QuantizationInfo(1, -one.quantization.uniform().offset), dynamic=False)
            for one in (a, b)
        )
    longest = LARGEST_SUM // (product.reach // product.inner)
    if not longest:
        steps.refuse("give the inputs offsets that their type can hold")
    pairs = list(zip(products.cut(steps, a, 0, longest), products.cut(steps, b, 1, longest), strict=True))
    sums = [plain(steps, like, DataType.S32) for _ in pairs]
    for (left, right), target in zip(pairs, sums, strict=True):
        steps.layer(LOWP, left, right, None, target, info)
    return sums


def exactly(product: Product, factors: tuple[Operand, Operand] | None = None) -> None:
    """An integer product by way of its S32 sums. `factors` stand in for GEMMLowp's a and b."""
    steps, c, (a, d) = product.steps, product.c, product.flat()
    sums = _integer_sums(product, *(factors or (a, product.b)), d)
    if d.is_quantized:
        stage = product.scaling.stage
        if stage.type is QUANTIZE_DOWN and len(sums) == 1 and not stage.is_quantized_per_channel:
            steps.layer("GEMMLowpOutputStage", sums[0], c, d, stage)
        else:
            products.rescale(steps, [*sums, *filter(None, [c])], product.reach, product.scaling, d)
    elif d.data_type is DataType.S32:
        terms = [*sums, *[d] * product.accumulates]
        advice = "use a float output, or shorter rows"
        steps.check_range(products.rough_total(steps, terms), -LARGEST_SUM, LARGEST_SUM, advice)
        convert(steps, products.wrapped_total(steps, terms), d)
    else:
        total = products.rough_total(steps, sums)
        with through_f32(steps, d) as result:
            addends = [as_f32(steps, one) for one in (c, d if product.accumulates else None) if one]
            activated(steps, total, "LINEAR", product.sum_scale, into=total if addends else result)
            for addend in addends:
                target = result if addend is addends[-1] else total
                steps.layer(
                    "ArithmeticAddition", total, addend.view(layout=d.layout), target, ConvertPolicy.SATURATE
                )
    if product.family == LOWP:
        product.activate()


EXACTLY = detour("the S32 sums are taken in pieces that fit, and scaled in F32", exactly, refuses=True)


def flipped(product: Product, operand: Operand) -> Operand:
    steps = product.steps
    return flip_sign(steps, operand, with_other_sign(steps, operand, product.family == LOWP))


def flip_signs(product: Product, **factors: Operand) -> None:
    """The product of flipped factors, a among them. A quantized d has a's type, so it is flipped too."""
    steps, d, options = product.steps, product.d, {}
    if not d.is_quantized:
        return product.native(None, **factors)
    result = with_other_sign(steps, d)
    if product.family == LOWP:
        stage, shift = copy.copy(product.scaling.stage), 128 if products.is_signed(d) else -128
        stage.output_data_type = result.data_type
        stage.gemmlowp_offset += shift
        stage.gemmlowp_min_bound += shift
        stage.gemmlowp_max_bound += shift
        options["gemmlowp_output_stage"] = stage
    product.native(None, d=result, **factors, **options)
    flip_sign(steps, result, d)
