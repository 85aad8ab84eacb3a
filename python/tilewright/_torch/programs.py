"""Reads a torch.export program, ours or the user's."""

from collections import defaultdict
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node

from tilewright._library.model import Weight
from tilewright._tensor.names import Names
from tilewright._tensor.origins import Origin
from tilewright._torch.capture.module_state import memory_of
from tilewright._torch.sizes import Sizes
from tilewright._torch.source import Source


def source_of(program: ExportedProgram, name: str, origin: Origin, names: Names) -> Source:
    """The program's graph as a Source, with the weights that it holds and the tensors
    it updates.
    """
    source = Source(name, origin, names, Sizes(names), program.graph_module)
    signature, state = program.graph_signature, program.state_dict
    tied = defaultdict(list)
    for key, tensor in state.items():
        tied[memory_of(tensor)].append(key)
    by_target, first = {}, dict[Any, Node]()
    for spec, node in zip(signature.input_specs, _placeholders(program), strict=True):
        by_target[spec.target or node.name] = node
        tensor = state.get(spec.target, program.constants.get(spec.target))
        if spec.kind == InputKind.USER_INPUT or not isinstance(tensor, torch.Tensor):
            continue
        keys = tied[memory_of(tensor)] if spec.target in state else [spec.target]
        if first.setdefault(keys[0], node) is not node:
            node.replace_all_uses_with(first[keys[0]])
        is_literal = "lifted_tensor" in spec.target or spec.target.startswith("_")
        keys = [] if is_literal and spec.target not in state else keys
        source.weights[node] = Weight(tensor.detach(), tuple(keys), spec.target not in state)
    for spec, value in zip(signature.output_specs, _outputs(program), strict=True):
        if spec.kind.name.endswith("MUTATION"):
            source.updates[by_target[spec.target]] = value
    return source


def user_inputs(program: ExportedProgram) -> list[Node]:
    pairs = zip(program.graph_signature.input_specs, _placeholders(program), strict=True)
    return [node for spec, node in pairs if spec.kind == InputKind.USER_INPUT]


def user_outputs(program: ExportedProgram) -> list[Any]:
    pairs = zip(program.graph_signature.output_specs, _outputs(program), strict=True)
    return [value for spec, value in pairs if spec.kind == OutputKind.USER_OUTPUT]


def _placeholders(program: ExportedProgram) -> list[Node]:
    return [node for node in program.graph.nodes if node.op == "placeholder"]


def _outputs(program: ExportedProgram) -> Any:
    return program.graph.output_node().args[0]
