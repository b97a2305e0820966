"""Any mirror layer as a primitive. Its arguments are kept as plain data, in ACL's public names."""

from __future__ import annotations

import copy
import enum
from collections.abc import Callable
from typing import Any

from ..._engine.devices import device_of
from ..._engine.plan import WRITE
from ..._engine.storage import RootStorage, Storage
from ..._generated import enums
from ..._generated.enums import DataLayout, DataType
from ..._generated.index import LAYERS
from ..._mirror import catalogue
from ..._mirror.request import Request, is_raw
from ..._rules.families import family_of
from ..._values.dimensions import Dimensions
from ..._values.info import Spec, TensorInfo, spec_of
from ..._values.option import Option
from ..._values.public import STRUCTS
from ..._values.scalars import PixelValue, QuantizationInfo
from ..._values.signature import NativeClass
from .. import placed
from ..arrays import type_of
from ..placed import OUT, Placed, compute, in_order
from ..types import Type, require
from ..value import Primitive, Value

# These mean the same in either layout, and the second group in any order of the axes.
_ON_IMAGES = [
    "BatchNormalizationLayer",
    "BatchToSpaceLayer",
    "ChannelShuffleLayer",
    "ConvolutionLayer",
    "DeconvolutionLayer",
    "DepthToSpaceLayer",
    "DepthwiseConvolutionLayer",
    "DirectConvolutionLayer",
    "GEMMConvolutionLayer",
    "InstanceNormalizationLayer",
    "NormalizationLayer",
    "PoolingLayer",
    "ROIAlignLayer",
    "ReorgLayer",
    "Scale",
    "SpaceToBatchLayer",
    "SpaceToDepthLayer",
    "WinogradConvolutionLayer",
]
_ON_ELEMENTS = [
    "AbsLayer",
    "ActivationLayer",
    "ArithmeticAddition",
    "ArithmeticSubtraction",
    "Cast",
    "Copy",
    "DepthConvertLayer",
    "ElementwiseComparison",
    "ElementwiseDivision",
    "ElementwiseMax",
    "ElementwiseMin",
    "ElementwisePower",
    "ElementwiseSquaredDiff",
    "ExpLayer",
    "Floor",
    "LogLayer",
    "NegLayer",
    "PReluLayer",
    "PixelWiseMultiplication",
    "QuantizationLayer",
    "RoundLayer",
    "RsqrtLayer",
    "SinLayer",
]


def encode(item: Any, slot: Callable[[Any], int | None]) -> Any:
    """Tuples that start with a tag. `slot` numbers the inputs, and an info stands for an output."""
    if (number := slot(item)) is not None:
        return ("input", number)
    if isinstance(item, TensorInfo):
        spec = spec_of(item)
        return ("output", spec.shape, spec.data_type.name, spec.channels, encode(spec.quantization, slot))
    if isinstance(item, enum.Enum):
        return ("enum", type(item).__name__, item.name)
    if isinstance(item, Option):
        lines = [
            (action, name, encode(list(given.items()), slot)) for action, name, given in item.__getstate__()
        ]
        return ("option", type(item).__name__, *lines)
    if isinstance(item, (PixelValue, QuantizationInfo)):
        return (type(item).__name__, *[encode(one, slot) for one in item.__reduce__()[1]])
    if isinstance(item, (list, tuple, range, Dimensions)):
        return ("list", *[encode(one, slot) for one in item])
    item = item.item() if hasattr(item, "item") else item
    if not isinstance(item, (int, float, str, type(None))):
        raise TypeError(f"apply cannot pass a {type(item).__name__} to a layer")
    return item


def _decode(item: Any, tensor: Callable[[Any], Storage]) -> Any:
    """It may come from a file, so it can name nothing but ACL's own values."""
    if not isinstance(item, tuple):
        return item
    tag, *rest = item
    if tag == "input":
        return tensor(rest[0])
    if tag == "output":
        return tensor(Spec(rest[0], DataType[rest[1]], rest[2], quantization=_decode(rest[3], tensor)))
    if tag == "enum":
        kind = vars(enums)[rest[0]]
        require(isinstance(kind, enum.EnumMeta), f"{rest[0]} is none of ACL's enums")
        return kind[rest[1]]
    if tag == "option":
        is_plain = all(action != "evaluate" and not name.startswith("_") for action, name, _ in rest[1:])
        require(is_plain, f"this {rest[0]} is not made by its constructor and its public members")
        option = STRUCTS[rest[0]].__new__(STRUCTS[rest[0]])
        option.__setstate__(
            [(action, name, dict(_decode(given, tensor))) for action, name, given in rest[1:]]
        )
        return option
    items = [_decode(one, tensor) for one in rest]
    return (
        items
        if tag == "list"
        else {"PixelValue": PixelValue, "QuantizationInfo": QuantizationInfo}[tag](*items)
    )


def _class_for(layer: str, backend: str) -> NativeClass:
    own = catalogue.native_of(catalogue.class_named(layer)) if layer in LAYERS else None
    if own is not None and (not backend or device_of(own.backend) is device_of(backend)):
        return own
    return placed.native_class(backend or "NE", family_of(layer))


def _bound(
    arguments: Any, inputs: list[Storage], make: Callable[[Spec], RootStorage]
) -> tuple[dict[str, Any], list[Storage]]:
    """configure's arguments by name, and its outputs."""
    outputs: list[Storage] = []

    def tensor(which: Any) -> Storage:
        if not isinstance(which, Spec):
            return inputs[which]  # type: ignore[no-any-return]
        outputs.append(make(which))
        return outputs[-1]

    return dict(_decode(arguments, tensor)), outputs


def result_types(
    inputs: tuple[Value, ...], layer: str, arguments: Any, layout: str
) -> tuple[list[Type], list[int]]:
    """Those of the outputs and then of the inputs that the layer updates, and which inputs those are."""
    native = _class_for(layer, "")
    device, order = device_of(native.backend), DataLayout[layout]
    tensors: list[Storage] = [RootStorage(device, placed.spec_of(x.type, order)) for x in inputs]
    given, outputs = _bound(arguments, tensors, lambda spec: RootStorage(device, spec._replace(layout=order)))
    plan = Request(native, *native.match((), given), is_raw()).plan()
    plan.commit()
    written = {use.operand.storage for step in plan.steps for use in step.uses if use.flags & WRITE}
    updated = [at for at, tensor in enumerate(tensors) if tensor in written]
    return [type_of(one.spec) for one in (*outputs, *[tensors[at] for at in updated])], updated


@Primitive
def apply(
    *inputs: Value, layer: str, arguments: Any, layout: str, updated: tuple[int, ...], types: Any
) -> Type:
    """A bundle of results, for pick."""
    return Type((), "uint8")


@Primitive
def pick(bundle: Value, *, index: int) -> Type:
    return Type(*bundle.attributes["types"][index])


pick.lowering(lambda y, results, index: results[index])


def _may_stay_channels_last(layer: str, inputs: tuple[Placed, ...], layout: str, types: Any) -> bool:
    family = family_of(layer)
    ranks = {x.ndim for x in inputs} | {len(kind[0]) for kind in types}
    if layout != "NCHW" or not inputs or inputs[0].ndim != 4 or len(types) > 1 or len(types[0][0]) != 4:
        return False
    stored = [axis for axis in inputs[0].order if inputs[0].shape[axis] > 1]
    is_channels_last = stored != sorted(stored) and stored[-1] == 1
    return is_channels_last and (family in _ON_IMAGES or (family in _ON_ELEMENTS and ranks == {4}))


def _in_nhwc(argument: Any) -> Any:
    if getattr(argument, "data_layout", None) is DataLayout.NCHW:
        argument = copy.copy(argument)
        argument.data_layout = DataLayout.NHWC
    return argument


@apply.lowering
def _apply(
    lowering: placed.Lowering,
    *inputs: Placed,
    layer: str,
    arguments: Any,
    layout: str,
    updated: tuple[int, ...],
    types: Any,
) -> list[Placed]:
    """It gets the lowering in place of a type, as a layer may have no inputs."""
    turns = _may_stay_channels_last(layer, inputs, layout, types)
    order = DataLayout.NHWC if turns else DataLayout[layout]
    given = [compute("Copy", x, OUT).typed(x.type) if at in updated else x for at, x in enumerate(inputs)]
    if turns:
        given = [x.permuted({4: (0, 2, 3, 1), 3: (1, 2, 0)}.get(x.ndim, range(x.ndim))) for x in given]

    def make(spec: Spec) -> RootStorage:
        shape = (
            tuple(spec.shape[at] if at < len(spec.shape) else 1 for at in (2, 0, 1, 3))
            if turns and spec.shape
            else spec.shape
        )
        return lowering.variable(spec._replace(layout=order, shape=shape))

    named, outputs = _bound(arguments, [x.tensor(order) for x in given], make)
    lowering.add(
        _class_for(layer, lowering.target.backend),
        **{name: _in_nhwc(one) if turns else one for name, one in named.items()},
    )
    results = [in_order(lowering, one, type_of(one.spec)) for one in outputs] + [given[at] for at in updated]
    return [results[0].laid_like((0, 2, 3, 1), types[0][0])] if turns else results
