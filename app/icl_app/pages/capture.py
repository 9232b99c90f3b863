"""Capture: the chirp, live, and then its grade, its frequency response and the friction curve."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from icl_app.analyst import Derived
from icl_app.dialogs.files import ask_save
from icl_app.document import is_ripple_sweep
from icl_app.pages.base import Page
from icl_app.pages.importing import import_file
from icl_app.plots.ripple import RippleView
from icl_app.plots.row import Limit, Trace
from icl_app.plots.tracking import TrackingPlot
from icl_app.units import AMPERES, HERTZ, PERCENT, SECONDS, Units
from icl_app.widgets.basics import Banner, Choice, Facts, Form, Tone, allow, button, card, column, label, say
from icl_app.widgets.check_list import CheckList
from icl_app.widgets.footer import Action
from icl_app.widgets.number import NumberField
from icl_app.widgets.sidebar import StepState
from icl_app.widgets.views import Views
from icl_app.workbench import Workbench
from icl_core.drive.tmc9660.setup import describe_gains
from icl_core.errors import InputError
from icl_core.files.export.save import save_capture
from icl_core.identification.grade import Grade, grade
from icl_core.signals import Capture, Profile
from icl_core.signals.chirp import PAPER_CHIRP, ChirpOptions
from icl_core.signals.display import Unit
from icl_core.signals.methods import colour
from icl_core.workflow.datasheet.ripple import RippleReport

CHIRPS = {ChirpOptions(): "Standard sweep", PAPER_CHIRP: "The paper's sweep (17 min)"}
CAPTURE_FORMATS = {".csv": "CSV", ".mat": "MATLAB", ".npz": "NumPy", ".json": "JSON"}
NO_CAPTURE = "Nothing is captured yet.\nConnect a drive and capture a chirp, or import a log."
TOGETHER = "The model reads the ticked captures together. They must be of one machine."
GRADE_TONES: dict[str, Tone] = {"good": "good", "fair": "warning", "poor": "error"}
INK = colour("icl")


def _facts(capture: Capture, units: Units) -> list[tuple[str, str]]:
    rows = [
        ("Samples", f"{len(capture):,} at {HERTZ.text(1 / capture.period_s)}"),
        ("Peak speed", units.speed.text(float(abs(capture.velocity_rad_s).max()))),
        ("Peak current", Unit(capture.effort_unit).text(float(abs(capture.iq_a).max()))),
    ]
    if gains := capture.gains:
        rows.append(("PI gains", describe_gains(gains.kp_a_s_rad, gains.ki_a_rad).replace(", ", "\n")))
    return rows


class CapturePage(Page):
    key, title = "capture", "Capture"
    purpose = "Sweep the velocity once, under the PI gains as they are."

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.chirp = Choice()
        self.chirp.setAccessibleName("Sweep")
        self.duration = NumberField(unit=SECONDS)
        self.start_hz, self.end_hz = (NumberField(unit=HERTZ, low=1e-4, high=1000) for _ in range(2))
        self.amplitude = NumberField(unit=PERCENT, low=0.01, high=1)
        form = Form()
        form.addRow(self.chirp)
        form.add("Duration", self.duration)
        form.add("From", self.start_hz, "A chirp is a sine whose frequency rises. Slow cycles show friction.")
        form.add("To", self.end_hz, "Fast cycles show inertia and resonance. The link may cap this.")
        form.add("Amplitude", self.amplitude, "As a share of what the limits allow.")
        self.band = label(role="small", wrap=True)
        self._chirp_card = card("Chirp", form, self.band)

        self.ripple_button = button("Sweep slowly", self.capture_ripple)
        self.ripple_note = label(role="small", wrap=True)
        self._ripple_card = card("Ripple", self.ripple_note, corner=[self.ripple_button])

        self.captures = CheckList("Captures", most_rows=4)
        self.save_button = button("Save…", self.save, "quiet", tip="Save the selected capture as a file.")
        self.remove_button = button("Remove", self.remove, "quiet", tip="Remove the selected capture from the project.")
        self.import_button = button(
            "Import…", self.import_log, "quiet", tip="A log from any drive: text, .xlsx or .mat."
        )
        self.note, self.facts = label(role="small", wrap=True), Facts()
        tools = [self.import_button, self.save_button, self.remove_button]
        captures = card("Captures", self.captures, self.note, self.facts, corner=tools)

        self.grade = Banner(folded=True)
        self.signals = TrackingPlot(NO_CAPTURE, error=False)
        self.ripple, self.tabs = RippleView(), Views()
        self.tabs.add(self.signals, "Signals", "The target, the velocity and the torque current i_q.")
        self.tabs.add(self.ripple, "Ripple map", "The effort that repeats with the position, such as cogging.")
        body = column(self.grade, self.tabs, gap=8)
        body.setStretchFactor(self.tabs, 1)
        self.arrange([self._chirp_card, self._ripple_card, captures, None], body, self.tabs)

        self._grade: Derived[Grade] = bench.analyst.derived()
        self._plan: Derived[Profile] = bench.analyst.derived()
        self._slow_plan: Derived[Profile] = bench.analyst.derived()
        self._live_s = 0.0
        self._previewing = False
        self._offered_chirp = self.document.view.chirp
        self.chirp.activated.connect(lambda: self._set_chirp(self.chirp.value))
        for field in (self.duration, self.start_hz, self.end_hz, self.amplitude):
            field.edited.connect(self._chirp_edited)
        self.captures.ticked.connect(self._use_ticked)
        self.captures.selected.connect(self._show_selected)
        self.tabs.currentChanged.connect(bench.refresh)

    @property
    def shown(self) -> Capture | None:
        return self.document.project.captures.get(self.captures.current or "")

    def state(self) -> StepState:
        prompt = self.document.prompt
        if not prompt:
            waiting = "Finish Connect first" if self.bench.session else "Needs a drive or a log"
            return self.ready_unless(waiting if self.bench.why_not_move() else self._plan.problem)
        if self.document.prompt_is_foreign:
            return StepState("stale", "From another set-up")
        if len(prompt) > 1:
            return StepState("done", f"{len(prompt)} captures")
        return StepState("done", f"{prompt[0].duration_s:.0f} s, {prompt[0].source}")

    def next_actions(self) -> list[Action]:
        why_not = self.bench.why_not_move() or self._plan.problem
        hint = f"The motor will sweep for {self.document.view.chirp.duration_s:g} s, inside the limits."
        have = bool(self.document.prompt)
        capture = Action("Capture again" if have else "Capture", self.capture, why_not, hint)
        onward = self.go_to("predict", "Next: Predict", hint="For most moves, the model needs nothing more than this.")
        if not have:
            return (
                [capture]
                if self.bench.session
                else [
                    Action("Import a log…", self.import_log, hint="Or connect a drive to capture a chirp."),
                    self.go_to("connect", "Connect a drive"),
                ]
            )
        if self.bench.session is None:
            return [onward]
        return [capture, onward] if self._previewing or self.document.prompt_is_foreign else [onward, capture]

    def refresh(self) -> None:
        document, chirp = self.document, self.document.view.chirp
        if self._offered_chirp != chirp:  # here, or by another page
            self._previewing = True
        self._offered_chirp = chirp
        self._chirp_card.setVisible(self.bench.session is not None)
        self.chirp.offer(CHIRPS | ({} if chirp in CHIRPS else {chirp: "Custom sweep"}))
        self.chirp.choose(chirp)
        self.duration.si, self.amplitude.si = chirp.duration_s, chirp.amplitude
        self.start_hz.si, self.end_hz.si = chirp.start_hz, chirp.end_hz
        names = {name: f"{name}  ·  {each.duration_s:.0f} s" for name, each in document.project.captures.items()}
        self.captures.show_items(names, document.view.prompt)
        for control in (self.save_button, self.remove_button):
            allow(control, None if self.shown else "Select a capture first.")
        say(self.note, TOGETHER if len(names) > 1 else "" if names else "None yet.")
        self.facts.show_rows(_facts(self.shown, self.bench.units) if self.shown else [])
        self._plan_chirp()
        self._show_ripple()
        waiting = self.bench.why_not_move() or self._plan.problem or "Designing the chirp…"
        self.signals.placeholder.setText(self.bench.units.restate(waiting) if self.bench.session else NO_CAPTURE)
        if self.working and self.live.runs:
            self.draw_live()
        elif self._plan.latest and (self._previewing or not self.shown):
            self._show_plan(self._plan.latest)
        else:
            self._show_capture(self.shown)

    def draw_live(self) -> None:
        self.grade.clear()
        runs = {self.session.source.capitalize(): (INK, self.live.runs[self.live.latest])}
        self.signals.show_runs(runs, replace(self.bench.units, effort=AMPERES), live_s=self._live_s)

    def reset(self) -> None:
        super().reset()
        self._previewing, self._offered_chirp = False, self.document.view.chirp

    def _plan_chirp(self) -> None:
        session, chirp = self.bench.session, self.document.view.chirp
        if session is None or session.report is None or self.bench.why_not_move():
            self._plan.forget()
            say(self.band, "")
            return
        self._plan.want(
            (session, session.report, session.limits, session.gains, chirp), partial(session.design_chirp, chirp)
        )
        cap_hz = session.report.max_chirp_hz
        say(
            self.band,
            f"This link carries {cap_hz:.3g} Hz at most, so the sweep ends there." if cap_hz < chirp.end_hz else "",
        )

    @property
    def _ripple_report(self) -> RippleReport | None:
        analysis = self.bench.analysis.value
        return analysis.ripple if analysis else None

    def _show_ripple(self) -> None:
        bench, session, report = self.bench, self.bench.session, self._ripple_report
        self._ripple_card.setVisible(bool(session and self.document.prompt))
        if session is None or (why_not := bench.why_not_play()):
            self._slow_plan.forget()
            allow(self.ripple_button, "Connect a drive first." if session is None else why_not)
        else:
            self._slow_plan.want((session, session.report, session.limits), session.design_ripple_sweep)
            allow(self.ripple_button, None if self._slow_plan.value else self._slow_plan.problem or "Planning…")
        plan = self._slow_plan.value
        motion = f" The motor will creep both ways for {plan.duration_s:.0f} s." if plan else ""
        say(self.ripple_note, f"For smooth slow moves, map cogging and other ripple.{motion}")
        self.tabs.offer(self.signals, self.ripple if report and not (self.working or self._previewing) else None)
        if report:
            self.ripple.show_report(report, bench.units)

    def _show_plan(self, plan: Profile) -> None:
        units = self.bench.units
        self.grade.clear()
        self.signals.set_axes(velocity=("Velocity", units.speed), current=("Travel", units.distance))
        traces = [
            Trace(key, "Planned chirp", colour("target"), plan.time_s, y)
            for key, y in (("velocity", plan.velocity_rad_s), ("current", plan.position_rad))
        ]
        limits = self.session.limits
        lines = [Limit("velocity", sign * limits.max_speed_rad_s) for sign in (-1, 1)]
        self.signals.draw(traces, lines + [Limit("current", end) for end in limits.travel_rad or ()])

    def _show_capture(self, capture: Capture | None) -> None:
        if capture is None or is_ripple_sweep(capture):
            self._grade.forget()
        else:
            self._grade.want(capture, partial(grade, capture))
        graded, source = self._grade.value, capture.source.capitalize() if capture else ""
        units = replace(self.bench.units, effort=Unit(capture.effort_unit if capture else "A"))
        self.signals.show_runs({source: (INK, capture)} if capture else {}, units)
        if capture and (is_ripple_sweep(capture) or self.tabs.currentWidget() is self.ripple):
            self._tell_ripple(capture)
        elif graded is None:
            self.grade.tell("Grading…" if capture else "")
        elif self.document.prompt_is_foreign and self.captures.current in self.document.view.prompt:
            self.grade.tell("This capture is from another drive or set-up than the one now connected.", "warning")
        else:
            text = "\n".join([graded.summary, *(f"•  {warning}" for warning in graded.warnings)])
            self.grade.tell(self.bench.units.restate(text), GRADE_TONES[graded.level])

    def _tell_ripple(self, capture: Capture) -> None:
        if report := self._ripple_report:
            remedy = ("Show the map", lambda: self.tabs.setCurrentWidget(self.ripple))
            self.grade.tell(
                self.bench.units.restate(report.sentence),
                "info",
                None if self.tabs.currentWidget() is self.ripple else remedy,
            )
        elif capture not in self.document.prompt:
            self.grade.tell("To use this sweep, tick it together with a chirp.")
        else:
            self.grade.tell(self.bench.why_no_analysis() or "The sweep shows no ripple that the model could use.")

    def _chirp_edited(self) -> None:
        try:
            self._set_chirp(ChirpOptions(self.duration.si, self.start_hz.si, self.end_hz.si, self.amplitude.si))
        except InputError as error:
            self.banner.tell(str(error), "error")
            self.bench.refresh()

    def _set_chirp(self, chirp: ChirpOptions) -> None:
        self.banner.clear()
        self.document.view.chirp, self._previewing = chirp, True
        self.bench.edited()

    def _use_ticked(self) -> None:
        self.document.view.prompt = self.captures.checked
        self.bench.edited()

    def _show_selected(self) -> None:
        self._previewing = False
        self.bench.refresh()

    def capture(self) -> None:
        session, chirp = self.session, self.document.view.chirp
        self._live_s = chirp.duration_s
        self.start(
            "Starting",
            lambda job: session.capture(chirp, job=job),
            partial(self._add, "Chirp", made_here=True),
            moves=True,
        )

    def capture_ripple(self) -> None:
        """It joins the chirp, in place of any earlier sweep."""
        session, document = self.session, self.document
        chirps = [name for name in document.view.prompt if not is_ripple_sweep(document.project.captures[name])]
        self._live_s = self._slow_plan.value.duration_s if self._slow_plan.value else 1.0

        def add(sweep: Capture) -> None:
            document.view.prompt = [*chirps, document.add_capture("Slow sweep", sweep, made_here=True)]
            self._previewing = False
            self.bench.edited(keep=True)

        self.start("Starting", lambda job: session.capture_ripple(job=job), add, moves=True)

    def _add(self, name: str, capture: Capture, *, made_here: bool) -> None:
        self._previewing = False
        self.document.add_capture(name, capture, made_here=made_here)
        self.bench.edited(keep=True)

    def import_log(self, path: Path | None = None) -> None:
        def receive(file: Path, capture: Capture) -> None:
            self._add(file.stem, capture, made_here=False)
            self.bench.page_requested.emit("predict")

        import_file(self, "capture", "Import a log", receive, path)

    def save(self) -> None:
        capture, inputs = self.shown, self.document.input_files
        if capture and (path := ask_save(self, self.bench.settings, "Save the capture", "chirp", CAPTURE_FORMATS)):
            self.start("Saving", lambda _: save_capture(path, capture, inputs=inputs), lambda _: self.tell_saved(path))

    def remove(self) -> None:
        name, capture, view = self.captures.current, self.shown, self.document.view.model_copy(deep=True)
        if name is None or capture is None:
            return

        def undo() -> None:
            self.document.project.captures[name] = capture
            self.document.view.machines |= view.machines
            self.document.view.prompt = [each for each in view.prompt if each in self.document.project.captures]
            self.bench.edited()

        self.document.remove_capture(name)
        self.banner.tell(f"{name} is removed.", "info", ("Undo", undo))
        self.bench.edited()
