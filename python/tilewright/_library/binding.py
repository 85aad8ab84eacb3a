"""Finds a model's own tensors at each call, for a library that holds no copy of them.

The library stores routes through the model as JSON. A route is a list of [home, key] steps. The
home is "item" for `holder[key]`, "" for a plain attribute, or the dict of a module that has the
attribute, such as "_parameters". The first step names one of the model's roots (see roots.py).

    "tensors"   For each input that the model holds: its "name", "routes", "shape" and "dtype". A
                trainable tensor that is tied has several routes.
    "modules"   For each module: its "route" and whether it was "training". One of PyTorch's own
                layers also has its "class" and its "settings", such as a stride.
    "assigned"  For each tensor that a call assigns to the model, the routes to assign it to. If
                there are any, the pipeline's result is the pair of the model's result and those.
"""

import json
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from tilewright._library.roots import roots_of
from tilewright.errors import ArgumentError

Route = Sequence[Sequence[Any]]
ITEM = "item"


class Binding:
    def __init__(self, name: str, stored: Mapping[str, Any]) -> None:
        self._name, self._stored = name, stored
        self._model: Any = None
        self._roots: dict[str, Any] | None = None
        """The model's roots. It is None for a function, whose variables each call reads again."""
        self._walk = _Walk()
        tensors, modules = stored["tensors"], stored["modules"]
        self._inputs = [(it["name"], self._walk.add(it["routes"][0])) for it in tensors]
        self._ties = [
            (self._walk.add(it["routes"][0]), self._walk.add(route), it["routes"][0], route)
            for it in tensors
            for route in it["routes"][1:]
        ]
        self._modules = [(self._walk.add(it["route"]), it) for it in modules]
        self.complex_inputs = {it["name"] for it in tensors if "complex" in it["dtype"]}

    def roots_in(self, model: Any) -> dict[str, Any] | None:
        """Checks that `model` matches the import, and returns the second argument for `bind`."""
        if sys.modules.get("torch") is None or isinstance(model, Mapping):
            raise ArgumentError(f"bind takes a PyTorch module, but got a {type(model).__name__}.")
        model = getattr(model, "_orig_mod", model)
        roots = dict(roots_of(model))
        is_function = roots.get("") is not getattr(model, "__self__", model)
        needed = {it["routes"][0][0][1] for it in self._stored["tensors"]}
        if len(needed) == 1 and not is_function:  # The one module that a function referred to.
            roots = {needed.pop(): roots[""]}
        self._check_form(self._walk.follow(roots), roots)
        return None if is_function else roots

    def bind(self, model: Any, roots: dict[str, Any] | None) -> None:
        self._model, self._roots = model, roots

    def tensors(self) -> dict[str, Any]:
        """The model's tensors as they are now, by the names of the pipeline's inputs."""
        found = self._walk.follow(self._current_roots())
        self._check_modules(found)
        for first, other, *routes in self._ties:
            if found[other] is not found[first] and found[other] is not None:
                names = " and ".join(f"'{spelled(route)}'" for route in routes)
                raise self._misfit(f"{names} were one tensor at the import, and are now two")
        return {name: found[n] for name, n in self._inputs}

    def finish(self, result: Any) -> Any:
        """Makes the call's assignments to the model, and returns the model's own result."""
        if not self._stored["assigned"]:
            return result
        result, values = result
        roots = self._current_roots()
        for routes, value in zip(self._stored["assigned"], values, strict=True):
            for route in routes:
                _assign(roots, route, value)
        return result

    def check(self) -> None:
        """Raises if the model no longer matches. A call asks only after something has failed."""
        roots = self._current_roots()
        self._check_form(self._walk.follow(roots), roots)

    def _current_roots(self) -> dict[str, Any]:
        if self._model is None:
            raise ArgumentError(
                f"{self._name} reads the parameters of a module, and has none yet. "
                "Call lib.bind(module) first."
            )
        return dict(roots_of(self._model)) if self._roots is None else self._roots

    def _check_modules(self, found: list[Any]) -> None:
        for n, stored in self._modules:
            if (module := getattr(found[n], "__dict__", None)) is None:
                continue
            if module.get("training") != stored["training"]:
                was, now = ("train", "eval") if stored["training"] else ("eval", "train")
                raise ArgumentError(
                    f"{self._name} was imported with {_title(stored['route'])} in {was} mode, but "
                    f"that is now in {now} mode. Call {was}() on it, or import the model once for "
                    "each mode."
                )
            if module.get("_backward_hooks") or module.get("_backward_pre_hooks"):
                raise ArgumentError(f"{self._name}: {hooks_refusal(stored['route'])}")

    def _check_form(self, found: list[Any], roots: Mapping[str, Any]) -> None:
        for stored, (_, n) in zip(self._stored["tensors"], self._inputs, strict=True):
            key, tensor = spelled(stored["routes"][0]), found[n]
            if not hasattr(tensor, "requires_grad") or not hasattr(tensor, "shape"):
                raise self._misfit(f"it has no tensor '{key}'")
            was, now = (stored["dtype"], stored["shape"]), (str(tensor.dtype), [*tensor.shape])
            if now != was:
                raise self._misfit(f"'{key}' is {now[0]}{now[1]}, but was {was[0]}{was[1]}")
        for n, stored in self._modules:
            if stored["route"][0][1] in roots:
                self._check_layer(found[n], stored)

    def _check_layer(self, module: Any, stored: Mapping[str, Any]) -> None:
        title, now = _title(stored["route"]), description_of(module)
        if not hasattr(module, "_modules"):
            raise self._misfit(f"it has no {title.removeprefix('the ')}")
        if "class" in stored and type(module).__name__ != stored["class"]:
            raise self._misfit(f"{title} is a {type(module).__name__}, but was a {stored['class']}")
        for name, was in stored.get("settings", {}).items():
            if (value := now.get("settings", {}).get(name, was)) != was:
                raise self._misfit(f"{title} has {name}={value}, but had {was}")

    def _misfit(self, problem: str) -> ArgumentError:
        return ArgumentError(
            f"the model does not match {self._name}: {problem}. Give a model like the one that was "
            "imported, or import this one."
        )


def description_of(module: Any) -> dict[str, Any]:
    """The "class" and the "settings" of one of PyTorch's layers, and nothing for another module."""
    if not type(module).__module__.startswith("torch.nn.modules."):
        return {}
    settings = {name: vars(module).get(name) for name in getattr(module, "__constants__", ())}
    stored = json.loads(json.dumps(settings, default=lambda value: type(value).__name__))
    return {"class": type(module).__name__, "settings": stored}


def hooks_refusal(route: Route) -> str:
    return (
        f"{_title(route)} has a backward hook, which a library cannot call. Remove it, or register "
        "a hook on a parameter, an argument or a result."
    )


def spelled(route: Route) -> str:
    """The route as a dotted path, which for a parameter is its key in the state_dict."""
    return ".".join(str(key) for _, key in route if key != "")


def _title(route: Route) -> str:
    return f"the module '{path}'" if (path := spelled(route)) else "the module"


class _Walk:
    """Follows many routes, and takes the steps that they have in common only once."""

    def __init__(self) -> None:
        self._places: dict[tuple[int, str, Any], int] = {}
        """The position in `follow`'s list of each step, which starts at an earlier position."""

    def add(self, route: Route) -> int:
        place = 0
        for home, key in route:
            place = self._places.setdefault((place, home, key), len(self._places) + 1)
        return place

    def follow(self, roots: Mapping[str, Any]) -> list[Any]:
        """What is at each place, or None where the route ends early."""
        found: list[Any] = [roots]
        for start, home, key in self._places:
            try:  # This is ten times as quick as a module's own __getattr__.
                found.append(found[start].__dict__[home][key])
            except (AttributeError, KeyError):
                found.append(_step(found[start], home, key))
        return found


def _step(holder: Any, home: str, key: Any) -> Any:
    if home != ITEM:
        return getattr(holder, key, None)
    try:
        return holder[key]
    except (LookupError, TypeError):
        return None


def _assign(holder: Any, route: Route, value: Any) -> Any:
    """Puts `value` at the end of the route. Returns `holder`, or a new tuple in its place."""
    (home, key), *rest = route
    if rest:
        inner = _step(holder, home, key)
        if (value := _assign(inner, rest, value)) is inner:
            return holder
    if isinstance(holder, tuple):
        items = [value if n == key else it for n, it in enumerate(holder)]
        return type(holder)(*items) if hasattr(holder, "_fields") else type(holder)(items)
    if home == ITEM:
        holder[key] = value
    elif hasattr(holder, "_modules"):
        setattr(holder, key, value)
    else:
        object.__setattr__(holder, key, value)  # The holder may be a frozen dataclass.
    return holder
