"""An ONNX file as a source of the command and of CMake."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx_graphs import model_of, normal
from processes import run

import tilewright as tw

pytestmark = pytest.mark.usefixtures("one_instruction_set")

ROOT, TOOLS = Path(__file__).parents[3], Path(sys.executable).parent
COMMAND = [sys.executable, "-m", "tilewright"]
# The scan is unrolled, so the import needs its length.
TEXT = """g (float[steps, n] x) => (float[n] y) {
    y = Scan<num_scan_inputs = 1, body = b (float[n] a, float[n] r) => (float[n] s) {
        s = Add(a, r)
    }>(start, x)
}"""


def save(path, start):
    model = model_of(TEXT, start=start)
    location = f"{path.name}.data"
    onnx.save(model, path, save_as_external_data=True, location=location, size_threshold=0)


def test_the_command_names_a_wrong_dim(tmp_path):
    save(tmp_path / "total.onnx", normal(4))
    words = [*COMMAND, "explain", tmp_path / "total.onnx", "--dim=steps=3", "--dim=m=1"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 1
    assert "there is no dim or setting m. There are n, steps." in done.stderr


def test_cmake_builds_a_model_and_follows_its_data(tmp_path):
    source, build, command = tmp_path / "my [1] models", tmp_path / "build", tmp_path / "command"
    source.mkdir()
    save(source / "total.onnx", normal(4))
    command.write_text(f'#!/bin/sh\nexec {shlex.join(COMMAND)} "$@"\n')
    command.chmod(0o755)
    (source / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.21)
        project(serving NONE)
        include([[{ROOT}/cmake/TilewrightAddLibrary.cmake]])
        tilewright_add_library(sums SOURCES total.onnx DIMS steps=3 TARGETS cpu)
    """)
    cmake, ninja = (shutil.which(it, path=TOOLS) or it for it in ("cmake", "ninja"))
    settings = f"-DCMAKE_MAKE_PROGRAM={ninja}", f"-DTILEWRIGHT_COMMAND={command}"
    run(cmake, "-S", source, "-B", build, "-GNinja", *settings)
    run(cmake, "--build", build)
    assert "Generating" not in run(cmake, "--build", build)

    (source / "total.onnx.data").write_bytes(np.ones(4, np.float32).tobytes())
    run(cmake, "--build", build)
    assert (build / "sums.tilewright/total.safetensors").exists()
    x = normal(3, 4)
    np.testing.assert_allclose(tw.load(build / "sums.tilewright")(x), 1 + x.sum(0), atol=1e-6)
