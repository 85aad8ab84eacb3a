"""docs/interface.md lists what is public, and nothing else."""

import re
from pathlib import Path

import tilewright as tw

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/interface.md").read_text()


def section(heading):
    return PAGE.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]


def rows(heading):
    return [line for line in section(heading).splitlines() if line.startswith("|")]


def names_in(text):
    return re.findall(r"`(\w+)`", text)


def members_of(kind):
    own = [*vars(kind), *vars(kind).get("__annotations__", {})]
    return {name for name in own if name[0] != "_" and not isinstance(vars(kind).get(name), kind)}


def test_names():
    listed = {*names_in(" ".join([*rows("Names"), section("Errors")]))}
    assert listed - {"TypeError", "AttributeError"} == set(tw.__all__)


def test_members():
    listed = {names[0]: set(names[1:]) for names in map(names_in, rows("Members")) if names}
    classes = {name: kind for name in tw.__all__ if isinstance(kind := getattr(tw, name), type)}
    assert listed == {name: members_of(kind) for name, kind in classes.items() if members_of(kind)}


def test_environment_variables():
    sources = [file for it in ("generators", "runtime") for file in (ROOT / it).rglob("*.cpp")]
    read = {name for it in sources for name in re.findall(r'"(TILEWRIGHT_\w+)"', it.read_text())}
    assert {*names_in(section("Environment variables"))} - {"cc"} == read
