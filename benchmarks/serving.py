"""Checks and times the kernels that serve a language model, beside PyTorch's fastest calls.

Cases are compiled side by side, and take turns on the GPU. Ours come from the plain definitions in
served/, through tw.from_torch.
"""

import argparse
import os
import tempfile
from pathlib import Path

from figures import Row
from programs import run


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", help="default: all")
    add("--peers", default="eager,inductor", choices=["eager", "eager,inductor"])
    add("--tune", type=float, default=0, help="seconds of tuning each, before it is timed")
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="cases compiled at once")
    add("--timeout", type=float, default=300, help="seconds that compiling one case may take")
    add("--gpu-timeout", type=float, default=60, help="seconds that one case may keep the GPU")
    add("--seconds", type=float, default=float("inf"), help="no case is begun after this time")
    add("--json", type=Path, default=Path("build/serving.json"), help="written after each case")
    add("--target", help="default: this machine's GPU")
    add("--device", choices=["cuda", "cpu"], default="cuda", help="cpu, to try this script")
    add("--tiny", action="store_true", help="tiny sizes, to try this script")
    parser.set_defaults(budget=0)
    return parser.parse_args()


def describe(row: Row) -> str:
    ours = row["us"]["ours"]
    rates = f"{row['bytes'] / ours / 1e6:.2f} TB/s, {row['flops'] / ours / 1e6:.0f} TFLOP/s"
    refusals = "".join(f"; {who} failed: {why:.100}" for who, why in row["refused"].items())
    speed_up = f"{row['us'][row['baseline']] / ours:.2f}x of {row['baseline']}"
    return f"{row['case']}: {speed_up}, {rates} {row['us']}{refusals}"


def main() -> int:
    options = parse_options()
    from served.tasks import CASES  # It imports PyTorch, which --help does not need.

    if unknown := [name for name in options.cases if name not in CASES]:
        raise SystemExit(f"there is no case {unknown[0]}. The cases are {', '.join(CASES)}.")
    options.json.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        options.scratch = Path(scratch)
        rows = run(options.cases or [*CASES], options, "served.tasks", describe)
    return int(any(row["failures"] for row in rows))


if __name__ == "__main__":
    raise SystemExit(main())
