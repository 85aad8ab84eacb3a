"""LSTM, GRU and RNN."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tilewright as tw
from tilewright._onnx.node import Node, chosen, described
from tilewright._onnx.ops.shapes import permuted, reshaped
from tilewright._onnx.registry import lowers
from tilewright._tensor.ops import creation, functions, recurrent
from tilewright._tensor.origins import Refusal
from tilewright._tensor.types import Expr
from tilewright._tensor.values import Index, Read, Size, Value

Maybe = Value | None


class _Cell(NamedTuple):
    run: Callable[..., list[Value]]
    gates: Sequence[int]
    """For each gate in the order of tilewright._tensor, its place in ONNX's weights."""
    activations: Sequence[str]


_CELLS = {
    "LSTM": _Cell(recurrent.lstm, (0, 2, 3, 1), ("Sigmoid", "Tanh", "Tanh")),
    "GRU": _Cell(recurrent.gru, (1, 0, 2), ("Sigmoid", "Tanh")),
    "RNN": _Cell(recurrent.rnn, (0,), ("Tanh",)),
}
_ACTIVATIONS: dict[str, tuple[Callable[..., Expr], Sequence[float]]] = {
    "relu": (tw.relu, ()),
    "tanh": (tw.tanh, ()),
    "sigmoid": (tw.sigmoid, ()),
    "softsign": (lambda x: x / (1 + abs(x)), ()),
    "softplus": (lambda x: functions.softplus(x, 1, 40), ()),
    "leakyrelu": (functions.leaky_relu, (0.01,)),
    "elu": (functions.elu, (1.0,)),
    "thresholdedrelu": (lambda x, alpha: tw.select(x > alpha, x, 0), (1.0,)),
    "affine": (lambda x, alpha, beta: x * alpha + beta, (1.0, 0.0)),
    "scaledtanh": (lambda x, alpha, beta: alpha * tw.tanh(x * beta), (1.0, 1.0)),
    "hardsigmoid": (lambda x, alpha, beta: tw.clamp(x * alpha + beta, 0, 1), (0.2, 0.5)),
}
"""Each function, with the defaults of as many of alpha and beta as it takes."""


def _activations(
    names: Sequence[str], each: int, supplies: Sequence[Sequence[float]], clip: float | None
) -> list[Callable[[Expr], Expr]]:
    """`names` has `each` functions for every direction. Each takes what it needs of the alphas and
    the betas in `supplies`. `clip` bounds the sums for the gates and the candidate.
    """
    sources, settings = [iter(it) for it in supplies], list[Any]()
    for name in names:
        function, defaults = chosen("activations", name.lower(), _ACTIVATIONS)
        settings.append((function, *map(next, sources, defaults)))
    if len(settings) < each or any(it != settings[n % each] for n, it in enumerate(settings)):
        raise Refusal("needs the same activations in both directions")

    def activation(n: int, x: Expr) -> Expr:
        function, *parameters = settings[n]
        return function(x if clip is None or n == 2 else tw.clamp(x, -clip, clip), *parameters)

    return [functools.partial(activation, n) for n in range(each)]


def _of_direction(x: Value, d: int, gates: Sequence[int], units: int, first: int) -> Read:
    """Reads a direction's matrix or bias from the row `first`, with its gates in order."""

    def read(at: Index) -> Expr:
        gate = at[0] // units
        place = sum(it * tw.clamp(1 - abs(gate - n), 0, 1) for n, it in enumerate(gates))
        row = tw.clamp(place, 0, len(gates) - 1) * units + at[0] % units
        return x.read([d, first + row, *at[1:]])

    return read


@lowers(*_CELLS)
def layer(
    node: Node,
    x: Value,
    w: Value,
    r: Value,
    biases: Maybe,
    lengths: Maybe,
    hidden: Maybe,
    cell: Maybe,
    peepholes: Maybe,
    *,
    direction: str,
    hidden_size: int | None,
    layout: int = 0,
    activations: list[str] | None,
    activation_alpha: list[float] | None,
    activation_beta: list[float] | None,
    clip: float | None,
    linear_before_reset: int = 0,
    output_sequence: int = 0,
) -> tuple[Value, ...]:
    """With `layout` 1 the batch comes first. `output_sequence` only says that Y is wanted."""
    kind = _CELLS[node.op_type]
    directions = chosen("direction", direction, {"forward": 1, "reverse": 1, "bidirectional": 2})
    x = permuted(node, x, [1, 0, 2]) if layout else x
    (length, batch, features), units = x.shape, hidden_size or r.shape[2]
    rows = len(kind.gates) * units

    def require_shape(tensor: Maybe, *shape: Size) -> None:
        for sizes in zip(tensor.shape if tensor else shape, shape, strict=True):
            node.equal(*sizes)

    def start(given: Maybe) -> Value:
        if given is None:
            return creation.filled(node.step("start", [directions, batch, units], x.dtype), 0)
        given = permuted(node, given, [1, 0, 2]) if layout else given
        require_shape(given, directions, batch, units)
        return Value((directions, batch, units), x.dtype, given.read, given.order)

    def prepared(role: str, tensor: Value, d: int, *width: Size, first: int = 0) -> Value:
        """A Func of its own, which the library computes once from the weights."""
        ordered = _of_direction(tensor, d, kind.gates, units, first)
        return node.step(role, [rows, *width], x.dtype).result(ordered)

    require_shape(w, directions, rows, features)
    require_shape(r, directions, rows, units)
    require_shape(biases, directions, 2 * rows)
    require_shape(lengths, batch)
    require_shape(peepholes, directions, 3 * units)
    weights = []
    for d in range(directions):
        weights += [prepared("w", w, d, features), prepared("r", r, d, units)]
        weights += [prepared("b", biases, d, first=first) for first in (0, rows)] if biases else []
    starts = [start(it) for it in (hidden, cell)[: 1 + (node.op_type == "LSTM")]]
    names = (activations or kind.activations)[: directions * len(kind.activations)]
    supplies = activation_alpha or [], activation_beta or []
    variant = recurrent.Variant(
        _activations(names, len(kind.activations), supplies, clip),
        is_backward=direction == "reverse",
        lengths=lengths,
        peepholes=peepholes,
        resets_first=not linear_before_reset,
    )
    shapes = [(length, batch, directions * units), *(it.shape for it in starts)]
    op = node.steps("", [described(shape, x.dtype) for shape in shapes])
    y, *finals = kind.run(op, x, starts, weights, biases is not None, variant=variant)
    y = reshaped(node, y, [length, batch, directions, units])
    if layout:
        return permuted(node, y, [1, 0, 2, 3]), *(permuted(node, it, [1, 0, 2]) for it in finals)
    return permuted(node, y, [0, 2, 1, 3]), *finals
