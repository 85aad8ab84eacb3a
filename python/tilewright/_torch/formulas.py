"""Evaluates the SymPy formulas of PyTorch's symbolic sizes, as Exprs or on NumPy arrays."""

import functools
import operator
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any

import sympy

import tilewright as tw
from tilewright._tensor.origins import Refusal
from tilewright._tensor.values import holds, simplest_ratio

FROM_DATA = "has a size that depends on data. Keep the size, and mask with where"
_INTEGER_OPS: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "Mul": operator.mul,
}
_NO_LIMIT = 2**62
"""PyTorch writes the end of an open slice as a number beyond this."""
_SIZE_BITS, _F64_BITS = 31, 53
_FLOAT_OPS = {
    "Add": "__add__",
    "Mul": "__mul__",
    "FloatTrueDiv": "__truediv__",
    "IntTrueDiv": "__truediv__",
    "FloatPow": "__pow__",
    "Pow": "__pow__",
}
_ROUNDINGS = {
    "FloorToInt": "floor",
    "floor": "floor",
    "CeilToInt": "ceil",
    "ceiling": "ceil",
    "TruncToInt": "trunc",
    "TruncToFloat": "trunc",
    "RoundToInt": "round",
}


def _drift(formula: Any) -> Fraction:
    """For a size that is multiplied or divided by one float constant, returns the relative error
    that comes from rounding that constant to a float. Returns 0 for any other formula.
    """
    if len(formula.args) != 2 or type(formula).__name__ not in ("Mul", "FloatTrueDiv"):
        return Fraction(0)
    number, size = formula.args if formula.is_Mul else reversed(formula.args)
    if not number.is_Float or type(size).__name__ != "ToFloat" or simplest_ratio(number) <= 0:
        return Fraction(0)
    ratio = Fraction(float(number)) / simplest_ratio(number)
    return (ratio if formula.is_Mul else 1 / ratio) - 1


class Formulas:
    """Evaluates formulas with `library`, which is tilewright or numpy. `symbols` maps each symbol
    to an Expr or to an array, accordingly.
    """

    def __init__(self, symbols: Mapping[sympy.Symbol, Any], library: Any) -> None:
        self._symbols = symbols
        self._library = library

    def integer(self, formula: Any) -> Any:
        kind = type(formula).__name__
        if formula.is_Integer:
            return int(formula)
        if formula.is_Symbol:
            return self._symbol(formula)
        if kind in _ROUNDINGS:
            return self._rounded(_ROUNDINGS[kind], formula.args[0])
        if kind == "Piecewise" and len(formula.args) == 2:
            (chosen, condition), (other, _) = formula.args
            taken = self._is_positive(self.slack(condition))
            return taken * self.integer(chosen) + (1 - taken) * self.integer(other)
        parts = [self.integer(part) for part in formula.args]
        if kind in ("Min", "Max"):
            side = 1 if kind == "Min" else -1
            parts = [it for it in parts if not isinstance(it, int) or side * it < _NO_LIMIT]
            return functools.reduce(getattr(self._library, f"{kind.lower()}imum"), parts)
        if kind in ("FloorDiv", "CleanDiv"):
            return self._quotient(*parts)
        if kind == "CeilDiv":
            return -self._quotient(-parts[0], parts[1])
        if kind in ("Mod", "PythonMod"):
            a, b = parts
            return a % b if self._is_sure(b >= 0) else a - b * self._quotient(a, b)
        if kind in ("Pow", "PowByNatural") and isinstance(parts[1], int) and parts[1] >= 0:
            return parts[0] ** parts[1]
        if kind in ("Abs", "Identity"):
            return abs(parts[0]) if kind == "Abs" else parts[0]
        if kind in _INTEGER_OPS:
            return functools.reduce(_INTEGER_OPS[kind], parts)
        raise Refusal(f"has the size {formula}, which is not supported")

    def slack(self, condition: Any) -> Any:
        """An integer that is positive exactly where `condition` holds."""
        if condition in (sympy.true, sympy.false):
            return int(bool(condition))
        if isinstance(condition, sympy.Not):
            return 1 - self.slack(condition.args[0])
        if isinstance(condition, sympy.And | sympy.Or):
            merge = "minimum" if isinstance(condition, sympy.And) else "maximum"
            return functools.reduce(getattr(self._library, merge), map(self.slack, condition.args))
        if not condition.is_Relational:
            raise Refusal(f"depends on {condition}, which cannot be checked")
        (a, a_under), (b, b_under) = self._ratio(condition.lhs), self._ratio(condition.rhs)
        gap = b * a_under - a * b_under
        if condition.rel_op in ("==", "!="):
            return abs(gap) if condition.rel_op == "!=" else 1 - abs(gap)
        return (gap if "<" in condition.rel_op else -gap) + int("=" in condition.rel_op)

    def real(self, formula: Any) -> Any:
        """Evaluates a float formula in f64, as Python does. The library must be tilewright."""
        kind = type(formula).__name__
        if formula.is_Number:
            return tw.cast(tw.f64, float(formula))
        if formula.is_Symbol or formula.is_integer:
            return tw.cast(tw.f64, self.integer(formula))
        parts = [self.real(part) for part in formula.args]
        if kind in _FLOAT_OPS:
            return functools.reduce(getattr(tw.Expr, _FLOAT_OPS[kind]), parts)
        if kind in ("Min", "Max"):
            return functools.reduce(getattr(tw, f"{kind.lower()}imum"), parts)
        if kind in ("ToFloat", "Abs"):
            return abs(parts[0]) if kind == "Abs" else parts[0]
        function = _ROUNDINGS.get(kind, kind.removeprefix("OpaqueUnaryFn_"))
        if function in (*_ROUNDINGS.values(), "sqrt", "exp", "log", "log2", "sin", "cos", "tanh"):
            return getattr(tw, function)(*parts)
        raise Refusal(f"computes {formula} from sizes, which is not supported")

    def _symbol(self, symbol: sympy.Symbol) -> Any:
        if symbol not in self._symbols:
            raise Refusal(FROM_DATA)
        return self._symbols[symbol]

    def _is_sure(self, condition: Any) -> bool:
        return holds(condition) if self._library is tw else bool(self._library.all(condition))

    def _is_positive(self, number: Any) -> Any:
        """1 if `number` is positive, else 0. A size cannot hold a select, so this clamps."""
        return self._library.minimum(self._library.maximum(number, 0), 1)

    def _quotient(self, a: Any, b: Any) -> Any:
        """a // b. The language accepts a quotient as a size only if the divisor is provably not
        negative, so a divisor of unknown sign is handled as two cases.
        """
        if self._is_sure(b >= 0):
            return a // b
        by_positive = a // self._library.maximum(b, 1)
        by_negative = -a // self._library.maximum(-b, 1)
        if self._is_sure(b < 0):
            return by_negative
        return self._is_positive(b) * by_positive + self._is_positive(-b) * by_negative

    def _rounded(self, how: str, formula: Any) -> Any:
        over, under = self._ratio(formula)
        if how == "round":
            raise Refusal(f"has the size round({formula}). Write it with // instead")
        if how == "ceil":
            misses = self._misses(over, under, _drift(formula), 1)
            return self._quotient(over + under - 1 + misses, under)
        misses = self._misses(over, under, _drift(formula), -1)
        if how == "floor":
            return self._quotient(over - misses, under)
        positive, negative = self._library.maximum(over, 0), self._library.maximum(-over, 0)
        return self._quotient(positive - misses, under) - self._quotient(negative, under)

    def _misses(self, over: Any, under: Any, drift: Fraction, side: int) -> Any:
        """Returns 1 where Python's float arithmetic would land beside a whole quotient over /
        under, and 0 elsewhere. `side` is -1 to ask about landing below the quotient, and 1 for
        above.

        The float 0.7 is a little under 7 / 10, so int(90 * 0.7) is 62, though int(10 * 0.7) is 7. A
        product misses a whole number when its relative error, `drift`, amounts to more than half
        the gap between adjacent floats. Between two powers of two (an octave) that gap is constant,
        so the misses run from some point of each octave to its end.
        """
        halves = side * drift * 2**_F64_BITS
        if halves <= 0.5:
            return 0
        whole, slacks = over // under, []
        if halves >= 1:
            return self._is_positive(whole)
        for octave in range(_SIZE_BITS):
            low, high = int(2**octave / halves), 2 ** (octave + 1) + (side < 0)
            if not self._is_sure(whole <= low) and not self._is_sure(whole >= high):
                slacks.append(self._library.minimum(whole - low, high - whole))
        return self._is_positive(functools.reduce(self._library.maximum, slacks, 0))

    def _ratio(self, formula: Any) -> tuple[Any, Any]:
        """Returns the formula as a numerator and a positive denominator. With those, a size such as
        `int(n * 0.5)` needs only integer arithmetic, and is still an index.
        """
        kind = type(formula).__name__
        if formula.is_Number:
            return simplest_ratio(formula).as_integer_ratio()
        if formula.is_integer or formula.is_Symbol or kind in _ROUNDINGS:
            return self.integer(formula), 1
        if kind not in ("ToFloat", "Add", "Mul", "IntTrueDiv", "FloatTrueDiv"):
            raise Refusal(f"has the size {formula}, which is not supported")
        over, under = self._ratio(formula.args[0])
        for a, b in map(self._ratio, formula.args[1:]):
            if kind == "Add":
                over, under = over * b + a * under, under * b
            else:
                over, under = (over * a, under * b) if kind == "Mul" else (over * b, under * a)
        return over, under
