"""The table from ATen ops to their lowerings, the functions that write an op as Funcs. An argument
that a lowering does not handle is refused, never ignored.
"""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from tilewright._tensor.origins import Refusal
from tilewright._tensor.values import Complex, Value
from tilewright._torch.op import AtenOp
from tilewright._torch.recurrent_layers import NAMESPACE

Lowering = Callable[..., Any]
_Function = TypeVar("_Function", bound=Lowering)

TWINS = "tilewright_twins"
"""The namespace of ops that stand for the ATen ops of the same names, but take dynamic sizes."""
MARKS = "tilewright_autograd"
"""The namespace of ops that say how gradients flow."""

_NAMESPACES = ("aten", "prims", "transformers", TWINS, MARKS, NAMESPACE)
_REAL: dict[str, Lowering] = {}
_COMPLEX: dict[str, Lowering] = {}
# These arguments only describe the result, whose type and layout PyTorch has worked out already.
_IN_THE_RESULT = {"dtype", "layout", "device", "pin_memory", "non_blocking", "memory_format"}


def lowers(*ops: str, moves: bool = False) -> Callable[[_Function], _Function]:
    """Registers `function(op, ...)` for ATen's "name.overload", or for each overload of "name".

    The function gets the schema's positional arguments in order, and the keyword-only ones by name.
    If the function has no parameter for an argument, any value but the default is refused. An op
    of tilewright._tensor is registered as it is where it has ATen's parameters.

    Set `moves` for an op that only moves or adds elements. The function then also lowers the op on
    complex tensors, by running once on the real parts and once on the imaginary parts.
    """

    def register(function: _Function) -> _Function:
        _REAL.update(dict.fromkeys(ops, function))
        if moves:
            _COMPLEX.update(dict.fromkeys(ops, _part_by_part(function)))
        return function

    return register


def lowers_complex(*ops: str) -> Callable[[_Function], _Function]:
    """Like `lowers`, but for calls in which an argument or the result is complex."""

    def register(function: _Function) -> _Function:
        _COMPLEX.update(dict.fromkeys(ops, function))
        return function

    return register


def has_lowering(target: Any) -> bool:
    return (_find(_REAL, target) or _find(_COMPLEX, target)) is not None


def lower(op: AtenOp, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    target: Any = op.node.target
    is_complex = _has_complex(args) or op.is_complex
    function = _find(_COMPLEX if is_complex else _REAL, target)
    if function is None:
        raise Refusal("is not supported" + " on complex tensors" * has_lowering(target))
    room, names = _parameters(function)
    positional, named = [], {}
    for n, wanted in enumerate(target._schema.arguments):
        default = wanted.default_value
        value = args[n] if n < len(args) else kwargs.get(wanted.name, default)
        if not wanted.kwarg_only and n < room:
            positional.append(value)
        elif wanted.kwarg_only and wanted.name in names:
            named[wanted.name] = value
        elif wanted.name not in _IN_THE_RESULT and not (value is default or value == default):
            raise Refusal(f"is supported only with {wanted.name}={default}")
    return function(op, *positional, **named)


def _find(table: Mapping[str, Lowering], target: Any) -> Lowering | None:
    schema = getattr(target, "_schema", None)
    if schema is None or schema.is_mutable or target.namespace not in _NAMESPACES:
        return None
    name = str(target).removeprefix("aten.").removeprefix(f"{TWINS}.")
    return table.get(name) or table.get(name.rpartition(".")[0])


@functools.cache
def _parameters(function: Lowering) -> tuple[float, set[str]]:
    """Returns how many positional arguments `function` takes after `op`, and the names of all its
    parameters.
    """
    parameters = inspect.signature(function).parameters
    kinds = [each.kind for each in parameters.values()]
    takes_any = inspect.Parameter.VAR_POSITIONAL in kinds
    room = kinds.count(inspect.Parameter.POSITIONAL_OR_KEYWORD) - 1
    return float("inf") if takes_any else room, set(parameters)


def _has_complex(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_has_complex, value))
    return isinstance(value, Complex)


def _part_by_part(function: Lowering) -> Lowering:
    def part_of(value: Any, part: str) -> Any:
        if isinstance(value, list | tuple):
            if _has_complex(value) and not all(map(_has_complex, value)):
                raise Refusal("mixes real and complex tensors")
            return [part_of(item, part) for item in value]
        return getattr(value, part) if isinstance(value, Complex) else value

    @functools.wraps(function)
    def both(op: AtenOp, *args: Any, **kwargs: Any) -> Any:
        if isinstance(args[0], Value) or (hasattr(op, "dtype") and not op.is_complex):
            raise Refusal("converts between real and complex numbers. Convert with .to() first")
        real, imag = (
            function(op, *(part_of(value, part) for value in args), **kwargs)
            for part in ("real", "imag")
        )
        return list(map(Complex, real, imag)) if isinstance(real, list) else Complex(real, imag)

    return both
