"""Rules: what each family of layers takes and gives, declared once and shared by its back ends.

A rule says when the user is wrong; acl_py/_faults says when ACL is. It is a function of a Call and of
configure's arguments, with tensors as Operands. Its positional parameters match configure's by position.
Keyword-only ones match by name, and keep their default where a release lacks them.
"""

from __future__ import annotations

import functools
import importlib
import os
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., None])

# The one module, here and among the faults, that the CPU's layers of a family need.
# Any other family, or a GPU, loads every module.
_USUAL = {
    "activation": "ActivationLayer",
    "arithmetic": "ArithmeticAddition ArithmeticSubtraction PixelWiseMultiplication",
    "binary": "ElementwiseDivision ElementwiseMax ElementwiseMin ElementwisePower ElementwiseSquaredDiff "
    "PReluLayer",
    "blocks": "ReorgLayer",
    "conversion": "Cast DequantizationLayer QuantizationLayer",
    "convolution": "ConvolutionLayer DirectConvolutionLayer GEMMConv2d GEMMConvolutionLayer "
    "WinogradConvolutionLayer",
    "convolution_variants": "DeconvolutionLayer DepthwiseConvolutionLayer",
    "filling": "Fill",
    "fully_connected": "FullyConnectedLayer",
    "gemm": "GEMM",
    "indexing": "Gather Reverse",
    "joining": "ConcatenateLayer",
    "logic": "ElementwiseComparison Equal Greater GreaterEqual Less LessEqual LogicalAnd LogicalNot "
    "LogicalOr NotEqual Select",
    "normalization": "BatchNormalizationLayer FuseBatchNormalization InstanceNormalizationLayer "
    "MeanStdDevNormalizationLayer NormalizationLayer",
    "own_steps": "IndexCopy NonZero OverflowCheck OverflowCount SortDown SortUp StateIndexCopy Survivors "
    "Tick",
    "pooling": "PoolingLayer",
    "reduction": "ArgMinMaxLayer ReductionOperation",
    "reshaping": "Copy Permute Transpose",
    "resize": "Scale",
    "slicing": "PadLayer Slice StridedSlice Tile",
    "softmax": "LogSoftmaxLayer SoftmaxLayer",
    "unary": "AbsLayer ExpLayer Floor LogLayer NegLayer RoundLayer RsqrtLayer SinLayer",
}
USUAL_MODULES = {family: module for module, families in _USUAL.items() for family in families.split()}


class Rule(NamedTuple):
    function: Callable[..., None]
    having: str | None
    backend: str | None
    channels: bool
    adds: bool
    scales: bool

    def positions(self, parameters: tuple[str, ...]) -> dict[str, int]:
        """The rule's parameter names -> the positions of configure's arguments."""
        code = self.function.__code__
        named = code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]
        positional = code.co_varnames[1 : min(code.co_argcount, len(parameters) + 1)]
        by_name = {name: parameters.index(name) for name in named if name in parameters}
        return {name: index for index, name in enumerate(positional)} | by_name

    @property
    def defaults(self) -> dict[str, Any]:
        code, last = self.function.__code__, self.function.__defaults__ or ()
        names = code.co_varnames[code.co_argcount - len(last) : code.co_argcount]
        return dict(zip(names, last, strict=True)) | (self.function.__kwdefaults__ or {})


_rules: dict[str, list[Rule]] = {}


def rule(
    *families: str,
    having: str | None = None,
    backend: str | None = None,
    channels: bool = False,
    adds: bool = False,
    scales: bool = True,
) -> Callable[[_Function], _Function]:
    """Registers a rule for classes named without their prefix.

    `having` limits it to the overloads with that parameter, and `backend` to one back end; the most specific
    rule is the one that runs. `channels` lets tensors have more than one channel. With `adds`, a back
    end's rule is followed by the family's shared one. Without `scales`, quantized inputs need none.
    """

    def register(function: _Function) -> _Function:
        for family in families:
            _rules.setdefault(family, []).append(Rule(function, having, backend, channels, adds, scales))
        return function

    return register


@functools.cache
def load_all(package: str, folder: str) -> None:
    """Imports each module of a folder, so that it registers what it has."""
    for name in sorted(os.listdir(folder)):
        if name.endswith(".py") and not name.startswith("_"):
            importlib.import_module(f"{package}.{name[:-3]}")


@functools.cache
def find(family: str, backend: str, parameters: tuple[str, ...]) -> Rule | None:
    if backend == "NE" and family in USUAL_MODULES:
        importlib.import_module(f"{__name__}.{USUAL_MODULES[family]}")
    else:
        load_all(__name__, __path__[0])
    fitting = [
        one
        for one in _rules.get(family, ())
        if one.backend in (None, backend) and one.having in (None, *parameters)
    ]
    return max(fitting, key=lambda one: (one.backend is not None, one.having is not None), default=None)
