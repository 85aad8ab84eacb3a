"""Watches which Python code a call runs, to tell the call's changes from those of other threads.

A snapshot shows what has changed, but not which thread changed it. The code that the importing
thread ran shows which names it assigns to, and on which lines. A refusal cites those lines.
"""

import sys
from collections import deque
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

import numpy as np
from torch import nn

from tilewright._tensor.origins import Origin
from tilewright._torch.capture.introspection.bytecode import REFLECTION, Line, Reads, code_of
from tilewright._torch.capture.introspection.contents import is_standard, own_dict
from tilewright._torch.origins import is_the_users

_METHODS_THAT_WRITE = {
    *("append", "appendleft", "extend", "extendleft", "insert", "add", "update", "setdefault"),
    *("pop", "popleft", "popitem", "remove", "discard", "clear", "sort", "reverse", "rotate"),
    *("move_to_end", "difference_update", "intersection_update", "random", "getrandbits"),
}
_HELPERS = ("collections", "random", "weakref", "torch.nn.", "torch.utils.hooks")
"""The libraries that change containers on a model's behalf, as `register_forward_hook` does."""
_SETTERS_OF_A_MODULE = {
    getattr(nn.Module, name).__code__
    for name in (
        "__setattr__",
        "__delattr__",
        "register_buffer",
        "register_parameter",
        "add_module",
    )
}


class Writes:
    """A context that watches this thread through `sys.setprofile`. `on_new_code` is called before
    each of the user's functions first runs. The context that `importing` gives is entered while a
    Python module loads.
    """

    def __init__(
        self, on_new_code: Callable[[FrameType], None], importing: Callable[[], Any]
    ) -> None:
        self._on_new_code, self._importing = on_new_code, importing
        self._ran: dict[tuple[CodeType, int], bool] = {}
        """The functions that ran, by their code and the id of their globals, and whether each is
        the user's.
        """
        self._import: tuple[FrameType, Any] | None = None
        self._objects: dict[tuple[int, str], tuple[Any, Origin | None]] = {}
        """Each object that was written and the line that wrote it, by its id and the attribute's
        name. The name is "" for items, and "*" for an attribute that is not known.
        """
        self.callers: dict[tuple[int, str], Origin | None] = {}
        """The user's line that led to each assignment to a module, such as a call of `eval`."""
        self.appended: dict[int, list[Any] | None] = {}
        """The items that this thread appended, by the list's id. None if it did more
        than append.
        """
        self._advanced: dict[str, Origin] = {}
        """For each name on a line that called `next`, that line."""
        self.is_alone = True
        """Whether the process has had no other thread."""

    def __enter__(self) -> "Writes":
        self._before = sys.getprofile()
        self.is_alone &= len(sys._current_frames()) == 1
        sys.setprofile(self)
        return self

    def __exit__(self, *error: object) -> None:
        sys.setprofile(self._before if callable(self._before) else None)
        getattr(self._before, "enable", lambda: None)()  # cProfile is restored by its own method.
        self.is_alone &= len(sys._current_frames()) == 1

    def __call__(self, frame: FrameType, event: str, argument: Any) -> None:
        if self._import is not None:
            if event == "return" and frame is self._import[0]:
                self._import[1].__exit__(None, None, None)
                self._import = None
        elif event == "call":
            self._enter(frame)
        elif event == "return":
            self._leave(frame, argument)
        elif event == "c_return":
            self._after_builtin(frame, argument)

    def of_object(self, holder: Any, attribute: str = "") -> list[Origin | None]:
        """The line that wrote `holder`, in a list that is empty if none did. The line is None if
        only a library's code wrote it.
        """
        found = self._objects.get((id(holder), attribute))
        return [found[1]] if found else []

    def storing(self, name: str) -> list[Origin]:
        """The user's lines that assign to an attribute or a variable of that name."""
        return self._lines(lambda line: name in line.stored)

    def stores(self) -> dict[str, Origin]:
        """Each name that the user's code assigns to, with one line that does."""
        codes = (code for (code, _), is_users in self._ran.items() if is_users)
        return {
            name: Origin(code.co_filename, number)
            for code in codes
            for number, line in code_of(code).lines.items()
            for name in line.stored
        }

    def writing_into(self, names: set[str]) -> list[Origin]:
        """The user's lines that write into an object, and mention one of the names."""
        return self._lines(lambda line: line.writes_into and bool(names & line.names))

    def writing_near(self, names: set[str]) -> list[Origin]:
        """The lines that write into any object, in the functions that mention one of the names."""
        codes = (code for code, _ in self._ran if names & {*code.co_names, *code.co_freevars})
        found = {
            Origin(it.co_filename, number) for it in codes for number, _ in code_of(it).writing
        }
        return [it for it in self._lines(lambda line: line.writes_into) if it in found]

    def naming(self, names: set[str], verbs: set[str] | None = None) -> list[Origin]:
        """The user's lines that mention one of the names, and one of the `verbs` if given."""
        return self._lines(lambda line: bool(names & line.names and (verbs or names) & line.names))

    def reflecting(self, holder: Any, names: set[str]) -> list[Origin | None]:
        """The lines that may write any attribute of `holder`, as with `setattr`."""
        return [*self.of_object(holder, "*"), *self.naming(names, REFLECTION)]

    def advancing(self, names: set[str]) -> list[Origin]:
        return [self._advanced[name] for name in names & self._advanced.keys()]

    def reads(self) -> Reads:
        reflects = bool(self.naming({"getattr", "vars", "__dict__"}))
        return Reads((code for code, _ in self._ran), reflects)

    def _lines(self, fits: Callable[[Line], bool]) -> list[Origin]:
        return [
            Origin(code.co_filename, number)
            for (code, _), is_users in self._ran.items()
            if is_users
            for number, line in code_of(code).lines.items()
            if fits(line)
        ]

    def _enter(self, frame: FrameType) -> None:
        code = frame.f_code
        if code.co_name == "_find_and_load":
            self._import = frame, self._importing()
            self._import[1].__enter__()
        elif code in _SETTERS_OF_A_MODULE:
            module, caller = frame.f_locals["self"], frame.f_back
            is_users = caller is not None and is_the_users(caller)
            line = _users_line(frame) if is_users else None
            self._objects.setdefault((id(module), frame.f_locals["name"]), (module, line))
            self.callers.setdefault((id(module), frame.f_locals["name"]), _users_line(frame))
        elif (code, id(frame.f_globals)) not in self._ran:
            self._ran[code, id(frame.f_globals)] = is_users = _is_users(frame)
            if is_users:
                self._on_new_code(frame)

    def _leave(self, frame: FrameType, result: Any) -> None:
        """Notes the containers that a returning function may have written through a local variable,
        and a result that the caller's line writes into.
        """
        caller = frame.f_back
        if _is_a_container(result) and caller is not None and _is_users(caller):
            line = code_of(caller.f_code).lines[caller.f_lineno]
            if line.writes_into:
                self._objects.setdefault((id(result), ""), (result, _users_line(caller)))
        is_users = _is_users(frame)
        if not (is_users or str(frame.f_globals.get("__name__")).startswith(_HELPERS)):
            return
        for number, line in code_of(frame.f_code).writing:
            here = Origin(frame.f_code.co_filename, number) if is_users else _users_line(frame)
            variables = frame.f_locals
            for value in (variables[name] for name in line.names.intersection(variables)):
                parts = [] if is_users else [*_attributes_named(value, line.names)]
                for each in filter(_is_a_container, (value, *parts)):
                    self._objects.setdefault((id(each), ""), (each, here))
                if is_users and line.names & REFLECTION:
                    self._objects.setdefault((id(value), "*"), (value, here))

    def _after_builtin(self, frame: FrameType, function: Any) -> None:
        name, holder = getattr(function, "__name__", ""), getattr(function, "__self__", None)
        self.is_alone &= name not in ("start_new_thread", "start_joinable_thread")
        if function is next and _is_users(frame):
            line = Origin(frame.f_code.co_filename, frame.f_lineno)
            self._advanced |= dict.fromkeys(code_of(frame.f_code).lines[line.line].names, line)
        if name not in _METHODS_THAT_WRITE:
            return
        if (id(holder), "") not in self._objects:
            self._objects[id(holder), ""] = holder, _users_line(frame)
        added = self.appended.setdefault(id(holder), [])
        if name == "append" and type(holder) is list and added is not None:
            added += holder[-1:]
        else:
            self.appended[id(holder)] = None


def _is_a_container(value: Any) -> bool:
    return issubclass(type(value), dict | list | set | deque | bytearray | np.ndarray)


def _attributes_named(value: Any, names: set[str]) -> list[Any]:
    attributes = own_dict(value)
    return [attributes[name] for name in names & attributes.keys()]


def _is_users(frame: FrameType) -> bool:
    package = str(frame.f_globals.get("__name__"))
    return is_the_users(frame) and not is_standard(package) and not package.startswith("numpy")


def _users_line(frame: FrameType | None) -> Origin | None:
    while frame is not None and not _is_users(frame):
        frame = frame.f_back
    return frame and Origin(frame.f_code.co_filename, frame.f_lineno)
