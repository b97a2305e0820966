"""A kernel or a pool that slides along one axis."""

from __future__ import annotations

from typing import NamedTuple


class Slide(NamedTuple):
    size: int  # of the input
    kernel: int
    stride: int = 1
    before: int = 0
    after: int = 0
    dilation: int = 1
    rounds_up: bool = False  # whether a last position may hang over the padding

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def padded(self) -> int:
        return self.before + self.size + self.after

    @property
    def positions(self) -> int:
        return (self.padded - self.span + (self.stride - 1) * self.rounds_up) // self.stride + 1

    def reach(self, positions: int) -> int:
        """Where the last of so many positions ends, counted in the input."""
        return (positions - 1) * self.stride + self.span - self.before

    @property
    def same_padding(self) -> int:
        """What both sides must add for a position at every stride of the input, as in the models' SAME."""
        return max(self.reach(-(-self.size // self.stride)) + self.before - self.size, 0)

    @property
    def overhang(self) -> int:
        """How far rounding up takes the last position beyond the padding."""
        return max(self.reach(self.positions) - self.size - self.after, 0)

    @property
    def floored(self) -> Slide:
        """The same positions, with more padding in place of rounding up."""
        return self._replace(after=self.after + self.overhang, rounds_up=False)

    @property
    def spread(self) -> int:
        """The output's size for a transposed convolution, whose padding is cropped off."""
        return self.reach(self.size) - self.after
