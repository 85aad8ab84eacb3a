"""The cache of compiled kernels."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import tilewright as tw


def scaled(factor: float, dtype: Any = tw.f32) -> Any:
    x, i, y = tw.Input("x", dtype, [2]), tw.Axis("i", 2), tw.Func("y")
    y[i] = tw.cast(tw.f32, x[i]) * factor + 1
    return tw.Pipeline("scaled", [x], [y])


def check(factor: float, target: str = "cpu") -> None:
    got = tw.build(scaled(factor), target=target)(np.array([0, 1], np.float32))
    np.testing.assert_array_equal(got, np.array([1, np.float32(factor) + 1], np.float32))


def entries(folder: Path) -> dict[Path, int]:
    return {file: file.stat().st_ino for file in folder.rglob("*") if file.is_file()}


@pytest.fixture
def cache(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    folder = tmp_path / "my cache (v2) é"
    monkeypatch.setenv("TILEWRIGHT_CACHE", str(folder))
    monkeypatch.setenv("TILEWRIGHT_CPU_LEVEL", "baseline")
    return folder


@pytest.mark.parametrize("target", ["cpu", "emulate:sm_86"])
def test_the_cache_hits_only_on_the_same_code(cache: Path, target: str) -> None:
    check(2, target)
    first = entries(cache)
    check(2, target)
    assert entries(cache) == first != {}
    check(2 + 2**-21, target)
    assert len(entries(cache)) == 2 * len(first)


@pytest.mark.parametrize(
    "damage",
    [lambda old: b"", lambda old: old[: len(old) // 2], lambda old: old[:-9] + b"!" + old[-8:]],
)
def test_a_damaged_entry_is_a_miss(cache: Path, damage: Callable[[bytes], bytes]) -> None:
    check(2)
    damaged = {file: damage(file.read_bytes()) for file in entries(cache)}
    for file, text in damaged.items():
        file.write_bytes(text)
    check(2)
    assert all(file.read_bytes() != text for file, text in damaged.items())


def test_builders_share_cubins(cache: Path, tmp_path: Path) -> None:
    def build(*targets: str) -> set[bytes]:
        command = [sys.executable, "-m", "tilewright", "build", "relu", "--dim=M=8", "--dim=N=8"]
        outs = [tmp_path / f"out{n}" for n in range(len(targets))]
        builders = [
            subprocess.Popen([*command, "--target", target, "-o", out])
            for target, out in zip(targets, outs, strict=True)
        ]
        assert all(builder.wait() == 0 for builder in builders)
        return {file.read_bytes() for out in outs for file in out.glob("*.plan")}

    [cold] = build("sm_86", "sm_86", "sm_86")
    first = entries(cache)
    assert build("sm_86") == {cold}
    assert entries(cache) == first
    build("sm_80")
    assert len(entries(cache)) == 2 * len(first)


@pytest.mark.parametrize("setting", ["off", "", "/dev/null/cache"])
def test_building_needs_no_cache(
    cache: Path, monkeypatch: pytest.MonkeyPatch, setting: str
) -> None:
    monkeypatch.chdir(cache.parent)
    monkeypatch.setenv("TILEWRIGHT_CACHE", setting)
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    check(3)
    assert list(cache.parent.iterdir()) == []
