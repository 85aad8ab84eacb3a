"""Shape arithmetic: ONNX's ops on small arrays whose elements depend on Dims.

A model computes its sizes with ordinary ops, as in Reshape(x, Concat(Shape(x)[:2], [12, 64])). Such
an array has NumPy's type `object` here. Each element is a number, or a Ratio of an index expression
to a positive int. An integer has the denominator 1, and a boolean is an integer that is 0 or 1.
"""

import functools
import operator
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx

import tilewright as tw
from tilewright._onnx.element_types import numpy_type_of
from tilewright._tensor.types import is_float, limits_of, number_in
from tilewright._tensor.values import Size, Value, count, divisor, holds, settled


class Unknown(Exception):
    """The result is no index expression."""


@dataclass(frozen=True, eq=False)
class Ratio:
    over: Size
    under: int = 1
    is_a_size: bool = False
    """Whether it is the size of a tensor, and so is not negative even if that cannot be proved."""

    def __add__(self, other: "Ratio") -> "Ratio":
        _require_exact(self, other)
        total = self.over * other.under + other.over * self.under
        return Ratio(total, self.under * other.under, self.is_natural and other.is_natural)

    def __mul__(self, other: "Ratio") -> "Ratio":
        _require_exact(self, other)
        product = self.over * other.over
        return Ratio(product, self.under * other.under, self.is_natural and other.is_natural)

    def __neg__(self) -> "Ratio":
        return Ratio(-self.over, self.under)

    def __sub__(self, other: "Ratio") -> "Ratio":
        return self + -other

    def __truediv__(self, other: "Ratio") -> "Ratio":
        _require_exact(self, other)
        if not isinstance(other.over, int) or other.over <= 0:
            raise Unknown
        return Ratio(self.over * other.under, self.under * other.over, self.is_natural)

    @property
    def is_natural(self) -> bool:
        return self.is_a_size or holds(self.over >= 0)

    def floor(self) -> "Ratio":
        return Ratio(self.over // self.under, 1, self.is_natural)

    def ceil(self) -> "Ratio":
        return Ratio((self.over + self.under - 1) // self.under, 1, self.is_natural)

    def is_positive(self) -> "Ratio":
        return Ratio(tw.clamp(self.over, 0, 1))


def _require_exact(*operands: Ratio) -> None:
    """A float holds n / 4 exactly. It rounds n / 3, which only a floor or a ceiling can hide."""
    if any(it.under.bit_count() != 1 or it.under > 256 for it in operands):
        raise Unknown


def _ratio(element: Any) -> Ratio:
    if isinstance(element, Ratio):
        return element
    if not abs(element) < 2**40:
        raise Unknown
    return Ratio(*(element + 0).as_integer_ratio())


def array_of(elements: Sequence[Any], shape: Sequence[int], dtype: tw.Type) -> Any:
    """An array of `dtype` if every element is a fixed number, and otherwise one of objects."""

    def simplified(element: Any) -> Any:
        if not isinstance(element, Ratio) or isinstance(over := settled(element.over), tw.Expr):
            return element
        return over if element.under == 1 else over / element.under

    plain = [simplified(it) for it in elements]
    array = np.array(plain, dtype=object).reshape(shape)
    return array if any(isinstance(it, Ratio) for it in plain) else _wrapped(array, dtype)


def _wrapped(array: Any, dtype: tw.Type) -> Any:
    numbers = [number_in(it, dtype) for it in array.flat]
    return np.array(numbers, numpy_type_of(dtype)).reshape(array.shape)


def _quotient(a: Ratio, b: Ratio, rounds_down: bool = False) -> Ratio:
    """The quotient of two integers, which by default is rounded toward zero."""
    if not b.is_natural:
        raise Unknown
    by = divisor(b.over)
    if a.is_natural or rounds_down:
        return Ratio(a.over // by, 1, a.is_natural)
    return Ratio(tw.maximum(a.over, 0) // by - tw.maximum(-a.over, 0) // by)


def _less(a: Ratio, b: Ratio) -> Ratio:
    if b.is_natural and holds(a.over < 0):
        return Ratio(1)
    return Ratio(0) if a.is_natural and holds(b.over <= 0) else (b - a).is_positive()


def _not(a: Ratio) -> Ratio:
    return Ratio(1) - a


def _where(condition: Ratio, a: Ratio, b: Ratio) -> Ratio:
    known = settled(condition.over)
    return condition * a + _not(condition) * b if isinstance(known, tw.Expr) else a if known else b


def _extreme(pick: Callable[[Size, Size], Size], *terms: Ratio) -> Ratio:
    _require_exact(*terms)
    under = max(it.under for it in terms)
    over = functools.reduce(pick, (it.over * (under // it.under) for it in terms))
    return Ratio(over, under, all(it.is_natural for it in terms))


def _cast(a: Ratio, dtype: tw.Type) -> Ratio:
    if dtype == tw.boolean:
        return Ratio(abs(a.over)).is_positive()
    if limits_of(dtype).bits < 32:
        raise Unknown
    return a if is_float(dtype) or a.under == 1 else _quotient(replace(a, under=1), Ratio(a.under))


_FORMULAS: dict[str, Callable[..., Ratio]] = {
    "Abs": lambda a: a if a.is_natural else Ratio(abs(a.over), a.under),
    "Add": operator.add,
    "And": operator.mul,
    "Ceil": Ratio.ceil,
    "Equal": lambda a, b: _not(_extreme(tw.maximum, _less(a, b), _less(b, a))),
    "Floor": Ratio.floor,
    "Greater": lambda a, b: _less(b, a),
    "GreaterOrEqual": lambda a, b: _not(_less(a, b)),
    "Less": _less,
    "LessOrEqual": lambda a, b: _not(_less(b, a)),
    "Max": functools.partial(_extreme, tw.maximum),
    "Min": functools.partial(_extreme, tw.minimum),
    "Mul": operator.mul,
    "Neg": operator.neg,
    "Not": _not,
    "Or": functools.partial(_extreme, tw.maximum),
    "Sub": operator.sub,
    "Where": _where,
}
_TOTALS = {"ReduceProd": "Mul", "ReduceSum": "Add", "ReduceMax": "Max", "ReduceMin": "Min"}
_MOVES = {
    **dict.fromkeys(("Expand", "Flatten", "Gather", "GatherElements", "Identity", "Reshape"), (0,)),
    **dict.fromkeys(("Slice", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"), (0,)),
    **dict.fromkeys(("ScatterElements", "ScatterND"), (0, 2)),
    "Concat": range(1 << 16),
}
"""The ops that only move elements, each with the positions of the inputs that it moves."""

OPS = {*_FORMULAS, *_TOTALS, *_MOVES, "Cast", "CastLike", "Div", "Mod"}


def evaluate(
    node: onnx.NodeProto,
    inputs: Sequence[Any],
    results: Sequence[Value],
    on_numbers: Callable[[Sequence[Any]], Sequence[Any]],
) -> list[Any]:
    """The node's outputs, which have the shapes and types of `results`. `on_numbers` runs the node
    on arrays of numbers. Raises Unknown.
    """
    shape, dtype = results[0].shape, results[0].dtype
    if node.op_type in _MOVES and all(it.name != "reduction" for it in node.attribute):
        return _moved(_MOVES[node.op_type], inputs, dtype, on_numbers)
    operands = [np.asarray(it).astype(object) for it in inputs if it is not None]
    if node.op_type in _TOTALS and count(shape) == 1:
        total = functools.reduce(_FORMULAS[_TOTALS[node.op_type]], map(_ratio, operands[0].flat))
        return [array_of([total], shape, dtype)]
    formula = _formula(node, dtype)
    operands = operands[:1] if node.op_type == "CastLike" else operands
    columns = zip(*(np.broadcast_to(it, shape).flat for it in operands), strict=True)
    return [array_of([formula(*map(_ratio, each)) for each in columns], shape, dtype)]


def _formula(node: onnx.NodeProto, dtype: tw.Type) -> Callable[..., Ratio]:
    if node.op_type in ("Cast", "CastLike"):
        return lambda a: _cast(a, dtype)
    if node.op_type == "Div":
        return operator.truediv if is_float(dtype) else _quotient
    if node.op_type == "Mod" and not is_float(dtype):
        rounds_down = not any(it.name == "fmod" and it.i for it in node.attribute)
        return lambda a, b: a - b * _quotient(a, b, rounds_down)
    if node.op_type not in _FORMULAS:
        raise Unknown
    return _FORMULAS[node.op_type]


def _moved(
    moved: Container[int],
    inputs: Sequence[Any],
    dtype: tw.Type,
    on_numbers: Callable[[Sequence[Any]], Sequence[Any]],
) -> list[Any]:
    """Numbers the elements, moves those numbers, and looks the elements up again."""
    elements: list[Any] = []
    numbered = list(inputs)
    for n, array in enumerate(inputs):
        if n in moved:
            numbered[n] = len(elements) + np.arange(array.size).reshape(array.shape)
            elements += array.astype(object).flat
        elif array is not None and array.dtype == object:
            raise Unknown
    outputs = on_numbers(numbered)
    return [array_of([elements[n] for n in it.flat], it.shape, dtype) for it in outputs]
