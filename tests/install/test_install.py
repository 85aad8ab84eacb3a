"""Installs Tilewright into new environments outside the checkout, and uses it there.

pip runs once, with all the steps that it takes for a user: it clones, makes a build environment,
configures, links and packs. Only the object files are reused from the build tree. With
--from-source, they are compiled afresh too.
"""

import fcntl
import hashlib
import importlib.util
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path

import pytest
from processes import BUILD_TREE

import tilewright as tw

ROOT = Path(__file__).parents[2]
TOOLS = Path(sys.executable).parent
PATH = f"{TOOLS}:{os.environ['PATH']}"
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
REUSING = {
    "CMAKE_CXX_COMPILER_LAUNCHER": str(Path(__file__).with_name("reuse_object")),
    "BUILD_TREE": str(BUILD_TREE),
}

pytestmark = pytest.mark.skipif(
    not (BUILD_TREE / "libtilewright_main.a").exists() or not importlib.util.find_spec("halide"),
    reason="needs a whole build tree",
)


def attempt(*command, cwd=None, **variables):
    """Runs a command without the environment variables that lead to the checkout's package."""
    own = ("PYTHONPATH", "VIRTUAL_ENV", "CMAKE_PREFIX_PATH", "LD_LIBRARY_PATH", "PIP_NO_CACHE_DIR")
    environment = {key: it for key, it in os.environ.items() if key not in own}
    environment |= {"PATH": PATH, "PIP_COMPILE": "0"} | variables
    words = [str(word) for word in command]
    return subprocess.run(words, cwd=cwd, env=environment, capture_output=True, text=True)


def run(*command, **settings):
    done = attempt(*command, **settings)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def commit_working_tree(folder):
    """Commits a copy of the working tree, and returns its URL for pip.

    The URL names the commit, so pip keeps the built wheel in its cache.
    """
    ignored = shutil.ignore_patterns(".*", "build", "build-*", "__pycache__")
    shutil.copytree(ROOT, folder, ignore=ignored)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-C", folder]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "All", "--no-gpg-sign"]):
        run(*git, *words)
    return f"git+{folder.as_uri()}@{run(*git, 'rev-parse', 'HEAD').strip()}"


def install_from_git(folder, variables):
    look = ["download", "--no-deps", "--retries=0", "-d", folder, "scikit-build-core"]
    if attempt(*PIP, *look).returncode != 0:
        pytest.skip("pip reaches no package index")
    url = commit_working_tree(folder / "repository")
    venv.create(folder / "git", symlinks=True)
    install = ["--python", folder / "git/bin/python", "install", "--cache-dir", folder / "cache"]
    run(*PIP, *install, url, **variables)


def install_wheel(folder):
    """Installs the wheel from pip's cache. Its dependencies are symlinked, not fetched again."""
    (wheel,) = folder.glob("cache/wheels/**/tilewright-*.whl")
    venv.create(folder / "wheel", symlinks=True)
    packages = Path(sysconfig.get_path("platlib", vars={"platbase": folder / "wheel"}))
    for name in ("halide", "numpy", "nvidia"):
        if spec := importlib.util.find_spec(name):
            home = Path(next(iter(spec.submodule_search_locations)))
            for part in home.parent.glob(f"{name}*"):
                (packages / part.name).symlink_to(part)
    run(*PIP, "--python", folder / "wheel/bin/python", "install", "--no-deps", "--no-index", wheel)


@pytest.fixture(scope="module")
def environments(request, tmp_path_factory):
    """A folder with the environments `git` and `wheel`, which xdist's workers share."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if hasattr(request.config, "workerinput") else base) / "my models (v2) é"
    with (folder.parent / "install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "wheel/bin/tilewright").exists():
            shutil.rmtree(folder, ignore_errors=True)
            install_from_git(folder, {} if request.config.getoption("--from-source") else REUSING)
            install_wheel(folder)
    return folder


@pytest.fixture
def installed(environments):
    return environments / "wheel"


@pytest.mark.parametrize("way", ["git", "wheel"])
def test_the_demo_runs(environments, way, tmp_path):
    said = run(environments / way / "bin/tilewright", "demo", cwd=tmp_path)
    assert "for cpu" in said and "matches the reference" in said


def test_a_saved_library_runs_with_no_compiler_of_any_kind(installed, tmp_path):
    code = (
        "import numpy, tilewright\n"
        "x, w, b = (numpy.ones(shape, 'f') for shape in [(2, 3), (4, 3), 4])\n"
        "assert (tilewright.load('linear')(x, w, b) == 4).all()\n"
        "print(open('/proc/self/maps').read())\n"
    )
    build = "build linear --dim=M=2 --dim=N=4 --dim=K=3 --target=cpu,sm_86 -o linear"
    run(installed / "bin/tilewright", *build.split(), cwd=tmp_path)
    mapped = run(installed / "bin/python", "-c", code, cwd=tmp_path, PATH="")
    assert str(installed) in mapped and "_runtime." in mapped
    assert [word for word in ("libHalide", "nvrtc", "_compiler.") if word in mapped] == []


def test_find_package_finds_the_wheel_of_the_active_environment(installed, tmp_path):
    configure = ["cmake", "-S", ROOT / "examples/cmake", "-B", tmp_path, "-GNinja"]
    run(*configure, "-DKERNEL_TARGETS=cpu", PATH=f"{installed}/bin:{PATH}")
    run("cmake", "--build", tmp_path)
    assert str(installed) in run("ldd", tmp_path / "my_ops_generator")
    assert run(tmp_path / "server") == "1.0000 1.4142 0.7071\n"


def test_every_public_name_can_be_listed_without_pytorch(environments):
    code = (
        "import pydoc, tilewright as tw\n"
        "from tilewright import *\n"
        "assert 'Pipeline' in pydoc.render_doc(tw)\n"
        "try: from_torch(abs, ())\n"
        "except BuildError as error: print(error)\n"
    )
    assert "pip install torch" in run(environments / "git/bin/python", "-c", code)


def test_the_wheel_registers_the_backend_of_torch_compile(installed):
    code = "import importlib.metadata as m; print(*m.entry_points(group='torch_dynamo_backends'))"
    assert "tilewright._torch.compile:backend" in run(installed / "bin/python", "-c", code)


def test_python_the_wheel_and_the_compiler_have_one_version():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    said = run(sys.executable, "-m", "tilewright", "--version", cwd=BUILD_TREE / "python")
    assert tw.__version__ == declared == said.strip()


def test_a_type_checker_passes_the_readme_and_catches_a_mistake(installed, tmp_path):
    example = (ROOT / "README.md").read_text().partition("```python\n")[2].partition("```")[0]
    mistakes = (
        "tw.Axis(3, 'i')  # type: ignore[arg-type]\n"
        "tw.biuld  # type: ignore[attr-defined]\n"
        "tw.ops.linear().nmae  # type: ignore[attr-defined]\n"
        "lib.launches.upper()  # type: ignore[attr-defined]\n"
    )
    (tmp_path / "use.py").write_text(example + mistakes)
    mypy = [sys.executable, "-m", "mypy", "--strict"]
    run(*mypy, "--python-executable", installed / "bin/python", "use.py", cwd=tmp_path)


def test_a_missing_dependency_is_fetched_and_checked_or_else_named_with_its_fix(tmp_path):
    archive = tmp_path / "absent.tar.gz"
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.28)\nproject(user NONE)\n"
        f"include([[{ROOT}/cmake/Fetch.cmake]])\n"
        f'tilewright_dependency(absent {archive.as_uri()} ${{HASH}} "apt install libabsent-dev")\n'
        "get_target_property(type absent TYPE)\n"
    )
    configure = ["cmake", "-S", tmp_path, "-B", tmp_path / "build", "-GNinja"]
    done = attempt(*configure, f"-DHASH={'0' * 64}")
    assert done.returncode != 0
    assert "absent is not installed" in done.stderr and "apt install libabsent-dev" in done.stderr

    (tmp_path / "source").mkdir()
    (tmp_path / "source/CMakeLists.txt").write_text("add_library(absent INTERFACE)\n")
    shutil.make_archive(tmp_path / "absent", "gztar", tmp_path, "source")
    done = attempt(*configure)
    assert done.returncode != 0 and "does not match expected" in done.stdout + done.stderr
    run(*configure, f"-DHASH={hashlib.sha256(archive.read_bytes()).hexdigest()}")
