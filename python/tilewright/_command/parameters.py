"""Gives a user's function the values of --dtype and --set, each as its parameter's type."""

import enum
import inspect
import types
import typing
from inspect import Parameter
from typing import Any

from tilewright import _compiler
from tilewright.errors import BuildError

_EXAMPLES = {_compiler.Type: _compiler.f32, bool: False, int: 0, float: 0.0, str: ""}
"""A value of each type that is read as the C++ class Parameters reads it."""


def arguments_for(function: Any, source: Any) -> dict[str, Any]:
    """The keyword arguments for `function`, which the PythonSource `source` names."""
    parameters = inspect.signature(function).parameters if inspect.isfunction(function) else {}
    if source.dtype is not None and "dtype" not in parameters:
        raise BuildError(
            f"--dtype needs {source.file}:{source.name} to be a function with a parameter dtype."
        )
    arguments, needed = {}, []
    for name, parameter in parameters.items():
        if parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
            continue
        if name == "dtype" and source.dtype is not None:
            arguments[name] = source.dtype
        elif text := source.setting(name, ""):
            arguments[name] = _read(source, name, text, _type_of(function, parameter))
        elif parameter.default is Parameter.empty:
            arguments[name] = _compiler.f32
            needed += [name] if name != "dtype" else []
    if needed:
        code = inspect.unwrap(function).__code__
        raise BuildError(
            f"{code.co_filename}:{code.co_firstlineno}: {source.name} needs a default for "
            f"{', '.join(needed)}, or a value from --set."
        )
    return arguments


def _type_of(function: Any, parameter: Parameter) -> Any:
    """The parameter's annotation without its `| None`, or else the type of its default."""
    if parameter.annotation is not Parameter.empty:
        kind = typing.get_type_hints(function)[parameter.name]
        is_union = typing.get_origin(kind) in (typing.Union, types.UnionType)
        choices = [it for it in typing.get_args(kind) if it is not type(None)]
        return choices[0] if is_union and len(choices) == 1 else kind
    return _compiler.Type if parameter.name == "dtype" else type(parameter.default)


def _read(source: Any, name: str, text: str, kind: Any) -> Any:
    if kind in _EXAMPLES:
        return source.setting(name, _EXAMPLES[kind])
    if typing.get_origin(kind) is typing.Literal:
        choices = {str(value): value for value in typing.get_args(kind)}
    elif isinstance(kind, enum.EnumMeta):
        choices = dict(kind.__members__)
    else:
        raise BuildError(
            f"{name}={text}: the type of {name} is unknown, or cannot be set. Annotate it as a "
            "bool, an int, a float, a str, a tw.Type, a Literal or an Enum."
        )
    if text not in choices:
        raise BuildError(f"{name}={text}: {name} must be one of {', '.join(choices)}.")
    return choices[text]
