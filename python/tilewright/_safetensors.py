"""The few tensors that Python keeps itself. Weights are read and written by the runtime."""

import json
import math
from collections.abc import Iterable, Mapping
from typing import Any, BinaryIO, NamedTuple


class Stored(NamedTuple):
    type_name: str
    shape: list[int]
    elements: bytes
    """Row-major."""


def encoded(tensors: Mapping[str, Stored]) -> bytes:
    header: dict[str, object] = {"__metadata__": {"tilewright.version": "1"}}
    start = 0
    for key, (type_name, shape, elements) in tensors.items():
        span = [start, start + len(elements)]
        header[key] = {"dtype": type_name.upper(), "shape": shape, "data_offsets": span}
        start = span[1]
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return b"".join(
        [len(text).to_bytes(8, "little"), text, *(each.elements for each in tensors.values())]
    )


def read(file: BinaryIO, keys: Iterable[str]) -> dict[str, Stored]:
    """Those of `keys` that the file has. Raises ValueError if it is damaged or newer."""
    size = file.seek(0, 2)
    file.seek(0)
    length = int.from_bytes(file.read(8), "little")
    try:
        header = json.loads(file.read(min(length, size)))
        if header.get("__metadata__", {}).get("tilewright.version", "1") != "1":
            raise ValueError
        return {key: _entry(file, header[key], 8 + length, size) for key in keys if key in header}
    except (AttributeError, KeyError, TypeError, RecursionError) as error:
        raise ValueError from error


def _entry(file: BinaryIO, entry: Any, start: int, size: int) -> Stored:
    first, end = (start + offset for offset in entry["data_offsets"])
    type_name = entry["dtype"].lower()
    bits = 8 if type_name == "bool" else int(type_name.lstrip("bfiu"))
    if not start <= first <= end <= size or 8 * (end - first) != bits * math.prod(entry["shape"]):
        raise ValueError
    file.seek(first)
    return Stored(type_name, entry["shape"], file.read(end - first))
