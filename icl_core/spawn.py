"""Start a helper process from any program, frozen or not."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from multiprocessing import resource_tracker
from multiprocessing.process import BaseProcess
from threading import Lock, Thread
from types import ModuleType

import psutil

_starting = Lock()


def spawn(target: Callable[..., object], *args: object) -> BaseProcess:
    """Run a module's function in a fresh daemon process, which leaves Ctrl-C to its parent.

    A spawned child normally imports its parent's main module, which would run a script that has no `__main__`
    guard a second time and load Qt into the app's helpers. So that module is hidden while the child starts.
    """
    context = multiprocessing.get_context("spawn")
    process = context.Process(target=_run, args=(target.__module__, target.__name__, *args), daemon=True)
    with _starting, _interrupts_held():
        main = sys.modules["__main__"]
        sys.modules["__main__"] = ModuleType("__main__")
        try:
            process.start()
        finally:
            sys.modules["__main__"] = main
    return process


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """A child inherits this, so a Ctrl-C cannot hit it while its interpreter is still starting."""
    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # which would otherwise lift the hold as it starts
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def follow_parent() -> None:
    """For a pool's helper: leave Ctrl-C to the parent, and end with it even if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    Thread(target=watch, daemon=True).start()


def hurry() -> None:
    """Put this process ahead of ordinary ones, where the system allows it. For those that keep time."""
    with suppress(psutil.AccessDenied):
        psutil.Process().nice(getattr(psutil, "HIGH_PRIORITY_CLASS", -10))


def _run(module: str, function: str, *args: object) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # before the slow imports
    getattr(import_module(module), function)(*args)
