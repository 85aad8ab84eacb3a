"""Imports PyTorch programs into the algorithm language."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from tilewright._build.status_line import shows_progress
from tilewright._compiler import Pipeline
from tilewright._errors.mistakes import brief, public
from tilewright._library.model import for_training
from tilewright.errors import BuildError, SignatureError

try:
    import torch
except ImportError as error:
    raise BuildError(f"importing a model needs PyTorch (pip install torch): {error}") from error

from tilewright._tensor.builder import Tf32
from tilewright._tensor.origins import Origin
from tilewright._torch.capture.autocast import autocast_off
from tilewright._torch.capture.export import capture
from tilewright._torch.capture.live import Live, make_program_live
from tilewright._torch.decompositions import decompositions as decompositions
from tilewright._torch.graphs import (
    from_graph,
    from_program,
    why_unsupported as why_unsupported,
)
from tilewright._torch.origins import callers_line
from tilewright._torch.own_ops import register_op as register_op
from tilewright._torch.pt2 import load_program
from tilewright._torch.source import Source
from tilewright._torch.translate import translate


@public
@shows_progress("Importing a model", "tracing it")
def from_torch(
    module_or_function: Any,
    example_inputs: Any = None,
    dynamic_shapes: Any = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    name: str | None = None,
    grad: bool = False,
    tf32: bool | None = None,
    trust: bool = False,
) -> Pipeline:
    """The pipeline of a PyTorch module, function or bound method, with its weights.

    `example_inputs` is a tuple of arguments, one tensor, or a dict of keyword arguments; `kwargs`
    adds to a tuple. Their shapes, types and memory formats count, and their values do not. A Python
    number or string is fixed at its value. `dynamic_shapes` is as for torch.export. `tf32` says
    whether f32 products may round their operands; by default they do where eager would.

    With `grad=True` the library trains the model. It keeps no copy of the weights, but reads the
    model's parameters and buffers at each call, and `backward` fills the `.grad` of those
    parameters and examples that require a gradient now.

    A torch.export program, or the path of a .pt2 file, takes no examples. Opening a file runs no
    code from it, and one that needs to is refused unless `trust` is True.
    Raises AlgorithmError, which lists all that is not supported.
    """
    model, origin = getattr(module_or_function, "_orig_mod", module_or_function), callers_line()
    for keyword, value, kind, wanted in [
        ("kwargs", kwargs, Mapping, "a dict"),
        ("name", name, str, "a string"),
        ("grad", grad, bool, "True or False"),
        ("tf32", tf32, bool, "True or False"),
        ("trust", trust, bool, "True or False"),
    ]:
        if value is not None and not isinstance(value, kind):
            raise SignatureError(f"{keyword} is {brief(value)}, but must be {wanted}.")
    if isinstance(model, str | os.PathLike | torch.export.ExportedProgram):
        if isinstance(model, str | os.PathLike) and Path(model).suffix.lower() == ".onnx":
            raise origin.error(f"{os.fspath(model)} is an ONNX model. Import it with tw.from_onnx.")
        if not (example_inputs is dynamic_shapes is kwargs is None):
            raise origin.error("an exported program has its own examples and dynamic shapes.")
        if isinstance(model, torch.export.ExportedProgram):
            program, source = model, from_program(model, name or "model", origin, grad)
            source.is_trainable = any(each.requires_grad for each in model.parameters())
        else:  # The user holds none of a file's weights, so they are never trainable.
            program, origin = load_program(model, trust), Origin(os.fspath(model), 1)
            source = from_program(program, name or Path(model).stem, origin, grad)
        live = make_program_live(source, program) if grad else None
        hides = not grad and _has_grad_modes(program)
        return _finished(_translated(source, tf32), live, hides_gradients=hides)
    if isinstance(model, torch.jit.ScriptModule | torch.jit.ScriptFunction):
        raise origin.error("from_torch cannot read TorchScript. Give it the original Python model.")
    if not callable(model):
        raise origin.error(f"from_torch takes a module or a function, but got {brief(model)}.")
    if example_inputs is None and kwargs is None:
        raise origin.error("from_torch needs example inputs, as in from_torch(model, (x,)).")
    if isinstance(example_inputs, Mapping):
        example_inputs, kwargs = (), {**example_inputs, **(kwargs or {})}
    if not isinstance(example_inputs, tuple | list):
        example_inputs = () if example_inputs is None else (example_inputs,)
    name = name or _name_of(model)
    source, call, live, hides = capture(
        model, example_inputs, kwargs or {}, dynamic_shapes, name, origin, grad
    )
    return _finished(_translated(source, tf32), live, call=call, hides_gradients=hides)


def _has_grad_modes(program: torch.export.ExportedProgram) -> bool:
    graphs = (it.graph for it in program.graph_module.modules() if hasattr(it, "graph"))
    return any("set_grad_enabled" in str(node.target) for it in graphs for node in it.nodes)


def _finished(pipeline: Any, live: Live | None, **facts: Any) -> Pipeline:
    """`facts` are further fields of the pipeline's Model."""
    pipeline._model = replace(pipeline._model, **facts)
    if live is not None:
        pipeline._model = replace(pipeline._model, live=live.stored, is_trainable=False)
    return cast(Pipeline, for_training(pipeline, live.wrt) if live and live.wrt else pipeline)


def import_graph(module: torch.fx.GraphModule, name: str) -> Pipeline:
    """Translates a functional graph of ATen ops, whose nodes have meta["val"], into a pipeline.

    The pipeline's inputs are the tensor placeholders. Their shapes must give every symbolic size.
    """
    return _translated(from_graph(module, name, callers_line()), None)


def _name_of(model: Any) -> str:
    name = getattr(model, "__name__", type(model).__name__)
    return "model" if name in ("<lambda>", "partial") else str(name)


@shows_progress("Importing a model", "translating its ops")
@autocast_off()  # Constant folding runs PyTorch ops, and the graph already has its casts.
def _translated(source: Source, tf32: bool | None) -> Pipeline:
    if tf32 is not None:
        return translate(source, Tf32(tf32, tf32, tf32))
    if not any(node.meta["val"].is_cuda for node in source.inputs):
        return translate(source, Tf32())
    settings = (torch.backends.cuda.matmul, torch.backends.cudnn.conv, torch.backends.cudnn.rnn)
    return translate(source, Tf32(*(each.fp32_precision == "tf32" for each in settings)))
