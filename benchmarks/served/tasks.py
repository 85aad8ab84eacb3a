"""What a worker process does with one case: it prepares the case, and then races it."""

import time
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import machine
import peers
import torch
from accuracy import in_float64, share_of_allowed_error
from figures import Row
from timing import HEAD_START_CYCLES, Call, microseconds, sets_to_rotate

import tilewright as tw
from served.case import Case, Maker
from served.decoder import DECODER
from served.quantised import QUANTISED
from served.routed import ROUTED

CASES: dict[str, Maker] = {**QUANTISED, **ROUTED, **DECODER}
MOST_SETS = 4


@dataclass(frozen=True)
class Prepared:
    folder: Path
    definition: Callable[..., Any]
    inductor: Callable[..., Any] | None


_prepared: dict[str, Prepared] = {}


def _made(name: str, options: Namespace) -> Case:
    with torch.device(options.device):
        return CASES[name](options.tiny)


def prepare(name: str, options: Namespace) -> Row:
    """Builds ours, tuned if there is a budget, and compiles Inductor's. It runs neither."""
    with machine.gpu_to_itself(options):
        case = _made(name, options)
    pipeline = tw.from_torch(case.module(), case.arguments, name=name)
    schedule = None
    if options.tune:
        with machine.gpu_to_itself(options):
            schedule = tw.tune(pipeline, target=options.target, budget=options.tune)
    start = time.perf_counter()
    library = tw.build(pipeline, schedule, target=options.target)
    row = {"build_seconds": round(time.perf_counter() - start, 2), "schedule": library.schedule}
    library.save(options.scratch / name)
    failures: dict[str, str] = {}
    inductor = None
    if "inductor" in options.peers:
        torch.compiler.reset()
        with machine.noting_failure("inductor", failures):
            inductor = peers.compiled_but_not_run(case.definition, case.inputs, options)
    _prepared[name] = Prepared(options.scratch / name, case.definition, inductor)
    return row | {"launches": library.launches, "failures": failures}


def _contenders(case: Case, prepared: Prepared, options: Namespace) -> dict[str, Call]:
    library = tw.load(prepared.folder)
    if case.weights:
        library.set_weights(case.module().state_dict())
    calls: dict[str, Call] = {
        "ours": partial(library, *case.arguments),
        "eager": partial(prepared.definition, *case.inputs),
    }
    if prepared.inductor:
        calls["inductor"] = partial(prepared.inductor, *case.inputs)
    return calls | (case.peers if options.device == "cuda" else {})


def _error(case: Case, calls: dict[str, Any]) -> float:
    exact = case.exact() if case.exact else in_float64(case.definition, *case.inputs)
    return share_of_allowed_error(calls["ours"](), calls["eager"](), exact)


def race(name: str, options: Namespace) -> Row:
    """Checks ours on every set of inputs by the numerics rule, and times all contenders in turn."""
    with machine.gpu_to_itself(options):
        return _race(name, options)


def _race(name: str, options: Namespace) -> Row:
    prepared, first = _prepared.pop(name), _made(name, options)
    result = first.definition(*first.inputs)
    moved = first.least_bytes or sum(tensor.nbytes for tensor in (*first.inputs, result))
    # Each set has weights and a library of its own, so that weights rotate past the L2 cache too.
    count = 1 if options.tiny else min(sets_to_rotate(moved), MOST_SETS)
    cases = [first, *(_made(name, options) for _ in range(count - 1))]
    sets = [_contenders(case, prepared, options) for case in cases]
    error = torch.tensor([*map(_error, cases, sets)]).max().item()
    if not error <= 1:
        return {"wrong": f"its error is {error:.3g} times what the numerics rule allows"}
    calls, refused = {}, {}
    for who, call in sets[0].items():
        with machine.noting_failure(who, refused):  # A peer may lack this GPU or these shapes.
            call()
            calls[who] = [each[who] for each in sets]
    torch.cuda.empty_cache()  # CUDA graphs have pools of their own.
    times = microseconds(calls, options.device, head_start_cycles=HEAD_START_CYCLES // 4)
    rivals = [who for who in times if who != "ours"]
    baseline = first.baseline if first.baseline in times else min(rivals, key=times.__getitem__)
    row = {"us": times, "baseline": baseline, "refused": refused, "error": round(error, 2)}
    return row | {"bytes": moved, "flops": first.flops}
