"""Turns consecutive supported nodes into a graph of their own, and into a call of its library."""

import itertools
from collections.abc import Callable, Collection, Mapping
from typing import Any

import sympy
import torch
from torch import Tensor
from torch.fx import Graph, GraphModule, Interpreter, Node
from torch.fx.experimental.symbolic_shapes import free_symbols
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

from tilewright._torch.compile.flow import Flow, leading_to
from tilewright._torch.compile.nodes import tensors_in
from tilewright._torch.compile.whole_ops import IN_EAGER


def _size() -> None:
    """Stands for a symbolic number. The importer reads its formula from the node's example."""


class Region:
    """`members` are the nodes that do work, in order. Views and sizes cost nothing, so each region
    repeats those that it needs, and only whole tensors go in and out.
    """

    def __init__(
        self,
        members: list[Node],
        device: torch.device,
        views: Collection[Node],
        sizes: Collection[Node],
        symbols: Mapping[sympy.Symbol, torch.SymInt],
        flow: Flow,
    ) -> None:
        self.device = device
        self.inputs: list[Node] = []
        self._members = {*members}
        self._views, self._sizes, self._flow = views, sizes, flow
        self._graph = Graph()
        self._copies: dict[Node, Node] = {}
        for node in members:
            self._copy(node)
        self.outputs = [node for node in members if self._is_read_outside(node)]
        self.symbols = self._symbols_without_a_tensor()
        """The size symbols that are in no input's shape. The library gets them as the shape of one
        more input, an empty tensor called the carrier.
        """
        self._has_carrier = bool(self.symbols) or not self.inputs
        if self._has_carrier:
            example = next(it for it in tensors_in(members))
            with example.fake_mode:
                shape = [*(symbols[symbol] for symbol in self.symbols), 0]
                self._add_placeholder("sizes", torch.empty(shape, device=device))
        results = tuple(self._copies[node] for node in self.outputs)
        self._graph.output(results[0] if len(results) == 1 else results)
        self.module = GraphModule({}, self._graph)
        self.brings_gradient = [self._gets_gradient_outside(node) for node in self.outputs]
        """For each output, whether a backward pass may be given its gradient."""
        active = {copy for node, copy in self._copies.items() if node in flow.active}
        used = leading_to(itertools.compress(results, self.brings_gradient), active)
        self.wants_gradient = [self._copies[node] in used for node in self.inputs]
        """For each input, whether a backward pass computes its gradient."""

    def run_in_pytorch(self, *tensors: Tensor) -> Any:
        """Takes and gives what the region's library does."""
        return _Interpreter(self.module).run(*tensors)

    def caller(self, library: Callable[..., Any]) -> Callable[..., Any]:
        """A function that takes the inputs and then the symbols, and gives one output
        or a tuple.
        """
        count, device, has_carrier = len(self.inputs), self.device, self._has_carrier
        # PyTorch lets a GPU op read a CPU tensor of no dimensions.
        strays = [n for n, node in enumerate(self.inputs) if node.meta["val"].device != device]
        pairs = enumerate(zip(self.inputs, self.wants_gradient, strict=True))
        constants = [n for n, (node, wants) in pairs if node in self._flow.reached and not wants]

        def tilewright(*arguments: Any) -> Any:
            tensors = list(arguments[:count])
            for n in constants:
                tensors[n] = tensors[n].detach()
            for n in strays:
                tensors[n] = tensors[n].to(device)
            if has_carrier:
                tensors.append(
                    torch.empty([*arguments[count:], 0], dtype=torch.float32, device=device)
                )
            return library(*tensors)

        return tilewright

    def _copy(self, node: Node) -> Node:
        if node in self._copies:
            return self._copies[node]
        if node in self._sizes:
            copy = self._graph.call_function(_size)
            copy.meta = node.meta.copy()
        elif node in self._members or node in self._views:
            copy = self._graph.node_copy(node, self._copy)
        else:
            self.inputs.append(node)
            copy = self._add_placeholder(node.name, node.meta["val"])
        self._copies[node] = copy
        return copy

    def _add_placeholder(self, name: str, example: Tensor) -> Node:
        first_other = next((it for it in self._graph.nodes if it.op != "placeholder"), None)
        with self._graph.inserting_before(first_other or self._graph._root):
            placeholder = self._graph.placeholder(name)
        placeholder.meta["val"] = example
        return placeholder

    def _is_read_outside(self, node: Node) -> bool:
        readers = [it for it in node.users if it not in self._members and it not in self._sizes]
        return any(it not in self._views or self._is_read_outside(it) for it in readers)

    def _gets_gradient_outside(self, node: Node) -> bool:
        def passes_one(reader: Node) -> bool:
            if reader in self._views:
                return self._gets_gradient_outside(reader)
            return reader not in self._members and (
                reader.op == "output" or reader in self._flow.active
            )

        return node in self._flow.active and any(map(passes_one, node.users))

    def _symbols_without_a_tensor(self) -> list[sympy.Symbol]:
        shapes = [size for tensor in tensors_in(self.inputs) for size in tensor.shape]
        given = {size.node.expr for size in shapes if isinstance(size, torch.SymInt)}
        numbers = [node.meta["val"] for node in self._copies if node in self._sizes]
        extents = [size for tensor in tensors_in(self._copies) for size in tensor.shape]
        return sorted({*free_symbols([*numbers, *extents])} - given, key=str)


class _Interpreter(Interpreter):  # type: ignore[misc]
    """Runs a region's graph in PyTorch. The shapes of its inputs give the values of its symbols."""

    def __init__(self, module: GraphModule) -> None:
        super().__init__(module)
        self._symbols: dict[sympy.Expr, int] = {}

    def run_node(self, node: Node) -> Any:
        if node.target is _size:
            return sympy_interp(PythonReferenceAnalysis, self._symbols, node.meta["val"].node.expr)
        result = super().run_node(node)
        if node.op == "placeholder":
            pairs = zip(node.meta["val"].shape, result.shape, strict=True)
            self._symbols |= {it.node.expr: n for it, n in pairs if isinstance(it, torch.SymInt)}
        return result

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        return IN_EAGER.get(target, target)(*args, **kwargs)
