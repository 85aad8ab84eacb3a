"""A model's example arguments: their names, their tensors, and which of their sizes vary."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from tilewright._library.model import Leaf, Parameter
from tilewright._tensor.names import Names
from tilewright._tensor.origins import Origin
from tilewright._torch.capture.examples import Example, Varying
from tilewright._torch.capture.subclasses import redefines_operations, why_refused
from tilewright._torch.sizes import Range
from tilewright._torch.trees import Path, described, is_constant, parts_of


class Signature:
    def __init__(
        self,
        model: Any,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        names: Names,
        origin: Origin,
    ) -> None:
        self._names, self._origin = names, origin
        declared = _declared_parameters(model)
        self.given = {**dict(zip(self._names_of(declared, args), args, strict=True)), **kwargs}
        self._examples: dict[Path, Example] = {}
        trees = {key: described(value, self._leaf, (key,)) for key, value in self.given.items()}
        self.parameters = _parameters(declared, trees, len(args))
        self.examples = list(self._examples.values())
        """The example tensors, in the order of args and then kwargs."""

    def vary(self, dynamic_shapes: Any) -> None:
        """Reads `dynamic_shapes` as torch.export does, except that a dict may leave names out."""
        if isinstance(dynamic_shapes, torch.export.ShapesCollection):
            for example in self.examples:
                self._vary_tensor(example, dynamic_shapes[example.tensor])
        elif dynamic_shapes is not None:
            self._vary_parts(self.given, dynamic_shapes, ())

    def _names_of(self, declared: list[inspect.Parameter], args: Sequence[Any]) -> list[str]:
        names = [it.name for it in declared if it.kind <= it.POSITIONAL_OR_KEYWORD]
        rest = next((it.name for it in declared if it.kind == it.VAR_POSITIONAL), "x")
        return [*names, *(f"{rest}{n}" for n in range(len(args)))][: len(args)]

    def _leaf(self, value: Any, path: Path) -> Leaf:
        if isinstance(value, Tensor) and redefines_operations(value):
            raise self._origin.error(
                f"the example argument {_spelled(path)} is {why_refused(value)}"
            )
        if not isinstance(value, Tensor) or value.layout != torch.strided or value.is_nested:
            raise self._origin.error(
                f"the example argument {_spelled(path)} is a {type(value).__name__}, but must be "
                "made of dense tensors, numbers and strings. Bind anything else in a lambda."
            )
        self._examples[path] = Example(self._names.fresh("_".join(map(str, path))), value)
        return Leaf(self._examples[path].name)

    def _vary_parts(self, value: Any, spec: Any, path: Path) -> None:
        if spec is None:
            return
        if path in self._examples:
            self._vary_tensor(self._examples[path], spec)
            return
        parts, specs = parts_of(value) or {}, parts_of(spec)
        if isinstance(spec, tuple | list) and len(spec) == len(parts):
            specs = dict(zip(parts, spec, strict=True))
        if specs is None or not specs.keys() <= parts.keys():
            raise self._origin.error(
                f"dynamic_shapes has {spec!r:.80} for {_spelled(path) or 'the arguments'}, "
                + (f"but needs an entry or None for each of {list(parts)}." if parts else "")
                + ("" if parts else "which is no tensor. Only a tensor's sizes can vary.")
            )
        for key, each in specs.items():
            self._vary_parts(parts[key], each, (*path, key))

    def _vary_tensor(self, example: Example, spec: Any) -> None:
        rank = example.tensor.dim()
        dims = dict(enumerate(spec)) if isinstance(spec, tuple | list) else spec
        if not isinstance(dims, dict) or not all(d in range(-rank, rank) for d in dims):
            raise self._origin.error(
                f"dynamic_shapes has {spec!r:.80} for {example.name}, which has rank {rank}. "
                "Give a dict from dimension to torch.export.Dim."
            )
        for d, dim in dims.items():
            if varying := self._varying(dim, example, d % rank):
                example.varying[d % rank] = varying

    def _varying(self, dim: Any, example: Example, d: int) -> Varying | None:
        size, kind = example.tensor.shape[d], getattr(getattr(dim, "type", None), "name", None)
        if dim is None or kind == "STATIC" or (isinstance(dim, int) and dim == size):
            return None
        if kind in ("AUTO", "DYNAMIC"):
            bounds = Range(f"{example.name}_dim{d}", dim.min or 0, dim.max)
            varying = Varying(bounds, may_be_fixed=kind == "AUTO")
        elif isinstance(dim, torch.export.Dim):
            root, formula = getattr(dim, "root", dim), getattr(dim, "fn", lambda n: n)
            top = root.max if isinstance(root.max, int) else None
            bounds = Range(root.__name__, root.min, top)
            varying = Varying(bounds, int(formula(1) - formula(0)), int(formula(0)))
        else:
            raise self._origin.error(
                f"dynamic_shapes has {dim!r:.80} for dimension {d} of {example.name}, "
                f"but needs a torch.export.Dim, None or {size}."
            )
        self._check(varying, size, f"dimension {d} of {example.name}")
        return varying

    def _check(self, varying: Varying, size: int, what: str) -> None:
        name, low, high = varying.range.name, varying.range.min, varying.range.max
        root, rest = divmod(size - varying.offset, varying.scale)
        if rest or root < low or (high is not None and root > high):
            raise self._origin.error(
                f"{what} is {size} in the example, which {name} in {low}..{high or ''} cannot "
                "give. Change the example or the Dim."
            )
        for other in self.examples:
            for d, its in other.varying.items():
                agrees = its.scale * root + its.offset == other.tensor.shape[d]
                if its.range.name == name and not (agrees and its.range == varying.range):
                    raise self._origin.error(
                        f"{what} and dimension {d} of {other.name} both have the Dim {name}, but "
                        f"differ in its range or in the example ({size} and "
                        f"{other.tensor.shape[d]}). Give them a Dim each."
                    )


def _spelled(path: Path) -> str:
    return "".join(f"[{key!r}]" if n else key for n, key in enumerate(path))


def _declared_parameters(model: Any) -> list[inspect.Parameter]:
    try:
        function = model.forward if isinstance(model, torch.nn.Module) else model
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return []  # A function of PyTorch's that is written in C++.


def _parameters(
    declared: list[inspect.Parameter], trees: dict[str, Any], by_position: int
) -> tuple[Parameter, ...]:
    """The library's parameters. One that the example leaves out is fixed at its default."""
    defaults = {it.name: it.default for it in declared if is_constant(it.default)}

    def parameter(name: str, keyword_only: bool) -> Parameter:
        tree = trees[name] if name in trees else defaults[name]
        is_default = name in defaults and is_constant(tree) and tree == defaults[name]
        return Parameter(name, tree, keyword_only, has_default=is_default)

    parameters = {name: parameter(name, False) for name in list(trees)[:by_position]}
    has_gap = False
    for each in declared:
        is_known = each.name in trees or each.name in defaults
        has_gap = has_gap or not is_known or each.kind == each.KEYWORD_ONLY
        if is_known and each.name not in parameters:
            parameters[each.name] = parameter(each.name, has_gap)
    parameters.update({name: parameter(name, True) for name in trees if name not in parameters})
    return tuple(parameters.values())
