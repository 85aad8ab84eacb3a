"""The peers: what a PyTorch user would run instead. Each process caches the peers it compiled."""

import time
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import halide_peer
import machine
import torch
from model_cases import make_model, with_fused_attention
from op_cases import make_op
from sizes import MODELS
from timing import Call, captured, cold_milliseconds
from torch import Tensor, nn

INDUCTOR_MODES = {"inductor": None, "max-autotune": "max-autotune-no-cudagraphs"}


@dataclass
class Peers:
    functions: dict[str, Callable[..., Tensor]] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)  # Compilation and the first call.
    failures: dict[str, str] = field(default_factory=dict)
    halide: dict[str, Callable[..., Tensor]] = field(default_factory=dict)  # By schedule name.
    module: nn.Module | None = None  # The model as written, without fused attention.


_prepared: dict[str, Peers] = {}


def time_inductors_kernels_alone(options: Namespace) -> None:
    from torch._inductor.runtime.benchmarking import benchmarker

    def time_alone(work: Call, **_: Any) -> float:
        with machine.gpu_to_itself(options):
            return cold_milliseconds(work)

    benchmarker.benchmark_gpu = time_alone


def _configure_inductor(function: Callable[..., Tensor], options: Namespace) -> None:
    time_inductors_kernels_alone(options)
    torch._dynamo.config.recompile_limit = 100  # Many cases compile the same Python function.
    # Only models get frozen weights. The setting is global, but each model has its own process.
    torch._inductor.config.freezing = isinstance(function, nn.Module)


def compiled_but_not_run(module: Any, inputs: tuple[Tensor, ...], options: Namespace) -> Any:
    """Compiles with Inductor, and leaves the first run, in which kernels are timed, for later."""
    from torch._inductor.compile_fx import compile_fx

    class CompiledError(Exception):
        """Ends the first call once its graph is compiled."""

    is_held = True

    def inductor(graph: torch.fx.GraphModule, examples: list[Tensor]) -> Callable[..., Any]:
        function = compile_fx(graph, examples)

        def run(*arguments: Any) -> Any:
            if is_held:
                raise CompiledError
            return function(*arguments)

        return run

    _configure_inductor(module, options)
    compiled = torch.compile(module, backend=inductor, dynamic=False)
    with suppress(CompiledError):
        compiled(*inputs)
    is_held = False
    return compiled


def add_compiled(
    peers: Peers, who: str, function: Any, inputs: tuple[Tensor, ...], options: Namespace
) -> None:
    with machine.noting_failure(who, peers.failures):
        machine.waits.clear()
        start = time.perf_counter()
        _configure_inductor(function, options)
        compiled = torch.compile(function, mode=INDUCTOR_MODES.get(who), dynamic=False)
        compiled(*inputs)
        machine.synchronize(options)
        peers.seconds[who] = round(time.perf_counter() - start - sum(machine.waits), 2)
        peers.functions[who] = compiled


def _of_op(name: str, wanted: list[str], options: Namespace) -> Peers:
    case, peers = make_op(name, options.tiny), Peers()
    inputs = case.inputs(options.device)
    with machine.gpu_to_itself(options):
        case.function(*inputs)
    for who in wanted:
        if who in INDUCTOR_MODES:
            add_compiled(peers, who, case.function, inputs, options)
        elif who == "eager":
            peers.functions[who] = case.function
        elif who == "halide":
            with machine.noting_failure(who, peers.failures):
                peers.halide = halide_peer.schedules(name, options)
                for kernel in peers.halide.values():
                    kernel(*inputs)  # The driver compiles it now.
        elif case.expert_compiles:
            add_compiled(peers, who, case.expert, inputs, options)
        elif case.expert:
            peers.functions[who] = case.expert
    return peers


def _of_model(name: str, wanted: list[str], options: Namespace) -> Peers:
    """Prepares a model's peers. Max-autotune is left out, since it takes minutes a model."""
    case = make_model(name, options.tiny)
    peers = Peers(module=case.module(options.device))
    fused, inputs = with_fused_attention(peers.module), case.inputs(options.device)
    with machine.gpu_to_itself(options):
        fused(*inputs)
    if "eager" in wanted:
        peers.functions["eager"] = fused
    if "inductor" in wanted:
        add_compiled(peers, "inductor", fused, inputs, options)
    return peers


def of(name: str, wanted: list[str], options: Namespace) -> Peers:
    if name not in _prepared:
        _prepared[name] = (_of_model if name in MODELS else _of_op)(name, wanted, options)
    return _prepared[name]


def prepare(name: str, options: Namespace) -> dict[str, float]:
    return of(name, options.peers, options).seconds


def calls_of_model(peers: Peers, inputs: tuple[Tensor, ...], options: Namespace) -> dict[str, Call]:
    """Each peer as an ordinary call, and as a CUDA graph replay that does not even copy inputs."""
    calls: dict[str, Call] = {}
    if "eager" in peers.functions:
        calls["as written"] = partial(peers.module, *inputs)
    for who, function in peers.functions.items():
        if who != "eager":
            calls[who] = partial(function, *inputs)
        if options.device == "cuda":
            with machine.noting_failure(f"{who} graph", peers.failures):
                calls[f"{who} graph"] = captured(partial(function, *inputs)).replay
    return calls
