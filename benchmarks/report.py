"""One run's results as a Markdown table, and that table's place in the docs."""

from pathlib import Path
from typing import Any

PEERS = ("eager", "inductor", "max-autotune", "expert")

Row = dict[str, Any]


def _rate(row: Row, copy_bytes_per_second: float) -> str:
    seconds = row["us"]["ours"] * 1e-6
    if row["flops"]:
        return f"{row['flops'] / seconds / 1e12:.0f} TFLOP/s"
    return f"{row['bytes'] / seconds / copy_bytes_per_second:.0%} of copy"


def cells(row: Row, peers: list[str], copy_bytes_per_second: float) -> list[str]:
    times = row["us"]
    line = [row["case"], *(f"{times[peer]:.1f}" if peer in times else "" for peer in peers)]
    if "ours" not in times:
        return [*line, "failed", "", "", ""]
    best = min((times[peer] for peer in peers if peer in times), default=None)
    return [
        *line,
        f"**{times['ours']:.1f}**",
        f"{best / times['ours']:.2f}x" if best else "",
        _rate(row, copy_bytes_per_second),
        row["builds"]["ours"]["origin"],
    ]


def table(run: dict[str, Any]) -> str:
    rows, copy = run["rows"], run["copy_bytes_per_second"]
    peers = [peer for peer in PEERS if any(peer in row["us"] for row in rows)]
    targets = ", ".join({build["target"] for row in rows for build in row["builds"].values()})
    heads = ["Case", *map(str.capitalize, peers), "Tilewright", "Speed-up", "Rate", "Schedule"]
    rule = ["---", *["---:"] * (len(heads) - 2), "---"]
    lines = [heads, rule, *(cells(row, peers, copy) for row in rows)]
    return "\n".join(
        [
            f"`{run['command']}`",
            "",
            f"{run['device']}, target `{targets}`, PyTorch {run['torch']}. Times are in",
            "microseconds, and the speed-up is over the best peer. In the same run a copy moved",
            f"{copy / 1e12:.2f} TB/s.",
            "",
            *(f"| {' | '.join(line)} |" for line in lines),
        ]
    )


def write_into(page: Path, section: str, text: str) -> None:
    """Replaces what stands between the section's markers, or adds them at the end of the page."""
    begin, end = f"<!-- begin {section} -->", f"<!-- end {section} -->"
    old = page.read_text() if page.exists() else "# Performance\n"
    before, _, rest = old.partition(begin)
    after = rest.partition(end)[2] or "\n"
    page.write_text(f"{before.rstrip()}\n\n{begin}\n{text}\n{end}{after}")
