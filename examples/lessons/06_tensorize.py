"""tensorize: multiply whole tiles on tensor cores.

It takes any sum of a product. Only a uses i, only b uses j, and k is summed, so these are the M, N
and K of a matrix instruction. The compiler lays out the tiles as that instruction wants them.
"""

from common import check, gpu, matmul, show

import tilewright as tw

schedule = """
    y.tile(i, j, 64, 64).gpu_blocks(i.outer, j.outer)
    dot.compute_at(y, j.outer).split(k, 32).tensorize()
    dot.stage(a, k.outer).stage(b, k.outer)
"""

show(matmul(tw.f16), schedule, gpu(), "tile program")
check(matmul(tw.f16), schedule, gpu())

# Tensor cores would round float32 operands. That is for the algorithm to allow, not the schedule.
try:
    tw.build(matmul(tw.f32), schedule, gpu())
except tw.ScheduleError as error:
    print(error)
