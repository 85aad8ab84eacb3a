"""The manual's examples run as they are written, and its links resolve.

All the code blocks of one language on one page run as one program. The only change made to them is
a shorter tuning budget.
"""

import re
import shlex
import sys
from pathlib import Path

import pytest
from processes import BUILD_TREE, run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [line for line in lines if line.startswith("tilewright ")]


def each_page(has_examples):
    pages = [page for page in PAGES if has_examples(page)]
    return pytest.mark.parametrize("page", pages, ids=[str(it.relative_to(ROOT)) for it in pages])


def with_short_budgets(example):
    return re.sub(r"(budget[= ])\d+", r"\g<1>1", example)


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch, one_instruction_set):
    monkeypatch.chdir(tmp_path)


@each_page(lambda page: blocks(page, "python"))
def test_python(page):
    program = with_short_budgets("\n".join(blocks(page, "python")))
    if "import torch" in program:
        pytest.importorskip("torch")
    Path("example.py").write_text(program)
    run(sys.executable, "example.py")


@each_page(commands)
def test_commands(page):
    for command in commands(page):
        run(sys.executable, "-m", *shlex.split(with_short_budgets(command), comments=True))


@pytest.mark.skipif(not (BUILD_TREE / "libtilewright.so").exists(), reason="needs libtilewright")
def test_cpp():
    """Compiles all pages' C++ examples as one program, since the headers take most of the time."""
    includes, definitions, statements = {"#include <tilewright.h>"}, "", ""
    for n, block in enumerate(block for page in PAGES for block in blocks(page, "cpp")):
        includes.update(re.findall(r"^#include.*", block, re.MULTILINE))
        code = re.sub(r"^#include.*", "", block, flags=re.MULTILINE)
        if function := re.search(r"^(?:tw::)?Pipeline (\w+)\((.*)\) \{", code, re.MULTILINE):
            definitions += f"namespace example_{n} {{\n{code}}}\n"
            argument = "{}" if "Parameters" in function[2] else "tw::f32" if function[2] else ""
            statements += f"example_{n}::{function[1]}({argument});\n"
        else:
            statements += f"{{\n{code}}}\n"
    assert definitions
    Path("manual.cpp").write_text(
        "\n".join([*sorted(includes), definitions, f"int main() {{\n{statements}}}\n"])
    )
    linking = [f"-L{BUILD_TREE}", f"-Wl,-rpath,{BUILD_TREE}", "-ltilewright"]
    run("c++", "-std=c++20", "manual.cpp", f"-I{ROOT}", f"-I{ROOT}/include", *linking)
    run("./a.out")


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page(lambda page: True)
def test_links(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        linked = page.parent / path if path else page
        assert linked.exists(), path
        assert not anchor or anchor in anchors_of(linked), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[2:] if f"(docs/{page.name})" not in readme] == []
