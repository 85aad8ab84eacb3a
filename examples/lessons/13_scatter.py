"""A scatter: adding rows at positions that come from data.

A Func is first defined as usual, which gives its initial value. A second assignment may then send
values anywhere. Every method gives the same bits on every run, so none adds floats atomically.
"""

import numpy as np
from common import gpu

import tilewright as tw

ROWS, COUNT, WIDTH = 50, 300, 16
at, rows = tw.Input("at", tw.i64, [COUNT]), tw.Input("rows", tw.f32, [COUNT, WIDTH])
i, j, r = tw.Axis("i", ROWS), tw.Axis("j", WIDTH), tw.Axis("r", COUNT)
total, count, mean = tw.Func("total"), tw.Func("count"), tw.Func("mean")
total[i, j] = 0.0
total[at[r], j] += rows[r, j]
count[i] = tw.cast(tw.i32, 0)
count[at[r]] += 1
mean[i, j] = total[i, j] / tw.maximum(count[i], 1)
centres = tw.Pipeline("centres", [at, rows], [mean])
print(centres)

# Most rows go to one place. A long run is cut into pieces, so it costs no more than short ones.
random = np.random.default_rng(0)
positions = np.where(random.random(COUNT) < 0.7, 3, random.integers(0, ROWS, COUNT))
values = random.normal(size=(COUNT, WIDTH)).astype(np.float32)
want = tw.reference(centres, positions, values)

# `sorted` sorts the positions and adds up each run. `one_hot` tries every value at every position,
# which needs fewer kernels, and pays only while there are few positions. Integers may be added in
# any order, so `count` can use atomics, and its kernel is scheduled like any other.
for method in ["sorted", "one_hot"]:
    schedule = f"""
        total.scatter_by({method})
        count.scatter_by(atomic)
        count_writes.split(r, 128).gpu_blocks(r.outer)
    """
    library = tw.build(centres, schedule, gpu())
    np.testing.assert_allclose(library(positions, values), want, atol=1e-5)
    print(f"Matches the reference by the method {method}, in {library.launches} launches.")

# A position out of range is an error, as it is in a gather.
try:
    library(positions + ROWS, values)
except tw.ArgumentError as error:
    print(error)

# The order of atomic additions varies, and with floats so would the result.
try:
    tw.build(centres, "total.scatter_by(atomic)", gpu())
except tw.ScheduleError as error:
    print(error)
