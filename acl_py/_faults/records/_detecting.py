"""What the remedies of BoxWithNonMaximaSuppressionLimit and GenerateProposalsLayer share."""

from __future__ import annotations

import functools

from ..term import Term


def fitting(boxes: Term, min_size: float, image: tuple[float, ...] = ()) -> Term:
    """A mask of the boxes that are large enough, and whose centres are inside an image of that size."""
    count = boxes.count // 4
    planes, masks = boxes.shaped(4, count).transposed(), []
    for axis in range(2):
        low, high = (planes.part((count,), (0, row)) for row in (axis, axis + 2))
        masks.append((high - low).combined("GreaterEqual", min_size - 1))  # a box includes its last pixel
        if image:
            masks.append(high + low < 2 * image[axis] - 1)
    return functools.reduce(lambda fits, mask: fits.select(mask, fits), masks)
