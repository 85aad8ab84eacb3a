"""Checks and times programs that the autoscheduler has not seen, beside eager PyTorch and Inductor.

Each worker compiles one program, waits for its turn on the GPU, and then takes the next program.
So the GPU is busy while others compile, and only one program a worker holds any of its memory.
Ours are not tuned.
"""

import argparse
import json
import os
import statistics
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

import records
from figures import Row, best_peer
from isolation import Worker, share_out
from unseen import CASES_HELP


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("cases", nargs="+", help=CASES_HELP)
    add("--peers", default="eager,inductor", choices=["eager", "eager,inductor"])
    add("--budget", type=float, default=0, help="seconds of tuning each, after it is timed")
    add("--records", type=Path, help="where that tuning adds its trials")
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="cases compiled at once")
    add("--timeout", type=float, default=300, help="seconds that compiling one case may take")
    add("--gpu-timeout", type=float, default=40, help="seconds that one case may keep the GPU")
    add("--seconds", type=float, default=float("inf"), help="no case is begun after this time")
    add("--json", type=Path, default=Path("build/programs.json"), help="written after each case")
    add("--target", help="default: this machine's GPU")
    add("--device", choices=["cuda", "cpu"], default="cuda", help="cpu, to try this script")
    options = parser.parse_args()
    if options.budget and not options.records:
        parser.error("--budget needs --records")
    return options


def speed_up(row: Row) -> float:
    return best_peer(row) / row["us"]["ours"]


def describe(row: Row) -> str:
    workspace = max(kernel["workspace_bytes"] for kernel in row["kernels"])
    times = f"{speed_up(row):.2f}x {row['us']}"
    return f"{row['case']}: {times}, workspace {workspace / 1e6:.1f} MB {row['description']}"


def summary(title: str, rows: list[Row]) -> str:
    ratios = [speed_up(row) for row in rows if "us" in row]
    if not ratios:
        return f"{title}: none of {len(rows)} was timed"
    return (
        f"{title}: {len(ratios)} of {len(rows)} timed, geometric mean "
        f"{statistics.geometric_mean(ratios):.2f}x, slowest {min(ratios):.2f}x, "
        f"{sum(ratio >= 1 for ratio in ratios) / len(ratios):.0%} at 1.0x or more"
    )


def run(
    names: list[str],
    options: argparse.Namespace,
    tasks: str = "unseen.tasks",
    describe: Callable[[Row], str] = describe,
) -> list[Row]:
    """Returns a row for each case that was begun, in the order in which they ended. The module
    `tasks` has the functions that prepare and race a case.
    """
    rows: list[Row] = []
    start, gpu, writing = time.monotonic(), threading.Lock(), threading.Lock()

    def say(text: str) -> None:
        print(f"[{time.monotonic() - start:4.0f} s] {text}\n", end="", flush=True)

    def measure(worker: Worker, name: str) -> None:
        row: Row = {"case": name, "failures": {}}

        def attempt(task: str, seconds: float) -> bool:
            began = time.monotonic()
            try:
                row.update(worker.call(seconds, f"{tasks}.{task}", name, options))
                failure = row.pop("wrong", "")
            except RuntimeError as error:
                failure = str(error)
            row[f"{task}_seconds"] = round(time.monotonic() - began, 1)
            if failure:
                row["failures"][task] = failure
                say(f"{name} failed to {task}: {failure[-500:]}")
            return not failure

        if time.monotonic() - start > options.seconds:
            return
        if attempt("prepare", options.timeout):
            with gpu:
                if attempt("race", options.gpu_timeout):
                    say(describe(row))
                    if options.budget:
                        attempt("tune", options.timeout + options.budget)
        with writing:
            rows.append(row)
            options.json.write_text(json.dumps(rows, indent=1) + "\n")

    environment = {
        "TORCHINDUCTOR_CACHE_DIR": f"{options.scratch}/inductor",
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
    }
    share_out(measure, names, options.jobs, environment)
    if len(rows) < len(names):
        say(f"{len(names) - len(rows)} cases were not begun within {options.seconds:.0f} s")
    return rows


def main() -> int:
    options = parse_options()
    from unseen.cases import names_of, set_of  # They import PyTorch, which --help does not need.

    # Architectures take longest to compile, so they start first.
    names = sorted(names_of(options.cases), key=lambda name: set_of(name) != "architectures")
    options.json.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        options.scratch = Path(scratch)
        rows = run(names, options)
    if options.budget and options.records.exists():
        records.compact(options.records)
    for title in sorted({set_of(row["case"]) for row in rows}):
        print(summary(title.capitalize(), [row for row in rows if set_of(row["case"]) == title]))
    return int(any(row["failures"] for row in rows))


if __name__ == "__main__":
    raise SystemExit(main())
