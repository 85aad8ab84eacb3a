"""Write a neural-network op as mathematics, schedule it, and get a kernel library."""

import typing as _typing

from tilewright import _names
from tilewright.errors import (
    AlgorithmError as AlgorithmError,
    ArgumentError as ArgumentError,
    BuildError as BuildError,
    DeviceError as DeviceError,
    Error as Error,
    InternalError as InternalError,
    LoadError as LoadError,
    ScheduleError as ScheduleError,
    SignatureError as SignatureError,
    UnsupportedWarning as UnsupportedWarning,
)

__version__ = "0.1.0"

if _typing.TYPE_CHECKING:
    from tilewright import ops as ops
    from tilewright._build.driver import build as build, explain as explain, tune as tune
    from tilewright._compiler import *  # noqa: F403
    from tilewright._library.custom_op import custom_op as custom_op
    from tilewright._library.library import Library as Library, load as load
    from tilewright._library.profile import (
        KernelProfile as KernelProfile,
        Profile as Profile,
        profile as profile,
    )
    from tilewright._onnx import from_onnx as from_onnx
    from tilewright._torch import from_torch as from_torch
else:  # Hidden from type checkers, which would accept any misspelt name if they saw __getattr__.

    def __getattr__(name):
        return globals().setdefault(name, _names.look_up(name))

    def __dir__():
        return [*_names.public_names(), "__version__"]
