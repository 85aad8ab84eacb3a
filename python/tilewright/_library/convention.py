"""Maps the nested arguments and results of an imported model to its pipeline's flat lists.

A library stores the trees of a Model as JSON, in which each is a list that starts with its kind:

    ["leaf", name]                         a tensor or a scalar of the pipeline
    ["complex", name]                      a tensor whose last dimension holds the two parts
    ["size", name]                         an integer: the first extent of an empty tensor
    ["number", name]                       a Python number: the element of a tensor of rank 0
    ["constant", value]                    None, a bool, a number or a string
    ["torch", name]                        a dtype or a device
    ["tuple" | "list", [tree, ...]]
    ["dict", [[key, tree], ...]]
    ["record", [[field, tree], ...], module, class]
"""

import dataclasses
import json
import sys
import types
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from tilewright._library.binding import Binding
from tilewright._library.frameworks import framework_of
from tilewright._library.model import Leaf, Model, Parameter, Record
from tilewright.errors import ArgumentError, BuildError, LoadError

_Tree: TypeAlias = list[Any]
_VERSION = 2
LEAVES = ("leaf", "complex", "size", "number")


def encode(model: Model) -> str:
    parameters = [{**vars(each), "tree": _tree_of(each.tree)} for each in model.parameters]
    stored = {"version": _VERSION, "parameters": parameters, "result": _tree_of(model.result)}
    if model.random_state:
        stored["random_state"] = model.random_state
    if model.live is not None:
        stored["live"] = model.live
    return json.dumps(stored)


class Convention:
    def __init__(
        self,
        name: str,
        text: str,
        inputs: Sequence[str],
        results: Sequence[str],
    ) -> None:
        """`text` comes from `encode`. `inputs` and `results` are the pipeline's flat names."""
        self._name, self._inputs, self._results = name, inputs, results
        stored = json.loads(text)
        if stored["version"] not in range(1, _VERSION + 1):
            raise LoadError(f"{name} was imported by a newer Tilewright. Upgrade this one.")
        self.parameters = {each["name"]: Parameter(**each) for each in stored["parameters"]}
        self._positional = [n for n, each in self.parameters.items() if not each.keyword_only]
        self._result: _Tree = stored["result"]
        trees = [self._result, *(each.tree for each in self.parameters.values())]
        self._complex = {name for tree in trees for name in _complex_leaves(tree)}
        self.random_state: str = stored.get("random_state", "")
        """The input that each call fills with a new seed and offset, if the model has one."""
        self.binding = Binding(name, stored["live"]) if "live" in stored else None
        self._complex |= self.binding.complex_inputs if self.binding else set()

    @property
    def is_plain(self) -> bool:
        """Whether the model's positional arguments and results are exactly the pipeline's."""
        leading = [self.parameters[name].tree for name in self._positional[: len(self._inputs)]]
        others = list(self.parameters.values())[len(self._inputs) :]
        results = [["leaf", name] for name in self._results]
        return (
            self.binding is None
            and leading == [["leaf", name] for name in self._inputs]
            and all(each.has_default for each in others)
            and self._result == (results[0] if len(results) == 1 else ["tuple", results])
        )

    def flatten(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the pipeline's arguments by name. Other values must equal those at import."""
        if len(args) > len(self._positional):
            raise self._refusal(f"got {len(args)} by position")
        given = dict(zip(self._positional, args, strict=False))
        for name, value in kwargs.items():
            if name in given or name not in self.parameters:
                raise self._refusal(f"got '{name}'{' twice' * (name in given)}")
            given[name] = value
        leaves: dict[str, Any] = {}
        for name, parameter in self.parameters.items():
            if name in given:
                self._match(parameter.tree, given[name], name, leaves)
            elif not parameter.has_default:
                raise self._refusal(f"'{name}' is missing")
        return leaves | self.binding.tensors() if self.binding else leaves

    def as_taken(self, name: str, tensor: Any, label: str) -> Any:
        """The tensor that the pipeline takes for the model's argument or result `name`."""
        if name not in self._complex:
            return tensor
        try:
            return framework_of(tensor).as_pairs(tensor, name in self._results)
        except ArgumentError as error:
            raise ArgumentError(f"{self._name}: {label} '{name}' {error}") from None

    def rebuild(self, given: Mapping[str, Any], results: Sequence[Any]) -> Any:
        """`given` holds the caller's own tensors, by name: the arguments and any to be filled."""
        built = _build(self._result, given, dict(zip(self._results, results, strict=True)))
        return self.binding.finish(built) if self.binding else built

    def _refusal(self, problem: str) -> ArgumentError:
        names = ", ".join(n for n, each in self.parameters.items() if not each.has_default)
        return ArgumentError(f"{self._name} was imported with arguments ({names}), but {problem}.")

    def _match(self, tree: _Tree, value: Any, path: str, leaves: dict[str, Any]) -> None:
        kind, content = tree[:2]
        if kind in LEAVES:
            leaves[content] = value
        elif kind in ("constant", "torch"):
            if not _is_same(_constant(value), tree):
                raise ArgumentError(
                    f"{self._name}: argument '{path}' is {_brief(value)}, but was fixed at "
                    f"{content!r:.60} when the model was imported. Import it again with that "
                    "value, or with a tensor in its place."
                )
        else:
            wanted = dict(enumerate(content) if kind in ("tuple", "list") else content)
            parts = _parts_of(value)
            if isinstance(value, tuple) and len(value) == len(wanted) and kind != "dict":
                parts = dict(zip(wanted, value, strict=True))
            if parts is None or parts.keys() != wanted.keys():
                got = "" if parts is None else f" of {list(parts)!s:.200}"
                raise ArgumentError(
                    f"{self._name}: argument '{path}' is a {type(value).__name__}{got}, "
                    f"but was imported as a {kind} of {list(wanted)!s:.200}."
                )
            for key, part in wanted.items():
                self._match(part, parts[key], f"{path}[{key!r}]", leaves)


def _brief(value: object) -> str:
    return f"a {type(value).__name__}" if _constant(value) is None else f"{value!r:.60}"


def _constant(value: Any) -> _Tree | None:
    kind = type(value)
    if kind.__module__ == "numpy" and getattr(value, "shape", None) == ():
        return _constant(value.item())
    if value is None or isinstance(value, bool | int | float | str):
        return ["constant", value]
    if kind.__module__ == "torch" and kind.__name__ in ("dtype", "device"):
        return ["torch", str(value)]
    return None


def _is_same(given: _Tree | None, fixed: _Tree) -> bool:
    """Compares as JSON text, so that NaN equals itself, and 2 differs from 2.0."""
    return json.dumps(given) == json.dumps(fixed)


def _parts_of(value: Any) -> dict[Any, Any] | None:
    """Returns a container's items by position, key or field, or None for any other value."""
    if isinstance(value, tuple | list):
        return dict(enumerate(value))
    if isinstance(value, Mapping):
        return dict(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return None


def _tree_of(value: Any) -> _Tree:
    if isinstance(value, Leaf):
        return [value.kind, value.name]
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        value = Record(type(value), value._asdict())
    if isinstance(value, Record):
        return ["record", _tree_of(value.fields)[1], value.kind.__module__, value.kind.__qualname__]
    if isinstance(value, Mapping):
        return ["dict", [[key, _tree_of(part)] for key, part in value.items()]]
    if isinstance(value, tuple | list):
        return ["tuple" if isinstance(value, tuple) else "list", [_tree_of(it) for it in value]]
    if constant := _constant(value):
        return constant
    raise BuildError(f"a library cannot take or give a {type(value).__name__}. Use tensors.")


def _complex_leaves(tree: _Tree) -> list[str]:
    kind, content = tree[:2]
    if kind in ("tuple", "list", "dict", "record"):
        parts = content if kind in ("tuple", "list") else dict(content).values()
        return [name for part in parts for name in _complex_leaves(part)]
    return [content] if kind == "complex" else []


def _build(tree: _Tree, given: Mapping[str, Any], results: Mapping[str, Any]) -> Any:
    kind, content = tree[:2]
    if kind == "size":
        return results[content].shape[0]
    if kind == "number":
        return results[content].item()
    if kind in LEAVES and content in given:
        return given[content]
    if kind in LEAVES:
        tensor = results[content]
        return framework_of(tensor).as_complex(tensor) if kind == "complex" else tensor
    if kind == "constant":
        return content
    if kind == "torch":
        torch = sys.modules.get("torch")
        if torch is None:
            return content
        return getattr(torch, content[6:]) if content[:6] == "torch." else torch.device(content)
    if kind in ("tuple", "list"):
        items = [_build(part, given, results) for part in content]
        return tuple(items) if kind == "tuple" else items
    parts = {key: _build(part, given, results) for key, part in content}
    return parts if kind == "dict" else _record(parts, *tree[2:])


def _record(fields: dict[str, Any], module: str, name: str) -> Any:
    """Builds a result of a named class, or a _Fields if that class has not been imported."""
    kind: Any = sys.modules.get(module)
    for word in name.split("."):
        kind = getattr(kind, word, None)
    if isinstance(kind, type) and issubclass(kind, tuple):
        return kind(**fields) if hasattr(kind, "_fields") else kind(list(fields.values()))
    if not (isinstance(kind, type) and dataclasses.is_dataclass(kind)):
        return _Fields(**fields)
    if issubclass(kind, Mapping):
        return kind(**fields)
    record = object.__new__(kind)  # Its __post_init__ has run already, inside the model.
    for field, value in fields.items():
        object.__setattr__(record, field, value)
    return record


class _Fields(types.SimpleNamespace):
    """Stands in for a result's class. Its fields can be read by name, by key or by position."""

    def __getitem__(self, key: str | int) -> Any:
        return vars(self)[key] if isinstance(key, str) else list(vars(self).values())[key]

    def __len__(self) -> int:
        return len(vars(self))
