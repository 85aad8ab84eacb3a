"""Ranks the kernels of programs by their predicted time over their floor. It needs no GPU.

It also reports the programs that are refused, the kernels that spill, and the slowest builds. The
exit status is 1 if any program is refused or any kernel spills.
"""

import argparse
import os
import re
from dataclasses import dataclass
from pathlib import Path

from figures import Row
from isolation import Worker, share_out
from unseen import CASES_HELP

TABLE_ROW = re.compile(r"^  (\S+) +(\d+) +~?([\d.]+) us\*? +([\d.]+) us  +(\w.*)$", re.MULTILINE)
SPILL = re.compile(
    r"^Kernel (\S+).*\n(?:  .*\n)*?  registers .* (\d+) bytes of spills", re.MULTILINE
)


@dataclass(frozen=True)
class Kernel:
    """The times are in microseconds, for all launches of one call."""

    case: str
    name: str
    predicted: float
    floor: float
    bottleneck: str


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("cases", nargs="+", help=CASES_HELP)
    add("--top", type=int, default=30, help="how many kernels and builds to list")
    add(
        "--share", type=float, default=0.1, help="the least part of its program that a kernel takes"
    )
    add("--keep", type=Path, help="a folder for the whole text of each program's explain")
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="cases compiled at once")
    add("--timeout", type=float, default=300, help="seconds that one case may take")
    add("--target", default="sm_90a")
    return parser.parse_args()


def kernels_of(case: str, explanation: str) -> list[Kernel]:
    """Leaves out the kernels that have no prediction, and those that only prepare weights."""
    table = explanation.partition("\n  One call")[0].partition("\n\n")[0]
    return [
        Kernel(case, name, int(launches) * float(predicted), int(launches) * float(floor), limit)
        for name, launches, predicted, floor, limit in TABLE_ROW.findall(table)
    ]


def ranking(rows: dict[str, Row], options: argparse.Namespace) -> list[str]:
    entries = []
    for case, row in rows.items():
        kernels = kernels_of(case, row["text"])
        total = sum(kernel.predicted for kernel in kernels)
        entries += [
            (kernel.predicted / max(kernel.floor, 0.1), kernel.predicted / total, kernel)
            for kernel in kernels
            if kernel.predicted >= options.share * total
        ]
    entries.sort(key=lambda entry: -entry[0])
    return [
        f"{ratio:6.1f}x {kernel.predicted:8.1f} us, {share:4.0%} of {kernel.case}: {kernel.name} "
        f"({kernel.bottleneck}) {rows[kernel.case]['description']}"
        for ratio, share, kernel in entries[: options.top]
    ]


def slowest_builds(rows: dict[str, Row], count: int) -> list[str]:
    slowest = sorted(rows.items(), key=lambda pair: -pair[1]["build_seconds"])[:count]
    return [
        f"{row['build_seconds']:6.1f} s after an import of {row['import_seconds']:.1f} s: {case}"
        for case, row in slowest
    ]


def main() -> int:
    options = parse_options()
    from unseen.cases import names_of  # It imports PyTorch, which --help does not need.

    rows: dict[str, Row] = {}
    refusals = []

    def explain(worker: Worker, name: str) -> None:
        try:
            rows[name] = worker.call(options.timeout, "unseen.tasks.explain", name, options)
        except RuntimeError as error:
            refusals.append(f"{name}: {str(error)[-500:].strip()}")
        else:
            if options.keep:
                (options.keep / f"{name}.txt").write_text(rows[name]["text"])

    names = names_of(options.cases)
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    share_out(explain, names, options.jobs, {})
    spills = [
        f"{case}: {kernel} spills {size} bytes"
        for case, row in rows.items()
        for kernel, size in SPILL.findall(row["text"])
    ]
    for title, lines in (
        ("Predicted time over floor", ranking(rows, options)),
        ("Slowest builds", slowest_builds(rows, options.top)),
        ("Spills", spills),
        ("Refusals", refusals),
    ):
        print(title, *(lines or ["none"]), sep="\n  ", end="\n\n")
    return int(bool(spills or refusals))


if __name__ == "__main__":
    raise SystemExit(main())
