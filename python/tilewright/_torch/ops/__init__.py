"""The lowerings of ATen ops: adapters from ATen's signatures to the ops of tilewright._tensor, and
what is peculiar to eager's kernels. Importing a module registers its lowerings.
"""

from tilewright._torch.ops import (
    complex_tensors as complex_tensors,
    indexing as indexing,
    interpolation as interpolation,
    layers as layers,
    nearest as nearest,
    normalisation as normalisation,
    pointwise as pointwise,
    quantised as quantised,
    shapes as shapes,
    statistics as statistics,
    strided as strided,
)
from tilewright._torch.ops.distributions import RANDOM as RANDOM
from tilewright._torch.ops.experts import lower_in_tiles as lower_in_tiles
from tilewright._torch.ops.scalars import must_run as must_run
