"""Divides a graph of ATen ops between libraries of ours and PyTorch."""

import operator
import re
from collections.abc import Callable
from itertools import groupby
from typing import Any

import sympy
import torch
from torch.fx import Graph, GraphModule, Node, Proxy
from torch.fx.experimental.symbolic_shapes import free_symbols, free_unbacked_symbols
from torch.fx.proxy import GraphAppendingTracer
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

from tilewright._tensor.origins import Origin
from tilewright._torch import import_graph, why_unsupported
from tilewright._torch.algebra.writer import arguments_of
from tilewright._torch.autograd.functions import NotDifferentiable
from tilewright._torch.autograd.own_backward import OwnBackward
from tilewright._torch.compile.flow import Flow
from tilewright._torch.compile.nodes import is_getitem, tensors_in
from tilewright._torch.compile.regions import Region
from tilewright._torch.compile.whole_ops import IN_EAGER
from tilewright._torch.compile.writes import BOOKKEEPING
from tilewright._torch.origins import origin_of
from tilewright._torch.sizes import LARGEST
from tilewright._torch.tensors import SYMBOLIC
from tilewright._torch.translate import title_of
from tilewright.errors import BuildError, DeviceError, Error, LoadError

Build = Callable[[Region, Any], Callable[..., Any]]


class Split:
    """`module` computes what the source graph does, in the same order. In it, each sequence of
    supported ops on one device has become one call of a library. Autograd sees each such call and
    each op of PyTorch's, and joins their backward passes.
    """

    def __init__(self, source: GraphModule, flow: Flow, origin: Origin, build: Build) -> None:
        self.left_to_pytorch: list[str] = []
        """A message, "file:line: why", for each op that is left to PyTorch."""
        self._flow, self._origin, self._build = flow, origin, build
        self._graph = Graph()
        self._copies: dict[Node, Any] = {}
        self._symbols: dict[sympy.Symbol, torch.SymInt] = {}
        self._symbol_values: dict[sympy.Symbol, Any] = {}
        self._sizes: set[Node] = set()
        self._views: set[Node] = set()
        for node in source.graph.find_nodes(op="placeholder"):
            self._add_argument(node)
        steps = [
            (node, self._device_for(node)) for node in source.graph.nodes if self._is_step(node)
        ]
        for device, run in groupby(steps, key=lambda step: step[1]):
            nodes = [node for node, _ in run]
            if device is None:
                for node in nodes:
                    self._copy(node)
            else:
                self._add_compiled(nodes, device)
        self._copy(source.graph.output_node())
        self.module = GraphModule(source, self._graph)

    def _add_argument(self, node: Node) -> None:
        self._copies[node] = self._graph.node_copy(node)
        value, example = (
            Proxy(self._copies[node], GraphAppendingTracer(self._graph)),
            node.meta.get("val"),
        )
        numbers = [*example.shape] if isinstance(example, torch.Tensor) else [example]
        for d, number in enumerate(numbers):
            symbol = number.node.expr if isinstance(number, torch.SymInt) else None
            if not isinstance(symbol, sympy.Symbol) or symbol in self._symbols:
                continue
            # An integer argument can be a Dim only in this range. Comparing makes that a guard.
            is_argument = number is example
            if free_unbacked_symbols(number) or (is_argument and not 0 <= number <= LARGEST):
                continue
            self._symbols[symbol] = number
            self._symbol_values[symbol] = value if is_argument else value.size(d)

    def _is_step(self, node: Node) -> bool:
        """Whether the node does work. Sizes and views do none, and are collected here."""
        example = node.meta.get("val")
        if isinstance(example, SYMBOLIC) and {*free_symbols(example)} <= self._symbols.keys():
            self._sizes.add(node)
            return False
        if node.op != "call_function":
            return False
        if is_getitem(node):
            if node.args[0] in self._views:
                self._views.add(node)
            return False
        if getattr(node.target, "is_view", False):
            if self._why_not(node) is None:
                self._views.add(node)
            return False
        return True

    def _why_not(self, node: Node) -> str | None:
        title = title_of(node, self._origin)
        numbers = [it for it in node.all_input_nodes if isinstance(it.meta.get("val"), SYMBOLIC)]
        tensors = tensors_in([node, *node.all_input_nodes])
        if not isinstance(node.target, torch._ops.OpOverload | OwnBackward) or not tensors_in(
            [node]
        ):
            return f"{title} is not supported."
        if node in self._flow.active and _has_a_sparse_gradient(node):
            return f"{title} has a sparse gradient."
        extents = free_symbols([size for tensor in tensors for size in tensor.shape])
        if not ({*numbers} <= self._sizes and {*extents} <= self._symbols.keys()):
            return f"{title} has a size or a number that is not known from the shapes."
        device = tensors[0].device
        if device.type not in ("cpu", "cuda"):
            return f"{title} is on {device}."
        if any(tensor.device != device and tensor.ndim > 0 for tensor in tensors):
            return f"{title} goes from one device to another."
        try:
            return why_unsupported(node)
        except Exception as error:
            return f"{title}: {summary_of(error)}"

    def _device_for(self, node: Node) -> torch.device | None:
        """The device to compile the node for, or None to leave the node to PyTorch."""
        if why := self._why_not(node):
            if not _needs_no_warning(node):
                self.left_to_pytorch.append(f"{origin_of(node, self._origin)}: {why}")
            return None
        device: torch.device = tensors_in([node])[0].device
        return device

    def _add_compiled(self, nodes: list[Node], device: torch.device) -> None:
        members = [it for node in nodes for it in (node, *filter(is_getitem, node.users))]
        try:
            region = Region(members, device, self._views, self._sizes, self._symbols, self._flow)
            if not region.outputs:
                return
            library = self._build(region, import_graph(region.module, "compiled"))
        except Exception as error:
            self._add_halves(nodes, device, error)
            return
        symbols = [self._symbol_values[symbol].node for symbol in region.symbols]
        arguments = (*map(self._copy, region.inputs), *symbols)
        results = self._graph.call_function(region.caller(library), arguments)
        if len(region.outputs) == 1:
            self._copies[region.outputs[0]] = results
            return
        for n, node in enumerate(region.outputs):
            self._copies[node] = self._graph.call_function(operator.getitem, (results, n))

    def _add_halves(self, nodes: list[Node], device: torch.device, error: Exception) -> None:
        """Bisects a region that failed to build. Some ops fail only in context, such as one whose
        complex result leaves the region.
        """
        is_about_the_machine = isinstance(error, BuildError | LoadError | DeviceError)
        if len(nodes) > 1 and not is_about_the_machine:
            self._add_compiled(nodes[: len(nodes) // 2], device)
            self._add_compiled(nodes[len(nodes) // 2 :], device)
            return
        title = title_of(nodes[0], self._origin) + f" and {len(nodes) - 1} more" * (len(nodes) > 1)
        origin = origin_of(nodes[0], self._origin)
        self.left_to_pytorch.append(f"{origin}: {title}: {summary_of(error)}")
        for node in nodes:
            self._copy(node)

    def _copy(self, node: Node) -> Any:
        """The node's value in the new graph. If no library has computed it, PyTorch will."""
        if node in self._copies:
            return self._copies[node]
        if node in self._sizes:
            formula = node.meta["val"].node.expr
            value = sympy_interp(PythonReferenceAnalysis, self._symbol_values, formula)
            self._copies[node] = value.node if isinstance(value, Proxy) else value
        else:
            if node in self._flow.active and _has_no_backward(node):
                raise NotDifferentiable(f"needs {node.target}, which has no backward in PyTorch")
            self._copies[node] = copy = self._graph.node_copy(node, self._copy)
            copy.target = IN_EAGER.get(node.target, node.target)
        return self._copies[node]


def summary_of(error: Exception) -> str:
    """The error's first line, without a leading file and line."""
    text = re.sub(r"^.*?:\d+: ", "", str(error).strip().partition("\n")[0])
    return text if isinstance(error, Error) else f"{type(error).__name__}: {text}"


def _needs_no_warning(node: Node) -> bool:
    """Whether the node is an assertion, arithmetic on numbers, or a copy of an argument."""
    is_a_check = "_assert_tensor_meta" in str(node.target)
    return is_a_check or node.target in BOOKKEEPING or not tensors_in([node, *node.all_input_nodes])


def _has_a_sparse_gradient(node: Node) -> bool:
    if not isinstance(node.target, torch._ops.OpOverload):
        return False
    pairs = zip(node.target._schema.arguments, arguments_of(node), strict=True)
    return any(each.name in ("sparse", "sparse_grad") and value is True for each, value in pairs)


def _has_no_backward(node: Node) -> bool:
    return getattr(node.target, "namespace", "") == "prims" and node.target not in IN_EAGER
