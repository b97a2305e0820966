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

import acl_py

from ..._generated.enums import DataType
from ..._mirror.layer import Configurable
from ..._rules import family_of
from ..._rules._common import computes_in_f16
from ..._values.signature import resolve
from ...errors import ValidationError
from .._draw import Draw
from .._problem import Data, Problem, Unsupported
from .._trial import Mismatch, Trial

_Function = TypeVar("_Function", bound=Callable[..., Problem])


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
        layer: type[Configurable] = getattr(acl_py, self.layer_name)
        return layer

    def draw(self, source: random.Random, wild: bool) -> Draw:
        return Draw(source, family=family_of(self.layer_name), backend=self.layer._backend, wild=wild)

    def problem(self, draw: Draw) -> Problem:
        problem = self.function(draw, **self.variant)
        if not _is_cpu_function(self.layer):
            args, kwargs = problem.arguments(Data.info)
            try:
                resolve([overload.validate for overload in self.layer._overloads], tuple(args), kwargs)
            except TypeError as error:
                raise Unsupported(str(error)) from None
        return problem

    def run(self, source: random.Random, *, wild: bool = False) -> float:
        """Returns the largest error, over two runs on different values. Raises Mismatch or Unsupported."""
        draw = self.draw(source, wild)
        problem = self.problem(draw)
        try:
            trial = Trial(self.layer, problem, source.randrange(2**32))
        except ValidationError as error:
            if wild or problem.may_refuse or self._may_lack(problem):
                raise Unsupported(str(error)) from None
            raise Mismatch(f"{self.layer_name}{problem} was refused: {error}") from None
        errors: list[float] = []
        try:
            errors.append(trial.check(problem))
            errors.append(trial.check(self.problem(draw.again())))
        except ValidationError as error:
            if wild or problem.may_refuse or self.layer._backend == "GC":  # its SOFT_RELU has a narrow range
                raise Unsupported(str(error)) from None
            raise Mismatch(f"{self.layer_name}{problem} refused its values: {error}") from None
        except Mismatch as error:
            raise Mismatch(
                f"{self.layer_name}{problem} [{trial.how}], run {len(errors) + 1}: {error}"
            ) from None
        return max(errors)

    def _may_lack(self, problem: Problem) -> bool:
        uses_f16 = any(data.data_type is DataType.F16 for data in problem.tensors())
        return not _is_cpu_function(self.layer) or (uses_f16 and not computes_in_f16(self.layer._backend))


def _is_cpu_function(layer: type[Configurable]) -> bool:
    """Cases are written for these. Other classes of a family may take fewer arguments, types and options."""
    return layer._backend in ("NE", "CPP") and issubclass(layer, acl_py.Layer)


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
