"""The package's public names. Each is imported on first use, so that running a built library never
loads the compiler.
"""

import importlib
from types import ModuleType
from typing import Any, NoReturn

from tilewright import errors
from tilewright._errors.mistakes import public, unknown_name

# A public name that is neither listed here nor an error belongs to _compiler.
HOMES = {
    "Library": "_library.library",
    "load": "_library.library",
    "KernelProfile": "_library.profile",
    "Profile": "_library.profile",
    "profile": "_library.profile",
    "custom_op": "_library.custom_op",
    "build": "_build.driver",
    "explain": "_build.driver",
    "tune": "_build.driver",
    "from_torch": "_torch",
    "from_onnx": "_onnx",
}
# Maps names from NumPy and PyTorch to Tilewright's names, to suggest them in errors.
_OTHER_SPELLINGS = {
    "bool": "boolean",
    "bfloat16": "bf16",
    "float8_e4m3fn": "f8e4m3",
    "float8_e5m2": "f8e5m2",
    **{f"uint{bits}": f"u{bits}" for bits in (8, 16, 32)},
    **{f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"float{bits}": f"f{bits}" for bits in (16, 32, 64)},
    "where": "select",
    "clip": "clamp",
    "prod": "product",
    "compile": "build",
}


def _module(name: str) -> ModuleType:
    try:
        return importlib.import_module(f"tilewright.{name}")
    except ImportError as error:
        text = f"Tilewright cannot be loaded: {error}\nRun `tilewright doctor` for the fix."
        raise ImportError(text) from None


def public_names() -> list[str]:
    defined = [*vars(errors), *vars(_module("_compiler"))]
    return sorted({*HOMES, "ops", *(name for name in defined if not name.startswith("_"))})


def _failing_with(error: errors.Error, name: str) -> Any:
    """A stand-in for a function whose optional dependency is missing.

    Calling the stand-in raises `error`, but `help(tw)` still works.
    """

    def fail(*_: object, **__: object) -> NoReturn:
        raise type(error)(str(error))

    fail.__doc__ = str(error)
    return public(fail, name)


def look_up(name: str) -> Any:
    if name == "__all__":
        return public_names()
    if name == "ops":
        return _module(name)
    if name.startswith("_"):
        raise AttributeError(f"module 'tilewright' has no attribute {name!r}")
    try:
        home = _module(HOMES.get(name, "_compiler"))
    except errors.Error as error:
        return _failing_with(error, name)
    if hasattr(home, name):
        return getattr(home, name)
    advice = f"Write tw.{_OTHER_SPELLINGS[name]}." if name in _OTHER_SPELLINGS else ""
    if name in _module("_compiler")._op_summaries():
        advice = f"The catalogue has tw.ops.{name}, a whole pipeline."
    raise unknown_name("tilewright", name, public_names(), advice)
