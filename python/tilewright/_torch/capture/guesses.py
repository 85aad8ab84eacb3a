"""Guesses the values that Python asks of tensors, so that a trace that has already failed on such a
question can go on and find the model's other problems.
"""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.utils._pytree import tree_leaves

from tilewright._tensor.origins import Origin
from tilewright._torch.capture.threads import replaced_here
from tilewright._torch.origins import is_the_users
from tilewright._torch.tensors import hint

NEEDS_A_VALUE = (
    "Python needs a tensor's value here, which is not known until the library runs. "
    "Branch with torch.where, and take sizes from shapes."
)
TO_NUMPY = ("numpy", "__array__")
_QUESTIONS = ("__bool__", "is_nonzero", "equal", "allclose", "__contains__")
_NUMBERS = {"__int__": 1, "__index__": 1, "__float__": 1.0}


class Guesses:
    """Answers a line's questions with `first`, and then alternates, so that a loop ends."""

    def __init__(self, first: bool) -> None:
        self._first = first
        self.asked: Counter[Origin] = Counter()
        self.tensors: list[Tensor] = []
        """Every tensor that the model has computed, since a wrong guess may keep it
        from returning.
        """

    def call(self, func: Any, origin: Origin, args: Any, kwargs: Any) -> Any:
        name = getattr(func, "__name__", "")
        if name in (*_QUESTIONS, *_NUMBERS, *TO_NUMPY):
            answer = self._answer(name, origin)
            return np.ones([*map(hint, args[0].shape)], np.float32) if name in TO_NUMPY else answer
        result = func(*args, **kwargs)
        self.tensors += [each for each in tree_leaves(result) if isinstance(each, Tensor)]
        return result

    @contextmanager
    def answering_for_numbers(self) -> Iterator[None]:
        """Also guesses for the symbolic numbers that `item()` gives, which no torch
        function sees.
        """
        with ExitStack() as stack:
            for kind in (torch.SymBool, torch.SymInt, torch.SymFloat):
                for name in {"__bool__", *_NUMBERS} & vars(kind).keys():
                    method = self._or_a_guess(name, getattr(kind, name))
                    stack.enter_context(replaced_here(kind, name, method))
            yield

    def _or_a_guess(self, name: str, theirs: Callable[[Any], Any]) -> Callable[[Any], Any]:
        def method(number: Any) -> Any:
            frame = sys._getframe(2)  # Skips the wrapper that replaced_here adds.
            if is_the_users(frame) and free_unbacked_symbols(number):
                return self._answer(name, Origin(frame.f_code.co_filename, frame.f_lineno))
            return theirs(number)

        return method

    def _answer(self, name: str, origin: Origin) -> Any:
        line = Origin(*origin[:2])
        self.asked[line] += 1
        return _NUMBERS.get(name, self._first == (self.asked[line] % 2 == 1))
