"""The whole job on an emulated rig: connect, capture, predict, compare, export."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from icl_core.errors import InputError
from icl_core.files.export.save import save_capture, save_profile, save_table
from icl_core.files.read.load import load_capture
from icl_core.identification.grade import Grade, grade
from icl_core.jobs import SILENT, Job
from icl_core.workflow.compare import DEFAULT_METHODS, Comparison, compare
from icl_core.workflow.default_moves import covered_move
from icl_core.workflow.exporting.results import make_folder, save_plot
from icl_core.workflow.learning.refine import Refinement, refine
from icl_core.workflow.predict import identify
from icl_core.workflow.session import connect_emulated


@dataclass(frozen=True)
class Demo:
    rig: str
    grade: Grade
    comparison: Comparison
    refinement: Refinement | None
    files: dict[str, Path]

    def as_json(self) -> dict[str, object]:
        files = {what: str(path) for what, path in self.files.items()}
        refinement = {"refinement": self.refinement.as_json()} if self.refinement else {}
        return {"rig": self.rig, "grade": self.grade.level, **self.comparison.as_json(), **refinement, "files": files}


def demo(
    rig: str = "bldc",
    *,
    out: str | os.PathLike[str],
    link: str = "uart",
    refine_runs: int = 0,
    repeats: int = 3,
    job: Job = SILENT,
) -> Demo:
    """Always with the bundled model, through the real driver, on the emulator's virtual clock.

    A refined table is scored on fresh runs beside the others, and not on the run for which it was chosen.
    """
    folder = Path(out)
    files = {"capture": folder / "chirp.csv", "move": folder / "move.csv", "table": folder / "feedforward.csv"}
    if refine_runs:
        files["refined_table"] = folder / "refined.csv"
    _check_no_work_is_lost(files)
    with connect_emulated(rig, link, job=job) as session:
        make_folder(folder)
        capture = session.capture(job=job)
        save_capture(files["capture"], capture)
        graded = grade(capture)
        for line in (graded.summary, *graded.warnings):
            job.on_notice(line)
        identification = identify(capture)
        move = covered_move([capture], session.limits).resampled(session.rate_hz)
        refinement = refine(session, identification, move, refine_runs, job=job) if refine_runs else None
        tables = {"refined": refinement.table} if refinement else {}
        comparison = compare(session, identification, move, DEFAULT_METHODS, repeats=repeats, tables=tables, job=job)

    job.report("Exporting")
    save_profile(files["move"], move)
    save_table(files["table"], comparison.runs_of("icl")[0].table)
    if refinement:
        save_table(files["refined_table"], refinement.table)
    files["plot"] = save_plot(folder, comparison.runs, f"The emulated {rig} rig")
    return Demo(rig, graded, comparison, refinement, files)


def _check_no_work_is_lost(files: dict[str, Path]) -> None:
    """The demo chooses these names itself, so it replaces only what an earlier demo wrote."""
    taken = [path for path in files.values() if path.exists()]
    with suppress(InputError):
        if not taken or load_capture(files["capture"]).source == "emulated":
            return
    raise InputError(f"The demo would overwrite {taken[0]}, which is not from an earlier demo. Choose another folder.")
