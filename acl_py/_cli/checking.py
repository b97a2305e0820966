"""acl-py run --check."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._graph.arrays import QuantizedArray
from .._model.model import Node
from .._pipeline import Pipeline
from ..testing._close import assert_within, largest_of

_EXACT, _ROUGH = 1e-3, 5e-2
_ROUNDING = 1e-5  # a result that is no more than this part of what feeds it is zero but for rounding


class Judge(ABC):
    """Another runtime, which has run the model on the same inputs."""

    name: str
    results: dict[str, Any]
    links: Sequence[tuple[Sequence[str], Sequence[str]]]  # what each node reads and gives
    is_quantized: bool

    @abstractmethod
    def every_value(self) -> dict[str, Any]: ...

    @abstractmethod
    def nodes(self) -> Sequence[Node]:
        """As acl_py reads them."""


def _largest(values: dict[str, Any]) -> dict[str, float]:
    """Of those that are real numbers."""
    return {
        name: largest_of(one)
        for name, one in values.items()
        if isinstance(one, QuantizedArray) or np.asarray(one).dtype.kind in "fc"
    }


def _scales(judge: Judge, values: dict[str, Any]) -> dict[str, float]:
    """What the tolerance of each float is a part of: its largest magnitude, unless that is only rounding.

    It then has the scale of its node's smallest input, so a small product is still held to its own size.
    That counts as at most 1, so that a mask's huge values excuse nothing.
    """
    scales = _largest(values)
    for inputs, outputs in judge.links:
        feeding = min([1.0, *(scales[name] for name in inputs if scales.get(name))])
        for name in outputs:
            if name in scales and scales[name] <= _ROUNDING * feeding:
                scales[name] = feeding
    return scales


def _compare(found: dict[str, Any], expected: dict[str, Any], allowed: dict[str, float]) -> None:
    """Our plain int8 values have the judge's scales."""
    ours = {
        name: QuantizedArray(found[name], one.scale, one.zero_point)
        if isinstance(one, QuantizedArray)
        else found[name]
        for name, one in expected.items()
    }
    assert_within(ours, expected, allowed)


def check(
    judge: Judge,
    pipe: Pipeline,
    inputs: dict[str, Any],
    results: dict[str, Any],
    tolerance: float | None,
    is_rough: bool,
) -> int:
    """A quantized model is held to less, as one step's difference in rounding is passed on."""
    if tolerance is None:
        tolerance = _ROUGH if is_rough or judge.is_quantized else _EXACT
    expected, every_value = judge.results, functools.cache(judge.every_value)
    scales = _largest(expected)
    if min(scales.values(), default=1) <= _ROUNDING:
        scales = _scales(judge, every_value())
    try:
        _compare(results, expected, {name: tolerance * scales.get(name, 0) for name in expected})
    except AssertionError as error:
        print(f"check against {judge.name} failed: {error}")
    else:
        print(f"check passed: within {tolerance:g} of each output's largest value under {judge.name}")
        return 0
    for state in pipe.states:
        state.reset()
    found, inner = pipe.intermediates(**inputs), every_value()
    titles = {title: name for node in judge.nodes() for title, name in node.titles().items()}
    # A value inside a function has another name there.
    names = {title: titles[title] for title in found if titles.get(title) in inner}
    scales = _scales(judge, inner)
    try:
        _compare(
            found,
            {title: inner[name] for title, name in names.items()},
            {title: tolerance * scales.get(name, 0) for title, name in names.items()},
        )
    except AssertionError as error:
        print(f"among the nodes, {error}")
    return 1
