"""The phases of a transposed convolution along one spatial dimension (side).

Only some taps reach the outputs whose positions have a given remainder modulo the stride. With 3
taps, stride 2 and padding 1, y(2m) = x(m) w(1), and y(2m + 1) = x(m + 1) w(0) + x(m) w(2). Phases
with equally many taps read the same inputs, so a group of them is one convolution with more
filters: with 4 taps, y(2m - 1 + f) = x(m) w(f) + x(m - 1) w(f + 2) for both values of f.
"""

import math
from dataclasses import dataclass

from tilewright._tensor.types import Expr
from tilewright._tensor.values import Size, holds

_MOST_PHASES_APART = 3
"""With a longer stride, phases are always grouped, so that the number of Funcs stays small."""


@dataclass(frozen=True)
class Phases:
    """A group of `count` phases, whose phase f has the outputs stride * m + start + f * gap."""

    size: Size
    """The length of the whole output."""
    stride: int
    gap: int
    """The convolution's dilation."""
    padding: int
    first: int
    """The first tap of phase 0. Phase f starts with the tap first + f."""
    count: int
    taps: int

    @property
    def start(self) -> int:
        """Chosen so that m = 0 is the first m for which some phase has an output."""
        reach = (self.count - 1) * self.gap
        return (self.first * self.gap - self.padding + reach) % self.stride - reach

    @property
    def shape(self) -> list[Size]:
        """The extent of m and, for a group of several phases, that of f."""
        extent = (self.size - 1 - min(self.start, 0)) // self.stride + 1
        return [extent] if self.count == 1 else [extent, self.count]

    def source(self, m: Expr, t: Expr) -> Expr:
        """The position of the input that the phases multiply by their tap number t."""
        shift = (self.start + self.padding - self.first * self.gap) // self.stride
        return m + shift - t * (self.gap // self._common)

    def tap(self, f: Expr, t: Expr) -> Expr:
        return self.first + f + t * (self.stride // self._common)

    def has(self, position: Expr) -> Expr:
        if self.count == 1:
            return position % self.stride == self.start
        return ((position - self.start) % self._common == 0) & (self._f(position) < self.count)

    def indices_of(self, position: Expr) -> list[Expr]:
        """The m and f of an output that the group has."""
        if self.count == 1:
            return [position // self.stride]
        f = self._f(position)
        past = position - self.start if self.gap == 1 else position - self.start - f * self.gap
        return [past // self.stride, f]

    @property
    def _common(self) -> int:
        return math.gcd(self.stride, self.gap)

    def _f(self, position: Expr) -> Expr:
        period = self.stride // self._common
        inverse = pow(self.gap // self._common, -1, period)
        return (position - self.start) // self._common * inverse % period


def phases_of(
    size: Size,
    kernel: int,
    stride: int,
    padding: int,
    dilation: int,
    filters: Size | None,
    is_contiguous: bool,
) -> list[Phases]:
    """The phases that some tap reaches, in groups where that pays. `filters` is the number of
    output channels that read the same inputs, or None if they have no axis of their own.
    """
    period = stride // math.gcd(stride, dilation)
    fewest, longer = divmod(kernel, period)
    groups = [
        Phases(size, stride, dilation, padding, first, count, taps)
        for first, count, taps in ((0, longer, fewest + 1), (longer, period - longer, fewest))
        if count > 0 and taps > 0
    ]
    # Along the contiguous dimension one kernel should write all phases. It can compute a few single
    # phases, or one group. In a group of three, each filter's address would take two divisions.
    is_possible = filters is not None and (not is_contiguous or groups[0].count == stride == 2)
    if stride > _MOST_PHASES_APART or (is_possible and _pays(groups, filters)):
        return groups
    return [
        Phases(size, stride, dilation, padding, group.first + f, 1, group.taps)
        for group in groups
        for f in range(group.count)
    ]


def _pays(groups: list[Phases], filters: Size) -> bool:
    """A group may compute a few positions outside the output. That is worth it unless the side is
    short, or the filters alone are enough to fill the tensor cores' tiles.
    """
    needed = (groups[0].size - 1) // groups[0].stride + 1
    return not any(holds((group.shape[0] - needed) * filters > 4 * needed) for group in groups)
