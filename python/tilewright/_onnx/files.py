"""Reads an ONNX file and the tensors that it keeps in other files."""

import math
import os
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import numpy_helper

from tilewright.errors import BuildError

_LFS_POINTER = b"version https://git-lfs"
_ADVICE_FOR_LFS = "is a Git LFS pointer, not the file itself. Run `git lfs pull`"
_OTHER_FORMATS = {
    _LFS_POINTER: _ADVICE_FOR_LFS,
    b"<": "is a web page, not an ONNX model. Download the raw file",
    b"{": "is JSON, not a binary ONNX model. Convert it with onnx.load and onnx.save",
    b"PK\3\4": "is a zip archive, such as PyTorch saves, not an ONNX model",
    b"\x1f\x8b": "is compressed with gzip. Unpack it first",
}


class ModelFile:
    def __init__(self, source: str | os.PathLike[str] | onnx.ModelProto) -> None:
        self._path = None if isinstance(source, onnx.ModelProto) else Path(source)
        self.title = str(self._path or "model")
        self.model = source if isinstance(source, onnx.ModelProto) else self._parsed(Path(source))
        # A writer stores the graph before the opsets, so a file cut between them still parses.
        if not self.model.graph.output or not self.model.opset_import:
            lacking = "opset" if self.model.graph.output else "graph with an output"
            raise self._error(f"has no {lacking}, so it is truncated or is no ONNX model")

    def array(self, tensor: onnx.TensorProto) -> Any:
        """The elements of one of the model's tensors, as a NumPy array."""
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            content = self._external_bytes(tensor)
            tensor = onnx.TensorProto(
                name=tensor.name, dims=tensor.dims, data_type=tensor.data_type, raw_data=content
            )
        try:
            if min(tensor.dims, default=0) < 0:
                raise ValueError("a size is negative")
            return np.require(numpy_helper.to_array(tensor), requirements="C")
        except (ValueError, TypeError, KeyError) as error:
            problem = f"the tensor '{tensor.name}' of shape {list(tensor.dims)} cannot be read"
            raise self._error(f"is damaged: {problem} ({error})") from None

    def _parsed(self, path: Path) -> onnx.ModelProto:
        try:
            content = path.read_bytes()
        except OSError as error:
            raise BuildError(f"cannot read {path}: {error.strerror}.") from None
        try:
            model = onnx.load_model_from_string(content)
        except DecodeError:
            model = None
        if model is not None and model.HasField("graph"):
            return model
        for start, what in _OTHER_FORMATS.items():
            if content[:200].lstrip().startswith(start):
                raise self._error(what)
        if content[4:8] == b"ORTM":
            raise self._error("is in ONNX Runtime's own format. Use the .onnx that it came from")
        if not content:
            raise self._error("is empty")
        raise self._error(f"is truncated or damaged, or is no ONNX model ({len(content)} bytes)")

    def _external_bytes(self, tensor: onnx.TensorProto) -> bytes:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location = entries.get("location", "")
        subject = f"keeps the tensor '{tensor.name}' in {location!r}"
        path = self._inside_the_folder(location, subject)
        offset, length = entries.get("offset", "0"), entries.get("length")
        if not all(str(it).isdecimal() for it in (offset, length or 0)):
            raise self._error(f"is damaged: it {subject}, at offset {offset} with length {length}")
        if not path.is_file():
            raise self._error(f"{subject}, which is missing. Put that file beside the model")
        try:
            with path.open("rb") as file:
                if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
                    raise self._error(f"{subject}, which {_ADVICE_FOR_LFS}")
                size = file.seek(0, os.SEEK_END)
                end = int(offset) + int(length or _bytes_of(tensor))
                if end > size:
                    raise self._error(
                        f"{subject}, which is truncated: it has {size} bytes, and needs {end}"
                    )
                return file.read(end - file.seek(int(offset)))
        except OSError as error:
            raise self._error(f"{subject}, which cannot be read: {error.strerror}") from None

    def _inside_the_folder(self, location: str, subject: str) -> Path:
        """A model may not name any other file of the machine, since that would become weights.

        In a download cache, such as Hugging Face's, the model and its data are both links into one
        other folder, which therefore counts too.
        """
        if self._path is None:
            raise self._error(f"{subject}. Pass the model's path, so that the file can be found")
        if not isinstance(location, str) or not location or "\0" in location:
            raise self._error(f"is damaged: it {subject}")
        path = Path(os.path.realpath(self._path.parent / location))
        folder, cache = self._path.parent.resolve(), self._path.resolve().parent
        climbs = location.startswith("/") or ".." in PurePosixPath(location).parts
        if climbs or not (path.is_relative_to(folder) or path.parent == cache):
            raise self._error(f"{subject}, which is outside the model's folder, and is not read")
        return path

    def _error(self, problem: str) -> BuildError:
        return BuildError(f"{self.title} {problem}.")


def _bytes_of(tensor: onnx.TensorProto) -> int:
    is_known = tensor.data_type in onnx.helper.get_all_tensor_dtypes()
    width = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize if is_known else 0
    return max(math.prod(tensor.dims) * width, 0)
