"""The Dims of an imported program, and the conditions on them that its trace relied on."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy
import torch

import tilewright as tw
from tilewright._tensor.names import Names
from tilewright._tensor.origins import Origin, Refusal
from tilewright._tensor.values import Size, holds, settled
from tilewright._torch.formulas import FROM_DATA, Formulas

LARGEST = 2**31 - 1
_TRIED = 1 << 16
"""A condition that the index algebra cannot prove is tried on this many sizes."""


@dataclass(frozen=True)
class Range:
    """The range of a Dim. If a guard would narrow a bound that the user declared, the import is
    refused. A bound that the user left open may be narrowed.
    """

    name: str
    min: int = 0
    max: int | None = None


@dataclass(frozen=True)
class _Dim:
    range: Range
    name: str
    expr: Any
    typical: int


class Sizes:
    def __init__(self, names: Names) -> None:
        self._names = names
        self._dims: dict[str, _Dim] = {}
        self._symbols: dict[sympy.Symbol, tuple[_Dim, int, int]] = {}
        self._exprs: dict[sympy.Symbol, Any] = {}
        self._formulas = Formulas(self._exprs, tw)
        self._from_data: set[sympy.Symbol] = set()
        self._extents: dict[sympy.Symbol, Size] = {}
        self._known: dict[Any, Size] = {}
        self.requirements: list[tuple[Size, str, tuple[str, int]]] = []
        """Sizes that each call checks to be positive, each with the reason and the source line."""

    def declare(
        self, symbol: sympy.Symbol, range: Range, example: int, scale: int = 1, offset: int = 0
    ) -> None:
        """Declares that `symbol` is scale * dim + offset. Ranges with the same name share a Dim."""
        if range.name not in self._dims:
            top = LARGEST if range.max is None else range.max
            typical = min(max((example - offset) // scale, range.min, 1), top)
            name = self._names.fresh(range.name)
            dim = tw.Dim(name, range.min, top, typical=typical)
            self._dims[range.name] = _Dim(range, name, dim, typical)
        self._symbols[symbol] = (self._dims[range.name], scale, offset)
        self._exprs[symbol] = scale * self._dims[range.name].expr + offset

    def is_declared(self, symbol: sympy.Symbol) -> bool:
        return symbol in self._symbols

    def bind_to_data(self, symbol: sympy.Symbol, value: Any) -> None:
        """Binds a symbol to the result of `item()`, which may be used as an operand or an offset,
        but never as a size.
        """
        self._exprs[symbol] = value
        self._from_data.add(symbol)

    def bind_size(self, symbol: sympy.Symbol, extent: Size) -> None:
        """Gives a size that depends on data the extent that tensors of that size are held in."""
        self._extents[symbol] = extent

    def learn(self, size: Any, value: int) -> None:
        """Fixes a size that PyTorch took to depend on data, but that depends only on constants."""
        symbol = None if isinstance(size, int) else size.node.expr
        if isinstance(symbol, sympy.Symbol) and symbol not in self._exprs:
            self._exprs[symbol] = value

    def is_sure(self, condition: Any) -> bool:
        """Whether a bound on such a size holds for every value up to the size's extent."""
        symbols = condition.free_symbols & self._extents.keys()
        if len(symbols) != 1 or not isinstance(condition, sympy.LessThan | sympy.GreaterThan):
            return bool(condition is sympy.true)
        (symbol,) = symbols
        ends = (Formulas(self._exprs | {symbol: end}, tw) for end in (0, self._extents[symbol]))
        return symbol in condition.args and all(holds(it.slack(condition) > 0) for it in ends)

    def of(self, size: Any) -> Size:
        if isinstance(size, int):
            return size
        formula = size.node.expr
        if formula not in self._known:
            if formula.free_symbols & (self._from_data - self._extents.keys()):
                raise Refusal(FROM_DATA)
            self._known[formula] = settled(
                Formulas(self._exprs | self._extents, tw).integer(formula)
            )
        return self._known[formula]

    def number(self, number: Any) -> Any:
        """Converts a SymInt, a SymFloat or a SymBool to an Expr or a Python number."""
        formula = number.node.expr
        if isinstance(number, torch.SymBool):
            return self._formulas.slack(formula) > 0
        if isinstance(number, torch.SymFloat):
            return float(formula) if formula.is_Number else self._formulas.real(formula)
        return settled(self._formulas.integer(formula))

    def require(self, condition: Any, origin: Origin) -> None:
        """Proves a guard, or else makes each call check it. Raises Refusal if the guard would
        narrow a range that the user declared.
        """
        for part in self._parts(condition):
            if not holds(self._formulas.slack(part) > 0):
                self._refuse_a_cut(part)
                self.check(part, origin)

    def check(self, condition: Any, origin: Origin) -> None:
        """Like `require`, for a guard that the user has accepted. Such a guard is never refused."""
        for part in self._parts(condition):
            slack = self._formulas.slack(part)
            if not holds(slack > 0) and not self._holds_for_each_size(part):
                reason = f"the model was traced for {self.describe(part)}"
                self.requirements.append((slack, reason, origin[:2]))

    def _parts(self, condition: Any) -> Any:
        """Splits a conjunction into its conditions. A condition on tensor data gives no parts,
        since the graph checks it with an assertion.
        """
        if not condition.free_symbols <= self._symbols.keys():
            return ()
        return condition.args if isinstance(condition, sympy.And) else [condition]

    def describe(self, formula: Any) -> str:
        """Prints a formula with the names of the user's Dims."""
        if isinstance(formula, sympy.And | sympy.Or):
            return f" {type(formula).__name__.lower()} ".join(map(self.describe, formula.args))
        if formula.is_Relational:
            return f" {formula.rel_op} ".join(map(self.describe, formula.args))
        named = {
            symbol: scale * sympy.Symbol(dim.name, integer=True) + offset
            for symbol, (dim, scale, offset) in self._symbols.items()
        }
        return re.sub(r"(?:Python)?Mod\((\w+), (\w+)\)", r"\1 % \2", str(formula.xreplace(named)))

    def lone_exception(self, condition: Any) -> tuple[str, int, tuple[tuple[Any, Any], ...]] | None:
        """If the condition fails at exactly one positive size, returns the Dim's name, that size,
        and the value of each of the Dim's symbols at that size.
        """
        is_of_dims = condition.free_symbols <= self._symbols.keys()
        if not is_of_dims or not (tried := self._try(condition)):
            return None
        dim, sizes, good = tried
        bad = [int(size) for size in sizes[~good & (sizes > 0)][:2]]
        if len(bad) != 1:
            return None
        values = ((it, a * bad[0] + b) for it, (its, a, b) in self._symbols.items() if its is dim)
        return dim.range.name, bad[0], tuple((it, sympy.Integer(value)) for it, value in values)

    def _try(self, condition: Any) -> tuple[_Dim, Any, Any] | None:
        """Evaluates a condition on one Dim. Returns the Dim, the sizes that were tried, and whether
        the condition holds at each of them.
        """
        dims = {self._symbols[symbol][0].name: symbol for symbol in condition.free_symbols}
        if len(dims) != 1:
            return None
        dim = self._symbols[dims.popitem()[1]][0]
        low, high = dim.range.min, LARGEST if dim.range.max is None else dim.range.max
        sizes = np.append(np.arange(low, min(high, low + _TRIED)), high)
        values = {symbol: a * sizes + b for symbol, (_, a, b) in self._symbols.items()}
        with np.errstate(divide="ignore"):
            good = np.broadcast_to(Formulas(values, np).slack(condition) > 0, sizes.shape)
        return dim, sizes, good

    def _holds_for_each_size(self, condition: Any) -> bool:
        if not (tried := self._try(condition)):
            return False
        _, sizes, good = tried
        return bool(good.all() and sizes[-1] - sizes[0] <= _TRIED)

    def _refuse_a_cut(self, condition: Any) -> None:
        if not (tried := self._try(condition)) or tried[2].all():
            return
        dim, sizes, good = tried
        low, high = sizes[0], sizes[-1]
        bad = sizes[~good]
        is_periodic = np.count_nonzero(np.diff(good)) > 2
        cuts_below = (low > 0 and bad[0] < dim.typical) or dim.typical in bad
        cuts_above = dim.range.max is not None and bad[-1] > dim.typical
        if not is_periodic and (cuts_below or cuts_above):
            shown = bad[bad <= dim.typical][-1] if cuts_below else bad[-1]
            raise Refusal(
                f"needs {self.describe(condition)}, but {dim.name} is declared as "
                f"{low}..{'' if dim.range.max is None else high}, which includes "
                f"{shown}. Narrow the Dim, or change the model"
            )
