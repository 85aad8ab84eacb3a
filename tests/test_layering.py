"""Holds every #include to the table of which folder may use which."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MAY_USE = {
    "dsl": set(),
    "runtime": set(),
    "schedules": {"dsl"},
    "autoscheduler": {"schedules", "dsl"},
    "generators": {"autoscheduler", "schedules", "dsl", "runtime"},
    "python": {"generators", "autoscheduler", "schedules", "dsl", "runtime"},
}
INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)


def includes_under(folder: str) -> list[tuple[str, str]]:
    sources = [p for p in (ROOT / folder).rglob("*") if p.suffix in {".h", ".cpp", ".c", ".cuh"}]
    found = [
        (str(source.relative_to(ROOT)), included)
        for source in sources
        for included in INCLUDE.findall(source.read_text())
    ]
    assert found, f"{folder} has no sources"
    return found


def forbidden(folder: str, allowed: set[str]) -> list[tuple[str, str]]:
    others = ({*MAY_USE, "tests"} - allowed) | {".."}
    return [pair for pair in includes_under(folder) if pair[1].split("/")[0] in others]


@pytest.mark.parametrize("folder", MAY_USE)
def test_a_folder_uses_only_those_below_it(folder: str) -> None:
    assert forbidden(folder, {folder, *MAY_USE[folder]}) == []


def test_the_runtime_module_needs_no_compiler() -> None:
    assert forbidden("python/runtime_bindings", {"python", "runtime"}) == []


def test_only_the_cpu_back_end_sees_halide() -> None:
    users = {file for folder in MAY_USE for file, it in includes_under(folder) if it == "Halide.h"}
    assert {Path(file).parts[:2] for file in users} == {("generators", "cpu")}
