"""What a worker process does with one program. It keeps what it has compiled until the race."""

import time
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import Any

import machine
import peers
import torch
from accuracy import share_of_allowed_error
from figures import Row
from model_cases import exact
from timing import microseconds
from torch import Tensor, nn

import tilewright as tw
from unseen.cliffs import CLIFFS
from unseen.generated import generated
from unseen.program import Program

ROUNDS = 5
SETS_OF_INPUTS = 2

_contenders: dict[str, dict[str, Callable[..., Any]]] = {}
_pipelines: dict[str, Any] = {}


def program_named(name: str) -> Program:
    """A cliff's name, or a seed."""
    return CLIFFS[name] if name in CLIFFS else generated(int(name))


def prepare(name: str, options: Namespace) -> Row:
    """Builds ours with no tuning, and compiles the peers."""
    program = program_named(name)
    module, inputs = program.module(options.device), program.inputs(options.device)
    _pipelines[name] = tw.from_torch(module, inputs, name="program")
    start = time.perf_counter()
    library = tw.build(_pipelines[name], target=options.target)
    row = {"build_seconds": round(time.perf_counter() - start, 2), "launches": library.launches}
    rivals = peers.Peers({"eager": module})
    with machine.gpu_to_itself(options):
        module(*inputs)  # cuDNN times its kernels now.
    if "inductor" in options.peers:
        torch.compiler.reset()  # Or programs that share a module's code would fall back to eager.
        peers.add_compiled(rivals, "inductor", module, inputs, options)
    _contenders[name] = {"ours": library, **rivals.functions}
    return row | {"description": program.description, "failures": rivals.failures}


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


def _share_of_allowed_error(name: str, inputs: tuple[Tensor, ...]) -> float:
    module = _contenders[name]["eager"]
    uses_tf32 = "narrow(tf32" in str(_pipelines[name])
    ours = _contenders[name]["ours"](*inputs)
    eager = _in_tf32(module, inputs) if uses_tf32 else module(*inputs)
    results = zip(*map(_tensors, (ours, eager, exact(module, *inputs))), strict=True)
    return torch.tensor([share_of_allowed_error(*each) for each in results]).max().item()


def race(name: str, options: Namespace) -> Row:
    """Checks ours by the numerics rule, and times all contenders in turn."""
    if name not in _contenders:  # This process has replaced one that failed.
        prepare(name, options)
    sets = [program_named(name).inputs(options.device) for _ in range(SETS_OF_INPUTS)]
    error, contenders = _share_of_allowed_error(name, sets[0]), _contenders.pop(name)
    if not error <= 1:
        return {"wrong": f"its error is {error:.3g} times what the numerics rule allows"}
    calls = {who: [partial(call, *each) for each in sets] for who, call in contenders.items()}
    return {"us": microseconds(calls, options.device, ROUNDS), "error": round(error, 2)}


def tune(name: str, options: Namespace) -> Row:
    """Only adds trials to the records."""
    if name not in _pipelines:  # This process has replaced one that failed.
        prepare(name, options)
    pipeline = _pipelines.pop(name)
    tw.tune(pipeline, target=options.target, budget=options.budget, records=options.records)
    return {}
