"""Rules for the gradients of ops whose formulas would differentiate wrongly.

A formula that is chosen for speed or accuracy may have the wrong slope at a kink, as
`maximum(x, 0.1 * x)` has at 0. Its untaken branch may overflow, and its polynomial approximates a
function better than that function's derivative. The rules here change no value, and cost nothing
in a pipeline that is not differentiated. At kinks and ties they follow PyTorch.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

import tilewright as tw
from tilewright._tensor.types import Expr, is_float, stored_as

Unary = Callable[[Expr], Expr]


def can_vary(x: Any) -> bool:
    """Whether `x` can have a gradient. A Python number and an integer cannot."""
    return isinstance(x, tw.Expr) and is_float(stored_as(x.type))


def stopped(x: Expr) -> Expr:
    return tw.stop_gradient(x) if can_vary(x) else x


def differentiated_as(value: Expr, like: Expr) -> Expr:
    return tw.differentiate_as(value, like) if can_vary(value) and can_vary(like) else value


def with_slopes(value: Expr, *slopes: tuple[Expr, Expr]) -> Expr:
    """Gives `value` its partial derivatives. Each pair is an operand and the slope along it."""
    terms = [stopped(slope) * x for x, slope in slopes if can_vary(x)]
    return differentiated_as(value, functools.reduce(operator.add, terms) if terms else None)


def slope(derivative: Callable[[Expr, Expr], Expr]) -> Callable[[Unary], Unary]:
    """Decorates a function of x with its derivative, which takes x and the function's value."""

    def decorate(function: Unary) -> Unary:
        @functools.wraps(function)
        def with_derivative(x: Expr) -> Expr:
            value = function(x)
            return with_slopes(value, (x, derivative(x, value))) if can_vary(x) else value

        return with_derivative

    return decorate


def only_where(condition: Expr, x: Expr) -> Expr:
    """`x`, with a gradient only where the condition holds, even if the gradient there is NaN."""
    return tw.differentiate_as(x, tw.select(condition, x, 0)) if can_vary(x) else x
