import warnings

import pytest

import tilewright as tw


@pytest.fixture(autouse=True)
def _fresh(one_instruction_set):
    pytest.importorskip("torch").compiler.reset()
    warnings.simplefilter("error", tw.UnsupportedWarning)
