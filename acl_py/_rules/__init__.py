"""Rules: what ACL's validate misses, declared once for a family of layers and shared by its back ends.

A rule is a function of a Call and of configure's arguments, with tensors as Operands. Its positional
parameters match configure's by position. Keyword-only ones match by name, and keep their default where a
release lacks them.
"""

from __future__ import annotations

import functools
import importlib
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from .._generated.index import HOMES
from ..errors import ValidationError

if TYPE_CHECKING:
    from .._mirror.layer import Configurable

_Function = TypeVar("_Function", bound=Callable[..., None])

# Operators and kernels follow the rule of the function that wraps them.
_FAMILIES = {
    "CpuActivation": "ActivationLayer",
    "CpuActivationKernel": "ActivationLayer",
    "CpuAdd": "ArithmeticAddition",
    "CpuDepthwiseConv2d": "DepthwiseConvolutionLayer",
    "CpuDequantize": "DequantizationLayer",
    "CpuElementwiseDivision": "ElementwiseDivision",
    "CpuElementwiseMax": "ElementwiseMax",
    "CpuElementwiseMin": "ElementwiseMin",
    "CpuFullyConnected": "FullyConnectedLayer",
    "CpuGEMMLowp": "GEMMLowpMatrixMultiplyCore",
    "CpuGemm": "GEMM",
    "CpuGemmConv2d": "GEMMConvolutionLayer",
    "CpuGemmDirectConv2d": "GEMMConv2d",
    "CpuMeanStdDevNormalization": "MeanStdDevNormalizationLayer",
    "CpuMul": "PixelWiseMultiplication",
    "CpuPRelu": "PReluLayer",
    "CpuPool2d": "PoolingLayer",
    "CpuQuantize": "QuantizationLayer",
    "CpuSoftmax": "SoftmaxLayer",
    "CpuSub": "ArithmeticSubtraction",
    "CpuTranspose": "Transpose",
    "CpuWinogradConv2d": "WinogradConvolutionLayer",
    "NEActivationLayerKernel": "ActivationLayer",
    "NEReorgLayerKernel": "ReorgLayer",
}

# The one module that has the CPU's rules for a family. Any other family, or a GPU, loads every module.
USUAL_MODULES = {
    "ActivationLayer": "activation",
    "ArithmeticAddition": "arithmetic",
    "BatchNormalizationLayer": "normalization",
    "ConcatenateLayer": "joining",
    "ConvolutionLayer": "convolution",
    "DepthwiseConvolutionLayer": "convolution_variants",
    "DequantizationLayer": "conversion",
    "DirectConvolutionLayer": "convolution",
    "FullyConnectedLayer": "fully_connected",
    "FuseBatchNormalization": "normalization",
    "GEMM": "gemm",
    "GEMMConv2d": "convolution",
    "GEMMConvolutionLayer": "convolution",
    "PadLayer": "slicing",
    "Permute": "reshaping",
    "PixelWiseMultiplication": "arithmetic",
    "PoolingLayer": "pooling",
    "QuantizationLayer": "conversion",
    "ReductionOperation": "reduction",
    "SoftmaxLayer": "softmax",
    "Transpose": "reshaping",
    "WinogradConvolutionLayer": "convolution",
}


class Rule(NamedTuple):
    function: Callable[..., None]
    having: str | None
    backend: str | None
    channels: bool

    def positions(self, parameters: tuple[str, ...]) -> dict[str, int]:
        """The rule's parameter names -> the positions of configure's arguments."""
        code = self.function.__code__
        named = code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]
        positional = code.co_varnames[1 : min(code.co_argcount, len(parameters) + 1)]
        by_name = {name: parameters.index(name) for name in named if name in parameters}
        return {name: index for index, name in enumerate(positional)} | by_name


_rules: dict[str, list[Rule]] = {}


def rule(
    *families: str, having: str | None = None, backend: str | None = None, channels: bool = False
) -> Callable[[_Function], _Function]:
    """Registers a rule for classes named without their prefix.

    `having` limits it to the overloads with that parameter, and `backend` to one back end; the most specific
    rule is the one that runs. `channels` lets tensors have more than one channel.
    """

    def register(function: _Function) -> _Function:
        for family in families:
            _rules.setdefault(family, []).append(Rule(function, having, backend, channels))
        return function

    return register


@functools.cache
def _load() -> None:
    for name in sorted(os.listdir(os.path.dirname(__file__))):
        if name.endswith(".py") and not name.startswith("_") and name != "call.py":
            importlib.import_module(f"{__name__}.{name[:-3]}")


@functools.cache
def find(family: str, backend: str, parameters: tuple[str, ...]) -> Rule | None:
    if backend == "NE" and family in USUAL_MODULES:
        importlib.import_module(f"{__name__}.{USUAL_MODULES[family]}")
    else:
        _load()
    fitting = [
        one
        for one in _rules.get(family, ())
        if one.backend in (None, backend) and one.having in (None, *parameters)
    ]
    return max(fitting, key=lambda one: (one.backend is not None, one.having is not None), default=None)


@functools.cache
def family_of(name: str) -> str:
    prefix = next(filter(name.startswith, ("NE", "CPP", "CL", "GC")), "")
    return _FAMILIES.get(name) or name.removeprefix(prefix)


@functools.cache
def layer_class(backend: str, family: str) -> type[Configurable]:
    host = backend in ("NE", "CPP")  # these two work on the same tensors
    for name in (backend + family, *[f"NE{family}", f"CPP{family}"] * host):
        if name in HOMES:
            layer: type[Configurable] = getattr(
                importlib.import_module(f"acl_py._generated.{HOMES[name]}"), name
            )
            return layer
    raise ValidationError(f"these arguments need {backend}{family} for a right result, and this ACL lacks it")
