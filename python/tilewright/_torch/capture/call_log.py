"""The PyTorch calls of one trace, to tell whether a trace at another size did the same."""

from collections.abc import Mapping, Sequence
from typing import Any

import sympy
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from tilewright._torch.tensors import SYMBOLIC

_ATTENTION = torch.nn.functional.scaled_dot_product_attention
_PROBE = sympy.Integer(240)
"""Two traces may write one size as different formulas, so shapes are compared with every other Dim
set to this number.
"""


class CallLog:
    def __init__(self, inputs: Sequence[Tensor]) -> None:
        self._calls: list[tuple[Any, Any, dict[str, Any], Any]] = []
        self._numbers: dict[int, str] = {}
        self._tensors: list[Tensor] = []  # Keeps the tensors alive, so that ids stay unique.
        self._number(inputs)

    def record(self, func: Any, args: Any, kwargs: Mapping[str, Any], result: Any) -> None:
        """Logs one call, unless it only asks for a property such as a shape."""
        made = [each for each in tree_leaves(result) if isinstance(each, Tensor)]
        if made or result is None:
            named = {name: self._plain(value) for name, value in kwargs.items()}
            if func is _ATTENTION and len(args) > 1:
                named["keys"] = self._plain(args[1].shape[-2])
            self._calls.append((func, self._plain(args), named, [[*it.shape] for it in made]))
            self._number(made)

    def at(self, sizes: Mapping[sympy.Symbol, sympy.Integer]) -> list[Any]:
        """The calls and the shapes of their results, with `sizes` substituted for the symbols."""
        calls = []
        for func, args, kwargs, shapes in self._calls:
            named = {name: _evaluated(value, sizes) for name, value in kwargs.items()}
            if func is _ATTENTION and named.get("keys") == 1:
                named.pop("is_causal", None)  # With one key, causality changes nothing.
            calls.append((func, _evaluated(args, sizes), named, _evaluated(shapes, sizes, _PROBE)))
        return calls

    def _number(self, tensors: Sequence[Tensor]) -> None:
        for tensor in tensors:
            self._numbers[id(tensor)] = f"tensor {len(self._tensors)}"
            self._tensors.append(tensor)

    def _plain(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            return self._numbers.get(id(value), f"constant {id(value)}")
        if isinstance(value, slice):
            return ["slice", self._plain((value.start, value.stop, value.step))]
        if isinstance(value, tuple | list):
            return [self._plain(each) for each in value]
        return value if isinstance(value, (*SYMBOLIC, int, float)) else repr(value)


def _evaluated(value: Any, sizes: Mapping[sympy.Symbol, sympy.Integer], others: Any = None) -> Any:
    if isinstance(value, list):
        return [_evaluated(each, sizes, others) for each in value]
    if not isinstance(value, SYMBOLIC):
        return value
    formula = value.node.expr.xreplace(sizes)
    if others is not None:
        formula = formula.xreplace(dict.fromkeys(formula.free_symbols, others))
    return str(formula) if formula.free_symbols else value.node.pytype(formula)
