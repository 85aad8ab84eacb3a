"""Makes a pipeline of a graph: its inputs and initializers are arguments, its outputs results."""

import functools
from collections import ChainMap
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx

import tilewright as tw
from tilewright._library.model import Leaf, Model, Parameter, Weight
from tilewright._onnx import standard
from tilewright._onnx.constants import Constants
from tilewright._onnx.dims import Dims, user_inputs
from tilewright._onnx.element_types import type_numbered
from tilewright._onnx.files import ModelFile
from tilewright._onnx.translate import MISSING, Problems, Walk, needed_for
from tilewright._tensor.assembly import Assembly
from tilewright._tensor.builder import Builder, Tf32
from tilewright._tensor.origins import Origin, Refusal, written_at
from tilewright._tensor.values import Value


def import_model(file: ModelFile, dims: Dims, name: str, tf32: bool) -> tw.Pipeline:
    builder, origin = Builder(dims.names, Tf32(tf32, tf32, tf32)), Origin(file.title, 0)
    with written_at(origin):
        pipeline = _Boundary(file, dims, builder).pipeline(name)
    with written_at(origin):
        return dims.narrowed(pipeline, builder.requirements)


class _Boundary:
    def __init__(self, file: ModelFile, dims: Dims, builder: Builder) -> None:
        self._file, self._graph, self._dims, self._builder = file, file.model.graph, dims, builder
        self._assembly = Assembly(builder)
        self._constants, self._problems = Constants(self._assembly), Problems()
        self._scope: dict[str, Any] = {}
        self._origin = Origin(file.title, 0)

    def pipeline(self, name: str) -> tw.Pipeline:
        graph, inputs = self._graph, user_inputs(self._graph)
        outputs = [it.name for it in graph.output]
        for given in inputs:
            self._declare("input", given.name, functools.partial(self._input, given))
        names = {it: self._builder.names.reserve(str(it)) for it in dict.fromkeys(outputs)}
        unused = self._declare_weights(needed_for(graph.node, outputs))
        opsets, scope = standard.opsets_of(self._file.model), ChainMap(self._scope)
        walk = Walk(
            self._file, self._builder, self._constants, self._problems, opsets, scope, names
        )
        values = dict(zip(outputs, walk.run(graph.node, outputs), strict=True))
        for output, value in values.items():
            if not isinstance(value, Value) and value is not MISSING:
                self._problems.add(self._origin, f"the output {output!r}", "is not a tensor")
        self._problems.raise_any(name)
        with written_at(self._origin):
            leaves = {it: self._result(value, names[it]) for it, value in values.items()}
            parameters = [
                Parameter(it.name, Leaf(self._scope[it.name].tensor.name)) for it in inputs
            ]
            result = leaves[outputs[0]] if len(outputs) == 1 else tuple(map(leaves.get, outputs))
            return self._assembly.pipeline(
                name, Model({}, tuple(parameters), result, unused=unused)
            )

    def _declare(self, kind: str, name: str, make: Callable[[], Value]) -> None:
        try:
            if name in self._scope or not isinstance(name, str):
                raise Refusal("has a damaged name, or is defined twice")
            self._scope[name] = make()
        except Refusal as refusal:
            self._scope[name] = MISSING
            self._problems.add(self._origin, f"the {kind}", refusal, name)

    def _input(self, given: onnx.ValueInfoProto) -> Value:
        if not given.type.HasField("tensor_type"):
            raise Refusal("is not a tensor")
        dtype = type_numbered(given.type.tensor_type.elem_type)
        if (shape := self._dims.shapes.get(given.name)) is None:
            raise Refusal("has no shape. Give it one, in which any size may be a name")
        name = self._builder.names.fresh(given.name)
        return self._assembly.input(name, dtype, shape, tuple(range(len(shape))))

    def _declare_weights(self, needed: set[str]) -> tuple[Weight, ...]:
        """Returns the initializers that the pipeline does not hold. A checkpoint may have them."""
        unused = []
        for tensor in self._graph.initializer:
            if tensor.name in needed:
                self._declare("weight", tensor.name, functools.partial(self._weight, tensor))
            if tensor.name not in needed or 0 in tensor.dims:
                unused.append(Weight(np.empty(0), (str(tensor.name),)))
        for sparse in self._graph.sparse_initializer:
            if sparse.values.name in needed:
                self._declare("weight", sparse.values.name, _refuse_sparse)
        return tuple(unused)

    def _weight(self, tensor: onnx.TensorProto) -> Value:
        type_numbered(tensor.data_type)
        return self._constants.weight(tensor.name, self._file.array(tensor))

    def _result(self, value: Value, name: str) -> Leaf:
        order = tuple(range(value.rank))
        if self._builder.names.claim(name):
            value = self._builder.copy(name, value, order)
        return Leaf(self._assembly.result(value, order, name))


def _refuse_sparse() -> Value:
    raise Refusal("is sparse, which is not supported")
