"""Op, the first argument of every lowering. An Op has the shapes and types of a node's results, and
the methods that define Funcs and views.
"""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch.fx import Node

import tilewright as tw
from tilewright import _compiler
from tilewright._torch.names import Names
from tilewright._torch.origins import Origin, Refusal
from tilewright._torch.randomness import Randomness
from tilewright._torch.sizes import Sizes
from tilewright._torch.values import (
    Expr,
    Index,
    Order,
    Read,
    Size,
    Value,
    count,
    dtype_of,
    holds,
    order_of,
    rounded,
    settled,
    type_of,
)

_MOST_COST = 32
"""A view with a higher `Value.cost` becomes a Func, so that the expression for one read does not
grow with the depth of the graph.
"""


class Tf32(NamedTuple):
    matmul: bool = False
    convolution: bool = False
    recurrent: bool = False


@dataclass
class Builder:
    """The state that all the ops of one import share."""

    names: Names
    sizes: Sizes
    tf32: Tf32
    calls: list[tuple[Any, str, tuple[str, int]]] = field(default_factory=list)
    """The user's pipelines that the model calls, each with the name prefix for its Funcs and the
    source line of the call.
    """
    constants: list[tuple[Any, Any]] = field(default_factory=list)
    """The Weights of those pipelines, each with its value."""
    assertions: list[Expr] = field(default_factory=list)
    """The conditions that the model asserts. Evaluating one that is false fails the call."""
    concatenations: dict[tuple[Any, ...], Value] = field(default_factory=dict)
    """The concatenations that are Funcs, by their dimension, type and parts."""
    randomness: Randomness = field(default_factory=Randomness)

    def axes(self, shape: Sequence[Size], letters: str = "") -> list[Any]:
        """Makes an Axis for each size. The axes take their names from the end of `letters`."""
        letters = letters or "defghij"
        spare = [f"{letters[0]}{n}" for n in range(len(shape) - len(letters))]
        names = [*spare, *letters][len(letters) + len(spare) - len(shape) :]
        return [tw.Axis(self.names.axis(a), n) for a, n in zip(names, shape, strict=True)]

    def define(self, name: str, axes: Sequence[Any], value: Expr, order: Order = ()) -> Value:
        """Defines a Func. `name` must not be in use yet."""
        func = tw.Func(name, storage_order=order)
        func[tuple(axes)] = value
        return held_in(func, order or tuple(range(len(axes))))

    def copy(self, name: str, value: Value, order: Order) -> Value:
        axes = self.axes(value.shape)
        element = value.read(axes)
        if not isinstance(element, tw.Expr) or element.type != type_of(value.dtype):
            element = tw.cast(type_of(value.dtype), element)
        return self.define(name, axes, element, order)


def held_in(tensor: Any, order: Order) -> Value:
    shape = tuple(settled(size) for size in tensor.shape)
    # The tensor is empty, so no read of it matters, and none would be in bounds.
    if holds(count(shape) == 0):
        return Value(
            shape, dtype_of(tensor.type), lambda at: tw.cast(tensor.type, 0), order, tensor
        )
    return Value(shape, dtype_of(tensor.type), lambda at: tensor[tuple(at)], order, tensor)


class Op:
    """One result of a graph node, by default the first. `op[n]` is the node's result number n."""

    def __init__(self, builder: Builder, node: Node, origin: Origin, example: Any) -> None:
        self.builder, self.node, self.origin = builder, node, origin
        self._examples = example if isinstance(example, tuple | list) else [example]
        self.example: Any = self._examples[0] if self._examples else None
        """The fake tensor that PyTorch computed."""
        if isinstance(self.example, torch.Tensor):
            self.shape = tuple(builder.sizes.of(size) for size in self.example.shape)
            self.rank = len(self.shape)
            self.dtype = self.example.dtype.to_real()
            self.order = order_of(self.example)
            type_of(self.dtype)

    def __getitem__(self, n: int) -> "Op":
        return Op(self.builder, self.node, self.origin, self._examples[n])

    def __len__(self) -> int:
        return len(self._examples)

    def reshaped(self, shape: Sequence[Size]) -> "Op":
        """Returns a copy of this Op whose result is row-major and has another shape."""
        other = copy.copy(self)
        other.shape, other.rank, other.order = tuple(shape), len(shape), tuple(range(len(shape)))
        return other

    def argument(self, n: int) -> Any:
        """The fake tensor of the node's argument n."""
        given: Any = self.node.args[n]
        return given.meta["val"]

    @property
    def word(self) -> str:
        """The op's name, without its namespace and overload."""
        return str(self.node.target).split(".")[1]

    @property
    def overload(self) -> str:
        return str(self.node.target).split(".")[2]

    @property
    def is_cuda(self) -> bool:
        """Whether the examples are on a GPU. Where eager's CPU and CUDA kernels differ, a lowering
        follows the kernel for the examples' device.
        """
        return bool(self.example.is_cuda)

    def require_positive(self, size: Size, wanted: str) -> None:
        """Refuses the op, or any call, in which `size` is not positive. `wanted` says what the op
        needs. A number that comes from a tensor is not checked.
        """
        if holds(size <= 0):
            raise Refusal(f"needs {wanted}")
        if not holds(size > 0) and _compiler._range_of(size):
            reason = f"{self.word} needs {wanted}"
            self.builder.sizes.requirements.append((size, reason, self.origin[:2]))

    def name(self, role: str = "") -> str:
        word = self.word.strip("_").removeprefix("native_").removesuffix("_legit_no_training")
        word = "attention" if "scaled_dot_product" in word else word
        return self.builder.names.fresh(".".join(filter(None, (self.origin.path, word, role))))

    def axes(self, shape: Sequence[Size], letters: str = "") -> list[Any]:
        return self.builder.axes(shape, letters)

    def func(
        self, role: str, shape: Sequence[Size], body: Read, order: Order = (), letters: str = ""
    ) -> Value:
        """Defines an intermediate Func, which is not rounded to the result's type."""
        axes = self.axes(shape, letters)
        value = body(axes)
        return self.builder.define(self.name(role), axes, value, order)

    def result(self, body: Read, letters: str = "") -> Value:
        def element(at: Index) -> Expr:
            value = rounded(body(at), self.dtype)
            return value if self.dtype.is_floating_point else tw.cast(type_of(self.dtype), value)

        return self.func("", self.shape, element, self.order, letters)

    def view(self, read: Read, *sources: Value) -> Value:
        """Returns a view: a result with no Func of its own. `read` must give the result's type."""
        cost = 1 + sum(source.cost for source in sources)
        positional = all(source.positional for source in sources)
        view = Value(self.shape, self.dtype, read, self.order, cost=cost, positional=positional)
        view.version = sources[0].version if len(sources) == 1 else None
        return view if cost <= _MOST_COST else self.builder.copy(self.name(), view, self.order)

    def stored(self, value: Value) -> Any:
        """Returns `value` as an Input or a Func, since only those can be padded, as by `tw.pad`."""
        if value.tensor is None:
            value.tensor = self.builder.copy(self.name("input"), value, value.order).tensor
        return value.tensor

    def padded(self, value: Value, boundary: Callable[[Any], Any] = tw.pad) -> Read:
        endless = boundary(self.stored(value))
        return lambda at: endless[tuple(at)]
