"""Names for a graph's values that are the same at other shapes, in other processes and on other machines.

A value's name is a digest of how it is made from the inputs, so it differs in another branch of the function,
and in each round of a loop. It leaves out what follows from the shapes: sizes, and moves such as slices.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence, Set
from typing import NamedTuple

import numpy as np

from ..graph import Graph
from ..value import Value, array_of, held_by, steady_attributes

_SEEN_THROUGH = ("check", "reshape", "slice", "tile", "transpose")
_WEIGHTED = ("conv", "conv_transposed", "linear")


def _digest(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=10).hexdigest()


def _likeness(constant: Value) -> str:
    """Rough, as a constant that was computed on another CPU differs in its last bits."""
    values = array_of(constant).real
    largest = max(float(values.max()), -float(values.min()))
    places = np.linspace(0, values.size - 1, min(values.size, 256)).astype(np.int64)
    some = np.nan_to_num(values.flat[places].astype(np.float64), posinf=0, neginf=0)
    # No round number lies near the middle between two of these steps.
    steps = np.rint(some / (np.abs(some).max() or 1) * 31.4159).astype(np.int64)
    return _digest(f"{abs(largest):.3g}", steps.tolist())


def _maker(value: Value) -> str:
    """The op, with its options, its weights and its numbers."""
    inputs = []
    for at, x in enumerate(value.inputs):
        if held_by(x) and (x.size == 1 or (at and value.op in _WEIGHTED)):
            inputs.append(_likeness(x))
        else:
            inputs.append("absent" if x is None else "constant" if held_by(x) else "value")
    # Unlike repr, this does not depend on the version of NumPy.
    attributes = json.dumps(steady_attributes(value), default=np.generic.item, sort_keys=True)
    return _digest(value.op, attributes, inputs, value.type.dtype)


class _Descent(NamedTuple):
    name: str
    role: str  # as the name, but the rounds of a loop share one
    maker: str  # of the last op that did more than move it
    serial: int  # of that op too

    def forked(self, choices: Sequence[object]) -> _Descent:
        if not choices:
            return self
        return self._replace(name=_digest(self.name, choices), role=_digest(self.role, choices))


class Lineage:
    """`seen` is what the lineages of earlier graphs have `met`. While `learning`, this one will be added."""

    def __init__(self, graph: Graph, seen: Set[str], *, learning: bool = False) -> None:
        self.of: dict[Value, _Descent] = {}
        self.met: set[str] = set()
        self._seen, self._learning = seen, learning
        self._first_roles: dict[object, str] = {}
        for value in graph.values():
            if not held_by(value):
                is_moved = value.op in _SEEN_THROUGH and not held_by(value.inputs[0])
                self.of[value] = self._moved(value) if is_moved else self._made(value)
                self.met.add(self.of[value].name)

    def _moved(self, value: Value) -> _Descent:
        source = self.of[x := value.inputs[0]]
        if value.op != "slice":
            return source
        axis, *part = (value.attributes[name] for name in ("axis", "start", "count", "step"))
        return source.forked(self._unusual((source.name, axis, x.shape[axis]), part))

    def _made(self, value: Value) -> _Descent:
        sources = [self.of[x] for x in value.inputs if x is not None and not held_by(x)]
        makers = sorted({source.maker for source in sources})
        maker = _digest(value.op, makers) if value.op == "concatenate" else _maker(value)
        if value.op == "concatenate" and (self._learning or all(one.name in self._seen for one in sources)):
            # A loop's results are joined in any number, so the first round's stands for all that are known.
            sources = sorted(sources, key=lambda source: source.serial)[:1]
        name = _digest(maker, [source.name for source in sources])
        role = _digest(maker, [source.role for source in sources])
        choices = []
        for at, x in enumerate(value.inputs):
            if held_by(x):
                choices += self._unusual((name, at, x.shape), _likeness(x))
        descent = _Descent(name, role, maker, value.serial).forked(choices)
        site = value.origin, maker, *makers
        return descent._replace(role=self._first_roles.setdefault(site, descent.role))

    def _unusual(self, place: object, choice: object) -> list[object]:
        """The choice of a constant or a slice, if the first graph that had this place made others there.

        A place includes its sizes. So what changes with them, as a mask does, is never unusual.
        """
        if _digest(place) not in self._seen:
            self.met.update([_digest(place), _digest(place, choice)])
            return []
        return [] if _digest(place, choice) in self._seen else [choice]
