"""Gradients of a graph that was compiled for inference: backward reruns the graph in eager."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._guards import TracingContext
from torch.fx import GraphModule

from tilewright._tensor.origins import Origin
from tilewright._torch.capture.autocast import current_autocast


class NotRepeatable(Exception):
    """Running the graph a second time would not do what the first did."""


def check_repeatable(traced: GraphModule, lowered: GraphModule) -> None:
    """Raises NotRepeatable for a graph with effects. `lowered` is AOTAutograd's form of
    `traced`.
    """
    effects: Any = TracingContext.get().fw_metadata
    tags = {tag for node in lowered.graph.nodes for tag in getattr(node.target, "tags", ())}
    if (
        torch.Tag.nondeterministic_seeded in tags
        or any(each.mutates_data or each.mutates_metadata for each in effects.input_info)
        or any(each.output_type.name == "alias_of_input" for each in effects.output_info)
        or any(node.target is torch._C._set_grad_enabled for node in traced.graph.nodes)
    ):
        raise NotRepeatable


def has_custom_backward(traced: GraphModule) -> bool:
    """Dynamo traces the backward of an autograd.Function under no_grad, so it has no gradient."""
    graphs = (it.graph for it in traced.modules() if isinstance(it, GraphModule))
    names = (getattr(node.target, "__name__", "") for graph in graphs for node in graph.nodes)
    return "autograd_function_apply" in names


def first_order_only(function: Callable[..., Any], origin: Origin) -> Callable[..., Any]:
    """Makes `create_graph=True` raise. The tensors that AOTAutograd saves for its backward have no
    autograd history, so second-order gradients would silently be zero.
    """

    def refuse(gradients: Any) -> None:
        if torch.is_grad_enabled():
            raise origin.error(
                "create_graph=True is not supported for a compiled graph that draws random "
                "numbers, changes or returns an argument, or has a no_grad or a custom "
                "autograd.Function. Leave it uncompiled."
            )

    def call(*arguments: Any) -> Any:
        first = torch.autograd._get_sequence_nr()
        results = function(*arguments)
        nodes = [it.grad_fn for it in (*results, *arguments) if isinstance(it, Tensor)]
        for node in nodes:  # Views and copies may lie between a result and the graph's own node.
            if node is not None and node._sequence_nr() >= first:
                if isinstance(node, torch.autograd.function.BackwardCFunction):
                    node.register_prehook(refuse)
                    break
                nodes += (earlier for earlier, _ in node.next_functions)
        return results

    return call


def with_gradients(
    forward: Callable[..., Any], eager: GraphModule, on_backward: Callable[[], None]
) -> Any:
    examples = [
        getattr(it, "meta", {}).get("example_value") for it in eager.graph.output_node().args[0]
    ]
    has_gradient = [getattr(example, "requires_grad", False) for example in examples]
    autocast = current_autocast()

    def run_again(arguments: list[Any]) -> Any:
        with torch.enable_grad(), autocast():
            return eager(*arguments)

    class Compiled(torch.autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(context: Any, *arguments: Any) -> tuple[Any, ...]:
            context.save_for_backward(*(it if isinstance(it, Tensor) else None for it in arguments))
            context.others = [None if isinstance(it, Tensor) else it for it in arguments]
            context.set_materialize_grads(False)
            # Autograd forbids changing in place a view that a Function has returned.
            results = [it.detach() if isinstance(it, Tensor) else it for it in forward(*arguments)]
            pairs = zip(results, has_gradient, strict=True)
            context.mark_non_differentiable(
                *(it for it, has in pairs if torch.is_tensor(it) and not has)
            )
            return tuple(results)

        @staticmethod
        def backward(context: Any, *incoming: Any) -> tuple[Any, ...]:
            on_backward()
            needed, keeps_graph = context.needs_input_grad, torch.is_grad_enabled()

            def own(tensor: Tensor, needs: bool) -> Tensor:
                """Gives the tensor an autograd node of its own. One argument may have been computed
                from another, and this backward must not follow that path.
                """
                is_tracked = keeps_graph and needs
                return (
                    tensor.view_as(tensor) if is_tracked else tensor.detach().requires_grad_(needs)
                )

            arguments = [
                other if tensor is None else own(tensor, needs)
                for tensor, other, needs in zip(
                    context.saved_tensors, context.others, needed, strict=True
                )
            ]
            pairs = zip(run_again(arguments), incoming, strict=True)
            given = [pair for pair in pairs if pair[1] is not None]
            if not given:
                return (None,) * len(needed)
            results, weights = zip(*given, strict=True)
            sources = [each for each, needs in zip(arguments, needed, strict=True) if needs]
            found = iter(
                torch.autograd.grad(
                    results, sources, weights, create_graph=keeps_graph, allow_unused=True
                )
            )
            return tuple(next(found) if needs else None for needs in needed)

    return Compiled.apply
