"""Folds an average pool into the weights of the convolution before it.

A 3 x 3 convolution and a 2 x 2 average are one 4 x 4 convolution of stride 2, with 16 multiplies
where there were 36, and with no large tensor between them. A 1 x 1 convolution, as in
DenseNet's transitions, comes after the pool instead.
"""

import functools
import math

from torch.fx import Node

from tilewright._torch.algebra.affine import MOST_STEPS, affine_step
from tilewright._torch.algebra.writer import (
    Convolution,
    Writer,
    arguments_of,
    aten,
    convolution_of,
    per_side,
    require,
    shape_of,
)

POOLS = (aten.avg_pool1d.default, aten.avg_pool2d.default, aten.avg_pool3d.default)


def fold_pool(write: Writer, node: Node) -> Node:
    source, window, stride, padding, _, _, *divisor = arguments_of(node)
    shape, pooled, sides = shape_of(source), shape_of(node), POOLS.index(node.target) + 1
    window = per_side(window, sides)
    require(len(shape) == sides + 2 and not any(divisor))
    require(per_side(stride or window, sides) == window and not any(per_side(padding, sides)))
    require(pooled[2:] == [size // each for size, each in zip(shape[2:], window, strict=True)])
    return _pooled(write, source, window, pooled)


def _pooled(
    write: Writer, source: Node, window: list[int], pooled: list[int], steps: int = MOST_STEPS
) -> Node:
    """The averages of `source`, which is a convolution or at most `steps` affine ops after one."""
    require(len(source.users) == 1 and steps >= 0)
    if source.target is not aten.convolution.default:
        step = affine_step(write, source, [*range(2, len(pooled))])
        return step.repeated_on(_pooled(write, step.operand, window, pooled, steps - 1))
    layer = convolution_of(source)
    require(set(layer.dilation) == {1})
    if set(shape_of(layer.w)[2:] + layer.stride) == {1} and not any(layer.padding):
        # Pooling the input instead moves fewer bytes, unless it has many more channels.
        require(shape_of(layer.x)[1] < math.prod(window) * pooled[1])
        smaller = write(POOLS[len(window) - 1], layer.x, window, window)
        return write(source.target, *layer._replace(x=smaller), like=source)
    require(math.prod(shape_of(layer.w)) <= math.prod(shape_of(source)))  # The weights will grow.
    if layer.is_transposed and set(layer.stride) == {1}:
        layer = _flipped(write, layer)
    folded, starts = (_transposed if layer.is_transposed else _plain)(write, layer, window, pooled)
    weights = write(aten.div.Tensor, folded.w, math.prod(window))
    result = write(source.target, *folded._replace(w=weights), like=source)
    for dim, start in enumerate(starts, 2):
        if pooled[dim] < shape_of(result)[dim]:
            result = write.slice(result, dim, start, start + pooled[dim])
    return result


def _flipped(write: Writer, layer: Convolution) -> Convolution:
    """The plain convolution that equals a transposed convolution of stride 1."""
    kernel = shape_of(layer.w)[2:]
    padding = [size - 1 - cropped for size, cropped in zip(kernel, layer.padding, strict=True)]
    require(layer.groups == 1 and min(padding) >= 0 and not any(layer.output_padding))
    sides = [*range(2, len(kernel) + 2)]
    w = write(aten.permute.default, write(aten.flip.default, layer.w, sides), [1, 0, *sides])
    return layer._replace(w=w, padding=padding, is_transposed=False)


def _smeared(write: Writer, w: Node, dim: int, copies: int, gap: int) -> Node:
    """The sum of copies of `w` that are shifted along `dim` by 0, `gap`, 2 `gap` and so on."""
    later = [0, 0] * (len(shape_of(w)) - 1 - dim)
    shifted = [
        write(aten.constant_pad_nd.default, w, [*later, n * gap, (copies - 1 - n) * gap], 0.0)
        for n in range(copies)
    ]
    return functools.reduce(functools.partial(write, aten.add.Tensor), shifted)


Folded = tuple[Convolution, list[int]]
"""A convolution that gives the windows' sums, and where they start along each side."""


def _plain(write: Writer, layer: Convolution, window: list[int], pooled: list[int]) -> Folded:
    w = layer.w
    for side, size in enumerate(window):
        # Taps of 0 between the copies would let in a NaN that the stride steps over.
        require(size == 1 or layer.stride[side] <= shape_of(w)[side + 2])
        w = _smeared(write, w, side + 2, size, layer.stride[side])
    require(math.prod(shape_of(w)) < math.prod(window) * math.prod(shape_of(layer.w)))
    strides = [stride * size for stride, size in zip(layer.stride, window, strict=True)]
    return layer._replace(w=w, stride=strides), [0] * len(window)


def _transposed(write: Writer, layer: Convolution, window: list[int], pooled: list[int]) -> Folded:
    """The window must divide the stride. The sums then need one of every `size` smeared taps."""
    w, strides, paddings, starts = layer.w, [], [], []
    for side, size in enumerate(window):
        dim, (stride, rest) = side + 2, divmod(layer.stride[side], size)
        skipped, first = divmod(layer.padding[side] + size - 1, size)
        require(rest == 0)
        w = _smeared(write, w, dim, size, 1)
        w = write.slice(w, dim, first, shape_of(w)[dim], size)
        whole = (shape_of(layer.x)[dim] - 1) * stride + shape_of(w)[dim]
        padding = min(skipped, whole - skipped - pooled[dim])  # It crops both ends alike.
        require(padding >= 0)
        strides.append(stride)
        paddings.append(padding)
        starts.append(skipped - padding)
    zeros = [0] * len(window)
    return layer._replace(w=w, stride=strides, padding=paddings, output_padding=zeros), starts
