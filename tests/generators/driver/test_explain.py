"""`tw.explain` and `tilewright explain`, and the one name that a kernel has everywhere."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from processes import run

import tilewright as tw

GPU = "emulate:sm_86"
RECORDS = Path(__file__).parents[3] / "benchmarks/records/h100.jsonl"
MATMUL = tw.ops.matmul(M=128, N=128, K=256, dtype="f16")


def layers(widths, rows=32, dtype=tw.f16):
    """Returns an MLP with importer-style names, in which the kernel of relu0 does fc0's matmul."""
    value = tw.Input("x", dtype, [rows, widths[0]])
    inputs = [value]
    for n, width in enumerate(widths[1:]):
        i, j, k = tw.Axis("i", rows), tw.Axis("j", width), tw.Axis("k", widths[n])
        inputs.append(w := tw.Input(f"w{n}", dtype, [width, widths[n]]))
        dot, fc, relu = tw.Func(f"fc{n}_dot"), tw.Func(f"fc{n}"), tw.Func(f"relu{n}")
        dot[i, j] = tw.sum(k, value[i, k] * w[j, k])
        fc[i, j] = dot[i, j] + 1
        relu[i, j] = tw.cast(dtype, tw.relu(fc[i, j]))
        value = relu
    return tw.Pipeline("net", inputs, [value])


# Two layers narrower than these could share a kernel.
DISTINCT = layers([16, 272, 288, 304, 320, 336])


def table_in(text):
    """The cells of each row of the first table, by the kernel's name."""
    lines = text[: text.index("  Workspace:")].splitlines()[2:]
    return {cells[0]: cells[1:] for cells in (re.split(r"  +", it.strip()) for it in lines)}


def microseconds(cell):
    return float(re.fullmatch(r"~?([\d.]+) us\*?", cell)[1])


def test_it_opens_with_a_table_that_lists_equal_kernels_once():
    text = tw.explain(layers([320] * 5 + [288]), target=GPU)
    title, header, *_ = text.splitlines()
    assert title == f"Kernels of net for {GPU}"
    assert header.split() == ["Kernel", "Launches", "Predicted", "Floor", "Bottleneck"]
    table = table_in(text)
    assert {name: row[0] for name, row in table.items()} == {
        "net_fc0": "4",
        "net_fc4": "1",
        "One call": "5",
    }
    first, last, total = (microseconds(row[1]) for row in table.values())
    assert total == pytest.approx(4 * first + last, abs=0.3)
    assert text.count("tile program\n") == 2
    assert re.search("equal to +net_fc1, net_fc2, net_fc3\n", text)


def test_the_floor_is_the_roofline_and_a_record_gives_a_measured_time():
    pipeline = tw.ops.matmul(dtype="bf16", M=4096, N=4096, K=4096)
    _, predicted, floor, bottleneck = table_in(tw.explain(pipeline, target="sm_90a"))["matmul_dot"]
    assert microseconds(floor) == pytest.approx(2 * 4096**3 / 989e12 * 1e6, rel=0.01)
    assert bottleneck == "tensor cores" and microseconds(predicted) > microseconds(floor)
    measured = table_in(tw.explain(pipeline, target="sm_90a", records=RECORDS))["matmul_dot"][1]
    records = [*map(json.loads, RECORDS.read_text().splitlines())]
    times = [it["seconds"] for it in records if it["sizes"] == "bf16[4096, 4096], bf16[4096, 4096]"]
    assert measured in [f"{seconds * 1e6:.1f} us*" for seconds in times]


def test_the_floor_counts_only_the_rows_that_are_gathered():
    table, ids = tw.Input("table", tw.f32, [4096, 64]), tw.Input("ids", tw.i32, [32])
    x, w = tw.Input("x", tw.f32, [32, 256]), tw.Input("w", tw.f32, [64, 256])
    i, j, k, y = tw.Axis("i", 32), tw.Axis("j", 64), tw.Axis("k", 256), tw.Func("y")
    y[i, j] = tw.sum(k, x[i, k] * w[j, k]) + table[ids[i], j]
    moved = 4 * (32 * 256 + 64 * 256 + 32 + 2 * 32 * 64)
    text = tw.explain(tw.Pipeline("p", [table, ids, x, w], [y]), target=GPU)
    assert f"{moved / 1e3:.3g} kB moved" in text


def test_launches_count_the_steps_of_a_scan_but_not_the_preparing_of_weights():
    x, w = tw.Input("x", tw.f32, [6, 40]), tw.Weight("w", tw.f32, [40])
    t, i, k = tw.Axis("t", 6), tw.Axis("i", 40), tw.Axis("k", 40)
    scale, total, y = tw.Func("scale"), tw.Func("total"), tw.Func("y")
    scale[i] = tw.exp(w[i])
    h = tw.State("h", t)
    h.initial[i] = x[0, i]
    total[t] = tw.sum(k, h.before[t, k])
    h.after[t, i] = x[t, i] * scale[i] + total[t]
    y[i] = h[i]
    pipeline, steps = tw.Pipeline("p", [x, w], [y]), "scale.compute_root()\ntotal.compute_root()"
    table = table_in(tw.explain(pipeline, steps, GPU, detail=False))
    assert list(table)[-3:] == ["One call", "When weights are set:", "p_scale"]
    assert table["p_total"][0] == "6"
    library = tw.build(pipeline, steps, GPU)
    library.set_weights({"w": np.zeros(40, np.float32)})
    library(np.ones((6, 40), np.float32))  # The first call prepares the weights.
    with tw.profile() as profile:
        library(np.ones((6, 40), np.float32))
    launches = {kernel.name: str(kernel.launches) for kernel in profile.by_kernel().kernels}
    assert launches == {name: row[0] for name, row in list(table.items())[:-3]}


@pytest.mark.parametrize("target", [GPU, "cpu"])
def test_the_detail_of_many_kernels_is_given_on_request(target):
    brief = tw.explain(DISTINCT, target=target)
    assert len(brief.splitlines()) < 15 and "detail=True" in brief
    assert "Algorithm" not in tw.explain(MATMUL, target=target, detail=False)
    one = tw.explain(DISTINCT, target=target, kernel="fc3")
    assert re.findall(r"\nKernel (\w+)", one) == ["net_fc3"]
    assert "fc3_dot.compute_at(relu3" in one and "accumulate fc3_dot" in one
    assert "fc2_dot" not in one
    assert ("symbol         net_relu3_kernel" in one) == (target == GPU)
    whole = tw.explain(DISTINCT, target=target, detail=True)
    assert whole.count("\nKernel ") == 5 and "\nAlgorithm\n" in whole and "\nLoop nest\n" in whole


def test_it_shows_the_program_after_any_pass():
    def after(name):
        return tw.explain(MATMUL, target=GPU, after=name).partition("\nNotation")[0]

    assert "tile program after lower\n" in after("lower")
    assert "copy.async" not in after("lay_out_shared_tiles")
    assert "copy.async" in after("choose_copy_engines")
    assert "await_copies" not in after("choose_copy_engines")
    final = tw.explain(MATMUL, target=GPU).partition("\nNotation")[0]
    assert after("check_limits").replace(" after check_limits", "") == final
    changed = re.findall(r"tile program after (\w+)", after("all"))
    assert changed[0] == "lower" and "pipeline_loops" in changed
    assert "specialize_warps" not in changed


def test_the_command_takes_the_same_requests():
    def command(*words):
        sizes = ["--dim=M=128", "--dim=N=128", "--dim=K=256", "--dtype=f16", f"--target={GPU}"]
        return run(sys.executable, "-m", "tilewright", "explain", "matmul", *sizes, *words)

    assert command() == tw.explain(MATMUL, target=GPU)
    assert command("--no-detail") == tw.explain(MATMUL, target=GPU, detail=False)
    assert command("--kernel", "dot", "--after", "infer_layouts") == tw.explain(
        MATMUL, target=GPU, kernel="dot", after="infer_layouts"
    )


@pytest.mark.parametrize("target", ["emulate:sm_75", GPU, "emulate:sm_90a"])
def test_every_operation_is_in_the_legend_and_no_branch_is_decided(target):
    pipeline = tw.ops.attention(B=1, H=2, M=1024, N=1024, causal=True, dtype="f16")
    text, _, legend = tw.explain(pipeline, target=target, after="all").partition("\nNotation")
    assert not re.search(r"if (-?\d+ <=? -?\d+)?:", text)
    programs = "".join(re.findall(r"tile program after \w+\n((?:    .*\n)+)", text))
    words = set(re.findall(r"^ +([a-z_]+)", programs, re.MULTILINE)) - {"if", "else"}
    assert {"multiply", "merge", "store"} <= words
    assert words <= set(re.findall(r"\w+", " ".join(it[:31] for it in legend.splitlines())))


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"kernel": "matmul_dto"}, "matmul has no kernel 'matmul_dto'. Did you mean matmul_dot?"),
        ({"after": "infer_layout"}, "no pass 'infer_layout'. Did you mean infer_layouts?"),
        ({"after": "x"}, "The passes are lower, check_tile_sizes, "),
        ({"after": "lower", "target": "cpu"}, "only a GPU's kernels go through passes"),
        ({"detail": False, "source": True}, "part of the detail, which is turned off"),
        ({"detail": "all"}, "detail is 'all', but must be True or False"),
        ({"kernel": 3}, "kernel is 3, but must be a name"),
    ],
)
def test_a_wrong_request_is_refused(asked, message):
    with pytest.raises(tw.BuildError, match=re.escape(message)):
        tw.explain(MATMUL, **{"target": GPU} | asked)


def test_a_kernel_has_one_name_everywhere(tmp_path, capsys, one_instruction_set):
    pipeline, file = layers([24, 8], rows=8, dtype=tw.f32), tmp_path / "records.jsonl"
    tw.tune(pipeline, target="cpu", budget=0.01, records=file, verbose=True)
    assert "net_fc0 for cpu: " in capsys.readouterr().err
    assert json.loads(file.read_text().splitlines()[0])["kernel"] == "net_fc0"
    for target in ("cpu", GPU):
        library = tw.build(pipeline, target=target)
        with tw.profile() as profile:
            library(np.ones((8, 24), np.float32), np.ones((8, 24), np.float32))
        assert [kernel.name for kernel in profile.kernels] == ["net_fc0"]
        assert "# net_fc0 stores relu0(" in library.schedule
        assert "net_fc0" in table_in(tw.explain(pipeline, target=target))


@pytest.mark.parametrize(
    ("steps", "names"),
    [
        ("fc0_dot.split(k, 64).rfactor(k.outer)", ["net_fc0", "net_fc0_dot_merge"]),
        ("fc0_dot.tile(i, j, 16, 16).gpu_blocks(i.outer, j.outer)", ["net_fc0", "net_relu0"]),
        (
            "fc0_dot.gpu_blocks(i)\nfc0.gpu_blocks(i)",
            ["net_fc0", "net_fc0_epilogue", "net_relu0"],
        ),
    ],
)
def test_the_name_stays_with_the_main_work_however_it_is_scheduled(steps, names):
    text = tw.explain(layers([256, 32]), steps, GPU, detail=False)
    assert list(table_in(text)) == [*names, "One call"]


def test_a_record_that_names_the_stored_func_is_known_to_be_stale():
    pipeline = tw.ops.matmul(dtype="bf16", M=64, N=64, K=64)
    text = tw.explain(pipeline, target="emulate:sm_90a", records=RECORDS, detail=False)
    assert "matmul_dot for emulate:sm_90a: its record is stale: it was tuned for" in text


@pytest.mark.parametrize("target", ["emulate:sm_90a", "cpu"])
@pytest.mark.parametrize(
    "pipeline",
    [
        tw.ops.attention(B=1, H=2, M=64, N=4096, dtype="f16"),
        tw.ops.conv2d(N=1, C=3, K=32, H=32, W=32, kernel=3, dtype="f16"),
        tw.ops.linear_add_layernorm(dtype="f16", M=9, N=128, K=4096),
    ],
    ids=lambda pipeline: pipeline.name,
)
def test_each_step_stands_under_the_comment_of_its_kernel(pipeline, target):
    text = tw.explain(pipeline, target=target, detail=True)
    computed = dict(re.findall(r"\nKernel (\w+)\n  computes +(.*)", text))
    owners = {func: name for name, funcs in computed.items() for func in funcs.split(", ")}
    schedule = text[text.index("\nSchedule, ") : text.index("\nLoop nest")]
    comment, checked = None, set()
    for name, func in re.findall(r"^  (?:# (\w+)|(\w+)\.)", schedule, re.MULTILINE):
        comment = name or comment
        if func in owners:
            assert owners[func] == comment
            checked.add(comment)
    assert checked == set(computed)
