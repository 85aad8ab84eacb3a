"""Decompositions of the fused kernels that nn.LSTMCell and nn.GRUCell call on CUDA tensors.

Each kernel takes the two products of its cell, and computes the rest in float32. Its last result
holds the gates for the backward pass.
"""

import torch
from torch import Tensor


def _widened(x: Tensor, bias: Tensor | None = None) -> Tensor:
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    return wide if bias is None else wide + bias


def _lstm_cell(
    from_input: Tensor,
    from_hidden: Tensor,
    cell: Tensor,
    input_bias: Tensor | None = None,
    hidden_bias: Tensor | None = None,
) -> tuple[Tensor, ...]:
    summed = _widened(from_input, input_bias) + _widened(from_hidden, hidden_bias)
    admit, forget, candidate, emit = summed.chunk(4, 1)
    gates = [admit.sigmoid(), forget.sigmoid(), candidate.tanh(), emit.sigmoid()]
    new_cell = gates[1] * cell + gates[0] * gates[2]
    results = gates[3] * new_cell.tanh(), new_cell, torch.cat(gates, 1)
    return tuple(result.to(from_input.dtype) for result in results)


def _gru_cell(
    from_input: Tensor,
    from_hidden: Tensor,
    hidden: Tensor,
    input_bias: Tensor | None = None,
    hidden_bias: Tensor | None = None,
) -> tuple[Tensor, ...]:
    x, h = (
        _widened(from_input, input_bias).chunk(3, 1),
        _widened(from_hidden, hidden_bias).chunk(3, 1),
    )
    reset, keep = (x[0] + h[0]).sigmoid(), (x[1] + h[1]).sigmoid()
    candidate = (x[2] + reset * h[2]).tanh()
    gates = torch.cat([reset, keep, candidate, _widened(hidden), h[2]], 1)
    results = candidate + keep * (hidden - candidate), gates
    return tuple(result.to(from_input.dtype) for result in results)


FUSED_CELLS = {
    torch.ops.aten._thnn_fused_lstm_cell.default: _lstm_cell,
    torch.ops.aten._thnn_fused_gru_cell.default: _gru_cell,
}
