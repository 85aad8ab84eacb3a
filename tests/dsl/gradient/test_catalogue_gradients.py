"""The first and second derivatives of every op in the catalogue match finite differences."""

import numpy as np
import pytest
from catalogue_cases import CASES
from finite_differences import FLOATS, check_gradient, in_float64

DIFFERENTIABLE = [
    case for case in CASES if any(spec.type in FLOATS for spec in case.pipeline().outputs)
]


@pytest.mark.parametrize("case", DIFFERENTIABLE, ids=str)
def test_an_op_and_its_gradient_match_finite_differences(case):
    pipeline, arguments = in_float64(case.pipeline()), case.arguments()
    tensors = [np.asarray(each) for each in arguments[: len(pipeline.inputs)]]
    scalars = {"start": arguments[-1]} if case.op == "cache_update" else {}
    if case.settings.get("padding") == "lengths":
        # A query that sees no key has the weights exp(-inf + inf), whose second derivative is NaN.
        check_gradient(pipeline, tensors)
        tensors[-1] = tensors[-1] + 1
    check_gradient(pipeline, tensors, scalars, order=2)
