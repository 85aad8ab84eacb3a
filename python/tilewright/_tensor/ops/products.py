"""Matrix products. Each is one sum over the tensors' own dimensions, with no reshaping."""

import string
from collections.abc import Sequence
from typing import Any

import tilewright as tw
from tilewright._tensor.builder import Op
from tilewright._tensor.ops.functions import scaled
from tilewright._tensor.ops.views import reshape
from tilewright._tensor.types import Expr, rounded, widened
from tilewright._tensor.values import Index, Order, Size, Value, is_one


def factor(x: Value, value: Expr, allows_tf32: bool) -> Expr:
    """Makes `value`, an element of `x`, an operand of a matmul: f32 narrows to TF32 if allowed."""
    return tw.narrow(tw.tf32, value) if allows_tf32 and x.dtype == tw.f32 else value


def contraction(
    op: Op, terms: Sequence[tuple[Value, str]], kept: str, order: Order = (), role: str = "dot"
) -> Value:
    """The sum of the terms' product over each letter that is not `kept`, as in einsum."""
    sizes: dict[str, Size] = {}
    for x, letters in terms:
        for letter, size in zip(letters, x.shape, strict=True):
            if is_one(sizes.get(letter, 1)):
                sizes[letter] = size
    summed = [letter for letter in sizes if letter not in kept]
    along = op.axes([sizes[letter] for letter in summed], "srk")
    allows_tf32 = op.builder.tf32.matmul and len(terms) == 2 and bool(summed)

    def body(at: Index) -> Expr:
        index = dict(zip((*kept, *summed), (*at, *along), strict=True))
        a, *b = (factor(x, x[[index[it] for it in letters]], allows_tf32) for x, letters in terms)
        if terms[0][0].positional:
            a = tw.cast(terms[0][0].dtype, a)
        product = a * b[0] if b else a
        return tw.sum(along, product) if along else product

    return op.func(role, [sizes[letter] for letter in kept], body, order)


def _matrix_product(op: Op, a: Value, b: Value, transposed: bool = False) -> Value:
    batch = string.ascii_uppercase[: max(a.rank, b.rank, 2) - 2]
    rows, columns = "i" * (a.rank > 1), "j" * (b.rank > 1)
    right = columns + "k" if transposed else "k" + columns
    terms = [(a, (batch + rows + "k")[-a.rank :]), (b, (batch + right)[-b.rank :])]
    return contraction(op, terms, batch + rows + columns, op.order)


def _unmerged(op: Op, x: Value) -> Op:
    """Returns `op` with the leading dimensions of `x` in place of its rows. Code that flattens a
    tensor for `mm` unflattens the result next, and Funcs fuse best if their axes correspond.
    """
    return op.reshaped([*x.shape[:-1], op.shape[-1]])


def matmul(op: Op, a: Value, b: Value) -> Value:
    if a.rows_of is not None and b.rank == 2:
        return reshape(op, matmul(_unmerged(op, a.rows_of), a.rows_of, b))
    return op.result(_matrix_product(op, a, b).read)


def linear(op: Op, x: Value, weight: Value, bias: Value | None) -> Value:
    dot = _matrix_product(op, x, weight, transposed=True)
    if bias is None:
        return op.result(dot.read)
    y = op.result(lambda at: dot[at] + bias[at])
    y.unbiased = (dot, bias) if (y.rank, bias.rank) == (2, 1) else None
    return y


def add_product(op: Op, bias: Value, a: Value, b: Value, *, beta: Any, alpha: Any) -> Value:
    if a.rows_of is not None and b.rank == 2 and bias.rank < 2:
        whole = add_product(_unmerged(op, a.rows_of), bias, a.rows_of, b, beta=beta, alpha=alpha)
        return reshape(op, whole)
    dot = _matrix_product(op, a, b)
    alpha, beta = widened(alpha, op.dtype), widened(beta, op.dtype)
    if not isinstance(beta, tw.Expr) and beta == 0:  # With beta 0, a NaN in the bias is ignored.
        return op.result(lambda at: scaled(dot[at], alpha))
    return op.result(lambda at: scaled(dot[at], alpha) + scaled(bias[at], beta))


def einsum(op: Op, equation: str, tensors: Sequence[Value]) -> Value:
    """Contracts two operands at a time, from the left."""
    terms, kept = subscripts_of(equation, tensors)
    while len(terms) > 2:
        later = kept + "".join(letters for _, letters in terms[2:])
        needed = "".join(it for it in dict.fromkeys(terms[0][1] + terms[1][1]) if it in later)
        part = contraction(op, terms[:2], needed, role="part_dot")
        terms[:2] = [(_in_result_type(op, part), needed)]
    return op.result(contraction(op, terms, kept, op.order).read)


def bilinear(op: Op, a: Value, b: Value, weight: Value, bias: Value | None) -> Value:
    batch = string.ascii_uppercase[: a.rank - 1]
    half = contraction(op, [(a, batch + "i"), (weight, "oij")], batch + "oj", role="part_dot")
    dot = contraction(
        op, [(_in_result_type(op, half), batch + "oj"), (b, batch + "j")], batch + "o"
    )
    return op.result(dot.read if bias is None else lambda at: dot[at] + bias[at])


def _in_result_type(op: Op, part: Value) -> Value:
    return op.func("part", part.shape, lambda at: rounded(part[at], op.dtype))


def subscripts_of(equation: str, tensors: Sequence[Value]) -> tuple[list[tuple[Value, str]], str]:
    """Returns each tensor with its subscripts, and the result's subscripts. The dimensions of an
    ellipsis get digits as their subscripts, and align on the right.
    """
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms, widest = [], ""
    for x, letters in zip(tensors, left.split(","), strict=True):
        hidden = string.digits[: x.rank - len(letters.replace("...", ""))][::-1]
        terms.append((x, letters.replace("...", hidden)))
        widest = max(widest, hidden, key=len)
    if not arrow:
        right = "..." + "".join(sorted(it for it in left if it.isalpha() and left.count(it) == 1))
    return terms, right.replace("...", widest)
