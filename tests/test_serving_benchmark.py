"""benchmarks/serving.py, on the CPU at tiny sizes."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("torch")
SCRIPT = Path(__file__).parents[1] / "benchmarks" / "serving.py"


@pytest.mark.usefixtures("one_instruction_set")
def test_cases_are_checked_and_timed(tmp_path):
    file = tmp_path / "run.json"
    options = ["--device=cpu", "--target=cpu", "--tiny", "--peers=eager", "--jobs=1"]
    command = [sys.executable, SCRIPT, "fp8_blocks_4096", "int4_1", *options, "--json", file]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    for row in json.loads(file.read_text()):
        assert row["us"].keys() == {"ours", "eager"} and row["error"] <= 1
        assert "repack" in row["schedule"] and f"{row['case']}: " in done.stdout
