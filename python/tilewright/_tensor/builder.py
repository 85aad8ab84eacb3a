"""Op, the first argument of every op. An Op has the shapes and types of the op's results, and the
methods that define Funcs and views.
"""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import tilewright as tw
from tilewright import _compiler
from tilewright._tensor.names import Names
from tilewright._tensor.origins import Origin, Refusal
from tilewright._tensor.randomness import Randomness, Stream
from tilewright._tensor.types import Expr, is_float, rounded, stored_as
from tilewright._tensor.values import Index, Order, Read, Size, Value, count, holds, settled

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
    tf32: Tf32
    requirements: list[tuple[Size, str, tuple[str, int]]] = field(default_factory=list)
    """Sizes that each call checks to be positive, each with the reason and the source line."""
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
    tilings: dict[tuple[Any, ...], Any] = field(default_factory=dict)
    """The tilings of grouped products, by their offsets, rows and height."""
    randomness: Randomness = field(default_factory=Randomness)
    guards: list[Expr] = field(default_factory=list)
    """The conditions of the calls of `guarded` that are under way."""

    def guarded(self, x: Value, at: Index, matters: Expr) -> Expr:
        """Reads an element of `x` that is unused unless `matters` holds. If `x` is gathered, an
        unused element's indices may be anything.
        """
        self.guards.append(matters)
        try:
            return x[at]
        finally:
            self.guards.pop()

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
        if not isinstance(element, tw.Expr) or element.type != value.dtype:
            element = tw.cast(value.dtype, element)
        return self.define(name, axes, element, order)


def held_in(tensor: Any, order: Order) -> Value:
    shape, dtype = tuple(settled(size) for size in tensor.shape), stored_as(tensor.type)
    # The tensor is empty, so no read of it matters, and none would be in bounds.
    if holds(count(shape) == 0):
        return Value(shape, dtype, lambda at: tw.cast(tensor.type, 0), order, tensor)
    return Value(shape, dtype, lambda at: tensor[tuple(at)], order, tensor)


class Result(NamedTuple):
    """Describes one result of an op."""

    shape: tuple[Size, ...]
    dtype: tw.Type
    """For a complex tensor, the type of its two parts."""
    order: Order
    is_complex: bool = False


class Op:
    """One result of an op of the model, by default the first. `op[n]` is its result number n."""

    def __init__(
        self, builder: Builder, word: str, origin: Origin, results: Sequence[Result | None]
    ) -> None:
        """`word` names the op in messages and in its Funcs. None is a result that is no tensor."""
        self.builder, self.word, self.origin, self._results = builder, word, origin, results
        self.is_complex = False
        if results and results[0] is not None:
            self.shape, self.dtype, self.order, self.is_complex = results[0]

    @property
    def rank(self) -> int:
        return len(self.shape)

    def __getitem__(self, n: int) -> "Op":
        return Op(self.builder, self.word, self.origin, [self._results[n]])

    def __len__(self) -> int:
        return len(self._results)

    def reshaped(self, shape: Sequence[Size]) -> Self:
        """Returns a copy of this Op whose result is row-major and has another shape."""
        other = copy.copy(self)
        other.shape, other.order = tuple(shape), tuple(range(len(shape)))
        return other

    def require_positive(self, size: Size, wanted: str) -> None:
        """Refuses the op, or any call, in which `size` is not positive. `wanted` says what the op
        needs. A number that comes from a tensor is not checked.
        """
        if holds(size <= 0):
            raise Refusal(f"needs {wanted}")
        if not holds(size > 0) and _compiler._range_of(size):
            reason = f"{self.word} needs {wanted}"
            self.builder.requirements.append((size, reason, self.origin[:2]))

    def name(self, role: str = "") -> str:
        parts = self.origin.path, self._stem(), role
        return self.builder.names.fresh(".".join(filter(None, parts)))

    def _stem(self) -> str:
        return self.word

    def new_stream(self) -> Stream:
        """A stream of random numbers that no other op draws from."""
        return self.builder.randomness.new_stream(self.builder.names)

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
            return value if is_float(self.dtype) else tw.cast(self.dtype, value)

        return self.func("", self.shape, element, self.order, letters)

    def view(self, read: Read, *sources: Value) -> Value:
        """Returns a view: a result with no Func of its own. `read` must give the result's type."""
        cost = 1 + sum(source.cost for source in sources)
        positional = all(source.positional for source in sources)
        view = Value(self.shape, self.dtype, read, self.order, cost=cost, positional=positional)
        view.is_gathered = any(source.is_gathered for source in sources)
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
