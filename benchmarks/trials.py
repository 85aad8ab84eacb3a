"""Times many candidate schedules of each kernel on a GPU. fit.py fits the cost model to the times.

Candidates are compiled side by side, and then checked and timed one part at a time.
"""

import argparse
import os
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

from costs import store
from isolation import Worker, share_out
from sizes import MODELS, OPS

MOST_DIFFERENCE = 0.02


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("cases", nargs="+", help="ops and models of sizes.py, and cases of programs.py")
    add("--trials", type=Path, default=store.COMMITTED, help="the file that parts are added to")
    add("--best", type=int, default=8, help="how many of a part's first candidates to time")
    add("--others", type=int, default=8, help="how many more to draw from the rest")
    add("--seconds", type=float, default=600, help="no part is begun after this time")
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="parts compiled at once")
    add("--timeout", type=float, default=60, help="seconds that one part may take")
    add("--target", default="sm_90a")
    parser.set_defaults(device="cuda")
    return parser.parse_args()


def describe(part: store.Part) -> str:
    times = [trial["us"] for trial in part["trials"] if not trial["spills"]] or [0]
    wrong = sum(not trial["difference"] <= MOST_DIFFERENCE for trial in part["trials"])
    return (
        f"{part['case']}, {part['title']}: the first of {len(times)} takes {times[0]} us, "
        f"and the best {min(times)}" + (f". {wrong} DIFFER from the first" if wrong else "")
    )


def all_names(cases: list[str]) -> list[str]:
    from unseen.cases import names_of  # It imports PyTorch, which --help does not need.

    own = [case for case in cases if case.partition("@")[0] in OPS | MODELS]
    return own + names_of([case for case in cases if case not in own])


def run(options: argparse.Namespace) -> None:
    deadline, writing = time.monotonic() + options.seconds, threading.Lock()
    names = all_names(options.cases)
    parts: dict[str, list[store.Part]] = {name: [] for name in names}

    def attempt(worker: Worker, task: str, name: str, argument: object) -> Any:
        if time.monotonic() > deadline:
            return None
        try:
            return worker.call(options.timeout, f"costs.measure.{task}", argument, options)
        except RuntimeError as error:
            print(f"{name} failed to {task}: {str(error)[-500:]}", flush=True)
            return None

    def divide(worker: Worker, name: str) -> None:
        parts[name] = attempt(worker, "divide", name, name) or []

    def measure(worker: Worker, pipeline: str) -> None:
        part = distinct[pipeline]
        if measured := attempt(worker, "measure", part["case"], part):
            with writing:
                store.write(options.trials, [measured], "at")
                print(describe(measured), flush=True)

    share_out(divide, names, options.jobs, {})
    distinct = {part["pipeline"]: part for some in parts.values() for part in some}
    share_out(measure, [*distinct], options.jobs, {})


def main() -> None:
    options = parse_options()
    with tempfile.TemporaryDirectory() as scratch:
        options.scratch = Path(scratch)
        run(options)
    store.write(options.trials, store.read(options.trials))  # One stream compresses far better.


if __name__ == "__main__":
    main()
