"""What an imported model brings beside its algorithm: weights, and the way that it is called.

Arguments and results are trees of tuples, lists, dicts, named tuples and Records. A Leaf stands for
a tensor or a scalar of the pipeline, and any other value was baked in at import.
"""

import contextlib
import uuid
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tilewright.errors import AlgorithmError


@dataclass(frozen=True)
class Leaf:
    name: str
    kind: str = "leaf"
    """How the tensor stands for the model's value: one of `LEAVES` in convention.py."""


@dataclass(frozen=True)
class Record:
    """An object whose class takes its fields by keyword, such as a dataclass."""

    kind: type
    fields: Mapping[str, Any]


@dataclass(frozen=True)
class Parameter:
    name: str
    tree: Any
    keyword_only: bool = False
    has_default: bool = False
    """Whether a call may leave the argument out, which requires a tree with no Leaf."""


@dataclass(frozen=True)
class Weight:
    value: Any
    keys: tuple[str, ...] = ()
    """Its names in a state_dict: several if it is tied, and none if it is a constant."""
    optional: bool = False
    """Whether a checkpoint may lack it, as a state_dict lacks a buffer that is not persistent."""
    frozen_at: str = ""
    """If the import computed a constant from the weight, the `digest_of` the value that it had."""


@dataclass(frozen=True)
class Model:
    weights: Mapping[str, Weight]
    """The tensors, by the names of the pipeline's Weights."""
    parameters: tuple[Parameter, ...]
    result: Any
    is_trainable: bool = False
    """Whether eager's result would require a gradient, for a weight that the user holds."""
    unused: tuple[Weight, ...] = ()
    """What the module holds and this pipeline does not read. A checkpoint may have these too."""
    owner: str = ""
    """`name_of_owner` for the module that the keys start from, if there is one."""
    forgotten: tuple[str, ...] = ()
    """Attributes to which a call assigns a tensor that is no state, since it never reads them."""
    recomputed: tuple[str, ...] = ()
    """The Funcs inside the model's checkpoints, which a forward pass must not save."""
    random_state: str = ""
    """The name of the input that holds a seed and an offset, if the model draws random numbers."""
    call: Any = None
    """The ImportedCall of _torch/capture/effects/siblings.py, if from_torch traced the model."""
    live: Mapping[str, Any] | None = None
    """Where a call finds the model's tensors, if it holds no copy of them. See binding.py."""
    hides_gradients: bool = False
    """Whether the model has a no_grad block or an autograd.Function that the algorithm lacks. The
    algorithm's derivative may then differ from eager's.
    """


@dataclass(frozen=True)
class Training:
    wrt: tuple[str, ...]
    of: tuple[str, ...]


def require_eagers_gradient(pipeline: Any) -> None:
    if (model := getattr(pipeline, "_model", None)) and model.hides_gradients:
        raise AlgorithmError(
            f"{pipeline.name} has a no_grad block or an autograd.Function, which its import did "
            "not record, so its gradient would differ from eager's. Import the module or the "
            "function itself, with grad=True."
        )


def for_training(pipeline: Any, wrt: Sequence[str], of: Sequence[str] | None = None) -> Any:
    """Returns a copy of the pipeline that is built as a forward and a backward pass, and nothing
    else. `wrt` names the inputs that get a gradient, and `of` the results that bring one.
    """
    require_eagers_gradient(pipeline)
    marked = pipeline.with_dims()
    marked._training = Training(tuple(wrt), tuple(of or ()))
    return marked


_OWNERS: dict[int, str] = {}


def name_of_owner(module: object) -> str:
    """A unique name for the module. Its id would not do, as a later object may get the same one."""
    if id(module) not in _OWNERS:
        with contextlib.suppress(TypeError):  # It takes no weak reference, and gets no name.
            weakref.finalize(module, _OWNERS.pop, id(module))
            _OWNERS[id(module)] = uuid.uuid4().hex
    return _OWNERS.get(id(module), "")
