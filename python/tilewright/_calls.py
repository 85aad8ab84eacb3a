"""Calls one pipeline of a loaded library on a framework's tensors."""

import operator
import threading
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tilewright import _runtime
from tilewright._frameworks import HOST, NUMPY, Framework, Order, framework_of
from tilewright.errors import ArgumentError


class _Slot(NamedTuple):
    """One tensor of the signature."""

    position: int
    name: str
    role: str
    type_name: str
    order: Order


class Caller:
    def __init__(
        self, native: Any, position: int, description: Any, runs_on_host: bool, has_gpu_code: bool
    ) -> None:
        self.position = position
        self.name, tensors, self._scalars, self._results = description
        self._native = native
        self._runs_on_host = runs_on_host
        self._has_gpu_code = has_gpu_code
        self._slots = [
            _Slot(i, name, role, type_name, None if order == sorted(order) else tuple(order))
            for i, (name, role, type_name, order) in enumerate(tensors)
        ]
        self._inputs = [slot for slot in self._slots if slot.role in ("input", "updated")]
        self._weights = [slot for slot in self._slots if slot.role == "weight"]
        self._outputs = [slot for slot in self._slots if slot.role == "output"]
        self._names = [slot.name for slot in self._inputs] + [name for name, _ in self._scalars]

        self._lock = threading.Lock()
        # A copy of weights that came from the host, for the devices that do not have them yet.
        self._host_weights: list[object] | None = None
        self._devices_with_weights: set[int] = set()
        self.used: dict[int, Framework] = {}
        """The devices that calls have run on, each with the framework whose streams they used."""

    def call(self, args: Sequence[Any], kwargs: Mapping[str, Any], out: Any, defer: bool) -> Any:
        if kwargs or len(args) != len(self._names):
            args = self._bind(self._names, args, kwargs, "argument")
        given = list(zip(self._inputs, args, strict=False))
        if out is not None:
            given += self._pair_outputs(out)
        scalars = self._convert_scalars(args[len(self._inputs) :])
        framework = self._framework_of(given)
        tensors = self._conform(framework, given)
        gpu = framework.gpu_of(given[0][1]) if given else HOST
        staged = framework is NUMPY and not self._runs_on_host and self._can_use_gpu()
        self._run(framework, tensors, scalars, 0 if staged else gpu, staged, defer)
        for slot, original in given:
            if slot.role != "input" and tensors[slot.position] is not original:
                framework.assign(original, tensors[slot.position])
                tensors[slot.position] = original
        if len(self._results) == 1:
            return tensors[self._results[0]]
        return tuple(tensors[position] for position in self._results)

    def set_weights(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        values = self._bind([slot.name for slot in self._weights], args, kwargs, "weight")
        if not values:
            return
        given = list(zip(self._weights, values, strict=True))
        framework = self._framework_of(given)
        tensors = self._conform(framework, given)
        gpu = framework.gpu_of(values[0])
        with self._lock:
            if gpu != HOST:
                self._upload(self._views(framework, tensors), gpu, framework.stream(gpu))
                self._host_weights, self._devices_with_weights = None, {gpu}
                return
            views = self._views(framework, tensors)
            for device in self._devices_with_weights or self._first_device():
                self._upload(views, device, self.used.get(device, NUMPY).stream(device))
            if self._can_use_gpu():
                for slot in self._weights:
                    tensors[slot.position] = framework.copy(tensors[slot.position], slot.order)
                self._host_weights = self._views(framework, tensors)

    def _can_use_gpu(self) -> bool:
        return self._has_gpu_code and _runtime.gpu_count() > 0  # Counting starts the driver.

    def _first_device(self) -> set[int]:
        return {HOST if self._runs_on_host or not self._can_use_gpu() else 0}

    def _upload(self, views: list[object], gpu: int, stream: int) -> None:
        self._native.set_weights(self.position, views, gpu, stream)
        self._devices_with_weights.add(gpu)

    def _bring_weights(self, gpu: int, stream: int) -> None:
        with self._lock:
            if gpu in self._devices_with_weights:
                return
            if self._host_weights is not None:
                self._upload(self._host_weights, gpu, stream)
            elif self._devices_with_weights:
                where = "the CPU" if gpu == HOST else f"cuda:{gpu}"
                raise ArgumentError(
                    f"{self.name}: the arguments are on {where}, but the weights were set on "
                    "another device. Move the arguments, or call set_weights again."
                )

    def _run(
        self,
        framework: Framework,
        tensors: list[Any],
        scalars: list[float | int],
        gpu: int,
        staged: bool,
        defer: bool,
    ) -> None:
        """Makes the outputs that `tensors` lacks."""
        stream = framework.stream(gpu)
        if self._weights and gpu not in self._devices_with_weights:
            self._bring_weights(gpu, stream)
        views = self._views(framework, tensors)
        shapes, workspace_bytes = self._native.forecast(self.position, views, gpu, staged)
        for slot, shape in zip(self._outputs, shapes, strict=True):
            if tensors[slot.position] is None:
                tensors[slot.position] = framework.empty(shape, slot.type_name, slot.order, gpu)
                views[slot.position] = framework.view(tensors[slot.position])
        address = 0
        if workspace_bytes and gpu != HOST and not staged:
            # PyTorch's allocator knows about streams and about graph capture.
            workspace = framework.empty([workspace_bytes], "u8", None, gpu)
            address = workspace.data_ptr()
        self.used[gpu] = framework
        self._native.run(
            self.position, views, scalars, gpu, staged, stream, address, workspace_bytes, defer
        )

    def _bind(
        self, names: list[str], args: Sequence[Any], kwargs: Mapping[str, Any], noun: str
    ) -> list[Any]:
        unknown = [name for name in kwargs if name not in names]
        twice = [name for name in names[: len(args)] if name in kwargs]
        missing = [name for name in names[len(args) :] if name not in kwargs]
        if len(args) > len(names):
            problem = f"got {len(args)}"
        elif unknown:
            problem = f"got '{unknown[0]}'"
        elif twice:
            problem = f"got '{twice[0]}' twice"
        elif missing:
            problem = f"'{missing[0]}' is missing"
        else:
            return [*args, *(kwargs[name] for name in names[len(args) :])]
        text = f"{self.name} takes {len(names)} {noun}{'s' * (len(names) != 1)}"
        text += f" ({', '.join(names)}), but {problem}."
        if self._weights and noun != "weight":
            text += f" Its weights ({', '.join(s.name for s in self._weights)}) go to set_weights."
        raise ArgumentError(text)

    def _pair_outputs(self, out: Any) -> list[tuple[_Slot, Any]]:
        outs = out if isinstance(out, tuple | list) else [out]
        if len(outs) != len(self._outputs):
            names = ", ".join(slot.name for slot in self._outputs)
            raise ArgumentError(
                f"{self.name}: out has {len(outs)} tensors, "
                f"but expected {len(self._outputs)} ({names})."
            )
        return [pair for pair in zip(self._outputs, outs, strict=True) if pair[1] is not None]

    def _convert_scalars(self, values: Sequence[Any]) -> list[float | int]:
        converted: list[float | int] = []
        for (name, is_float), value in zip(self._scalars, values, strict=True):
            try:
                converted.append(_to_float(value) if is_float else _to_int64(value))
            except (TypeError, ValueError, OverflowError, RuntimeError):
                wanted = "a number" if is_float else "an integer of at most 64 bits"
                raise ArgumentError(
                    f"{self.name}: scalar '{name}' is {value!r:.60}, but expected {wanted}."
                ) from None
        return converted

    def _framework_of(self, given: list[tuple[_Slot, Any]]) -> Framework:
        common = None
        for slot, tensor in given:
            try:
                framework = framework_of(tensor)
            except ArgumentError as error:
                raise self._about(slot, str(error)) from None
            if common not in (None, framework):
                first = given[0][0].name
                raise self._about(slot, f"and '{first}' mix NumPy and PyTorch. Convert one.")
            common = framework
        return common or NUMPY

    def _conform(self, framework: Framework, given: list[tuple[_Slot, Any]]) -> list[Any]:
        tensors: list[Any] = [None] * len(self._slots)
        for slot, tensor in given:
            if slot.role in ("updated", "output") and not framework.is_writable(tensor):
                raise self._about(slot, "is written, but is read-only.")
            try:
                tensors[slot.position] = framework.conform(tensor, slot.order)
            except ArgumentError as error:
                raise self._about(slot, str(error)) from None
        return tensors

    @staticmethod
    def _views(framework: Framework, tensors: list[Any]) -> list[object]:
        return [None if tensor is None else framework.view(tensor) for tensor in tensors]

    def _about(self, slot: _Slot, text: str) -> ArgumentError:
        noun = slot.role if slot.role in ("weight", "output") else "argument"
        return ArgumentError(f"{self.name}: {noun} '{slot.name}' {text}")


def _to_float(value: Any) -> float:
    if isinstance(value, str | bytes):
        raise TypeError
    return float(value)


def _to_int64(value: Any) -> int:
    integer = int(operator.index(value))
    if not -(2**63) <= integer < 2**63:
        raise OverflowError
    return integer
