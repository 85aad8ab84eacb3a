"""`item()`, and assertions on the value of a tensor."""

from typing import Any

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

import tilewright as tw
from tilewright._tensor.ops.assertions import require
from tilewright._tensor.types import converted, is_float
from tilewright._tensor.values import Value
from tilewright._torch.op import AtenOp
from tilewright._torch.registry import lowers
from tilewright._torch.tensors import SYMBOLIC

aten = torch.ops.aten
_WITHOUT_USERS = (
    aten._local_scalar_dense.default,  # Later nodes may use only its value's symbol.
    aten._assert_async.default,
    aten._assert_async.msg,
)


def must_run(node: Node) -> bool:
    """Whether the node must be lowered even if nothing uses its result. An assertion on sizes alone
    need not be, since it becomes a guard. Nor need one on the place of a view in eager's memory.
    """
    if node.target is aten._assert_scalar.default and isinstance(node.args[0], Node):
        condition = node.args[0]
        return bool(free_unbacked_symbols(condition.meta["val"])) and not _is_of_memory(condition)
    return node.target in _WITHOUT_USERS


def _is_of_memory(number: Node) -> bool:
    operands = (it for it in number.all_input_nodes if isinstance(it.meta["val"], SYMBOLIC))
    return number.target is aten.sym_storage_offset.default or any(map(_is_of_memory, operands))


@lowers("_local_scalar_dense")
def item(op: AtenOp, x: Value) -> Any:
    is_exact = is_float(x.dtype) or x.dtype == tw.boolean
    number = x.read([0] * x.rank)
    number = number if is_exact else converted(number, tw.i64)
    for symbol in op.node.meta.get("unbacked_bindings") or ():
        op.builder.sizes.bind_to_data(symbol, number)
    return number


@lowers("_assert_async", "_assert_scalar")
def assertion(op: AtenOp, condition: Any, message: str = "") -> None:
    given: Any = op.node.args[0]
    if op.word == "_assert_scalar" and (
        condition is True or op.builder.sizes.is_sure(given.meta["val"].node.expr)
    ):
        return
    is_tensor = isinstance(condition, Value)
    require(
        op, condition.read([0] * condition.rank) if is_tensor else condition, "failed_assertion"
    )
