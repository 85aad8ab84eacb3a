"""Rewrites of the graph that use the linearity of products and convolutions to do less work.

Those of `use_linearity` apply to float32 tensors of fixed sizes. A 16-bit result is rounded
between two ops, so its ops do not commute.
"""

from contextlib import suppress

from torch.fx import Graph

from tilewright._torch.algebra.gates import split_gated_products
from tilewright._torch.algebra.pools import POOLS, fold_pool
from tilewright._torch.algebra.projections import merge_projections
from tilewright._torch.algebra.sums import REDUCTIONS, move_sum_inwards
from tilewright._torch.algebra.writer import WITHOUT_TF32, Inapplicable, Writer

__all__ = ["WITHOUT_TF32", "merge_projections", "split_gated_products", "use_linearity"]

_REWRITES = dict.fromkeys(REDUCTIONS, move_sum_inwards) | dict.fromkeys(POOLS, fold_pool)


def use_linearity(graph: Graph) -> None:
    """Leaves the nodes that it replaces in the graph, where nothing that is needed reads them."""
    for node in list(graph.nodes):
        if node.op == "call_function" and node.target in _REWRITES:
            writer = Writer(node)
            with suppress(Inapplicable), graph.inserting_before(node):
                writer.finish(_REWRITES[node.target](writer, node))
            writer.erase_unread()
