"""Node, the first argument of every lowering. It makes the Ops for a node's results, and checks the
sizes of its operands.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import onnx

import tilewright as tw
from tilewright._onnx.constants import Constants
from tilewright._onnx.files import ModelFile
from tilewright._tensor.builder import Builder, Op, Result
from tilewright._tensor.origins import Origin, Refusal
from tilewright._tensor.values import Order, Size, Value, holds, is_one, settled

Shape = Sequence[Size]


class SizeIsFixed(Exception):
    """A dynamic size must equal a fixed one, so the node is to be lowered again with that."""

    def __init__(self, dynamic: Size, fixed: int) -> None:
        self.dynamic, self.fixed = dynamic, fixed


class Walk(Protocol):
    """What a lowering may ask of the walk over the graph that has its node."""

    builder: Builder
    constants: Constants
    file: ModelFile

    def subgraph(
        self, graph: onnx.GraphProto, inputs: Sequence[Any], repeats: int
    ) -> list[Any]: ...

    def expanded(self, proto: onnx.NodeProto, inputs: Sequence[Any]) -> list[Any]: ...


class Node:
    def __init__(
        self,
        walk: Walk,
        proto: onnx.NodeProto,
        inputs: Sequence[Any],
        version: int,
        origin: Origin,
        result_names: dict[str, str],
    ) -> None:
        """`result_names` has the Func names that are kept for the model's outputs."""
        self._walk, self._proto, self._inputs, self._origin = walk, proto, inputs, origin
        self._result_names = result_names
        self.op_type, self.constants, self.file = proto.op_type, walk.constants, walk.file
        self.version = version
        """The opset in which this form of the op first appeared."""
        self.outputs = len(proto.output)

    def op(self, shape: Shape, dtype: tw.Type, order: Order | None = None) -> Op:
        """The Op for the node's first output."""
        return self.several(described(shape, dtype, order))

    def several(self, *results: Result) -> Op:
        """The Op for all the node's outputs. Results beyond the last output are dropped."""
        names = [self._result_names.get(name) for name in self._proto.output]
        # The model's outputs are row-major.
        kept = [
            described(it.shape, it.dtype) if name else it
            for it, name in zip(results, names, strict=False)
        ]
        op = _OutputOp(self._walk.builder, self._word(), self._origin, kept)
        op.reserved = names
        return op

    def step(self, role: str, shape: Shape, dtype: tw.Type, order: Order | None = None) -> Op:
        """An Op for a view, or for a tensor on the way to the node's outputs."""
        return self.steps(role, [described(shape, dtype, order)])

    def steps(self, role: str, results: Sequence[Result]) -> Op:
        """Like `step`, for an op with several results."""
        return Op(self._walk.builder, f"{self._word()}_{role}", self._origin, results)

    def input(self, n: int) -> Any:
        """An input as a tensor, even if the lowering gets its elements."""
        return self._inputs[n]

    def like(self, x: Value, dtype: tw.Type | None = None) -> Op:
        return self.op(x.shape, dtype or x.dtype, x.order)

    def subgraph(self, graph: onnx.GraphProto, inputs: Sequence[Any], repeats: int = 1) -> Any:
        """Lowers a graph of the node's, which is lowered `repeats` times in all."""
        return self._walk.subgraph(graph, inputs, repeats)

    def expanded(self) -> tuple[Any, ...]:
        """Lowers the function by which the standard defines the op."""
        return tuple(self._walk.expanded(self._proto, self._inputs))

    def require_positive(self, size: Size, wanted: str) -> None:
        """Refuses the node, or any call, in which `size` is not positive."""
        Op(self._walk.builder, self.op_type, self._origin, []).require_positive(size, wanted)

    def equal(self, a: Size, b: Size) -> Size:
        """Requires two sizes to be equal, and returns the simpler one."""
        if not holds(a == b):
            for gap in (a - b, b - a):
                self.require_positive(gap + 1, f"equal sizes, but has {a} and {b}")
        a, b = sorted((a, b), key=lambda size: 0 if isinstance(size, int) else len(str(size)))
        sizes = (size for x in self._inputs if isinstance(x, Value) for size in x.shape)
        if isinstance(a, int) and any(not isinstance(it, int) and holds(it == b) for it in sizes):
            raise SizeIsFixed(b, a)
        return a

    def broadcast(self, *shapes: Shape) -> list[Size]:
        """The shape that the shapes broadcast to. A dynamic size is never broadcast, so a call in
        which it is 1 and its partner is not fails.
        """
        result: list[Size] = [1] * max(map(len, shapes))
        for shape in shapes:
            for d in range(-len(shape), 0):
                if not is_one(shape[d]):
                    result[d] = shape[d] if is_one(result[d]) else self.equal(result[d], shape[d])
        return result

    def fits(self, x: Value | None, shape: Shape) -> None:
        """Requires `x`, if it is given, to broadcast to `shape`."""
        if x is not None and x.rank > len(shape):
            raise Refusal(f"has an operand of rank {x.rank}, where {len(shape)} is the most")
        for own, size in zip(reversed(x.shape) if x else (), reversed(shape), strict=False):
            if not is_one(own):
                self.equal(own, size)

    def _word(self) -> str:
        return self.op_type.lower()


class _OutputOp(Op):
    """An Op whose results take the names of the model's outputs, if they are such."""

    reserved: list[str | None]

    def __getitem__(self, n: int) -> Op:
        op = _OutputOp(self.builder, self.word, self.origin, [self._results[n]])
        op.reserved = [self.reserved[n]]
        return op

    def name(self, role: str = "") -> str:
        if not role and (name := self.reserved[0]) and self.builder.names.claim(name):
            return name
        return super().name(role)


def described(shape: Shape, dtype: tw.Type, order: Order | None = None) -> Result:
    sizes = tuple(settled(size) for size in shape)
    if any(holds(size < 0) for size in sizes):
        raise Refusal(f"would give the shape [{', '.join(map(str, sizes))}]")
    return Result(sizes, dtype, tuple(range(len(sizes))) if order is None else order)


def dimension(axis: int, rank: int) -> int:
    """A negative axis counts from the end."""
    if not -rank <= axis < rank:
        raise Refusal(f"has the axis {axis}, but its tensor has {rank} dimensions")
    return axis % rank


def dimensions(axes: Sequence[int], rank: int) -> list[int]:
    dims = [dimension(axis, rank) for axis in axes]
    if len(set(dims)) < len(dims):
        raise Refusal(f"repeats an axis in {list(axes)}")
    return dims


def chosen(name: str, value: Any, choices: Mapping[Any, Any]) -> Any:
    """What an attribute's value stands for."""
    if value not in choices:
        raise Refusal(f"is not supported with {name}={value}")
    return choices[value]
