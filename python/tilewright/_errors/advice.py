"""Error messages that say what to write instead, for common misuses of the compiler's classes."""

from numbers import Number
from types import ModuleType
from typing import Any

from tilewright._errors.mistakes import brief, public
from tilewright._errors.refusals import (
    AS_A_CONTAINER,
    add_method,
    explain_reads,
    explain_writes,
    refuse,
    refuse_pickling,
)
from tilewright.errors import SignatureError

_UNKNOWN = "is not known until the kernel runs."
_OWN_FUNCTIONS = f"{_UNKNOWN} Use Tilewright's functions on it, such as tw.sqrt or tw.round."
_READ_ONE = "Read one element, as in x[i, j]."
_WHOLE = f"has no arithmetic as a whole. {_READ_ONE}"
_TO_A_NUMBER = ("float", "round", "trunc")
# Maps the NumPy ufunc behind `number + expr` and the like to the reflected method of `expr`.
_REFLECTED = {
    "add": "radd",
    "subtract": "rsub",
    "multiply": "rmul",
    "divide": "rtruediv",
    "floor_divide": "rfloordiv",
    "remainder": "rmod",
    "power": "rpow",
    "bitwise_and": "rand",
    "bitwise_or": "ror",
    "bitwise_xor": "rxor",
    "less": "gt",
    "less_equal": "ge",
    "greater": "lt",
    "greater_equal": "le",
    "equal": "eq",
    "not_equal": "ne",
}


def explain_misuse(compiler: ModuleType) -> None:
    _explain_exprs(compiler)
    _explain_tensors(compiler.Tensor)
    _explain_wholes(compiler)
    _explain_attributes(compiler)
    _explain_making(compiler)


def _both_ways(*operators: str) -> list[str]:
    return [*operators, *(f"r{name}" for name in operators)]


def _from_numpy(self: Any, function: Any, method: str, *operands: Any, **_: Any) -> Any:
    """Expr.__array_ufunc__, which NumPy calls for np.sqrt(expr) and for np.float32(2) * expr.

    An operator is forwarded to the Expr's reflected method, and any other function is refused.
    """
    if method != "__call__" or function.__name__ not in _REFLECTED or operands[0] is self:
        raise SignatureError(f"{brief(self)} {_OWN_FUNCTIONS}")
    number = operands[0].item() if getattr(operands[0], "ndim", None) == 0 else operands[0]
    return getattr(self, f"__{_REFLECTED[function.__name__]}__")(number)


def _explain_exprs(compiler: ModuleType) -> None:
    expr = compiler.Expr
    refuse(expr, _TO_A_NUMBER, _OWN_FUNCTIONS)
    refuse(expr, ["index"], f"{_UNKNOWN} In place of a Python loop or list, use a tw.Axis.")
    refuse(expr, _both_ways("divmod"), "has no divmod. Use // and %.")
    refuse(expr, _both_ways("matmul"), "is one number. Write tw.sum(k, a[i, k] * b[k, j]).")
    refuse(expr, [*AS_A_CONTAINER, "getitem", "call"], "is one number, and has no elements.")
    refuse(compiler.Axis, ["iter"], "is no Python loop. To add along it, use tw.sum(axis, x).")
    # Python's pow(a, b, modulus) passes a third argument, which should get a clear error.
    add_method(expr, "pow", public(expr.__pow__.__func__, "pow"))
    add_method(expr, "array_ufunc", public(_from_numpy))


def _explain_tensors(tensor: Any) -> None:
    def compare(self: object, other: object) -> Any:
        # Otherwise `mask == 0` would be False, and `select(mask == 0, a, b)` would silently give b.
        if isinstance(other, Number):
            raise SignatureError(f"{brief(self)} cannot be compared as a whole. {_READ_ONE}")
        return NotImplemented

    arithmetic = _both_ways("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul")
    bits = _both_ways("and", "or", "xor", "lshift", "rshift")
    others = ("neg", "pos", "abs", "invert", "lt", "le", "gt", "ge", "index", "array_ufunc")
    refuse(tensor, [*arithmetic, *bits, *others, *_TO_A_NUMBER], _WHOLE)
    refuse(tensor, AS_A_CONTAINER, f"is no Python list. Its sizes are in `shape`. {_READ_ONE}")
    for name in ("eq", "ne"):
        add_method(tensor, name, public(compare))
    add_method(tensor, "call", public(tensor.__call__.__func__, "A tensor", is_method=True))


def _explain_wholes(compiler: ModuleType) -> None:
    to_run = "cannot be called. Call what tw.build(pipeline) gives, or use tw.reference."
    refuse(compiler.Pipeline, ["call"], to_run, "a Pipeline")
    to_look = "is no list. See its `inputs` and `outputs`, or print it."
    refuse(compiler.Pipeline, [*AS_A_CONTAINER, "getitem"], to_look, "a Pipeline")
    to_apply = "cannot be called. Give it to tw.build, after the pipeline."
    refuse(compiler.Schedule, ["call"], to_apply, "a Schedule")
    to_add = 'is no list or text. Add steps with schedule.func("y"), or edit str(schedule).'
    refuse(
        compiler.Schedule, [*AS_A_CONTAINER, "getitem", *_both_ways("add")], to_add, "a Schedule"
    )
    refuse(compiler.Type, ["call"], "converts nothing. Write tw.cast(type, x).")
    refuse(compiler.Type, ["getitem", "iter"], "has no shape. Write tw.Input(name, type, shape).")


def _explain_attributes(compiler: ModuleType) -> None:
    def on_reading(value: Any, name: str) -> str:
        is_tensor, is_verb = isinstance(value, compiler.Tensor), name in vars(compiler.FuncSteps)
        if is_tensor and is_verb:
            return f'Steps belong to a schedule: tw.Schedule().func("{value.name}").{name}(...).'
        if isinstance(value, compiler.Schedule) and is_verb:
            return f'Name the Func first: schedule.func("y").{name}(...).'
        if isinstance(value, compiler.Pipeline) and name in ("build", "tune", "explain"):
            return f"Call tw.{name}(pipeline)."
        if isinstance(value, compiler.Expr | compiler.Tensor) and name in vars(compiler):
            return f"{_READ_ONE} Then call tw.{name}." if is_tensor else f"Call tw.{name}."
        return ""

    def on_writing(value: Any, name: str) -> str:
        is_defined = isinstance(value, compiler.State) and name in ("initial", "after")
        return f"Define its elements, as in {value.name}.{name}[...] = 0." if is_defined else ""

    for name, kind in vars(compiler).items():
        if isinstance(kind, type) and not name.startswith("_"):
            explain_reads(kind, on_reading)
            explain_writes(kind, on_writing)


def _explain_making(compiler: ModuleType) -> None:
    for name, source in [
        ("Tensor", "tw.Input, tw.Weight or tw.Func"),
        ("Update", "tw.update"),
        ("FuncSteps", 'schedule.func("y")'),
    ]:
        refuse(getattr(compiler, name), ["init"], f"is not made directly. Use {source}.", name)
    for name in ("Expr", "Tensor", "Update"):
        refuse_pickling(getattr(compiler, name), "A whole Pipeline can.", "a part of an algorithm")
    for name in ("FuncSteps", "AttentionRecipe", "LinearRecipe"):
        refuse_pickling(getattr(compiler, name), "A whole Schedule can.", name)
    for kind in (compiler.Pipeline, compiler.Schedule, compiler.Type):
        # Protocols before 2 would make an instance of pybind11's base class, which aborts.
        add_method(kind, "reduce_ex", lambda self, _: object.__reduce_ex__(self, 2))
