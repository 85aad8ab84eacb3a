"""The gradients of random pipelines match finite differences.

A slice runs by default. For more: pytest tests/dsl/gradient/test_random_gradients.py --seeds 0:1000
"""

import math

import numpy as np
import pytest
from finite_differences import FLOATS, check_gradient, in_float64
from generators.random_pipelines.cases import draw_case
from generators.random_pipelines.chains import draw_chain
from generators.random_pipelines.cumulative import draw_cumulative
from generators.random_pipelines.scans import draw_scan
from generators.random_pipelines.scatters import draw_scatters

import tilewright as tw

FAMILIES = {
    "general": draw_case,
    "chains": lambda seed: draw_chain(seed).case,
    "scans": lambda seed: draw_scan(seed).case,
    "associative": lambda seed: draw_cumulative(seed).case,
    "scatters": lambda seed: draw_scatters(seed).case,
}
MOST_POINTS = 40_000  # The reference interpreter is slow.


def is_differentiable(case):
    sides = case.pipeline.inputs, case.pipeline.outputs
    has_floats = all(any(spec.type in FLOATS for spec in specs) for specs in sides)
    return has_floats and "bit_cast" not in str(case.pipeline)


def can_be_differenced(case):
    """Whether the case is small, and its results are finite once its inputs are."""
    points = sum(
        node.eager.size * math.prod(size.value for size in node.reduced.values())
        for node in case.funcs
    )
    is_finite = all(np.isfinite(node.eager).all() for node in case.results)
    has_nan_input = any(np.isnan(node.eager).any() for node in case.graph.inputs)
    return points <= MOST_POINTS and (is_finite or has_nan_input)


def check_types(pipeline):
    def forms(specs):
        return [(it.type, it.shape, it.storage_order) for it in specs if it.type in FLOATS]

    assert forms(tw.gradient(pipeline).outputs) == forms(pipeline.inputs)


def check(case, seed):
    random = np.random.default_rng(seed)
    # The drawn values are often whole numbers, which would lie on kinks and ties.
    arguments = [
        np.nan_to_num(node.eager) + random.uniform(-0.1, 0.1, node.eager.shape)
        if node.is_float
        else node.eager
        for node in case.graph.inputs
    ]
    scalars = {str(scalar): value for scalar, value in case.graph.scalars}
    check_gradient(in_float64(case.pipeline), arguments, scalars, order=1 + seed % 2)


@pytest.mark.parametrize("family", FAMILIES)
def test_random_pipelines_match_finite_differences(family, request):
    given = request.config.getoption("--seeds") or ("0:80" if family == "general" else "0:16")
    drawn = ((seed, FAMILIES[family](seed)) for seed in range(*map(int, given.split(":"))))
    checked = 0
    for seed, case in drawn:
        if not is_differentiable(case):
            continue
        try:
            check_types(case.pipeline)
            if can_be_differenced(case):
                check(case, seed)
        except Exception as error:
            error.add_note(f"The seed is {seed}.")
            raise
        checked += can_be_differenced(case)
    assert checked > 0
