"""Where Winograd's method does not pay.

ACL takes it wherever it can. It saves products, but its weights are up to four times as large, and each run
reads them from memory. On a small image, each weight serves too few products to make up for that.
"""

from __future__ import annotations

import math

from ..types import Type

# For each kernel that ACL transforms, the outputs in one of its tiles.
_TILES = {
    (3, 3): (4, 4), (5, 5): (2, 2),
    (1, 3): (1, 6), (1, 5): (1, 4), (1, 7): (1, 2),
    (3, 1): (6, 1), (5, 1): (4, 1), (7, 1): (2, 1),
}  # fmt: skip
_PRODUCTS_PER_INSTRUCTION = 3  # of ACL's float32 matrix kernels
_INSTRUCTIONS_PER_BYTE = 2  # what four cores could execute while a byte comes from memory
_FEW_WEIGHTS = 1 << 15  # so few may well stay in the cache


def _cost(weights: int, uses: int) -> float:
    """In float32 instructions. Float16 halves both terms, so it makes the same choice."""
    return weights * (uses / _PRODUCTS_PER_INSTRUCTION + 4 * _INSTRUCTIONS_PER_BYTE)


def winograd_costs_more(y: Type, filters: tuple[int, ...]) -> bool:
    """Than the plain sums of a convolution of stride 1. `filters` is the shape of its weights."""
    (batch, _, *image), kernel = y.shape, (filters[2], filters[3])
    if kernel not in _TILES or math.prod(filters) < _FEW_WEIGHTS:
        return False
    tile = _TILES[kernel]
    tiles = math.prod(math.ceil(size / step) for size, step in zip(image, tile, strict=True))
    transformed = math.prod(size + step - 1 for size, step in zip(kernel, tile, strict=True))
    return _cost(transformed, batch * tiles) > _cost(math.prod(kernel), batch * math.prod(image))
