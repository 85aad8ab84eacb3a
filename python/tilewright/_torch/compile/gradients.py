"""Gradients that come from running a region's forward again.

That is how PyTorch computes second-order gradients, and how a model in eval mode gets gradients
although its forward saves nothing.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule

from tilewright._tensor.origins import Origin
from tilewright._torch.autograd.own_backward import FIRST_ORDER_ONLY
from tilewright._torch.capture.autocast import autocast_off

Function = Callable[..., Any]


def gradients_of(
    function: Function, arguments: Sequence[Tensor], incoming: Sequence[Tensor | None]
) -> list[Tensor | None]:
    """Runs `function` under autograd, and returns a gradient or None for each argument. `incoming`
    has one for each result. The gradients have a history of their own if gradients are on.
    """
    keeps_graph = torch.is_grad_enabled()

    def own(x: Tensor) -> Tensor:
        """Gives the tensor an autograd node of its own. One argument may have been computed from
        another, and this backward must not follow that path.
        """
        return x.view_as(x) if keeps_graph else x.detach().requires_grad_(x.requires_grad)

    arguments = [own(x) for x in arguments]
    with torch.enable_grad(), autocast_off():
        results = as_tuple(function(*arguments))
    pairs = zip(results, incoming, strict=True)
    given = [(y, gradient) for y, gradient in pairs if gradient is not None and y.requires_grad]
    if not given:
        return [None] * len(arguments)
    ys, weights = zip(*given, strict=True)
    xs = [x for x in arguments if x.requires_grad]
    found = iter(torch.autograd.grad(ys, xs, weights, create_graph=keeps_graph, allow_unused=True))
    return [next(found) if x.requires_grad else None for x in arguments]


def as_tuple(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)


def saving_nothing(forward: Function, again: Function, has_gradient: Sequence[bool]) -> Function:
    """Returns `forward`, with the gradients of `again`, which runs only at `backward`.
    `has_gradient` has an entry for each result.
    """

    class Recomputed(torch.autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(context: Any, *arguments: Tensor) -> Any:
            context.save_for_backward(*arguments)
            context.set_materialize_grads(False)
            # Autograd forbids changing in place a view that a Function has returned.
            results = [it.detach() for it in as_tuple(forward(*(x.detach() for x in arguments)))]
            pairs = zip(results, has_gradient, strict=True)
            context.mark_non_differentiable(*(result for result, has in pairs if not has))
            return tuple(results) if len(results) > 1 else results[0]

        @staticmethod
        @torch.compiler.disable  # type: ignore[untyped-decorator]
        def backward(context: Any, *incoming: Tensor | None) -> tuple[Tensor | None, ...]:
            return tuple(gradients_of(again, context.saved_tensors, incoming))

    return Recomputed.apply  # type: ignore[no-any-return]


def refusing_second_order(module: GraphModule, origin: Origin) -> Function:
    """Returns Dynamo's graph for PyTorch to run. Dynamo traces the backward of an autograd.Function
    under no_grad, so its second-order gradients would silently be zero. They raise instead.
    """

    def refuse(gradients: Any) -> None:
        if torch.is_grad_enabled():
            raise origin.error(FIRST_ORDER_ONLY)

    def guarded(*args: Any, **kwargs: Any) -> Any:
        results = apply(*args, **kwargs)
        for node in {it.grad_fn for it in as_tuple(results) if getattr(it, "grad_fn", None)}:
            node.register_prehook(refuse)
        return results

    apply = torch._functorch.autograd_function.autograd_function_apply
    for each in (it for it in module.modules() if isinstance(it, GraphModule)):
        for node in each.graph.nodes:
            node.target = guarded if node.target is apply else node.target
        each.recompile()
    return module.forward  # type: ignore[no-any-return]
