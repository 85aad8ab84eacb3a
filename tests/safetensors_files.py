"""Reads and writes safetensors files by the format's specification, with no Tilewright code."""

import json
import struct
from pathlib import Path

import ml_dtypes
import numpy as np

TYPES = {"BF16": ml_dtypes.bfloat16, "BOOL": bool, "F8_E4M3": ml_dtypes.float8_e4m3fn}
TYPES |= {f"{kind.upper()}{8 * n}": f"{kind}{n}" for kind in "fiu" for n in (2, 4, 8)}
TYPES |= {"I8": "i1", "U8": "u1", "F8_E4M3FNUZ": ml_dtypes.float8_e4m3fnuz}


def write(
    path: Path, tensors: dict[str, np.ndarray], metadata: dict[str, str] | None = None
) -> Path:
    """Writes a safetensors file, with the tensors' bytes in the order of the dict."""
    header, data = {"__metadata__": metadata} if metadata else {}, b""
    for key, tensor in tensors.items():
        kind = next(name for name, dtype in TYPES.items() if tensor.dtype == dtype)
        place = [len(data), len(data) + tensor.nbytes]
        header[key] = {"dtype": kind, "shape": tensor.shape, "data_offsets": place}
        data += tensor.tobytes()
    text = json.dumps(header).encode()
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)
    return path


def read(path: Path) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """Returns the tensors and the metadata of a safetensors file."""
    content = path.read_bytes()
    start = 8 + struct.unpack_from("<Q", content)[0]
    header = json.loads(content[8:start])
    metadata, tensors = header.pop("__metadata__", {}), {}
    for key, entry in header.items():
        elements = content[start:][slice(*entry["data_offsets"])]
        tensors[key] = np.frombuffer(elements, TYPES[entry["dtype"]]).reshape(entry["shape"])
    return tensors, metadata
