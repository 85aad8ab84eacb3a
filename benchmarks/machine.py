"""What every process of a run shares: PyTorch's settings, and one GPU."""

import fcntl
import functools
import gc
import importlib.metadata
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import torch
from timing import copy_bytes_per_second


def set_up() -> None:
    """Gives the peers their best settings."""
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("high")
    torch.set_grad_enabled(False)
    torch.manual_seed(0)


def describe(options: Namespace) -> dict[str, Any]:
    import tilewright as tw  # Imported late, because first_call.py times this import.

    versions = {"Tilewright": tw.__version__, "PyTorch": torch.__version__}
    with suppress(importlib.metadata.PackageNotFoundError):
        versions["Triton"] = importlib.metadata.version("triton")
    return {
        "device": torch.cuda.get_device_name() if options.device == "cuda" else "CPU",
        "versions": versions,
        "copy_bytes_per_second": copy_bytes_per_second(options.device),
    }


def synchronize(options: Namespace) -> None:
    if options.device == "cuda":
        torch.cuda.synchronize()


def free_memory() -> None:
    gc.collect()  # Dead CUDA graphs hold their GPU memory until they are collected.
    gc.freeze()  # Spares later collections a walk through all of PyTorch's objects.
    torch.cuda.empty_cache()


@functools.cache
def _lock_file(scratch: Path) -> IO[str]:
    return (scratch / "gpu.lock").open("w")


_holds_gpu = False
waits: list[float] = []
"""The seconds that this process waited for each `gpu_to_itself`."""


@contextmanager
def gpu_to_itself(options: Namespace) -> Iterator[None]:
    """Locks the GPU. Cases compile in parallel, but cuDNN and Inductor autotune by timing."""
    global _holds_gpu
    if _holds_gpu:
        yield
        return
    start = time.perf_counter()
    fcntl.flock(_lock_file(options.scratch), fcntl.LOCK_EX)
    waits.append(time.perf_counter() - start)
    _holds_gpu = True
    try:
        yield
        synchronize(options)
    finally:
        _holds_gpu = False
        fcntl.flock(_lock_file(options.scratch), fcntl.LOCK_UN)


@contextmanager
def noting_failure(who: str, failures: dict[str, str]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        failures[who] = f"{type(error).__name__}: {error}"
