"""Any mirror layer as an op."""

from __future__ import annotations

from typing import Any

from .._engine.devices import device_of
from .._generated.enums import DataLayout
from .._graph.arrays import map_nested, pack
from .._graph.graph import Trace, layer_class
from .._graph.value import OUT, Result, Value, compute_all
from .._mirror.catalogue import native_of
from .._mirror.layer import Layer
from .._rules.families import family_of
from .._values.info import TensorInfo, spec_of
from .._values.kinds import TensorOf
from .._values.signature import Signature
from ._common import require
from ._eager import Data, op


@op()
def apply(layer: type[Layer], /, *args: Any, layout: str = "NCHW", **kwargs: Any) -> Data:
    """Runs a mirror class on configure's arguments, with arrays for tensors and the outputs left out.

    Axes and other options keep ACL's meaning. Pass a TensorInfo by keyword for an output that is optional or
    that only you can describe. Returns the outputs, then any inputs that the layer updates; one comes bare.
    """
    if not (isinstance(layer, type) and issubclass(layer, Layer)):
        raise TypeError(f"apply takes a layer's class, such as acl.NEReorgLayer, not {layer!r}")
    require(layout in DataLayout.__members__, f"layout must be a name such as 'NHWC', not {layout!r}")
    leaves: list[Any] = []
    map_nested(leaves.append, (args, kwargs))
    traces = [leaf.trace for leaf in leaves if isinstance(leaf, Value)]
    trace = traces[0] if traces else Trace(None, eager=True)
    chosen = native_of(layer)
    if device_of(chosen.backend) is not trace.device:
        chosen = layer_class(trace.backend, family_of(chosen.name))
    reasons = []
    for overload in chosen.overloads:
        try:
            arguments = _with_outputs(overload.configure, args, kwargs)
            results: list[Any] = compute_all(trace, chosen, (), arguments, DataLayout[layout])
        except TypeError as reason:
            reasons.append(str(reason))
        else:
            if not traces:  # a layer with no inputs, such as NERange, has run already
                results = [pack(value.source, value.element) for value in results]
            return results[0] if len(results) == 1 else tuple(results)
    raise TypeError("\n".join(dict.fromkeys(reasons)))


def _with_outputs(signature: Signature, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Every argument by name, in configure's order."""
    remaining, arguments = list(args), {}
    for parameter in signature.parameters:
        if parameter.name in kwargs:
            arguments[parameter.name] = map_nested(_as_result, kwargs[parameter.name])
        elif (
            parameter.writes
            and isinstance(parameter.kind, TensorOf)
            and parameter is not signature.parameters[0]
        ):
            if parameter.default is not None or parameter.name == "output":
                arguments[parameter.name] = OUT
        elif remaining:
            arguments[parameter.name] = remaining.pop(0)
    if remaining:
        raise TypeError(
            f"apply got {len(remaining)} argument(s) too many for {signature.name}; leave out the outputs"
        )
    return arguments | {name: item for name, item in kwargs.items() if name not in arguments}


def _as_result(item: Any) -> Any:
    return Result(**spec_of(item)._asdict()) if isinstance(item, TensorInfo) else item
