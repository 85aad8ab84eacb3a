"""Convolutions of any rank, written as the catalogue writes them."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import tilewright as tw
from tilewright._tensor.builder import Op
from tilewright._tensor.ops.phases import Phases, phases_of
from tilewright._tensor.ops.products import factor
from tilewright._tensor.origins import Refusal
from tilewright._tensor.types import Expr, rounded
from tilewright._tensor.values import Index, Read, Size, Value, holds, is_one


class Window(NamedTuple):
    """How the window of a convolution or a pool moves along one spatial dimension (side)."""

    size: Size
    stride: Any = 1
    dilation: Any = 1
    before: Size = 0
    """The padding at the start of the side. A transposed convolution crops its result instead."""
    after: Size = 0


class _Layer:
    """What plain and transposed convolutions have in common."""

    def __init__(self, op: Op, x: Value, w: Value, groups: Size) -> None:
        self.op, self.x, self.w, self.groups = op, x, w, groups
        self.sides = w.rank - 2
        self.letters = "nk" + "opq"[-self.sides :]
        (self._c,) = op.axes([x.shape[1] // groups], "c")
        self.filters = op.shape[1] // groups
        """The number of output channels in one group."""

    def convolved(self, k: Expr, window: Sequence[Any], term: Any) -> Expr:
        """Sums pixel * tap over the window and the input channels. `term(channel, channel in its
        group)` gives the pixel and the tap. The contiguous axis is innermost.
        """
        c = self._c
        is_depthwise = not is_one(self.groups) and holds(c.extent == 1)
        channel = c if is_one(self.groups) else k // self.filters * c.extent + c
        axes = window if is_depthwise else [*window, c] if self.op.order[-1] == 1 else [c, *window]
        pixel, tap = term(channel, c)
        allows_tf32 = self.op.builder.tf32.convolution and not is_depthwise
        return tw.sum(axes, factor(self.x, pixel, allows_tf32) * factor(self.w, tap, allows_tf32))

    def finish(self, total: Value, bias: Value | None) -> Value:
        if bias is None:
            return self.op.result(total.read, self.letters)
        y = self.op.result(lambda at: total.read(at) + bias[at[1:2]], self.letters)
        y.unbiased = (total, bias)
        return y


def convolution(
    op: Op, x: Value, w: Value, bias: Value | None, sides: Sequence[Window], groups: Size
) -> Value:
    layer = _Layer(op, x, w, groups)
    is_padded = not all(holds(side.before == 0) and holds(side.after == 0) for side in sides)
    image = op.padded(x) if is_padded else x.read
    window = op.axes(w.shape[2:], "trs")

    def body(at: Index) -> Expr:
        n, k, *position = at
        source = [
            p * side.stride + r * side.dilation - side.before
            for p, r, side in zip(position, window, sides, strict=True)
        ]
        return layer.convolved(
            k, window, lambda channel, c: (image([n, channel, *source]), w.read([k, c, *window]))
        )

    return layer.finish(op.func("sum", op.shape, body, op.order, layer.letters), bias)


def transposed_convolution(
    op: Op, x: Value, w: Value, bias: Value | None, sides: Sequence[Window], groups: Size
) -> Value:
    steps = [(side.stride, side.before, side.dilation) for side in sides]
    return _Transposed(_Layer(op, x, w, groups), steps).result(bias)


class _Transposed:
    """Computes a transposed convolution by phases. A phase is the set of outputs whose positions
    have one remainder modulo the stride. Each phase is an ordinary convolution, so no inserted zero
    is ever multiplied.
    """

    def __init__(self, layer: _Layer, steps: Sequence[tuple[int, int, int]]) -> None:
        self.layer, self.op = layer, layer.op
        kernel, order, filters = layer.w.shape[2:], layer.op.order, layer.filters
        if not all(isinstance(size, int) for size in kernel):
            raise Refusal("needs a kernel of a fixed size")
        self.is_strided = any(stride > 1 for stride, _, _ in steps)
        # Phases can join the filters of a group only if the group has an axis of its own. A kernel
        # then takes one group at a time, so the group's channels must fill whole sectors.
        self.splits_groups = (
            self.is_strided
            and not is_one(layer.groups)
            and isinstance(filters, int)
            and filters >= (16 if order[-1] == 1 else 2)
        )
        joined = filters if self.splits_groups or is_one(layer.groups) else None
        self.by_side = [
            phases_of(self.op.shape[d], kernel[d - 2], *steps[d - 2], joined, order[-1] == d)
            for d in range(2, self.op.rank)
        ]

    def result(self, bias: Value | None) -> Value:
        if not self.is_strided:
            return self.layer.finish(self._sum([side[0] for side in self.by_side], "sum"), bias)
        parts = [self._phase(sides, bias) for sides in itertools.product(*self.by_side)]

        def among(at: Index, parts: Sequence[Read], coarse: Index, side: int) -> Expr:
            """Selects along one side at a time, so that each can be partitioned on its own."""
            if side == self.layer.sides:
                return parts[0](coarse)
            groups, position = self.by_side[side], at[2 + side]
            value: Expr = None
            if sum(group.count for group in groups) < groups[0].stride:
                value = 0.0 if bias is None else bias[at[1:2]]  # No tap reaches the other phases.
            share = len(parts) // len(groups)
            for n, group in enumerate(groups):
                inner = [*coarse, *group.indices_of(position)]
                own = among(at, parts[n * share : (n + 1) * share], inner, side + 1)
                value = own if value is None else tw.select(group.has(position), own, value)
            return value

        def interleaved(at: Index) -> Expr:
            n, k, filters = at[0], at[1], self.layer.filters
            return among(
                at, parts, [n, k // filters, k % filters] if self.splits_groups else [n, k], 0
            )

        return self.op.result(interleaved, self.layer.letters)

    def _letters(self, sides: Sequence[Phases]) -> list[str]:
        """The names of the axes that stand for each dimension of the result."""
        names = zip(self.layer.letters[2:], "efg"[-len(sides) :], sides, strict=True)
        spatial = (p + phase * (side.count > 1) for p, phase, side in names)
        return ["n", "hk" if self.splits_groups else "k", *spatial]

    def _channel(self, at: Index) -> Expr:
        return at[1] * self.layer.filters + at[2] if self.splits_groups else at[1]

    def _sum(self, sides: Sequence[Phases], role: str) -> Value:
        """Defines the convolution that gives one group of phases along each side."""
        op, layer, image = self.op, self.layer, self.op.padded(self.layer.x)
        window = op.axes([side.taps for side in sides], "trs")
        channels = [layer.groups, layer.filters] if self.splits_groups else [op.shape[1]]

        def body(at: Index) -> Expr:
            k, rest = self._channel(at), list(at[1 + len(channels) :])
            source, tap = [], [k % layer.filters]
            for side, t in zip(sides, window, strict=True):
                source.append(side.source(rest.pop(0), t))
                tap.append(side.tap(rest.pop(0) if side.count > 1 else 0, t))
            return layer.convolved(
                k, window, lambda c, _: (image([at[0], c, *source]), layer.w.read([c, *tap]))
            )

        names = self._letters(sides)
        letters = "".join(names)
        shape = [op.shape[0], *channels, *(size for side in sides for size in side.shape)]
        order = tuple(letters.index(letter) for d in op.order for letter in names[d])
        return op.func(role, shape, body, order, letters)

    def _phase(self, sides: Sequence[Phases], bias: Value | None) -> Read:
        """Defines one group of phases along each side. It includes the bias and has the result's
        type, so that it is stored in no more bits than the result, if it is stored at all.
        """
        op = self.op
        role = "_".join(["phase", *(str(side.start % side.stride) for side in sides)])
        total = self._sum(sides, f"{role}_sum")

        def finished(at: Index) -> Expr:
            value = total.read(at)
            return rounded(value if bias is None else value + bias[[self._channel(at)]], op.dtype)

        phase = op.func(role, total.shape, finished, total.order, "".join(self._letters(sides)))
        # The index of a phase in its group is in range wherever it is used, but not provably so.
        return op.padded(phase) if any(side.count > 1 for side in sides) else phase.read
