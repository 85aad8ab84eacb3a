"""Random pipelines, sizes and schedules give the reference's answer on every target.

A slice runs by default. For more: pytest tests/generators/test_random_pipelines.py --seeds 0:1000
"""

import traceback

import pytest
from random_pipelines.cases import Case, check, draw_case
from random_pipelines.cpu_schedules import CpuScheduler
from random_pipelines.gpu_schedules import GpuScheduler
from targets import ARCHITECTURES, gpu_targets

import tilewright as tw

QUICK_SEEDS = {
    "cpu": range(5),  # Halide takes ten times as long as the emulator.
    "sm_75": range(20),
    "sm_80": range(20, 30),
    "sm_86": range(30, 40),
    "sm_89": range(40, 50),
    "sm_90a": range(40),
}
MOST_REFUSED = 0.1


def architecture_of(target: str) -> str:
    return target.removeprefix("emulate:").partition("@")[0]


def draw_schedule(case: Case, seed: int, target: str) -> str:
    architecture = architecture_of(target)
    if seed % 8 == 7:
        return ""  # The autoscheduler's turn.
    if target == "cpu":
        return CpuScheduler(case, f"{seed} cpu").draw()
    return GpuScheduler(case, f"{seed} {architecture}", ARCHITECTURES[architecture]).draw()


def run(seed: int, target: str) -> tuple[str, str]:
    """The outcome, which is "passed", "refused" or "failed", and what to say of it."""
    case = draw_case(seed)
    schedule = draw_schedule(case, seed, target)
    story = f"seed {seed} on {target}\n{case.pipeline}\n{schedule}"
    try:
        library = tw.build(case.pipeline, tw.Schedule(schedule), target=target)
        check(case, library, on_gpu=target.startswith("sm_"))
    except tw.ScheduleError as error:
        is_refusal = schedule and "Halide's reason" not in str(error)
        return "refused" if is_refusal else "failed", f"{story}{error}"
    except Exception:
        return "failed", story + traceback.format_exc(limit=-1)
    return "passed", story


@pytest.mark.parametrize("target", ["cpu", *gpu_targets(*ARCHITECTURES)])
def test_random_pipelines(target: str, request: pytest.FixtureRequest) -> None:
    if target.startswith("sm_"):
        pytest.importorskip("torch")
    chosen = request.config.getoption("--seeds")
    seeds = range(*map(int, chosen.split(":"))) if chosen else QUICK_SEEDS[architecture_of(target)]
    stories: dict[str, list[str]] = {"passed": [], "refused": [], "failed": []}
    for seed in seeds:
        outcome, story = run(seed, target)
        stories[outcome].append(story)
    counts = ", ".join(f"{len(each)} {outcome}" for outcome, each in stories.items())
    print(f"{target}: {counts}")
    if stories["failed"]:
        pytest.fail("\n\n".join([counts, *stories["failed"][:5]]), pytrace=False)
    if not stories["passed"] or len(stories["refused"]) > max(1, MOST_REFUSED * len(seeds)):
        pytest.fail("\n\n".join([f"too few ran: {counts}", *stories["refused"][:5]]), pytrace=False)
