"""docs/architecture.md quotes what the compiler prints today, and names files that exist."""

import re
import sys
from pathlib import Path

import pytest
from processes import run

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs/architecture.md").read_text()


def section(heading):
    """The text under a heading, up to the next heading of that level or a higher one."""
    level = heading.index(" ")
    after = PAGE.split(f"\n{heading}\n")[1]
    return re.split(rf"^#{{2,{level}}} ", after, flags=re.MULTILINE)[0]


def stripped(text):
    return "".join(line.strip() + "\n" for line in text.splitlines())


def occurs(excerpt, output):
    """Whether `excerpt` occurs in `output`, ignoring indentation.

    A line of `...` matches any lines within one tile program.
    """
    omission = r"(?:(?!tile program after |source\n).*\n)*?"
    pattern = omission.join(map(re.escape, stripped(excerpt).split("...\n")))
    return re.search(f"^{pattern}", stripped(output), re.MULTILINE) is not None


WALK = section("## One matmul, from algorithm to cubin")
PROGRAM, *EXCERPTS = re.findall(r"^```\w+\n(.*?)^```", WALK, re.DOTALL | re.MULTILINE)


@pytest.fixture(scope="module")
def output():
    return run(sys.executable, "-c", PROGRAM)


@pytest.mark.parametrize("excerpt", EXCERPTS, ids=lambda excerpt: excerpt.splitlines()[0])
def test_an_excerpt_occurs_in_the_output(excerpt, output):
    assert occurs(excerpt, output), f"The page's program now prints:\n{output}"


def test_an_excerpt_cannot_borrow_lines_from_a_later_pass(output):
    assert occurs("tile program after specialize_warps\n...\nproducer:\n", output)
    assert not occurs("tile program after lower\n...\nproducer:\n", output)


def test_the_walk_names_each_pass_that_changes_the_matmul(output):
    changing = re.findall(r"tile program after (\w+)", output)[1:]
    assert changing == re.findall(r"`(\w+_\w+)`", section("### 5. The passes"))


def test_the_table_lists_every_pass_in_order():
    source = (ROOT / "schedules/tile/passes/pass_list.cpp").read_text()
    listed = re.findall(r"^\| `(\w+)`", section("### Passes"), re.MULTILINE)
    assert listed == re.findall(r'^ +\{"(\w+)",', source, re.MULTILINE)


def test_the_files_that_it_names_exist():
    folders = "dsl|schedules|autoscheduler|generators|runtime|python|tests|docs"
    paths = [ROOT / path for path in re.findall(rf"`((?:{folders})/[\w/.]*)`", PAGE)]
    importers = ["python/tilewright/_tensor", "python/tilewright/_torch", "python/tilewright/_onnx"]
    for heading, homes in [
        ("### Lowering", ["schedules/tile/lower"]),
        ("## The importer", [*importers, "python/tilewright/_torch/compile"]),
    ]:
        names = re.findall(rf"`(?!{folders})([\w/]+\.(?:h|py))`", section(heading))
        assert names
        assert [it for it in names if not any((ROOT / home / it).exists() for home in homes)] == []
    assert [path for path in paths if not path.exists()] == []
