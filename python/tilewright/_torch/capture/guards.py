"""Checks a trace's guards, the conditions on sizes that it relied on, against the user's Dims."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import sympy
import torch
from torch.fx import Node

from tilewright._tensor.origins import Origin, Refusal, written_at
from tilewright._torch.capture.examples import Example, Varying
from tilewright._torch.source import Source


class Guards:
    def __init__(
        self, source: Source, examples: Mapping[Node, Example], agrees_at: Callable[..., bool]
    ) -> None:
        self._source, self._agrees_at = source, agrees_at
        self._dimensions = [
            (example, d, varying, node.meta["val"].shape[d])
            for node, example in examples.items()
            for d, varying in example.varying.items()
        ]

    def settle(
        self, guards: Sequence[Any], guarded_in: Mapping[int, Origin], by_model: range
    ) -> None:
        """Declares the Dims. Each guard is then proved, checked at every call, or refused."""
        origins = [
            guarded_in.get(n) or (self._line_of(guard) if n in by_model else None)
            for n, guard in enumerate(guards)
        ]
        with written_at(self._source.origin):
            self._declare(guards, origins)
        symbolic = [size for *_, size in self._dimensions if isinstance(size, torch.SymInt)]
        if not symbolic:
            return
        shapes = symbolic[0].node.shape_env
        conditions = dict.fromkeys(self._declared_conditions(), self._source.origin)
        for guard, origin in zip(guards, origins, strict=True):
            condition = shapes.replace(guard.expr)
            if origin is None or origin.call:
                condition = without_shortcuts(condition)
            conditions.setdefault(condition, origin or self._source.origin)
        for check in shapes.deferred_runtime_asserts.get(None, ()):
            conditions.setdefault(shapes.replace(check.expr), self._source.origin)
        for condition, origin in conditions.items():
            try:
                with written_at(origin):
                    self._source.sizes.require(self._weakened(condition, origin), origin)
            except Refusal as refusal:
                self._source.problems.append((origin, f"{origin.call or 'the model'} {refusal}."))

    def _weakened(self, condition: Any, origin: Origin) -> Any:
        """Lets a guard such as `n > 1` accept the one size that it excludes, if a second trace at
        that size shows that the model does the same there.
        """
        is_the_models = origin is not self._source.origin
        exception = self._source.sizes.lone_exception(condition) if is_the_models else None
        if exception is None or not self._agrees_at(*exception):
            return condition
        return sympy.Or(condition, sympy.Eq(*exception[2][0]), evaluate=False)

    def _declare(self, guards: Sequence[Any], origins: Sequence[Origin | None]) -> None:
        sizes = self._source.sizes
        for example, d, varying, size in self._dimensions:
            formula = _formula(size)
            if formula.is_Symbol and not sizes.is_declared(formula):
                shown = example.tensor.shape[d]
                sizes.declare(formula, varying.range, shown, varying.scale, varying.offset)
            if not formula.is_Integer or varying.may_be_fixed:
                continue
            causes = [
                origin
                for guard, origin in zip(guards, origins, strict=True)
                if isinstance(guard.expr, sympy.Eq) and guard.expr.rhs == formula and origin
            ]
            raise (causes[0] if causes else self._source.origin).error(
                f"the model fixes dimension {d} of {example.name} at {formula}, but it is declared "
                f"dynamic, as {varying.range.name}. Leave it out of dynamic_shapes, or keep its "
                "size out of int(), len() and range(), and away from tensors of a fixed size."
            )

    def _declared_conditions(self) -> list[Any]:
        """The conditions that the user's Dims impose. The trace may have expressed one dimension
        through others, and that formula must still lie in the dimension's own range.
        """
        conditions = []
        first: dict[str, tuple[Varying, Any]] = {}
        for _, _, varying, size in self._dimensions:
            scaled, bounds = _formula(size) - varying.offset, varying.range
            conditions.append(scaled >= varying.scale * bounds.min)
            if bounds.max is not None:
                conditions.append(scaled <= varying.scale * bounds.max)
            other, its = first.setdefault(bounds.name, (varying, scaled))
            conditions.append(sympy.Eq(scaled * other.scale, its * varying.scale))
        return conditions

    def _line_of(self, guard: Any) -> Origin:
        """The line of a guard that a Python branch made. PyTorch keeps a frame, or its text."""
        frame = guard.sloc.framework_loc
        if hasattr(frame, "filename"):
            return Origin(frame.filename, frame.lineno)
        place = re.search(r"([^#\s][^#]*):(\d+) in ", str(frame))
        return Origin(place[1], int(place[2])) if place else Origin(*self._source.origin)


def _formula(size: Any) -> Any:
    return size.node.expr if isinstance(size, torch.SymInt) else sympy.Integer(size)


def without_shortcuts(condition: Any) -> Any:
    """Drops the guards with which PyTorch's ops ask whether a size is 0 or 1, to choose strides or
    to skip work. The pipeline is right at those sizes too.
    """
    if isinstance(condition, sympy.And):
        return sympy.And(*map(without_shortcuts, condition.args))
    if not isinstance(condition, sympy.Ne) or "Mod" in str(condition):
        return condition
    return sympy.true if condition.rhs in (0, 1) or _are_strides(*condition.args) else condition


def _are_strides(a: Any, b: Any) -> bool:
    """Whether `a` is `b` times some sizes, or the reverse. `4 * n != 4` only asks
    whether n is 1.
    """
    ratios = (each.as_coeff_mul() for each in (a / b, b / a))
    return any(scale == 1 and all(it.is_Symbol for it in sizes) for scale, sizes in ratios)
