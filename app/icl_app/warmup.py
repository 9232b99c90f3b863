"""Load the heavy libraries behind the window, without freezing it."""

import ctypes
import logging
import os
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from icl_core.jobs import Job
lazy from icl_core.sim.family import benchmark_case, benchmark_moves
lazy from icl_core.workflow.predict import identify
lazy from icl_core.workflow.simulated import pi_current

# Python holds the GIL while it loads a shared library, and each of these takes 0.1 to 0.4 s.
LARGE_LIBRARIES = {"torch": "lib/libtorch_python.*", "llvmlite": "binding/libllvmlite.*"}
MODULES = ("scipy.signal", "numba", "torch", "icl_core.workflow.predict", "icl_core.workflow.simulated")


def load_libraries(job: Job) -> None:
    job.report("Loading the model…")
    _open_large_libraries()
    for module in MODULES:
        job.report("Loading the model…")
        import_module(module)


def rehearse(job: Job) -> None:
    """Predict once for a simulated machine, so that numba has compiled before the first real capture ends."""
    stage = "Preparing the model (slow on first launch)…"
    job.report(stage)
    identification = identify(benchmark_case(0).capture)
    move = next(iter(benchmark_moves(0, 160.0).values()))
    for method in ("physics", "icl"):
        job.report(stage)
        identification.table(move, method)
    job.report(stage)
    pi_current(identification, move)
    logging.getLogger(__name__).info("The model is ready")  # the packaging checks wait for this line


def _open_large_libraries() -> None:
    """Call `dlopen` as a foreign function, which releases the GIL. On Windows torch does the same itself."""
    if sys.platform == "win32":
        return
    dlopen = ctypes.CDLL(None).dlopen
    for package, pattern in LARGE_LIBRARIES.items():
        spec = find_spec(package)
        for folder in (spec and spec.submodule_search_locations) or ():
            for library in Path(folder).glob(pattern):
                dlopen(os.fsencode(library), os.RTLD_NOW)
