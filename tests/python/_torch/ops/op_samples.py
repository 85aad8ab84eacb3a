"""Runs PyTorch's own operator samples (OpInfo) through the importer, and compares with eager."""

import itertools
import random
import warnings
from dataclasses import dataclass

from eager import pytree, runner, torch

import tilewright as tw

# Importing the samples freezes the flags of torch.backends, which other tests set.
with torch.backends.__allow_nonbracketed_mutation():
    from torch.testing._internal.common_methods_invocations import op_db

_UNDEFINED = ("empty", "new_empty", "resize_")
"""The ops whose names have these prefixes return uninitialised memory."""
OPS = {op.full_name: op for op in op_db if not op.name.startswith(_UNDEFINED)}
_FIRST, _MOST_DRAWN = 2, 600
_LARGE = 2000
"""A sample with a tensor of more than this many elements is chosen last, as the emulator is slow.
"""


@dataclass
class Sample:
    """One call of an op, as a function of its tensors."""

    op: object
    number: int
    leaves: list
    structure: object

    @property
    def tensors(self):
        return [leaf for leaf in self.leaves if isinstance(leaf, torch.Tensor)]

    def __call__(self, tensors):
        """The results as a list. A library returns no complex tensor, so a complex result becomes
        pairs of real numbers.
        """
        given = iter(tensors)
        leaves = [next(given) if isinstance(it, torch.Tensor) else it for it in self.leaves]
        first, args, kwargs = pytree.tree_unflatten(leaves, self.structure)
        return [
            torch.view_as_real(it.resolve_conj()) if _is_complex(it) else it
            for it in pytree.tree_leaves(self.op.op(first, *args, **kwargs))
        ]

    def eager(self, widened=False):
        """Calls the op on copies of the tensors, since an op may change its arguments."""
        copies = [x.double() if widened and x.is_floating_point() else x for x in self.tensors]
        return self([x.clone() for x in copies])

    def __str__(self):
        shown = [list(it.shape) if isinstance(it, torch.Tensor) else it for it in self.leaves]
        return f"sample {self.number}, {pytree.tree_unflatten(shown, self.structure)}"


def _is_complex(value):
    return isinstance(value, torch.Tensor) and value.is_complex()


def samples_of(op, dtype, count):
    """The op's first samples and a seeded choice of the rest, without those that eager rejects."""
    if not op.supports_dtype(dtype, "cpu"):
        return []
    torch.manual_seed(0)
    drawn = list(enumerate(itertools.islice(op.sample_inputs("cpu", dtype), _MOST_DRAWN)))
    rest = random.Random(op.full_name).sample(drawn[_FIRST:], len(drawn[_FIRST:]))
    samples = [_sample(op, number, each) for number, each in (*drawn[:_FIRST], *rest)]
    samples.sort(key=lambda sample: any(x.numel() > _LARGE for x in sample.tensors))
    return list(itertools.islice(filter(_runs_in_eager, samples), count))


def _sample(op, number, given):
    def is_leaf(value):
        return isinstance(value, torch.Size)

    return Sample(
        op, number, *pytree.tree_flatten((given.input, given.args, given.kwargs), is_leaf)
    )


def _runs_in_eager(sample):
    try:
        sample.eager()
    except (RuntimeError, AssertionError):  # The ops that need a GPU raise these.
        return False
    return True


def outcomes(samples, targets):
    """For each target and sample: "right", "refused", or what is wrong. A crash is raised.

    The samples share one import and one build, unless that is refused.
    """

    def together(on_the_device, *tensors):
        return [sample(its) for sample, its in zip(samples, tensors, strict=True)]

    def inputs():
        """The first tensor is a dummy. It tells the library which device to run on, and to return
        PyTorch tensors, even if no sample has a tensor.
        """
        return [torch.zeros(1), *([x.clone() for x in sample.tensors] for sample in samples)]

    try:
        with warnings.catch_warnings(action="ignore"):
            pipeline = tw.from_torch(together, inputs())
        results = {target: runner(pipeline, target)(*inputs()) for target in targets}
    except tw.InternalError:
        raise
    except tw.Error:
        if len(samples) == 1:
            return {target: ["refused"] for target in targets}
        apart = [outcomes([sample], targets) for sample in samples]
        return {target: [each[target][0] for each in apart] for target in targets}
    return {
        target: [_judged(*pair, target) for pair in zip(samples, results[target], strict=True)]
        for target in targets
    }


def _judged(sample, results, target):
    for n, (got, want) in enumerate(zip(results, sample.eager(), strict=True)):
        if isinstance(got, torch.Tensor):
            want = want.cpu()  # On a machine with a GPU, a sample of `to` moves its result there.
            got = got.to(want.dtype) if target == "reference" else got.cpu()
        try:
            torch.testing.assert_close(got, want, equal_nan=True)
        except AssertionError as error:
            is_tie = n == 1 and _points_at_equal_values(got, want, sample)
            if not is_tie and not _is_as_good_as_eager(got, want, sample, n):
                return f"{sample}, result {n}: {' '.join(str(error).split())}"
    return "right"


def _points_at_equal_values(got, want, sample):
    """Whether both positions hold equal values. These ops may return the position of any tie."""
    middles = ("median", "nanmedian", "mode")
    if sample.op.name not in ("topk", "kthvalue", *middles) or got.shape != want.shape:
        return False
    (x,), (_, args, kwargs) = sample.tensors, pytree.tree_unflatten(sample.leaves, sample.structure)
    dim = kwargs.get("dim", (*args, -1)[sample.op.name not in middles])
    got, want = (it if it.dim() == x.dim() else it.unsqueeze(dim) for it in (got, want))
    are_distinct = got.sort(dim).values.diff(dim=dim).all()
    return bool(are_distinct) and x.gather(dim, got).equal(x.gather(dim, want))


def _is_as_good_as_eager(got, want, sample, n):
    """The RMS error against float64 is within 4 times eager's, or 4 units in the last place."""
    if (got.shape, got.dtype) != (want.shape, want.dtype) or not want.is_floating_point():
        return False
    exact, unit = sample.eager(widened=True)[n].double(), torch.finfo(want.dtype).eps
    finite = want.isfinite() & exact.isfinite()
    # Where only eager overflows, either its result or the exact one will do.
    same = [got.double().isclose(it.double(), 4 * unit, equal_nan=True) for it in (want, exact)]
    error, eagers, size = (it[finite].norm() for it in (got - exact, want - exact, exact))
    return bool((finite | same[0] | same[1]).all() and error <= 4 * max(eagers, unit * size))
