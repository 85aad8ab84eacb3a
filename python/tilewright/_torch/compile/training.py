"""Builds a region whose results have gradients: a forward and a backward pass of ours."""

import functools
import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._dynamo.symbolic_convert import InstructionTranslator
from torch.utils._pytree import tree_leaves

import tilewright as tw
from tilewright._library.model import for_training
from tilewright._torch.autograd.own_backward import FIRST_ORDER_ONLY, OwnBackward
from tilewright._torch.compile.gradients import Function, as_tuple, gradients_of, saving_nothing
from tilewright._torch.compile.regions import Region
from tilewright._torch.compile.split import Build, summary_of

Report = Callable[[str], None]


def module_in_eval_mode() -> weakref.ref[torch.nn.Module] | None:
    """The first module that the graph which Dynamo is compiling uses, if none is in training."""
    seen = InstructionTranslator.current_tx().output.side_effects.keepalive
    modules = [it for it in seen if isinstance(it, torch.nn.Module)]
    return weakref.ref(modules[0]) if modules and not any(it.training for it in modules) else None


def trainable(
    region: Region,
    pipeline: Any,
    build: Build,
    report: Report,
    owner: weakref.ref[torch.nn.Module] | None,
) -> Function:
    """Returns a function of the region's tensors. `owner` is the model, if it is in eval mode.

    Most who call such a model with gradients on never call backward. So it gets the kernels of
    inference, and its two passes are built only when a backward comes or it goes into training.
    """
    if not any(region.brings_gradient):
        return build(region, pipeline)
    if owner is None or pipeline._model.random_state:
        return _both_passes(region, pipeline, build, report)

    @functools.cache
    def passes() -> Function:
        try:
            return _both_passes(region, pipeline, build, report)
        except tw.Error as error:
            report(f"the backward pass cannot be compiled: {summary_of(error)}")
            return region.run_in_pytorch

    forward = build(region, pipeline)
    in_eval_mode = saving_nothing(forward, lambda *it: passes()(*it), region.brings_gradient)
    return lambda *it: (passes() if getattr(owner(), "training", False) else in_eval_mode)(*it)


def _both_passes(region: Region, pipeline: Any, build: Build, report: Report) -> Function:
    model = pipeline._model
    wrt = [it.name for it in itertools.compress(model.parameters, region.wants_gradient)]
    of = [it.name for it in itertools.compress(tree_leaves(model.result), region.brings_gradient)]
    library: Any = build(region, for_training(pipeline, wrt, of))
    has_own_backward = any(isinstance(it.target, OwnBackward) for it in region.module.graph.nodes)
    report_once = functools.cache(report)

    def second_order(arguments: Sequence[Tensor], incoming: Sequence[Any]) -> Sequence[Any]:
        if has_own_backward or model.random_state:
            raise tw.AlgorithmError(FIRST_ORDER_ONLY)
        report_once("a backward pass with create_graph=True is not supported.")
        return gradients_of(functools.partial(_on_real_tensors, region), arguments, incoming)

    library._only().second_order = second_order
    return library  # type: ignore[no-any-return]


def _on_real_tensors(region: Region, *tensors: Tensor) -> tuple[Tensor, ...]:
    """Runs the region in PyTorch. As in its pipeline, a complex tensor is one of pairs."""
    examples = [it.meta["val"] for it in region.module.graph.find_nodes(op="placeholder")]
    pairs = zip(tensors, examples, strict=True)
    results = region.run_in_pytorch(
        *(torch.view_as_complex(x) if example.is_complex() else x for x, example in pairs)
    )
    return tuple(
        torch.view_as_real(y.resolve_conj()) if y.is_complex() else y for y in as_tuple(results)
    )
