"""Grouped matrix products, as in a mixture of experts: each group of rows has its own matrix, and
a tensor says where the groups end.

Each group is padded to a whole number of tiles of rows. All the rows of a tile then share a matrix,
so the product is a batched one, whose matrices are gathered.
"""

import tilewright as tw
from tilewright._tensor.builder import Op
from tilewright._tensor.ops.products import factor
from tilewright._tensor.types import Expr
from tilewright._tensor.values import Index, Read, Size, Tiled, Value, holds, is_one, settled

_MOST_SINGLE_ROWS = 8
"""So few rows seldom share a group, so each is a tile of its own."""
_TILE_HEIGHTS = (16, 32, 64, 128)


def _height_for(rows: int, groups: int) -> int:
    """A tile holds most groups whole, since each further tile reads the group's matrix again."""
    if rows <= _MOST_SINGLE_ROWS:
        return 1
    return next((it for it in _TILE_HEIGHTS if 2 * rows <= it * groups), _TILE_HEIGHTS[-1])


def _checked_sizes(op: Op, ends: Value, total: Size) -> Read:
    """The size of each group. A call fails unless `ends` rises from 0 to at most `total`."""
    valid = op.func("rising_offsets", [total + 1], lambda at: tw.cast(tw.i32, at[0])).tensor
    padded = op.padded(ends)
    return op.func(
        "size", ends.shape, lambda at: valid[valid[padded(at)] - padded([at[0] - 1])]
    ).read


class Tiling:
    """Where the tiles of `rows` rows in groups are. Only the first `live` tiles hold rows."""

    def __init__(self, op: Op, ends: Value, rows: Size, height: int) -> None:
        self.ends, (groups,) = ends, ends.shape
        most = tw.minimum(rows, (rows + groups * (height - 1)) // height)
        self.shape = settled(most), height
        size, (g,) = _checked_sizes(op, ends, rows), op.axes([groups], "g")

        def tiles_in(group: Expr) -> Expr:
            return (size([group]) + height - 1) // height

        def total(role: str, length: Size, term: Expr, limits: Value) -> Read:
            """For each position, the sum of `term` over the groups that end before it."""
            return op.func(
                role, [length], lambda at: tw.sum(g, tw.select(limits.read([g]) <= at[0], term, 0))
            ).read

        last = op.func("tile_ends", [groups], lambda at: tw.cumsum(at[0], tiles_in(at[0])))
        self.live = last.read([groups - 1])
        self.group = total("group", self.shape[0], tw.cast(tw.i32, 1), last)
        unused = tiles_in(g) * height - size([g])
        self._unused_before_tile = total("unused_before_tile", self.shape[0], unused, last)
        self._unused_before_row = total("unused_before_row", rows, unused, ends)

    def row(self, tile: Expr, i: Expr) -> Expr:
        height = self.shape[1]
        return tile if height == 1 else tile * height - self._unused_before_tile([tile]) + i

    def untiled(self, op: Op, tiles: Value) -> Value:
        """Returns the matrix whose rows are in `tiles`. The rows after the last group are 0, and a
        read outside the matrix fails the call.
        """
        height = self.shape[1]

        def read(at: Index) -> Expr:
            row, column = at
            if height == 1:
                return tiles.read([row, 0, column])
            is_in_a_group = row < self.ends.read([self.ends.shape[0] - 1])
            place = tw.select(is_in_a_group, self._unused_before_row([row]) + row, 0)
            value = tiles.read([place // height, place % height, column])
            return tw.select(is_in_a_group, value, 0)

        matrix = op.view(read, tiles)
        matrix.tiled = Tiled(self, tiles)
        return matrix


def by_groups_of_rows(op: Op, x: Value, w: Value, ends: Value, usual: tuple[int, int]) -> Value:
    """Multiplies the rows of `x` in group g by `w[g]`. `usual` are typical numbers of rows and of
    groups.
    """
    (rows, depth), allows_tf32 = x.shape, op.builder.tf32.matmul
    if holds(rows * depth * ends.shape[0] == 0):
        return op.result(lambda at: 0)
    if x.tiled is not None and x.tiled.tiling.ends is ends:
        tiling, left = x.tiled.tiling, x.tiled.tiles.read
    else:
        key = ends, str(rows), _height_for(*usual)
        if key not in op.builder.tilings:
            op.builder.tilings[key] = Tiling(op, ends, rows, key[-1])
        tiling = op.builder.tilings[key]
        source = x.read if is_one(tiling.shape[1]) else op.padded(x)

        def left(at: Index) -> Expr:
            return source([tiling.row(*at[:2]), at[2]])

    (k,) = op.axes([depth], "k")

    def product(at: Index) -> Expr:
        tile, i, j = at
        a, b = left([tile, i, k]), w.read([tiling.group([tile]), k, j])
        term = factor(x, a, allows_tf32) * factor(w, b, allows_tf32)
        return tw.sum(k.where(tile < tiling.live), term)

    in_tiles = op.reshaped([*tiling.shape, op.shape[1]])
    dot = op.func("dot", in_tiles.shape, product, letters="tij")
    return Tiling.untiled(tiling, op, in_tiles.result(dot.read, "tij"))


def by_groups_of_columns(op: Op, w: Value, x: Value, ends: Value, usual: tuple[int, int]) -> Value:
    """Multiplies `w[g]` by the columns of `x` in group g."""
    rows = by_groups_of_rows(
        op.reshaped(op.shape[::-1]), _transposed(x), _transposed(w), ends, usual
    )
    return op.view(_transposed(rows).read, rows)


def _transposed(x: Value) -> Value:
    def swapped(at: Index) -> Index:
        return [*at[:-2], at[-1], at[-2]]

    order = tuple(swapped(range(x.rank))[d] for d in x.order)
    return Value(tuple(swapped(x.shape)), x.dtype, lambda at: x.read(swapped(at)), order)


def by_groups_of_terms(op: Op, a: Value, b: Value, ends: Value) -> Value:
    """Gives a matrix for each group: the product of its columns of `a` and its rows of `b`."""
    size, (k,) = _checked_sizes(op, ends, a.shape[1]), op.axes(a.shape[1:], "k")
    allows_tf32 = op.builder.tf32.matmul

    def product(at: Index) -> Expr:
        g, i, j = at
        end = ends.read([g])
        term = factor(a, a.read([i, k]), allows_tf32) * factor(b, b.read([k, j]), allows_tf32)
        return tw.sum(k.where((end - size([g]) <= k) & (k < end)), term)

    return op.result(op.func("dot", op.shape, product, letters="gij").read, "gij")
