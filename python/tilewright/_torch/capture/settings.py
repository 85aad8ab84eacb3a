"""The settings that PyTorch traces under, and what its failures mean to the user."""

import logging
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from types import FunctionType
from typing import Any

import torch
from torch import Tensor
from torch._dynamo.convert_frame import compile_lock
from torch._export.verifier import Verifier
from torch.export import ExportedProgram
from torch.fx import GraphModule, Interpreter
from torch.fx.experimental import _config as shapes_config
from torch.fx.experimental.symbolic_shapes import DimConstraints

from tilewright._tensor.origins import Origin
from tilewright._torch.capture.autocast import reaching_every_op
from tilewright._torch.capture.guesses import NEEDS_A_VALUE
from tilewright._torch.capture.isolation import isolated
from tilewright._torch.capture.old_pytorch import mended
from tilewright._torch.capture.threads import ignored_here, replaced_here, silenced_here
from tilewright._torch.decompositions import decompositions
from tilewright._torch.origins import is_the_users
from tilewright._torch.recurrent_layers import layers_kept_whole
from tilewright.errors import Error

_SHAPES = "torch.fx.experimental.symbolic_shapes"


class Untraceable(Exception):
    """The model does something that a graph cannot express. `args` has an Origin and a message."""


def _with_functions_of_sizes(verifier: Any, theirs: Any = Verifier.allowed_op_types) -> Any:
    """An export can record math.log2(n) of a dynamic size, but its verifier would reject that."""
    return (*theirs(verifier), FunctionType)


def _solved_if_possible(constraints: Any, theirs: Any = DimConstraints.solve) -> None:
    """An export solves its guards only to suggest Dims, and fails on nested floor divisions."""
    with suppress(ValueError):
        theirs(constraints)


@contextmanager
def exporting(origin: Origin) -> Iterator[set[Any]]:
    """The context for every trace. Yields the needless guards that `mended` collects, and turns a
    failure into Untraceable or a tw.Error.
    """
    with (
        isolated(),
        torch.inference_mode(False),
        torch.no_grad(),
        shapes_config.patch(backed_size_oblivious=True),
        ignored_here(FutureWarning),
        ignored_here(Warning, "Using padding='same'"),  # It warns of a copy in eager.
        ignored_here(Warning, "Dynamo does not know"),  # Our own error follows it.
        # This logger would report a branch on data in PyTorch's terms, before our own error.
        silenced_here(logging.getLogger(_SHAPES)),
        replaced_here(Verifier, "allowed_op_types", _with_functions_of_sizes),
        replaced_here(DimConstraints, "solve", _solved_if_possible),
        mended() as idle_guards,
        explaining(origin),
    ):
        yield idle_guards


def exported(
    function: Callable[[Sequence[Tensor]], Any], tensors: Sequence[Tensor], shapes: Any = None
) -> ExportedProgram:
    class Flat(torch.nn.Module):  # type: ignore[misc]
        def forward(self, *tensors: Tensor) -> Any:
            return function(tensors)

    return torch.export.export(Flat(), tuple(tensors), dynamic_shapes=shapes, strict=False)


def decomposed(program: ExportedProgram, heeds_no_grad: bool = False) -> ExportedProgram:
    """Decomposes the program's ops into those that have lowerings. PyTorch swaps its ops' Python
    kernels meanwhile, so torch.compile in other threads is made to wait. With `heeds_no_grad`, the
    operands of each no_grad region are detached, since the region itself is inlined.
    """
    module = program.graph_module
    with (
        compile_lock,
        reaching_every_op(module),
        layers_kept_whole(module),
        _keeping_lines(program, _without_gradients(module) if heeds_no_grad else set()),
    ):
        return program.run_decompositions(decompositions())


@contextmanager
def _keeping_lines(program: ExportedProgram, detached: set[GraphModule]) -> Iterator[None]:
    """An autocast region is a graph of its own. Its ops keep their origins in a second trace only
    if that graph is interpreted node by node. The regions in `detached` get detached operands.
    """
    regions = [it for it in program.graph_module.modules() if isinstance(it, GraphModule)][1:]
    for region in regions:
        run = Interpreter(region).run
        region.forward = partial(_run_detached, run) if region in detached else run
    try:
        yield
    finally:
        for region in regions:
            del region.forward


def _without_gradients(module: GraphModule) -> set[GraphModule]:
    switch = torch.ops.higher_order.wrap_with_set_grad_enabled
    return {
        owner.get_submodule(node.args[1].target)
        for owner in module.modules()
        if isinstance(owner, GraphModule)
        for node in owner.graph.find_nodes(op="call_function", target=switch)
        if not node.args[0]
    }


def _run_detached(run: Callable[..., Any], *operands: Any) -> Any:
    return run(*(it.detach() if isinstance(it, Tensor) else it for it in operands))


@contextmanager
def explaining(origin: Origin) -> Iterator[None]:
    try:
        yield
    except (Error, Untraceable):
        raise
    except Exception as error:
        raise _explained(error, origin) from error


def _explained(error: Exception, origin: Origin) -> Exception:
    for frame, line in traceback.walk_tb(error.__traceback__):
        if is_the_users(frame):
            origin = Origin(frame.f_code.co_filename, line)
    kind, text = type(error).__name__, "\n".join(str(error).strip().splitlines()[:4])
    is_about_data = kind in ("GuardOnDataDependentSymNode", "DataDependentOutputException")
    if is_about_data or text.startswith(".numpy() is not supported"):
        return Untraceable(origin, NEEDS_A_VALUE)
    if text.startswith("expected compiled_fn to be GraphModule"):
        return origin.error(
            "the model changes a tensor that shares memory with another. Clone one of them."
        )
    if kind == "UncapturedHigherOrderOpError":
        return Untraceable(
            origin,
            "an op that takes a function, such as while_loop or flex_attention, is not supported. "
            "Write plain tensor ops, with torch.where for a choice.",
        )
    return origin.error(f"the model failed while it was traced. {kind}: {text:.600}")
