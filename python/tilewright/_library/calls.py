"""The slow path of a call: keyword arguments, nested arguments, and tensors that need a copy.

The fast path is python/runtime_bindings/caller.h.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tilewright import _runtime
from tilewright._errors.mistakes import brief
from tilewright._library.convention import Convention
from tilewright._library.frameworks import NUMPY, Framework, Order, framework_of
from tilewright._library.random_state import new_random_state
from tilewright.errors import ArgumentError


class _Slot(NamedTuple):
    """One tensor of the signature."""

    position: int
    name: str
    role: str
    type_name: str
    order: Order
    keys: list[str]
    is_state: bool


UNREADABLE = (ArgumentError, MemoryError, RuntimeError, ValueError)
_Given = list[tuple[_Slot, Any]]


class Caller:
    is_pass = False
    """Whether the pipeline is the forward or the backward pass of another."""

    def __init__(
        self, keeper: Any, position: int, stages_arrays: bool, takes_state: bool = False
    ) -> None:
        """The arguments are as in python/runtime_bindings/caller.h."""
        self.keeper, self.position, self._stages_arrays = keeper, position, stages_arrays
        self.source: Any = None
        """The Pipeline that was compiled, or None if the library was loaded from a folder."""
        self.wants_gradients: Callable[[], bool] | None = None
        """Tells whether autograd is on. It is None unless a weight requires a gradient."""
        self.native = _runtime.Caller(keeper, position, stages_arrays, takes_state)
        self.name, tensors, self._scalars, results, convention = self.native.describe()
        slots = [
            _Slot(i, name, role, kind, None if order == sorted(order) else tuple(order), *rest)
            for i, (name, role, kind, order, *rest) in enumerate(tensors)
        ]
        self.state = {slot.name for slot in slots if slot.is_state}
        self.weights = [slot for slot in slots if slot.role == "weight"]
        passed = {slot.position: slot for slot in slots if takes_state or not slot.is_state}
        self._inputs = [slot for slot in passed.values() if slot.role in ("input", "updated")]
        self._outputs = [slot for slot in slots if slot.role == "output"]
        self._results = [position for position in results if position in passed]
        self.result_names = [slots[position].name for position in self._results]
        self.names = [slot.name for slot in self._inputs] + [name for name, _ in self._scalars]
        self._convention = self._read_convention(convention)
        self.binding = self._convention.binding if self._convention else None
        """How a call finds the model's own tensors, if the library trains a model."""
        self._is_flat = self._convention is None or self._convention.is_plain

    def _read_convention(self, text: str) -> Convention | None:
        return Convention(self.name, text, self.names, self.result_names) if text else None

    def taking_state(self) -> "Caller":
        """Returns a Caller that takes the state as arguments, instead of using the library's."""
        return Caller(self.keeper, self.position, self._stages_arrays, takes_state=True)

    @property
    def is_plain(self) -> bool:
        """Whether the user's arguments and results need no flattening or nesting."""
        return self._is_flat

    @property
    def is_imported(self) -> bool:
        return self._convention is not None

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any], instead: Any = None) -> Any:
        """While a model is traced, `instead` is called on the flat arguments, not the library."""
        taken = self._convention.parameters if self._convention else self.names
        out = None if "out" in taken else kwargs.pop("out", None)
        defer = bool(kwargs.pop("defer_index_errors", False))
        trains = self.wants_gradients is not None and self.wants_gradients()
        run = instead or (lambda flat: self.call_flat(flat, out, defer, trains))
        if (convention := self._convention) is None:
            return run(self.bind(self.names, args, kwargs, "argument"))
        if self._is_flat and out is None and not kwargs and len(args) == len(self.names):
            return run(args)
        given = convention.flatten(args, kwargs)
        if convention.random_state:
            given[convention.random_state] = new_random_state(given.values(), self._stages_arrays)
        flat = [convention.as_taken(name, given[name], "argument") for name in self.names]
        if filled := {slot.name: tensor for slot, tensor in self._pair_outputs(out)}:
            given.update(filled)
            taken_as = {
                name: convention.as_taken(name, it, "output") for name, it in filled.items()
            }
            out = [taken_as.get(slot.name) for slot in self._outputs]
        try:
            results = run(tuple(flat))
        except ArgumentError:
            if self.binding:  # If the model is to blame, that is the better message.
                self.binding.check()
            raise
        return convention.rebuild(given, (results,) if len(self._results) == 1 else results)

    def call_flat(
        self, args: tuple[Any, ...], out: Any = None, defer: bool = False, trains: bool = False
    ) -> Any:
        """Runs the pipeline on its inputs and then its scalars, in their declared order."""
        if out is None and (result := self.native.try_call(args, defer)) is not None:
            return self._guarded(result, args, trains) if trains else result
        inputs = list(zip(self._inputs, args, strict=False))
        given = inputs + self._pair_outputs(out)
        scalars = self._convert_scalars(args[len(self._inputs) :])
        framework = self._framework_of(given)
        tensors = {
            slot.position: self._ask(slot, framework.conform, tensor, slot.order)
            for slot, tensor in given
        }
        copied = [(slot, it) for slot, it in given if tensors[slot.position] is not it]
        self._check_written(framework, given, {slot.name for slot, _ in copied})
        try:
            results = self.native.call(
                framework.native,
                (*(tensors[slot.position] for slot in self._inputs), *scalars),
                tuple(tensors.get(slot.position) for slot in self._outputs),
                defer,
            )
        except ArgumentError as error:
            # Updates before a bad index count, as they do for a tensor that is not copied.
            for slot, original in copied if hasattr(error, "_is_bad_index") else ():
                if slot.role == "updated":
                    framework.assign(original, tensors[slot.position])
            raise
        results = framework.delivered((results,) if len(self._results) == 1 else results)
        found = dict(zip(self._results, results, strict=True))
        for slot, original in copied:
            if slot.role != "input":
                framework.assign(original, tensors[slot.position])
                found[slot.position] = original
        answer = tuple(found[position] for position in self._results)
        return self._guarded(answer[0] if len(answer) == 1 else answer, args, trains)

    def _guarded(self, answer: Any, args: tuple[Any, ...], trains: bool) -> Any:
        """Makes backward raise if it reaches any tensor that the call has written."""
        if results := list(answer) if isinstance(answer, tuple) else [answer]:
            inputs = args[: len(self._inputs)]
            framework_of(results[0]).refuse_backward(self.name, inputs, results, trains)
        return answer

    def bind(
        self, names: list[str], args: Sequence[Any], kwargs: Mapping[str, Any], noun: str
    ) -> tuple[Any, ...]:
        if len(args) + len(kwargs) == len(names) and all(it in kwargs for it in names[len(args) :]):
            return (*args, *(kwargs[name] for name in names[len(args) :]))
        unknown = sorted(map(str, kwargs.keys() - set(names)))
        twice = [name for name in names[: len(args)] if name in kwargs]
        if len(args) > len(names):
            problem = f"got {len(args)}"
        elif unknown:
            problem = f"got '{unknown[0]}'"
        elif twice:
            problem = f"got '{twice[0]}' twice"
        else:
            problem = f"'{next(it for it in names[len(args) :] if it not in kwargs)}' is missing"
        text = f"{self.name} takes {len(names)} {noun}{'s' * (len(names) != 1)}"
        text += f" ({_some(names)}), but {problem}."
        if self.weights and noun != "weight":
            text += f" Its weights ({_some([s.name for s in self.weights])}) go to set_weights."
        raise ArgumentError(text)

    def _pair_outputs(self, out: Any) -> _Given:
        if out is None:
            return []
        outs = out if isinstance(out, tuple | list) else [out]
        if len(outs) != len(self._outputs):
            names = _some([slot.name for slot in self._outputs])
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
                    f"{self.name}: scalar '{name}' is {brief(value)}, but expected {wanted}."
                ) from None
        return converted

    def _framework_of(self, given: _Given) -> Framework:
        common: Framework | None = None
        for slot, tensor in given:
            framework: Framework = self._ask(slot, framework_of, tensor)
            if common is not None and common is not framework:
                first, both = given[0][0].name, " and ".join(sorted([common.name, framework.name]))
                raise self._about(slot, f"and '{first}' mix {both}. Convert one.")
            common = framework
        return common or NUMPY

    def _check_written(self, framework: Framework, given: _Given, copied: set[str]) -> None:
        """Checks for overlap on the caller's tensors, since the runtime sees only the copies."""
        written = [(slot, tensor) for slot, tensor in given if slot.role != "input"]
        for slot, tensor in written:
            if not framework.is_writable(tensor):
                raise self._about(slot, "is written, but is read-only.")
        if not (written and copied):
            return
        places = {slot.name: framework.footprint(tensor) for slot, tensor in given}
        for slot, _ in written:
            if places[slot.name].repeats_elements():
                raise self._about(slot, "is written, but its elements share memory. Copy it first.")
            for other, _ in given:
                # If either is copied, the input is read in full before the output overwrites it.
                is_safe = (slot.role, other.role) == ("output", "input") and {
                    slot.name,
                    other.name,
                } & copied
                if (
                    other is not slot
                    and not is_safe
                    and places[slot.name].overlaps(places[other.name])
                ):
                    problem = f"is written, but overlaps '{other.name}'. Give it memory of its own."
                    raise self._about(slot, problem)

    def _ask(self, slot: _Slot, question: Callable[..., Any], *args: Any) -> Any:
        try:
            return question(*args)
        except UNREADABLE as error:
            raise about_a_tensor(self._label(slot), error) from None

    def _about(self, slot: _Slot, text: str) -> ArgumentError:
        return ArgumentError(f"{self._label(slot)} {text}")

    def _label(self, slot: _Slot) -> str:
        noun = "output" if slot.role == "output" else "argument"
        return f"{self.name}: {noun} '{next(iter(slot.keys), slot.name)}'"


def about_a_tensor(label: str, error: Exception) -> Exception:
    """Returns the error to raise when a Framework method has raised one of UNREADABLE."""
    if isinstance(error, ArgumentError):
        return ArgumentError(f"{label} {error}")
    if type(error).__name__ in ("OutOfMemoryError", "AcceleratorError"):
        return error  # These are about the GPU, and programs catch them by type.
    reason = str(error).partition("\n")[0]
    return ArgumentError(f"{label} cannot be read or copied: {reason:.200}")


def _some(names: Sequence[str], most: int = 12) -> str:
    return ", ".join([*names[:most], "..."] if len(names) > most else names)


def _to_float(value: Any) -> float:
    if isinstance(value, str | bytes | np.complexfloating):
        raise TypeError
    return float(value)


def _to_int64(value: Any) -> int:
    integer = int(value if isinstance(value, np.bool_) else operator.index(value))
    if not -(2**63) <= integer < 2**63:
        raise OverflowError
    return integer
