"""Makes `interpolate` under torch.compile pick eager's pixels.

At some sizes eager ignores a scale factor. torch.compile decomposes `interpolate` before a backend
sees it, and that decomposition honours every factor.
"""

from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule
from torch.nn import functional

from tilewright._torch.ops.resized_sides import Resizing
from tilewright._torch.tensors import order_of


def resize_as_in_eager(module: GraphModule) -> None:
    """Makes Dynamo's graph drop each scale factor that eager would ignore."""
    for node in module.graph.find_nodes(op="call_function", target=functional.interpolate):
        node.replace_all_uses_with(_call_in_place_of(node))
        module.graph.erase_node(node)
    module.recompile()


def _call_in_place_of(node: Any) -> Any:
    with node.graph.inserting_before(node):
        call = node.graph.call_function(_interpolate, node.args, node.kwargs)
    call.meta = node.meta
    return call


def _interpolate(
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    y = functional.interpolate(
        input, size, scale_factor, mode, align_corners, recompute_scale_factor, antialias
    )
    if scale_factor is None or recompute_scale_factor or antialias or mode == "area":
        return y
    sides = input.dim() - 2
    factors = scale_factor if isinstance(scale_factor, list | tuple) else [scale_factor] * sides
    name = ("_upsample_nearest_exact" if "exact" in mode else f"upsample_{mode}") + f"{sides}d"
    resizing = Resizing(name, input.shape, y.shape, factors, order_of(input), input.is_cuda)
    honoured = [None if resizing.ignores_factor(side) else side.factor for side in resizing.sides]
    if None not in honoured:
        return y
    corners = [] if "nearest" in mode else [bool(align_corners)]
    return getattr(torch.ops.aten, name).default(input, y.shape[2:], *corners, *honoured)
