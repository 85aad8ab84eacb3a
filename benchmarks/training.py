"""Checks and times forward and backward passes together, beside eager PyTorch and Inductor.

Each case has a process of its own, with empty caches. All cases compile side by side, and then
they are timed one after the other. Ours are not tuned.
"""

import argparse
import json
import os
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from figures import Row, best_peer, ratio
from gradients import MODELS, OPS
from isolation import Worker


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", help=f"ops, models or any of: {', '.join(MODELS + OPS)} (default: all)")
    add("--ours", default="ours", help="ours is tw.from_torch, and ours-compiled is torch.compile")
    add("--peers", default="inductor,expert", help="beside eager (default: %(default)s)")
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="cases compiled at once")
    add("--timeout", type=float, default=420, help="seconds that compiling one case may take")
    add("--gpu-timeout", type=float, default=60, help="seconds that one case may keep the GPU")
    add("--profile", type=int, default=0, metavar="N", help="print the N costliest of our kernels")
    add("--json", type=Path, default=Path("build/training.json"), help="written after each case")
    add("--target", help="default: this machine's GPU")
    add("--device", choices=["cuda", "cpu"], default="cuda", help="cpu, to try this script")
    add("--tiny", action="store_true", help="sizes that are only good for trying this script")
    options = parser.parse_args()
    sets = {"ops": OPS, "models": MODELS}
    wanted = {name for word in options.cases or sets for name in sets.get(word, [word])}
    options.cases = [name for name in MODELS + OPS if name in wanted]
    options.ours, options.peers = options.ours.split(","), options.peers.split(",")
    for given, known in (
        (wanted, MODELS + OPS),
        (options.ours, ("ours", "ours-compiled")),
        (options.peers, ("eager", "inductor", "expert")),
    ):
        if unknown := {*given} - {*known}:
            parser.error(f"{', '.join(sorted(unknown))}: not one of {', '.join(known)}")
    return options


def speed_up(row: Row, who: str) -> float | None:
    return ratio(best_peer(row), row["us"].get(who))


def describe(row: Row, options: argparse.Namespace) -> str:
    lines = [f"{row['case']}: {row['us']} us"]
    for who in options.ours:
        figures = {"speed-up": speed_up(row, who)}
        for title, key in (("memory", "megabytes"), ("build", "build_seconds")):
            each = row.get(key, {})
            figures[f"{title} over Inductor's"] = ratio(each.get(who), each.get("inductor"))
        if known := [f"{title} {value:.2f}" for title, value in figures.items() if value]:
            lines.append(f"  {who}: {', '.join(known)}")
    for kernel in row.get("kernels", [])[: options.profile]:
        lines.append(
            "    {us:9} us, floor {floor_us:9}, {launches:3} launches  {name}".format(**kernel)
        )
    lines += [f"  {who} failed: {failure[-1500:]}" for who, failure in row["failures"].items()]
    return "\n".join(lines)


def summary(rows: list[Row], who: str) -> str:
    ops = [row for row in rows if row["case"] in OPS]
    ratios = [each for row in ops if (each := speed_up(row, who))]
    if not ratios:
        return f"{who}: none of {len(ops)} ops was timed"
    return (
        f"{who}: {len(ratios)} of {len(ops)} ops timed, geometric mean "
        f"{statistics.geometric_mean(ratios):.2f}x, slowest {min(ratios):.2f}x"
    )


def start_worker(name: str, scratch: Path) -> Worker:
    """The build time of an op does not count, so an op leaves the cores to the models."""
    cache = scratch / name
    environment = {"TORCHINDUCTOR_CACHE_DIR": str(cache), "TRITON_CACHE_DIR": str(cache / "triton")}
    alone = {"TORCHINDUCTOR_COMPILE_THREADS": "1"} if name in OPS else {}
    return Worker(environment | alone | {"OMP_NUM_THREADS": "1"})


def run(options: argparse.Namespace) -> list[Row]:
    start = time.monotonic()
    rows: dict[str, Row] = {
        name: {"case": name, "us": {}, "failures": {}} for name in options.cases
    }
    workers: dict[str, Worker] = {}

    def say(text: str) -> None:
        print(f"[{time.monotonic() - start:4.0f} s] {text}\n", end="", flush=True)

    def attempt(task: str, name: str, seconds: float) -> None:
        row = rows[name]
        try:
            made = workers[name].call(seconds, f"gradients.tasks.{task}", name, options)
            row |= made | {"failures": row["failures"] | made["failures"]}
        except RuntimeError as error:
            row["failures"][task] = str(error)

    def prepare(name: str) -> None:
        workers[name] = start_worker(name, options.scratch)
        attempt("prepare", name, options.timeout)
        say(f"{name} compiled in {rows[name].get('build_seconds')} s")

    try:
        with ThreadPoolExecutor(options.jobs) as pool:
            list(pool.map(prepare, rows))
        for name, row in rows.items():
            if "prepare" not in row["failures"]:
                attempt("race", name, options.gpu_timeout)
            workers[name].finish()
            say(describe(row, options))
            options.json.write_text(json.dumps([*rows.values()], indent=1) + "\n")
    finally:
        for worker in workers.values():
            worker.stop()
    return [*rows.values()]


def main() -> int:
    options = parse_options()
    options.json.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        options.scratch = Path(scratch)
        rows = run(options)
    for who in options.ours:
        print(summary(rows, who))
    return int(any(row["failures"] for row in rows))


if __name__ == "__main__":
    raise SystemExit(main())
