"""If, Loop and Scan, whose graphs are inlined."""

import functools
from typing import Any

import numpy as np
import onnx

import tilewright as tw
from tilewright._onnx.node import Node, dimension
from tilewright._onnx.ops.sequences import stacked
from tilewright._onnx.registry import Numbers, lowers
from tilewright._tensor.ops import elementwise, views
from tilewright._tensor.origins import Refusal
from tilewright._tensor.values import Value, same_shape

Ints = list[int] | None


def _fixed(node: Node, x: Any) -> Any:
    """The only element of a tensor, if it is known at import, and otherwise None."""
    array = node.constants.elements(x) if isinstance(x, Value) else None
    return None if array is None or array.dtype == object else array.item()


@lowers("If")
def branch(
    node: Node, condition: Value, *, then_branch: onnx.GraphProto, else_branch: onnx.GraphProto
) -> tuple[Any, ...]:
    """If the condition is not known at import, both branches are computed."""
    if (known := _fixed(node, condition)) is not None:
        return tuple(node.subgraph(then_branch if known else else_branch, []))
    pairs = [*zip(node.subgraph(then_branch, []), node.subgraph(else_branch, []), strict=True)]
    for a, b in pairs:
        are_tensors = isinstance(a, Value) and isinstance(b, Value)
        if not are_tensors or a.dtype != b.dtype or not same_shape(a.shape, b.shape):
            raise Refusal(
                "has branches of different shapes, and a condition that is not known at import. "
                "If the condition is on sizes, narrow the dims"
            )
    truth = Value((), tw.boolean, lambda at: condition.read([0] * condition.rank), ())
    return tuple(elementwise.where(node.step("", a.shape, a.dtype), truth, a, b) for a, b in pairs)


@lowers("Loop")
def loop(
    node: Node, trips: Numbers, condition: Value | None, *carried: Any, body: onnx.GraphProto
) -> tuple[Any, ...]:
    """Unrolls a loop whose number of steps is known at import."""
    going, steps = condition or node.constants.constant(np.array(True)), list[list[Value]]()
    while not trips or len(steps) < trips[0]:
        if (known := _fixed(node, going)) is None:
            raise Refusal("ends on a condition that is not known at import")
        if not known:
            break
        step = node.constants.constant(np.array(len(steps), np.int64))
        going_on, *results = node.subgraph(body, [step, going, *carried], len(steps) + 1)
        going = going_on if condition else going
        carried, shown = tuple(results[: len(carried)]), results[len(carried) :]
        steps.append(shown)
    if not steps and node.outputs > len(carried):
        raise Refusal("has no steps, from which to take the shapes of its outputs")
    return *carried, *(stacked(node, each, 0) for each in zip(*steps, strict=True))


@lowers("Scan")
def scan(
    node: Node,
    *operands: Value,
    body: onnx.GraphProto,
    num_scan_inputs: int,
    scan_input_axes: Ints,
    scan_input_directions: Ints,
    scan_output_axes: Ints,
    scan_output_directions: Ints,
) -> tuple[Any, ...]:
    """Unrolls a scan of a fixed length."""
    if node.version < 9:
        raise Refusal("is supported from opset 9")
    states, inputs = list(operands[:-num_scan_inputs]), operands[-num_scan_inputs:]
    zeros = [0] * len(inputs)
    dims = [dimension(it, x.rank) for x, it in zip(inputs, scan_input_axes or zeros, strict=True)]
    length = functools.reduce(node.equal, (x.shape[d] for x, d in zip(inputs, dims, strict=True)))
    if not isinstance(length, int) or length == 0:
        raise Refusal("needs a fixed length of at least 1. Fix the dims")
    steps = []
    for t in range(length):
        rows = [
            views.select(
                node.step("row", x.shape[:d] + x.shape[d + 1 :], x.dtype), x, d, ~t if back else t
            )
            for x, d, back in zip(inputs, dims, scan_input_directions or zeros, strict=True)
        ]
        results = node.subgraph(body, [*states, *rows], length)
        states, shown = results[: len(states)], results[len(states) :]
        steps.append(shown)
    zeros = [0] * len(steps[0])
    outputs = zip(*steps, strict=True), scan_output_axes or zeros, scan_output_directions or zeros
    return *states, *(
        stacked(node, each[::-1] if back else each, axis)
        for each, axis, back in zip(*outputs, strict=True)
    )
