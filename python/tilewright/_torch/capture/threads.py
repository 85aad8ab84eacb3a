"""Changes to Python's and PyTorch's globals that only the thread that makes them can notice."""

import functools
import logging
import re
import types
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import get_ident
from typing import Any

_MISSING = object()


class _Here:
    """An object that is true only in the thread that made it, and only until its block ends. So a
    patch that another thread still refers to afterwards has no effect.
    """

    def __init__(self) -> None:
        self.thread: int | None = get_ident()

    def __bool__(self) -> bool:
        return self.thread == get_ident()

    def __enter__(self) -> "_Here":
        return self

    def __exit__(self, *error: object) -> None:
        self.thread = None


def _either(here: Any, ours: Callable[..., Any], theirs: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(theirs)
    def function(*args: Any, **kwargs: Any) -> Any:
        return (ours if here else theirs)(*args, **kwargs)

    return function


@contextmanager
def replaced_here(owner: Any, name: str, function: Callable[..., Any]) -> Iterator[None]:
    """Replaces a function of a module or a class for this thread. Others still get the original."""
    with _Here() as here, _set(owner, name, _either(here, function, getattr(owner, name))):
        yield


@contextmanager
def class_method_replaced_here(
    owner: Any, name: str, function: Callable[..., Any]
) -> Iterator[None]:
    """Like `replaced_here`, for a class method that `owner` inherits."""

    def theirs(cls: Any, *args: Any, **kwargs: Any) -> Any:
        return getattr(super(owner, cls), name)(*args, **kwargs)

    with _Here() as here, _set(owner, name, classmethod(_either(here, function, theirs))):
        yield


@contextmanager
def true_here(question: Any) -> Iterator[None]:
    """Makes a function of no arguments return True in this thread. Its code is swapped and the
    object stays, since callers import it by name and Dynamo knows it by identity.
    """

    def answer(*, here: Any, theirs: Any) -> Any:
        return True if here else theirs()

    code, defaults = question.__code__, question.__kwdefaults__
    theirs = types.FunctionType(code, question.__globals__)
    theirs.__kwdefaults__ = defaults
    with _Here() as here:
        question.__kwdefaults__ = {"here": here, "theirs": theirs}
        question.__code__ = answer.__code__
        try:
            yield
        finally:
            question.__code__ = code
            question.__kwdefaults__ = defaults


@contextmanager
def ignored_here(category: type[Warning], start: str = "") -> Iterator[None]:
    """Ignores this thread's warnings whose text matches `start`. warnings.catch_warnings would also
    undo the filters that other threads add meanwhile.
    """

    class Pattern:
        def match(self, text: str) -> bool:
            return bool(here and re.match(start, text))

    filters: Any = warnings.filters
    with _Here() as here:
        filters.insert(0, entry := ("ignore", Pattern(), category, None, 0))
        try:
            yield
        finally:
            with suppress(ValueError):  # The model may have reset the filters.
                filters.remove(entry)


@contextmanager
def silenced_here(logger: logging.Logger) -> Iterator[None]:
    with _Here() as here:
        logger.addFilter(is_anothers := lambda record: not here)
        try:
            yield
        finally:
            logger.removeFilter(is_anothers)


@contextmanager
def _set(owner: Any, name: str, value: Any) -> Iterator[None]:
    """Sets an attribute, and restores it afterwards unless another thread has assigned to it."""
    before = vars(owner).get(name, _MISSING)
    setattr(owner, name, value)
    try:
        yield
    finally:
        if vars(owner).get(name) is value:
            delattr(owner, name) if before is _MISSING else setattr(owner, name, before)
