"""Deletes each barrier, fence and wait of generated kernels in turn. The emulator must notice."""

import re
import shlex
import sys

import pytest
import skipping_compiler
from numerics import assert_right, random_inputs

import tilewright as tw


def linear(kernel="", rows=64, columns=64, depth=32, **sizes):
    schedule = f"""
        y.tile(i, j, {rows}, {columns}).gpu_blocks(i.outer, j.outer){kernel}
        dot.compute_at(y, j.outer).split(k, {depth}).tensorize()
        dot.stage(x, k.outer, depth=2).stage(w, k.outer, depth=2)
    """
    return tw.ops.linear(dtype="f16", **sizes), schedule


def softmax(kernel):
    schedule = f"""
        y.split(i, 2).gpu_blocks(i.outer){kernel}
        peak.compute_at(y, i.outer)
        total.compute_at(y, i.outer)
    """
    return tw.ops.softmax(M=8, N=1024), schedule


def attention(kernel, rows, M):
    schedule = f"""
        y.split(i, {rows}).gpu_blocks(b, h, i.outer){kernel}
        mixed.compute_at(y, i.outer).split(j, 32).rolling(j.outer).tensorize()
        mixed.stage(v, j.outer, depth=2)
        dot.compute_at(mixed, j.outer).tensorize().stage(k, j.outer, depth=2)
    """
    return tw.ops.attention(dtype="f16", B=1, H=1, M=M, N=96, D=32), schedule


def transposed_tf32_matmul(kernel):
    """Returns a matmul whose consumer warps load one operand from the ring into registers."""
    schedule = f"""
        y.tile(i, j, 64, 64).gpu_blocks(i.outer, j.outer){kernel}
        dot.compute_at(y, j.outer).split(k, 32).tensorize()
        dot.stage(a, k.outer, depth=2).stage(b, k.outer, depth=2)
    """
    pipeline = tw.ops.matmul(dtype="tf32", M=640, N=64, K=128, transpose_a=True, transpose_b=True)
    return pipeline, schedule


RING = ".persistent().warp_specialize()"
PINGPONG = ".persistent().warp_specialize(consumers=2, pingpong=true)"
# The sizes are large enough that every loop repeats and every buffer is reused. Otherwise the wait
# before a buffer's first use, and the arrival after its last use, could be deleted without harm.
CASES = {
    "cp.async pipeline, regrouped stores": ("sm_86", *linear(columns=128, M=64, N=128, K=128)),
    "pipeline through registers": ("sm_75", *linear(M=64, N=64, K=128)),
    "cp.async into wgmma": ("sm_90a", *linear(".persistent()", M=1600, N=64, K=96)),
    "TMA ring, pingpong": ("sm_90a", *linear(PINGPONG, M=640, N=128, K=96)),
    "multicast ring": ("sm_90a", *linear(".cluster(i.outer, 2)" + PINGPONG, M=384, N=128, K=96)),
    "ring read into registers": ("sm_90a", *transposed_tf32_matmul(RING)),
    "cp.async ring": ("sm_90a", *linear(RING, M=640, N=64, K=94)),
    "ring of stores": ("sm_90a", *linear(RING, M=640, N=64, K=95)),
    "reduction across warps": ("sm_86", *softmax(".warps(j, 4)")),
    "reduction across a cluster": ("sm_90a", *softmax(".warps(j, 2).cluster(j, 2)")),
    "attention": ("sm_90a", *attention(RING, rows=64, M=640)),
}
REPORT = re.compile(
    "data race|race on|race with|deadlock|not initialised|too many arrivals|ended"
    "|before grid_wait_for_previous"
)
# The synchronisation calls that each kernel emits but does not need. Only TMA and the other blocks
# of a cluster need the fence after the initialisation of an mbarrier. The emulator delivers an
# arrival from another block at once, so either of a multicast kernel's two final waits does for it.
REDUNDANT = {
    "multicast ring": [
        "mbarrier_wait(x_tile_free + turns * 3 % 2 * 8, (turns * 3 / 2 + 1) % 2)",
        "mbarrier_wait(x_tile_free + (turns * 3 + 1) % 2 * 8, ((turns * 3 + 1) / 2 + 1) % 2)",
        "cluster_meet()",
    ],
    "cp.async ring": ["mbarrier_publish_init()"],
    "ring of stores": ["mbarrier_publish_init()"],
}


@pytest.fixture(autouse=True)
def compiler_that_skips(tmp_path, monkeypatch):
    command = shlex.join([sys.executable, "-S", skipping_compiler.__file__, "c++"])
    script = tmp_path / "compiler"
    script.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    script.chmod(0o755)
    monkeypatch.setenv("TILEWRIGHT_EMULATOR_CXX", str(script))
    monkeypatch.setenv("TILEWRIGHT_CACHE", "off")
    monkeypatch.setenv("SKIPPED_CALL", "-1")


@pytest.mark.parametrize("case", CASES)
def test_each_deletion_is_reported(case, monkeypatch):
    target, pipeline, schedule = CASES[case]
    library = tw.build(pipeline, schedule, target=f"emulate:{target}")
    arguments = random_inputs(pipeline)
    assert_right(library, pipeline, arguments, unit=2**-10)
    [kernel] = library.source.split('extern "C" __global__')[1:]
    calls = [call[0] for call in skipping_compiler.SYNCHRONISATION.finditer(kernel)]
    unnoticed = []
    for number, call in enumerate(calls):
        monkeypatch.setenv("SKIPPED_CALL", str(number))
        try:
            library(*arguments)
        except tw.DeviceError as error:
            assert REPORT.search(str(error)), f"without {call}"
        else:
            unnoticed.append(call)
    assert calls
    assert unnoticed == REDUNDANT.get(case, [])
