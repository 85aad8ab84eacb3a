"""persistent: keep the blocks running, and hand them one tile after another.

In lesson 8 each block starts with an empty ring, and its tensor cores idle while it stores. Now the
producer runs on into the next tile. With pingpong the consumers take alternate tiles, so one
multiplies while the other stores. This is the shape of the fastest kernels for an H100.
"""

from common import check, gpu, matmul, show

import tilewright as tw

# group=2 walks two rows of tiles together, so that both find the same tiles of b in the L2 cache.
schedule = """
    y.tile(i, j, 64, 64).gpu_blocks(i.outer, j.outer)
    y.persistent(group=2).warp_specialize(consumers=2, pingpong=true)
    dot.compute_at(y, j.outer).split(k, 64).tensorize()
    dot.stage(a, k.outer, depth=3).stage(b, k.outer, depth=3)
"""

show(matmul(tw.f16), schedule, gpu(needs="sm_90a"), "launch", "tile program")
check(matmul(tw.f16), schedule, gpu(needs="sm_90a"))
