"""Equal calls are planned once. A template is the plan of a call on tensors that have no memory."""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable
from typing import Any

from .._engine.devices import HOST
from .._engine.plan import WRITE, Plan, Step, Use
from .._engine.storage import Alias, RootStorage, Storage
from .._values.info import Spec, TensorInfo, spec_of
from .._values.option import Option, map_bound, recipe_of
from .._values.scalars import PixelValue, QuantizationInfo
from .._values.signature import Signature

MAX_TEMPLATES, MAX_CONSTANT_BYTES = 256, 1 << 16
_templates: dict[Hashable, _Template] = {}  # the least recently used first


class _Template:
    def __init__(self, plan: Plan, storages: list[Storage]) -> None:
        self._plan, self._storages = plan, storages
        plan.steps = [step._replace(encoded=[]) for step in plan.steps]
        private = [storage for storage in plan.specs if storage not in storages]
        self._temporaries = [storage for storage in private if storage.memory is None]
        constants = set(private) - set(self._temporaries)
        written = {use.operand.storage for step in plan.steps for use in step.uses if use.flags & WRITE}
        self.is_worth_keeping = (
            constants.isdisjoint(written)
            and sum(storage.spec.size for storage in constants) <= MAX_CONSTANT_BYTES
            and all(storage.root.device is HOST for storage in constants)  # a GPU's end with their worker
        )

    def on(self, storages: list[Storage]) -> Plan:
        new: dict[Storage, Storage] = dict(zip(self._storages, storages, strict=True))
        for temporary in self._temporaries:
            new[temporary] = RootStorage(temporary.root.device, temporary.spec)
        old, plan = self._plan, Plan(self._plan.raw)
        plan.specs = {new.get(storage, storage): spec for storage, spec in old.specs.items()}
        plan.fills = [new[storage] for storage in old.fills]
        plan.checks = [check._replace(operand=check.operand.on(new)) for check in old.checks]
        plan.steps = [_step_on(step, new) for step in old.steps]
        return plan


def _step_on(step: Step, new: dict[Storage, Storage]) -> Step:
    operands = {use.operand: use.operand.on(new) for use in step.uses}
    uses = tuple([Use(operands[operand], flags, parameter) for operand, flags, parameter in step.uses])
    arguments = step.arguments and map_bound(
        step.overload.configure, step.arguments, lambda old, _: operands[old]
    )
    return Step(step.native, step.overload, arguments, uses, *step[4:])


def _spec_key(spec: Spec) -> Hashable:
    return spec[:4], spec.quantization.__reduce__(), spec[5:]


def _key(item: Any, storages: dict[Storage, int]) -> Hashable:
    """Equal only for arguments that are the same in every way. It numbers the storages that it meets."""
    if item is None or isinstance(item, (int, enum.Enum, type)):
        return item
    if isinstance(item, Storage):
        return storages.setdefault(item, len(storages)), _spec_key(item.spec)
    if isinstance(item, tuple):
        return tuple([_key(inner, storages) for inner in item])
    if isinstance(item, Option):
        return tuple([(line.code, _key(line.arguments, storages)) for line in recipe_of(item)])
    if isinstance(item, TensorInfo):
        return _spec_key(spec_of(item))
    if isinstance(item, (PixelValue, QuantizationInfo)):
        return _key(item.__reduce__(), storages)
    return repr(item)  # which tells 0.0 from -0.0


def _likes_of(storages: list[Storage]) -> list[Storage]:
    """With no memory, but with the same descriptions, and sharing roots in the same way."""
    roots = {storage.root: RootStorage(storage.root.device, storage.root.spec) for storage in storages}
    return [roots[one.root] if one is one.root else Alias(roots[one.root], one.spec) for one in storages]


def planned(
    plan: Callable[[tuple[Any, ...]], Plan], kind: Hashable, signature: Signature, arguments: tuple[Any, ...]
) -> Plan:
    """plan(arguments), which must follow from `kind` and from the arguments' descriptions alone."""
    numbers: dict[Storage, int] = {}
    described = _key(arguments, numbers)
    storages = list(numbers)
    roots = [storage.root for storage in storages]
    key = kind, described, tuple(map(roots.index, roots))
    template = _templates.pop(key, None)
    if template is None:
        likes = _likes_of(storages)
        on_likes = map_bound(
            signature, arguments, lambda one, _: likes[numbers[one]] if isinstance(one, Storage) else one
        )
        template = _Template(plan(on_likes), likes)
    if template.is_worth_keeping:
        _templates[key] = template
    if len(_templates) > MAX_TEMPLATES:
        for old in list(_templates)[: MAX_TEMPLATES // 4]:
            _templates.pop(old, None)
    return template.on(storages)
