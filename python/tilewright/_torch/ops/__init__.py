"""The lowerings of ATen ops, with one module for each area. Importing a module registers them."""

from tilewright._torch.ops import (
    attention as attention,
    bits as bits,
    complex_numbers as complex_numbers,
    convolution as convolution,
    creation as creation,
    gathers as gathers,
    grid_sample as grid_sample,
    joins as joins,
    nearest as nearest,
    norms as norms,
    pointwise as pointwise,
    pooling as pooling,
    products as products,
    recurrent as recurrent,
    reductions as reductions,
    resize as resize,
    sampling as sampling,
    scans as scans,
    scatters as scatters,
    segments as segments,
    signal as signal,
    softmax as softmax,
    sorting as sorting,
    training as training,
    views as views,
)
from tilewright._torch.ops.random import RANDOM as RANDOM
from tilewright._torch.ops.scalars import must_run as must_run
