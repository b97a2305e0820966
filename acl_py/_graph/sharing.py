"""Layers that serve every shape and every use, so that ACL packs each weight at most three times.

ACL configures a layer for one number of rows. But rows are independent: those of a product, the pixels of a
pointwise convolution, the images of a batch. So any number of them can be covered by tiles of a few heights.
"""

from __future__ import annotations

import functools
import itertools
import math
import weakref
from collections.abc import Collection, Hashable, Sequence

from .._engine.lifetimes import Arena
from .._engine.operand import Operand
from .._engine.plan import READ, WRITE, Plan, Step, Tile, Use
from .._engine.program import Program
from .._engine.runner import Locks
from .._engine.scratch import Scratch
from .._rules.own_steps import TILES
from . import primitives as p
from .executable import Executable
from .graph import Graph
from .placed import Lowered, Placed, Target, in_order, spec_of
from .types import Shape, Type, inverse
from .value import PRIMITIVES, Value, coming_from, held_by, remade

MAX_HEIGHTS = 3
_PRODUCTS = ("linear", "matmul", "integer_matmul")
_CONVOLUTIONS = ("conv", "conv_transposed")
_KERNEL_ROWS = 8  # ACL's matrix kernels work on about so many at once
_CALL_COST = 200_000  # of waking the threads for a tile, in multiplications
_WORTH_PACKING = 1.2  # a new height must save so much


def has_weights(value: Value) -> bool:
    if value.op not in (*_PRODUCTS, *_CONVOLUTIONS) or value.inputs[0].op == "constant":
        return False
    is_one_matrix = value.op in _CONVOLUTIONS or value.inputs[1].ndim == 2
    return is_one_matrix and all(x is None or x.op == "constant" for x in value.inputs[1:])


def repeats_a_weight(graph: Graph) -> bool:
    weights = [held_by(value.inputs[1]) for value in graph.values() if has_weights(value)]
    return len(set(weights)) < len(weights)


def _is_pointwise(value: Value) -> bool:
    if value.op != "conv" or value.attributes["method"] or value.attributes["groups"] > 1:
        return False
    is_dense: bool = value.attributes["stride"] == (1, 1) and value.attributes["sides"] == ((0, 0), (0, 0))
    return is_dense and value.inputs[1].shape[2:] == (1, 1)


def _cost(height: int, overhead: float, by_rows: bool) -> float:
    """In rows. Each tile also reads all the weights."""
    return overhead + (height + -height % _KERNEL_ROWS if by_rows and height > _KERNEL_ROWS else height)


@functools.lru_cache(maxsize=1024)
def _cover(
    count: int, heights: tuple[int, ...], overhead: float, by_rows: bool
) -> tuple[float, tuple[int, ...]]:
    """The cheapest tiles for at least so many rows, and their cost. `heights` fall."""
    height, smaller = heights[0], heights[1:]
    each, options = _cost(height, overhead, by_rows), []
    for times in {-(-count // height), count // height, max(count // height - 1, 0)}:
        left = count - times * height
        if left <= 0 or smaller:
            cost, rest = _cover(left, smaller, overhead, by_rows) if left > 0 else (0, ())
            options.append((times * each + cost, (height,) * times + rest))
    return min(options)


def tiles_for(count: int, known: Collection[int], multiplications: int, by_rows: bool) -> tuple[int, ...]:
    """The heights that cover so many rows, of which one may be new. A row takes so many `multiplications`."""
    if not known or count in known:
        return (count,)
    overhead = 2 * by_rows + _CALL_COST / multiplications

    def cover(*more: int) -> tuple[float, tuple[int, ...]]:
        return _cover(count, tuple(sorted({*known, *more}, reverse=True)), overhead, by_rows)

    small = _KERNEL_ROWS if by_rows else 1
    if len(known) == MAX_HEIGHTS - 1 and not any(small // 2 <= height <= small for height in known):
        choices = [small]  # the last must leave no number of rows badly served
    else:
        choices = [1, small, *(small * 4**power for power in range(1, 12) if small * 4**power < 2 * count)]
    best = min(map(cover, choices)) if len(known) < MAX_HEIGHTS else cover()
    return best[1] if best[0] * _WORTH_PACKING < cover()[0] else cover()[1]


class SharedLayer:
    """One layer with weights, configured for so many rows."""

    def __init__(self, executable: Executable, siblings: _Heights) -> None:
        self.executable = executable
        self._siblings = siblings  # which it keeps alive
        self._ready: Program | None = None
        self._holdings: dict[int, int] | None = None

    def program_beside(self, outer: Program) -> Program:
        executable, runner = self.executable, self.executable.runner
        with runner.lock:
            if self._ready is None or not runner.has_run or self._ready.era != outer.era:
                self._ready = None
                runner.prepare()  # makes it again, if it is outdated
                program = runner.program()
                program.let_move(executable.inputs[0].tensor.root, executable.outputs.tensor.root)
                self._ready, self._holdings = program, None
            return self._ready

    def expect_anything(self) -> None:
        if self.executable.runner.is_hopeful:
            self._ready = None
            self.executable.runner.expect_anything()

    def holdings(self) -> dict[int, int]:
        if self._holdings is None:
            self._holdings = self.executable.holdings()
        return self._holdings


class Commons:
    """What the executables of one pipeline share. A layer lasts for as long as one of them uses it."""

    def __init__(self, name: str, target: Target) -> None:
        self.lock, self.scratch, self.arena = Locks(), Scratch(), Arena()
        self._name, self._target = name, target._replace(watches_overflow=False)  # the outer plan watches
        self._layers = weakref.WeakValueDictionary[Hashable, _Heights]()

    def lower(self, value: Value, x: Placed) -> Placed | None:
        if not has_weights(value):
            return None
        by_rows = value.op in _PRODUCTS or _is_pointwise(value)
        inner = x.ndim - 1 if value.op in _PRODUCTS else 1
        order = (*(axis for axis in (x.order if by_rows else range(x.ndim)) if axis != inner), inner)
        x_row, y_row = (
            (shape[inner],) if by_rows else tuple(shape[axis] for axis in order[1:])
            for shape in (x.shape, value.shape)
        )
        rows = x.permuted(order).reshaped(-1, math.prod(x_row))
        weights = [(held_by(one), one.type) for one in value.inputs[1:] if one is not None]
        key = value.op, repr(value.attributes), x.type.shaped(x_row), *weights
        known = self._layers.setdefault(key, _Heights())
        work = value.inputs[1].size * math.prod(y_row[:-1])
        alive = dict(known)
        heights = tiles_for(rows.shape[0], alive, work, by_rows)
        alive.update({height: self._new(known, value, x_row, height) for height in set(heights) - set(alive)})
        layers = [alive[height] for height in heights]
        return _tiled(rows, value.type.shaped((rows.shape[0], math.prod(y_row))), heights, layers).laid_like(
            order, value.shape
        )

    def _new(self, known: _Heights, value: Value, row: Shape, height: int) -> SharedLayer:
        with coming_from(value.origin):
            x = source = Value("input", (), {}, value.inputs[0].type.shaped((height, *row)))
            if value.op in _CONVOLUTIONS:
                image = p.reshape(x, shape=(1, 1, *x.shape)) if len(row) == 1 else x
                x = p.transpose(image, axes=inverse((0, 2, 3, 1)))
            y = remade(value, x, *value.inputs[1:])
            y = p.transpose(y, axes=(0, 2, 3, 1)) if value.op in _CONVOLUTIONS else y
        graph = Graph({"rows": source}, y, (), {})
        layer = known[height] = SharedLayer(
            Executable(self._name, graph, self._target, None, self, is_tile=True), known
        )
        return layer


class _Heights(weakref.WeakValueDictionary[int, SharedLayer]):
    """The layers for one weight."""


def _tiled(rows: Placed, kind: Type, heights: Sequence[int], layers: Sequence[SharedLayer]) -> Placed:
    """The last tile starts early, and does some rows again. Only too few rows for one tile are padded."""
    lowering, count = rows.lowering, rows.shape[0]
    room = max(count, *heights)
    if room > count:
        sides = ((0, room - count), (0, 0))
        rows = (
            PRIMITIVES["pad"].lower(rows.type.resized(0, room), rows, sides=sides, value=0).typed(rows.type)
        )
    source, target = rows.tensor(), lowering.variable(spec_of(kind.resized(0, room)))
    starts = [
        min(end, room) - height for end, height in zip(itertools.accumulate(heights), heights, strict=True)
    ]
    tiles = tuple(
        Tile(layer, start * source.spec.size // room, start * target.spec.size // room)
        for layer, start in zip(layers, starts, strict=True)
    )
    plan = Plan()
    uses = Use(Operand("input", source), READ, 0), Use(Operand("output", target), WRITE, 1)
    plan.steps.append(Step(TILES, TILES.overloads[0], (), uses, "", managed=False, tiles=tiles))
    plan.specs = {source: source.spec, target: target.spec}
    lowering.layers.append(Lowered(lowering.value, plan, None))
    y = in_order(lowering, target, kind.resized(0, room))
    if room > count:
        y = PRIMITIVES["slice"].lower(kind, y, axis=0, start=0, count=count, step=1).typed(kind)
    return y
