"""Reads graphs that PyTorch has already traced: a torch.export program, or torch.compile's."""

import functools
import operator
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from tilewright._library.model import Leaf, Parameter, Weight
from tilewright._tensor.builder import Tf32
from tilewright._tensor.names import Names
from tilewright._tensor.origins import Origin, Refusal, report, written_at
from tilewright._torch.capture.guards import without_shortcuts
from tilewright._torch.capture.settings import Untraceable, decomposed, exporting
from tilewright._torch.capture.subclasses import redefines_operations, why_refused
from tilewright._torch.op import builder_for
from tilewright._torch.origins import origin_of
from tilewright._torch.own_ops import has_own_weights
from tilewright._torch.programs import source_of, user_inputs, user_outputs
from tilewright._torch.saved_guards import saved_guards
from tilewright._torch.sizes import Range, Sizes
from tilewright._torch.source import Source
from tilewright._torch.tensors import SYMBOLIC, hint, type_of
from tilewright._torch.translate import lower_node, stand_in, title_of
from tilewright._torch.trees import described
from tilewright.errors import AlgorithmError


def from_program(exported: ExportedProgram, name: str, origin: Origin, grad: bool) -> Source:
    for key, tensor in (*exported.state_dict.items(), *exported.constants.items()):
        is_unwrapped = is_traceable_wrapper_subclass(tensor)  # PyTorch unwraps these itself.
        if isinstance(tensor, torch.Tensor) and redefines_operations(tensor) and not is_unwrapped:
            raise origin.error(f"{key} is {why_refused(tensor)}")
    _ready_to_trace_again(exported)
    try:
        with exporting(origin) as idle_guards:
            program = decomposed(exported, heeds_no_grad=grad)
    except Untraceable as failure:
        raise report(name, [failure.args]) from failure.__cause__
    source = source_of(program, name, origin, Names())
    source.trains = grad
    placeholders = user_inputs(program)
    args, kwargs = pytree.tree_unflatten(
        [_node_or_constant(node) for node in placeholders], program.call_spec.in_spec
    )

    def leaf(node: Node, path: tuple[Any, ...]) -> Leaf:
        if not isinstance(node.meta["val"], torch.Tensor):
            raise origin.error(f"the argument {path[0]} is a dynamic number. Pass a tensor.")
        source.inputs[node] = source.names.fresh("_".join(map(str, path)))
        return Leaf(source.inputs[node])

    declared = getattr(program.module_call_graph[0].signature, "forward_arg_names", None) or []
    names = [*declared, *(f"x{n}" for n in range(len(args)))][: len(args)]
    given = {**dict(zip(names, args, strict=True)), **kwargs}
    source.parameters = tuple(
        Parameter(key, described(value, leaf, (key,)), keyword_only=key in kwargs)
        for key, value in given.items()
    )
    source.result = pytree.tree_unflatten(user_outputs(program), program.call_spec.out_spec)
    with written_at(origin):
        _declare_dims(source.sizes, source.inputs, program.range_constraints)
        _require_assertions(source)
        try:
            for guard in saved_guards(getattr(exported, "_guards_code", []), given):
                if guard not in idle_guards:
                    source.sizes.check(without_shortcuts(guard), origin)
        except Refusal as refusal:
            source.problems.append((origin, f"the model {refusal}."))
    return source


def from_graph(module: GraphModule, name: str, origin: Origin) -> Source:
    names = Names()
    source = Source(name, origin, names, Sizes(names), module, trains=True)
    for node in module.graph.nodes:
        if node.op == "placeholder" and isinstance(node.meta.get("val"), torch.Tensor):
            source.inputs[node] = names.fresh(node.name)
        elif node.op == "get_attr":
            held = functools.reduce(getattr, node.target.split("."), module)
            if isinstance(held, torch.Tensor):
                source.weights[node] = Weight(held.detach())
    source.parameters = tuple(Parameter(name, Leaf(name)) for name in source.inputs.values())
    outputs = module.graph.output_node().args[0]
    source.result = outputs if isinstance(outputs, Node) else tuple(outputs)
    with written_at(origin):
        _declare_dims(source.sizes, source.inputs, {})
    return source


def why_unsupported(node: Node) -> str | None:
    """Why the node cannot be imported, or None. It is lowered alone, so its arguments count too."""
    names, origin = Names(), origin_of(node, Origin("", 0))
    builder = builder_for(names, Sizes(names), Tf32())
    if has_own_weights(node.target):
        return f"{title_of(node, origin)} has weights, which may change, so it stays a call."
    try:
        _declare_dims(builder.sizes, {each: each.name for each in node.all_input_nodes}, {})
        values = {it: stand_in(builder.sizes, it.meta.get("val")) for it in node.all_input_nodes}
        for example in _examples_in([*_results_read(node), *node.all_input_nodes]):
            if isinstance(example, torch.Tensor):
                type_of(example.dtype.to_real())
        values[node] = lower_node(builder, node, origin, values)
        for result in _results_read(node):
            if result is not node:
                lower_node(builder, result, origin, values)
    except (Refusal, AlgorithmError) as refusal:
        return f"{title_of(node, origin)} {str(refusal).rstrip('.')}."
    return None


def _results_read(node: Node) -> list[Node]:
    """The node's results that the graph reads. An op may have more, such as a random seed."""
    has_several = isinstance(node.meta.get("val"), tuple | list)
    return [it for it in node.users if it.target is operator.getitem] if has_several else [node]


def _ready_to_trace_again(program: ExportedProgram) -> None:
    for example in _examples_in(user_inputs(program)):
        if shapes := getattr(getattr(example, "fake_mode", None), "shape_env", None):
            # With cached results, no op would compute its sizes, and `mended` would see no guard.
            shapes.fake_tensor_cache.clear()
            # Loading also records a range for each derived dim, on which run_decompositions fails.
            for formula in [each for each in shapes.var_to_range if not each.is_Symbol]:
                del shapes.var_to_range[formula]


def _node_or_constant(node: Node) -> Any:
    example = node.meta.get("val")
    return node if isinstance(example, (torch.Tensor, *SYMBOLIC)) else example


def _examples_in(nodes: Iterable[Node]) -> list[Any]:
    return list(pytree.tree_leaves([node.meta.get("val") for node in nodes]))


def _declare_dims(sizes: Sizes, inputs: Mapping[Node, str], ranges: Mapping[Any, Any]) -> None:
    """Declares a Dim for each size symbol, named after the first dimension that has the symbol."""
    for node, name in inputs.items():
        for example in _examples_in([node]):
            is_number = isinstance(example, SYMBOLIC)
            for d, size in enumerate([example] if is_number else getattr(example, "shape", ())):
                if not isinstance(size, SYMBOLIC) or (size.node.hint is None and not ranges):
                    continue
                for symbol in sorted(size.node.expr.free_symbols, key=str):
                    if not sizes.is_declared(symbol):
                        bounds = ranges.get(symbol) or size.node.shape_env.var_to_range[symbol]
                        sizes.declare(symbol, _range(f"{name}_dim{d}", bounds), hint(size))


def _range(name: str, bounds: Any) -> Range:
    low, high = (int(end) if end.is_Integer else None for end in (bounds.lower, bounds.upper))
    if low == 2:  # PyTorch reasons as if every size were at least 2, and then lets it be less.
        low = 0 if high is None else 1
    return Range(name, max(low or 0, 0), high)


def _require_assertions(source: Source) -> None:
    for node in source.module.graph.nodes:
        if node.target is torch.ops.aten._assert_scalar.default:
            condition = node.args[0].meta["val"] if isinstance(node.args[0], Node) else None
            if isinstance(condition, torch.SymBool):
                origin = origin_of(node, source.origin)
                try:
                    source.sizes.require(condition.node.expr, origin)
                except Refusal as refusal:
                    source.problems.append((origin, f"the model {refusal}."))
