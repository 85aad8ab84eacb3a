"""Where in the user's model an op comes from, and how to say what is wrong there."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from tilewright import _compiler
from tilewright.errors import AlgorithmError


class Origin(NamedTuple):
    file: str
    line: int
    path: str = ""
    """The attribute path of the module that was running, such as "layers.0.norm"."""
    call: str = ""
    """The name of the function that the user called, which may have become several nodes."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    def error(self, text: str) -> AlgorithmError:
        return AlgorithmError(f"{self}: {text}")


class Refusal(Exception):
    """Something cannot be imported. The message continues the op's name: "takes no dilation"."""


@contextmanager
def written_at(origin: Origin) -> Iterator[None]:
    """Gives this file and line to every Func and expression that is built in the context."""
    _compiler._set_line(origin[:2])
    try:
        yield
    finally:
        _compiler._set_line(None)


def report(name: str, problems: list[tuple[Origin, str]]) -> AlgorithmError:
    """One error for all problems. A line that runs many times is listed once."""
    lines = list(dict.fromkeys(f"{origin}: {text}" for origin, text in problems))
    if len(lines) > 1:
        lines.append(f"{name} cannot be imported until these {len(lines)} are changed.")
    return AlgorithmError("\n".join(lines))
