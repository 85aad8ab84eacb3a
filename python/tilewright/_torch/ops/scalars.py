"""`item()`, and assertions on the value of a tensor."""

from pathlib import Path
from typing import Any

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

import tilewright as tw
from tilewright._torch.builder import Op
from tilewright._torch.registry import lowers
from tilewright._torch.values import SYMBOLIC, Expr, Value, converted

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
def item(op: Op, x: Value) -> Any:
    is_exact = x.dtype.is_floating_point or x.dtype == torch.bool
    number = x.read([0] * x.rank)
    number = number if is_exact else converted(number, torch.int64)
    for symbol in op.node.meta.get("unbacked_bindings") or ():
        op.builder.sizes.bind_to_data(symbol, number)
    return number


@lowers("_assert_async", "_assert_scalar")
def assertion(op: Op, condition: Any, message: str = "") -> None:
    given: Any = op.node.args[0]
    if op.word == "_assert_scalar" and (
        condition is True or op.builder.sizes.is_sure(given.meta["val"].node.expr)
    ):
        return
    is_tensor = isinstance(condition, Value)
    require(
        op, condition.read([0] * condition.rank) if is_tensor else condition, "failed_assertion"
    )


def require(op: Op, condition: Expr, failure: str) -> None:
    """Makes a call fail unless `condition` holds. A call reports a bad index with the name of its
    tensor, so it reads past the end of one that is named after `failure` and the op's source line.
    """
    place = f"{Path(op.origin.file).name}_line_{op.origin.line}"
    name = op.builder.names.fresh(f"{failure}_at_{place}")
    table = op.builder.define(name, op.axes([1]), tw.cast(tw.i32, 1)).tensor
    index = tw.cast(tw.i64, ~converted(condition, torch.bool))
    op.builder.assertions.append(op.func("", [], lambda at: table[index]).read([]) != 0)
