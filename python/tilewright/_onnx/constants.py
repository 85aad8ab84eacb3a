"""The tensors whose elements are known at import: literals, weights, sizes, and what follows.

Small ones are computed at once and written into the algorithm. Larger ones are computed only if an
op needs their elements, or has no lowering. ONNX's reference implementation does the computing. The
library could not do it again, so each weight that it reads is frozen.
"""

import functools
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

import tilewright as tw
from tilewright._library.frameworks import digest_of
from tilewright._library.model import Weight
from tilewright._onnx import symbolic
from tilewright._onnx.element_types import numpy_type_of, type_of_array
from tilewright._onnx.symbolic import Ratio, Unknown
from tilewright._tensor.assembly import Assembly
from tilewright._tensor.types import Expr, converted
from tilewright._tensor.values import Index, Read, Size, Value, flattened, settled

_MOST_ELEMENTS = 16
"""A literal has at most this many elements, which suffices for the pads of 8 dimensions."""
_RANDOM = ("Bernoulli", "Dropout", "Multinomial", "Random")
_EAGERLY = {*symbolic.OPS, "ConstantOfShape", "CumSum", "Pad", "Pow", "Range", "Reciprocal", "Sqrt"}
"""The ops with which models compute sizes and scales."""


class Constants:
    def __init__(self, assembly: Assembly) -> None:
        self._assembly = assembly
        self._arrays: dict[Value, Callable[[], Any]] = {}
        self._literals: set[Value] = set()
        self._held: dict[tuple[Any, ...], Value] = {}

    def weight(self, key: str, array: Any) -> Value:
        """Declares an initializer. Exporters make those of sizes and of scalars such as an epsilon
        too. They are frozen at once, and become literals.
        """
        dtype = type_of_array(array)
        if array.size == 0:
            return self.constant(array)
        is_a_literal = array.ndim == 0 or (_is_small(array.shape) and dtype in (tw.i32, tw.i64))
        weight = Weight(array, (key,), optional=is_a_literal)
        value = self._assembly.weight(weight, dtype, array.shape, tuple(range(array.ndim)))
        name = value.tensor.name

        def frozen() -> Any:
            self._assembly.weights[name] = replace(weight, frozen_at=digest_of(array))
            return array

        self._arrays[value] = functools.cache(frozen)
        return self.constant(frozen()) if is_a_literal else value

    def constant(self, array: Any, dtype: tw.Type | None = None) -> Value:
        """A tensor with these elements. An array of symbolic.py needs its `dtype`."""
        dtype, order = dtype or type_of_array(array), tuple(range(array.ndim))
        if array.dtype == object or _is_small(array.shape):
            value = Value(array.shape, dtype, _listed(array, dtype), order, positional=True)
            self._literals.add(value)
        elif formula := _formula_for(array, dtype):
            value = Value(array.shape, dtype, formula, order, positional=True)
        elif (key := (array.shape, dtype, digest_of(array))) in self._held:
            return self._held[key]
        else:
            value = self._held[key] = self._assembly.weight(
                Weight(array), dtype, array.shape, order
            )
        self._arrays[value] = lambda: array
        return value

    def sizes(self, sizes: Sequence[Size], shape: Sequence[int]) -> Value:
        elements = [Ratio(size, is_a_size=True) for size in sizes]
        return self.constant(symbolic.array_of(elements, shape, tw.i64), tw.i64)

    def elements(self, value: Value) -> Any:
        """The tensor as an array, perhaps one of symbolic.py, or None if it is not known."""
        try:
            return self._arrays[value]() if value in self._arrays else None
        except Unknown:
            return None

    def number(self, value: Any) -> Any:
        """A literal's only element, if that is a fixed number, and otherwise `value` itself."""
        if not isinstance(value, Value) or value not in self._literals:
            return value
        array = self._arrays[value]()
        return array.item() if array.size == 1 and array.dtype != object else value

    def follow(
        self, node: onnx.NodeProto, opset: int, inputs: Sequence[Any], results: Sequence[Any]
    ) -> list[Any]:
        """Notes the lowered `results` that are known. Returns them, with small ones as literals."""
        is_fixed = all(isinstance(it, Value) and _is_fixed(it.shape) for it in results)
        if not is_fixed or not inputs or not self._determine(node, inputs):
            return list(results)
        outputs = functools.cache(lambda: self._computed(node, opset, inputs, results))
        is_literal = all(it is None or it in self._literals for it in inputs)
        if is_literal and node.op_type in _EAGERLY and all(_is_small(it.shape) for it in results):
            with suppress(Unknown):
                return [
                    self.constant(array, it.dtype)
                    for array, it in zip(outputs(), results, strict=False)
                ]
        else:
            for n, value in enumerate(results):
                self._arrays.setdefault(value, functools.partial(lambda n: outputs()[n], n))
        return list(results)

    def folded(self, node: onnx.NodeProto, opset: int, inputs: Sequence[Any]) -> list[Any] | None:
        """The results of a node that could not be lowered, if they are known."""
        if not inputs or not self._determine(node, inputs):
            return None
        try:
            arrays = [it and self._arrays[it]() for it in inputs]
            return [self.constant(it) for it in _on_numbers(node, opset, arrays)]
        except Unknown:
            return None

    def _determine(self, node: onnx.NodeProto, inputs: Sequence[Any]) -> bool:
        """Whether known inputs determine the node's results."""
        is_pure = not node.op_type.startswith(_RANDOM) and not any(
            it.type == it.GRAPH for it in node.attribute
        )
        tensors = [it for it in inputs if it is not None]
        return is_pure and all(isinstance(it, Value) and it in self._arrays for it in tensors)

    def _computed(
        self, node: onnx.NodeProto, opset: int, inputs: Sequence[Any], results: Sequence[Value]
    ) -> list[Any]:
        arrays = [it and self._arrays[it]() for it in inputs]
        on_numbers = functools.partial(_on_numbers, node, opset)
        if any(it is not None and it.dtype == object for it in arrays):
            return symbolic.evaluate(node, arrays, results, on_numbers)
        outputs = on_numbers(arrays)
        if [it.shape for it in outputs] != [it.shape for it in results]:
            raise Unknown
        return [a.astype(numpy_type_of(it.dtype)) for a, it in zip(outputs, results, strict=True)]


def _on_numbers(node: onnx.NodeProto, opset: int, arrays: Sequence[Any]) -> list[Any]:
    if any(it is not None and it.dtype == object for it in arrays):
        raise Unknown
    # One tensor may be two of the inputs, and symbolic.py then gives it two arrays.
    names = [f"input{n}" * (it is not None) for n, it in enumerate(arrays)]
    outputs = [f"output{n}" for n in range(len(node.output))]
    alone = onnx.NodeProto(op_type=node.op_type, input=names, output=outputs)
    alone.attribute.extend(node.attribute)
    given = {name: np.asarray(it) for name, it in zip(names, arrays, strict=True) if name}
    function = onnx.FunctionProto(node=[alone], input=given, output=outputs)
    function.opset_import.add(domain="", version=opset)
    try:
        with np.errstate(all="ignore"):
            results = ReferenceEvaluator(function).run(None, given, attributes={})
        return [np.array(it, order="C") for it in results]
    except Exception as error:  # The reference implementation has no error type of its own.
        raise Unknown from error


def _is_fixed(shape: Sequence[Size]) -> bool:
    return all(isinstance(size, int) for size in shape)


def _is_small(shape: Sequence[int]) -> bool:
    return math.prod(shape) <= _MOST_ELEMENTS


def _listed(array: Any, dtype: tw.Type) -> Read:
    def expression(element: Any) -> Expr:
        if not isinstance(element, Ratio):
            return converted(element, dtype)
        if dtype == tw.boolean:
            return element.over > 0
        value = converted(element.over, dtype)
        return value if element.under == 1 else converted(value / element.under, dtype)

    def read(at: Index) -> Expr:
        elements = [*array.astype(object).flat] or [0]
        position = settled(flattened(at, array.shape))
        if isinstance(position, int):  # It is out of range only in a branch that is not taken.
            return expression(elements[position % len(elements)])
        value = expression(elements[-1])
        for n in reversed(range(len(elements) - 1)):
            value = tw.select(position == n, expression(elements[n]), value)
        return converted(value, dtype)

    is_plain = array.size > 1 and array.dtype != object
    return (is_plain and _formula_for(array, dtype)) or read


def _formula_for(array: Any, dtype: tw.Type) -> Read | None:
    """Recognises what exporters fold full, arange and tril into. As a formula of the indices, such
    a tensor needs no memory, and a causal mask lets attention skip tiles.
    """
    first = array.flat[0].item()
    bits = array.view(f"u{array.itemsize}")
    if (bits == bits.flat[0]).all():
        return lambda at: converted(first, dtype)
    if dtype in (tw.i32, tw.i64) and abs(first) < 2**31:
        step = array.flat[1].item() - first
        if abs(step) < 2**31 and (array.ravel() == first + step * np.arange(array.size)).all():
            return lambda at: converted(first + step * flattened(at, array.shape), dtype)
    if array.ndim > 1 and array.size == math.prod(array.shape[-2:]):
        matrix, corner = bits.reshape(array.shape[-2:]), array.shape[-1] - 1
        if (
            matrix == np.where(np.tri(*matrix.shape, dtype=np.bool_), *matrix[0, [0, corner]])
        ).all():
            below, above = converted(first, dtype), converted(array.flat[corner].item(), dtype)
            return lambda at: converted(tw.select(at[-1] <= at[-2], below, above), dtype)
    return None
