"""A graph, and the one way to rewrite it."""

from __future__ import annotations

import itertools
import operator
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from .arrays import leaves, map_nested
from .value import Origin, Value, coming_from, origin, remade


class Graph(NamedTuple):
    """Plain data: it knows no release of ACL, and holds no native object."""

    inputs: dict[str, Value]
    outputs: Any  # a value, or tuples, lists and dicts of them
    updates: tuple[tuple[Value, Value], ...]  # each state that is written, and its next value
    names: dict[str, Value]  # what each of the user's ops gave
    rest: Any = (
        None  # the later stages, if sizes depend on the data. The outputs are then what those read, by name
    )

    @property
    def results(self) -> list[Value]:
        return [*leaves(self.outputs), *(new for _, new in self.updates)]

    def values(self) -> list[Value]:
        """Those that the results depend on, each after its inputs."""
        return ancestry(self.results)

    def everything(self) -> list[Value]:
        """The same, with those that only have a name, and the states that are only written."""
        return ancestry([*self.results, *self.names.values(), *(state for state, _ in self.updates)])

    def states(self) -> list[Any]:
        """The States that it reads or writes."""
        values = [*self.values(), *(state for state, _ in self.updates)]
        return list(dict.fromkeys(value.attributes["state"] for value in values if value.op == "state"))

    def readers(self) -> Counter[Value]:
        return _readers(self.results, self.values())


def _readers(results: list[Value], values: list[Value]) -> Counter[Value]:
    return Counter(itertools.chain(results, *[set(value.inputs) for value in values]))


def ancestry(values: Iterable[Value], after: Value | None = None) -> list[Value]:
    """With `after`, only those that were made later than it."""
    start = -1 if after is None else after.serial
    waiting = [value for value in values if value.serial > start]
    seen = set(waiting)
    for value in waiting:  # it grows
        for one in value.inputs:
            if one is not None and one not in seen and one.serial > start:
                seen.add(one)
                waiting.append(one)
    return sorted(seen, key=operator.attrgetter("serial"))


def copy_of(value: Value, inputs: list[Any]) -> Value:
    """The same node on other inputs. Its shape rule runs again only if it might give something else."""
    if not inputs:
        return value
    for old, new in zip(value.inputs, inputs, strict=True):
        if new is not old and (new.op == "constant" or new.type != old.type):
            return remade(value, *inputs)
    return Value(value.op, tuple(inputs), value.attributes, value.type)


# Takes a value whose inputs are rewritten already, and tells how many read each of those.
Rewriter = Callable[[Value, Counter[Value]], Value | None]


def rewrite(graph: Graph, rule: Rewriter) -> Graph:
    """Puts what `rule` returns in each value's place. Names follow, and count as no readers."""
    values = graph.everything()
    old_readers = _readers(graph.results, graph.values() if graph.names else values)
    readers = Counter[Value]()
    new: dict[Value | None, Any] = {None: None}
    with coming_from(Origin()):
        for old in values:
            origin.set(old.origin)
            value = copy_of(old, list(map(new.__getitem__, old.inputs)))
            better = rule(value, readers)
            new[old] = value = value if better is None else better
            readers[value] = readers.get(value, 0) + old_readers.get(old, 0)
    return Graph(
        graph.inputs,
        map_nested(new.__getitem__, graph.outputs),
        tuple((new[state], new[value]) for state, value in graph.updates),
        {name: new[value] for name, value in graph.names.items()},
        graph.rest,
    )
