"""Gives weights to the pipelines that share them: one pipeline, or all that come from a module."""

import math
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tilewright._errors.mistakes import brief
from tilewright._library.calls import UNREADABLE, Caller, about_a_tensor
from tilewright._library.frameworks import framework_of
from tilewright.errors import ArgumentError, BuildError


def set_weights(callers: Sequence[Caller], args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    """Sets the weights, and returns whether any of them requires a gradient."""
    first = callers[0]
    is_a_weight = any(slot.name == "strict" for slot in first.weights)
    is_the_option = not is_a_weight or isinstance(kwargs.get("strict"), bool)
    strict = _checked(kwargs.pop("strict", True)) if is_the_option else True
    if len(args) == 1 and isinstance(args[0], Mapping):
        given = {**args[0], **kwargs}
    elif not first.is_imported and (args or strict):
        names = [slot.name for slot in first.weights]
        given = dict(zip(names, first.bind(names, args, kwargs, "weight"), strict=True))
    elif args:
        raise ArgumentError(f"{first.name} takes its weights as one mapping: a state_dict.")
    else:
        given = kwargs
    # A state_dict holds whatever a module's get_extra_state returns, and no pipeline reads that.
    items = [(str(key), it) for key, it in given.items() if not str(key).endswith("_extra_state")]
    items = [(key, value) for key, value in items if value is not None]

    def raw(n: int) -> Any:
        key, value = items[n]
        try:
            return framework_of(value).raw(value)
        except UNREADABLE as error:
            raise about_a_tensor(f"{first.name}: weight '{key}'", error) from None

    keys = [key.encode(errors="replace") for key, _ in items]
    first.keeper.set_weights(keys, raw, _position(callers), strict)
    return any(getattr(value, "requires_grad", False) for _, value in items)


def load_weights(callers: Sequence[Caller], path: os.PathLike[str], strict: object) -> None:
    if not callers[0].keeper.takes_files:
        raise ArgumentError(f"{callers[0].name} has no weights.")
    callers[0].keeper.load_weights(os.fsencode(path), _position(callers), _checked(strict))


def copy_weights(source: Caller, target: Caller) -> None:
    """Gives `target` the weights that `source` has now. Both were built from one pipeline."""
    held = {}
    for slot in source.weights:
        if slot.keys and (stored := source.keeper.weight(source.position, slot.position)):
            shape, elements = stored
            bits = np.frombuffer(elements, f"u{len(elements) // max(math.prod(shape), 1) or 1}")
            held[slot.keys[0].encode()] = slot.type_name, bits.reshape(shape)
    if held:
        target.keeper.set_weights(list(held), list(held.values()).__getitem__, None, False)


def watch_gradients(caller: Caller) -> None:
    """Makes backward raise through this pipeline, one of whose weights requires a gradient."""
    caller.wants_gradients = sys.modules["torch"].is_grad_enabled


def refuse_shared_views(callers: Sequence[Caller]) -> None:
    """Refuses a view of another pipeline's state: its separate copy would miss the updates."""
    models = [(it, it.source._model) for it in callers if hasattr(it.source, "_model")]
    if len(models) < 2 or not any(caller.state for caller, _ in models):
        return
    held = [
        (caller, name, (*weight.keys, name)[0], framework_of(weight.value).footprint(weight.value))
        for caller, model in models
        for name, weight in model.weights.items()
    ]
    for writer, name, key, written in held:
        for reader, _, other_key, read in held if name in writer.state else ():
            if reader is not writer and read != written and written.overlaps(read):
                raise BuildError(
                    f"{writer.name} updates '{key}', and {reader.name} uses '{other_key}', which "
                    "is another view of that memory. Keep one buffer, and slice it in each method."
                )


def _position(callers: Sequence[Caller]) -> int | None:
    return callers[0].position if len(callers) == 1 else None


def _checked(strict: object) -> bool:
    if not isinstance(strict, bool):
        raise ArgumentError(f"strict is {brief(strict)}, but must be True or False.")
    return strict
