"""The `tilewright` command: the C++ command line, and a way for it to read Python sources."""

import functools
import inspect
import os
import runpy
import signal
import sys
import sysconfig
import traceback
from pathlib import Path
from typing import Any

from tilewright import _compiler
from tilewright._build.jobs import job_for, refuse_unshared_writes
from tilewright._command.parameters import arguments_for
from tilewright._errors.mistakes import brief
from tilewright._library.model import require_eagers_gradient
from tilewright.errors import BuildError, Error, InternalError

_HOME = f"{Path(__file__).absolute().parents[1]}/"
_STATUS_OF_A_BUG = 70


def own_command() -> list[bytes]:
    """Starts this very copy of the command, without running the caller's script again."""
    code = "import sys; sys.path.insert(0, sys.argv.pop(1)); import tilewright.__main__"
    home = Path(__file__).absolute().parents[2]
    return [os.fsencode(word) for word in (sys.executable, "-P", "-c", code, home)]


@functools.cache
def _run(file: str) -> dict[str, Any]:
    """Runs a file only once, so that its pipelines can come from one module and share weights."""
    sys.path.insert(0, str(Path(file).absolute().parent))
    sys.argv[1:] = []  # A script that reads its own flags must not see ours.
    return runpy.run_path(file, run_name="__tilewright__")


def _find(file: str, name: str) -> Any:
    names = _run(file)
    if name not in names:
        choices = ", ".join(key for key, value in names.items() if _is_source(value)) or "none"
        raise BuildError(f"{file} has no {name}. Its pipelines and functions: {choices}.")
    return names[name]


def _load(source: Any) -> Any:
    """The pipeline that a PythonSource of generators/command/sources.h stands for."""
    file, name = source.file, source.name
    if not Path(file).is_file():
        raise BuildError(f"there is no file {file}.")
    if file.endswith(".pt2"):
        from tilewright._torch import from_torch

        return from_torch(file, trust=source.trust, grad=source.trains)
    if file.lower().endswith(".onnx"):
        from tilewright._onnx import for_the_command

        return for_the_command(file, lambda dim: source.setting(dim, "") or None)
    found = _find(file, name)
    arguments = arguments_for(found, source)
    if callable(found) and type(found).__module__ != _compiler.__name__:
        found = found(**arguments)
    if not isinstance(found, _compiler.Pipeline):
        raise BuildError(f"{file}:{name} gives {brief(found)}, but must give a tw.Pipeline.")
    return found


def _load_job(library: list[Any] | None, source: Any) -> Any:
    """`library` collects the pipelines, if the command builds them into one library."""
    try:
        pipeline = _load(source)
    except (Error, InternalError):
        raise
    except (Exception, SystemExit) as error:
        raise BuildError(_describe(error, source.file)) from None
    if source.trains:
        require_eagers_gradient(pipeline)
    if library is not None:
        library.append(pipeline)
        refuse_unshared_writes(library)
    return job_for(pipeline)


def _is_source(value: object) -> bool:
    is_own_function = inspect.isfunction(value) and value.__module__ == "__tilewright__"
    return is_own_function or isinstance(value, _compiler.Pipeline)


def _describe(error: BaseException, file: str) -> str:
    """What went wrong in the user's code: at its innermost line, and the few that led there."""
    if isinstance(error, SyntaxError):
        return f"{error.filename}:{error.lineno}: {type(error).__name__}: {error.msg}"
    libraries = (*(sysconfig.get_path(kind) for kind in ("stdlib", "purelib")), "<", _HOME)
    frames = traceback.extract_tb(error.__traceback__)
    own = [it for it in frames if it.filename == file or not it.filename.startswith(libraries)]
    lines = dict.fromkeys(f"{frame.filename}:{frame.lineno}" for frame in reversed(own))
    places = list(lines) or [file]
    message = f"{places[0]}: {type(error).__name__}: {error}".splitlines()[:5]
    return "\n".join([*message, *(f"  called from {place}" for place in places[1:5])])


def main() -> int:
    # Python would only note these signals, and act when the C++ code is done.
    for number in (signal.SIGINT, signal.SIGPIPE):
        signal.signal(number, signal.SIG_DFL)
    words = [os.fsencode(word) for word in sys.argv[1:]]
    load_job = functools.partial(_load_job, [] if words[:1] == [b"build"] else None)
    try:
        return int(_compiler._command_line(words, own_command(), load_job))
    except Error as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except InternalError as error:
        print(f"error: {error}", file=sys.stderr)
        return _STATUS_OF_A_BUG
