"""Times the contenders. They take turns, since a GPU slows down as it warms up."""

import random
import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial

import torch

ROTATED_BYTES = 200e6  # Four times the L2 cache of an H100.
ROUNDS = 15
CALLS_PER_TURN = 5
HEAD_START_CYCLES = 6_000_000  # About 3 ms, in which the host enqueues what is timed.

Call = Callable[[], object]


def sets_to_rotate(bytes_per_call: int) -> int:
    return max(4, min(32, int(ROTATED_BYTES / bytes_per_call) + 1))


def captured(work: Call) -> torch.cuda.CUDAGraph:
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        work()
        work()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    return graph


def _gpu_timer(work: Call, head_start_cycles: int) -> Callable[[], float]:
    graph = captured(work)

    def seconds() -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        if head_start_cycles:
            torch.cuda._sleep(head_start_cycles)
        graph.replay()  # Keeps the GPU busy while the host enqueues the timed replay.
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        return start.elapsed_time(end) * 1e-3

    return seconds


def _host_timer(work: Call) -> Callable[[], float]:
    work()

    def seconds() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return seconds


def microseconds(
    contenders: dict[str, Sequence[Call]],
    device: str,
    rounds: int = ROUNDS,
    head_start_cycles: int = 0,
) -> dict[str, float]:
    """The median GPU time of a call. Each contender has one call for each set of inputs."""
    timer = (
        partial(_gpu_timer, head_start_cycles=head_start_cycles)
        if device == "cuda"
        else _host_timer
    )
    # Results stay alive until the last call has run, so that outputs rotate past the cache too.
    timers = {
        name: timer(lambda calls=calls: [call() for call in calls])
        for name, calls in contenders.items()
    }
    times: dict[str, list[float]] = {name: [] for name in timers}
    # A power-limited GPU runs faster after a contender that drew little power, so the order is
    # shuffled.
    shuffler = random.Random(0)
    for _ in range(rounds if device == "cuda" else 1):
        for name in shuffler.sample([*timers], len(timers)):
            times[name].append(timers[name]() * 1e6 / len(contenders[name]))
    return {name: round(statistics.median(seen), 2) for name, seen in times.items()}


def cold_milliseconds(work: Call) -> float:
    """The least GPU time of a call after an L2 flush. It replaces Inductor's autotuning timer.

    Inductor's own timer includes launch overhead whenever the host falls behind. On a busy machine
    that hides the differences between short kernels, so here the GPU waits until every call is
    enqueued.
    """
    properties = torch.cuda.get_device_properties(torch.cuda.current_device())
    flush = torch.empty(properties.L2_cache_size // 4, dtype=torch.int, device="cuda")

    def least(calls: int) -> float:
        events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(calls)]
        torch.cuda._sleep(HEAD_START_CYCLES)
        for start, end in events:
            flush.zero_()
            start.record()
            work()
            end.record()
        torch.cuda.synchronize()
        return min(start.elapsed_time(end) for start, end in events)

    work()
    estimate = least(1)
    return min(estimate, least(max(1, min(25, int(10 / max(estimate, 1e-3))))))


def latency(work: Call, device: str) -> float:
    """The seconds from a call until its result is ready."""
    start = time.perf_counter()
    work()
    if device == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start


def latencies(contenders: dict[str, Call], device: str) -> dict[str, float]:
    """Each contender's median latency in microseconds. A turn's first call only warms up."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(ROUNDS if device == "cuda" else 1):
        for name, work in contenders.items():
            times[name] += [latency(work, device) for _ in range(CALLS_PER_TURN)][1:]
    return {name: round(statistics.median(seen) * 1e6, 1) for name, seen in times.items()}


def copy_bytes_per_second(device: str) -> float:
    """Bytes read and written in a second by the faster of two large copies.

    In a graph, `copy_` runs on the copy engine, which can be slower than a kernel.
    """
    source = torch.randn(1 << (27 if device == "cuda" else 18), device=device)
    copy = torch.empty_like(source)
    ways: dict[str, Sequence[Call]] = {
        "engine": [lambda: copy.copy_(source)] * 4,
        "kernel": [lambda: torch.neg(source, out=copy)] * 4,
    }
    return 2 * source.nbytes / min(microseconds(ways, device).values()) * 1e6
