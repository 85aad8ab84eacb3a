"""Builds examples/cmake as another project would."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tilewright as tw

EXAMPLE = Path(__file__).parents[3] / "examples/cmake"
BUILD_TREE = Path(tw.__file__).absolute().parents[2]
TOOLS = Path(sys.executable).parent
CMAKE = shutil.which("cmake", path=TOOLS) or "cmake"
NINJA = shutil.which("ninja", path=TOOLS) or "ninja"

pytestmark = pytest.mark.skipif(
    not (BUILD_TREE / "libtilewright_main.a").exists(), reason="needs a whole build tree"
)


def run(*command: object) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def configure(folder: Path, prefix: Path) -> tuple[Path, Path]:
    source, build = shutil.copytree(EXAMPLE, folder / "my models (v2) é"), folder / "the build"
    settings = {"CMAKE_PREFIX_PATH": prefix, "CMAKE_MAKE_PROGRAM": NINJA, "KERNEL_TARGETS": "cpu"}
    run(CMAKE, "-S", source, "-B", build, "-GNinja", *(f"-D{k}={v}" for k, v in settings.items()))
    return source, build


def test_a_project_builds_tunes_and_rebuilds_against_the_build_tree(tmp_path: Path) -> None:
    source, build = configure(tmp_path, BUILD_TREE)
    assert "row_length for cpu: the schedule is the cost model's" in run(CMAKE, "--build", build)
    assert run(build / "server") == "1.0000 1.4142\n"
    assert "Generating" not in run(CMAKE, "--build", build)

    (source / "squared_relu.schedule").write_text("[cpu]\ny.parallel(i)\n")
    assert "Linking C executable server" in run(CMAKE, "--build", build)
    assert "y.parallel(i)" in (build / "my_ops.tilewright/squared_relu.schedule").read_text()

    run(CMAKE, "--build", build, "--target", "my_ops_tune")
    assert "row_length for cpu: the schedule is from the records" in run(CMAKE, "--build", build)
    assert run(build / "server") == "1.0000 1.4142\n"


def test_a_project_builds_against_an_installed_copy(tmp_path: Path) -> None:
    prefix = tmp_path / "installed é"
    run(CMAKE, "--install", BUILD_TREE, "--prefix", prefix)
    _, build = configure(tmp_path, prefix)
    run(CMAKE, "--build", build)
    assert str(prefix) in (build / "CMakeCache.txt").read_text()
    assert run(build / "server") == "1.0000 1.4142\n"
