"""Imports ONNX models into the algorithm language."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tilewright._build.status_line import shows_progress
from tilewright._compiler import Pipeline
from tilewright._errors.mistakes import brief, public
from tilewright.errors import BuildError, SignatureError

try:
    import onnx
except ImportError as error:
    raise BuildError(f"importing an ONNX model needs onnx (pip install onnx): {error}") from error

from tilewright._onnx.boundary import import_model
from tilewright._onnx.dims import Dims
from tilewright._onnx.files import ModelFile


@public
def from_onnx(
    path: str | os.PathLike[str] | onnx.ModelProto,
    dims: Mapping[str, Any] | None = None,
    *,
    name: str | None = None,
    tf32: bool = False,
) -> Pipeline:
    """The pipeline of an ONNX file or a ModelProto, with its weights.

    `dims` fixes symbolic sizes or gives their ranges: {"batch": 1, "sequence": (1, 512)}. `tf32`
    says whether f32 products may round their operands.

    Raises BuildError if the file cannot be read, and AlgorithmError, which lists all that is not
    supported.
    """
    for keyword, value, kind, wanted in [
        ("path", path, str | os.PathLike | onnx.ModelProto, "a path or an onnx.ModelProto"),
        ("dims", dims, Mapping | None, "a dict"),
        ("name", name, str | None, "a string"),
        ("tf32", tf32, bool, "True or False"),
    ]:
        if not isinstance(value, kind):
            raise SignatureError(f"{keyword} is {brief(value)}, but must be {wanted}.")
    file = ModelFile(path)
    sizes = Dims(file, (dims or {}).get)
    sizes.refuse_unknown(dims or {})
    return _imported(file, sizes, name, tf32)


def for_the_command(path: str, setting_of: Callable[[str], str | None]) -> Pipeline:
    """`setting_of` gives the text of a --dim. The command itself refuses those that fit no dim."""
    file = ModelFile(path)
    return _imported(file, Dims(file, setting_of), None, False)


@shows_progress("Importing a model", "translating its ops")
def _imported(file: ModelFile, dims: Dims, name: str | None, tf32: bool) -> Pipeline:
    return import_model(file, dims, name or Path(file.title).stem, tf32)
