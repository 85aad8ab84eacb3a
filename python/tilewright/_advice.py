"""Gives a way out where Python would only say that one of our classes lacks an operation."""

from collections.abc import Iterable
from numbers import Number
from types import ModuleType
from typing import Any, NoReturn

from tilewright._mistakes import brief, public, unknown_name
from tilewright.errors import SignatureError

_UNKNOWN = "is not known until the kernel runs."
_READ_ONE = "Read one element, as in x[i, j]."
_WHOLE = f"has no arithmetic as a whole. {_READ_ONE}"


def _refuse(kind: type, methods: Iterable[str], advice: str) -> None:
    def method(self: object, *_: object, **__: object) -> NoReturn:
        raise SignatureError(f"{brief(self)} {advice}")

    for name in methods:
        setattr(kind, f"__{name}__", public(method))


def _both_ways(*operators: str) -> list[str]:
    return [*operators, *(f"r{name}" for name in operators)]


def _refuse_equality(tensor: type) -> None:
    """Or `select(mask == 0, a, b)` would quietly be `select(False, a, b)`."""

    def compare(self: object, other: object) -> Any:
        if isinstance(other, Number):
            raise SignatureError(f"{brief(self)} cannot be compared as a whole. {_READ_ONE}")
        return NotImplemented

    for name in ("__eq__", "__ne__"):
        setattr(tensor, name, public(compare))


def _explain_attributes(compiler: ModuleType) -> None:
    def advice_on(value: Any, name: str) -> str:
        is_tensor = isinstance(value, compiler.Tensor)
        if is_tensor and name in vars(compiler.FuncSteps):
            return f'Steps belong to a schedule: tw.Schedule().func("{value.name}").{name}(...).'
        if not isinstance(value, compiler.FuncSteps) and name in vars(compiler):
            return f"{_READ_ONE} Then call tw.{name}." if is_tensor else f"Call tw.{name}."
        return ""

    def missing(self: object, name: str) -> NoReturn:
        if name.startswith("_"):  # Python and NumPy often ask for these.
            raise AttributeError(name)
        raise unknown_name(type(self).__name__, name, dir(type(self)), advice_on(self, name))

    for kind in (compiler.Expr, compiler.Tensor, compiler.FuncSteps):
        kind.__getattr__ = missing


def explain_misuse(compiler: ModuleType) -> None:
    expr, tensor = compiler.Expr, compiler.Tensor
    own_functions = f"{_UNKNOWN} Use Tilewright's functions on it, such as tw.sqrt or tw.round."
    _refuse(expr, ["float", "round"], own_functions)
    _refuse(expr, ["index"], f"{_UNKNOWN} In place of a Python loop or list, use a tw.Axis.")
    _refuse(expr, _both_ways("lshift", "rshift"), "has no shifts. Use * or // with a power of 2.")
    _refuse(expr, _both_ways("divmod"), "has no divmod. Use // and %.")
    _refuse(expr, _both_ways("matmul"), "is one number. Write tw.sum(k, a[i, k] * b[k, j]).")
    _refuse(compiler.Axis, ["iter"], "is no Python loop. To add along it, use tw.sum(axis, x).")
    arithmetic = _both_ways("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul")
    _refuse(tensor, [*arithmetic, "neg", "abs", "lt", "le", "gt", "ge"], _WHOLE)
    _refuse_equality(tensor)
    _explain_attributes(compiler)
