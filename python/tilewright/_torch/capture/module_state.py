"""The tensors that a model holds, found by attribute path before it is traced."""

import functools
import types
import weakref
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch._subclasses import FakeTensor

from tilewright._library.binding import ITEM
from tilewright._library.library import Library
from tilewright._library.model import Weight, name_of_owner
from tilewright._library.roots import roots_of
from tilewright._torch.capture.introspection.contents import (
    MOST_ITEMS,
    Attribute,
    contents,
    is_named,
    joined,
)
from tilewright._torch.capture.subclasses import redefines_operations

_OPAQUE = (type, types.ModuleType, str, bytes, int, float, type(None), set, Library)
_WEAK = (weakref.ref, *weakref.ProxyTypes)
_FUNCTIONS = (types.FunctionType, types.MethodType, types.BuiltinMethodType, functools.partial)

Route = tuple[tuple[str, Any], ...]
"""The steps to an object, as _library/binding.py stores and follows them."""
_Visit = tuple[str, Any, Route | None]


@dataclass
class Held:
    tensor: Tensor
    paths: list[str] = field(default_factory=list)
    keys: list[str] = field(default_factory=list)
    """The tensor's names in a state_dict."""
    routes: list[Route] = field(default_factory=list)

    @property
    def name(self) -> str:
        return (*self.keys, *self.paths)[0]

    def weight(self) -> Weight:
        names = tuple(self.keys or self.paths)
        return Weight(self.tensor.detach(), names, not self.keys)


class Holdings:
    """All the tensors that a model holds. Each becomes an input of the trace."""

    def __init__(
        self, model: Any, others: Iterable[tuple[str, Tensor]] = (), are_live: bool = False
    ) -> None:
        """`others` are further tensors to hold, by name, such as globals that a method changes.
        With `are_live`, two tensors over one memory stay two, since each has its own gradient.
        """
        self._identity = id if are_live else memory_of
        self.tensors: list[Held] = []
        self.position: dict[int, int] = {}
        """Each tensor's position in `tensors`, by its id. Tied weights have one position."""
        self.paths: dict[int, str] = {}
        """The attribute path of each module or other object, by its id."""
        self.routes: dict[int, Route] = {}
        """The route to each of those objects, if it has one that can be stored."""
        self.modules: list[nn.Module] = []
        self._by_memory: dict[Any, int] = {}
        self._alive: list[Tensor] = []  # Keeps the tensors alive, so that their ids stay unique.
        self._named_by_owner: set[int] = set()
        roots = roots_of(model)
        self.owner = next((name_of_owner(root) for path, root in roots if not path), "")
        pending = deque[_Visit]((path, root, ((ITEM, path),)) for path, root in roots)
        while pending:
            pending.extend(self._visit(*pending.popleft()))
        for path, tensor in others:
            taken = {name for held in self.tensors for name in (*held.paths, *held.keys)}
            self._visit(f"{path}_{len(self.tensors)}" if path in taken else path, tensor, None)

    def adopt(self, tensor: Tensor) -> None:
        """Recognises a new Python object over a held tensor's memory, as
        `nn.Parameter(x)` makes.
        """
        if (
            id(tensor) not in self.position
            and is_plain(tensor)
            and self._identity(tensor) in self._by_memory
        ):
            self._hold(tensor)

    def _visit(self, path: str, value: Any, route: Route | None) -> list[_Visit]:
        if type(value) in _WEAK:
            return []
        if isinstance(value, Tensor):
            if held := self._hold(value):
                held.paths.append(path)
                held.routes += [route] if route else []
            return []
        if _is_opaque(value) or id(value) in self.paths:
            return []
        self.paths[id(value)] = path
        if route:
            self.routes[id(value)] = route
            self.modules += [value] if _is_module(value) else []
        if _is_module(value) and id(value) not in self._named_by_owner:
            self._name_state(path, value)
        return [(joined(path, key), part, extended(route, key)) for key, part in _parts(value)]

    def _name_state(self, path: str, module: nn.Module) -> None:
        try:
            self._named_by_owner.update(id(part) for part in module.modules())
            state = module.state_dict(keep_vars=True)
        except AttributeError:
            return  # A part never called Module.__init__, so attribute paths must do.
        for key, tensor in state.items():
            if isinstance(tensor, Tensor) and (held := self._hold(tensor)):
                held.keys.append(joined(path, key))

    def _hold(self, tensor: Tensor) -> Held | None:
        if not is_plain(tensor):
            return None
        position = self._by_memory.setdefault(self._identity(tensor), len(self.tensors))
        if position == len(self.tensors):
            self.tensors.append(Held(tensor))
        self._alive.append(tensor)
        self.position[id(tensor)] = position
        return self.tensors[position]


def extended(route: Route | None, key: Any) -> Route | None:
    """Adds a key of `contents` to a route. The result is None if JSON cannot hold that key."""
    if route is not None and is_named(key):
        return (*route, (key.home, key.name))
    return (*route, (ITEM, key)) if route is not None and type(key) in (int, str) else None


def memory_of(tensor: Tensor) -> Any:
    """A key that is equal for two tensors that are one view of one memory, as tied weights are."""
    return tensor.data_ptr() or id(tensor), tensor.dtype, tensor.shape, tensor.stride()


def is_plain(tensor: Tensor) -> bool:
    """Whether the tensor is real and dense, so that its memory can be copied as a weight."""
    if type(tensor) is FakeTensor or redefines_operations(tensor):
        return False
    is_dense = tensor.layout == torch.strided and not tensor.is_quantized and not tensor.is_nested
    return is_dense and not tensor.is_meta


def _is_opaque(value: Any) -> bool:
    is_pytorchs = type(value).__module__.startswith(("torch._", "torch.optim", "torch.utils"))
    return isinstance(value, _OPAQUE) or (is_pytorchs and not isinstance(value, nn.Module))


def _is_module(value: Any) -> bool:
    return isinstance(value, nn.Module) and "_modules" in vars(value)


def _parts(value: Any) -> Iterator[tuple[Any, Any]]:
    """The attributes and items to search for tensors. Functions and hooks are not searched, so a
    tensor that only they refer to is a constant, unless the call changes it.
    """
    parts = {} if isinstance(value, _FUNCTIONS) else contents(value)
    for key, part in parts.items() if len(parts) <= MOST_ITEMS else ():
        is_a_hook = isinstance(value, nn.Module) and "_hooks" in str(key) and not key.home
        if not is_a_hook and (is_named(key) or not isinstance(key, Attribute)):
            yield key, part
