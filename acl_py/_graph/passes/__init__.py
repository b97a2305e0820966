"""Passes. Each rewrites a graph to give the same results for less work, or in another precision."""

from __future__ import annotations

from ..executable import expanded
from ..graph import Graph, rewrite
from .folding import folded
from .fusion import fuse
from .half import in_float16
from .int8 import to_integers
from .simplify import simplifier


def fused(graph: Graph) -> Graph:
    return rewrite(rewrite(graph, simplifier()), fuse)


def optimized(graph: Graph, backend: str, precision: str = "float32") -> Graph:
    graph = fused(graph)
    if any(value.op == "dequantize" for value in graph.values()):
        graph = rewrite(graph, to_integers)
    if precision == "float16":
        graph = in_float16(folded(graph))
    return folded(expanded(graph, backend))
