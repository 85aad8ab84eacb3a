"""Runs a pipeline on NumPy arrays, on any target or in the reference interpreter."""

import functools

import pytest
from targets import gpu_targets

import tilewright as tw

with_reference = pytest.mark.parametrize("target", ["reference", "cpu", *gpu_targets("sm_90a")])


def runner(pipeline, target):
    if target == "reference":
        return functools.partial(tw.reference, pipeline)
    return tw.build(pipeline, target=target)
