"""Gives a custom op the backward that is derived from its algorithm.

An op's own autograd formula can keep only the op's arguments and results, but the forward pass also
saves intermediates. So each pass is an operator too, and a call that needs a gradient is redirected
to them. torch.compile then sees those two operators, under any backend.
"""

import functools
import hashlib
import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch

import tilewright as tw
from tilewright._library.autograd import Node
from tilewright._library.library import Library
from tilewright._library.model import for_training
from tilewright._library.operators import Signature, returned
from tilewright._library.trainer import Trainer, about_copied_weights
from tilewright._library.weights import copy_weights
from tilewright.errors import AlgorithmError, ArgumentError, BuildError, ScheduleError


class DerivedBackward:
    def __init__(self, op: Any, library: Library) -> None:
        self._op, self._library, self._caller = op, library, library._only()
        self._lock = threading.RLock()
        self._nodes: dict[tuple[str, ...], Node | None] = {}
        """By the inputs that are differentiated. It holds None if they cannot be."""
        self._gradient_ops: dict[tuple[str, ...], Any] = {}
        self._refusal = (
            f"{self._caller.name} was loaded, and was not built with its gradient. Build it with "
            "gradient=True, or give custom_op a backward."
        )

    def register(self) -> None:
        op = self._op
        op.register_autograd(self._refuse)
        for key in ("AutogradCPU", "AutogradCUDA"):  # These come before the op's key Autograd.
            usual = torch.library.get_kernel(op._opoverload, key).call_boxed
            op._lib.impl(op._name, functools.partial(self._call, usual), key, with_keyset=True)

    def _call(self, usual: Callable[..., Any], keys: Any, *arguments: Any) -> Any:
        pairs = zip(self._caller.names, arguments, strict=True)
        wrt = tuple(name for name, it in pairs if getattr(it, "requires_grad", False))
        # The user may have called register_autograd since.
        if not (wrt and torch.is_grad_enabled() and self._op._backward_fn == self._refuse):
            return usual(keys, *arguments)
        if self._caller.wants_gradients:
            self._refusal = about_copied_weights(self._caller.name)
            return usual(keys, *arguments)
        if (node := self._node_for(wrt)) is None:
            return usual(keys, *arguments)
        can_repeat = self._caller.source is not None and not self._caller.weights
        second_order = functools.partial(self._differentiable_backward, wrt) if can_repeat else None
        return returned(node.apply(arguments, False, second_order))

    def _refuse(self, ctx: Any, *gradients: Any) -> None:
        raise ArgumentError(self._refusal)

    def _node_for(self, wrt: tuple[str, ...]) -> Node | None:
        key = () if isinstance(self._caller, Trainer) else wrt
        with self._lock:
            if key not in self._nodes:
                library = self._library_for(wrt)
                self._nodes[key] = None if library is None else self._node_of(library)
            return self._nodes[key]

    def _library_for(self, wrt: tuple[str, ...]) -> Library | None:
        """A library with both passes, or None if there can be none. The call still works then, and
        only `backward` raises.
        """
        if isinstance(self._caller, Trainer):
            return self._library
        if self._caller.source is None:
            return None
        try:
            return self._built(for_training(self._caller.source, wrt))
        except (AlgorithmError, BuildError, ScheduleError) as error:
            self._refusal = f"the backward of {self._caller.name} cannot be derived: {error}"
            return None

    def _built(self, pipeline: Any) -> Library:
        library = self._library
        return tw.build(pipeline, target=[library.targets[n] for n in library._allowed])

    def _node_of(self, library: Library) -> Node:
        trainer = library._only()
        assert isinstance(trainer, Trainer)
        derivative, original = trainer.derivative, self._caller
        signatures = [
            Signature(library[it.name]) for it in (derivative.forward, derivative.backward)
        ]
        digest = _digest_of(signatures)
        copied_at = None

        def forward(*arguments: Any) -> Any:
            nonlocal copied_at
            if trainer is not original and copied_at != original.keeper.version:
                copy_weights(original, trainer)
                copied_at = original.keeper.version
            return returned(derivative.forward.run(arguments, False))

        def backward(*arguments: Any) -> Any:
            return returned(derivative.backward.run(arguments, True))

        def shapes(*arguments: Any) -> Any:
            _add_to_cache_keys(self._op._qualname, digest)
            return signatures[0].run_on_shapes(*arguments)

        forward_op = signatures[0].register(f"{self._op._qualname}_forward_{digest}", forward)
        backward_op = signatures[1].register(f"{self._op._qualname}_backward_{digest}", backward)
        forward_op.register_fake(shapes)
        return Node(derivative, original.keeper, _as_run(forward_op), _as_run(backward_op))

    def _differentiable_backward(
        self, wrt: tuple[str, ...], arguments: Sequence[Any], given: Sequence[Any]
    ) -> list[Any]:
        """The backward for create_graph=True: the op of `tw.gradient`, which has a backward too."""
        caller = self._caller
        seeds = {
            it: seed
            for it, seed in zip(caller.result_names, given, strict=True)
            if seed is not None
        }
        if not seeds:
            return [None] * len(arguments)
        with self._lock:
            if (key := (*wrt, *seeds)) not in self._gradient_ops:
                library = self._built(tw.gradient(caller.source, list(wrt), of=list(seeds)))
                name = f"{self._op._qualname}_gradient_{len(self._gradient_ops)}"
                self._gradient_ops[key] = tw.custom_op(name, library)
        count = sum(map(torch.is_tensor, arguments))
        found = self._gradient_ops[key](*arguments[:count], *seeds.values(), *arguments[count:])
        gradients = dict(zip(wrt, _as_tuple(found), strict=True))
        return [gradients.get(name) for name in caller.names]


def _as_tuple(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)


def _as_run(op: Any) -> Callable[[Sequence[Any], bool], tuple[Any, ...]]:
    return lambda arguments, _: _as_tuple(op(*arguments))


def _digest_of(signatures: Sequence[Signature]) -> str:
    return hashlib.sha256("".join(it.form() for it in signatures).encode()).hexdigest()[:8]


def _add_to_cache_keys(name: str, digest: str) -> None:
    """torch.compile caches a traced backward on disk, by the names of the ops in the forward graph.
    After an edit of the algorithm, the op keeps its name but may save other tensors.
    """
    from torch._inductor import config

    keys = config.unsafe_marked_cacheable_functions
    config.unsafe_marked_cacheable_functions = {**keys, f"{name}.{digest}": digest}
