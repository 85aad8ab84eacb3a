"""A file that exceeds a limit of docs/limits.md is refused early, with an error that names it."""

import json
from pathlib import Path

import pytest

import tilewright as tw


@pytest.fixture
def saved(tmp_path: Path) -> Path:
    x, i, y = tw.Input("x", tw.f32, [4]), tw.Axis("i", 4), tw.Func("y")
    y[i] = x[i] * 1.25
    tw.Pipeline("scale", [x], [y]).save(tmp_path / "my.json")
    return tmp_path / "my.json"


def test_a_changed_digit_is_found(saved: Path) -> None:
    saved.write_text(saved.read_text().replace("1.25", "1.75"))
    with pytest.raises(tw.BuildError, match=r"my.json is damaged \(its checksum is wrong\)"):
        tw.Pipeline.load(saved)


@pytest.mark.parametrize(
    ("first", "next_row", "words"),
    [
        (["constant", "f32", "1"], lambda n: ["apply", "f32", "neg", [n], None], "than 5000 deep"),
        (["size", "N", 1, 9, 1], lambda n: ["sum", 1, [[1, n, n]]], "than 2000 parts"),
        (["size", "N", 1, 9, 1], lambda n: ["axis", f"a{n}", n], "than [25]000"),
    ],
)
def test_nodes_that_grow_without_end(saved: Path, first, next_row, words: str) -> None:
    content = json.loads(saved.read_text())
    saved.write_text(json.dumps(content | {"nodes": [first, *map(next_row, range(6000))]}))
    with pytest.raises(tw.BuildError, match=f"my.json is damaged .*{words}"):
        tw.Pipeline.load(saved)


@pytest.mark.parametrize(
    ("name", "words"),
    [("least-coefficient", "does not fit in 64 bits"), ("huge-line", "or is not")],
)
def test_what_the_fuzzer_found(name: str, words: str) -> None:
    with pytest.raises(tw.BuildError, match=f"{name} is damaged.*{words}"):
        tw.Pipeline.load(Path(__file__).parents[1] / "fuzz" / "corpus" / "pipeline" / name)


def test_deep_nesting(saved: Path) -> None:
    saved.write_text(
        saved.read_text().replace('"version":2', '"version":' + "[" * 10**6 + "]" * 10**6)
    )
    with pytest.raises(tw.BuildError, match="my.json is damaged"):
        tw.Pipeline.load(saved)
    with pytest.raises(tw.ScheduleError, match="specialize is nested more than 64 deep"):
        tw.Schedule("y" + ".specialize(M < 9)" * 10**5)


@pytest.mark.parametrize("reader", [tw.Pipeline, tw.Schedule])
def test_a_huge_file(reader, tmp_path: Path) -> None:
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(2**40)
    with pytest.raises(tw.Error, match="huge: File too large"):
        reader.load(tmp_path / "huge")
    with pytest.raises(tw.LoadError, match="huge is not a Tilewright plan"):
        tw.load(tmp_path / "huge")
