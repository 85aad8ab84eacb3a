"""Seeds a call of an imported model that draws random numbers."""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from tilewright._library.frameworks import framework_of

_LIMIT = 2**63 - 1


def new_random_state(arguments: Iterable[Any], needs_gpu: bool) -> Any:
    """Draws a seed and an offset, as a tensor of the framework and the device of `arguments`.

    They come from PyTorch's generator for that device, so `torch.manual_seed` and `fork_rng` apply,
    and each replay of a `torch.cuda.graph` draws again. A process without PyTorch uses NumPy's
    global generator.
    """
    torch, first = sys.modules.get("torch"), next(iter(arguments), None)
    if torch is None:
        state = np.random.randint(_LIMIT, size=2, dtype=np.int64)
    elif first is None:
        return torch.randint(_LIMIT, (2,), device="cuda" if needs_gpu else "cpu")
    elif isinstance(first, torch.Tensor):
        return torch.randint(_LIMIT, (2,), device=first.device)
    else:
        state = torch.randint(_LIMIT, (2,), device="cpu").numpy()
    return framework_of(first).beside(first, state) if hasattr(first, "__dlpack__") else state
