"""The objects through which a module, a method or a function reaches its tensors."""

import functools
import sys
import types
from collections.abc import Mapping
from typing import Any


def roots_of(model: Any) -> list[tuple[str, Any]]:
    """The objects that attribute paths start from, each with the first word of its paths. An object
    that a function refers to takes its variable's name. If only one of those objects is a module,
    it takes no name, so that its weights keep their state_dict keys.
    """
    if isinstance(model, types.MethodType):
        return [("", model.__self__)]
    if not isinstance(model, types.FunctionType | functools.partial):
        return [("", model)]
    reached = _reached_from(model)
    module_type = sys.modules["torch"].nn.Module
    modules = {id(value) for value in reached.values() if isinstance(value, module_type)}
    roots = [("" if {id(value)} == modules else name, value) for name, value in reached.items()]
    return sorted(roots, key=lambda root: root[0] != "")


def _reached_from(function: Any) -> dict[str, Any]:
    reached: dict[str, Any] = {}
    pending, seen = [("self", function)], set()
    while pending:
        name, value = pending.pop(0)
        if id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, functools.partial):
            numbered = [(f"arg{n}", each) for n, each in enumerate(value.args)]
            pending += [(name, value.func), *numbered, *value.keywords.items()]
        elif isinstance(value, types.MethodType):
            pending.append((name, value.__self__))
        elif isinstance(value, types.FunctionType):
            pending += _variables_of(value).items()
        else:
            reached[name if name not in reached else f"{name}_{len(reached)}"] = value
    return reached


def _variables_of(function: types.FunctionType) -> Mapping[str, Any]:
    code, variables = function.__code__, dict(function.__kwdefaults__ or {})
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            variables[name] = cell.cell_contents
        except ValueError:
            continue  # The closure variable has no value yet.
    if (function.__module__ or "").partition(".")[0] == "torch":
        return variables  # Of PyTorch's decorators, only the wrapped function matters.
    positional = reversed(code.co_varnames[: code.co_argcount])
    variables.update(zip(positional, reversed(function.__defaults__ or ()), strict=False))
    codes = [code]
    for each in codes:
        codes += [inner for inner in each.co_consts if isinstance(inner, types.CodeType)]
        named = (name for name in each.co_names if name in function.__globals__)
        variables.update({name: function.__globals__[name] for name in named})
    return variables
