"""Builds examples/cmake as another project would."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from processes import BUILD_TREE, run

EXAMPLE = Path(__file__).parents[3] / "examples/cmake"
TOOLS = Path(sys.executable).parent
CMAKE = shutil.which("cmake", path=TOOLS) or "cmake"
NINJA = shutil.which("ninja", path=TOOLS) or "ninja"

pytestmark = pytest.mark.skipif(
    not (BUILD_TREE / "libtilewright_main.a").exists(), reason="needs a whole build tree"
)


def configure(folder: Path, prefix: Path) -> tuple[Path, Path]:
    source, build = shutil.copytree(EXAMPLE, folder / "my models (v2) é"), folder / "the build"
    settings = {"CMAKE_PREFIX_PATH": prefix, "CMAKE_MAKE_PROGRAM": NINJA, "KERNEL_TARGETS": "cpu"}
    run(CMAKE, "-S", source, "-B", build, "-GNinja", *(f"-D{k}={v}" for k, v in settings.items()))
    return source, build


def test_a_project_builds_tunes_and_rebuilds_against_the_build_tree(tmp_path: Path) -> None:
    source, build = configure(tmp_path, BUILD_TREE)
    assert "row_length for cpu: the schedule is the cost model's" in run(CMAKE, "--build", build)
    assert run(build / "server") == "1.0000 1.4142 0.7071\n"
    assert "Generating" not in run(CMAKE, "--build", build)

    (source / "squared_relu.schedule").write_text("[cpu]\ny.parallel(i)\n")
    assert "Linking C executable server" in run(CMAKE, "--build", build)
    assert "y.parallel(i)" in (build / "my_ops.tilewright/squared_relu.schedule").read_text()

    run(CMAKE, "--build", build, "--target", "my_ops_tune")
    assert "row_length for cpu: the schedule is from the records" in run(CMAKE, "--build", build)
    assert run(build / "server") == "1.0000 1.4142 0.7071\n"


def test_a_project_builds_against_an_installed_copy(tmp_path: Path) -> None:
    prefix = tmp_path / "installed é"
    run(CMAKE, "--install", BUILD_TREE, "--prefix", prefix)
    source, build = configure(tmp_path, prefix)
    # `picky` is valid only for f32, which is the type that CMake builds the library for.
    with (source / "my_ops.cpp").open("a") as file:
        file.write('Pipeline picky(Type t) { return ops::make(t == f32 ? "relu" : "rleu",\n')
        file.write('                                         {{"M", "1..4096"}, {"N", "4"}}); }\n')
        file.write("TILEWRIGHT_EXPORT(picky);\n")
    run(CMAKE, "--build", build)
    assert str(prefix) in (build / "CMakeCache.txt").read_text()
    explain = [build / "my_ops_generator", "explain", "picky", "--dtype=f16"]
    said = subprocess.run(explain, capture_output=True, text=True).stderr
    line = len((source / "my_ops.cpp").read_text().splitlines())
    assert said.startswith(f"error: {source}/my_ops.cpp:{line}: in picky: the catalogue has no op")
    assert run(build / "server") == "1.0000 1.4142 0.7071\n"
