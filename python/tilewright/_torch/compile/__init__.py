"""`torch.compile(model, backend="tilewright")`, which PyTorch finds through an entry point."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.exc import TorchDynamoException
from torch._functorch.aot_autograd import make_boxed_func
from torch.fx import GraphModule
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

import tilewright as tw
from tilewright import _compiler
from tilewright._build import driver
from tilewright._torch import decompositions
from tilewright._torch.compile.fused_layers import FUSED_LAYERS
from tilewright._torch.compile.gradients import (
    NotRepeatable,
    check_repeatable,
    first_order_only,
    has_custom_backward,
    with_gradients,
)
from tilewright._torch.compile.regions import Region
from tilewright._torch.compile.split import Split, summary_of
from tilewright._torch.ops.compiled_resizing import resize_as_in_eager
from tilewright._torch.origins import callers_line
from tilewright._torch.recurrent_layers import replace_layers

_OPTIONS = ("target", "records", "budget")
_MOST_LINES = 8


def backend(
    module: GraphModule,
    example_inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Any:
    """Compiles one graph of Dynamo's. Weights are ordinary arguments, so changes to
    them are seen.
    """
    compiler = _Compiler(module, options or {}, mode)
    try:
        return _on_plain_tensors(_compiled(compiler, module, example_inputs), example_inputs)
    except (tw.UnsupportedWarning, TorchDynamoException):
        raise  # The user has made the warning an error, or Dynamo wants to restart its analysis.
    except Exception as error:
        compiler.report(f"this graph cannot be compiled: {summary_of(error)}")
        return module.forward


def _compiled(compiler: "_Compiler", module: GraphModule, example_inputs: Sequence[Any]) -> Any:
    resize_as_in_eager(module)
    replace_layers(module)
    wants_gradients = torch.is_grad_enabled() and any(
        isinstance(each, torch.Tensor) and each.requires_grad for each in example_inputs
    )
    if not wants_gradients:
        return compiler.trace(example_inputs, compiler.forward)

    def repeatable(graph: GraphModule, inputs: Sequence[Any]) -> Any:
        check_repeatable(module, graph)
        return compiler.forward(graph, inputs)

    # Most callers who leave gradients on never call backward, and saving intermediates for it
    # would prevent fusion. So the graph is compiled for inference, and backward runs it again.
    try:
        with torch.no_grad():
            forward = compiler.trace(example_inputs, repeatable)
    except NotRepeatable:
        return first_order_only(compiler.trace(example_inputs, compiler.forward), callers_line())
    compiled = with_gradients(forward, module, compiler.report_backward)
    return first_order_only(compiled, callers_line()) if has_custom_backward(module) else compiled


def _on_plain_tensors(compiled: Any, example_inputs: Sequence[Any]) -> Any:
    """Dynamo has put a subclass's `__torch_function__` into the graph, so it must not run again."""
    subclassed = [n for n, each in enumerate(example_inputs) if _has_torch_function(each)]

    def call(*arguments: Any) -> Any:
        plain = list(arguments)
        for n in subclassed:
            plain[n] = torch.Tensor.as_subclass(plain[n], torch.Tensor)
        return compiled(*plain)

    return call if subclassed else compiled


def _has_torch_function(value: Any) -> bool:
    is_subclass = isinstance(value, torch.Tensor) and type(value) is not torch.Tensor
    is_wrapper = is_subclass and is_traceable_wrapper_subclass(value)  # AOTAutograd unwraps these.
    disabled = torch._C._disabled_torch_function_impl
    return is_subclass and not is_wrapper and type(value).__torch_function__ is not disabled


class _Compiler:
    def __init__(self, module: GraphModule, options: Mapping[str, Any], mode: str | None) -> None:
        self._module = module
        self._options = options
        self._origin = callers_line()
        self._has_gone_backward = False
        if unknown := sorted({*options} - {*_OPTIONS}):
            known = ", ".join(_OPTIONS)
            raise tw.BuildError(f"options: tilewright has no {unknown[0]!r}. It takes {known}.")
        if mode not in (None, "default"):
            raise tw.BuildError(
                f"mode: {mode!r} is Inductor's. To tune, give options={{'budget': 60}}."
            )
        # Options are checked here, because a failed build would only fall back to PyTorch.
        driver._options(options.get("target"), options.get("records"), None)
        if not isinstance(budget := options.get("budget") or 0, int | float) or not budget >= 0:
            raise tw.BuildError(f"options: budget is {budget!r}, but must be a number of seconds.")

    def trace(self, example_inputs: Sequence[Any], forward: Any) -> Any:
        table = decompositions() | FUSED_LAYERS
        lower = aot_autograd(fw_compiler=forward, bw_compiler=self._backward, decompositions=table)
        return lower(self._module, example_inputs)

    def forward(self, graph: GraphModule, example_inputs: Sequence[Any]) -> Any:
        split = Split(graph, self._origin, self._build)
        self._report(split.left_to_pytorch)
        return make_boxed_func(split.module.forward)

    def _backward(self, graph: GraphModule, example_inputs: Sequence[Any]) -> Any:
        run = make_boxed_func(graph.forward)

        def backward(arguments: list[Any]) -> Any:
            self.report_backward()
            return run(arguments)

        backward._boxed_call = True  # type: ignore[attr-defined]
        return backward

    def report_backward(self) -> None:
        if not self._has_gone_backward:
            self._has_gone_backward = True
            self.report("the backward pass is not supported.")

    def report(self, problem: str) -> None:
        self._report([f"{self._origin}: {problem}"])

    def _build(self, region: Region, pipeline: Any) -> Any:
        target = self._options.get("target") or _target_for(region.device)
        records, budget = self._options.get("records"), self._options.get("budget")
        schedule = (
            tw.tune(pipeline, None, target, budget=budget, records=records) if budget else None
        )
        return tw.build(pipeline, schedule, target, records=None if budget else records)

    def _report(self, problems: list[str]) -> None:
        lines = list(dict.fromkeys(problems))
        for start in range(0, len(lines), _MOST_LINES):
            text = "\n".join([*lines[start : start + _MOST_LINES], "PyTorch runs that instead."])
            warnings.warn_explicit(text, tw.UnsupportedWarning, *self._origin[:2])


def _target_for(device: torch.device) -> str:
    if device.type == "cpu":
        return "cpu"
    major, minor = torch.cuda.get_device_capability(device)
    if targets := _compiler._targets_for(10 * major + minor):
        return str(targets[0])
    raise tw.BuildError(f"there is no target for {device}, an sm_{major}{minor}.")
