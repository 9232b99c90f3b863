"""Start a helper process from any program, frozen or not."""

import multiprocessing
import sys
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from threading import Lock
from types import ModuleType

_starting = Lock()


def spawn(target: Callable[..., object], *args: object) -> BaseProcess:
    """Run an importable function in a fresh daemon process.

    A spawned child normally imports its parent's main module, which would run a script that has no `__main__`
    guard a second time and load Qt into the app's helpers. So that module is hidden while the child starts.
    """
    process = multiprocessing.get_context("spawn").Process(target=target, args=args, daemon=True)
    with _starting:
        main = sys.modules["__main__"]
        sys.modules["__main__"] = ModuleType("__main__")
        try:
            process.start()
        finally:
            sys.modules["__main__"] = main
    return process
