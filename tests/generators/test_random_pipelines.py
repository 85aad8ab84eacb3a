"""Random pipelines, sizes and schedules give the reference's answer on every target.

A slice runs by default. For more: pytest tests/generators/test_random_pipelines.py --seeds 0:1000
"""

import traceback

import pytest
from random_pipelines.cases import Case, check, draw_case
from random_pipelines.chains import ChainScheduler, draw_chain
from random_pipelines.cpu_schedules import CpuScheduler
from random_pipelines.cumulative import draw_cumulative, draw_cumulative_schedule
from random_pipelines.gpu_schedules import GpuScheduler
from random_pipelines.scans import draw_scan, draw_scan_schedule
from random_pipelines.scatters import draw_methods, draw_scatters
from targets import ARCHITECTURES, gpu_targets

import tilewright as tw

QUICK_SEEDS = {
    "cpu": range(5),  # Halide takes ten times as long as the emulator.
    "sm_75": range(20),
    "sm_80": range(20, 30),
    "sm_86": range(30, 40),
    "sm_89": range(40, 50),
    "sm_90a": range(40),
    "sm_100": range(50, 55),
    "sm_120": range(55, 60),
}
MOST_REFUSED = 0.1


def architecture_of(target: str) -> str:
    return target.removeprefix("emulate:").partition("@")[0]


def draw_general(seed: int, salt: str, capability: int | None) -> tuple[Case, str]:
    case = draw_case(seed)
    scheduler = GpuScheduler(case, salt, capability) if capability else CpuScheduler(case, salt)
    return case, scheduler.draw()


def draw_rolling(seed: int, salt: str, capability: int | None) -> tuple[Case, str]:
    chain = draw_chain(seed)
    return chain.case, ChainScheduler(chain, salt, capability).draw()


def draw_scanning(seed: int, salt: str, capability: int | None) -> tuple[Case, str]:
    scan = draw_scan(seed)
    return scan.case, draw_scan_schedule(scan, salt, on_gpu=capability is not None)


def draw_associative(seed: int, salt: str, capability: int | None) -> tuple[Case, str]:
    scan = draw_cumulative(seed)
    return scan.case, draw_cumulative_schedule(scan, salt, on_gpu=capability is not None)


def draw_scattering(seed: int, salt: str, capability: int | None) -> tuple[Case, str]:
    drawn = draw_scatters(seed)
    return drawn.case, draw_methods(drawn, salt, on_gpu=capability is not None)


# For each family: the function that draws a case, and n, where every n-th quick seed is run.
FAMILIES = {
    "general": (draw_general, 1),
    "rolling": (draw_rolling, 3),
    "scan": (draw_scanning, 3),
    "scatter": (draw_scattering, 7),
    "cumulative": (draw_associative, 7),
}


def run(family: str, seed: int, target: str) -> tuple[str, str]:
    """Runs one seed. Returns "passed", "refused" or "failed", and a description for the report."""
    architecture = architecture_of(target)
    draw, _ = FAMILIES[family]
    case, schedule = draw(seed, f"{seed} {architecture}", ARCHITECTURES.get(architecture))
    if seed % 8 == 7:
        schedule = ""  # Every eighth seed tests the autoscheduler.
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
@pytest.mark.parametrize("family", FAMILIES)
def test_random_pipelines(family: str, target: str, request: pytest.FixtureRequest) -> None:
    if target.startswith("sm_"):
        pytest.importorskip("torch")
    chosen = request.config.getoption("--seeds")
    quick = QUICK_SEEDS[architecture_of(target)][:: FAMILIES[family][1]]
    seeds = range(*map(int, chosen.split(":"))) if chosen else quick
    stories: dict[str, list[str]] = {"passed": [], "refused": [], "failed": []}
    for seed in seeds:
        outcome, story = run(family, seed, target)
        stories[outcome].append(story)
    counts = ", ".join(f"{len(each)} {outcome}" for outcome, each in stories.items())
    print(f"{target}: {counts}")
    if stories["failed"]:
        pytest.fail("\n\n".join([counts, *stories["failed"][:5]]), pytrace=False)
    if not stories["passed"] or len(stories["refused"]) > max(1, MOST_REFUSED * len(seeds)):
        pytest.fail("\n\n".join([f"too few ran: {counts}", *stories["refused"][:5]]), pytrace=False)
