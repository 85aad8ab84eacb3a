"""Packs a pipeline and any imported model's weights for the C++ compiler."""

import itertools
from collections.abc import Iterable
from typing import Any

from tilewright import _compiler
from tilewright._library.convention import encode
from tilewright._library.frameworks import digest_of, framework_of
from tilewright._library.model import Model, Weight
from tilewright.errors import ArgumentError, BuildError


def job_for(pipeline: Any) -> Any:
    """Makes the compiler's Job, with no schedule yet."""
    model: Model | None = getattr(pipeline, "_model", None)
    job = _compiler._Job(pipeline, model and _native(model))
    if training := getattr(pipeline, "_training", None):
        job.train(training.wrt, training.of, getattr(model, "recomputed", ()))
    return job


def _native(model: Model) -> Any:
    """No weight is read or copied until the build asks for it."""

    def raw(name: str) -> Any:
        weight = model.weights[name]
        try:
            if weight.frozen_at and weight.frozen_at != digest_of(weight.value):
                raise ArgumentError(
                    "has changed since the import, when a constant was computed from it. "
                    "Import the model again."
                )
            return framework_of(weight.value).raw(weight.value)
        except ArgumentError as error:
            raise BuildError(f"weight '{(*weight.keys, name)[0]}' {error}") from None

    tensors = {name: _row(weight) for name, weight in model.weights.items()}
    unused = [_row(weight) for weight in model.unused]
    return _compiler._Model(tensors, unused, model.owner, model.forgotten, encode(model), raw)


def refuse_unshared_writes(pipelines: Iterable[Any]) -> None:
    """Raises BuildError if one imported pipeline reads a Python value that another assigns."""
    models = (getattr(pipeline, "_model", None) for pipeline in pipelines)
    calls = [model.call for model in models if model and model.call]
    for writer, reader in itertools.permutations(calls, 2):
        reader.require_independent_of(writer)


def _row(weight: Weight) -> tuple[tuple[str, ...], bool, str, bool]:
    return weight.keys, weight.optional, _memory_of(weight), bool(weight.frozen_at)


def _memory_of(weight: Weight) -> str:
    """A key for the weight's memory, which is equal when two imports hold the same tensor."""
    value = weight.value
    framework = framework_of(value)
    if 0 in value.shape:
        return repr((weight.keys, value.shape, value.dtype))
    is_negated = framework.name == "PyTorch" and value.is_neg()
    return repr((framework.footprint(value), value.dtype, is_negated, bool(weight.keys)))
