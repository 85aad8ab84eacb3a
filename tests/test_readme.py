"""The README's example runs as it stands."""

import re
from pathlib import Path

README = Path(__file__).parents[1] / "README.md"


def test_the_example_builds_a_library(tmp_path, monkeypatch):
    (example,) = re.findall(r"```python\n(.*?)```", README.read_text(), re.DOTALL)
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(example, names)
    assert names["lib"].targets == ["sm_90a", "sm_86"]
    saved = {file.name for file in (tmp_path / "linear_gelu").iterdir()}
    assert saved >= {"liblinear_gelu.so", "liblinear_gelu.a", "linear_gelu.h"}
