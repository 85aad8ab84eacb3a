"""What the standard says about a node: its op's schema, whether the node obeys that, and the
function that defines the op, if it has one.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import onnx

from tilewright._onnx.element_types import number_of
from tilewright._tensor.origins import Refusal
from tilewright._tensor.values import Value

Schema: TypeAlias = Any
"""An onnx.defs.OpSchema, whose type stubs lack all that concerns functions."""

STANDARD = ("", "ai.onnx")
_INVALID = (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, ValueError)


def opsets_of(owner: onnx.ModelProto | onnx.FunctionProto) -> dict[str, int]:
    return {"" if it.domain in STANDARD else it.domain: it.version for it in owner.opset_import}


def schema_of(proto: onnx.NodeProto, opsets: Mapping[str, int]) -> Schema:
    if proto.domain == "com.microsoft":
        raise Refusal("is one of ONNX Runtime's own ops. Use the model from before its optimiser")
    if proto.domain not in STANDARD:
        raise Refusal(f"is of the domain {proto.domain}, which is not supported")
    opset = opsets.get("", 0)
    if opset > onnx.defs.onnx_opset_version():
        raise Refusal(f"is of opset {opset}, which onnx {onnx.__version__} lacks. Upgrade onnx")
    if not isinstance(proto.op_type, str) or not onnx.defs.has(proto.op_type, max(opset, 0), ""):
        raise Refusal(f"is no op of opset {opset}")
    return onnx.defs.get_schema(proto.op_type, opset, "")


def has_function(schema: Schema) -> bool:
    return bool(schema.has_function or schema.has_context_dependent_function)


def check(proto: onnx.NodeProto, schema: Schema, opset: int, inputs: Sequence[Any]) -> None:
    """Refuses a node whose attributes, types or fixed shapes the standard does not allow."""
    if schema.deprecated or any(it.type in (it.GRAPH, it.TENSOR) for it in proto.attribute):
        return  # ONNX would reject the first, and needs the rest of the model for the others.
    types = {name: _type_of(it) for name, it in zip(proto.input, inputs, strict=True) if name}
    if not all(it.WhichOneof("value") for it in types.values()):
        return
    alone = onnx.NodeProto(op_type=proto.op_type, input=proto.input, output=proto.output)
    alone.attribute.extend(proto.attribute)
    opsets = [onnx.helper.make_opsetid("", opset)]
    try:
        onnx.shape_inference.infer_node_outputs(schema, alone, types, opset_imports=opsets)
    except _INVALID as error:
        reason = re.sub(r"\[\w+Error\] ", "", str(error).strip().splitlines()[0])
        raise Refusal(f"is not valid: {reason.rstrip('. '):.300}") from None


def function_for(
    proto: onnx.NodeProto, schema: Schema, opset: int, inputs: Sequence[Any]
) -> onnx.FunctionProto:
    """The newest definition that suits the opset. It may depend on the node's types."""
    if schema.has_context_dependent_function:
        version = _newest(schema.context_dependent_function_opset_versions, opset)
        types = [_type_of(it).SerializeToString() for it in inputs]
        content = schema.get_context_dependent_function_with_opset_version(
            version, proto.SerializeToString(), types
        )
    else:
        version = _newest(schema.function_opset_versions, opset)
        content = schema.get_function_with_opset_version(version)
    function: onnx.FunctionProto = onnx.FunctionProto.FromString(content)
    if not function.node:
        raise Refusal("is not supported with these attributes and types")
    if not function.opset_import:
        function.opset_import.add(domain="", version=version)
    defaults = (it.default_value for it in schema.attributes.values())
    function.attribute_proto.extend(it for it in defaults if it.name)
    return function


def _newest(versions: Sequence[int], opset: int) -> int:
    return max((it for it in versions if it <= opset), default=min(versions))


def _type_of(value: Any) -> onnx.TypeProto:
    if not isinstance(value, Value):
        return onnx.TypeProto()
    shape = [size if isinstance(size, int) else None for size in value.shape]
    return onnx.helper.make_tensor_type_proto(number_of(value.dtype), shape)
