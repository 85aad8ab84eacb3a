"""Times many candidate schedules of each kernel on a GPU. fit.py fits the cost model to the times.

Candidates are compiled side by side, and then checked and timed one part at a time.
"""

import argparse
import os
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from costs import store
from isolation import Worker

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


def run(workers: list[Worker], options: argparse.Namespace) -> None:
    deadline, writing = time.monotonic() + options.seconds, threading.Lock()

    def share_out(task: str, items: Iterable[Any], keep: Callable[[Any], None]) -> None:
        def work(worker: Worker) -> None:
            while time.monotonic() < deadline and (item := next(waiting, None)):
                try:
                    result = worker.call(options.timeout, f"costs.measure.{task}", item, options)
                    with writing:
                        keep(result)
                except RuntimeError as error:
                    name = item if isinstance(item, str) else f"{item['case']}, {item['title']}"
                    print(f"{name} failed: {str(error)[-500:]}", flush=True)

        waiting = iter(items)
        with ThreadPoolExecutor(len(workers)) as pool:
            list(pool.map(work, workers))

    def record(part: store.Part) -> None:
        store.write(options.trials, [part], "at")
        print(describe(part), flush=True)

    parts: list[store.Part] = []
    share_out("divide", options.cases, parts.extend)
    parts.sort(key=lambda part: options.cases.index(part["case"]))
    share_out("measure", {part["pipeline"]: part for part in parts}.values(), record)


def main() -> None:
    options = parse_options()
    with tempfile.TemporaryDirectory() as scratch:
        options.scratch = Path(scratch)
        workers = [Worker({"OMP_NUM_THREADS": "1"}) for _ in range(options.jobs)]
        try:
            run(workers, options)
        finally:
            for worker in workers:
                worker.stop()
    store.write(options.trials, store.read(options.trials))  # One stream compresses far better.


if __name__ == "__main__":
    main()
