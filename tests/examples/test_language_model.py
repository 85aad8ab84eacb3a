"""examples/training: the library's loss follows eager PyTorch's, step by step."""

import copy
import runpy
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
EXAMPLE = Path(__file__).parents[2] / "examples" / "training" / "language_model.py"


def test_the_loss_follows_eagers(one_instruction_set):
    example = runpy.run_path(str(EXAMPLE))
    torch.manual_seed(0)
    model = example["LanguageModel"]()
    eager = copy.deepcopy(model)
    ours = list(example["train"](model, example["library_for"](model), 60))
    theirs = list(example["train"](eager, eager, 60))
    assert ours == pytest.approx(theirs, rel=1e-4)
    assert ours[-1] < 0.7 * ours[0]
