"""Files of trials: one line of JSON for each part, compressed.

A line holds the part's pipeline and each candidate's whole schedule, so it can be priced again
whatever the planners propose by then.
"""

import json
import lzma
from pathlib import Path
from typing import Any

Part = dict[str, Any]

COMMITTED = Path(__file__).resolve().parent / "trials.jsonl.xz"


def read(file: Path) -> list[Part]:
    with lzma.open(file, "rt") as lines:
        return [json.loads(line) for line in lines]


def write(file: Path, parts: list[Part], mode: str = "wt") -> None:
    with lzma.open(file, mode) as lines:
        lines.writelines(json.dumps(part, separators=(",", ":")) + "\n" for part in parts)
