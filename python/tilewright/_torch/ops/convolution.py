"""Convolutions of any rank, written as the catalogue writes them."""

import itertools
from collections.abc import Sequence
from typing import Any

import tilewright as tw
from tilewright._torch.builder import Op
from tilewright._torch.ops.phases import Phases, phases_of
from tilewright._torch.ops.products import factor
from tilewright._torch.origins import Refusal
from tilewright._torch.registry import lowers
from tilewright._torch.values import (
    Expr,
    Index,
    Read,
    Size,
    Value,
    channels_last,
    holds,
    is_one,
    rounded,
)


def per_side(numbers: Any, sides: int) -> list[Any]:
    """Returns one number for each spatial dimension (side). ATen lets one number stand for all."""
    given = list(numbers) if isinstance(numbers, list | tuple) else [numbers]
    return given * sides if len(given) == 1 else given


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


@lowers("convolution")
def convolution(
    op: Op,
    x: Value,
    w: Value,
    bias: Value | None,
    stride: Any,
    padding: Any,
    dilation: Any,
    transposed: bool,
    output_padding: Any,
    groups: Size,
) -> Value:
    if op.rank > 3 and channels_last(op.rank) in (x.order, w.order):
        # Eager gives a channels-last result when it uses cuDNN, but export switches cuDNN off.
        op.order = channels_last(op.rank)
    layer = _Layer(op, x, w, groups)
    steps = list(
        zip(*(per_side(it, layer.sides) for it in (stride, padding, dilation)), strict=True)
    )
    if transposed:
        return _transposed(layer, steps, bias)
    image = x.read if all(holds(pad == 0) for _, pad, _ in steps) else op.padded(x)
    window = op.axes(w.shape[2:], "trs")

    def body(at: Index) -> Expr:
        n, k, *position = at
        source = [
            p * step + r * gap - pad
            for p, r, (step, pad, gap) in zip(position, window, steps, strict=True)
        ]
        return layer.convolved(
            k, window, lambda channel, c: (image([n, channel, *source]), w.read([k, c, *window]))
        )

    return layer.finish(op.func("sum", op.shape, body, op.order, layer.letters), bias)


def _transposed(layer: _Layer, steps: Sequence[tuple[int, int, int]], bias: Value | None) -> Value:
    """Lowers a transposed convolution by phases. A phase is the set of outputs whose positions have
    one remainder modulo the stride. Each phase is an ordinary convolution, so no inserted zero is
    ever multiplied.
    """
    op, kernel = layer.op, layer.w.shape[2:]
    if not all(isinstance(size, int) for size in kernel):
        raise Refusal("needs a kernel of a fixed size")
    filters = layer.filters if is_one(layer.groups) else None
    by_side = [
        phases_of(op.shape[d], kernel[d - 2], *steps[d - 2], filters, op.order[-1] == d)
        for d in range(2, op.rank)
    ]
    if all(stride == 1 for stride, _, _ in steps):
        return layer.finish(_phase_sum(layer, [side[0] for side in by_side], "sum"), bias)
    parts = [_phase(layer, sides, bias) for sides in itertools.product(*by_side)]

    def among(at: Index, parts: Sequence[Read], coarse: Index, side: int) -> Expr:
        """Selects along one side at a time, so that each can be partitioned on its own."""
        if side == layer.sides:
            return parts[0](coarse)
        groups, position = by_side[side], at[2 + side]
        value: Expr = None
        if sum(group.count for group in groups) < groups[0].stride:
            value = 0.0 if bias is None else bias[at[1:2]]  # No tap reaches the other phases.
        share = len(parts) // len(groups)
        for n, group in enumerate(groups):
            inner = [*coarse, *group.indices_of(position)]
            own = among(at, parts[n * share : (n + 1) * share], inner, side + 1)
            value = own if value is None else tw.select(group.has(position), own, value)
        return value

    return op.result(lambda at: among(at, parts, at[:2], 0), layer.letters)


def _letters(layer: _Layer, sides: Sequence[Phases]) -> list[str]:
    """The names of the axes that stand for each dimension of the result."""
    names = zip(layer.letters[2:], "efg"[-layer.sides :], sides, strict=True)
    return ["n", "k", *(p + phase * (side.count > 1) for p, phase, side in names)]


def _phase_sum(layer: _Layer, sides: Sequence[Phases], role: str) -> Value:
    """Defines the convolution that gives one group of phases along each side."""
    op, image = layer.op, layer.op.padded(layer.x)
    window = op.axes([side.taps for side in sides], "trs")

    def body(at: Index) -> Expr:
        n, k, *rest = at
        source, tap = [], [k % layer.filters]
        for side, t in zip(sides, window, strict=True):
            source.append(side.source(rest.pop(0), t))
            tap.append(side.tap(rest.pop(0) if side.count > 1 else 0, t))
        return layer.convolved(
            k,
            window,
            lambda channel, _: (image([n, channel, *source]), layer.w.read([channel, *tap])),
        )

    names = _letters(layer, sides)
    letters = "".join(names)
    shape = [*op.shape[:2], *(size for side in sides for size in side.shape)]
    order = tuple(letters.index(letter) for d in op.order for letter in names[d])
    return op.func(role, shape, body, order, letters)


def _phase(layer: _Layer, sides: Sequence[Phases], bias: Value | None) -> Read:
    """Defines one group of phases along each side. It includes the bias and has the result's type,
    so that it is stored in no more bits than the result, if it is stored at all.
    """
    op = layer.op
    role = "_".join(["phase", *(str(side.start % side.stride) for side in sides)])
    total = _phase_sum(layer, sides, f"{role}_sum")

    def finished(at: Index) -> Expr:
        return rounded(total.read(at) if bias is None else total.read(at) + bias[at[1:2]], op.dtype)

    phase = op.func(role, total.shape, finished, total.order, "".join(_letters(layer, sides)))
    # The index of a phase in its group is in range wherever it is used, but not provably so.
    return op.padded(phase) if any(side.count > 1 for side in sides) else phase.read
