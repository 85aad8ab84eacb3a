"""A random pipeline under construction. Each tensor is held both in the language and as the value
that NumPy computes for it.
"""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import ml_dtypes
import numpy as np

import tilewright as tw

DTYPES: dict[str, Any] = {
    "bool": np.bool_,
    "u8": np.uint8,
    "i8": np.int8,
    "u16": np.uint16,
    "i16": np.int16,
    "u32": np.uint32,
    "i32": np.int32,
    "i64": np.int64,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
}
EPSILONS = {"f16": 2.0**-10, "bf16": 2.0**-7, "tf32": 2.0**-10, "f32": 2.0**-23}
AWKWARD_SIZES = (
    1,
    2,
    3,
    5,
    7,
    8,
    12,
    16,
    17,
    24,
    31,
    32,
    33,
    40,
    64,
    65,
    72,
    96,
    100,
    128,
    161,
    208,
)
MOST_ELEMENTS = 20_000


def dsl_type(name: str) -> Any:
    return tw.boolean if name == "bool" else getattr(tw, name)


def rms(values: np.ndarray) -> float:
    finite = values[np.isfinite(values)].astype(np.float64)
    return math.sqrt(np.mean(finite**2)) if finite.size else 0.0


@dataclass(frozen=True, eq=False)
class Size:
    """An extent: an int or an expression of dims, and its value in this call."""

    expr: Any
    value: int

    @property
    def bound(self) -> float:
        """The upper bound that a schedule may assume: the size if static, or else infinity."""
        return self.value if isinstance(self.expr, int) else math.inf


@dataclass
class Read:
    """One access to `node` by another Func.

    For each dimension of `node`, `steps` maps the reader's axes to their coefficients in the index.
    The entry is None if the index is not such a linear sum.
    """

    node: "Node"
    steps: Sequence[dict[str, int] | None]


@dataclass(eq=False)
class Node:
    name: str
    tensor: Any
    type: str
    shape: Sequence[Size]
    eager: np.ndarray  # NumPy's values for this tensor. Floats are held as f32.
    exact: bool = True  # Whether every correct implementation gives exactly these values.
    epsilon: float = 0.0  # The epsilon of the coarsest rounding that these values depend on.
    # How many times smaller than their terms the sums on the way came out.
    cancellation: float = 1.0
    axes: dict[str, Size] = field(default_factory=dict)
    reduced: dict[str, Size] = field(default_factory=dict)
    reads: Sequence[Read] = ()
    # For a contraction, the type of its operands. Its last two axes are the rows and the columns.
    factor_type: str | None = None
    is_func: bool = False
    is_weight: bool = False
    is_tuple: bool = False
    order: Sequence[int] = ()

    @property
    def is_float(self) -> bool:
        return self.type in EPSILONS

    @property
    def is_whole(self) -> bool:
        """Whether the values are exact integers, so sums and products are exact until overflow."""
        values = self.eager[~np.isnan(self.eager)]
        return self.exact and bool(np.all(values % 1 == 0))


class Graph:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        # Whole numbers keep most results exact, so that one wrong element shows.
        self.whole_numbers = self.chance(0.6)
        self.starts_with_product = self.chance(0.35)
        # Wide loads, cp.async and TMA need rows that are a multiple of 16 bytes.
        self._multiple = self.random.choice(
            [1, 8, 8, 16] if self.starts_with_product else [1, 1, 8]
        )
        self.inputs: list[Node] = []
        self.scalars: list[tuple[Any, float]] = []
        self.funcs: list[Node] = []
        self.dims: list[str] = []

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def size(self, most: int, least: int = 1) -> Size:
        """Draws a static or symbolic size. Use it only in an input's shape, since a call reads each
        symbolic size from an input.
        """
        fitting = [n for n in AWKWARD_SIZES if least <= n <= max(most, least)]
        value = self.random.choice([n for n in fitting if n % self._multiple == 0] or fitting)
        if self.chance(0.75):
            return Size(value, value)
        self.dims.append(f"D{len(self.dims)}")
        largest = self.random.choice([None, 4096, 2 * value])
        multiple = self.random.choice(
            [n for n in (1, self._multiple, self._multiple) if value % n == 0]
        )
        dim = tw.Dim(self.dims[-1], least, largest, multiple_of=multiple)
        return Size(dim, value)

    def input(
        self,
        type_: str,
        shape: Sequence[Size],
        values: np.ndarray | None = None,
        *,
        may_be_weight: bool = True,
    ) -> Node:
        name = f"x{len(self.inputs)}"
        order = list(range(len(shape)))
        if self.chance(0.25):
            self.random.shuffle(order)
        is_weight = may_be_weight and bool(self.inputs) and self.chance(0.2)
        is_weight = is_weight and all(math.isfinite(size.bound) for size in shape)
        kind = tw.Weight if is_weight else tw.Input
        tensor = kind(name, dsl_type(type_), [size.expr for size in shape], storage_order=order)
        if values is None:
            values = self._values(type_, [size.value for size in shape])
        eager = rounded(values, type_)
        self.inputs.append(
            Node(name, tensor, type_, shape, eager, is_weight=is_weight, order=order)
        )
        return self.inputs[-1]

    def scalar(self) -> tuple[Any, float]:
        value = self.random.choice([-2.0, 3.0] if self.whole_numbers else [-0.75, 1.25])
        self.scalars.append((tw.Scalar(f"s{len(self.scalars)}", tw.f32), value))
        return self.scalars[-1]

    def define(
        self,
        axes: "Axes",
        value: Any,
        eager: np.ndarray,
        reads: Sequence[Read],
        *,
        exact: bool = True,
        reduced: "Axes | None" = None,
        terms: float = 0.0,
    ) -> Node:
        """Adds a Func that computes `value`, and whose NumPy result is `eager`.

        `exact` says whether this Func's own arithmetic is exact, whatever its inputs are. `terms`
        is the typical magnitude of the terms that it adds, from which cancellation is estimated.
        """
        name = f"f{len(self.funcs)}"
        func = tw.Func(name)
        func[tuple(axes)] = value
        is_tuple = isinstance(value, tuple)
        type_ = (value[0] if is_tuple else value).type.name.replace("boolean", "bool")
        sources = [read.node for read in reads]
        node = Node(name, func, type_, axes.sizes, eager, reads=reads, is_tuple=is_tuple)
        node.is_func, node.axes = True, axes.by_name
        node.reduced = reduced.by_name if reduced else {}
        node.exact = exact and all(source.exact for source in sources)
        if not node.exact:
            node.epsilon = max(EPSILONS[type_], *(source.epsilon for source in sources))
            node.cancellation = max(source.cancellation for source in sources)
            node.cancellation *= max(1.0, terms / (rms(eager) or math.inf))
        self.funcs.append(node)
        return node

    def _values(self, type_: str, shape: list[int]) -> np.ndarray:
        if type_ not in EPSILONS:
            low, high = {"bool": (0, 2), "u8": (0, 256)}.get(type_, (-128, 128))
            return self.numbers.integers(low, high, shape)
        if self.whole_numbers:
            values = self.numbers.integers(-3, 4, shape).astype(np.float32)
        else:
            values = np.array(self.numbers.standard_normal(shape), np.float32)
        if values.size > 100 and self.chance(0.08):
            values.flat[self.random.choice([-1, self.random.randrange(values.size)])] = np.nan
        return values


class Axes(list[Any]):
    """A list of new axes, one for each size, which take their names from `letters`."""

    def __init__(self, sizes: Sequence[Size], letters: str = "ijlmn") -> None:
        self.sizes = list(sizes)
        self.by_name = dict(zip(letters, sizes, strict=False))
        super().__init__(tw.Axis(name, size.expr) for name, size in self.by_name.items())


def read(node: Node, axes: Sequence[Any]) -> tuple[Any, Read]:
    """Returns the expression `node[axes]`, and the Read that describes this access."""
    return node.tensor[tuple(axes)], Read(node, [{axis.name: 1} for axis in axes])


def rounded(values: np.ndarray, type_: str) -> np.ndarray:
    if type_ == "tf32":
        bits = np.array(values, np.float32).view(np.uint32)
        return np.asarray((bits + 0xFFF + (bits >> 13 & 1)) >> 13 << 13, np.uint32).view(np.float32)
    stored = np.asarray(values).astype(DTYPES[type_])
    return stored.astype(np.float32) if type_ in EPSILONS else stored


def elements_of(shape: Sequence[Size]) -> int:
    return math.prod(size.value for size in shape)
