"""ONNX's own node tests give the right results or are refused."""

import random
import re
from pathlib import Path

from onnx_node_cases import cases, outcome

from tilewright._onnx.registry import LOWERINGS

MANUAL = (Path(__file__).parents[3] / "docs/onnx.md").read_text()
# Where the exact result is 0, these expect the rounding noise of an f32 transform.
NOISY = {"test_dft_inverse": 2e-7, "test_dft_inverse_opset19": 2e-7}
# These graphs spell out log(sum(exp(x))), and expect digits that such a sum cannot have.
NOISY |= {
    f"test_logsoftmax_small_log_probability_float64_axis_{axis}_expanded{version}": 1e-17
    for axis in (0, 1, -1)
    for version in ("", "_ver18")
}


def wrong_among(found):
    return {name: it for name, it in found.items() if it.startswith("wrong")}


def test_none_is_wrong_and_the_manual_has_the_counts():
    found = {name: outcome(case) for name, case in cases().items()}
    assert wrong_among(found).keys() == NOISY.keys()
    assert {outcome(cases()[name], atol=atol) for name, atol in NOISY.items()} == {"right"}
    right = [*found.values()].count("right")
    counts = re.findall(r"^\| (?:Pass|Refused|Differ)[^|]*\| ([\d,]+) \|", MANUAL, re.MULTILINE)
    assert counts == [f"{it:,}" for it in (right, len(found) - right - len(NOISY), len(NOISY))]


def test_none_is_wrong_with_dynamic_sizes(request):
    names = [name for name in cases() if name not in NOISY and "expanded" not in name]
    if not request.config.getoption("--exhaustive"):
        names = random.Random(0).sample(names, 150)
    found = {name: outcome(cases()[name], is_dynamic=True) for name in names}
    assert wrong_among(found) == {}
    assert [*found.values()].count("right") > len(found) / 2


def test_the_manual_lists_the_ops():
    table = MANUAL.partition("\n## Ops\n")[2].partition("\n\nAny other op")[0]
    assert set(re.findall(r"`([A-Z]\w+)`", table)) == LOWERINGS.keys()
