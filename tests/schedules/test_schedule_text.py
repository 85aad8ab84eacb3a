"""The text form of schedules, and the builder that writes the same steps."""

import inspect
import pickle
from pathlib import Path

import pytest

import tilewright as tw

EVERY_VERB = """\
version 2

[sm_90a: M <= 64, K % 8 == 0]
w.reorder_storage(1, 0)
y.tile(i, j, 128, 128).gpu_blocks(i.outer, j.outer).cluster(i.outer, 2).persistent(group=8)
    .warp_specialize(consumers=2, pingpong=true)
dot.compute_at(y, j.outer).split(k, 64).tensorize(instruction=wgmma).stage(x, k.outer, depth=6)
    .stage(w, root)

[sm_80, sm_86]
y.fuse(a, b, c, into=row).gpu_threads(row).gpu_threads(j, 8).warps(row, 4).vectorize(j, 8)
total.split(k, 512).rfactor(k.outer, into=parts).compute_with(y, row).store_in(shared)

[cpu]
y.reorder(j, i).unroll(i, 4).unroll(r).parallel(j)
y.specialize(M == 1).vectorize(j)
y.specialize(M == 1).specialize(N > 8).unroll(j, 2)
y.specialize(N % 16 == 0)
a.compute_inline()
b.compute_root().reorder_storage(j, i)
"""


def next_line() -> int:
    return inspect.stack()[1].lineno + 1


def test_every_verb_round_trips(tmp_path: Path):
    schedule = tw.Schedule(EVERY_VERB)
    assert str(schedule) == EVERY_VERB
    for _ in range(2):  # The second save must recognise the file of the first.
        schedule.save(tmp_path / "my op é.schedule")
    assert str(tw.Schedule.load(tmp_path / "my op é.schedule")) == EVERY_VERB
    assert pickle.loads(pickle.dumps(schedule)) == schedule != tw.Schedule()


def test_a_saved_file_that_is_cut_anywhere_is_refused(tmp_path: Path):
    path = tmp_path / "op.schedule"
    schedule = tw.Schedule("[cpu]\nend.split(end, 2)\nbegin.unroll(i)\n[sm_86]\nversion.unroll(i)")
    schedule.save(path)
    whole = path.read_text()
    for length in range(len(whole) - 1):
        if whole[:length].endswith("\nend"):
            continue  # A file cut just after the Func named `end` looks complete.
        path.write_text(whole[:length])
        with pytest.raises(tw.ScheduleError, match=r"op\.schedule:\d+: "):
            tw.Schedule.load(path)
    with pytest.raises(tw.ScheduleError, match="cut short: it has the line 'begin', but no line"):
        tw.Schedule(whole.removesuffix("end\n"))
    assert tw.Schedule(whole) == schedule
    assert str(tw.Schedule(whole + "y.unroll(j)")).endswith("y.unroll(j)\n")


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path: Path, line_end: str):
    lines = [
        "\ufeff# Tuned by hand, é",
        "",
        "[ cpu : 8 < M <= 64 and K%8==0 ]  // small batches",
        "\ty.split( i ,\t8 )   # rows",
        "",
        "\t\t.parallel(axis = i.outer);",
        "y.tile(j, k,",
        "\u00a0   4, 16,)",
    ]
    path = tmp_path / "op.schedule"
    path.write_bytes(line_end.join(lines).encode())
    assert str(tw.Schedule.load(path)) == (
        "version 2\n\n[cpu: M > 8, M <= 64, K % 8 == 0]\n"
        "y.split(i, 8).parallel(i.outer).tile(j, k, 4, 16)\n"
    )
    path.write_bytes(line_end.join([*lines, "y.unrol(j)"]).encode())
    with pytest.raises(tw.ScheduleError, match=r"op\.schedule:9: .*Did you mean unroll\?"):
        tw.Schedule.load(path)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("y.vectorise(j)", "there is no verb 'vectorise'. Did you mean vectorize?"),
        ("y.stage(x, k, dpeth=2)", "stage has no keyword 'dpeth'. Did you mean depth?"),
        ("y.split(axsi=i, n=2)", "split has no keyword 'axsi'. Did you mean axis?"),
        ("y.split(i)", "split: n is missing. Write split(axis, n)."),
        ("y.split(i, 0)", "n must be a positive integer, not '0'"),
        ("y.split(i, 99999999999999999999)", "n must be a positive integer"),
        ("y.split(8, i)", "axis must be a name, not '8'"),
        ("y.split(i, 8, 2)", "the argument '2' is out of place"),
        ("y.split(i, 8, n=2)", "n is given twice"),
        ("y.split('i', 8)", "names in a schedule have no quotes"),
        ("y.split(i, 8\ny.unroll(j)", "expected ',' or ')' after '8', not 'y'"),
        ("y.store_in(sharde)", "Did you mean shared?"),
        ("y.tensorize(instruction=wmma)", "Did you mean wgmma?"),
        ("y.warp_specialize(pingpong=1)", "pingpong is true or false"),
        ("y.specialize(K % 8 == 1)", "expected == 0"),
        ("y.specialize(K % 0 == 0)", "expected a positive number"),
        ("[sm_90]", "a section cannot name 'sm_90'. Did you mean sm_90a?"),
        ("[cpu: M]", "expected one of <, <=, ==, >=, >"),
        ("split(i, 8)", "expected a step, as in y.split(i, 8)"),
    ],
)
def test_a_mistake_gets_its_line_and_a_way_out(tmp_path: Path, line: str, message: str):
    path = tmp_path / "op.schedule"
    path.write_text(f"[cpu]\n\n{line}\n")
    with pytest.raises(tw.ScheduleError) as refusal:
        tw.Schedule.load(path)
    assert str(refusal.value).startswith(f"{path}:3: ")
    assert message in str(refusal.value)


def test_files_that_are_no_schedule(tmp_path: Path):
    with pytest.raises(
        tw.ScheduleError, match="has version 3, and this Tilewright reads versions 1 to 2"
    ):
        tw.Schedule("version 3\n[cpu]")
    with pytest.raises(tw.ScheduleError, match="comes before the first section"):
        tw.Schedule("y.split(i, 8)\n[cpu]")
    with pytest.raises(tw.BuildError, match=r"cannot read the schedule .*: No such file"):
        tw.Schedule.load(tmp_path / "missing")
    with pytest.raises(tw.BuildError, match="Is a directory"):
        tw.Schedule.load(tmp_path)
    (tmp_path / "wide").write_text("[cpu]", encoding="utf-16")
    with pytest.raises(tw.ScheduleError, match="Save it as UTF-8"):
        tw.Schedule.load(tmp_path / "wide")


def test_an_error_in_a_string_points_into_the_python_file():
    first = next_line()
    text = """
        [cpu]
        y.split(i, 8)
        y.paralel(i.outer)
    """
    with pytest.raises(tw.ScheduleError, match=rf"test_schedule_text\.py:{first + 3}: "):
        tw.Schedule(text)
    with pytest.raises(tw.ScheduleError, match=r"\.py:\d+: schedule text:4: "):
        tw.Schedule(text.replace("8", "16"))


def test_the_builder_writes_the_same_steps():
    i, y = tw.Axis("i", 64), tw.Func("y")
    schedule = tw.Schedule()
    rows = schedule.section("cpu: M <= 64").func(y).tile(i, "j", 8, 16)
    rows.specialize("K % 8 == 0").vectorize("j.inner")
    schedule.section("sm_90a").func("y").warp_specialize(consumers=2, pingpong=True)
    rows.parallel("i.outer")
    assert schedule == tw.Schedule("""
        [cpu: M <= 64]
        y.tile(i, j, 8, 16).specialize(K % 8 == 0).vectorize(j.inner)
        y.parallel(i.outer)
        [sm_90a]
        y.warp_specialize(consumers=2, pingpong=true)
    """)
    with pytest.raises(tw.ScheduleError, match=rf"\.py:{next_line()}: split: n must be"):
        rows.split(i, 2.5)
