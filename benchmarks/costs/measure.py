"""What a worker process does to record trials: divide a case into parts, and time one part."""

import json
import random
import re
import statistics
import warnings
from argparse import Namespace
from typing import Any

import machine
import torch
from model_cases import make_model
from op_cases import make_op
from sizes import MODELS, OPS
from timing import HEAD_START_CYCLES, ROTATED_BYTES
from torch import Tensor
from unseen.cases import program_named

import tilewright as tw
from costs.store import Part
from tilewright import _compiler

Trial = dict[str, Any]

ROUNDS = 3
MOST_CALLS = 10
HOPELESS = 3
"""A candidate that takes this many times as long as the fastest is timed only once."""
TYPES = {"bf16": torch.bfloat16, "f16": torch.float16, "f32": torch.float32, "tf32": torch.float32}
TYPES |= {"f64": torch.float64, "i8": torch.int8, "u8": torch.uint8, "i16": torch.int16}
TYPES |= {"i32": torch.int32, "i64": torch.int64, "boolean": torch.bool}


def pipeline_named(name: str, device: str) -> Any:
    """The pipeline of an op, such as matmul_4096@0.7, of a model, or of an unseen program."""
    if name.partition("@")[0] in OPS:
        return make_op(name, False).pipeline()
    if name in MODELS:
        model = make_model(name, False)
        return tw.from_torch(model.module(device), model.inputs(device), name="program")
    program = program_named(name)
    return tw.from_torch(program.module(device), program.blanks(device), name="program")


def divide(name: str, options: Namespace) -> list[Part]:
    """The case's parts, each with its best candidates and a seeded sample of the others."""
    parts = _compiler._parts_of(pipeline_named(name, options.device), options.target)
    for part in parts:
        schedules = part["schedules"][:-1]  # The last one is a fallback, and can take seconds.
        others = schedules[options.best :]
        sample = random.Random(name).sample(others, min(options.others, len(others)))
        part |= {"case": name, "schedules": schedules[: options.best] + sample}
    return [part for part in parts if part["schedules"]]


def _tensor(description: Any, device: str) -> Tensor:
    """Floats are normally distributed, and integers are 0, which is a valid index."""
    order, dtype = description.storage_order, TYPES[str(description.type).removeprefix("Type.")]
    tensor = torch.empty([description.shape[d] for d in order], dtype=dtype, device=device)
    tensor = tensor.normal_() if dtype.is_floating_point else tensor.zero_()
    return tensor.permute([order.index(d) for d in range(len(order))])


class _Bench:
    """Sets of arguments for one part. Calls rotate through them, so that they miss the cache."""

    def __init__(self, pipeline: Any, weights: set[str], device: str) -> None:
        def make() -> tuple[list[Tensor], tuple[Tensor, ...]]:
            inputs = [_tensor(it, device) for it in pipeline.inputs if it.name not in weights]
            return inputs, tuple(_tensor(it, device) for it in pipeline.outputs)

        self.weights = [_tensor(it, device) for it in pipeline.inputs if it.name in weights]
        self.sets = [make()]
        size = sum(tensor.nbytes for tensors in self.sets[0] for tensor in tensors)
        self.calls = min(MOST_CALLS, 1 + int(2 * ROTATED_BYTES / (size + 1)))
        self.sets += [make() for _ in range(self.calls - 1)]
        self.stream, self.pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()
        self.expected: list[Tensor] = []

    def call(self, library: Any, turn: int = 0) -> None:
        inputs, outputs = self.sets[turn]
        library(*inputs, out=outputs if len(outputs) > 1 else outputs[0], defer_index_errors=True)

    def difference(self, library: Any) -> float:
        """How far a first call's results are from those of the first library, relatively."""
        if self.weights:
            library.set_weights(*self.weights)
        results = self.sets[0][1]
        for result in results:
            result.fill_(1)
        self.call(library)
        found = [result.float().nan_to_num(0, 0, 0) for result in results]
        self.expected = self.expected or found
        pairs = zip(found, self.expected, strict=True)
        return max(float(torch.dist(a, b) / (b.norm() + 1e-30)) for a, b in pairs)

    def graph_of(self, library: Any) -> torch.cuda.CUDAGraph:
        """Has `calls` calls. torch.cuda.graph would collect garbage, which takes far longer."""
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.stream(self.stream):
            graph.capture_begin(self.pool)
            for turn in range(self.calls):
                self.call(library, turn)
            graph.capture_end()
        return graph

    def microseconds(self, graph: torch.cuda.CUDAGraph, warms_up: bool = True) -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda._sleep(HEAD_START_CYCLES // 10)
        if warms_up:
            graph.replay()
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end) * 1e3 / self.calls)


def _build(pipeline: Any, schedule: str, options: Namespace) -> tuple[Trial, Any]:
    with warnings.catch_warnings(record=True) as complaints:
        warnings.simplefilter("always")
        library = tw.build(pipeline, schedule, options.target, jobs=1)
        report = tw.explain(pipeline, schedule, options.target, detail=True)
    registers = [int(count) for count in re.findall(r"registers +(\d+) a thread", report)]
    return {"schedule": schedule, "registers": registers, "spills": bool(complaints)}, library


def _time(bench: _Bench, built: list[tuple[Trial, Any]]) -> None:
    for trial, library in built:
        trial["difference"] = round(bench.difference(library), 4)
    graphs = [bench.graph_of(library) for _, library in built]
    first = [bench.microseconds(graph, warms_up=False) for graph in graphs]
    seen: list[list[float]] = [[] for _ in built]
    rivals = [n for n, time in enumerate(first) if time < HOPELESS * min(first) + 50]
    for turn in range(ROUNDS):
        for n in random.Random(turn).sample(rivals, len(rivals)):
            seen[n].append(bench.microseconds(graphs[n]))
    for (trial, library), once, times in zip(built, first, seen, strict=True):
        trial["us"] = round(statistics.median(times or [once]), 2)
        if library.launches > 1:
            with tw.profile() as profile:
                bench.call(library)
            trial["kernels"] = {it.name: round(it.seconds * 1e6, 1) for it in profile.kernels}


def measure(part: Part, options: Namespace) -> Part:
    """Compiles the part's candidates, and then checks and times them in turn."""
    pipeline, built = _compiler._pipeline_from(part["pipeline"]), []
    for schedule in part.pop("schedules"):
        try:
            built.append(_build(pipeline, schedule, options))
        except tw.ScheduleError:
            continue
    weights = {it["name"] for it in json.loads(part["pipeline"])["inputs"] if it["weight"]}
    with machine.gpu_to_itself(options):
        _time(_Bench(pipeline, weights, options.device), built)
        machine.free_memory()
    return part | {"device": torch.cuda.get_device_name(), "trials": [it for it, _ in built]}
