"""Registers a built pipeline as an operator of torch.library."""

import re
from collections.abc import Callable
from typing import Any

from tilewright._errors.mistakes import brief, public
from tilewright._library.library import Library
from tilewright._library.operators import Signature
from tilewright.errors import ArgumentError, BuildError


@public
def custom_op(
    name: str,
    library: Library,
    *,
    backward: Callable[..., Any] | None = None,
    setup_context: Callable[..., None] | None = None,
) -> Any:
    """Registers the library's pipeline with PyTorch as "namespace::name", and returns the operator.

    It takes the input tensors and then the scalars, and returns the outputs. An input that the
    pipeline updates is changed in place, and is not returned.

    By default the backward is derived. A library that was built with its gradient has it already.
    Any other from `tw.build` compiles it at the first call on a tensor that requires a gradient.
    `backward(ctx, *gradients)` and `setup_context(ctx, inputs, output)` replace it, and are as for
    torch.library.register_autograd. Without the second, `ctx.saved_tensors` holds the input tensors
    and `ctx.scalars` the scalars.
    """
    try:
        from tilewright._library.derived_backward import DerivedBackward
    except ImportError:
        raise BuildError("custom_op needs PyTorch. Install it: pip install torch") from None
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_]\w*::[A-Za-z_]\w*", name, re.ASCII):
        raise ArgumentError(f'name is {brief(name)}, but must look like "my_ops::linear".')
    if not isinstance(library, Library):
        kind = type(library).__name__
        raise ArgumentError(f"library is a {kind}, but must come from tw.build or tw.load.")
    if not all(each is None or callable(each) for each in (backward, setup_context)):
        raise ArgumentError("backward and setup_context must be functions.")
    signature = Signature(library)
    if backward and signature.updated:
        raise ArgumentError(
            f"{name} updates {signature.updated[0]} in place, so PyTorch allows it no backward."
        )
    op = signature.register(name)
    if backward:
        op.register_autograd(backward, setup_context=setup_context or signature.save_inputs)
    elif not signature.updated:
        DerivedBackward(op, library).register()
    if library._only().source is not None and not signature.updated:
        from tilewright._torch import register_op

        register_op(
            op._opoverload, library._only(), backward, setup_context or signature.save_inputs
        )
    return op
