"""Convolutions and pools."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tilewright as tw
from tilewright._onnx.node import Node, chosen, described
from tilewright._onnx.registry import Numbers, Sizes, lowers
from tilewright._tensor.builder import Op
from tilewright._tensor.ops import convolution, creation, pooling, scatters
from tilewright._tensor.ops.convolution import Window
from tilewright._tensor.origins import Refusal
from tilewright._tensor.types import Expr
from tilewright._tensor.values import (
    Index,
    Order,
    Size,
    Value,
    channels_last,
    count,
    flattened,
    settled,
    unflattened,
)

Maybe = Value | None
Ints = list[int] | None


class Sliding(NamedTuple):
    """The attributes that say how a window moves."""

    strides: Ints
    dilations: Ints
    pads: Ints
    auto_pad: str

    def windows(self, kernel: Sequence[Size]) -> list[Window]:
        """With the explicit padding, which is none under `auto_pad`."""
        chosen("auto_pad", self.auto_pad, dict.fromkeys(("NOTSET", "VALID", *_SAME)))
        sides = len(kernel)
        strides, dilations = self.strides or [1] * sides, self.dilations or [1] * sides
        if min(*strides, *dilations) < 1:
            raise Refusal("needs strides and dilations of at least 1")
        pads = (self.auto_pad == "NOTSET" and self.pads) or [0] * 2 * sides
        settings = kernel, strides, dilations, pads[:sides], pads[sides:]
        return [Window(*each) for each in zip(*settings, strict=True)]

    def over(
        self, node: Node, x: Value, kernel: Sequence[Size], rounds_up: int = 0
    ) -> tuple[list[Window], list[Size]]:
        """The windows along each spatial dimension of x, and how many of them there are."""
        windows, outputs = [], []
        for size, it in zip(x.shape[2:], self.windows(kernel), strict=True):
            if self.auto_pad in _SAME:
                length = (size + it.stride - 1) // it.stride
                missing = tw.maximum((length - 1) * it.stride + _reach(it) - size, 0)
                it = _with_padding(it, missing, self.auto_pad)
            else:
                slack = size + it.before + it.after - _reach(it)
                length = slack // it.stride + 1
                if rounds_up and self.auto_pad == "NOTSET":  # No window starts in the padding.
                    most = (size + it.before - 1) // it.stride + 1
                    length = tw.minimum((slack + it.stride - 1) // it.stride + 1, most)
                node.require_positive(length, "an input that is as large as its window")
            windows.append(it)
            outputs.append(length)
        return windows, outputs


_SAME = ("SAME_UPPER", "SAME_LOWER")


def _reach(window: Window) -> Size:
    return (window.size - 1) * window.dilation + 1


def _with_padding(window: Window, total: Size, auto_pad: str) -> Window:
    """Only SAME_UPPER puts an odd pixel of padding at the end."""
    before = settled(total // 2 if auto_pad == "SAME_UPPER" else total - total // 2)
    return window._replace(before=before, after=settled(total - before))


def _format_of(x: Value) -> Order | None:
    return x.order if x.order == channels_last(x.rank) else None


def _check_filters(node: Node, w: Value, bias: Maybe, filters: Size, kernel_shape: Ints) -> None:
    for sizes in zip(kernel_shape or w.shape[2:], w.shape[2:], strict=True):
        node.equal(*sizes)
    if bias is not None:
        (size,) = bias.shape
        node.equal(size, filters)


def convolved(
    node: Node,
    make: Callable[..., Op],
    dtype: tw.Type,
    operands: tuple[Value, Value, Maybe],
    sliding: Sliding,
    group: int,
    kernel_shape: Ints,
) -> Value:
    """`make` gives the Op, from a shape, a type and an order."""
    x, w, bias = operands
    _check_filters(node, w, bias, w.shape[0], kernel_shape)
    node.equal(x.shape[1], w.shape[1] * group)
    node.equal(w.shape[0] // group * group, w.shape[0])
    windows, outputs = sliding.over(node, x, w.shape[2:])
    op = make([x.shape[0], w.shape[0], *outputs], dtype, _format_of(x))
    return convolution.convolution(op, x, w, bias, windows, group)


@lowers("Conv")
def convolve(
    node: Node,
    x: Value,
    w: Value,
    bias: Maybe,
    *,
    strides: Ints,
    dilations: Ints,
    pads: Ints,
    auto_pad: str,
    group: int,
    kernel_shape: Ints,
) -> Value:
    sliding = Sliding(strides, dilations, pads, auto_pad)
    return convolved(node, node.op, x.dtype, (x, w, bias), sliding, group, kernel_shape)


@lowers("ConvTranspose")
def convolve_transposed(
    node: Node,
    x: Value,
    w: Value,
    bias: Maybe,
    *,
    strides: Ints,
    dilations: Ints,
    pads: Ints,
    auto_pad: str,
    group: int,
    kernel_shape: Ints,
    output_padding: Ints,
    output_shape: Ints,
) -> Value:
    _check_filters(node, w, bias, w.shape[1] * group, kernel_shape)
    node.equal(x.shape[1], w.shape[0])
    windows, outputs = Sliding(strides, dilations, pads, auto_pad).windows(w.shape[2:]), []
    for n, (size, it) in enumerate(zip(x.shape[2:], windows, strict=True)):
        whole = (size - 1) * it.stride + _reach(it) + (output_padding[n] if output_padding else 0)
        if output_shape or auto_pad in _SAME:
            wanted = output_shape[n - len(windows)] if output_shape else size * it.stride
            if not isinstance(excess := settled(whole - wanted), int):
                raise Refusal("has an output_shape, and an input of dynamic size. Fix the dims")
            windows[n] = _with_padding(it, max(excess, 0), auto_pad)
            outputs.append(wanted if output_shape else whole - max(excess, 0))
        else:
            outputs.append(whole - it.before - it.after)
    op = node.op([x.shape[0], w.shape[1] * group, *outputs], x.dtype, _format_of(x))
    return convolution.transposed_convolution(op, x, w, bias, windows, group)


@lowers("MaxPool")
def max_pool(
    node: Node,
    x: Value,
    *,
    kernel_shape: list[int],
    strides: Ints,
    dilations: Ints,
    pads: Ints,
    auto_pad: str,
    ceil_mode: int = 0,
    storage_order: int = 0,
) -> Any:
    """An index counts the elements of the whole input, with its spatial dimensions in reverse if
    `storage_order` is 1.
    """
    sliding = Sliding(strides, dilations, pads, auto_pad)
    windows, outputs = sliding.over(node, x, kernel_shape, ceil_mode)
    shape, sizes = [*x.shape[:2], *outputs], x.shape[2:]
    results = described(shape, x.dtype, _format_of(x)), described(shape, tw.i64)
    op = node.several(*results)
    if len(op) == 1:
        return pooling.max_pool(op, x, windows)
    y, within = pooling.max_pool(node.steps("window", results), x, windows)

    def index(at: Index) -> Expr:
        place = within.read(at)
        if storage_order:
            place = flattened(unflattened(place, sizes)[::-1], sizes[::-1])
        return flattened(at[:2], x.shape[:2]) * count(sizes) + place

    return y, op[1].result(index)


@lowers("AveragePool", "LpPool")
def average_pool(
    node: Node,
    x: Value,
    *,
    kernel_shape: list[int],
    strides: Ints,
    dilations: Ints,
    pads: Ints,
    auto_pad: str,
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    p: float | None,
) -> Value:
    sliding = Sliding(strides, dilations, pads, auto_pad)
    windows, outputs = sliding.over(node, x, kernel_shape, ceil_mode)
    op = node.op([*x.shape[:2], *outputs], x.dtype, _format_of(x))
    if ceil_mode and count_include_pad and any(it.dilation > 1 for it in windows):
        raise Refusal("has ceil_mode, count_include_pad and dilations, on which runtimes disagree")
    if p is None:
        return pooling.average_pool(op, x, windows, bool(count_include_pad))
    powers = op.func("power", x.shape, lambda at: abs(x.read(at)) ** p, x.order)
    sums = node.step("sum", op.shape, powers.dtype, op.order)
    total = pooling.average_pool(sums, powers, windows, True, divisor=1)
    return op.result(lambda at: total.read(at) ** (1 / p))


@lowers("MaxUnpool")
def unpool(
    node: Node,
    x: Value,
    indices: Value,
    output_shape: Sizes,
    *,
    kernel_shape: list[int],
    strides: Ints,
    pads: Ints,
) -> Value:
    """An index counts the elements of the whole result."""
    windows = Sliding(strides, None, pads, "NOTSET").windows(kernel_shape)
    sizes = (
        (size - 1) * it.stride + it.size - it.before - it.after
        for size, it in zip(x.shape[2:], windows, strict=True)
    )
    op = node.op(output_shape or [*x.shape[:2], *sizes], x.dtype)
    return scatters.unpool(op, x, indices, x.rank)


@lowers("Col2Im")
def fold(
    node: Node,
    columns: Value,
    image_shape: Sizes,
    block_shape: Numbers,
    *,
    strides: Ints,
    dilations: Ints,
    pads: Ints,
) -> Value:
    """Adds overlapping blocks up into an image."""
    (batch, rows, blocks), taps = columns.shape, count(block_shape)
    op = node.op([batch, rows // taps, *image_shape], columns.dtype)
    blank = creation.filled(op, 0)
    windows, places = Sliding(strides, dilations, pads, "NOTSET").over(node, blank, block_shape)
    node.equal(count(places), blocks)
    node.equal(rows // taps * taps, rows)
    window, padded = op.axes(block_shape, "trs"), op.padded(columns)

    def total(at: Index) -> Expr:
        block, covers = [], True
        for p, r, it, size in zip(at[2:], window, windows, places, strict=True):
            start = p + it.before - r * it.dilation
            block.append(start // it.stride)
            covers = (start % it.stride == 0) & (start >= 0) & (block[-1] < size) & covers
        row = at[1] * taps + flattened(window, block_shape)
        return tw.sum(window, tw.select(covers, padded([at[0], row, flattened(block, places)]), 0))

    return op.result(op.func("total", op.shape, total).read)
