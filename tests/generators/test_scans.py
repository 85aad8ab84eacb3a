"""Scans on every target, under default, single-kernel and multi-launch schedules."""

import numpy as np
import pytest
from numerics import as_tuple, assert_close, random_inputs
from scan_cases import CASES, B, T, b, t
from targets import gpu_targets

import tilewright as tw

GPUS = gpu_targets("sm_90a")

pytestmark = pytest.mark.usefixtures("one_instruction_set")


def run(case, library, **sizes):
    arrays = random_inputs(case.pipeline, **sizes)
    for n, spec in enumerate(case.pipeline.inputs):
        arrays[n] *= arrays[n].dtype.type(case.scales.get(spec.name, 1))
    got = library(*arrays)
    want = case.meaning(*(array.astype(np.float64) for array in arrays))
    for one, wanted in zip(as_tuple(got), want, strict=True):
        assert_close(one, wanted, case.unit)


def check(name, schedule, target):
    """Checks the case at several sizes. Returns its launch count at the typical 100 steps."""
    case = CASES[name]()
    library = tw.build(case.pipeline, schedule and tw.Schedule(schedule), target=target)
    for batch, length in ((2, 0), (0, 2), (1, 1), (19, 3), (3, 37)):
        run(case, library, B=batch, T=length)
    return library.launches


@pytest.mark.parametrize("name", CASES)
def test_the_reference_means_the_loop(name):
    case = CASES[name]()
    case.unit = 1e-12
    run(case, lambda *arrays: tw.reference(case.pipeline, *arrays), B=2, T=5)


@pytest.mark.parametrize("target", ["cpu", *GPUS])
@pytest.mark.parametrize("name", CASES)
def test_default_schedules(name, target):
    launches = check(name, None, target)
    if target != "cpu" and CASES[name]().launches is not None:
        assert launches == CASES[name]().launches


SINGLE_KERNEL = {
    "a follower, unrolled": (
        "returns",
        """h.split(b, 4).gpu_blocks(b.outer).unroll(t, 4)
           y.split(b, 4).split(t, 4).compute_with(h, t.inner)""",
    ),
    "a state in shared memory, in a loop over lanes": (
        "rnn",
        """h.split(b, 4).split(b.inner, 2).gpu_blocks(b.outer).split(t, 5)
           h_before.store_in(shared)
           dot.compute_at(h, t.inner).split(k, 8)
           h_after.compute_at(h, t.inner).stage(x, t.outer, depth=2)
           y.split(b, 4).split(b.inner, 2).split(t, 5).compute_with(h, t.inner)""",
    ),
    "tensor cores": (
        "half_rnn",
        """h.split(b, 64).gpu_blocks(b.outer)
           dot.compute_at(h, t).tensorize()
           y.split(b, 64).compute_with(h, t)""",
    ),
    "two states inside their reader": (
        "two_states",
        """y.gpu_blocks(b)
           y_sum.compute_at(y, b)
           level.compute_at(y, b)
           count.compute_with(level, t)
           count_after_max.compute_at(level, t)""",
    ),
    "persistent blocks": ("heat", "u.gpu_blocks(b).persistent().stage(source, t, depth=4)"),
}


@pytest.mark.parametrize("target", gpu_targets("sm_75", "sm_90a"))
@pytest.mark.parametrize(("name", "schedule"), SINGLE_KERNEL.values(), ids=SINGLE_KERNEL)
def test_a_single_kernel_scan_is_one_launch(name, schedule, target):
    assert check(name, schedule, target) == 1


IN_A_CLUSTER = {
    "the state is exchanged": (
        "rnn",
        """h.gpu_blocks(b).vectorize(j, 1).gpu_threads(j, 8).cluster(j, 2)
           h_before.store_in(shared)
           dot.compute_at(h, t).gpu_threads(k, 4).gpu_threads(j, 8).cluster(j, 2)
           y.compute_with(h, t)""",
    ),
    "the gates are exchanged too": (
        "lstm",
        """h.split(b, 2).gpu_blocks(b.outer).vectorize(j, 1).gpu_threads(j, 8).cluster(j, 3)
           c.split(b, 2).compute_with(h, t).vectorize(j, 1).gpu_threads(j, 8).cluster(j, 3)
           h_before.store_in(shared)
           dot.compute_at(h, t).gpu_threads(n, 32).cluster(n, 3)
           y.split(b, 2).compute_with(h, t)""",
    ),
}


@pytest.mark.parametrize("target", GPUS)
@pytest.mark.parametrize(("name", "schedule"), IN_A_CLUSTER.values(), ids=IN_A_CLUSTER)
def test_a_cluster_shares_a_coupled_axis_in_one_launch(name, schedule, target):
    assert check(name, schedule, target) == 1


@pytest.mark.parametrize("target", GPUS)
@pytest.mark.parametrize(
    ("name", "schedule", "launches"),
    [
        ("returns", "h.split(b, 8).gpu_blocks(b.outer)", 2),
        (
            "changes",
            """h.gpu_blocks(b)
               h_after_kept.compute_with(h, t)
               total.compute_with(h, t)""",
            2,
        ),
    ],
)
def test_a_single_kernel_scan_stores_the_steps_that_others_read(name, schedule, launches, target):
    assert check(name, schedule, target) == launches


@pytest.mark.parametrize("target", GPUS)
@pytest.mark.parametrize(
    ("name", "schedule", "each"),
    [
        ("heat", "u.split(i, 32).gpu_blocks(b, i.outer)", 1),
        ("rnn", "dot.gpu_blocks(b)\nh.gpu_blocks(b)\ny.compute_with(h, t)", 2),
        (
            "rnn",
            """h.split(j, 8).gpu_blocks(b, j.outer).split(t, 4)
               dot.compute_at(h, t.inner)
               y.split(j, 8).split(t, 4).compute_with(h, t.inner)""",
            1,
        ),
        ("two_states", "level.gpu_blocks(b)", 3),
    ],
)
def test_a_step_that_needs_other_blocks_or_kernels_is_repeated(name, schedule, each, target):
    assert check(name, schedule, target) // 100 == each


@pytest.mark.parametrize(
    ("name", "schedule"),
    [
        ("heat", "u.parallel(b).vectorize(i, 8)"),
        ("rnn", "h_after.compute_root().vectorize(j, 8)\ndot.compute_at(h_after, b)"),
        ("sums", "h_before.compute_root().split(t, 4).unroll(t.inner).vectorize(b, 4)"),
        ("returns", "y.split(t, 8).parallel(b)\nh_before.compute_at(y, t.outer)"),
        ("selective", "h.split(t, 4).unroll(n)\nh_after.compute_root().parallel(b)"),
    ],
)
def test_schedules_on_the_cpu(name, schedule):
    check(name, schedule, "cpu")


@pytest.mark.parametrize("target", ["cpu", *GPUS])
def test_a_state_is_updated_in_place_from_weights(target):
    x, cache = tw.Weight("x", tw.f32, [T]), tw.Input("cache", tw.f32, [B])
    h = tw.State("h", t)
    h.initial[b] = cache[b]
    h.after[t, b] = 2 * h.before[t, b] + x[t]
    library = tw.build(tw.Pipeline("stream", [x, cache], [tw.update(cache, [0], h)]), target=target)
    library.set_weights(x=np.float32([1, 0, 1]))
    state = np.float32([0, 1])
    library(state)
    library(state)
    assert state.tolist() == [45, 109]


@pytest.mark.parametrize(
    ("name", "schedule", "message"),
    [
        ("heat", "[cpu] u.parallel(t)", "u is a scan along t, so each position needs the one"),
        ("heat", "[cpu] u.vectorize(t, 8)", "can only be split and unrolled"),
        ("heat", "[cpu] u.split(t, 8).rfactor(t.outer)", "u is a scan along t"),
        ("heat", "[sm_90a] u.gpu_blocks(b, t)", "u is a scan along t"),
        ("heat", "[sm_90a] u.split(t, 32).gpu_threads(t.inner)", "u is a scan along t"),
        (
            "heat",
            "[sm_90a] u.split(t, 8).reorder(t.inner, t.outer)",
            "steps run in order. Keep t.outer outside t.inner",
        ),
        ("sums", "[cpu] h_before.compute_root().parallel(t)", "h_before is a scan along t"),
        ("heat", "[cpu] u_before.compute_root()", "since its step reads the state at other pos"),
        ("heat", "[cpu] u_before.compute_inline()", "takes only store_in. Schedule u"),
        (
            "heat",
            "[sm_90a] u.gpu_blocks(b)\nu_before.store_in(registers)",
            "its readers take elements that other threads hold",
        ),
        (
            "two_states",
            "[cpu] count.compute_at(y, b)",
            "since this is the CPU. So count must be computed at root",
        ),
        (
            "two_states",
            "[sm_90a] y.gpu_blocks(b)\ncount.compute_at(y, b)",
            r"since \w+ is not computed in the loop t of \w+. So count must be computed at root",
        ),
        (
            "changes",
            "[sm_90a] h.gpu_blocks(b)\nchange.compute_with(h, t)\ntotal.compute_with(h, t)",
            "reads h_before at another step than the current one",
        ),
        (
            "changes",
            "[cpu] h.reorder(b, t)\nchange.compute_with(h, b)",
            "change is computed with each step of h, but reads h_before at another t",
        ),
        (
            "changes",
            "[cpu] total.compute_with(h, b)",
            "total cannot be computed one t at a time",
        ),
        (
            "changes",
            "h.gpu_blocks(b)\nh_after.compute_at(h, t)",
            r"store every step with h_after_kept.compute_with\(h, t\)",
        ),
    ],
)
def test_a_schedule_that_would_change_the_meaning_is_refused(name, schedule, message):
    target = "cpu" if "[cpu]" in schedule else "emulate:sm_90a"
    with pytest.raises(tw.ScheduleError, match=message):
        tw.build(CASES[name]().pipeline, tw.Schedule(schedule), target=target)
