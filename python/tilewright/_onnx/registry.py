"""The table from ONNX's ops to their lowerings. An attribute that a lowering does not handle is
refused, never ignored.
"""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, TypeAlias, TypeVar

import onnx

from tilewright._onnx.node import Node
from tilewright._onnx.symbolic import Ratio
from tilewright._tensor.origins import Refusal
from tilewright._tensor.values import Value

Lowering = Callable[..., Any]
_Function = TypeVar("_Function", bound=Lowering)

Sizes: TypeAlias = Annotated[Any, "sizes"]
"""Marks an input whose elements the lowering gets as a flat list of ints and dynamic sizes."""
Numbers: TypeAlias = Annotated[Any, "numbers"]
"""Marks an input whose elements the lowering gets as a flat list of fixed numbers."""

NEWEST_OPSET = 29
"""An op that changed after this opset may mean something that its lowering does not know."""

LOWERINGS: dict[str, Lowering] = {}
_WITHOUT_EFFECT = {"consumed_inputs"}


def lowers(*op_types: str) -> Callable[[_Function], _Function]:
    """Registers `function(node, *inputs, **attributes)`, which returns a Value or a tuple of them.

    An input that is left out is None. Attributes are keyword-only, and have the standard's
    defaults. Where an older opset has an attribute in the place of an input, as Squeeze has `axes`,
    the input's parameter has that attribute's name, and gets either.
    """

    def register(function: _Function) -> _Function:
        LOWERINGS.update(dict.fromkeys(op_types, function))
        return function

    return register


def attributes_of(proto: onnx.NodeProto, schema: onnx.defs.OpSchema) -> dict[str, Any]:
    """The attributes for the node's lowering. Raises Refusal if it would not honour them all."""
    parameters = _parameters(LOWERINGS[proto.op_type])
    defaults = {
        name: _plain(it.default_value)
        for name, it in schema.attributes.items()
        if it.default_value.name
    }
    values = defaults | {it.name: _plain(it) for it in proto.attribute}
    ignored = [
        f"{name}={value!s:.40}"
        for name, value in values.items()
        if name not in {*parameters, *_WITHOUT_EFFECT} and value != defaults.get(name)
    ]
    if ignored:
        raise Refusal(f"is not supported with {' and '.join(ignored)}")
    return {name: value for name, value in values.items() if name in parameters}


def lower(
    node: Node, schema: onnx.defs.OpSchema, inputs: Sequence[Any], attributes: Mapping[str, Any]
) -> Any:
    function = LOWERINGS[node.op_type]
    positional, named = list[Any](), {}
    for n, (name, parameter) in enumerate(_parameters(function).items()):
        if parameter.kind == parameter.VAR_POSITIONAL:
            positional += inputs[n:]
        elif parameter.kind == parameter.KEYWORD_ONLY:
            if name in attributes or parameter.default is parameter.empty:
                named[name] = attributes.get(name)
        elif parameter.annotation not in (Sizes, Numbers):
            positional.append(inputs[n] if n < len(inputs) else attributes.get(name))
        elif n < len(inputs) and inputs[n] is not None:
            is_fixed = parameter.annotation is Numbers
            positional.append(listed(node, inputs[n], schema.inputs[n].name, is_fixed))
        else:
            given = attributes.get(name)
            positional.append(given if isinstance(given, list | None) else [given])
    if any(it is not None for it in inputs[len(positional) :]):
        raise Refusal(f"is not supported with the input {schema.inputs[len(positional)].name}")
    return function(node, *positional, **named)


def inputs_read_at_import(op_type: str) -> list[int]:
    """The positions of the inputs that must not depend on data."""
    parameters = _parameters(LOWERINGS[op_type]).values() if op_type in LOWERINGS else ()
    return [n for n, it in enumerate(parameters) if it.annotation in (Sizes, Numbers)]


def listed(node: Node, value: Value, name: str, is_fixed: bool) -> list[Any]:
    array = node.constants.elements(value)
    if array is None:
        raise Refusal(
            f"needs its input {name} at import, but that depends on data, or on a dynamic size in "
            "a way that cannot be followed. Fix the dims, or make the input a constant"
        )
    elements = [*array.astype(object).flat]
    if any(isinstance(it, Ratio) and (is_fixed or it.under != 1) for it in elements):
        raise Refusal(f"needs its input {name} to be fixed, but it is dynamic. Fix the dims")
    return [it.over if isinstance(it, Ratio) else it for it in elements]


@functools.cache
def _parameters(function: Lowering) -> dict[str, inspect.Parameter]:
    return dict([*inspect.signature(function).parameters.items()][1:])


def _plain(attribute: onnx.AttributeProto) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    if attribute.type == attribute.STRINGS:
        return [it.decode(errors="replace") for it in value]
    return value.decode(errors="replace") if attribute.type == attribute.STRING else value
