"""Traces a graph of Dynamo's into a functional graph of ATen ops that autograd can run through.

Running the result under autograd, op by op or region by region, gives eager's gradients. It has no
backward ops. AOTAutograd cannot make such a graph: its forward does not say where gradients stop.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._dispatch.python import enable_python_dispatcher
from torch._dynamo.utils import _disable_saved_tensors_hooks_during_tracing
from torch._guards import TracingContext
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensorMode, dispatch_functionalize
from torch.fx import GraphModule, Interpreter, Node
from torch.fx.experimental.proxy_tensor import get_proxy_mode, make_fx
from torch.fx.passes._tensorify_python_scalars import tensorify_python_scalars
from torch.fx.traceback import preserve_node_meta
from torch.utils._python_dispatch import is_traceable_wrapper_subclass
from torch.utils.checkpoint import checkpoint

from tilewright._torch.autograd import marks
from tilewright._torch.autograd.checkpoints import checkpointed
from tilewright._torch.autograd.functions import NotDifferentiable, functions_intercepted
from tilewright._torch.autograd.own_backward import fold_backwards
from tilewright._torch.compile.aliases import Aliases
from tilewright._torch.compile.flow import Flow, leading_to, reached_from
from tilewright._torch.compile.recorder import Recorder
from tilewright._torch.compile.whole_ops import LOSS, kept_whole
from tilewright._torch.compile.writes import Change, write_back

aten = torch.ops.aten
_CHECKPOINT = "tag_activation_checkpoint"
_OF_A_CHECKPOINT = {*checkpoint.__wrapped__.__kwdefaults__, "preserve_rng_state"}
"""The keyword arguments that `checkpoint` takes for itself."""
_OF_AUTOGRAD = (torch.autograd.grad, torch.autograd.backward)
_RENAMED = {
    aten.detach.default: aten.alias.default,  # The Recorder has marked the readers of these.
    marks.stopped: aten.detach.default,
    LOSS: aten.cross_entropy_loss.default,
}


class Differentiable(NamedTuple):
    module: GraphModule
    flow: Flow
    changed: list[int]
    """The positions of the arguments that the graph changes."""
    leaves_gradients_on: bool


def differentiable(
    module: GraphModule, examples: Sequence[Any], table: Any, aliases: Aliases
) -> Differentiable:
    """`table` has the decompositions. The graph takes `aliases.merged(examples)`. Raises
    NotDifferentiable.
    """
    if not all(view.is_of_the_base for view in aliases.views):
        raise NotDifferentiable("changes an argument that overlaps another, and is no view of it")
    if any(node.target in _OF_AUTOGRAD for node in module.graph.nodes):
        raise NotDifferentiable("calls autograd itself")
    fake_mode = TracingContext.get().fake_mode
    fakes, run = [_fake(example) for example in aliases.merged(examples)], _Run(module, aliases)
    with (
        fake_mode,
        enable_python_dispatcher(),
        preserve_node_meta(),
        torch.set_grad_enabled(torch.is_grad_enabled()),
        _disable_saved_tensors_hooks_during_tracing(),
    ):
        functional = dispatch_functionalize(run, FunctionalTensorMode())
        traced = make_fx(lambda *given: functional(*given), table)(*fakes)
    graph = traced.graph
    for node in graph.nodes:
        node.target = _RENAMED.get(node.target, node.target)
    inputs, output = graph.find_nodes(op="placeholder"), graph.output_node()
    results, finals = output.args[0][: -len(inputs)], output.args[0][-len(inputs) :]
    changed = [
        n for n, it in enumerate(fakes) if torch.is_tensor(it) and finals[n] is not inputs[n]
    ]
    output.args = ((*results, *(finals[n] for n in changed)),)
    graph.eliminate_dead_code()
    tensorify_python_scalars(traced, fake_mode.shape_env, fake_mode)
    fold_backwards(graph)

    sources = [it for it, fake in zip(inputs, fakes, strict=True) if _requires_grad(fake)]
    is_tracked = [*run.tracked_results, *(run.has_new_history[n] for n in changed)]
    ends = _with_detaches(output, is_tracked, reached_from(sources, graph.nodes))
    reached = reached_from(sources, graph.nodes)
    flow = Flow(reached, leading_to(ends, reached))
    changes = [Change(inputs[n], new) for n, new in zip(changed, ends[len(results) :], strict=True)]
    output.args = (tuple(ends[: len(results)]),)
    write_back(graph, changes, flow)
    return Differentiable(traced, flow, changed, run.leaves_gradients_on)


class _Run:
    """Runs Dynamo's graph on functional tensors, and returns its results and then its arguments."""

    def __init__(self, module: GraphModule, aliases: Aliases) -> None:
        self._module, self._aliases = module, aliases
        self.tracked_results: list[bool] = []
        self.has_new_history: list[bool] = []
        """For each argument, whether autograd has recorded a change to it."""
        self.leaves_gradients_on = True

    def __call__(self, *arguments: Any) -> tuple[Any, ...]:
        histories = [getattr(it, "grad_fn", None) for it in arguments]
        with Recorder(arguments) as recorder, functions_intercepted(recorder.apply_function):
            results = _Interpreter(self._module).run(*self._aliases.separated(arguments))
        self.tracked_results = [recorder.is_tracked(it) for it in results]
        if recorder.problems:
            raise NotDifferentiable(recorder.problems[0])
        for result, is_tracked in zip(results, self.tracked_results, strict=True):
            if _requires_grad(result) and not is_tracked and not result._is_view():
                raise NotDifferentiable("returns a new leaf that requires a gradient")
        if any(_has_another_layout(it) for it in arguments if isinstance(it, Tensor)):
            raise NotDifferentiable("changes the shape or the memory of an argument")
        pairs = zip(arguments, histories, strict=True)
        self.has_new_history = [getattr(it, "grad_fn", None) is not old for it, old in pairs]
        self.leaves_gradients_on = torch.is_grad_enabled()
        return (*results, *arguments)


class _Interpreter(Interpreter):  # type: ignore[misc]
    def __init__(self, module: GraphModule) -> None:
        super().__init__(module)
        self.extra_traceback = False  # An error's own text goes into the warning.

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        if getattr(target, "__name__", "") == _CHECKPOINT:
            kept = {key: it for key, it in kwargs.items() if key not in _OF_A_CHECKPOINT}
            with checkpointed(get_proxy_mode().tracer.graph):
                return _Interpreter(args[0]).run(*args[1:], *kept.values())
        return kept_whole(target)(*args, **kwargs)


def _with_detaches(output: Node, is_tracked: list[bool], reached: set[Node]) -> list[Any]:
    """The graph's results, of which each requires a gradient exactly if eager's does."""
    ends = []
    for node, wants_gradient in zip(output.args[0], is_tracked, strict=True):
        if wants_gradient and node not in reached:
            raise NotDifferentiable("has a result that requires a gradient for no argument")
        ends.append(node)
        if node in reached and not wants_gradient:
            with output.graph.inserting_before(output):
                ends[-1] = output.graph.call_function(aten.detach.default, (node,))
            ends[-1].meta = node.meta.copy()
    return ends


def _fake(example: Any) -> Any:
    """Returns a fake tensor with the dynamic sizes that Dynamo chose for the example."""
    context = TracingContext.get()
    if not isinstance(example, Tensor) or isinstance(example, FakeTensor):
        return example
    if is_traceable_wrapper_subclass(example):
        raise NotDifferentiable(f"takes a {type(example).__name__}")
    sizes = context.tensor_to_context.get(example)
    source = sizes and sizes.tensor_source
    return context.fake_mode.from_tensor(example, symbolic_context=sizes, source=source)


def _requires_grad(value: Any) -> bool:
    return isinstance(value, Tensor) and bool(value.requires_grad)


def _has_another_layout(x: Any) -> bool:
    is_moved = torch._functionalize_was_storage_changed(x.elem)
    return bool(is_moved or torch._functionalize_has_metadata_mutation(x.elem))
