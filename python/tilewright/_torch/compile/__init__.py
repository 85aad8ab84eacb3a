"""`torch.compile(model, backend="tilewright")`, which PyTorch finds through an entry point."""

import functools
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch._dynamo import disable
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.exc import TorchDynamoException
from torch._functorch.aot_autograd import make_boxed_func
from torch.fx import GraphModule
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

import tilewright as tw
from tilewright import _compiler
from tilewright._build import driver
from tilewright._torch import decompositions
from tilewright._torch.autograd.functions import NotDifferentiable
from tilewright._torch.compile.aliases import Aliases, aliases_among
from tilewright._torch.compile.flow import Flow
from tilewright._torch.compile.fused_layers import FUSED_LAYERS
from tilewright._torch.compile.gradients import refusing_second_order
from tilewright._torch.compile.regions import Region
from tilewright._torch.compile.split import Build, Split, summary_of
from tilewright._torch.compile.tracing import differentiable
from tilewright._torch.compile.training import module_in_eval_mode, trainable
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
    compiler = _Compiler(options or {}, mode)
    try:
        resize_as_in_eager(module)
        wants_gradients = _wants_gradients(module, example_inputs)
        compile = compiler.for_training if wants_gradients else compiler.for_inference
        return _on_plain_tensors(compile(module, example_inputs), example_inputs)
    except (tw.UnsupportedWarning, TorchDynamoException):
        raise  # The user has made the warning an error, or Dynamo wants to restart its analysis.
    except NotDifferentiable as error:
        compiler.report(f"this graph cannot be differentiated, since it {error}.")
    except Exception as error:
        compiler.report(f"this graph cannot be compiled: {summary_of(error)}")
    return refusing_second_order(module, callers_line())


def _wants_gradients(module: GraphModule, example_inputs: Sequence[Any]) -> bool:
    switches = module.graph.find_nodes(op="call_function", target=torch._C._set_grad_enabled)
    is_ever_on = torch.is_grad_enabled() or any(switch.args[0] for switch in switches)
    return is_ever_on and any(getattr(each, "requires_grad", False) for each in example_inputs)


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
    def __init__(self, options: Mapping[str, Any], mode: str | None) -> None:
        self._options = options
        self._origin = callers_line()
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

    def for_inference(self, module: GraphModule, example_inputs: Sequence[Any]) -> Any:
        def forward(graph: GraphModule, _: Sequence[Any]) -> Any:
            return make_boxed_func(self._split(graph, Flow(set(), set()), self._build))

        replace_layers(module)
        lower = aot_autograd(fw_compiler=forward, decompositions=decompositions() | FUSED_LAYERS)
        return lower(module, example_inputs)

    def for_training(self, module: GraphModule, example_inputs: Sequence[Any]) -> Any:
        trace = functools.partial(
            differentiable, module, example_inputs, decompositions() | FUSED_LAYERS
        )
        traced = trace(Aliases())
        changed = traced.changed
        aliases = aliases_among(example_inputs, changed)
        traced = trace(aliases) if aliases.views else traced
        build = functools.partial(
            trainable, build=self._build, report=self.report, owner=module_in_eval_mode()
        )
        run = self._split(traced.module, traced.flow, build)

        in_pytorch = functools.cache(lambda: refusing_second_order(module, self._origin))

        def call(*arguments: Any) -> Any:
            if changed and aliases_among(arguments, changed) != aliases:
                self.report("this graph's arguments overlap otherwise than when it was compiled.")
                return in_pytorch()(*arguments)
            with torch.enable_grad(), torch._C._DisableAutocast():  # The graph has its casts.
                results = run(*aliases.merged(arguments))
            torch.set_grad_enabled(traced.leaves_gradients_on)
            return results

        return disable(call)

    def _split(self, graph: GraphModule, flow: Flow, build: Build) -> Any:
        split = Split(graph, flow, self._origin, build)
        self._report(split.left_to_pytorch)
        return split.module.forward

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
