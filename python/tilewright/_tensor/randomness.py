"""The source of an imported model's random numbers.

A pipeline that draws any takes one more tensor, which holds a seed and an offset. Each random op
has its own stream, at that offset plus the op's number. The call then advances the offset past
them all, on the device, so even a replayed CUDA graph draws new numbers.
"""

from typing import Any, NamedTuple

import tilewright as tw
from tilewright._tensor.names import Names
from tilewright._tensor.types import Expr


class Stream(NamedTuple):
    """The first arguments of `tw.random_bits`."""

    seed: Expr
    offset: Expr


class Randomness:
    def __init__(self) -> None:
        self.state: tw.Input | None = None
        """The seed and the offset, once an op has asked for a stream."""
        self._streams = 0

    def new_stream(self, names: Names) -> Stream:
        if self.state is None:
            self.state = tw.Input(names.fresh("random_state"), tw.i64, [2])
        self._streams += 1
        return Stream(self.state[0], self.state[1] + (self._streams - 1))

    def advance(self, names: Names) -> Any:
        """The update that moves the offset past the streams of this call."""
        assert self.state is not None
        offset = tw.Func(names.fresh("next_random_offset"))
        offset[tw.Axis(names.axis("j"), 1)] = self.state[1] + self._streams
        return tw.update(self.state, [1], offset)
