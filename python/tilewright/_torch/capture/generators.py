"""Notices when a model picks its own source of random numbers, which a library cannot honour."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from tilewright._torch.capture.threads import replaced_here
from tilewright._torch.op import NOT_OUR_GENERATOR

_SEEDERS = (
    *((module, "manual_seed") for module in (torch, torch.random, torch.cuda)),
    (torch.cuda, "manual_seed_all"),
)
_OWN = "is given a generator, but a library uses only PyTorch's default one. Leave it out"
_SEEDED = "draws after the model has seeded PyTorch's generator. Seed it before each call instead"


class Generators:
    def __init__(self) -> None:
        self._is_seeded = False

    @contextmanager
    def watching(self) -> Iterator[None]:
        def noting(seeder: Any) -> Any:
            def seed(*args: Any, **kwargs: Any) -> Any:
                self._is_seeded = True
                return seeder(*args, **kwargs)

            return seed

        with ExitStack() as stack:
            for module, name in _SEEDERS:
                stack.enter_context(replaced_here(module, name, noting(getattr(module, name))))
            yield

    def marks(self, kwargs: dict[str, Any]) -> dict[str, str]:
        """The metadata for the nodes of a call. It takes any generator out of the call's `kwargs`,
        since a graph cannot hold one.
        """
        generator = kwargs.pop("generator", None)
        defaults = (None, torch.default_generator, *torch.cuda.default_generators)
        if not any(generator is default for default in defaults):
            return {NOT_OUR_GENERATOR: _OWN}
        return {NOT_OUR_GENERATOR: _SEEDED} if self._is_seeded else {}
