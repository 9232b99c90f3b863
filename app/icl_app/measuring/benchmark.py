"""The app's benchmark: the real window, worked by a scripted user, against the emulator in real time."""

import itertools
import math
from pathlib import Path

from PySide6.QtCore import QPointF
from PySide6.QtWidgets import QApplication, QSpinBox

from icl_app.application import launch
from icl_app.document import EMULATED
from icl_app.measuring.meter import helpers_memory_mb, memory_mb, metered
from icl_app.measuring.user import User
from icl_app.plots.plot import Plot
from icl_app.widgets.device_form import OTHER_PORT
from icl_core.emulator import LINKS, served
from icl_core.errors import IclError
from icl_core.jobs import Job
from icl_core.signals.chirp import ChirpOptions
lazy from icl_core.bench.streaming import rate_figures
lazy from icl_core.sim.rigs import named_rig

Rows = dict[str, dict[str, float | None]]
RIG = "bldc"
POINTER_MS = 16  # a mouse reports about 60 times a second
DRAG_S = 4.0
LINK_CHIRP_S = 6.0
MARGIN_S = 0.5
RUNS_PER_COMPARISON = 5
WARM_RUNS = 20


def bench_app(application: QApplication, folder: Path, runs: int, job: Job) -> dict[str, object]:
    user = User(launch(application))
    user.window.resize(1366, 768)
    rows: Rows = {}
    try:
        job.report("Starting")
        user.wait(user.window.windowHandle().isExposed)
        with metered(rows, "loading behind the window"):
            user.settle()
        job.report("The wizard, in real time")
        wizard_mb = _wizard(user, folder, rows)
        job.report("Streaming over each link")
        links = _links(user)
        job.report("Finetuning")
        _connect_on_virtual_clock(user)
        _finetune(user, rows)
        job.report(f"{runs} runs")
        memory = _many_runs(user, runs)
    except LookupError as error:
        raise IclError(f"The benchmark needs a quiet machine, and could not go on. {error}") from error
    finally:
        user.window.quit_now(keep_unsaved=False)
    platform = {"qt_platform": application.platformName()}
    return platform | {"responsiveness": rows, "links": links, "wizard_peak_mb": wizard_mb} | memory


def _wizard(user: User, folder: Path, rows: Rows) -> float:
    """Returns the peak memory, with the driver's and the emulator's processes."""
    used_mb = [0.0]
    with user.repeating(500, lambda: used_mb.append(memory_mb())):
        user.press("Connect", "Next: Capture")
        user.click("Capture")
        _watch_run(user, rows, "capture", user.page.signals, user.bench.document.view.chirp.duration_s)
        with metered(rows, "grading and first prediction"):
            user.settle()
            user.press("Next: Predict")
        user.choose("Kind of move", "s-curve")
        slider, steps = user.page.editor.shape.slider, itertools.cycle([*range(60, 120), *range(120, 60, -1)])
        with (
            metered(rows, "prediction, following a drag", user.page.plot, lambda: user.bench.prediction.latest),
            user.repeating(POINTER_MS, lambda: slider.setValue(next(steps))),
        ):
            user.pause(DRAG_S)
        user.choose("Kind of move", "points")
        user.press("Next: Compare")
        user.find(QSpinBox, "Repeats").setValue(1)
        with metered(rows, "comparison, start to end"):
            user.click("Run comparison")
            user.wait(lambda: user.page.live.latest == "icl" or not user.bench.activity)
            _watch_run(user, rows, "comparison, third method", user.page.plot, user.page.profile.duration_s)
            user.settle()
        user.will_answer(folder / "feedforward.csv")
        user.press("Next: Export", "Export…")
    return max(used_mb) + helpers_memory_mb()


def _watch_run(user: User, rows: Rows, name: str, plot: Plot, duration_s: float) -> None:
    live = user.page.live
    _await_time(user, 0.0)
    with metered(rows, name, plot, lambda: live.runs[live.latest]):
        _await_time(user, duration_s - MARGIN_S)


def _await_time(user: User, time_s: float) -> None:
    live = user.page.live
    user.wait(lambda: not user.bench.activity or (live.runs and live.runs[live.latest].time_s[-1] >= time_s))
    if not user.bench.activity:
        raise IclError(f"A run of the benchmark ended early. {user.page.banner.text}")


def _links(user: User) -> dict[str, dict[str, float]]:
    """Commands are counted at the emulated chip, while the app plots a chirp."""
    rows, limits = {}, named_rig(RIG).limits
    for link in LINKS:
        with served(RIG, link) as server:
            _disconnect(user)
            user.choose("Device", OTHER_PORT)
            user.write("Port", server.port)
            user.press("Connect")
            user.enter("Maximum speed", limits.max_speed_rad_s / user.bench.units.speed.si)
            user.enter("Maximum current", limits.max_current_a)
            user.choose("Travel", "unlimited")
            if user.bench.limits_edited:
                user.press("Apply limits")
            user.press("Run the check", "Next: Capture")
            user.enter("Duration", LINK_CHIRP_S)
            user.click("Capture again")
            _await_time(user, MARGIN_S)
            first = server.truth()
            _await_time(user, LINK_CHIRP_S - MARGIN_S)
            last = server.truth()
            user.settle()
            rows[link] = rate_figures(link, (last.frames - first.frames) / (last.time_s - first.time_s))
            _disconnect(user)
    return rows


def _disconnect(user: User) -> None:
    user.go("connect")
    if user.bench.session:
        user.press("Disconnect")


def _connect_on_virtual_clock(user: User) -> None:
    user.choose("Device", EMULATED + RIG)
    user.press("Run in real time", "Connect", "Next: Capture")
    user.choose("Sweep", ChirpOptions())
    user.press("Capture again")


def _finetune(user: User, rows: Rows) -> None:
    """The loss grows only once an epoch, so the frames here are those of a cursor that moves over the plot."""
    user.go("finetune")
    user.press("Collect examples")
    plot, turns = user.page.loss, itertools.count()

    def point() -> None:
        centre = plot.view.sceneRect().center()
        plot.point_at(centre + QPointF(centre.x() / 2 * math.sin(next(turns) / 20), 0))

    with metered(rows, "finetuning, start to end"), user.repeating(POINTER_MS, point):
        user.click("Finetune")
        user.wait(lambda: plot.traces or not user.bench.activity)
        with metered(rows, "finetuning, epochs", plot):
            user.wait(lambda: not user.bench.activity)
        user.settle()
    if user.page.has_failed:
        raise IclError(user.page.banner.text)


def _many_runs(user: User, runs: int) -> dict[str, float]:
    user.go("compare")
    user.press("PI as found", "PI + physics")  # which leaves the model
    user.find(QSpinBox, "Repeats").setValue(RUNS_PER_COMPARISON)
    used_mb: dict[int, float] = {}
    for done in range(RUNS_PER_COMPARISON, runs + 1, RUNS_PER_COMPARISON):
        user.press("Run again" if used_mb else "Run comparison")
        used_mb[done] = memory_mb()
    return {f"memory_after_{done}_runs_mb": used_mb[done] for done in (WARM_RUNS, max(used_mb))}
