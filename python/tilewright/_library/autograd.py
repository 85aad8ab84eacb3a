"""Runs a forward and a backward pass as one node of PyTorch's autograd graph."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from tilewright._library.frameworks import framework_of
from tilewright._library.passes import Derivative
from tilewright.errors import ArgumentError

Run = Callable[[Sequence[Any], bool], Sequence[Any]]
"""Runs a pass on its flat arguments. The flag defers errors about indices."""
SecondOrder = Callable[[Sequence[Any], Sequence[Any]], Sequence[Any]]
"""Given the arguments and a gradient or None for each output, returns a gradient or None for each
argument, by ops that autograd can differentiate again.
"""


class _Needs(NamedTuple):
    """What follows from which of a call's arguments require a gradient."""

    constant: list[int]
    """The outputs that then require no gradient."""
    stopped: list[int]
    """The arguments that are updated with values that have a gradient, which cannot flow on."""


class Node:
    """An output here is a result of the pipeline that is no update and is not only saved."""

    def __init__(self, derivative: Derivative, keeper: Any, forward: Run, backward: Run) -> None:
        """`keeper` has the weights that the passes compute with."""
        self._keeper = keeper
        self._derivative, self._forward, self._backward = derivative, forward, backward
        self._name, self._arguments = derivative.name, derivative.forward.names
        self._updated = {it: self._arguments.index(it) for it in derivative.forward.updated}
        self._outputs = [it for it in derivative.results if it not in self._updated]
        self._known_needs: dict[tuple[bool, ...], _Needs] = {}

        # The forward pass's arguments and then its results make up one list, which these index.
        names = [*self._arguments, *derivative.forward.result_names]
        place = {name: n for n, name in enumerate(names)}
        scalars = {*self._arguments[derivative.forward.tensor_count :]}
        taken = derivative.backward.names
        seeds = {seed: self._outputs.index(it) for it, seed in derivative.seeds.items()}
        kept = [it for it in taken if it not in seeds and it not in scalars]
        numbers = [it for it in taken if it in scalars]
        self._output_places = [place[it] for it in self._outputs]
        self._kept, self._numbers = [place[it] for it in kept], [place[it] for it in numbers]
        self._seeded = list(seeds.values())
        gathered = {name: n for n, name in enumerate([*kept, *numbers, *seeds])}
        self._backward_order = [gathered[it] for it in taken]

        computed = {name: n for n, name in enumerate(derivative.backward.result_names)}
        self._gradients = [
            (place[it], computed[gradient], self._outputs_reached_by(it))
            for it, gradient in derivative.gradients.items()
            if it in self._arguments  # A Weight is no argument.
        ]

    def apply(
        self, arguments: Sequence[Any], defer: bool, second_order: SecondOrder | None
    ) -> tuple[Any, ...]:
        """Returns the pipeline's results, of which the outputs have this node as their grad_fn."""
        needs = self._needs_of(arguments)
        outputs = TilewrightPasses.apply((self, needs, defer, second_order), *arguments)
        if not self._updated:
            return tuple(outputs)
        for n in needs.stopped:
            title = f"{self._name}'s update of '{self._arguments[n]}'"
            framework_of(arguments[n]).refuse_backward(title, [], [arguments[n]], trains=True)
        fresh = iter(outputs)
        return tuple(
            arguments[self._updated[it]] if it in self._updated else next(fresh)
            for it in self._derivative.results
        )

    def forward(
        self,
        ctx: Any,
        arguments: Sequence[Any],
        needs: _Needs,
        defer: bool,
        second_order: SecondOrder | None,
    ) -> tuple[Any, ...]:
        values = (*arguments, *self._forward(arguments, defer))
        outputs = tuple(values[n] for n in self._output_places)
        ctx.save_for_backward(*[values[n] for n in self._kept])
        ctx.set_materialize_grads(False)  # None must tell that an output was not used.
        ctx.mark_non_differentiable(*[outputs[n] for n in needs.constant])
        ctx.node, ctx.numbers = self, [values[n] for n in self._numbers]
        ctx.forms = [(it.shape, it.dtype, it.device) for it in outputs]
        ctx.weights = self._keeper.version
        ctx.second_order = second_order
        if second_order is not None:
            # save_for_backward would check their versions in a first-order backward too.
            ctx.arguments, ctx.versions = arguments, self._versions_of(arguments)
        return outputs

    def backward(self, ctx: Any, given: Sequence[Any]) -> Sequence[Any]:
        """Returns a gradient or None for each argument."""
        saved, gradients = ctx.saved_tensors, [None] * len(self._arguments)
        if torch.is_grad_enabled():
            return self._differentiable_backward(ctx, given)
        if not torch._C._autograd._get_current_graph_task_keep_graph():
            ctx.arguments = None
        if ctx.weights != self._keeper.version:
            raise ArgumentError(f"{self._name} has got new weights since the forward pass.")
        used = {n for n in self._seeded if given[n] is not None}
        if not used:
            return gradients
        seeds = [given[n] if n in used else _zeros(*ctx.forms[n]) for n in self._seeded]
        gathered = (*saved, *ctx.numbers, *seeds)
        # The forward pass has checked the indices, so there is no reason to wait for the GPU.
        computed = self._backward([gathered[n] for n in self._backward_order], True)
        wanted = ctx.needs_input_grad[1:]
        for argument, result, reached in self._gradients:
            if wanted[argument] and not used.isdisjoint(reached):
                gradients[argument] = computed[result]
        return gradients

    def _differentiable_backward(self, ctx: Any, given: Sequence[Any]) -> Sequence[Any]:
        if ctx.second_order is None:
            raise ArgumentError(
                f"{self._name} has no second derivative, so create_graph=True is not supported. "
                "Use tw.gradient twice, or register the pipeline with tw.custom_op."
            )
        if ctx.arguments is None or ctx.versions != self._versions_of(ctx.arguments):
            raise ArgumentError(
                f"create_graph=True needs the arguments of {self._name}, but an earlier backward "
                "has freed them, or one was changed in place."
            )
        return list(ctx.second_order(ctx.arguments, given))

    def _versions_of(self, arguments: Sequence[Any]) -> list[int]:
        tensors = zip(
            self._arguments, arguments[: self._derivative.forward.tensor_count], strict=False
        )
        return [
            it._version
            for name, it in tensors
            if name not in self._updated and not it.is_inference()
        ]

    def _outputs_reached_by(self, argument: str) -> set[int]:
        reached = self._derivative.flows.get(argument, ())
        return {n for n, output in enumerate(self._outputs) if output in reached}

    def _needs_of(self, arguments: Sequence[Any]) -> _Needs:
        required = tuple([getattr(it, "requires_grad", False) for it in arguments])
        if (needs := self._known_needs.get(required)) is None:
            names = [name for name, it in zip(self._arguments, required, strict=True) if it]
            needs = self._known_needs[required] = self._find_needs(names)
        return needs

    def _find_needs(self, required: list[str]) -> _Needs:
        derivative = self._derivative
        for name in required:
            if name not in derivative.gradients and self._outputs_reached_by(name):
                raise ArgumentError(self._about_a_missing_gradient(name))
        reached = {it for name in required for it in derivative.flows.get(name, ())}
        reachable = {it for name in derivative.gradients for it in derivative.flows.get(name, ())}
        constant = [
            n
            for n, it in enumerate(self._outputs)
            if it not in derivative.seeds or it in reachable - reached
        ]
        return _Needs(constant, [n for name, n in self._updated.items() if name in reached])

    def _about_a_missing_gradient(self, name: str) -> str:
        start = f"{self._name}: '{name}' requires a gradient, but"
        if name in self._updated:
            return f"{start} is updated in place, so it can have none. Detach it."
        return (
            f"{start} the library was built without that gradient. Detach the tensor, or build the "
            "library again. An import with grad=True differentiates what requires a gradient then."
        )


def _zeros(shape: Any, dtype: Any, device: Any) -> Any:
    return torch.zeros(shape, dtype=dtype, device=device)


class TilewrightPasses(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, call: tuple[Any, ...], *arguments: Any) -> Any:
        node, *rest = call
        return node.forward(ctx, arguments, *rest)

    @staticmethod
    def backward(ctx: Any, *given: Any) -> Any:
        return None, *ctx.node.backward(ctx, given)


# A compiled function may call `backward`, and Dynamo would then trace this one and all it calls.
# torch.compiler.disable would say the same, but takes seconds to import Dynamo.
_frames = torch._C._dynamo.eval_frame
_frames.set_code_exec_strategy(
    TilewrightPasses.backward.__code__,
    _frames._FrameExecStrategy(_frames._FrameAction.SKIP, _frames._FrameAction.SKIP),
)
