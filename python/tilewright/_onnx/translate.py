"""Lowers the nodes of a graph in turn. Functions and subgraphs are inlined."""

import copy
import itertools
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

import onnx

from tilewright._onnx import (
    ops as ops,  # Importing the package registers every lowering.
    registry,
    standard,
)
from tilewright._onnx.constants import Constants
from tilewright._onnx.files import ModelFile
from tilewright._onnx.node import Node, SizeIsFixed
from tilewright._tensor.builder import Builder
from tilewright._tensor.origins import Origin, Refusal, report, written_at
from tilewright._tensor.values import Value, holds
from tilewright.errors import AlgorithmError

_DEEPEST = 24
"""How deeply functions and subgraphs may be nested."""
_MOST_REPEATS = 256
"""How many times the body of a loop may be unrolled, counting the loops around it."""
_MOST_INLINED = 50_000
"""How many nodes the bodies of functions and loops may come to."""


class Missing:
    """Stands for a tensor that could not be lowered. Its readers are then only checked."""


MISSING = Missing()


class _Reported(Exception):
    """A problem inside a function or a subgraph has been noted already."""


class Problems:
    """All that keeps a model from being imported. Nodes that fail alike share a line."""

    def __init__(self) -> None:
        self._found: dict[tuple[str, str], list[tuple[Origin, str]]] = {}

    def add(self, origin: Origin, subject: str, problem: object, node_name: str = "") -> None:
        self._found.setdefault((subject, str(problem)), []).append((origin, node_name))

    def raise_any(self, model_name: str) -> None:
        lines = []
        for (subject, problem), ((origin, name), *others) in self._found.items():
            places = [f"{name!r:.120}"] * bool(name) + [f"{len(others)} more"] * bool(others)
            where = f" ({' and '.join(places)})" if places else ""
            lines.append((origin, f"{subject}{where} {problem}."))
        if lines:
            raise report(model_name, lines)


@dataclass
class Walk:
    """The walk over one list of nodes: the model's own, a function's or a subgraph's."""

    file: ModelFile
    builder: Builder
    constants: Constants
    problems: Problems
    opsets: Mapping[str, int]
    scope: ChainMap[str, Any]
    """The tensors by name. A sequence is a list of them."""
    result_names: dict[str, str] = field(default_factory=dict)
    bindings: Mapping[str, onnx.AttributeProto] = field(default_factory=dict)
    """The attributes with which the function was called."""
    origin: Origin | None = None
    """The node of the model's own graph that is being lowered, with its position as the line."""
    depth: int = 0
    repeats: int = 1
    inlined: Iterator[int] = field(default_factory=itertools.count)

    def run(self, nodes: Sequence[onnx.NodeProto], outputs: Sequence[str]) -> list[Any]:
        needed = needed_for(nodes, outputs)
        for n, proto in enumerate(nodes, 1):
            if self.depth == 0:
                path = proto.name.rpartition("/")[0] if isinstance(proto.name, str) else ""
                self.origin = Origin(self.file.title, n, path)
            elif next(self.inlined) > _MOST_INLINED:
                problem = f"its functions and loops come to more than {_MOST_INLINED} nodes."
                raise self._origin().error(problem)
            if not needed.isdisjoint(proto.output):
                results = self._attempt(self._resolved(proto))
                self.scope.update(zip(proto.output, results, strict=False))
        return [self._tensor(name) for name in outputs]

    def subgraph(self, graph: onnx.GraphProto, inputs: Sequence[Any], repeats: int) -> list[Any]:
        if self.repeats * repeats > _MOST_REPEATS:
            raise Refusal(f"would be unrolled more than {_MOST_REPEATS} times")
        if len(inputs) != len(graph.input):
            raise Refusal(f"has {len(inputs)} tensors for a graph of {len(graph.input)} inputs")
        own = {it.name: self.constants.constant(self.file.array(it)) for it in graph.initializer}
        own |= {given.name: it for given, it in zip(graph.input, inputs, strict=True)}
        inner = replace(self._nested(), scope=self.scope.new_child(own))
        inner.repeats *= repeats
        return _complete(inner.run(graph.node, [it.name for it in graph.output]))

    def expanded(self, proto: onnx.NodeProto, inputs: Sequence[Any]) -> list[Any]:
        schema = standard.schema_of(proto, self.opsets)
        function = standard.function_for(proto, schema, self.opsets[""], inputs)
        return self._called(function, proto, inputs)

    def _called(
        self, function: onnx.FunctionProto, proto: onnx.NodeProto, inputs: Sequence[Any]
    ) -> list[Any]:
        inner = replace(
            self._nested(),
            opsets={**self.opsets, **standard.opsets_of(function)},
            scope=ChainMap(dict(itertools.zip_longest(function.input, inputs))),
            bindings={it.name: it for it in (*function.attribute_proto, *proto.attribute)},
        )
        pairs = zip(function.output, proto.output, strict=False)
        return _complete(inner.run(function.node, [given and own for own, given in pairs]))

    def _nested(self) -> Self:
        if self.depth >= _DEEPEST:
            raise self._origin().error("a function calls itself, or graphs are nested too deeply.")
        return replace(self, result_names={}, depth=self.depth + 1)

    def _attempt(self, proto: onnx.NodeProto) -> Sequence[Any]:
        try:
            with written_at(self._origin()):
                results = self._lowered(proto, [self._tensor(name) for name in proto.input])
            if any(proto.output[len(results) :]):
                raise Refusal(f"is not supported with {len(proto.output)} outputs")
            return results
        except Refusal as refusal:
            self.problems.add(self._origin(), proto.op_type, refusal, proto.name)
        except _Reported:
            pass
        return [MISSING] * len(proto.output)

    def _lowered(self, proto: onnx.NodeProto, inputs: Sequence[Any]) -> Sequence[Any]:
        for function in self.file.model.functions:
            if (function.domain, function.name) == (proto.domain, proto.op_type) and (
                function.overload == proto.overload
            ):
                return self._called(function, proto, inputs)
        schema, opset = standard.schema_of(proto, self.opsets), self.opsets[""]
        if any(it is MISSING for it in inputs):
            self._check_only(proto, schema)
            raise _Reported
        standard.check(proto, schema, opset, inputs)
        try:
            results = self._by_its_lowering(proto, schema, inputs)
        except Refusal:
            if (folded := self.constants.folded(proto, opset, inputs)) is None:
                raise
            return folded
        return self.constants.follow(proto, opset, inputs, results[: len(proto.output)])

    def _by_its_lowering(
        self, proto: onnx.NodeProto, schema: onnx.defs.OpSchema, inputs: Sequence[Any]
    ) -> Sequence[Any]:
        if (attributes := _attributes(proto, schema)) is None:
            return self.expanded(proto, inputs)
        node = Node(self, proto, inputs, schema.since_version, self._origin(), self.result_names)
        try:
            results = registry.lower(node, schema, inputs, attributes)
        except SizeIsFixed as found:
            return self._by_its_lowering(proto, schema, [_with_size(it, found) for it in inputs])
        except AlgorithmError as error:
            reason = str(error).removeprefix(f"{self._origin()}: ").splitlines()[0]
            raise Refusal(f"cannot be expressed: {reason.rstrip('.')}") from error
        except (ValueError, IndexError, ArithmeticError) as error:
            raise Refusal(
                f"has inputs and attributes that do not fit together ({error})"
            ) from error
        return results if isinstance(results, tuple) else [results]

    def _check_only(self, proto: onnx.NodeProto, schema: onnx.defs.OpSchema) -> None:
        """Finds what can be said without the node's inputs."""
        _attributes(proto, schema)
        for graph in _graphs_of(proto):
            with suppress(_Reported):
                self.subgraph(graph, [MISSING] * len(graph.input), 1)

    def _resolved(self, proto: onnx.NodeProto) -> onnx.NodeProto:
        """The node, with the values of the attributes that it takes from its function's caller."""
        if not any(it.ref_attr_name for it in proto.attribute):
            return proto
        resolved = copy.deepcopy(proto)
        del resolved.attribute[:]
        for own in proto.attribute:
            if value := self.bindings.get(own.ref_attr_name) if own.ref_attr_name else own:
                resolved.attribute.append(value)
                resolved.attribute[-1].name = own.name
        return resolved

    def _tensor(self, name: str) -> Any:
        if name and name not in self.scope:
            self.problems.add(
                self._origin(), f"the tensor {name!r}", "is read before it is defined"
            )
            self.scope[name] = MISSING
        return self.scope[name] if name else None

    def _origin(self) -> Origin:
        return self.origin or Origin(self.file.title, 0)


def needed_for(nodes: Sequence[onnx.NodeProto], outputs: Sequence[str]) -> set[str]:
    """The names of the tensors that the outputs depend on."""
    needed = {*outputs} - {""}
    for proto in reversed(nodes):
        if not needed.isdisjoint(proto.output):
            needed.update(filter(None, proto.input))
            for graph in _graphs_of(proto):
                needed |= needed_for(graph.node, [it.name for it in graph.output])
    return needed


def _attributes(proto: onnx.NodeProto, schema: onnx.defs.OpSchema) -> dict[str, Any] | None:
    """The attributes for the op's lowering, or None if its function stands in for one."""
    if proto.op_type in registry.LOWERINGS and schema.since_version <= registry.NEWEST_OPSET:
        return registry.attributes_of(proto, schema)
    if not standard.has_function(schema):
        raise Refusal(ops.why_unsupported(proto.op_type))
    return None


def _with_size(x: Any, found: SizeIsFixed) -> Any:
    """The language lets a fixed axis read a dynamic tensor, and checks each call. It does not let a
    dynamic axis read a fixed tensor, such as a weight.
    """
    if not isinstance(x, Value) or not any(holds(size == found.dynamic) for size in x.shape):
        return x
    shape = tuple(found.fixed if holds(size == found.dynamic) else size for size in x.shape)
    return replace(x, shape=shape, rows_of=None, multiple_of=None)


def _graphs_of(proto: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [it.g for it in proto.attribute if it.type == it.GRAPH]


def _complete(results: list[Any]) -> list[Any]:
    if any(it is MISSING for it in results):
        raise _Reported
    return results
