"""A user's own backward, as one node of a graph. The node can be lowered, or run by PyTorch."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph, GraphModule, Node

import tilewright as tw
from tilewright._tensor.builder import Op, held_in
from tilewright._tensor.origins import Refusal, written_at
from tilewright._tensor.values import Complex, Value
from tilewright._torch.autograd import marks
from tilewright._torch.autograd.functions import NotDifferentiable
from tilewright._torch.origins import origin_of
from tilewright._torch.tensors import order_of

FIRST_ORDER_ONLY = (
    "create_graph=True is not supported for a compiled graph that draws random numbers or has a "
    "custom autograd.Function. Leave it uncompiled."
)


class OwnBackward:
    """The target of a node whose arguments are the lists `results`, `inputs` and `saved`. It gives
    `results` again. `module` takes their gradients and then `saved`, and gives the inputs'.
    """

    __name__ = "autograd_Function"

    def __init__(self, module: GraphModule) -> None:
        self.module = module

    def __call__(self, results: list[Tensor], inputs: list[Tensor], saved: list[Any]) -> Any:
        return _RunByPyTorch.apply(self.module, results, saved, *inputs)

    def lower(self, op: Op, arguments: Sequence[Any], lower_node: Callable[..., Any]) -> list[Any]:
        results, inputs, saved = arguments

        def own_func(role: str, x: Value) -> Value:
            return op.builder.copy(op.name(role), x, x.order)

        def marked(x: Value) -> Value:
            return own_func("", Value(x.shape, x.dtype, _stopped(x), x.order))

        ys = [marked(part) for part in _parts(results)]
        xs = [own_func("input", part) if part.tensor is None else part for part in _parts(inputs)]

        def backward(*given: Any) -> list[Any]:
            held = [held_in(func, y.order) for func, y in zip(given, ys, strict=True)]
            gradients = self._lowered(op, [*_grouped_as(results, held), *saved], lower_node)
            return [own_func("backward", part).tensor for part in _parts(gradients)]

        tw.custom_gradient([y.tensor for y in ys], [x.tensor for x in xs], backward)
        return _grouped_as(results, ys)

    def _lowered(self, op: Op, given: list[Any], lower_node: Callable[..., Any]) -> list[Any]:
        graph = self.module.graph
        values = dict(zip(graph.find_nodes(op="placeholder"), given, strict=True))
        for node in (it for it in graph.nodes if it.op == "call_function"):
            origin = origin_of(node, op.origin)
            try:
                with written_at(origin):
                    values[node] = lower_node(op.builder, node, origin, values)
            except Refusal as refusal:
                raise Refusal(f"has {node.target} in its backward, which {refusal}") from None
        return [values[node] for node in graph.output_node().args[0]]


def _stopped(x: Value) -> Any:
    return lambda at: tw.stop_gradient(tw.Expr(x.read(at)))


def _parts(values: Sequence[Value | Complex]) -> list[Value]:
    """PyTorch's gradient of a complex tensor has the gradients of its two parts as its parts."""
    return [it for x in values for it in ((x.real, x.imag) if isinstance(x, Complex) else (x,))]


def _grouped_as(values: Sequence[Value | Complex], parts: Sequence[Value]) -> list[Any]:
    """The inverse of `_parts`."""
    rest = iter(parts)
    return [
        Complex(next(rest), next(rest)) if isinstance(x, Complex) else next(rest) for x in values
    ]


class _RunByPyTorch(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, module: Any, results: Any, saved: Any, *inputs: Tensor) -> Any:
        context.module = module
        context.numbers = [None if isinstance(it, Tensor) else it for it in saved]
        context.save_for_backward(*(it if isinstance(it, Tensor) else None for it in saved))
        return tuple(result.clone() for result in results)

    @staticmethod
    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def backward(context: Any, *incoming: Tensor) -> tuple[Any, ...]:
        if torch.is_grad_enabled():
            raise tw.AlgorithmError(FIRST_ORDER_ONLY)
        pairs = zip(context.saved_tensors, context.numbers, strict=True)
        saved = [number if tensor is None else tensor for tensor, number in pairs]
        # The backward was traced with dense gradients, and may take views that need those.
        examples = (it.meta["val"] for it in context.module.graph.nodes)
        dense = map(_laid_out_as, incoming, examples)
        return None, None, None, *context.module(*dense, *saved)


def _laid_out_as(x: Tensor, example: Tensor) -> Tensor:
    return torch.empty_permuted(x.shape, order_of(example), dtype=x.dtype, device=x.device).copy_(x)


def fold_backwards(graph: Graph) -> None:
    """Moves the ops of each traced backward out of the graph, into an OwnBackward."""
    for node in graph.find_nodes(op="call_function", target=marks.with_backward):
        results, incoming, inputs, gradients = node.args
        inside = _readers_of(incoming, node)
        steps = [it for it in graph.nodes if it in inside and it not in incoming]
        operands = [*(it for step in steps for it in step.all_input_nodes), *gradients]
        saved = [it for it in dict.fromkeys(operands) if it not in inside]
        backward = Graph()
        copies = {it: _placeholder_for(backward, it) for it in (*incoming, *saved)}
        for step in steps:
            copies[step] = backward.node_copy(step, copies.__getitem__)
        backward.output([copies[it] for it in gradients])
        backward.eliminate_dead_code(lambda it: it.op != "call_function")  # Assertions too.
        node.target, node.args = OwnBackward(GraphModule({}, backward)), (results, inputs, saved)
        for each in (*reversed(steps), *incoming):
            graph.erase_node(each)


def _readers_of(incoming: Sequence[Node], end: Node) -> set[Node]:
    """`incoming`, and all that is computed from them on the way to `end`."""
    found, pending = {*incoming}, [*incoming]
    while pending:
        for user in pending.pop().users.keys() - found - {end}:
            if user.op == "output" or user.target is marks.with_backward:
                raise NotDifferentiable(
                    "has an autograd.Function whose backward keeps its gradient for later"
                )
            found.add(user)
            pending.append(user)
    return found


def _placeholder_for(graph: Graph, node: Node) -> Node:
    placeholder = graph.placeholder(node.name)
    placeholder.meta["val"] = node.meta["val"]
    return placeholder
