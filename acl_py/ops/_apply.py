"""Any mirror layer as an op."""

from typing import Any

from .._generated.enums import DataLayout
from .._graph import primitives as p
from .._graph.arrays import unpack
from .._graph.constants import copied
from .._graph.primitives.foreign import encode, result_types
from .._graph.types import require
from .._graph.value import Value, constant_of
from .._mirror.catalogue import native_of
from .._mirror.layer import Layer
from .._mirror.tensor import BaseTensor
from .._rules.families import family_of
from .._values.info import TensorInfo
from .._values.kinds import Items, TensorOf
from .._values.signature import Parameter, Signature
from ._op import untyped_op


@untyped_op
def apply(layer: type[Layer], /, *args: Any, layout: str = "NCHW", **kwargs: Any) -> Any:
    """Runs a mirror class on configure's arguments, with arrays for tensors and the outputs left out.

    Axes and other options keep ACL's meaning. Pass a TensorInfo by keyword for an output that is optional or
    that only you can describe; for a list of outputs, such as NESplit's, pass their number or their infos.
    Returns the outputs, then any inputs that the layer updates; one comes bare.
    """
    if not (isinstance(layer, type) and issubclass(layer, Layer)):
        raise TypeError(f"apply takes a layer's class, such as acl.NEReorgLayer, not {layer!r}")
    require(layout in DataLayout.__members__, f"layout must be a name such as 'NHWC', not {layout!r}")
    native, reasons = native_of(layer), []
    for overload in native.overloads:
        try:
            return _applied(native.name, _with_outputs(overload.configure, args, kwargs), layout)
        except TypeError as reason:
            reasons.append(str(reason))
    raise TypeError("\n".join(dict.fromkeys(reasons)))


def _applied(name: str, named: dict[str, Any], layout: str) -> Value | tuple[Value, ...]:
    inputs: list[Value] = []
    # Every other layer subtracts its offsets, as a QuantizedArray means.
    adds_offsets = family_of(name) == "GEMMLowpMatrixMultiplyCore"

    def slot(item: Any) -> int | None:
        if isinstance(item, BaseTensor):  # inside an LSTMParams
            array, kind = unpack(item)
            item = constant_of(copied(array), kind)
        if not isinstance(item, Value):
            return None
        if adds_offsets and len(item.type.scale) == 1:
            item = p.retype(item, dtype=item.type.dtype, scale=item.type.scale, zero_point=-item.zero_point)
        inputs.append(p.cast(item, dtype="uint8") if item.type.dtype == "bool" else item)
        return len(inputs) - 1

    arguments = encode(list(named.items()), slot)
    types, updated = result_types(tuple(inputs), name, arguments, layout)
    bundle = p.apply(
        *inputs,
        layer=name,
        arguments=arguments,
        layout=layout,
        updated=tuple(updated),
        types=tuple(map(tuple, types)),
    )
    results = tuple(p.pick(bundle, index=index) for index in range(len(types)))
    return results[0] if len(results) == 1 else results


def _is_output(parameter: Parameter, signature: Signature) -> bool:
    # A layer that works in place has its input marked as written.
    return (
        parameter.writes
        and isinstance(parameter.kind, (TensorOf, Items))
        and parameter is not signature.parameters[0]
    )


def _with_outputs(signature: Signature, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Every argument by name, in configure's order, with infos for the outputs."""
    remaining, arguments = list(args), {}
    for parameter in signature.parameters:
        name, is_list = parameter.name, _is_output(parameter, signature) and isinstance(parameter.kind, Items)
        if name in kwargs:
            given = kwargs[name]
            arguments[name] = [TensorInfo()] * given if is_list and isinstance(given, int) else given
        elif is_list:
            raise TypeError(f"apply needs the number of outputs for {signature.name}; pass {name}=COUNT")
        elif _is_output(parameter, signature):
            if parameter.default is not None or name == "output":
                arguments[name] = TensorInfo()
        elif remaining:
            arguments[name] = remaining.pop(0)
    if remaining:
        raise TypeError(
            f"apply got {len(remaining)} argument(s) too many for {signature.name}; leave out the outputs"
        )
    return arguments | {name: item for name, item in kwargs.items() if name not in arguments}
