"""Fits the GPU's cost model to recorded trials, and says how good its first choices are.

It needs no GPU. Generated programs with seeds from 1000 up are held out, and judged apart.
"""

import argparse
import re
import statistics
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from costs import store
from costs.fitting import Measured, Vector, fit
from sizes import MODELS, OPS

import tilewright as tw
from tilewright import _compiler

TABLE = Path(__file__).resolve().parents[1] / "autoscheduler/cost/constants.cpp"
ENTRY = re.compile(r"(\.\w+ = )([\d.e+-]+)")
TARGET = "sm_90a"
BYTES_PER_SECOND = {"H100": 3.35e12, "H200": 4.8e12}
FIRST_HELD_OUT = 1000
WEIGHT_OF_AN_OP = 6
"""Few kernels of the programs are as close to the hardware's limits as the benchmark's ops."""


def weight_of(part: store.Part) -> float:
    """A part that a model repeats counts for more than one that it has once."""
    return WEIGHT_OF_AN_OP if part["case"] in OPS else min(2.0, max(part["uses"], 1) ** 0.5)


class Priced:
    """Parts whose candidates have been lowered, so that other constants can price them quickly."""

    def __init__(self, parts: list[store.Part]) -> None:
        self.parts = parts
        counts = [len(part["trials"]) for part in parts]
        self.measured = Measured(
            np.array([trial["us"] * 1e-6 for part in parts for trial in part["trials"]]),
            np.repeat(np.arange(len(parts)), counts),
            np.array([*map(weight_of, parts)]),
        )

    def __call__(self, constants: Sequence[float]) -> Vector:
        def seconds(part: store.Part) -> list[float]:
            (rate,) = (rate for card, rate in BYTES_PER_SECOND.items() if card in part["device"])
            usages = [trial["usage"] for trial in part["trials"]]
            return list(_compiler._seconds(usages, TARGET, rate, constants))

        return np.concatenate([seconds(part) for part in self.parts])


def lowered(parts: list[store.Part]) -> list[store.Part]:
    """Keeps the trials that a build could choose, and the parts that have a choice."""
    for part in parts:
        pipeline = _compiler._pipeline_from(part["pipeline"])
        for trial in part["trials"]:
            try:
                trial["usage"] = _compiler._usages(pipeline, trial["schedule"], TARGET)
            except tw.ScheduleError:
                trial["usage"] = None
        part["trials"] = [it for it in part["trials"] if it["usage"] and not it["spills"]]
    return [part for part in parts if len(part["trials"]) > 1]


def is_held_out(part: store.Part) -> bool:
    return bool(part["case"].isdigit() and int(part["case"]) >= FIRST_HELD_OUT)


def kind_of(part: store.Part) -> str:
    if is_held_out(part):
        return "Generated programs, held out"
    return (
        "The ops" if part["case"] in OPS else "The models" if part["case"] in MODELS else "Others"
    )


def report(parts: list[store.Part], constants: Vector) -> None:
    print("| Parts of | Parts | Trials | First over best | At worst | Median error of a time |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    for kind in sorted({kind_of(part) for part in parts}):
        priced = Priced([part for part in parts if kind_of(part) == kind])
        predicted = priced(list(constants))
        regrets = priced.measured.regrets(predicted)
        error = np.median(abs(predicted / priced.measured.seconds - 1))
        print(
            f"| {kind} | {len(regrets)} | {len(predicted)} | "
            f"{statistics.geometric_mean(regrets):.3f} | {max(regrets):.2f} | {error:.0%} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("trials", type=Path, nargs="*", default=[store.COMMITTED], help="files of trials.py")
    add("--rounds", type=int, default=0, help="of fitting. With 0, the table is only judged")
    add("--table", type=Path, default=TABLE, help="the constants, which a fit rewrites")
    options = parser.parse_args()
    parts = lowered([part for file in options.trials for part in store.read(file)])
    text = options.table.read_text()
    constants = np.array([float(value) for _, value in ENTRY.findall(text)])
    if options.rounds:
        priced = Priced([part for part in parts if not is_held_out(part)])
        constants = fit(priced, priced.measured, constants, options.rounds)
        values = iter(constants)
        options.table.write_text(ENTRY.sub(lambda entry: f"{entry[1]}{next(values):.4g}", text))
    report(parts, constants)


if __name__ == "__main__":
    main()
