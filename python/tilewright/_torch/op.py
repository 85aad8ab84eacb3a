"""AtenOp, the first argument of every lowering: an Op that also knows its node of the graph."""

from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node

from tilewright._tensor.builder import Builder, Op, Result, Tf32
from tilewright._tensor.names import Names
from tilewright._tensor.origins import Origin, Refusal
from tilewright._tensor.randomness import Stream
from tilewright._torch.sizes import Sizes
from tilewright._torch.tensors import order_of, type_of

NOT_OUR_GENERATOR = "tilewright_not_our_generator"
"""A key in a node's custom metadata: why the node cannot take its numbers from the call's seed."""


@dataclass(kw_only=True)
class AtenBuilder(Builder):
    sizes: Sizes
    trains: bool
    """As `Source.trains`."""


def builder_for(names: Names, sizes: Sizes, tf32: Tf32, trains: bool = True) -> AtenBuilder:
    return AtenBuilder(names, tf32, sizes.requirements, sizes=sizes, trains=trains)


class AtenOp(Op):
    """Its results are those of PyTorch's fake tensors, and `word` is the ATen op's name, without
    its namespace and overload.
    """

    builder: AtenBuilder

    def __init__(self, builder: AtenBuilder, node: Node, origin: Origin, example: Any) -> None:
        self.node = node
        self._examples = example if isinstance(example, tuple | list) else [example]
        self.example: Any = self._examples[0] if self._examples else None
        """The fake tensor that PyTorch computed."""
        # A later result is described only when it is asked for. It may be one that is never used,
        # with an unsupported type, such as the seed that an attention kernel saves.
        first = _described(builder.sizes, self.example)
        super().__init__(builder, _word_for(node.target), origin, [first])

    def __getitem__(self, n: int) -> "AtenOp":
        return AtenOp(self.builder, self.node, self.origin, self._examples[n])

    def __len__(self) -> int:
        return len(self._examples)

    def argument(self, n: int) -> Any:
        """The fake tensor of the node's argument n."""
        given: Any = self.node.args[n]
        return given.meta["val"]

    @property
    def overload(self) -> str:
        return str(self.node.target).split(".")[2]

    @property
    def is_cuda(self) -> bool:
        """Whether the examples are on a GPU. Where eager's CPU and CUDA kernels differ, a lowering
        follows the kernel for the examples' device.
        """
        return bool(self.example.is_cuda)

    def new_stream(self) -> Stream:
        if why := self.node.meta.get("custom", {}).get(NOT_OUR_GENERATOR):
            raise Refusal(why)
        return super().new_stream()

    def _stem(self) -> str:
        word = self.word.strip("_").removeprefix("native_").removesuffix("_legit_functional")
        word = word.removesuffix("_legit_no_training")
        return "attention" if "scaled_dot_product" in word else word


def _word_for(target: Any) -> str:
    return str(target).split(".")[1] if hasattr(target, "_schema") else target.__name__


def _described(sizes: Sizes, example: Any) -> Result | None:
    if not isinstance(example, torch.Tensor):
        return None
    shape = tuple(sizes.of(size) for size in example.shape)
    return Result(shape, type_of(example.dtype.to_real()), order_of(example), example.is_complex())
