"""Connect: the device, its set-up, the limits and the check."""

from collections.abc import Mapping
from dataclasses import asdict
from functools import partial
from typing import Any

from PySide6.QtWidgets import QMessageBox, QStackedLayout

from icl_app.dialogs.files import ask_save
from icl_app.dialogs.question import ask
from icl_app.dialogs.setup import SetupDialog
from icl_app.document import device_name, rig_of
from icl_app.pages.base import BUSY, Page, scrolling
from icl_app.widgets.basics import (
    Banner,
    Facts,
    allow,
    button,
    card,
    column,
    label,
    listed,
    panel,
    row,
)
from icl_app.widgets.device_form import DeviceForm
from icl_app.widgets.footer import Action
from icl_app.widgets.limits_form import LimitsForm
from icl_app.widgets.sidebar import StepState
from icl_app.widgets.welcome import Welcome
from icl_app.workbench import Workbench
from icl_core.drive.tmc9660.setup import Setup, describe_gains
from icl_core.errors import Cancelled, IclError, InputError
from icl_core.jobs import Job
from icl_core.signals import Limits, PiGains
from icl_core.signals.display import LINEAR
lazy from icl_core.workflow.session import PortInfo, Session, connect, connect_emulated, list_ports

SETUP_TIPS = {
    "Commutation": "The sensor that tells the chip the rotor's angle.",
    "Current scaling": "The chip's CURRENT_SCALING_FACTOR. It must match the board's shunts, or the limit is wrong.",
    "PI gains, nominal": "The chip's velocity gains, converted by the manual's formula.",
}
CHECK_TIPS = {
    "Streaming": "How often a new target and feedforward reach the chip.",
    "PI gains, effective": "The velocity gains as they were measured.",
    "Feedforward input": "How much current TORQUE_OFFSET gives for each ampere asked for, and how late.",
}
CHECK_EXPLAINED = (
    "The check times the link, gives a brief torque pulse to find the sensor's sign, and jogs the axis a little to "
    "measure the PI gains and the feedforward's scale and delay."
)


def _list_ports() -> list[PortInfo]:
    return list_ports()


class ConnectPage(Page):
    key, title = "connect", "Connect"
    purpose = "Choose a drive, and state what the machine may do."

    def __init__(self, bench: Workbench, welcome: Welcome) -> None:
        super().__init__(bench)
        self.form = DeviceForm(bench.settings)
        self.rescan = button("Rescan", self.scan_ports, "quiet", tip="Look for serial ports again.")
        self.disconnect_button = button(
            "Disconnect", bench.disconnect_drive, tip="Switch off, and restore the chip's settings."
        )
        self.limits = LimitsForm()
        self.origin_button = button("Set origin…", self.move_origin, tip="Count the travel from the present position.")
        self.home_button = button("Go to origin", self.return_to_origin, tip="The motor moves there slowly.")
        self._origin_row = panel(row(self.origin_button, self.home_button, gap=6))
        self._limits_card = card("Limits", self.limits, self._origin_row)

        self.setup_facts, self.setup_notes = Facts(SETUP_TIPS, wide=True), Banner()
        self.correct_button = button(
            "Correct…", self.correct_setup, "quiet", tip="Motor type, pole pairs, sensor and current scaling."
        )
        self.check_facts, self.check_notes = Facts(CHECK_TIPS, wide=True), Banner()
        self.check_text = label(CHECK_EXPLAINED, "muted", wrap=True)
        self.recheck_button = button("Check again", self.check, "quiet")
        self.diagnostics_button = button(
            "Save diagnostics…",
            self.save_diagnostics,
            "quiet",
            tip="Versions, set-up and a log of frames, for a bug report.",
        )
        setup = card("Set-up on the chip", self.setup_notes, self.setup_facts, corner=[self.correct_button])
        check = card(
            "Check",
            self.check_notes,
            self.check_text,
            self.check_facts,
            corner=[self.diagnostics_button, self.recheck_button],
        )
        self._drive_cards = scrolling(column(setup, check, None))
        self._welcome = welcome
        self._views = QStackedLayout()
        self._views.addWidget(welcome)
        self._views.addWidget(self._drive_cards)
        self.arrange(
            [card("Device", self.form, self.disconnect_button, corner=[self.rescan]), self._limits_card, None],
            self._views,
        )

        bench.virtual_clock_requested.connect(self._use_virtual_clock)
        self.form.edited.connect(bench.refresh)
        self.limits.edited.connect(self._limits_edited)
        self._ports = bench.analyst.derived()

    def state(self) -> StepState:
        session = self.bench.session
        if session is None:
            return StepState("waiting" if self.document.prompt else "ready", "No drive")
        if not session.status.connected:
            return StepState("failed", "Link lost")
        if self.bench.why_not_move():
            return StepState("ready", f"Next: {self.next_actions()[0].text.rstrip('…').lower()}")
        return StepState("done", device_name(self.document.project.device))

    def next_actions(self) -> list[Action]:
        session = self.bench.session
        if session is None:
            hint = (
                "No hardware is needed: the emulator stands in." if rig_of(self.form.device) else "Nothing moves yet."
            )
            return [Action("Connect", self.connect_drive, None if self.form.device else "Type the port's name.", hint)]
        if not session.status.connected:
            return [
                Action(
                    "Reconnect",
                    self.connect_drive,
                    hint="The link is lost. Check the cable and the supply, then reconnect.",
                )
            ]
        if session.info.problems:
            return [Action("Correct the set-up…", self.correct_setup, hint="The motor cannot run with this set-up.")]
        if self.bench.limits_edited or not session.has_limits:
            return [
                Action(
                    "Apply limits",
                    self.apply_limits,
                    self._limits_problem(),
                    "Nothing moves until the limits are applied.",
                )
            ]
        if session.needs_origin:
            return [
                Action(
                    "Confirm origin",
                    self.confirm_origin,
                    hint="Put the axis at the position from which the travel counts, then confirm.",
                )
            ]
        if session.report is None:
            return [
                Action("Run the check", self.check, hint="The motor will move a little. Keep clear of the machine.")
            ]
        if gains := self.bench.offered_gains:
            safe = describe_gains(gains.kp_a_s_rad, gains.ki_a_rad)
            hint = f"The gains on the chip cannot run this machine. Safe ones are {safe}."
            return [Action("Use safe gains", partial(self.use_gains, gains), hint=hint)]
        return [self.go_to("capture", "Next: Capture", hint="The drive is ready.")]

    def refresh(self) -> None:
        session = self.bench.session
        if self._ports.value is not None:
            self.form.offer(self._ports.value)
        for control in (self.form, self.rescan):
            allow(control, "Disconnect first." if session else None)
        self.disconnect_button.setVisible(session is not None)
        self._limits_card.setVisible(session is not None)
        self._views.setCurrentIndex(0 if session is None else 1)
        for part in (self._drive_cards, self._welcome.import_button, self._welcome.open_button):
            allow(part, BUSY if self.bench.activity else None)
        if session is not None:
            self._show_session(session)

    def _show_session(self, session: Session) -> None:
        self.limits.use_unit(self.bench.units.speed.name)
        self._origin_row.setVisible(bool(session.has_limits and session.limits.travel_rad and not session.needs_origin))
        allow(self.home_button, self.bench.why_not_move())
        info, report = session.info, session.report
        self.setup_facts.show_rows(info.rows())
        self.setup_notes.tell(
            self.bench.units.restate(listed([*info.problems, *info.warnings])), "error" if info.problems else "warning"
        )
        self.check_facts.show_rows(report.rows() if report else [])
        self.check_text.setVisible(report is None)
        if report is None:
            self.check_notes.tell(session.motion_warning or "", "warning")
        else:
            self.check_notes.tell(listed(report.notices), "warning" if self.bench.offered_gains else "info")
        self.recheck_button.setVisible(report is not None)
        allow(self.recheck_button, None if self.bench.offered_gains else self.bench.why_not_move())

    def reset(self) -> None:
        super().reset()
        if self.bench.session is None:
            self.form.choose(self.document.project.device)

    def scan_ports(self) -> None:
        self._ports.want(object(), _list_ports)
        self.bench.analyst.proceed()

    def connect_drive(self) -> None:
        form = self.form
        device, link, baud, realtime = form.device, form.link.value, form.baud.value, form.realtime.isChecked()
        form.remember()
        rig, lost, self.bench.session = rig_of(device), self.bench.session, None

        def work(job: Job) -> Session:
            if lost:
                lost.close()
            session = (
                connect_emulated(rig, link, realtime=realtime, job=job) if rig else connect(device, baud=baud, job=job)
            )
            if job.cancel.is_set():
                session.close()
                raise Cancelled
            return self.bench.own(session)

        self.start("Connecting", work, partial(self._connected, device), needs_libraries=bool(rig) and not realtime)

    def _use_virtual_clock(self) -> None:
        if self.bench.activity is None:
            self.form.realtime.setChecked(False)
            self.bench.page_requested.emit(self.key)
            self.connect_drive()

    def _connected(self, device: str, session: Session) -> None:
        project = self.document.project
        same_machine = bool(project.device) and rig_of(project.device) == rig_of(device)
        earlier_setup, earlier_limits = (project.setup, project.limits) if same_machine else ({}, None)
        self.bench.session, project.device, project.limits = session, device, earlier_limits
        # An emulated rig's limits never carry over to a real machine, and a project's are only offered.
        self.limits.show_limits(session.limits if session.has_limits else earlier_limits)
        self._adopt(session)
        if session.has_limits and session.limits.lead_m:
            self.bench.use_unit(LINEAR)
        if earlier_setup and earlier_setup != project.setup and _is_setup(earlier_setup):
            remedy = ("Use the project's set-up", lambda: self.apply_setup(Setup(**earlier_setup)))
            self.banner.tell("The set-up on the chip differs from the one in this project.", "warning", remedy)
        elif rig_of(device) and not session.info.problems:
            self.check()

    def _adopt(self, session: Session) -> None:
        project = self.document.project
        project.setup = asdict(session.info.setup)
        if session.info.setup.hall_offset is None:  # so that it equals the same set-up in an older project
            del project.setup["hall_offset"], project.setup["hall_inverted"]
        project.limits = session.limits if session.has_limits else project.limits
        if session.report:
            project.gains["found"] = session.report.gains
        self._limits_edited()
        self.bench.edited()

    def correct_setup(self) -> None:
        session = self.session
        dialog = SetupDialog(self, session.info.setup, session.limits if session.has_limits else None)
        dialog.accepted.connect(lambda: self.apply_setup(dialog.setup, dialog.limits))
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()

    def apply_setup(self, setup: Setup, offered_limits: Limits | None = None) -> None:
        session = self.session
        if offered_limits:
            self.limits.show_limits(offered_limits)
        self.start(
            "Applying the set-up",
            lambda _: session.apply_setup(setup),
            lambda _: self._adopt(session),
            needs_libraries=False,
        )

    def _limits_problem(self) -> str | None:
        try:
            self.limits.limits()
        except InputError as error:
            return str(error)
        return None

    def _limits_edited(self) -> None:
        session = self.session
        self.bench.limits_edited = bool(
            self._limits_problem() or not session.has_limits or self.limits.limits() != session.limits
        )
        self.bench.refresh()

    def apply_limits(self) -> None:
        session, limits = self.session, self.limits.limits()
        self.start(
            "Applying the limits",
            lambda _: session.set_limits(limits),
            lambda _: self._adopt(session),
            needs_libraries=False,
        )

    def confirm_origin(self) -> None:
        session = self.session
        self.start("Setting the origin", lambda _: session.confirm_origin(), needs_libraries=False)

    def move_origin(self) -> None:
        buttons = QMessageBox.StandardButton
        question = "Count the travel from the present position? Both of its ends move with the origin."
        if ask(self, question, buttons.Yes | buttons.Cancel) == buttons.Yes:
            self.confirm_origin()

    def return_to_origin(self) -> None:
        session = self.session
        self.start("Going to the origin", lambda job: session.return_to_origin(job=job), moves=True)

    def use_gains(self, gains: PiGains) -> None:
        try:
            self.session.use_gains(gains)
        except IclError as error:
            self.failed(error)
        else:
            self.banner.tell("The safe starting gains are in use until you disconnect.", "good")
        self.bench.refresh()

    def check(self) -> None:
        session = self.session
        self.start(
            "Checking the drive",
            lambda job: session.check(job=job),
            lambda _: self._checked(session),
            moves=True,
        )

    def _checked(self, session: Session) -> None:
        self.notices.clear()  # the check's card repeats its notices
        self._adopt(session)

    def save_diagnostics(self) -> None:
        session = self.session
        if path := ask_save(
            self, self.bench.settings, "Save diagnostics", "icltune-diagnostics", {".zip": "Zip archive"}
        ):
            self.start(
                "Saving diagnostics",
                lambda _: session.save_diagnostics(path),
                lambda _: self.tell_saved(path),
                needs_libraries=False,
            )


def _is_setup(stored: Mapping[str, Any]) -> bool:
    try:
        Setup(**stored)
    except TypeError, InputError:
        return False
    return True
