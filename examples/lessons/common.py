"""Helpers for the lessons: lesson 1's matmul, a GPU target, and ways to print and check."""

import shutil
import subprocess
import textwrap
from itertools import takewhile

import numpy as np

import tilewright as tw

ARCHITECTURES = {"7.5": "sm_75", "8.0": "sm_80", "8.6": "sm_86", "8.9": "sm_89", "9.0": "sm_90a"}
ARCHITECTURES |= {"10.0": "sm_100", "10.3": "sm_100", "12.0": "sm_120", "12.1": "sm_120"}


def matmul(dtype: tw.Type) -> tw.Pipeline:
    """Lesson 1's matmul. Its sizes are small, to suit the emulator, and leave partial tiles."""
    M, N, K = 200, 136, 104
    a, b = tw.Input("a", dtype, [M, K]), tw.Input("b", dtype, [K, N])
    i, j, k = tw.Axis("i", M), tw.Axis("j", N), tw.Axis("k", K)
    dot, y = tw.Func("dot"), tw.Func("y")
    dot[i, j] = tw.sum(k, a[i, k] * b[k, j])
    y[i, j] = tw.cast(dtype, dot[i, j])
    return tw.Pipeline("matmul", [a, b], [y])


def gpu(needs: str | None = None) -> str:
    """This machine's GPU as a target. It is the emulator if there is no GPU that fits `needs`."""
    found = None
    if shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--id=0", "--query-gpu=compute_cap", "--format=csv,noheader"]
        answer = subprocess.run(query, capture_output=True, text=True, check=False)
        found = ARCHITECTURES.get(answer.stdout.strip())
    return found if found and needs in (None, found) else f"emulate:{needs or 'sm_86'}"


def show(pipeline: tw.Pipeline, schedule: str | None, target: str, *headings: str) -> None:
    """Prints the parts of `tw.explain` that start with these headings."""
    lines = tw.explain(pipeline, schedule, target).splitlines()
    for number, line in enumerate(lines):
        if line.lstrip().startswith(headings):
            print(_section(lines[number:]))


def _section(lines: list[str]) -> str:
    """The first line, and those that are indented under it."""
    deeper = " " * (len(lines[0]) - len(lines[0].lstrip()) + 1)
    body = takewhile(lambda line: line.startswith(deeper), lines[1:])
    return textwrap.dedent("\n".join([lines[0], *body]))


def check(pipeline: tw.Pipeline, schedule: str | None, target: str) -> tw.Library:
    """Builds the pipeline, runs it on random data, and compares it with the float64 reference."""
    random = np.random.default_rng(0)
    dtypes = {tw.f16: np.float16, tw.f32: np.float32}
    inputs = [random.normal(size=x.shape).astype(dtypes[x.type]) for x in pipeline.inputs]

    library = tw.build(pipeline, schedule, target)
    got, want = library(*inputs), tw.reference(pipeline, *inputs)

    error = np.linalg.norm(got - want) / np.linalg.norm(want)
    assert error <= 4 * np.finfo(got.dtype).eps, f"the relative error is {error:.1e}"
    print(f"Matches the reference on {target}: the relative error is {error:.1e}.")
    return library
