"""Gathers the arguments and the results of an imported model into a pipeline."""

import functools
import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import tilewright as tw
from tilewright import _compiler
from tilewright._library.model import Model, Weight
from tilewright._tensor.builder import Builder, held_in
from tilewright._tensor.names import identifier
from tilewright._tensor.types import Expr, converted
from tilewright._tensor.values import Order, Size, Value, count, holds


class Assembly:
    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._inputs: list[tw.Input] = []
        self._held: list[tw.Input] = []
        self._states: list[tw.Input] = []
        self._results: list[Any] = []
        self._returned: set[str] = set()
        self.weights: dict[str, Weight] = {}
        """The weights and the states, by the names of their tensors in the pipeline."""

    def input(self, name: str, dtype: tw.Type, shape: Sequence[Size], order: Order) -> Value:
        """Declares an argument of each call. `name` must not be in use yet."""
        self._inputs.append(tw.Input(name, dtype, shape, storage_order=order))
        return held_in(self._inputs[-1], order)

    def weight(
        self,
        weight: Weight,
        dtype: tw.Type,
        shape: Sequence[Size],
        order: Order,
        is_state: bool = False,
    ) -> Value:
        """Declares a tensor that the library holds. A state is one that calls update."""
        name = self._builder.names.fresh((*weight.keys, "constant")[0])
        tensor = (tw.Input if is_state else tw.Weight)(name, dtype, shape, storage_order=order)
        (self._states if is_state else self._held).append(tensor)
        self.weights[name] = weight
        return held_in(tensor, order)

    def result(self, value: Value, order: Order, copy_name: str, copies: bool = False) -> str:
        """Adds a result, and returns its name. That is the name of the Func that holds `value`, if
        the Func can be returned and `copies` is not set. Otherwise it comes from `copy_name`.
        """
        value = self._asserting(value)
        func = value.tensor
        fits = isinstance(func, tw.Func) and value.order == order and value.version is None
        if not fits or func.name in self._returned or copies:
            func = self._builder.copy(self._builder.names.fresh(copy_name), value, order).tensor
        self._returned.add(func.name)
        self._results.append(func)
        return str(func.name)

    def update(self, before: Value, after: Value) -> None:
        """Adds the in-place update of an input or a state. If the model changed it by writes alone,
        the update stores only what was written.
        """
        builder, name, origin = self._builder, f"new_{before.tensor.name}", (0,) * after.rank
        if after is before or after.version != (before.tensor, after):
            new = builder.copy(builder.names.fresh(name), self._asserting(after), before.order)
            self._results.append(tw.update(before.tensor, origin, new.tensor))
            return
        if builder.assertions:  # No result reads them, so a scatter that never stores does.
            after = builder.copy(builder.names.fresh(name), after, before.order)
            after.tensor.where(~self._all_assertions())[origin] = False
        self._results.append(tw.update(before.tensor, after.tensor))

    def pipeline(self, name: str, model: Model) -> tw.Pipeline:
        """`model` says how the pipeline is called. It gets the weights from here."""
        builder, results = self._builder, [*self._results]
        held = [*(tensor for tensor, _ in reversed(builder.constants)), *self._held]
        weights = self.weights | {tensor.name: weight for tensor, weight in builder.constants}
        if (random_state := builder.randomness.state) is not None:
            held.insert(0, random_state)
            results.append(builder.randomness.advance(builder.names))
            model = replace(model, random_state=random_state.name)
        bare = tw.Pipeline(identifier(name), [*self._inputs, *held, *self._states], results)
        pipeline = _compiler._completed(bare, builder.requirements, builder.calls)
        pipeline._model = replace(model, weights=weights)
        return cast(tw.Pipeline, pipeline)

    def _all_assertions(self) -> Expr:
        hold = functools.reduce(operator.and_, self._builder.assertions)
        self._builder.assertions.clear()
        return hold

    def _asserting(self, value: Value) -> Value:
        """Makes the first non-empty result read the model's assertions, since nothing else would
        cause them to be computed.
        """
        if not self._builder.assertions or holds(count(value.shape) == 0):
            return value
        hold = self._all_assertions()
        zero = converted(0, value.dtype)
        return Value(
            value.shape, value.dtype, lambda at: tw.select(hold, value.read(at), zero), value.order
        )
