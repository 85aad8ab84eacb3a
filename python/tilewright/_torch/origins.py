"""Finds where in the user's PyTorch program a node comes from."""

import re
import sys
from pathlib import Path
from types import FrameType

import torch
from torch.fx import Node

from tilewright._tensor.origins import Origin

KEY = "tilewright"
"""The key of a node's Origin in its custom metadata, which survives decompositions."""

_FRAME = re.compile(r'File "(.*)", line (\d+)')
_LIBRARIES = (f"{Path(torch.__file__).parent}/", f"{Path(__file__).parents[1]}/")
_NOT_THE_USERS = ("torch", "tilewright", "contextlib", "functools", "sympy")


def is_the_users(frame: FrameType) -> bool:
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return package not in _NOT_THE_USERS and not frame.f_code.co_filename.startswith("<eval_with")


def callers_line() -> Origin:
    frame = sys._getframe(1)
    while frame.f_back is not None and not is_the_users(frame):
        frame = frame.f_back
    return Origin(frame.f_code.co_filename, frame.f_lineno)


def origin_of(node: Node, fallback: Origin) -> Origin:
    """The node's origin, as the Watcher recorded it, or else torch.export or torch.compile."""
    if recorded := node.meta.get("custom", {}).get(KEY):
        return Origin(*recorded)
    frames = _FRAME.findall(node.meta.get("stack_trace") or "")
    own = [(file, int(line)) for file, line in frames if not _is_a_librarys(file)]
    modules = list((node.meta.get("nn_module_stack") or {}).values())
    path = re.sub(r"^L\['\w+'\]\.?|_modules", "", modules[-1][0]) if modules else ""
    file, line = own[-1] if own else fallback[:2]
    return Origin(file, line, path)


def _is_a_librarys(file: str) -> bool:
    return file.startswith((*_LIBRARIES, "torch/", "<eval_with")) or "-packages/torch/" in file
