"""Describes a built pipeline to torch.library: its schema, and the shapes of its results."""

import ast
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tilewright._library.frameworks import TYPE_NAMES
from tilewright._library.library import Library
from tilewright.errors import ArgumentError

_Spec = Mapping[str, Any]
"""A tensor or a scalar, as the manifest describes it."""

_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.Mod: operator.mod,
}


class Signature:
    def __init__(self, library: Library) -> None:
        self._caller = library._only().taking_state()
        self._name = self._caller.name
        pipeline = library.manifest["pipelines"][self._caller.position]
        results = self._caller.result_names
        tensors: list[_Spec] = pipeline["tensors"]
        self._inputs = [it for it in tensors if it["role"] in ("input", "updated")]
        self._outputs = [it for it in tensors if it["role"] == "output" and it["name"] in results]
        self._scalars: list[_Spec] = pipeline["scalars"]
        self._fixed = {it["name"]: it["min"] for it in pipeline["dims"] if it["min"] == it["max"]}
        self.updated = [it["name"] for it in tensors if it["role"] == "updated"]
        self._sources = self._find_sources()

    def register(self, name: str, run: Callable[..., Any] | None = None) -> Any:
        """Defines the operator "namespace::name". By default it calls the pipeline."""
        import torch

        try:
            op = torch.library.custom_op(
                name, run or self._run, mutates_args=self.updated, schema=self._schema()
            )
        except RuntimeError as error:
            reason = str(error).partition("\n")[0].partition(". ")[0]
            raise ArgumentError(
                f"PyTorch refuses {name}: {reason:.200}. Try another name."
            ) from None
        op.register_fake(self.run_on_shapes)
        return op

    def form(self) -> str:
        """A text that is equal for pipelines that take and give the same tensors."""
        return repr((self._inputs, self._scalars, self._outputs))

    def _schema(self) -> str:
        def tensor(n: int, spec: _Spec) -> str:
            return f"Tensor(a{n}!)" if spec["role"] == "updated" else "Tensor"

        def scalar(spec: _Spec) -> str:
            return {"bool": "bool", "i": "SymInt", "u": "SymInt"}.get(
                spec["type"].rstrip("0123456789"), "float"
            )

        arguments = [f"{tensor(n, it)} {it['name']}" for n, it in enumerate(self._inputs)]
        arguments += [f"{scalar(it)} {it['name']}" for it in self._scalars]
        results = ", ".join(["Tensor"] * len(self._outputs))
        return (
            f"({', '.join(arguments)}) -> {results if len(self._outputs) == 1 else f'({results})'}"
        )

    def _run(self, *arguments: Any) -> Any:
        results = self._caller.call_flat(arguments)
        if not self.updated:
            return results
        results = results if isinstance(results, tuple) else (results,)
        return returned([it for it in results if not any(it is each for each in arguments)])

    def run_on_shapes(self, *arguments: Any) -> Any:
        import torch

        for spec, tensor in zip(self._inputs, arguments, strict=False):
            if tensor.ndim != len(spec["shape"]):
                raise ArgumentError(
                    f"{self._name}: argument '{spec['name']}' has shape {[*tensor.shape]}, "
                    f"but expected [{', '.join(spec['shape'])}]."
                )
        dims = dict(self._fixed)
        for dim, position, axis in self._sources:
            formula = self._inputs[position]["shape"][axis]
            offset, at_one = (_evaluate(formula, {**dims, dim: n}) for n in (0, 1))
            dims[dim] = (arguments[position].shape[axis] - offset) // (at_one - offset)
        return returned(
            [
                torch.empty_permuted(
                    [_evaluate(formula, dims) for formula in spec["shape"]],
                    spec["storage_order"],
                    dtype=getattr(torch, TYPE_NAMES[spec["type"]]),
                    device=arguments[0].device if self._inputs else "cpu",
                )
                for spec in self._outputs
            ]
        )

    def save_inputs(self, ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        ctx.save_for_backward(*inputs[: len(self._inputs)])
        ctx.scalars = tuple(inputs[len(self._inputs) :])

    def _find_sources(self) -> list[tuple[str, int, int]]:
        """Lists (dim, input, axis) for an extent that each dim can be solved from, in order."""
        known, sources = {*self._fixed}, []
        axes = [
            (it, n, d) for n, spec in enumerate(self._inputs) for d, it in enumerate(spec["shape"])
        ]
        for formula, position, axis in sorted(axes, key=lambda each: len(each[0])) * len(axes):
            unknown = _dims_in(formula) - known
            if len(unknown) == 1 and not re.search(r"[/%(]", formula):
                known |= unknown
                sources.append((unknown.pop(), position, axis))
        needed = {dim for spec in self._outputs for it in spec["shape"] for dim in _dims_in(it)}
        if missing := sorted(needed - known):
            raise ArgumentError(
                f"PyTorch must know {self._name}'s results from its arguments, but no input has "
                f"the dim {missing[0]}. Fix its size with with_dims, and build again."
            )
        return sources


def returned(tensors: Sequence[Any]) -> Any:
    return tensors[0] if len(tensors) == 1 else tuple(tensors) or None


def _dims_in(formula: str) -> set[str]:
    return {*re.findall(r"\b[A-Za-z_]\w*\b(?!\()", formula)}


def _evaluate(formula: str, dims: Mapping[str, Any]) -> Any:
    """Evaluates a size formula of the manifest, on integers or on PyTorch's SymInts."""
    import torch

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Constant(number):
                return number
            case ast.Name(name):
                return dims[name]
            case ast.UnaryOp(ast.USub(), operand):
                return -value(operand)
            case ast.BinOp(left, kind, right):
                return _OPERATORS[type(kind)](value(left), value(right))
            case ast.Call(ast.Name("min" | "max" as kind), [left, right]):
                return getattr(torch, f"sym_{kind}")(value(left), value(right))
        raise ArgumentError(f"the manifest has the size {formula!r}, which is no formula.")

    return value(ast.parse(formula, mode="eval").body)
