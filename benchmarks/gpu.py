"""Checks Tilewright's kernels and times them beside PyTorch's, in one run on one GPU.

Run from the repository's root, with PyTorch installed.
"""

import argparse
import fnmatch
import json
import os
import shlex
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import report
from isolation import Worker
from sizes import CASES

HERE = Path(__file__).resolve().parent


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help="names or patterns like 'conv*'; default: all")
    add("--target", help="such as sm_86@sm_90; default: this machine's GPU")
    add("--budget", type=float, default=10, help="seconds of tuning a case; 0 for none")
    add("--records", type=Path, help="tuning records to add to, or with --budget 0 to build from")
    add(
        "--hand", action="store_true", help="take CASE.schedule in place of tuning, where it exists"
    )
    add("--schedules", type=Path, default=HERE / "schedules", help="the folder of those files")
    add("--peers", default="eager,inductor,expert", help=f"some of {','.join(report.PEERS)}")
    add("--json", type=Path, default=Path("build/benchmark.json"), help="where results go")
    add(
        "--page",
        type=Path,
        default=HERE.parent / "docs/performance.md",
        help="where the table goes",
    )
    add("--section", help="its markers there; without it, only a run of all cases is written")
    add("--replay", type=Path, help="measure nothing: make the table of an earlier run's JSON")
    add("--timeout", type=float, default=90, help="seconds a case may take beyond its budget")
    add("--tiny", action="store_true", help="tiny sizes, to try this script")
    add("--device", choices=["cuda", "cpu"], default="cuda", help="cpu, to try this script")
    add("--verbose", action="store_true", help="show each trial of the tuner")
    options = parser.parse_args()
    options.peers = [peer for peer in options.peers.split(",") if peer]
    if unknown := set(options.peers) - set(report.PEERS):
        parser.error(f"there is no peer {unknown.pop()}")
    if options.section is None and not (options.cases or options.tiny or options.replay):
        options.section = options.target or "gpu"
    if unknown := {pattern for pattern in options.cases if not fnmatch.filter(CASES, pattern)}:
        parser.error(f"there is no case {unknown.pop()}. The cases are {', '.join(CASES)}")
    matches = (fnmatch.filter(CASES, pattern) for pattern in options.cases or ["*"])
    options.cases = list(dict.fromkeys(name for names in matches for name in names))
    options.command = command_without_paths(sys.argv[1:])
    return options


def command_without_paths(words: list[str]) -> str:
    """The command as the docs show it: where its results went says nothing of how it measured."""
    outputs = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for flag in ("--json", "--page", "--section", "--records"):
        outputs.add_argument(flag)
    return shlex.join(["python", "benchmarks/gpu.py", *outputs.parse_known_args(words)[1]])


def compile_peers_beforehand(
    cases: list[str], options: argparse.Namespace, environment: dict[str, str], scratch: Path
) -> None:
    """Fills Triton's cache, several cases at once.

    Inductor's own cache is not shared: it holds choices that were timed on a crowded GPU.
    """
    workers = min(len(os.sched_getaffinity(0)) // 2, len(cases) // 2)
    if workers < 2 or not {"inductor", "max-autotune"} & set(options.peers):
        return
    own = {
        "TORCHINDUCTOR_CACHE_DIR": str(scratch / "crowded"),
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
    }

    def compile_share(first: int) -> None:
        with Worker(environment | own) as worker:
            for name in cases[first::workers]:
                with suppress(RuntimeError):  # It will fail again, and be reported, in its turn.
                    worker.call(options.timeout, "compile_peers", name, options)

    with ThreadPoolExecutor(workers) as pool:
        list(pool.map(compile_share, range(workers)))


def run_case(worker: Worker, name: str, options: argparse.Namespace) -> report.Row:
    try:
        row = worker.call(options.timeout + options.budget, "run_case", name, options)
    except RuntimeError as error:
        row = {"case": name, "us": {}, "builds": {}, "failures": {"ours": str(error)}}
    times = ", ".join(f"{who} {us} us" for who, us in row["us"].items())
    print(f"{name}: {times} ({row.get('wall_seconds', '?')} s)", flush=True)
    for who, failure in row["failures"].items():
        print(f"  {who} failed: {failure[:1500]}", flush=True)
    return row


def run_all(options: argparse.Namespace, scratch: Path) -> dict[str, Any]:
    environment = {
        "TRITON_CACHE_DIR": str(scratch / "triton"),
        "TORCHINDUCTOR_CACHE_DIR": str(scratch / "inductor"),
    }
    with Worker(environment) as worker:
        compile_peers_beforehand(options.cases, options, environment, scratch)
        try:
            run = worker.call(options.timeout, "describe_machine", options)
        except RuntimeError as error:
            sys.exit(f"cannot measure on this machine: {error}")
        run |= {"command": options.command, "rows": []}
        options.json.parent.mkdir(parents=True, exist_ok=True)
        for name in options.cases:
            run["rows"].append(run_case(worker, name, options))
            options.json.write_text(json.dumps(run, indent=1) + "\n")
    return run


def main() -> int:
    options = parse_options()
    if options.replay:
        run = json.loads(options.replay.read_text())
    else:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            run = run_all(options, Path(scratch))
    table = report.table(run)
    print(f"\n{table}")
    if options.section:
        report.write_into(options.page, options.section, table)
    return int(any("ours" not in row["us"] for row in run["rows"]))


if __name__ == "__main__":
    sys.exit(main())
