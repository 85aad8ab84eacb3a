"""Differentiates PyTorch's operator samples with tw.gradient, and compares with autograd."""

import dataclasses
import itertools
import warnings

import numpy as np
from eager import pytree, torch
from op_samples import samples_of

import tilewright as tw

_DIFFERENT_AT_KINKS = (
    *("kthvalue", "topk", "msort"),  # Eager chooses any of equal elements.
    *("polar", "_segment_reduce.lengths", "_segment_reduce.offsets"),  # Eager's is no derivative.
    # PyTorch decomposes these before any importer sees them, with another slope at the margin.
    *("nn.functional.multi_margin_loss", "nn.functional.multilabel_margin_loss"),
)


def _at_kinks(sample):
    """Returns the sample with its floats rounded to a few values, so that it has zeros and ties,
    and meets the usual bounds of activations.
    """
    marks = torch.tensor([-3, -1, -0.5, 0, 0.5, 1, 3, 6], dtype=torch.float64)

    def snapped(x):
        if not isinstance(x, torch.Tensor) or not _is_inexact(x) or x.layout != torch.strided:
            return x
        if x.is_complex():
            return torch.complex(snapped(x.real), snapped(x.imag))
        # Samples mostly lie between -9 and 9. Their signs often matter, so those are kept.
        shrunk = x.double() * (0.4 if x.numel() and x.abs().max() > 2 else 1)
        return marks[(shrunk[..., None] - marks).abs().argmin(-1)].to(x.dtype)

    return dataclasses.replace(sample, leaves=[snapped(it) for it in sample.leaves])


@dataclasses.dataclass
class _Case:
    sample: object
    wanted: list
    """For each tensor of the sample, its gradient in eager, or None."""
    incoming: list
    """For each result of the sample, the gradient that it is given, or None."""


def _is_inexact(x):
    return isinstance(x, torch.Tensor) and (x.is_floating_point() or x.is_complex())


def _in_eager(sample, asks, is_widened):
    tensors = [x.double() if is_widened and x.is_floating_point() else x for x in sample.tensors]
    leaves = [x.detach().requires_grad_(ask) for x, ask in zip(tensors, asks, strict=True)]
    results = sample([x.clone() for x in leaves])
    incoming = [
        torch.randn_like(y) if _is_inexact(y) and y.requires_grad else None for y in results
    ]
    pairs = [(y, it) for y, it in zip(results, incoming, strict=True) if it is not None]
    torch.autograd.backward(*zip(*pairs, strict=True))
    return _Case(sample, [x.grad for x in leaves], incoming)


def case_of(sample):
    """Eager's gradients for every float tensor, or else for the first alone, or else None. They
    are computed in float64, if the op takes that.
    """
    every = [_is_inexact(x) for x in sample.tensors]
    first = [ask and n == 0 for n, ask in enumerate(every)]
    for asks, is_widened in itertools.product((every, first), (True, False)):
        try:
            return _in_eager(sample, asks, is_widened)
        except (RuntimeError, TypeError, ValueError):
            continue
    return None


def cases_of(op, dtype, count):
    """Some samples that eager can differentiate, each as it is and at its kinks."""
    # An import for inference takes an embedding's max_norm for a plain write.
    samples = [it for it in samples_of(op, dtype, count) if "max_norm" not in str(it)]
    snapped = [] if op.full_name in _DIFFERENT_AT_KINKS else map(_at_kinks, samples)
    cases = map(case_of, [*samples, *snapped])
    return [case for case in cases if case is not None]


def outcomes(cases):
    """For each case: "right", "refused", or what is wrong. The cases share one import."""

    def together(*tensors):
        results = [
            it.sample([x.clone() for x in its]) for it, its in zip(cases, tensors, strict=True)
        ]
        pairs = zip(pytree.tree_leaves(results), incoming, strict=True)
        return [y for y, gradient in pairs if gradient is not None]

    inputs = [[x.clone() for x in case.sample.tensors] for case in cases]
    incoming = [it for case in cases for it in case.incoming]
    try:
        with warnings.catch_warnings(action="ignore"):
            pipeline = tw.from_torch(together, inputs)
    except tw.InternalError:
        raise
    except tw.Error:
        return ["refused"] if len(cases) == 1 else [outcomes([case])[0] for case in cases]
    wanted = [it for case in cases for it in case.wanted]
    found = iter(_gradients(pipeline, pytree.tree_leaves(inputs), wanted, incoming))
    return [_judged(case, [next(found) for _ in case.wanted]) for case in cases]


def _gradients(pipeline, inputs, wanted, incoming):
    """The gradient of each input for which eager has one, from the reference interpreter."""
    model = pipeline._model
    names = [leaf.name for it in model.parameters for leaf in pytree.tree_leaves(it.tree)]
    given = {name: _as_real(x).numpy() for name, x in zip(names, inputs, strict=True)}
    given |= {name: _as_real(it.value).numpy() for name, it in model.weights.items()}
    seeds = {}
    for leaf, gradient in zip(model.result, (it for it in incoming if it is not None), strict=True):
        seeds[leaf.name] = seeds.get(leaf.name, 0) + gradient.double().numpy()
    wrt = [name for name, it in zip(names, wanted, strict=True) if it is not None]
    if not wrt:
        return [None] * len(names)
    backward = tw.gradient(
        pipeline, wrt, of=[it.name for it in pipeline.outputs if it.name in seeds]
    )
    given |= {f"d_{name}": seed for name, seed in seeds.items()}
    results = tw.reference(backward, **{it.name: given[it.name] for it in backward.inputs})
    by_name = dict(zip(wrt, results if len(wrt) > 1 else [results], strict=True))
    return [by_name.get(name) for name in names]


def _as_real(x):
    return torch.view_as_real(x.resolve_conj()) if x.is_complex() else x.resolve_neg()


def _judged(case, gradients):
    """Where eager's gradient is NaN or infinite, ours may be anything."""
    for n, (got, wanted) in enumerate(zip(gradients, case.wanted, strict=True)):
        if wanted is None:
            continue
        wanted = _as_real(wanted.to_dense()).numpy()
        finite = np.isfinite(wanted)
        scale = np.abs(wanted[finite]).max(initial=1)
        wrong = finite & ~np.isclose(got, wanted, rtol=1e-4, atol=1e-5 * scale)
        if wrong.any():
            x = _as_real(case.sample.tensors[n]).numpy()
            found = f"{np.asarray(got)[wrong][:3]} for {wanted[wrong][:3]} at {x[wrong][:3]}"
            return f"{case.sample}, tensor {n}: {found}"
    return "right"
