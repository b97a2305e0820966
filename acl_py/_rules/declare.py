"""Runs the rule of a call."""

from __future__ import annotations

import functools
from typing import Any

from .._engine.operand import operands_in
from .._engine.plan import BAKED, KEEP, READ, WRITE
from .._generated.enums import DataLayout
from . import Rule, find
from .call import Call


def declare(call: Call, raw: bool) -> None:
    """Checks the arguments, fills in the empty outputs and assigns the roles."""
    names = call.overload.configure.names
    call.positions = dict(zip(names, range(len(names)), strict=True))
    rule = find(call.family, call.backend, names)
    try:
        _check_operands(call, rule is not None and rule.channels, rule is None or rule.scales)
        if rule is not None:
            _follow(call, rule)
            if rule.adds and (shared := find(call.family, "", names)):
                _follow(call, shared)
    except Exception:
        # Past a failed check a rule may work on nonsense. In raw mode the verdict on that is ACL's.
        if not (raw and call.has_failed):
            raise
        rule = None
    if rule is None:
        _trust_header(call)


@functools.cache
def _fitted(rule: Rule, names: tuple[str, ...]) -> tuple[dict[str, int], dict[str, Any], dict[str, str]]:
    positions = rule.positions(names)
    return positions, rule.defaults, {name: names[position] for name, position in positions.items()}


def _follow(call: Call, rule: Rule) -> None:
    positions, defaults, call.real_names = _fitted(rule, call.overload.configure.names)
    call.positions |= positions
    call.absent |= defaults
    rule.function(call, **{name: call.arguments[position] for name, position in positions.items()})


def _check_operands(call: Call, several_channels: bool, needs_scales: bool) -> None:
    signature = call.overload.configure
    for position in signature.tensors:
        for operand in operands_in(call.arguments[position]):
            spec = operand.spec
            if spec.size:
                call.require(several_channels or spec.channels == 1, operand, "must have one channel")
                call.require(spec.layout is not DataLayout.UNKNOWN, operand, "needs a data layout")
            # ACL's comments mark most outputs; the step catches any input that they mislabel.
            if not signature.parameters[position].writes:
                call.described(operand)
                if needs_scales:
                    call.quantization(operand)


def _trust_header(call: Call) -> None:
    """For a class that a newer ACL has added, all that is known is what its comments say."""
    flags = call.roles.flags
    for order, position in enumerate(flags):
        if call.overload.configure.parameters[position].writes:
            flags[position] = WRITE | KEEP
        elif not flags[position] & WRITE:
            flags[position] = READ | BAKED * bool(order)
