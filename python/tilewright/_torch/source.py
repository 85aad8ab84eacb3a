"""What each way of capturing a PyTorch program hands to the translation."""

from dataclasses import dataclass, field
from typing import Any

from torch.fx import GraphModule, Node

from tilewright._library.model import Parameter, Weight
from tilewright._tensor.names import Names
from tilewright._tensor.origins import Origin
from tilewright._torch.sizes import Sizes


@dataclass
class Source:
    """An exported graph, and which of its nodes are the user's arguments, weights and results."""

    name: str
    origin: Origin
    names: Names
    sizes: Sizes
    module: GraphModule
    inputs: dict[Node, str] = field(default_factory=dict)
    weights: dict[Node, Weight] = field(default_factory=dict)
    updates: dict[Node, Node] = field(default_factory=dict)
    """The last value of each input or weight that the model changes."""
    parameters: tuple[Parameter, ...] = ()
    result: Any = None
    """The model's result: nested containers whose leaves are nodes."""
    is_trainable: bool = False
    trains: bool = False
    """Whether a batch norm may be in training mode. In a model that is imported for inference, that
    mode is a mistake.
    """
    owner: str = ""
    forgotten: tuple[str, ...] = ()
    problems: list[tuple[Origin, str]] = field(default_factory=list)
