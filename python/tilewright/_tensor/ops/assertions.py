"""Conditions on data that each call checks."""

from pathlib import Path

import tilewright as tw
from tilewright._tensor.builder import Op
from tilewright._tensor.types import Expr, converted


def require(op: Op, condition: Expr, failure: str) -> None:
    """Makes a call fail unless `condition` holds. A call reports a bad index with the name of its
    tensor, so it reads past the end of one that is named after `failure` and the op's source line.
    """
    place = f"{Path(op.origin.file).name}_line_{op.origin.line}"
    name = op.builder.names.fresh(f"{failure}_at_{place}")
    table = op.builder.define(name, op.axes([1]), tw.cast(tw.i32, 1)).tensor
    index = tw.cast(tw.i64, ~converted(condition, tw.boolean))
    op.builder.assertions.append(op.func("", [], lambda at: table[index]).read([]) != 0)
