"""The Python checks of `tilewright doctor`. generators/command/doctor.cpp checks the machine."""

import importlib
import platform
import re
import sys
from importlib import metadata
from pathlib import Path

import tilewright

_HALIDE = "21.0.0"
_OLDEST_NUMPY = (1, 26)
_OLDEST_TORCH = (2, 11)
_OLDEST_ONNX = (1, 24)


def _say(state: str, subject: str, finding: str, fix: str = "") -> bool:
    print(f"{state:<9}{subject:<14}{finding}", flush=True)
    if fix:
        print(f"{'':<23}Fix: {fix}", flush=True)
    return state != "PROBLEM"


def _installed(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _check_itself() -> bool:
    found = f"{tilewright.__version__}, {Path(tilewright.__file__).parent}"
    if (other := _installed("tilewright")) not in (None, tilewright.__version__):
        finding = f"{found}, hides the installed {other}."
        return _say("PROBLEM", "Tilewright", finding, "Uninstall one, or change PYTHONPATH.")
    for module in ("_runtime", "_compiler"):
        try:
            importlib.import_module(f"tilewright.{module}")
        except ImportError as error:
            package = f"halide=={_HALIDE}" if "Halide" in str(error) else "tilewright"
            fix = f"`pip install --force-reinstall {package}`, with this very Python."
            return _say("PROBLEM", "Tilewright", f"{found}, cannot be loaded: {error}", fix)
    return _say("ok", "Tilewright", found)


def _check_halide() -> bool:
    version = _installed("halide")
    # If Halide is needed but missing, _check_itself has already reported that.
    if version in (None, _HALIDE):
        return version is None or _say("ok", "Halide", version)
    finding = f"{version} is installed, but Tilewright is built against {_HALIDE}."
    return _say("PROBLEM", "Halide", finding, f"`pip install halide=={_HALIDE}`")


def _check_version(subject: str, package: str, oldest: tuple[int, int], needed_for: str) -> bool:
    version = _installed(package)
    fix = f"`pip install '{package}>={oldest[0]}.{oldest[1]}'`"
    if version is None:
        return _say("note", subject, f"Not installed. It is needed for {needed_for}.", fix)
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < oldest:
        return _say("PROBLEM", subject, f"{version} is too old for {needed_for}.", fix)
    return _say("ok", subject, version)


def check_packages() -> bool:
    """Prints a line on each package, and returns False if any of them has a problem."""
    python = f"{platform.python_version()}, {sys.executable}, {' '.join(platform.libc_ver())}"
    results = [
        _check_itself(),
        _say("ok", "Python", python),
        _check_halide(),
        _check_version("NumPy", "numpy", _OLDEST_NUMPY, "calling libraries"),
        _check_version("PyTorch", "torch", _OLDEST_TORCH, "tw.from_torch"),
        _check_version("ONNX", "onnx", _OLDEST_ONNX, "tw.from_onnx"),
    ]
    return all(results)
