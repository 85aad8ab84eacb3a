"""What a worker process does with one program: it prepares the program, and then races it."""

import time
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import machine
import peers
import torch
import torch.utils.deterministic
from accuracy import share_of_allowed_error
from figures import Row
from model_cases import exact
from timing import HEAD_START_CYCLES, latency, microseconds
from torch import Tensor, nn

import tilewright as tw
from unseen.cases import program_named

ROUNDS = 5
SETS_OF_INPUTS = 2
SLOW_SECONDS = 0.03  # A program with a slower contender is timed only once.


@dataclass(frozen=True)
class Prepared:
    uses_tf32: bool
    contenders: dict[str, Callable[..., Any]]


_prepared: dict[str, Prepared] = {}
torch.utils.deterministic.fill_uninitialized_memory = False  # It would slow every contender.


def _imported(
    name: str, device: str, tf32: bool | None = None
) -> tuple[Any, nn.Module, tuple[Tensor, ...]]:
    program = program_named(name)
    module, blanks = program.module(device), program.blanks(device)
    return tw.from_torch(module, blanks, name="program", tf32=tf32), module, blanks


def prepare(name: str, options: Namespace) -> Row:
    """Builds ours with no tuning, and compiles Inductor's. It runs neither of them."""
    torch.use_deterministic_algorithms(program_named(name).is_deterministic)
    pipeline, module, blanks = _imported(name, options.device)
    start = time.perf_counter()
    library = tw.build(pipeline, target=options.target)
    row = {"build_seconds": round(time.perf_counter() - start, 2), "launches": library.launches}
    contenders, failures = {"ours": library, "eager": module}, {}
    if "inductor" in options.peers:
        torch.compiler.reset()  # Or programs that share a module's code would fall back to eager.
        with machine.noting_failure("inductor", failures):
            contenders["inductor"] = peers.compiled_but_not_run(module, blanks, options)
    _prepared[name] = Prepared("narrow(tf32" in str(pipeline), contenders)
    return row | {"description": program_named(name).description, "failures": failures}


def _tensors(result: Tensor | tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return result if isinstance(result, tuple) else (result,)


def _in_tf32(module: nn.Module, inputs: tuple[Tensor, ...]) -> Any:
    """Eager, on inputs and weights that are cut to TF32's 10 bits.

    Where TF32 is allowed, cuDNN and cuBLAS may still choose a float32 kernel. The error of that
    choice is no measure for a contender that does use TF32.
    """

    def cut(tensor: Tensor) -> Tensor:
        if tensor.dtype != torch.float32:
            return tensor
        return (tensor.view(torch.int32) & ~0x1FFF).view(torch.float32)

    weights = {name: cut(weight) for name, weight in module.named_parameters()}
    return torch.func.functional_call(module, weights, tuple(map(cut, inputs)))


def _share_of_allowed_error(case: Prepared, inputs: tuple[Tensor, ...]) -> float:
    module, ours = case.contenders["eager"], case.contenders["ours"](*inputs)
    eager = _in_tf32(module, inputs) if case.uses_tf32 else module(*inputs)
    results = zip(*map(_tensors, (ours, eager, exact(module, *inputs))), strict=True)
    return torch.tensor([share_of_allowed_error(*each) for each in results]).max().item()


def profiled_kernels(call: Callable[[], object]) -> list[Row]:
    """Our kernels, the costliest first. Equal ones share a row, whose times are totals."""
    with tw.profile() as profile:
        call()
    return [
        {
            "name": kernel.name,
            "launches": kernel.launches,
            "us": round(kernel.seconds * 1e6, 1),
            "floor_us": round((kernel.floor_seconds or 0) * 1e6, 1),
            "workspace_bytes": kernel.workspace_bytes,
        }
        for kernel in sorted(profile.by_kernel().kernels, key=lambda kernel: -kernel.seconds)
    ]


def race(name: str, options: Namespace) -> Row:
    """Checks ours by the numerics rule, and times all contenders in turn."""
    with machine.gpu_to_itself(options):  # Inductor times some kernels while it compiles.
        return _race(name, options)


def _race(name: str, options: Namespace) -> Row:
    case = _prepared.pop(name)
    sets = [program_named(name).inputs(options.device) for _ in range(SETS_OF_INPUTS)]
    error = _share_of_allowed_error(case, sets[0])
    if not error <= 1:
        return {"wrong": f"its error is {error:.3g} times what the numerics rule allows"}
    torch.cuda.empty_cache()  # CUDA graphs have pools of their own.
    calls = {who: [partial(call, *each) for each in sets] for who, call in case.contenders.items()}
    for first, *_ in calls.values():
        latency(first, options.device)  # cuDNN and Inductor time their kernels now.
    is_slow = any(latency(first, options.device) > SLOW_SECONDS for first, *_ in calls.values())
    # The head start hides the host, which is busy compiling other programs.
    times = microseconds(calls, options.device, 1 if is_slow else ROUNDS, HEAD_START_CYCLES // 4)
    return {"us": times, "error": round(error, 2), "kernels": profiled_kernels(calls["ours"][0])}


def tune(name: str, options: Namespace) -> Row:
    """Only adds trials to the records."""
    pipeline, *_ = _imported(name, options.device)
    tw.tune(pipeline, target=options.target, budget=options.budget, records=options.records)
    return {}


def explain(name: str, options: Namespace) -> Row:
    """Imports and compiles a program with no GPU, and gives the whole text of `tw.explain`."""
    start = time.perf_counter()
    pipeline, *_ = _imported(name, "cpu", tf32=True)
    imported = time.perf_counter()
    text = tw.explain(pipeline, target=options.target, detail=True)
    return {
        "description": program_named(name).description,
        "import_seconds": imported - start,
        "build_seconds": time.perf_counter() - imported,
        "text": text,
    }
