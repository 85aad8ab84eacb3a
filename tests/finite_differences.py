"""Checks gradients against finite differences, in float64, through the reference interpreter."""

import json
import pickle
import re
from typing import Any

import numpy as np
from numerics import as_tuple

import tilewright as tw

FLOATS = (tw.f16, tw.bf16, tw.tf32, tw.f32, tw.f64)
STEP = 1e-6


def in_float64(pipeline: Any) -> Any:
    """Returns the pipeline with f64 for every float type, so that no cast rounds a small step away.

    A pipeline that looks at the bits of its floats is returned as it is.
    """
    text = pipeline.__getstate__()[0].decode()
    if '"bit_cast"' in text:
        return pipeline
    for type_ in FLOATS:
        text = text.replace(f'"{type_.name}"', '"f64"')
    saved = json.loads(text)
    del saved["checksum"]
    wide = tw.Pipeline.__new__(tw.Pipeline)
    wide.__setstate__((json.dumps(saved).encode(), {}))
    return wide


def run(pipeline: Any, values: dict[str, Any]) -> dict[str, Any]:
    """Runs the reference on those of `values` that the pipeline takes, and names its results."""
    scalars = re.findall(r"^  scalar (\w+):", str(pipeline), re.MULTILINE)
    given = {name: values[name] for name in [*(spec.name for spec in pipeline.inputs), *scalars]}
    results = as_tuple(tw.reference(pipeline, **given))
    return {spec.name: result for spec, result in zip(pipeline.outputs, results, strict=True)}


def check_gradient(
    pipeline: Any, arguments: list[Any], scalars: dict[str, float] | None = None, order: int = 1
) -> None:
    """Compares the gradient with a central difference along a random direction.

    The gradient is saved and loaded first. With `order` 2, it is then checked as a pipeline in its
    turn. Otherwise, a forward and a backward pipeline must give the same gradient.
    """
    random, scalars = np.random.default_rng(order), scalars or {}
    inputs = {
        spec.name: np.asarray(array, np.float64 if spec.type in FLOATS else None)
        for spec, array in zip(pipeline.inputs, arguments, strict=True)
    }
    values: dict[str, Any] = inputs | scalars
    wrt = [spec.name for spec in pipeline.inputs if spec.type in FLOATS]
    wrt += [name for name, value in scalars.items() if isinstance(value, float)]
    of = [spec.name for spec in pipeline.outputs if spec.type in FLOATS]
    backward = pickle.loads(pickle.dumps(tw.gradient(pipeline, wrt, of=of)))

    results = run(pipeline, values)
    weights = {name: random.normal(size=results[name].shape) for name in of}
    given = dict(
        zip((it.name for it in backward.inputs[-len(of) :]), weights.values(), strict=True)
    )
    gradients = dict(zip(wrt, run(backward, values | given).values(), strict=True))
    direction = {name: random.normal(size=np.shape(values[name])) for name in wrt}

    def loss(step: float) -> float:
        moved = run(pipeline, values | {it: values[it] + step * direction[it] for it in wrt})
        return sum(np.vdot(moved[name], weights[name]) for name in of)

    assert all(gradients[name].shape == direction[name].shape for name in wrt)
    slope = sum(np.vdot(gradients[name], direction[name]) for name in wrt)
    size = sum(np.abs(results[name] * weights[name]).sum() for name in of)
    allowed = 1e-6 * sum(map(np.linalg.norm, gradients.values())) + 1e-9 * (size + 1)
    assert abs(slope - (loss(STEP) - loss(-STEP)) / (2 * STEP)) <= allowed, str(backward)

    if order > 1:
        check_gradient(backward, [*inputs.values(), *given.values()], scalars, order - 1)
        return
    pair = tw.gradient_pair(pipeline, wrt, of=of)
    passed = run(pair.forward, values)
    for name, result in results.items():
        np.testing.assert_allclose(passed[name], result, 1e-9, 1e-12)
    both = run(pair.backward, passed | values | given)
    for name, gradient in gradients.items():
        atol = 1e-9 * np.abs(gradient).max(initial=1)
        np.testing.assert_allclose(both[pair.gradients[name]], gradient, 1e-7, atol)


def check_on_random_inputs(pipeline: Any, order: int = 2, **given: Any) -> None:
    """`given` has the size of each dim, and each argument that is not to be drawn at random."""
    random = np.random.default_rng(0)
    arguments = [
        given.pop(spec.name)
        if spec.name in given
        else random.normal(size=[eval(str(size), {}, given) for size in spec.shape])
        for spec in pipeline.inputs
    ]
    scalars = {name: it for name, it in given.items() if f"scalar {name}:" in str(pipeline)}
    for each in range(1, order + 1):
        check_gradient(pipeline, arguments, scalars, each)
