"""Parses an exported program's guards, which it keeps as Python source, without running them."""

import ast
import functools
import math
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch.fx import Node
from torch.utils import _pytree as pytree

from tilewright._tensor.origins import Refusal

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.And: operator.and_,
    ast.Or: operator.or_,
    ast.Not: torch.sym_not,
    ast.USub: operator.neg,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "min": lambda *parts: functools.reduce(torch.sym_min, parts),
    "max": lambda *parts: functools.reduce(torch.sym_max, parts),
    "abs": abs,
    "round": round,
    "float": torch.sym_float,
    "torch.sym_float": torch.sym_float,
    "math.floor": math.floor,
    "math.ceil": math.ceil,
    "math.trunc": math.trunc,
    "math.sqrt": torch.sym_sqrt,
    "torch._sym_sqrt": torch.sym_sqrt,
}


def saved_guards(texts: list[str], arguments: Mapping[str, Any]) -> Iterator[Any]:
    """Yields each guard as a SymPy condition. The leaves of `arguments` are the graph's
    placeholders. Raises Refusal for a guard that it cannot parse.
    """
    sizes = _sizes_by_source(arguments)
    for text in texts:
        if re.search(r"\.(stride|storage_offset)\(", text):
            continue  # A library gives each argument the layout that it was traced with.
        try:
            condition = _value(ast.parse(text, mode="eval").body, sizes)
        except (KeyError, SyntaxError, TypeError):
            raise Refusal(f"was exported for {text:.200}, which cannot be checked") from None
        if isinstance(condition, torch.SymBool):
            yield condition.node.expr


def _sizes_by_source(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Each size by the text that a guard has for it. A guard refers to an argument by its name, as
    an item of *args, or by its position among the flat arguments.
    """
    sizes = {}
    for n, (path, leaf) in enumerate(pytree.tree_leaves_with_path(dict(arguments))):
        named = f"L{pytree.keystr(path)}"
        starred = re.sub(r"^L\['(\w+)_(\d+)'\]", r"L['\1'][\2]", named)
        shape = getattr(leaf.meta["val"], "shape", ()) if isinstance(leaf, Node) else ()
        for source in (named, starred, f"L['flat_args'][{n}]"):
            sizes.update({f"{source}.size()[{d}]": size for d, size in enumerate(shape)})
    return sizes


def _value(tree: ast.expr, sizes: Mapping[str, Any]) -> Any:
    def of(part: ast.expr) -> Any:
        return _value(part, sizes)

    match tree:
        case ast.Constant(int() | float() as number):
            return number
        case ast.UnaryOp(kind, operand):
            return _OPERATORS[type(kind)](of(operand))
        case ast.BinOp(left, sign, right):
            return _OPERATORS[type(sign)](of(left), of(right))
        case ast.Compare(left, [relation], [right]):
            return _OPERATORS[type(relation)](of(left), of(right))
        case ast.BoolOp(word, parts):
            return functools.reduce(_OPERATORS[type(word)], map(of, parts))
        case ast.Call(function, parts, []):
            return _FUNCTIONS[ast.unparse(function)](*map(of, parts))
    return sizes[ast.unparse(tree)]
