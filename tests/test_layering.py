"""Checks that includes between folders, and between their subfolders, run in one direction."""

import re
import subprocess
import sys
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
# The subfolders of a folder, in layers from the lowest up. A file may include headers of its own
# subfolder and of lower layers. Subfolders in one layer may not include each other.
LAYERS = {
    "autoscheduler": [
        {"analysis"},
        {"cost"},
        {"storage"},
        {"gpu/common"},
        {"gpu/products", "gpu/memory_bound"},
        {"gpu/chains", "gpu/scans"},
        {"gpu", "cpu"},
        {"partition"},
        {"search"},
    ],
    "generators": [
        {"host"},
        {"cuda", "cpu"},
        {"emulator"},
        {"library"},
        {"driver"},
        {"tuner"},
        {"command"},
    ],
    "schedules/tile": [{"ir"}, {"resources"}, {"lower", "pipeline", "verify"}, {"passes"}],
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


def place_of(file: str, folder: str) -> tuple[int, str]:
    """The layer and the subfolder of a file. Files directly in `folder` are above all layers."""
    layers = {name: n for n, names in enumerate(LAYERS[folder]) for name in names}
    for parent in Path(file).relative_to(folder).parents:
        if str(parent) in layers:
            return layers[str(parent)], str(parent)
    assert Path(file).parent == Path(folder), f"LAYERS lacks the folder of {file}"
    return len(LAYERS[folder]), ""


@pytest.mark.parametrize("folder", LAYERS)
def test_a_subfolder_uses_only_lower_layers(folder: str) -> None:
    upward = []
    for file, included in includes_under(folder):
        if included.startswith(f"{folder}/"):
            user, used = place_of(file, folder), place_of(included, folder)
            if used != user and used[0] >= user[0]:
                upward.append((file, included))
    assert upward == []


def test_the_search_needs_nothing_else_of_the_autoscheduler() -> None:
    used = {Path(included).parts[:2] for _, included in includes_under("autoscheduler/search")}
    assert {parts[1] for parts in used if parts[0] == "autoscheduler"} == {"search"}


def test_the_runtime_module_needs_no_compiler() -> None:
    assert forbidden("python/runtime_bindings", {"python", "runtime"}) == []


def test_only_the_cpu_back_end_sees_halide() -> None:
    users = {file for folder in MAY_USE for file, it in includes_under(folder) if it == "Halide.h"}
    assert {Path(file).parts[:2] for file in users} == {("generators", "cpu")}


def test_the_meaning_of_ops_needs_no_framework() -> None:
    package = ROOT / "python"
    files = [*(package / "tilewright/_tensor").rglob("[!_]*.py")]
    modules = [".".join(file.relative_to(package).with_suffix("").parts) for file in files]
    assert "tilewright._tensor.ops.attention" in modules
    frameworks = "torch", "sympy", "onnx", "tilewright._torch", "tilewright._onnx"
    code = f"import sys, {', '.join(modules)}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {*frameworks} & {*loaded}
    inside_functions = re.compile(rf"^ +(?:import|from) ({'|'.join(frameworks)})\b", re.MULTILINE)
    assert not [file for file in files if inside_functions.search(file.read_text())]
