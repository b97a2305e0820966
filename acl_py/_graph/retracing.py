"""Tracing a function again for other shapes, which gives the same weights or an error."""

from __future__ import annotations

import dataclasses
import functools
import weakref
import zlib
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._engine.memory import address_of
from .._transport import fork
from .._values.data_types import Array
from ..errors import StateError
from .constants import Constant, Held, copied
from .graph import Graph
from .trace import Trace
from .types import Type
from .value import Origin, Value, held_by, steady_attributes

Types = Mapping[str, Type]
_KEPT = 64  # the most traces that are remembered for one site
_ALIKE = 3  # and the most that are repeated for it, as a number such as 1 / len(x) is new at each shape


def _checksum(array: Array) -> int:
    return zlib.crc32(array.ravel("K").view(np.uint8).data)


@dataclasses.dataclass
class _Owner:
    """An array of the user's, as it was first used."""

    array: weakref.ref[Array]
    checksum: int
    types: Types
    copies: dict[Any, Held] = dataclasses.field(default_factory=dict)
    has_changed: bool = False
    is_scratch: bool = False  # the function itself fills it


class _Originals:
    """Where an array that the function used has changed since, this gives its first values."""

    def __init__(self) -> None:
        self._owners: dict[int, _Owner] = {}

    def refresh(self) -> list[Types]:
        """Returns the inputs for which the arrays that have changed were first used."""
        for key, owner in list(self._owners.items()):
            if (array := owner.array()) is None:
                del self._owners[key]
            else:
                owner.has_changed = not owner.is_scratch and _checksum(array) != owner.checksum
        return list({id(one.types): one.types for one in self._owners.values() if one.has_changed}.values())

    def copy_of(self, types: Types, array: Array) -> Held:
        whole = array
        while isinstance(whole.base, np.ndarray):
            whole = whole.base
        owner = self._owners.get(id(whole))
        if owner is None or owner.array() is not whole:
            owner = self._owners[id(whole)] = _Owner(weakref.ref(whole), _checksum(whole), types)
        if owner.has_changed and _checksum(whole) == owner.checksum:
            owner.has_changed, owner.is_scratch = False, True
        part = address_of(array), array.shape, array.strides, array.dtype
        if not owner.has_changed:
            held = copied(array)
            if array.size == whole.size:  # a part may depend on the shape, and is not kept
                owner.copies.setdefault(part, held)
            return held
        if part not in owner.copies:
            raise StateError(
                f"an array of shape {whole.shape} has changed since this Pipeline first used it; "
                "build another"
            )
        return owner.copies[part]


class _Site(NamedTuple):
    """The constants and the numbers that one op on one line was given."""

    size: int
    shapes: int  # a hash, as is the next
    contents: int


class _Traced(NamedTuple):
    types: Types
    sites: dict[Origin, _Site]


_checksums: weakref.WeakKeyDictionary[Constant, int] = weakref.WeakKeyDictionary()


def _contents(value: Value) -> str:
    if (held := held_by(value)) is None:
        return repr(steady_attributes(value))
    if held.constant not in _checksums:
        _checksums[held.constant] = _checksum(np.ascontiguousarray(held.constant.array))
    return repr((_checksums[held.constant], held.moves, value.type))


def _sites_of(graph: Graph) -> dict[Origin, _Site]:
    given = {Origin("a result"): [value for value in graph.results if held_by(value)]}
    for value in graph.values():
        if value.inputs:
            found = given.setdefault(value.origin, [])
            found += [one for one in value.inputs if held_by(one)]
            if steady_attributes(value):
                found.append(value)
    return {
        site: _Site(
            sum(one.size if held_by(one) else 1 for one in values),
            hash(tuple(one.shape for one in values if held_by(one))),
            hash(tuple(map(_contents, values))),
        )
        for site, values in given.items()
        if values
    }


class Retracer:
    """A new constant may follow from the new shapes, as a mask does, or from weights that have changed, as
    w.astype("f") does. To tell which, earlier shapes are traced again, and must give what they gave.
    """

    def __init__(self, function: Callable[..., Any], title: str) -> None:
        self._function, self._title = function, title
        self._originals, self._lock = _Originals(), fork.Lock()
        self._first: _Traced | None = None
        self._earlier: dict[Origin, list[_Traced]] = {}  # those that differ at a site, the largest first

    def graph(self, types: Types) -> Graph:
        with self._lock:
            for earlier in self._originals.refresh():  # an array that the function fills gets its values back
                self._trace(earlier)
            graph = self._trace(types)
            traced = _Traced(types, _sites_of(graph))
            news = [
                site
                for site, given in traced.sites.items()
                if all(one.sites[site] != given for one in self._earlier.get(site, ()))
            ]
            witnesses = {id(one): one for site in news for one in self._witnesses(site, traced.sites[site])}
            for witness in witnesses.values():
                self._require_the_same(witness)
            self._first = self._first or traced
            for site in news:
                self._remember(site, traced)
            return graph

    def _trace(self, types: Types) -> Graph:
        trace = Trace(copy=functools.partial(self._originals.copy_of, types))
        return trace.graph(self._function, types, self._title)

    def _witnesses(self, site: Origin, given: _Site) -> list[_Traced]:
        """Weights keep their shape as they change, and the longest slice of a table holds the others."""
        if site not in self._earlier:
            return [self._first] if self._first else []
        alike = [one for one in self._earlier[site] if one.sites[site].shapes == given.shapes]
        return alike[:_ALIKE] or self._earlier[site][:1]

    def _require_the_same(self, witness: _Traced) -> None:
        # By their order: if the function is an op itself, its site is the line of the latest call.
        again = list(_sites_of(self._trace(witness.types)).values())
        if again != list(witness.sites.values()):
            site = next((site for site, given in witness.sites.items() if given not in again), "an op")
            raise StateError(
                f"{self._title}: an array or a number of {site} has changed since this Pipeline first "
                "used it, so these shapes would get other weights; build another, or make it an input"
            )

    def _remember(self, site: Origin, traced: _Traced) -> None:
        known = [*self._earlier.get(site, ()), traced]
        self._earlier[site] = sorted(known, key=lambda one: -one.sites[site].size)[:_KEPT]
