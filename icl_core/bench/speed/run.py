"""The whole speed benchmark."""

from collections.abc import Collection, Sequence
from importlib.util import find_spec

from icl_core.bench.speed import peers
from icl_core.bench.speed.features import FEATURES, scaling
from icl_core.bench.speed.stopwatch import Stopwatch, installed_command
from icl_core.errors import InputError
from icl_core.jobs import SILENT, Job


def bench_speed(
    parts: Collection[str],
    features: Sequence[str] = (),
    *,
    rigs: int = 12,
    first_seed: int = 0,
    cpu_time: bool = False,
    job: Job = SILENT,
) -> dict[str, object]:
    """`parts` are "prediction", "simulation", "start" and "features". No `features` means all of them."""
    icltune = installed_command()
    if "simulation" in parts and not find_spec("motulator"):
        raise InputError('The simulation is timed against motulator. Run: pip install "motulator>=0.31"')
    watch = Stopwatch(cpu_time)
    figures: dict[str, object] = {"clock": "CPU time" if cpu_time else "wall"}
    if "prediction" in parts:
        figures["Prediction from a new capture"] = peers.prediction(watch, rigs, first_seed, job)
        figures["new_moves_per_s"] = peers.new_moves_per_s(watch, first_seed)
    if "simulation" in parts:
        figures["One simulated second"] = peers.simulation(watch, job)
    if "start" in parts:
        figures["Start"] = peers.start_up(watch, icltune, job)
    if "features" in parts:
        figures |= scaling(watch, icltune, features or list(FEATURES), first_seed, job)
    return figures
