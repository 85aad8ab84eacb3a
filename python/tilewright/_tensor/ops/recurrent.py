"""One layer of an LSTM, a GRU or a plain RNN, as a scan.

Each takes an input of shape (time, batch, features), the initial states of shape (directions,
batch, width), and the weights of each direction in PyTorch's order. It gives the output, followed
by the final states.

The inputs of all steps are multiplied by their weights before the scan, in one matmul. The two
directions of a layer are independent, like the sequences of a batch, so they are one more axis of
one scan, and run at the same time.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tilewright as tw
from tilewright._tensor.builder import Op
from tilewright._tensor.ops.products import factor
from tilewright._tensor.types import Expr, rounded, widened
from tilewright._tensor.values import Index, Read, Size, Value


class Variant(NamedTuple):
    """How a layer differs from the usual one."""

    activations: Sequence[Callable[[Expr], Expr]] = (tw.sigmoid, tw.tanh, tw.tanh)
    """For the gates, for the candidate, and for an LSTM's cell on its way to the output."""
    is_backward: bool = False
    """Whether a layer of one direction starts from the last step."""
    lengths: Value | None = None
    """For each sequence, the time from which its states stay as they are and its output is 0."""
    peepholes: Value | None = None
    """What an LSTM's input, output and forget gates take of the cell: (directions, 3 * width)."""
    resets_first: bool = False
    """Whether a GRU resets its state before the product for the candidate, rather than after."""


_USUAL = Variant()


class _Layer:
    """A Func of a step has the axes `step`, which are time, direction and batch, and then its own.
    A layer with one direction has no axis for it.
    """

    def __init__(
        self,
        op: Op,
        x: Value,
        weights: Sequence[Value],
        has_biases: bool,
        directions: int,
        variant: Variant,
    ) -> None:
        self._variant = variant
        self._op, self._x, self._directions = op, x, directions
        count = len(weights) // directions
        by_role = [weights[n::count] for n in range(count)]
        self._input_weights, self.hidden_weights = by_role[:2]
        self._biases = by_role[2:4] if has_biases else []
        self.projection = by_role[-1] if count % 2 else None
        self._length, batch = x.shape[:2]
        self._t, d, self._b = op.axes([self._length, directions, batch], "tdb")
        self._lanes = [d, self._b] if directions > 1 else [self._b]
        self._d = d if directions > 1 else 0
        self.step = [self._t, *self._lanes]

    def inputs(self, gates: int, hidden_biases: int | None = None) -> Callable[[int, Expr], Expr]:
        """Returns what the input adds to a gate of a unit at the current step, with the biases.
        If `hidden_biases` is given, only that many gates get the bias of the hidden state too.
        """
        op, x, (rows, depth) = self._op, self._x, self._input_weights[0].shape
        units, columns = rows // gates, self._directions * rows
        weights = self._stacked("input_weights", self._input_weights)
        (k,) = op.axes([depth], "k")

        def dot(at: Index) -> Expr:
            return tw.sum(k, self._factor(x[*at[:2], k]) * self._factor(weights[at[2], k]))

        def bias(at: Index) -> Expr:
            d, row = at[0] // rows, at[0] % rows
            own, hidden = (_of_direction(each, d, [row]) for each in self._biases)
            if hidden_biases is not None:
                hidden = tw.select(row < hidden_biases * units, hidden, 0)
            return own + hidden

        shape, order = [*x.shape[:2], columns], (*(d for d in x.order if d < 2), 2)
        total = dots = op.func("input_dot", shape, dot, order, "tbn")
        if self._biases:
            biases = op.func("bias", [columns], bias, letters="n")
            total = op.func("input", shape, lambda at: dots[at] + biases[at], order, "tbn")
        g, j = op.axes([gates, units], "gj")
        column = self._d * rows + g * units + j
        in_turn = self.define("gates", [g, j], total[self._time(self._t, self._d), self._b, column])
        return lambda gate, unit: in_turn([gate, unit])

    def hidden_bias(self, row: Expr) -> Expr:
        if not self._biases:
            return 0
        biases = self._stacked("hidden_bias", self._biases[1])
        return biases[[self._d * self._biases[1][0].shape[0] + row]]

    def product(
        self, role: str, vector: Read, matrices: Sequence[Value], shape: list[Size]
    ) -> Read:
        """The product of each direction's matrix and `vector`, with its rows cut into `shape`."""
        rows, depth = matrices[0].shape
        *own, k = self._op.axes([*shape, depth], "gjk")
        row = own[-1] + (own[0] * shape[-1] if len(own) > 1 else 0)
        weight = self._stacked(f"{role}_weights", matrices)[self._d * rows + row, k]
        term = self._factor(rounded(vector([k]), self._x.dtype)) * self._factor(weight)
        return self.define(f"{role}_dot", own, tw.sum(k, term))

    def state(self, role: str, start: Value) -> tuple[Any, Any, Read]:
        """Returns a new State, its axis of units, and its value before the current step."""
        (j,) = self._op.axes(start.shape[2:], "j")
        state = tw.State(self._op.name(role), self._t)
        state.initial[*self._lanes, j] = widened(start[self._d, self._b, j], start.dtype)
        return state, j, lambda at: state.before[*self.step, *at]

    def advance(self, state: Any, j: Any, value: Expr) -> None:
        """Gives the state its value after the current step."""
        if self._variant.lengths is not None:
            is_live = self._time(self._t, self._d) < self._variant.lengths[[self._b]]
            value = tw.select(is_live, value, state.before[*self.step, j])
        state.after[*self.step, j] = value

    def peeping(self, total: Expr, gate: int, cell: Expr, j: Any) -> Expr:
        if (peepholes := self._variant.peepholes) is None:
            return total
        return total + peepholes[self._d, gate * j.extent + j] * cell

    def define(self, role: str, own: Sequence[Any], value: Expr) -> Read:
        func = self._op.builder.define(self._op.name(role), [*self.step, *own], value)
        return lambda at: func.read([*self.step, *at])

    def results(self, hidden: Any, *others: Any) -> list[Value]:
        """The output, and the final value of each state."""
        units = hidden.shape[-1]

        def lanes(d: Expr, b: Expr) -> list[Expr]:
            return [d, b][-len(self._lanes) :]

        def output(at: Index) -> Expr:
            t, b, d = *at[:2], at[2] // units
            value, lengths = (
                hidden.after[self._time(t, d), *lanes(d, b), at[2] % units],
                self._variant.lengths,
            )
            return value if lengths is None else tw.select(t < lengths[[b]], value, 0)

        def final(n: int, state: Any) -> Value:
            return self._op[n].result(lambda at: state[*lanes(*at[:2]), at[2]], "dbj")

        finals = [final(n, state) for n, state in enumerate((hidden, *others), 1)]
        return [self._op.result(output, "tbj"), *finals]

    def _time(self, step: Expr, d: Expr) -> Expr:
        """The time that direction `d` reaches at `step`. The second direction runs backward."""
        last = self._length - 1
        if self._directions == 1:
            return last - step if self._variant.is_backward else step
        return tw.clamp(step + d * (last - 2 * step), 0, last)

    def _factor(self, value: Expr) -> Expr:
        return factor(self._x, value, self._op.builder.tf32.recurrent)

    def _stacked(self, role: str, tensors: Sequence[Value]) -> Value:
        """The tensors of all directions, concatenated along their first dimension."""
        if len(tensors) == 1:
            return tensors[0]
        rows, *rest = tensors[0].shape

        def element(at: Index) -> Expr:
            return _of_direction(tensors, at[0] // rows, [at[0] % rows, *at[1:]])

        return self._op.func(role, [2 * rows, *rest], element, letters="nk"[: 1 + len(rest)])


def _of_direction(tensors: Sequence[Value], d: Expr, at: Index) -> Expr:
    return tensors[0][at] if len(tensors) == 1 else tw.select(d < 1, *(it[at] for it in tensors))


def lstm(
    op: Op,
    x: Value,
    starts: Sequence[Value],
    weights: Sequence[Value],
    has_biases: bool,
    *,
    variant: Variant = _USUAL,
) -> list[Value]:
    layer = _Layer(op, x, weights, has_biases, starts[0].shape[0], variant)
    gate, squash, squash_cell = variant.activations
    hidden, shown, hidden_before = layer.state("h", starts[0])
    cell, j, cell_before = layer.state("c", starts[1])
    inputs = layer.inputs(4)
    dots = layer.product("hidden", hidden_before, layer.hidden_weights, [4, starts[1].shape[2]])
    admit, forget, candidate, emit = (inputs(g, j) + dots([g, j]) for g in range(4))
    old = cell_before([j])
    admit, forget = layer.peeping(admit, 0, old, j), layer.peeping(forget, 2, old, j)
    layer.advance(cell, j, gate(forget) * old + gate(admit) * squash(candidate))
    new = cell.after[*layer.step, j]
    result = gate(layer.peeping(emit, 1, new, j)) * squash_cell(new)
    if layer.projection:
        wide = layer.define("unprojected", [j], result)
        result = layer.product("projection", wide, layer.projection, [starts[0].shape[2]])([shown])
    layer.advance(hidden, shown if layer.projection else j, result)
    return layer.results(hidden, cell)


def gru(
    op: Op,
    x: Value,
    starts: Sequence[Value],
    weights: Sequence[Value],
    has_biases: bool,
    *,
    variant: Variant = _USUAL,
) -> list[Value]:
    layer = _Layer(op, x, weights, has_biases, starts[0].shape[0], variant)
    (gate, squash, *_), units = variant.activations, starts[0].shape[2]
    hidden, j, before = layer.state("h", starts[0])
    inputs = layer.inputs(3, hidden_biases=None if variant.resets_first else 2)

    def product(role: str, vector: Read, first: int, gates: int) -> Read:
        matrices = [_rows(it, first * units, gates * units) for it in layer.hidden_weights]
        return layer.product(role, vector, matrices, [gates, units] if gates > 1 else [units])

    dots = product("hidden", before, 0, 2 if variant.resets_first else 3)
    reset, keep = (gate(inputs(g, j) + dots([g, j])) for g in range(2))
    if variant.resets_first:
        recalled = product("candidate", layer.define("reset", [j], reset * before([j])), 2, 1)([j])
    else:
        recalled = reset * (dots([2, j]) + layer.hidden_bias(2 * units + j))
    candidate = squash(inputs(2, j) + recalled)
    layer.advance(hidden, j, candidate + keep * (before([j]) - candidate))
    return layer.results(hidden)


def _rows(matrix: Value, first: Size, count: Size) -> Value:
    shape = (count, matrix.shape[1])
    return Value(shape, matrix.dtype, lambda at: matrix.read([first + at[0], at[1]]), matrix.order)


def rnn(
    op: Op,
    x: Value,
    starts: Sequence[Value],
    weights: Sequence[Value],
    has_biases: bool,
    *,
    variant: Variant,
) -> list[Value]:
    """The variant's first activation is the layer's only one."""
    layer = _Layer(op, x, weights, has_biases, starts[0].shape[0], variant)
    hidden, j, before = layer.state("h", starts[0])
    dots = layer.product("hidden", before, layer.hidden_weights, [starts[0].shape[2]])
    layer.advance(hidden, j, variant.activations[0](layer.inputs(1)(0, j) + dots([j])))
    return layer.results(hidden)
