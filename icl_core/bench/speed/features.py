"""Each feature through the API and the command line, on a usual input and on one ten times as large."""

import tempfile
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import NamedTuple

from icl_core.bench.speed.stopwatch import Cost, Stopwatch
from icl_core.bench.speed.workload import RIG, Workload, workload
from icl_core.errors import InputError
from icl_core.files.project.archive import Project, load_project, save_project
from icl_core.files.read.load import load_capture
from icl_core.identification.grade import grade
from icl_core.jobs import Job
from icl_core.model.generic.predict import predict_response
from icl_core.signals.chirp import ChirpOptions
from icl_core.signals.moves import PointToPoint
from icl_core.workflow.compare import compare
from icl_core.workflow.datasheet.sheet import datasheet
from icl_core.workflow.exporting.coefficients import export_coefficients
from icl_core.workflow.exporting.export import export
from icl_core.workflow.learning.finetune import finetune
from icl_core.workflow.learning.refine import refine
from icl_core.workflow.predict import identify, predict
from icl_core.workflow.session import Session, connect_emulated
from icl_core.workflow.simulated import identified_player
from icl_core.workflow.tune import design_pi
from icl_core.workflow.verify import verify

SIZES = (1, 10)
FILES = "--prompt chirp.csv --target move.csv"
SLIDE = "--prompt slide.csv --target slide-move.csv --out out.csv --beyond-limits"


class Feature(NamedTuple):
    call: Callable[[Workload], object]
    command: Callable[[Workload], str] | None = None  # run in the workload's folder


def _emulated(work: Callable[[Session], object]) -> object:
    with connect_emulated(RIG.name) as session:
        return work(session)


def _save_and_open(w: Workload) -> Project:
    path = w.folder / "project.icltune"
    save_project(path, Project(captures={"chirp": w.capture}, moves={"move": w.move}, tables={"icl": w.table}))
    return load_project(path)


def _check_fleet(w: Workload) -> list[str]:
    golden = datasheet(w.units[0])
    return [datasheet(unit).against(golden).status for unit in w.units]


def _export(suffix: str) -> Feature:
    return Feature(
        lambda w: export(w.folder / f"out{suffix}", w.table, identification=w.known),
        lambda _: f"export table.csv --prompt chirp.csv --out out{suffix}",
    )


FEATURES = {
    "capture": Feature(
        lambda w: _emulated(lambda session: session.capture(ChirpOptions(w.chirp_s))),
        lambda w: f"capture --rig {RIG.name} --duration {w.chirp_s}s --out out.csv",
    ),
    "import": Feature(lambda w: load_capture(w.folder / "log.csv"), lambda _: "inspect log.csv"),
    "grade": Feature(lambda w: grade(w.capture)),
    "predict": Feature(lambda w: predict(w.capture, w.move), lambda _: f"predict {FILES} --out out.csv"),
    "physics": Feature(
        lambda w: predict(w.capture, w.move, "physics"), lambda _: f"predict {FILES} --method physics --out out.csv"
    ),
    "new-move": Feature(lambda w: w.known.table(w.move)),
    "validate": Feature(lambda w: identify(w.capture).validation),
    "compare": Feature(lambda w: compare(identified_player(w.known), w.known, w.move), lambda _: f"compare {FILES}"),
    "tune": Feature(lambda w: design_pi(w.capture), lambda _: "tune --prompt chirp.csv"),
    "refine": Feature(
        lambda w: _emulated(lambda session: refine(session, w.known, w.move, runs=2)),
        lambda _: f"refine {FILES} --rig {RIG.name} --runs 2 --out out.csv",
    ),
    "verify": Feature(
        lambda w: _emulated(lambda session: verify(session, w.table)), lambda _: f"verify table.csv --rig {RIG.name}"
    ),
    "finetune": Feature(
        lambda w: finetune(w.examples),
        lambda w: " ".join(["finetune --out out.safetensors", *(f"--pair usual.csv {e.name}.csv" for e in w.examples)]),
    ),
    "identify": Feature(lambda w: datasheet(w.slide).as_json(), lambda _: "identify slide.csv"),
    "fleet": Feature(
        _check_fleet,
        lambda w: " ".join(["identify --against unit0.csv", *(f"unit{number}.csv" for number in range(len(w.units)))]),
    ),
    "track-load": Feature(
        lambda w: w.slide_known.table(w.slide_move, track="load"), lambda _: f"predict {SLIDE} --track load"
    ),
    "shaped": Feature(lambda w: w.slide_known.shaped(w.slide_move), lambda _: f"predict {SLIDE} --shaped"),
    "point-to-point": Feature(lambda w: PointToPoint(10 * w.move.duration_s, w.move.duration_s, start_rad=0).profile()),
    "coefficients": Feature(
        lambda w: export_coefficients(w.folder / "axis.h", w.slide_known),
        lambda _: "export --coefficients --prompt slide.csv --out axis.h",
    ),
    "filter": Feature(lambda w: w.slide_known.table(w.slide_move, "filter")),
    "header": _export(".h"),
    "report": _export(".html"),
    "project": Feature(_save_and_open),
    "response": Feature(lambda w: predict_response(*w.pair)),
}


def _row(usual: Cost, large: Cost) -> dict[str, float]:
    return {
        "s": usual.seconds,
        "10x s": large.seconds,
        "time ratio": large.seconds / usual.seconds,
        "MB": usual.peak_mb,
        "10x MB": large.peak_mb,
        "memory ratio": large.peak_mb / usual.peak_mb,
    }


def scaling(
    watch: Stopwatch, icltune: str, names: Collection[str], seed: int, job: Job
) -> dict[str, dict[str, dict[str, float]]]:
    """Calls are warm. Commands start a new process, so they include loading Python and the libraries."""
    if unknown := set(names) - FEATURES.keys():
        raise InputError(f"There is no feature called {min(unknown)!r}. Choose from {', '.join(FEATURES)}.")
    calls, commands = {}, {}
    with tempfile.TemporaryDirectory(prefix="icltune-") as folder:
        job.report("Making the inputs")
        loads = [workload(Path(folder, str(size)), size, seed) for size in SIZES]
        for done, name in enumerate(names):
            job.report(f"Timing {name}", done / len(names))
            call, command = FEATURES[name]
            for load in loads:
                call(load)  # imports, compiles, and fills what the identification keeps
            calls[name] = _row(*(watch.call(partial(call, load)) for load in loads))
            if command:
                costs = (watch.program([icltune, *command(load).split()], load.folder) for load in loads)
                commands[name] = _row(*costs)
    return {"API": calls} | ({"Command line": commands} if commands else {})
