"""Seeds a call of an imported model that draws random numbers."""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

_LIMIT = 2**63 - 1


def new_random_state(arguments: Iterable[Any], needs_gpu: bool) -> Any:
    """Draws a seed and an offset, as a tensor of the framework and the device of `arguments`.

    They come from PyTorch's generator for that device, so `torch.manual_seed` and `fork_rng` apply,
    and each replay of a `torch.cuda.graph` draws again. A process without PyTorch uses NumPy's
    global generator.
    """
    torch = sys.modules.get("torch")
    if torch is None:
        return np.random.randint(_LIMIT, size=2, dtype=np.int64)
    first = next(iter(arguments), None)
    if first is None:
        return torch.randint(_LIMIT, (2,), device="cuda" if needs_gpu else "cpu")
    if isinstance(first, torch.Tensor):
        return torch.randint(_LIMIT, (2,), device=first.device)
    return torch.randint(_LIMIT, (2,), device="cpu").numpy()
