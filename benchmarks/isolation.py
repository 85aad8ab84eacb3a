"""Runs benchmark tasks in child processes, so that a crash or a hang loses only one case."""

import importlib
import multiprocessing
import os
import threading
import traceback
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.context import BaseContext
from typing import Any

SPAWN = multiprocessing.get_context("spawn")
FORK_SERVER = multiprocessing.get_context("forkserver")


def serve(parent: Connection, environment: dict[str, str]) -> None:
    os.environ.update(environment)
    import machine

    machine.set_up()
    while request := parent.recv():
        name, *arguments = request
        try:
            module, function = name.rsplit(".", 1)
            result = getattr(importlib.import_module(module), function)(*arguments)
            machine.free_memory()
            parent.send((result, None))
        except Exception:
            parent.send((None, traceback.format_exc(limit=-6)))


class Worker:
    """Calls a "module.function" in a process that is replaced after any failure."""

    def __init__(self, environment: dict[str, str], context: BaseContext = SPAWN) -> None:
        self._environment, self._context = environment, context
        self._turn = threading.Lock()
        self._start()

    def _start(self) -> None:
        self._child, other_end = self._context.Pipe()
        self._process = self._context.Process(target=serve, args=(other_end, self._environment))
        self._process.start()
        other_end.close()

    def stop(self) -> None:
        self._process.kill()
        self._process.join()

    def finish(self) -> None:
        """Lets the idle process end by itself, so that it releases its semaphores."""
        with suppress(OSError):
            self._child.send(None)
        self._process.join(timeout=5)

    def call(self, seconds: float, *request: Any) -> Any:
        with self._turn:
            return self._call(seconds, request)

    def _call(self, seconds: float, request: tuple[Any, ...]) -> Any:
        if not self._process.is_alive():
            self._start()
        failure = f"it did not finish in {seconds:.0f} s"
        try:
            self._child.send(request)
            if self._child.poll(seconds):
                result, failure = self._child.recv()
                if failure is None:
                    return result
        except (EOFError, OSError):
            failure = "its process died"
        self.stop()
        raise RuntimeError(failure)


def share_out(
    work: Callable[[Worker, str], None],
    names: Sequence[str],
    jobs: int,
    environment: dict[str, str],
) -> None:
    """Does `work` for each name, with whichever of `jobs` workers is free.

    The workers are forked from one process that has imported PyTorch, so they start at once, and so
    does the replacement for one that fails. `environment` is set before that import.
    """
    # A process that has asked CUDA itself whether there is a GPU cannot be forked.
    os.environ.update(environment, OMP_NUM_THREADS="1", PYTORCH_NVML_BASED_CUDA_CHECK="1")
    FORK_SERVER.set_forkserver_preload(["torch", "torch._dynamo"])
    waiting = iter(names)

    def keep_busy(worker: Worker) -> None:
        for name in waiting:
            work(worker, name)
        worker.finish()

    workers = [Worker({}, FORK_SERVER) for _ in names[:jobs]]
    with ThreadPoolExecutor(jobs) as pool:
        try:
            list(pool.map(keep_busy, workers))
        finally:  # After an interrupt, no thread may take another name.
            deque(waiting, maxlen=0)
            for worker in workers:
                worker.stop()
