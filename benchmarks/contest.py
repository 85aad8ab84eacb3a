"""One case: builds ours, checks it, and times it beside the peers."""

import gc
import time
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from cases import Case, make_case
from numerics import share_of_allowed_error
from timing import copy_bytes_per_second, microseconds, sets_to_rotate
from torch import Tensor

import tilewright as tw

INDUCTOR_MODES = {"inductor": None, "max-autotune": "max-autotune-no-cudagraphs"}


def _set_up() -> None:
    """Gives the peers their best settings."""
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("high")
    torch.set_grad_enabled(False)
    torch.manual_seed(0)


def describe_machine(options: Namespace) -> dict[str, Any]:
    return {
        "device": torch.cuda.get_device_name() if options.device == "cuda" else "CPU",
        "torch": torch.__version__,
        "copy_bytes_per_second": copy_bytes_per_second(options.device),
    }


def _peer(name: str, case: Case) -> Callable[..., Tensor] | None:
    if name in INDUCTOR_MODES:
        return torch.compile(case.function, mode=INDUCTOR_MODES[name], dynamic=False)
    return case.function if name == "eager" else case.expert


def _peers(
    case: Case, inputs: tuple[Tensor, ...], names: list[str], failures: dict[str, str]
) -> dict[str, Callable[..., Tensor]]:
    torch.compiler.reset()
    peers = {}
    for name in names:
        try:
            if peer := _peer(name, case):
                peer(*inputs)
                peers[name] = peer
        except Exception as error:
            failures[name] = f"{type(error).__name__}: {error}"
    return peers


def compile_peers(name: str, options: Namespace) -> None:
    """Fills the compilers' caches."""
    _set_up()
    case = make_case(name, options.tiny)
    wanted = [peer for peer in options.peers if peer in INDUCTOR_MODES]
    _peers(case, case.inputs(options.device), wanted, {})


def _schedule_files(name: str, options: Namespace) -> dict[str, Path | None]:
    """By contender. CASE.NAME.schedule is an alternative, which is timed but not tabled."""
    if not options.hand:
        return {"ours": None}
    main = options.schedules / f"{name}.schedule"
    others = sorted(options.schedules.glob(f"{name}.*.schedule"))
    alternatives = {f"ours {file.stem.partition('.')[2]}": file for file in others}
    return {"ours": main if main.exists() else None, **alternatives}


def _build(pipeline: Any, file: Path | None, options: Namespace) -> tuple[Any, str]:
    """A library, and where its schedule came from."""
    build = partial(tw.build, pipeline, target=options.target)
    if file:
        return build(file), "by hand"
    if options.budget > 0:
        settings = {
            "budget": options.budget,
            "records": options.records,
            "verbose": options.verbose,
        }
        return build(tw.tune(pipeline, target=options.target, **settings)), "tuned"
    first_choice = build()
    recorded = build(records=options.records) if options.records else first_choice
    return recorded, "cost model" if recorded.schedule == first_choice.schedule else "recorded"


def _ours(
    case: Case, inputs: tuple[Tensor, ...], options: Namespace, row: dict[str, Any]
) -> dict[str, Callable[..., Tensor]]:
    """The contenders of ours that meet the numerics rule."""
    pipeline = getattr(tw.ops, case.op)(**case.settings)
    eager = case.function(*inputs)
    with torch.backends.cudnn.flags(enabled=False):  # Or it would tune for float64 too.
        exact = case.function(*(x.double() if x.is_floating_point() else x for x in inputs))
    passed = {}
    for name, file in _schedule_files(row["case"], options).items():
        try:
            library, origin = _build(pipeline, file, options)
            result = torch.full_like(eager, float("nan"))
            share = share_of_allowed_error(library(*inputs, out=result), eager, exact)
        except (tw.Error, tw.InternalError) as error:
            row["failures"][name] = f"{type(error).__name__}: {error}"
            continue
        row["builds"][name] = {
            "origin": origin,
            "target": library.targets[0],
            "schedule": library.schedule,
            "launches": library.launches,
            "share_of_allowed_error": share,
        }
        if share <= 1:
            passed[name] = library
        else:
            row["failures"][name] = f"wrong: its error is {share:.3g} times what the rule allows"
    return passed


def run_case(name: str, options: Namespace) -> dict[str, Any]:
    start = time.perf_counter()
    _set_up()
    case = make_case(name, options.tiny)
    inputs = case.inputs(options.device)
    moved = sum(tensor.nbytes for tensor in (*inputs, case.function(*inputs)))
    row = {"case": name, "bytes": moved, "flops": case.flops, "builds": {}, "failures": {}}
    ours = _ours(case, inputs, options, row)
    if options.device == "cuda":
        torch.cuda.synchronize()  # If ours has ruined the context, the case ends here.
    contenders = _peers(case, inputs, options.peers, row["failures"]) | ours
    sets = [
        case.inputs(options.device) for _ in range(1 if options.tiny else sets_to_rotate(moved))
    ]
    calls = {who: [partial(call, *each) for each in sets] for who, call in contenders.items()}
    row["us"] = microseconds(calls, options.device)
    row["wall_seconds"] = round(time.perf_counter() - start, 1)
    return row


def free_memory() -> None:
    gc.collect()  # Graphs hold on to their memory.
    torch.cuda.empty_cache()
