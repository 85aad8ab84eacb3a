"""What a worker process does with one case: it compiles the contenders, and later races them."""

import copy
import os
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial

import machine
import peers
import torch
import torch.nn.functional as F
from accuracy import share_of_allowed_error
from figures import Row
from timing import microseconds, sets_to_rotate
from torch import Tensor, nn
from unseen.tasks import profiled_kernels

import tilewright as tw
from gradients.cases import Case, make_case

Function = Callable[..., Tensor]
ROUNDS = 7
SEED = 1


@dataclass(frozen=True)
class Sample:
    inputs: tuple[Tensor, ...]
    given: Tensor  # The gradient of the result.


@dataclass(frozen=True)
class Prepared:
    case: Case
    contenders: dict[str, Function] = field(default_factory=dict)


_prepared: dict[str, Prepared] = {}


def _inputs(case: Case, device: str) -> tuple[Tensor, ...]:
    is_op = not isinstance(case.function, nn.Module)
    return tuple(x.requires_grad_(is_op and x.is_floating_point()) for x in case.inputs(device))


def _sample(case: Case, device: str) -> Sample:
    inputs = _inputs(case, device)
    with torch.no_grad():
        return Sample(inputs, torch.randn_like(case.function(*inputs)))


def _wanted(holder: Function, sample: Sample) -> dict[str, Tensor]:
    if isinstance(holder, nn.Module):
        return dict(holder.named_parameters())
    return {f"input {n}": x for n, x in enumerate(sample.inputs) if x.requires_grad}


def _step(function: Function, holder: Function, sample: Sample) -> dict[str, Tensor]:
    """One forward and backward pass of `function`, which is `holder` or a compiled form of it."""
    wanted, result = _wanted(holder, sample), function(*sample.inputs)
    gradients = torch.autograd.grad(result, [*wanted.values()], sample.given)
    return {"the result": result.detach(), **dict(zip(wanted, gradients, strict=True))}


def _compile(who: str, case: Case, sample: Sample, options: Namespace) -> Function:
    """Compiles both passes. PyTorch compiles its backward pass only when that first runs."""
    if who == "ours":
        pipeline = tw.from_torch(case.function, sample.inputs, name="program", grad=True)
        return tw.build(pipeline, target=options.target)
    function = case.expert if who == "expert" and case.expert else case.function
    backend = "tilewright" if who == "ours-compiled" else "inductor"
    compiled = torch.compile(function, backend=backend, dynamic=False)
    _step(compiled, case.function, sample)
    machine.synchronize(options)
    return compiled


def prepare(name: str, options: Namespace) -> Row:
    """Compiles each contender with empty caches, and gives the seconds that this took."""
    torch.set_grad_enabled(True)
    peers.time_inductors_kernels_alone(options)
    case = make_case(name, options.tiny)
    if isinstance(case.function, nn.Module):
        case.function.to(options.device)
    prepared = _prepared[name] = Prepared(case, {"eager": case.function})
    with machine.gpu_to_itself(options):  # cuDNN times its kernels now.
        sample = _sample(case, options.device)
        _step(case.function, case.function, sample)
        torch.cuda.empty_cache()
    seconds, failures = {}, {}
    for who in (*options.ours, *options.peers):
        if who == "eager" or (who == "expert" and case.expert is None):
            continue
        os.environ["TILEWRIGHT_CACHE"] = tempfile.mkdtemp(dir=options.scratch)
        machine.waits.clear()
        start = time.perf_counter()
        with machine.noting_failure(who, failures):
            prepared.contenders[who] = _compile(who, case, sample, options)
            seconds[who] = round(time.perf_counter() - start - sum(machine.waits), 1)
    return {"build_seconds": seconds, "failures": failures}


@contextmanager
def _watching_dropouts(
    function: Function, hook: Callable[[nn.Dropout, Tensor], Tensor | None]
) -> Iterator[None]:
    """Gives `hook` the input of each dropout, and lets it replace the result."""
    with ExitStack() as hooks:
        for layer in function.modules() if isinstance(function, nn.Module) else ():
            if isinstance(layer, nn.Dropout):
                hooks.enter_context(layer.register_forward_hook(lambda it, x, _: hook(it, x[0])))
        yield


def _our_masks(case: Case, sample: Sample, options: Namespace) -> list[Tensor]:
    """What our dropouts multiply by after SEED. Their numbers depend only on order and shapes."""
    rates, ones = [], []

    def note(layer: nn.Dropout, x: Tensor) -> None:
        rates.append(layer.p)
        ones.append(torch.ones_like(x, dtype=torch.float32))

    def drop(*tensors: Tensor) -> list[Tensor]:
        return [F.dropout(x, rate) for x, rate in zip(tensors, rates, strict=True)]

    with torch.no_grad(), _watching_dropouts(case.function, note):
        case.function(*sample.inputs)
    if not ones:
        return []
    probe = tw.build(tw.from_torch(drop, tuple(ones)), target=options.target)
    torch.manual_seed(SEED)
    return [*probe(*ones)]


def _with_masks(function: Function, sample: Sample, masks: list[Tensor]) -> dict[str, Tensor]:
    left = iter(masks)
    with _watching_dropouts(function, lambda _, x: (x * next(left)).to(x.dtype)):
        return _step(function, function, sample)


def _exact(case: Case, sample: Sample, masks: list[Tensor]) -> dict[str, Tensor]:
    """The result and the gradients in float64. Attention takes one sample at a time."""
    function = case.function
    wide = copy.deepcopy(function).double() if isinstance(function, nn.Module) else function

    def of_part(*tensors: Tensor) -> dict[str, Tensor]:
        *inputs, given = (
            x.detach().double().requires_grad_(x.requires_grad) if x.is_floating_point() else x
            for x in tensors
        )
        with torch.backends.cudnn.flags(enabled=False):
            return _with_masks(wide, Sample(tuple(inputs), given), masks)

    if not case.is_batched:
        return of_part(*sample.inputs, sample.given)
    pieces = zip(*(x.split(1) for x in (*sample.inputs, sample.given)), strict=True)
    parts = [of_part(*piece) for piece in pieces]
    return {key: torch.cat([part[key] for part in parts]) for key in parts[0]}


def _check(prepared: Prepared, sample: Sample, row: Row, options: Namespace) -> None:
    """Removes each contender of ours whose result or any gradient breaks the numerics rule."""
    case = prepared.case
    masks = _our_masks(case, sample, options)
    eager, exact = _with_masks(case.function, sample, masks), _exact(case, sample, masks)
    for who in {*options.ours} & {*prepared.contenders}:
        function = prepared.contenders.pop(who)
        with machine.noting_failure(who, row["failures"]):
            torch.manual_seed(SEED)
            ours = _step(function, case.function, sample)
            shares = {
                key: share_of_allowed_error(ours[key], eager[key], exact[key]) for key in ours
            }
            if wrong := {key: f"{share:.3g}" for key, share in shares.items() if not share <= 1}:
                raise ValueError(f"these errors are multiples of what is allowed: {wrong}")
            row["error"][who] = round(max(shares.values()), 2)
            prepared.contenders[who] = function
        machine.synchronize(options)  # If a kernel of ours broke the CUDA context, this raises.


def _peak_megabytes(step: Callable[[], object]) -> int:
    """The most memory that a step takes beside its inputs. That includes our workspace."""
    step()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    step()
    return (torch.cuda.max_memory_allocated() - before) >> 20


def race(name: str, options: Namespace) -> Row:
    """Checks ours, and measures the time and the peak memory of every contender."""
    prepared = _prepared.pop(name)
    case, samples = prepared.case, [_sample(prepared.case, options.device)]
    row: Row = {"failures": {}, "error": {}}
    _check(prepared, samples[0], row, options)
    torch.cuda.empty_cache()  # CUDA graphs have pools of their own.
    if not options.tiny and not isinstance(case.function, nn.Module):
        moved = sum(x.nbytes for x in (*samples[0].inputs, samples[0].given))
        samples += [_sample(case, options.device) for _ in range(sets_to_rotate(2 * moved) - 1)]
    steps = {
        who: [partial(_step, function, case.function, sample) for sample in samples]
        for who, function in prepared.contenders.items()
    }
    if options.device == "cuda":
        row["megabytes"] = {who: _peak_megabytes(first) for who, (first, *_) in steps.items()}
        torch.cuda.empty_cache()
    row["us"] = microseconds(steps, options.device, ROUNDS)
    if "ours" in steps:
        row["kernels"] = profiled_kernels(steps["ours"][0])
    return row
