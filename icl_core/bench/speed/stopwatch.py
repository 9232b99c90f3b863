"""Time and peak memory of a call, or of a program."""

import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import psutil

from icl_core.errors import IclError, InputError

REPEAT_FOR_S = 0.25
POLL_S = 0.005


def installed_command() -> str:
    icltune = shutil.which("icltune", path=sysconfig.get_path("scripts")) or shutil.which("icltune")
    if icltune is None or getattr(sys, "frozen", False):
        raise InputError("This benchmark needs icltune installed with pip, not the bundled application.")
    return icltune


class Cost(NamedTuple):
    seconds: float
    peak_mb: float


@dataclass(frozen=True)
class Stopwatch:
    cpu_time: bool = False  # in place of the wall clock, which means little on a busy machine

    def once[T](self, work: Callable[[], T]) -> tuple[float, T]:
        clock = time.process_time if self.cpu_time else time.perf_counter
        start = clock()
        result = work()
        return clock() - start, result

    def best(self, work: Callable[[], object]) -> float:
        """The quickest of as many calls as fit into a quarter of a second."""
        start, times = time.perf_counter(), [self.once(work)[0]]
        while time.perf_counter() - start < REPEAT_FOR_S:
            times.append(self.once(work)[0])
        return min(times)

    def call(self, work: Callable[[], object]) -> Cost:
        """The memory is what Python, NumPy and numba allocate. Tracing is slow, so it has a call of its own."""
        tracemalloc.start()
        try:
            work()
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
        return Cost(self.best(work), peak / 1e6)

    def program(self, command: Sequence[str], folder: Path | None = None) -> Cost:
        """From start to exit. The memory is the resident size of the process and its children, sampled."""
        peak, cpu_s = 0, 0.0
        with tempfile.TemporaryFile("w+", errors="replace") as said:
            start = time.perf_counter()
            process = psutil.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=said, stderr=said)
            family, polls = [psutil.Process(process.pid)], 0
            while process.poll() is None:
                with suppress(psutil.Error):  # it can end at any moment
                    if polls % 40 == 10:  # listing children reads every process on the machine
                        family[1:] = process.children(recursive=True)
                    cpu_s = max(cpu_s, sum(sum(member.cpu_times()[:4]) for member in family))
                    peak = max(peak, sum(member.memory_info().rss for member in family))
                polls += 1
                time.sleep(POLL_S)
            seconds = time.perf_counter() - start
            if process.returncode:
                said.seek(0)
                raise IclError(f"`{' '.join(command)}` failed: {said.read().strip().rpartition(chr(10))[2]}")
        return Cost(cpu_s if self.cpu_time else seconds, peak / 1e6)
