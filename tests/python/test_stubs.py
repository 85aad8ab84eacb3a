"""The type stubs name what the package has, and nothing else."""

import ast
import pickle
from pathlib import Path

import tilewright as tw
from tilewright import _compiler, _names

PACKAGE = Path(tw.__file__).parent


def public_names(body):
    names = [
        getattr(it, "name", None) or getattr(getattr(it, "target", None), "id", "_") for it in body
    ]
    return {name for name in names if not name.startswith("_")}


def test_the_stub_has_the_compilers_names_and_their_members():
    stub = ast.parse((PACKAGE / "_compiler.pyi").read_text()).body
    assert public_names(stub) == {name for name in dir(_compiler) if not name.startswith("_")}
    for node in stub:
        if isinstance(node, ast.ClassDef) and node.name[0] != "_" and node.name != "Type":
            members = {name for name in vars(getattr(_compiler, node.name)) if name[0] != "_"}
            assert public_names(node.body) == members, node.name


def test_type_checkers_see_every_name_that_is_imported_on_first_use():
    imports = ast.walk(ast.parse((PACKAGE / "__init__.py").read_text()))
    assert {it.asname for it in imports if isinstance(it, ast.alias)} >= {*_names.HOMES, "ops"}


def test_a_star_import_gives_the_public_names_and_no_other():
    names = {}
    exec("from tilewright import *", names)
    assert {"Pipeline", "build", "ops", "sum", "Error"} <= names.keys()
    assert names.keys() - {"__builtins__"} == set(dir(tw)) - {"__version__"}
    assert not names.keys() & {"Any", "importlib", "TYPE_CHECKING"}


def test_the_catalogue_is_a_module():
    from tilewright.ops import softmax

    assert pickle.loads(pickle.dumps(softmax)) is tw.ops.softmax
