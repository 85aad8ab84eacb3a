"""The forward and the backward pass that were derived from a pipeline."""

import collections
from collections.abc import Sequence
from typing import Any, NamedTuple

from tilewright._library.calls import Caller
from tilewright._library.frameworks import framework_of


class Pass(Caller):
    """Calls one pass as an ordinary pipeline, on flat arguments even if it came from a model."""

    is_pass = True

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.updated = [slot.name for slot in self._inputs if slot.role == "updated"]
        self.tensor_count = len(self._inputs)
        self._misfits: set[int] = set()
        """The positions of the inputs that a call has had to copy."""

    def _read_convention(self, text: str) -> None:
        return None

    def run(self, arguments: Sequence[Any], defer: bool, out: Any = None) -> tuple[Any, ...]:
        """Like `call_flat`, where autograd is not recording, and always with a tuple of results.

        The slow path takes milliseconds for a model's hundreds of tensors, and one tensor is enough
        to need it, such as the gradient of a sum, which is a broadcast. So the tensors that were
        strided in earlier calls are looked at first, and the rest still take the fast path.
        """
        ready = list(arguments)
        for n in self._misfits:
            ready[n] = self._conformed(n, ready[n])
        results = self.native.try_call(tuple(ready), defer) if out is None else None
        if results is None:
            for n, slot in enumerate(self._inputs):
                if slot.role == "input" and (copy := self._conformed(n, ready[n])) is not ready[n]:
                    ready[n], self._misfits = copy, self._misfits | {n}
            results = self.call_flat(tuple(ready), out, defer)
        return results if isinstance(results, tuple) else (results,)

    def _conformed(self, n: int, tensor: Any) -> Any:
        slot = self._inputs[n]
        return self._ask(slot, self._ask(slot, framework_of, tensor).conform, tensor, slot.order)


class Derivative(NamedTuple):
    """How the tensors of the two passes belong together. See Derivative in runtime/plan/plan.h."""

    name: str
    forward: Pass
    backward: Pass
    saved: list[str]
    seeds: dict[str, str]
    gradients: dict[str, str]
    flows: dict[str, set[str]]

    @property
    def results(self) -> list[str]:
        """The results of the pipeline itself, with the inputs that it updates."""
        names = self.forward.result_names
        return names[: len(names) - len(self.saved)]


def derivative_from(row: Sequence[Any], passes: dict[str, Pass]) -> Derivative:
    """`row` is an item of the native library's `derivatives`."""
    name, forward, backward, saved, seeds, gradients, links = row
    flows = collections.defaultdict(set)
    for argument, result in links:
        flows[argument].add(result)
    return Derivative(
        name, passes[forward], passes[backward], saved, dict(seeds), dict(gradients), dict(flows)
    )
