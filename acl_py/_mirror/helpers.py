"""Calls of ACL's free functions, such as quantize_qasymm8 and permute."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._transport import wire
from .._values.dimensions import Dimensions
from .._values.option import assign_fields, evaluate_call
from .._values.signature import Signature, resolve
from ..errors import ValidationError
from .request import is_raw

_MOST_STEPS = 2**31 - 256  # allows for the rounding of a float


def call_helper(signatures: Sequence[Signature], /, *args: Any, **kwargs: Any) -> Any:
    index, arguments = resolve(signatures, args, kwargs)
    signature = signatures[index]
    if signature.name.startswith("arm_compute.quantize_") and not is_raw():
        _check_quantizable(signature, *arguments)
    result = evaluate_call(signature, arguments)
    given = dict(zip(signature.names, args, strict=False), **kwargs)
    for parameter in signature.parameters:
        if parameter.updated:
            code = wire.invoke(f"{signature.key} {parameter.name}", *arguments)
            _assign(given[parameter.name], parameter.kind.evaluate(code))
    return result


def _assign(target: Any, source: Any) -> None:
    if isinstance(target, Dimensions):
        for axis in range(max(len(target), len(source))):  # ACL has dropped trailing 1s
            target[axis] = source[axis]
    else:
        assign_fields(target, source)


def _check_quantizable(signature: Signature, value: float, qinfo: Any, *rest: Any) -> None:
    """ACL counts the steps in an int before it saturates them."""
    name, scales = signature.name.partition(".")[2], qinfo.scale()
    channel = rest[0] if "channel_id" in signature.names else 0
    if channel >= len(scales) or not scales[channel]:
        raise ValidationError(f"{name}: {qinfo.scale()} has no scale above 0 for channel {channel}")
    if not abs(value / scales[channel]) + abs(qinfo.uniform().offset) < _MOST_STEPS:
        raise ValidationError(
            f"{name}: {value} is not within 2**31 steps of {scales[channel]:g}; clip it first"
        )
