"""Makes the tensors that a model holds into inputs, for a library that trains the model.

Such a library finds them in the model at each call, and assigns to the model what the model's own
call would assign. _library/binding.py does both, from the description that is made here.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from torch import Tensor
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.fx import Node

from tilewright._library.binding import ITEM, description_of, hooks_refusal, spelled
from tilewright._torch.capture.effects import Effects
from tilewright._torch.capture.memory import storage_of
from tilewright._torch.capture.module_state import Held, Route, extended
from tilewright._torch.source import Source


class Assignment(NamedTuple):
    """A tensor that the call leaves in the model, as `self.hidden = h` does."""

    routes: list[Route]
    value: Tensor
    replaces: int | None = None
    """The position among the held tensors of the one that was there, if the next call reads it."""


@dataclass
class Live:
    wrt: list[str] = field(default_factory=list)
    """The inputs that get a gradient."""
    stored: dict[str, Any] = field(
        default_factory=lambda: {"tensors": [], "modules": [], "assigned": []}
    )


def assignments_of(effects: Effects) -> list[Assignment]:
    """Raises AlgorithmError for a tensor with a gradient that is left where no route leads."""
    holdings, watcher = effects.subject.holdings, effects.watcher
    found: dict[Any, Assignment] = {}
    forgotten = effects.forgotten()
    for path, leaf in effects.after.items():
        old = effects.before.get(path)
        position = holdings.position.get(id(old.value)) if old else None
        is_state = position in effects.state
        if leaf.change is None or not (is_state or any(leaf is it for it in forgotten)):
            continue
        place, key = leaf.change.place, leaf.change.key
        route = extended(holdings.routes.get(id(place.holder)), key)
        if route and position is not None and is_state and holdings.tensors[position].routes:
            routes = holdings.tensors[position].routes
            found[position] = Assignment(routes, effects.state[position], position)
        elif route and leaf.change.new is leaf.value and not _is_appended(place, key):
            found[route] = Assignment([route], leaf.value)
        elif watcher.gradients.is_tracked(watcher.current(leaf.value)):
            raise effects.line_of(leaf).error(
                f"the model keeps a tensor that has a gradient in {leaf.name}, where a library "
                "cannot put it. Return the tensor, assign it to an attribute, or detach it."
            )
    return list(found.values())


def _is_appended(place: Any, key: Any) -> bool:
    return type(key) is int and key not in place.before and not isinstance(place.holder, dict)


def make_live(
    source: Source,
    arguments: dict[Node, Tensor],
    held: dict[Node, Held],
    effects: Effects,
    assignments: list[Assignment],
) -> Live:
    """Moves each held tensor that has a route from the source's weights to its inputs."""
    holdings, live = effects.subject.holdings, Live()
    _refuse_copies(source, held, effects.watcher.unheld.values())
    for module in holdings.modules:
        route = holdings.routes[id(module)]
        if module._backward_hooks or module._backward_pre_hooks:
            raise source.origin.error(hooks_refusal(route))
        stored = {"route": route, "training": module.training, **description_of(module)}
        live.stored["modules"].append(stored)
    live.stored["assigned"] = [it.routes for it in assignments]
    for node, example in arguments.items():
        if example.requires_grad:
            _differentiate(source, live, node, f"its argument {source.inputs[node]}")
    for node, each in held.items():
        if each.routes:
            _add_held(source, live, node, each.tensor, each.routes)
    # State that a call replaces brings the gradient of the next call back into this one.
    nodes = list(held)
    carried = [nodes[it.replaces] for it in assignments if it.replaces is not None]
    for node in carried if live.wrt else ():
        name = None if node in source.updates else source.inputs.get(node)
        if name and name not in live.wrt and _can_have_a_gradient(held[node].tensor):
            live.wrt.append(name)
    return live


def make_program_live(source: Source, program: ExportedProgram) -> Live:
    """Like `make_live`, for an exported program. Its keys are the routes. A program does not
    say which of its arguments require a gradient, so all of them get one.
    """
    live, specs = Live(), program.graph_signature.input_specs
    kinds = {spec.target: spec.kind for spec in specs}
    for node, name in source.inputs.items():
        if _can_have_a_gradient(node.meta["val"]) and node not in source.updates:
            live.wrt.append(name)
    for node, weight in list(source.weights.items()):
        kind = next((kinds[key] for key in weight.keys if key in kinds), None)
        if kind in (InputKind.PARAMETER, InputKind.BUFFER):
            routes = [((ITEM, ""), *(("", it) for it in key.split("."))) for key in weight.keys]
            tensor = program.state_dict.get(weight.keys[0], weight.value)
            _add_held(source, live, node, tensor, routes)
    return live


def _can_have_a_gradient(tensor: Tensor) -> bool:
    return bool(tensor.is_floating_point() or tensor.is_complex())


def _add_held(source: Source, live: Live, node: Node, tensor: Tensor, routes: list[Route]) -> None:
    weight = source.weights.pop(node)
    if not node.users and node not in source.updates:
        return
    # A module may also keep its parameters in a list of its own, as an LSTM does.
    routes = sorted(routes, key=lambda route: spelled(route) not in weight.keys)
    source.inputs[node] = source.names.fresh(weight.keys[0])
    live.stored["tensors"].append(
        {
            "name": source.inputs[node],
            "routes": routes if tensor.requires_grad else routes[:1],
            "shape": [*tensor.shape],
            "dtype": str(tensor.dtype),
        }
    )
    if tensor.requires_grad:
        _differentiate(source, live, node, f"'{weight.keys[0]}'")


def _differentiate(source: Source, live: Live, node: Node, title: str) -> None:
    if node in source.updates:
        raise source.origin.error(
            f"the model changes {title} in place, and that tensor requires a gradient. Change a "
            "clone of it, or make the change outside the model."
        )
    live.wrt.append(source.inputs[node])


def _refuse_copies(source: Source, held: dict[Node, Held], unheld: Iterable[Tensor]) -> None:
    """A tensor with no route is copied into the library, where it would never be trained."""
    trained = {storage_of(it.tensor) for it in held.values() if it.tensor.requires_grad}
    lost = [it.tensor for node, it in held.items() if node.users and not it.routes]
    for tensor in (*unheld, *lost):
        if tensor.requires_grad or (tensor.numel() > 0 and storage_of(tensor) in trained):
            raise source.origin.error(
                f"the model reads a trainable tensor of shape {[*tensor.shape]} that is not one of "
                "its attributes, as through a global, a class or a hook. Make that tensor an "
                "attribute or an argument."
            )
