"""Cases: for each family of layers, a function that draws a problem and works out its answer with NumPy
alone.
"""

from __future__ import annotations

import functools
import importlib
import itertools
import pkgutil
import random
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..._faults.problem import Data, Problem, Unsupported
from ..._generated.enums import DataType
from ..._mirror.catalogue import class_named, native_of
from ..._mirror.layer import Configurable
from ..._mirror.request import is_raw
from ..._rules._common import computes_in_f16
from ..._rules.families import family_of
from ..._values.signature import NativeClass
from ...errors import ValidationError
from .._draw import Draw
from .._trial import Mismatch, Trial

_Function = TypeVar("_Function", bound=Callable[..., Problem])


class Passed(NamedTuple):
    error: float  # the largest
    faults: list[str]  # those whose remedies it needed


class Case(NamedTuple):
    """One variant of a case function, for one class."""

    layer_name: str
    function: Callable[..., Problem]
    variant: dict[str, Any]

    @property
    def name(self) -> str:
        labels = [str(getattr(value, "name", value)) for value in self.variant.values()]
        return "-".join([self.function.__name__, *labels])

    @property
    def layer(self) -> type[Configurable]:
        layer: type[Configurable] = class_named(self.layer_name)
        return layer

    @property
    def native(self) -> NativeClass:
        return native_of(self.layer)

    def draw(self, source: random.Random, wild: bool, hard: str = "") -> Draw:
        return Draw(
            source, family=family_of(self.layer_name), backend=self.native.backend, wild=wild, hard=hard
        )

    def problem(self, draw: Draw) -> Problem:
        with np.errstate(all="ignore" if draw.hard else None):
            problem = self.function(draw, **self.variant)
        for data in problem.tensors() if draw.hard else ():
            if data.expected is not None and data.expected.dtype.kind in "fc" and data.atol is None:
                largest = np.abs(data.expected[np.isfinite(data.expected)]).max(initial=0)
                data.atol = float(largest) * (1e-2 if data.data_type is DataType.F16 else 1e-4)
        if not _is_cpu_function(self.native):
            args, kwargs = problem.arguments(Data.info)
            try:
                self.native.match(tuple(args), kwargs, to_validate=True)
            except TypeError as error:
                raise Unsupported(str(error)) from None
        return problem

    def run(self, source: random.Random, *, wild: bool = False, hard: str = "") -> Passed:
        """Two runs on different values. Raises Mismatch or Unsupported."""
        draw = self.draw(source, wild, hard)
        problem, seed = self.problem(draw), source.randrange(2**32)
        try:
            trial = Trial(self.layer, problem, seed)
        except ValidationError as error:
            if wild or hard or problem.may_refuse or self._may_lack(problem) or is_raw():
                raise Unsupported(str(error)) from None
            raise Mismatch(f"{self.layer_name}{problem} was refused: {error}") from None
        errors: list[float] = []
        try:
            errors.append(trial.check(problem))
            second = self.problem(draw.again())
            errors.append((Trial(self.layer, second, seed) if trial.keeps_weights else trial).check(second))
        except ValidationError as error:
            if (
                wild or hard or problem.may_refuse or self.native.backend == "GC"
            ):  # its SOFT_RELU has a narrow range
                raise Unsupported(str(error)) from None
            raise Mismatch(f"{self.layer_name}{problem} refused its values: {error}") from None
        except Mismatch as error:
            raise Mismatch(
                f"{self.layer_name}{problem} [{trial.how}], run {len(errors) + 1}: {error}"
            ) from None
        return Passed(max(errors), trial.faults)

    def _may_lack(self, problem: Problem) -> bool:
        uses_f16 = any(data.data_type is DataType.F16 for data in problem.tensors())
        return not _is_cpu_function(self.native) or (uses_f16 and not computes_in_f16(self.native.backend))


def _is_cpu_function(native: NativeClass) -> bool:
    """Cases are written for these. Other classes of a family may take fewer arguments, types and options."""
    return native.backend in ("NE", "CPP") and native.role == "Layer"


_registered: dict[str, list[tuple[Callable[..., Problem], dict[str, Sequence[Any]]]]] = {}


def case(*families: str, backend: str = "", **variants: Sequence[Any]) -> Callable[[_Function], _Function]:
    """Registers `function(draw, **variant)` for classes named without their prefix, with each mix of
    `variants`.

    With `backend`, it is for that back end's classes alone.
    """

    def register(function: _Function) -> _Function:
        for family in families:
            _registered.setdefault(backend + family, []).append((function, variants))
        return function

    return register


@functools.cache
def _load() -> None:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")


def cases_for(layer_name: str) -> list[Case]:
    _load()
    return [
        Case(layer_name, function, dict(zip(variants, values, strict=True)))
        for key in (family_of(layer_name), layer_name[:2] + family_of(layer_name))
        for function, variants in _registered.get(key, ())
        for values in itertools.product(*variants.values())
    ]
