"""The `tilewright` command: its subcommands, its error messages and its exit statuses."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tilewright as tw

SOURCE = """\
import tilewright as tw

def scale(dtype=tw.f32):
    n = tw.Dim("N")
    x, i, y = tw.Input("x", dtype, [n]), tw.Axis("i", n), tw.Func("y")
    y[i] = tw.cast(dtype, 3 * x[i])
    return tw.Pipeline("scale", [x], [y])

ready = scale()

def broken():
    return 1 / 0

def unsound():
    return tw.Input("x", tw.f32, [4])[1, 2]

def needy(rows, dtype):
    pass

def leaving():
    raise SystemExit(0)

import typing

def raised(power: int, mode: typing.Literal["plus", "minus"] = "plus", halve=False, shape=None):
    x, i, y = tw.Input("x", tw.f32, [2]), tw.Axis("i", 2), tw.Func("y")
    y[i] = x[i] ** power * (-1 if mode == "minus" else 1) / (2 if halve else 1)
    return tw.Pipeline("raised", [x], [y])

import argparse
argparse.ArgumentParser().parse_args()
"""


@pytest.fixture
def folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    path = tmp_path / "my models (v2) é"
    path.mkdir()
    (path / "ops.py").write_text(SOURCE)
    monkeypatch.chdir(path)
    return path


def tilewright(line: str, status: int = 0) -> str:
    command = [sys.executable, "-m", "tilewright", *line.split()]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


def test_builds_python_and_catalogue_sources_into_one_library(folder: Path) -> None:
    Path("scale.schedule").write_text("[cpu]\ny.vectorize(i, 8)\n")
    tilewright(
        "build ops.py:scale sum --name both --target cpu --dtype f16 --dim N=1..99 --dim M=2"
        " --set axes=0 --schedule scale.schedule -o out"
    )
    assert {"libboth.so", "libboth.a", "both.h", "manifest.json"} <= {
        file.name for file in Path("out").iterdir()
    }
    library = tw.load(folder / "out")
    x = np.arange(10, dtype=np.float16)
    np.testing.assert_array_equal(library["scale"](x), 3 * x)
    np.testing.assert_array_equal(library["sum"](x.reshape(2, 5)), x[:5] + x[5:])
    assert "vectorize(i, 8)" in library["scale"].schedule
    with pytest.raises(tw.ArgumentError, match="99"):
        library["scale"](np.zeros(100, np.float16))


def test_parameters_reach_a_python_function_and_its_passes_take_schedules(folder: Path) -> None:
    Path("raised_backward.schedule").write_text("[cpu]\nd_x.unroll(i)\n")
    tilewright(
        "build ops.py:raised --set power=3 --set mode=minus --set halve=ON --wrt x --target cpu"
        " --schedule raised_backward.schedule -o out"
    )
    library, x = tw.load("out"), np.float32([1, 2])
    assert library(x).tolist() == [-0.5, -4]
    assert library["raised_backward"](x=x, d_y=np.ones(2, np.float32)).tolist() == [-1.5, -6]
    assert "d_x.unroll(i)" in library["raised_backward"].schedule
    assert "tw_status raised_backward_run(" in Path("out/raised.h").read_text()


def test_a_build_from_records_has_the_tuned_schedule(folder: Path) -> None:
    tw.ops.softmax(M=(1, 64), N=40).save("op.json")
    said = tilewright("tune op.json --target cpu --budget 1 --records tuned.jsonl -o tuned")
    assert " after" in said
    record = json.loads(Path("tuned.jsonl").read_text().splitlines()[-1])
    assert (record["version"], record["pipeline"], record["target"]) == (1, "softmax", "cpu")
    assert "from the records" in tilewright(
        "build op.json --target cpu --records tuned.jsonl -o out"
    )
    assert tw.Schedule(tw.load("out").schedule) == tw.Schedule.load("tuned/softmax.schedule")


@pytest.mark.parametrize("op", ["cache_update --dim S=16 --dim D=8", "cross_entropy --dim M=9"])
def test_bench_checks_updates_and_gathers(folder: Path, op: str) -> None:
    assert "matches the reference, and takes" in tilewright(f"bench {op} --target cpu")


def test_ops_lists_the_catalogue_and_describes_an_op(folder: Path) -> None:
    assert [line.split()[0] for line in tilewright("ops").splitlines()] == tw.ops.__all__
    assert "K=768" in tilewright("ops linear")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("explain", "name a SOURCE"),
        ("explain linear_gleu", "Did you mean linear_gelu?"),
        ("ops zzz", "there is no op 'zzz'. `tilewright ops` lists them."),
        ("explain .", "Only `profile` takes a library"),
        ("explain ops.py:needy", "error: ops.py:17: needy needs a default for rows, or"),
        ("explain ops.py:raised --set power=2.5", "power=2.5: power must be an integer"),
        ("explain ops.py:raised --set power=2 --set mode=x", "mode must be one of plus, minus"),
        ("explain ops.py:raised --set power=2 --set shape=3", "the type of shape is unknown"),
        ("explain ops.py:raised --set power=2 --set half=1", "There are halve, mode, power, shape"),
        ("explain relu --wrt x,w", "no pipeline has a float argument 'w' to differentiate"),
        ("explain ops.py:leaving", "error: ops.py:21: SystemExit"),
        ("tune sigmoid -o ops.py", "cannot make the folder ops.py"),
        ("profile relu --target cpu --dim M=1000000 --dim N=1000000", "tensors of relu take 8"),
        ("bench relu --target cpu --dim M=1000000 --dim N=1000000", "tensors of relu take 8"),
        ("explain linear --dim Q=3", "there is no dim or setting Q. There are K, M, N"),
        ("explain linear --dim M", "'M' is not NAME=VALUE"),
        ("explain linear --dim M=1 --dim M=2", "M is given twice"),
        ("explain linear --target sm_10", "sm_90a"),
        ("explain linear --records none.jsonl", "cannot read the records none.jsonl"),
        ("explain linear sum --schedule a.schedule", "linear.schedule, sum.schedule"),
        ("explain ops.py", "as in ops.py:my_op"),
        ("explain none.py:f", "there is no file none.py"),
        ("explain ops.py:scael", "ops.py has no scael. Its pipelines and functions: scale, ready"),
        ("explain ops.py:ready --dtype f16", "a function with a parameter dtype"),
        ("explain ops.py:tw", "must give a tw.Pipeline"),
        ("explain ops.py:unsound", "error: ops.py:15: "),
        ("explain ops.py:broken", "error: ops.py:12: ZeroDivisionError: division by zero"),
        ("build sigmoid --require-records -o out", "it has no record"),
        ("tune sigmoid --report no/page.html", "cannot write the report no/page.html"),
        ("tune sigmoid --records no/folder.jsonl", "cannot write the records no/folder.jsonl"),
    ],
)
def test_mistakes_are_explained(folder: Path, line: str, message: str) -> None:
    said = tilewright(line, status=1)
    assert message in said
    assert "_command_line" not in said and len(said.splitlines()) <= 10


def test_a_wrong_flag_has_its_own_status(folder: Path) -> None:
    assert "--output is required" in tilewright("build linear", status=2)
    empty = [sys.executable, "-m", "tilewright", "build", "linear", "-o", ""]
    assert b"error: --output: it is empty" in subprocess.run(empty, capture_output=True).stderr


def test_a_wrong_command_is_named(folder: Path) -> None:
    assert "there is no command 'biuld'. Did you mean build?" in tilewright(
        "biuld matmul", status=2
    )
