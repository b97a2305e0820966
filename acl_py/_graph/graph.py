"""A graph, and the one way to rewrite it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from .arrays import leaves, map_nested
from .value import Value, coming_from, remade


class Graph(NamedTuple):
    """Plain data: it knows no release of ACL, and holds no native object."""

    inputs: dict[str, Value]
    outputs: Any  # a value, or tuples, lists and dicts of them
    updates: tuple[tuple[Value, Value], ...]  # each state that is written, and its next value
    names: dict[str, Value]  # what each of the user's ops gave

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
        counts = Counter(self.results)
        for value in self.values():
            counts.update({one for one in value.inputs if one is not None})
        return counts


def ancestry(values: Iterable[Value]) -> list[Value]:
    waiting = list(values)
    seen = set(waiting)
    while waiting:
        for one in waiting.pop().inputs:
            if one is not None and one not in seen:
                seen.add(one)
                waiting.append(one)
    return sorted(seen, key=lambda value: value.serial)


# Takes a value whose inputs are rewritten already, and tells how many read each of those.
Rewriter = Callable[[Value, Counter[Value]], Value | None]


def rewrite(graph: Graph, rule: Rewriter) -> Graph:
    """Puts what `rule` returns in each value's place. Names follow, and count as no readers."""
    old_readers, readers = graph.readers(), Counter[Value]()
    new: dict[Value | None, Any] = {None: None}
    for old in graph.everything():
        with coming_from(old.origin):
            value = remade(old, *[new[one] for one in old.inputs]) if old.inputs else old
            better = rule(value, readers)
        new[old] = value if better is None else better
        readers[new[old]] += old_readers[old]
    return Graph(
        graph.inputs,
        map_nested(new.__getitem__, graph.outputs),
        tuple((new[state], new[value]) for state, value in graph.updates),
        {name: new[value] for name, value in graph.names.items()},
    )
